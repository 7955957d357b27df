from pathlib import Path

import pytest

from synth.errors import InputError
from synth.recipes.loader import load_recipe


def test_child_inherits_unset_settings(load_child):
    loaded = load_child("camera: {mount: {tilt_deg: 90}}\nanimals: {postures: {lying: 1}}\nlight:")
    assert loaded.recipe.camera.mount.model_dump() == {"height_m": (2, 3), "tilt_deg": (90, 90)}
    assert loaded.recipe.animals.postures == {"lying": 1}
    assert (loaded.name, loaded.files) == ("farm", (Path("base.yaml"), Path("farm.yaml")))


def test_nested_dotted_and_set_forms_are_equivalent(load_child):
    nested = load_child("animals:\n  count: [5, 9]").recipe
    assert nested.animals.count == (5, 9)
    assert load_child("animals.count: [5, 9]").recipe == nested
    assert load_child("", "animals.count=1", "animals.count = [5,9]").recipe == nested
    assert load_child("", "animals={count: [5, 9]}").recipe == nested
    assert load_recipe("base", {"animals.count": (5, 9)}).recipe == nested


@pytest.mark.parametrize(
    ("text", "setting", "weights"),
    [
        ("", "animals.postures.lying=0.3", {"foraging": 0.6, "alert": 0.4, "lying": 0.3}),
        ("", "animals.postures.alert=null", {"foraging": 0.6}),
        ("", "animals.postures=lying", {"lying": 1}),
        ("animals: {postures: alert}", "animals.postures.lying=2", {"alert": 1, "lying": 2}),
    ],
)
def test_single_weight_can_be_overridden(load_child, text, setting, weights):
    assert load_child(text, setting).recipe.animals.postures == weights


def test_null_class_mapping_is_preserved(load_child):
    assert load_child("", "labels.classes.goose=null").recipe.labels.classes == {"goose": None}


def test_later_alternative_setting_takes_precedence(load_child):
    wide = "camera: {hfov_deg: 90, animal_span: 0.2}"
    assert load_child(wide).recipe.camera.hfov_deg == (90, 90)
    camera = load_child(wide, "camera.focal_mm=35", "camera.mount.height_m=5").recipe.camera
    assert (camera.focal_mm, camera.hfov_deg, camera.animal_span) == ((35, 35), None, None)


def test_species_and_place_paths_resolve_against_their_file(write_file):
    species, place = write_file("shared/goose.yaml", ""), write_file("yard.yml", "")
    write_file("shared/a.yaml", "extends: ../base\nanimals: {species: goose}")
    recipe = load_recipe(write_file("custom/b.yaml", "extends: ../shared/a"), ["place=yard.yml"]).recipe
    assert (recipe.animals.species, recipe.place) == (str(species.resolve()), str(place.resolve()))


def test_inherited_rules_are_spliced_and_replaced_by_name(load_child):
    recipe = load_child("""
        coverage: []
        checks:
          - {name: few, measure: count, at_least: 1}
          - inherited
          - {name: dark, measure: brightness, at_least: 0.2}
    """).recipe
    assert recipe.coverage == ()
    assert [(rule.name, rule.at_least) for rule in recipe.checks] == [
        ("few", 1),
        ("crowded", None),
        ("dark", 0.2),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("animals:\n  cuont: 3", "3: animals.cuont is not a setting. Did you mean animals.count?"),
        ("Frames: 3", "2: Frames is not a setting. Did you mean frames?"),
        (
            "camera:\n  tilt_deg: 3",
            "3: camera.tilt_deg is not a setting. Did you mean camera.mount.tilt_deg?",
        ),
        ("animals:\n  count: [50, 10]", "3: animals.count is a reversed range. Write [10, 50]."),
        (
            "camera:\n  yaw_deg: [350, 10]",
            "3: camera.yaw_deg is a reversed range. Write [10, 350], or [-10, 10] to wrap around.",
        ),
        (
            "camera.overlay:\n  timestamp: true",
            "3: camera.overlay.timestamp must be a number or a pair [min, max], not True. Write 1 for true.",
        ),
        (
            "animals:\n  coats: [grey, pied]",
            "3: animals.coats must be a name or a map of weights, not a list. Write {grey: 1, pied: 1}.",
        ),
        ("animals:\n  count: 10-50", "3: animals.count must be an integer or a pair [min, max], not"),
        ("light:\n  intensity: .nan", "3: light.intensity must lie between"),
        ("frames: 10,000", "2: frames must be an integer, not '10,000'."),
        ("frames:", "2: frames must be an integer, not empty."),
        ("image:\n  width: 99999", "3: image.width must be less than or equal to 4096, not 99999."),
        ("image: 640", "2: image must be a block of settings"),
        ("camera:\n  distortion: fish", "3: camera.distortion must be a number or a pair [min, max], not"),
        ("splits: {train: 0, val: 0, test: 0}", "2: splits are all 0."),
        ("image: {width: 32}\nimage.width: 64", "3: this setting is also set at farm.yaml:2."),
        ("checks:\n- {name: a}", "3: checks[0].measure is missing."),
        ("checks:\n- {name: a}\n- {name: a}", "4: a rule named a is already defined at farm.yaml:3."),
    ],
)
def test_error_is_one_line_with_its_location(get_load_error, text, message):
    message_text = get_load_error(text)
    assert message_text.startswith(f"farm.yaml:{message}")
    assert "\n" not in message_text


def test_unrelated_yaml_file_gives_a_truncated_error_list(get_load_error):
    assert len(get_load_error("".join(f"key{n}: 1\n" for n in range(500))).splitlines()) == 11


def test_error_in_a_parent_names_the_parent_file(write_file):
    write_file("a.yaml", "extends: base\nseed: -1")
    with pytest.raises(InputError, match=r"^a.yaml:2: seed must be greater than or equal to 0"):
        load_recipe(write_file("b.yaml", "extends: a\nframes: 3"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("frames", "write KEY=VALUE"),
        ("frames=", "write KEY=VALUE"),
        ("animals.count=[1,", "is not valid YAML"),
        ("count=3", "count is not a setting. Did you mean animals.count?"),
        ("extends=base", "extends is allowed only in a recipe file"),
        ("animals.postures.lying=1", "the recipe has no weights of postures to change"),
        ("camera.mount=null", "null does not clear the section camera.mount. Change camera.mount.height_m, "),
    ],
)
def test_invalid_set_option_is_named_in_the_error(get_load_error, setting, message):
    assert get_load_error("animals: {postures: null}", setting).startswith(f"--set {setting}: {message}")


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("camera.height", "camera.mount.height_m"),
        ("camera.height_cm", "camera.mount.height_m"),
        ("camera.mount.height", "camera.mount.height_m"),
        ("camera.tilt", "camera.mount.tilt_deg"),
        ("camera.pitch_deg", "camera.pitch"),
        ("camera.mount.roll", "camera.roll_deg"),
        ("camera.fov", "camera.hfov_deg"),
        ("camera.heigth", "camera.mount.height_m"),
        ("camera.width", "image.width"),
        ("image.height_px", "image.height"),
        ("light.exposure", "camera.exposure_ev"),
        ("count", "animals.count"),
    ],
)
def test_unknown_key_suggests_its_own_section_first_and_ignores_units(get_load_error, key, expected):
    assert get_load_error("", f"{key}=1").endswith(f"Did you mean {expected}?")
