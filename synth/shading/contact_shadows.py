"""Screen-space ambient occlusion in the creases of a crowd, which a sparse lighting grid misses."""

import math

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, IntArray
from synth.shading.gbuffer import GBuffer

# Column and row offsets of the neighbours that can occlude a pixel.
TAPS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (2, 2), (-2, 2), (2, -2), (-2, -2)])
MAX_OCCLUDER_DISTANCE_PX = 12  # in pixel footprints; a farther one is only in front, and casts no halo
MIN_ELEVATION_SINE = 0.15  # above the tangent plane, so that a smooth surface does not occlude itself
SELF_OCCLUSION_WEIGHT = 0.35  # folds of skin are shallow, and scatter much light into each other
STRENGTH, MAX_OCCLUSION = 0.55, 0.75


def darken_creases(radiance: FloatArray, gbuffer: GBuffer) -> None:
    """Multiply the (n, 3) `radiance` of the animals' pixels by their unoccluded fraction, in place.

    Only animals occlude. The ground would give every small animal a dark outline.
    """
    _darken_creases(radiance, gbuffer.zbuffer.instance_index, gbuffer.coordinates, gbuffer.normals)


@njit(cache=True, fastmath=True, error_model="numpy")
def _darken_creases(
    radiance: FloatArray, instance_index: IntArray, coordinates: FloatArray, normals: FloatArray
) -> None:
    height, width = instance_index.shape
    for row in range(2, height - 2):
        for column in range(2, width - 2):
            if not instance_index[row, column]:
                continue
            pixel, occlusion = np.uint32(row * width + column), 0.0
            max_distance_m = MAX_OCCLUDER_DISTANCE_PX * coordinates[pixel, 5]
            for tap in range(len(TAPS)):
                other = np.uint32(pixel + TAPS[tap, 1] * width + TAPS[tap, 0])
                x, y = (
                    coordinates[other, 0] - coordinates[pixel, 0],
                    coordinates[other, 1] - coordinates[pixel, 1],
                )
                z = coordinates[other, 2] - coordinates[pixel, 2]
                elevation_m = x * normals[pixel, 0] + y * normals[pixel, 1] + z * normals[pixel, 2]
                if elevation_m > 0 and instance_index.flat[other]:
                    distance_m = math.sqrt(x * x + y * y + z * z)
                    falloff = max(1 - (distance_m / max_distance_m) ** 2, 0)
                    if instance_index.flat[other] == instance_index[row, column]:
                        falloff *= SELF_OCCLUSION_WEIGHT
                    occlusion += max(elevation_m / distance_m - MIN_ELEVATION_SINE, 0) * falloff
            for channel in range(3):
                radiance[pixel, channel] *= 1 - min(STRENGTH * occlusion, MAX_OCCLUSION)
