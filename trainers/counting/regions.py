"""The named lines and zones of a count, as given by `--line` and `--zone`. Coordinates are image pixels."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from synth.errors import InputError
from trainers.counting.structures import UNKNOWN_IMAGE_SIZE, CountingLine

# One `[NAME=]COORDINATES` text or one sequence of numbers, a sequence of those, or a mapping from names.
type RegionArgument = str | Sequence[Any] | Mapping[str, Any] | None

DIRECTION_VECTORS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0)}
MIN_DIRECTION_COSINE = 0.25  # between a direction and the line's normal; less is nearly along the line
MIN_ZONE_AREA_PX = 4  # also rejects a zone in normalised coordinates
MAX_NAME_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Zone:
    vertices: NDArray[np.float32]  # (N, 2), in order around a simple polygon

    @classmethod
    def from_coordinates(cls, name: str, terms: Sequence[str]) -> Self:
        """Parse three or more vertices, or two opposite corners of a rectangle."""
        option = f"--zone {name}={','.join(terms)}"
        try:
            points = np.array(terms, np.float32).reshape(-1, 2)
        except ValueError:
            points = np.empty((0, 2), np.float32)
        if len(points) < 2 or not np.isfinite(points).all():
            raise InputError(f"{option}: give X,Y in pixels for each corner, such as 0,0,200,0,100,150.")
        if len(points) == 2:
            (x1, y1), (x2, y2) = points
            points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
        edges = list(zip(points.tolist(), np.roll(points, -1, axis=0).tolist(), strict=True))
        if any(
            _separates(*first, *second) and _separates(*second, *first)
            for first, second in combinations(edges, 2)
        ):
            raise InputError(f"{option} has edges that intersect. Give the corners in order around the zone.")
        if (area := abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in edges)) / 2) < MIN_ZONE_AREA_PX:
            raise InputError(f"{option} has an area of {area:.2g} square pixels. Give its corners in pixels.")
        return cls(points)

    def __str__(self) -> str:
        return ",".join(f"{coordinate:g}" for coordinate in self.vertices.ravel())


def _separates(start: list[float], end: list[float], *points: list[float]) -> bool:
    """Return whether the two `points` are on opposite sides of the line through `start` and `end`."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    return math.prod(dx * (y - start[1]) - dy * (x - start[0]) for x, y in points) < 0


@dataclass(frozen=True)
class Regions:
    """Lines and zones by name, in the order given. No two have the same name."""

    lines: dict[str, CountingLine]
    zones: dict[str, Zone]

    @classmethod
    def from_options(cls, line: RegionArgument, zone: RegionArgument = None, flip: bool = False) -> Self:
        """`flip` reverses the lines that state no direction. An unnamed line is named by `format_line`."""
        lines = [(name, parse_line(terms, flip)) for name, terms in _split_argument("--line", line)]
        lines = [(name or format_line(parsed), parsed) for name, parsed in lines]
        zones = _split_argument("--zone", zone)
        if not all(name for name, _ in zones):
            raise InputError("Each --zone needs a name, as in --zone trough=0,0,200,0,100,150.")
        names = set()
        for name, _ in (*lines, *zones):
            if name in names:
                raise InputError(f"{name} is given twice. Each --line and --zone needs a different name.")
            names.add(name)
        return cls(dict(lines), {name: Zone.from_coordinates(name, terms) for name, terms in zones})

    @property
    def names(self) -> frozenset[str]:
        return frozenset([*self.lines, *self.zones])

    def validate_bounds(self, size: tuple[int, int] | None, source_name: str) -> None:
        """Check against (width, height), or only against the top and left edges if `size` is None."""
        for line in self.lines.values():
            line.validate_bounds(size, source_name)
        for name, zone in self.zones.items():
            if (zone.vertices < 0).any() or (zone.vertices > (size or UNKNOWN_IMAGE_SIZE)).any():
                size_text = ", which is {} x {}".format(*size) if size else ""
                problem = f"--zone {name}={zone} has a corner outside the frame of {source_name}{size_text}"
                raise InputError(f"{problem}. Give pixels from the top left corner.")


def parse_line(terms: Sequence[str], flip: bool = False) -> CountingLine:
    """Parse X1, Y1, X2, Y2 and optionally the direction that counts as IN."""
    if not (terms and (vector := DIRECTION_VECTORS.get(terms[-1].casefold()))):
        if len(terms) == 5 and terms[-1].isalpha():
            raise InputError(f"--line {','.join(terms)}: the direction must be up, down, left or right.")
        return CountingLine.from_endpoints(",".join(terms), flip)
    endpoints = ",".join(terms[:-1])
    cosine = math.sumprod(CountingLine.from_endpoints(endpoints).normal, vector)
    if abs(cosine) < MIN_DIRECTION_COSINE:
        raise InputError(
            f"--line {','.join(terms)}: {terms[-1]} is along the line. Give a direction across it."
        )
    return CountingLine.from_endpoints(endpoints, flip=cosine < 0)


def format_line(line: CountingLine) -> str:
    """Return X1,Y1,X2,Y2,DIRECTION."""
    direction = max(DIRECTION_VECTORS, key=lambda name: math.sumprod(line.normal, DIRECTION_VECTORS[name]))
    return f"{line},{direction}"


def _split_argument(option: str, argument: RegionArgument) -> list[tuple[str, list[str]]]:
    """Return the name, which may be empty, and the coordinates of each region."""
    if argument is None:
        return []
    if isinstance(argument, Mapping):
        return [(_parse_name(option, str(name)), _split_terms(value)) for name, value in argument.items()]
    is_list = isinstance(argument, Iterable) and not isinstance(argument, str)
    values: list[Any] = list(argument) if is_list else [argument]
    if values and all(len(_split_terms(value)) <= (1 if isinstance(value, str) else 2) for value in values):
        values = values if len(values) == 1 else [values]  # the numbers or points of one region
    parts = [value.rpartition("=") if isinstance(value, str) else ("", "", value) for value in values]
    return [(_parse_name(option, name), _split_terms(coordinates)) for name, _, coordinates in parts]


def _split_terms(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [term for item in value for term in _split_terms(item)]
    return re.findall(r"[^\s,;()\[\]]+", str(value))


def _parse_name(option: str, text: str) -> str:
    name = unicodedata.normalize("NFC", text.strip())
    if len(name) > MAX_NAME_LENGTH or {"Cc", "Cs"} & set(map(unicodedata.category, name)):
        problem = f"{option} has the name {name[:MAX_NAME_LENGTH]!r}"
        raise InputError(f"{problem}. Give one line of text, of at most {MAX_NAME_LENGTH} characters.")
    return name
