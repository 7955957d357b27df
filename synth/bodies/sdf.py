"""A body as a signed distance field (SDF) of smoothly blended capsules, meshed by marching cubes."""

from collections.abc import Iterable

import numpy as np

from blender_scenes.scene import FloatArray, IntArray
from synth.bodies.anatomy import Capsule, SdfPrimitive, list_sides
from synth.bodies.rest_mesh import compact_vertices
from synth.bodies.skeleton import mirror_points
from synth.numerics import normalise_vectors

CELLS_PER_RADIUS = 3.2
RELAXATION_ITERATIONS = 3
GRADIENT_STEP_M = 1e-3


class BodySdf:
    """The signed distance to an animal's skin, in metres and negative inside. Points are (n, 3)."""

    def __init__(self, primitives: Iterable[SdfPrimitive]) -> None:
        self._primitives = list_sides(primitives)
        self.solids = [(primitive, sign) for primitive, sign in self._primitives if not primitive.carve]

    def compute_solid_distances(self, points: FloatArray) -> FloatArray:
        """Return the (solids, n) distances to `solids`: the primitives that are added, not subtracted."""
        distances = [compute_capsule_sdf(solid, mirror_points(points, sign).T) for solid, sign in self.solids]
        return np.array(distances)

    def compute_distance(self, points: FloatArray) -> FloatArray:
        union = np.full(len(points), np.inf)
        points_by_side = {sign: mirror_points(points, sign).T.copy() for sign in (1, -1)}
        for primitive, sign in self._primitives:
            distance = compute_capsule_sdf(primitive, points_by_side[sign])
            if primitive.carve:  # CSG subtraction; `blend_m` is the smoothing radius
                union = -_smooth_min(-union, distance, primitive.blend_m)
            else:
                union = _smooth_min(union, distance, primitive.blend_m)
        return union

    def project_to_surface(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the nearest surface points and the outward normals there, by Newton iteration."""
        stencil = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * GRADIENT_STEP_M
        for _ in range(3):
            samples = (stencil[:, None] + points).reshape(-1, 3)
            distances = self.compute_distance(samples).reshape(len(stencil), -1)
            gradients = (distances[1:4] - distances[4:]).T / (2 * GRADIENT_STEP_M)
            normals = normalise_vectors(gradients)
            points = points - normals * (distances[0] / np.linalg.norm(gradients, axis=1).clip(0.5))[:, None]
        return points, normals

    def extract_mesh(self, cell_m: float) -> tuple[FloatArray, IntArray]:
        """Return the (n, 3) vertices and (m, 3) triangles of the surface."""
        from skimage.measure import marching_cubes  # slow to import, and not needed with a warm cache

        axes = [self._build_grid_axis(axis, cell_m) for axis in range(3)]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        field = self.compute_distance(grid.reshape(-1, 3)).reshape(grid.shape[:3])
        grid_positions, triangles, _, _ = marching_cubes(field, 0, allow_degenerate=False)
        used_indices, triangles = compact_vertices(triangles)
        columns = zip(grid_positions[used_indices].T, axes, strict=True)
        vertices = np.column_stack([np.interp(column, range(len(axis)), axis) for column, axis in columns])
        for _ in range(RELAXATION_ITERATIONS):  # marching cubes leaves sliver triangles, which shade badly
            vertices, _ = self.project_to_surface(smooth_vertex_values(vertices, triangles))
        return vertices, triangles

    def _build_grid_axis(self, axis: int, cell_m: float) -> FloatArray:
        """Return grid coordinates that are denser at thin primitives, so a head is as round as a trunk."""
        lows, highs = np.array([solid.compute_bounds(axis, sign) for solid, sign in self.solids]).T
        radii = np.array([max(solid.radius_m) for solid, _ in self.solids])
        spacings = np.clip(radii / CELLS_PER_RADIUS, cell_m / 2, cell_m)
        coordinates = [lows.min() - 2 * cell_m]
        while (last := coordinates[-1]) < highs.max() + 2 * cell_m:
            coordinates.append(last + spacings[(lows <= last) & (last <= highs)].min(initial=cell_m))
        return np.array(coordinates)


def compute_capsule_sdf(capsule: Capsule, points: FloatArray) -> FloatArray:
    """Return the approximate signed distance of (3, n) points to the capsule."""
    scale = np.array(capsule.squash, points.dtype)  # `squash` scales the radius along x, y and z
    start = np.array(capsule.at, points.dtype)  # `at` and `to` are the ends of its axis
    axis = (np.array(capsule.to or capsule.at, points.dtype) - start) / scale
    offsets = (points - start[:, None]) / scale[:, None]
    along = np.clip(axis @ offsets / max(float(axis @ axis), 1e-12), 0, 1)
    offsets -= axis[:, None] * along
    start_radius, end_radius = capsule.radius_m
    distances = np.sqrt(np.square(offsets).sum(0)) - start_radius - (end_radius - start_radius) * along
    return distances * min(capsule.squash)


def smooth_vertex_values(values: FloatArray, triangles: IntArray) -> FloatArray:
    """Replace each row of the (vertices, k) `values` with its mean over the adjacent triangles."""
    corners, means = triangles.ravel(), values[triangles].mean(1).repeat(3, axis=0)
    sums = np.column_stack([np.bincount(corners, column, len(values)) for column in means.T])
    return sums / np.bincount(corners, minlength=len(values))[:, None]


def _smooth_min(first: FloatArray, second: FloatArray, blend_m: float) -> FloatArray:
    overlap = np.maximum(blend_m - np.abs(first - second), 0)
    return np.minimum(first, second) - overlap**2 / (4 * blend_m)
