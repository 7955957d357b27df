"""Benchmarks a frame of 300 huddled broilers against one of 100, in the same barns."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.measurement import ResultRow, format_growth, get_frame_cost, monitor_warm_render, print_table
from synth.datasets.folder import open_dataset

FRAMES, WARM_UP_FRAMES = 40, 6  # a flock has one age, so it takes many frames to load the meshes of all ages
# High enough for 300 to fit in the image. One split, so that there are fewer meshes to load.
SETTINGS = ("camera.mount.height_m=3.6", "coverage=[]", "splits={train: 1, val: 0, test: 0}")


def run_benchmark(directory: Path, frames: int = FRAMES) -> Iterator[ResultRow]:
    costs = []
    for count in (100, 300):
        out, settings = directory / str(count), [f"--set={setting}" for setting in SETTINGS]
        arguments = ["broiler_house", *settings, f"--set=animals.count={count}"]
        samples = monitor_warm_render(out, WARM_UP_FRAMES + frames, *arguments)
        costs.append(get_frame_cost(samples, WARM_UP_FRAMES))
        labelled = fmean(len(image.annotations) for image in open_dataset(out / "standard").images)
        note = f"{labelled:.0f} labelled" + (f"; {format_growth(*costs)}" if costs[1:] else "")
        yield ResultRow(f"{count} broilers, one more frame", costs[-1], note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crowds", description=__doc__)
    parser.add_argument(
        "--frames", type=int, default=FRAMES, help="timed frames for each count; default: %(default)s"
    )
    print_table(partial(run_benchmark, frames=parser.parse_args().frames))
