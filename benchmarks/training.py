"""Benchmarks the images per second of our trainer and of Ultralytics', on the same network and data.

Both train from scratch with AdamW, on mosaics only, and otherwise with their defaults. Start-up, warm-up
steps and validation are excluded. A CPU is timed in CPU seconds on one thread, and a GPU by the wall clock.
"""

import argparse
import math
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.measurement import Cost, ResultRow
from benchmarks.photos import write_yolo_dataset
from synth.datasets.yolo import format_yolo_labels
from trainers import train
from trainers.devices import select_device
from trainers.training.data import load_training_data


@dataclass(frozen=True)
class Workload:
    device: str
    input_px: int
    batch: int
    warm_up_steps: int  # on a GPU, enough to consume the batches that workers prefetch during start-up
    steps: int
    architecture: str = "yolo26n"
    optimiser: str = "adamw"  # ours; Ultralytics always uses AdamW


CPU_WORKLOAD, CUDA_WORKLOAD = Workload("cpu", 320, 8, 2, 16), Workload("cuda", 640, 16, 60, 200)
RATIO_GOALS = {"cpu": 1.0, "cuda": 1.5}


class _TimingFinishedError(Exception):
    """Stops a trainer after the last timed step."""


@dataclass
class _StepTimer:
    workload: Workload
    parameter_count: int = 0
    step_count: int = 0
    clock_readings: list[tuple[float, float]] = field(default_factory=list)  # CPU and wall seconds

    def record_step(self, network: torch.nn.Module) -> None:
        workload, self.step_count = self.workload, self.step_count + 1
        if self.step_count - workload.warm_up_steps in (0, workload.steps):
            if workload.device != "cpu":
                torch.cuda.synchronize()
            self.clock_readings.append((time.process_time(), time.perf_counter()))
            self.parameter_count = sum(parameter.numel() for parameter in network.parameters())
        if len(self.clock_readings) == 2:
            raise _TimingFinishedError

    def compute_seconds_per_image(self) -> tuple[float, float]:
        """Return the CPU time of the training process, and the time by which its device is rated."""
        (cpu_start, wall_start), (cpu_stop, wall_stop) = self.clock_readings
        image_count = self.workload.steps * self.workload.batch
        cpu_s, wall_s = (cpu_stop - cpu_start) / image_count, (wall_stop - wall_start) / image_count
        return cpu_s, cpu_s if self.workload.device == "cpu" else wall_s


def train_ours(timer: _StepTimer, dataset: Path, directory: Path) -> None:
    from trainers.training.trainer import Trainer

    workload, train_step = timer.workload, Trainer.train_step

    def run_timed_step(trainer: Trainer, batches: Any) -> float:
        loss = train_step(trainer, batches)
        timer.record_step(trainer.network)
        return loss

    settings = {name: getattr(workload, name) for name in ("architecture", "input_px", "batch", "optimiser")}
    settings |= {
        "nms_free": workload.architecture.startswith("yolo26"),  # Ultralytics trains both of its branches
        "real_steps": 10 * (workload.warm_up_steps + workload.steps),  # so that validation is never reached
        "save_every_s": 10**6,
        "min_val_images": 0,
        "mosaic": 1,
    }
    with patch.object(Trainer, "train_step", run_timed_step):
        # `goose` is the stock network on every device, whereas `detect` selects a lighter preset on a CPU.
        train("goose", real=dataset, out=directory, init="scratch", settings=settings, device=workload.device)


def train_ultralytics(timer: _StepTimer, dataset: Path, directory: Path) -> None:
    workload, font_path = timer.workload, directory / "Ultralytics" / "Arial.ttf"
    font_path.parent.mkdir(parents=True)
    font_path.touch()  # otherwise it is downloaded, although nothing is plotted
    font_path.with_name("Arial.Unicode.ttf").touch()
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.update(YOLO_CONFIG_DIR=str(directory))
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model = YOLO(f"{workload.architecture}.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    model.add_callback("on_train_batch_end", lambda trainer: timer.record_step(trainer.model))
    image_count = (workload.warm_up_steps + workload.steps) * workload.batch
    with patch("ultralytics.engine.trainer.check_amp", lambda _: workload.device != "cpu"):  # it downloads
        model.train(
            data=write_ultralytics_copy(dataset, directory, image_count),
            imgsz=workload.input_px,
            batch=workload.batch,
            device=workload.device,
            optimizer="AdamW",
            lr0=0.002,
            warmup_epochs=0,  # its warm-up has more optimiser steps than the rest of a run
            pretrained=False,
            plots=False,
            project=directory,
        )


def write_ultralytics_copy(dataset: Path, directory: Path, min_epoch_size: int) -> Path:
    """Copy the train split, since Ultralytics writes into its input. Return the path of its `data.yaml`."""
    data, paths = load_training_data(None, dataset), []
    class_ids = {name: index for index, name in enumerate(data.classes)}
    for name in ("images", "labels"):
        (directory / name).mkdir()
    for index, image in enumerate(data.get_images("real", "train")):
        paths.append(shutil.copyfile(image.path, directory / f"images/{index}{image.path.suffix}"))
        (directory / f"labels/{index}.txt").write_text(format_yolo_labels(image, class_ids, "detect"))
    # Repeating the list keeps the end of an epoch, and its short batch, out of the timed steps.
    repeat_count = math.ceil(min_epoch_size / len(paths))
    (directory / "train.txt").write_text("".join(f"{path}\n" for path in paths) * repeat_count)
    (directory / "data.yaml").write_text(f"train: train.txt\nval: images\nnc: {len(class_ids)}\n")
    return directory / "data.yaml"


def time_trainer(run_trainer: Callable[..., None], workload: Workload, *paths: Path) -> _StepTimer:
    """Run in a new process, since Ultralytics reads its configuration on import and changes torch's."""
    multiprocessing.set_start_method(None, force=True)  # the platform's default, for Ultralytics' workers
    torch.set_num_threads(1)
    timer = _StepTimer(workload)
    with suppress(_TimingFinishedError):
        run_trainer(timer, *paths)
    return timer


def compare_trainers(workload: Workload, dataset: Path, directory: Path) -> Iterator[ResultRow]:
    timers = []
    for run_trainer in (train_ultralytics, train_ours):
        paths = dataset, directory / workload.device / run_trainer.__name__
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            timers.append(pool.submit(time_trainer, run_trainer, workload, *paths).result())
    if len(parameter_counts := {timer.parameter_count for timer in timers}) > 1:
        raise RuntimeError(f"The networks differ: they have {parameter_counts} parameters.")
    (stock_cpu_s, stock_s), (our_cpu_s, our_s) = (timer.compute_seconds_per_image() for timer in timers)
    name = f"{workload.architecture}, {workload.batch} x {workload.input_px} px, {workload.device}, one image"
    yield ResultRow(f"{name}: stock", Cost(stock_cpu_s), f"{1 / stock_s:.1f} images/s in Ultralytics")
    ratio = f"{stock_s / our_s:.2f} times as fast; goal: {RATIO_GOALS[workload.device]}"
    yield ResultRow(f"{name}: ours", Cost(our_cpu_s), f"{1 / our_s:.1f} images/s, {ratio}")


def run_benchmark(
    directory: Path, dataset: Path | None = None, device: str | None = None, **overrides: Any
) -> Iterator[ResultRow]:
    if dataset is None:
        write_yolo_dataset(dataset := directory / "dataset", 200, size=(640, 480))
    has_cuda = select_device(device).startswith("cuda")
    for workload in (CPU_WORKLOAD, CUDA_WORKLOAD)[: 1 + has_cuda]:
        if device in (None, workload.device):
            yield from compare_trainers(replace(workload, **overrides), dataset, directory)


if __name__ == "__main__":  # without the yardstick, which needs Blender
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.training", description=__doc__, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--dataset", type=Path, help="labelled images; by default they are generated")
    parser.add_argument("--device", choices=RATIO_GOALS, help="by default, each that is available")
    for option in fields(Workload)[1:]:
        parser.add_argument(f"--{option.name.replace('_', '-')}", type=option.type)
    with TemporaryDirectory() as temporary_directory:
        for row in run_benchmark(Path(temporary_directory), **vars(parser.parse_args())):
            print(f"{row.name}: {row.cost.cpu_s:.4f} CPU-s, {row.note}", flush=True)
