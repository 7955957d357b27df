"""Benchmarks `synth import`. The images are small, so that the cost per file dominates."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measurement import Cost, ResultRow, measure_command, measure_scaling

FRAMES_PER_CLIP = 10


def write_yolo_dataset(root: Path, count: int, size: tuple[int, int] = (96, 72)) -> None:
    """Write YOLO clips with the same frame names, the slowest layout for matching labels to images."""
    rng = np.random.default_rng(0)
    for index in range(count):
        name = "clip{}/{:04d}".format(*divmod(index, FRAMES_PER_CLIP))
        image, labels = root / f"images/{name}.jpg", root / f"labels/{name}.txt"
        for path in (image, labels):
            path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize(size).save(image)
        labels.write_text("".join(f"0 {x:.4f} {y:.4f} 0.1 0.1\n" for x, y in rng.uniform(0.1, 0.9, (5, 2))))


def run_benchmark(directory: Path) -> Iterator[ResultRow]:
    def measure_import(count: int) -> Cost:
        write_yolo_dataset(directory / f"source{count}", count)
        return measure_command(
            "import", directory / f"source{count}", "--out", directory / f"imported{count}"
        )

    return measure_scaling("import, {} images", 1_000, measure_import)
