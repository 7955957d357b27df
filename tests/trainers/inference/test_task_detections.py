"""Keypoints and oriented boxes through scaling, tiling and NMS."""

import cv2
import numpy as np
import pytest

from tests.trainers.square_datasets import make_run_metadata
from trainers.inference.backends import InferenceBackend
from trainers.inference.detector import Detector
from trainers.keypoints import KeypointSchema
from trainers.provenance import TrainingProvenance
from trainers.rotated_boxes import compute_corners, rotated_iou
from trainers.tiling import Tiling

TILINGS = [Tiling.without_tiles(256), Tiling(input_px=160, picture_px=256, overlap_px=64)]
# The first two lie side by side, so that NMS on their axis-aligned bounds would drop one.
CORNERS = compute_corners(
    np.array(
        [[250, 200, 130, 14, 0.8], [266, 184, 130, 14, 0.8], [80, 60, 70, 30, -0.4], [430, 320, 60, 40, 1]]
    )
)


def detect_rectangles(tiling, build_columns, **metadata_fields):
    """Detect CORNERS with a stub that gives two candidates for each red region."""

    def forward(images):
        mask = (images[0, 0] > 0.5).astype(np.uint8)
        rows = []
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            (x, y), (width, height), angle_deg = cv2.minAreaRect(contour)
            left, top, box_width, box_height = cv2.boundingRect(contour)
            columns = build_columns(x + 0.5, y + 0.5, width + 0.5, height + 0.5, np.radians(angle_deg))
            rows += [[left, top, left + box_width, top + box_height, score, *columns] for score in (0.9, 0.8)]
        return [np.array(rows, np.float32).reshape(1, len(rows), 5 + len(build_columns(*range(5))))]

    rgb = np.zeros((384, 512, 3), np.uint8)
    cv2.fillPoly(rgb, (16 * (CORNERS - 0.5)).round().astype(np.int32), (255, 0, 0), shift=4)
    metadata = make_run_metadata(tiling, ["goose"]).model_copy(update=metadata_fields)
    detector = Detector(InferenceBackend(metadata, forward, "numpy", TrainingProvenance(), None))
    assert len(detector.detect(0 * rgb)) == 0
    return detector.detect(rgb)


@pytest.mark.parametrize("tiling", TILINGS)
def test_oriented_boxes_are_in_image_pixels_and_suppressed_by_rotated_iou(tiling):
    detections = detect_rectangles(tiling, lambda *xywhr: xywhr, oriented_boxes=True, nms_iou=0.5)
    assert len(detections) == len(CORNERS)
    assert rotated_iou(detections.oriented_boxes, CORNERS).max(axis=0).min() > 0.8


@pytest.mark.parametrize("tiling", TILINGS)
def test_keypoints_are_in_image_pixels(tiling):
    schema = KeypointSchema.from_count(1)
    detections = detect_rectangles(tiling, lambda x, y, *_: (x, y, 0.75), keypoints=schema, nms_iou=0.5)
    assert len(detections) == len(CORNERS) - 1
    distances = np.linalg.norm(detections.keypoints[..., :2] - CORNERS.mean(axis=1), axis=2)
    assert distances.min(axis=1).max() < 2
    assert (detections.keypoints[..., 2] == 0.75).all()
