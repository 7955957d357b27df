"""Visits to zones, and the occupancy that follows from them. An animal is where the centre of its box is."""

import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2

from trainers.counting.regions import Zone
from trainers.counting.structures import PathSegment

MIN_DWELL_S = 0.5  # a shorter stay is not a visit
EXIT_TIMEOUT_S = 1.0  # a shorter excursion does not end a visit, so jitter at the boundary cannot split it
PATH_DELAY_S = 3.0  # exceeds the delay of path segments, so that occupancy before this is final
MAX_INTERVAL_S = 60  # a longer occupancy interval is split, so that a crash loses at most this much


@dataclass
class Visit:
    zone: str
    frame: int
    start_s: float
    end_s: float  # the latest time inside the zone
    track_id: int
    is_entry_seen: bool  # False if the path starts inside the zone
    is_exit_seen: bool = False
    class_index: int = 0
    is_confirmed: bool = False


class OccupancyInterval(NamedTuple):
    zone: str
    start_s: float
    end_s: float
    occupancy: int  # at least 1


@dataclass
class _ZoneState:
    name: str
    zone: Zone
    open_visits: dict[int, Visit] = field(default_factory=dict)  # by path id
    changes: list[tuple[float, int]] = field(default_factory=list)  # a heap of (time, +1 or -1)
    interval_start_s: float = -math.inf
    occupancy: int = 0  # at `interval_start_s`

    def pop_intervals(self, until_s: float) -> list[OccupancyInterval]:
        """Return the intervals before `until_s` that no open visit can still change."""
        for visit in self.open_visits.values():
            until_s = min(until_s, visit.end_s if visit.is_confirmed else visit.start_s)
        if (
            self.occupancy
            and self.interval_start_s + MAX_INTERVAL_S < until_s < math.inf
            and not self.changes
        ):
            self.changes.append((math.nextafter(until_s, -math.inf), 0))
        intervals = []
        while self.changes and self.changes[0][0] < until_s:
            time_s, change = heapq.heappop(self.changes)
            if time_s > self.interval_start_s:
                if self.occupancy:
                    intervals.append(
                        OccupancyInterval(self.name, self.interval_start_s, time_s, self.occupancy)
                    )
                self.interval_start_s = time_s
            self.occupancy += change
        return intervals


class ZoneMonitor:
    def __init__(self, zones: dict[str, Zone]) -> None:
        self._states = [_ZoneState(name, zone) for name, zone in zones.items()]
        self._bounds = [
            (*zone.vertices.min(0).tolist(), *zone.vertices.max(0).tolist()) for zone in zones.values()
        ]
        self._path_starts_s = dict[int, float]()
        self._ended_visits: list[Visit] = []

    def add_segment(self, segment: PathSegment) -> None:
        path_id, centres = segment.path_id, [point.box.centre for point in segment.points]
        if centres:
            self._path_starts_s.setdefault(path_id, segment.points[0].time_s)
        xs, ys = zip(*centres, strict=True) if centres else ((math.nan,), (math.nan,))
        min_x, min_y, max_x, max_y = min(xs), min(ys), max(xs), max(ys)
        for state, (left, top, right, bottom) in zip(self._states, self._bounds, strict=True):
            if path_id in state.open_visits or (
                left <= max_x and min_x <= right and top <= max_y and min_y <= bottom
            ):
                self._update_visit(state, segment, centres)
        if segment.has_ended:
            self._path_starts_s.pop(path_id, None)

    def _update_visit(
        self, state: _ZoneState, segment: PathSegment, centres: list[tuple[float, float]]
    ) -> None:
        path_id = segment.path_id
        for (frame, time_s, box), centre in zip(segment.points, centres, strict=True):
            visit = state.open_visits.get(path_id)
            if cv2.pointPolygonTest(state.zone.vertices, centre, False) >= 0:
                if not visit:
                    is_entry_seen = time_s > self._path_starts_s[path_id]
                    visit = Visit(state.name, frame, time_s, time_s, box.track_id, is_entry_seen)
                    state.open_visits[path_id] = visit
                visit.end_s, visit.is_exit_seen, visit.class_index = time_s, False, segment.class_index
                if not visit.is_confirmed and round(time_s - visit.start_s, 6) >= MIN_DWELL_S:
                    visit.is_confirmed = True
                    heapq.heappush(state.changes, (visit.start_s, 1))
            elif visit:
                visit.is_exit_seen = True
                if time_s - visit.end_s > EXIT_TIMEOUT_S:
                    self._end_visit(state, path_id)
        if segment.has_ended and path_id in state.open_visits:
            self._end_visit(state, path_id)

    def _end_visit(self, state: _ZoneState, path_id: int) -> None:
        if (visit := state.open_visits.pop(path_id)).is_confirmed:
            heapq.heappush(state.changes, (visit.end_s, -1))
            self._ended_visits.append(visit)

    def pop_visits(self) -> list[Visit]:
        visits, self._ended_visits = self._ended_visits, []
        return visits

    def pop_intervals(self, time_s: float) -> list[OccupancyInterval]:
        """Return the intervals that are final after the frame at `time_s`, or all if that is infinite."""
        return [interval for state in self._states for interval in state.pop_intervals(time_s - PATH_DELAY_S)]

    def get_occupancy(self) -> dict[str, int]:
        """Return the number of visits in progress, by zone."""
        return {
            state.name: sum(
                visit.is_confirmed and not visit.is_exit_seen for visit in state.open_visits.values()
            )
            for state in self._states
        }
