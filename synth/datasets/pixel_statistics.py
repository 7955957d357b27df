"""Brightness, saturation and sharpness of an image, for import quality filters and probe reports."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

MAX_GREYSCALE_DIFFERENCE = 0.25  # mean absolute difference between RGB and grey, in 8-bit levels


class PixelStatistics:
    """Lazily computed statistics of one `(height, width, 3)` uint8 RGB image."""

    def __init__(self, rgb: NDArray[np.uint8]) -> None:
        self.rgb = rgb
        self.grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)

    @property
    def shadows(self) -> float:
        """The 5th percentile of brightness, from 0 to 1."""
        return self._find_grey_level(0.05) / 255

    @property
    def highlights(self) -> float:
        """The 99th percentile of brightness, from 0 to 1."""
        return self._find_grey_level(0.99) / 255

    @property
    def sharpness(self) -> float:
        """The 99.9th percentile of the absolute Laplacian, divided by the image's contrast."""
        cumulative_counts = np.bincount(self._absolute_laplacian.ravel()).cumsum()
        contrast = self._find_grey_level(0.99) - self._find_grey_level(0.01)
        return int(np.searchsorted(cumulative_counts, 0.999 * self.grey.size)) / max(contrast, 1)

    @property
    def entropy_bits(self) -> float:
        probabilities = self._histogram[self._histogram > 0]
        return float(-(probabilities * np.log2(probabilities)).sum())

    @property
    def is_grey(self) -> bool:
        difference = cv2.absdiff(self.rgb, cv2.cvtColor(self.grey, cv2.COLOR_GRAY2RGB))
        return cv2.norm(difference, cv2.NORM_L1) / self.rgb.size < MAX_GREYSCALE_DIFFERENCE

    @property
    def median_brightness(self) -> int:
        """In 8-bit levels."""
        return self._find_grey_level(0.5)

    @property
    def median_chroma(self) -> float:
        """The median difference between a pixel's largest and smallest channel, in 8-bit levels."""
        return float(np.median(np.ptp(self.rgb[::4, ::4], axis=2)))

    @property
    def means(self) -> NDArray[np.float64]:
        """Mean brightness, saturation and absolute Laplacian of the whole image, each from 0 to 1."""
        return self._integral_image[-1, -1] / 255 / self.grey.size

    def sum_regions(
        self, top_left: NDArray[np.float64], bottom_right: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Return the `(n, 3)` sums of the channels of `means`, and the `(n, 1)` pixel counts, of rectangles.

        Corners are `(n, 2)` as x, y in pixels. They are rounded outwards and clipped to the image.
        """
        integral, size = self._integral_image, np.array(self.grey.shape[::-1])
        left, top = start = np.floor(top_left).astype(np.int64).clip(0, size - 1).T
        right, bottom = end = np.ceil(bottom_right).astype(np.int64).clip(start.T + 1, size).T
        sums = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
        return sums / 255, (end - start).prod(axis=0)[:, None]

    def _find_grey_level(self, quantile: float) -> int:
        return int(np.searchsorted(self._histogram.cumsum(), quantile))

    @cached_property
    def _histogram(self) -> NDArray[np.float64]:
        return np.bincount(self.grey.ravel(), minlength=256) / self.grey.size

    @cached_property
    def _absolute_laplacian(self) -> NDArray[np.int16]:
        return np.abs(np.asarray(cv2.Laplacian(self.grey, cv2.CV_16S), np.int16))

    @cached_property
    def _integral_image(self) -> NDArray[np.float64]:
        saturation = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2HSV)[..., 1]
        channels = np.dstack([self.grey, saturation, cv2.convertScaleAbs(self._absolute_laplacian)])
        return np.asarray(cv2.integral(channels, sdepth=cv2.CV_64F), np.float64)
