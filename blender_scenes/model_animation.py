"""Samples the actions of a model that is open in Blender: bone, shape key and object animations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from blender_scenes.scene import FloatArray

type ActionBinding = tuple[Any, Any]  # an animated object or shape key block, and its slot of the action

MAX_ACTIONS = 32
POSES_PER_ACTION = 12
MAX_SCALE_FACTOR = 1.1  # more than breathing; an animation beyond it has other units than the rest pose
SCALE_PROPERTIES = ("scale", "delta_scale")


class ModelConversionError(Exception):
    """The model is unusable. The caller prefixes the message with the file's path."""


def read_attribute(collection: Any, name: str, column_count: int, dtype: type) -> np.ndarray:
    """Return an attribute of every item of a bpy collection, with shape (items, column_count)."""
    values: np.ndarray = np.empty(len(collection) * column_count, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, column_count)


def read_world_vertices(objects: Sequence[Any]) -> FloatArray:
    depsgraph, vertices = bpy.context.evaluated_depsgraph_get(), []
    for evaluated in (obj.evaluated_get(depsgraph) for obj in objects):
        local_vertices = read_attribute(evaluated.data.vertices, "co", 3, np.float32)
        to_world = np.array(evaluated.matrix_world, np.float32)
        vertices.append(local_vertices @ to_world[:3, :3].T + to_world[:3, 3])
    return np.concatenate(vertices)


class ActionSampler:
    """Create it while the model is in its rest pose. `skinning_bones` are the indices that move vertices."""

    def __init__(self, objects: Sequence[Any], armature: Any, skinning_bones: Sequence[int]) -> None:
        self._objects, self._armature = objects, armature
        self._vertex_count = len(read_world_vertices(objects))
        self._bones = list(armature.pose.bones) if armature else []
        rigs = [rig for obj in objects if (rig := obj.find_armature())]
        nodes = list(dict.fromkeys(node for obj in (*objects, *rigs) for node in _iter_ancestry(obj)))
        shape_keys = list(dict.fromkeys(filter(None, (obj.data.shape_keys for obj in objects))))
        self._nodes, self._animated = nodes, [*nodes, *shape_keys]
        self._rest_matrices = [node.matrix_basis.copy() for node in nodes]
        self._rest_weights = [(block, block.value) for key in shape_keys for block in key.key_blocks]
        # The rows of a pose's transforms: each bone, each mesh object, and last the root of the model.
        self._root = armature or max(objects, key=lambda obj: np.prod(obj.dimensions))
        binds = [armature.matrix_world @ bone.bone.matrix_local for bone in self._bones]
        binds += [obj.matrix_world for obj in (*objects, self._root)]
        self._inverse_binds = np.array([bind.inverted_safe() for bind in binds])
        unskinned = [index for index, obj in enumerate(objects, len(self._bones)) if not obj.find_armature()]
        self._deforming_rows = [*skinning_bones, *unskinned]

    def sample_actions(self) -> dict[str, np.ndarray]:
        """Sample each action at even intervals: its vertices, and rest-to-pose matrices (`action_moves`).

        The matrices are those of the bones and then of the root, which therefore has the index -1.
        """
        bindings = {action: list(self._iter_bindings(action)) for action in bpy.data.actions}
        actions = [action for action in bindings if bindings[action]][:MAX_ACTIONS]
        vertices = np.zeros((len(actions), POSES_PER_ACTION, self._vertex_count, 3), np.float32)
        transforms = np.zeros((len(actions), POSES_PER_ACTION, len(self._inverse_binds), 4, 4))
        for index, action in enumerate(actions):
            vertices[index], transforms[index] = self._sample_action(action, bindings[action])
            if _changes_size(np.linalg.svdvals(transforms[index][:, self._deforming_rows, :3, :3])):
                self._reset_pose()
                _mute_rescaling_curves(action, bindings[action])
                vertices[index], transforms[index] = self._sample_action(action, bindings[action])
        names, rows = np.array([action.name for action in actions], str), [*range(len(self._bones)), -1]
        return {"action_names": names, "action_vertices": vertices, "action_moves": transforms[:, :, rows]}

    def _iter_bindings(self, action: Any) -> Iterator[ActionBinding]:
        """Yield what `action` animates. A slot that nothing uses goes to the first target that it fits."""
        curves_by_slot = {bag.slot: list(bag.fcurves) for bag in _iter_channelbags(action) if bag.fcurves}
        bound = {user: slot for slot in curves_by_slot for user in slot.users() if user in self._animated}
        for slot, curves in curves_by_slot.items():
            free = [target for target in self._animated if target not in bound]
            free.sort(key=lambda target: (target.name != slot.name_display, target != self._armature))
            targets = (target for target in free if _fits_target(slot, curves, target))
            if slot not in bound.values() and (target := next(targets, None)):
                bound[target] = slot
        for target, slot in bound.items():
            if any(_moves_geometry(curve.data_path) for curve in curves_by_slot[slot]):
                yield target, slot

    def _reset_pose(self) -> None:
        """Undo the previous action, since a property that the next does not animate would keep its value."""
        for target in self._animated:
            animation = target.animation_data_create()
            animation.use_tweak_mode = False
            animation.use_nla, animation.action = False, None
        for node, matrix in zip(self._nodes, self._rest_matrices, strict=True):
            node.matrix_basis = matrix
            if node.type == "ARMATURE":
                node.data.pose_position = "POSE"
                for bone in node.pose.bones:
                    bone.matrix_basis.identity()
        for block, weight in self._rest_weights:
            block.value = weight

    def _sample_action(self, action: Any, bindings: Sequence[ActionBinding]) -> tuple[FloatArray, FloatArray]:
        self._reset_pose()
        for target, slot in bindings:
            target.animation_data.action, target.animation_data.action_slot = action, slot
        (start, end), vertices, matrices = action.frame_range, [], []
        for frame in np.linspace(start, end, POSES_PER_ACTION, endpoint=False):
            bpy.context.scene.frame_set(int(frame // 1), subframe=frame % 1)
            vertices.append(read_world_vertices(self._objects))
            if len(vertices[-1]) != self._vertex_count:
                raise ModelConversionError(f"changes its vertex count in {action.name}. Apply its modifiers")
            bone_matrices = [self._armature.matrix_world @ bone.matrix for bone in self._bones]
            object_matrices = [obj.matrix_world for obj in (*self._objects, self._root)]
            matrices.append(np.array([*bone_matrices, *object_matrices]))
        return np.array(vertices), np.array(matrices) @ self._inverse_binds


@contextmanager
def suspend_gltf_animations() -> Iterator[None]:
    """Stop the glTF importer from playing the first animation, which would overwrite the rest pose."""
    from io_scene_gltf2.blender.imp.animation import BlenderAnimation  # exists once bpy has loaded the add-on

    restore_animation = BlenderAnimation.restore_animation
    BlenderAnimation.restore_animation = lambda gltf, _: restore_animation(gltf, None)
    try:
        yield
    finally:
        BlenderAnimation.restore_animation = restore_animation


def _iter_ancestry(obj: Any) -> Iterator[Any]:
    while obj:
        yield obj
        obj = obj.parent


def _iter_channelbags(action: Any) -> Iterator[Any]:
    return (bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags)


def _moves_geometry(data_path: str) -> bool:
    prefixes = "pose.bones", "key_blocks", "eval_time", "location", "rotation_", "scale", "delta_"
    return data_path.startswith(prefixes)


def _fits_target(slot: Any, curves: Sequence[Any], target: Any) -> bool:
    """Bones and shape keys identify their owner. An object transform needs the slot to name the object."""
    paths = [curve.data_path for curve in curves if curve.data_path.startswith(("pose.bones", "key_blocks"))]
    if not paths:
        return slot.target_id_type == target.id_type and slot.name_display == target.name and not slot.users()
    return any(_resolve_path(target, path) is not None for path in paths)


def _resolve_path(target: Any, data_path: str) -> Any:
    try:
        return target.path_resolve(data_path)
    except ValueError:
        return None


def _changes_size(factors: FloatArray) -> bool:
    return bool(((factors > MAX_SCALE_FACTOR) | (factors < 1 / MAX_SCALE_FACTOR)).any())


def _mute_rescaling_curves(action: Any, bindings: Sequence[ActionBinding]) -> None:
    """Mute each scale curve that departs from the rest pose, which must be the current pose."""
    for target, slot in bindings:
        for curve in (
            curve for bag in _iter_channelbags(action) if bag.slot == slot for curve in bag.fcurves
        ):
            is_scale = curve.data_path.rpartition(".")[2] in SCALE_PROPERTIES
            if is_scale and (rest_scale := _resolve_path(target, curve.data_path)) is not None:
                scales = read_attribute(curve.keyframe_points, "co", 2, np.float32)[:, 1]
                curve.mute |= _changes_size(scales / (rest_scale[curve.array_index] or 1))
