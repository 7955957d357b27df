"""Reading and replacing settings by dotted key, and the effects of explicit settings on inherited rules.

An inherited target or correction never changes a setting that a later file or option sets. Each
file, and the options, form a layer; a higher layer takes precedence.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from synth.errors import InputError
from synth.recipes.inheritance import merge_entries
from synth.recipes.schema import STILL_ONLY_SETTINGS, Recipe
from synth.recipes.schema_errors import describe_errors, describe_unknown_setting
from synth.recipes.yaml_parser import SourceLocation, YamlEntry

# Alternative parameterisations: if the optional setting on the right is set, the left one is ignored.
OVERRIDDEN_BY = {
    "camera.focal_mm": "camera.hfov_deg",
    "camera.mount.height_m": "camera.animal_span",
    "camera.aim.side_deg": "camera.yaw_deg",
}
_ALTERNATIVE_SETTINGS = OVERRIDDEN_BY | {override: key for key, override in OVERRIDDEN_BY.items()}
# Weights are relative, so each of these maps is one setting.
WEIGHT_MAP_SETTINGS = ("animals.postures", "animals.defects", "animals.coats")
# The settings that can make a target on this metric unattainable, whatever its fill.
_SETTINGS_BY_METRIC = {
    "posture": ("animals.postures",),
    "class": ("animals.postures", "animals.count", "animals.defect_rate"),  # some classes need a pair
    "defect": ("animals.defect_rate",),
    "coat": ("animals.coats",),
    "count": ("animals.count",),
    "height_m": ("camera.mount.height_m",),
    "tilt_deg": ("camera.mount.tilt_deg",),
    **dict.fromkeys(("night", "infrared"), ("light.period",)),
}

# A backdrop (a background photo for compositing) includes its lens effects, and its camera cannot move.
BACKDROP_FORCED_SETTINGS: dict[str, Any] = {
    "camera.pitch": 0,  # offset from the mount's tilt
    "camera.animal_span": None,  # fraction of the image width that an animal spans
    "camera.aim.at": None,  # the look-at target
    "camera.position_m": None,
    "camera.yaw_deg": None,
    "camera.defocus_px": 0,
    "camera.vignette": 0,
    "camera.veil": 0,  # veiling glare
}
BACKDROP_DEFAULT_SETTINGS = {"camera.roll_deg": 0, "camera.distortion": 0}
# The photo already has these artefacts, so they apply only if they are set with the backdrop or later.
_BACKDROP_ARTEFACT_SETTINGS = ("camera.lens_dirt", "camera.sharpening", "camera.video_compression")
_MOUNT_SETTINGS = ("camera.mount.height_m", "camera.mount.tilt_deg")
CAMERA_POSE_SETTINGS = (*_MOUNT_SETTINGS, "camera.focal_mm", "camera.hfov_deg")
BACKDROP_FIXED_SETTINGS = (*BACKDROP_FORCED_SETTINGS, *BACKDROP_DEFAULT_SETTINGS, *CAMERA_POSE_SETTINGS)
POSITION_KEY = "camera.position_m"
# Any other value of these would move a camera away from its position.
POSITION_FORCED_SETTINGS = {"camera.orbit": False, "camera.animal_span": None, "camera.aim.at": None}
POSITION_FIXED_PREFIXES = tuple(
    f"camera.{name}" for name in ("mount", "aim", "pitch", "roll_deg", "yaw_deg", "orbit", "animal_span")
)
SHAPE_TOLERANCE = 0.01  # relative error of an aspect ratio


def get_parent_setting(key: str) -> str:
    """Return the weight map that contains a key such as `animals.postures.lying`, or else `key` itself."""
    return next((setting for setting in WEIGHT_MAP_SETTINGS if key.startswith(f"{setting}.")), key)


def get_setting(recipe: Recipe, key: str) -> Any:
    """Return a setting such as `animals.count`, or one weight such as `animals.postures.lying`."""
    value: Any = recipe
    names = tuple(key.split("."))
    for depth, name in enumerate(names, 1):
        if isinstance(value, dict):
            value = value.get(name)
        elif isinstance(value, BaseModel) and name in value.__dict__:
            value = value.__dict__[name]
        else:
            raise InputError(describe_unknown_setting(Recipe, names[:depth]))
    return value


def replace_settings(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Return a validated copy with these dotted settings. A key of `OVERRIDDEN_BY` clears its override."""
    cleared = {OVERRIDDEN_BY[key]: None for key in settings if key in OVERRIDDEN_BY}
    return _replace_in_section(recipe, {**cleared, **settings}, ()) if settings else recipe


def _replace_in_section[M: BaseModel](section: M, settings: Mapping[str, Any], prefix: tuple[str, ...]) -> M:
    values = dict(section.__dict__)
    nested_settings: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        name, dot, subkey = key.partition(".")
        if dot:
            nested_settings.setdefault(name, {})[subkey] = value
        else:
            values[name] = value
    for name, child_settings in nested_settings.items():
        child = values.get(name)
        if isinstance(child, BaseModel):
            values[name] = _replace_in_section(child, child_settings, (*prefix, name))
        else:
            values[name] = child | child_settings if isinstance(child, dict) else child_settings
    try:
        return type(section).model_validate(values)
    except ValidationError as error:
        raise InputError(" ".join(describe_errors(error, Recipe, prefix).values())) from None


def merge_implied_settings(
    document: YamlEntry, settings: Mapping[str, Any], cause_key: str, location: SourceLocation
) -> YamlEntry:
    """Add dotted `settings` to the layer of `cause_key`, the setting at `location` that implies them."""
    implied = YamlEntry.from_value(dict(settings), replace(location, implied_by=cause_key))
    return merge_entries(document, implied, Recipe)


def apply_backdrop_camera(document: YamlEntry, recipe: Recipe) -> YamlEntry:
    """Add the camera settings that a backdrop implies to its layer, where they override inherited rules."""
    if not recipe.backdrop.photo:
        if document.get_entry("backdrop", "floor") and not document.get_entry("backdrop", "photo"):
            raise document.locate_key("backdrop").make_error("backdrop.photo is missing. Add its path.")
        return document
    location = document.locate_key("backdrop", "photo")
    get_explicit_entry = partial(document.get_dotted_entry, min_layer=location.layer)
    defaults = BACKDROP_FORCED_SETTINGS | BACKDROP_DEFAULT_SETTINGS
    defaults |= dict.fromkeys(_BACKDROP_ARTEFACT_SETTINGS, 0)
    settings = {key: value for key, value in defaults.items() if not get_explicit_entry(key)}
    for key, value in BACKDROP_FORCED_SETTINGS.items():
        if (entry := get_explicit_entry(key)) and get_setting(recipe, key) not in (None, (value, value)):
            message = f"{key} conflicts with a backdrop, which fixes the camera. Remove it."
            raise entry.location.make_error(message)
    lens_key = "camera.focal_mm" if recipe.camera.hfov_deg is None else "camera.hfov_deg"
    for key in (*_MOUNT_SETTINGS, lens_key, *BACKDROP_DEFAULT_SETTINGS):
        value = get_setting(recipe, key)
        if key in settings or isinstance(value, str):
            continue
        if value[0] != value[1] or not document.get_dotted_entry(key):
            raise (get_explicit_entry(key) or document.value["backdrop"]).location.make_error(
                f"a backdrop fixes the camera, so {key} must be the single value used for its photo."
            )
        if not get_explicit_entry(key):
            settings[key] = value[0]
    from synth.datasets.pictures import read_image_size  # slow to import

    photo_width, photo_height = read_image_size(recipe.backdrop.photo.path)
    expected_height = max(16, round(recipe.image.width * photo_height / photo_width))
    if not (entry := get_explicit_entry("image.height")):
        settings["image.height"] = expected_height
    elif abs(recipe.image.height - expected_height) > max(1, SHAPE_TOLERANCE * expected_height):
        raise entry.location.make_error(
            f"image.height must be {expected_height} to keep the aspect ratio of the backdrop, "
            f"{photo_width} x {photo_height}. Change it or remove it."
        )
    return merge_implied_settings(document, settings, "backdrop.photo", location)


def prune_overridden_rules(
    document: YamlEntry, fitted_layers: Collection[int]
) -> tuple[YamlEntry, list[str]]:
    """Remove explicitly overridden settings from a valid recipe's rules. Also return a message per change."""
    pruner = _OverriddenRulePruner(document, fitted_layers)
    return pruner.prune_rules(), pruner.messages


def _replace_fields(rule: YamlEntry, **fields: YamlEntry) -> YamlEntry:
    return YamlEntry(rule.value | fields, rule.location)


def describe_source(key: str, entry: YamlEntry) -> str:
    location = entry.location
    return f"{location.implied_by or key} is set {'at' if location.line else 'by'} {location}"


class RulePruner(ABC):
    """A rule's `prune_*` method returns the same entry, a reduced copy, or None if the rule is disabled."""

    def __init__(self, document: YamlEntry) -> None:
        self.document = document
        self.messages: list[str] = []

    @abstractmethod
    def find_conflict(self, key: str, value: Any, rule: YamlEntry) -> str | None:
        """Return why `rule` may not set `key` to `value`, or None."""

    @abstractmethod
    def find_optional_reason(self, target: YamlEntry) -> str | None:
        """Return why `target` may no longer be attainable, although its fill applies, or None."""

    def prune_rules(self) -> YamlEntry:
        """Return the document with its targets, checks and `periods` pruned."""
        pruned = dict(self.document.value)
        for key, prune_rule in (("coverage", self.prune_target), ("checks", self.prune_check)):
            if rules := pruned.get(key):
                pruned[key] = YamlEntry(list(filter(None, map(prune_rule, rules.value))), rules.location)
        if periods := pruned.get("periods"):
            entries = {name: self._remove_conflicts(entry, entry) for name, entry in periods.value.items()}
            pruned["periods"] = YamlEntry(entries, periods.location)
        return YamlEntry(pruned, self.document.location)

    def prune_target(self, target: YamlEntry) -> YamlEntry | None:
        title = f"Target {target.value['name'].value}"  # its `fill` holds settings that produce matches
        pruned = self._prune_actions(target, title)
        if pruned is target:
            if not (reason := self.find_optional_reason(target)):
                return target
            self.messages.append(f"{title} is no longer required: {reason}.")
        return pruned and _replace_fields(pruned, required=YamlEntry(False, target.location))

    def prune_check(self, check: YamlEntry) -> YamlEntry:
        if not (corrections := check.get_entry("corrections")):
            return check
        pruned = []
        for correction in corrections.value:
            title = f"Correction {correction.value['name'].value} of check {check.value['name'].value}"
            pruned.append(self._prune_actions(correction, title))
        return _replace_fields(check, corrections=YamlEntry(list(filter(None, pruned)), corrections.location))

    def _prune_actions(self, rule: YamlEntry, title: str) -> YamlEntry | None:
        actions = {name: rule.value[name] for name in ("fill", "scale", "aim", "set") if name in rule.value}
        settings = [item for action in actions.values() for item in action.to_python().items()]
        reasons = {key: reason for key, value in settings if (reason := self.find_conflict(key, value, rule))}
        if not reasons:
            return rule
        if reason := reasons.get(settings[0][0]):
            self.messages.append(f"{title} is disabled: {reason}.")
            return None
        consequence = " and is no longer required" if "fill" in actions else ""
        causes = "; ".join(dict.fromkeys(reasons.values()))
        self.messages.append(f"{title} does not change {', '.join(reasons)}{consequence}: {causes}.")
        return _replace_fields(
            rule, **{name: self._remove_conflicts(actions[name], rule) for name in actions}
        )

    def _remove_conflicts(self, settings: YamlEntry, rule: YamlEntry) -> YamlEntry:
        items = settings.value.items()
        remaining = {
            key: entry for key, entry in items if not self.find_conflict(key, entry.to_python(), rule)
        }
        return YamlEntry(remaining, settings.location)


class _OverriddenRulePruner(RulePruner):
    def __init__(self, document: YamlEntry, fitted_layers: Collection[int]) -> None:
        super().__init__(document)
        self._fitted_layers = fitted_layers

    def prune_target(self, target: YamlEntry) -> YamlEntry | None:
        if "fill" not in target.value:
            reason = self._find_video_override(target)
        elif target.get_entry("fill", "light.intensity"):  # a target for dim light simulates the night
            reason = self._find_override("light.period", target)
        else:
            reason = None
        if reason:
            self.messages.append(f"Target {target.value['name'].value} is disabled: {reason}.")
        return None if reason else super().prune_target(target)

    def find_conflict(self, key: str, value: Any, rule: YamlEntry) -> str | None:
        exposure = self.document.get_dotted_entry("camera.exposure_ev", min_layer=rule.location.layer + 1)
        cancels_exposure = key == "light.intensity" and (rule.get_entry("aim") or rule.get_entry("scale"))
        if cancels_exposure and exposure and exposure.location.layer not in self._fitted_layers:
            return describe_source("camera.exposure_ev", exposure)
        return self._find_override(key, rule)

    def find_optional_reason(self, target: YamlEntry) -> str | None:
        keys = (key for metric in target.value["when"].value for key in _SETTINGS_BY_METRIC.get(metric, ()))
        return next(filter(None, (self._find_override(key, target) for key in keys)), None)

    def _find_video_override(self, rule: YamlEntry) -> str | None:
        video = self.document.get_dotted_entry("video", min_layer=rule.location.layer + 1)
        if not video or video.value is None:
            return None
        settings = self.document.value["video"].value.values()
        is_for_video = any(entry.location.layer <= rule.location.layer for entry in settings)
        return None if is_for_video else f"it is for stills, and {describe_source('video', video)}"

    def _find_override(self, key: str, rule: YamlEntry) -> str | None:
        """Return where a later layer than `rule`'s sets `key` or its alternative, or None."""
        key = get_parent_setting(key)
        if key in STILL_ONLY_SETTINGS and (reason := self._find_video_override(rule)):
            return reason
        position_keys = [POSITION_KEY] if key.startswith(POSITION_FIXED_PREFIXES) else []
        for name in (*position_keys, key, _ALTERNATIVE_SETTINGS.get(key, key)):
            entry = self.document.get_dotted_entry(name, min_layer=rule.location.layer + 1)
            if entry and (name == key or entry.value is not None):
                return describe_source(name, entry)
        return None
