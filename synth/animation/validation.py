"""Checks that a recipe's species and environment can be animated with correct labels."""

from collections.abc import Iterator
from dataclasses import replace

from synth.bodies.species import SpeciesMix, find_gait_errors
from synth.environments.schema import Environment
from synth.recipes.loader import LoadedRecipe
from synth.recipes.schema import STILL_ONLY_SETTINGS, Recipe
from synth.recipes.schema_errors import KeyedErrors, format_key_path

CONVEYOR_SETTINGS = ("animals.postures", "animals.one_coat", "animals.young", "animals.clearance_m")
DISTRACTOR_SETTINGS = ("animals.distractors", "animals.distractor_count")
LANE_SETTINGS = ("video.flow", "video.flows", "video.stops", "video.turns_back", "video.outbound")


def get_route(recipe: Recipe, mix: SpeciesMix, environment: Environment) -> str:
    """Return how the animals of a video move: "lane", "pen" or "conveyor"."""
    if any(species.is_conveyed for species in mix.species):
        return "conveyor"
    is_enclosed = recipe.backdrop.photo or (environment.enclosed and not environment.lane_m)
    return (recipe.video and recipe.video.route) or ("pen" if is_enclosed else "lane")


def add_model_gaits(mix: SpeciesMix) -> SpeciesMix:
    """Give each user's model a gait. Stills do without, so that their fingerprints do not depend on it."""
    if not any(species.model for species in mix.species):
        return mix
    from synth.animation.model_gait import add_default_gait  # slow to import

    return replace(mix, species=tuple(add_default_gait(item) if item.model else item for item in mix.species))


def find_unused_settings(loaded: LoadedRecipe, mix: SpeciesMix, environment: Environment) -> KeyedErrors:
    """Find the settings that the route ignores, if a recipe that extends another gives them with `video`."""
    if not loaded.recipe.video:
        return
    route = get_route(loaded.recipe, mix, environment)
    used = [*CONVEYOR_SETTINGS] if route == "conveyor" else []
    if loaded.recipe.camera.animal_span:  # the camera frames this many animals
        used += "animals.count", "animals.count_skew"
    min_layer = max(loaded.document.locate_key("video").layer, loaded.root_layer + 1)
    keys, context = STILL_ONLY_SETTINGS, "video, where video.flow and the gait determine the animals"
    if route == "pen":
        keys, context = DISTRACTOR_SETTINGS + LANE_SETTINGS, "video in a pen (see video.route)"
    for key in keys:
        entry = loaded.document.get_dotted_entry(key, min_layer)
        if entry and entry.value is not None and key not in used:
            yield tuple(key.split(".")), f"{key} has no effect on {context}. Remove it."


def find_video_errors(recipe: Recipe, mix: SpeciesMix, environment: Environment) -> KeyedErrors:
    if recipe.video:
        yield from ((("video",), f"video: {message}") for message in _iter_messages(recipe, mix, environment))


def _iter_messages(recipe: Recipe, mix: SpeciesMix, environment: Environment) -> Iterator[str]:
    if recipe.backdrop.photo and recipe.video and any(recipe.video.shake_deg):
        yield "a backdrop is a fixed photo, so its camera cannot shake. Set video.shake_deg: 0."
    if get_route(recipe, mix, environment) == "conveyor":
        if recipe.backdrop.photo:
            yield "a backdrop has no conveyor to carry the animals. Remove `backdrop` or `video`."
        if recipe.video and recipe.video.route:
            yield "video.route is for walking animals, and these hang from a conveyor. Remove it."
    if recipe.labels.passes and recipe.video and recipe.video.labels_only:
        yield "labels.passes needs images, which video.labels_only omits. Remove one of the two."
    if recipe.labels.box == "trunk" and recipe.video and recipe.video.labels_only:
        yield "labels.box: trunk needs the masks that video.labels_only omits. Remove one of the two."
    classified_postures = {posture for postures in recipe.behaviours.values() for posture in postures}
    for species in mix.species:
        name, gait = species.name, species.gait
        if not gait:
            yield f"{name} has no `gait`, so it cannot be animated. Add one to its file."
            continue
        if gait_errors := list(find_gait_errors(species)):
            yield from (f"in {name}, {format_key_path(path)} {message}." for path, message in gait_errors)
            continue
        for posture in gait.postures:
            if recipe.behaviours and posture not in classified_postures:
                remedy = "Add it to one of `behaviours`, or write `behaviours: {}` to label the species."
                yield f"the gait of {name} uses the posture {posture}, which has no class. {remedy}"
        station = species.postures[gait.posture].station  # an attachment point on a prop, such as a hook
        if not species.is_conveyed and species.defects:
            yield f"{name} has `defects`, which video supports only on a conveyor. Remove them, or `video`."
        elif species.is_conveyed and station and station.name not in environment.station_names:
            yield f"{name} hangs from the station {station.name}. Choose a `place` that has this station."
        elif species.is_conveyed and len(mix.species) > 1:
            yield f"{name} hangs from a conveyor, which carries one species. Name only it in animals.species."
