"""Scaling, tiling and padding of images into network inputs, for both training and inference."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

type ImageArray = NDArray[np.uint8]  # (height, width, 3)

STRIDE_PX = 32
PAD_GREY = 114


class Tiling(BaseModel):
    """The longer side of an image is scaled to `picture_px`. If that exceeds `input_px`, it is tiled."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    input_px: int = Field(640, ge=STRIDE_PX, le=4096, multiple_of=STRIDE_PX)
    """The longer side of the network input."""
    picture_px: int = Field(640, ge=STRIDE_PX, le=16384)
    """The longer side of the scaled image."""
    overlap_px: int = Field(0, ge=0)
    """The minimum overlap of adjacent tiles. A smaller object lies entirely inside at least one tile."""
    antialias: bool = Field(default=True, exclude_if=bool)  # omitted if true: earlier releases reject the key
    """Downscale by averaging areas, so that small objects do not alias. Ultralytics interpolates linearly."""

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if self.picture_px < self.input_px:
            raise ValueError("picture_px cannot be less than input_px")
        if self.tiled and not STRIDE_PX // 2 <= self.overlap_px <= self.input_px // 2:
            raise ValueError(f"tiles need an overlap_px from {STRIDE_PX // 2} to half of input_px")
        return self

    @classmethod
    def without_tiles(cls, input_px: int) -> Self:
        return cls(input_px=input_px, picture_px=input_px, overlap_px=0)

    @property
    def tiled(self) -> bool:
        return self.picture_px > self.input_px

    def __str__(self) -> str:
        """This text is stored in plan.json, and compared when training resumes."""
        return f"{self.picture_px} px in tiles of {self.input_px} px" if self.tiled else f"{self.input_px} px"


@dataclass(frozen=True, slots=True)
class Tile:
    """A region of the scaled image, in its pixels."""

    left: int
    top: int
    right: int
    bottom: int

    def crop_image(self, scaled_image: ImageArray) -> ImageArray:
        return scaled_image[self.top : self.bottom, self.left : self.right]


def round_up_to_stride(length_px: float) -> int:
    return STRIDE_PX * math.ceil(length_px / STRIDE_PX)


def compute_scaled_size(width: int, height: int, tiling: Tiling) -> tuple[int, int]:
    scale = tiling.picture_px / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def scale_image(rgb: ImageArray, tiling: Tiling) -> ImageArray:
    """Resize the longer side to `tiling.picture_px`."""
    height, width = rgb.shape[:2]
    size = compute_scaled_size(width, height, tiling)
    if size == (width, height):
        return rgb
    averages_areas = tiling.antialias and tiling.picture_px < max(width, height)
    interpolation = cv2.INTER_AREA if averages_areas else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, size, interpolation=interpolation))


def compute_tiles(width: int, height: int, tiling: Tiling) -> list[Tile]:
    """Return the fewest equal, evenly spaced tiles that cover a scaled image of `width` by `height`."""
    rows, columns = _compute_intervals(height, tiling), _compute_intervals(width, tiling)
    return [Tile(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def _compute_intervals(length: int, tiling: Tiling) -> list[tuple[int, int]]:
    last_start = length - tiling.input_px
    if last_start <= 0:
        return [(0, length)]
    step_count = math.ceil(last_start / (tiling.input_px - tiling.overlap_px))
    starts = (last_start * step // step_count for step in range(step_count + 1))
    return [(start, start + tiling.input_px) for start in starts]


def pad_to_square(rgb: ImageArray, side: int) -> ImageArray:
    """Pad on the right and bottom to shape (side, side, 3)."""
    return np.pad(rgb, ((0, side - rgb.shape[0]), (0, side - rgb.shape[1]), (0, 0)), constant_values=PAD_GREY)


def compute_centring_offset(rgb: ImageArray) -> NDArray[np.int64]:
    """Return the left and top padding of Ultralytics' letterbox: half of that to a stride multiple."""
    return -np.array(rgb.shape[1::-1]) % STRIDE_PX // 2


def to_network_input(rgb: ImageArray, min_side: int = 0, centred: bool = False) -> NDArray[np.float32]:
    """Return (1, 3, H, W) in [0, 1], padded to `min_side` and a stride multiple.

    Unless `centred`, the padding is all on the right and bottom.
    """
    rows, columns = (max(min_side - length, -length % STRIDE_PX) for length in rgb.shape[:2])
    left, top = compute_centring_offset(rgb) if centred else (0, 0)
    padded = np.pad(rgb, ((top, rows - top), (left, columns - left), (0, 0)), constant_values=PAD_GREY)
    return np.ascontiguousarray(padded.transpose(2, 0, 1)[None], dtype=np.float32) / np.float32(255)
