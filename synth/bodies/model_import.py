"""Imports a user's glTF or .blend animal: conversion in Blender, its rig, and the species defaults."""

import hashlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from functools import cached_property
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from pydantic import ConfigDict, Field
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

import blender_scenes
from blender_scenes.scene import FloatArray, IntArray, Material
from synth.bodies.anatomy import MODEL_ROOT_BONE, Bone, KeypointSpec, Length, ModelSource
from synth.bodies.rest_mesh import RestMesh
from synth.cache import Arrays, compute_source_digest, load_or_build_arrays
from synth.errors import InputError, SynthError
from synth.numerics import compute_face_normals, compute_triangle_areas
from synth.recipes.field_types import ConfigSection, compute_file_digest
from synth.recipes.schema_errors import suggest_choice, validate_document
from synth.recipes.yaml_parser import YamlEntry

CONVERSION_TIMEOUT_S = 900
CONVERTED_SUFFIX = ".npz"  # cluster nodes receive the converted arrays instead of the model file
FORWARD_VECTORS = {"+x": (1, 0), "+y": (0, 1), "-x": (-1, 0), "-y": (0, -1)}
WELD_TOLERANCE = 1e-5  # of the model's size; glTF splits vertices at UV seams, which would shade as creases
MIN_OPAQUE_ALPHA = 128
PROCEDURAL_KEYS = ("bones", "flesh", "parts", "cell_m", "coat_px", "detail", "colours", "markings", "coats")
PLAUSIBLE_SIZE_M = (0.04, 4.0)  # from a chick to a bull
MAX_LENGTH_RATIO = 2.0
MAX_ANIMATED_SIZE_RATIO = 3.0  # of a pose to the rest pose, which allows for spread wings
KEYPOINT_NEIGHBOUR_COUNT = 8  # a keypoint follows the shape keys of this many nearest vertices
MAX_DEFAULT_POSTURES = 32
MAX_NAME_LENGTH = 40
DEFAULT_BUILD = {"size": {f"{MODEL_ROOT_BONE}.size": [0.94, 1.06]}, "girth": {"*.width": [0.95, 1.05]}}

type ActionFrame = tuple[int, int] | None  # (action index, pose index), or None for the rest pose


class _ModelSpeciesHeader(ConfigSection):
    """The keys of a species file that must be valid before its model is read."""

    model_config = ConfigDict(extra="ignore")
    model: ModelSource
    length_m: Length | None = None
    postures: dict[str, dict[str, Any]] = Field({})
    keypoints: dict[str, dict[str, Any]] = Field({})


class ImportedModel:
    """A converted model in body coordinates (metres, x forward), reduced to the bones in `source.bones`."""

    def __init__(self, source: ModelSource) -> None:
        self._source, self._arrays = source, load_converted_model(source)
        self.external_file_digests = str(self._arrays["content"])
        self.bone_names: list[str] = self._arrays["bone_names"].tolist()
        self.actions: list[str] = self._arrays["action_names"].tolist()
        self.poses_per_action: int = self._arrays["action_vertices"].shape[1]
        x, y = FORWARD_VECTORS[source.faces]  # `faces` is the model's forward axis
        scale = source.scale * float(self._arrays["unit_m"])
        self._model_to_body = np.array([[x, -y, 0], [y, x, 0], [0, 0, 1]]) * scale
        vertices = self._arrays["vertices"]
        self._origin = (vertices.min(0) + vertices.max(0)) / 2
        self._origin[2] = vertices[:, 2].min()
        self.size_m: FloatArray = np.ptp(self._transform_to_body(vertices), axis=0)

    def select_frame(self, action: str | None, variant: int) -> ActionFrame:
        """The stride of 5 poses spreads the variants of each split over the whole action."""
        return (self.actions.index(action), 5 * variant % self.poses_per_action) if action else None

    def build_bones(self, frame: ActionFrame = None) -> dict[str, Bone]:
        """Return the bones, parents first, under a root bone at the centre of the body."""
        vertices = self._get_vertices(frame)
        centre = (vertices.min(0) + vertices.max(0)) / 2
        bones = {MODEL_ROOT_BONE: _create_bone(None, centre, centre + self.size_m * (0.25, 0, 0))}
        for name, index in self._bone_indices.items():
            ends = self._pose_points(self._transform_to_body(self._arrays["bone_ends"][index]), name, frame)
            bones[name] = _create_bone(self._find_mapped_bone(self._arrays["bone_parents"][index]), *ends)
        return bones

    def pose_keypoint(self, keypoint: KeypointSpec, frame: ActionFrame) -> KeypointSpec:
        position = self._pose_points(np.array(keypoint.at), keypoint.bone, frame)
        if frame:
            position = position + self._compute_morph_offset(np.array(keypoint.at), frame)
        return keypoint.model_copy(update={"at": tuple(position)})

    def compute_size_ratios(self, action: str) -> FloatArray:
        """Return the bounding box diagonal of each pose of `action`, relative to that of the rest pose."""
        poses, rest = self._arrays["action_vertices"][self.actions.index(action)], self._arrays["vertices"]
        return np.linalg.norm(np.ptp(poses, axis=1), axis=1) / np.linalg.norm(np.ptp(rest, axis=0))

    def build_mesh(self, frame: ActionFrame = None) -> RestMesh:
        used, triangles = self._welded_topology
        vertices, uvs = self._get_vertices(frame)[used].astype(np.float32), self._arrays["uvs"]
        names = [MODEL_ROOT_BONE, *self._bone_indices]
        bone_indices = *range(len(self.bone_names)), -1  # -1 maps to the root bone
        columns = np.array([names.index(self._find_mapped_bone(index)) for index in bone_indices])
        weights = np.zeros((len(used), len(names)), np.float32)
        influences = np.arange(len(used))[:, None], columns[self._arrays["pulling_bones"][used]]
        np.add.at(weights, influences, self._arrays["pulls"][used])  # bone weights; `pulling_bones`: indices
        uv_area = compute_triangle_areas(np.pad(uvs, [(0, 0), (0, 0), (0, 1)])).sum()
        return RestMesh(
            vertices=vertices,
            weights=weights / weights.sum(1, keepdims=True),
            skin_normals=_compute_vertex_normals(vertices, triangles),
            triangles=triangles,
            parts=np.zeros(len(triangles), np.int16),
            uvs=uvs,
            texture_size_m=np.sqrt(compute_triangle_areas(vertices[triangles]).sum() / uv_area),
        )

    @cached_property
    def material(self) -> Material:
        baked = self._arrays["texture"]  # channels: RGB, alpha, and coverage by the UV charts
        nearest = distance_transform_edt(baked[..., 4] == 0, return_distances=False, return_indices=True)
        dilated = baked[tuple(nearest)]
        is_opaque = dilated[..., 3] >= MIN_OPAQUE_ALPHA
        key = "model-" + hashlib.sha256(dilated.tobytes() + self.size_m.tobytes()).hexdigest()[:16]
        texture, size_m = np.ascontiguousarray(dilated[..., :3]), float(self.build_mesh().texture_size_m)
        return Material(key, texture, size_m, cutout=None if is_opaque.all() else is_opaque)

    @cached_property
    def _bone_indices(self) -> dict[str, int]:
        """The armature index of each mapped bone, in Blender's order, which has parents first."""
        indices = {name: self.bone_names.index(model_name) for name, model_name in self._source.bones.items()}
        return dict(sorted(indices.items(), key=lambda pair: pair[1]))

    @cached_property
    def _welded_topology(self) -> tuple[IntArray, IntArray]:
        """The indices of the vertices that remain after welding, and the triangles between them."""
        vertices = self._arrays["vertices"]
        # Lips and legs can touch at rest and separate later, so only vertices that move together are welded.
        positions = np.hstack([vertices, *self._arrays["action_vertices"].mean(1)])
        cells = np.rint(positions / (WELD_TOLERANCE * np.ptp(vertices, axis=0).max()))
        weld_keys = np.column_stack([cells, self._arrays["pulling_bones"][:, 0]])
        corners = self._arrays["triangles"].ravel()
        _, first, inverse = np.unique(weld_keys[corners], axis=0, return_index=True, return_inverse=True)
        return corners[first], inverse.reshape(-1, 3).astype(np.int32)

    def _find_mapped_bone(self, index: int) -> str:
        """Return the mapped name of the armature bone `index`, or of its nearest mapped ancestor."""
        names = {bone_index: name for name, bone_index in self._bone_indices.items()}
        while index >= 0 and index not in names:
            index = self._arrays["bone_parents"][index]
        return names.get(index, MODEL_ROOT_BONE)

    def _transform_to_body(self, points: FloatArray) -> FloatArray:
        return (points - self._origin) @ self._model_to_body

    def _get_vertices(self, frame: ActionFrame) -> FloatArray:
        if frame is None:
            return self._transform_to_body(self._arrays["vertices"])
        return self._transform_pose_to_body(self._arrays["action_vertices"][frame], frame)

    @cached_property
    def _trunk_index(self) -> int:
        """The most central bone that moves vertices, or -1 for the root of a model without bones."""
        indices = np.unique(self._arrays["pulling_bones"][self._arrays["pulls"] > 0])
        indices = indices[indices >= 0]
        midpoints = self._transform_to_body(self._arrays["bone_ends"][indices].mean(1))
        distances_m = np.linalg.norm(midpoints - self.size_m * (0, 0, 0.5), axis=1)
        return int(indices[distances_m.argmin()]) if len(indices) else -1

    def _transform_pose_to_body(self, points: FloatArray, frame: tuple[int, int]) -> FloatArray:
        """Also remove root motion: the trunk's translation and heading, so that the body still faces +x."""
        matrix = self._arrays["action_moves"][frame][self._trunk_index]
        yaw = math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])
        rotation = Rotation.from_euler("z", yaw).as_matrix()
        return (points - matrix[:3, :3] @ self._origin - matrix[:3, 3]) @ rotation @ self._model_to_body

    def _compute_morph_offset(self, point: FloatArray, frame: tuple[int, int]) -> FloatArray:
        """Return the displacement at `frame` of the skin near a rest-pose `point`, minus its skinning."""
        distances_m = np.linalg.norm(self._get_vertices(None) - point, axis=1)
        nearest = np.argsort(distances_m)[:KEYPOINT_NEIGHBOUR_COUNT]
        weights, bones = self._arrays["pulls"][nearest], self._arrays["pulling_bones"][nearest]
        rest = np.pad(self._arrays["vertices"][nearest], [(0, 0), (0, 1)], constant_values=1)
        matrices = self._arrays["action_moves"][frame][bones, :3]
        skinned = np.einsum("vb,vbij,vj->vi", weights / weights.sum(1, keepdims=True), matrices, rest)
        offsets = self._get_vertices(frame)[nearest] - self._transform_pose_to_body(skinned, frame)
        return np.average(offsets, axis=0, weights=1 / (distances_m[nearest] ** 2 + 1e-12))

    def _pose_points(self, points: FloatArray, bone: str, frame: ActionFrame) -> FloatArray:
        """Transform rest-pose points by `bone` at `frame`. The root follows the most central bone."""
        if frame is None:  # otherwise `action_moves` has each bone's (4, 4) matrix at that frame
            return points
        matrix = self._arrays["action_moves"][frame][self._bone_indices.get(bone, self._trunk_index)]
        model_points = points @ np.linalg.inv(self._model_to_body) + self._origin
        return self._transform_pose_to_body(model_points @ matrix[:3, :3].T + matrix[:3, 3], frame)


def load_converted_model(source: ModelSource) -> Arrays:
    """Return the cached output of `blender_scenes.model_converter`, plus `side_files` and `content`.

    `side_files` lists the external files that the model references, and `content` holds their digests.
    """
    if source.file.path.suffix == CONVERTED_SUFFIX:
        with np.load(source.file.path) as archive:
            return dict(archive)
    converter_digest = compute_source_digest(Path(blender_scenes.__file__).parent)
    key = f"model {source.file.digest} {source.objects} {converter_digest}"
    arrays = load_or_build_arrays(key, lambda: _convert_model(source))
    # Only the conversion reveals which textures a model uses, so the first key cannot include them.
    digests = _digest_files(source.file.path.parent, arrays["side_files"].tolist())
    if digests == arrays["content"]:
        return arrays
    return load_or_build_arrays(key + digests, lambda: _convert_model(source))


def add_model_defaults(document: YamlEntry) -> YamlEntry:
    """Validate a species document against its `model`, and fill in the keys that follow from the model."""
    for key in PROCEDURAL_KEYS:
        if entry := document.get_entry(key):
            raise entry.location.make_error(f"{key} cannot be combined with model. Remove {key}.")
    header = validate_document(document, _ModelSpeciesHeader)
    model = ImportedModel(header.model)
    _validate_size(document, header, model)
    _validate_names(document, header, model)
    bones, stem, location = model.build_bones(), header.model.file.path.stem, document.location
    postures = {name: {"action": action} for name, action in name_postures(model.actions).items()}
    defaults = {
        "name": _sanitise_name(stem),
        "label": stem[:80],
        "length_m": float(model.size_m[:2].max()),
        "cell_m": float(model.size_m.max()) / 50,  # nominal mesh resolution
        "bones": {name: bone.model_dump(include={"parent", "at", "to"}) for name, bone in bones.items()},
        "build": DEFAULT_BUILD,  # random variation of body proportions
        "postures": postures or {"standing": {}},
        "markings": {"own": []},  # no procedural layers: the model keeps its texture
        "coats": {"own": {"markings": ["own"]}},
    }
    merged = YamlEntry(YamlEntry.from_value(defaults, location).value | document.value, location)
    merged.value["model"].value["content"] = YamlEntry(model.external_file_digests, location)
    for name, keypoint in header.keypoints.items():  # `at` is a position, by default its bone's joint
        if "at" not in keypoint and (bone := bones.get(str(keypoint.get("bone")))):
            merged.value["keypoints"].value[name].value["at"] = YamlEntry.from_value(bone.at, location)
    for name, posture in merged.value["postures"].value.items():
        if (action := posture.get_entry("action")) and action.value is not None:
            _validate_action_size(action, header.model, model)
            variants = YamlEntry(model.poses_per_action, merged.locate_key("postures", name))
            posture.value.setdefault("variants", variants)
    return merged


def name_postures(actions: list[str]) -> dict[str, str]:
    """Map a unique posture name to each action. Exporters prefix actions, as in `Armature|Armature|Walk`."""
    names = [_sanitise_name(action) for action in actions]
    postures: dict[str, str] = {}
    for name, action in zip(names[:MAX_DEFAULT_POSTURES], actions, strict=False):
        stem = name if names.count(name) == 1 else _sanitise_name(action.rpartition("|")[2])
        prefix = stem[: MAX_NAME_LENGTH - 3].rstrip("_")
        candidates = chain([stem], (f"{prefix}_{number}" for number in count(2)))
        postures[next(candidate for candidate in candidates if candidate not in postures)] = action
    return postures


def _convert_model(source: ModelSource) -> Arrays:
    path = source.file.get_verified_path()
    if not find_spec("bpy"):
        raise SynthError(f"Reading {path} needs Blender's bpy, which requires Python 3.13. Use that version.")
    with tempfile.TemporaryDirectory(prefix="herdsynth-") as temporary_directory:
        output_path = Path(temporary_directory) / "model.npz"
        command = [sys.executable, "-P", "-m", "blender_scenes.model_converter", str(path), str(output_path)]
        command += source.objects
        environment = os.environ | {"TMPDIR": temporary_directory}
        try:
            run = subprocess.run(command, capture_output=True, timeout=CONVERSION_TIMEOUT_S, env=environment)
        except subprocess.TimeoutExpired:
            message = f"{path}: conversion timed out after {CONVERSION_TIMEOUT_S} s. Simplify the model."
            raise InputError(message) from None
        if not output_path.exists():
            reason = run.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "a crash"
            raise InputError(f"{path}: Blender cannot convert it ({reason}). Export it again as a .glb file.")
        with np.load(output_path) as archive:
            arrays = dict(archive)
    if "fault" in arrays:  # the converter's error message
        raise InputError(f"{path}: {arrays['fault']}.")
    # Paths are relative where possible, so that a copy of the model's directory checks its own textures.
    side_files = [
        os.path.relpath(texture, path.parent) if texture.drive == path.drive else str(texture)
        for texture in map(Path, arrays.pop("textures"))
    ] + _list_gltf_buffers(path)
    digests = _digest_files(path.parent, side_files)
    return arrays | {"side_files": np.array(side_files, str), "content": np.array(digests)}


def _digest_files(directory: Path, names: list[str]) -> str:
    return " ".join(compute_file_digest(directory / name) for name in names)


def _list_gltf_buffers(path: Path) -> list[str]:
    """Return the external files that hold the geometry of a .gltf file."""
    buffers = json.loads(path.read_bytes()).get("buffers", []) if path.suffix.lower() == ".gltf" else []
    uris = [buffer["uri"] for buffer in buffers if "uri" in buffer]
    return [unquote(uri) for uri in uris if not uri.startswith("data:")]


def _create_bone(parent: str | None, joint: FloatArray, tip: FloatArray) -> Bone:
    return Bone.model_construct(parent=parent, at=tuple(joint.tolist()), to=tuple(tip.tolist()))


def _compute_vertex_normals(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    corners = vertices[triangles]
    face_normals = compute_face_normals(corners)
    normals = np.zeros_like(vertices)
    np.add.at(normals, triangles, face_normals[:, None])
    volume = ((corners[:, 0] - vertices.mean(0)) * face_normals).sum()  # negative if the winding is inverted
    return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-20) * math.copysign(1, volume)


def _sanitise_name(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return (name if name[:1].isalpha() else f"the_{name}")[:MAX_NAME_LENGTH]


def _validate_size(document: YamlEntry, header: _ModelSpeciesHeader, model: ImportedModel) -> None:
    source, length_m, expected_m = header.model, float(model.size_m[:2].max()), header.length_m
    if expected_m is None and PLAUSIBLE_SIZE_M[0] <= model.size_m.max() <= PLAUSIBLE_SIZE_M[1]:
        return
    if expected_m and 1 / MAX_LENGTH_RATIO <= length_m / expected_m <= MAX_LENGTH_RATIO:
        return
    size = " x ".join(f"{side:.3g}" for side in model.size_m)
    if expected_m and length_m:
        scale = source.scale * expected_m / length_m
        remedy = f"but length_m is {expected_m:g}. If its units are not metres, set model.scale: {scale:.3g}"
    else:
        remedy = (
            "which is implausible for a farm animal. If its units are not metres, set model.scale in a "
            "species file (0.01 for centimetres); if it contains other objects, set model.objects"
        )
    location = document.locate_key("model", "scale")
    raise location.make_error(f"{source.file.path.name} measures {size} m, {remedy}.")


def _validate_action_size(action: YamlEntry, source: ModelSource, model: ImportedModel) -> None:
    ratios = model.compute_size_ratios(action.value)
    ratio = ratios.max() if ratios.max() * ratios.min() >= 1 else ratios.min()
    if not 1 / MAX_ANIMATED_SIZE_RATIO <= ratio <= MAX_ANIMATED_SIZE_RATIO:
        raise action.location.make_error(
            f"the animation {action.value} makes {source.file.path.name} {ratio:.3g} times its rest size. "
            "Apply the model's scale and export it again, or list other `postures` in a species file."
        )


def _validate_names(document: YamlEntry, header: _ModelSpeciesHeader, model: ImportedModel) -> None:
    file_name = header.model.file.path.name
    mapped_names: dict[str, str] = {}
    for name, model_name in header.model.bones.items():
        make_error = document.locate_key("model", "bones", name).make_error
        if name == MODEL_ROOT_BONE:
            raise make_error(f"model.bones: {name} is reserved for the root bone. Choose another name.")
        if model_name not in model.bone_names:
            choices = model.bone_names[:80]
            hint = suggest_choice(model_name, choices) if choices else "It has no armature."
            raise make_error(f"model.bones.{name}: {file_name} has no bone {model_name}. {hint}")
        if (first_name := mapped_names.setdefault(model_name, name)) != name:
            raise make_error(f"model.bones: {model_name} is already mapped to {first_name}. Keep one name.")
    for name, posture in header.postures.items():
        if (action := posture.get("action")) is not None and action not in model.actions:
            hint = suggest_choice(str(action), model.actions)
            location = document.locate_key("postures", name, "action")
            raise location.make_error(f"postures.{name}: {file_name} has no action {action}. {hint}")
    for name, keypoint in header.keypoints.items():
        if keypoint.get("mirror"):
            message = f"a model's bones are not mirrored. Write {name}_left and {name}_right."
            raise document.locate_key("keypoints", name).make_error(f"keypoints.{name}: {message}")
