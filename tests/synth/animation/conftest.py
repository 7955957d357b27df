import pytest

from tests.simple_scenes import sample_clip


@pytest.fixture(scope="session")
def start_clip():
    return lambda recipe, *settings, **options: sample_clip(recipe, "image.height=200", *settings, **options)
