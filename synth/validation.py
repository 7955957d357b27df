"""`synth check`: validating a recipe against its species and environment, without Blender."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from synth.animation.validation import add_model_gaits, find_unused_settings, find_video_errors
from synth.bodies.species import Species, SpeciesMix, get_posture_weights
from synth.camera.projection import validate_lens
from synth.environments.loader import apply_recipe_surroundings, load_environment, validate_image_files
from synth.environments.schema import Environment
from synth.randomness import RandomStreams
from synth.recipes.implied_settings import get_layer
from synth.recipes.inheritance import list_bundled_names
from synth.recipes.loader import RECIPES_DIRECTORY, LoadedRecipe, RecipeSource, SettingOverrides, load_recipe
from synth.recipes.overrides import POSITION_KEY, replace_settings
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import KeyedErrors, KeyPath, suggest_choice
from synth.recipes.species_adaptation import (
    NamesByMetric,
    adapt_recipe_to_coats,
    adapt_rules_to_species,
    adapt_settings_to_species,
)
from synth.sampling.behaviours import find_behaviour_errors, find_context_errors, get_dataset_categories
from synth.sampling.coats import apply_coat_weights, find_uncoated_species, list_coated_names
from synth.sampling.parameters import sample_parameters
from synth.sampling.species_loader import add_distractors, load_species_mix

MOUNT_SAMPLE_COUNT, MIN_USABLE_MOUNT_SAMPLES = 24, 4  # with fewer, many frames exhaust their attempts
_LENS_SETTINGS = ("distortion", "hfov_deg", "focal_mm")


@dataclass(frozen=True)
class CheckedRecipe(LoadedRecipe):
    """A recipe that can be rendered, with its species and environment loaded."""

    mix: SpeciesMix  # the species and their fractions of the animals
    place: Environment

    @property
    def species(self) -> Species:
        """The species with the largest weight."""
        return self.mix.species[0]


def list_recipes() -> list[LoadedRecipe]:
    """Return the bundled recipes, sorted by name."""
    return [load_recipe(name) for name in list_bundled_names(RECIPES_DIRECTORY)]


def check(recipe: RecipeSource, settings: SettingOverrides = ()) -> CheckedRecipe:
    """Validate a name, path or mapping with `settings` applied. Raise InputError with one line per error."""
    loaded = load_recipe(recipe, settings)
    mix = load_species_mix(loaded)
    mix = add_model_gaits(mix) if loaded.recipe.video else mix
    loaded = adapt_settings_to_species(loaded, _list_names_by_metric(loaded.recipe, mix))
    # The adapted settings can have other classes, so the names are listed again.
    loaded = adapt_rules_to_species(loaded, _list_names_by_metric(loaded.recipe, mix))
    if coats := loaded.recipe.animals.coats:
        loaded.raise_errors(_find_unknown_weight_names(mix, "coat", coats))
        mix = apply_coat_weights(mix, coats)
        loaded.raise_errors(find_uncoated_species(loaded.recipe, mix))
        names = {**_list_names_by_metric(loaded.recipe, mix), **list_coated_names(loaded.recipe, mix)}
        loaded = adapt_recipe_to_coats(loaded, names)
    if loaded.recipe.animals.distractors and not loaded.recipe.video:
        loaded, mix = add_distractors(loaded, mix)
    environment = load_environment(loaded.find_asset("place", loaded.recipe.place))
    environment = apply_recipe_surroundings(environment, loaded.recipe)
    validate_image_files(environment)
    checked = CheckedRecipe(**vars(loaded), mix=mix, place=environment)
    errors = list(find_behaviour_errors(checked.recipe, mix)) or [
        *(list(_find_scene_errors(checked)) or _find_rule_scene_errors(checked)),
        *_find_unknown_condition_names(checked.recipe, mix),
        *_find_backdrop_errors(checked.recipe),
        *_find_place_conflicts(checked),
        *find_video_errors(checked.recipe, mix, environment),
        *find_unused_settings(checked, mix, environment),
    ]
    checked.raise_errors(errors or _find_mount_errors(checked))
    return checked


def _find_scene_errors(checked: CheckedRecipe) -> KeyedErrors:
    recipe, mix, environment, document = checked.recipe, checked.mix, checked.place, checked.document
    for message in _find_posture_errors(recipe, mix, environment):
        yield ("animals", "postures"), message
    for message in find_context_errors(recipe, mix, environment):  # each starts with "dotted.key:"
        yield tuple(message.partition(":")[0].split(".")), message
    yield from _find_unknown_weight_names(mix, "defect", recipe.animals.defects or ())
    if lens_error := _check_lens(recipe):  # the lens setting in the highest layer is the likely cause
        paths = [("camera", name) for name in _LENS_SETTINGS if document.get_entry("camera", name)]
        yield max(paths, key=lambda keys: document.locate_key(*keys).layer, default=("camera",)), lens_error


def _find_unknown_weight_names(mix: SpeciesMix, kind: str, names: Iterable[str]) -> KeyedErrors:
    """`kind` is "coat" or "defect". Its plural names a setting of the recipe and a section of a species."""
    key = f"{kind}s"
    known = dict.fromkeys(name for species in mix.species for name in getattr(species, key))
    for name in names:
        if name not in known:
            hint = suggest_choice(name, known) if known else f"Add `{key}` to the species."
            yield ("animals", key), f"animals.{key}: {_describe_missing(mix, kind, name)} {hint}"


def _find_rule_scene_errors(checked: CheckedRecipe) -> KeyedErrors:
    """Validate the recipe as each of its targets and corrections would change it."""

    def find_errors(settings: dict[str, Any], title: str, keys: KeyPath) -> KeyedErrors:
        changed = replace(checked, recipe=replace_settings(checked.recipe, settings))
        return ((keys, f"in {title}, {message}") for _, message in _find_scene_errors(changed))

    for index, target in enumerate(checked.recipe.coverage):  # `fill`: the settings that a target applies
        yield from find_errors(target.fill, f"target {target.name}", ("coverage", index, "fill"))
    for index, rule in enumerate(checked.recipe.checks):
        for step, correction in enumerate(rule.corrections):  # `set`: the ranges that a correction applies
            keys = ("checks", index, "corrections", step, "set")
            yield from find_errors(correction.set, f"check {rule.name}", keys)


def _find_posture_errors(recipe: Recipe, mix: SpeciesMix, environment: Environment) -> Iterator[str]:
    posture_names = dict.fromkeys(name for species in mix.species for name in species.postures)
    unknown_names = [name for name in recipe.animals.postures or () if name not in posture_names]
    for name in unknown_names:
        hint = suggest_choice(name, posture_names)
        yield f"animals.postures: {_describe_missing(mix, 'posture', name)} {hint}"
    coated_names = {*unknown_names, *list_coated_names(recipe, mix)["posture"]}
    for name, weight in (recipe.animals.postures or {}).items():
        if weight and name not in coated_names:
            yield f"animals.postures: no coat of animals.coats is used in {name}. Remove it, or add a coat."
    if unknown_names or environment.has_water:
        return
    for species in mix.species:
        weights = get_posture_weights(species, recipe.animals.postures)
        enabled = [name for name, weight in weights.items() if weight]
        if all(species.postures[name].medium == "water" for name in enabled):
            problem = f"{' and '.join(enabled)} needs water, and {Path(recipe.place).stem} has none"
            yield f"animals.postures: {problem}. Add another posture, or choose a place with water."


def _find_place_conflicts(checked: CheckedRecipe) -> KeyedErrors:
    """Find explicit settings that the place makes impossible in some or all frames."""
    recipe, environment, document = checked.recipe, checked.place, checked.document
    camera, place_name, place_layer = recipe.camera, Path(recipe.place).stem, get_layer(document, "place")
    (min_height_m, height_m), ceiling_m = camera.mount.height_m, environment.ceiling_m
    has_fixed_height = not (camera.orbit or camera.animal_span or recipe.backdrop.photo)
    position = camera.position_m or ()
    has_fixed_height &= bool(position) or get_layer(document, "camera.mount.height_m") >= place_layer
    if has_fixed_height and (height_m > ceiling_m or min_height_m == ceiling_m):
        key = POSITION_KEY if len(position) == 3 else "camera.mount.height_m"
        problem = f"{key} reaches {height_m:g}, but the ceiling_m of {place_name} is {ceiling_m:g}"
        yield tuple(key.split(".")), f"{problem}. Lower the camera, or use a higher place."
    surround_m = environment.surround_m[0]  # the room's extent beyond the pen
    max_x, max_y = environment.length_m[0] / 2 + surround_m, environment.width_m[0] / 2 + surround_m
    if position and (abs(position[0]) > max_x or abs(position[1]) > max_y):
        problem = f"{POSITION_KEY} is outside {place_name} at its smallest, {2 * max_x:g} x {2 * max_y:g} m"
        remedy = f"Keep x within ±{max_x:g} and y within ±{max_y:g}, or enlarge its length_m and width_m."
        yield ("camera", "position_m"), f"{problem}. {remedy}"
    rules = chain(environment.placements, *(theme.placements for theme in environment.themes.values()))
    has_feeder = any(rule.feeder for rule in rules) and not recipe.backdrop.photo
    if (
        recipe.animals.at_trough[0]
        and not has_feeder
        and get_layer(document, "animals.at_trough") >= place_layer
    ):
        owner = "a backdrop" if recipe.backdrop.photo else place_name
        problem = f"animals.at_trough needs a feeder, and {owner} has none"
        yield ("animals", "at_trough"), f"{problem}. Set it to 0, or choose a place with a feeder."
    if environment.has_water or any(_find_posture_errors(recipe, checked.mix, environment)):
        return
    for name, weight in (recipe.animals.postures or {}).items():
        media = {species.postures[name].medium for species in checked.mix.species if name in species.postures}
        if weight and media == {"water"} and get_layer(document, f"animals.postures.{name}") >= place_layer:
            problem = f"animals.postures: {name} needs water, and {place_name} has none"
            yield ("animals", "postures", name), f"{problem}. Remove it, or choose a place with water."


def _find_mount_errors(checked: CheckedRecipe) -> KeyedErrors:
    """Sample cameras until enough are usable, for a fixed position, or a mount that a station constrains."""
    recipe, camera = checked.recipe, checked.recipe.camera
    if camera.position_m:
        recipe = replace_settings(recipe, {"animals.count": 1})  # more bodies would only take time
    elif camera.orbit or not camera.aim.at or recipe.backdrop.photo or recipe.video:
        return
    from synth.sampling.scene_sampler import CameraPlacementError, SceneSampler  # slow to import

    sampler, usable_count, message = SceneSampler(checked.mix, checked.place), 0, ""
    for index in range(MOUNT_SAMPLE_COUNT):
        streams = RandomStreams(seed=0, sample_index=index)
        try:
            sampler.sample_empty_scene(sample_parameters(recipe, streams), "train", streams)
        except CameraPlacementError as error:
            message = f"{error}."
        else:
            usable_count += 1
        if usable_count == MIN_USABLE_MOUNT_SAMPLES:
            return
    key = max("height_m", "tilt_deg", key=lambda name: get_layer(checked.document, f"camera.mount.{name}"))
    yield ("camera", "position_m") if camera.position_m else ("camera", "mount", key), message


def _find_backdrop_errors(recipe: Recipe) -> KeyedErrors:
    if not recipe.backdrop.photo or _check_lens(recipe):
        return
    from synth.environments.backdrop import BackdropError, load_backdrop  # slow to import

    try:
        load_backdrop(recipe)
    except BackdropError as error:
        key, message = error.args
        yield ("backdrop", key), f"backdrop.{key} {message}."


def _check_lens(recipe: Recipe) -> str | None:
    """Return an error message, or None if the lens is valid."""
    try:
        validate_lens(recipe.camera, recipe.image)
    except ValueError as error:
        return f"{error}."
    return None


def _list_names_by_metric(recipe: Recipe, mix: SpeciesMix) -> NamesByMetric:
    return {
        "species": [species.name for species in mix.species],
        "class": [category.name for category in get_dataset_categories(recipe, mix)],
        "posture": [name for species in mix.species for name in species.postures],
        "coat": [name for species in mix.species for name in species.coats],  # colour variants
        "defect": [name for species in mix.species for name in species.defects],
    }


def _find_unknown_condition_names(recipe: Recipe, mix: SpeciesMix) -> KeyedErrors:
    names_by_metric, coated_names = _list_names_by_metric(recipe, mix), list_coated_names(recipe, mix)
    for index, target in enumerate(recipe.coverage):
        for metric, names in names_by_metric.items():
            name = target.when.get(metric)  # `when`: the target's condition
            if isinstance(name, str) and name not in names:
                message = f"in target {target.name}, {_describe_missing(mix, metric, name)}"
                yield ("coverage", index, "when", metric), f"{message} {suggest_choice(name, names)}"
            elif name and recipe.animals.coats and name not in coated_names.get(metric, names):
                message = f"in target {target.name}, animals.coats excludes the {metric} {name}."
                yield ("coverage", index, "when", metric), f"{message} Add a coat, or remove the target."


def _describe_missing(mix: SpeciesMix, kind: str, name: str) -> str:
    owners = ["the recipe"] if kind in ("species", "class") else [species.name for species in mix.species]
    return f"{' and '.join(owners)} {'have' if owners[1:] else 'has'} no {kind} {name}."
