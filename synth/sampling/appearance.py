"""What distinguishes animals that share a body: tint, hair or feather grain, dirt, water and spray marks."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import Colour, Instance, Mesh, NoisePatch
from synth.bodies.species import Species
from synth.environments.patches import sample_dirt_patch, sample_wet_patch
from synth.randomness import sample_uniform
from synth.sampling.parameters import SceneParameters

TINT_LOG_SD = (0.01, 0.16)  # sampled for each flock, since neighbours can be nearly indistinguishable
GRAIN_SOFTNESS = 3.0
BLOTCH_BODY_LENGTHS = (0.1, 0.45)
MARK_COLOURS = (
    (0.02, 0.1, 0.55),
    (0.55, 0.02, 0.04),
    (0.02, 0.3, 0.12),
    (0.2, 0.03, 0.35),
    (0.02, 0.02, 0.03),
)
MARK_RADIUS_BODY_LENGTHS, MARK_HALF_LENGTH_BODY_LENGTHS = (0.012, 0.03), (0.01, 0.11)
MARK_HEIGHT_QUANTILE = 0.85  # marks are centred on the trunk's triangles above this quantile of height


def sample_tints(count: int, rng: Generator) -> list[Colour]:
    """Sample linear RGB multipliers that vary in brightness and, slightly, in colour temperature."""
    spread = sample_uniform(TINT_LOG_SD, rng)
    tints = np.exp(spread * (rng.normal(size=(count, 1)) + rng.normal(size=(count, 1)) * (0.25, 0, -0.25)))
    return [(red, green, blue) for red, green, blue in tints.tolist()]


def add_coat_patches(
    instance: Instance, species: Species, parameters: SceneParameters, rng: Generator
) -> Instance:
    """Return the instance with its own grain, spray marks, dirt and water."""
    patches, tint = [], instance.tint
    if species.grain:
        contrast, offset = sample_uniform(species.grain.strength, rng), (rng.random(), rng.random())
        patches.append(NoisePatch(species.grain.size_m, offset, 0.5, GRAIN_SOFTNESS, 1 - contrast))
        gain = 1 / (1 - contrast / 2)  # keeps the mean colour
        tint = tint[0] * gain, tint[1] * gain, tint[2] * gain
    if rng.random() < parameters["animals.spray_marks"]:
        patches += _sample_spray_marks(instance.mesh, species, rng)
    for sample_patch, setting in ((sample_dirt_patch, "animals.dirt"), (sample_wet_patch, "animals.wetness")):
        if mean := parameters[setting]:
            coverage = mean + min(mean, 1 - mean) * rng.uniform(-1, 1)
            patches.append(
                sample_patch(coverage, species.length_m * sample_uniform(BLOTCH_BODY_LENGTHS, rng), rng)
            )
    return replace(instance, tint=tint, patches=tuple(patches)) if patches else instance


def _sample_spray_marks(mesh: Mesh, species: Species, rng: Generator) -> list[NoisePatch]:
    """Sample one to three strokes of one colour on the animal's back."""
    assert mesh.parts is not None and mesh.rest_positions is not None
    is_trunk = np.isin(mesh.parts, species.trunk_part_indices)
    triangles = np.flatnonzero(is_trunk) if is_trunk.any() else np.arange(len(mesh.parts))
    heights_m = mesh.rest_positions[mesh.triangles[triangles, 0], 2]
    triangles = triangles[heights_m >= np.quantile(heights_m, MARK_HEIGHT_QUANTILE)]
    red, green, blue = MARK_COLOURS[rng.integers(len(MARK_COLOURS))]
    opacity, length_uv = rng.uniform(0.4, 0.9), species.length_m / mesh.material.size_m
    radius, size_m = length_uv * sample_uniform(MARK_RADIUS_BODY_LENGTHS, rng), 0.05 * species.length_m
    colour, marks = (red * opacity, green * opacity, blue * opacity), []
    for triangle in rng.choice(triangles, rng.integers(1, 4)):
        (u, v), angle = mesh.uvs[triangle].mean(0).tolist(), rng.uniform(0, math.pi)
        half_length = length_uv * sample_uniform(MARK_HALF_LENGTH_BODY_LENGTHS, rng)
        du, dv = half_length * math.cos(angle), half_length * math.sin(angle)
        stroke = u - du, v - dv, u + du, v + dv, radius
        marks.append(NoisePatch((size_m, size_m), (u, v), 0.9, 2, 1 - opacity, colour, stroke=stroke))
    return marks
