"""Applies a recipe's `animals.coats` to its species, and finds what those weights make impossible."""

from collections.abc import Mapping
from dataclasses import replace

from synth.bodies.species import Species, SpeciesMix
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import KeyedErrors
from synth.recipes.species_adaptation import NamesByMetric
from synth.sampling.behaviours import get_class_name


def apply_coat_weights(mix: SpeciesMix, weights: Mapping[str, float]) -> SpeciesMix:
    return replace(mix, species=tuple(_replace_coat_shares(species, weights) for species in mix.species))


def _replace_coat_shares(species: Species, weights: Mapping[str, float]) -> Species:
    """A species that has none of the coats with a positive weight keeps its own weights for the others."""
    is_named = any(weights.get(name) for name in species.coats)
    coats = {
        name: coat.model_copy(update={"share": weights.get(name, 0.0 if is_named else coat.share)})
        for name, coat in species.coats.items()
    }
    return species.model_copy(update={"coats": coats})


def list_coated_names(recipe: Recipe, mix: SpeciesMix) -> NamesByMetric:
    """Return the coats, postures and classes that can be sampled with the coat weights of `mix`."""
    postures = [(species, name) for species in mix.species for name in species.list_coated_postures()]
    classes = [get_class_name(species, name, recipe) for species, name in postures]
    return {
        "coat": [name for species in mix.species for name, coat in species.coats.items() if coat.share],
        "posture": [name for _, name in postures],
        "class": [*classes, *(category.name for category in mix.defect_categories)],
    }


def find_uncoated_species(recipe: Recipe, mix: SpeciesMix) -> KeyedErrors:
    """Find the species that have no coat in any posture or, for video, in the posture of their gait."""
    for species in mix.species:
        postures, problem = species.list_coated_postures(), f"animals.coats leaves {species.name} no coat"
        if not postures:
            yield ("animals", "coats"), f"{problem}. Give one of its coats a weight above 0."
        elif recipe.video and species.gait and species.gait.posture not in postures:
            yield ("animals", "coats"), f"{problem} for its gait, {species.gait.posture}. Add another coat."
