"""Finds the lane: the strip of floor that animals walk along, with both ends outside the camera's view.

Horizontal points and directions are complex numbers, x + iy, in metres. `zbuffer` contains only the props.
"""

import cmath
import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from blender_scenes.scene import NEAR_CLIP_M, FloatArray
from synth.camera.projection import CameraView
from synth.environments.layout import EnvironmentLayout
from synth.labels.rasteriser import ZBuffer
from synth.sampling.camera_pose import Viewpoint, points_in_rectangle
from synth.sampling.scene_sampler import BOUNDARY_HEIGHT_M, BackdropSampler, CameraPlacementError

WALL_EXTENT_M = 1e4
STEPS_PER_BODY_LENGTH, MAX_BODY_LENGTHS = 4, 30  # of the search for each end of a lane
MIN_HIDDEN_STEPS = 6  # at each end; enough for a whole body, including its neck
HEIGHT_MARGIN = 1.4  # times the standing height, for raised heads and wings
CANDIDATE_WIDTHS = (3.5, 2.4, 1.4)  # in body widths; the widest that fits is used
CANDIDATE_OFFSETS = (0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2, 3, -3)  # from the look-at point, in body lengths
CANDIDATE_ANGLES_DEG = (0, 20, -20, 40, -40, 90)  # from the image's x axis
MAX_CENTRE_OFFSETS = (0.25, 0.45)  # of the lane's origin from the image centre, in image widths and heights


@dataclass(frozen=True, eq=False)
class Lane:
    """Lane coordinates start at `origin`, on the counting line, and their real axis is `direction`."""

    origin: complex
    direction: complex
    walls: FloatArray  # (2, m) distances along the lane, and its half width at each
    start_m: float = 0.0
    end_m: float = 0.0
    hidden_m: float = 0.0  # the length of lane at each end that is out of view

    def transform_to_world(self, points: np.ndarray) -> np.ndarray:
        return self.origin + self.direction * points

    def compute_half_width_m(self, along_m: float) -> float:
        distances, half_widths = self._wall_lists
        index = bisect(distances, along_m)
        fraction = (along_m - distances[index - 1]) / (distances[index] - distances[index - 1])
        return half_widths[index - 1] + fraction * (half_widths[index] - half_widths[index - 1])

    @cached_property
    def _wall_lists(self) -> list[list[float]]:
        return self.walls.tolist()


@dataclass(frozen=True, eq=False)
class LaneFinder:
    viewpoint: Viewpoint
    zbuffer: ZBuffer
    length_m: float  # of the largest body, as are its width and height
    width_m: float
    height_m: float
    inbound: bool  # whether the lane's direction is right or down in the image

    def crop_environment_lane(self, widths_m: Sequence[tuple[float, float]]) -> Lane:
        """Return the section of an environment's `lane_m`, as (x, width) pairs, that covers the view."""
        sign = self._get_travel_sign(np.zeros(3), 1)
        widths_m = sorted((sign * x, width_m) for x, width_m in widths_m)
        lane = self._extend_beyond_view(Lane(0j, complex(sign), _build_walls(widths_m)))
        if lane is None or lane.start_m < widths_m[0][0] or lane.end_m > widths_m[-1][0]:
            raise CameraPlacementError(
                "an end of the place's lane is visible, so animals would appear inside the image. "
                "Tilt the camera further down, use a longer lens, or lengthen `lane_m`"
            )
        return lane

    def find_free_lane(self, layout: EnvironmentLayout) -> Lane:
        """Return a straight lane near the camera's look-at point that no obstacle blocks."""
        obstacles = list_walking_obstacles(layout, self.viewpoint, self.height_m)
        for candidate in self._iter_candidates():
            is_origin_free = _is_unobstructed(candidate, layout, obstacles, 2 * self.length_m)  # a fast test
            if is_origin_free and (lane := self._extend_if_unobstructed(candidate, layout, obstacles)):
                return lane
        raise CameraPlacementError(
            "no straight, unobstructed lane crosses the image with both ends hidden. "
            "Use a longer lens, tilt the camera further down, set `lane_m` in the place file, "
            "or set video.route: pen"
        )

    def find_backdrop_lane(self, layout: EnvironmentLayout, backdrop: BackdropSampler) -> Lane:
        """Return a straight lane that avoids the clutter, and whose visible part is on the photo's floor."""
        clutter = layout.obstacles[layout.obstacles[:, 5] > -BOUNDARY_HEIGHT_M]
        unbounded = replace(layout, room_bounds=(-math.inf, -math.inf, math.inf, math.inf))
        along_m = np.linspace(-1, 1, 241)[:, None] * MAX_BODY_LENGTHS * self.length_m
        _, axes = np.linalg.eigh(np.cov(backdrop.floor_points.T, bias=True))
        for candidate in self._iter_candidates(complex(*axes[:, -1])):  # the floor's principal axis
            floor = candidate.transform_to_world(along_m + 1j * np.linspace(-1, 1, 3) * candidate.walls[1, 0])
            is_usable = backdrop.is_floor_or_hidden(np.stack([floor.real, floor.imag, 0 * floor.real], -1))
            if is_usable.all() and (lane := self._extend_if_unobstructed(candidate, unbounded, clutter)):
                return lane
        raise CameraPlacementError(
            "no straight lane on backdrop.floor crosses the photo from edge to edge. "
            "Extend backdrop.floor to two edges, lower backdrop.clutter, or set video.route: pen"
        )

    def _extend_if_unobstructed(
        self, candidate: Lane, layout: EnvironmentLayout, obstacles: FloatArray
    ) -> Lane | None:
        lane = self._extend_beyond_view(candidate)
        return lane if lane and _is_unobstructed(lane, layout, obstacles, self.length_m) else None

    def _iter_candidates(self, *preferred_directions: complex) -> Iterator[Lane]:
        view, lens = self.viewpoint.view, self.viewpoint.view.lens
        right = cmath.exp(1j * math.atan2(view.rotation[0, 1], view.rotation[0, 0]))
        directions = [right * cmath.exp(1j * math.radians(angle)) for angle in CANDIDATE_ANGLES_DEG]
        # Props are aligned with the world axes, so those are tried early.
        directions[1:1] = sorted((1 + 0j, 1j), key=lambda axis: abs((axis / right).imag))
        directions[:0] = preferred_directions
        for relative_width, offset, direction in product(CANDIDATE_WIDTHS, CANDIDATE_OFFSETS, directions):
            origin = complex(*self.viewpoint.look_at[:2]) + 1j * direction * offset * self.length_m
            point = np.array([origin.real, origin.imag, 0])
            foot_and_head = view.world_to_camera(np.array([point, (*point[:2], self.height_m)]))
            limits = foot_and_head[:, 2:] * (lens.width, lens.height) * MAX_CENTRE_OFFSETS
            if (np.abs(foot_and_head[:, :2]) * lens.focal_px < limits).all():
                travel = direction if self._get_travel_sign(point, direction) > 0 else -direction
                yield Lane(origin, travel, _build_walls([(0, relative_width * self.width_m)]))

    def _get_travel_sign(self, point: FloatArray, direction: complex) -> int:
        """Return 1 if animals at `point` walk along `direction`, and -1 if they walk against it."""
        is_direction_inbound = is_inbound(project_direction(self.viewpoint.view, point, direction))
        return 1 if is_direction_inbound == self.inbound else -1

    def _extend_beyond_view(self, lane: Lane) -> Lane | None:
        """Return `lane` with both ends hidden, or None if its origin is hidden or an end cannot be."""
        step_m, ends_m = self.length_m / STEPS_PER_BODY_LENGTH, []
        heights_m = np.linspace(0.1, HEIGHT_MARGIN, 5) * self.height_m
        for sign in (-1, 1):
            along_m = sign * step_m * np.arange(STEPS_PER_BODY_LENGTH * MAX_BODY_LENGTHS)
            across_m = np.interp(along_m, *lane.walls)[:, None] * np.linspace(-1, 1, 9)
            floor_points = lane.transform_to_world(along_m[:, None] + 1j * across_m)[..., None]
            points = np.stack(np.broadcast_arrays(floor_points.real, floor_points.imag, heights_m), -1)
            is_visible = compute_visibility(points, self.viewpoint.view, self.zbuffer).any((1, 2))
            if not is_visible[:STEPS_PER_BODY_LENGTH].any() or is_visible[-MIN_HIDDEN_STEPS:].any():
                return None
            first_hidden = np.flatnonzero(is_visible).max() + 1
            ends_m.append(float(sign * step_m * (first_hidden + MIN_HIDDEN_STEPS / 2)))
        return replace(
            lane, start_m=ends_m[0], end_m=ends_m[1], hidden_m=float(step_m * MIN_HIDDEN_STEPS / 2)
        )


def list_walking_obstacles(layout: EnvironmentLayout, viewpoint: Viewpoint, height_m: float) -> FloatArray:
    """Return the props, water and camera below `height_m`, as x1, y1, x2, y2, radius, min z, max z."""
    obstacles = np.vstack([layout.obstacles, viewpoint.camera_slab])
    if layout.water_bounds:
        min_x, min_y, max_x, max_y = layout.water_bounds
        water = min_x, (min_y + max_y) / 2, max_x, (min_y + max_y) / 2, (max_y - min_y) / 2, 0, 1
        obstacles = np.vstack([obstacles, water])
    return obstacles[obstacles[:, 5] < height_m]


def project_direction(view: CameraView, point: FloatArray, direction: complex) -> complex:
    """Project a horizontal `direction` at `point` into the image: real is right, imaginary is down."""
    segment = view.world_to_camera(point + 0.01 * np.array([(0, 0, 0), (direction.real, direction.imag, 0)]))
    return complex(*np.diff(segment[:, :2] / segment[:, 2:], axis=0)[0])


def is_inbound(image_direction: complex) -> bool:
    """Return whether the dominant component points right or down, which is counted as `in`."""
    x, y = image_direction.real, image_direction.imag
    return (x if abs(x) > abs(y) else y) > 0


def compute_visibility(points: FloatArray, view: CameraView, zbuffer: ZBuffer | None = None) -> np.ndarray:
    """Return a mask of the (..., 3) world points that are inside the image and not behind a prop."""
    camera_points, canvas_size = view.world_to_camera(points), np.array(view.lens.canvas_size)
    depth = np.maximum(camera_points[..., 2], NEAR_CLIP_M)
    pixels = camera_points[..., :2] / depth[..., None] * view.lens.focal_px + canvas_size / 2
    columns, rows = np.moveaxis(pixels.clip(0, canvas_size - 1).astype(int), -1, 0)
    is_inside = (camera_points[..., 2] > NEAR_CLIP_M) & ((pixels >= 0) & (pixels < canvas_size)).all(-1)
    return is_inside & (zbuffer.inverse_depth[rows, columns] * depth < 1) if zbuffer else is_inside


def _build_walls(widths_m: Sequence[tuple[float, float]]) -> FloatArray:
    padded = [(-WALL_EXTENT_M, widths_m[0][1]), *widths_m, (WALL_EXTENT_M, widths_m[-1][1])]
    return np.ascontiguousarray((np.array(padded) * (1, 0.5)).T)


def _is_unobstructed(lane: Lane, layout: EnvironmentLayout, obstacles: FloatArray, padding_m: float) -> bool:
    """Return whether the lane, lengthened by `padding_m`, is inside the room and clear of `obstacles`."""
    start_m, end_m, half_width_m = lane.start_m - padding_m / 2, lane.end_m + padding_m / 2, lane.walls[1, 0]
    lane_corners = np.add.outer([start_m, end_m], [-1j * half_width_m, 1j * half_width_m]).ravel()
    corners = lane.transform_to_world(lane_corners)
    if not points_in_rectangle(np.column_stack([corners.real, corners.imag]), layout.room_bounds).all():
        return False
    # An obstacle is a segment with a radius. Clip it to the lane's length, then test its lateral range.
    starts, ends = ((obstacles[:, [0, 2]] + 1j * obstacles[:, [1, 3]] - lane.origin) / lane.direction).T
    radii, segments = obstacles[:, 4], ends - starts + 1e-9
    fractions = (np.array([start_m - radii, end_m + radii]) - starts.real) / segments.real
    overlaps_along = (fractions.min(0) < 1) & (fractions.max(0) > 0)
    lateral_m = (starts + fractions.clip(0, 1) * segments).imag
    overlaps_across = (lateral_m.min(0) < half_width_m + radii) & (lateral_m.max(0) > -half_width_m - radii)
    return not (overlaps_along & overlaps_across).any()
