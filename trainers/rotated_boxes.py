"""The geometry of oriented boxes, each given as (4, 2) consecutive corners in pixels."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

type Corners = NDArray[np.float64]  # (..., 4, 2)

UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float64)
NMS_BLOCK_SIZE = 128  # boxes per step, which bounds the memory


def compute_corners(xywhr: NDArray[np.floating]) -> Corners:
    """Convert (N, 5) centres, sizes and clockwise angles in radians. The corners are clockwise."""
    cos, sin = np.cos(xywhr[:, 4]), np.sin(xywhr[:, 4])
    rotations = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return np.asarray(xywhr[:, None, :2] + (UNIT_SQUARE - 0.5) * xywhr[:, None, 2:4] @ rotations)


def compute_bounds(corners: Corners) -> NDArray[np.float64]:
    """Return the axis-aligned bounds as (..., 4) left, top, right, bottom."""
    return np.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)


def fit_rectangle(points: ArrayLike) -> Corners:
    """Return the minimum-area rectangle around (P, 2) `points`."""
    return np.asarray(cv2.boxPoints(cv2.minAreaRect(np.asarray(points, np.float32))), np.float64)


def clip_rectangle(corners: Corners, size: ArrayLike) -> Corners:
    """Return the minimum-area rectangle around the part within an image of `size`, of size 0 if none is."""
    polygons = corners.astype(np.float32), (UNIT_SQUARE * np.asarray(size)).astype(np.float32)
    area, points = cv2.intersectConvexConvex(*polygons)
    return fit_rectangle(points) if area > 0 else np.zeros((4, 2))


def rotated_iou(rows: Corners, columns: Corners, crowd: ArrayLike = False) -> NDArray[np.float64]:
    """Return the exact (N, M) IoU of N parallelograms `rows` and M quadrilaterals `columns`.

    Where the (M,) flag `crowd` is set, the intersection is divided by the area of the row instead.
    """
    row_bounds, column_bounds = compute_bounds(rows)[:, None], compute_bounds(columns)
    row_areas, column_areas = _compute_areas(rows)[:, None], _compute_areas(columns)
    is_near = (row_bounds[..., :2] < column_bounds[:, 2:]) & (row_bounds[..., 2:] > column_bounds[:, :2])
    row_indices, column_indices = np.nonzero(is_near.all(axis=2) & (row_areas > 1e-6))
    origins = rows[row_indices, :1]
    polygons = (columns[column_indices] - origins) @ np.linalg.inv(rows[row_indices, 1::2] - origins)
    intersections = np.zeros(is_near.shape[:2])
    intersections[row_indices, column_indices] = _compute_areas(_clip_to_unit_square(polygons))
    intersections *= row_areas
    unions = np.where(np.asarray(crowd, bool), row_areas, row_areas + column_areas - intersections)
    return intersections / np.maximum(unions, 1e-6)


def suppress_by_prob_iou(corners: Corners, max_iou: float, cap: int | None) -> NDArray[np.intp]:
    """Return the indices that survive Ultralytics' NMS for oriented boxes, given by descending score.

    This is Fast NMS, in which a suppressed box also suppresses others. ProbIoU is one minus the Hellinger
    distance between the Gaussians that have the boxes' means and covariances.
    """
    sides = corners[:, [1, 3]] - corners[:, :1]
    covariances = (sides.transpose(0, 2, 1) @ sides / 12).reshape(-1, 4)
    moments = np.vstack([corners.mean(axis=1).T, covariances[:, [0, 1, 3]].T])  # x, y, xx, xy, yy
    spreads = np.sqrt((moments[2] * moments[4] - moments[3] ** 2).clip(0))
    selected: list[int] = []
    for start in range(0, len(corners), NMS_BLOCK_SIZE):
        stop = start + NMS_BLOCK_SIZE
        dx, dy = moments[:2, start:stop, None] - moments[:2, None, :stop]
        xx, xy, yy = moments[2:, start:stop, None] + moments[2:, None, :stop]
        determinants = (xx * yy - xy**2).clip(1e-7)
        distances = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinants / 4
        coefficients = np.exp(-distances) * np.sqrt(
            4 * spreads[start:stop, None] * spreads[:stop] / determinants
        )
        overlaps = np.tril(coefficients > 1 - (1 - max_iou) ** 2, start - 1)  # of a better box
        selected += (start + np.flatnonzero(~overlaps.any(axis=1))).tolist()
        if cap is not None and len(selected) >= cap:
            break
    return np.array(selected[:cap], np.intp)


def _clip_to_unit_square(polygons: Corners) -> NDArray[np.float64]:
    """Split each edge where it crosses the line of a side, and clamp all points to the square.

    The result can run back along a side, which adds no area. Unlike a search for intersections, this has no
    special cases for coincident edges.
    """
    edges = np.roll(polygons, -1, axis=1) - polygons
    distances = np.concatenate([-polygons, 1 - polygons], axis=2)
    crossings = distances / np.tile(np.where(edges == 0, np.inf, edges), 2)
    fractions = np.sort(np.concatenate([np.zeros_like(edges[..., :1]), crossings.clip(0, 1)], axis=2))
    points = polygons[:, :, None] + fractions[..., None] * edges[:, :, None]
    return np.asarray(points.clip(0, 1).reshape(len(polygons), 4 * 5, 2))


def _compute_areas(polygons: NDArray[np.float64]) -> NDArray[np.float64]:
    x, y = polygons[..., 0], polygons[..., 1]
    return np.asarray(np.abs((x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1)).sum(axis=-1)) / 2)
