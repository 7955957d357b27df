"""`synth.iter_samples`: yields the frames of a recipe in memory, without writing a dataset."""

import io
import logging
import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic_core import from_json

from synth.datasets.annotations import SPLITS, Annotation, PassName, Sample, Split
from synth.datasets.coco import serialise_json
from synth.datasets.manifest import Shard, list_shard_samples
from synth.datasets.masks import decode_mask
from synth.datasets.passes import EncodedPasses, decode_pass
from synth.datasets.records import RecordStore
from synth.errors import InputError, SynthError
from synth.pipeline.job import RenderJob, build_origin, create_job
from synth.pipeline.scheduling import (
    MAX_INITIAL_FAILURES,
    get_sample_timeout_s,
    plan_samples,
    validate_timeout,
)
from synth.quality.coverage import SampleAssignment
from synth.recipes.loader import RecipeSource, SettingOverrides, add_option_overrides
from synth.validation import check
from synth.versions import require_blender
from synth.workers.pool import WorkerPool
from synth.workers.process import TaskFailure

log = logging.getLogger(__name__)

# Results are reordered within a window, which bounds memory. Workers idle briefly at the end of each window.
WINDOW_SAMPLES_PER_WORKER = 16

type _WorkerResult = tuple[Sample, list[bytes], EncodedPasses]


@dataclass(frozen=True, eq=False)
class RenderedFrame:
    """One frame, with the values that reading its files from a rendered dataset gives."""

    number: int  # the file stem and COCO image ID in a dataset
    split: Split
    image: NDArray[np.uint8]  # (height, width, 3) RGB, after JPEG compression
    annotations: tuple[Annotation, ...]  # after the recipe's `labels` rules
    class_ids: tuple[int, ...]  # of `annotations`, from 0 as in YOLO files
    class_names: tuple[str, ...]  # by class ID
    passes: dict[PassName, NDArray[np.float32]]  # (height, width) metres; (height, width, 3) unit vectors
    camera: dict[str, Any]  # K, R, t, distortion and model
    scene: dict[str, Any]  # frame metrics and metadata

    def decode_masks(self) -> NDArray[np.bool_]:
        """Return the (n, height, width) visible masks of `annotations`."""
        masks = [decode_mask(label.segmentation) for label in self.annotations if label.segmentation]
        return np.array(masks, bool).reshape(-1, *self.image.shape[:2])


def iter_samples(
    recipe: RecipeSource,
    *,
    frames: int | None = None,
    seed: int | None = None,
    settings: SettingOverrides = (),
    split: Split | None = None,
    shard: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    timeout_s: float | None = None,
) -> Generator[RenderedFrame]:
    """Return a generator of the frames that `render` would write, in order and rendered on demand.

    `split` and `shard`, such as "2/8", select some of the frames. Other parameters are as for `render`.
    Workers start with the first frame, and stop when the generator ends, is closed or is garbage collected.

    Invalid input raises InputError at once. A frame that fails is logged and skipped, but SynthError is
    raised if the first frames all fail. Coverage targets shape the frames, and are not evaluated.
    """
    checked = check(recipe, add_option_overrides(settings, frames=frames, seed=seed))
    validate_timeout(timeout_s)
    if split not in (None, *SPLITS):
        raise InputError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    if split and not getattr(checked.recipe.splits, split):
        raise InputError(f"splits.{split} is 0, so the recipe has no {split} frames. Set it above 0.")
    job = create_job(checked)
    if not job.needs_blender:
        raise InputError("iter_samples yields images, which video.labels_only omits. Set it to false.")
    parsed_shard = None if shard is None else Shard.parse(shard, job.sample_count, job.clip_frames)
    indices = list_shard_samples(parsed_shard, job.sample_count)
    store = RecordStore(Path(), build_origin(job, checked.name).create_manifest())  # only applies label rules
    pool = WorkerPool(workers, device, job.sample_count)
    window_size = WINDOW_SAMPLES_PER_WORKER * (workers or os.process_cpu_count() or 1)
    require_blender()

    def generate_frames() -> Generator[RenderedFrame]:
        if not indices:
            return
        with ExitStack() as stack:
            stack.enter_context(pool).start_workers(len(indices))
            assignments = (item for item in plan_samples(job, pool, indices) if split in (None, item.split))
            windows = batched(assignments, window_size, strict=False)
            results = _render_in_order(job, pool, windows, timeout_s or get_sample_timeout_s(job))
            try:
                yield from (_decode_frame(store, *result) for result in _skip_failures(job, results))
            finally:
                # Threads cannot be started or joined at interpreter exit. Workers exit with their parent.
                if sys.is_finalizing():
                    stack.pop_all()

    return generate_frames()


def _render_in_order(
    job: RenderJob, pool: WorkerPool, windows: Iterable[tuple[SampleAssignment, ...]], timeout_s: float
) -> Iterator[_WorkerResult]:
    from synth.pipeline.sample_renderer import render_sample

    for window in windows:
        results = pool.imap_unordered(render_sample, [(job, assignment) for assignment in window], timeout_s)
        finished: dict[int, _WorkerResult | TaskFailure] = {}
        for assignment in window:
            while assignment.index not in finished:
                (_, finished_assignment), result = next(results)
                finished[finished_assignment.index] = result
            if isinstance(result := finished.pop(assignment.index), TaskFailure):
                result = Sample(assignment.index, assignment.split, failure=result.reason), [], {}
            yield result


def _skip_failures(job: RenderJob, results: Iterable[_WorkerResult]) -> Iterator[_WorkerResult]:
    """Yield the successful results. Raise SynthError if there are only failures, or too many at the start."""
    has_succeeded, message = False, ""
    for attempt_count, result in enumerate(results, 1):
        if not (sample := result[0]).failure:
            has_succeeded = True
            yield result
            continue
        log.warning("%s", message := f"Frame {sample.index} failed: {sample.failure.strip()}.")
        if not has_succeeded and attempt_count >= MAX_INITIAL_FAILURES * job.clip_frames:
            break
    if message and not has_succeeded:
        raise SynthError(f"No frame could be rendered. {message}")


def _decode_frame(
    store: RecordStore, sample: Sample, jpegs: list[bytes], passes: EncodedPasses
) -> RenderedFrame:
    [frame], [jpeg], class_names = sample.frames, jpegs, store.origin.class_names
    labelled = store.build_labelled_image(sample, frame)
    return RenderedFrame(
        frame.number,
        sample.split,
        np.array(Image.open(io.BytesIO(jpeg)).convert("RGB")),
        labelled.annotations,
        tuple(class_names.index(annotation.category) for annotation in labelled.annotations),
        tuple(class_names),
        {name: decode_pass(png) for name, png in passes.items()},
        frame.camera,
        from_json(serialise_json(labelled.scene)),  # plain values, as in a COCO file
    )
