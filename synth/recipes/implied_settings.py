"""Settings and checks that an explicit setting implies, so that no inherited value or default defeats it.

Every function takes a valid merged document. A setting is explicit relative to another if its layer is later.
"""

from collections.abc import Collection
from functools import partial
from math import inf
from typing import Any

from synth.recipes.overrides import OVERRIDDEN_BY, describe_source, get_setting, merge_implied_settings
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import KeyedErrors
from synth.recipes.yaml_parser import SourceLocation, YamlEntry

MINIMUM_COUNT_CHECK = "animals.count"
GAP_SETTINGS = ("animals.clearance_m", "animals.min_distance")  # a positive value switches huddling off
# Auto-exposure would cancel most of the dimming, so it is limited, as in a camera at its maximum gain.
DIM_PERIOD_SETTINGS = {
    "night": {"light.intensity": [0.06, 0.16], "camera.auto_exposure": [0, 0.2]},
    "infrared": {"light.intensity": [0.15, 0.4], "camera.auto_exposure": [0, 0.2]},
}
DIM_PERIOD_BRIGHTNESS = {"night": (0.06, 0.2), "infrared": (0.12, 0.35)}  # limits of the mean grey level
# The setting on the left has no effect unless the one on the right is set and not 0.
REQUIRED_SETTINGS = {
    "camera.farthest": "camera.animal_span",
    "camera.aim.side_deg": "camera.aim.at",
    "camera.aim.off_m": "camera.aim.at",
    "animals.young": "animals.one_coat",
    "animals.distractor_count": "animals.distractors",
    "animals.distractors": "animals.distractor_count",
}


def get_layer(document: YamlEntry, key: str) -> float:
    """Return the layer that sets `key`, or -inf if it has its default."""
    entry = document.get_dotted_entry(key)
    return entry.location.layer if entry else -inf


def apply_fixed_mount(document: YamlEntry, fitted_layers: Collection[int]) -> YamlEntry:
    """Make an explicit height or tilt override an inherited `camera.orbit`, and a tilt `camera.pitch`.

    `fitted_layers` were written by `synth fit`, which measures its mount with an orbiting camera.
    """
    for key, implied in (
        ("camera.mount.height_m", {"camera.orbit": False}),
        ("camera.mount.tilt_deg", {"camera.orbit": False, "camera.pitch": 0}),
    ):
        if (entry := document.get_dotted_entry(key)) and (layer := entry.location.layer) not in fitted_layers:
            settings = {name: value for name, value in implied.items() if get_layer(document, name) < layer}
            document = merge_implied_settings(document, settings, key, entry.location)
    return document


def apply_huddling(document: YamlEntry, recipe: Recipe, fitted_layers: Collection[int]) -> YamlEntry:
    """Make an explicit `animals.huddling` remove the inherited gaps between animals, which prevent it."""
    entry = document.get_dotted_entry("animals.huddling", _locate_root(document).layer + 1)
    if not (entry and any(recipe.animals.huddling)) or entry.location.layer in fitted_layers:
        return document
    keys = [key for key in GAP_SETTINGS if get_layer(document, key) < entry.location.layer]
    return merge_implied_settings(document, dict.fromkeys(keys, 0), "animals.huddling", entry.location)


def apply_dim_periods(document: YamlEntry, recipe: Recipe) -> tuple[YamlEntry, list[str]]:
    """Darken the night and infrared frames of an explicit `light.period`. Also return a message per change.

    Inherited minimum brightnesses then apply only by day. An intensity that is set with the period is kept.
    """
    entry = document.get_dotted_entry("light.period")
    periods = [period for period in DIM_PERIOD_SETTINGS if recipe.light.period.get(period)]
    if not (entry and periods):
        return document, []
    layer, source = entry.location.layer, describe_source("light.period", entry)
    checks, messages = [], []
    for check, rule in zip(_list_checks(document), recipe.checks, strict=True):
        if check.location.layer < layer and rule.measure == "brightness" and rule.at_least is not None:
            when = YamlEntry.from_value(rule.when | {"night": 0}, check.location)
            check = YamlEntry(check.value | {"when": when}, check.location)
            messages.append(f"Check {rule.name} applies only by day: {source}.")
        checks.append(check)
    document = _set_implied_entry(document, "checks", checks)
    has_intensity = get_layer(document, "light.intensity") >= layer
    if has_intensity and layer == _locate_root(document).layer:
        return document, messages  # the root recipe defines its own lighting
    explicit_periods = document.get_entry("periods")
    entries = dict(explicit_periods.value) if explicit_periods else {}
    for period in (period for period in periods if period not in entries):
        if has_intensity:
            entries[period] = YamlEntry({}, entry.location)
            continue
        settings = _get_period_settings(recipe, period)
        settings = {key: value for key, value in settings.items() if get_layer(document, key) < layer}
        entries[period] = YamlEntry.from_value(settings, entry.location)
        messages.append(f"Frames of the period {period} have their own {', '.join(settings)}: {source}.")
        if all(get_layer(document, f"camera.{name}") < layer for name in ("exposure_ev", "auto_exposure")):
            document = _add_check(document, _build_brightness_check(period), entry)
    return _set_implied_entry(document, "periods", entries), messages


def _get_period_settings(recipe: Recipe, period: str) -> dict[str, Any]:
    """Use the fill of the recipe's own target for `period`, which is complete if it sets the exposure."""
    fills = (target.fill for target in recipe.coverage if target.fill.get("light.period") == period)
    fill = {key: value for key, value in next(fills, {}).items() if key != "light.period"}
    return fill if "camera.exposure_ev" in fill else fill | DIM_PERIOD_SETTINGS[period]


def _build_brightness_check(period: str) -> dict[str, Any]:
    low, high = DIM_PERIOD_BRIGHTNESS[period]
    return {
        "name": f"{period}_brightness",
        "measure": "brightness",
        "when": {"night": 1, "infrared": int(period == "infrared")},
        "at_least": low,
        "at_most": high,
        "corrections": [{"name": "relight", "aim": {"light.intensity": round((low + high) / 2, 3)}}],
    }


def apply_minimum_count(document: YamlEntry, recipe: Recipe, fitted_layers: Collection[int]) -> YamlEntry:
    """Resample scenes with fewer animals than `animals.count`, and let inherited checks accept that few.

    `recipe` must have no overridden rules: any rule that still changes the count is meant to.
    """
    entry, minimum = document.get_dotted_entry("animals.count"), recipe.animals.count[0]
    corrections = [correction for check in recipe.checks for correction in check.corrections]
    actions = [*(target.fill for target in recipe.coverage), *(rule.scale | rule.set for rule in corrections)]
    is_changed = any("animals.count" in action for action in actions)
    if not entry or entry.location.layer in fitted_layers or recipe.video or is_changed:
        return document
    checks = []
    for check, rule in zip(_list_checks(document), recipe.checks, strict=True):
        is_inherited = check.location.layer < entry.location.layer
        if is_inherited and rule.measure in ("count", "placed") and (rule.at_least or 0) > minimum:
            check = YamlEntry(check.value | {"at_least": YamlEntry(minimum, check.location)}, check.location)
        checks.append(check)
    document = _set_implied_entry(document, "checks", checks)
    count_check = {"name": MINIMUM_COUNT_CHECK, "measure": "placed", "at_least": minimum}
    return _add_check(document, count_check, entry) if minimum else document


def _list_checks(document: YamlEntry) -> list[YamlEntry]:
    checks = document.get_entry("checks")
    return checks.value if checks else []


def _add_check(document: YamlEntry, check: dict[str, Any], cause: YamlEntry) -> YamlEntry:
    """Append `check`, unless one has its name, or the layer of `cause` or a later one sets `checks: []`."""
    checks = _list_checks(document)
    is_disabled = not checks and get_layer(document, "checks") >= cause.location.layer
    if is_disabled or any(other.value["name"].value == check["name"] for other in checks):
        return document
    return _set_implied_entry(document, "checks", [*checks, YamlEntry.from_value(check, cause.location)])


def _set_implied_entry(document: YamlEntry, key: str, value: Any) -> YamlEntry:
    """Replace a top-level value and keep its layer, so that it does not count as an explicit setting."""
    if not (value or document.get_entry(key)):
        return document
    location = document.locate_key(key) if document.get_entry(key) else _locate_root(document)
    return YamlEntry(document.value | {key: YamlEntry(value, location)}, document.location)


def _locate_root(document: YamlEntry) -> SourceLocation:
    """Return a location in the earliest layer of the `extends` chain."""
    return min((entry.location for entry in document.value.values()), key=lambda location: location.layer)


def find_unused_settings(document: YamlEntry, recipe: Recipe) -> KeyedErrors:
    """Find the settings that can have no effect. The root layer is exempt: a resolved recipe lists all."""
    get_explicit_entry = partial(document.get_dotted_entry, min_layer=_locate_root(document).layer + 1)
    for key, overriding_key in OVERRIDDEN_BY.items():
        entry, other = get_explicit_entry(key), get_explicit_entry(overriding_key)
        if entry and other and other.value is not None and entry.location.source == other.location.source:
            message = f"{key} has no effect, since {overriding_key} is also set. Remove one of them."
            yield tuple(key.split(".")), message
    for key, required_key in REQUIRED_SETTINGS.items():
        is_ignored = recipe.backdrop.photo and key.startswith("camera.")
        if not get_explicit_entry(key) or get_setting(recipe, key) in (None, (0, 0)) or is_ignored:
            continue
        # A later layer may switch the required setting off, directly or through its alternative.
        causes = [required_key, *(name for name, other in OVERRIDDEN_BY.items() if other == required_key)]
        is_latest = all(get_layer(document, key) >= get_layer(document, name) for name in causes)
        is_filled = any(required_key in target.fill for target in recipe.coverage)
        if is_latest and not is_filled and get_setting(recipe, required_key) in (None, (0, 0)):
            message = f"{key} has no effect without {required_key}. Set that too, or remove {key}."
            yield tuple(key.split(".")), message
