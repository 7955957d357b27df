"""Numba kernels that pack bodies, each a set of collision spheres, clear of each other and of obstacles."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.random import Generator

from blender_scenes.scene import FloatArray, IntArray

START_ANYWHERE, START_AT_NEIGHBOUR, START_AT_FEEDER, START_AT_WALL = 0, 1, 2, 3  # start modes
# An animal's first attempts use its own start mode, and all but the last ones must end inside the frustum.
PREFERRED_MODE_ATTEMPTS, IN_VIEW_ATTEMPTS, MAX_ATTEMPTS = 16, 64, 96
STEP_BODY_LENGTHS = 0.04
MAX_STEPS = 28
FIRST_STEP_FROM_NEIGHBOUR = 6
HUDDLE_CANDIDATE_COUNT = 4  # a huddling animal takes the most crowded of this many free positions
MAX_CONSECUTIVE_FAILURES = 12  # packing stops after this many animals in a row found no position

# Rectangles to stay inside and outside, and (m, 7) obstacles (slabs): x1, y1, x2, y2, radius, min z, max z.
type PlacementLimits = tuple[FloatArray, FloatArray, FloatArray]


class BodyArrays(NamedTuple):
    """The n bodies to pack. All but `spheres` have the shape (n,). Angles are in radians."""

    spheres: FloatArray  # (n, k, 5), from `contact.stack_spheres`
    start_modes: IntArray
    headings: FloatArray
    softnesses: FloatArray  # see `compute_contact_distance`; 0 unless the animal huddles
    tilts: FloatArray  # allowed for resting on a neighbour


class StartPoints(NamedTuple):
    """(m, 3) arrays."""

    in_view: FloatArray  # x, y and z
    at_feeders: FloatArray  # x, y and heading
    at_walls: FloatArray  # x, y and normal angle
    anywhere: FloatArray  # x, y and z


class PackingConstraints(NamedTuple):
    limits: PlacementLimits
    frustum: FloatArray  # (4, 4) planes, with the visible region on their positive sides
    body_length_m: float
    clearance_m: float
    min_distance_m: float  # between centres


class _PackingState(NamedTuple):
    poses: FloatArray  # (n, 6)
    rotated: FloatArray  # (n, 5, k) spheres, with x and y relative to the bounding circle
    circles: FloatArray  # (n, 3) x, y and radius of the bounding circles


@njit(cache=True)
def distance_to_segment(x: float, y: float, segment: FloatArray) -> float:
    """Return the distance from (x, y) to a segment, whose first four values are x1, y1, x2, y2."""
    dx, dy = segment[2] - segment[0], segment[3] - segment[1]
    t = ((x - segment[0]) * dx + (y - segment[1]) * dy) / max(dx**2 + dy**2, 1e-12)
    t = min(max(t, 0.0), 1.0)
    return math.sqrt((x - segment[0] - t * dx) ** 2 + (y - segment[1] - t * dy) ** 2)


@njit(cache=True, nogil=True)
def pack_bodies(
    bodies: BodyArrays,
    fixed: FloatArray,
    start_points: StartPoints,
    constraints: PackingConstraints,
    rng: Generator,
) -> tuple[FloatArray, float, np.ndarray]:
    """Place animals one by one. Each steps away from a start point until it is free, so it ends in contact.

    fixed: (f, 3) x, y and group id of the first f animals, which are already placed. Partners share an id.

    Returns the (n, 6) poses, the maximum penetration depth between any two animals that are not partners,
    and an (n,) mask of those that were placed. A pose is x, y, z, heading, tilt, and the azimuth of the side
    that the tilt lowers. Angles are in radians.
    """
    count, sphere_count = bodies.spheres.shape[:2]
    poses, is_placed = np.zeros((count, 6)), np.zeros(count, np.bool_)
    state = _PackingState(poses, np.zeros((count, 5, sphere_count)), np.zeros((count, 3)))
    order = np.zeros(count, np.int64)  # the first `placed_count` entries are the placed animals
    placed_count = failure_count = 0
    for animal in range(count):
        if animal < len(fixed):
            poses[animal, 0], poses[animal, 1] = fixed[animal, 0], fixed[animal, 1]
            poses[animal, 3] = bodies.headings[animal]
        elif not _find_pose(animal, order[:placed_count], bodies, state, start_points, constraints, rng):
            failure_count += 1
            if failure_count == MAX_CONSECUTIVE_FAILURES:
                break
            continue
        _rotate_spheres(bodies.spheres[animal], poses[animal], state.rotated[animal], state.circles[animal])
        is_placed[animal], order[placed_count] = True, animal
        placed_count, failure_count = placed_count + 1, 0
    return poses, _compute_max_penetration_m(order[:placed_count], fixed, bodies.softnesses, state), is_placed


@njit(cache=True)
def _find_pose(
    animal: int,
    others: IntArray,
    bodies: BodyArrays,
    state: _PackingState,
    start_points: StartPoints,
    constraints: PackingConstraints,
    rng: Generator,
) -> bool:
    """Write a pose that is clear of the `others` to `state.poses`. Return False if there is none."""
    is_huddling = bodies.softnesses[animal] > 0
    max_candidate_count = HUDDLE_CANDIDATE_COUNT if is_huddling else 1
    pose, best_density, candidate_count = np.zeros(6), -1.0, 0
    for attempt in range(MAX_ATTEMPTS):
        first_step = _sample_start(animal, attempt, pose, others, bodies, state.poses, start_points, rng)
        must_be_in_view = attempt < IN_VIEW_ATTEMPTS
        if _step_until_free(animal, pose, first_step, must_be_in_view, others, bodies, state, constraints):
            density = _compute_density(state.circles[animal], state.circles, others) if is_huddling else 0.0
            if density > best_density:
                state.poses[animal], best_density = pose, density
            candidate_count += 1
        if candidate_count >= (max_candidate_count if attempt < PREFERRED_MODE_ATTEMPTS - 1 else 1):
            return True
    return False


@njit(cache=True)
def _sample_start(
    animal: int,
    attempt: int,
    pose: FloatArray,
    others: IntArray,
    bodies: BodyArrays,
    poses: FloatArray,
    start_points: StartPoints,
    rng: Generator,
) -> int:
    """Write a level start `pose`, whose last entry is the direction to step in. Return the first step."""
    heading, is_huddling = bodies.headings[animal], bodies.softnesses[animal] > 0
    in_view, at_feeders, at_walls, anywhere = start_points
    z, step_angle, first_step = 0.0, rng.uniform(0, 2 * math.pi), 0
    mode = bodies.start_modes[animal] if attempt < PREFERRED_MODE_ATTEMPTS else attempt % 2
    if mode == START_AT_FEEDER and attempt < PREFERRED_MODE_ATTEMPTS // 2 and len(at_feeders):
        x, y, feeder_heading = at_feeders[rng.integers(0, len(at_feeders))]
        heading, step_angle = feeder_heading + rng.normal(0, 0.25), feeder_heading + math.pi
    elif mode == START_AT_WALL:
        x, y, step_angle = at_walls[rng.integers(0, len(at_walls))]
        heading = step_angle + math.pi / 2 * rng.integers(1, 4) + rng.normal(0, 0.2)  # along it, or facing it
    elif mode != START_ANYWHERE and len(others):
        x, y, z, neighbour_heading, _, _ = poses[others[rng.integers(0, len(others))]]
        first_step = FIRST_STEP_FROM_NEIGHBOUR
        if attempt % 3:  # parallel bodies pack more densely
            heading = neighbour_heading + rng.normal(0, 0.18 if is_huddling else 0.3)
            if is_huddling:  # flank to flank, and half of them nose to tail
                heading += math.pi * rng.integers(0, 2)
                step_angle = neighbour_heading + math.pi * (rng.integers(0, 2) - 0.5) + rng.normal(0, 0.45)
    elif attempt < IN_VIEW_ATTEMPTS and len(in_view):
        x, y, z = in_view[0 if animal + attempt == 0 else rng.integers(0, len(in_view))]
    else:
        x, y, z = anywhere[rng.integers(0, len(anywhere))]
    pose[0], pose[1], pose[2], pose[3], pose[4], pose[5] = x, y, z, heading, 0.0, step_angle
    return first_step


@njit(cache=True)
def _step_until_free(
    animal: int,
    pose: FloatArray,
    first_step: int,
    must_be_in_view: bool,
    others: IntArray,
    bodies: BodyArrays,
    state: _PackingState,
    constraints: PackingConstraints,
) -> bool:
    """Move `pose` to the first position that is free, level or else tilted. Return False if there is none."""
    spheres, softness, tilt = bodies.spheres[animal], bodies.softnesses[animal], bodies.tilts[animal]
    rotated, circles = state.rotated, state.circles
    min_gaps_m = (0.0, 0.0) if softness else (constraints.clearance_m, constraints.min_distance_m)
    _rotate_spheres(spheres, pose, rotated[animal], circles[animal])
    start_x, start_y, trunk_z = pose[0], pose[1], rotated[animal, 2, 0]
    # A huddling animal steps in proportion to its own length, so that a small one also ends in contact.
    step_m = STEP_BODY_LENGTHS * (2 * circles[animal, 2] if softness else constraints.body_length_m)
    for step in range(first_step, MAX_STEPS):
        pose[0] = circles[animal, 0] = start_x + math.cos(pose[5]) * step * step_m
        pose[1] = circles[animal, 1] = start_y + math.sin(pose[5]) * step * step_m
        if must_be_in_view and not _is_in_frustum(pose[0], pose[1], trunk_z, constraints.frustum):
            break
        for is_tilted in range(2 if tilt else 1):
            if tilt:
                pose[4] = tilt * is_tilted
                _rotate_spheres(spheres, pose, rotated[animal], circles[animal])
            if _is_clear_of_animals(animal, others, rotated, circles, softness, min_gaps_m):
                if is_clear_of_environment(rotated[animal], circles[animal], constraints.limits):
                    return True
                break  # only a neighbour can support a tilted body
    return False


@njit(cache=True)
def _compute_density(circle: FloatArray, circles: FloatArray, others: IntArray) -> float:
    """Return a kernel density of the `others` around `circle`, with its radius as the bandwidth."""
    density = 0.0
    for other in others:
        distance_squared = (circles[other, 0] - circle[0]) ** 2 + (circles[other, 1] - circle[1]) ** 2
        density += max(0.0, 1 - distance_squared / (2 * circle[2]) ** 2) ** 2
    return density


@njit(cache=True)
def _rotate_spheres(spheres: FloatArray, pose: FloatArray, out: FloatArray, circle: FloatArray) -> None:
    """Write (k, 5) `spheres` to (5, k) `out`, and set their bounding `circle`.

    A tilted body is lifted, so that its lowest point stays on the ground.
    """
    cos, sin, tilt = math.cos(pose[3]), math.sin(pose[3]), pose[4]
    low_x, low_y, tilt_cos, tilt_sin = math.cos(pose[5]), math.sin(pose[5]), math.cos(tilt), math.sin(tilt)
    circle[0], circle[1], circle[2] = pose[0], pose[1], 0
    level_bottom = tilted_bottom = np.inf
    for index in range(len(spheres)):
        x, y, z, radius = spheres[index, 0], spheres[index, 1], spheres[index, 2], spheres[index, 3]
        x, y = x * cos - y * sin, x * sin + y * cos
        level_bottom, along = min(level_bottom, z - radius), x * low_x + y * low_y
        shift, z = along * (tilt_cos - 1) + z * tilt_sin, z * tilt_cos - along * tilt_sin
        x, y, tilted_bottom = x + shift * low_x, y + shift * low_y, min(tilted_bottom, z - radius)
        out[0, index], out[1, index], out[2, index], out[3, index] = x, y, z, radius
        out[4, index] = spheres[index, 4]
        circle[2] = max(circle[2], math.sqrt(x**2 + y**2) + radius)
    out[2] += pose[2] + (level_bottom - tilted_bottom)


@njit(inline="always")
def compute_contact_distance(first_radius: Any, second_radius: Any, softness: float) -> Any:
    """Return the least distance of two spheres' centres, if each yields `softness` * the smaller radius."""
    return first_radius + second_radius - 2 * softness * np.minimum(first_radius, second_radius)


@njit(cache=True)
def _is_in_frustum(x: float, y: float, z: float, planes: FloatArray) -> bool:
    for plane in planes:  # noqa: SIM110 (Numba does not support generator expressions)
        if plane[0] * x + plane[1] * y + plane[2] * z + plane[3] < 0:
            return False
    return True


@njit(cache=True)
def _is_clear_of_animals(
    animal: int,
    others: IntArray,
    rotated: FloatArray,
    circles: FloatArray,
    softness: float,
    min_gaps_m: tuple[float, float],
) -> bool:
    """Moves a colliding animal to the front of `others`, since it will probably collide at the next step."""
    clearance_m, min_distance_m = min_gaps_m
    for rank, other in enumerate(others):
        dx, dy = circles[other, 0] - circles[animal, 0], circles[other, 1] - circles[animal, 1]
        if dx * dx + dy * dy < min_distance_m**2 or (
            dx * dx + dy * dy < (circles[other, 2] + circles[animal, 2] + clearance_m) ** 2
            and _spheres_collide(
                rotated[animal], rotated[other], (dx, dy, circles[other, 2]), clearance_m, softness
            )
        ):
            others[0], others[rank] = other, others[0]
            return False
    return True


@njit(cache=True, fastmath=True)
def _spheres_collide(
    first: FloatArray,
    second: FloatArray,
    circle: tuple[float, float, float],
    clearance_m: float,
    softness: float,
) -> bool:
    """Return whether (5, k) sphere sets come within `clearance_m`. `circle` offsets and bounds `second`."""
    dx, dy, second_radius = circle
    for i in range(first.shape[1]):
        x, y, z, radius = first[0, i] - dx, first[1, i] - dy, first[2, i], first[3, i] + clearance_m
        if x**2 + y**2 > (second_radius + radius) ** 2 or (softness and first[4, i]):
            continue
        collision_count = 0
        for j in range(second.shape[1]):  # no early exit, so that the loop is vectorised
            distance_squared = (second[0, j] - x) ** 2 + (second[1, j] - y) ** 2 + (second[2, j] - z) ** 2
            distance = compute_contact_distance(radius, second[3, j], softness)
            collision_count += (distance_squared < distance * abs(distance)) & (softness * second[4, j] == 0)
        if collision_count:
            return True
    return False


@njit(cache=True)
def is_clear_of_environment(spheres: FloatArray, circle: FloatArray, limits: PlacementLimits) -> bool:
    """Test (4, k) `spheres`, whose x and y are relative to the bounding `circle` (x, y, radius)."""
    pen, excluded, obstacles = limits
    centre_x, centre_y, bounding_radius = circle[:3]
    if excluded[0] < centre_x < excluded[2] and excluded[1] < centre_y < excluded[3]:
        return False
    for sphere in spheres.T:
        x, y, radius = centre_x + sphere[0], centre_y + sphere[1], sphere[3]
        if not (pen[0] + radius <= x <= pen[2] - radius and pen[1] + radius <= y <= pen[3] - radius):
            return False
    for slab in obstacles:
        if distance_to_segment(centre_x, centre_y, slab) > bounding_radius + slab[4]:
            continue
        for sphere in spheres.T:
            gap_xy = max(distance_to_segment(centre_x + sphere[0], centre_y + sphere[1], slab) - slab[4], 0)
            gap_z = max(slab[5] - sphere[2], sphere[2] - slab[6], 0)
            if gap_xy**2 + gap_z**2 < sphere[3] ** 2:
                return False
    return True


@njit(cache=True, fastmath=True)
def _compute_max_penetration_m(
    placed: IntArray, fixed: FloatArray, softnesses: FloatArray, state: _PackingState
) -> float:
    rotated, circles, max_depth_m = state.rotated, state.circles, 0.0
    for rank, animal in enumerate(placed):
        for other in placed[:rank]:
            if max(animal, other) < len(fixed) and fixed[animal, 2] == fixed[other, 2]:
                continue  # partners are meant to touch
            dx, dy = circles[other, 0] - circles[animal, 0], circles[other, 1] - circles[animal, 1]
            first, second, other_radius = rotated[animal], rotated[other], circles[other, 2]
            is_near = math.sqrt(dx * dx + dy * dy) <= other_radius + circles[animal, 2]
            softness = max(softnesses[animal], softnesses[other])
            if not (is_near and _spheres_collide(first, second, (dx, dy, other_radius), 0.0, softness)):
                continue
            for a in first.T:
                for b in second.T:
                    distance_squared = (b[0] + dx - a[0]) ** 2 + (b[1] + dy - a[1]) ** 2 + (b[2] - a[2]) ** 2
                    depth_m = compute_contact_distance(a[3], b[3], softness) - math.sqrt(distance_squared)
                    if not softness * (a[4] + b[4]):
                        max_depth_m = max(max_depth_m, depth_m)
    return max_depth_m
