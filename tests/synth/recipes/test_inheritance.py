from pathlib import Path

import pytest

from synth.errors import InputError
from synth.recipes.field_types import ConfigSection
from synth.recipes.inheritance import MAX_EXTENDS, load_document


class Wall(ConfigSection):
    height_m: float = 1
    material: str = "brick"


class Shed(ConfigSection):
    walls: dict[str, Wall] = {}
    floors: dict[str, float] = {}
    fence: Wall | None = None


def load_shed(name):
    return load_document(name, "assets/places", Shed)


def test_sections_merge_by_key_and_weights_are_replaced(write_file):
    write_file(
        "a.yaml", "walls: {north: {height_m: 3, material: tin}, south: {}}\nfloors: {straw: 1}\nfence: {}"
    )
    write_file(
        "b.yaml", "extends: a\nwalls: {north: {height_m: 4}, south: null, east: {}}\nfloors: {mud: 2}\nfence:"
    )
    assert load_shed("b") == Shed(
        walls={"north": Wall(height_m=4, material="tin"), "east": Wall()}, floors={"mud": 2}
    )


def test_paths_are_relative_to_the_file_that_contains_them(write_file):
    write_file("shared/a.yaml", "fence: {material: materials/tin.yaml}")
    write_file("custom/b.yml", "extends: ../shared/a.yaml")
    assert (
        Path(load_shed("custom/b.yml").fence.material).resolve()
        == Path("shared/materials/tin.yaml").resolve()
    )


def test_extends_cycle_is_reported(write_file):
    write_file("a.yaml", "extends: b")
    write_file("b.yaml", "floors: {}\nextends: ./a.yaml")
    with pytest.raises(InputError, match=r"b.yaml:2: extends forms a cycle: a.yaml -> b.yaml -> a.yaml"):
        load_shed("a.yaml")


def test_overlong_extends_chain_is_rejected(write_file):
    for step in range(MAX_EXTENDS + 2):
        write_file(f"{step}.yaml", f"extends: {step + 1}.yaml")
    with pytest.raises(InputError, match="more than 16 files deep"):
        load_shed("0.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.yaml:1: is empty"),
        ("floors:{}", "a.yaml:1: is not a block of settings"),
        ("\nextends: [b, c]", "a.yaml:2: extends takes one"),
        ("\nextends: nowhere", "a.yaml:2: extends: nowhere is not one of the shipped places"),
        ("extend: b", "a.yaml:1: extend is not a setting. Did you mean extends?"),
        (
            "walls:\n  north:\n    hight_m: 2",
            "a.yaml:3: walls.north.hight_m is not a setting. Did you mean walls.",
        ),
    ],
)
def test_error_includes_the_line_number(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_shed(write_file("a.yaml", text))
