"""Morphological anti-aliasing of geometric edges. Textures are already filtered, so they stay sharp."""

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, IntArray
from synth.shading.gbuffer import GBuffer

MIN_SMOOTH_COSINE = 0.7  # neighbouring normals that differ more are a crease
MAX_SMOOTH_OFFSET_PX = 3.0  # a neighbour farther from the tangent plane is behind a silhouette
BELOW, RIGHT = 1, 2  # flags of a pixel: an edge separates it from that neighbour


def smooth_edges(image: FloatArray, gbuffer: GBuffer) -> FloatArray:
    """Return a copy of the (height, width, channels) `image` with its stair-stepped edges blended."""
    edges = _find_edges(gbuffer.zbuffer.draw_index, gbuffer.coordinates, gbuffer.normals)
    result, (height, width) = image.copy(), edges.shape
    source, target = (array.reshape(height * width, -1) for array in (image, result))
    _blend_steps(source, target, edges, (BELOW, RIGHT), (width, 1))
    _blend_steps(source, target, np.ascontiguousarray(edges.T), (RIGHT, BELOW), (1, width))
    return result


@njit(cache=True, fastmath=True)
def _find_edges(draw_index: IntArray, coordinates: FloatArray, normals: FloatArray) -> IntArray:
    (height, width), instances = draw_index.shape, draw_index.ravel()
    edges = np.zeros((height, width), np.uint8)
    for row in range(height):
        for column in range(width):
            pixel = np.uint32(row * width + column)
            for flag, step, is_inside in ((BELOW, width, row + 1 < height), (RIGHT, 1, column + 1 < width)):
                other = np.uint32(pixel + step * is_inside)
                cosine = offset_m = np.float32(0)
                for axis in range(3):
                    cosine += normals[pixel, axis] * normals[other, axis]
                    offset_m += normals[pixel, axis] * (coordinates[other, axis] - coordinates[pixel, axis])
                is_silhouette = abs(offset_m) > MAX_SMOOTH_OFFSET_PX * coordinates[pixel, 5]
                is_crease = cosine < MIN_SMOOTH_COSINE and instances[pixel] >= 0
                if instances[pixel] != instances[other] or is_silhouette or is_crease:
                    edges[row, column] |= flag
    return edges


@njit(inline="always")
def _get_step(edges: IntArray, row: int, column: int, across: int) -> int:
    """Return 1 if the edge below `row` steps up after `column`, -1 if it steps down, and otherwise 0."""
    return int(edges[row, column] & across != 0) - int(edges[row + 1, column] & across != 0)


@njit(cache=True, fastmath=True)
def _blend_steps(
    source: FloatArray, target: FloatArray, edges: IntArray, flags: tuple[int, int], strides: tuple[int, int]
) -> None:
    """Blend across each run of edges that lies between two rows of `edges`.

    The true edge is taken to run from the middle of the step at each end to the middle of the run. `flags`
    mark the edges along and across a row, and `strides` map a row and a column to a pixel index.
    """
    (along, across), (row_count, column_count) = flags, edges.shape
    for row in range(row_count - 1):
        start = 0
        for end in range(column_count):
            if not edges[row, end] & along:
                start = end + 1
                continue
            step_after = _get_step(edges, row, end, across)
            if not step_after and end + 1 < column_count and edges[row, end + 1] & along:
                continue
            step_before = _get_step(edges, row, start - 1, across) if start else 0
            length = end + 1 - start
            for column in range(start, end + 1):
                first, last = (column - start) / length, (column + 1 - start) / length
                upper = row * strides[0] + column * strides[1]
                lower = upper + strides[0]
                for step, near, far in ((step_before, first, last), (step_after, 1 - last, 1 - first)):
                    if step and near < 0.5:
                        # The area between the pixel boundary and a line from height 0.5 at the step to 0.
                        area = length * ((0.5 - near) ** 2 - max(0.5 - far, 0) ** 2) / 2
                        pixel, other = (upper, lower) if step > 0 else (lower, upper)
                        for channel in range(source.shape[1]):
                            target[pixel, channel] += area * (source[other, channel] - target[pixel, channel])
            start = end + 1
