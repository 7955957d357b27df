"""Texture mapping and filtering: albedo, bump-mapped normals and the sky, at full resolution."""

import math
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from blender_scenes.scene import FloatArray, Instance, IntArray, Material, NoisePatch
from synth.environments.textures import generate_noise, srgb_to_linear
from synth.labels.annotator import transform_to_world
from synth.numerics import normalise_vectors
from synth.shading import filtering
from synth.shading.filtering import TABLE_STEPS, Mipmap
from synth.shading.gbuffer import GBuffer

TEXTURE_SHIFT_STEP_M = (7.31, 3.17)
_TABLE_INPUTS = np.arange(256 * TABLE_STEPS, dtype=np.float32) / TABLE_STEPS
SRGB_TABLE, SLOPE_TABLE = srgb_to_linear(_TABLE_INPUTS), (_TABLE_INPUTS - 128) / np.float32(127.5)

NOISE_SIDE_PX, NOISE_BLOTCHES_PER_TILE, NOISE_DETAIL, NOISE_LEVELS_PER_SD = 512, 8, 0.8, 36
NOISE_TABLE = (_TABLE_INPUTS - 128) / np.float32(NOISE_LEVELS_PER_SD)
NO_STROKE = (0.0, 0.0, 0.0, 0.0, 0.0)
WET_ROUGHNESS = 0.25

type Layer = Literal["texture", "stain", "ripples"]  # the images of a Material

_mipmaps: WeakKeyDictionary[Material, dict[Layer, Mipmap]] = WeakKeyDictionary()  # freed with their material


@dataclass(frozen=True, eq=False)
class GlossLayer:
    """The m pixels whose material has a specular reflection."""

    pixels: IntArray  # (m,) indices in the G-buffer
    normals: FloatArray  # (m, 3) in world space, with the material's bump map
    reflectance: FloatArray  # (m,) at normal incidence
    roughness: FloatArray  # (m,)


def compute_albedo(gbuffer: GBuffer, footprint_scale: float = 1) -> FloatArray:
    """Return each pixel's (n, 3) linear albedo. For the sky, it is the radiance.

    `footprint_scale` is the fraction of a pixel's width that textures are filtered over.
    """
    albedo = np.empty_like(gbuffer.normals)
    for instance, pixels in gbuffer.iter_visible_instances():
        filtering.fill_pixels(albedo, pixels, tuple(map(float, instance.tint)))
        for layer in ("texture", "stain"):
            _multiply_layer(albedo, pixels, gbuffer, instance, layer, footprint_scale)
        for patch in instance.patches:
            opacity = _compute_patch_opacity(pixels, gbuffer, instance, patch, footprint_scale)
            filtering.blend_patch(albedo, pixels, opacity, float(patch.gain), tuple(map(float, patch.colour)))
    sky, camera = gbuffer.scene.sky, gbuffer.scene.camera
    filtering.fill_pixels(albedo, gbuffer.sky_pixels, tuple(map(float, sky.colour)))
    if sky.panorama is not None and len(gbuffer.sky_pixels):
        view = camera.width, camera.intrinsics, np.ascontiguousarray(camera.rotation)
        filtering.multiply_panorama(
            albedo, gbuffer.sky_pixels, view, sky.panorama, sky.rotation_deg / 360, SRGB_TABLE
        )
    return albedo


def compute_gloss_layer(gbuffer: GBuffer, footprint_scale: float = 1) -> GlossLayer | None:
    """Return None if no glossy material is visible."""
    runs, slopes = [], np.zeros(gbuffer.normals.shape, np.float32)
    for instance, pixels in gbuffer.iter_visible_instances():
        material, wet_patches = instance.mesh.material, [patch for patch in instance.patches if patch.gloss]
        if not (material.gloss or wet_patches):
            continue
        if material.ripples is not None:
            filtering.fill_pixels(slopes, pixels, (1.0, 1.0, 0.0))
            _multiply_layer(slopes, pixels, gbuffer, instance, "ripples", footprint_scale)
        reflectance = np.full(len(pixels), material.gloss, np.float32)
        for patch in wet_patches:
            opacity = _compute_patch_opacity(pixels, gbuffer, instance, patch, footprint_scale)
            reflectance = np.maximum(reflectance, opacity * np.float32(patch.gloss))
        if len(glossy := np.flatnonzero(reflectance)):
            roughness = np.where(reflectance[glossy] > material.gloss, WET_ROUGHNESS, material.roughness)
            runs.append((pixels[glossy], reflectance[glossy], roughness.astype(np.float32)))
    if not runs:
        return None
    pixels, reflectance, roughness = map(np.concatenate, zip(*runs, strict=True))
    normals = normalise_vectors(gbuffer.normals.take(pixels, 0) + slopes.take(pixels, 0))
    return GlossLayer(pixels, normals, reflectance, roughness)


def bake_texture_mapping(instance: Instance, suffix: str) -> Instance:
    """Store a world-space mapping as UVs, or flattened vertices, in a mesh whose key ends in `suffix`."""
    mesh = instance.mesh
    if instance.flattened_vertices is not None:
        mesh = replace(mesh, key=f"{mesh.key} {suffix}", vertices=instance.flattened_vertices)
        instance = replace(instance, mesh=mesh)
    if mesh.material.mapping == "uv":
        return instance
    mapping = _compute_layer_mapping(instance, "texture")
    positions = transform_to_world(mesh.vertices, instance)
    uvs = (positions @ mapping[:2, :3].T + mapping[:2, 5])[mesh.triangles]
    return replace(instance, mesh=replace(mesh, key=f"{mesh.key} {suffix}", uvs=uvs.astype(np.float32)))


def _multiply_layer(
    image: FloatArray,
    pixels: IntArray,
    gbuffer: GBuffer,
    instance: Instance,
    layer: Layer,
    footprint_scale: float,
) -> None:
    """Multiply the instance's `pixels` by that image of its material, if it has one."""
    if getattr(instance.mesh.material, layer) is not None:
        mipmap, mapping = _get_mipmap(instance.mesh.material, layer), _compute_layer_mapping(instance, layer)
        table = SLOPE_TABLE if layer == "ripples" else SRGB_TABLE
        filtering.multiply_texture(
            image, pixels, gbuffer.coordinates, mapping, mipmap, table, footprint_scale
        )


def _compute_patch_opacity(
    pixels: IntArray, gbuffer: GBuffer, instance: Instance, patch: NoisePatch, footprint_scale: float
) -> FloatArray:
    """Return the (m,) opacity of `patch` at the instance's `pixels`."""
    tile_m = patch.size_m[0] * NOISE_BLOTCHES_PER_TILE, patch.size_m[1] * NOISE_BLOTCHES_PER_TILE
    mapping = _compute_mapping(instance, tile_m, NOISE_SIDE_PX / min(tile_m) * footprint_scale)
    mapping[:2, 5] += patch.offset
    threshold = -NormalDist().inv_cdf(min(max(patch.coverage, 1e-6), 1 - 1e-6))
    edge, stroke = (threshold, float(patch.softness)), patch.stroke or NO_STROKE
    return filtering.threshold_noise(
        pixels, gbuffer.coordinates, mapping, _get_noise_mipmap(), edge, stroke, NOISE_TABLE
    )


@cache
def _get_noise_mipmap() -> Mipmap:
    blotch_px = np.full(2, NOISE_SIDE_PX / NOISE_BLOTCHES_PER_TILE)
    noise = generate_noise(NOISE_SIDE_PX, blotch_px, NOISE_DETAIL, np.random.default_rng(0))
    return filtering.build_mipmap(
        (128 + NOISE_LEVELS_PER_SD * noise).clip(0, 255).astype(np.uint8)[..., None]
    )


def _compute_layer_mapping(instance: Instance, layer: Layer) -> FloatArray:
    material = instance.mesh.material
    height, width = getattr(material, layer).shape[:2]
    size_m = material.size_m if layer == "texture" else getattr(material, f"{layer}_size_m")
    mapping = _compute_mapping(instance, (size_m, size_m * height / width), width / size_m)
    if layer == "texture" and material.mapping == "uv":
        mapping[:2] = np.eye(6)[3:5]
    return mapping


def _compute_mapping(instance: Instance, tile_m: tuple[float, float], texels_per_m: float) -> FloatArray:
    """Return the (3, 6) mapping of an image that covers `tile_m` on the instance's material.

    Its first two rows map (x, y, z, u, v, 1) to texture coordinates. The third starts with the number of
    texels per metre of surface.
    """
    material = instance.mesh.material
    shift_x, shift_y = (step_m * instance.texture_shift for step_m in TEXTURE_SHIFT_STEP_M)
    rows_m = {
        "uv": ((0, 0, 0, material.size_m, 0, shift_x), (0, 0, 0, 0, material.size_m, shift_y)),
        "floor": ((1, 0, 0, 0, 0, shift_x), (0, 1, 0, 0, 0, shift_y)),
        "wall": ((1, 1, 0, 0, 0, shift_x), (0, 0, 1, 0, 0, 0)),  # unshifted in z: dirt stays near the floor
    }[material.mapping]
    mean_scale = math.hypot(*instance.transform[:3, :3].ravel().tolist()) / 3**0.5
    scale = mean_scale if material.mapping == "uv" else 1  # only UVs stretch with the instance
    return np.array([*rows_m, (texels_per_m, 0, 0, 0, 0, 0)]) / [[tile_m[0]], [tile_m[1]], [scale]]


def _get_mipmap(material: Material, layer: Layer) -> Mipmap:
    mipmaps = _mipmaps.setdefault(material, {})
    if layer not in mipmaps:
        mipmaps[layer] = filtering.build_mipmap(getattr(material, layer))
    return mipmaps[layer]
