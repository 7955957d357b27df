"""Loads and validates the species that a recipe names: the labelled ones and the distractors."""

from dataclasses import replace
from itertools import combinations

from synth.bodies.species import Species, SpeciesMix, load_species
from synth.recipes.loader import LoadedRecipe
from synth.recipes.species_adaptation import adapt_distractors_to_species
from synth.sampling.behaviours import list_unconstrained_media


def load_species_mix(loaded: LoadedRecipe) -> SpeciesMix:
    setting = loaded.recipe.animals.species
    weights = {setting: 1.0} if isinstance(setting, str) else setting
    paths = ((loaded.find_asset("animals.species", name), weights[name]) for name in weights if weights[name])
    mix = SpeciesMix.from_weights((load_species(path), weight) for path, weight in paths)
    _validate_unique_names(loaded, "animals.species", mix)
    make_error = loaded.document.locate_key("animals", "species").make_error
    for first, second in combinations(mix.species, 2):
        if first.label == second.label and first.category != second.category:  # `label`: class name
            raise make_error(
                f"animals.species: {first.name} and {second.name} are both labelled {first.label}, but their "
                "keypoints differ. Give each a unique `label`, and merge them with labels.classes."
            )
    return mix


def add_distractors(loaded: LoadedRecipe, mix: SpeciesMix) -> tuple[LoadedRecipe, SpeciesMix]:
    """Return the recipe without the inherited distractors that are labelled, and `mix` with the others."""
    key, weights = "animals.distractors", loaded.recipe.animals.distractors or {}
    species_by_name = {name: load_species(loaded.find_asset(key, name)) for name in weights if weights[name]}
    unlabelled = [name for name, other in species_by_name.items() if not _is_labelled(other, mix)]
    loaded = adapt_distractors_to_species(loaded, unlabelled)
    weights = {name: weight for name, weight in (loaded.recipe.animals.distractors or {}).items() if weight}
    loaded.raise_errors(
        (("animals", "distractors", name), f"{key}: {message}")
        for name in weights
        if (message := _check_distractor(species_by_name[name], mix))
    )
    if not weights:
        return loaded, mix
    distractors = SpeciesMix.from_weights((species_by_name[name], weights[name]) for name in weights)
    _validate_unique_names(loaded, key, distractors)
    return loaded, replace(mix, distractors=distractors)


def _is_labelled(distractor: Species, mix: SpeciesMix) -> bool:
    return any(
        distractor.name == species.name or distractor.label == species.label for species in mix.species
    )


def _check_distractor(distractor: Species, mix: SpeciesMix) -> str | None:
    """Return an error message, or None if `distractor` can appear among the animals of `mix`."""
    if _is_labelled(distractor, mix):
        problem = f"{distractor.name} has the `name` or the `label` of a labelled species"
        return f"{problem}, so its animals would be missing labels. Remove it."
    media = {posture.medium for species in mix.species for posture in species.postures.values()}
    if media.isdisjoint(list_unconstrained_media(distractor)):
        problem = (
            f"{distractor.name} has no {' or '.join(sorted(media))} posture without a station or partner"
        )
        return f"{problem}. Add one to its file, or remove it."
    return None


def _validate_unique_names(loaded: LoadedRecipe, key: str, mix: SpeciesMix) -> None:
    for first, second in combinations(mix.species, 2):
        if first.name == second.name:
            message = f"{key}: two are named {first.name}. Give each a unique `name`."
            raise loaded.document.locate_key(*key.split(".")).make_error(message)
