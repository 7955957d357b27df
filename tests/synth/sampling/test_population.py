from collections import Counter

import pytest

from synth import check
from synth.errors import InputError
from synth.pipeline.job import create_job
from tests.simple_scenes import sample_scenes

RECIPE_YAML = """\
place: goose_barn
animals: {species: {landes_goose: 3, birds/swan.yaml: 1}, count: 40, postures: {lying: 1, dozing: 1}}
"""
SWAN_YAML = """\
extends: landes_goose
name: swan
label: swan
postures: {alert: null, foraging: null, lying: null, wing_spreading: null, dozing: {variants: 3, hide: open*}}
"""


@pytest.fixture
def mixed_recipe(tmp_path):
    (tmp_path / "birds").mkdir()
    (tmp_path / "birds" / "swan.yaml").write_text(SWAN_YAML)
    (tmp_path / "mixed.yaml").write_text(RECIPE_YAML)
    return tmp_path / "mixed.yaml"


def test_species_mix_follows_its_weights_classes_and_postures(mixed_recipe):
    checked = check(mixed_recipe)
    counts = Counter()
    for scene in sample_scenes(checked, 5, "train"):
        animals = scene.flock.animals
        assert len({animal.category for animal in animals}) == 2
        for animal in animals:
            counts[animal.category, animal.attributes["species"], animal.attributes["posture"]] += 1

    assert [category.name for category in create_job(checked).categories] == ["goose", "swan"]
    assert set(counts) == {("goose", "landes_goose", "lying"), ("swan", "swan", "dozing")}
    assert counts["swan", "swan", "dozing"] / counts.total() == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: swan\n", "", "two are named landes_goose"),
        ("label: swan", "keypoints: {tail: null}", "both labelled goose, but their keypoints differ"),
    ],
)
def test_ambiguous_species_are_rejected(mixed_recipe, old, new, message):
    (mixed_recipe.parent / "birds" / "swan.yaml").write_text(SWAN_YAML.replace(old, new))
    with pytest.raises(InputError, match=rf"mixed.yaml:2: .*{message}"):
        check(mixed_recipe)
