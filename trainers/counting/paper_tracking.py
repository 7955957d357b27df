"""The goose-counting paper's tracker, Ultralytics' BoT-SORT, which needs the `train` extra.

trackforge's BoT-SORT differs from it: that matches greedily, fuses no scores, and has no tentative tracks.
"""

from importlib import import_module
from types import SimpleNamespace

import cv2
import numpy as np
from numpy.typing import NDArray

from trainers.counting.structures import Observation
from trainers.devices import require_train_extra
from trainers.inference.detections import Detections
from trainers.inference.detector import Detector
from trainers.tiling import ImageArray

PAPER_FPS = 30  # the goose-counting paper equates 15 frames with half a second
DETECTION_CONFIDENCE = 0.25
TRACK_BUFFER_FRAMES = 50
BOTSORT_SETTINGS = {  # from section 2.4 of the goose paper
    "track_high_thresh": 0.25,
    "track_low_thresh": 0.1,
    "new_track_thresh": 0.25,
    "match_thresh": 0.7,
    "fuse_score": True,
    "proximity_thresh": 0.5,
    "appearance_thresh": 0.25,
    "model": "auto",  # the caller supplies appearance features; any other value downloads a network
}
THUMBNAIL_PX = 8  # side of the downscaled crop that serves as the appearance descriptor


def import_botsort() -> tuple[type, type]:
    """Return Ultralytics' classes `BOTSORT` and `Boxes`. The first call takes seconds."""
    require_train_extra()
    import_module("trainers.adapters.yolo")  # must come first: it puts Ultralytics in offline mode
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.bot_sort import BOTSORT

    return BOTSORT, Boxes


class PaperTracker:
    """`use_images` enables camera motion compensation and appearance matching."""

    def __init__(self, fps: float, use_images: bool = True) -> None:
        tracker_type, self._boxes_type = import_botsort()
        settings = SimpleNamespace(**BOTSORT_SETTINGS, with_reid=use_images)
        settings.track_buffer = round(TRACK_BUFFER_FRAMES * fps / PAPER_FPS)
        settings.gmc_method = "sparseOptFlow" if use_images else None
        self._tracker = tracker_type(settings)

    def clear_tracks(self) -> None:
        """End every track. Later tracks get new ids."""
        self._tracker.tracked_stracks, self._tracker.lost_stracks = [], []

    def track_image(self, detector: Detector, rgb: ImageArray) -> list[Observation]:
        detections = detector.detect_on_common_scale(rgb, DETECTION_CONFIDENCE, DETECTION_CONFIDENCE)
        return self.update_tracks(detections, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def update_tracks(self, detections: Detections, bgr: ImageArray | None = None) -> list[Observation]:
        """Return the Kalman-filtered boxes of the confirmed tracks that were detected in this frame."""
        rows = np.column_stack([detections.boxes, detections.scores, detections.classes])
        features = None if bgr is None else _compute_appearance(detections, bgr)
        tracks = self._tracker.update(self._boxes_type(rows, (0, 0)), bgr, features).tolist()
        return [
            Observation(
                int(track_id), left, top, max(right - left, 0), max(bottom - top, 0), score, 1, int(index)
            )
            for left, top, right, bottom, track_id, score, index, _ in tracks
        ]


def _compute_appearance(detections: Detections, bgr: ImageArray) -> NDArray[np.float32]:
    """Return a zero-mean thumbnail of each box. The paper names no features, and exports provide none."""
    features = np.zeros((len(detections), 3 * THUMBNAIL_PX**2), np.float32)
    for row, (left, top, right, bottom) in zip(features, detections.boxes.astype(int), strict=True):
        crop = bgr[top : bottom + 1, left : right + 1]
        row[:] = cv2.resize(crop, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA).ravel()
    return features - features.mean(axis=1, keepdims=True)
