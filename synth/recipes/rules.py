"""Coverage targets and quality checks, and the recorded metrics that they can refer to."""

from typing import Annotated, Any, Literal

from pydantic import Field

from synth.recipes.field_types import Range, RecipeSection, bounded_range

SCENE_METRICS = {
    "count": "Number of animals that are visible enough to be labelled",
    "placed": "Number of animals in the scene",
    "shortfall": "Number of requested animals that could not be placed",
    "at_trough": "Fraction of the animals within one body length of a feeder",
    "pitch": "Camera pitch relative to the mount's tilt, in degrees",
    "tilt_deg": "Angle of the optical axis below the horizon, in degrees",
    "height_m": "Camera height, in metres",
    "focal_mm": "Focal length, 35 mm equivalent",
    "intensity": "Light intensity; 1 is normal",
    "kelvin": "Colour temperature of the light",
    "night": "1 at night (colour or infrared), and 0 by day",
    "infrared": "1 for an infrared image, otherwise 0",
    "occlusion": "Mean occluded fraction of the labelled animals",
    "hidden_share": "Fraction of the animals in view that are too occluded to be labelled",
    "box_iou": "Mean IoU of the projected 3D box and the amodal box",
    "floating_m": "Largest vertical distance between a standing animal and the ground, in metres",
    "interpenetration_m": "Largest penetration depth between two animals' collision shapes, in metres",
}
IMAGE_METRICS = {
    "brightness": "Mean grey level of the final image, from 0 to 1",
    "clipped_share": "Fraction of the final image that is clipped to white",
    "index_agreement": "Fraction of the traced pixels on which the masks match Cycles' object index pass",
}
FRAME_METRICS = SCENE_METRICS | IMAGE_METRICS
ANIMAL_METRICS = {
    "species": "Species name",
    "posture": "Posture name",
    "class": "Recorded class name, before `labels.classes`",
    "coat": "Coat name",
    "defect": "Type of a visible defect",
    "visibility": "Visible pixels divided by amodal pixels, inside the image",
    "truncation": "Fraction of the animal outside the image",
    "area": "Number of visible pixels",
}

MetricCondition = dict[str, str | Annotated[Range, bounded_range(-1e9, 1e9)]]


class CoverageTarget(RecipeSection):
    """A minimum fraction of the dataset that must match a condition, and settings that produce matches."""

    name: str
    """The target's name in records and reports."""
    of: Literal["frames", "animals", "clips"] = "frames"
    """The unit that is counted. A clip's metrics are the means over its frames."""
    when: MetricCondition = Field(min_length=1)
    """The condition: an inclusive range or a name for each metric. All of them must match."""
    at_least: float = Field(gt=0, le=1)
    """The minimum fraction."""
    fill: dict[str, Any] = {}
    """Dotted settings for the frames assigned to this target. Overriding the first disables the target."""
    required: bool = True
    """Whether the run fails if the target is not met."""


class CorrectionRule(RecipeSection):
    """A change to make after a failed check.

    Overriding its first setting, in the order `scale`, `aim`, `set`, disables it.
    """

    name: str
    """The correction's name in records and reports."""
    scale: dict[str, Annotated[Range, bounded_range(0.01, 100)]] = {}
    """Dotted settings, each multiplied by a factor sampled from its range."""
    aim: dict[str, float] = {}
    """Maps `light.intensity` to a target brightness. The intensity is adjusted toward that brightness."""
    set: dict[str, Any] = {}
    """Dotted settings, each resampled from a new range."""


class QualityCheck(RecipeSection):
    """Limits on a frame metric, and the corrections to try when a frame violates them."""

    name: str
    """The check's name in records and reports."""
    measure: str
    """The frame metric to check."""
    at_least: float | None = None
    """The minimum value that passes."""
    at_most: float | None = None
    """The maximum value that passes."""
    when: MetricCondition = {}
    """Restricts the check to frames whose metrics match this condition."""
    corrections: tuple[CorrectionRule, ...] = ()
    """Tried in order, and the last one is repeated. If there are none, the scene is resampled."""

    @property
    def needs_image(self) -> bool:
        return any(metric in IMAGE_METRICS for metric in (self.measure, *self.when))
