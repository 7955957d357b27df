import cv2
import numpy as np
import pytest

from tests.trainers.square_datasets import (
    draw_squares,
    make_run_metadata,
    make_square_grid,
    write_square_detector,
)
from trainers.inference.backends import InferenceBackend
from trainers.inference.detector import Detector, open_detector
from trainers.provenance import TrainingProvenance
from trainers.tiling import Tiling, compute_tiles


def test_boxes_are_in_the_pixels_of_the_original_image(tmp_path):
    detections = open_detector(write_square_detector(tmp_path / "m.onnx")).detect(
        draw_squares([(0, 30, 9), (1, 168, 96)], (192, 120), side=24)
    )
    by_class = detections[np.argsort(detections.classes)]
    assert by_class.classes.tolist() == [0, 1]
    np.testing.assert_allclose(by_class.xywh, [[30, 9, 24, 24], [168, 96, 24, 24]])


@pytest.mark.parametrize(
    "tiling", [Tiling.without_tiles(352), Tiling(input_px=96, picture_px=352, overlap_px=24)]
)
def test_detections_are_not_limited_by_max_detections(tmp_path, tiling):
    detector, squares = (
        open_detector(write_square_detector(tmp_path / "m.onnx", tiling)),
        make_square_grid(500, per_row=25),
    )
    detections = detector.detect(draw_squares(squares, (352, 290)))
    assert detector.card.max_detections == 300
    assert sorted(detections.xywh[:, :2].tolist()) == sorted([left, top] for _, left, top in squares)
    assert len(detector.detect(draw_squares(squares, (352, 290)), cap=40)) == 40


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_image_with_the_required_overlap(seed):
    rng = np.random.default_rng(seed)
    tiling = Tiling(input_px=96, picture_px=999, overlap_px=rng.integers(16, 49).item())
    width, height = rng.integers(1, 500, 2).tolist()
    tiles = compute_tiles(width, height, tiling)
    for _ in range(50):
        left, top = rng.integers(width), rng.integers(height)
        right, bottom = min(left + tiling.overlap_px, width), min(top + tiling.overlap_px, height)
        assert any(
            tile.left <= left and tile.top <= top and right <= tile.right and bottom <= tile.bottom
            for tile in tiles
        )
    assert max(max(tile.right - tile.left, tile.bottom - tile.top) for tile in tiles) <= 96


def detect_red_regions(images):
    """A stub network that returns the box of each red region, truncated where a tile edge cuts it."""
    stats = cv2.connectedComponentsWithStats((images[0, 0] > 0.5).astype(np.uint8))[2][1:]
    rows = [(x, y, x + w, y + h, 0.9, 0) for x, y, w, h, _ in stats]
    return np.array(rows, np.float32).reshape(1, -1, 6)


@pytest.mark.parametrize("seed", range(30))
def test_objects_of_any_size_get_one_untruncated_box_across_tiles(seed):
    rng, rgb, boxes = np.random.default_rng(seed), np.zeros((300, 400, 3), np.uint8), []
    for max_side in [180] * 2 + [70] * 10 + [25] * 60:
        w, h = rng.integers(max_side // 2, max_side, 2)
        x, y = rng.integers(401 - w), rng.integers(301 - h)
        if not rgb[max(y - 7, 0) : y + h + 7, max(x - 7, 0) : x + w + 7].any():
            rgb[y : y + h, x : x + w, 0] = 255
            boxes.append((x, y, x + w, y + h))
    tiling = Tiling(input_px=128, picture_px=400, overlap_px=32)
    detections = Detector(
        InferenceBackend(
            make_run_metadata(tiling),
            lambda images: [detect_red_regions(images)],
            "numpy",
            TrainingProvenance(),
            None,
        )
    ).detect(rgb)
    assert len(detections) == len(boxes)
    assert np.abs(detections.boxes - np.array(boxes)[:, None]).max(axis=2).min(axis=1).max() <= 2
