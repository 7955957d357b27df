"""Turns detections into the tracked boxes that are counted."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from trainers.counting.paper_tracking import PaperTracker
from trainers.counting.structures import Observation, TrackedFrame
from trainers.inference.detections import Detections
from trainers.inference.detector import Detector, suppress_overlaps
from trainers.inference.tracking import BoxTracker
from trainers.tiling import ImageArray

# Most false positives lie between animals, so a box that overlaps a better one needs more to start a track.
ISOLATED_START_SCORE, START_SCORE = 0.25, 0.4
MIN_SCORE = 0.1  # to continue a track
MIN_MATCH_IOU = 0.3
MAX_GAP_S = 0.6  # a lost track's prediction drifts onto other animals, so the linker bridges longer gaps
DUPLICATE_IOU = 0.55  # maximises F1 on validation images of animals in a corridor
# Two overlapping boxes that both score this are two animals, which swap tracks unless they are matched alike.
MAX_DUPLICATE_SCORE = 0.8


class AnimalTracker:
    """The tracker of the default rules. It needs no torch."""

    def __init__(self, fps: float) -> None:
        self._tracker = BoxTracker(round(MAX_GAP_S * fps), MIN_MATCH_IOU, START_SCORE)
        self.clear_tracks = self._tracker.clear_tracks

    def track_image(self, detector: Detector, rgb: ImageArray) -> list[Observation]:
        return self.update_tracks(detector.detect_on_common_scale(rgb, ISOLATED_START_SCORE, MIN_SCORE))

    def update_tracks(self, detections: Detections) -> list[Observation]:
        """Return the detections that continue a track. Its first box is omitted, as many are false."""
        detections = downweight_duplicates(detections)
        scores, isolated = detections.scores.copy(), suppress_overlaps(detections, max_iou=0)
        scores[isolated[scores[isolated] >= ISOLATED_START_SCORE]] = 1
        rows = np.column_stack([detections.xywh, detections.scores]).tolist()
        max_known_id = self._tracker.max_id
        return [
            Observation(track_id, *rows[index])._replace(class_index=int(detections.classes[index]))
            for index, track_id in self._tracker.assign_ids(replace(detections, scores=scores)).items()
            if track_id <= max_known_id
        ]


def create_tracker(fps: float, is_paper: bool) -> AnimalTracker | PaperTracker:
    return PaperTracker(fps) if is_paper else AnimalTracker(fps)


def downweight_duplicates(detections: Detections) -> Detections:
    """Lower the score of each uncertain box that overlaps a better one, so it starts or confirms no path."""
    scores = np.where(detections.scores > MAX_DUPLICATE_SCORE, detections.scores, MIN_SCORE)
    distinct = suppress_overlaps(detections, DUPLICATE_IOU)
    scores[distinct] = detections.scores[distinct]
    return replace(detections, scores=scores)


def assign_track_ids(
    frames: Iterable[TrackedFrame], fps: float, is_paper: bool = False
) -> Iterator[TrackedFrame]:
    """Track frames of untracked boxes by motion alone."""
    tracker = PaperTracker(fps, use_images=False) if is_paper else AnimalTracker(fps)
    for frame in frames:
        rows = np.array([observation[1:6] for observation in frame.observations]).reshape(-1, 5)
        rows[:, 2:4] += rows[:, :2]
        detections = Detections.from_arrays(rows[:, :4], rows[:, 4], np.zeros(len(rows)))
        yield frame._replace(observations=tracker.update_tracks(detections))
