"""The default rules for one path and one line.

A crossing is confirmed when the whole box has passed the line, and timed by the anchor (its bottom centre).
A path that starts or ends on the line is on the side of the image edge that it touches, or of its anchor.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from trainers.counting.structures import (
    LONG_BOX_FRACTION,
    CountingLine,
    CrossingEvent,
    Direction,
    Doubt,
    ImageSize,
    Observation,
    PathPoint,
    PathSegment,
)

# An anchor within this fraction of the box from the line can cross again undetected. An event is therefore
# timed at most NEAR_LINE_LAG_S before the anchor was last that close.
NEAR_LINE_FRACTION, NEAR_LINE_LAG_S = 0.03, 0.4
# A path that ends with its box on the line counts if the anchor is past the line, or has moved that way in
# the last END_WINDOW_S, by this fraction of the box.
END_MARGIN_FRACTION, END_WINDOW_S = 0.1, 0.5
# A box that is never clear of the line counts by an image edge only after moving this fraction of its size.
MIN_EDGE_TRAVEL_FRACTION = 0.5
# The anchor of a box that the image clips lies on the image edge, and so does the end of a full-length line.
ENDPOINT_MARGIN_FRACTION = 0.1  # of the box
DOUBTFUL_GAP_S, DOUBTFUL_REVERSAL_S, DOUBTFUL_SCORE = 1.0, 2.0, 0.5


class _LinePosition(NamedTuple):
    """A box in line coordinates. Distances are signed, and positive on the IN side."""

    time_s: float
    frame: int
    distance: float  # of the anchor
    min_distance: float  # over the box's corners
    max_distance: float
    along: float  # the anchor's position along the line
    breadth: float  # the box's extent along the line
    box: Observation


@dataclass
class Passage:
    """A box's contact with the line, since it was last clear of it."""

    start_s: float = math.inf
    end_s: float = -math.inf
    max_gap_s: float = 0
    max_score: float = 0
    is_long: bool = False  # the box exceeded LONG_BOX_FRACTION of the image, across the line
    middle: _LinePosition | None = None  # where the box's centre was nearest to the line
    side: int = 0  # on which it ended

    def contains_middle(self, other: "Passage") -> bool:
        """Return whether the middle of `other` passed the line inside this long box, the same way."""
        if not (self.is_long and self.middle and other.middle and self.side == other.side):
            return False
        is_in_file = abs(self.middle.along - other.middle.along) < self.middle.breadth / 2
        return is_in_file and self.start_s <= other.middle.time_s <= self.end_s


@dataclass(eq=False)
class CrossingDetector:
    line: CountingLine
    line_index: int
    image_size: ImageSize
    counted_passages: deque[Passage]  # the latest of this line, shared by all paths
    side: int = 0  # 1 on the IN side, -1 on the other, 0 until known
    recent_positions: deque[_LinePosition] = field(default_factory=deque)  # the last END_WINDOW_S
    first_position: _LinePosition = field(init=False)
    last_off_line: _LinePosition | None = None  # the last position with a non-zero `distance`
    last_intersection: tuple[float, int] | None = None  # time and frame; None if beyond the endpoints
    last_near_line: tuple[float, float] = (-math.inf, 0)  # time and frame
    has_entered_on_line: bool = False  # `side` started as that of an image edge, not of the anchor
    has_cleared_line: bool = False
    passage: Passage = field(default_factory=Passage)
    last_event_s: float = -math.inf
    events: list[CrossingEvent] = field(default_factory=list)

    def process_segment(self, segment: PathSegment) -> list[CrossingEvent]:
        for point in segment.points:
            self._process_position(self._locate_point(point))
        if segment.has_ended:
            self._confirm_final_side()
        events, self.events = self.events, []
        return [event._replace(class_index=segment.class_index) for event in events]

    def _locate_point(self, point: PathPoint) -> _LinePosition:
        box, (normal_x, normal_y) = point.box, self.line.normal
        distance, along = self.line.to_line_coordinates(*box.bottom_centre)
        centre = distance - normal_y * box.height / 2
        radius = (abs(normal_x) * box.width + abs(normal_y) * box.height) / 2
        breadth = abs(normal_y) * box.width + abs(normal_x) * box.height
        return _LinePosition(
            point.time_s, point.frame, distance, centre - radius, centre + radius, along, breadth, box
        )

    def _set_intersection(self, time_s: float, frame: int, along: float, breadth: float) -> None:
        margin = ENDPOINT_MARGIN_FRACTION * breadth
        self.last_intersection = (time_s, frame) if -margin <= along <= self.line.length + margin else None

    def _find_edge_sides(self, position: _LinePosition) -> set[int]:
        """Return the sides of the image edges that the box touches, if it also touches the line."""
        is_on_line = position.min_distance <= 0 <= position.max_distance
        return self.line.find_edge_sides(position.box, self.image_size) if is_on_line else set()

    def _pass_image_edge(self, position: _LinePosition) -> int:
        """Return the side of the only image edge that a box on the line touches, or else 0.

        The image clips such a box, so its anchor may never be on that side. It is then taken to cross now.
        """
        side = sum(self._find_edge_sides(position))
        if side and side * position.distance <= 0:
            self._set_intersection(position.time_s, position.frame, position.along, position.breadth)
        return side

    def _confirm_final_side(self) -> None:
        first, last = self.first_position, self.recent_positions[-1]
        if len(self._find_edge_sides(last)) == 2:
            return  # an animal that spans the image has not crossed yet
        extent, edge_side = last.max_distance - last.min_distance, self._pass_image_edge(last)
        side = edge_side or (1 if last.distance > 0 else -1)
        if edge_side and self.passage.is_long:
            has_crossed = True
        elif (edge_side or self.has_entered_on_line) and not self.has_cleared_line:
            travels = last.min_distance - first.min_distance, last.max_distance - first.max_distance
            has_crossed = max(travel * side for travel in travels) > MIN_EDGE_TRAVEL_FRACTION * extent
        else:
            progress = max(last.distance * side, (last.distance - self.recent_positions[0].distance) * side)
            has_crossed = bool(edge_side) or progress > END_MARGIN_FRACTION * extent
        if has_crossed:
            self._confirm_side(side, "ends_on_line")

    def _process_position(self, position: _LinePosition) -> None:
        time_s, frame, distance, min_distance, max_distance, along, breadth, _ = position
        self._update_passage(position)
        if not self.recent_positions:
            self.first_position, self.side = position, self._pass_image_edge(position)
            self.has_entered_on_line = self.last_intersection is not None
        if not self.side and len(edge_sides := self._find_edge_sides(position)) == 2:
            self._set_intersection(time_s, frame, along, breadth)
        elif not self.side:
            # A box that spanned the image from the start came from the edge that it leaves first.
            self.side = -sum(edge_sides) or (distance > 0) - (distance < 0)
        self.recent_positions.append(position)
        while self.recent_positions[0].time_s < time_s - END_WINDOW_S:
            self.recent_positions.popleft()
        if distance:
            if (before := self.last_off_line) and before.distance * distance < 0:
                segment = (before.distance, before.along), (distance, along)
                fraction, along_line = self.line.intersect_step(*segment)
                frame_number = min(int(before.frame + fraction * (frame - before.frame)) + 1, frame)
                elapsed_s = (time_s - before.time_s) * (frame_number - before.frame) / (frame - before.frame)
                self._set_intersection(before.time_s + elapsed_s, frame_number, along_line, breadth)
            self.last_off_line = position
        if abs(distance) < NEAR_LINE_FRACTION * (max_distance - min_distance):
            self.last_near_line = time_s, frame
        if min_distance > 0 or max_distance < 0:
            self._confirm_side(
                1 if min_distance > 0 else -1, "" if self.has_cleared_line else "starts_on_line"
            )
            self.has_cleared_line, self.passage = True, Passage()

    def _update_passage(self, position: _LinePosition) -> None:
        passage, (time_s, _, _, min_distance, max_distance, *_) = self.passage, position
        if self.recent_positions:
            passage.max_gap_s = max(passage.max_gap_s, time_s - self.recent_positions[-1].time_s)
        passage.max_score = max(passage.max_score, position.box.score)
        if not min_distance <= 0 <= max_distance:
            return
        passage.start_s, passage.end_s = min(passage.start_s, time_s), time_s
        image_extent = self.image_size[abs(self.line.normal[1]) > abs(self.line.normal[0])]
        passage.is_long |= max_distance - min_distance > LONG_BOX_FRACTION * image_extent
        middle = passage.middle
        if not middle or abs(min_distance + max_distance) < abs(middle.min_distance + middle.max_distance):
            passage.middle = position

    def _register_passage(self, side: int) -> bool:
        """Return False for a second path of a counted long animal, such as one of its head alone."""
        passage, passage.side = self.passage, side
        if any(
            passage.contains_middle(other) or other.contains_middle(passage)
            for other in self.counted_passages
        ):
            return False
        self.counted_passages.append(passage)
        return True

    def _confirm_side(self, side: int, doubt: Doubt) -> None:
        if side != self.side and self.last_intersection and self._register_passage(side):
            (time_s, frame), (near_time_s, near_frame) = self.last_intersection, self.last_near_line
            if near_time_s - time_s > NEAR_LINE_LAG_S:
                frame_duration_s = (near_time_s - time_s) / (near_frame - frame)
                delay_frames = round((near_time_s - NEAR_LINE_LAG_S - time_s) / frame_duration_s)
                time_s, frame = time_s + delay_frames * frame_duration_s, frame + delay_frames
            direction: Direction = "in" if side > 0 else "out"
            track_id, doubt = self.recent_positions[-1].box.track_id, doubt or self._find_doubt(time_s)
            self.events.append(CrossingEvent(time_s, frame, direction, track_id, 0, self.line_index, doubt))
            self.last_event_s = time_s
        self.side = side

    def _find_doubt(self, time_s: float) -> Doubt:
        if self.passage.max_gap_s > DOUBTFUL_GAP_S:
            return "long_gap"
        if time_s - self.last_event_s < DOUBTFUL_REVERSAL_S:
            return "quick_reversal"
        return "low_score" if self.passage.max_score < DOUBTFUL_SCORE else ""
