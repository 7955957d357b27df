"""Masks that are transformed with an image, and rasterised only once they are part of a sample."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from synth.datasets.annotations import Rle
from synth.datasets.masks import decode_patch
from trainers.tiling import ImageArray, Tile


@dataclass(frozen=True)
class PositionedMask:
    """A mask stored as a patch over its bounding box, so that its cost scales with the object's size."""

    patch: ImageArray  # (h, w) coverage from 0 to 255
    corners: NDArray[np.float64]  # (2, 2) image x and y of the patch's top left and bottom right corners

    @classmethod
    def from_rle(cls, rle: Rle, image_size: ArrayLike) -> "PositionedMask":
        """Decode `rle` for an image that has been resized to `image_size` (width, height)."""
        mask, left, top = decode_patch(rle)
        patch: Any = mask.view(np.uint8) * np.uint8(255) if mask.size else np.zeros((1, 1), np.uint8)
        extent, scale = np.array(patch.shape[::-1]), np.divide(image_size, rle["size"][::-1])
        if scale.max() < 1:
            patch_size = np.ceil(extent * scale).astype(int).tolist()
            patch = cv2.resize(patch, patch_size, interpolation=cv2.INTER_AREA)
        return cls(patch, (np.array([left, top]) + np.outer([0, 1], extent)) * scale)

    def apply_transform(self, scale: ArrayLike, shift: ArrayLike) -> "PositionedMask":
        """Scale and then shift the mask, in x and y. A negative scale flips it."""
        return replace(self, corners=self.corners * np.asarray(scale) + shift)

    def draw_into(self, target: ImageArray, stride: int, window: Tile) -> NDArray[np.float64] | None:
        """Draw the part within `window` into `target`, a mask of the image downsampled by `stride`.

        Return that part's xyxy box in image pixels, or None if it is empty.
        """
        start = np.maximum(np.floor(self.corners.min(0)), (window.left, window.top)).astype(int)
        stop = np.minimum(np.ceil(self.corners.max(0)), (window.right, window.bottom)).astype(int)
        if (stop <= start).any():
            return None
        scale = (self.corners[1] - self.corners[0]) / self.patch.shape[::-1]
        shift = self.corners[0] - start + (scale - 1) / 2  # OpenCV maps pixel centres
        pixels = cv2.warpAffine(self.patch, np.column_stack([np.diag(scale), shift]), (stop - start).tolist())
        left, top, width, height = cv2.boundingRect((pixels > 127).view(np.uint8))
        if not width:
            return None
        (column, row), (pad_left, pad_top) = np.divmod(start, stride)
        pad_right, pad_bottom = -stop % stride
        pixels = cv2.copyMakeBorder(pixels, pad_top, pad_bottom, pad_left, pad_right, cv2.BORDER_CONSTANT)
        coverage = cv2.resize(pixels, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
        region = target[row : row + coverage.shape[0], column : column + coverage.shape[1]]
        np.maximum(region, coverage, out=region)
        return np.array([left, top, left + width, top + height], np.float64) + np.tile(start, 2)
