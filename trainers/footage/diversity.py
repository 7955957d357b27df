"""Farthest-point sampling of frames by their appearance."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.datasets.pictures import Pixels

DESCRIPTOR_SIZE_PX = 32
ILLUMINATION_SIGMA_PX = 4
NOISE_LEVEL = 4  # in 8-bit levels; keeps the normalisation from amplifying the noise of a dark frame
MIN_SQUARED_DISTANCE = 1e-3  # above the rounding error between equal descriptors


def compute_descriptors(thumbnails: Sequence[Pixels]) -> NDArray[np.float32]:
    """Return an (N, D) array for N greyscale thumbnails, without their illumination and contrast.

    A fixed camera's background cancels in a difference of descriptors, which leaves the animals that moved.
    """
    descriptors = np.empty((len(thumbnails), DESCRIPTOR_SIZE_PX**2), np.float32)
    for index, thumbnail in enumerate(thumbnails):
        grey = cv2.resize(
            thumbnail.astype(np.float32), (DESCRIPTOR_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA
        )
        detail = grey - cv2.GaussianBlur(grey, (0, 0), ILLUMINATION_SIGMA_PX)
        descriptors[index] = detail.ravel() / (detail.std() + NOISE_LEVEL)
    return descriptors


def compute_squared_distances(
    descriptors: NDArray[np.float32], query: NDArray[np.float32]
) -> NDArray[np.float32]:
    differences = descriptors - query
    return np.asarray(np.einsum("ij,ij->i", differences, differences))


def select_farthest_points(descriptors: NDArray[np.float32], count: int) -> list[int]:
    """Return up to `count` distinct rows. Each maximises its distance to the earlier ones.

    The first is the row nearest to the mean.
    """
    selected: list[int] = []
    distances = np.full(len(descriptors), np.inf)
    index = int(compute_squared_distances(descriptors, descriptors.mean(axis=0)).argmin())
    while len(selected) < count and distances[index] > 0:
        selected.append(index)
        distances = np.minimum(distances, compute_squared_distances(descriptors, descriptors[index]))
        distances[distances < MIN_SQUARED_DISTANCE] = 0
        index = int(distances.argmax())
    return selected
