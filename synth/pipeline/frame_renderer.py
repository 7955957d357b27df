"""Renders one annotated scene to the linear image behind the lens."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from blender_scenes.scene import FloatArray, Scene
from synth.camera import sensor
from synth.camera.lens_dirt import apply_lens_dirt
from synth.camera.motion_blur import apply_motion_blur
from synth.pipeline.job import RenderJob
from synth.sampling.scene_sampler import AnnotatedScene
from synth.shading.deferred import DeferredShader
from synth.shading.quality import RENDER_SETTINGS
from synth.shading.textures import bake_texture_mapping
from synth.workers.context import WorkerContext

RENDER_STAGE = "render"  # a key in the manifest


def render_linear_image(
    context: WorkerContext, job: RenderJob, annotated: AnnotatedScene, seed: int
) -> tuple[FloatArray, float]:
    """Return the radiance behind the lens, and the fraction of pixels where Cycles confirms the labels."""
    sampled, settings = annotated.sampled_scene, job.render_settings
    with context.time_stage(RENDER_STAGE):
        # The size does not depend on the animals in view, so it is constant throughout a clip.
        animal_length_m = job.mix.length_m * annotated.parameters.mean_scale
        animal_length_px = animal_length_m * sampled.scene.camera.focal_px / sampled.viewpoint.distance_m
        shader = DeferredShader(sampled.scene, annotated.labels.zbuffer, settings)
        lens = sampled.viewpoint.view.lens
        overscan = math.prod(lens.canvas_size) / (lens.width * lens.height)
        index_agreement = shader.trace_lighting(context.renderer, animal_length_px, seed, overscan)
        radiance = shader.shade(sampled.compositor.extract_foreground if sampled.compositor else None)
        return _apply_lens(annotated, _blur_moving_animals(annotated, radiance)), index_agreement


def _blur_moving_animals(scene: AnnotatedScene, radiance: FloatArray) -> FloatArray:
    shutter_s, zbuffer = scene.parameters["camera.motion_blur_s"], scene.labels.zbuffer
    displacements_m = {
        animal.instance.index: np.multiply(animal.velocity_m_s, shutter_s)
        for animal in scene.sampled_scene.flock.animals
        if shutter_s and any(animal.velocity_m_s)
    }
    if not displacements_m:
        return radiance
    layers = radiance, zbuffer.instance_index, zbuffer.inverse_depth
    return apply_motion_blur(*layers, zbuffer.camera, displacements_m)


def _apply_lens(scene: AnnotatedScene, radiance: FloatArray) -> FloatArray:
    """Apply lens effects, focused on the animals' median depth, then the backdrop and the lens dirt."""
    viewpoint, zbuffer = scene.sampled_scene.viewpoint, scene.labels.zbuffer
    inverse_depth, settings = zbuffer.inverse_depth, scene.parameters.values
    animal_values = inverse_depth[zbuffer.instance_index > 0] if settings["camera.defocus_px"] else ()
    focus_m = 1 / float(np.median(animal_values)) if len(animal_values) else viewpoint.distance_m

    def apply_to_layer(layer: FloatArray) -> FloatArray:
        return sensor.apply_lens_effects(layer, inverse_depth, focus_m, viewpoint.view.lens, settings)

    compositor, view = scene.sampled_scene.compositor, viewpoint.view
    image = compositor.composite(radiance, apply_to_layer) if compositor else apply_to_layer(radiance)
    if view.dirt_seed is None:
        return image
    is_infrared = settings["light.period"] == "infrared"
    return apply_lens_dirt(image, view.lens, view.dirt_seed, settings["camera.lens_dirt"], is_infrared)


def save_scene_blend(context: WorkerContext, scene: Scene, path: Path) -> None:
    instances = tuple(
        bake_texture_mapping(instance, str(index)) for index, instance in enumerate(scene.instances)
    )
    settings = RENDER_SETTINGS["photo"]  # the file is traced at every pixel, with its textures
    context.renderer.save_blend(replace(scene, instances=instances), path, settings.samples, settings.bounces)
