"""A sampled layout of an environment: its props, lights, stations and collision geometry."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from blender_scenes.scene import Colour, FloatArray, Instance, NoisePatch, PointLight, Sky, SunLight
from synth.environments.primitives import TriangleGeometry, merge_geometries
from synth.environments.schema import StationSpec

MIN_VOXEL_M = 0.008
MAX_VOXEL_COUNT = 2_000_000

type Rectangle = tuple[float, float, float, float]  # min x, min y, max x, max y, in metres
# A collision volume around a line segment on the ground plane: x1, y1, x2, y2, radius, min z, max z.
type Slab = tuple[float, float, float, float, float, float, float]


class SurfaceVoxelGrid:
    """The voxels that the meshes' surfaces pass through. Unlike a bounding box, it leaves openings free."""

    def __init__(self, geometries: Iterable[TriangleGeometry]) -> None:
        vertices, triangles = merge_geometries(geometries)
        self.min_corner, self.max_corner = vertices.min(0), vertices.max(0)
        size_m = np.maximum(self.max_corner - self.min_corner, 20 * MIN_VOXEL_M)
        corners = vertices[triangles]
        edge_lengths = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        # The total edge length, surface area and volume must each cover a bounded number of voxels.
        longest, shortest = edge_lengths.max(1), edge_lengths.min(1)
        per_voxel = np.array([longest.sum(), longest @ shortest, size_m.prod()]) / MAX_VOXEL_COUNT
        limits_m = (float(measure) ** (1 / dimension) for dimension, measure in enumerate(per_voxel, 1))
        self._voxel_m = max(MIN_VOXEL_M, *limits_m)
        self._occupied = np.zeros(self._points_to_voxels(self.max_corner) + 2, bool)
        surface_points = _tessellate_to_points(corners, edge_lengths, self._voxel_m)
        self._occupied[tuple(self._points_to_voxels(surface_points).T)] = True

    def intersects_points(self, points: FloatArray) -> bool:
        """Return whether any of the (n, 3) points, in mesh space, lies in an occupied voxel."""
        margin_m = self._voxel_m / 2
        in_grid = ((points >= self.min_corner - margin_m) & (points <= self.max_corner + margin_m)).all(1)
        return bool(self._occupied[tuple(self._points_to_voxels(points[in_grid]).T)].any())

    def _points_to_voxels(self, points: FloatArray) -> np.ndarray:
        return np.rint((points - self.min_corner) / self._voxel_m).astype(int)


def _tessellate_to_points(corners: FloatArray, edge_lengths: FloatArray, spacing_m: float) -> FloatArray:
    """Cover (n, 3, 3) triangles with points, on a fan of lines from the corner opposite the shortest edge."""
    start, end, apex = corners[np.arange(len(corners)), (edge_lengths.argmin(1) + np.arange(3)[:, None]) % 3]
    line_counts = np.ceil(edge_lengths.min(1) / spacing_m).astype(int) + 1
    step_counts = np.ceil(edge_lengths.max(1) / spacing_m).astype(int) + 1
    point_counts = line_counts * step_counts
    face = np.repeat(np.arange(len(corners)), point_counts)
    index_in_face = np.arange(len(face)) - (point_counts.cumsum() - point_counts)[face]
    line, step = np.divmod(index_in_face, step_counts[face])
    u, v = line / np.maximum(line_counts[face] - 1, 1), step / np.maximum(step_counts[face] - 1, 1)
    return apex[face] + v[:, None] * ((start - apex)[face] + u[:, None] * (end - start)[face])


@dataclass(frozen=True, eq=False)
class PropCollider:
    """The exact collision geometry of a placed, solid prop that has stations."""

    voxel_grid: SurfaceVoxelGrid
    transform: FloatArray  # (4, 4), prop to world
    slabs: tuple[Slab, ...]  # its rows of `EnvironmentLayout.obstacles`

    def intersects_points(self, world_points: FloatArray) -> bool:
        offsets = world_points - self.transform[:3, 3]
        return self.voxel_grid.intersects_points(np.linalg.solve(self.transform[:3, :3], offsets.T).T)

    @property
    def bounding_box(self) -> tuple[FloatArray, FloatArray]:
        """The minimum and maximum corners of its axis-aligned box in world space."""
        linear, low, high = self.transform[:3, :3], self.voxel_grid.min_corner, self.voxel_grid.max_corner
        centre = linear @ (low + high) / 2 + self.transform[:3, 3]
        half_size = np.abs(linear) @ (high - low) / 2
        return centre - half_size, centre + half_size


@dataclass(frozen=True, eq=False)
class Station:
    """A point in world space that one animal can occupy, such as a feed fence slot or a carcass hook."""

    name: str
    point: FloatArray  # (3,)
    heading: float  # radians from +x towards +y
    heading_tolerance: float  # radians to either side
    tolerance_axes: FloatArray  # (3, 3); rows are the half-axes of the box that the keypoint must be in
    exclusion_radius_m: float  # for animals without a station
    collider: PropCollider | None  # of its prop; None if the prop has no collision volume

    @classmethod
    def from_spec(cls, spec: StationSpec, transform: FloatArray, collider: PropCollider | None) -> list[Self]:
        """Return the `spec.copies` stations of a prop with the (4, 4) prop-to-world `transform`."""
        linear, origin = transform[:3, :3], transform[:3, 3]
        heading = math.atan2(linear[1, 0], linear[0, 0]) + math.radians(spec.facing_deg)  # plus local yaw
        tolerances = math.radians(spec.turn_deg), (linear * spec.room_m).T  # of heading and of position
        points = (origin + linear @ (spec.at_m + np.multiply(spec.step_m, i)) for i in range(spec.copies))
        return [cls(spec.name, point, heading, *tolerances, spec.keep_off_m, collider) for point in points]


@dataclass(frozen=True)
class LayoutStyle:
    """Appearance that is sampled once per layout, so that props added later match it."""

    theme: str | None  # a named set of materials and props, such as a season
    choices: dict[str, str]  # the sampled material name for each material alias
    tints: dict[str, Colour]  # by material name
    texture_shift: float  # a random offset of the texture coordinates
    patches: dict[str, tuple[NoisePatch, ...]]  # puddles and dung, by material name


@dataclass(frozen=True, eq=False)
class EnvironmentLayout:
    """Ground and water are flat at z = 0. The lights render a white floor as neutral, with a value near 1."""

    style: LayoutStyle
    pen_bounds: Rectangle  # contains the animals
    focus_bounds: Rectangle  # contains the camera's look-at point
    room_bounds: Rectangle  # contains the camera
    ceiling_m: float = math.inf  # maximum camera height
    water_bounds: Rectangle | None = None  # for swimming animals only
    props: tuple[Instance, ...] = ()
    lights: tuple[SunLight | PointLight, ...] = ()
    sky: Sky = field(default_factory=Sky)
    # (n, 7) slabs that animals and the camera must not enter, and (n, 5) segments that animals gather around.
    obstacles: FloatArray = field(default_factory=lambda: np.zeros((0, 7)))
    feeders: FloatArray = field(default_factory=lambda: np.zeros((0, 5)))  # x1, y1, x2, y2, radius
    stations: tuple[Station, ...] = ()
    colliders: tuple[PropCollider, ...] = ()
    station_props: frozenset[Instance] = frozenset()  # the `props` that have stations
