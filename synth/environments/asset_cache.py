"""An environment's finite set of meshes, materials and skies, built on first use and keyed by content."""

import hashlib
from collections import deque
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from blender_scenes.scene import FloatArray, ImageArray, Material, Mesh
from synth.cache import compute_source_digest, load_or_build_arrays
from synth.environments import primitives, textures
from synth.environments.layout import SurfaceVoxelGrid
from synth.environments.schema import Environment, TextureSpec

_SOURCE_DIGEST = compute_source_digest(Path(__file__).parent)


@dataclass(frozen=True, eq=False)
class Submesh:
    """The primitives (`parts`) of a prop that share a material."""

    key: str
    material: str  # a material, or an alias in `choices` for one that is sampled per scene
    geometry: primitives.TriangleGeometry

    @cached_property
    def bounds(self) -> tuple[list[float], list[float]]:
        """The minimum and maximum corners of its axis-aligned box."""
        return self.geometry[0].min(0).tolist(), self.geometry[0].max(0).tolist()


class EnvironmentAssets:
    """Each `get_*` attribute memoises its results for the lifetime of this object."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.get_submeshes = cache(self._build_submeshes)
        self.get_mesh = cache(self._build_mesh)
        self.get_material = cache(self._build_material)
        self.get_panorama = cache(self._build_panorama)
        self.get_terrain = cache(lambda shape, name: Submesh(shape, name, primitives.build_terrain(shape)))
        self.get_voxel_grid = cache(lambda meshes: SurfaceVoxelGrid(mesh.geometry for mesh in meshes))
        self.get_hdri_lighting = cache(lambda file: textures.load_hdri_lighting(file.get_verified_path()))

    def compute_prop_size_m(self, prop_name: str) -> tuple[float, float]:
        """Return the horizontal radius and the height of the prop's first variant."""
        corners = [corner for submesh in self.get_submeshes(prop_name, 0) for corner in submesh.bounds]
        return max(max(abs(x), abs(y)) for x, y, _ in corners), max(z for _, _, z in corners)

    def _build_submeshes(self, prop_name: str, variant: int) -> tuple[Submesh, ...]:
        all_parts, submeshes = self.environment.props[prop_name].parts, []
        for material in dict.fromkeys(part.material for part in all_parts):
            parts = [part for part in all_parts if part.material == material]
            key = _hash_models(*parts, salt=variant)
            rng = _create_rng(key)
            geometry = primitives.merge_geometries(primitives.build_part(part, rng) for part in parts)
            submeshes.append(Submesh(key, material, geometry))
        return tuple(submeshes)

    def _build_mesh(self, submesh: Submesh, material_name: str) -> Mesh:
        material, (vertices, triangles) = self.get_material(material_name), submesh.geometry
        uvs = (primitives.compute_box_uvs(submesh.geometry) / material.size_m).astype(np.float32)
        key = f"prop-{submesh.key}-{material.key}"
        return Mesh(key, vertices.astype(np.float32), triangles.astype(np.int32), uvs, material)

    def _build_material(self, name: str) -> Material:
        spec = self.environment.materials[name]
        shading = spec.model_dump(include={"size_m", "mapping", "gloss", "roughness", "glow"})
        material = Material(_hash_models(spec), _load_texture(spec), **shading)  # `glow` is emission
        if spec.stain:  # a larger texture that darkens the base one and hides its tiling
            material = replace(material, stain=_load_texture(spec.stain), stain_size_m=spec.stain.size_m)
        if spec.ripples:  # a bump map of waves
            ripples, size_m = textures.generate_ripple_map(spec.ripples, _create_rng(material.key))
            material = replace(material, ripples=ripples, ripples_size_m=size_m)
        return material

    def _build_panorama(self, material_name: str) -> tuple[str, ImageArray, FloatArray]:
        """Return a sky's key, its equirectangular image, and the (3,) radiance of white ground under it."""
        material = self.get_material(material_name)
        upper_rows = textures.srgb_to_linear(material.texture[len(material.texture) // 2 :]).mean(axis=1)
        weights = np.sin(2 * (np.arange(len(upper_rows)) + 0.5) / len(upper_rows) * np.pi / 2)
        ground_radiance = np.maximum(weights @ upper_rows / weights.sum(), 1e-4)
        return material.key, np.tile(material.texture, (1, 2, 1)), ground_radiance


_recent_assets: deque[EnvironmentAssets] = deque(maxlen=4)


def get_environment_assets(environment: Environment) -> EnvironmentAssets:
    """Return the assets of `environment`, shared with recently used environments that are equal to it."""
    for assets in _recent_assets:
        if assets.environment is environment or assets.environment == environment:
            return assets
    _recent_assets.append(EnvironmentAssets(environment))
    return _recent_assets[-1]


def _load_texture(spec: TextureSpec) -> ImageArray:
    # Hash only the texture's own fields, since `spec` may be a MaterialSpec.
    key = _hash_models(TextureSpec(**{name: getattr(spec, name) for name in TextureSpec.model_fields}))
    return load_or_build_arrays(
        f"texture {_SOURCE_DIGEST} {key}", lambda: {"rgb": textures.generate_texture(spec, _create_rng(key))}
    )["rgb"]


def _hash_models(*models: BaseModel, salt: int = 0) -> str:
    content = repr([salt, *(model.model_dump_json() for model in models)])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _create_rng(key: str) -> Generator:
    return np.random.default_rng(int(key, 16))
