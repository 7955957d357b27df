import copy
import json
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

from synth import InputError, check, inspect, preview
from synth.pipeline.job import create_job

pytestmark = pytest.mark.usefixtures("reuse_workers")

RECIPE = {
    "extends": "landes_dense",
    "animals": {"count": [3, 5], "species": "bird.yaml"},
    "camera.mount.height_m": 2.5,
    "image": {"width": 96, "height": 64},
}


@pytest.fixture(autouse=True)
def use_directory_with_species(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bird.yaml").write_text("extends: landes_goose\n")


@pytest.mark.parametrize("recipe", [RECIPE, {"place": "goose_barn", "animals": {"species": "landes_goose"}}])
def test_mapping_equals_a_file_with_the_same_content(recipe):
    Path("farm.yaml").write_text(json.dumps(recipe))
    original = copy.deepcopy(recipe)
    actual, expected = check(recipe, ["seed=4"]), check("farm.yaml", ["seed=4"])
    assert actual.recipe == expected.recipe and recipe == original
    assert create_job(actual).fingerprint_parts == create_job(expected).fingerprint_parts
    assert (actual.name, actual.files) == (recipe.get("extends", "recipe"), expected.files[:-1])


def test_mapping_accepts_paths_tuples_numpy_values_and_other_mapping_types():
    Path("base.yaml").write_text("extends: landes_dense\nseed: 7\n")
    animals = MappingProxyType({"count": np.array([3, 5]), "scale": (1, np.float32(2))})
    recipe = check(MappingProxyType({"extends": Path("base.yaml"), "animals": animals})).recipe
    assert (recipe.seed, recipe.animals.count, recipe.animals.scale) == (7, (3, 5), (1, 2))


@pytest.mark.parametrize(
    ("changes", "expected_start"),
    [
        ({"animals": {"cuont": 3}}, "recipe['animals']['cuont']: "),
        ({"image": {"width": object()}}, "recipe['image']['width']: image.width must be an integer"),
        ({"image.width": 32}, "recipe['image.width']: this setting is also set at recipe['image']['width']"),
        ({"extends": "landes_dens"}, "recipe['extends']: extends: landes_dens is not one of the shipped"),
        ({"extends": {}}, "recipe['extends']: extends takes one shipped name or path"),
        ({"extends": "landes_passage"}, "recipe['animals']['count']: animals.count has no effect on video"),
    ],
)
def test_error_names_the_item(changes, expected_start):
    with pytest.raises(InputError) as error:
        check(RECIPE | changes)
    assert str(error.value).startswith(expected_start)


def test_mapping_that_contains_itself_is_rejected():
    recipe = dict(RECIPE)
    recipe["light"] = recipe
    with pytest.raises(InputError, match=r"^recipe: is nested more than"):
        check(recipe)


def test_default_outputs_are_named_after_the_extended_recipe():
    assert preview(RECIPE, frames=1, workers=1).path == Path("previews/landes_dense.png")
    assert inspect(RECIPE) == Path("previews/landes_dense-000000.blend")
    assert len([path for path in Path("previews").glob("landes_dense*") if path.stat().st_size]) == 2
