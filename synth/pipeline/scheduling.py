"""Assigns a split and coverage targets to each sample, and sets the timeout of its task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import synth
from synth.cache import compute_source_digest, load_or_build_arrays
from synth.errors import InputError
from synth.pipeline.job import RenderJob, hash_json
from synth.quality import coverage
from synth.quality.coverage import MatchCount, SampleAssignment, iter_assignments
from synth.recipes.schema import Recipe, VideoSection
from synth.workers.pool import WorkerPool

MAX_INITIAL_FAILURES = 24  # stills or clips; a run stops there if it has no valid frame
BASE_TIMEOUT_S = 300  # the first task compiles Numba code and builds meshes
TIMEOUT_S_PER_MEGASAMPLE = 120
PILOT_SECTIONS = {"animals", "backdrop", "behaviours", "camera", "coverage", "floor", "light", "sky"}


def validate_timeout(timeout_s: float | None) -> None:
    if timeout_s is not None and not 0 < timeout_s < 1e6:
        raise InputError(f"--timeout must be above 0 and under a million seconds, not {timeout_s:g}.")


def get_sample_timeout_s(job: RenderJob) -> float:
    """Return the default timeout of one sample, which is about 20 times what one slow core needs."""
    image, video = job.recipe.image, job.recipe.video
    replay_s = video.clip_frames / video.fps if video else 0  # to simulate a clip up to its last frame
    megasamples = image.width * image.height * job.render_settings.samples / 1e6
    return BASE_TIMEOUT_S + replay_s + TIMEOUT_S_PER_MEGASAMPLE * megasamples


def plan_samples(job: RenderJob, pool: WorkerPool, indices: Sequence[int]) -> Iterator[SampleAssignment]:
    """Return the assignments of the samples `indices`, in ascending order."""
    if job.recipe.video:
        return _plan_video_samples(job.recipe, job.recipe.video, indices)
    requested = set(indices)
    assignments = islice(iter_assignments(job.recipe, _get_fill_fractions(job, pool)), max(requested) + 1)
    return (assignment for assignment in assignments if assignment.index in requested)


def _get_fill_fractions(job: RenderJob, pool: WorkerPool) -> list[float]:
    """Return the fraction of samples to give each target's `fill` settings, from a cached pilot run."""

    def run_pilot(scenes: Sequence[tuple[int, tuple[str, ...]]]) -> list[list[MatchCount]]:
        from synth.pipeline.sample_renderer import measure_pilot_scene

        return pool.map(measure_pilot_scene, [(job, *scene) for scene in scenes], get_sample_timeout_s(job))

    settings = job.recipe.model_dump(mode="json", include=PILOT_SECTIONS)
    size = job.recipe.image.width, job.recipe.image.height  # the pilot ignores seed and render quality
    hashes = [job.fingerprint_parts[part] for part in ("species", "place", "versions")]
    # The source is part of the key, because GENERATOR_VERSION does not change with every edit.
    package_directory = Path(synth.__file__).parent
    packages = [package_directory, *sorted(path.parent for path in package_directory.glob("*/__init__.py"))]
    key = hash_json([settings, size, hashes, list(map(compute_source_digest, packages))])
    estimate = partial(coverage.estimate_fill_fractions, job.recipe.coverage, run_pilot)
    arrays = load_or_build_arrays(f"pilot {key}", lambda: {"fractions": np.array(estimate())})
    return arrays["fractions"].tolist()


def _plan_video_samples(
    recipe: Recipe, video: VideoSection, indices: Sequence[int]
) -> Iterator[SampleAssignment]:
    """Give each sample the split and targets of its clip. Video has no pilot run."""
    targets = recipe.coverage  # a target's `fill` holds settings that make matching scenes likely
    fractions = [coverage.get_guaranteed_fill_fraction(target) if target.fill else 0 for target in targets]
    clip_assignments = iter_assignments(recipe, fractions)
    assignment = next(clip_assignments)
    for index in sorted(indices):
        while assignment.index < video.get_clip_index(index):
            assignment = next(clip_assignments)
        yield replace(assignment, index=index)
