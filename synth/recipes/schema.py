"""Every recipe setting, with its default and limits. The docstrings become the recipe reference."""

import math
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from synth.datasets.label_rules import LabelRules
from synth.recipes.camera_schema import CameraSection
from synth.recipes.field_types import (
    AzimuthRange,
    FractionRange,
    Names,
    OneOrMore,
    Range,
    RecipeSection,
    SkyFile,
    UserImageFile,
    Weights,
    bounded_range,
    is_zero_range,
)
from synth.recipes.rules import CoverageTarget, QualityCheck

MAX_FRAMES = 1_000_000
MAX_CLIP_FRAMES = 216_000
MAX_SIDE_PX = 4096
MAX_ANIMALS = 2000
MAX_SPECIES = 8
MAX_FILES = 32
MAX_CORNERS = 200
LABELS_ONLY_FRAMES_PER_SAMPLE = 50  # without images, writing a record per frame would dominate the time
# These have no effect on video in a lane, where the arrival rate (`video.flow`) determines the animals.
STILL_ONLY_SETTINGS = tuple(
    f"animals.{name}"
    for name in (
        *("count", "count_skew", "postures", "one_coat", "young", "clustering", "at_trough", "alignment"),
        *("clearance_m", "min_distance", "vertical_jitter_m", "huddling", "at_walls"),
        *("distractors", "distractor_count"),
    )
)

Quality = Literal["draft", "standard", "photo"]
Period = Literal["day", "night", "infrared"]
FlowDensityRange = Annotated[Range, bounded_range(0.01, 2)]


class ImageSection(RecipeSection):
    """Image size and render quality."""

    width: int = Field(default=640, ge=16, le=MAX_SIDE_PX)
    """Image width in pixels."""
    height: int = Field(default=640, ge=16, le=MAX_SIDE_PX)
    """Image height in pixels."""
    quality: Quality = "standard"
    """`draft` has half the resolution, `standard` is for training, and `photo` traces 32 paths per pixel."""


class FloorSection(RecipeSection):
    """Your own floor textures, which replace those of the place."""

    photos: Annotated[tuple[UserImageFile, ...], OneOrMore] = Field(default=(), max_length=MAX_FILES)
    """Top-down photos or textures. Each frame uses one of them."""
    size_m: float = Field(default=1.5, ge=0.05, le=100)
    """Length of floor that a photo's shorter side covers, in metres."""


class SkySection(RecipeSection):
    """Your own environment lighting, which replaces that of the place."""

    hdris: Annotated[tuple[SkyFile, ...], OneOrMore] = Field(default=(), max_length=MAX_FILES)
    """Equirectangular .hdr or .exr panoramas. Each frame uses one of them, with a random rotation."""


class BackdropSection(RecipeSection):
    """A photo of your empty pen, which replaces the place's floor, walls and lights, and fixes the camera."""

    photo: UserImageFile | None = None
    """The photo, from the camera that the model will be used with."""
    floor: tuple[tuple[float, float], ...] = Field(default=(), max_length=MAX_CORNERS)
    """Polygon of the floor where animals can stand, as [x, y] pixel coordinates in the photo."""
    foreground: UserImageFile | None = None
    """A mask with the photo's aspect ratio that is white where an object occludes every animal."""
    clutter: Annotated[Range, bounded_range(0, 200, integer=True)] = (2, 8)
    """Number of the place's loose props to scatter on the floor, without labels."""
    sun_share: Annotated[Range, bounded_range(0, 0.95)] = (0.2, 0.6)
    """Fraction of the light that is directional and casts shadows."""
    sun_from_deg: AzimuthRange = (-180, 180)
    """Azimuth of the directional light: 0 is from the camera, and 90 from the right of the image."""
    sun_elevation_deg: Annotated[Range, bounded_range(5, 90)] = (45, 85)
    """Elevation of the directional light above the horizon."""
    sun_spread_deg: Annotated[Range, bounded_range(0, 90)] = (5, 40)
    """Angular size of the directional light. Larger values give softer shadows."""


class TintSection(RecipeSection):
    """Multiplies the colour of every coat, in linear RGB. A factor of 1 leaves a channel unchanged."""

    red: float = Field(default=1, ge=0, le=2)
    """Factor for the red channel."""
    green: float = Field(default=1, ge=0, le=2)
    """Factor for the green channel."""
    blue: float = Field(default=1, ge=0, le=2)
    """Factor for the blue channel."""


class AnimalsSection(RecipeSection):
    """The species, number, appearance and placement of the animals."""

    species: str | Annotated[Weights, Field(max_length=MAX_SPECIES)]
    """A shipped name, or the path of a species file or 3D model. A map of weights mixes several."""
    count: Annotated[Range, bounded_range(0, MAX_ANIMALS, integer=True)] = (10, 50)
    """Number of animals to place in a frame."""
    count_skew: float = Field(1, ge=0.1, le=10)
    """Exponent of the count distribution: 1 is uniform, and larger values favour low counts."""
    postures: Weights | None = None
    """Weights of the species' postures; equal by default. A posture appears only where the place allows."""
    defects: Weights | None = None
    """Weights of the species' defect types; equal by default."""
    defect_rate: Annotated[Range, bounded_range(0, 6)] = (1.3, 1.3)
    """Mean number of defects per animal, if its species has defects. About half of them are visible."""
    coats: Weights | None = None
    """Weights of the species' coats, such as breeds or ages. By default, the species' own weights apply."""
    one_coat: FractionRange = (0, 0)
    """Probability that all animals except the first have the same coat, as in a brood."""
    young: FractionRange = (0, 0)
    """Probability that the shared coat of `one_coat` is juvenile: that of the smallest of ten animals."""
    scale: Annotated[Range, bounded_range(0.1, 10)] = (0.92, 1.08)
    """Scale factor of each animal, applied on top of the species' own size variation."""
    tint: TintSection = TintSection()
    dirt: FractionRange = (0, 0)
    """Mean fraction of an animal that is soiled, in addition to its coat's own markings."""
    wetness: FractionRange = (0, 0)
    """Mean fraction of an animal that is wet, and so darker and glossy."""
    spray_marks: FractionRange = (0, 0)
    """Fraction of the animals with a coloured stock marker on the back."""
    across: FractionRange = (0, 1)
    """Horizontal extent of the image region where animals stand, from 0 (left) to 1 (right)."""
    down: FractionRange = (0, 1)
    """Vertical extent of the image region where animals stand, from 0 (top) to 1 (bottom)."""
    clustering: FractionRange = (0.5, 0.95)
    """Fraction of the animals that are placed against a neighbour."""
    huddling: FractionRange = (0, 0)
    """Fraction of the animals that press against or rest on a neighbour. Bodies flatten where they touch."""
    at_walls: FractionRange = (0, 0)
    """Fraction of the animals that keep to a wall, a partition or a corner, if one is in view."""
    at_trough: FractionRange = (0, 0.3)
    """Fraction of the animals that gather at a feeder."""
    alignment: FractionRange = (0, 0.8)
    """Alignment of the headings: 0 is uniformly random, and 1 is all in the same direction."""
    side_on: FractionRange = (0, 0)
    """Fraction of the animals that are instead seen roughly in profile, as in a passage across the view."""
    curious: FractionRange = (0, 0)
    """Fraction of the animals that instead face the camera, as cattle do when a person approaches."""
    clearance_m: Annotated[Range, bounded_range(-0.5, 5)] = (0, 0)
    """Minimum gap between bodies, in metres. Negative values allow interpenetration."""
    min_distance: Annotated[Range, bounded_range(0, 10)] = (0, 0)
    """Minimum distance between animals' centres, in multiples of their 3D box's diagonal."""
    vertical_jitter_m: Annotated[Range, bounded_range(0, 2)] = (0, 0)
    """Maximum random offset of each animal above or below the ground, in metres."""
    distractors: Annotated[Weights, Field(max_length=MAX_SPECIES)] | None = None
    """Other species, as in `species`, that appear among the animals without a label."""
    distractor_count: Annotated[Range, bounded_range(0, 100, integer=True)] = (0, 2)
    """Number of `distractors` in a frame."""


def _validate_periods(weights: dict[str, float]) -> dict[str, float]:
    if unknown := sorted(weights.keys() - get_args(Period)):
        raise ValueError(f"names {unknown[0]}. Choose from: {', '.join(get_args(Period))}")
    return weights


class LightSection(RecipeSection):
    """Settings that apply to all of the place's lights."""

    intensity: Annotated[Range, bounded_range(0.001, 1000)] = (0.5, 1.5)
    """Intensity factor: 1 is normal."""
    kelvin: Annotated[Range, bounded_range(1700, 25000)] = (2000, 10000)
    """Colour temperature: 6500 is white."""
    period: Annotated[Weights, AfterValidator(_validate_periods)] = {"day": 1}
    """`day`, `night` (dark, lit by the place's lamps) or `infrared` (greyscale, lit from the camera)."""


class FlowsSection(RecipeSection):
    """Arrival rates. At 1, animals would fill the narrowest part of the lane with no gaps."""

    sparse: FlowDensityRange = (0.09, 0.13)
    """Arrival rate at which animals are well separated."""
    medium: FlowDensityRange = (0.35, 0.45)
    """Arrival rate at which animals sometimes touch."""
    dense: FlowDensityRange = (1.4, 1.6)
    """Arrival rate above the lane's capacity, at which animals press together."""


class VideoSection(RecipeSection):
    """Generates clips of moving animals. Without this section, frames are independent still images."""

    fps: int = Field(default=30, ge=1, le=120)
    """Frames per second."""
    clip_frames: int = Field(default=150, ge=1, le=MAX_CLIP_FRAMES)
    """Frames per clip. 1 gives still images of the same scenes."""
    labels_only: bool = False
    """Skips rendering, and writes only tracks and crossings."""
    route: Literal["lane", "pen"] | None = Field(None, exclude_if=lambda route: route is None)
    """Animals cross in a `lane`, or wander in a `pen`: the default for a backdrop or `enclosed` place."""
    flow: Literal["sparse", "medium", "dense"] = "medium"
    """The entry of `flows` that sets a clip's arrival rate."""
    flows: FlowsSection = FlowsSection()
    pace: Annotated[Range, bounded_range(0.1, 3)] = (0.85, 1.15)
    """Factor for the speed of the species' gait."""
    stops: FractionRange = (0.08, 0.08)
    """Fraction of the animals that pause on the counting line."""
    turns_back: FractionRange = (0.03, 0.03)
    """Fraction of the animals that turn back on or past the line. Most then turn again and pass through."""
    antics_per_minute: Annotated[Range, bounded_range(0, 600)] = (3, 3)
    """Rate at which an animal attempts one of its gait's `antics`: brief actions such as flapping."""
    outbound: FractionRange = Field((0, 0), exclude_if=is_zero_range)
    """Probability that a clip's animals move left or up, which counts as `out`, instead of right or down."""
    shake_deg: Annotated[Range, bounded_range(0, 10)] = Field((0, 0), exclude_if=is_zero_range)
    """Camera shake: the largest rotation about each axis. The counting line stays fixed in the image."""

    @property
    def frames_per_sample(self) -> int:
        return min(LABELS_ONLY_FRAMES_PER_SAMPLE, self.clip_frames) if self.labels_only else 1

    @property
    def samples_per_clip(self) -> int:
        return math.ceil(self.clip_frames / self.frames_per_sample)

    def get_clip_index(self, sample_index: int) -> int:
        return sample_index // self.samples_per_clip

    def get_frame_range(self, sample_index: int) -> range:
        """Return a sample's zero-based frame indices within its clip."""
        start = sample_index % self.samples_per_clip * self.frames_per_sample
        return range(start, min(start + self.frames_per_sample, self.clip_frames))

    def get_first_frame_number(self, sample_index: int) -> int:
        """Return the number of a sample's first frame within the whole dataset."""
        return self.get_clip_index(sample_index) * self.clip_frames + self.get_frame_range(sample_index).start

    def count_samples(self, frame_count: int) -> int:
        clip_count, remaining_frames = divmod(frame_count, self.clip_frames)
        return clip_count * self.samples_per_clip + math.ceil(remaining_frames / self.frames_per_sample)


def count_sample_frames(video: VideoSection | None, sample_index: int) -> int:
    return len(video.get_frame_range(sample_index)) if video else 1


class SplitsSection(RecipeSection):
    """Relative sizes of the splits."""

    train: float = Field(default=0.6, ge=0)
    """Weight of the training split."""
    val: float = Field(default=0.2, ge=0)
    """Weight of the validation split."""
    test: float = Field(default=0.2, ge=0)
    """Weight of the test split."""


class Recipe(RecipeSection):
    """The specification of a dataset, after `extends` and `--set` have been applied."""

    description: str = ""
    """A one-line description, shown by `synth recipes`."""
    frames: int = Field(48, ge=1, le=MAX_FRAMES)
    """Number of images. For video, the total over all clips."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Random seed. A different seed gives different scenes."""
    image: ImageSection = ImageSection()
    place: str
    """The environment: a shipped name, or the path of a place file."""
    floor: FloorSection = FloorSection()
    sky: SkySection = SkySection()
    backdrop: BackdropSection = BackdropSection()
    animals: AnimalsSection
    behaviours: dict[str, Names] = Field({}, max_length=64)
    """Maps class names to lists of postures. These classes replace the species' class."""
    camera: CameraSection = CameraSection()
    light: LightSection = LightSection()
    periods: dict[Period, dict[str, Any]] = {}
    """Dotted settings for the frames of each `light.period`. By default, night and infrared are dimmed."""
    video: VideoSection | None = None
    labels: LabelRules = LabelRules()
    splits: SplitsSection = SplitsSection()
    attempts: int = Field(12, ge=1, le=200)
    """Maximum number of attempts per frame before it is recorded as failed."""
    coverage: tuple[CoverageTarget, ...] = ()
    """Coverage targets for the whole dataset."""
    checks: tuple[QualityCheck, ...] = ()
    """Quality checks that every frame must pass."""
    fitted_on: str = ""
    """Digests of the real images that `synth fit` used. `synth probe` excludes them from scoring."""
