"""Oriented bounding boxes: the minimum-area rectangle around the pixels of a mask."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import Annotation, LabelledImage, OrientedBox, Rle
from synth.datasets.masks import decode_patch

_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def compute_oriented_box(annotation: Annotation, mask: Rle | None, scale: float = 1) -> OrientedBox:
    """Return the minimum-area rectangle around `mask`, scaled about its centre, and not clipped to the image.

    If `mask` is None or empty, return the corners of `annotation.bbox`, without scaling.
    """
    patch, left, top = decode_patch(mask) if mask else (np.zeros(0, bool), 0, 0)
    if not patch.size:
        return create_oriented_box(_UNIT_SQUARE * annotation.bbox[2:] + annotation.bbox[:2])
    contours, _ = cv2.findContours(patch.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    pixel_corners = cv2.convexHull(np.concatenate(contours)) + _UNIT_SQUARE
    centre, (width, height), angle_deg = cv2.minAreaRect(pixel_corners.reshape(-1, 2).astype(np.float32))
    corners = cv2.boxPoints((centre, (width * scale, height * scale), angle_deg))
    return create_oriented_box(corners + np.array([left, top]))


def add_oriented_boxes(image: LabelledImage) -> LabelledImage:
    """Give each annotation that has no `oriented_bbox` that of its visible mask."""
    annotations = (
        replace(label, oriented_bbox=label.oriented_bbox or compute_oriented_box(label, label.segmentation))
        for label in image.annotations
    )
    return replace(image, annotations=tuple(annotations))


def create_oriented_box(corners: NDArray[np.floating]) -> OrientedBox:
    """Round (4, 2) corners to 0.01 px, and order them clockwise from the topmost (then leftmost) one."""
    corners = corners.round(2) + 0.0  # adding 0.0 normalises -0.0
    offsets = corners - corners.mean(axis=0)
    corners = corners[np.arctan2(offsets[:, 1], offsets[:, 0]).argsort()]
    return tuple((x, y) for x, y in np.roll(corners, -np.lexsort(corners.T)[0], axis=0).tolist())
