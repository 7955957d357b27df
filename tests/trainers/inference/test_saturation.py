"""A mask model with few queries must find every object of a denser image."""

import cv2
import numpy as np
import pytest

from synth.datasets.masks import decode_mask
from tests.trainers.square_datasets import make_run_metadata
from trainers.inference.backends import InferenceBackend
from trainers.inference.detector import Detector
from trainers.provenance import TrainingProvenance
from trainers.tiling import Tiling

QUERY_COUNT = 12
UNTILED, TILED = Tiling.without_tiles(256), Tiling(input_px=160, picture_px=256, overlap_px=40)


def make_detector(tiling, queries_per_object=1, duplicate_score=0.05):
    """Return a stub that segments the first red regions, and the list of its inputs' shapes."""
    input_shapes = []

    def forward(images):
        input_shapes.append(images.shape)
        _, labels, stats, _ = cv2.connectedComponentsWithStats((images[0, 0] > 0.5).astype(np.uint8))
        candidates = np.tile(np.float32([0, 0, 5, 5, 0.01]), (QUERY_COUNT, 1))
        features = np.full((QUERY_COUNT, *labels.shape), -1, np.float32)
        for query in range(min(QUERY_COUNT, (len(stats) - 1) * queries_per_object)):
            label, is_duplicate = 1 + query // queries_per_object, query % queries_per_object
            x, y, w, h, _ = stats[label]
            candidates[query] = x, y, x + w, y + h, duplicate_score if is_duplicate else 0.9
            features[query][labels == label] = 1
        return candidates[None], np.eye(QUERY_COUNT, dtype=np.float32)[None], features[None]

    update = {"masks": True, "square_input": True}
    metadata = make_run_metadata(tiling, ["goat"]).model_copy(update=update)
    return Detector(InferenceBackend(metadata, forward, "numpy", TrainingProvenance(), None)), input_shapes


def draw_objects(count, width=10, height=10):
    """Return an image of 256 x 192 px, and the sorted boxes of its red rectangles."""
    rng, rgb = np.random.default_rng(count), np.zeros((192, 256, 3), np.uint8)
    corners = [(x, y) for x in range(0, 256 - width, width + 4) for y in range(0, 192 - height, height + 4)]
    boxes = sorted([x, y, x + width, y + height] for x, y in rng.permutation(corners)[:count].tolist())
    for left, top, right, bottom in boxes:
        rgb[top:bottom, left:right, 0] = 255
    return rgb, boxes


@pytest.mark.parametrize("tiling", [UNTILED, TILED])
@pytest.mark.parametrize("queries_per_object", [1, 2])
@pytest.mark.parametrize(("count", "size"), [(13, (10, 10)), (120, (10, 10)), (22, (6, 110))])
def test_image_with_more_objects_than_queries_loses_none(tiling, queries_per_object, count, size):
    rgb, boxes = draw_objects(count, *size)
    detector, input_shapes = make_detector(tiling, queries_per_object)
    detections = detector.detect(rgb)
    assert len(detections) == count
    assert np.abs(detections.boxes - np.array(boxes)[:, None]).max(axis=2).min(axis=1).max() <= 2
    assert set(input_shapes) == {(1, 3, tiling.input_px, tiling.input_px)}
    if tiling == UNTILED:
        assert (sum(map(decode_mask, detections.masks)) == (rgb[..., 0] > 0)).all()


@pytest.mark.parametrize(("confidence", "expected_count"), [(0.001, 40), (0.8, 40), (0.95, 0)])
def test_splitting_is_independent_of_the_requested_confidence(confidence, expected_count):
    detector, input_shapes = make_detector(UNTILED)
    detector.detect(draw_objects(5)[0], confidence)
    assert len(input_shapes) == 1
    assert (detector.detect(draw_objects(40)[0], confidence).scores > 0.5).sum() == expected_count


def test_confident_duplicates_of_few_objects_cause_no_split():
    detector, input_shapes = make_detector(UNTILED, queries_per_object=4, duplicate_score=0.8)
    detector.detect(draw_objects(3)[0])
    assert len(input_shapes) == 1
