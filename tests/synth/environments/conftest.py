import pytest

from synth.environments.loader import load_environment

SHED_YAML = """\
length_m: 10
width_m: 8
ground: earth
materials:
  earth: {colour: "#808080", px: 16, brightness: 1, hue_jitter: 0}
  paint: {colour: "#c03020", px: 16}
props:
  crate: {parts: [{shape: box, material: paint, size_m: [1, 0.5, 0.4]}]}
  grass: {soft: true, parts: [{shape: blades, material: earth, size_m: [1, 1, 0.05], count: 5}]}
"""


@pytest.fixture
def load_shed(tmp_path):
    """Load a minimal environment with two props, with `extra_yaml` appended from line 10."""

    def load_shed(extra_yaml=""):
        (tmp_path / "shed.yaml").write_text(SHED_YAML + extra_yaml)
        return load_environment(tmp_path / "shed.yaml")

    return load_shed


@pytest.fixture(scope="session")
def barn():
    return load_environment("goose_barn")


@pytest.fixture(scope="session")
def lakeside():
    return load_environment("lakeside")
