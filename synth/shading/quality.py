"""What each `image.quality` costs: the density of the lighting, its samples, and supersampling."""

import math
from dataclasses import dataclass

from synth.recipes.schema import Quality

MAX_SMALL_IMAGE_PIXELS = 2**18
SAMPLES_PER_ANIMAL_LENGTH = 120  # enough for any animal, so larger ones allow a larger stride
MIN_SAMPLES_PER_ANIMAL_LENGTH = 16


@dataclass(frozen=True)
class RenderSettings:
    """A stride is the distance in pixels between the samples at which Cycles computes lighting."""

    samples: int  # paths per lighting sample
    bounces: int
    strides: tuple[int, int, int]  # in a small image, in a large image, and at most, for large animals
    subpixel_shifts: tuple[tuple[float, float], ...] = ()  # of extra rasterisations, in pixels
    shading_stride: int = 1  # between shaded pixels, which are then the unit of `strides`

    def select_stride(self, pixel_count: int, animal_length_px: float, overscan: float = 1) -> int:
        """`overscan` is the canvas's pixel count divided by the image's, which a wide lens raises."""
        small_image, large_image, large_animals = self.strides
        stride = small_image if pixel_count <= MAX_SMALL_IMAGE_PIXELS else large_image
        # Most of a wide lens's canvas is compressed into the image's border, where few samples are enough.
        wide_lens_stride = min(
            round(small_image * overscan**0.6), animal_length_px / MIN_SAMPLES_PER_ANIMAL_LENGTH
        )
        preferred_stride = max(wide_lens_stride, animal_length_px / SAMPLES_PER_ANIMAL_LENGTH)
        return max(stride, min(math.floor(preferred_stride), large_animals))


_ROTATED_GRID = ((0.2, 0.4), (0.4, -0.2), (-0.2, -0.4), (-0.4, 0.2))
RENDER_SETTINGS: dict[Quality, RenderSettings] = {
    "draft": RenderSettings(samples=1, bounces=1, strides=(2, 4, 4), shading_stride=2),
    "standard": RenderSettings(samples=1, bounces=1, strides=(2, 3, 6)),
    "photo": RenderSettings(samples=32, bounces=4, strides=(1, 1, 1), subpixel_shifts=_ROTATED_GRID),
}
