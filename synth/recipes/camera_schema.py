"""The `camera` section of a recipe. The docstrings become the recipe reference."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from synth.recipes.field_types import (
    AzimuthRange,
    FractionRange,
    Range,
    RecipeSection,
    Weights,
    bounded_range,
    is_zero_range,
)

MIN_HEIGHT_M, MAX_HEIGHT_M = 0.1, 100


class MountSection(RecipeSection):
    """The camera's height and tilt. Setting either one turns an inherited `camera.orbit` off."""

    height_m: Annotated[Range, bounded_range(MIN_HEIGHT_M, MAX_HEIGHT_M)] = (2.5, 4)
    """Height above the ground, in metres."""
    tilt_deg: Annotated[Range, bounded_range(0, 90)] = (50, 50)
    """Angle below the horizon: 90 is straight down. Setting it resets an inherited `camera.pitch` to 0."""


class AimSection(RecipeSection):
    """Aims the camera at a station of the place, or at the animal that occupies it."""

    at: Weights | None = None
    """Station names. By default the camera aims at the place's `focus`, from any direction."""
    side_deg: Annotated[Range, bounded_range(0, 180)] = (0, 180)
    """Camera azimuth, to the left or right: 0 is in front of the animal, 90 beside it and 180 behind it."""
    off_m: Annotated[Range, bounded_range(0, 100)] = (0, 0)
    """Distance of the aim point from the station, in a random horizontal direction, in metres."""
    height_m: Annotated[Range, bounded_range(0, 10)] = Field(default=(0, 0), exclude_if=is_zero_range)
    """Height of the aim point above the ground, in metres, such as that of the backs in a close view."""


class OverlaySection(RecipeSection):
    """What a surveillance camera draws over its image."""

    timestamp: FractionRange = (0, 0)
    """Probability that the image shows a date, a time and a camera name."""
    privacy_masks: FractionRange = (0, 0)
    """Probability that black polygons cover parts of the image. Labels treat those as outside it."""


def _validate_position(value: Any) -> Any:
    is_vector = isinstance(value, list | tuple) and all(type(item) in (int, float) for item in value)
    if not (is_vector and len(value) in (2, 3)):
        raise ValueError(f"must be [x, y, z] or [x, y] in metres, such as [-4, 0, 3.2], not {value!r}")
    if len(value) == 3 and not MIN_HEIGHT_M <= value[2] <= MAX_HEIGHT_M:
        raise ValueError(f"needs a height z between {MIN_HEIGHT_M:g} and {MAX_HEIGHT_M:g}, not {value[2]:g}")
    return value


class CameraSection(RecipeSection):
    """The camera's pose, lens and sensor."""

    mount: MountSection = MountSection()
    aim: AimSection = AimSection()
    position_m: Annotated[tuple[float, ...], BeforeValidator(_validate_position)] | None = None
    """Fixes the camera at [x, y, z] in metres from the floor's centre, or at [x, y] and `mount.height_m`."""
    yaw_deg: AzimuthRange | None = None
    """0 faces along the place's length (+x), and 90 faces +y. If unset, a fixed camera faces the centre."""
    pitch: Annotated[Range, bounded_range(-90, 90)] = (-30, 30)
    """Degrees added to the mount's tilt."""
    orbit: bool = True
    """Whether the camera leaves its mount: it orbits the aim point by `pitch`, and follows flying birds."""
    roll_deg: Annotated[Range, bounded_range(-180, 180)] = (0, 0)
    """Rotation about the optical axis."""
    animal_span: Annotated[Range, bounded_range(0.01, 5)] | None = None
    """Fraction of the image width that an animal spans. It sets the distance, overriding `mount.height_m`."""
    farthest: Annotated[Range, bounded_range(1, 20)] = (1.3, 1.3)
    """With `animal_span`, the maximum distance of other animals, as a multiple of the framed animal's."""
    focal_mm: Annotated[Range, bounded_range(6, 1200)] = (18, 50)
    """Focal length, 35 mm equivalent (a sensor width of 36 mm)."""
    hfov_deg: Annotated[Range, bounded_range(2, 180)] | None = None
    """Horizontal field of view. Overrides `focal_mm`."""
    distortion: Annotated[Range, bounded_range(-0.5, 0.5)] | Literal["fisheye"] = (0, 0)
    """OpenCV's radial coefficient k1 (negative is barrel), or `fisheye`: equidistant, and black past 150°."""
    exposure_ev: Annotated[Range, bounded_range(-8, 8)] = (-0.4, 0.4)
    """Exposure error, in stops."""
    auto_exposure: FractionRange = (0.3, 0.7)
    """Strength of the compensation for light intensity, from 0 (none) to 1 (full)."""
    white_balance: FractionRange = (0.6, 1)
    """Strength of the compensation for light colour, from 0 (none) to 1 (full)."""
    contrast: Annotated[Range, bounded_range(0.25, 4)] = (0.9, 1.25)
    """Contrast factor: 1 is neutral."""
    saturation: Annotated[Range, bounded_range(0, 4)] = (0.75, 1.2)
    """Saturation factor: 0 is greyscale, and 1 is neutral."""
    vignette: FractionRange = (0, 0.35)
    """Fraction of the light that is lost in the corners."""
    veil: FractionRange = (0, 0)
    """Veiling glare: the fraction of the light that dust and a dirty lens scatter over the whole image."""
    blur_px: Annotated[Range, bounded_range(0, 20)] = (0.4, 0.8)
    """Lens blur, as the standard deviation of a Gaussian in pixels."""
    defocus_px: Annotated[Range, bounded_range(0, 50)] = (0, 0)
    """Defocus blur of the distant background in pixels. With `animal_span`, it shrinks as the count grows."""
    noise: Annotated[Range, bounded_range(0, 0.3)] = (0.003, 0.015)
    """Sensor noise at mid grey in normal light, as a fraction of white. It increases in dim light."""
    lens_dirt: FractionRange = (0, 0)
    """Amount of dust, smears and cobwebs on the lens. They are translucent, so no label changes."""
    motion_blur_s: Annotated[Range, bounded_range(0, 0.5)] = (0, 0)
    """Shutter time in seconds. Moving animals blur equally before and after their labelled position."""
    sharpening: Annotated[Range, bounded_range(0, 4)] = (0, 0)
    """Strength of the camera's unsharp mask, which leaves halos along edges."""
    overlay: OverlaySection = OverlaySection()
    video_compression: FractionRange = (0, 0)
    """Strength of H.264 compression before the JPEG is saved: 0 is none, and 1 gives heavy blocking."""
    jpeg_quality: Annotated[Range, bounded_range(5, 100, integer=True)] = (70, 95)
    """JPEG quality of the saved image."""
