"""`synth render`: generates, resumes, extends or relabels a dataset."""

import logging
import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from synth.datasets.annotations import Sample
from synth.datasets.manifest import Shard, list_shard_samples
from synth.datasets.passes import PASSES_DIRECTORY, EncodedPasses, list_stored_passes
from synth.datasets.records import RecordStore, list_record_indices, write_sample
from synth.datasets.writer import open_for_render, read_existing_manifest
from synth.errors import SynthError
from synth.filesystem import expand_user_path, get_bundled_directory, require_disk_space
from synth.pipeline.job import RenderJob, build_origin, create_job
from synth.pipeline.results import DatasetResult, describe_extra_images, finalise_output
from synth.pipeline.scheduling import (
    MAX_INITIAL_FAILURES,
    get_sample_timeout_s,
    plan_samples,
    validate_timeout,
)
from synth.progress import ProgressReporter
from synth.quality.coverage import SampleAssignment
from synth.recipes.loader import RECIPES_DIRECTORY, RecipeSource, SettingOverrides, add_option_overrides
from synth.recipes.schema import Recipe, count_sample_frames
from synth.recipes.yaml_parser import SourceLocation, YamlEntry
from synth.validation import check
from synth.versions import require_blender
from synth.workers.pool import WorkerPool
from synth.workers.process import TaskFailure

log = logging.getLogger(__name__)

# The disk usage model, fitted to renders of the bundled recipes.
JPEG_BYTES_PER_PX = {5: 0.03, 50: 0.12, 82: 0.22, 93: 0.32, 100: 0.8}  # by JPEG quality
MP4_BYTES_PER_PX = 0.04
PASS_BYTES_PER_PX = {"depth": 0.4, "normal": 1.4}
ANNOTATION_BYTES, TRACK_ROW_BYTES = 700, 380  # per animal and frame, excluding masks
MASK_BYTES, POLYGON_BYTES = 5, 22  # per animal and pixel of sqrt(image area / animal count)
ANIMALS_AT_FULL_FLOW = 35  # per frame, at an arrival rate (`video.flows`) of 1
REPORT_AND_MANIFEST_BYTES = 2_000_000
FILESYSTEM_BLOCK_BYTES = 4096


def render(
    recipe: RecipeSource,
    out: str | Path | None = None,
    *,
    frames: int | None = None,
    seed: int | None = None,
    settings: SettingOverrides = (),
    shard: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    ray: str | None = None,
    timeout_s: float | None = None,
) -> DatasetResult:
    """Render a recipe into `out` (by default datasets/NAME), keeping the valid frames that it already has.

    `recipe` is a bundled name, a path, or a mapping with the content of a recipe file. `settings` are `--set`
    overrides, as "KEY=VALUE" strings or a mapping. `shard`, such as "2/8", selects part of the frames, for
    `merge` to join. `ray` is "local", "auto" or a cluster's address.

    Invalid input raises InputError before anything is written. Failed frames and unmet coverage targets
    do not raise: they are listed in the result's `failures`.
    """
    start_time = time.perf_counter()
    checked = check(recipe, add_option_overrides(settings, frames=frames, seed=seed))
    validate_timeout(timeout_s)
    job = create_job(checked)
    samples_per_clip = job.recipe.video.samples_per_clip if job.recipe.video else 1
    parsed_shard = None if shard is None else Shard.parse(shard, job.sample_count, samples_per_clip)
    name = f"{checked.name}-{parsed_shard.number}-of-{parsed_shard.of}" if parsed_shard else checked.name
    directory = Path("datasets", name) if out is None else expand_user_path(out)
    job = _include_stored_passes(job, directory)
    if job.needs_blender and not read_existing_manifest(directory):  # relabelling needs no Blender
        require_blender()
    indices = list_shard_samples(parsed_shard, job.sample_count)
    require_render_space(directory, job.recipe, indices)
    locations = dict(_iter_user_settings(checked.document))
    origin = replace(
        build_origin(job, checked.name),
        shard=parsed_shard,
        option_keys=tuple(key for key, location in locations.items() if location.line is None),
        file_keys=tuple(key for key, location in locations.items() if location.line is not None),
    )
    with (
        WorkerPool(workers, device, job.sample_count, job.needs_blender, ray) as pool,
        open_for_render(directory, origin, job.sample_count) as dataset,
    ):
        for message in checked.switched_off:  # inherited targets and corrections that settings disable
            log.info(message)
        new_frames = 0
        if pending := dataset.list_pending_samples(job.sample_count):
            existing_frames = _count_frames(job.recipe, set(indices) - set(pending))
            recorder = _SampleRecorder(
                job, pool, dataset.record_store, timeout_s or get_sample_timeout_s(job)
            )
            new_frames = recorder.render_samples(pending, existing_frames)
        manifest, failures = finalise_output(dataset, job.sample_count, is_shard=shard is not None)
    failures += describe_extra_images(directory, manifest)
    return DatasetResult(directory, manifest, new_frames, time.perf_counter() - start_time, tuple(failures))


def _include_stored_passes(job: RenderJob, directory: Path) -> RenderJob:
    """Add the passes that `directory` already has, so that no run loses them or leaves them incomplete."""
    rules = job.recipe.labels
    names = [name for name in list_stored_passes(directory) if name not in rules.passes]
    for name in names:
        log.info("Keeping the %s maps. To remove them, delete %s.", name, directory / PASSES_DIRECTORY / name)
    labels = rules.with_passes([*rules.passes, *names])
    return replace(job, recipe=job.recipe.model_copy(update={"labels": labels}))


def _iter_user_settings(entry: YamlEntry, key: str = "") -> Iterator[tuple[str, SourceLocation]]:
    """Yield the dotted key and the location of each setting that does not come from a bundled recipe."""
    if isinstance(entry.value, dict):
        for name, child in entry.value.items():
            yield from _iter_user_settings(child, f"{key}.{name}".removeprefix("."))
    elif not entry.location.directory.is_relative_to(get_bundled_directory(RECIPES_DIRECTORY)):
        yield key, entry.location


@dataclass(frozen=True)
class _SampleRecorder:
    job: RenderJob
    pool: WorkerPool
    store: RecordStore
    timeout_s: float

    def render_samples(self, indices: Sequence[int], existing_frames: int) -> int:
        """Render the samples `indices` with a progress bar. Return the number of frames that succeeded."""
        job = self.job
        requested, attempted, succeeded = _count_frames(job.recipe, indices), 0, 0
        verb = "Rendering" if job.needs_blender else "Labelling"
        existing_note = f", which already has {existing_frames}" if existing_frames else ""
        log.info("%s %d frames into %s%s.", verb, requested, self.store.root, existing_note)
        self.pool.start_workers(len(indices))
        records = map(self.store.read_valid_record, indices if job.recipe.labels.passes else ())
        recorded_indices = {record.index for record in records if record and record.succeeded}
        if recorded_indices:
            log.info("Of these, %d keep their images and get only missing maps.", len(recorded_indices))
        assignments = plan_samples(job, self.pool, indices)
        with ProgressReporter(verb, "frames", existing_frames + requested, existing_frames) as progress:
            for sample_index, failure in self._record_samples(assignments, recorded_indices):
                frame_count = count_sample_frames(job.recipe.video, sample_index)
                attempted += frame_count
                succeeded += frame_count if failure is None else 0
                progress.advance(frame_count)
                has_no_frames = existing_frames + succeeded == 0
                if has_no_frames and MAX_INITIAL_FAILURES * job.clip_frames <= attempted < requested:
                    log.warning("The first %d frames all failed, so the rest were skipped.", attempted)
                    break
        return succeeded

    def _record_samples(
        self, assignments: Iterable[SampleAssignment], recorded_indices: Collection[int]
    ) -> Iterator[tuple[int, str | None]]:
        """Yield each sample's index and failure message, if any.

        `recorded_indices` lack only passes. If there are none, local workers write their own samples.
        """
        from synth.pipeline.sample_renderer import record_sample, render_timed_sample

        local_task = partial(record_sample, dataset_directory=self.store.root.absolute())
        task = render_timed_sample if self.pool.is_remote or recorded_indices else local_task
        arguments = ((self.job, assignment) for assignment in assignments)
        for (_, assignment), result in self.pool.imap_unordered(task, arguments, self.timeout_s):
            if isinstance(result, TaskFailure):
                sample = Sample(assignment.index, assignment.split, assignment.assigned_targets)
                result = replace(sample, failure=result.reason), [], {}, {}
            if isinstance(result, tuple) and assignment.index in recorded_indices:
                self._add_passes(result[0], result[3])
            elif isinstance(result, tuple):  # the worker has not written it
                write_sample(self.store.root, *result)
            yield assignment.index, result[0].failure if isinstance(result, tuple) else result

    def _add_passes(self, sample: Sample, passes: EncodedPasses) -> None:
        """Add the passes of a sample that was rendered again, if it has the scene of its record."""
        record = self.store.read_record(sample.index)
        if sample.failure or not record:
            log.warning("Frame %d got no passes: %s.", sample.index, sample.failure or "its record is gone")
            return
        old, new = (
            (frame.camera, [annotation.segmentation for annotation in frame.annotations])
            for frame in (record.parse_sample().frames[0], sample.frames[0])
        )
        if old != new:
            raise SynthError(
                f"The scene of frame {sample.index} differs from its record, so its passes would not match "
                f"its image. Add them on the machine that rendered {self.store.root}, or use another --out."
            )
        self.store.add_passes(record, passes)


def _count_frames(recipe: Recipe, sample_indices: Iterable[int]) -> int:
    return sum(count_sample_frames(recipe.video, index) for index in sample_indices)


def require_render_space(directory: Path, recipe: Recipe, sample_indices: Collection[int]) -> None:
    """Log the disk space that the missing samples need, and raise SynthError if they clearly cannot fit."""
    recorded_indices = list_record_indices(directory)
    missing_indices = set(sample_indices).difference(recorded_indices)
    new_passes = set(recipe.labels.passes).difference(list_stored_passes(directory))
    required_bytes = _count_frames(recipe, missing_indices) * estimate_frame_bytes(recipe)
    required_bytes += len(recorded_indices) * _estimate_pass_bytes(recipe, new_passes)
    if required_bytes:
        require_disk_space(directory, REPORT_AND_MANIFEST_BYTES + required_bytes, "render fewer --frames")


def _estimate_pass_bytes(recipe: Recipe, names: Iterable[str]) -> int:
    pixel_count = recipe.image.width * recipe.image.height
    return round(sum(pixel_count * PASS_BYTES_PER_PX[name] + FILESYSTEM_BLOCK_BYTES / 2 for name in names))


def estimate_frame_bytes(recipe: Recipe) -> int:
    """Return the mean disk usage of a frame: its image, passes, record and part of the label files."""
    video, pixel_count = recipe.video, recipe.image.width * recipe.image.height
    min_count, max_count = recipe.animals.count  # sampled as min + range * uniform ** count_skew
    animal_count = min_count + (max_count - min_count) / (1 + recipe.animals.count_skew)
    if video:  # the count applies in a pen, and the flow in a lane
        animal_count = max(animal_count, ANIMALS_AT_FULL_FLOW * fmean(getattr(video.flows, video.flow)))
        if video.labels_only:
            return round(animal_count * TRACK_ROW_BYTES)
    total_side_px = math.sqrt(pixel_count * animal_count)
    qualities, rates = zip(*JPEG_BYTES_PER_PX.items(), strict=True)
    image_bytes = pixel_count * float(np.interp(fmean(recipe.camera.jpeg_quality), qualities, rates))
    annotation_bytes = animal_count * ANNOTATION_BYTES + total_side_px * MASK_BYTES
    polygon_bytes = total_side_px * POLYGON_BYTES if recipe.labels.yolo == "segment" else 0
    video_bytes = pixel_count * MP4_BYTES_PER_PX if video and video.clip_frames > 1 else 0
    file_bytes = sum(
        max(size + FILESYSTEM_BLOCK_BYTES / 2, FILESYSTEM_BLOCK_BYTES)
        for size in (image_bytes, annotation_bytes, polygon_bytes)
    )
    file_bytes += _estimate_pass_bytes(recipe, recipe.labels.passes)
    return round(file_bytes + annotation_bytes + video_bytes)  # the COCO file repeats the annotations
