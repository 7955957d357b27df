"""Postures in a recipe: the classes that `behaviours` gives them, and what they require of a place."""

from collections.abc import Iterator
from dataclasses import replace

from synth.bodies.schema import Posture
from synth.bodies.species import Species, SpeciesMix, get_posture_weights
from synth.datasets.annotations import Category
from synth.environments.schema import Environment
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import KeyedErrors, suggest_choice

MAX_NAME_LENGTH = 80


def get_dataset_categories(recipe: Recipe, mix: SpeciesMix) -> tuple[Category, ...]:
    """Return the dataset's classes: the behaviours in recipe order if there are any, else the species'."""
    behaviours = tuple(replace(mix.species[0].category, name=name) for name in recipe.behaviours)
    return behaviours + mix.defect_categories if behaviours else mix.categories


def get_class_name(species: Species, posture: str, recipe: Recipe) -> str:
    return next((name for name, postures in recipe.behaviours.items() if posture in postures), species.label)


def is_unconstrained(posture: Posture, medium: str = "ground") -> bool:
    station = posture.station  # a required position on a prop, unless it is `optional`
    return posture.medium == medium and not posture.partner and (station is None or station.optional)


def list_unconstrained_media(species: Species) -> set[str]:
    """Return the media (ground, water or air) in which a posture needs no station or partner."""
    return {spec.medium for spec in species.postures.values() if is_unconstrained(spec, spec.medium)}


def find_behaviour_errors(recipe: Recipe, mix: SpeciesMix) -> KeyedErrors:
    """Yield the errors in the `behaviours` section itself."""
    defined_postures = [name for species in mix.species for name in species.postures]
    class_by_posture: dict[str, str] = {}
    for name, postures in recipe.behaviours.items():
        keys = "behaviours", name
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH and postures):
            yield keys, f"behaviours: each needs a posture, and a name of 1 to {MAX_NAME_LENGTH} characters."
        for posture in postures:
            if posture not in defined_postures:
                suggestion = suggest_choice(posture, defined_postures)
                yield keys, f"behaviours.{name}: there is no posture {posture}. {suggestion}"
            elif (first_class := class_by_posture.setdefault(posture, name)) != name:
                yield keys, f"behaviours.{name}: {posture} is already in {first_class}. List it only once."
    if recipe.behaviours and len({species.category.keypoints for species in mix.species}) > 1:
        yield ("behaviours",), "behaviours: species that share classes need the same keypoints."


def find_context_errors(recipe: Recipe, mix: SpeciesMix, environment: Environment) -> Iterator[str]:
    """Yield errors for missing stations and for postures without a class.

    Each has the form "dotted.setting: message", and the caller parses the setting to locate the error.
    """
    stations = sorted(environment.station_names)  # a station is a position on a prop for one animal
    hint = f"It has: {', '.join(stations)}." if stations else "It has none: give a prop `stations`."
    if recipe.backdrop.photo:
        hint = "A backdrop has no stations: set animals.postures to postures that need none."
    for name, weight in (recipe.camera.aim.at or {}).items():  # weights of the stations to look at
        if weight and name not in stations:
            yield f"camera.aim.at: the place has no station {name}. {hint}"
    classified_postures = {posture for postures in recipe.behaviours.values() for posture in postures}
    for species in mix.species:
        weights = get_posture_weights(species, recipe.animals.postures)
        postures = {name: species.postures[name] for name, weight in weights.items() if weight}
        contacts = [(name, posture.station) for name, posture in postures.items() if posture.station]
        required = {name: contact.name for name, contact in contacts if not contact.optional}
        missing = {name: station for name, station in required.items() if station not in stations}
        # Without explicit weights, the species uses whichever of its postures the environment allows.
        media = {postures[name].medium for name in postures.keys() - missing}  # ground, water or air
        has_usable_posture = any(environment.has_water or medium != "water" for medium in media)
        for name, station in missing.items():
            if not has_usable_posture or name in (recipe.animals.postures or {}):
                yield f"animals.postures: {name} needs a station {station}, which the place lacks. {hint}"
        partners = [posture.partner.posture for posture in postures.values() if posture.partner]
        for name in dict.fromkeys([*postures, *partners]) if recipe.behaviours else ():
            if name not in classified_postures and name not in missing:
                yield f"animals.postures: {name} can be sampled but has no class. Add it to `behaviours`."
