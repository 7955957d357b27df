"""Places a flock in view: first the animals at stations (positions on props) or in pairs, then the rest.

A slab is a collision volume: a horizontal segment with a radius, between two heights.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import Colour, FloatArray, Instance, Vector3
from synth.bodies.schema import Medium
from synth.bodies.species import Body, Species
from synth.environments.layout import EnvironmentLayout
from synth.labels.annotator import AnimalInstance
from synth.randomness import sample_uniform
from synth.recipes.schema import Recipe
from synth.sampling import camera_pose, contact, packing
from synth.sampling.appearance import add_coat_patches, sample_tints
from synth.sampling.behaviours import get_class_name
from synth.sampling.camera_pose import MAX_DEPTH_RATIO, Viewpoint, bias_heading, points_in_rectangle
from synth.sampling.packing import PlacementLimits
from synth.sampling.population import ExtraBodySampler, PlacedBody, needs_floor
from synth.sampling.stations import ConstrainedPlacer

EMPTY_RECTANGLE = (0.0, 0.0, 0.0, 0.0)
START_POINT_COUNT = 400
FRAMED_FRUSTUM_SCALE = 0.82  # in a close-up (`camera.animal_span`), the image fraction for body centres
FRAMED_MIN_DEPTH_RATIO = 0.85  # with `camera.animal_span`, relative to the depth of the look-at point
FLIGHT_CLEARANCE_BODY_LENGTHS = 0.3
FEEDER_POINT_SPACING_M = 0.1
MIN_WALL_LENGTH_M, MIN_WALL_HEIGHT_M = 0.5, 0.3  # a wall is a thin obstacle this large, which starts lower
MAX_WALL_POINTS, CORNER_WEIGHT = 300, 3
MOVING_FRACTION, IDLE_SPEED_BODY_LENGTHS_PER_S, FLIGHT_SPEED_M_S = 0.3, (0.1, 1.0), (5, 15)


@dataclass(frozen=True, eq=False)
class Flock:
    animals: tuple[AnimalInstance, ...]
    at_trough_fraction: float  # of `animals`, within a body length of a feeder
    floating_m: float  # the largest vertical offset of an animal that should be on the ground or water
    interpenetration_m: float  # the largest overlap between two animals
    bodies: tuple[Body, ...] = ()  # of `animals`, in the same order
    distractors: tuple[Instance, ...] = ()  # unlabelled animals, which have the instance index of a prop
    contact_spheres: FloatArray | None = None  # of `animals` and then `distractors`, if any of them huddles

    def flatten_contacts(self) -> Self:
        """Return the flock with its meshes flattened where they touch, if it huddles."""
        if self.contact_spheres is None:
            return self
        count, instances = len(self.animals), [animal.instance for animal in self.animals]
        instances = contact.flatten_instances([*instances, *self.distractors], self.contact_spheres)
        pairs = zip(self.animals, instances[:count], strict=True)
        animals = tuple(replace(animal, instance=instance) for animal, instance in pairs)
        return replace(self, animals=animals, distractors=tuple(instances[count:]))


@dataclass(frozen=True, eq=False)
class FlockPlacer:
    layout: EnvironmentLayout
    viewpoint: Viewpoint
    labelled_species: Collection[str]  # a body of any other species is a distractor
    extra_sampler: ExtraBodySampler
    rng: Generator

    def place_flock(self, bodies: Sequence[Body], body_length_m: float) -> Flock:
        """Place as many of `bodies` as fit: in view if possible, otherwise elsewhere in the pen."""
        parameters, feeders, rng = self.viewpoint.parameters, self.layout.feeders, self.rng
        limits = self._compute_limits(bodies[0].medium if bodies else "ground")
        constrained_placer = ConstrainedPlacer(self.layout, self.viewpoint, self.extra_sampler, limits, rng)
        groups, unconstrained = constrained_placer.place_bodies(bodies)
        fixed = [animal for group in groups for animal in group]
        bodies = [*(animal.body for animal in fixed), *unconstrained]
        if not bodies:
            return Flock((), 0, 0, 0)
        count, fixed_count, medium = len(bodies), len(fixed), bodies[0].medium

        scales = rng.uniform(*parameters.recipe.animals.scale, count)
        z_offsets = rng.uniform(-1, 1, count) * parameters["animals.vertical_jitter_m"]
        scales[:fixed_count] = [animal.scale for animal in fixed]
        z_offsets[:fixed_count] = [animal.position[2] for animal in fixed]
        is_clustered = rng.random(count) < parameters["animals.clustering"]
        softnesses, tilts = contact.sample_huddling(bodies, contact.get_huddling_fraction(parameters), rng)
        softnesses[:fixed_count] = constrained_placer.softness
        start_modes = np.where(
            is_clustered | (softnesses > 0), packing.START_AT_NEIGHBOUR, packing.START_ANYWHERE
        )
        if len(feeders) and medium == "ground":  # `medium` is ground, water or air
            feeding_count = round(parameters["animals.at_trough"] * count)
            start_modes[fixed_count : fixed_count + feeding_count] = packing.START_AT_FEEDER
        headings = self._sample_headings(fixed, count, medium)

        # A crowd extends past the image border, while a few animals stay inside it.
        crowd_scale = float(np.interp(count, (5, 40), (0.92, 1.04)))
        frustum_scale = FRAMED_FRUSTUM_SCALE if parameters["camera.animal_span"] else crowd_scale
        frustum = self.viewpoint.compute_frustum(frustum_scale)
        diagonals_m = [np.linalg.norm(np.ptp(body.mesh.bounding_box_corners, axis=0)) for body in bodies]
        min_distance_m = parameters["animals.min_distance"] * np.mean(diagonals_m * scales)
        clearance_m = parameters["animals.clearance_m"]
        if medium == "air":
            clearance_m += FLIGHT_CLEARANCE_BODY_LENGTHS * body_length_m
        distances_m = float(body_length_m), float(clearance_m), float(min_distance_m)
        constraints = packing.PackingConstraints(limits, frustum, *distances_m)
        mesh_spheres = contact.stack_spheres(bodies)
        spheres = mesh_spheres.copy()
        spheres[..., :4] *= scales[:, None, None]
        spheres[..., 2] += z_offsets[:, None]
        fixed_rows = [(*animal.position[:2], index) for index, group in enumerate(groups) for animal in group]
        start_points = self._sample_start_points(bodies[0], limits[0], frustum, body_length_m)
        if len(start_points.at_walls):  # these come early, so that the others can gather around them
            others = np.flatnonzero(start_modes[fixed_count:] != packing.START_AT_FEEDER) + fixed_count
            start_modes[others[: round(parameters["animals.at_walls"] * count)]] = packing.START_AT_WALL
        arrays = packing.BodyArrays(spheres, start_modes, headings, softnesses, tilts)
        poses, overlap_m, is_placed = packing.pack_bodies(
            arrays, np.reshape(fixed_rows, (-1, 3)), start_points, constraints, rng
        )

        poses[:, 2] += z_offsets
        tints, animals = sample_tints(count, rng), {}
        for index, row in enumerate(np.flatnonzero(is_placed).tolist(), 1):
            placed = PlacedBody(bodies[row], scales[row], poses[row, :3], poses[row, 3])
            animals[row] = self._create_animal(placed, tints[row], index, *poses[row, 4:])
        labelled_rows = [row for row in animals if bodies[row].species.name in self.labelled_species]
        distractor_rows = sorted(animals.keys() - labelled_rows)
        is_level = is_placed & (poses[:, 4] == 0) & [needs_floor(body) for body in bodies]
        is_huddling = animals and softnesses.any()
        return Flock(
            animals=tuple(animals[row] for row in labelled_rows),
            at_trough_fraction=_compute_at_trough_fraction(poses[labelled_rows, :2], feeders, body_length_m),
            floating_m=float(np.abs(poses[is_level, 2]).max(initial=0)),
            interpenetration_m=overlap_m,
            bodies=tuple(bodies[row] for row in labelled_rows),
            distractors=tuple(replace(animals[row].instance, index=0) for row in distractor_rows),
            contact_spheres=mesh_spheres[labelled_rows + distractor_rows] if is_huddling else None,
        )

    def _create_animal(
        self, placed: PlacedBody, tint: Colour, index: int, tilt: float, tilt_azimuth: float
    ) -> AnimalInstance:
        parameters = self.viewpoint.parameters
        animal = create_animal_instance(placed, tint, index, parameters.recipe)
        # A generator for each animal, so that its patches change nothing about the next one.
        [rng] = self.rng.spawn(1)
        velocity_m_s = _sample_velocity(placed, rng)
        instance = add_coat_patches(animal.instance, placed.body.species, parameters, rng)
        instance = contact.tilt_instance(instance, tilt, tilt_azimuth) if tilt else instance
        return replace(animal, instance=instance, velocity_m_s=velocity_m_s)

    def _compute_limits(self, medium: Medium) -> PlacementLimits:
        """Return the limits for animals that occupy no station."""
        pen, water, excluded = self.layout.pen_bounds, self.layout.water_bounds, EMPTY_RECTANGLE
        if water and medium == "ground":
            excluded = water
        elif water and medium == "water":
            pen = max(pen[0], water[0]), max(pen[1], water[1]), min(pen[2], water[2]), min(pen[3], water[3])
        exclusion_slabs = [
            (*station.point[:2], *station.point[:2], station.exclusion_radius_m, -np.inf, np.inf)
            for station in self.layout.stations
            if station.exclusion_radius_m
        ]
        obstacles = np.vstack([self.layout.obstacles, self.viewpoint.camera_slab, *exclusion_slabs])
        return np.array(pen, float), np.array(excluded, float), obstacles

    def _sample_headings(self, fixed: Sequence[PlacedBody], count: int, medium: Medium) -> FloatArray:
        """Return `count` headings in radians, starting with those of the `fixed` animals."""
        parameters, view, rng = self.viewpoint.parameters, self.viewpoint.view, self.rng
        alignment = max(parameters["animals.alignment"], 0.9 * (medium == "air"))
        is_framed = parameters["camera.animal_span"]
        mean_angle = camera_pose.sample_profile_heading(view, rng) if is_framed else rng.uniform(0, math.tau)
        headings = mean_angle + rng.uniform(-math.pi, math.pi, count) * (1 - alignment)
        free_headings = [bias_heading(heading, self.viewpoint, rng) for heading in headings[len(fixed) :]]
        return np.array([*(animal.heading for animal in fixed), *free_headings], float)

    def _sample_start_points(
        self, leader: Body, pen: FloatArray, frustum: FloatArray, body_length_m: float
    ) -> packing.StartPoints:
        at_feeders = _compute_feeder_points(self.layout.feeders)
        at_feeders = at_feeders[_are_in_frustum(at_feeders, frustum)]
        at_walls: FloatArray = np.zeros((0, 3))
        if self.viewpoint.parameters["animals.at_walls"] and leader.medium == "ground":
            at_walls = _sample_wall_points(self.layout.obstacles, pen, frustum, body_length_m, self.rng)
        in_view = _sample_points_in_view(self.viewpoint, leader, self.rng)
        anywhere_xy = self.rng.uniform(pen[:2], pen[2:], (START_POINT_COUNT, 2))
        anywhere = np.column_stack([anywhere_xy, np.full(START_POINT_COUNT, in_view[0, 2])])
        in_view = in_view[points_in_rectangle(in_view, tuple(pen))]
        return packing.StartPoints(in_view, at_feeders, at_walls, anywhere)


def create_animal_instance(
    placed: PlacedBody, tint: Colour, index: int, recipe: Recipe, track_id: int | None = None
) -> AnimalInstance:
    body, recipe_tint = placed.body, recipe.animals.tint
    tint = tint[0] * recipe_tint.red, tint[1] * recipe_tint.green, tint[2] * recipe_tint.blue
    instance = Instance(body.mesh, placed.transform, tint, index=index)
    category, attributes = get_class_and_attributes(body.species, body.posture, body.coat, recipe)
    trunk_parts = body.species.trunk_part_indices
    return AnimalInstance(
        instance, category, body.keypoints, attributes, track_id=track_id, trunk_parts=trunk_parts
    )


def get_class_and_attributes(
    species: Species, posture: str, coat: str, recipe: Recipe
) -> tuple[str, dict[str, Any]]:
    attributes = {"species": species.name, "posture": posture, "coat": coat}
    return get_class_name(species, posture, recipe), attributes


def _sample_points_in_view(viewpoint: Viewpoint, leader: Body, rng: Generator) -> FloatArray:
    """Return (n, 3) points spread over the image. A close-up's first frames `leader`, its subject."""
    parameters, lens, distance_m = viewpoint.parameters, viewpoint.view.lens, viewpoint.distance_m
    is_framed = parameters["camera.animal_span"] is not None
    min_ratio = FRAMED_MIN_DEPTH_RATIO if is_framed else 0.3
    max_ratio = parameters["camera.farthest"] if is_framed else MAX_DEPTH_RATIO
    image_points = rng.random((START_POINT_COUNT, 2))  # `farthest` is the maximum depth / look-at depth
    depths = distance_m * rng.uniform(min_ratio, max_ratio, START_POINT_COUNT)
    if is_framed:
        leader_size_m = camera_pose.compute_framed_size_m(leader, lens)
        leader_span = leader_size_m * lens.focal_px / distance_m / lens.width
        image_points[0], depths[0] = 0.5 + (image_points[0] - 0.5) * max(0.05, 0.85 - leader_span), distance_m
    region = viewpoint.placement_region
    directions, ground_depths = viewpoint.cast_rays(region[0] + image_points * np.ptp(region, axis=0))
    if leader.medium == "air":
        points = viewpoint.view.position + directions * depths[:, None]
        points[:, 2] = np.maximum(points[:, 2] - leader.mesh.bounding_box_corners[-1, 2] / 2, 0.1)
        return points
    hits_ground = (min_ratio * distance_m < ground_depths) & (ground_depths < max_ratio * distance_m)
    hits_ground[0] &= not is_framed
    depths = np.where(hits_ground, ground_depths, depths)
    return (viewpoint.view.position + directions * depths[:, None]) * (1, 1, 0)


def _compute_at_trough_fraction(positions: FloatArray, feeders: FloatArray, body_length_m: float) -> float:
    """Return the fraction of the (n, 2) `positions` that are within a body length of a feeder."""
    at_trough_count = sum(
        any(packing.distance_to_segment(x, y, line) < line[4] + body_length_m for line in feeders)
        for x, y in positions
    )
    return at_trough_count / max(1, len(positions))


def _compute_feeder_points(feeders: FloatArray) -> FloatArray:
    """Return the (n, 3) x, y and inward heading of points on the rim of every feeder."""
    points = [np.zeros((0, 3))]
    for x1, y1, x2, y2, radius in feeders:
        axis = np.linspace((x1, y1), (x2, y2), 1 + int(math.hypot(x2 - x1, y2 - y1) / FEEDER_POINT_SPACING_M))
        normal_angle = math.atan2(y2 - y1, x2 - x1) + math.pi / 2
        for angle in normal_angle + np.linspace(0, 2 * math.pi, 2 if len(axis) > 1 else 12, endpoint=False):
            rim = axis + radius * np.array([math.cos(angle), math.sin(angle)])
            points.append(np.column_stack([rim, np.full(len(rim), angle + math.pi)]))
    return np.concatenate(points)


def _sample_wall_points(
    obstacles: FloatArray, pen: FloatArray, frustum: FloatArray, body_length_m: float, rng: Generator
) -> FloatArray:
    """Return the (n, 3) x, y and normal angle of points on the walls in view. Corners are repeated."""
    axes = obstacles[:, 2:4] - obstacles[:, :2]
    lengths_m = np.hypot(*axes.T)
    is_wall = (obstacles[:, 5] < MIN_WALL_HEIGHT_M) & (obstacles[:, 6] > MIN_WALL_HEIGHT_M)
    weights = lengths_m * (is_wall & (lengths_m > np.maximum(MIN_WALL_LENGTH_M, 4 * obstacles[:, 4])))
    if not weights.any():
        return np.zeros((0, 3))
    count = 10 * MAX_WALL_POINTS
    rows = rng.choice(len(obstacles), count, p=weights / weights.sum())
    angles = np.arctan2(axes[rows, 1], axes[rows, 0]) + rng.choice((-0.5, 0.5), count) * math.pi
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * (obstacles[rows, 4:5] + 0.1 * body_length_m)
    xy = obstacles[rows, :2] + axes[rows] * rng.random((count, 1)) + offsets
    is_usable = points_in_rectangle(xy, tuple(pen)) & _are_in_frustum(xy, frustum)
    points = np.column_stack([xy, angles])[is_usable][:MAX_WALL_POINTS]
    is_near = np.linalg.norm(points[:, None, :2] - points[:, :2], axis=-1) < body_length_m
    is_corner = (is_near & (np.abs(np.sin(points[:, None, 2] - points[:, 2])) > 0.5)).any(1)
    return points.repeat(np.where(is_corner, CORNER_WEIGHT, 1), axis=0)


def _are_in_frustum(points: FloatArray, frustum: FloatArray) -> np.ndarray:
    """Test the x and y of (n, 2 or more) `points`, on the ground."""
    return (points[:, :2] @ frustum[:, :2].T + frustum[:, 3] > 0).all(1)


def _sample_velocity(placed: PlacedBody, rng: Generator) -> Vector3:
    """Sample the velocity, in metres per second, that blurs an animal in a still image."""
    body, gait, speed_m_s = placed.body, placed.body.species.gait, 0.0
    if body.medium == "air":
        speed_m_s = sample_uniform(FLIGHT_SPEED_M_S, rng)
    elif gait and body.posture == gait.posture:
        speed_m_s = sample_uniform(gait.speed_m_s, rng)
    elif not (body.station or body.partner or contact.is_resting(body)) and rng.random() < MOVING_FRACTION:
        speed_m_s = body.species.length_m * sample_uniform(IDLE_SPEED_BODY_LENGTHS_PER_S, rng)
    heading = placed.heading + math.pi / 2 * bool(body.station and body.station.hangs)  # along the conveyor
    return speed_m_s * math.cos(heading), speed_m_s * math.sin(heading), 0.0
