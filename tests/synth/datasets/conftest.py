import numpy as np
import pytest

from tests.fake_generator import FakeGenerator


@pytest.fixture
def generator(tmp_path):
    return FakeGenerator(tmp_path / "dataset")


@pytest.fixture
def other_generator(tmp_path):
    return FakeGenerator(tmp_path / "other")


@pytest.fixture
def random_masks():
    """Generate masks of random sizes with several components, holes, thin parts and isolated pixels."""

    def generate_masks(seed, count):
        rng = np.random.default_rng(seed)
        for _ in range(count):
            height, width = rng.integers(1, 70, 2)
            mask = np.zeros((height, width), bool)
            for value in rng.random(rng.integers(1, 9)) < 0.7:
                top, left = rng.integers(height), rng.integers(width)
                mask[top : top + rng.integers(1, 40), left : left + rng.integers(1, 40)] = value
            yield mask ^ (rng.random(mask.shape) < rng.choice([0, 0, 0.01]))

    return generate_masks
