"""Dust, smears and cobwebs in front of the lens: translucent, out of focus, and applied in linear light.

Lengths are fractions of the image's longer side.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray
from synth.camera.projection import Lens
from synth.numerics import SUBPIXEL_BITS

LAYER_SIZE_PX = 320  # of the longer side; defocused dirt has no finer detail
MIN_TRANSMITTANCE = 0.4  # keeps a labelled animal visible behind any amount of dirt
MAX_DUST_COUNT, MAX_SMEAR_COUNT, MAX_STRAND_COUNT = 40, 4, 6
# The radiance of dust, smears and cobwebs, relative to the image's mean. An infrared lamp is beside the lens.
VISIBLE_RADIANCES = (0.15, 2.0, 1.8)
INFRARED_RADIANCES = (2.0, 2.0, 8.0)


def apply_lens_dirt(image: FloatArray, lens: Lens, seed: int, amount: float, is_infrared: bool) -> FloatArray:
    """Return the linear (height, width, 3) `image` as seen through the dirt that `seed` determines."""
    transmittance, scattering = _build_dirt_layers(lens, seed, amount, is_infrared)
    scattered_light = cv2.transform(scattering, np.array(cv2.mean(image)[:3])[:, None])
    return cv2.add(cv2.multiply(image, transmittance), scattered_light)


@lru_cache(maxsize=1)  # the frames of a clip share their layers
def _build_dirt_layers(
    lens: Lens, seed: int, amount: float, is_infrared: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the (height, width, 3) transmittance, and the (height, width) scattering of the mean colour."""
    rng, size = np.random.default_rng(seed), np.array([lens.width, lens.height])
    layer_size = np.ceil(size * LAYER_SIZE_PX / size.max()).astype(int)
    painters = _paint_dust, _paint_smears, _paint_cobwebs
    densities = np.array([paint(layer_size, amount, rng) for paint in painters])  # optical depths
    density = densities.sum(0) + 1e-6
    opacity = (1 - MIN_TRANSMITTANCE) * -np.expm1(-density)
    radiances = np.array(INFRARED_RADIANCES if is_infrared else VISIBLE_RADIANCES, np.float32)
    scattering = opacity * np.tensordot(radiances, densities, 1) / density
    opacity, scattering = (cv2.resize(layer, (lens.width, lens.height)) for layer in (opacity, scattering))
    if not lens.is_distortion_free:
        scattering *= lens.remap_coordinates[0] >= 0  # the outside of the image circle stays black
    return cv2.cvtColor(1 - opacity, cv2.COLOR_GRAY2RGB), scattering


def _paint_dust(size: np.ndarray, amount: float, rng: Generator) -> FloatArray:
    """Return the density of discs: a defocused speck has the shape of the aperture."""
    layer = np.zeros(size[::-1], np.float32)
    for _ in range(math.ceil(amount * MAX_DUST_COUNT * rng.uniform(0.3, 1))):
        radius_px = round(LAYER_SIZE_PX * (0.01 + 0.06 * rng.random() ** 4))
        centre = rng.integers(size).tolist()
        layer += cv2.circle(np.zeros_like(layer), centre, radius_px, rng.uniform(0.3, 2.2), cv2.FILLED)
    return cv2.GaussianBlur(layer, (0, 0), LAYER_SIZE_PX * rng.uniform(0.005, 0.012))


def _paint_smears(size: np.ndarray, amount: float, rng: Generator) -> FloatArray:
    """Return the density of elongated Gaussians, with streaks along their major axes."""
    layer = np.zeros(size[::-1], np.float32)
    rows, columns = np.indices(layer.shape, np.float32) / LAYER_SIZE_PX
    for _ in range(math.ceil(amount * MAX_SMEAR_COUNT * rng.random())):
        (x, y), angle = (rng.random(2) * size / LAYER_SIZE_PX).tolist(), rng.uniform(0, math.pi)
        along = ((columns - x) * math.cos(angle) + (rows - y) * math.sin(angle)) / rng.uniform(0.1, 0.3)
        across = ((rows - y) * math.cos(angle) - (columns - x) * math.sin(angle)) / rng.uniform(0.04, 0.12)
        across += rng.uniform(-0.5, 0.5) * along**2
        streaks = 1 + 0.15 * np.sin(across * rng.uniform(4, 9))
        layer += (0.3 + amount) * rng.uniform(0.4, 1) * streaks * np.exp(-(along**2) - across**2)
    return layer


def _paint_cobwebs(size: np.ndarray, amount: float, rng: Generator) -> FloatArray:
    """Return the density of sagging strands that spread from an anchor outside the image."""
    layer, t = np.zeros(size[::-1], np.float32), np.linspace(0, 1, 32)[:, None]
    anchor = size * rng.permutation([float(rng.choice([-0.2, 1.2])), rng.random()])
    for _ in range(round(amount * MAX_STRAND_COUNT * rng.random())):
        direction = rng.random(2) * size - anchor
        span = direction / np.linalg.norm(direction) * 1.6 * LAYER_SIZE_PX
        sag = t * (1 - t) * (0, LAYER_SIZE_PX * rng.uniform(0, 0.7))
        points = np.rint((anchor + t * span + sag) * 2**SUBPIXEL_BITS).astype(np.int32)
        strand = cv2.polylines(
            np.zeros(layer.shape, np.uint8), [points], False, 255, 1, cv2.LINE_AA, SUBPIXEL_BITS
        )
        sigma_px = LAYER_SIZE_PX * rng.uniform(0.002, 0.008)
        layer += cv2.GaussianBlur(strand.astype(np.float32), (0, 0), sigma_px) * (rng.uniform(0.8, 2) / 255)
    return layer
