"""The bodies of a scene: sampling their species, postures and variants, and their poses in the world."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray
from synth.bodies.bank import Bank
from synth.bodies.schema import Posture
from synth.bodies.species import Body, SpeciesMix, get_posture_weights
from synth.datasets.annotations import Split
from synth.environments.prop_placement import PlanarTransform
from synth.sampling.behaviours import is_unconstrained
from synth.sampling.packing import compute_contact_distance
from synth.sampling.parameters import SceneParameters

YOUNG_CANDIDATE_COUNT = 10  # coats have no age, so a young coat is that of the smallest of this many bodies

type PostureFilter = Callable[[Posture], bool]
type PostureWeights = dict[str, dict[str, float]]  # by species name, then by posture name


class PopulationSampler:
    def __init__(self, mix: SpeciesMix) -> None:
        self.banks = {species.name: Bank(species) for species in mix.species}
        self._fractions = dict(zip(self.banks, mix.fractions, strict=True))

    def sample_bodies(
        self, parameters: SceneParameters, split: Split, is_allowed: PostureFilter, rng: Generator
    ) -> list[Body]:
        """Sample at least one body. The first, the leader, sets the medium of all: ground, water or air."""
        weights = self._filter_postures(parameters, is_allowed)
        bank = self.banks[self._sample_species(weights, 1, rng)[0]]
        leader_posture = _sample_names(weights[bank.species.name], 1, rng)[0]
        medium = bank.species.postures[leader_posture].medium
        weights = self._filter_postures(parameters, lambda spec: is_allowed(spec) and spec.medium == medium)
        species = self._sample_species(weights, max(0, parameters["animals.count"] - 1), rng)
        counts = sorted(Counter(species).items())
        postures = {name: iter(_sample_names(weights[name], count, rng)) for name, count in counts}
        followers = [(self.banks[name], next(postures[name])) for name in species]

        leader_fraction, *fractions = rng.random(1 + len(followers))
        leader_variants, coat = bank.variants(split, leader_posture), None
        select_leader = partial(_select_body, bank, leader_posture, leader_variants)
        if rng.random() < parameters["animals.one_coat"]:  # probability that the followers share a coat
            coat = bank.get_coat_name(leader_posture, int(rng.choice(leader_variants)))
            if parameters["animals.young"] and rng.random() < parameters["animals.young"]:
                coat = min(map(select_leader, rng.random(YOUNG_CANDIDATE_COUNT)), key=_get_width_m).coat
        bodies = [select_leader(leader_fraction)]
        if parameters["camera.animal_span"]:  # a close-up seldom shows a chick: take the larger of two
            bodies = [max(bodies[0], select_leader(rng.random()), key=_get_width_m)]
        variants = {follower: list_variants(*follower, split, coat) for follower in set(followers)}
        for follower, fraction in zip(followers, fractions, strict=True):
            bodies.append(_select_body(*follower, variants[follower], fraction))
        return bodies

    def _filter_postures(self, parameters: SceneParameters, accept: PostureFilter) -> PostureWeights:
        return {name: _filter_weights(bank, parameters, accept) for name, bank in self.banks.items()}

    def _sample_species(self, weights: PostureWeights, count: int, rng: Generator) -> list[str]:
        """Sample among the species that have a posture with a positive weight."""
        eligible = {name: weight for name, weight in self._fractions.items() if any(weights[name].values())}
        return _sample_names(eligible, count, rng) if len(eligible) > 1 else list(eligible) * count


@dataclass(frozen=True, eq=False)
class ExtraBodySampler:
    """Samples the additional bodies that placement requires: partners and substitutes."""

    banks: Mapping[str, Bank]  # by species name
    parameters: SceneParameters
    split: Split
    rng: Generator

    def sample_partner(self, body: Body) -> Body:
        assert body.partner
        return self._sample_same_species(body, body.partner.posture)

    def sample_substitutes(self, body: Body) -> list[Body]:
        """Return one body that needs no station or partner, or none if the recipe has no such posture."""
        weights = _filter_weights(self.banks[body.species.name], self.parameters, is_unconstrained)
        if not any(weights.values()):
            return []
        return [self._sample_same_species(body, _sample_names(weights, 1, self.rng)[0])]

    def _sample_same_species(self, body: Body, posture: str) -> Body:
        bank = self.banks[body.species.name]
        coat = body.coat if self.parameters["animals.one_coat"] else None
        return _select_body(bank, posture, list_variants(bank, posture, self.split, coat), self.rng.random())


def _filter_weights(bank: Bank, parameters: SceneParameters, accept: PostureFilter) -> dict[str, float]:
    weights = get_posture_weights(bank.species, parameters["animals.postures"])
    return {name: weight for name, weight in weights.items() if accept(bank.species.postures[name])}


def list_variants(bank: Bank, posture: str, split: Split, coat: str | None) -> Sequence[int]:
    """Return the split's variants that have `coat`, or all of them if `coat` is None or none has it."""
    variants = bank.variants(split, posture)
    if coat is None:
        return variants
    return [variant for variant in variants if bank.get_coat_name(posture, variant) == coat] or variants


def _select_body(bank: Bank, posture: str, variants: Sequence[int], fraction: float) -> Body:
    return bank.body(posture, variants[int(fraction * len(variants))])


def needs_floor(body: Body) -> bool:
    """Return whether the ground or water supports the body: it neither flies nor hangs."""
    return body.medium != "air" and not (body.station and body.station.hangs)


def _get_width_m(body: Body) -> float:
    return float(np.ptp(body.mesh.bounding_box_corners[:, 1]))


def _sample_names(weights: Mapping[str, float], count: int, rng: Generator) -> list[str]:
    values = np.array(list(weights.values()))
    return rng.choice(list(weights), count, p=values / values.sum()).tolist()


@dataclass(frozen=True, eq=False)
class PlacedBody:
    """A body with a pose in the world. Points are (..., 3) arrays in metres."""

    body: Body
    scale: float
    position: FloatArray
    heading: float  # radians from +x towards +y

    @classmethod
    def from_keypoint_target(
        cls, point: FloatArray, body: Body, names: Sequence[str], scale: float, heading: float, hangs: bool
    ) -> Self:
        """Move the centroid of the named keypoints to `point`. Unless the body `hangs`, it stays at z = 0."""
        offset = cls(body, scale, np.zeros(3), heading).locate_keypoints(names)
        return cls(body, scale, np.where((True, True, hangs), point - offset, 0), heading)

    @cached_property
    def transform(self) -> FloatArray:
        x, y, z = self.position.tolist()
        return PlanarTransform((x, y, z), self.heading, (self.scale, self.scale, self.scale)).to_matrix()

    @cached_property
    def spheres(self) -> FloatArray:
        """The (n, 4) collision spheres in world space: x, y, z, radius."""
        spheres = self.body.spheres
        return np.column_stack([self.local_to_world(spheres[:, :3]), spheres[:, 3] * self.scale])

    @property
    def centre(self) -> FloatArray:
        return self.local_to_world(self.body.mesh.bounding_box_corners.mean(0))

    def local_to_world(self, points: FloatArray) -> FloatArray:
        return points @ self.transform[:3, :3].T + self.position

    def world_to_local(self, points: FloatArray) -> FloatArray:
        return (points - self.position) @ self.transform[:3, :3] / self.scale**2

    def locate_keypoints(self, names: Sequence[str]) -> FloatArray:
        """Return the centroid of the named keypoints in world space."""
        indices = [self.body.species.category.keypoints.index(name) for name in names]
        return self.local_to_world(self.body.keypoints[indices, :3].mean(0))

    def compute_gap_m(self, other: Self, softness: float = 0) -> float:
        """Return the signed distance between the two sets of collision spheres; negative if they overlap."""
        first, second = self.spheres[:, None], other.spheres
        distances_m = np.linalg.norm(first[..., :3] - second[:, :3], axis=-1)
        contact_m = compute_contact_distance.py_func(first[..., 3], second[:, 3], softness)
        return float((distances_m - contact_m).min())
