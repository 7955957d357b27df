"""The geometry blocks of a species file, and the field types that all of its blocks share.

Points are in the rest pose, in metres: x forward, y left, z up.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from synth.recipes.field_types import ConfigSection, HexColour, ModelFile, Names, OneOrMore

MAX_COORDINATE_M = 5.0
MIN_SCALE_FACTOR, MAX_SCALE_FACTOR = 0.05, 20
MODEL_ROOT_BONE = "body"  # the root bone of an imported model, and also its only part


def _validate_name(value: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", value):
        raise ValueError(f"must be a name like white_goose2, in lowercase ASCII, not {value!r}")
    return value


Name = Annotated[str, Field(max_length=40), AfterValidator(_validate_name)]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Polyline = Annotated[tuple[Point, ...], Field(min_length=2, max_length=32)]
Length = Annotated[float, Field(ge=0.0002, le=MAX_COORDINATE_M)]
ScalarToPair = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])
LengthPair = Annotated[tuple[Length, Length], ScalarToPair]
ScaleFactor = Annotated[float, Field(ge=MIN_SCALE_FACTOR, le=MAX_SCALE_FACTOR)]
OffsetProfile = Annotated[tuple[Coordinate, ...], Field(max_length=16), OneOrMore]
ColourRamp = Annotated[tuple[HexColour, ...], Field(min_length=1, max_length=16), OneOrMore]
Keyframe = Annotated[float, Field(ge=-360, le=360)]
Keyframes = Annotated[tuple[Keyframe, ...], Field(min_length=1, max_length=16), OneOrMore]


class Bone(ConfigSection):
    parent: str | None = None
    """A bone listed earlier. Only the first bone, the root, has no parent."""
    at: Point
    """The joint that the bone rotates about."""
    to: Point  # the tip of the bone
    mirror: bool = False
    """Creates NAME_left, as written, and its mirror image NAME_right."""
    level: bool = False
    """Inherits only yaw from its parent, as a head or a planted foot does."""


class Capsule(ConfigSection):
    at: Point  # the start of its axis; `to` is the end
    to: Point | None = None
    """If omitted, the capsule is a sphere."""
    radius_m: LengthPair
    """One radius, or one for each end."""
    squash: tuple[ScaleFactor, ScaleFactor, ScaleFactor] = (1, 1, 1)
    """Scales the radius along x, y and z."""


class SdfPrimitive(Capsule):
    """An entry of `flesh`: one capsule of the body's signed distance field (SDF)."""

    bone: str
    part: Name
    """The body region that texture layers refer to. It should be connected, with no deep concavity."""
    blend_m: Length = 0.02
    """Radius of the smooth union with the primitives listed earlier."""
    mirror: bool = False
    carve: bool = False
    """Subtracts the capsule from the primitives listed earlier."""

    def compute_bounds(self, axis: int, side_sign: int = 1) -> tuple[float, float]:
        """Return the minimum and maximum along `axis`. A `side_sign` of -1 selects the mirror image."""
        ends = [point[axis] * (side_sign if axis == 1 else 1) for point in (self.at, self.to or self.at)]
        margin_m = max(self.radius_m) * self.squash[axis] + self.blend_m / 4
        return min(ends) - margin_m, max(ends) + margin_m


class TubeShape(ConfigSection):
    """A bill, leg, toe or horn."""

    path: Polyline
    radii_m: tuple[LengthPair, ...]
    """For each point of the path: one radius, or its half width and half depth."""
    sides: int = Field(6, ge=3, le=24)

    @model_validator(mode="after")
    def _validate_radius_count(self) -> Self:
        if len(self.radii_m) != len(self.path):
            raise ValueError(f"has {len(self.path)} points but {len(self.radii_m)} radii. Give one per point")
        return self


class BallShape(ConfigSection):
    """An eye, embedded in the skin at the surface point nearest to `at`."""

    at: Point
    radius_m: Length


class SheetShape(ConfigSection):
    """A web, ear or wing: a spline surface through rows of points that follow the coat direction."""

    rows: tuple[Polyline, ...] = Field(min_length=2, max_length=32)
    grid: tuple[Annotated[int, Field(ge=2, le=32)], Annotated[int, Field(ge=2, le=32)]] = (8, 8)
    """Vertex counts along and across the rows."""
    lift_m: OffsetProfile = ()
    """If set, the sheet is projected onto the skin, with these centre-line offsets from front to back."""


class FeatherFan(ConfigSection):
    """Long feathers, spaced evenly along a line of roots and a line of tips."""

    roots: Polyline
    tips: Polyline
    count: int = Field(ge=1, le=48)
    width_m: Length
    pointed: float = Field(0.3, ge=0, le=1)
    """0 gives a round tip and 1 a long, narrow one."""
    lift_m: OffsetProfile = ()
    """If set, the feathers follow the skin, with these minimum offsets from root to tip."""


class BodyPart(ConfigSection):
    """A shape that is too thin or too sharp for the SDF."""

    tube: TubeShape | None = None
    ball: BallShape | None = None
    sheet: SheetShape | None = None
    feathers: FeatherFan | None = None
    bones: Names = ()
    """Each vertex is bound to the nearest of these. If empty, it copies the nearest skin's weights."""
    mirror: bool = False

    @model_validator(mode="after")
    def _validate_single_shape(self) -> Self:
        if sum(shape is not None for shape in (self.tube, self.ball, self.sheet, self.feathers)) != 1:
            raise ValueError("needs exactly one of tube, ball, sheet and feathers")
        return self


class BonePoint(ConfigSection):
    bone: str
    at: Point


class KeypointSpec(BonePoint):
    depth_m: float = Field(0.01, ge=0, le=MAX_COORDINATE_M)
    """Depth below the skin."""
    mirror: bool = False
    joins: str | None = None
    """The keypoint that a skeleton edge connects it to."""
    when_shown: dict[str, BonePoint] = Field({}, max_length=8)
    """Alternative positions, each used while the named part is not hidden."""


class ModelSource(ConfigSection):
    """The `model` block: a user's glTF or .blend file."""

    file: ModelFile
    scale: float = Field(1, ge=1e-6, le=1e6)
    """Metres per model unit."""
    faces: Literal["+x", "-x", "+y", "-y"] = "-y"
    """The animal's forward axis in Blender's coordinates, where glTF's front is -y."""
    objects: Names = ()
    """Names or glob patterns of the animal's meshes. If omitted, all visible meshes are used."""
    bones: dict[Name, str] = Field({}, max_length=63)
    """Maps each bone name that moves and keypoints use to the name in the model."""
    content: str = ""
    """Set on loading: the digests of the external files that the model references."""


def filter_names(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the names that match any of the glob patterns, such as `neck*`."""
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def list_sides[T: Bone | SdfPrimitive | BodyPart | KeypointSpec](items: Iterable[T]) -> list[tuple[T, int]]:
    """Pair each item with the sign of y: 1, and also -1 for the right copy of a mirrored item."""
    return [(item, sign) for item in items for sign in ((1, -1) if item.mirror else (1,))]


def list_side_names(items: Mapping[str, Bone | KeypointSpec]) -> tuple[str, ...]:
    """Return the names in the order of `list_sides`. A mirrored item gives NAME_left and NAME_right."""
    suffixes = {True: ("_left", "_right"), False: ("",)}
    return tuple(name + suffix for name, item in items.items() for suffix in suffixes[item.mirror])


def find_side_index(name: str, side_sign: int, names: tuple[str, ...]) -> int:
    """Return the index of `name` or, if it is mirrored, of its left (1) or right (-1) copy."""
    return names.index(name if name in names else f"{name}_{'left' if side_sign > 0 else 'right'}")
