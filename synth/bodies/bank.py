"""The posed, textured bodies of a species, built on first use and cached in memory and on disk."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from blender_scenes.scene import FloatArray, Mesh
from synth.bodies.anatomy import filter_names
from synth.bodies.coat_textures import create_coat_material, paint_coat
from synth.bodies.defect_meshes import DefectInstance, build_defective_body
from synth.bodies.posing import MeshPoser
from synth.bodies.rest_mesh import RestMesh, TexelMap, add_down_tufts
from synth.bodies.species import Body, Species
from synth.cache import Arrays, compute_source_digest, load_or_build_arrays
from synth.datasets.annotations import Split
from synth.numerics import compute_triangle_areas

if TYPE_CHECKING:
    from synth.bodies.model_import import ImportedModel

HELD_OUT_FRACTION = 0.17  # of each posture's variants, for val and again for test
MAX_RETAINED_BYTES = 52e6  # of recently used bodies; any other body loads from the disk cache in a few ms
MAX_REST_MESHES = 3  # in memory, at up to 7 MB each; there is one for each set of hidden parts
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
TEXEL_PREFIX = "texel_"  # marks the arrays of a TexelMap in a cache entry
# Modules outside this package whose source is part of the cache key.
SHARED_SOURCE_PATHS = [Path(__file__).parents[1] / name for name in ("numerics.py", "randomness.py")]


class Bank:
    """The bodies of one species. A body depends only on the species' content, its posture and its variant."""

    def __init__(self, species: Species) -> None:
        self.species = species
        # Coat weights select bodies, and `grain` and `trunk` apply later, so none of them changes a body.
        excluded: dict[str, Any] = {"coats": {"__all__": {"share"}}, "grain": True, "trunk": True}
        content = species.model_dump_json(exclude=excluded) + compute_source_digest(Path(__file__).parent)
        content += np.__version__ + "".join(path.read_text(encoding="utf-8") for path in SHARED_SOURCE_PATHS)
        self._key = f"{species.name}-{hashlib.sha256(content.encode()).hexdigest()[:16]}"
        # A body is shared for as long as a scene or `_retained_bytes` refers to it.
        self._bodies: WeakValueDictionary[tuple[str, int], Body] = WeakValueDictionary()
        self._retained_bytes: dict[Body, int] = {}  # least recently used first
        self._retained_total = 0
        self._get_rest_mesh = lru_cache(MAX_REST_MESHES)(self._load_rest_mesh)

    def variants(self, split: Split, posture: str) -> Sequence[int]:
        """Return the indices of the variants (random bodies) that belong to `split` alone."""
        count = self.species.postures[posture].variants
        held_out_count = max(round(count * HELD_OUT_FRACTION), 1)
        val_start, test_start = count - 2 * held_out_count, count - held_out_count
        bounds = {"train": (0, val_start), "val": (val_start, test_start), "test": (test_start, count)}
        return range(*bounds[split])

    def body(self, posture: str, variant: int) -> Body:
        key, retained = (posture, int(variant)), self._retained_bytes
        body = self._bodies[key] = self._bodies.get(key) or self._load_body(*key)
        previous_bytes = retained.pop(body, 0)
        retained[body] = previous_bytes or _count_mesh_bytes(body.mesh)
        self._retained_total += retained[body] - previous_bytes
        while self._retained_total > MAX_RETAINED_BYTES:
            self._retained_total -= retained.pop(next(iter(retained)))
        return body

    def get_coat_name(self, posture: str, variant: int) -> str:
        """Select by a low-discrepancy sequence, so that even a few variants approximate the coat weights."""
        coats = self.species.get_posture_coats(posture)
        cumulative = np.cumsum([coat.share for coat in coats.values()])  # `share` is a sampling weight
        quantile = (_hash_name(posture) / 2**32 + variant * GOLDEN_RATIO_CONJUGATE) % 1
        return list(coats)[np.searchsorted(cumulative, quantile * cumulative[-1], side="right")]

    def apply_defects(self, body: Body, defects: Sequence[DefectInstance]) -> Body:
        """Return a copy of one of this bank's bodies with `defects`. The result is not cached."""
        hidden_parts = self._get_hidden_parts(self.species.postures[body.posture].hide, body.coat)
        return build_defective_body(body, self._get_rest_mesh(hidden_parts)[1], defects)

    def load_unposed_mesh(
        self, posture: str, variant: int, hide_patterns: Sequence[str]
    ) -> tuple[Mesh, FloatArray, tuple[str, ...]]:
        """Return a variant's mesh in the rest pose, its (vertices, bones) weights and its hidden parts.

        `hide_patterns` replaces the posture's `hide`: glob patterns of the body parts to omit.
        """
        coat_name = self.get_coat_name(posture, variant)
        coat, hidden_parts = self.species.coats[coat_name], self._get_hidden_parts(hide_patterns, coat_name)
        _, texture_rng, down_rng = self.create_rngs(posture, variant)
        mesh, texels = self._build_variant_mesh(coat_name, hidden_parts, down_rng)
        key = f"{self._key}-{posture}-{variant}-{coat_name}-without-{_hash_name(repr(hidden_parts))}"
        paint_texture = partial(paint_coat, self.species, coat, texels, texture_rng)
        texture = load_or_build_arrays(key, lambda: {"texture": paint_texture()})["texture"]
        material = create_coat_material(key, coat, texture, float(mesh.texture_size_m))
        unposed = Mesh(key, mesh.vertices, mesh.triangles, mesh.uvs, material)
        return replace(unposed, rest_positions=mesh.vertices, parts=mesh.parts), mesh.weights, hidden_parts

    def create_rngs(self, posture: str, variant: int) -> list[np.random.Generator]:
        """Return the generators of a variant's pose, texture and down (fine feathers or hair)."""
        return np.random.default_rng([_hash_name(self.species.name), _hash_name(posture), variant]).spawn(3)

    @cached_property
    def _model(self) -> "ImportedModel | None":
        if not self.species.model:
            return None
        from synth.bodies.model_import import ImportedModel  # slow to import

        return ImportedModel(self.species.model)

    def _get_hidden_parts(self, patterns: Sequence[str], coat_name: str) -> tuple[str, ...]:
        return tuple(filter_names([*patterns, *self.species.coats[coat_name].hide], self.species.part_names))

    def _load_body(self, posture: str, variant: int) -> Body:
        coat_name = self.get_coat_name(posture, variant)
        key = f"{self._key}-{posture}-{variant}-{coat_name}"
        arrays = load_or_build_arrays(key, lambda: self._build_body_arrays(posture, coat_name, variant))
        if self._model:
            material = self._model.material
        else:
            texture, size_m = arrays.pop("texture"), float(arrays.pop("texture_size_m"))
            material = create_coat_material(key, self.species.coats[coat_name], texture, size_m)
        spheres, keypoints = arrays.pop("spheres"), arrays.pop("keypoints")
        mesh = Mesh(key, material=material, **arrays)  # type: ignore[arg-type]
        medium = self.species.postures[posture].medium  # ground, water or air
        return Body(self.species, mesh, posture, coat_name, medium, spheres, keypoints)

    def _build_body_arrays(self, posture_name: str, coat_name: str, variant: int) -> Arrays:
        species = self.species
        posture, coat = species.postures[posture_name], species.coats[coat_name]
        pose_rng, texture_rng, down_rng = self.create_rngs(posture_name, variant)
        if model := self._model:
            # The animation frame becomes the rest pose, so that the posture's keyframes are added to it.
            frame = model.select_frame(posture.action, variant)  # `action` names an animation clip
            keypoints = {name: model.pose_keypoint(point, frame) for name, point in species.keypoints.items()}
            species = species.model_copy(update={"bones": model.build_bones(frame), "keypoints": keypoints})
            return MeshPoser(species, model.build_mesh(frame)).sample_geometry(posture, coat, pose_rng)
        hidden_parts = self._get_hidden_parts(posture.hide, coat_name)
        mesh, texels = self._build_variant_mesh(coat_name, hidden_parts, down_rng)
        arrays = MeshPoser(species, mesh, hidden_parts).sample_geometry(posture, coat, pose_rng)
        area = compute_triangle_areas(arrays["vertices"][arrays["triangles"]]).sum()
        rest_area = compute_triangle_areas(arrays["rest_positions"][arrays["triangles"]]).sum()
        arrays["texture_size_m"] = mesh.texture_size_m * np.sqrt(area / rest_area)
        return arrays | {"texture": paint_coat(species, coat, texels, texture_rng)}

    def _build_variant_mesh(
        self, coat_name: str, hidden_parts: tuple[str, ...], down_rng: np.random.Generator
    ) -> tuple[RestMesh, TexelMap]:
        coat, (mesh, texels) = self.species.coats[coat_name], self._get_rest_mesh(hidden_parts)
        lengths_m = {self.species.part_names.index(part): length_m for part, length_m in coat.down_m.items()}
        return add_down_tufts(mesh, lengths_m, coat.droop, down_rng), texels  # `droop` flattens the tufts

    def _load_rest_mesh(self, hidden_parts: tuple[str, ...]) -> tuple[RestMesh, TexelMap]:
        def build_arrays() -> Arrays:
            from synth.bodies.mesh_builder import build_rest_mesh  # slow; not needed with a warm cache

            mesh, texels = build_rest_mesh(self.species, hidden_parts)
            return vars(mesh) | {TEXEL_PREFIX + name: array for name, array in vars(texels).items()}

        arrays = load_or_build_arrays(f"{self._key}-without-{hidden_parts}", build_arrays)
        texels = TexelMap(*(arrays.pop(TEXEL_PREFIX + field.name) for field in fields(TexelMap)))
        return RestMesh(**arrays), texels


def _count_mesh_bytes(mesh: Mesh) -> int:
    arrays = (*vars(mesh).values(), mesh.material.texture)
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def _hash_name(name: str) -> int:
    return zlib.crc32(name.encode())
