import pytest

from synth import check
from synth.errors import InputError
from synth.recipes.inheritance import list_bundled_names

VIDEO_RECIPES = "landes_passage", "cattle_chute"  # these need a species with a gait
PIGLET = """\
name: piglet
label: pig
length_m: 0.75
cell_m: 0.05
bones: {trunk: {at: [0, 0, 0.3], to: [0.2, 0, 0.3]}}
flesh: {barrel: {part: trunk, bone: trunk, at: [0.13, 0, 0.3], to: [-0.16, 0, 0.3], radius_m: 0.125}}
postures: {rooting: {}, lying: {}}
colours: {skin: "#d9a898"}
markings: {plain: [{colour: skin}]}
coats: {plain: {markings: [plain]}}
"""


@pytest.fixture
def check_child(write_file):
    write_file("piglet.yaml", PIGLET)

    def check_text(parent, text="", *settings):
        text = f"extends: {parent}\nanimals.species: piglet.yaml\n{text}"
        return check(write_file("farm.yaml", text), settings)

    return check_text


@pytest.mark.parametrize(
    "parent", [name for name in list_bundled_names("recipes") if name not in VIDEO_RECIPES]
)
def test_replacement_species_uses_its_own_postures_and_class(check_child, parent):
    recipe = check_child(parent).recipe
    assert (recipe.animals.postures, recipe.animals.defects, recipe.behaviours) == (None, None, {})
    assert {target.when.get("posture") for target in recipe.coverage} <= {None, "lying"}
    assert not any({"class", "defect"} & target.when.keys() for target in recipe.coverage)


def test_inherited_weights_and_behaviours_are_kept_if_they_cover_the_species(write_file):
    write_file("cow.yaml", "extends: holstein_behaving\npostures: {limping: null}")
    checked = check("holstein_behavior", {"animals.species": "cow.yaml"})
    assert list(checked.recipe.behaviours)[-2:] == ["groom", "estrus"]
    assert checked.recipe.animals.postures["eating"] == 3.5
    assert "Target limp is disabled: animals.species has no class limp." in checked.switched_off


def test_inherited_correction_with_a_missing_posture_is_disabled(check_child, write_file):
    correction = "{name: up, set: {animals.postures: alert}}"
    rule = f"{{name: hidden, measure: occlusion, at_most: 0.5, corrections: [{correction}]}}"
    write_file("parent.yaml", f"extends: base\nchecks: [{rule}]")
    assert check_child("parent.yaml").recipe.checks[0].corrections == ()


def test_one_explicit_weight_keeps_the_inherited_weights_that_apply(check_child):
    recipe = check_child("cattle_pasture", "", "animals.postures.rooting=2").recipe
    assert recipe.animals.postures == {"lying": 0.15, "rooting": 2}


@pytest.mark.parametrize(
    "text",
    [
        "animals.postures: rootin",
        "animals.postures.rootin: 1",
        "behaviours: {active: [rootin], resting: [lying]}",
        "coverage: [{name: own, of: animals, when: {posture: rootin}, at_least: 0.1}]",
    ],
)
def test_misspelt_explicit_posture_is_rejected(check_child, text):
    with pytest.raises(InputError, match=r"farm.yaml:3: .*no posture rootin\. Did you mean rooting"):
        check_child("cattle_pasture", text)
