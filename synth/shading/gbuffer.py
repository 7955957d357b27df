"""The G-buffer: each pixel's position, normal and UV, interpolated over the triangle in the z-buffer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, Instance, IntArray, Mesh, Scene
from synth.labels.rasteriser import Intrinsics, ZBuffer, get_kernel_arrays
from synth.numerics import normalise_vectors

NO_NORMALS = np.zeros((0, 3), np.float32)
MIN_VIEW_COSINE = 1e-3

_vertex_normals: WeakKeyDictionary[Mesh, FloatArray] = WeakKeyDictionary()  # freed with their mesh


@dataclass(frozen=True, eq=False)
class GBuffer:
    """Surface attributes of the n = height * width pixels, in row-major order. They are 0 for the sky."""

    scene: Scene
    zbuffer: ZBuffer
    normals: FloatArray  # (n, 3) unit shading normals in world space, on the side that the camera sees
    # (n, 6): world x, y and z; mesh u and v; and the pixel's footprint on the surface, in metres
    coordinates: FloatArray
    sorted_pixels: IntArray  # (n,) pixel indices, sorted by draw index, so the sky comes first
    run_ends: IntArray  # in `sorted_pixels`, the end of the sky and then of each instance

    @property
    def sky_pixels(self) -> IntArray:
        return self.sorted_pixels[: self.run_ends[0]]

    def iter_visible_instances(self) -> Iterator[tuple[Instance, IntArray]]:
        """Yield each instance that has pixels, with their indices."""
        ends = self.run_ends.tolist()
        for instance, start, end in zip(self.scene.instances, ends, ends[1:], strict=False):
            if end > start:
                yield instance, self.sorted_pixels[start:end]


def build_gbuffer(scene: Scene, zbuffer: ZBuffer) -> GBuffer:
    """`zbuffer` must hold `scene.instances`, drawn in order through `scene.camera`."""
    camera, pixel_count = scene.camera, zbuffer.draw_index.size
    normals, coordinates = np.zeros((pixel_count, 3), np.float32), np.zeros((pixel_count, 6), np.float32)
    runs = _sort_pixels(zbuffer.draw_index.ravel(), len(scene.instances))
    gbuffer = GBuffer(scene, zbuffer, normals, coordinates, *runs)
    pose = np.vstack([camera.rotation, camera.position])
    for instance, pixels in gbuffer.iter_visible_instances():
        mesh, arrays = instance.mesh, get_kernel_arrays(instance.mesh, instance.flattened_vertices)
        if mesh not in _vertex_normals:
            _vertex_normals[mesh] = (
                _compute_vertex_normals(*get_kernel_arrays(mesh)[:2]) if mesh.smooth else NO_NORMALS
            )
        surface = *arrays, _vertex_normals[mesh], np.ascontiguousarray(instance.transform, float)
        _interpolate(pixels, zbuffer.triangle_index, surface, pose, camera.intrinsics, normals, coordinates)
    return gbuffer


def compute_normal_pass(scene: Scene, zbuffer: ZBuffer) -> FloatArray:
    """Return (height, width, 3) unit shading normals in camera space, which are 0 for the sky.

    An interpolated normal that faces away from the camera is turned until it is perpendicular to the view.
    """
    gbuffer, camera = build_gbuffer(scene, zbuffer), scene.camera
    normals, views = gbuffer.normals, gbuffer.coordinates[:, :3] - camera.position.astype(np.float32)
    is_back_facing = np.einsum("ij,ij->i", normals, views) > 0
    views = normalise_vectors(views[is_back_facing])
    normals[is_back_facing] = normalise_vectors(np.cross(views, np.cross(normals[is_back_facing], views)))
    return (normals @ camera.rotation.T.astype(np.float32)).reshape(*zbuffer.draw_index.shape, 3)


@njit(cache=True)
def _sort_pixels(draw_indices: IntArray, instance_count: int) -> tuple[IntArray, IntArray]:
    """A counting sort. Return `GBuffer.sorted_pixels` and `GBuffer.run_ends`."""
    counts = np.zeros(instance_count + 1, np.int64)
    for index in draw_indices:
        counts[index + 1] += 1
    cursors, pixels = np.cumsum(counts) - counts, np.empty(len(draw_indices), np.uint32)
    for pixel, index in enumerate(draw_indices):
        pixels[cursors[index + 1]] = pixel
        cursors[index + 1] += 1
    return pixels, cursors


type Vector = tuple[float, float, float]


@njit(forceinline=True)
def _get_row(array: FloatArray, row: int) -> Vector:
    return np.float64(array[row, 0]), np.float64(array[row, 1]), np.float64(array[row, 2])


@njit(forceinline=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(forceinline=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(forceinline=True)
def _combine(a: Vector, b: Vector, c: Vector, weights: Vector) -> Vector:
    """Return the weighted sum of three vectors."""
    x, y, z = (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])
    return _dot(x, weights), _dot(y, weights), _dot(z, weights)


@njit(forceinline=True)
def _subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(cache=True, error_model="numpy")
def _compute_vertex_normals(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """Return (n, 3) unit normals: the mean of the adjacent faces, weighted by corner angle, as in Blender."""
    normals = np.zeros((len(vertices), 3), np.float32)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        edge_b = _subtract(_get_row(vertices, b), _get_row(vertices, a))
        edge_c = _subtract(_get_row(vertices, c), _get_row(vertices, a))
        normal = _cross(edge_b, edge_c)
        length = math.sqrt(_dot(normal, normal))  # Numba cannot compile an assignment expression here
        if length > 0:
            angle_a = math.atan2(length, _dot(edge_b, edge_c))
            angle_b = math.atan2(length, _dot(edge_b, _subtract(edge_b, edge_c)))
            for vertex, angle in ((a, angle_a), (b, angle_b), (c, math.pi - angle_a - angle_b)):
                for axis in range(3):
                    normals[vertex, axis] += normal[axis] * angle / length
    for vertex in range(len(normals)):
        length = math.sqrt(_dot(_get_row(normals, vertex), _get_row(normals, vertex))) + 1e-20
        for axis in range(3):
            normals[vertex, axis] /= length
    return normals


@njit(cache=True, fastmath=True, error_model="numpy")
def _interpolate(
    pixels: IntArray,
    triangle_index: IntArray,
    surface: tuple[FloatArray, IntArray, FloatArray, FloatArray, FloatArray],
    pose: FloatArray,
    intrinsics: Intrinsics,
    normals: FloatArray,
    coordinates: FloatArray,
) -> None:
    """Intersect each pixel's ray with its triangle, and write the pixel's `normals` and `coordinates`.

    `surface` is vertices, triangles, UVs, vertex normals (empty for flat shading) and the instance's
    transform. The rows of `pose` are the camera's three axes and its position.
    """
    vertices, triangles, uvs, vertex_normals, transform = surface
    focal_px, centre_x, centre_y = intrinsics
    right, down, forward, origin = _get_row(pose, 0), _get_row(pose, 1), _get_row(pose, 2), _get_row(pose, 3)
    x_axis, y_axis, z_axis = _get_row(transform.T, 0), _get_row(transform.T, 1), _get_row(transform.T, 2)
    eye = _subtract(origin, _get_row(transform.T, 3))
    # The cofactor matrix transforms normals under a non-uniform scale.
    x_normal, y_normal, z_normal = _cross(y_axis, z_axis), _cross(z_axis, x_axis), _cross(x_axis, y_axis)
    width, pixel_angle = triangle_index.shape[1], 1 / focal_px
    row, previous_triangle, a, b, c, volume = 0, -1, 0, 0, 0, 0.0
    plane_a = plane_b = plane_c = face = (0.0, 0.0, 0.0)
    for pixel in pixels:
        while pixel >= (row + 1) * width:
            row += 1
        column = pixel - row * width
        triangle = triangle_index[row, column]
        if triangle != previous_triangle:
            previous_triangle = triangle
            a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
            to_a = _subtract(_combine(x_axis, y_axis, z_axis, _get_row(vertices, a)), eye)
            to_b = _subtract(_combine(x_axis, y_axis, z_axis, _get_row(vertices, b)), eye)
            to_c = _subtract(_combine(x_axis, y_axis, z_axis, _get_row(vertices, c)), eye)
            # A barycentric weight is proportional to the ray's dot product with the opposite edge's plane.
            plane_a, plane_b, plane_c = _cross(to_b, to_c), _cross(to_c, to_a), _cross(to_a, to_b)
            face, volume = _combine(plane_a, plane_b, plane_c, (1.0, 1.0, 1.0)), _dot(plane_a, to_a)
        ray = (column + 0.5 - centre_x) * pixel_angle, (row + 0.5 - centre_y) * pixel_angle, 1.0
        direction = _combine(right, down, forward, ray)
        scale = 1 / _dot(face, direction)
        weight_b, weight_c = _dot(plane_b, direction) * scale, _dot(plane_c, direction) * scale
        weights, depth = (1 - weight_b - weight_c, weight_b, weight_c), volume * scale
        normal = face
        if len(vertex_normals):
            corners = _get_row(vertex_normals, a), _get_row(vertex_normals, b), _get_row(vertex_normals, c)
            normal = _combine(
                x_normal, y_normal, z_normal, _combine(corners[0], corners[1], corners[2], weights)
            )
            if _dot(normal, face) <= 0:  # vertex normals cancel on a folded sheet
                normal = face
        normal_scale = math.copysign(1 / math.sqrt(_dot(normal, normal)), -volume)
        for axis in range(3):
            normals[pixel, axis] = normal[axis] * normal_scale
            coordinates[pixel, axis] = origin[axis] + depth * direction[axis]
        for axis in range(2):
            corner_values = uvs[triangle, 0, axis], uvs[triangle, 1, axis], uvs[triangle, 2, axis]
            coordinates[pixel, 3 + axis] = _dot(corner_values, weights)
        # A slant stretches the footprint along one axis only, so use the geometric mean of both axes.
        length_squared = _dot(direction, direction)
        secant = min(abs(scale) * math.sqrt(length_squared * _dot(face, face)), 1 / MIN_VIEW_COSINE)
        coordinates[pixel, 5] = depth * pixel_angle * math.sqrt(length_squared * secant)
