"""The linked and smoothed path of each animal, which all lines and zones share."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter

import numpy as np

from trainers.counting.linking import TrackletLinker
from trainers.counting.structures import ImageSize, Observation, PathPoint, PathSegment, TrackedFrame

SMOOTHING_SIGMA_S = 0.07
SMOOTHING_RADIUS_S = 3 * SMOOTHING_SIGMA_S
UPDATE_INTERVAL_S = 0.2
MAX_UNCONFIRMED_POINTS = 5000  # bounds the memory of a path that is never confirmed


@dataclass(eq=False)
class _Path:
    path_id: int
    raw_points: list[PathPoint] = field(default_factory=list)
    smoothed_count: int = 0  # leading `raw_points` that are kept only to smooth later ones
    pending_points: list[PathPoint] = field(default_factory=list)  # smoothed, and not yet in a segment
    class_scores: Counter[int] = field(default_factory=Counter)
    start_s: float = 0
    max_score: float = 0

    def add_point(self, point: PathPoint) -> None:
        if not self.raw_points:
            self.start_s = point.time_s
        self.raw_points.append(point)
        self.max_score = max(self.max_score, point.box.score)
        self.class_scores[point.box.class_index] += point.box.score  # type: ignore[assignment]

    def smooth_ready_points(self, has_ended: bool) -> None:
        """Move the points whose smoothing window is complete to `pending_points`."""
        points, get_time = self.raw_points, attrgetter("time_s")
        cutoff_s = points[-1].time_s - (0 if has_ended else SMOOTHING_RADIUS_S)
        ready_count = bisect_right(points, cutoff_s, key=get_time)
        if ready_count <= self.smoothed_count:
            return
        self.pending_points += _smooth_points(points, self.smoothed_count, ready_count)
        del self.pending_points[:-MAX_UNCONFIRMED_POINTS]
        expired_count = bisect_left(points, points[ready_count - 1].time_s - SMOOTHING_RADIUS_S, key=get_time)
        self.raw_points, self.smoothed_count = points[expired_count:], ready_count - expired_count


def _smooth_points(points: list[PathPoint], start: int, stop: int) -> list[PathPoint]:
    """Smooth `points[start:stop]` by local linear regression, which has no lag and tolerates gaps."""
    rows = np.array([(point.time_s, *point.box[1:5]) for point in points])
    offsets_s = rows[:, 0] - rows[start:stop, :1]
    weights = np.exp(-((offsets_s / SMOOTHING_SIGMA_S) ** 2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * offsets_s).sum(axis=1, keepdims=True)
    variance = (weights * (offsets_s - mean) ** 2).sum(axis=1, keepdims=True) + 1e-4
    smoothed = weights * (1 - mean * (offsets_s - mean) / variance) @ rows[:, 1:]
    return [
        PathPoint(frame, time_s, Observation._make((box.track_id, *xywh, *box[5:])))
        for (frame, time_s, box), xywh in zip(points[start:stop], smoothed.tolist(), strict=True)
    ]


class PathBuilder:
    """Turns tracked frames into path segments, about a second later.

    It withholds a path until that has lasted `survival_s` and has had a score of at least `confidence`.
    """

    def __init__(self, fps: float, survival_s: float, confidence: float, image_size: ImageSize) -> None:
        self._frame_duration_s, self._survival_s, self._confidence = 1 / fps, survival_s, confidence
        path_ids = count(1)
        self._linker = TrackletLinker(lambda: _Path(next(path_ids)), image_size)
        self._updated: dict[_Path, None] = {}  # ordered set of the paths that have new points
        self._last_update_s = 0.0
        self.filtered_count = 0  # paths rejected as false positives

    def process_frame(self, frame: TrackedFrame) -> list[PathSegment]:
        self._linker.add_frame(frame)
        return self._process_ready_frames(flush=False)

    def flush_segments(self) -> list[PathSegment]:
        """End every path."""
        segments = self._process_ready_frames(flush=True)
        for path in self._linker.trajectories.values():
            segments += self._pop_segment(path, has_ended=True)
        return segments

    def _process_ready_frames(self, flush: bool) -> list[PathSegment]:
        segments = []
        for frame, assignments, ended in self._linker.pop_ready_frames(flush):
            for path in ended:
                self._updated.pop(path, None)
                segments += self._pop_segment(path, has_ended=True)
            for path, box in assignments:
                path.add_point(PathPoint(frame.number, frame.time_s, box))
                self._updated[path] = None
            if frame.time_s >= self._last_update_s + UPDATE_INTERVAL_S:
                for path in self._updated:
                    segments += self._pop_segment(path, has_ended=False)
                self._updated, self._last_update_s = {}, frame.time_s
        return segments

    def _pop_segment(self, path: _Path, has_ended: bool) -> list[PathSegment]:
        path.smooth_ready_points(has_ended)
        duration_s = round(path.raw_points[-1].time_s - path.start_s + self._frame_duration_s, 6)
        if duration_s < self._survival_s or path.max_score < self._confidence:
            self.filtered_count += has_ended
            return []
        points, path.pending_points = path.pending_points, []
        class_index = path.class_scores.most_common(1)[0][0]
        return [PathSegment(path.path_id, class_index, points, has_ended)] if points or has_ended else []
