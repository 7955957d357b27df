"""EXIF orientation, colour modes, ignore regions, backgrounds and class mapping."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from synth.datasets.masks import decode_mask
from synth.datasets.pictures import PADDING_GREY, read_image_size, read_picture
from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.synth.importing import exports
from tests.synth.importing.exports import (
    ExampleImage,
    list_objects,
    make_goose_image,
    make_random_images,
    write_file,
)


def find_white_box(pixels):
    rows, columns = np.nonzero(pixels.min(axis=2) > 128)
    return int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1


def save_with_orientation(path, orientation):
    """Store a white goose on black, and return the pixels before and after EXIF orientation."""
    stored, exif = np.zeros((60, 80, 3), np.uint8), Image.Exif()
    stored[8:24, 8:40] = 255
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stored).save(path, exif=exif, **{".jpg": {"quality": 95}}.get(path.suffix, {}))
    displayed = Image.fromarray(stored)
    displayed.getexif()[ExifTags.Base.Orientation] = orientation
    return stored, np.asarray(ImageOps.exif_transpose(displayed))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_read_picture_applies_exif_orientation(tmp_path, orientation, suffix):
    _, displayed = save_with_orientation(path := tmp_path / f"a{suffix}", orientation)
    assert read_image_size(path) == displayed.shape[1::-1]
    assert find_white_box(read_picture(path)) == find_white_box(displayed)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("tool_applies_exif", [True, False])
def test_labels_align_whether_or_not_the_tool_applied_exif(source, orientation, tool_applies_exif):
    examples = []
    for name, image_orientation in {
        "a.jpg": orientation,
        "b.jpg": 6,
    }.items():  # b reveals the tool's behaviour
        tool_pixels = save_with_orientation(source / name, image_orientation)[tool_applies_exif]
        examples.append(ExampleImage(name, tool_pixels, [("goose", find_white_box(tool_pixels))]))
    document = exports.make_coco_document(examples, polygons=True)
    write_file(source / "labels.json", document)
    for image in load_labelled(source).images:
        pixels, [goose] = read_picture(image.path), image.annotations
        assert goose.bbox == find_white_box(pixels)
        assert np.array_equal(decode_mask(goose.segmentation), pixels.min(axis=2) > 128)


def test_import_applies_exif_orientation(source, run_import):
    _, displayed = save_with_orientation(source / "a.jpg", 6)
    write_file(
        source / "a.txt",
        exports.format_yolo_rows(ExampleImage("a.jpg", displayed, [("goose", find_white_box(displayed))])),
    )
    image = run_import(source).images["a"]
    with Image.open(image.path) as stored:
        assert ExifTags.Base.Orientation not in stored.getexif()
        assert find_white_box(np.asarray(stored)) == pytest.approx(image.annotations[0].bbox, abs=0.01)


@pytest.mark.parametrize(
    ("name", "mode", "stored", "colour"),
    [
        ("a.png", "L", 90, (90, 90, 90)),
        ("a.png", "I;16", 32896, (128, 128, 128)),
        ("a.tif", "I;16", 2056, (128, 128, 128)),
        ("a.png", "RGBA", (200, 10, 10, 0), (PADDING_GREY,) * 3),
        ("a.png", "LA", (90, 255), (90, 90, 90)),
        ("a.png", "P", (200, 10, 10), (200, 10, 10)),
        ("a.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("a.bmp", "RGB", (1, 2, 3), (1, 2, 3)),
    ],
)
def test_every_mode_is_stored_as_8_bit_rgb(source, run_import, name, mode, stored, colour):
    write_file(source / "a.txt", "0 0.5 0.5 0.5 0.5")
    Image.new(mode, (80, 60), stored).save(source / name)
    with Image.open(run_import(source).images["a"].path) as image:
        assert image.mode == "RGB"
        assert image.getpixel((5, 5)) == pytest.approx(colour, abs=2)


def test_labels_are_scaled_to_a_resized_image(source, run_import):
    exports.write_labelme(source, [make_goose_image()])
    write_file(source / "train/a.png", exports.make_texture(0, (40, 30)))
    result = run_import(source)
    assert list_objects(result.images["a"]) == [("goose", (5, 10, 15, 8))]
    assert "labelled at 80 x 60" in result.format_diagnostics("repaired")


def test_invalid_boxes_are_repaired_and_reported(source, run_import):
    boxes = [(70, 50, 20, 20), (40, 36, -30, -16), (5, 5, 0, 9)]
    result = run_import(
        exports.write_roboflow_coco(
            source, [ExampleImage("a.png", exports.make_texture(0), [("goose", box) for box in boxes])]
        )
    )
    assert list_objects(result.images["a"]) == [("goose", (10, 20, 30, 16)), ("goose", (70, 50, 10, 10))]
    assert "id 0 | boxes clipped" in result.format_diagnostics("repaired")
    assert "id 1 | boxes with swapped corners" in result.format_diagnostics("repaired")
    assert "id 2 | objects marked without an area" in result.format_diagnostics("repaired")


@pytest.mark.parametrize(
    ("name", "classes"), [("__ignore__", None), ("Crowd", None), ("heap", "heap=ignore")]
)
def test_ignore_regions_are_filled_except_in_the_test_split(source, run_import, name, classes):
    examples = [
        make_goose_image(f"{split}.png", seed, split) for seed, split in enumerate(("train", "val", "test"))
    ]
    for example in examples:
        example.objects.append((name, (30, 10, 40, 40)))
    result = run_import(exports.write_labelme(source, examples), classes=classes)
    assert [category.name for category in result.dataset.categories] == ["goose"]
    for example in examples:
        expected = example.pixels.copy()
        if example.split != "test":  # evaluation excludes the region, so test images are unchanged
            expected[10:50, 30:70] = PADDING_GREY
            expected[20:36, 10:40] = example.pixels[20:36, 10:40]
        assert np.array_equal(read_picture(result.images[example.stem].path), expected)
        assert [annotation.iscrowd for annotation in result.images[example.stem].annotations] == [False, True]
        assert len((result.out / f"labels/{example.split}/{example.stem}.txt").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("write_export", "unlabelled", "is_imported"),
    [
        (exports.write_flat_yolo, "auto", False),
        (exports.write_flat_yolo, "background", True),
        (exports.write_flat_yolo, "skip", False),
        (exports.write_labelme, "auto", False),
        (exports.write_labelme, "background", True),
    ],
)
def test_unlabelled_policy_decides_on_images_without_a_label_file(
    source, run_import, write_export, unlabelled, is_imported
):
    write_file(write_export(source, make_random_images(3)) / "train/empty.png", exports.make_texture(77))
    result = run_import(source, unlabelled=unlabelled)
    assert "empty.png | images with no labels" in result.format_diagnostics(
        "assumed" if is_imported else "left_out"
    )
    assert [path.read_text() for path in result.out.glob("labels/*/empty.txt")] == [""] * is_imported


def test_mostly_unlabelled_directory_has_no_implicit_backgrounds(source, run_import):
    exports.write_flat_yolo(source, [make_goose_image()])
    for seed in (1, 2, 3):
        write_file(source / f"train/later{seed}.png", exports.make_texture(seed))
    assert list(run_import(source).images) == ["a"]


def test_images_option_can_supply_backgrounds(source, tmp_path, run_import):
    labels = write_file(source / "labels.json", exports.make_coco_document([make_goose_image()]))
    for seed, name in enumerate(("a.png", "empty.png")):
        write_file(tmp_path / "photos" / name, exports.make_texture(seed))
    assert run_import(labels, images=tmp_path / "photos", unlabelled="background").record["backgrounds"] == 1


@pytest.mark.parametrize(
    ("classes", "counts"),
    [
        (None, {"duck": 1, "goose": 3}),
        (["GOOSE=landes"], {"duck": 1, "landes": 3}),
        (["goose=bird,duck=bird"], {"bird": 4}),
        (["duck=Goose"], {"Goose": 4}),
        ({"duck": None}, {"goose": 3}),
        (["goose=duck", "duck=goose"], {"goose": 1, "duck": 3}),
    ],
)
def test_class_mapping_renames_merges_and_drops_case_insensitively(source, run_import, classes, counts):
    objects = [
        (name, (10 * index, 5, 8, 8)) for index, name in enumerate(("goose", "goose", "Goose ", "duck"))
    ]
    exports.write_labelme(source, [ExampleImage("a.png", exports.make_texture(0), objects)])
    assert run_import(source, classes=classes).record["classes"] == counts


def test_unknown_class_error_lists_the_existing_classes(source):
    with pytest.raises(InputError, match=r"names geese, but the classes here are: goose, duck"):
        load_labelled(exports.write_coco(source, make_random_images(2)), classes=["geese=bird"])
