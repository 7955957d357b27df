from pathlib import Path
from textwrap import dedent

import pytest

from synth.errors import InputError
from synth.recipes.loader import load_recipe

BASE = """\
place: goose_barn
animals:
  species: landes_goose
  count: [10, 50]
  postures: {foraging: 0.6, alert: 0.4}
camera:
  mount: {height_m: [2, 3], tilt_deg: 40}
coverage:
  - name: dense
    when: {count: [50, 999]}
    at_least: 0.3
    fill: {animals.count: [60, 150], camera.focal_mm: [18, 24]}
  - name: resting
    of: animals
    when: {posture: lying}
    at_least: 0.05
    fill: {animals.postures.lying: 0.3}
checks:
  - name: crowded
    measure: occlusion
    at_most: 0.6
    corrections:
      - {name: thin out, scale: {animals.count: 0.8}, set: {camera.pitch: [10, 30]}}
      - {name: rise, scale: {camera.mount.height_m: 1.2}}
  - name: dark
    measure: brightness
    at_least: 0.1
    corrections: [{name: brighten, aim: {light.intensity: 0.4}}]
"""


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Return a function that writes a file into a working directory that contains base.yaml."""
    monkeypatch.chdir(tmp_path)

    def write_content(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return path

    write_content("base.yaml", BASE)
    return write_content


@pytest.fixture
def load_child(write_file):
    """Return a function that loads farm.yaml: `extends: base` on line 1, followed by `text`."""
    return lambda text="", *settings: load_recipe(
        write_file("farm.yaml", f"extends: base\n{dedent(text)}"), settings
    )


@pytest.fixture
def get_load_error(load_child):
    def get_message(text="", *settings):
        with pytest.raises(InputError) as error:
            load_child(text, *settings)
        return str(error.value)

    return get_message
