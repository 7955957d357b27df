"""Tracking of one video's detections with trackforge's BoT-SORT, which needs no torch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from trackforge import BOTSORT

from trainers.inference.detections import Detections

MAX_GAP_S, MIN_GAP_FRAMES = 2, 2  # a track ends when it has been undetected for longer than both


class BoxTracker:
    """Associates boxes between frames. Classes are ignored, since they change within a track.

    A box that scores `start_score` continues a track whose predicted box it overlaps by `min_iou`, or else
    starts one. A box that scores less can only continue a track of the previous frame, at an IoU of 0.5.
    """

    def __init__(self, max_gap_frames: int, min_iou: float = 0.2, start_score: float = 0) -> None:
        self._create_tracker = partial(BOTSORT, start_score, max_gap_frames, 1 - min_iou, start_score)
        self.max_id = 0  # ids increase
        self.clear_tracks()

    def clear_tracks(self) -> None:
        """End every track. Later tracks get new ids."""
        self._tracker, self._id_offset = self._create_tracker(), self.max_id

    def assign_ids(self, detections: Detections) -> dict[int, int]:
        """Return the track ids by detection index, in that order. A box without a track is omitted."""
        boxes = zip(detections.xywh.tolist(), detections.scores.tolist(), strict=True)
        tracks: list[Any] = self._tracker.update([(box, score, 0) for box, score in boxes])
        ids_by_index = dict(sorted((index, track_id + self._id_offset) for track_id, *_, index in tracks))
        self.max_id = max([self.max_id, *ids_by_index.values()])
        return ids_by_index


class TrackStates[State]:
    """Keeps one state for each live track. `create_state` gets its id, and `on_end` its final state."""

    def __init__(
        self, fps: float, create_state: Callable[[int], State], on_end: Callable[[State], None]
    ) -> None:
        self._create_state, self._on_end = create_state, on_end
        self._max_gap_frames = max(math.ceil(MAX_GAP_S * fps), MIN_GAP_FRAMES)
        self._tracker = BoxTracker(self._max_gap_frames)  # every detection continues a track or starts one
        self._states: dict[int, State] = {}
        self._gaps: dict[int, int] = {}  # by track id, the frames since its last detection

    def add_frame(self, detections: Detections) -> list[State]:
        """Return the state of each detection's track."""
        track_ids = list(self._tracker.assign_ids(detections).values())
        for track_id in track_ids:
            if track_id not in self._states:
                self._states[track_id] = self._create_state(track_id)
        self._gaps = {key: gap + 1 for key, gap in self._gaps.items()} | dict.fromkeys(track_ids, 0)
        self.end_tracks(min_gap_frames=self._max_gap_frames + 1)
        return [self._states[track_id] for track_id in track_ids]

    def end_tracks(self, min_gap_frames: int = 0) -> None:
        """End the tracks that have been undetected for `min_gap_frames`, which by default is all of them."""
        for track_id in sorted(key for key, gap in self._gaps.items() if gap >= min_gap_frames):
            del self._gaps[track_id]
            self._on_end(self._states.pop(track_id))
