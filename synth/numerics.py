"""Subsampling, constants and vector arithmetic that several packages share."""

from collections.abc import Sequence

import numpy as np

from blender_scenes.scene import FloatArray

SUBPIXEL_BITS = 4  # OpenCV draws at fixed-point coordinates
SQUARE_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)


def sample_evenly[T](items: Sequence[T], max_count: int) -> tuple[T, ...]:
    """Return up to `max_count` evenly spaced items, starting with the first."""
    count = min(max_count, len(items))
    return tuple(items[step * len(items) // count] for step in range(count))


def normalise_vectors(vectors: FloatArray) -> FloatArray:
    """Scale (..., 3) vectors to unit length. Zero vectors stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def compute_face_normals(corners: FloatArray) -> FloatArray:
    """Return the (m, 3) normals of (m, 3, 3) triangles. Each one's length is twice its triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def compute_triangle_areas(corners: FloatArray) -> FloatArray:
    """Return the (m,) areas of (m, 3, 3) triangles."""
    return np.linalg.norm(compute_face_normals(corners), axis=1) / 2
