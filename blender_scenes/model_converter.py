"""Converts a glTF or .blend model to NumPy arrays. It opens a user's file, so it runs as a separate process:

    python -m blender_scenes.model_converter MODEL OUT.npz [OBJECT_PATTERN ...]

Coordinates are in the file's world space, and the array `unit_m` is its unit in metres. If the model is
unusable, OUT.npz contains only the error message, as the array `fault`.
"""

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from blender_scenes.model_animation import (
    ActionSampler,
    ModelConversionError,
    read_attribute,
    read_world_vertices,
    suspend_gltf_animations,
)
from blender_scenes.scene import FloatArray, ImageArray, IntArray

type NamedArrays = dict[str, np.ndarray]

MAX_TRIANGLES = 100_000
BONES_PER_VERTEX = 4
TEXTURE_SIDE_PX = 1024
BAKE_UV_LAYER = "herdsynth"
MAX_UV_LAYERS = 8  # Blender's limit
COLOUR_INPUT_NAMES = {"BSDF_PRINCIPLED": "Base Color", "BSDF_DIFFUSE": "Color", "EMISSION": "Color"}


def convert_model(path: Path, object_patterns: Sequence[str]) -> NamedArrays:
    """Return the geometry, skinning, sampled actions and baked texture of the selected mesh objects."""
    _open_model(path)
    objects = _select_mesh_objects(object_patterns)
    texture_paths = _list_texture_paths(objects)
    armature = next(filter(None, map(_find_armature, objects)), None)
    if armature:
        armature.data.pose_position = "REST"
    depsgraph = bpy.context.evaluated_depsgraph_get()
    copies = [_copy_with_modifiers_applied(obj, depsgraph) for obj in objects]
    triangles = _read_triangles(copies)
    if not 0 < len(triangles) <= MAX_TRIANGLES:
        remedy = f"must have 1 to {MAX_TRIANGLES:,}. Decimate it, or disable its subdivision"
        raise ModelConversionError(f"has {len(triangles):,} triangles, but {remedy}")
    vertices = read_world_vertices(objects)
    arrays = {"vertices": vertices, "triangles": triangles, "textures": np.array(texture_paths, str)}
    arrays |= _read_skinning(armature, objects, copies)
    skinning_bones = np.unique(arrays["pulling_bones"][arrays["pulls"] > 0]).tolist()
    arrays |= ActionSampler(objects, armature, skinning_bones).sample_actions()
    arrays["uvs"], arrays["texture"] = _bake_texture(copies)
    arrays["unit_m"] = np.array(bpy.context.scene.unit_settings.scale_length)
    return arrays


def _open_model(path: Path) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.context.preferences.filepaths.use_scripts_auto_execute = False
    try:
        if path.suffix.lower() == ".blend":
            bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
        else:
            with suspend_gltf_animations():
                bpy.ops.import_scene.gltf(
                    filepath=str(path), disable_bone_shape=True, import_pack_images=False
                )
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1].removeprefix("Error: ").rstrip(".")
        raise ModelConversionError(f"cannot be opened ({reason}). Export it again as one .glb file") from None
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def _select_mesh_objects(patterns: Sequence[str]) -> list[Any]:
    objects = [obj for obj in bpy.context.view_layer.objects if obj.type == "MESH"]
    for pattern in patterns:
        if not any(fnmatchcase(obj.name, pattern) for obj in objects):
            names = ", ".join(sorted(obj.name for obj in objects)[:30])
            raise ModelConversionError(f"has no mesh named {pattern}. In model.objects, choose from {names}")
    if patterns:
        objects = [obj for obj in objects if any(fnmatchcase(obj.name, pattern) for pattern in patterns)]
    else:
        objects = [obj for obj in objects if obj.visible_get() and not obj.hide_render]
    if not objects:
        remedy = "Unhide the animal, or make it local if it is linked from another file"
        raise ModelConversionError(f"has no visible mesh. {remedy}")
    return sorted(objects, key=lambda obj: obj.name)


def _list_texture_paths(objects: Sequence[Any]) -> list[str]:
    """Return the external image files that feed colour or opacity, and check that every image loads."""
    sockets = [socket for material in _list_materials(objects) for socket in _find_bake_inputs(material)]
    nodes = [node for socket in sockets if socket for node in _list_upstream_nodes(socket)]
    groups = [node.node_tree for node in nodes if node.type == "GROUP" and node.node_tree]
    nodes += [node for group in groups for node in group.nodes]
    paths = []
    for image in dict.fromkeys(node.image for node in nodes if node.type == "TEX_IMAGE" and node.image):
        path = bpy.path.abspath(image.filepath, library=image.library)
        if not all(image.size):
            problem = f"needs the texture {path or image.name}, which is missing or unreadable"
            raise ModelConversionError(f"{problem}. Restore that file, or pack it into the model")
        if image.source == "FILE" and not image.packed_file:
            paths.append(path)
    return paths


def _find_armature(obj: Any) -> Any:
    return obj.find_armature() or (obj.parent if obj.parent and obj.parent.type == "ARMATURE" else None)


def _copy_with_modifiers_applied(obj: Any, depsgraph: Any) -> Any:
    evaluated = obj.evaluated_get(depsgraph)
    mesh = bpy.data.meshes.new_from_object(evaluated, preserve_all_data_layers=True, depsgraph=depsgraph)
    copy = bpy.data.objects.new(obj.name, mesh)
    copy.matrix_world = evaluated.matrix_world
    return copy


def _read_triangles(objects: Sequence[Any]) -> IntArray:
    triangles, vertex_offset = [], 0
    for obj in objects:
        triangles.append(read_attribute(obj.data.loop_triangles, "vertices", 3, np.int32) + vertex_offset)
        vertex_offset += len(obj.data.vertices)
    return np.concatenate(triangles)


def _read_skinning(armature: Any, objects: Sequence[Any], copies: Sequence[Any]) -> NamedArrays:
    """Return the rest-pose bones, and each vertex's skin weights (`pulls`) and bone indices.

    Bone index -1 is the model's root transform.
    """
    bones = list(armature.data.bones) if armature else []
    indices = {bone.name: index for index, bone in enumerate(bones)}
    influence_rows = []
    for obj, copy in zip(objects, copies, strict=True):
        bone_by_group = {group.index: indices.get(group.name) for group in obj.vertex_groups}
        rigid_weights = [(1.0, indices.get(obj.parent_bone, -1))]  # a horn or eye may be parented to a bone
        for vertex in copy.data.vertices:
            pairs = ((entry.weight, bone_by_group.get(entry.group)) for entry in vertex.groups)
            weights = [(weight, bone) for weight, bone in pairs if bone is not None and weight > 0]
            weights = sorted(weights, reverse=True) or rigid_weights
            influence_rows.append((weights + [(0.0, -1)] * BONES_PER_VERTEX)[:BONES_PER_VERTEX])
    influences = np.array(influence_rows, np.float32)
    ends = [[armature.matrix_world @ end for end in (bone.head_local, bone.tail_local)] for bone in bones]
    return {
        "bone_names": np.array(list(indices), str),
        "bone_parents": np.array([indices[bone.parent.name] if bone.parent else -1 for bone in bones], int),
        "bone_ends": np.array(ends, float).reshape(-1, 2, 3),  # head and tail positions
        "pulls": influences[..., 0],
        "pulling_bones": influences[..., 1].astype(int),  # the bone index of each weight
    }


def _bake_texture(objects: Sequence[Any]) -> tuple[FloatArray, ImageArray]:
    """Bake all materials, including procedural nodes and vertex colours, into one texture.

    Return new UVs (triangles, 3, 2) and the texture (height, width, 5): sRGB, opacity, and UV coverage.
    """
    scene = bpy.context.window.scene = bpy.data.scenes.new("baking")
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    for obj in objects:
        scene.collection.objects.link(obj)
        obj.select_set(True)
        if not obj.data.materials:
            obj.data.materials.append(None)
        for slot, material in enumerate(obj.data.materials):
            obj.data.materials[slot] = material or bpy.data.materials.new("default")
    bpy.context.view_layer.objects.active = objects[0]
    _unwrap_uvs(objects)
    colour_sources, opacity_sources = {}, {}
    for material in _list_materials(objects):
        colour_input, opacity_input = _find_bake_inputs(material)
        colour_sources[material] = colour_input or tuple(material.diffuse_color)
        opacity_sources[material] = opacity_input or (1, 1, 1, 1)
    colour = _bake_emission(colour_sources, is_colour=True)
    opacity = _bake_emission(opacity_sources, is_colour=False)
    texture = np.dstack([colour[..., :3], opacity[..., 0], colour[..., 3]])
    uvs = np.concatenate([_read_bake_uvs(obj.data) for obj in objects])
    return uvs, (texture * 255).round().astype(np.uint8)


def _list_materials(objects: Sequence[Any]) -> list[Any]:
    materials = (slot.material for obj in objects for slot in obj.material_slots)
    return list(dict.fromkeys(filter(None, materials)))


def _list_upstream_nodes(socket: Any) -> list[Any]:
    """Return the nodes that feed `socket`, in breadth-first order."""
    nodes = [link.from_node for link in socket.links]
    for node in nodes:
        sources = (link.from_node for node_input in node.inputs for link in node_input.links)
        nodes += [source for source in dict.fromkeys(sources) if source not in nodes]
    return nodes


def _find_bake_inputs(material: Any) -> tuple[Any, Any]:
    """Return the colour and opacity sockets of the material's first shader. Either can be None."""
    output = material.node_tree.get_output_node("CYCLES")
    for node in _list_upstream_nodes(output.inputs["Surface"]) if output else ():
        if node.type in COLOUR_INPUT_NAMES:
            alpha = node.inputs.get("Alpha")
            return node.inputs[COLOUR_INPUT_NAMES[node.type]], alpha if alpha and alpha.is_linked else None
    return None, None


def _unwrap_uvs(objects: Sequence[Any]) -> None:
    """Add a UV layer without overlaps. The model's textures are still sampled with its original layer."""
    for obj in objects:
        layers = obj.data.uv_layers
        if len(layers) == MAX_UV_LAYERS:
            layers.remove(layers[-1])
        layers.active = layers.new(name=BAKE_UV_LAYER)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.reveal()
    bpy.ops.mesh.select_all(action="SELECT")
    margin = 2 / TEXTURE_SIDE_PX
    bpy.ops.uv.smart_project(margin_method="FRACTION", island_margin=margin, correct_aspect=False)
    bpy.ops.object.mode_set(mode="OBJECT")


def _bake_emission(sources: dict[Any, Any], is_colour: bool) -> FloatArray:
    """Make each material emit its source (a socket or an RGBA tuple), and return the baked RGBA image."""
    image = bpy.data.images.new("coat", TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, alpha=True, is_data=not is_colour)
    image.generated_color = (0, 0, 0, 0)
    for material, source in sources.items():
        nodes, links = material.node_tree.nodes, material.node_tree.links
        emission = nodes.new("ShaderNodeEmission")
        output = material.node_tree.get_output_node("CYCLES") or nodes.new("ShaderNodeOutputMaterial")
        links.new(emission.outputs[0], output.inputs["Surface"])
        if not isinstance(source, tuple) and source.is_linked:
            links.new(source.links[0].from_socket, emission.inputs["Color"])
        else:
            emission.inputs["Color"].default_value = getattr(source, "default_value", source)
        bake_target = nodes.new("ShaderNodeTexImage")
        bake_target.image, bake_target.select, nodes.active = image, True, bake_target
    bpy.ops.object.bake(type="EMIT", margin=0, use_clear=False, uv_layer=BAKE_UV_LAYER)
    pixels = np.empty(TEXTURE_SIDE_PX**2 * 4, np.float32)
    image.pixels.foreach_get(pixels)
    return pixels.reshape(TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, 4)


def _read_bake_uvs(mesh: Any) -> FloatArray:
    loop_uvs = read_attribute(mesh.uv_layers[BAKE_UV_LAYER].uv, "vector", 2, np.float32)
    return loop_uvs[read_attribute(mesh.loop_triangles, "loops", 3, np.int32)]


if __name__ == "__main__":
    model_path, output_path, *patterns = sys.argv[1:]
    try:
        result = convert_model(Path(model_path), patterns)
    except ModelConversionError as error:
        result = {"fault": np.array(str(error))}
    np.savez(output_path, allow_pickle=False, **result)
    os._exit(0)  # Blender can hang at shutdown after its glTF add-on has run
