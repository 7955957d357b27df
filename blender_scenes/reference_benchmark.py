"""The benchmarks' unit of time: the CPU time that stock Cycles needs for one unlabelled image of a flock.

The scene is 100 instanced birds of about 15,000 triangles on a textured floor, at 640 x 640 with one sample,
one bounce, fast denoising, one thread and persistent data. It shares no code with `Renderer`, so changes to
herdsynth cannot affect it. Run as a module, it prints the CPU seconds on its last line.
"""

import statistics
import time
from typing import Any

import bpy
import numpy as np

GRID_SIZE, SPACING_M, TIMED_FRAMES = 10, 0.5, 5
BIRD_ELLIPSOIDS = (  # centre and semi-axes of the trunk, neck and head
    ((0, 0, 0.29), (0.3, 0.13, 0.13)),
    ((0.26, 0, 0.5), (0.04, 0.04, 0.22)),
    ((0.31, 0, 0.71), (0.08, 0.03, 0.035)),
)


def _add_noise_material(obj: Any, rng: np.random.Generator) -> None:
    material = bpy.data.materials.new("noise")
    tree = material.node_tree
    geometry, noise = (tree.nodes.new(f"ShaderNode{kind}") for kind in ("NewGeometry", "TexImage"))
    noise.image = bpy.data.images.new("noise", 512, 512)
    noise.image.pixels.foreach_set(0.2 + rng.random(4 * 512**2, np.float32) / 2)
    bsdf_inputs = tree.nodes["Principled BSDF"].inputs
    bsdf_inputs["Roughness"].default_value = 0.7
    tree.links.new(geometry.outputs["Position"], noise.inputs[0])
    tree.links.new(noise.outputs[0], bsdf_inputs["Base Color"])
    obj.data.materials.append(material)


def _create_birds(rng: np.random.Generator) -> list[Any]:
    for centre, semi_axes in BIRD_ELLIPSOIDS:
        bpy.ops.mesh.primitive_ico_sphere_add(
            subdivisions=5, location=centre, scale=semi_axes, calc_uvs=False
        )
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.join()
    bpy.ops.object.transform_apply()
    bpy.ops.object.shade_smooth()
    birds = [bpy.context.object]
    _add_noise_material(birds[0], rng)
    while len(birds) < GRID_SIZE**2:
        birds.append(birds[0].copy())
        bpy.context.collection.objects.link(birds[-1])
    return birds


def _configure_scene(rng: np.random.Generator) -> None:
    scene = bpy.context.scene
    bpy.ops.mesh.primitive_plane_add(size=40, calc_uvs=False)
    _add_noise_material(bpy.context.object, rng)
    bpy.ops.object.light_add(type="SUN", rotation=(0.6, 0.4, 0))
    bpy.ops.object.camera_add(location=(0, -3.6, 3), rotation=(np.radians(50), 0, 0))
    scene.camera = bpy.context.object
    scene.camera.data.lens = 30
    scene.world = bpy.data.worlds.new("sky")
    scene.world.color = (0.75,) * 3
    render = {"engine": "CYCLES", "resolution_x": 640, "resolution_y": 640, "use_persistent_data": True}
    threads = {"threads_mode": "FIXED", "threads": 1}
    cycles = {"samples": 1, "max_bounces": 1, "use_adaptive_sampling": False, "use_light_tree": False}
    denoising = {"use_denoising": True, "denoising_quality": "FAST", "denoising_prefilter": "NONE"}
    for owner, settings in ((scene.render, render | threads), (scene.cycles, cycles | denoising)):
        for name, value in settings.items():
            setattr(owner, name, value)


def measure_frame_cpu_s() -> float:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    rng = np.random.default_rng(0)
    birds = _create_birds(rng)
    _configure_scene(rng)
    grid_xy_m = (np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T - (4.5, 4)) * SPACING_M
    cpu_times_s = []
    for _ in range(TIMED_FRAMES + 1):
        for bird, position in zip(birds, grid_xy_m + rng.uniform(-0.1, 0.1, grid_xy_m.shape), strict=True):
            bird.location.xy, bird.rotation_euler.z = position, rng.normal(-1, 0.7)
        bpy.ops.render.render()
        cpu_times_s.append(time.process_time())
    return float(statistics.median(np.diff(cpu_times_s)))


if __name__ == "__main__":
    print(measure_frame_cpu_s(), flush=True)
