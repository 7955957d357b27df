"""Soft contact between animals: how far huddling bodies yield, and how their meshes flatten.

Space is divided between the animals by the distance to their collision spheres: an additively weighted
Voronoi diagram. Each vertex is moved into its own animal's cell, so no two bodies pass through each other.
A yielding sphere counts as a point, so a limb or tail folds against a neighbour without denting it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import njit
from numpy.random import Generator

from blender_scenes.scene import FAR_CLIP_M, FloatArray, Instance
from synth.bodies.skeleton import build_rotations
from synth.bodies.species import Body
from synth.labels.rasteriser import get_kernel_arrays
from synth.recipes.implied_settings import GAP_SETTINGS
from synth.sampling.parameters import SceneParameters

SOFTNESS_RANGE = (0.22, 0.45)  # the fraction of its radius that a collision sphere yields
TILTING_FRACTION = 0.4  # of the huddling animals that lie down; they may rest partly on a neighbour
TILT_RANGE_DEG = (6, 22)
MAX_RESTING_CLEARANCE = 0.3  # between the ground and the largest sphere of a lying body, in its radii
MAX_YIELDING_RADIUS = 0.5  # relative to the largest sphere
MAX_YIELDING_DROP = 0.1  # of a sphere's centre below the trunk, in trunk radii; a lower one bears weight


def is_resting(body: Body) -> bool:
    """Return whether the body's trunk lies on the ground."""
    _, _, z, radius = body.spheres[body.spheres[:, 3].argmax()].tolist()
    return body.medium == "ground" and z - radius < MAX_RESTING_CLEARANCE * radius


def stack_spheres(bodies: Sequence[Body]) -> FloatArray:
    """Return the (n, k, 5) collision spheres, largest first. A body with fewer than k repeats its own.

    The fifth value is 1 for a sphere that yields completely in a huddle: a thin part, unless it is a leg that
    supports the body or is held above the trunk.
    """
    stacked = np.zeros((len(bodies), max(len(body.spheres) for body in bodies), 5))
    for spheres, body in zip(stacked, bodies, strict=True):
        largest_first = np.argsort(-body.spheres[:, 3], kind="stable")
        spheres[:, :4] = body.spheres[np.resize(largest_first, len(spheres))]
    heights, radii = stacked[..., 2], stacked[..., 3]
    trunk_bottom, trunk_top = heights[:, :1] - radii[:, :1], heights[:, :1] + radii[:, :1]
    is_beside_trunk = (heights > trunk_bottom - MAX_YIELDING_DROP * radii[:, :1]) & (heights < trunk_top)
    stacked[..., 4] = is_beside_trunk & (radii < MAX_YIELDING_RADIUS * radii[:, :1])
    return stacked


def get_huddling_fraction(parameters: SceneParameters) -> float:
    """Return `animals.huddling`, or 0 if the scene requires a gap between its animals."""
    return 0 if any(parameters[key] > 0 for key in GAP_SETTINGS) else parameters["animals.huddling"]


def sample_huddling(bodies: Sequence[Body], fraction: float, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """Return each body's softness, which is 0 unless it huddles, and its allowed tilt in radians."""
    count = len(bodies)
    if not fraction or bodies[0].medium == "air":
        return np.zeros(count), np.zeros(count)
    is_huddling = rng.random(count) < fraction
    may_tilt = is_huddling & (rng.random(count) < TILTING_FRACTION) & [is_resting(body) for body in bodies]
    softnesses, tilts = rng.uniform(*SOFTNESS_RANGE, count), np.radians(rng.uniform(*TILT_RANGE_DEG, count))
    return np.where(is_huddling, softnesses, 0), np.where(may_tilt, tilts, 0)


def tilt_instance(instance: Instance, tilt: float, azimuth: float) -> Instance:
    """Rotate the instance about its origin by `tilt` radians, lowering the side that faces `azimuth`.

    Its lowest vertex ends on the ground.
    """
    yaw, transform = build_rotations(2, np.array(azimuth)), instance.transform.copy()
    transform[:3, :3] = yaw @ build_rotations(1, np.array(tilt)) @ yaw.T @ transform[:3, :3]
    transform[2, 3] = -(instance.mesh.vertices @ transform[2, :3]).min()
    return replace(instance, transform=transform)


def flatten_instances(instances: Sequence[Instance], spheres: FloatArray) -> list[Instance]:
    """Set the `flattened_vertices` of the instances that touch. `spheres` is from `stack_spheres`."""
    transforms = np.array([instance.transform for instance in instances])
    centres = spheres[..., :3] @ transforms[:, :3, :3].transpose(0, 2, 1) + transforms[:, None, :3, 3]
    radii = spheres[..., 3] * np.linalg.norm(transforms[:, :3, :1], axis=1)
    world_spheres, centroids = np.dstack([centres, radii, spheres[..., 4]]), centres.mean(1)
    bounding_radii = (np.linalg.norm(centres - centroids[:, None], axis=2) + radii).max(1)
    bounds, results = np.column_stack([centroids, bounding_radii]), []
    for index, instance in enumerate(instances):
        vertices, contacts = None, _find_contact_spheres(index, world_spheres, bounds, transforms[index])
        if len(contacts):
            vertices = _flatten_vertices(get_kernel_arrays(instance.mesh)[0], spheres[index], contacts)
        results.append(replace(instance, flattened_vertices=vertices))
    return results


@njit(inline="always")
def _compute_distance(sphere: FloatArray, x: float, y: float, z: float) -> float:
    """Return the signed distance of a point from the surface of a sphere."""
    return math.sqrt((sphere[0] - x) ** 2 + (sphere[1] - y) ** 2 + (sphere[2] - z) ** 2) - sphere[3]


@njit(inline="always")
def _spheres_overlap(first: FloatArray, second: FloatArray) -> bool:
    return _compute_distance(first, second[0], second[1], second[2]) < second[3]


@njit(cache=True, fastmath=True)
def _find_contact_spheres(
    animal: int, spheres: FloatArray, bounds: FloatArray, transform: FloatArray
) -> FloatArray:
    """Return the (m, 5) spheres of other animals that overlap one of `animal`, in the space of its mesh."""
    contacts = []
    for other in range(len(spheres)):
        if other == animal or not _spheres_overlap(bounds[animal], bounds[other]):
            continue
        for sphere in spheres[other]:
            if _spheres_overlap(sphere, bounds[animal]):
                for own_sphere in spheres[animal]:
                    if _spheres_overlap(sphere, own_sphere):
                        contacts.append(sphere)
                        break
    result, scale_squared = np.zeros((len(contacts), 5)), np.square(transform[:3, 0]).sum()
    for index, sphere in enumerate(contacts):
        for row in range(3):
            for axis in range(3):
                result[index, axis] += (
                    (sphere[row] - transform[row, 3]) * transform[row, axis] / scale_squared
                )
        result[index, 3], result[index, 4] = sphere[3] / math.sqrt(scale_squared), sphere[4]
    return result


@njit(cache=True)
def _select_cell_sites(spheres: FloatArray, contacts: FloatArray) -> FloatArray:
    """Shrink yielding spheres to points, and omit those inside a firm contact sphere: they have no cell."""
    sites, has_cell = spheres.copy(), np.ones(len(spheres), np.bool_)
    for index, site in enumerate(sites):
        if site[4]:
            site[3] = 0
            for contact in contacts:
                has_cell[index] &= contact[4] > 0 or not _spheres_overlap(contact, site)
    return sites[has_cell]


@njit(cache=True, fastmath=True, error_model="numpy")
def _flatten_vertices(vertices: FloatArray, own_spheres: FloatArray, contacts: FloatArray) -> FloatArray:
    """Move each vertex towards the centre of its nearest own sphere, until no contact sphere is nearer."""
    result, own_spheres = vertices.copy(), _select_cell_sites(own_spheres, contacts)
    for vertex in range(len(vertices)):
        x, y, z = vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2]
        inside_count = 0
        for index in range(len(contacts)):  # no early exit, so that the loop is vectorised
            dx, dy, dz = contacts[index, 0] - x, contacts[index, 1] - y, contacts[index, 2] - z
            inside_count += dx * dx + dy * dy + dz * dz < contacts[index, 3] ** 2
        if not inside_count:
            continue
        nearest, min_distance = 0, FAR_CLIP_M
        for index in range(len(own_spheres)):
            distance = _compute_distance(own_spheres[index], x, y, z)
            if distance < min_distance:
                nearest, min_distance = index, distance
        centre_x, centre_y, centre_z, radius, _ = own_spheres[nearest]
        x, y, z, length, fraction = x - centre_x, y - centre_y, z - centre_z, min_distance + radius, 1.0
        for index in range(len(contacts)):
            # The bisector of two spheres is a hyperboloid, which a ray from either centre meets at most once.
            dx, dy, dz = (
                contacts[index, 0] - centre_x,
                contacts[index, 1] - centre_y,
                contacts[index, 2] - centre_z,
            )
            radius_difference = contacts[index, 3] * (1 - contacts[index, 4]) - radius
            denominator = 2 * (x * dx + y * dy + z * dz + length * radius_difference)
            if denominator > 0:
                fraction = min(
                    fraction, max(dx * dx + dy * dy + dz * dz - radius_difference**2, 0) / denominator
                )
        result[vertex, 0], result[vertex, 1] = centre_x + fraction * x, centre_y + fraction * y
        result[vertex, 2] = centre_z + fraction * z
    return result
