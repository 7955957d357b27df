"""Numba kernels that sample mip-mapped textures and noise at the pixels of a G-buffer."""

import math

import cv2
import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, ImageArray, IntArray

MIN_MIP_SIDE_PX = 4
# Texels are interpolated as 8-bit values and then decoded by a table with this many entries per value.
TABLE_STEPS = 8

# The (n, channels) texels of level 0, those of all other levels, and each level's offset, width and height.
type Mipmap = tuple[ImageArray, ImageArray, IntArray]
type BilinearTaps = tuple[tuple[np.uint32, ...], np.float32, np.float32]  # four texels, and x and y fractions


def build_mipmap(image: ImageArray) -> Mipmap:
    levels = [image]
    while min(levels[-1].shape[:2]) >= 2 * MIN_MIP_SIDE_PX:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    sizes = np.array([level.shape[1::-1] for level in levels])
    offsets = [0, 0, *np.cumsum(sizes[1:].prod(1))][: len(levels)]
    base, *reduced = (
        np.require(level, requirements=["C", "W"]).reshape(-1, image.shape[2]) for level in levels
    )
    return base, np.concatenate(reduced or [base]), np.column_stack([offsets, sizes])


@njit(cache=True)
def fill_pixels(image: FloatArray, pixels: IntArray, colour: tuple[float, ...]) -> None:
    for pixel in pixels:
        image[pixel, 0], image[pixel, 1], image[pixel, 2] = colour


@njit(inline="always")
def _locate_taps(level: tuple[int, int, int], uv: tuple[float, float]) -> BilinearTaps:
    """Locate a bilinear, wrapping sample in the mip `level`: its offset, width and height."""
    offset, width, height = level
    x, y = (uv[0] - np.floor(uv[0])) * width + 0.5, (uv[1] - np.floor(uv[1])) * height + 0.5
    column, row = min(max(int(x), 0), width), min(max(int(y), 0), height)  # of the upper right texel
    # Unsigned indices spare Numba's check for negative ones.
    left, right = np.uint32(column - 1 if column else width - 1), np.uint32(column if column < width else 0)
    lower = np.uint32(offset + (row - 1 if row else height - 1) * width)
    upper = np.uint32(offset + (row if row < height else 0) * width)
    indices = lower + left, lower + right, upper + left, upper + right
    return indices, np.float32(x - column), np.float32(y - row)


@njit(inline="always")
def _sample_channel(texels: ImageArray, taps: BilinearTaps, channel: int, table: FloatArray) -> float:
    indices, fraction_x, fraction_y = taps
    a, b = np.float32(texels[indices[0], channel]), np.float32(texels[indices[1], channel])
    c, d = np.float32(texels[indices[2], channel]), np.float32(texels[indices[3], channel])
    below, above = a + (b - a) * fraction_x, c + (d - c) * fraction_x
    value = (below + (above - below) * fraction_y) * np.float32(TABLE_STEPS) + np.float32(0.5)
    return table[min(np.uint32(value), np.uint32(len(table) - 1))]


@njit(inline="always")
def _map_pixel(
    coordinates: FloatArray, pixel: int, mapping: FloatArray, levels: IntArray, texels_per_m: float
) -> tuple[int, BilinearTaps]:
    """Return the mip level whose texels are nearest to the size of the pixel's footprint, and its taps."""
    u, v = mapping[0, 5], mapping[1, 5]
    for axis in range(5):
        u += mapping[0, axis] * coordinates[pixel, axis]
        v += mapping[1, axis] * coordinates[pixel, axis]
    index, footprint = 0, coordinates[pixel, 5] * texels_per_m
    while footprint > 2**0.5 and index < len(levels) - 1:
        index, footprint = index + 1, footprint / 2
    return index, _locate_taps((levels[index, 0], levels[index, 1], levels[index, 2]), (u, v))


@njit(cache=True, fastmath=True, error_model="numpy")
def multiply_texture(
    image: FloatArray,
    pixels: IntArray,
    coordinates: FloatArray,
    mapping: FloatArray,
    mipmap: Mipmap,
    table: FloatArray,
    footprint_scale: float,
) -> None:
    base, reduced, levels = mipmap
    for pixel in pixels:
        level, taps = _map_pixel(coordinates, pixel, mapping, levels, mapping[2, 0] * footprint_scale)
        if level:
            for channel in range(3):
                image[pixel, channel] *= _sample_channel(reduced, taps, channel, table)
        else:
            for channel in range(3):
                image[pixel, channel] *= _sample_channel(base, taps, channel, table)


@njit(cache=True, fastmath=True, error_model="numpy")
def threshold_noise(
    pixels: IntArray,
    coordinates: FloatArray,
    mapping: FloatArray,
    mipmap: Mipmap,
    edge: tuple[float, float],
    stroke: tuple[float, ...],
    table: FloatArray,
) -> FloatArray:
    """Return the (m,) opacity of a `NoisePatch`. `edge` is its threshold and softness."""
    (base, reduced, levels), (threshold, softness) = mipmap, edge
    opacity, stroke_u, stroke_v = (
        np.empty(len(pixels), np.float32),
        stroke[2] - stroke[0],
        stroke[3] - stroke[1],
    )
    for index, pixel in enumerate(pixels):
        level, taps = _map_pixel(coordinates, pixel, mapping, levels, mapping[2, 0])
        noise = _sample_channel(reduced, taps, 0, table) if level else _sample_channel(base, taps, 0, table)
        opacity[index] = min(max((noise - threshold) / softness + 0.5, 0), 1)
        if stroke[4]:
            u, v = coordinates[pixel, 3] - stroke[0], coordinates[pixel, 4] - stroke[1]
            along = min(max((u * stroke_u + v * stroke_v) / (stroke_u**2 + stroke_v**2 + 1e-12), 0), 1)
            distance = math.sqrt((u - along * stroke_u) ** 2 + (v - along * stroke_v) ** 2)
            opacity[index] *= min(max(1.5 - distance / stroke[4], 0), 1)
    return opacity


@njit(cache=True, fastmath=True)
def blend_patch(
    image: FloatArray, pixels: IntArray, opacity: FloatArray, gain: float, colour: tuple[float, ...]
) -> None:
    for index, pixel in enumerate(pixels):
        for channel in range(3):
            image[pixel, channel] += opacity[index] * ((gain - 1) * image[pixel, channel] + colour[channel])


@njit(cache=True, fastmath=True, error_model="numpy")
def multiply_panorama(
    image: FloatArray,
    pixels: IntArray,
    view: tuple[int, tuple[float, float, float], FloatArray],
    panorama: ImageArray,
    rotation_turns: float,
    table: FloatArray,
) -> None:
    """`view` is the image's width, and the camera's intrinsics and rotation."""
    image_width, (focal_px, centre_x, centre_y), rotation = view
    (height, width), texels = panorama.shape[:2], panorama.reshape(-1, 3)
    for pixel in pixels:
        ray_x = (pixel % image_width + 0.5 - centre_x) / focal_px
        ray_y = (pixel // image_width + 0.5 - centre_y) / focal_px
        x = ray_x * rotation[0, 0] + ray_y * rotation[1, 0] + rotation[2, 0]
        y = ray_x * rotation[0, 1] + ray_y * rotation[1, 1] + rotation[2, 1]
        z = ray_x * rotation[0, 2] + ray_y * rotation[1, 2] + rotation[2, 2]
        u = 0.5 - math.atan2(y, x) / (2 * math.pi) - rotation_turns
        v = min(max(0.5 + math.atan2(z, math.sqrt(x * x + y * y)) / math.pi, 0.5 / height), 1 - 0.5 / height)
        taps = _locate_taps((0, width, height), (u, v))
        for channel in range(3):
            image[pixel, channel] *= _sample_channel(texels, taps, channel, table)
