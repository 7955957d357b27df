import numpy as np
import pytest

from trainers.inference.detections import box_iou


@pytest.mark.parametrize("order", ["C", "F"])
def test_box_iou_is_independent_of_memory_order(order):
    boxes = np.array([[0, 0, 10, 10], [5, 0, 10, 10], [40, 40, 2, 2]], np.float64, order=order)
    np.testing.assert_allclose(box_iou(boxes, boxes), [[1, 1 / 3, 0], [1 / 3, 1, 0], [0, 0, 1]])
