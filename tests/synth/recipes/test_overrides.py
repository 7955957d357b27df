import pytest

from synth.errors import InputError
from synth.recipes.loader import load_recipe
from synth.recipes.overrides import get_setting, replace_settings


def test_replace_settings_matches_loading_the_same_settings(load_child):
    without_rules = "coverage: []\nchecks: []"
    recipe = load_child(without_rules).recipe
    changed = replace_settings(recipe, {"camera.mount.tilt_deg": 90, "animals.postures.lying": 1, "seed": 4})
    assert (
        changed
        == load_child(without_rules, "camera.mount.tilt_deg=90", "animals.postures.lying=1", "seed=4").recipe
    )
    assert get_setting(changed, "animals.postures.lying") == 1
    assert get_setting(recipe, "camera.mount.tilt_deg") == (40, 40)


def test_focal_length_clears_the_field_of_view(load_child):
    assert (
        replace_settings(load_child("camera: {hfov_deg: 90}").recipe, {"camera.focal_mm": 35}).camera.hfov_deg
        is None
    )


def test_invalid_values_and_keys_are_rejected(load_child):
    recipe = load_child().recipe
    with pytest.raises(InputError, match=r"camera\.mount\.tilt_deg must lie between 0 and 90"):
        replace_settings(recipe, {"camera.mount.tilt_deg": 91})
    with pytest.raises(InputError, match=r"Did you mean animals\.count"):
        get_setting(recipe, "animals.cuont")


def list_names(rules):
    return [rule.name for rule in rules]


def test_rules_can_change_settings_of_their_own_file(write_file):
    loaded = load_recipe("base", ["frames=3", "seed=1"])
    assert list_names(loaded.recipe.coverage) == ["dense", "resting"]
    assert loaded.switched_off == ()


def test_overriding_count_disables_rules_that_depend_on_it(load_child):
    loaded = load_child("animals:\n  count: 5")
    assert list_names(loaded.recipe.coverage) == ["resting"]
    assert list_names(loaded.recipe.checks[0].corrections) == ["rise"]
    assert loaded.switched_off == (
        "Target dense is disabled: animals.count is set at farm.yaml:3.",
        "Correction thin out of check crowded is disabled: animals.count is set at farm.yaml:3.",
    )


def test_overriding_field_of_view_removes_focal_length_from_a_target(load_child):
    loaded = load_child("", "camera.hfov_deg=80")
    dense, resting = loaded.recipe.coverage
    assert (dense.fill, dense.required, resting.required) == ({"animals.count": [60, 150]}, False, True)
    assert "camera.hfov_deg is set by --set camera.hfov_deg=80" in loaded.switched_off[0]


def test_corrections_are_pruned_and_their_check_remains(load_child):
    crowded, dark = load_child("camera: {pitch: 0, animal_span: 0.2}\nlight: {intensity: 1}").recipe.checks
    [thin_out] = crowded.corrections
    assert (thin_out.scale, thin_out.set) == ({"animals.count": (0.8, 0.8)}, {})
    assert (dark.at_least, dark.corrections) == (0.1, ())


def test_overriding_one_weight_overrides_the_whole_map(load_child):
    assert list_names(load_child("", "animals.postures.alert=1").recipe.coverage) == ["dense"]


def test_child_rule_applies_until_a_later_layer_sets_its_setting(load_child):
    text = """
        animals: {count: 5}
        coverage: [inherited, {name: empty, when: {count: 0}, at_least: 0.1, fill: {animals.count: 0}}]
    """
    assert list_names(load_child(text).recipe.coverage) == ["resting", "empty"]
    assert list_names(load_child(text, "animals.count=7").recipe.coverage) == ["resting"]


def test_override_persists_in_a_grandchild(load_child, write_file):
    load_child("animals: {count: 5}")
    assert list_names(
        load_recipe(write_file("c.yaml", "extends: farm\nanimals: {scale: 1}")).recipe.coverage
    ) == ["resting"]


def test_posture_target_becomes_optional_when_postures_are_overridden(write_file):
    write_file(
        "parent.yaml",
        "extends: base\ncoverage: [{name: up, of: animals, when: {posture: alert}, at_least: 0.2}]",
    )
    loaded = load_recipe("parent.yaml", ["animals.postures=lying"])
    assert [target.required for target in loaded.recipe.coverage] == [False]
    assert loaded.switched_off[0].startswith("Target up is no longer required: animals.postures is set by")
