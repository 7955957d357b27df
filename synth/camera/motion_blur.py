"""Per-instance motion blur on the canvas. The shutter interval is centred on the labelled position."""

import math

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, IntArray, PinholeCamera

MAX_TAP_COUNT = 24
OCCLUDER_DEPTH_RATIO = 1.03  # a surface that is nearer by this factor hides the blur, and stays sharp


def apply_motion_blur(
    image: FloatArray,
    instance_index: IntArray,
    inverse_depth: FloatArray,
    camera: PinholeCamera,
    displacements_m: dict[int, FloatArray],
) -> FloatArray:
    """Return the (height, width, channels) canvas `image`, with each instance blurred along its motion.

    `displacements_m` maps an instance index to its (3,) world translation while the shutter is open.
    """
    result, (focal_px, *principal_point) = image.copy(), camera.intrinsics
    bounds, mean_inverse_depths = _measure_instances(instance_index, inverse_depth, max(displacements_m) + 1)
    for index, displacement_m in displacements_m.items():
        if not mean_inverse_depths[index]:
            continue
        translation, centre_px = camera.rotation @ displacement_m, bounds[index].mean(0) - principal_point
        motion_px = (focal_px * translation[:2] - centre_px * translation[2]) * mean_inverse_depths[index]
        if (extent_px := np.abs(motion_px).max()) <= 1:
            continue
        tap_count = min(2 * math.ceil(extent_px), MAX_TAP_COUNT)
        times = (np.arange(tap_count) - (tap_count - 1) / 2) / tap_count
        offsets = np.rint(times[:, None] * motion_px).astype(np.int64)
        (left, top), (right, bottom) = np.maximum(bounds[index] + np.abs(offsets[0]) * [[-1], [1]], 0)
        window = np.s_[top:bottom, left:right]
        mask = instance_index[window] == index
        result[window] = _blur_instance(result[window].copy(), mask, inverse_depth[window].copy(), offsets)
    return result


@njit(cache=True)
def _measure_instances(
    instance_index: IntArray, inverse_depth: FloatArray, count: int
) -> tuple[IntArray, FloatArray]:
    """Return the (count, 2, 2) pixel bounds as (min, max) of (x, y), and the (count,) mean inverse depths."""
    bounds, means, areas = np.zeros((count, 2, 2), np.int64), np.zeros(count), np.zeros(count)
    for y in range(instance_index.shape[0]):
        for x in range(instance_index.shape[1]):
            index = instance_index[y, x]
            if 0 < index < count:
                if not areas[index]:
                    bounds[index, 0, 0], bounds[index, 0, 1] = x, y
                bounds[index, 0, 0] = min(bounds[index, 0, 0], x)
                bounds[index, 1, 0], bounds[index, 1, 1] = max(bounds[index, 1, 0], x + 1), y + 1
                areas[index] += 1
                means[index] += (inverse_depth[y, x] - means[index]) / areas[index]
    return bounds, means


@njit(cache=True)
def _blur_instance(
    image: FloatArray, mask: np.ndarray, inverse_depth: FloatArray, offsets: IntArray
) -> FloatArray:
    """Average `image` over the (n, 2) pixel `offsets` of the instance in `mask`. Other surfaces stay fixed.

    The background that the instance uncovers was not rendered, so the background at the tap replaces it.
    """
    result, (height, width, channel_count) = image.copy(), image.shape
    weight = np.float32(1 / len(offsets))
    for y in range(height):
        for x in range(width):
            for tap in range(len(offsets)):
                tap_x, tap_y = x + offsets[tap, 0], y + offsets[tap, 1]
                if not (0 <= tap_x < width and 0 <= tap_y < height and (mask[y, x] or mask[tap_y, tap_x])):
                    continue
                pixel_inverse_depth, tap_inverse_depth = inverse_depth[y, x], inverse_depth[tap_y, tap_x]
                if not mask[y, x] and pixel_inverse_depth > tap_inverse_depth * OCCLUDER_DEPTH_RATIO:
                    continue
                if not mask[tap_y, tap_x] and tap_inverse_depth > pixel_inverse_depth * OCCLUDER_DEPTH_RATIO:
                    continue
                for channel in range(channel_count):
                    result[y, x, channel] += weight * (image[tap_y, tap_x, channel] - image[y, x, channel])
    return result
