"""Worker tasks that sample, label and render scenes. A sample is one still, or consecutive frames of a clip.

This module imports Numba, which is slow. Commands therefore import it only once their workers are starting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from blender_scenes.scene import FloatArray
from synth.animation.clip_sampler import AnimatedClip, ClipSampler, ClipScene
from synth.camera import sensor
from synth.datasets.annotations import ClipSegment, RecordedFrame, Sample
from synth.datasets.passes import EncodedPasses
from synth.datasets.records import write_sample
from synth.errors import SynthError
from synth.filesystem import replace_atomically
from synth.pipeline.frame_renderer import RENDER_STAGE, render_linear_image, save_scene_blend
from synth.pipeline.job import RenderJob
from synth.pipeline.pass_renderer import render_passes
from synth.quality.checks import CorrectionLoop, FrameCheckError, apply_target_fills, get_image_metrics
from synth.quality.coverage import MatchCount, SampleAssignment, count_target_matches
from synth.randomness import RandomStreams
from synth.sampling.parameters import SceneParameters, sample_parameters
from synth.sampling.scene_sampler import AnnotatedScene, CameraPlacementError, SceneSampler, annotate_scene
from synth.workers.context import WorkerContext

LABEL_STAGE, SENSOR_STAGE = "arrange and label", "camera"  # keys in the manifest
# These metrics vary within a clip, and are not computed with `video.labels_only`.
TIME_VARYING_METRICS = ("placed", "box_iou", "interpenetration_m")  # `placed`: animals in the scene
MAX_PRELOADED_PIXELS = 6e6  # of the scenes that a batch holds at once, at about 30 bytes each

type RenderedSample = tuple[Sample, list[bytes], EncodedPasses]  # with the JPEG of its frame, if rendered


@dataclass
class _SamplerCache:
    """The samplers of the most recent species and environment, which own the meshes, and the current clip."""

    asset_hashes: tuple[str, str] | None = None  # of the species (`job.mix`) and environment (`job.place`)
    scene_sampler: SceneSampler | None = None
    clip_sampler: ClipSampler | None = None
    clip_renderer: "ClipRenderer | None" = None


def render_sample(context: WorkerContext, job: RenderJob, assignment: SampleAssignment) -> RenderedSample:
    """Correct a sample until it passes the recipe's checks. If it cannot, it has `failure` and no frames."""
    context.stage_seconds.clear()
    if job.recipe.video:
        with context.time_stage(LABEL_STAGE):
            result = _get_clip_renderer(context, job, assignment).render_sample(assignment)
        context.stage_seconds[LABEL_STAGE] -= context.stage_seconds.get(RENDER_STAGE, 0)
        return result
    return _render_still(context, job, assignment, *_sample_still(context, job, assignment))


def render_batch(
    context: WorkerContext, tasks: Sequence[tuple[RenderJob, SampleAssignment]]
) -> list[RenderedSample]:
    """Return each task's `render_sample`. Small stills are sampled first, to load their meshes together."""
    pixel_count = sum(job.recipe.image.width * job.recipe.image.height for job, _ in tasks)
    if pixel_count > MAX_PRELOADED_PIXELS or any(job.recipe.video for job, _ in tasks):
        return [render_sample(context, *task) for task in tasks]
    stills = [_sample_still(context, *task) for task in tasks]
    scenes = [result for _, result in stills if isinstance(result, AnnotatedScene)]
    context.renderer.preload_scenes(scene.sampled_scene.scene for scene in scenes)
    return [_render_still(context, *task, *still) for task, still in zip(tasks, stills, strict=True)]


def _sample_still(
    context: WorkerContext, job: RenderJob, assignment: SampleAssignment
) -> tuple[CorrectionLoop, AnnotatedScene | FrameCheckError]:
    loop = CorrectionLoop(job.recipe, assignment)
    try:
        with context.time_stage(LABEL_STAGE):
            return loop, loop.sample_valid_scene(get_scene_sampler(context, job))
    except FrameCheckError as error:
        return loop, error


def _render_still(
    context: WorkerContext,
    job: RenderJob,
    assignment: SampleAssignment,
    loop: CorrectionLoop,
    scene: AnnotatedScene | FrameCheckError,
) -> RenderedSample:
    sample = Sample(assignment.index, assignment.split, assignment.assigned_targets)
    try:
        if isinstance(scene, FrameCheckError):
            raise scene
        radiance, index_agreement = render_linear_image(context, job, scene, assignment.index)
        loop.check_index_agreement(index_agreement)
        with context.time_stage(SENSOR_STAGE):
            image, metrics, _ = loop.correct_exposure(scene, radiance, index_agreement)
    except FrameCheckError as error:
        return replace(sample, corrections=tuple(loop.corrections), failure=str(error)), [], {}
    with context.time_stage(LABEL_STAGE):
        passes = render_passes(context, job, scene)
    size, camera = job.recipe.image, scene.sampled_scene.viewpoint.view.get_calibration()
    frame = RecordedFrame(sample.index, size.width, size.height, scene.labels.annotations, camera, metrics)
    return replace(sample, corrections=tuple(loop.corrections), frames=(frame,)), [image.jpeg], passes


def render_timed_sample(
    context: WorkerContext, job: RenderJob, assignment: SampleAssignment
) -> tuple[Sample, list[bytes], dict[str, float], EncodedPasses]:
    """Like `render_sample`, but also return the seconds per stage, as `write_sample` requires."""
    sample, jpegs, passes = render_sample(context, job, assignment)
    return sample, jpegs, dict(context.stage_seconds), passes


def record_sample(
    context: WorkerContext, job: RenderJob, assignment: SampleAssignment, dataset_directory: Path
) -> str | None:
    """Render a sample and write it to the dataset. Return its failure message, or None on success."""
    result = render_timed_sample(context, job, assignment)
    write_sample(dataset_directory, *result)
    return result[0].failure


def measure_pilot_scene(
    context: WorkerContext, job: RenderJob, scene_index: int, assigned_targets: tuple[str, ...]
) -> list[MatchCount]:
    """Count the matches of each coverage target in one unchecked, unrendered scene. The seed is ignored."""
    targets, streams = job.recipe.coverage, RandomStreams(seed=0, sample_index=-1 - scene_index)
    recipe = apply_target_fills(job.recipe, [target for target in targets if target.name in assigned_targets])
    parameters = sample_parameters(recipe, streams)
    try:
        scene = annotate_scene(get_scene_sampler(context, job).sample_scene(parameters, "train", streams))
    except CameraPlacementError:
        return [MatchCount() for _ in targets]
    return count_target_matches(targets, scene.metrics, scene.labels.annotations)


def render_unchecked_scene(
    context: WorkerContext, job: RenderJob, parameters: SceneParameters, streams: RandomStreams
) -> FloatArray:
    """Render a scene without quality checks. Return linear RGB (height, width, 3) before the sensor model."""
    scene = annotate_scene(get_scene_sampler(context, job).sample_scene(parameters, "train", streams))
    return render_linear_image(context, job, scene, seed=0)[0]


def save_sample_blend(
    context: WorkerContext, job: RenderJob, assignment: SampleAssignment, path: Path
) -> None:
    """Save a sample's scene, after all corrections, as a .blend file."""
    sample, *_ = render_sample(context, job, assignment)
    if sample.failure:
        raise SynthError(f"Frame {sample.index} has no scene to save: {sample.failure}.")
    if job.recipe.video:
        annotated = _get_clip_renderer(context, job, assignment).get_scene(assignment.index % job.clip_frames)
    else:
        annotated = CorrectionLoop(job.recipe, assignment).sample_valid_scene(get_scene_sampler(context, job))
    # Scenes use unit white light, and the sensor model applies the gain. A .blend needs it in its lights.
    scene, metrics = annotated.sampled_scene.scene, sample.frames[0].scene  # `kelvin`: colour temperature
    gain = sensor.compute_blackbody_colour(metrics["kelvin"]) * metrics["intensity"]
    lights = tuple(replace(light, colour=tuple(gain * light.colour)) for light in scene.lights)
    scene = replace(scene, lights=lights, sky=replace(scene.sky, colour=tuple(gain * scene.sky.colour)))
    with replace_atomically(path) as temporary_path:
        save_scene_blend(context, scene, temporary_path)


def get_scene_sampler(context: WorkerContext, job: RenderJob) -> SceneSampler:
    cache = context.get_cache(_SamplerCache)
    asset_hashes = job.fingerprint_parts["species"], job.fingerprint_parts["place"]
    if not cache.scene_sampler or cache.asset_hashes != asset_hashes:
        cache.scene_sampler, cache.clip_sampler = SceneSampler(job.mix, job.place), None
        cache.asset_hashes = asset_hashes
    return cache.scene_sampler


class ClipRenderer:
    """Renders the samples of one clip. Checks run on its first frame, which fixes its scene and lighting."""

    def __init__(
        self, context: WorkerContext, job: RenderJob, assignment: SampleAssignment, sampler: ClipSampler
    ) -> None:
        assert job.recipe.video
        self._context, self._job, self._video = context, job, job.recipe.video
        self._clip_index, self._current_frame = self._video.get_clip_index(assignment.index), 0
        self._loop = loop = CorrectionLoop(job.recipe, replace(assignment, index=self._clip_index))
        self._sensor_parameters: SceneParameters | None = None  # None with `video.labels_only`
        self._failure = ""
        try:
            self._first_scene = loop.sample_valid_scene(sampler)
            if not self._video.labels_only:
                self._first_render = self._render_frame(self._first_scene)
                *_, self._sensor_parameters = loop.correct_exposure(self._first_scene, *self._first_render)
        except FrameCheckError as error:
            self._failure = str(error)

    def can_render(self, job: RenderJob, sample_index: int) -> bool:
        """Return True if the sample is in this clip, and not earlier than the forward-only simulation."""
        return (
            job.fingerprint_parts == self._job.fingerprint_parts
            and self._video.get_clip_index(sample_index) == self._clip_index
            and self._video.get_frame_range(sample_index).start >= self._current_frame
        )

    def render_sample(self, assignment: SampleAssignment) -> RenderedSample:
        video, size, parameters = self._video, self._job.recipe.image, self._sensor_parameters
        corrections = tuple(self._loop.corrections)
        sample = Sample(assignment.index, assignment.split, assignment.assigned_targets, corrections)
        if self._failure:
            return replace(sample, failure=self._failure), [], {}
        frame_range, frames, jpegs = video.get_frame_range(sample.index), [], []
        passes: EncodedPasses = {}
        for frame_index in frame_range:
            frame_number = self._clip_index * video.clip_frames + frame_index
            create_frame = partial(RecordedFrame, frame_number, size.width, size.height)
            self._current_frame = frame_index
            if not parameters:
                annotations, crowding_metrics = self._clip.annotate_frame(frame_index)
                metrics = self._first_scene.metrics
                metrics = {name: value for name, value in metrics.items() if name not in TIME_VARYING_METRICS}
                frames.append(create_frame(annotations, {}, metrics | crowding_metrics))
                continue
            scene = self.get_scene(frame_index)
            try:
                radiance, index_agreement = self._render_frame(scene) if frame_index else self._first_render
            except FrameCheckError as error:
                return replace(sample, failure=str(error)), [], {}
            rng = RandomStreams(self._job.recipe.seed, self._clip_index).create_rng(f"noise {frame_index}")
            view = scene.sampled_scene.viewpoint.view
            image = sensor.apply_sensor_model(radiance, parameters.values, rng, view, frame_index / video.fps)
            metrics = scene.metrics | get_image_metrics(parameters, image, index_agreement)
            frames.append(create_frame(scene.labels.annotations, view.get_calibration(), metrics))
            jpegs.append(image.jpeg)
            passes = render_passes(self._context, self._job, scene)  # a sample with images has one frame
        flow = self._first_scene.parameters["video.flow"]  # arrival rate: sparse, medium or dense
        segment = ClipSegment(self._clip_index, frame_range.start, video.fps, flow, self._clip.counting_line)
        sample = replace(sample, frames=tuple(frames), part=segment if video.clip_frames > 1 else None)
        return sample, jpegs, passes

    def get_scene(self, frame_index: int) -> AnnotatedScene:
        if frame_index == 0:
            return self._first_scene
        return annotate_scene(self._clip.get_scene(frame_index), self._clip.prop_zbuffer)

    @property
    def _clip(self) -> AnimatedClip:
        return cast(ClipScene, self._first_scene.sampled_scene).clip

    def _render_frame(self, scene: AnnotatedScene) -> tuple[FloatArray, float]:
        # One seed for the whole clip, so that Cycles' noise does not flicker in static regions.
        radiance, index_agreement = render_linear_image(self._context, self._job, scene, self._clip_index)
        self._loop.check_index_agreement(index_agreement)
        return radiance, index_agreement


def _get_clip_renderer(context: WorkerContext, job: RenderJob, assignment: SampleAssignment) -> ClipRenderer:
    cache = context.get_cache(_SamplerCache)
    if not (cache.clip_renderer and cache.clip_renderer.can_render(job, assignment.index)):
        scene_sampler = get_scene_sampler(context, job)
        cache.clip_sampler = cache.clip_sampler or ClipSampler(scene_sampler, job.mix, job.place)
        cache.clip_renderer = ClipRenderer(context, job, assignment, cache.clip_sampler)
    return cache.clip_renderer
