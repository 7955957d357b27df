"""Measures the CPU time and memory of `synth` commands, and prints the results as a table.

Times are also given in yardsticks: multiples of the CPU time of a reference Cycles frame in the same run
(see blender_scenes/reference_benchmark.py), which makes them comparable between machines.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from synth.workers.process import SINGLE_THREAD_ENVIRONMENT, limit_cpu_affinity

YARDSTICK_INTERVAL_S = 60  # it is measured again, because the speed of a shared machine drifts
ROW_FORMAT = "{:<50}{:>8}{:>12}{:>7}  {}"


@dataclass(frozen=True)
class Cost:
    cpu_s: float  # of all processes together
    peak_bytes: int = 0  # RSS of the largest process; 0 if not measured


@dataclass(frozen=True)
class ResultRow:
    name: str
    cost: Cost
    note: str = ""


def measure_scaling(name: str, size: int, measure: Callable[[int], Cost]) -> Iterator[ResultRow]:
    """Measure a job of `size` and one ten times larger. `name` contains `{}` for the size."""
    yield ResultRow(name.format(f"{size:,}"), small := measure(size))
    yield ResultRow(name.format(f"{10 * size:,}"), large := measure(10 * size), format_growth(small, large))


def format_growth(small: Cost, large: Cost) -> str:
    memory = f", {large.peak_bytes / small.peak_bytes:.1f} times the memory" if small.peak_bytes else ""
    return f"{large.cpu_s / small.cpu_s:.1f} times the CPU{memory}"


def print_table(run_benchmark: Callable[[Path], Iterable[ResultRow]]) -> None:
    """Print each row as it is measured. `run_benchmark` receives a temporary directory."""
    os.environ |= SINGLE_THREAD_ENVIRONMENT  # or the CPU time of idle threads would count
    with (
        os.fdopen(os.dup(1), "w", buffering=1) as table,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender and the exporters log to stdout

        def print_row(*columns: object) -> None:
            print(ROW_FORMAT.format(*columns).rstrip(), file=table)

        print_row("", "CPU-s", "Yardsticks", "MB", "")
        yardstick_s, measured_at = 0.0, -math.inf
        for row in run_benchmark(Path(temporary_directory)):
            if time.monotonic() - measured_at > YARDSTICK_INTERVAL_S:
                yardstick_s, measured_at = _measure_yardstick_s(), time.monotonic()
                print_row("One yardstick", _format_number(yardstick_s), 1, "", "")
            values = (_format_number(row.cost.cpu_s / unit) for unit in (1, yardstick_s))
            print_row(row.name, *values, round(row.cost.peak_bytes / 1e6) or "", row.note)


def _format_number(value: float) -> str:
    return f"{value:.{2 if value >= 0.1 else 4}f}"


def _measure_yardstick_s() -> float:
    command = [sys.executable, "-m", "blender_scenes.reference_benchmark"]
    with limit_cpu_affinity(cores=1):  # Blender's idle threads would busy-wait and be counted
        output = subprocess.check_output(command, text=True)
    return float(output.split()[-1])


POLL_S = 0.1


@dataclass(frozen=True)
class ProgressSample:
    frame_count: int
    wall_s: float
    cpu_s: float  # of the command and all its workers
    peak_bytes: int  # RSS of the largest process since the previous sample


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "herdsynth", *map(str, arguments)]


def count_records(output_directory: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(name.endswith(".json") for name in os.listdir(output_directory / "records"))  # noqa: PTH208 (faster)
    return 0


def measure_command(*arguments: object) -> Cost:
    return get_total_cost(_monitor_command(arguments, None))


def monitor_render(output_directory: Path, *arguments: object) -> list[ProgressSample]:
    """Run a render. Return a sample for each poll that found new frames, and a final one at its exit."""
    return _monitor_command((*arguments, "--out", output_directory), output_directory)


def _monitor_command(arguments: tuple[object, ...], output_directory: Path | None) -> list[ProgressSample]:
    start, initial_cpu_s, samples = time.perf_counter(), _get_children_cpu_s(), [ProgressSample(0, 0, 0, 0)]
    cpu_by_process: dict[int, float] = {}
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as log:
        command = psutil.Popen(build_command(*arguments), stdout=subprocess.DEVNULL, stderr=log)
        while True:
            with suppress(psutil.NoSuchProcess):
                for process in (command, *command.children()):
                    cpu_by_process[process.pid] = sum(process.cpu_times()[:2])
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
            # os.times() is exact, but covers only children that have exited, and none on Windows.
            has_exited = command.poll() is not None
            cpu_s = max(sum(cpu_by_process.values()), _get_children_cpu_s() - initial_cpu_s)
            latest = ProgressSample(
                count_records(output_directory) if output_directory else 0,
                time.perf_counter() - start,
                cpu_s,
                peak_bytes,
            )
            if has_exited:
                break
            if latest.frame_count > samples[-1].frame_count:
                samples.append(latest)
                peak_bytes = 0
            time.sleep(POLL_S)
        if command.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}synth {arguments[0]} exited with status {command.returncode}.")
    return [*samples, latest]


def _get_children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def find_sample_at(samples: list[ProgressSample], frames: int) -> ProgressSample:
    return next(sample for sample in samples if sample.frame_count >= frames)


def get_total_cost(samples: list[ProgressSample]) -> Cost:
    return Cost(samples[-1].cpu_s, max(sample.peak_bytes for sample in samples))


def get_frame_cost(samples: list[ProgressSample], warm_up_frames: int) -> Cost:
    """Return the mean cost per frame after the warm-up, including the label files and the report."""
    warm_sample, final_sample = find_sample_at(samples, warm_up_frames), samples[-1]
    return Cost(
        (final_sample.cpu_s - warm_sample.cpu_s) / (final_sample.frame_count - warm_sample.frame_count),
        get_total_cost(samples).peak_bytes,
    )


def monitor_warm_render(directory: Path, frames: int, *arguments: object) -> list[ProgressSample]:
    """Monitor a render on one worker, after a draft render of the same scenes has filled the mesh cache."""
    arguments = ("render", *arguments, "--frames", frames, "--workers", 1)
    monitor_render(directory / "draft", *arguments, "--set=image.quality=draft")
    return monitor_render(directory / "standard", *arguments, "--set=image.quality=standard")
