"""Triangle meshes for the primitives that props are built from, and for terrain."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from blender_scenes.scene import FloatArray, IntArray
from synth.environments.schema import PropPart
from synth.numerics import compute_face_normals, normalise_vectors

# (n, 3) vertices in metres and (m, 3) triangles. Faces share vertices only where shading is smooth.
type TriangleGeometry = tuple[FloatArray, IntArray]

TERRAIN_EXTENT_M = 3000.0  # from the origin to the horizon
SHORE_HALF_WIDTH_M = 1.0  # the shore meshes cover this much land and water on either side of y = 0
MIN_SMOOTH_COSINE = 0.7  # a lathe profile has a hard edge where it turns more than this
MIN_BENT_BLADE_M = 0.15  # shorter blades are a single triangle
_QUAD_TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])
_UNIT_SQUARE = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])


def build_part(part: PropPart, rng: Generator) -> TriangleGeometry:
    """Build all copies of the primitive `part` as one mesh, at the position `at_m` in prop coordinates."""
    copies = []
    for copy_index in range(part.copies):
        vertices, triangles = _SHAPE_BUILDERS[part.shape](part, rng)
        vertices = vertices @ _euler_to_axes(part.turn_deg)  # `step_*` are increments per copy
        angles_deg, offset_m = np.multiply(part.step_deg, copy_index), np.multiply(part.step_m, copy_index)
        if any(part.scatter_m):  # the maximum random offset of each copy
            vertices = vertices * rng.uniform(0.5, 1.3)
            angles_deg[2] += rng.uniform(0, 360)
            offset_m += rng.uniform(-1, 1, 3) * part.scatter_m
        copies.append((vertices @ _euler_to_axes(angles_deg) + offset_m + part.at_m, triangles))
    return merge_geometries(copies)


def merge_geometries(geometries: Iterable[TriangleGeometry]) -> TriangleGeometry:
    vertex_arrays, triangle_arrays = zip(*geometries, strict=True)
    offsets = np.cumsum([0, *map(len, vertex_arrays[:-1])])
    triangles = [indices + offset for indices, offset in zip(triangle_arrays, offsets, strict=True)]
    return np.concatenate(vertex_arrays), np.concatenate(triangles)


def triangulate_grid(grid: FloatArray, closed: bool = False) -> TriangleGeometry:
    """Triangulate (rows, columns, 3) points, without degenerate faces. `closed` wraps the columns around."""
    index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    if closed:
        index = np.column_stack([index, index[:, 0]])
    quads = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
    vertices, triangles = grid.reshape(-1, 3), quads.reshape(-1, 4)[:, _QUAD_TRIANGLES].reshape(-1, 3)
    return vertices, triangles[np.linalg.norm(compute_face_normals(vertices[triangles]), axis=1) > 1e-12]


def compute_box_uvs(geometry: TriangleGeometry) -> FloatArray:
    """Return (m, 3, 2) UVs in metres, by projecting each face along the dominant axis of its normal."""
    corners = geometry[0][geometry[1]]
    uv_axes = np.array([[1, 2], [0, 2], [0, 1]])[np.abs(compute_face_normals(corners)).argmax(axis=1)]
    return np.take_along_axis(corners, uv_axes[:, None, :], axis=2)


def _euler_to_axes(angles_deg: ArrayLike) -> FloatArray:
    """Return (..., 3, 3) matrices whose rows are the x, y and z axes after XYZ Euler rotations.

    SciPy's `Rotation` does the same, but takes 0.3 s to import.
    """
    angles = np.radians(angles_deg).T
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles), np.sin(angles)
    x = cy * cz, cy * sz, -sy
    y = sx * sy * cz - cx * sz, sx * sy * sz + cx * cz, sx * cy
    z = cx * sy * cz + sx * sz, cx * sy * sz - sx * cz, cx * cy
    return np.moveaxis(np.array([x, y, z]), (0, 1), (-2, -1))


def _headings_to_vectors(headings: FloatArray) -> FloatArray:
    return np.stack([np.cos(headings), np.sin(headings), np.zeros_like(headings)], axis=-1)


def _build_unit_circle(sides: int) -> FloatArray:
    return _headings_to_vectors(np.arange(sides) * 2 * np.pi / sides)


def _repeat_topology(vertices: FloatArray, triangles: IntArray) -> TriangleGeometry:
    """Build one mesh from (copies, n, 3) vertices, where every copy has the same `triangles`."""
    offsets = np.arange(len(vertices))[:, None, None] * vertices.shape[1]
    return vertices.reshape(-1, 3), (offsets + triangles).reshape(-1, 3)


def _build_box(part: PropPart, rng: Generator) -> TriangleGeometry:
    top = _UNIT_SQUARE + np.array([0, 0, 0.5])
    faces = np.array([np.roll(face, axis, axis=1) for axis in range(3) for face in (top, -top[::-1])])
    return _repeat_topology((faces + np.array([0, 0, 0.5])) * part.size_m, _QUAD_TRIANGLES)


def _build_tube(part: PropPart, rng: Generator) -> TriangleGeometry:
    path, circle = np.array(part.path_m), _build_unit_circle(part.sides) * part.radius_m
    tangents = normalise_vectors(np.gradient(path, axis=0))
    normals = normalise_vectors(np.cross(tangents, np.eye(3)[np.abs(tangents).max(axis=0).argmin()]))
    binormals = np.cross(tangents, normals)
    rings = path[:, None] + circle[:, :1] * normals[:, None] + circle[:, 1:2] * binormals[:, None]
    caps = [np.stack([rings[end], np.broadcast_to(path[end], circle.shape)]) for end in (0, -1)]
    return merge_geometries(triangulate_grid(grid, closed=True) for grid in (rings, *caps))


def _build_lathe(part: PropPart, rng: Generator) -> TriangleGeometry:
    profile = np.array(part.profile_m)
    rings = _build_unit_circle(part.sides) * profile[:, :1, None] + profile[:, 1:, None] * np.array([0, 0, 1])
    tangents = normalise_vectors(np.diff(profile, axis=0))
    creases = 1 + np.flatnonzero((tangents[1:] * tangents[:-1]).sum(axis=1) < MIN_SMOOTH_COSINE)
    spans = zip([0, *creases], [*creases, len(tangents)], strict=True)
    return merge_geometries(triangulate_grid(rings[first : last + 1], closed=True) for first, last in spans)


def _build_lump(part: PropPart, rng: Generator) -> TriangleGeometry:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, part.sides // 2 + 2)[:, None, None]
    sphere = _build_unit_circle(part.sides) * np.cos(latitudes) + np.sin(latitudes) * np.array([0, 0, 1])
    wave_vectors = rng.normal(size=(3, 12)) * np.geomspace(1.2, 5, 12)
    displacement = np.sin(sphere @ wave_vectors + rng.uniform(0, 2 * np.pi, 12)) @ np.geomspace(0.6, 0.15, 12)
    sphere *= np.exp(part.roughness * displacement)[..., None]
    centre = np.array([0, 0, 0.3])  # partly below the ground, so that it does not balance on a point
    return triangulate_grid((sphere / 2 + centre) * part.size_m, closed=True)


def _build_blades(part: PropPart, rng: Generator) -> TriangleGeometry:
    count, (*patch_m, max_length_m) = part.count, part.size_m
    # Density falls towards the rim, so that adjacent patches blend.
    roots = _headings_to_vectors(rng.uniform(0, 2 * np.pi, count)) * rng.beta(2, 1.6, (count, 1))
    roots = roots * [*patch_m, 0] / 2
    headings, tilt = rng.uniform(0, 2 * np.pi, count), np.radians(rng.uniform(*part.lean_deg, (count, 1)))
    lengths_m = max_length_m * rng.uniform(0.4, 1, (count, 1))
    outward = _headings_to_vectors(headings) * np.sin(tilt) * lengths_m
    upward = np.cos(tilt) * lengths_m * [0, 0, 1]
    half_width = _headings_to_vectors(headings + np.pi / 2 + rng.uniform(-1, 1, count)) * part.width_m / 2
    base, tips = [roots - half_width, roots + half_width], roots + outward + upward
    if max_length_m < MIN_BENT_BLADE_M:
        return _repeat_topology(np.stack([*base, tips], 1), _QUAD_TRIANGLES[:1])
    bends = roots + 0.4 * outward + 0.65 * upward
    vertices = np.stack([*base, bends + half_width, bends - half_width, tips], 1)
    return _repeat_topology(vertices, np.array([*_QUAD_TRIANGLES, [3, 2, 4]]))


def _build_leaves(part: PropPart, rng: Generator) -> TriangleGeometry:
    count, max_tilt_deg = part.count, 90 * part.roughness
    centres = normalise_vectors(rng.normal(size=(count, 3))) * rng.random((count, 1)) ** 0.4 / 2 + [0, 0, 0.5]
    axes = _euler_to_axes(rng.uniform(-1, 1, (count, 3)) * [max_tilt_deg, max_tilt_deg, 180])
    outline = np.array([[-0.8, 0, 0], [-0.1, -0.5, 0], [0.9, 0, 0], [-0.1, 0.5, 0]]) * part.width_m
    leaves = outline @ axes * rng.uniform(0.6, 1.3, (count, 1, 1))
    return _repeat_topology(leaves + (centres * part.size_m)[:, None], _QUAD_TRIANGLES)


_SHAPE_BUILDERS = {
    "box": _build_box,
    "sheet": lambda part, rng: (_UNIT_SQUARE * part.size_m, _QUAD_TRIANGLES),
    "tube": _build_tube,
    "lathe": _build_lathe,  # a surface of revolution
    "lump": _build_lump,  # an ellipsoid displaced by noise
    "blades": _build_blades,  # a patch of grass or straw
    "leaves": _build_leaves,
}


def build_terrain(shape: str) -> TriangleGeometry:
    """Build a flat strip 1 m wide ("band"), or a shore's land ("bank") or water ("shallows") side."""
    x = np.array([-TERRAIN_EXTENT_M, TERRAIN_EXTENT_M])
    edges: list[FloatArray | float] = [0.0, 1.0]  # minimum and maximum y
    if shape != "band":  # the shoreline meanders about y = 0, and is sampled most densely near the origin
        x = np.sinh(np.linspace(-1, 1, 601) * np.arcsinh(TERRAIN_EXTENT_M / 6)) * 6
        frequencies = np.geomspace(0.35, 9, 9)
        shoreline = np.sin(np.outer(x, frequencies) + frequencies**2) @ (0.11 / np.sqrt(frequencies))
        edges = [-SHORE_HALF_WIDTH_M, shoreline] if shape == "bank" else [shoreline, SHORE_HALF_WIDTH_M]
    return triangulate_grid(np.array([np.stack(np.broadcast_arrays(x, y, 0.0), -1) for y in edges]))
