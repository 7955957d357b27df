"""Places props one at a time, tracks their collision volumes, and scatters them in front of a camera."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, Instance, PinholeCamera, Vector3
from synth.environments.asset_cache import Submesh, get_environment_assets
from synth.environments.layout import EnvironmentLayout, PropCollider, Rectangle, Slab, Station
from synth.environments.schema import Environment, PlacementRule
from synth.randomness import sample_integer, sample_log_uniform, sample_uniform, sample_weighted_name

MIN_OBSTACLE_HEIGHT_M = 0.012  # lower geometry counts as floor
HEADROOM_M = 1.2  # geometry above this height leaves the floor free for other props
OVERSCAN = 1.2  # props that stand slightly outside the image still extend into it
MIN_SPACING_RADII = 0.7  # in prop radii; otherwise props would overlap in a close-up's small ground area
MAX_SCATTER_DISTANCE_M = 600.0
MIN_OCCLUDER_HEIGHT_M = 0.2  # lower props may stand between the camera and the look-at point
SIGHT_LINE_CLEARANCE_M = 0.6  # between taller or solid props and the line from camera to look-at point

type GroundPoint = tuple[float, float]


@dataclass(frozen=True)
class PlanarTransform:
    """A scale, then a rotation about z, then a translation."""

    position: Vector3
    heading: float = 0.0  # radians from +x towards +y
    scale: Vector3 = (1.0, 1.0, 1.0)

    def to_matrix(self) -> FloatArray:
        (x, y, z), (sx, sy, sz) = self.position, self.scale
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        rows = [sx * cos, -sy * sin, 0, x], [sx * sin, sy * cos, 0, y], [0, 0, sz, z], [0, 0, 0, 1]
        return np.array(rows)

    def compute_slab(self, submesh: Submesh) -> Slab:
        """Return the transformed bounding box as a slab: a segment along local x, a radius and a z range."""
        (x, y, z), (sx, sy, sz) = self.position, self.scale
        (min_x, min_y, min_z), (max_x, max_y, max_z) = submesh.bounds
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        start, end, lateral_offset = sx * min_x, sx * max_x, sy * (max_y + min_y) / 2
        x, y = x - lateral_offset * sin, y + lateral_offset * cos
        segment = (x + start * cos, y + start * sin, x + end * cos, y + end * sin)
        return (*segment, sy * (max_y - min_y) / 2, z + sz * min_z, z + sz * max_z)


class PropPlacer:
    """Accumulates props, with their obstacles, feeders, stations and colliders, to add to `layout`."""

    def __init__(self, environment: Environment, layout: EnvironmentLayout, rng: Generator) -> None:
        self.environment, self.layout, self.rng = environment, layout, rng
        self.assets, theme = get_environment_assets(environment), layout.style.theme
        self.rules = environment.placements + (() if theme is None else environment.themes[theme].placements)
        self._obstacles: list[Slab] = []
        self._instances: list[Instance] = []
        self._station_props: list[Instance] = []
        self._feeders: list[tuple[float, ...]] = []
        self._stations: list[Station] = []
        self._colliders: list[PropCollider] = []

    def build_layout(self) -> EnvironmentLayout:
        """Return a copy of `layout` that includes everything placed so far."""
        return replace(
            self.layout,
            props=(*self.layout.props, *self._instances),
            obstacles=np.vstack([self.layout.obstacles, *self._obstacles]),
            feeders=np.vstack([self.layout.feeders, *self._feeders]),
            stations=(*self.layout.stations, *self._stations),
            colliders=(*self.layout.colliders, *self._colliders),
            station_props=self.layout.station_props.union(self._station_props),
        )

    def compute_occupied_areas(self, *reserved: Slab) -> FloatArray:
        """Return the (n, 4) footprints of all obstacles so far, and of the `reserved` slabs."""
        return compute_footprints([*self.layout.obstacles, *self._obstacles, *reserved])

    def is_terrain_allowed(self, rule: PlacementRule, x: float, y: float) -> bool:
        is_water = rectangle_contains(self.layout.water_bounds, x, y)
        return rule.over in ("both", "water" if is_water else "land")  # `over` is the allowed terrain

    def sample_rules(self, *kinds: str) -> Iterator[tuple[PlacementRule, int]]:
        """Yield (rule, count), with probability `chance`, if its placement mode (`where`) is in `kinds`."""
        for rule in self.rules:
            if rule.where in kinds and self.rng.random() < rule.chance:
                yield rule, sample_integer(rule.count, self.rng)

    def sample_variant(self, prop_name: str) -> tuple[Submesh, ...]:
        variant = int(self.rng.random() * self.environment.props[prop_name].variants)
        return self.assets.get_submeshes(prop_name, variant)

    def sample_scattered_pose(self, rule: PlacementRule, x: float, y: float) -> PlanarTransform:
        """Sample a pose at (x, y), with a uniform heading and a slightly non-uniform scale."""
        size, (turns, jitter_x, jitter_y) = sample_uniform(rule.scale, self.rng), self.rng.random(3).tolist()
        scale = (size * (0.85 + 0.3 * jitter_x), size * (0.85 + 0.3 * jitter_y), size)
        return PlanarTransform((x, y, sample_uniform(rule.height_m, self.rng)), turns * math.tau, scale)

    def add_instance(
        self, submesh: Submesh, transform: FloatArray, shade: float = 1.0, casts_shadow: bool = True
    ) -> None:
        """Add a submesh with no collision volume. `shade` is a brightness multiplier."""
        style = self.layout.style
        material = style.choices.get(submesh.material, submesh.material)  # resolves a material alias
        red, green, blue = style.tints[material]
        mesh, tint = self.assets.get_mesh(submesh, material), (red * shade, green * shade, blue * shade)
        patches = style.patches[material]
        self._instances.append(Instance(mesh, transform, tint, style.texture_shift, 0, casts_shadow, patches))

    def place_prop(
        self, rule: PlacementRule, name: str, poses: list[PlanarTransform], occupied: FloatArray | None = None
    ) -> bool:
        """Add a prop at all poses, or at none (returning False) if one overlaps the (n, 4) `occupied`."""
        prop, submeshes = self.environment.props[name], self.sample_variant(name)
        slabs_by_pose = [tuple(map(pose.compute_slab, submeshes)) for pose in poses]
        obstacles = [] if prop.soft else [slab for slabs in slabs_by_pose for slab in slabs]
        obstacles = [slab for slab in obstacles if slab[6] > MIN_OBSTACLE_HEIGHT_M]
        if obstacles and occupied is not None:  # a `soft` prop has no collision volume
            boxes = compute_footprints(obstacles)[:, None]
            if ((boxes[..., :2] < occupied[:, 2:]) & (boxes[..., 2:] > occupied[:, :2])).all(axis=-1).any():
                return False
        self._obstacles += obstacles
        for pose, slabs in zip(poses, slabs_by_pose, strict=True):
            transform, shade = pose.to_matrix(), sample_uniform(rule.shade, self.rng)
            for submesh in submeshes:
                self.add_instance(submesh, transform, shade, prop.blocks_light)
            if prop.stations:  # positions that one animal each can occupy
                collider = None
                if not prop.soft:
                    collider = PropCollider(self.assets.get_voxel_grid(submeshes), transform, slabs)
                    self._colliders.append(collider)
                for spec in prop.stations:
                    self._stations += Station.from_spec(spec, transform, collider)
                self._station_props += self._instances[-len(submeshes) :]
            if rule.feeder:  # animals gather around it
                self._feeders.append(max(slabs, key=lambda slab: slab[4])[:5])  # the widest submesh
        return True


def compute_footprints(slabs: list[Slab]) -> FloatArray:
    """Return the (n, 4) axis-aligned ground rectangles of the slabs that extend below `HEADROOM_M`."""
    rows = np.array(slabs).reshape(-1, 7)
    rows = rows[rows[:, 5] < HEADROOM_M]
    starts, ends, radii = rows[:, :2], rows[:, 2:4], rows[:, 4:5]
    extents = np.abs(ends - starts)
    margins = extents[:, ::-1] / np.maximum(np.hypot(*extents.T), 1e-9)[:, None] * radii
    return np.hstack([np.minimum(starts, ends) - margins, np.maximum(starts, ends) + margins])


def rectangle_contains(rectangle: Rectangle | None, x: float, y: float) -> bool:
    return rectangle is not None and rectangle[0] < x < rectangle[2] and rectangle[1] < y < rectangle[3]


def place_props_in_view(placer: PropPlacer, camera: PinholeCamera, look_at: FloatArray) -> EnvironmentLayout:
    """Scatter props on the visible ground (`in_view` rules) and beyond the look-at point (`behind`)."""
    rng, eye, target = placer.rng, tuple(camera.position[:2].tolist()), tuple(look_at[:2].tolist())
    for rule, count in placer.sample_rules("in_view", "behind"):
        if rule.where == "in_view":
            points = _sample_visible_ground(camera, math.dist(eye, target) + rule.distance_m[1], count, rng)
            radius_m = min(placer.assets.compute_prop_size_m(name)[0] for name in rule.prop)
            points = _enforce_spacing(points, MIN_SPACING_RADII * rule.scale[0] * radius_m)
        else:
            points = _sample_background_points(placer, rule, count, camera, target)
        for x, y in points:
            if placer.is_terrain_allowed(rule, x, y):
                name, pose = sample_weighted_name(rule.prop, rng), placer.sample_scattered_pose(rule, x, y)
                if not _blocks_sight_line(placer, name, pose, eye, target):
                    placer.place_prop(rule, name, [pose])
    # A conveyor moves its layout's `station_props`, but scattered props stay in place.
    return replace(placer.build_layout(), station_props=placer.layout.station_props)


def _sample_visible_ground(
    camera: PinholeCamera, max_distance_m: float, count: int, rng: Generator
) -> list[GroundPoint]:
    """Sample up to `count` visible points, weighted towards the distance, where props appear small."""
    pixels = rng.uniform(-0.5, 0.5, (8 * count, 2)) * [camera.width, camera.height] * OVERSCAN
    directions = np.column_stack([pixels, np.full(len(pixels), camera.focal_px)]) @ camera.rotation
    directions = directions[directions[:, 2] < 0]
    offsets = directions[:, :2] * camera.position[2] / -directions[:, 2:]
    distances_m = np.hypot(*offsets.T)
    order = np.argsort(rng.exponential(size=len(directions)) / (distances_m + 1e-6) ** 1.5)
    return (camera.position[:2] + offsets[order[distances_m[order] < max_distance_m][:count]]).tolist()


def _enforce_spacing(points: list[GroundPoint], min_distance_m: float) -> list[GroundPoint]:
    accepted: list[GroundPoint] = []
    for point in points:
        if all(math.dist(point, other) >= min_distance_m for other in accepted):
            accepted.append(point)
    return accepted


def _sample_background_points(
    placer: PropPlacer, rule: PlacementRule, count: int, camera: PinholeCamera, target: GroundPoint
) -> list[GroundPoint]:
    """Sample points on an arc behind `target`. Land props that fall in the water move to its far shore."""
    (x, y), water, rng = camera.position[:2].tolist(), placer.layout.water_bounds, placer.rng
    bearing = math.atan2(target[1] - y, target[0] - x)
    target_m, behind_m = math.dist((x, y), target), sample_log_uniform(rule.distance_m, rng)
    half_angle = math.atan(camera.width / 2 / camera.focal_px) * OVERSCAN
    half_angle += rule.scale[1] / (target_m + behind_m + rule.scale[1])
    points = []
    for index in range(count):
        angle = bearing + half_angle * (2 * (index + rng.random()) / count - 1)
        cos, sin, jitter_m = math.cos(angle), math.sin(angle), behind_m * 0.4 * rng.random()
        range_m = target_m + behind_m + jitter_m
        if water and rule.over == "land" and rectangle_contains(water, x + range_m * cos, y + range_m * sin):
            range_m = ((water[3] if sin > 0 else water[1]) - y) / (sin or 1e-9) + jitter_m + 0.01
        if 0 < range_m < MAX_SCATTER_DISTANCE_M:
            points.append((x + range_m * cos, y + range_m * sin))
    return points


def _blocks_sight_line(
    placer: PropPlacer, name: str, pose: PlanarTransform, eye: GroundPoint, target: GroundPoint
) -> bool:
    radius_m, height_m = placer.assets.compute_prop_size_m(name)
    is_low = pose.position[2] + pose.scale[2] * height_m < MIN_OCCLUDER_HEIGHT_M
    if is_low and placer.environment.props[name].soft:  # a soft prop has no collision volume
        return False
    # Complex numbers serve as 2D vectors. A low solid prop only has to clear the target.
    offset, sight_line = complex(*pose.position[:2]) - complex(*eye), complex(*target) - complex(*eye)
    fraction = 1 if is_low else min(max((offset / (sight_line or 1)).real, 0), 1)
    return abs(offset - fraction * sight_line) < max(pose.scale[:2]) * radius_m + SIGHT_LINE_CLEARANCE_M
