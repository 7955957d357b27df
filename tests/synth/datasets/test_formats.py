"""COCO and YOLO files, and the `labels` rules that determine their content."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ruamel.yaml import YAML

from synth.datasets.annotations import Annotation, Category, LabelledImage
from synth.datasets.coco import open_coco_writer, read_coco
from synth.datasets.folder import open_dataset
from synth.datasets.label_rules import LabelRules
from synth.datasets.masks import compute_mask_area, compute_mask_box, encode_mask
from synth.datasets.yolo import format_data_yaml, format_yolo_labels
from synth.errors import InputError

BIRD = Category("bird", ("bill", "tail"), ((0, 1),), (0, 1))


@pytest.fixture
def random_images(random_masks, tmp_path):
    rng, images = np.random.default_rng(0), []
    for number, mask in enumerate(random_masks(3, 150)):
        height, width = mask.shape
        animals = tuple(
            Annotation(
                "bird",
                compute_mask_box(rle),
                compute_mask_area(rle),
                rle,
                visibility=rng.random(),
                cuboid=tuple(map(tuple, rng.normal(size=(8, 3)).tolist())),
                keypoints=((rng.uniform(0, width), rng.uniform(0, height), 2), (0, 0, 0)),
                attributes={"posture": 'a "quoted" 鹅'},
            )
            for rle in map(encode_mask, filter(np.any, (mask, ~mask)))
        )
        images.append(LabelledImage(tmp_path / f"{number}.jpg", width, height, animals[: number % 3], "val"))
    return tuple(images)


def read_yolo_rows(generator, name="labels/train/000000.txt"):
    return [list(map(float, row.split())) for row in (generator.root / name).read_text().splitlines()]


def test_coco_round_trip_preserves_all_fields(random_images, tmp_path):
    with open_coco_writer(tmp_path / "a.json", [BIRD]) as write_labels:
        for number, image in enumerate(random_images):
            write_labels(image, number, 2 * number + 1)
    dataset = read_coco(tmp_path / "a.json", tmp_path, "val")
    assert dataset.categories == (BIRD,)
    assert dataset.images == random_images


def test_yolo_rows_of_every_task_preserve_the_box(random_images):
    for image in random_images:
        size = np.array([image.width, image.height])
        rows_by_task = (
            format_yolo_labels(image, {"bird": 0}, task).splitlines() for task in ("segment", "pose")
        )
        for animal, *lines in zip(image.annotations, *rows_by_task, strict=True):
            segment, pose = (np.array(line.split()[1:], float) for line in lines)
            polygon, (centre, extent, bill) = segment.reshape(-1, 2) * size, pose[:6].reshape(3, 2) * size
            assert 0 <= segment.min() <= segment.max() <= 1
            assert [*polygon.min(axis=0), *np.ptp(polygon, axis=0)] == pytest.approx(animal.bbox, abs=0.05)
            assert [*(centre - extent / 2), *extent] == pytest.approx(animal.bbox, abs=0.001)
            assert [*bill, *pose[6:]] == pytest.approx([*animal.keypoints[0], 0, 0, 0], abs=0.001)


def test_crowd_region_has_no_yolo_row(tmp_path):
    crowd = Annotation("bird", (0, 0, 5, 5), 25, iscrowd=True)
    assert format_yolo_labels(LabelledImage(tmp_path, 10, 10, (crowd,)), {"bird": 0}, "detect") == ""


def test_data_yaml_quotes_special_class_names():
    names = ["no", "1", "a: b", "# c", 'say "x"', "鹅", "🪿", "x\ndownload: y"]
    text = format_data_yaml([Category(name) for name in names], "detect", {"train": 1})
    assert YAML(typ="safe").load(text) == {
        "train": "images/train",
        "val": "images/train",
        "names": dict(enumerate(names)),
    }


def test_empty_frame_has_a_coco_image_and_an_empty_yolo_file(generator):
    generator.generate_dataset(4)
    coco = json.loads((generator.root / "annotations/instances_train.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == ["000000.jpg", "000003.jpg"]
    assert {annotation["image_id"] for annotation in coco["annotations"]} == {0}
    assert (generator.root / "labels/train/000003.txt").read_bytes() == b""


def test_class_mapping_renames_merges_and_drops_reversibly(generator):
    generator.generate_dataset(3)
    before = generator.read_deterministic_files()

    manifest = generator.generate_dataset(
        3, labels={"classes": {"goose": None, "duck": "bird", "hen": "bird"}}
    )
    assert generator.generated_indices == []
    assert [row[0] for row in read_yolo_rows(generator)] == [0, 0]
    assert YAML(typ="safe").load(generator.root / "data.yaml")["names"] == {0: "bird"}
    image = open_dataset(generator.root).images[0]
    assert [(label.category, label.bbox[0]) for label in image.annotations] == [("bird", 18), ("bird", 34)]
    assert image.scene["count"] == 2
    assert manifest.summary.animals == 6

    generator.generate_dataset(3)
    assert generator.read_deterministic_files() == before


def test_cuboid_box_replaces_the_visible_box(generator):
    generator.generate_dataset(1, labels={"box": "cuboid"})
    assert open_dataset(generator.root).images[0].annotations[0].bbox == (1, 2, 10, 10)
    assert read_yolo_rows(generator)[0] == pytest.approx([0, 6 / 64, 7 / 48, 10 / 64, 10 / 48], abs=1e-6)


def test_box_scale_shrinks_about_the_centre_and_keeps_the_mask(generator):
    goose = replace(generator.make_annotation("goose", 2, 2), bbox=(10, 20, 8, 4))
    assert LabelRules(box_scale=0.75).apply_to_annotations([goose]) == (
        replace(goose, bbox=(11, 20.5, 6, 3)),
    )


def test_enlarged_box_is_clipped_to_the_image(generator):
    geese = [
        replace(generator.make_annotation("goose", 2, 2), bbox=box) for box in ((1, 20, 8, 4), (56, 44, 8, 4))
    ]
    enlarged = LabelRules(box_scale=1.5).apply_to_annotations(geese, (64, 48))
    assert [goose.bbox for goose in enlarged] == [(0, 19, 11, 6), (54, 43, 10, 5)]


@pytest.mark.parametrize(
    ("field", "passing", "failing"),
    [("visibility", 0.15, 0.149), ("area", 16, 15), ("truncation", 0.9, 0.901)],
)
def test_label_thresholds_are_inclusive(generator, field, passing, failing):
    animals = [
        replace(generator.make_annotation("goose", 2, 2), **{field: value}) for value in (passing, failing)
    ]
    assert LabelRules().apply_to_annotations(animals) == (animals[0],)


@pytest.mark.parametrize(
    ("classes", "message"),
    [({"gosse": "bird"}, "gosse is not a class"), (dict.fromkeys(["goose", "duck", "hen"]), "every class")],
)
def test_invalid_class_mapping_is_rejected_before_writing(generator, classes, message):
    with pytest.raises(InputError, match=message):
        generator.generate_dataset(1, labels={"classes": classes})
    assert not generator.root.exists()
