"""DOTA rows become oriented boxes, with their axis-aligned bounds."""

import pytest

from tests.synth.importing.exports import list_objects, make_texture, write_file

CORNERS = "30 10 50.5 30 30 50 10 30"
EXPECTED_BOX = (10, 10, 40.5, 40)


def write_dota_image(directory, stem, text, seed=0, label_directory="labelTxt"):
    write_file(directory / f"images/{stem}.png", make_texture(seed))
    write_file(directory / label_directory / f"{stem}.txt", text)


@pytest.mark.parametrize(
    ("text", "label_directory", "expected_name"),
    [
        (f"{CORNERS} cow 0\n", "labelTxt", "cow"),
        (f"imagesource:drone\ngsd:0.1\n{CORNERS} cow 0\n", "labels", "cow"),
        (f"\ufeff{CORNERS} dairy cow\r\n", "labels", "dairy cow"),
        (f"{CORNERS} cow 0".replace(" ", ","), "labelTxt", "cow"),
        (f"{CORNERS} cow 0.93", "labelTxt", "cow"),
        (f"{CORNERS} 7 0", "labelTxt", "7"),
    ],
)
def test_row_gives_its_class_and_bounding_box(source, run_import, text, label_directory, expected_name):
    write_dota_image(source, "a", text, label_directory=label_directory)
    result = run_import(source)
    assert result.record["formats"] == ["DOTA"]
    assert list_objects(result.images["a"]) == [(expected_name, EXPECTED_BOX)]


def test_splits_backgrounds_difficult_objects_and_invalid_rows(source, run_import):
    write_file(source / "data.yaml", "train: ../train/images\nnc: 1\nnames: [cow]")
    write_dota_image(source / "train", "a", f"{CORNERS} cow 0\n60 5 70 5 70 15 60 15 cow 1")
    write_dota_image(source / "train", "invalid", f"{CORNERS} cow 0\n60 5 70 5 cow 0", seed=1)
    write_dota_image(source / "test", "empty", "", seed=2)
    result = run_import(source)
    assert {stem: image.split for stem, image in result.images.items()} == {"a": "train", "empty": "test"}
    assert [annotation.iscrowd for annotation in result.images["a"].annotations] == [False, True]
    assert "invalid.txt:2" in result.format_diagnostics("left_out")
