"""Loading and validating a recipe from its ancestors, file and `--set` options; and its JSON Schema."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synth.errors import InputError
from synth.recipes import implied_settings
from synth.recipes.fixed_camera import apply_fixed_position
from synth.recipes.inheritance import (
    find_document,
    list_bundled_names,
    merge_entries,
    read_layers,
    read_mapping_layers,
)
from synth.recipes.overrides import (
    BACKDROP_FIXED_SETTINGS,
    OVERRIDDEN_BY,
    POSITION_FORCED_SETTINGS,
    WEIGHT_MAP_SETTINGS,
    apply_backdrop_camera,
    get_parent_setting,
    get_setting,
    prune_overridden_rules,
    replace_settings,
)
from synth.recipes.rules import ANIMAL_METRICS, FRAME_METRICS, CorrectionRule, CoverageTarget, QualityCheck
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import (
    KeyedErrors,
    KeyPath,
    list_dotted_settings,
    suggest_choice,
    validate_document,
)
from synth.recipes.yaml_parser import SourceLocation, YamlEntry, parse_yaml

type SettingOverrides = Sequence[str | YamlEntry] | Mapping[str, Any]
type RecipeSource = str | Path | Mapping[str, Any]  # a bundled name, a path, or the content of a recipe file

RECIPES_DIRECTORY = "recipes"
MAPPING_NAME = "recipe"  # of a mapping in error messages, and of its outputs if it extends nothing
OPTION_LAYER = 1  # the `SourceLocation.layer` of `--set`
INHERITED = "inherited"  # in a list of rules, stands for the parent recipe's rules
ASSET_DIRECTORIES = {
    **dict.fromkeys(("animals.species", "animals.distractors"), "assets/species"),
    "place": "assets/places",  # the environment
}
CATEGORICAL_METRICS = ("species", "class", "posture", "coat", "defect")  # coat: colour variant
_CONSTANT_SETTINGS = (  # of a dataset, although rules can change others of their sections
    *("animals.species", "animals.coats", "animals.distractors", "camera.position_m"),
    *("video.fps", "video.clip_frames", "video.labels_only", "video.route"),
)
_ADJUSTABLE_SETTINGS = [
    key
    for key in list_dotted_settings(Recipe)
    if key.startswith(("animals.", "camera.", "light.", "video.")) and key not in _CONSTANT_SETTINGS
]
_POST_RENDER_SETTINGS = ["camera.exposure_ev", "light.intensity", "light.kelvin"]  # colour temperature


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    name: str
    files: tuple[Path, ...]  # the `extends` chain, root ancestor first
    switched_off: tuple[str, ...]  # a message for each inherited rule that an explicit setting overrides
    document: YamlEntry = field(repr=False, compare=False)
    root_layer: int  # the `SourceLocation.layer` of the recipe that extends nothing

    def raise_errors(self, errors: Iterable[tuple[KeyPath, str]]) -> None:
        """If there are any `errors`, raise InputError with one line for each, starting with its location."""
        if lines := [f"{self.document.locate_key(*keys)}: {message}" for keys, message in errors]:
            raise InputError("\n".join(lines))

    def find_asset(self, key: str, name: str) -> Path:
        """Return the species or place file `name`, which the setting `key` refers to."""
        location = self.document.locate_key(*key.split("."), name)
        try:
            return find_document(name, ASSET_DIRECTORIES[key], location.directory)
        except InputError as error:
            raise location.make_error(f"{key}: {error}") from None


def get_recipe_name(source: RecipeSource) -> str:
    """Return the name of the recipe's default outputs. A mapping has that of the recipe that it extends."""
    if not isinstance(source, Mapping):
        return find_document(source, RECIPES_DIRECTORY).stem
    ancestors, _ = read_mapping_layers(source, MAPPING_NAME, RECIPES_DIRECTORY)
    return ancestors[-1].path.stem if ancestors else MAPPING_NAME


def load_recipe(source: RecipeSource, settings: SettingOverrides = ()) -> LoadedRecipe:
    """Load a recipe. `settings` are `KEY=YAML` strings, or a mapping of dotted keys."""
    if isinstance(source, Mapping):
        layers, *own_settings = read_mapping_layers(source, MAPPING_NAME, RECIPES_DIRECTORY)
    else:
        layers, own_settings = read_layers(find_document(source, RECIPES_DIRECTORY), RECIPES_DIRECTORY), []
    overrides = [*(layer.settings for layer in layers), *own_settings, *parse_overrides(settings)]
    root_location = overrides[0].location
    document = YamlEntry({}, root_location)
    fitted_layers = {override.location.layer for override in overrides if override.get_entry("fitted_on")}
    for override in overrides:
        document = _merge_layer(document, override)
    for key, bundled_directory in ASSET_DIRECTORIES.items():
        document = _resolve_asset_paths(document, key, bundled_directory)
    recipe = validate_document(document, Recipe)
    # No step reads a value of `recipe` that an earlier step changes.
    document = apply_backdrop_camera(document, recipe)
    document = apply_fixed_position(document, recipe)
    document = implied_settings.apply_fixed_mount(document, fitted_layers)
    document = implied_settings.apply_huddling(document, recipe, fitted_layers)
    document, period_messages = implied_settings.apply_dim_periods(document, recipe)
    document, messages = prune_overridden_rules(document, fitted_layers)
    document = implied_settings.apply_minimum_count(
        document, validate_document(document, Recipe), fitted_layers
    )
    recipe = validate_document(document, Recipe)
    if not any(recipe.splits.model_dump().values()):
        raise document.locate_key("splits").make_error("splits are all 0. Set at least one above 0.")
    files = tuple(layer.path for layer in layers)
    name = files[-1].stem if files else MAPPING_NAME
    loaded = LoadedRecipe(recipe, name, files, (*messages, *period_messages), document, root_location.layer)
    unused_settings = implied_settings.find_unused_settings(document, recipe)
    loaded.raise_errors([*_find_rule_errors(recipe), *unused_settings])
    return loaded


def _locate_option(option: str) -> SourceLocation:
    return SourceLocation(option, Path(), layer=OPTION_LAYER)


def parse_overrides(settings: SettingOverrides) -> list[YamlEntry]:
    """Return each `--set` option as a layer that has one dotted key."""
    if isinstance(settings, Mapping):
        return [
            YamlEntry.from_value({key: settings[key]}, _locate_option(f"--set {key}")) for key in settings
        ]
    options = [settings] if isinstance(settings, str) else settings
    return [option if isinstance(option, YamlEntry) else _parse_assignment(option) for option in options]


def _parse_assignment(text: str) -> YamlEntry:
    location = _locate_option(f"--set {text}")
    key, _, value = (part.strip() for part in text.partition("="))
    if not (key and value):
        raise location.make_error("write KEY=VALUE, as in --set 'animals.count=[10, 50]'.")
    return YamlEntry({key: parse_yaml(value, location)}, location)


def add_option_overrides(settings: SettingOverrides, **options: int | None) -> list[YamlEntry]:
    """Append an override for each option, such as `frames` for `--frames`, that is not None."""
    return parse_overrides(settings) + [
        YamlEntry.from_value({key: value}, _locate_option(f"--{key} {value}"))
        for key, value in options.items()
        if value is not None
    ]


def parse_sweep(sweep: str) -> dict[str, YamlEntry]:
    """Parse `KEY=A,B,C` into one override per value, keyed by a caption such as "KEY = A"."""
    location = _locate_option(f"--sweep {sweep}")
    key, _, values = (part.strip() for part in sweep.partition("="))
    if not (key and values):
        raise location.make_error("write KEY=A,B,C, as in --sweep 'animals.count=10,[40, 60],150'.")
    entries = parse_yaml(f"[{values}]", location).value
    return {f"{key} = {entry.to_python()}": YamlEntry({key: entry}, location) for entry in entries}


def _merge_layer(base: YamlEntry, override: YamlEntry) -> YamlEntry:
    if "extends" in override.value:
        raise override.location.make_error("extends is allowed only in a recipe file.")
    layer = merge_entries(None, override, Recipe)  # expands dotted keys
    document = merge_entries(_expand_weight_names(base), override, Recipe)
    _validate_single_weights(base, override)
    _validate_null_options(document, override)
    for key, overriding_key in OVERRIDDEN_BY.items():
        if layer.get_dotted_entry(key) and not layer.get_dotted_entry(overriding_key):
            section, _, name = overriding_key.partition(".")
            document.value[section].value.pop(name, None)
    for key in ("coverage", "checks"):  # the rules: dataset coverage targets and per-frame checks
        if (rules := layer.get_entry(key)) and (isinstance(rules.value, list) or rules.value == INHERITED):
            document.value[key] = _splice_inherited_rules(base.get_entry(key), rules)
    return document


def _expand_weight_names(document: YamlEntry) -> YamlEntry:
    """Rewrite `postures: alert` as `{alert: 1}`, so that a dotted key can add another weight."""
    for key in WEIGHT_MAP_SETTINGS:
        if (entry := document.get_dotted_entry(key)) and isinstance(entry.value, str):
            weights = YamlEntry.from_value({key: {entry.value: 1}}, entry.location)
            document = merge_entries(document, weights, Recipe)
    return document


def _validate_single_weights(base: YamlEntry, override: YamlEntry) -> None:
    """Reject one weight for a map that is unset: it would silently exclude the other, equally likely keys."""
    for key, entry in override.value.items():
        setting = get_parent_setting(key)
        weights = base.get_dotted_entry(setting)
        if setting != key and (weights is None or weights.value is None):
            problem = f"the recipe has no weights of {setting.partition('.')[2]} to change"
            example = f"{setting}: {{{key.removeprefix(f'{setting}.')}: 0.7, ...}}"
            raise entry.location.make_error(f"{problem}. Set all of them, as in {example}.")


def _validate_null_options(merged: YamlEntry, override: YamlEntry) -> None:
    """Reject `--set SECTION=null` if it had no effect. In a file, that is just an empty section."""
    for key, entry in override.value.items() if override.location.layer == OPTION_LAYER else ():
        result = merged.get_dotted_entry(key)
        if entry.value is None and result and isinstance(result.value, dict) and result.value:
            settings = ", ".join(f"{key}.{name}" for name in result.value)
            raise entry.location.make_error(f"null does not clear the section {key}. Change {settings}.")


def _splice_inherited_rules(inherited: YamlEntry | None, rules: YamlEntry) -> YamlEntry:
    """Replace the word `inherited` with the parent's rules. A rule replaces an inherited one of its name."""
    parent_rules = inherited.value if inherited and isinstance(inherited.value, list) else []
    rules_by_name: dict[object, YamlEntry] = {}
    for item in rules.value if isinstance(rules.value, list) else [rules]:
        for rule in parent_rules if item.value == INHERITED else [item]:
            name_entry = rule.get_entry("name")
            name = name_entry.value if name_entry and isinstance(name_entry.value, str) else id(rule)
            previous = rules_by_name.get(name)
            if previous and previous is not rule and previous.location.source == rule.location.source:
                message = f"a rule named {name} is already defined at {previous.location}. Rename one."
                raise rule.location.make_error(message)
            if not previous or rule.location.layer >= previous.location.layer:
                rules_by_name[name] = rule
    return YamlEntry(list(rules_by_name.values()), rules.location)


def _resolve_asset_paths(document: YamlEntry, key: str, bundled_directory: str) -> YamlEntry:
    """Make the paths of species or place files absolute. `synth.check` reports those that do not exist."""

    def resolve_name(name: str, location: SourceLocation) -> str:
        if name not in list_bundled_names(bundled_directory):
            with suppress(InputError):
                return str(find_document(name, bundled_directory, location.directory).resolve())
        return name

    entry = document.get_dotted_entry(key)
    if entry and isinstance(entry.value, str):
        value: Any = resolve_name(entry.value, entry.location)
    elif entry and isinstance(entry.value, dict):
        value = {resolve_name(name, weight.location): weight for name, weight in entry.value.items()}
    else:
        return document
    return merge_entries(document, YamlEntry({key: YamlEntry(value, entry.location)}, entry.location), Recipe)


def _find_rule_errors(recipe: Recipe) -> KeyedErrors:
    """Find targets and checks that refer to unknown metrics or to settings that they cannot change."""
    for index, target in enumerate(recipe.coverage):
        for keys, message in _find_target_errors(recipe, target):
            yield ("coverage", index, *keys), f"in target {target.name}, {message}"
    for index, check in enumerate(recipe.checks):
        for keys, message in _find_check_errors(recipe, check):
            yield ("checks", index, *keys), f"in check {check.name}, {message}"
    for period, settings in recipe.periods.items():
        for key, value in settings.items():
            if problem := _check_value(recipe, key, value, _ADJUSTABLE_SETTINGS):
                yield ("periods", period, key), f"in periods.{period}, {problem}"
            elif key == "light.period":
                yield ("periods", period, key), f"periods.{period} cannot set light.period. Remove it."


def _find_target_errors(recipe: Recipe, target: CoverageTarget) -> KeyedErrors:
    yield from _find_condition_errors(target, target.of)  # `of` is the unit that the target counts
    if target.of == "clips" and not recipe.video:
        hint = "For stills, set video.clip_frames to 1."
        yield ("of",), f"clips are counted, but the recipe has no `video`. {hint}"
        return
    for key, value in target.fill.items():  # `fill`: settings that make matching scenes likely
        if message := _check_value(recipe, key, value, _ADJUSTABLE_SETTINGS):
            yield ("fill", key), message


def _find_check_errors(recipe: Recipe, check: QualityCheck) -> KeyedErrors:
    if message := _check_metric(check.measure, "frames"):  # `measure`: the metric that is checked
        yield ("measure",), message
    if check.at_least is None and check.at_most is None:
        yield (), "there is no limit. Add at_least or at_most."
    if check.at_least is not None and check.at_most is not None and check.at_least > check.at_most:
        yield ("at_least",), "at_least is above at_most, so no frame can pass. Swap them."
    yield from _find_condition_errors(check, "frames")
    for index, correction in enumerate(check.corrections):
        for keys, message in _find_correction_errors(recipe, check, correction):
            yield ("corrections", index, *keys), message


def _find_correction_errors(recipe: Recipe, check: QualityCheck, correction: CorrectionRule) -> KeyedErrors:
    adjustable = _POST_RENDER_SETTINGS if check.needs_image else _ADJUSTABLE_SETTINGS
    for key in correction.scale:  # settings to multiply by a random factor
        if message := _check_adjustable(recipe, key, adjustable) or _check_scalable(recipe, key):
            yield ("scale", key), message
    for key, value in correction.set.items():  # settings to resample from a new range
        if message := _check_value(recipe, key, value, adjustable):
            yield ("set", key), message
    for key, brightness in correction.aim.items():  # settings to scale toward a target brightness
        if key != "light.intensity" or check.measure != "brightness":
            yield ("aim", key), "aim adjusts only light.intensity, in a brightness check. Use scale or set."
        elif not 0 < brightness < 1:
            yield ("aim", key), f"aim takes a brightness between 0 and 1, not {brightness:g}."


def _find_condition_errors(rule: CoverageTarget | QualityCheck, unit: str) -> KeyedErrors:
    for metric, expected in rule.when.items():  # `when`: the rule's condition
        if message := _check_metric(metric, unit):
            yield ("when", metric), message
        elif isinstance(expected, str) != (metric in CATEGORICAL_METRICS):
            value_type = "a name" if metric in CATEGORICAL_METRICS else "a number or a pair [min, max]"
            yield ("when", metric), f"{metric} takes {value_type}."


def _check_metric(metric: str, unit: str) -> str | None:
    """Return an error message, or None if the argument is valid, as do the other `_check_*` functions."""
    if metric in (metrics := ANIMAL_METRICS if unit == "animals" else FRAME_METRICS):
        return None
    other_unit = "frames" if metric in FRAME_METRICS else "animals" if metric in ANIMAL_METRICS else None
    hint = f"It is a metric of {other_unit}: use a target with `of: {other_unit}`."
    return f"{metric} is not a metric of {unit}. {hint if other_unit else suggest_choice(metric, metrics)}"


def _check_adjustable(recipe: Recipe, key: str, adjustable: Sequence[str]) -> str | None:
    if recipe.backdrop.photo and key in BACKDROP_FIXED_SETTINGS:  # inherited rules have already been pruned
        return f"this rule changes {key}, but a backdrop fixes the camera. Remove that setting."
    if recipe.camera.position_m and key in POSITION_FORCED_SETTINGS:
        return f"this rule changes {key}, but camera.position_m fixes the camera. Remove that setting."
    setting = get_parent_setting(key)
    if setting in adjustable:
        return None
    if setting in _ADJUSTABLE_SETTINGS:
        return f"{key} cannot change after the image is rendered. Choose from {', '.join(adjustable)}."
    if setting in _CONSTANT_SETTINGS:
        return f"{key} is the same for every frame. Set it outside this rule."
    if setting in list_dotted_settings(Recipe):
        return f"{key} is the same for every frame. Rules change animals, camera and light."
    return f"{key} is not a setting. {suggest_choice(key, adjustable)}"


def _check_value(recipe: Recipe, key: str, value: object, adjustable: Sequence[str]) -> str | None:
    if message := _check_adjustable(recipe, key, adjustable):
        return message
    if key.startswith("video.") and not recipe.video:
        return f"{key} is changed, but the recipe has no `video`. Add that section."
    try:
        replace_settings(recipe, {key: value})
    except InputError as error:
        return str(error)
    return None


def _check_scalable(recipe: Recipe, key: str) -> str | None:
    if key in OVERRIDDEN_BY and get_setting(recipe, OVERRIDDEN_BY[key]) is not None:
        return f"{key} is unused, since {OVERRIDDEN_BY[key]} is set. Scale that instead."
    is_weight = get_parent_setting(key) != key
    if is_weight or not isinstance(get_setting(recipe, key), tuple | float | int):
        return f"{key} is not a number or a range here, so it cannot be scaled. Use set."
    return None


def build_editor_schema() -> dict[str, Any]:
    """Return the JSON Schema of a recipe file, which may omit any setting that it can inherit."""
    schema = Recipe.model_json_schema()
    models, settings = schema["$defs"], schema["properties"]
    extends = {"type": "string", "description": "The parent recipe: a shipped name or a path."}
    schema |= {"description": "A herdsynth recipe.", "properties": {"extends": extends} | settings}

    # Rules are replaced and never merged, so their required keys stay required.
    rule_names = [model.__name__ for model in (CoverageTarget, QualityCheck, CorrectionRule)]
    for section in [schema, *(model for name, model in models.items() if name not in rule_names)]:
        section.pop("required", None)
        section["type"] = ["object", "null"]  # an empty section parses as null
        section["patternProperties"] = {r"\.": {"description": "A dotted setting, as with --set."}}

    inherited = {"const": INHERITED, "description": "The rules of the recipe that this one extends."}
    for rules in (settings["coverage"], settings["checks"]):
        rule_list = {"type": rules.pop("type"), "items": {"anyOf": [rules.pop("items"), inherited]}}
        rules["anyOf"] = [rule_list, inherited]

    target, check = (models[model.__name__]["properties"] for model in (CoverageTarget, QualityCheck))
    target["when"]["propertyNames"] = {"enum": [*FRAME_METRICS, *ANIMAL_METRICS]}
    check["when"]["propertyNames"] = {"enum": [*FRAME_METRICS]}
    check["measure"]["enum"] = [*FRAME_METRICS]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
