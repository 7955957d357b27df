"""Benchmarks a frame of 100 geese, the speed-up from a second worker, and `synth preview`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import measurement
from benchmarks.measurement import ProgressSample, ResultRow, get_total_cost, measure_command, monitor_render

RENDER = ("render", "landes_dense", "--set=animals.count=100")
WARM_UP_FRAMES = 12  # a worker's first frames start Blender and load the animal meshes


def compute_frame_rate(samples: list[ProgressSample], workers: int) -> float:
    first, last = measurement.find_sample_at(samples, WARM_UP_FRAMES * workers), samples[-2]
    return (last.frame_count - first.frame_count) / (last.wall_s - first.wall_s)


def run_benchmark(directory: Path, frames: int = 72) -> Iterator[ResultRow]:
    if frames < 3 * WARM_UP_FRAMES:
        sys.exit(f"--frames must be at least {3 * WARM_UP_FRAMES}.")
    monitor_render(
        directory / "warm", *RENDER, "--frames", WARM_UP_FRAMES, "--set=image.quality=draft"
    )  # fills caches
    single_worker = monitor_render(directory / "one", *RENDER, "--frames", frames, "--workers", 1)
    frame_cost = measurement.get_frame_cost(single_worker, WARM_UP_FRAMES)  # yardstick: see measurement.py
    yield ResultRow("100 geese, one more frame", frame_cost, "goals: 0.45 yardsticks, 1,000 MB")
    yield ResultRow(f"100 geese, {frames} frames on one worker", get_total_cost(single_worker))
    two_workers = monitor_render(directory / "two", *RENDER, "--frames", frames, "--workers", 2)
    ratio = compute_frame_rate(two_workers, 2) / compute_frame_rate(single_worker, 1)
    speed_up = f"{ratio:.2f} times as fast once warm; goal: 1.8"
    yield ResultRow(f"100 geese, {frames} frames on two workers", get_total_cost(two_workers), speed_up)

    preview = ("preview", "landes_dense", "--out", directory / "preview.png", "--frames")
    measure_command(*preview, 12)  # fills caches
    yield from measurement.measure_scaling("preview, {} frames", 12, partial(measure_command, *preview))
