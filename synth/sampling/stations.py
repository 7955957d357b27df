"""Places the animals that occupy a station (a position on a prop) or touch a partner."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, Mesh
from synth.bodies.schema import ContactSpec, PartnerContact, StationContact
from synth.bodies.species import Body
from synth.environments.layout import EnvironmentLayout, Station, SurfaceVoxelGrid
from synth.sampling import packing
from synth.sampling.camera_pose import MAX_DEPTH_RATIO, Viewpoint, bias_heading, points_in_rectangle
from synth.sampling.contact import SOFTNESS_RANGE, get_huddling_fraction
from synth.sampling.packing import PlacementLimits
from synth.sampling.population import ExtraBodySampler, PlacedBody

MAX_STATION_CANDIDATES, ATTEMPTS_PER_STATION = 8, 6
MAX_PARTNER_ATTEMPTS, MAX_PAIR_POSITION_ATTEMPTS = 12, 60
MAX_CONSECUTIVE_FAILURES = 5  # after which a posture is no longer attempted
CLUSTER_STATION_COUNT = 16  # an animal clusters next to one of this many most recently occupied stations
BEDDING_DEPTH_M = 0.06  # vertices below this height may sink into the bedding
CONTACT_FRUSTUM_SCALE = 1.05  # bounds an animal's centre and its contact point
UNBOUNDED_RECTANGLE = np.array([-np.inf, -np.inf, np.inf, np.inf])

type Group = tuple[PlacedBody, ...]  # one animal at a station, or two partners; empty if placement failed


class ConstrainedPlacer:
    """Places the animals whose postures require contact with a station or with a partner."""

    def __init__(
        self,
        layout: EnvironmentLayout,
        viewpoint: Viewpoint,
        extra_sampler: ExtraBodySampler,
        limits: PlacementLimits,
        rng: Generator,
    ) -> None:
        self._layout, self._viewpoint, self._rng = layout, viewpoint, rng
        self._extra_sampler, self._limits = extra_sampler, limits
        self._parameters = viewpoint.parameters
        # In a huddling flock, these animals all press together, as birds do around a feeder.
        self.softness = SOFTNESS_RANGE[1] * get_huddling_fraction(self._parameters)
        self._groups: list[Group] = []
        self._bounding_spheres = np.zeros((0, 4))  # x, y, z and radius of each group
        self._occupied_stations: dict[Station, None] = {}  # an ordered set

    def place_bodies(self, bodies: Sequence[Body]) -> tuple[list[Group], list[Body]]:
        """Return the placed groups and the bodies still to place, at most `len(bodies)` animals in total.

        A partner displaces one of the last bodies. A body that fails gets an unconstrained substitute.
        """
        constrained = [body for body in bodies if body.station or body.partner]
        unconstrained = [body for body in bodies if not (body.station or body.partner)]
        target_body, remaining_count = self._viewpoint.target.body, len(bodies)
        failure_counts: Counter[tuple[str, str]] = Counter()
        for body in sorted(constrained, key=lambda body: (body is not target_body, not body.station)):
            key = body.species.name, body.posture
            group: Group = ()
            if body.station and remaining_count and failure_counts[key] < MAX_CONSECUTIVE_FAILURES:
                group = self._place_at_station(body, body.station)
            elif body.partner and remaining_count > 1 and failure_counts[key] < MAX_CONSECUTIVE_FAILURES:
                group = self._place_with_partner(body, body.partner)
            if group:
                self._groups.append(group)
                self._bounding_spheres = np.vstack([self._bounding_spheres, _compute_bounding_sphere(group)])
                remaining_count, failure_counts[key] = remaining_count - len(group), 0
            else:
                failure_counts[key] += 1
                is_optional = body.station and body.station.optional
                unconstrained += [body] if is_optional else self._extra_sampler.sample_substitutes(body)
        return self._groups, unconstrained[:remaining_count]

    def _place_at_station(self, body: Body, contact: StationContact) -> Group:
        rng, keypoints, hangs = self._rng, contact.keypoint, contact.hangs
        for station in self._rank_free_stations(body, contact)[:MAX_STATION_CANDIDATES]:
            for _ in range(ATTEMPTS_PER_STATION):
                point = station.point + (rng.uniform(-1, 1, 3) * (1, 1, hangs)) @ station.tolerance_axes
                heading = station.heading + rng.uniform(-1, 1) * station.heading_tolerance
                scale = self._sample_scale()
                animal = PlacedBody.from_keypoint_target(point, body, keypoints, scale, heading, hangs)
                height_error_m = abs(animal.locate_keypoints(keypoints)[2] - station.point[2])
                if height_error_m > station.tolerance_axes[2, 2] + 1e-6 or animal.position[2] < 0:
                    continue
                if self._is_clear_of_animals(animal) and self._fits_station(animal, station, contact):
                    self._occupied_stations[station] = None
                    return (animal,)
        return ()

    def _rank_free_stations(self, body: Body, contact: StationContact) -> list[Station]:
        """Return the free stations at which `body` would be in view, with the camera's target first."""
        occupied, target, hangs = self._occupied_stations, self._viewpoint.target.station, contact.hangs
        stations = self._layout.stations
        free = [station for station in stations if station.name == contact.name and station not in occupied]
        if not free:
            return []
        scale = self._parameters.mean_scale
        offset = PlacedBody.from_keypoint_target(np.zeros(3), body, contact.keypoint, scale, 0, hangs).centre
        points = np.array([station.point for station in free])
        offsets_xy = complex(*offset[:2]) * np.exp(1j * np.array([station.heading for station in free]))
        offsets = np.column_stack([offsets_xy.real, offsets_xy.imag, [offset[2]] * len(free)])
        is_body_in_view = self._are_in_view(points * (1, 1, hangs) + offsets)
        in_view = is_body_in_view & (hangs | self._are_in_view(points))
        # A low fixed mount can see no contact point at all. Only a behaviour label depends on seeing it.
        if not (in_view.any() or self._parameters["camera.orbit"] or self._parameters.recipe.behaviours):
            in_view = is_body_in_view
        costs = self._rng.random(len(free))
        neighbours = [station.point for station in occupied if station.name == contact.name]
        if neighbours and self._rng.random() < self._parameters["animals.clustering"]:
            distances_m = np.linalg.norm(points[:, None] - neighbours[-CLUSTER_STATION_COUNT:], axis=2)
            costs = distances_m.min(1) * (1 + costs / 10)
        ranked = [free[index] for index in np.argsort(costs) if in_view[index] or free[index] is target]
        return sorted(ranked, key=lambda station: station is not target)

    def _fits_station(self, animal: PlacedBody, station: Station, contact: StationContact) -> bool:
        """Test collisions with the exact surfaces of props that have stations, and with all other slabs."""
        limits = UNBOUNDED_RECTANGLE, self._limits[1], self._slabs_without_colliders
        if not (points_in_rectangle(animal.position, self._layout.room_bounds) and _is_clear(animal, limits)):
            return False
        vertices = animal.local_to_world(animal.body.mesh.vertices)
        vertices = vertices[vertices[:, 2] > BEDDING_DEPTH_M]
        if not len(vertices):
            return True
        (mins, maxs), contact_point = self._collider_boxes, animal.locate_keypoints(contact.keypoint)
        # The contact may also touch an adjacent prop, such as the next section of a trough.
        contains_contact = ((mins <= contact_point) & (contact_point <= maxs)).all(1)
        for index in np.flatnonzero(((mins <= vertices.max(0)) & (vertices.min(0) <= maxs)).all(1)):
            collider = self._layout.colliders[index]
            may_touch = collider is station.collider or contains_contact[index]
            tested_vertices = _exclude_contact(vertices, animal, contact) if may_touch else vertices
            if collider.intersects_points(tested_vertices):
                return False
        return True

    @cached_property
    def _slabs_without_colliders(self) -> FloatArray:
        collider_slabs = {slab for collider in self._layout.colliders for slab in collider.slabs}
        slabs = [slab for slab in self._layout.obstacles.tolist() if tuple(slab) not in collider_slabs]
        return np.array([*slabs, self._viewpoint.camera_slab])

    @cached_property
    def _collider_boxes(self) -> FloatArray:
        """The (2, n, 3) minimum and maximum corners."""
        boxes = [collider.bounding_box for collider in self._layout.colliders]
        return np.reshape(boxes, (-1, 2, 3)).transpose(1, 0, 2)

    def _place_with_partner(self, body: Body, contact: PartnerContact) -> Group:
        if not (pair := self._sample_pair(body, contact)):
            return ()
        centre, rng, viewpoint = (pair[0].position + pair[1].position) / 2, self._rng, self._viewpoint
        for position in viewpoint.project_to_ground(rng.uniform(0.2, 0.8, (MAX_PAIR_POSITION_ATTEMPTS, 2))):
            yaw = bias_heading(rng.uniform(0, math.tau), viewpoint, rng, allow_frontal=False)
            to_world = PlacedBody(body, 1, position, yaw).local_to_world
            group = tuple(
                replace(animal, position=to_world(animal.position - centre), heading=animal.heading + yaw)
                for animal in pair
            )
            if self._are_in_view(np.array([animal.centre for animal in group])).all() and all(
                _is_clear(animal, self._limits) and self._is_clear_of_animals(animal) for animal in group
            ):
                return group
        return ()

    def _sample_pair(self, body: Body, contact: PartnerContact) -> Group:
        """Return `body` at the origin with a partner that touches it only at the contact point."""
        for _ in range(MAX_PARTNER_ATTEMPTS):
            animal = PlacedBody(body, self._sample_scale(), np.zeros(3), 0)
            point, meets = animal.locate_keypoints(contact.keypoint), contact.meets  # the partner's keypoints
            heading = math.radians(self._rng.uniform(*contact.facing_deg))  # relative to `animal`
            other, scale = self._extra_sampler.sample_partner(body), self._sample_scale()
            partner = PlacedBody.from_keypoint_target(point, other, meets, scale, heading, hangs=False)
            if abs(partner.locate_keypoints(meets)[2] - point[2]) > contact.room_m:  # height tolerance
                continue
            vertices = _exclude_contact(partner.local_to_world(other.mesh.vertices), animal, contact)
            if not _get_voxel_grid(body.mesh).intersects_points(animal.world_to_local(vertices)):
                return animal, partner
        return ()

    def _sample_scale(self) -> float:
        return self._rng.uniform(*self._parameters.recipe.animals.scale)

    def _are_in_view(self, points: FloatArray) -> np.ndarray:
        planes, viewpoint = self._viewpoint.compute_frustum(CONTACT_FRUSTUM_SCALE), self._viewpoint
        is_near = viewpoint.view.world_to_camera(points)[:, 2] < MAX_DEPTH_RATIO * viewpoint.distance_m
        return is_near & (points @ planes[:, :3].T + planes[:, 3] > 0).all(1)

    def _is_clear_of_animals(self, animal: PlacedBody) -> bool:
        clearance_m = 0 if self.softness else self._parameters["animals.clearance_m"]
        spheres, sphere = self._bounding_spheres, _compute_bounding_sphere((animal,))
        gaps_m = np.linalg.norm(spheres[:, :3] - sphere[:3], axis=1) - spheres[:, 3] - sphere[3]
        nearby = (other for index in np.flatnonzero(gaps_m < clearance_m) for other in self._groups[index])
        return all(animal.compute_gap_m(other, self.softness) >= clearance_m for other in nearby)


def _compute_bounding_sphere(group: Group) -> FloatArray:
    spheres = np.concatenate([animal.spheres for animal in group])
    centre = spheres[:, :3].mean(0)
    return np.append(centre, (np.linalg.norm(spheres[:, :3] - centre, axis=1) + spheres[:, 3]).max())


def _is_clear(animal: PlacedBody, limits: PlacementLimits) -> bool:
    spheres = animal.spheres - (*animal.position[:2], 0, 0)
    radius_m = (np.hypot(*spheres[:, :2].T) + spheres[:, 3]).max()
    return packing.is_clear_of_environment(spheres.T.copy(), np.append(animal.position[:2], radius_m), limits)


def _exclude_contact(vertices: FloatArray, animal: PlacedBody, contact: ContactSpec) -> FloatArray:
    """Return the (n, 3) world `vertices` without those near the animal's contact point."""
    distances_m = np.linalg.norm(vertices - animal.locate_keypoints(contact.keypoint), axis=1)
    return vertices[distances_m > contact.contact_m * animal.scale]  # `contact_m` is a radius


@lru_cache(8)
def _get_voxel_grid(mesh: Mesh) -> SurfaceVoxelGrid:
    return SurfaceVoxelGrid([(mesh.vertices, mesh.triangles)])
