"""Samples privacy masks. Polygons are (n, 2) vertices, in fractions of the image's width and height."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from blender_scenes.scene import FloatArray
from synth.numerics import SQUARE_CORNERS

OUTLINE_PROBABILITY = 0.5
OUTLINE_INSET_RANGE = ((-0.03, -0.08), (0.2, 0.06))  # minimum and maximum (x, y); negative is off the image
MAX_CHAMFER = 0.3  # as a fraction of the outline's side
MAX_QUAD_COUNT = 3
QUAD_SIDE_RANGE = (0.08, 0.3)
VERTEX_JITTER = 0.035


def sample_privacy_mask(width: int, height: int, rng: Generator) -> NDArray[np.bool_]:
    """Return the (height, width) masked pixels: those outside a convex outline, or inside a few quads."""
    is_outline = rng.random() < OUTLINE_PROBABILITY
    polygons = [_sample_outline(rng)] if is_outline else _sample_quads(rng)
    inside = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillConvexPoly(inside, cv2.convexHull(np.rint(polygon * (width, height)).astype(np.int32)), 1)
    return inside == 0 if is_outline else inside == 1


def _sample_outline(rng: Generator) -> FloatArray:
    """Return a chamfered quadrilateral, like the outline that a user draws around one pen."""
    leading_inset, trailing_inset = rng.uniform(*OUTLINE_INSET_RANGE, (2, 2))
    corners = np.where(SQUARE_CORNERS < 0, leading_inset, 1 - trailing_inset)
    corners += rng.uniform(-VERTEX_JITTER, VERTEX_JITTER, (4, 2))
    edges = np.array([np.roll(corners, shift, axis=0) - corners for shift in (-1, 1)])
    return (corners + edges * rng.uniform(0, MAX_CHAMFER, (2, 4, 1))).reshape(-1, 2)


def _sample_quads(rng: Generator) -> list[FloatArray]:
    """Return quads that are either all axis-aligned or all irregular."""
    count, jitter = rng.integers(1, MAX_QUAD_COUNT + 1), rng.choice([0, VERTEX_JITTER])
    centres, sides = rng.random((count, 1, 2)), rng.uniform(*QUAD_SIDE_RANGE, (count, 1, 2))
    return list(centres + SQUARE_CORNERS * sides / 2 + rng.uniform(-jitter, jitter, (count, 4, 2)))
