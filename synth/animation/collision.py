"""Collision detection and response between walking bodies, and against the walls of a lane.

`poses` is (n, 3): x along the lane, y across it, and the heading in radians. `colliders` is (n, k, 4)
cylinders: x, radius, min z, max z. `walls` is (2, m): x, half width. `range_m` is the largest centre distance
of two bodies in contact. A contact has a unit normal (`nx`, `ny`) and an `offset` along the body's spine.
"""

import math

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray

MAX_ITERATIONS = 40
PENETRATION_TOLERANCE_M = 0.005
BLOCKING_FRACTION = 0.55  # of two cylinders' summed radii; at a larger lateral distance, bodies slide past

type Contact = tuple[float, ...]


@njit(cache=True)
def resolve_collisions(
    poses: FloatArray, colliders: FloatArray, walls: FloatArray, inverse_masses: FloatArray, range_m: float
) -> float:
    """Separate the bodies by editing `poses` in place. Return the last iteration's deepest penetration."""
    max_depth = 0.0
    for _ in range(MAX_ITERATIONS):
        max_depth = 0.0
        for i in range(len(poses)):
            for j in range(i):
                depth, nx, ny, offset_i, offset_j = _find_body_contact(poses, colliders, i, j, range_m)
                if depth > 0:
                    max_depth = max(max_depth, depth)
                    weight = inverse_masses[i] / (inverse_masses[i] + inverse_masses[j])
                    _push_body(poses, i, offset_i, nx * depth * weight, ny * depth * weight, range_m)
                    depth *= weight - 1
                    _push_body(poses, j, offset_j, nx * depth, ny * depth, range_m)
            depth, nx, ny, offset_i = _find_wall_contact(poses, colliders, i, walls)
            if depth > 0:
                max_depth = max(max_depth, depth)
                _push_body(poses, i, offset_i, nx * depth, ny * depth, range_m)
        if max_depth < PENETRATION_TOLERANCE_M:
            break
    return max_depth


@njit(cache=True)
def compute_penetration_m(
    poses: FloatArray, colliders: FloatArray, index: int, walls: FloatArray, range_m: float
) -> float:
    """Return the deepest penetration of body `index` into another body or a wall, or 0 without contact."""
    max_depth = _find_wall_contact(poses, colliders, index, walls)[0]
    for other in range(len(poses)):
        if other != index:
            max_depth = max(max_depth, _find_body_contact(poses, colliders, index, other, range_m)[0])
    return max_depth


@njit(cache=True)
def find_blockers(poses: FloatArray, colliders: FloatArray, range_m: float) -> FloatArray:
    """Return (n, 3): the free distance ahead, the blocking body's index (or -1), and its leftward offset."""
    blockers = np.zeros((len(poses), 3))
    for i in range(len(poses)):
        blockers[i, 0], blockers[i, 1] = range_m, -1
        cos, sin = math.cos(poses[i, 2]), math.sin(poses[i, 2])
        for j in range(len(poses)):
            x, y = poses[j, 0] - poses[i, 0], poses[j, 1] - poses[i, 1]
            forward, left = x * cos + y * sin, y * cos - x * sin
            if not range_m / 4 < forward < 2 * range_m or abs(left) > range_m / 2:
                continue
            angle = poses[j, 2] - poses[i, 2]
            relative_cos, relative_sin = math.cos(angle), math.sin(angle)
            for b in range(colliders.shape[1]):
                x, y = forward + colliders[j, b, 0] * relative_cos, left + colliders[j, b, 0] * relative_sin
                for a in range(colliders.shape[1]):
                    radius_sum = colliders[i, a, 1] + colliders[j, b, 1]
                    if abs(y) < BLOCKING_FRACTION * radius_sum and _overlap_vertically(colliders, i, a, j, b):
                        gap = x - colliders[i, a, 0] - math.sqrt(radius_sum**2 - y**2)
                        if gap < blockers[i, 0]:
                            blockers[i, 0], blockers[i, 1], blockers[i, 2] = gap, j, left
    return blockers


@njit(inline="always")
def _overlap_vertically(colliders: FloatArray, i: int, a: int, j: int, b: int) -> bool:
    """Return whether cylinder `a` of body `i` and cylinder `b` of body `j` share a height."""
    return colliders[i, a, 2] < colliders[j, b, 3] and colliders[j, b, 2] < colliders[i, a, 3]


@njit(cache=True)
def _find_body_contact(poses: FloatArray, colliders: FloatArray, i: int, j: int, range_m: float) -> Contact:
    """Return the deepest contact: its depth, the x and y of its normal towards `i`, and both offsets."""
    contact = (0.0, 0.0, 0.0, 0.0, 0.0)
    x, y = poses[i, 0] - poses[j, 0], poses[i, 1] - poses[j, 1]
    if x * x + y * y > range_m**2:
        return contact
    cos_i, sin_i = math.cos(poses[i, 2]), math.sin(poses[i, 2])
    cos_j, sin_j = math.cos(poses[j, 2]), math.sin(poses[j, 2])
    max_radius_j = 0.0
    for b in range(colliders.shape[1]):
        max_radius_j = max(max_radius_j, colliders[j, b, 1])
    for a in range(colliders.shape[1]):
        offset_i = colliders[i, a, 0]
        lateral_distance = (y + offset_i * sin_i) * cos_j - (x + offset_i * cos_i) * sin_j
        if abs(lateral_distance) > colliders[i, a, 1] + max_radius_j:
            continue
        for b in range(colliders.shape[1]):
            offset_j, radius_sum = colliders[j, b, 0], colliders[i, a, 1] + colliders[j, b, 1]
            dx, dy = x + offset_i * cos_i - offset_j * cos_j, y + offset_i * sin_i - offset_j * sin_j
            if dx**2 + dy**2 < radius_sum**2 and _overlap_vertically(colliders, i, a, j, b):
                distance = math.sqrt(dx**2 + dy**2) + 1e-9
                if radius_sum - distance > contact[0]:
                    contact = (radius_sum - distance, dx / distance, dy / distance, offset_i, offset_j)
    return contact


@njit(cache=True)
def _find_wall_contact(poses: FloatArray, colliders: FloatArray, index: int, walls: FloatArray) -> Contact:
    """Return the deepest contact: its depth, the x and y of its inward normal, and its offset."""
    contact = (0.0, 0.0, 0.0, 0.0)
    cos, sin = math.cos(poses[index, 2]), math.sin(poses[index, 2])
    for cylinder in range(colliders.shape[1]):
        offset, radius = colliders[index, cylinder, 0], colliders[index, cylinder, 1]
        x, y = poses[index, 0] + offset * cos, poses[index, 1] + offset * sin
        end = 1  # of the wall segment that contains x
        while end < walls.shape[1] - 1 and walls[0, end] < x:
            end += 1
        slope = (walls[1, end] - walls[1, end - 1]) / (walls[0, end] - walls[0, end - 1])
        norm = math.sqrt(1 + slope**2)
        depth = radius + (abs(y) - walls[1, end] - slope * (x - walls[0, end])) / norm
        if depth > contact[0]:
            contact = (depth, slope / norm, -math.copysign(1, y) / norm, offset)
    return contact


@njit(cache=True)
def _push_body(poses: FloatArray, index: int, offset: float, dx: float, dy: float, range_m: float) -> None:
    """Displace the spine point at `offset` by (dx, dy), translating and rotating the body as a rigid rod."""
    torque = offset * (math.cos(poses[index, 2]) * dy - math.sin(poses[index, 2]) * dx)
    inertia = range_m**2 / 12
    linear_fraction = 1 / (1 + torque**2 / (dx * dx + dy * dy + 1e-18) / inertia)
    poses[index, 0] += dx * linear_fraction
    poses[index, 1] += dy * linear_fraction
    poses[index, 2] += torque * linear_fraction / inertia
