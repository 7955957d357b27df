"""In a YOLO export, only an empty label file that shows a review makes an image a background."""

import pytest

from tests.synth.importing import exports
from tests.synth.importing.exports import make_goose_image, make_texture, write_file

EXAMPLES = [make_goose_image(f"goose{seed}.png", seed) for seed in range(3)]
ROW = "0 0.5 0.5 0.2 0.2\n"


@pytest.mark.parametrize(
    ("write_export", "directory", "is_background"),
    [(exports.write_flat_yolo, "train", True), (exports.write_cvat_yolo, "obj_train_data", False)],
)
def test_empty_label_file_is_a_background_unless_cvat_wrote_it(
    source, run_import, write_export, directory, is_background
):
    write_export(source, EXAMPLES)
    for seed, stem in enumerate(["empty", "missing"], 10):
        write_file(source / directory / f"{stem}.png", make_texture(seed))
    write_file(source / directory / "empty.txt", "")
    images = run_import(source).images
    assert ("empty" in images, "missing" in images) == (is_background, False)
    assert run_import(source, unlabelled="background").record["backgrounds"] == 2


def test_empty_label_file_from_label_studio_is_not_a_background(source, run_import):
    write_file(source / "notes.json", {"categories": [{"id": 0, "name": "goose"}, {"id": 1, "name": "duck"}]})
    exports.write_flat_yolo(source, [*EXAMPLES, exports.ExampleImage("empty.png", make_texture(10))])
    assert sorted(run_import(source).images) == [example.stem for example in EXAMPLES]


@pytest.mark.parametrize("unlabelled", ["auto", "background"])
@pytest.mark.parametrize(
    ("image_name", "label_files"),
    [
        ("pond.png", {"pond.txt.txt": ROW}),
        ("pond (1).png", {"pond.txt": ROW}),
        ("south pen.png", {"south_pen.txt": ROW}),
        ("pond.png", {"pond.txt": "", "pond - Copy.txt": ROW}),
        ("pond.png", {"pond.png.txt": "", "pond.txt": ROW}),
    ],
)
def test_image_of_an_orphaned_label_file_is_not_a_background(
    source, run_import, image_name, label_files, unlabelled
):
    write_file(exports.write_flat_yolo(source, EXAMPLES) / "train" / image_name, make_texture(10))
    for name, text in label_files.items():
        write_file(source / "train" / name, text)
    result = run_import(source, unlabelled=unlabelled)
    assert sorted(result.images) == [example.stem for example in EXAMPLES]
    assert f"{image_name}: these rows seem to belong in" in result.format_diagnostics("left_out")
