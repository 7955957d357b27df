"""Benchmarks the marginal cost of a 640 x 640 `landes_passage` frame in each flow, rendered and as labels."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import Cost, ResultRow, print_table
from synth.datasets.writer import open_for_render
from synth.pipeline.job import build_origin, create_job
from synth.pipeline.sample_renderer import record_sample
from synth.pipeline.scheduling import plan_samples
from synth.validation import check
from synth.workers.context import WorkerContext
from synth.workers.pool import WorkerPool

FLOWS = ("sparse", "medium", "dense")  # values of `video.flow`, the arrival rate of animals
WARM_UP_SAMPLES, TIMED_SAMPLES = 3, 5


def measure_frame_cpu_s(context: WorkerContext, root: Path, flow: str, labels_only: bool) -> float:
    """Return the CPU seconds per frame, including writing its record and label files."""
    settings = {"video.flow": flow, "video.labels_only": labels_only, "video.clip_frames": 10_000}
    settings |= {"image.width": 640, "image.height": 640}
    job, count = create_job(check("landes_passage", settings)), WARM_UP_SAMPLES + TIMED_SAMPLES
    seconds = []
    with WorkerPool(1) as pool, open_for_render(root, build_origin(job, flow)) as directory:
        for assignment in plan_samples(job, pool, range(count)):
            start = time.process_time()
            record_sample(context, job, assignment, root)
            seconds.append(time.process_time() - start)
        start = time.process_time()
        frames = directory.finalise_dataset(count).summary.frames
        finalise_s = time.process_time() - start
    return (sum(seconds[WARM_UP_SAMPLES:]) / TIMED_SAMPLES * count + finalise_s) / frames


def run_benchmark(directory: Path) -> Iterator[ResultRow]:
    context = WorkerContext()
    for flow in FLOWS:
        rendered_s = measure_frame_cpu_s(context, directory / flow, flow, labels_only=False)
        yield ResultRow(f"landes_passage, {flow}, one more frame", Cost(rendered_s), "goal: 0.7 yardsticks")
        labels_only_s = measure_frame_cpu_s(context, directory / f"{flow}-labels", flow, labels_only=True)
        note = f"{rendered_s / labels_only_s:.0f} times as fast"
        yield ResultRow(f"landes_passage, {flow}, labels only", Cost(labels_only_s), note)


if __name__ == "__main__":
    print_table(run_benchmark)
