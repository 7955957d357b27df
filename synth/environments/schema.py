"""The schema of environment files (a recipe's `place`) and of material libraries.

Textures and props are seeded from their serialised models, so renaming or reordering a field changes them.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from synth.recipes import field_types
from synth.recipes.field_types import ConfigSection, HexColour, Range, Weights, bounded_range

MAX_PROP_TRIANGLES = 100_000
MAX_ROW_PROPS = 100
ORIGIN = (0.0, 0.0, 0.0)

Length = Annotated[float, Field(ge=0.0005, le=1000)]
Coordinate = Annotated[float, Field(ge=-1000, le=1000)]
Point = tuple[Coordinate, Coordinate, Coordinate]
LaneProfile = tuple[tuple[Coordinate, Length], ...]
Tolerance = Annotated[float, Field(ge=0, le=100)]
DistanceRange = Annotated[Range, bounded_range(0, 1000)]


class TextureLayer(ConfigSection):
    """One layer of a procedural texture. A comment that starts with kinds applies only to those kinds."""

    kind: Literal["fill", "noise", "strokes", "spots", "grid"]  # `grid` is the joints of bricks or boards
    colours: tuple[HexColour, ...] = Field(min_length=1, max_length=16)  # the ramp that marks sample from
    # The width and height of a noise patch or grid cell; the length and width of a stroke or spot.
    size_m: tuple[Length, Length] = (0.1, 0.1)
    opacity: float = Field(1, ge=0, le=1)
    fade_m: tuple[float, float] | None = None  # the heights of full opacity and of zero opacity
    cover: float = Field(0.5, gt=0, lt=1)  # noise: the fraction of the area that patches cover
    softness: float = Field(2, gt=0, le=10)  # noise: the width of patch edges; 0.1 is sharp
    detail: float = Field(0.7, ge=0, le=1)  # noise: the strength of high frequencies
    count: int = Field(100, ge=1, le=60_000)  # strokes, spots
    angle_deg: Annotated[Range, bounded_range(-180, 180)] = (0, 180)  # strokes, spots: 0 is horizontal
    shadow: float = Field(0, ge=0, le=1)  # strokes, spots: drop shadow strength; grid: variation of cells
    joint_m: tuple[float, float] = (0.01, 0.01)  # grid: the width of vertical and of horizontal joints
    stagger: bool = False  # grid: offset alternate rows by half a cell


class TextureSpec(ConfigSection):
    """A square, tileable texture."""

    colour: HexColour = "#ffffff"  # the base colour, under all layers
    photo: field_types.UserImageFile | None = None  # its central square replaces the base colour
    size_m: Length = 1  # side length
    px: Literal[16, 32, 64, 128, 256, 512, 1024] = 64  # side length in texels
    layers: tuple[TextureLayer, ...] = Field((), max_length=16)

    @model_validator(mode="before")
    @classmethod
    def _default_photos_to_full_resolution(cls, data: Any) -> Any:
        return {"px": 1024} | data if isinstance(data, dict) and data.get("photo") else data


class RippleSpec(ConfigSection):
    """Waves on a horizontal, glossy surface."""

    wave_m: tuple[Length, Length] = (0.5, 0.25)  # wave size along x and y
    slope: float = Field(0.05, ge=0, le=0.5)  # RMS slope: 0.01 is a mirror and 0.15 is choppy


class MaterialSpec(TextureSpec):
    # `uv` moves with the prop. `floor` and `wall` use world coordinates, so props can be stretched.
    mapping: Literal["uv", "floor", "wall"] = "uv"
    stain: TextureSpec | None = None  # a larger texture that darkens this one and hides its tiling
    tints: tuple[HexColour, ...] = Field(("#ffffff",), min_length=1, max_length=32)  # each scene samples one
    brightness: Annotated[Range, bounded_range(0, 4)] = (0.8, 1.15)  # multiplies the tint
    hue_jitter: float = Field(0.03, ge=0, le=1)  # log-normal deviation of each channel of the tint
    gloss: float = Field(0, ge=0, le=1)  # reflectance at normal incidence; 0 is matt and renders fastest
    roughness: float = Field(0.3, ge=0, le=1)
    ripples: RippleSpec | None = None  # a bump map of waves
    wet: field_types.FractionRange = (0, 0)  # the fraction under puddles, which each scene samples
    soiled: field_types.FractionRange = (0, 0)  # the fraction under dung, which each scene samples
    glow: float = Field(0, ge=0, le=50)  # emission, as of a window; it illuminates no other surface


class MaterialLibrary(ConfigSection):
    materials: dict[str, MaterialSpec] = Field(max_length=200)


class PropPart(ConfigSection):
    """One primitive, optionally repeated. It rests on z = 0, centred in x and y, until `at_m` moves it."""

    shape: Literal["box", "sheet", "tube", "lathe", "lump", "blades", "leaves"]
    material: str  # a material, or one of the environment's `choices`
    size_m: tuple[Length, Length, Length] = (1, 1, 1)  # box, sheet, lump; blades, leaves: of the cluster
    path_m: tuple[Point, ...] = Field((), max_length=64)  # tube: its centre line
    radius_m: Length = 0.02  # tube
    profile_m: tuple[tuple[Coordinate, Coordinate], ...] = Field((), max_length=64)  # lathe: (radius, z)
    sides: int = Field(8, ge=3, le=48)  # tube, lathe, lump: faces around the axis
    roughness: float = Field(0.15, ge=0, le=1)  # lump: 0 is an ellipsoid; leaves: 0 is flat, 1 is any tilt
    count: int = Field(100, ge=1, le=20_000)  # blades, leaves
    width_m: Length = 0.01  # blades, leaves: of each one
    lean_deg: Annotated[Range, bounded_range(0, 90)] = (0, 30)  # blades: from vertical
    at_m: Point = ORIGIN  # position in the prop's coordinates
    turn_deg: Point = ORIGIN  # Euler angles about x, then y, then z
    copies: int = Field(1, ge=1, le=500)
    step_m: Point = ORIGIN  # translation between consecutive copies
    step_deg: Point = ORIGIN  # rotation between consecutive copies
    scatter_m: Point = ORIGIN  # maximum random offset of each copy; if set, yaw and scale are random too

    @model_validator(mode="after")
    def _validate_points(self) -> Self:
        if key := {"tube": "path_m", "lathe": "profile_m"}.get(self.shape):
            points = getattr(self, key)
            if len(points) < 2 or any(points[i] == points[i - 1] for i in range(1, len(points))):
                raise ValueError(
                    f"is a {self.shape}, so it needs `{key}`: two or more points, no consecutive two equal"
                )
        return self

    @property
    def max_triangle_count(self) -> int:
        ring_count, sides, count = 2 * max(len(self.path_m), len(self.profile_m)), self.sides, self.count
        per_copy = {"box": 12, "sheet": 2, "lump": 2 * sides**2, "blades": 3 * count, "leaves": 2 * count}
        return self.copies * per_copy.get(self.shape, 2 * sides * ring_count)


class StationSpec(ConfigSection):
    """A point on a prop that one animal can occupy, in a posture that names the station."""

    name: str = Field(min_length=1, max_length=40)
    at_m: Point  # the target of the animal's keypoint
    facing_deg: float = Field(0, ge=-360, le=360)  # the animal's heading: 0 is +x and 90 is +y
    turn_deg: float = Field(0, ge=0, le=180)  # heading tolerance, to either side
    room_m: tuple[Tolerance, Tolerance, Tolerance] = (0, 0, 0.05)  # keypoint tolerance along x, y and z
    keep_off_m: Tolerance = 0  # exclusion radius for animals without a station, so that none seems to use it
    copies: int = Field(1, ge=1, le=32)
    step_m: Point = ORIGIN  # translation between consecutive copies


class PropSpec(ConfigSection):
    """An object built from primitives. In a row it runs along x; on a wall, +y points into the room."""

    parts: tuple[PropPart, ...] = Field(min_length=1, max_length=32)
    variants: int = Field(1, ge=1, le=8)  # number of random variants of its meshes
    soft: bool = False  # no collisions with animals or the camera, as for grass
    blocks_light: bool = True  # False for walls and roofs, so that sky light approximates their bounce light
    stations: tuple[StationSpec, ...] = Field((), max_length=8)

    @model_validator(mode="after")
    def _validate_triangle_count(self) -> Self:
        if (triangle_count := sum(part.max_triangle_count for part in self.parts)) > MAX_PROP_TRIANGLES:
            raise ValueError(
                f"has up to {triangle_count} triangles and the limit is {MAX_PROP_TRIANGLES}. "
                "Lower `count`, `copies` or `sides`"
            )
        return self


class PlacementRule(ConfigSection):
    """A rule that places props.

    `where` is one of: `overhead`, stretched over the room; `walls`, along them; `pen`, around it;
    `partitions`, around it and on to the walls; `row` along x and `cross_row` along y; `scattered` near the
    focus; `in_view`, over the visible ground; `behind` the look-at point; `lane`, along both sides of
    `lane_m`; `middle`, once at the centre of the room.
    """

    prop: Weights  # sampled once per row, and separately for each scattered prop
    where: Literal[
        "overhead",
        "walls",
        "pen",
        "partitions",
        "row",
        "cross_row",
        "scattered",
        "in_view",
        "behind",
        "lane",
        "middle",
    ]
    chance: float = Field(1, ge=0, le=1)  # probability that a scene applies the rule
    count: Annotated[Range, bounded_range(0, 200, integer=True)] = (1, 1)  # rows, props, or sides out of 4
    # From the wall, the centre of the focus, or the look-at point. For `in_view`, the extent beyond it.
    distance_m: DistanceRange = (0, 0)
    length_m: DistanceRange = (1000, 1000)  # of a row, which is clipped at the walls
    every_m: Annotated[Range, bounded_range(0.05, 100)] | None = None  # spacing; None stretches one 1 m prop
    height_m: Annotated[Range, bounded_range(-10, 100)] = (0, 0)  # above the ground
    scale: Annotated[Range, bounded_range(0.01, 100)] = (1, 1)
    shade: Annotated[Range, bounded_range(0, 4)] = (1, 1)  # multiplies each prop's colour
    over: Literal["land", "water", "both"] = "land"  # where scattered props are allowed
    feeder: bool = False  # animals gather around it


class SunSpec(ConfigSection):
    """A sun with a random azimuth."""

    elevation_deg: Annotated[Range, bounded_range(5, 90)] = (20, 65)
    spread_deg: Annotated[Range, bounded_range(0, 90)] = (1, 3)  # angular diameter; more softens shadows
    through: str | None = None  # a flat prop used as a distant shadow mask, so that sunlight falls in patches


class LampSpec(ConfigSection):
    """Point lights around the focus."""

    count: Annotated[Range, bounded_range(1, 8, integer=True)] = (2, 3)
    height_m: Annotated[Range, bounded_range(0.5, 100)] = (2.5, 4)
    distance_m: DistanceRange = (1, 5)
    radius_m: Annotated[Range, bounded_range(0.01, 5)] = (0.1, 0.3)


class LightingSpec(ConfigSection):
    weight: float = Field(1, gt=0)
    night: bool = False  # used when `light.period` is not `day`; without any, the day lighting is used
    themes: tuple[str, ...] = Field(default=(), max_length=32)  # the themes it applies to; empty means all
    # Materials 180 m square, at one metre per degree from nadir to zenith. None is a uniform sky.
    sky: Weights | None = None
    sky_share: Annotated[Range, bounded_range(0.01, 1)] = (0.3, 0.6)  # its fraction of ground irradiance
    sun: SunSpec | None = None
    lamps: LampSpec | None = None
    hdri: field_types.SkyFile | None = None  # an .hdr or .exr panorama that replaces the sky, sun and lamps


class WaterSpec(ConfigSection):
    """A lake or river whose near shore runs along x, through the centre of the environment."""

    material: str
    width_m: Annotated[Range, bounded_range(3, 1000)] = (8, 150)  # from shore to shore
    offshore_m: Annotated[Range, bounded_range(0.5, 1000)] = (1, 40)  # from the shore to a focus on water
    inland_m: Annotated[Range, bounded_range(0.5, 1000)] = (1, 60)  # from the shore to a focus on land


class EnvironmentTheme(ConfigSection):
    """Materials and props that belong together, such as those of a season. Each scene samples one theme."""

    weight: float = Field(1, gt=0)
    choices: dict[str, Weights] = Field({}, max_length=32)  # override the environment's
    placements: tuple[PlacementRule, ...] = Field((), max_length=32)  # applied after the environment's


def _validate_lane(lane_m: LaneProfile) -> LaneProfile:
    xs = [x for x, _ in lane_m]
    if xs and (xs != sorted(set(xs)) or not xs[0] < 0 < xs[-1]):
        raise ValueError("must list x in increasing order, from a negative value to a positive one")
    return lane_m


class Environment(ConfigSection):
    """A barn, pen or landscape, with the distributions that its layouts are sampled from."""

    description: str = ""
    length_m: Annotated[Range, bounded_range(2, 2000)]  # along x, of the room: the camera's bounds
    width_m: Annotated[Range, bounded_range(2, 2000)]  # along y
    ceiling_m: float = Field(100, ge=1, le=1000)
    aisle_m: DistanceRange = (0, 0)  # the width of a strip along one wall that is outside the pen
    surround_m: DistanceRange = (0, 0)  # extends the room by this much on every side of the pen
    next_door: float = Field(0, ge=0, le=1)  # probability that animals also occupy the surround
    focus_m: float = Field(1, gt=0, le=100)  # side of the focus: the square that holds the look-at point
    focus_margin_m: float = Field(2, ge=0, le=1000)  # minimum distance from its centre to the pen's edge
    # The lane that animals follow in video, as (x, width) pairs. The counting line is at x = 0.
    lane_m: Annotated[LaneProfile, AfterValidator(_validate_lane)] = Field((), max_length=32)
    # Without a lane, animals in video wander inside the pen instead of crossing the view.
    enclosed: bool = Field(False, exclude_if=lambda enclosed: not enclosed)
    ground: str  # a material, or one of `choices`
    water: WaterSpec | None = None
    libraries: tuple[str, ...] = Field((), max_length=16)  # material files, by shipped name or path
    materials: dict[str, MaterialSpec] = Field({}, max_length=200)  # extend or override the libraries
    choices: dict[str, Weights] = Field({}, max_length=32)  # aliases for a material sampled once per scene
    props: dict[str, PropSpec] = Field({}, max_length=100)
    placements: tuple[PlacementRule, ...] = Field((), max_length=64)
    themes: dict[str, EnvironmentTheme] = Field({}, max_length=32)
    lighting: dict[str, LightingSpec] = Field({}, max_length=32)  # one per scene; empty means a uniform sky

    @property
    def has_water(self) -> bool:
        return self.water is not None

    @property
    def station_names(self) -> set[str]:
        return {station.name for prop in self.props.values() for station in prop.stations}
