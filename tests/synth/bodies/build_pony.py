"""Builds a pony from boxes and saves it as .glb, .gltf and .blend: build_pony.py OUTPUT_DIRECTORY

It faces -y. Its trunk is 1.2 x 0.4 x 0.4 m and textured red; its head is blue; its legs have no
material. A mane of two triangles is transparent in its upper half. `Graze` swings the neck down.
"""

import os
import sys
from pathlib import Path

import bpy
import numpy as np

output_directory = Path(sys.argv[1])
bpy.ops.wm.read_factory_settings(use_empty=True)


def create_material(name, colour=None, texels=None):
    material = bpy.data.materials.new(name)
    nodes, links = material.node_tree.nodes, material.node_tree.links
    shader = nodes["Principled BSDF"]
    if colour:
        shader.inputs["Base Color"].default_value = colour
        return material
    image_node = nodes.new("ShaderNodeTexImage")
    image_node.image = bpy.data.images.new(name, 8, 8, alpha=True)
    image_node.image.pixels = np.broadcast_to(texels, (8, 8, 4)).ravel().tolist()
    image_node.image.filepath_raw = str(output_directory / f"{name}.png")
    image_node.image.save()
    links.new(image_node.outputs["Color"], shader.inputs["Base Color"])
    if np.min(texels[..., 3]) < 1:
        links.new(image_node.outputs["Alpha"], shader.inputs["Alpha"])
    return material


bpy.ops.object.armature_add()
rig = bpy.context.object
bpy.ops.object.mode_set(mode="EDIT")
trunk = rig.data.edit_bones[0]
trunk.name, trunk.head, trunk.tail = "Spine.001", (0, 0.5, 0.8), (0, -0.5, 0.8)
neck = rig.data.edit_bones.new("rig:Neck")
neck.head, neck.tail, neck.parent = (0, -0.6, 0.9), (0, -0.9, 0.9), trunk
nose = rig.data.edit_bones.new("Nose")
nose.head, nose.tail, nose.parent = (0, -1.0, 0.9), (0, -1.1, 0.9), neck
bpy.ops.object.mode_set(mode="OBJECT")


def bind_active_object(name, bone, material):
    mesh_object = bpy.context.object
    mesh_object.name, mesh_object.parent = name, rig
    bpy.ops.object.transform_apply()
    mesh_object.vertex_groups.new(name=bone).add(range(len(mesh_object.data.vertices)), 1, "REPLACE")
    mesh_object.modifiers.new("rig", "ARMATURE").object = rig
    if material:
        mesh_object.data.materials.append(material)


def add_box(name, centre, size, bone="Spine.001", material=None):
    bpy.ops.mesh.primitive_cube_add(size=1, location=centre, scale=size)
    bind_active_object(name, bone, material)


add_box(
    "trunk",
    (0, 0, 0.8),
    (0.4, 1.2, 0.4),
    material=create_material("hide", texels=np.array([0.8, 0.1, 0.1, 1])),
)
add_box("head", (0, -0.8, 0.9), (0.2, 0.4, 0.2), "rig:Neck", create_material("blue", (0.02, 0.02, 0.8, 1)))
for x, y in np.ndindex(2, 2):
    add_box(f"leg{x}{y}", (0.3 * x - 0.15, y - 0.5, 0.3), (0.1, 0.1, 0.6))
bpy.ops.mesh.primitive_plane_add(size=0.4, location=(0, 0, 1.2), rotation=(np.pi / 2, 0, np.pi / 2))
bind_active_object(
    "mane",
    "Spine.001",
    create_material("mane", texels=np.repeat([[[0, 1, 0, 1]], [[0, 1, 0, 0]]], 4, axis=0)),
)

neck_pose = rig.pose.bones["rig:Neck"]
neck_pose.rotation_mode = "XYZ"
for frame, angle in ((1, -1.2), (25, -1.5)):
    neck_pose.rotation_euler.x = angle
    neck_pose.keyframe_insert("rotation_euler", frame=frame)
rig.animation_data.action.name = "Graze"

bpy.ops.export_scene.gltf(filepath=str(output_directory / "pony.glb"))
(output_directory / "loose").mkdir()
bpy.ops.export_scene.gltf(
    filepath=str(output_directory / "loose" / "pony.gltf"), export_format="GLTF_SEPARATE"
)

# A .blend file can run code on load in two ways: a registered text block and a driver expression.
marker_code = f"open({str(output_directory / 'script ran')!r}, 'w').close()"
script = bpy.data.texts.new("on_load.py")
script.write(marker_code)
script.use_module = True
bpy.context.preferences.filepaths.use_scripts_auto_execute = False
rig.driver_add("delta_location", 0).driver.expression = f"eval({marker_code!r}) or 0"
bpy.ops.file.pack_all()
bpy.ops.wm.save_as_mainfile(filepath=str(output_directory / "pony.blend"))
os._exit(0)
