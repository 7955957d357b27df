"""Samples `animals.distractors`: other species, which are placed with the flock but are not labelled."""

from collections.abc import Sequence
from functools import partial

from numpy.random import Generator

from synth.bodies.species import Body, SpeciesMix
from synth.datasets.annotations import Split
from synth.sampling.behaviours import is_unconstrained, list_unconstrained_media
from synth.sampling.parameters import SceneParameters
from synth.sampling.population import PopulationSampler

# These settings describe only the labelled animals.
NEUTRAL_VALUES = {"animals.postures": None, "animals.one_coat": 0, "camera.animal_span": None}


class DistractorSampler:
    def __init__(self, mix: SpeciesMix) -> None:
        self._population = PopulationSampler(mix)
        self._media = {medium for species in mix.species for medium in list_unconstrained_media(species)}

    def insert_bodies(
        self, bodies: Sequence[Body], medium: str, parameters: SceneParameters, split: Split, rng: Generator
    ) -> list[Body]:
        """Return `bodies` with distractors of `medium` at random indices after the leader."""
        count, result = parameters["animals.distractor_count"], list(bodies)
        # Each partner displaces one of the last unconstrained bodies. If that were a distractor, the
        # labelled animals would exceed `animals.count`.
        free_indices = [index for index, body in enumerate(bodies) if not (body.station or body.partner)]
        partner_count = sum(body.partner is not None for body in bodies)
        if not count or partner_count > len(free_indices) or medium not in self._media:
            return result
        parameters = parameters.with_values(NEUTRAL_VALUES | {"animals.count": count})
        is_allowed = partial(is_unconstrained, medium=medium)
        max_index = free_indices[-partner_count] if partner_count else len(bodies)
        for body in self._population.sample_bodies(parameters, split, is_allowed, rng):
            result.insert(int(rng.integers(min(1, max_index), max_index + 1)), body)
        return result
