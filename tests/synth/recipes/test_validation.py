import json
import subprocess
import sys

import pytest

from herdsynth.cli import main
from synth.errors import InputError
from synth.filesystem import get_bundled_directory
from synth.validation import check, list_recipes


def test_every_bundled_recipe_is_listed_and_valid(capsys):
    assert main(["recipes"]) == 0
    listing = capsys.readouterr().out
    assert "landes_dense" in listing
    for loaded in list_recipes():
        assert loaded.recipe.description and loaded.recipe.description in listing
        assert check(loaded.name).recipe == loaded.recipe


def test_custom_species_file_is_loaded(write_file):
    write_file("custom/grey.yaml", "extends: landes_goose\nlabel: grey goose")
    checked = check(write_file("custom/farm.yaml", "extends: ../base\nanimals: {species: grey.yaml}"))
    assert checked.species.category.name == "grey goose"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "animals:\n  species: landes_gose",
            r"3: animals.species: landes_gose is not .* Did you mean landes_goose",
        ),
        ("place: my_barn.yaml", r"2: place: .*my_barn.yaml is not one of the shipped places"),
        (
            "animals:\n  postures: {laying: 1}",
            r"3: animals.postures: .* no posture laying. Did you mean lying",
        ),
        (
            "animals:\n  species: wild_goose\n  postures: swimming",
            r"4: .* needs water, and goose_barn has none",
        ),
        ("camera:\n  focal_mm: 12\n  distortion: -0.4", r"4: .* has no inverse"),
        (
            "coverage:\n- {name: a, of: animals, when: {coat: tartan}, at_least: 0.1}",
            r"3: in target a, landes_goose has no coat tartan",
        ),
        (
            "coverage:\n- {name: a, when: {count: 1}, at_least: 0.1, fill: {animals.postures: laying}}",
            r"3: in target a, animals.postures: .* no posture laying",
        ),
    ],
)
def test_settings_incompatible_with_species_place_or_lens_are_rejected(write_file, text, message):
    with pytest.raises(InputError, match=f"^farm.yaml:{message}"):
        check(write_file("farm.yaml", f"extends: base\n{text}"))


def test_inherited_water_posture_mixed_with_others_needs_no_water(write_file):
    checked = check("geese_outdoors", ["place=goose_barn"])
    assert not checked.place.has_water


def test_check_command_lists_disabled_rules(write_file, capsys):
    assert main(["check", "base.yaml", "--set", "animals.count=5"]) == 0
    assert "Target dense is disabled" in capsys.readouterr().out


def test_resolved_json_loads_as_the_same_recipe(write_file, capsys):
    main(["check", "base.yaml", "--set", "camera.hfov_deg=70", "--json"])
    resolved = json.loads(capsys.readouterr().out)["recipe"]
    assert (
        check(write_file("again.yaml", json.dumps(resolved))).recipe
        == check("base", ["camera.hfov_deg=70"]).recipe
    )


def test_invalid_input_exits_2_with_empty_stdout(write_file, capsys):
    assert main(["check", "base.yaml", "--set", "animals.cuont=5"]) == 2
    assert capsys.readouterr() == (
        "",
        "--set animals.cuont=5: animals.cuont is not a setting. Did you mean animals.count?\n",
    )


def test_printed_schema_matches_the_bundled_file(capsys):
    main(["recipes", "--schema"])
    assert capsys.readouterr().out == (get_bundled_directory("recipes") / "recipe.schema.json").read_text(
        encoding="utf-8"
    )


def test_check_imports_no_heavy_library(write_file):
    code = "import sys; from herdsynth.cli import main; main(['check', 'base']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "base is valid" in output
    assert not {"bpy", "numba", "torch", "cv2", "scipy"} & set(output.split())


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("image.quality=Draft", "image.quality=draft"),
        ("camera.distortion=FISHEYE", "camera.distortion=fisheye"),
        ("labels.yolo=OBB", "labels.yolo=obb"),
        ("labels.passes=[Normal, DEPTH]", "labels.passes=[depth, normal]"),
        ("labels.passes=Depth,normal", "labels.passes=[depth, normal]"),
        ("labels.passes=null", "labels.passes=[]"),
    ],
)
def test_other_spellings_of_a_choice_give_the_same_recipe(typed, clean):
    assert check("landes_dense", [typed]).recipe == check("landes_dense", [clean]).recipe
