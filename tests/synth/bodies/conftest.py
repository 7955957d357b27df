import pytest

from synth.bodies.species import load_species


@pytest.fixture(scope="module", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HERDSYNTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def load_species_text(tmp_path):
    def load_text(text):
        path = tmp_path / "custom.yaml"
        path.write_text(text, encoding="utf-8")
        return load_species(path)

    return load_text
