"""Keyed random streams, and the distributions that asset files are sampled from."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator


@dataclass(frozen=True)
class RandomStreams:
    """Independent random streams, keyed by (seed, sample index, attempt, stream name).

    Consuming one stream never affects another, so changing the lighting moves no animal. Stream names are
    hashed into the seed: renaming one changes the generated data.
    """

    seed: int
    sample_index: int
    attempt: int = 0

    def create_rng(self, stream_name: str) -> Generator:
        return np.random.default_rng(self._derive_seed(stream_name))

    def sample_fraction(self, stream_name: str) -> float:
        """Return the stream's uniform value in [0, 1), without the cost of creating a generator."""
        return self._derive_seed(stream_name) % 2**53 / 2**53

    def _derive_seed(self, stream_name: str) -> int:
        key = f"{self.seed}/{self.sample_index}/{self.attempt}/{stream_name}"
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=16).digest())


def sample_uniform(bounds: tuple[float, float], rng: Generator) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * rng.random()


def sample_log_uniform(bounds: tuple[float, float], rng: Generator) -> float:
    """Sample x within `bounds` so that log(1 + x) is uniform."""
    return math.expm1(sample_uniform((math.log1p(bounds[0]), math.log1p(bounds[1])), rng))


def sample_integer(bounds: tuple[float, float], rng: Generator) -> int:
    """Sample an integer uniformly, with both bounds included."""
    return int(sample_uniform((bounds[0], bounds[1] + 1), rng))


def sample_weighted_name(weights: Mapping[str, float], rng: Generator) -> str:
    """Sample a key in proportion to its weight. The result does not depend on the order of `weights`."""
    names = sorted(name for name, weight in weights.items() if weight > 0)
    remainder = rng.random() * sum(weights[name] for name in names)
    return next((name for name in names if (remainder := remainder - weights[name]) < 0), names[-1])
