"""Benchmarks each command from `render` to `count` on a small job and on one ten times larger.

The images are tiny, so that start-up time and scaling dominate.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2

from benchmarks.measurement import Cost, ResultRow, measure_command, measure_scaling
from benchmarks.soak import write_minimal_recipe
from synth.datasets.video_writer import open_video_writer

FRAMES, STEPS, FPS = 20, 5, 30
ONE_WORKER, ON_CPU = ("--workers", 1), ("--device", "cpu")


def write_video(images: Path, path: Path) -> None:
    frames = [cv2.imread(str(image))[..., ::-1] for image in sorted(images.rglob("*.jpg"))]
    height, width, _ = frames[0].shape
    with open_video_writer(path, width, height, FPS) as append:
        for frame in frames:
            append(frame)


def run_benchmark(directory: Path) -> Iterator[ResultRow]:
    directory.mkdir(exist_ok=True)
    recipe, run = write_minimal_recipe(directory), directory / f"run{STEPS}"
    sim, real = directory / f"sim{FRAMES}", directory / "real"  # rendered and stand-in real dataset

    def measure_render(frames: int) -> Cost:
        out = directory / f"sim{frames}"
        return measure_command("render", recipe, "--frames", frames, *ONE_WORKER, "--out", out)

    def measure_fit(frames: int) -> Cost:
        options = ("--real", directory / f"sim{frames}", "--out", directory / f"fitted{frames}.yaml")
        return measure_command("fit", recipe, *options, *ONE_WORKER)

    def measure_probe(frames: int) -> Cost:
        options = ("--real", real, "--seeds", 2, "--out", directory / "probes")
        return measure_command("probe", directory / f"sim{frames}", *options)

    def measure_train(steps: int) -> Cost:
        options = ("--init", "scratch", "--preset", "small", f"--set=sim_steps={steps}", *ON_CPU)
        return measure_command("train", "goose", "--sim", sim, *options, "--out", directory / f"run{steps}")

    def measure_predict(frames: int) -> Cost:
        images = directory / f"sim{frames}" / "images"
        return measure_command("predict", run, images, *ON_CPU, "--out", directory / f"predicted{frames}")

    def measure_count(frames: int) -> Cost:
        write_video(directory / f"sim{frames}" / "images", video := directory / f"{frames}.mp4")
        options = ("--model", run, "--line", "0,32,64,32", "--out", directory / f"counted{frames}")
        return measure_command("count", video, *options, *ON_CPU)

    # Another seed substitutes for real images, and fills the cache of posed animal meshes.
    measure_command("render", recipe, "--frames", FRAMES, "--seed", 1, *ONE_WORKER, "--out", real)
    yield from measure_scaling("render, {} frames of 64 px", FRAMES, measure_render)
    yield from measure_scaling("fit, to {} images", FRAMES, measure_fit)
    yield from measure_scaling("probe, of {} frames", FRAMES, measure_probe)
    yield from measure_scaling("train, {} steps", STEPS, measure_train)
    yield from measure_scaling("predict, {} images", FRAMES, measure_predict)
    yield from measure_scaling("count, {} frames of video", FRAMES, measure_count)
