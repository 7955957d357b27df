import re
from pathlib import Path

import pytest

from synth.environments.layout_sampler import sample_layout
from synth.environments.loader import load_environment
from synth.errors import InputError
from synth.randomness import RandomStreams


@pytest.mark.parametrize(
    ("extra_yaml", "message"),
    [
        ("placements:\n- {prop: crat, where: row}", r":11: placements\[0\].prop names crat.*mean crate\?"),
        ("placements:\n- {prop: crate, where: roof}", r":11: placements\[0\].where must be 'overhead'"),
        ("placements:\n- {prop: crate, where: row, count: [3, 1]}", r":11: .* reversed range"),
        ("water: {material: pond}", r":10: water.material names pond.*Choose from earth, paint"),
        ("choices:\n  trim: {pant: 1}", r":11: choices.trim names pant.*mean paint\?"),
        ("themes:\n  wet:\n    choices: {trim: paint}", r":12: .* no such choice at the top of the file"),
        ("lighting:\n  day: {sky: blue}", r":11: lighting.day.sky names blue"),
        ("lighting:\n  day: {sun: {through: roof}}", r":11: .*through names roof, and there is no such prop"),
        ("libraries: [frm]", r":10: libraries: frm is not one of the shipped.*mean farm\?"),
        ("  pipe: {parts: [{shape: tube, material: paint}]}", r":10: .* needs `path_m`"),
        ("  bush: {parts: [{shape: leaves, material: paint, count: 9000, copies: 9}]}", r":10: .*limit is"),
        ("libraries: [farm]\nwater: {material: boards}", r":11: .*Give boards `mapping: floor`"),
        (
            "placements:\n- {prop: grass, where: row, count: 200, every_m: 0.25}",
            r":10: placements can place 8200 props in a frame, and the limit is 5000",
        ),
    ],
)
def test_error_reports_its_line_and_remedy(load_shed, extra_yaml, message):
    with pytest.raises(InputError, match=r"shed\.yaml" + message):
        load_shed(extra_yaml)


def test_unquoted_colour_is_explained(tmp_path):
    path = tmp_path / "barn.yaml"
    path.write_text("extends: goose_barn\nmaterials:\n  straw:\n    colour: #8a6f42\n")
    with pytest.raises(InputError, match=r"barn\.yaml:4: .*colour in quotes"):
        load_environment(path)


def test_library_path_is_relative_to_the_file_that_names_it(load_shed, tmp_path):
    (tmp_path / "mine.yaml").write_text('materials: {tin: {colour: "#AABBCC"}, paint: {colour: "#000000"}}')
    load_shed("libraries: [mine]")
    (tmp_path / "farm").mkdir()
    (tmp_path / "farm/child.yaml").write_text("extends: ../shed.yaml")
    materials = load_environment(tmp_path / "farm/child.yaml").materials
    assert materials["tin"].colour == "#aabbcc"
    assert materials["paint"].colour == "#c03020"  # the environment overrides the library


def test_documented_examples_produce_layouts(tmp_path):
    page = (Path(__file__).parents[3] / "docs/places.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    examples = [example for example in examples if "extends: landes_dense" not in example]  # not the recipes
    assert len(examples) == 2
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert len(
            sample_layout(
                load_environment(tmp_path / "example.yaml"), RandomStreams(0, 0).create_rng("place")
            ).obstacles
        )
