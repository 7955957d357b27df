"""Conversions between binary masks, COCO run-length encoding (RLE) and polygons.

A *patch* is a mask cropped to its bounding box. The cost of a patch operation depends on the size
of the object instead of the size of the image.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from synth.datasets.annotations import Box, Rle

type Mask = NDArray[np.bool_]

POLYGON_INSET_PX = 0.02  # keeps polygon vertices inside their pixels after rounding
MAX_BRIDGE_CANDIDATES = 400  # vertices per contour in the search for the closest pair


def encode_mask(mask: NDArray[Any]) -> Rle:
    """Encode a (height, width) mask in which non-zero is foreground."""
    return _convert_to_rle(coco_mask.encode(np.asfortranarray(mask != 0).view(np.uint8)))


def encode_patch(patch: NDArray[Any], left: int, top: int, width: int, height: int) -> Rle:
    """Encode a `width` x `height` mask that is empty except for `patch`, which must lie inside it."""
    pixels = np.zeros(patch.shape[1] * height + 2, bool)  # whole columns, between two background pixels
    pixels[1:-1].reshape(-1, height)[:, top : top + patch.shape[0]] = patch.T
    transitions = (pixels[1:] != pixels[:-1]).nonzero()[0] + left * height
    bounds = np.concatenate(([0], transitions[transitions < width * height], [width * height]))
    return encode_runs((bounds[1:] - bounds[:-1]).tolist(), width, height)


def encode_runs(runs: Sequence[int], width: int, height: int) -> Rle:
    """Compress run lengths that are in column-major order and start with background."""
    return _convert_to_rle(coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))


def encode_polygons(polygons: Sequence[Sequence[float]], width: int, height: int) -> Rle:
    """Rasterise COCO polygons, each `[x, y, x, y, ...]`. Those with fewer than three vertices are empty."""
    valid_polygons = [list(map(float, polygon)) for polygon in polygons if len(polygon) >= 6]
    if not valid_polygons:
        return encode_runs([width * height], width, height)
    return _convert_to_rle(coco_mask.merge(coco_mask.frPyObjects(valid_polygons, height, width)))


def decode_mask(rle: Rle) -> Mask:
    """Return the (height, width) boolean mask."""
    patch, left, top = decode_patch(rle)
    mask = np.zeros(rle["size"], bool)
    mask[top : top + patch.shape[0], left : left + patch.shape[1]] = patch
    return mask


def decode_patch(rle: Rle) -> tuple[Mask, int, int]:
    """Return the patch with its left and top. Raise ValueError if the RLE is corrupt."""
    height = rle["size"][0]
    runs = decode_runs(rle)
    runs = runs[: len(runs) // 2 * 2]
    if not runs[1::2].any():
        return np.zeros((0, 0), bool), 0, 0
    skipped_columns, runs[0] = divmod(int(runs[0]), height)
    runs = np.append(runs, -runs.sum() % height)
    columns = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, height)
    top, left, row_count, column_count = cv2.boundingRect(columns.view(np.uint8))  # `columns` is transposed
    patch = columns[left : left + column_count, top : top + row_count].T
    return np.ascontiguousarray(patch), skipped_columns + left, top


def decode_runs(rle: Rle) -> NDArray[np.int64]:
    """Return the uncompressed run lengths. Raise ValueError if the RLE is corrupt."""
    # Each character holds five bits, least significant first. 32 is the continuation bit, and 16 in the
    # last character of a number is the sign bit.
    codes = np.frombuffer(rle["counts"].encode(), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes[-1] & 32:
        raise ValueError("the mask's run lengths are truncated")
    ends = np.flatnonzero(codes & 32 == 0)
    starts = np.concatenate(([0], ends[:-1] + 1))
    digits = codes & 31
    digits[ends] -= (digits[ends] & 16) * 2
    runs = np.add.reduceat(digits << 5 * (np.arange(len(codes)) - starts.repeat(ends - starts + 1)), starts)
    # From the fourth on, each run is stored as its difference from the run two positions earlier.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    if runs.min() < 0 or runs.sum() != rle["size"][0] * rle["size"][1]:
        raise ValueError("the mask's run lengths do not add up to its size")
    return runs


def compute_mask_area(rle: Rle) -> int:
    return int(coco_mask.area(rle))


def compute_mask_box(rle: Rle) -> Box:
    left, top, width, height = coco_mask.toBbox(rle).tolist()
    return left, top, width, height


def trace_mask_polygon(rle: Rle) -> NDArray[np.float64]:
    """Return one polygon of (n, 2) x, y pixel coordinates that covers the mask; n is 0 if it is empty.

    Zero-width bridges connect separate components and holes. Ultralytics uses a polygon's extent as its
    box, but fills the pixels that contain its vertices. The polygon is therefore stretched from the pixel
    centres to the edges of the box, which moves no vertex out of its pixel.
    """
    patch, left, top = decode_patch(rle)
    if not patch.size:
        return np.zeros((0, 2))
    contours, _ = cv2.findContours(patch.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygon, *other_contours = _order_by_proximity([contour[:, 0] for contour in contours])
    for contour in other_contours:
        polygon = _bridge_contours(polygon, contour)
    extent = np.array(patch.shape[::-1])
    points = polygon * ((extent - 2 * POLYGON_INSET_PX) / np.maximum(extent - 1, 1))
    if extent.min() == 1:  # a line cannot be stretched sideways, so return along its opposite edge
        points = np.concatenate([points, points[::-1] + (extent == 1) * (1 - 2 * POLYGON_INSET_PX)])
    if len(points) < 3:
        points = points[[0, 1, 1]]
    return points + np.array([left, top]) + POLYGON_INSET_PX


def _order_by_proximity(contours: list[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Yield contours in the order of Prim's algorithm on box distances, so that bridges stay short."""
    boxes = np.array([cv2.boundingRect(contour) for contour in contours])
    minima, maxima = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    distances, is_unvisited = np.full(len(contours), np.inf), np.ones(len(contours), bool)
    for _ in contours:
        nearest = np.flatnonzero(is_unvisited)[distances[is_unvisited].argmin()]
        is_unvisited[nearest] = False
        yield contours[nearest]
        gaps = np.maximum(minima - maxima[nearest], minima[nearest] - maxima).clip(0)
        distances = np.minimum(distances, np.hypot(*gaps.T))


def _bridge_contours(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Splice `second` into `first` at their closest pair of vertices."""
    first_step, second_step = (len(contour) // MAX_BRIDGE_CANDIDATES + 1 for contour in (first, second))
    offsets = first[::first_step, None] - second[None, ::second_step]
    i, j = divmod(int((offsets[..., 0] ** 2 + offsets[..., 1] ** 2).argmin()), offsets.shape[1])
    i, j = i * first_step, j * second_step
    return np.concatenate([first[: i + 1], second[j:], second[: j + 1], first[i:]])


def _convert_to_rle(encoded: dict[str, Any]) -> Rle:
    return {"size": [int(side) for side in encoded["size"]], "counts": encoded["counts"].decode()}
