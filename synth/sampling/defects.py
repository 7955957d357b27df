"""Assigns defects, such as wounds and fractures, to placed animals, and removes the invisible ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

from numpy.random import Generator

from synth.bodies.bank import Bank
from synth.bodies.defect_meshes import MAX_DEFECTS, DefectInstance, get_defect_part_ids
from synth.bodies.species import Body
from synth.labels.annotator import AnimalInstance, DefectParts, SceneLabels
from synth.randomness import sample_weighted_name
from synth.sampling.parameters import SceneParameters
from synth.sampling.placement import Flock

M2_PER_CM2 = 1e-4


@dataclass(frozen=True, eq=False)
class DefectAssignment:
    """A placed animal of a species that defines defects, and its own defects, of which it may have none."""

    intact_animal: AnimalInstance
    body: Body
    bank: Bank  # the species' cache of posed meshes
    defect_instances: tuple[DefectInstance, ...]

    @cached_property
    def animal(self) -> AnimalInstance:
        """The animal with the defects applied to its mesh and keypoints."""
        species, defects = self.body.species, self.defect_instances
        body = self.bank.apply_defects(self.body, defects) if defects else self.body
        parts = []
        for index, defect in enumerate(defects):
            min_area_m2 = species.defects[defect.type].shows_from_cm2 * M2_PER_CM2  # labelling threshold
            parts.append(DefectParts(defect.type, *get_defect_part_ids(body, index), min_area_m2))
        return replace(
            self.intact_animal,
            instance=replace(self.intact_animal.instance, mesh=body.mesh),
            keypoints=body.keypoints,
            defects=tuple(parts),
            defect_category=species.defect_label,
        )

    def remove_invisible_defects(self, labels: SceneLabels) -> Self:
        """Return a copy with only the visible defects, or this object if all are visible."""
        observations = labels.defect_observations.get(self.intact_animal.instance.index, ())
        visible = tuple(compress(self.defect_instances, (defect.is_visible for defect in observations)))
        return self if visible == self.defect_instances else replace(self, defect_instances=visible)


def assign_defects(
    flock: Flock, banks: Mapping[str, Bank], parameters: SceneParameters, rng: Generator
) -> tuple[DefectAssignment, ...]:
    """Sample defects after placement, so that an animal's body and position are independent of its class."""
    return tuple(
        DefectAssignment(animal, body, banks[body.species.name], _sample_defects(body, parameters, rng))
        for animal, body in zip(flock.animals, flock.bodies, strict=True)
        if body.species.defects
    )


def _sample_defects(body: Body, parameters: SceneParameters, rng: Generator) -> tuple[DefectInstance, ...]:
    species, defects = body.species, list[DefectInstance]()
    weights = parameters["animals.defects"] or dict.fromkeys(species.defects, 1.0)
    weights = {name: weight for name, weight in weights.items() if weight and name in species.defects}
    for _ in range(min(rng.poisson(parameters["animals.defect_rate"]), MAX_DEFECTS) if weights else 0):
        name = sample_weighted_name(weights, rng)
        # At most one fracture (`breaks`) of each type: a carcass cannot hang from two broken legs.
        if not (species.defects[name].breaks and any(defect.type == name for defect in defects)):
            defects.append(DefectInstance(name, int(rng.integers(2**63))))
    return tuple(defects)
