"""Saves boxes with unusual animations as .glb and .blend: build_animated_models.py OUTPUT_DIRECTORY

Each model faces -y, with a trunk of 1.2 x 0.4 x 0.4 m and a head that extends it to 1.6 m. `rigged` has an
armature, and `unrigged` has none. The shape key `Lower` moves the head 0.5 m down. `walker` adds two legs,
whose animation `Walk` has a stride of 0.8 m.
"""

import math
import os
import sys
from pathlib import Path

import bpy

output_directory = Path(sys.argv[1])


def add_box(name, centre, size):
    bpy.ops.mesh.primitive_cube_add(size=1, location=centre, scale=size)
    bpy.ops.object.transform_apply()
    bpy.context.object.name = name
    return bpy.context.object


def create_body():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    trunk = add_box("trunk", (0, 0, 0.8), (0.4, 1.2, 0.4))
    head = add_box("head", (0, -0.8, 0.9), (0.2, 0.4, 0.2))
    head.shape_key_add(name="Basis")
    shape_key = head.shape_key_add(name="Lower")
    shape_key.value = 0
    for point in shape_key.data:
        point.co.z -= 0.5
    return trunk, head, shape_key


def add_action(name, *channels):
    """Hold each (owner, property, value) for two keyframes, and stash the action in an NLA track."""
    action = bpy.data.actions.new(name)
    for owner, property_name, value in channels:
        animation = owner.id_data.animation_data_create()
        animation.action = action
        rest_value = getattr(owner, property_name)
        rest_value = rest_value if isinstance(rest_value, float) else rest_value.copy()
        setattr(owner, property_name, value)
        for frame in (1, 25):
            owner.keyframe_insert(property_name, frame=frame)
        setattr(owner, property_name, rest_value)
    for animation in (target.animation_data for target in {owner.id_data for owner, *_ in channels}):
        track = animation.nla_tracks.new()
        track.name, track.mute = name, True
        track.strips.new(name, 1, action).action_slot = animation.action_slot
        animation.action = None


def save_model(name):
    bpy.ops.wm.save_as_mainfile(filepath=str(output_directory / f"{name}.blend"))
    bpy.ops.export_scene.gltf(filepath=str(output_directory / f"{name}.glb"))


QUARTER_TURN = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))

trunk, head, shape_key = create_body()
head.parent, trunk.rotation_mode = trunk, "QUATERNION"
add_action("Graze", (shape_key, "value", 1))
add_action("Grow", (trunk, "scale", (100, 100, 100)))
add_action("Roam", (trunk, "location", (30, 40, 0)), (trunk, "rotation_quaternion", QUARTER_TURN))
add_action("Nod", (head, "location", (0, 0, -0.5)))
save_model("unrigged")

trunk, head, shape_key = create_body()
bpy.ops.object.armature_add()
rig = bpy.context.object
bpy.ops.object.mode_set(mode="EDIT")
root = rig.data.edit_bones[0]
root.name, root.head, root.tail = "Root", (0, 0.5, 0.8), (0, -0.5, 0.8)
neck = rig.data.edit_bones.new("Neck")
neck.head, neck.tail, neck.parent = (0, -0.6, 0.9), (0, -0.9, 0.9), root
bpy.ops.object.mode_set(mode="OBJECT")
for mesh_object, bone_name in ((trunk, "Root"), (head, "Neck")):
    mesh_object.parent = rig
    mesh_object.vertex_groups.new(name=bone_name).add(range(8), 1, "REPLACE")
    mesh_object.modifiers.new("rig", "ARMATURE").object = rig
root, neck = rig.pose.bones
add_action("Graze", (shape_key, "value", 1))
add_action("Grow", (root, "scale", (100, 100, 100)))
add_action("Shrink", (root, "scale", (0.01, 0.01, 0.01)))
add_action("Swell", (neck, "scale", (40, 40, 40)))
add_action("Roam", (root, "location", (30, 40, 0)), (root, "rotation_quaternion", QUARTER_TURN))
add_action("Reach", (neck, "location", (0, 0.2, 0)), (shape_key, "value", 1), (root, "scale", (2, 2, 2)))
add_action("Explode", (neck, "location", (0, 60, 0)))
save_model("rigged")

create_body()
walk = bpy.data.actions.new("Walk")
for x, phase in ((-0.15, 0), (0.15, 12)):
    leg = add_box(f"leg {phase}", (x, 0, 0.3), (0.1, 0.1, 0.6))
    leg.animation_data_create().action = walk
    for frame in range(25):  # it is planted for 12 frames, and then swings forwards
        step = (frame + phase) % 24
        leg.location = 0, 0.2 - abs(step - 12) / 30, 0.1 * (step > 12)
        leg.keyframe_insert("location", frame=frame)
save_model("walker")
os._exit(0)
