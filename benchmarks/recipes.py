"""Benchmarks the marginal cost of a standard 640 x 640 frame in each still recipe, and on a backdrop."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measurement import ResultRow, find_sample_at, get_frame_cost, monitor_warm_render, print_table
from synth import list_recipes

FRAMES, WARM_UP_FRAMES = 24, 4
BACKDROP = "backdrop"  # animals composited onto a photo of an empty pen
BACKDROP_RECIPE = """\
extends: landes_dense
camera: {mount: {height_m: 3, tilt_deg: 50}, hfov_deg: 70}
backdrop: {photo: pen.png, foreground: rails.png, floor: [[0, 40], [640, 40], [640, 640], [0, 640]]}
"""


def write_backdrop_recipe(directory: Path) -> Path:
    directory.mkdir(parents=True)
    floor = np.random.default_rng(0).integers(70, 180, (640, 640, 3), np.uint8)
    Image.fromarray(floor).save(directory / "pen.png")
    Image.fromarray(np.indices((640, 640))[1] % 160 > 150).save(directory / "rails.png")
    (directory / "backdrop.yaml").write_text(BACKDROP_RECIPE)
    return directory / "backdrop.yaml"


def list_still_recipes() -> list[str]:
    return [*(item.name for item in list_recipes() if not item.recipe.video), BACKDROP]


def run_benchmark(directory: Path, names: Sequence[str] = (), frames: int = FRAMES) -> Iterator[ResultRow]:
    for name in names or list_still_recipes():
        recipe = write_backdrop_recipe(directory / name) if name == BACKDROP else name
        samples = monitor_warm_render(
            directory / name, frames, recipe, "--set=image.width=640", "--set=image.height=640"
        )
        note = f"the first took {find_sample_at(samples, 1).cpu_s:.1f} CPU-s and all {samples[-1].cpu_s:.1f}"
        goal = "goal: 0.6 yardsticks"
        yield ResultRow(f"{name}, one more frame", get_frame_cost(samples, WARM_UP_FRAMES), f"{note}; {goal}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recipes", description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=list_still_recipes())
    parser.add_argument(
        "--frames", type=int, choices=range(WARM_UP_FRAMES + 2, 200), metavar="N", default=FRAMES
    )
    args = parser.parse_args()
    print_table(partial(run_benchmark, names=args.recipes, frames=args.frames))
