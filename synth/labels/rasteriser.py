"""A Numba z-buffer rasteriser. Like Cycles' object index pass, it samples each pixel at its centre."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from blender_scenes.scene import FAR_CLIP_M, NEAR_CLIP_M, FloatArray, Instance, IntArray, Mesh, PinholeCamera
from synth.camera.projection import CameraView

NO_CUTOUT = np.ones((0, 0), np.bool_)
NO_UVS = np.zeros((0, 3, 2), np.float32)
TRUNCATION_BUFFER_PX = 48  # side of the buffer in which `compute_box_labels` estimates a mesh's full area

type RayBounds = tuple[float, float, float, float]  # min x, min y, max x, max y, as (x / z, y / z)
type Intrinsics = tuple[float, float, float]  # focal length, principal point x, principal point y, in pixels
type Buffers = tuple[FloatArray, IntArray, IntArray, IntArray, IntArray]  # see `ZBuffer.buffers`
type MeshArrays = tuple[FloatArray, IntArray, FloatArray, np.ndarray]  # vertices, triangles, UVs, cutout
type PixelBounds = tuple[int, int, int, int]  # left, top, right, bottom
type BoxAndArea = tuple[int, int, int, int, int]  # left, top, width, height, pixel count


class ZBuffer:
    """(height, width) buffers with the nearest surface's instance index, triangle index and 1 / depth.

    `inverse_depth` is 0 for the sky. `amodal_index` holds the last instance drawn over each pixel, with no
    depth test, so it gives an instance's amodal mask immediately after `draw_instance`. `draw_index` numbers
    all instances, props included, in the order in which they were drawn, and is -1 for the sky.
    """

    def __init__(self, camera: PinholeCamera) -> None:
        self.camera, self._draw_count, shape = camera, 0, (camera.height, camera.width)
        self.inverse_depth: FloatArray = np.zeros(shape, np.float32)
        self.instance_index: IntArray = np.zeros(shape, np.int16)
        self.amodal_index: IntArray = np.zeros(shape, np.int16)
        self.triangle_index: IntArray = np.full(shape, -1, np.int32)
        self.draw_index: IntArray = np.full(shape, -1, np.int32)

    @property
    def buffers(self) -> Buffers:
        """The buffers in the order that the kernels expect."""
        labels = self.instance_index, self.amodal_index
        return self.inverse_depth, *labels, self.triangle_index, self.draw_index

    def subsample(self, stride: int) -> "ZBuffer":
        """Return the pixels of `select_grid`, with a camera whose pixel centres are exactly theirs."""
        layers = [select_grid(layer, stride) for layer in self.buffers]
        (height, width), (focal_px, *principal_point) = layers[0].shape, self.camera.intrinsics
        x, y = ((value - stride // 2 - 0.5) / stride + 0.5 for value in principal_point)
        shift_px = x - width / 2, y - height / 2
        result = ZBuffer(
            replace(self.camera, width=width, height=height, focal_px=focal_px / stride, shift_px=shift_px)
        )
        for target, layer in zip(result.buffers, layers, strict=True):
            target[:] = layer
        return result

    def draw_instance(self, instance: Instance) -> RayBounds:
        """Rasterise `instance` and return its bounds, which are infinite if it extends behind the camera."""
        camera, mesh = self.camera, instance.mesh
        to_camera = camera.rotation @ instance.transform[:3]
        to_camera[:, 3] -= camera.rotation @ camera.position
        cutout = NO_CUTOUT if mesh.material.cutout is None else mesh.material.cutout
        arrays = *get_kernel_arrays(mesh, instance.flattened_vertices), _as_kernel_array(cutout, np.bool_)
        indices = instance.index, self._draw_count
        self._draw_count += 1
        return rasterise_mesh(arrays, to_camera, camera.intrinsics, indices, self.buffers)


def select_grid(image: np.ndarray, stride: int) -> np.ndarray:
    """Return every `stride`-th pixel of every `stride`-th row, starting at `stride // 2`."""
    return image[stride // 2 :: stride, stride // 2 :: stride]


def rasterise_instances(instances: Iterable[Instance], camera: PinholeCamera) -> ZBuffer:
    zbuffer = ZBuffer(camera)
    for instance in instances:
        zbuffer.draw_instance(instance)
    return zbuffer


def compute_box_labels(
    meshes: Sequence[tuple[FloatArray, IntArray]], transforms: FloatArray, props: ZBuffer, view: CameraView
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Compute boxes, visibility and truncation without masks: a fast path for a distortion-free lens.

    `meshes` are (vertices, triangles), and `transforms` their (n, 4, 4) mesh-to-world matrices. Yields the
    index in `meshes` and the `Annotation` fields of each mesh that projects into the image.
    """
    lens, buffers = view.lens, deepcopy(props.buffers)
    intrinsics = float(lens.focal_px), lens.width / 2, lens.height / 2
    to_camera = view.rotation @ transforms[:, :3]
    to_camera[:, :, 3] -= view.rotation @ view.position
    amodal_results = [
        _rasterise_and_measure((*mesh, NO_UVS, NO_CUTOUT), matrix, intrinsics, index, buffers)
        for index, (mesh, matrix) in enumerate(zip(meshes, to_camera, strict=True), 1)
    ]
    for mesh_index, (window, (*amodal_box, amodal_area), truncation) in enumerate(amodal_results):
        if amodal_area:
            *box, area = _measure_mask(buffers[1], mesh_index + 1, window)
            boxes = {"bbox": tuple(box), "amodal_bbox": tuple(amodal_box), "area": area}
            fractions = {"visibility": round(area / amodal_area, 4), "truncation": round(truncation, 4)}
            yield mesh_index, boxes | fractions


def get_kernel_arrays(
    mesh: Mesh, vertices: FloatArray | None = None
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return `vertices` (by default the mesh's), triangles and UVs with the types that the kernels expect."""
    vertices = _as_kernel_array(mesh.vertices if vertices is None else vertices, np.float32)
    return vertices, _as_kernel_array(mesh.triangles, np.int32), _as_kernel_array(mesh.uvs, np.float32)


def _as_kernel_array(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return a contiguous read-only view, since Numba recompiles for each memory layout and mutability."""
    array = np.ascontiguousarray(array, dtype).view()
    array.flags.writeable = False
    return array


@njit(cache=True, nogil=True, error_model="numpy")
def rasterise_mesh(
    mesh: MeshArrays,
    to_camera: FloatArray,
    intrinsics: Intrinsics,
    indices: tuple[int, int],
    buffers: Buffers,
) -> RayBounds:
    """Draw a mesh with its instance and draw `indices`. `to_camera` is its (3, 4) mesh-to-camera matrix."""
    index, draw = indices
    vertices, triangles, uvs, cutout = mesh
    focal_px, centre_x, centre_y = intrinsics
    inverse_depths, instance_index, amodal_index, triangle_index, draw_index = buffers
    height, width = instance_index.shape
    points, spans, bounds = _project_vertices(vertices, to_camera, intrinsics, width, height)
    for triangle in range(len(triangles)):
        # Unsigned indices spare Numba's check for negative ones.
        a, b, c = (
            np.uint32(triangles[triangle, 0]),
            np.uint32(triangles[triangle, 1]),
            np.uint32(triangles[triangle, 2]),
        )
        left, right = min(spans[a, 0], spans[b, 0], spans[c, 0]), max(spans[a, 1], spans[b, 1], spans[c, 1])
        top, bottom = min(spans[a, 2], spans[b, 2], spans[c, 2]), max(spans[a, 3], spans[b, 3], spans[c, 3])
        if left > right or top > bottom or max(points[a, 2], points[b, 2], points[c, 2]) < NEAR_CLIP_M:
            continue
        # Homogeneous rasterisation: barycentric weight / depth is linear in the ray, so nothing is clipped.
        ax, ay, az = _cross_vertices(points, b, c)
        determinant = ax * points[a, 0] + ay * points[a, 1] + az * points[a, 2]
        if determinant == 0:
            continue
        bx, by, bz = _cross_vertices(points, c, a)
        cx, cy, cz = _cross_vertices(points, a, b)
        scale = 1 / determinant
        step_a, step_b, step_c = ax * scale / focal_px, bx * scale / focal_px, cx * scale / focal_px
        ray_x = (0.5 - centre_x) / focal_px
        for row in range(top, bottom + 1):
            ray_y = (row + 0.5 - centre_y) / focal_px
            start_a = (ax * ray_x + ay * ray_y + az) * scale
            start_b = (bx * ray_x + by * ray_y + bz) * scale
            start_c = (cx * ray_x + cy * ray_y + cz) * scale
            first, last = _clip_span(float(left), float(right), start_a, step_a)
            first, last = _clip_span(first, last, start_b, step_b)
            first, last = _clip_span(first, last, start_c, step_c)
            if first > last:
                continue
            start, step = start_a + start_b + start_c, step_a + step_b + step_c
            for column in range(math.ceil(first), math.floor(last) + 1):
                inverse_depth = start + step * column
                if not 1 / FAR_CLIP_M <= inverse_depth <= 1 / NEAR_CLIP_M:
                    continue
                if cutout.size:
                    weight_b = (start_b + step_b * column) / inverse_depth
                    weight_c = (start_c + step_c * column) / inverse_depth
                    if not _is_opaque(cutout, uvs[triangle], weight_b, weight_c):
                        continue
                pixel = np.uint32(row), np.uint32(column)
                amodal_index[pixel] = index
                if inverse_depth > inverse_depths[pixel]:
                    inverse_depths[pixel], instance_index[pixel] = inverse_depth, index
                    triangle_index[pixel], draw_index[pixel] = triangle, draw
    return bounds


@njit(cache=True, error_model="numpy")
def _project_vertices(
    vertices: FloatArray, to_camera: FloatArray, intrinsics: Intrinsics, width: int, height: int
) -> tuple[FloatArray, IntArray, RayBounds]:
    """Return the (n, 3) camera-space vertices, their (n, 4) spans, and the mesh's bounds.

    A span holds the first pixel column after the vertex, the last column before it, then the same for rows.
    """
    focal_px, centre_x, centre_y = intrinsics
    points = np.empty((len(vertices), 3))
    spans = np.empty((len(vertices), 4), np.int32)
    min_x = min_y = np.inf
    max_x = max_y = -np.inf
    is_behind_camera = False
    for vertex in range(len(vertices)):
        x, y, z = vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2]
        for axis in range(3):
            rotated = to_camera[axis, 0] * x + to_camera[axis, 1] * y + to_camera[axis, 2] * z
            points[vertex, axis] = rotated + to_camera[axis, 3]
        if points[vertex, 2] < NEAR_CLIP_M:
            is_behind_camera = True
            spans[vertex, 0], spans[vertex, 1] = 0, width - 1
            spans[vertex, 2], spans[vertex, 3] = 0, height - 1
            continue
        ray_x, ray_y = points[vertex, 0] / points[vertex, 2], points[vertex, 1] / points[vertex, 2]
        min_x, max_x = min(min_x, ray_x), max(max_x, ray_x)
        min_y, max_y = min(min_y, ray_y), max(max_y, ray_y)
        column, row = ray_x * focal_px + centre_x - 0.5, ray_y * focal_px + centre_y - 0.5
        spans[vertex, 0] = math.ceil(min(max(column, 0), width))
        spans[vertex, 1] = math.floor(min(max(column, -1), width - 1))
        spans[vertex, 2] = math.ceil(min(max(row, 0), height))
        spans[vertex, 3] = math.floor(min(max(row, -1), height - 1))
    if is_behind_camera:
        return points, spans, (-np.inf, -np.inf, np.inf, np.inf)
    return points, spans, (min_x, min_y, max_x, max_y)


@njit(inline="always")
def _cross_vertices(points: FloatArray, first: np.uint32, second: np.uint32) -> tuple[float, float, float]:
    ax, ay, az = points[first, 0], points[first, 1], points[first, 2]
    bx, by, bz = points[second, 0], points[second, 1], points[second, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


@njit(inline="always")
def _clip_span(first: float, last: float, start: float, step: float) -> tuple[float, float]:
    """Clip the column range to where the edge function `start + step * column` is not negative."""
    epsilon = 1e-7  # so that a pixel exactly on a shared edge does not fall between two triangles
    if step > 0:
        return max(first, -start / step - epsilon), last
    if step < 0:
        return first, min(last, -start / step + epsilon)
    return (first, last) if start >= -1e-12 else (np.inf, last)


@njit(inline="always")
def _is_opaque(cutout: np.ndarray, corner_uvs: FloatArray, weight_b: float, weight_c: float) -> bool:
    weight_a = 1 - weight_b - weight_c
    u = weight_a * corner_uvs[0, 0] + weight_b * corner_uvs[1, 0] + weight_c * corner_uvs[2, 0]
    v = weight_a * corner_uvs[0, 1] + weight_b * corner_uvs[1, 1] + weight_c * corner_uvs[2, 1]
    rows, columns = cutout.shape
    return cutout[math.floor(v * rows) % rows, math.floor(u * columns) % columns]


@njit(cache=True)
def _rasterise_and_measure(
    mesh: MeshArrays, to_camera: FloatArray, intrinsics: Intrinsics, index: int, buffers: Buffers
) -> tuple[PixelBounds, BoxAndArea, float]:
    """Draw a mesh. Return a window that contains it, its amodal box and area, and its truncation."""
    focal_px, centre_x, centre_y = intrinsics
    bounds = rasterise_mesh(mesh, to_camera, intrinsics, (index, 0), buffers)
    left, right = max(bounds[0] * focal_px + centre_x, -1e4), min(bounds[2] * focal_px + centre_x, 1e4)
    top, bottom = max(bounds[1] * focal_px + centre_y, -1e4), min(bounds[3] * focal_px + centre_y, 1e4)
    window = (int(left), int(top), int(right) + 1, int(bottom) + 1)
    amodal = _measure_mask(buffers[2], index, window)
    amodal_area = amodal[4]
    if not amodal_area or (min(left, top) >= 0 and right <= 2 * centre_x and bottom <= 2 * centre_y):
        return window, amodal, 0.0
    side = TRUNCATION_BUFFER_PX
    shape, zoom = (side, side), side / max(right - left, bottom - top)
    coverage, unused = np.zeros(shape, np.int16), np.zeros(shape, np.int32)
    crop_buffers = np.zeros(shape, np.float32), np.zeros(shape, np.int16), coverage, unused, unused
    crop_intrinsics = focal_px * zoom, (centre_x - left) * zoom, (centre_y - top) * zoom
    rasterise_mesh(mesh, to_camera, crop_intrinsics, (index, 0), crop_buffers)
    full_area = _measure_mask(coverage, index, (0, 0, side, side))[4] / zoom**2
    return window, amodal, 1 - amodal_area / max(full_area, amodal_area)


@njit(cache=True)
def _measure_mask(layer: IntArray, index: int, window: PixelBounds) -> BoxAndArea:
    """Return the bounding box and count of the pixels in `window` that equal `index`."""
    (top, left), right, bottom, area = layer.shape, 0, 0, 0
    for row in range(max(window[1], 0), min(window[3], layer.shape[0])):
        for column in range(max(window[0], 0), min(window[2], layer.shape[1])):
            if layer[row, column] == index:
                left, top = min(left, column), min(top, row)
                right, bottom, area = max(right, column + 1), row + 1, area + 1
    return (left, top, right - left, bottom - top, area) if area else (0, 0, 0, 0, 0)
