"""Samples the dirt and water that lie on a floor or on an animal's coat."""

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import NoisePatch

DIRT_COLOURS = np.array([(0.03, 0.024, 0.014), (0.11, 0.085, 0.035), (0.2, 0.17, 0.13)])  # wet to dry; linear
WATER_GLOSS = 0.025


def sample_dirt_patch(coverage: float, size_m: float, rng: Generator) -> NoisePatch:
    """`coverage` is the soiled fraction of the surface, and `size_m` the typical size of a blotch."""
    dryness, opacity, softness, u, v = rng.uniform((0, 0.3, 0.6, 0, 0), (2, 0.85, 2.5, 1, 1)).tolist()
    red, green, blue = (opacity * float(np.interp(dryness, range(3), ramp)) for ramp in DIRT_COLOURS.T)
    return NoisePatch((size_m, size_m), (u, v), coverage, softness, 1 - opacity, (red, green, blue))


def sample_wet_patch(coverage: float, size_m: float, rng: Generator) -> NoisePatch:
    gain, softness, u, v = rng.uniform((0.45, 0.1, 0, 0), (0.8, 0.8, 1, 1)).tolist()
    return NoisePatch((size_m, size_m), (u, v), coverage, softness, gain, gloss=WATER_GLOSS)
