"""The settings that `camera.position_m` implies, so that no inherited value moves the camera."""

from typing import Any

from synth.recipes.implied_settings import get_layer
from synth.recipes.overrides import (
    POSITION_FORCED_SETTINGS,
    POSITION_KEY,
    get_setting,
    merge_implied_settings,
)
from synth.recipes.schema import Recipe
from synth.recipes.yaml_parser import YamlEntry

HEIGHT_KEY = "camera.mount.height_m"


def apply_fixed_position(document: YamlEntry, recipe: Recipe) -> YamlEntry:
    """Add the implied settings to the position's layer. Its z coordinate becomes `camera.mount.height_m`."""
    position, entry = recipe.camera.position_m, document.get_dotted_entry(POSITION_KEY)
    if not (position and entry) or recipe.backdrop.photo:  # a backdrop clears the position
        return document
    location, layer = entry.location, entry.location.layer

    def merge_settings(settings: dict[str, Any]) -> YamlEntry:
        return merge_implied_settings(document, settings, POSITION_KEY, location)

    conflicts = [key for key in POSITION_FORCED_SETTINGS if get_setting(recipe, key)]
    if any(get_layer(document, key) > layer for key in conflicts):
        return merge_settings({POSITION_KEY: None})
    if key := next((key for key in conflicts if get_layer(document, key) == layer), None):
        message = f"{key} conflicts with {POSITION_KEY}, which fixes the camera. Remove one of them."
        raise document.locate_key(*key.split(".")).make_error(message)
    implied = {**POSITION_FORCED_SETTINGS, "camera.pitch": 0, **_get_constant_calibration(recipe)}
    if len(position) == 3:
        implied[HEIGHT_KEY], height_layer = position[2], get_layer(document, HEIGHT_KEY)
        if height_layer > layer:
            document = merge_settings({POSITION_KEY: position[:2]})
        elif height_layer == layer and recipe.camera.mount.height_m != (position[2], position[2]):
            problem = f"{HEIGHT_KEY} conflicts with the z of {POSITION_KEY}, {position[2]:g}"
            remedy = "Remove it, or write the position as [x, y]."
            raise document.locate_key(*HEIGHT_KEY.split(".")).make_error(f"{problem}. {remedy}")
    return merge_settings({key: value for key, value in implied.items() if get_layer(document, key) < layer})


def _get_constant_calibration(recipe: Recipe) -> dict[str, Any]:
    """Return the midpoints of the roll and distortion, and the lens if it is a single value."""
    camera = recipe.camera
    ranges = {"camera.roll_deg": camera.roll_deg}
    if camera.distortion != "fisheye":
        ranges["camera.distortion"] = camera.distortion
    low, high = camera.hfov_deg or camera.focal_mm
    if low == high:
        ranges["camera.hfov_deg" if camera.hfov_deg else "camera.focal_mm"] = low, high
    return {key: round(sum(bounds) / 2, 6) for key, bounds in ranges.items()}
