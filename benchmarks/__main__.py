"""`make bench`: runs the named benchmarks, or all, and prints one table."""

import argparse
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.measurement import ResultRow, print_table

# A part is one benchmark: a module of this package with a function `run_benchmark`.
RENDER_PARTS = ("startup", "geese", "recipes", "crowds", "video")
PARTS = (*RENDER_PARTS, "photos", "many_records", "commands", "training", "prediction", "counting")


def run_parts(directory: Path) -> Iterator[ResultRow]:
    for name in args.parts or PARTS:
        options = {"frames": args.frames} if args.frames and name == "geese" else {}
        yield from import_module(f"benchmarks.{name}").run_benchmark(directory / name, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--frames", type=int, help="frame count of each timed render of `geese`")
    args = parser.parse_args()
    print_table(run_parts)
