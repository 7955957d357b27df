"""Benchmarks the start-up time of `synth --help` and `synth check`."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import Cost, ResultRow, measure_command
from synth.recipes.inheritance import list_bundled_names
from synth.recipes.loader import RECIPES_DIRECTORY

REPEATS = 3


def run_benchmark(directory: Path) -> Iterator[ResultRow]:
    for arguments in (("--help",), *(("check", name) for name in list_bundled_names(RECIPES_DIRECTORY))):
        cpu_s = statistics.median(measure_command(*arguments).cpu_s for _ in range(REPEATS))
        yield ResultRow(" ".join(arguments), Cost(cpu_s), "goal: 0.5 s")
