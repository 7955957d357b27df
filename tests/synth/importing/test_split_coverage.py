"""Duplicates across a source's splits, and the lighting and classes of generated splits."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest

from synth.datasets.annotations import SPLITS, Annotation, Category, LabelledImage
from synth.datasets.folder import write_dataset
from synth.importing.load import load_labelled, load_source
from tests.synth.importing import exports
from tests.synth.importing.exports import make_goose_image, make_random_images, write_file
from tests.synth.importing.test_splits import get_splits, make_fixed_camera_frames, make_near_duplicate

NIGHT_TRANSFORMS = {"dark": lambda pixels: pixels // 4, "infrared": lambda pixels: pixels[..., [1, 1, 1]]}


def mirror_example(example):
    objects = [(name, (example.size[0] - x - w, y, w, h)) for name, (x, y, w, h) in example.objects]
    return replace(example, pixels=example.pixels[:, ::-1], objects=objects)


def rotate_example(example):
    objects = [(name, (y, example.size[0] - x - w, h, w)) for name, (x, y, w, h) in example.objects]
    return replace(example, pixels=np.rot90(example.pixels), objects=objects)


@pytest.mark.parametrize("transform", [replace, mirror_example, rotate_example])
@pytest.mark.parametrize(("copy_split", "kept_split"), list(combinations(SPLITS, 2)))
def test_duplicate_in_an_earlier_source_split_is_left_out(
    source, run_import, transform, copy_split, kept_split
):
    original = replace(make_goose_image("original.png", 99, kept_split), objects=[("goose", (3, 9, 4, 3))])
    examples = [*make_random_images(9, splits=SPLITS), original]
    exports.write_voc(source, [*examples, make_near_duplicate(transform(original), "copy.jpg", copy_split)])
    expected = {example.stem: example.split for example in examples}
    result, loaded = run_import(source), load_source(source)
    assert get_splits(result.dataset) == get_splits(loaded.dataset) == expected
    assert f"duplicates original.png in {kept_split}" in result.format_diagnostics("left_out")
    assert any("Left out 1 near-duplicates" in warning for warning in loaded.warnings)
    assert "11 images, of which 1 were left out" in (result.out / "report.html").read_text("utf-8")
    assert get_splits(load_labelled(source, split_version=1)) == expected | {"copy": copy_split}


@pytest.mark.parametrize("has_ignore_region", [False, True])
def test_duplicate_in_an_earlier_import_is_left_out(tmp_path, caplog, has_ignore_region):
    annotations = (Annotation("goose", (50, 20, 20, 16), 320),)
    annotations += (Annotation("goose", (0, 0, 40, 60), 2400, iscrowd=True),) * has_ignore_region
    images = []
    for name, seed, split in [("a", 0, "train"), ("copy", 2, "train"), ("b", 1, "val"), ("c", 2, "test")]:
        pixels = exports.make_texture(seed)
        if has_ignore_region and split != "test":
            pixels[:, :40] = 114
        path = write_file(tmp_path / f"images/{split}/{name}.jpg", pixels)
        images.append(LabelledImage(path, 80, 60, annotations, split))
    write_dataset(tmp_path, [Category("goose")], images)
    assert get_splits(load_labelled(tmp_path)) == {"a": "train", "b": "val", "c": "test"}
    assert "duplicates c.jpg in test" in caplog.text


@pytest.mark.parametrize(
    ("splits", "copied_split", "expected"),
    [(["train"], "train", (12, 4, 4)), (["train", "test"], "test", (8, 2, 10))],
)
def test_val_that_is_a_copy_of_another_split_is_generated(source, splits, copied_split, expected):
    examples = make_random_images(20, splits=splits)
    copies = [
        replace(entry, name=f"v{entry.name}", split="val")
        for entry in examples
        if entry.split == copied_split
    ]
    sizes = Counter(get_splits(load_labelled(exports.write_coco(source, examples + copies))).values())
    assert tuple(sizes[split] for split in SPLITS) == expected


def test_roboflow_name_excludes_a_cropped_copy_but_not_an_unrelated_image(source):
    held_out = [make_goose_image(f"{name}_jpg.rf.0.jpg", seed, "test") for seed, name in enumerate("ab")]
    cropped = cv2.resize(held_out[0].pixels[5:-3, 7:-4], (80, 60))
    copy = replace(held_out[0], name="a_jpg.rf.1.jpg", pixels=cropped, split="train")
    others = [make_goose_image("b_jpg.rf.1.jpg", 7), make_goose_image("c_jpg.rf.1.jpg", 8, "val")]
    loaded = load_source(exports.write_roboflow_yolo(source, [*held_out, copy, *others]))
    assert get_splits(loaded.gap_frames).keys() == {"a_jpg.rf.1"}


def assert_splits_are_separated(frames, splits, gap_size):
    ordered = [splits.get(frame.stem) for frame in frames]
    assert all(len(set(ordered[start : start + gap_size + 1]) - {None}) <= 1 for start in range(len(frames)))


@pytest.mark.parametrize("night", NIGHT_TRANSFORMS)
@pytest.mark.parametrize("night_indices", [range(20, 50), range(15), range(38, 50), range(10, 25)])
def test_each_split_of_a_sequence_has_day_and_night(source, night, night_indices):
    frames = make_fixed_camera_frames(50, "frame{}.png")
    for index in night_indices:
        frames[index].pixels = NIGHT_TRANSFORMS[night](frames[index].pixels)
    loaded = load_source(exports.write_voc(source, frames))
    assert "Leak" not in " ".join(loaded.warnings)
    splits = get_splits(loaded.dataset)
    pairs = {(splits.get(frame.stem), index in night_indices) for index, frame in enumerate(frames)}
    assert pairs >= {(split, is_night) for split in SPLITS for is_night in (False, True)}
    assert_splits_are_separated(frames, splits, gap_size=2)


@pytest.mark.parametrize("night", NIGHT_TRANSFORMS)
@pytest.mark.parametrize("seed", range(3))
def test_each_split_of_unrelated_images_has_day_and_night(source, night, seed):
    examples = make_random_images(25, seed)
    for example in examples[:5]:
        example.pixels = NIGHT_TRANSFORMS[night](example.pixels)
    splits = get_splits(load_labelled(exports.write_voc(source, examples)))
    assert {splits[example.stem] for example in examples[:5]} == set(SPLITS)
    assert Counter(splits.values()) == {"train": 15, "val": 5, "test": 5}


@pytest.mark.parametrize("duck_indices", [[49], [29], range(32, 50), range(40, 45)])
def test_class_at_the_end_of_a_sequence_is_in_train(source, duck_indices):
    frames = make_fixed_camera_frames(50, "frame{}.png")
    for index in duck_indices:
        frames[index].objects.append(("duck", (1, 1, 9, 9)))
    splits = get_splits(load_labelled(exports.write_voc(source, frames)))
    assert "train" in {splits.get(frames[index].stem) for index in duck_indices}
    assert set(splits.values()) == set(SPLITS)
    assert_splits_are_separated(frames, splits, gap_size=2)


@pytest.mark.parametrize("duck_index", range(5))
def test_only_image_of_a_class_is_in_train(source, duck_index):
    examples = [make_goose_image(f"{name}.png", seed) for seed, name in enumerate("abcde")]
    examples[duck_index].objects.append(("duck", (1, 1, 9, 9)))
    splits = get_splits(load_labelled(exports.write_voc(source, examples)))
    assert splits[examples[duck_index].stem] == "train"
    assert Counter(splits.values()) == {"train": 3, "val": 1, "test": 1}


def test_import_warns_about_a_class_without_training_boxes(source, run_import):
    examples = [make_goose_image(f"{split}.png", seed, split) for seed, split in enumerate(SPLITS)]
    examples[2].objects.append(("duck", (1, 1, 9, 9)))
    assert (
        "duck occurs only in test" in run_import(exports.write_voc(source, examples)).record["warnings"][-1]
    )


def test_test_image_copied_into_an_imported_train_split_is_left_out(source, run_import):
    examples = [make_goose_image(f"{split}.png", seed, split) for seed, split in enumerate(SPLITS)]
    root = run_import(exports.write_voc(source, examples)).out
    write_file(root / "images/train/copy.jpg", examples[2].pixels)
    write_file(root / "labels/train/copy.txt", exports.format_yolo_rows(examples[2]))
    assert get_splits(load_source(root).gap_frames) == {"copy": None}
    assert run_import(root).images.keys() == set(SPLITS)
