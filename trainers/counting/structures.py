"""Tracked boxes, the counting line and crossing events. Coordinates are image pixels, with y down."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from synth.errors import InputError

type Direction = Literal["in", "out"]
type Doubt = Literal["", "starts_on_line", "ends_on_line", "long_gap", "quick_reversal", "low_score"]
type ImageSize = tuple[float, float]  # width and height, each infinite if it is unknown
type Point = tuple[float, float]

UNTRACKED = -1  # the track id of a box that belongs to no track
MIN_FPS, MAX_FPS = 0.1, 1000
MIN_LINE_LENGTH_PX = 2  # also rejects a line in normalised coordinates
UNKNOWN_IMAGE_SIZE = math.inf, math.inf
# A tracker confirms a box only after it has moved in a little, so this near an image edge it touches that.
EDGE_MARGIN_FRACTION, MAX_EDGE_MARGIN_FRACTION = 0.25, 0.08  # of the box and of the image
LONG_BOX_FRACTION = 0.75  # of the image's side; animals so long pass in single file
MIN_EDGE_ALIGNMENT = 0.7  # the cosine between the line and an image edge that faces it


class Observation(NamedTuple):
    """One box of one track. Only ground truth has a `visibility`."""

    track_id: int
    left: float
    top: float
    width: float
    height: float
    score: float = 1.0
    visibility: float = 1.0
    class_index: int = 0  # into the detector's class names

    @property
    def bottom_centre(self) -> Point:
        return self.left + self.width / 2, self.top + self.height

    @property
    def centre(self) -> Point:
        return self.left + self.width / 2, self.top + self.height / 2


class TrackedFrame(NamedTuple):
    number: int  # from 1, as in MOT files
    time_s: float  # from 0
    observations: Sequence[Observation]


class PathPoint(NamedTuple):
    frame: int
    time_s: float
    box: Observation


class PathSegment(NamedTuple):
    """The next smoothed points of one animal's path, which may span several track ids."""

    path_id: int
    class_index: int  # the class with the highest total score so far
    points: Sequence[PathPoint]  # in time order; empty only if `has_ended`
    has_ended: bool


class CrossingEvent(NamedTuple):
    time_s: float
    frame: int
    direction: Direction
    track_id: int
    class_index: int = 0
    line_index: int = 0
    doubt: Doubt = ""  # why the crossing may be wrong


@dataclass(frozen=True)
class CountingLine:
    start: Point
    end: Point
    length: float
    tangent: Point  # unit vector from `start` to `end`
    normal: Point  # unit vector in the IN direction

    @classmethod
    def from_endpoints(cls, endpoints: str | Sequence[float], flip: bool = False) -> Self:
        """Parse X1,Y1,X2,Y2. IN is down if within 45° of horizontal, else right. `flip` reverses IN."""
        try:
            values = re.findall(r"[^\s,;()\[\]]+", endpoints) if isinstance(endpoints, str) else endpoints
            x1, y1, x2, y2 = map(float, values)
        except (TypeError, ValueError):
            x1 = y1 = x2 = y2 = math.nan
        length = math.hypot(x2 - x1, y2 - y1)
        if not math.isfinite(length):
            raise InputError(f"--line {endpoints}: give X1,Y1,X2,Y2 in pixels, such as 0,240,640,240.")
        if length < MIN_LINE_LENGTH_PX:
            problem = f"--line {x1:g},{y1:g},{x2:g},{y2:g} has a length of {length:.2g} px"
            raise InputError(f"{problem}. Give endpoints in pixels, at least {MIN_LINE_LENGTH_PX} px apart.")
        dx, dy = (x2 - x1) / length, (y2 - y1) / length
        sign = math.copysign(1, dx if abs(dx) >= abs(dy) else -dy) * (-1 if flip else 1)
        return cls((x1, y1), (x2, y2), length, (dx, dy), (-dy * sign, dx * sign))

    def __str__(self) -> str:
        return ",".join(f"{coordinate:g}" for coordinate in (*self.start, *self.end))

    def to_line_coordinates(self, x: float, y: float) -> Point:
        """Return the signed distance from the line (positive on the IN side) and the position along it."""
        x, y = x - self.start[0], y - self.start[1]
        return x * self.normal[0] + y * self.normal[1], x * self.tangent[0] + y * self.tangent[1]

    def intersect_step(self, before: Point, after: Point) -> tuple[float, float]:
        """Intersect the segment between two points on opposite sides, given in line coordinates.

        Return the fraction of the segment at the intersection, and its position along the line.
        """
        fraction = before[0] / (before[0] - after[0])
        return fraction, before[1] + fraction * (after[1] - before[1])

    def find_edge_sides(self, box: Observation, image_size: ImageSize) -> set[int]:
        """Return the sides (1 for IN, or -1) of the image edges that face the line and that `box` touches."""
        sides = set()
        for start, extent, limit, normal in zip(box[1:3], box[3:5], image_size, self.normal, strict=True):
            if abs(normal) >= MIN_EDGE_ALIGNMENT:
                margin = min(EDGE_MARGIN_FRACTION * extent, MAX_EDGE_MARGIN_FRACTION * limit)
                distances = {-1: start, 1: limit - start - extent}
                sides |= {sign if normal > 0 else -sign for sign in distances if distances[sign] <= margin}
        return sides

    def validate_bounds(self, size: tuple[int, int] | None, source_name: str) -> None:
        """Check the endpoints against (width, height), or only the top and left edges if `size` is None."""
        width, height = size or UNKNOWN_IMAGE_SIZE
        if not all(0 <= x <= width and 0 <= y <= height for x, y in (self.start, self.end)):
            size_text = f", which is {width} x {height}" if size else ""
            problem = f"--line {self} has an endpoint outside the frame of {source_name}{size_text}"
            raise InputError(f"{problem}. Give pixels from the top left corner.")
