import numpy as np
import pytest
from shapely import Polygon

from trainers.rotated_boxes import clip_rectangle, compute_bounds, compute_corners, rotated_iou


def sample_rectangles(rng, count):
    """Whole-pixel sizes and few angles, so that coincident edges and equal rectangles are common."""
    angles = rng.choice([0, np.pi / 2, np.pi / 4, 0.3, -2], (count, 1))
    return compute_corners(
        np.hstack([rng.integers(0, 4, (count, 2)), rng.integers(1, 5, (count, 2)), angles])
    )


@pytest.mark.parametrize("seed", range(3))
def test_rotated_iou_equals_shapely(seed):
    rng = np.random.default_rng(seed)
    rows, is_crowd = sample_rectangles(rng, 20), rng.random(30) < 0.2
    columns = np.concatenate([rows[:10, ::-1], sample_rectangles(rng, 20)])
    columns[-10:] += rng.uniform(-0.2, 0.2, (10, 4, 2))  # edited labels are no rectangles
    for row, ious in zip(map(Polygon, rows), rotated_iou(rows, columns, is_crowd), strict=True):
        for column, crowd, iou in zip(map(Polygon, columns), is_crowd, ious, strict=True):
            overlap = row.intersection(column, grid_size=1e-9).area
            expected = overlap / (row.area if crowd else row.area + column.area - overlap)
            assert iou == pytest.approx(expected, abs=1e-6)


def test_rotated_iou_of_no_boxes_and_of_boxes_without_area():
    boxes = compute_corners(np.array([[5, 5, 0, 4, 0.3], [5, 5, 4, 4, 0.3]]))
    np.testing.assert_allclose(rotated_iou(boxes, boxes), [[0, 0], [0, 1]], atol=1e-9)
    assert (rotated_iou(boxes[:0], boxes).shape, rotated_iou(boxes, boxes[:0]).shape) == ((0, 2), (2, 0))


def test_positive_angle_is_clockwise_in_the_image():
    (corners,) = compute_corners(np.array([[10, 10, 4, 2, np.pi / 2]]))
    np.testing.assert_allclose(corners, [[11, 8], [11, 12], [9, 12], [9, 8]])


def test_clipping_shortens_a_rectangle_and_empties_one_outside_the_image():
    crossing, outside = compute_corners(np.array([[0, 10, 20, 4, 0], [-20, 10, 20, 4, 0.5]]))
    assert compute_bounds(clip_rectangle(crossing, (64, 64))) == pytest.approx([0, 8, 10, 12], abs=1e-4)
    assert not clip_rectangle(outside, (64, 64)).any()
