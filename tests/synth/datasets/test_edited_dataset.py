"""`open_dataset` on a dataset whose files a user edited."""

import codecs
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from synth.datasets.annotations import Annotation
from synth.datasets.folder import open_dataset, write_dataset
from synth.datasets.masks import decode_mask
from synth.errors import InputError
from tests.dataset_edits import (
    COCO,
    IMAGE,
    LABELS,
    NEW_ROW,
    add_image,
    delete_frame,
    delete_rows,
    edit_coco,
    move_frame,
    read_classes,
    read_images,
    replace_text,
)

FIRST, ALL_CLASSES = "train/000000", ["goose", "duck", "hen"]


@pytest.fixture
def root(generator):
    generator.generate_dataset(7)
    return generator.root


@pytest.mark.parametrize("task", ["detect", "segment", "pose"])
def test_unedited_rows_keep_their_masks_and_attributes(generator, task):
    generator.generate_dataset(3, labels={"yolo": task})
    expected, path = read_images(generator.root), generator.root / LABELS
    goose, _, hen = expected[FIRST].annotations
    goose_row, _, hen_row = path.read_text().splitlines()
    path.write_bytes(codecs.BOM_UTF8 + f"{hen_row}\r\n\r\n1{goose_row[1:]}".encode())
    expected[FIRST] = replace(expected[FIRST], annotations=(hen, replace(goose, category="duck")), scene={})
    images = read_images(generator.root)
    assert images.pop(FIRST).annotations == expected.pop(FIRST).annotations
    assert images == expected


def test_added_and_moved_boxes_have_no_mask_and_rounded_ones_keep_it(root):
    (root / LABELS).write_text(f"0 0.1 0.15 0.125 0.125\n2 0.6 0.3 0.125 0.125\n{NEW_ROW}")
    rounded, moved, added = read_images(root)[FIRST].annotations
    assert rounded.segmentation and rounded.bbox == (2.4, 4.2, 8, 6)
    assert (moved.bbox, moved.segmentation) == ((34.4, 11.4, 8, 6), None)
    assert (added.category, added.bbox, added.segmentation) == ("duck", (24, 30, 16, 12), None)


def test_added_polygon_becomes_a_mask(generator):
    generator.generate_dataset(1, labels={"yolo": "segment"})
    (generator.root / LABELS).write_text("2 0.25 0.25 0.5 0.25 0.5 0.5 0.25 0.5\n")
    [hen] = read_images(generator.root)[FIRST].annotations
    assert (hen.bbox, decode_mask(hen.segmentation).sum()) == ((16, 12, 16, 12), 192)


def test_edited_keypoint_is_read(generator):
    generator.generate_dataset(1, labels={"yolo": "pose"})
    replace_text(generator.root / LABELS, " 0 0 0\n", " 0.5 0.5 1\n")
    goose = read_images(generator.root)[FIRST].annotations[0]
    assert goose.segmentation and goose.keypoints == ((3.5, 5.5, 2), (32, 24, 1))


def test_emptied_file_is_a_background_but_a_deleted_or_zero_filled_one_is_not(root):
    (root / LABELS).write_text("")
    (root / "labels/val/000001.txt").unlink()
    (root / "labels/val/000004.txt").write_bytes(bytes(100))
    classes = read_classes(root)
    assert (classes[FIRST], classes["val/000001"], classes["val/000004"]) == ([], ALL_CLASSES, ALL_CLASSES)


@pytest.mark.parametrize(
    "row",
    ["3 .5 .5 .1 .1", "0 .5 .5 .1", "0 32 24 8 6", "goose .5 .5 .1 .1", "0 .5 .5 0 .1", "0 .5 .5 .1 .1 .9 1"],
)
def test_invalid_row_is_rejected_with_its_line(root, row):
    (root / LABELS).write_text(f"{NEW_ROW}{row}\n")
    with pytest.raises(InputError, match=r"000000\.txt:2: "):
        open_dataset(root)


def test_added_image_is_read_only_if_it_has_a_label_file(root, caplog):
    add_image(root, "train/barn/photo.png")
    add_image(root, "val/empty.JPG", rows="")
    add_image(root, "val/unlabelled.jpg", rows=None)
    images = read_images(root)
    assert [label.bbox for label in images["train/photo"].annotations] == [(48, 60, 32, 24)]
    assert images["val/empty"].annotations == () and "val/unlabelled" not in images
    assert "without a label file: images/val/unlabelled.jpg" in caplog.text
    assert len(open_dataset(root, ["val"]).images) == 3


def test_deleted_moved_and_renamed_images(root):
    before = read_images(root)
    (root / IMAGE).unlink()
    delete_frame(root, "train/000003")
    move_frame(root, "train/000006", "test/000006")
    move_frame(root, "val/000001", "val/renamed")
    (root / "images/val/000004.jpg").rename(root / "images/train/000004.jpg")  # without its label file
    sources = {"test/000006": "train/000006", "val/renamed": "val/000001", "train/000004": "val/000004"}
    sources |= {name: name for name in ("test/000002", "test/000005")}
    images = read_images(root)
    assert {name: image.annotations for name, image in images.items()} == {
        name: before[source].annotations for name, source in sources.items()
    }
    assert all(image.path.is_file() for image in images.values())


def test_resized_image_has_scaled_labels_and_rotated_or_cropped_one_is_rejected(root):
    Image.effect_noise((128, 96), 40).save(root / IMAGE)
    goose = read_images(root)[FIRST].annotations[0]
    assert (goose.bbox, decode_mask(goose.segmentation).sum()) == ((4, 8, 16, 12), 192)
    for size in ((48, 64), (50, 48)):
        Image.effect_noise(size, 40).save(root / IMAGE)
        with pytest.raises(InputError, match="was rotated, cropped or stretched"):
            open_dataset(root)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("[gander, duck, hen, no]", ["gander", "duck", "hen"]),
        ("[duck, goose, hen]", ["duck", "goose", "hen"]),
        ("{0: bird, 1: bird, 2: hen}", ["bird", "bird", "hen"]),
    ],
)
def test_class_names_follow_data_yaml(root, names, expected):
    (root / "data.yaml").write_text(
        f"path: /old\ntrain: /old/images/train\nval: ./images/val/\nnames: {names}"
    )
    assert read_classes(root)[FIRST] == expected
    category_names = [category.name for category in open_dataset(root).categories]
    assert category_names == [*dict.fromkeys(expected), *["no"] * ("no" in names)]


def test_class_removed_from_data_yaml_must_have_no_rows(root):
    replace_text(root / "data.yaml", '  2: "hen"\n', "")
    with pytest.raises(InputError, match=r"000000\.txt has class 2 .*data\.yaml no longer names"):
        open_dataset(root)
    for path in root.glob("labels/*/*"):
        delete_rows(path, 2)
    assert [category.name for category in open_dataset(root).categories] == ["goose", "duck"]


def test_subsets_follow_data_yaml(root):
    add_image(root.parent / "barn", "photo.png")
    (root / "held_out.txt").write_text("./images/test/000002.jpg\n")
    subsets = "train: [images/train, images/val, ../barn/images]\nval: held_out.txt\n"
    (root / "data.yaml").write_text(f"{subsets}names: [goose, duck, hen]\n")
    train_stems = "000000", "000003", "000006", "000001", "000004", "photo"
    assert set(read_images(root)) == {*(f"train/{stem}" for stem in train_stems), "val/000002"}


def test_coco_edits_are_combined_with_yolo_edits_of_other_images(root):
    def edit(document):
        del document["annotations"][0]
        polygon = [8, 8, 18, 8, 18, 18, 8, 18]
        document["annotations"].append({"image_id": 3, "category_id": 9, "segmentation": [polygon]})
        document["categories"][2]["name"] = "chicken"
        document["categories"].append({"id": 9, "name": "fox"})

    edit_coco(root / COCO, edit)
    delete_rows(root / "labels/train/000006.txt", 1)
    classes = read_classes(root)
    assert (classes[FIRST], classes["train/000006"]) == (["duck", "chicken"], ["goose", "chicken"])
    assert classes["val/000001"] == ["goose", "duck", "chicken"]
    [fox] = read_images(root)["train/000003"].annotations
    assert (fox.category, fox.bbox, fox.area) == ("fox", (8, 8, 10, 10), 100)
    assert [category.name for category in open_dataset(root).categories] == [
        "goose",
        "duck",
        "chicken",
        "fox",
    ]


def test_coco_entries_delete_move_and_add_images(root):
    add_image(root, "val/photo.png", rows=None)
    edit_coco(root / COCO, lambda document: document.update(images=document["images"][2:]))
    entries = [
        {"id": 3, "file_name": "000003.jpg", "width": 64, "height": 48},
        {"id": 99, "file_name": "photo.png", "width": 128, "height": 96},
    ]
    edit_coco(root / "annotations/instances_val.json", lambda document: document["images"].extend(entries))
    names = {name for name in read_images(root) if not name.startswith("test")}
    assert names == {"train/000006", "val/000001", "val/000004", "val/000003", "val/photo"}


def test_conflicting_yolo_and_coco_edits_name_both_files(root):
    edit_coco(root / COCO, lambda document: document["annotations"].pop(0))
    (root / LABELS).write_bytes((root / LABELS).read_bytes().replace(b"\n", b"\r\n"))
    assert read_classes(root)[FIRST] == ["duck", "hen"]
    delete_rows(root / LABELS, 0)
    assert read_classes(root)[FIRST] == ["duck", "hen"]
    delete_rows(root / LABELS, 1)
    with pytest.raises(InputError, match=r"000000\.txt and .*instances_train\.json were both edited"):
        open_dataset(root)
    (root / COCO).unlink()
    assert read_classes(root)[FIRST] == ["hen"]


def test_conflicting_class_names_name_both_files(root):
    replace_text(root / COCO, '"goose"', '"gander"')
    replace_text(root / "data.yaml", '"goose"', '"bird"')
    with pytest.raises(
        InputError, match=r"data\.yaml renames goose to bird, but .*train\.json renames it to"
    ):
        open_dataset(root)


def test_edited_import_keeps_its_ignore_regions(root, tmp_path):
    dataset, imported = open_dataset(root, ["train"]), tmp_path / "imported"
    region = Annotation("goose", (40, 30, 9, 9), 81, iscrowd=True)
    shutil.copytree(root / "images/train", imported / "images/train")
    images = [replace(image, annotations=(*image.annotations, region)) for image in dataset.images]
    write_dataset(imported, dataset.categories, images)
    (imported / LABELS).write_text("")
    assert read_images(imported)[FIRST].annotations == (region,)


@pytest.mark.parametrize(
    ("suffix", "content"), [(".txt", NEW_ROW), (".xml", "<annotation/>"), (".json", '{"shapes": []}')]
)
def test_labels_beside_an_image_are_rejected_until_they_are_exported(root, suffix, content):
    (root / IMAGE).with_suffix(suffix).write_text(content)
    with pytest.raises(InputError, match=f"beside its images: images/train/000000{suffix}.* labels/train"):
        open_dataset(root)
    (root / LABELS).write_text(NEW_ROW)
    assert read_classes(root)[FIRST] == ["duck"]


def test_labels_beside_an_added_image_are_rejected(root):
    add_image(root, rows=None)
    (root / "images/train/photo.txt").write_text(NEW_ROW)
    with pytest.raises(InputError, match="beside its images"):
        open_dataset(root)


def test_copied_labels_and_other_files_beside_images_are_accepted(root):
    shutil.copy(root / LABELS, root / "images/train")
    (root / "images/train/notes.txt").write_text("Camera 2")
    (root / IMAGE).with_suffix(".json").write_text('{"exposure_ms": 4}')
    assert read_classes(root)[FIRST] == ALL_CLASSES


def test_class_list_beside_edited_rows_must_agree_with_data_yaml(root):
    (root / LABELS).write_text(NEW_ROW)
    (root / "labels/train/classes.txt").write_text("duck\ngoose\n")
    with pytest.raises(InputError, match=r"Class 0 is duck in .*classes.txt, but goose in .*data.yaml"):
        open_dataset(root)
    (root / "labels/train/classes.txt").write_text("Goose\r\nduck\r\nhen\r\nunused\r\n")
    replace_text(root / "data.yaml", "duck", "mallard")
    assert read_classes(root)[FIRST] == ["mallard"]
