"""Test scenes: quads whose labels have closed-form values, and scenes sampled from a recipe."""

from dataclasses import replace

import numpy as np

from blender_scenes.scene import Instance, Material, Mesh
from synth import check
from synth.animation.clip_sampler import ClipSampler
from synth.camera.projection import CameraView, Lens, compute_camera_rotation
from synth.labels.rasteriser import rasterise_instances
from synth.quality.checks import CorrectionLoop
from synth.quality.coverage import SampleAssignment
from synth.randomness import RandomStreams
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler
from synth.shading.deferred import DeferredShader
from synth.shading.quality import RENDER_SETTINGS

GREY_MATERIAL = Material("grey", np.full((4, 4, 3), 188, np.uint8))  # albedo 0.5
_clip_samplers = {}  # by species and place, since each holds its bodies


def make_camera_view(width=100, height=100, focal_px=100, tilt_deg=0, position=(0, 0, 0), **distortion):
    """Return a camera facing +y. By default the point (x, 1, z) projects to (50 + 100 x, 50 - 100 z)."""
    lens = Lens(width, height, focal_px, **distortion)
    return CameraView(lens, compute_camera_rotation(90, tilt_deg), np.array(position, float))


def make_quad(corners, index=0, material=GREY_MATERIAL):
    triangles = np.array([(0, 1, 2), (0, 2, 3)], np.int32)
    uvs = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)[triangles]
    mesh = Mesh(f"{corners} {material.key}", np.array(corners, np.float32), triangles, uvs, material, False)
    return Instance(mesh, np.eye(4), index=index)


def make_vertical_quad(left, right, bottom, top, y=1, **options):
    return make_quad([(left, y, bottom), (right, y, bottom), (right, y, top), (left, y, top)], **options)


def make_horizontal_quad(left, right, near, far, z=0, **options):
    return make_quad([(left, near, z), (right, near, z), (right, far, z), (left, far, z)], **options)


def render_scene(renderer, scene, quality="standard", **settings):
    """Return the scene's linear radiance. `settings` replace fields of the quality's RenderSettings."""
    zbuffer = rasterise_instances(scene.instances, scene.camera)
    shader = DeferredShader(scene, zbuffer, replace(RENDER_SETTINGS[quality], **settings))
    assert shader.trace_lighting(renderer, animal_length_px=1, seed=0) >= 0.998
    return shader.shade()


def sample_scenes(checked, count, split="val"):
    """Yield the first `count` scenes of a checked recipe for seed 0, with no quality corrections."""
    sampler = SceneSampler(checked.mix, checked.place)
    for sample_index in range(count):
        streams = RandomStreams(0, sample_index)
        yield sampler.sample_scene(sample_parameters(checked.recipe, streams), split, streams)


def sample_clip(recipe, *settings, clip_index=0):
    """Start a small clip at 30 fps. It uses the test split, which has the fewest bodies to build."""
    checked = check(recipe, ["video.fps=30", "image.width=320", *settings])
    key = str(checked.recipe.animals.species), checked.recipe.place
    if key not in _clip_samplers:
        _clip_samplers[key] = ClipSampler(
            SceneSampler(checked.mix, checked.place), checked.mix, checked.place
        )
    loop = CorrectionLoop(checked.recipe, SampleAssignment(clip_index, "test"))
    return loop.sample_valid_scene(_clip_samplers[key]).sampled_scene.clip
