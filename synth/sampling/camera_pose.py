"""Samples the camera's pose on a sphere around a look-at point, so that the flock fits in the image.

With `camera.aim` it looks at a station: a position on a prop for one animal. `camera.animal_span` (animal
size / image width) selects a close-up, with the sun behind the camera and the animal in profile. With
`camera.position_m`, the look-at point follows from the camera instead.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, SunLight
from synth.bodies.species import Body
from synth.camera.projection import CameraView, Lens, compute_camera_rotation
from synth.environments.layout import EnvironmentLayout, Rectangle, Slab, Station
from synth.randomness import RandomStreams, sample_weighted_name
from synth.sampling.packing import distance_to_segment
from synth.sampling.parameters import SceneParameters
from synth.sampling.population import PlacedBody, needs_floor

MAX_ATTEMPTS = 36
RESAMPLE_LENS_FROM_ATTEMPT, RESAMPLE_PITCH_FROM_ATTEMPT = 4, 20
LENS_SETTINGS = ("camera.focal_mm", "camera.hfov_deg", "camera.mount.height_m", "camera.animal_span")
CAMERA_RADIUS_M = 0.25
APPROACH_FRACTIONS = np.linspace(0.05, 0.9, 18)  # of the horizontal distance from the camera to its target
EYE_HEIGHT_M = 1.6  # of a photographer of birds in flight
FLIGHT_TILT_DEG, FLIGHT_TILT_GAIN = 9.0, 1.9  # some birds are seen against the land, most against the sky
MIN_HEIGHT_BODY_LENGTHS = 1.4
FLOOR_AREA_PER_ANIMAL = 0.42  # in squared body lengths, for a dense crowd
MAX_DEPTH_RATIO = 3.0  # an animal's maximum depth, relative to that of the look-at point
SPAN_EXPONENT = 0.66  # each of n equal animals spans animal_span / n ** SPAN_EXPONENT of the image
SUN_HEADING_STD_DEG = 65.0  # wide enough that some images are backlit
PROFILE_HEADING_MEAN_DEG, PROFILE_HEADING_STD_DEG = 80.0, 36.0  # relative to facing the camera
FRONTAL_HEADING_STD_DEG = 32.0
_IMAGE_GRID = (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12


@dataclass(frozen=True, eq=False)
class CameraTarget:
    position: FloatArray  # (3,), on the ground, or at the lowest point of a hanging body
    heading_deg: float  # the camera's viewing direction
    station: Station | None = None
    body: Body | None = None  # the body that is to occupy the station


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A sampled camera. Normalised image coordinates are (x, y) fractions of the image's width and height."""

    view: CameraView
    look_at: FloatArray  # (3,)
    tilt_deg: float
    parameters: SceneParameters  # with the final lens and pitch, which may have been resampled
    target: CameraTarget = field(default_factory=lambda: CameraTarget(np.zeros(3), 0))

    @property
    def distance_m(self) -> float:
        return float(np.linalg.norm(self.look_at - self.view.position))

    @property
    def camera_slab(self) -> Slab:
        """The camera's collision volume: x1, y1, x2, y2, radius, min z, max z."""
        x, y, z = self.view.position.tolist()
        return x, y, x, y, CAMERA_RADIUS_M, z - CAMERA_RADIUS_M, z + CAMERA_RADIUS_M

    @property
    def placement_region(self) -> FloatArray:
        """The (2, 2) normalised top left and bottom right corners of the region that animals occupy."""
        return np.transpose([self.parameters.recipe.animals.across, self.parameters.recipe.animals.down])

    def compute_frustum(self, scale: float) -> FloatArray:
        """Return (4, 4) inward-facing planes around `placement_region`, scaled about the image centre."""
        view, lens = self.view, self.view.lens
        half_extent = np.array(lens.canvas_size) / 2 / lens.focal_px * scale
        (left, top), (right, bottom) = (2 * self.placement_region - 1) * half_extent
        normals = np.array([(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom)]) @ view.rotation
        return np.column_stack([normals, -normals @ view.position])

    def cast_rays(self, image_points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (n, 3) directions through normalised points, and their (n,) depths at the ground."""
        view, lens = self.view, self.view.lens
        directions = np.nan_to_num(view.pixels_to_directions(image_points * (lens.width, lens.height)))
        return directions, view.position[2] / np.maximum(-directions[:, 2], 1e-6)

    def project_to_ground(self, image_points: FloatArray) -> FloatArray:
        """Return (n, 3) ground points. A ray that misses nearby ground drops down at the look-at depth."""
        directions, depths = self.cast_rays(image_points)
        depths[depths > MAX_DEPTH_RATIO * self.distance_m] = self.distance_m
        return (self.view.position + directions * depths[:, None]) * (1, 1, 0)


@dataclass(frozen=True, eq=False)
class ViewpointSampler:
    layout: EnvironmentLayout
    bodies: Sequence[Body]
    body_length_m: float

    def sample_viewpoint(self, parameters: SceneParameters, streams: RandomStreams) -> Viewpoint | None:
        """Return a viewpoint that sees enough floor, else the one that sees most, or None if all collide.

        A long lens cannot contain a large flock, so later attempts resample lens and height, then pitch.
        """
        rng = streams.create_rng("viewpoint")
        required_area_m2 = parameters["animals.count"] * FLOOR_AREA_PER_ANIMAL * self.body_length_m**2
        best_viewpoint, best_area_m2, blocked_viewpoints = None, -1.0, []
        for attempt in range(MAX_ATTEMPTS):
            if attempt >= RESAMPLE_LENS_FROM_ATTEMPT and best_viewpoint is not None:
                settings = LENS_SETTINGS + ("camera.pitch",) * (attempt >= RESAMPLE_PITCH_FROM_ATTEMPT)
                parameters = parameters.resample_settings(settings, streams, f"viewpoint {attempt} ")
            viewpoint = self._aim_camera(parameters, self._sample_target(parameters, rng))
            if not _is_position_free(viewpoint.view.position, self.layout):
                blocked_viewpoints.append(viewpoint)
                continue
            if parameters["camera.animal_span"]:
                return viewpoint
            area_m2 = _estimate_visible_floor_m2(viewpoint, self.layout.pen_bounds)
            if parameters["camera.position_m"] and not area_m2 and needs_floor(self.bodies[0]):
                continue
            if area_m2 >= required_area_m2:
                return viewpoint
            if area_m2 > best_area_m2:
                best_viewpoint, best_area_m2 = viewpoint, area_m2
        return best_viewpoint or next(filter(None, map(self._approach_target, blocked_viewpoints)), None)

    def _approach_target(self, viewpoint: Viewpoint) -> Viewpoint | None:
        """Move a fixed mount horizontally to the first free position from which its target is in view."""
        parameters, view, target = viewpoint.parameters, viewpoint.view, viewpoint.target
        if parameters["camera.orbit"] or parameters["camera.animal_span"] or parameters["camera.position_m"]:
            return None
        body_height_m = (target.body or self.bodies[0]).mesh.bounding_box_corners[-1, 2]
        centre = target.position + np.array([0, 0, body_height_m / 2])
        for offset in np.outer(APPROACH_FRACTIONS, (centre - view.position) * (1, 1, 0)):
            position = view.position + offset
            _, down_m, depth_m = view.rotation @ (centre - position)
            is_in_view = abs(down_m) * view.lens.focal_px < depth_m * view.lens.height / 2
            if is_in_view and _is_position_free(position, self.layout):
                moved_view = CameraView(view.lens, view.rotation, position)
                return replace(viewpoint, view=moved_view, look_at=viewpoint.look_at + offset)
        return None

    def _sample_target(self, parameters: SceneParameters, rng: Generator) -> CameraTarget:
        if target := compute_fixed_target(parameters):
            return target
        target = self._sample_station(parameters, rng) or self._sample_focus_point(parameters, rng)
        yaw_deg = parameters["camera.yaw_deg"]
        return target if yaw_deg is None else replace(target, heading_deg=yaw_deg)

    def _sample_station(self, parameters: SceneParameters, rng: Generator) -> CameraTarget | None:
        """Sample a station named in `camera.aim.at`, if there is one, preferring those that `bodies` use."""
        available = {station.name for station in self.layout.stations}
        weights = parameters["camera.aim.at"] or {}
        weights = {name: weight for name, weight in weights.items() if weight and name in available}
        if not weights:
            return None
        body_by_station = {body.station.name: body for body in reversed(self.bodies) if body.station}
        preferred_weights = {name: weight for name, weight in weights.items() if name in body_by_station}
        name = sample_weighted_name(preferred_weights or weights, rng)
        candidates = [station for station in self.layout.stations if station.name == name]
        station, body = candidates[rng.integers(len(candidates))], body_by_station.get(name)
        point, heading, scale = station.point, station.heading, parameters.mean_scale
        position = point * (1, 1, 0)
        if body and body.station:
            keypoints, hangs = body.station.keypoint, body.station.hangs
            position = PlacedBody.from_keypoint_target(point, body, keypoints, scale, heading, hangs).position
        angle = rng.uniform(0, math.tau)  # `off_m` offsets the look-at point; `side_deg` 0 is head-on
        position = position + parameters["camera.aim.off_m"] * np.array([math.cos(angle), math.sin(angle), 0])
        side_deg = parameters["camera.aim.side_deg"] * rng.choice((-1, 1))
        return CameraTarget(position, math.degrees(heading) + 180 + side_deg, station, body)

    def _sample_focus_point(self, parameters: SceneParameters, rng: Generator) -> CameraTarget:
        """Sample a look-at point, nearer to a feeder as `animals.at_trough` (the feeding fraction) rises."""
        bounds, feeders = self.layout.focus_bounds, self.layout.feeders
        points = rng.uniform(bounds[:2], bounds[2:], (1 + int(10 * parameters["animals.at_trough"]), 2))
        gaps_m = [min((distance_to_segment(x, y, line) for line in feeders), default=0) for x, y in points]
        is_framed = parameters["camera.animal_span"]
        heading_deg = sample_front_lit_heading_deg(self.layout, rng) if is_framed else rng.uniform(0, 360)
        return CameraTarget(np.append(points[np.argmin(gaps_m)], 0), heading_deg)

    def _aim_camera(self, parameters: SceneParameters, target: CameraTarget) -> Viewpoint:
        lens_settings = (parameters[f"camera.{name}"] for name in ("focal_mm", "hfov_deg", "distortion"))
        lens = Lens.from_settings(parameters.recipe.image, *lens_settings)
        leader, mount_tilt_deg = target.body or self.bodies[0], parameters["camera.mount.tilt_deg"]
        tilt_deg = mount_tilt_deg + parameters["camera.pitch"]  # `pitch` is an offset from the mount's tilt
        orbits = parameters["camera.orbit"]  # otherwise the mount's height and tilt hold exactly
        if span := parameters["camera.animal_span"]:
            # The camera moves back for each additional animal, in proportion to its size.
            size_terms = [compute_framed_size_m(body, lens) ** (1 / SPAN_EXPONENT) for body in self.bodies]
            radius_m = sum(size_terms) ** SPAN_EXPONENT * lens.focal_px / lens.width / span
            # Defocus shrinks with the animals' size in the image, which keeps a whole flock sharp.
            defocus_px = parameters["camera.defocus_px"] / len(self.bodies) ** SPAN_EXPONENT
            parameters = parameters.with_values({"camera.defocus_px": defocus_px})
            height_fraction = float(np.interp(span, (0.9, 1.8), (0.5, 0.75)))  # a close-up looks at the head
            look_at_z = target.position[2] + leader.mesh.bounding_box_corners[-1, 2] * height_fraction
            min_z = CAMERA_RADIUS_M
            if orbits:  # the camera cannot get as low as a chick, so it tilts down instead
                tilt_deg = max(tilt_deg, math.degrees(math.atan2(min_z - look_at_z, radius_m)))
        else:
            mount_height_m = parameters["camera.mount.height_m"]
            aim_tilt_deg = mount_tilt_deg if orbits else tilt_deg  # at which the camera has that height
            aim_height_m = min(parameters["camera.aim.height_m"], max(mount_height_m - CAMERA_RADIUS_M, 0))
            radius_m = _compute_look_distance_m(mount_height_m - aim_height_m, aim_tilt_deg)
            look_at_z = mount_height_m - radius_m * math.sin(math.radians(aim_tilt_deg))
            min_z = min(mount_height_m, MIN_HEIGHT_BODY_LENGTHS * self.body_length_m)
        if leader.medium == "air" and (orbits or span):  # the leader is the animal that the camera frames
            if orbits:
                tilt_deg = max(FLIGHT_TILT_DEG - FLIGHT_TILT_GAIN * abs(tilt_deg), -90)
            look_at_z = EYE_HEIGHT_M - radius_m * min(math.sin(math.radians(tilt_deg)), 0)
        rotation = compute_camera_rotation(target.heading_deg, tilt_deg, parameters["camera.roll_deg"])
        look_at = np.append(target.position[:2], look_at_z)
        position = look_at - radius_m * rotation[2]
        position[2] = max(position[2], min_z)
        if fixed_position := parameters["camera.position_m"]:  # the same point, without rounding errors
            position[:] = *fixed_position[:2], parameters["camera.mount.height_m"]
        return Viewpoint(CameraView(lens, rotation, position), look_at, tilt_deg, parameters, target)


def compute_fixed_target(parameters: SceneParameters) -> CameraTarget | None:
    """Return the ground point that a camera at `camera.position_m` faces, or None if that is unset."""
    if not parameters["camera.position_m"]:
        return None
    position, heading_deg = complex(*parameters["camera.position_m"][:2]), parameters["camera.yaw_deg"]
    if heading_deg is None:
        heading_deg = math.degrees(cmath.phase(-position or 1j))  # towards the origin, or +y from above it
    tilt_deg = parameters["camera.mount.tilt_deg"] + parameters["camera.pitch"]
    distance_m = _compute_look_distance_m(parameters["camera.mount.height_m"], tilt_deg)
    point = position + cmath.rect(distance_m * math.cos(math.radians(tilt_deg)), math.radians(heading_deg))
    return CameraTarget(np.array([point.real, point.imag, 0]), heading_deg)


def _compute_look_distance_m(height_m: float, tilt_deg: float) -> float:
    """Return the distance to the ground along the optical axis, limited for a camera that is nearly level."""
    return height_m / math.sin(math.radians(min(max(tilt_deg, 15), 165)))


def _is_position_free(position: FloatArray, layout: EnvironmentLayout) -> bool:
    (x, y, z), slabs = position, layout.obstacles
    slabs = slabs[(slabs[:, 5] - CAMERA_RADIUS_M < z) & (z < slabs[:, 6] + CAMERA_RADIUS_M)]
    collides = any(distance_to_segment(x, y, slab) < slab[4] + CAMERA_RADIUS_M for slab in slabs)
    return bool(points_in_rectangle(position, layout.room_bounds)) and z < layout.ceiling_m and not collides


def _estimate_visible_floor_m2(viewpoint: Viewpoint, pen: Rectangle) -> float:
    view, lens = viewpoint.view, viewpoint.view.lens
    directions, depths_m = viewpoint.cast_rays(_IMAGE_GRID)
    is_usable = depths_m < MAX_DEPTH_RATIO * viewpoint.distance_m
    is_usable &= points_in_rectangle(view.position + directions * depths_m[:, None], pen)
    magnification = lens.compute_magnification(lens.pixels_to_rays(_IMAGE_GRID * (lens.width, lens.height)))
    cell_areas = lens.width * lens.height / len(_IMAGE_GRID) / lens.focal_px**2 / magnification  # at depth 1
    return float((cell_areas * depths_m**3 / view.position[2])[is_usable].sum())


def points_in_rectangle(points: FloatArray, rectangle: Rectangle) -> np.ndarray:
    """Return whether the x and y of each point lie in `rectangle`, including its boundary."""
    return ((points[..., :2] >= rectangle[:2]) & (points[..., :2] <= rectangle[2:])).all(-1)


def compute_framed_size_m(body: Body, lens: Lens) -> float:
    """Return the width of the smallest field of view that contains the body at any heading."""
    length_m, width_m, height_m = np.ptp(body.mesh.bounding_box_corners, axis=0)
    return float(max(length_m, width_m, height_m * lens.width / lens.height))


def sample_front_lit_heading_deg(layout: EnvironmentLayout, rng: Generator) -> float:
    """Sample a camera heading that usually has the sun behind it."""
    sun = next((light for light in layout.lights if isinstance(light, SunLight)), None)
    if sun is None:
        return rng.uniform(0, 360)
    return math.degrees(math.atan2(-sun.direction[1], -sun.direction[0])) + rng.normal(0, SUN_HEADING_STD_DEG)


def sample_profile_heading(view: CameraView, rng: Generator) -> float:
    """Sample an animal's heading in radians: usually side-on to the camera, and seldom facing away."""
    offset_deg = rng.normal(PROFILE_HEADING_MEAN_DEG, PROFILE_HEADING_STD_DEG)
    return _compute_heading_to_camera(view) + math.radians(offset_deg) * rng.choice((-1, 1))


def bias_heading(heading: float, viewpoint: Viewpoint, rng: Generator, allow_frontal: bool = True) -> float:
    """Turn `heading` to profile with probability `side_on`, then to the camera with probability `curious`."""
    view, parameters = viewpoint.view, viewpoint.parameters
    if parameters["animals.side_on"] and rng.random() < parameters["animals.side_on"]:
        heading = sample_profile_heading(view, rng)
    if allow_frontal and parameters["animals.curious"] and rng.random() < parameters["animals.curious"]:
        heading = _compute_heading_to_camera(view) + math.radians(rng.normal(0, FRONTAL_HEADING_STD_DEG))
    return heading


def _compute_heading_to_camera(view: CameraView) -> float:
    right_x, right_y, _ = view.rotation[0]
    return math.atan2(right_y, right_x) - math.pi / 2
