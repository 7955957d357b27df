from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from synth.filesystem import get_bundled_directory
from synth.recipes.loader import build_editor_schema


def list_schema_errors(text):
    return [
        error.message for error in Draft202012Validator(build_editor_schema()).iter_errors(YAML().load(text))
    ]


def test_complete_recipes_are_valid(write_file):
    Draft202012Validator.check_schema(build_editor_schema())
    for path in [Path("base.yaml"), *get_bundled_directory("recipes").glob("*.yaml")]:
        assert list_schema_errors(path) == [], path


@pytest.mark.parametrize(
    "text", ["animals: {count: 3, postures: alert}", "checks: [inherited]", "animals.count: 3", "camera:"]
)
def test_partial_recipe_is_valid(text):
    assert list_schema_errors(f"extends: landes_dense\n{text}") == []


@pytest.mark.parametrize(
    "text",
    [
        "animals: {cuont: 3}",
        "animals: {count: 1.5}",
        "camera: {pitch: [0, 100]}",
        "checks: [{name: a, measure: b}]",
    ],
)
def test_invalid_setting_is_reported(text):
    assert list_schema_errors(text)
