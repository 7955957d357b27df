"""The posture, coat, defect and gait blocks of a species file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from synth.bodies.anatomy import MAX_COORDINATE_M, Capsule, ColourRamp, Keyframes, Length, Name, Point
from synth.recipes.field_types import ConfigSection, FractionRange, Names, Range, Weights, bounded_range

ROTATION_CHANNELS = ("pitch", "yaw", "roll")
SCALE_CHANNELS = ("length", "width", "depth", "size")
POSE_CHANNELS = ROTATION_CHANNELS + SCALE_CHANNELS

Move = Annotated[dict[Annotated[str, Field(max_length=60)], Keyframes], Field(max_length=64)]
"""Maps `BONES.CHANNEL` to evenly spaced keyframes. One parameter from 0 to 1 interpolates all entries."""
Moves = Annotated[dict[str, Move], Field(max_length=32)]
Medium = Literal["ground", "water", "air"]
MarkingPattern = Literal["plain", "shingles", "rims", "streaks", "blotches", "dots", "ridges", "hollows"]
SizeRange = Annotated[Range, bounded_range(0.001, MAX_COORDINATE_M)]
DistanceRange = Annotated[Range, bounded_range(0, MAX_COORDINATE_M)]
DurationRange = Annotated[Range, bounded_range(0.05, 600)]


class ContactSpec(ConfigSection):
    keypoint: Names = Field(min_length=1)
    """The keypoint that makes the contact. Several keypoints select their mean position."""
    contact_m: float = Field(0.1, ge=0, le=MAX_COORDINATE_M)
    """Only skin within this distance of the keypoint may touch the prop or the partner."""


class StationContact(ContactSpec):
    name: Name
    """The name of a station: a position for one animal on a prop, such as a feed fence slot."""
    hangs: bool = False
    """The body is lifted off the ground to reach the station."""
    optional: bool = False
    """The posture is valid anywhere, so an animal that gets no station keeps it."""


class PartnerContact(ContactSpec):
    posture: Name
    """The partner's posture."""
    meets: Names = Field(min_length=1)
    """The partner's contact keypoint, or several for their mean position."""
    facing_deg: Annotated[Range, bounded_range(-360, 360)] = (0, 0)
    """The partner's heading relative to this animal's, anticlockwise from above."""
    room_m: float = Field(0.05, ge=0, le=MAX_COORDINATE_M)
    """Maximum height difference between the two keypoints."""


class ReachTarget(ConfigSection):
    """A move whose parameter is solved for, so that a keypoint descends to a target height."""

    keypoint: str
    height_m: DistanceRange = (0, 0)
    onto: Names = ()
    """Parts of the animal's own `flesh`. If set, their surface is the target, at any height."""
    move: Move


class Posture(ConfigSection):
    medium: Medium = "ground"  # what supports the animal
    variants: int = Field(10, ge=3, le=1000)
    """Number of bodies in the bank, over all splits."""
    hide: Names = ()
    """Parts that are omitted from the mesh."""
    sink: FractionRange = (0, 0)
    """Fraction of the root joint's height by which the body is lowered into the ground or the water."""
    action: str | None = None
    """An animation of an imported model. Variants use poses from its whole duration."""
    moves: Moves = Field({})
    either_side: bool = False
    """Half of the variants mirror the pose, as cows lie on either hip."""
    reach: ReachTarget | None = None
    station: StationContact | None = None
    """The posture occurs only at this station."""
    partner: PartnerContact | None = None
    """The posture occurs only in contact with another animal."""


class HalfSpace(ConfigSection):
    at: Point  # a point on the boundary plane
    towards: Point  # the plane's normal, pointing into the half-space


class MarkingLayer(ConfigSection):
    """One colour layer of a coat. Regions are defined for the left side and mirrored."""

    colour: str
    """A key of the coat's `colours`."""
    parts: Names = ("*",)
    inside: tuple[Capsule, ...] = Field((), max_length=16)
    """Restricts the layer to the union of these capsules."""
    beyond: tuple[HalfSpace, ...] = Field((), max_length=16)
    """Restricts the layer to the intersection of these half-spaces."""
    soft_m: Length = 0.01
    """Width of the transition at the region's boundary."""
    grow_m: Annotated[Range, bounded_range(-MAX_COORDINATE_M, MAX_COORDINATE_M)] = (0, 0)
    """Outward offset of the boundary."""
    ragged_m: float = Field(0, ge=0, le=MAX_COORDINATE_M)
    """Amplitude of the noise that displaces the boundary."""
    pattern: MarkingPattern = "plain"
    size_m: SizeRange = (0.03, 0.03)
    """Length of one shingle (an overlapping feather), streak or blotch."""
    aspect: Annotated[Range, bounded_range(0.02, 20)] = (1, 1)
    """Its width divided by its length."""
    growth: Annotated[Range, bounded_range(0, 50)] = (0, 0)
    """Increase in shingle size per metre along the part, in multiples of `size_m`."""
    cover: FractionRange = (0.3, 0.3)
    """Fraction of the pattern's area that receives the colour."""
    blur: float = Field(0.5, ge=0.01, le=4)
    """Edge softness of streaks and blotches."""
    jagged: FractionRange = (0, 0)
    """Weight of a finer noise octave on the edges of blotches and of a ragged region."""
    relief: FractionRange = (0, 0)
    """Strength of the shading painted under shingles and rims."""
    strength: FractionRange = (1, 1)  # opacity
    chance: float = Field(1, ge=0, le=1)  # probability that an animal has the layer


class Coat(ConfigSection):
    share: float = Field(1, ge=0)
    """Sampling weight among the coats. 0 disables an inherited coat."""
    colours: dict[str, ColourRamp] = Field({}, max_length=64)
    """Override the species' colours of the same name."""
    markings: Names = Field(min_length=1)
    """Painted in this order."""
    build: Moves = Field({})
    """Body proportions, applied in addition to those of the species."""
    down_m: dict[str, Length] = Field({}, max_length=64)
    """Length of the tufts of down or hair on each named part of `flesh`."""
    droop: float = Field(0, ge=0, le=1)
    """0 leaves the tufts upright; 1 makes them hang flat, as long hair does."""
    gloss: float = Field(0, ge=0, le=1)
    """Specular reflectance at normal incidence: about 0.005 for sleek hair and 0.05 for wet skin."""
    roughness: float = Field(0.5, ge=0.05, le=1)
    """Specular roughness."""
    glitter: float = Field(0, ge=0, le=0.5)
    """Slope of the fine bumps that scatter the highlights, as on wet, pimpled skin."""
    hide: Names = ()  # parts that are omitted from the mesh
    never: Names = ()
    """Postures in which this coat is not used."""


class CoatGrain(ConfigSection):
    """Light and dark streaks that follow the coat direction, evaluated at every pixel."""

    size_m: tuple[Length, Length]
    """Length and width of a streak."""
    strength: FractionRange = (0.1, 0.3)
    """Contrast of the streaks, sampled for each animal."""


class PatchSpec(ConfigSection):
    """A wound, bruise or smear: an area of skin that is cut out along its outline."""

    count: Annotated[Range, bounded_range(1, 16, integer=True)] = (1, 1)
    """Number of blobs. Those after the first are smaller."""
    spread_m: DistanceRange = (0, 0)
    """Maximum distance of the other blobs from the first."""
    length_m: SizeRange
    aspect: Annotated[Range, bounded_range(0.1, 10)] = (1, 1)
    """Width divided by length. At a fracture, the length runs along the limb."""
    ragged: float = Field(0.15, ge=0, le=0.4)
    """Amplitude of the outline's noise, as a fraction of the radius."""
    raise_m: float = Field(0, ge=-0.1, le=0.1)
    """Displacement along the normal. If negative, the surrounding skin also forms a raised lip."""
    soft: float = Field(0.05, ge=0.01, le=0.5)
    """Fraction of the radius over which the patch fades into the skin."""
    colours: ColourRamp
    rim: ColourRamp  # the colour at the outline
    mottle: ColourRamp  # the colour of the noise blotches inside it


class TuftSpec(ConfigSection):
    """Geometry that protrudes from the skin: feathers, a loose flap of a patch, or a bone splinter."""

    count: Annotated[Range, bounded_range(0, 64, integer=True)]
    spread_m: DistanceRange = (0, 0)
    """Maximum distance of the roots from the defect's centre, if the defect has no patch."""
    length_m: SizeRange
    width_m: SizeRange
    thickness: float = Field(0.1, ge=0.01, le=1)
    """Relative to the width: 1 gives a round cross-section."""
    rise_deg: Annotated[Range, bounded_range(0, 90)] = (45, 45)
    """Angle to the skin. A splinter points along its bone instead."""
    droop: Annotated[Range, bounded_range(0, 2)] = (0, 0)
    """Sag of the tip, in multiples of the length."""
    barbed: float = Field(0, ge=0, le=1)
    """0 gives a plain strip; 1 a bare quill with a split, streaked vane."""
    colours: ColourRamp
    root: ColourRamp
    """The colour next to the skin."""


class FractureSpec(ConfigSection):
    """A bone segment, directed away from the trunk. The limb bends at a random point on it."""

    at: Point
    to: Point
    parts: Names = Field(min_length=1)
    """The parts that form the limb."""
    bend_deg: Annotated[Range, bounded_range(0, 180)]
    mirror: bool = False

    @model_validator(mode="after")
    def _validate_direction(self) -> Self:
        if self.at == self.to:
            raise ValueError("has the same point for `at` and `to`. Move `to` outward along the bone")
        return self


class DefectSpec(ConfigSection):
    parts: Weights | None = None
    """Sampling weights of the parts that the defect can lie on."""
    breaks: tuple[FractureSpec, ...] = Field((), max_length=16)
    """The alternative to `parts`: bone segments that the defect can fracture."""
    patch: PatchSpec | None = None
    tufts: TuftSpec | None = None
    shows_from_cm2: float = Field(3, gt=0, le=10_000)
    """Minimum visible area of the patch (or of the tufts, if it has none) for the defect to be labelled."""

    @model_validator(mode="after")
    def _validate_location_and_appearance(self) -> Self:
        if bool(self.parts) == bool(self.breaks):
            raise ValueError("needs exactly one of parts and breaks")
        if not self.patch and (self.breaks or not self.tufts or not self.tufts.count[0]):
            raise ValueError("would be invisible. Add `patch` or, unless it has `breaks`, at least one tuft")
        return self


class LegPair(ConfigSection):
    """A left and a right leg, defined by three mirrored bones, each a descendant of the previous one."""

    hip: str
    knee: str
    foot: str
    bends: Literal["forward", "back"]
    """The direction in which the knee points."""
    phase: float = Field(0, ge=0, le=1)
    """Stride phase at which the left foot lifts. The right foot lifts half a stride later."""


class Sway(ConfigSection):
    """A move whose parameter oscillates irregularly."""

    period_s: DurationRange
    move: Move


class GaitAction(ConfigSection):
    """An entry of `antics`: an occasional action, such as wing flapping, that needs free space."""

    hide: Names = ()
    """Replaces the posture's `hide`."""
    seconds: DurationRange  # duration
    rise: Move
    """Plays forward as the action begins, and backward as it ends."""
    beat_s: DurationRange = (1, 1)
    beat: Move = Field({})
    """Loops with the period `beat_s`."""


class Gait(ConfigSection):
    posture: Name
    """The posture label of a moving animal. If it hangs from a station, a conveyor carries the animal."""
    standing: Name | None = None
    """The posture label of a stationary animal, if it differs."""
    speed_m_s: Annotated[Range, bounded_range(0.02, 5)]
    """Each animal's preferred speed, or the conveyor's speed."""
    legs: tuple[LegPair, ...] = Field((), max_length=4)
    stride_m: Length = 1
    """Distance between successive footprints of one foot, at the size of the rest pose."""
    stance: float = Field(0.6, ge=0.3, le=0.9)
    """Fraction of a stride during which a foot is on the ground."""
    lift_m: Length = 0.03
    """Peak height of a swinging foot."""
    carriage: Moves = Field({})
    """The base pose, sampled once per body. It replaces the posture's moves."""
    step: Move = Field({})
    """Loops once per stride, so its last keyframe should equal its first."""
    sways: dict[str, Sway] = Field({}, max_length=16)
    antics: dict[Name, GaitAction] = Field({}, max_length=8)
    """Keyed by the posture label that applies during the action."""

    @property
    def postures(self) -> tuple[str, ...]:
        """Every posture label that the gait can produce."""
        return tuple(dict.fromkeys([self.posture, self.standing or self.posture, *self.antics]))
