"""Benchmarks how writing, merging, verifying, reporting and pooling scale with the record count."""

import argparse
import io
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import synth
from benchmarks.measurement import POLL_S, Cost, ResultRow, format_growth, print_table
from synth.datasets.annotations import SPLITS, Annotation, Category, RecordedFrame, Sample
from synth.datasets.label_rules import LabelRules
from synth.datasets.manifest import RenderOrigin, Shard, read_manifest
from synth.datasets.masks import encode_mask
from synth.datasets.records import format_image_path, read_samples, write_sample
from synth.datasets.writer import open_for_render
from synth.pipeline.merge import merge

SIZES = (1_000, 10_000)
OUTPUT_FILES = {"merge shards": "manifest.json", "write report": "report.html"}
SHARDS, TEMPLATE_COUNT, NIGHTLY_FRACTION = 3, 60, 0.1


@dataclass(frozen=True)
class ScalingTrial:
    """Each step reads the previous step's output in `directory`. A record is one sample's stored labels."""

    directory: Path
    frames: int
    origin: RenderOrigin
    templates: Sequence[tuple[Sample, bytes]]

    def write_shards(self) -> None:
        for number in range(1, SHARDS + 1):
            shard = Shard(number=number, of=SHARDS, takes=self.frames)  # `takes` is the total sample count
            self._write_records(f"shard{number}", replace(self.origin, shard=shard), self.frames)

    def merge_shards(self) -> None:
        merge(self.directory.glob("shard*"), self.directory / "merged")

    def verify_merged(self) -> None:
        assert synth.verify(self.directory / "merged").files > 3 * self.frames

    def write_report(self) -> None:
        synth.report(self.directory / "merged")

    def create_pool(self) -> None:
        merge(self.directory / "merged", self.directory / "pool", pool=True)  # a pool combines datasets

    def write_nightly_dataset(self) -> None:
        origin = replace(self.origin, seed=1, fingerprint="1")
        self._write_records("night", origin, round(self.frames * NIGHTLY_FRACTION))

    def add_to_pool(self) -> None:
        merge(self.directory / "night", self.directory / "pool", pool=True)

    def _write_records(self, name: str, origin: RenderOrigin, frames: int) -> None:
        with open_for_render(self.directory / name, origin) as directory:
            for index in directory.list_pending_samples(frames):
                sample, jpeg = self.templates[index % len(self.templates)]
                frame = replace(sample.frames[0], number=index)
                copy = replace(sample, index=index, frames=(frame,), part=None)  # `part`: the clip segment
                write_sample(directory.root, copy, [jpeg], {"render": 1})
            directory.finalise_dataset(frames)


def create_minimal_templates() -> tuple[RenderOrigin, list[tuple[Sample, bytes]]]:
    """One animal in 8 x 8 pixels, so that the cost per record dominates."""
    jpeg = io.BytesIO()
    Image.new("RGB", (8, 8)).save(jpeg, "JPEG")
    goose = Annotation("goose", (0, 0, 8, 8), 64, encode_mask(np.ones((8, 8))), visibility=1, truncation=0)
    frame = RecordedFrame(0, 8, 8, (goose,), {}, {})
    origin = RenderOrigin("light", {}, 0, "0", {}, {}, [Category("goose")], LabelRules())
    return origin, [(Sample(0, split, frames=(frame,)), jpeg.getvalue()) for split in SPLITS]


def load_templates(dataset: Path) -> tuple[RenderOrigin, list[tuple[Sample, bytes]]]:
    manifest = read_manifest(dataset)
    origin = RenderOrigin(
        manifest.name, manifest.recipe, 0, "0", {}, manifest.versions, manifest.categories, manifest.labels
    )
    samples = list(islice(read_samples(dataset), TEMPLATE_COUNT))
    paths = (dataset / format_image_path(sample.split, sample.frames[0].number) for sample in samples)
    return origin, list(zip(samples, map(Path.read_bytes, paths), strict=True))


def measure_cpu_s(step: Callable[[], None]) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


def measure_step(step: Callable[[], None]) -> Cost:
    """Run a step in a fresh process, and poll its memory."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        result, peak_bytes = executor.submit(measure_cpu_s, step), 0
        worker = max(psutil.Process().children(), key=lambda child: child.create_time())
        while not result.done():
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, worker.memory_info().rss)
            time.sleep(POLL_S / 4)
        return Cost(result.result(), peak_bytes)


def run_benchmark(
    directory: Path, dataset: Path | None = None, sizes: Sequence[int] = SIZES, pool: bool = True
) -> Iterator[ResultRow]:
    templates = load_templates(dataset) if dataset else create_minimal_templates()
    previous_cost: dict[str, Cost] = {}
    for frames in sizes:
        trial = ScalingTrial(directory / "trial", frames, *templates)
        steps = [trial.write_shards, trial.merge_shards, trial.verify_merged, trial.write_report]
        steps += [trial.create_pool, trial.write_nightly_dataset, trial.add_to_pool] if pool else []
        for step in steps:
            name, result = step.__name__.replace("_", " "), measure_step(step)
            notes = [format_growth(previous_cost[name], result)] if name in previous_cost else []
            if output_file := OUTPUT_FILES.get(name):
                size_bytes = (trial.directory / "merged" / output_file).stat().st_size
                notes.append(f"{output_file} is {size_bytes / 1e6:.1f} MB")
            yield ResultRow(f"{name}, {frames:,} records", result, "; ".join(notes))
            previous_cost[name] = result
        shutil.rmtree(trial.directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_records", description=__doc__)
    parser.add_argument("dataset", type=Path, nargs="?", help="copy its frames (default: minimal records)")
    parser.add_argument("--frames", type=int, nargs="+", default=SIZES, metavar="N")
    parser.add_argument("--no-pool", action="store_true", help="stop after the report")
    args = parser.parse_args()
    print_table(partial(run_benchmark, dataset=args.dataset, sizes=args.frames, pool=not args.no_pool))
