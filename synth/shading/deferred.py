"""Renders a scene from its z-buffer: Cycles traces lighting on a sparse grid, and Numba shades each pixel."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from blender_scenes.scene import FloatArray, Instance, IntArray, RenderPasses, Scene
from synth.labels.rasteriser import ZBuffer, rasterise_instances
from synth.shading.antialiasing import smooth_edges
from synth.shading.contact_shadows import darken_creases
from synth.shading.gbuffer import GBuffer, build_gbuffer
from synth.shading.lighting import Lighting
from synth.shading.quality import RenderSettings
from synth.shading.textures import GlossLayer, compute_albedo, compute_gloss_layer
from synth.shading.upsampling import SampleGrid

if TYPE_CHECKING:
    from blender_scenes.renderer import Renderer

MIN_TRACED_REFLECTANCE = 0.01  # fainter gloss, as of hair, and puddles reflect only the ambient light

type LayerFilter = Callable[[FloatArray, IntArray], FloatArray]  # takes radiance and `ZBuffer.draw_index`


class DeferredShader:
    """Shades one scene. Call `trace_lighting`, and then `shade`."""

    def __init__(self, scene: Scene, zbuffer: ZBuffer, settings: RenderSettings) -> None:
        self._settings, self._size = settings, (scene.camera.width, scene.camera.height)
        if settings.shading_stride > 1:
            zbuffer = zbuffer.subsample(settings.shading_stride)
        self._gbuffer = build_gbuffer(replace(scene, camera=zbuffer.camera), zbuffer)
        self._footprint_scale = (1 + len(settings.subpixel_shifts)) ** -0.5
        self._gloss = compute_gloss_layer(self._gbuffer, self._footprint_scale)

    def trace_lighting(
        self, renderer: "Renderer", animal_length_px: float, seed: int, overscan: float = 1
    ) -> float:
        """Return the fraction of the lighting samples at which Cycles' index pass confirms the z-buffer."""
        gbuffer, settings = self._gbuffer, self._settings
        grid = SampleGrid(gbuffer, settings.select_stride(math.prod(self._size), animal_length_px, overscan))
        scene = replace(gbuffer.scene, camera=grid.zbuffer.camera)
        passes = renderer.render_diffuse(scene, settings.samples, seed, settings.bounces)
        self._lighting, self._stride = Lighting(grid, passes.light), grid.stride
        materials = (instance.mesh.material for instance, _ in gbuffer.iter_visible_instances())
        if self._gloss and any(material.gloss >= MIN_TRACED_REFLECTANCE for material in materials):
            self._trace_reflection(renderer, self._gloss, grid.stride)
        # One mismatch is tolerated, so that a pixel centre exactly on an edge cannot fail a tiny image.
        return 1 - max(0, _count_mismatches(scene, passes, grid.zbuffer) - 1) / passes.index.size

    def shade(self, layer_filter: LayerFilter | None = None) -> FloatArray:
        """Return (height, width, 3) linear RGB. `layer_filter` runs before edges are anti-aliased."""
        image, scene = self._shade_gbuffer(self._gbuffer, self._gloss, layer_filter), self._gbuffer.scene
        shifts, stride = self._settings.subpixel_shifts, self._settings.shading_stride
        for shift in shifts:
            shift_px = tuple(np.add(scene.camera.shift_px, shift).tolist())
            shifted = replace(scene, camera=replace(scene.camera, shift_px=shift_px))
            gbuffer = build_gbuffer(shifted, rasterise_instances(scene.instances, shifted.camera))
            gloss = compute_gloss_layer(gbuffer, self._footprint_scale)
            image += self._shade_gbuffer(gbuffer, gloss, layer_filter)
        image = image / (1 + len(shifts)) if shifts else smooth_edges(image, self._gbuffer)
        if stride == 1:
            return image
        affine = np.column_stack([stride * np.eye(2), [stride // 2] * 2])
        return cv2.warpAffine(image, affine, self._size, borderMode=cv2.BORDER_REPLICATE)

    def _trace_reflection(self, renderer: "Renderer", gloss: GlossLayer, diffuse_stride: int) -> None:
        gbuffer, stride = self._gbuffer, diffuse_stride
        # Only props decide, so that the stride does not change as animals move through a clip.
        materials = [prop.mesh.material for prop, _ in gbuffer.iter_visible_instances() if not prop.index]
        if any(material.is_mirror for material in materials):
            stride = (stride + 1) // 2
        elif stride > 1 and all(material.ripples is None for material in materials):
            stride *= 2  # a smooth, blurred reflection; highlights are computed at every pixel anyway
        grid = SampleGrid(gbuffer, stride)
        normals, is_glossy = gbuffer.normals.copy(), np.zeros(len(gbuffer.normals), bool)
        normals[gloss.pixels], is_glossy[gloss.pixels] = gloss.normals, True
        reflection = renderer.render_gloss(grid.zbuffer.camera, grid.select(normals))
        self._lighting.set_reflection(grid, reflection, grid.select(is_glossy))

    def _shade_gbuffer(
        self, gbuffer: GBuffer, gloss: GlossLayer | None, layer_filter: LayerFilter | None
    ) -> FloatArray:
        draw_index = gbuffer.zbuffer.draw_index
        radiance = self._lighting.shade(gbuffer, compute_albedo(gbuffer, self._footprint_scale), gloss)
        if self._stride > 1:
            darken_creases(radiance, gbuffer)
        radiance = radiance.reshape(*draw_index.shape, 3)
        return layer_filter(radiance, draw_index) if layer_filter else radiance


def _count_mismatches(scene: Scene, passes: RenderPasses, zbuffer: ZBuffer) -> int:
    """Count the samples at which Cycles sees another instance than `zbuffer` has.

    Cycles has the meshes before flattening, so two differences are expected: it sees a flattened animal in
    front of the z-buffer, or the z-buffer has a triangle that flattening moved.
    """
    flattened = {instance.index for instance in scene.instances if instance.flattened_vertices is not None}
    mismatch_count = 0
    for sample in zip(*np.nonzero(passes.index != zbuffer.instance_index), strict=True):
        is_in_front = passes.depth_m[sample] * zbuffer.inverse_depth[sample] < 1
        if is_in_front and passes.index[sample] in flattened:
            continue
        draw_index, triangle = zbuffer.draw_index[sample], zbuffer.triangle_index[sample]
        mismatch_count += int(draw_index < 0 or not _is_moved(scene.instances[draw_index], triangle))
    return mismatch_count


def _is_moved(instance: Instance, triangle: int) -> bool:
    mesh, vertices = instance.mesh, instance.flattened_vertices
    corners = mesh.triangles[triangle]
    return vertices is not None and not np.allclose(vertices[corners], mesh.vertices[corners], atol=1e-5)
