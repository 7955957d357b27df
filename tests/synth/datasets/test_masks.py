import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from synth.datasets.masks import (
    compute_mask_area,
    compute_mask_box,
    decode_mask,
    decode_patch,
    encode_mask,
    encode_patch,
    encode_polygons,
    trace_mask_polygon,
)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_rle_round_trip_matches_pycocotools(random_masks):
    for mask in [*random_masks(0, 300), np.ones((5, 7), bool), np.zeros((5, 7), bool)]:
        rle = encode_mask(mask)
        assert np.array_equal(decode_mask(rle), mask)
        assert np.array_equal(coco_mask.decode(rle), mask)
        assert compute_mask_area(rle) == mask.sum()


def test_patch_is_the_mask_cropped_to_its_box(random_masks):
    for mask in filter(np.any, random_masks(1, 300)):
        rle = encode_mask(mask)
        patch, left, top = decode_patch(rle)
        rows, columns = np.nonzero(mask)
        assert (left, top) == (columns.min(), rows.min())
        assert compute_mask_box(rle) == (left, top, np.ptp(columns) + 1, np.ptp(rows) + 1)
        assert encode_patch(patch, left, top, *mask.shape[::-1]) == rle


def test_polygon_covers_its_mask_and_spans_its_box(random_masks):
    for mask in filter(np.any, random_masks(2, 300)):
        rle = encode_mask(mask)
        polygon = trace_mask_polygon(rle)
        filled = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [polygon.astype(np.int32)], 1) > 0
        assert len(polygon) >= 3
        assert filled[mask].all()
        # The only extra pixels are bridges, which are one pixel wide.
        assert not cv2.erode((filled & ~mask).view(np.uint8), np.ones((3, 3)), borderValue=0).any()
        assert [*polygon.min(axis=0), *np.ptp(polygon, axis=0)] == pytest.approx(
            compute_mask_box(rle), abs=0.05
        )


def test_polygon_is_rasterised_and_degenerate_polygon_is_empty():
    assert compute_mask_box(encode_polygons([[2, 3, 12, 3, 12, 8, 2, 8]], 20, 10)) == (2, 3, 10, 5)
    assert compute_mask_area(encode_polygons([[2, 3, 12, 3]], 20, 10)) == 0


@pytest.mark.parametrize("counts", ["", "P", "11", "0999"])
def test_corrupt_run_lengths_are_rejected(counts):
    with pytest.raises(ValueError, match="run lengths"):
        decode_mask({"size": [4, 4], "counts": counts})
