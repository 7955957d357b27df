"""Benchmarks single-threaded inference of each model on one image, in torch and exported."""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measurement import Cost, ResultRow, print_table
from trainers import export
from trainers.adapters import MODELS, save_untrained_run
from trainers.inference.detector import Detector, open_detector
from trainers.tiling import Tiling
from trainers.training.plan import DEFAULT_TRAINING_SIZE_PX, resolve_settings

ANIMALS = 10
REPEATS = 5


def measure_detection_cpu_s(detector: Detector) -> float:
    """The weights are random, so the confidence is set to let about `ANIMALS` candidates through."""
    side_px = detector.card.tiling.input_px  # `card` is the model's metadata
    rgb = np.random.default_rng(0).integers(0, 256, (side_px, side_px, 3), np.uint8)
    scores = detector.backend.forward(detector.prepare_input(rgb))[0][0, :, 4]
    confidence, times = float(np.sort(scores)[-ANIMALS:][0]), []
    for _ in range(REPEATS):
        start = time.process_time()
        detector.detect(rgb, confidence, ANIMALS)
        times.append(time.process_time() - start)
    return statistics.median(times)


def run_benchmark(
    directory: Path, models: Sequence[str] = tuple(MODELS), preset: str = "small"
) -> Iterator[ResultRow]:
    for model in models:
        settings, run = resolve_settings(model, preset), directory / model
        tiling = Tiling.without_tiles(settings.input_px or DEFAULT_TRAINING_SIZE_PX)
        save_untrained_run(run, ["animal"], tiling, model, **settings.model_dump())
        name, torch_s = (
            f"{model}, {preset}, {tiling}, one image",
            measure_detection_cpu_s(open_detector(run, "cpu")),
        )
        yield ResultRow(f"{name}: torch", Cost(torch_s))
        for format in ("onnx", "openvino"):
            exported_s = measure_detection_cpu_s(open_detector(export(run, format=format).path, "cpu"))
            yield ResultRow(
                f"{name}: {format}", Cost(exported_s), f"{torch_s / exported_s:.1f} times as fast"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prediction", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--preset", choices=("small", "paper"), default="small", help="default: %(default)s")
    args = parser.parse_args()
    print_table(partial(run_benchmark, models=args.models, preset=args.preset))
