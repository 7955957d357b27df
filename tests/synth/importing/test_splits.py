"""Splits without leakage, and the quality flags."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.metrics import structural_similarity

from synth.importing.load import load_labelled, load_source
from synth.importing.quality_filters import compute_ssim_map
from tests.synth.importing import exports
from tests.synth.importing.exports import (
    ExampleImage,
    make_goose_image,
    make_random_images,
    make_texture,
    write_file,
    zip_directory,
)


def get_splits(dataset):
    return {image.path.stem: image.split for image in dataset.images}


def make_near_duplicate(example, name, split="train", gain=0.93):
    """Return a slightly darker copy, to be saved as a JPEG."""
    return replace(example, name=name, pixels=(example.pixels * gain).astype(np.uint8), split=split)


def make_fixed_camera_frames(count, name, size=(80, 60)):
    """Return frames with one background and three geese at random positions."""
    rng, frames = np.random.default_rng(0), []
    for index in range(count):
        pixels, objects = make_texture(5, size), []
        for left, top in rng.integers(0, np.subtract(size, 10), (3, 2)).tolist():
            pixels[top : top + 8, left : left + 8] = 220
            objects.append(("goose", (left, top, 8, 8)))
        frames.append(ExampleImage(name.format(index), pixels, objects))
    return frames


@pytest.mark.parametrize("subset", ["train", "val", "test"])
def test_single_subset_is_split_again(source, subset):
    loaded = load_source(exports.write_ultralytics(source, make_random_images(20, splits=[subset])))
    assert not loaded.source_splits
    assert Counter(get_splits(loaded.dataset).values()) == {"train": 12, "val": 4, "test": 4}


@pytest.mark.parametrize(("source_split", "missing_split"), [("test", "val"), ("val", "test")])
def test_missing_split_is_taken_only_from_train(source, source_split, missing_split):
    examples = make_random_images(20, splits=["train", source_split])
    splits = get_splits(load_labelled(exports.write_coco(source, examples)))
    assert Counter((example.split, splits[example.stem]) for example in examples) == {
        (source_split, source_split): 10,
        ("train", "train"): 8,
        ("train", missing_split): 2,
    }


def test_val_that_points_to_the_train_directory_is_ignored(source):
    exports.write_ultralytics(source, make_random_images(10))
    write_file(source / "data.yaml", "train: images/train\nval: images/train\nnames: [goose, duck]\n")
    assert Counter(get_splits(load_labelled(source)).values()) == {"train": 6, "val": 2, "test": 2}


def test_images_outside_the_source_splits_go_to_train_and_are_reported(source, run_import):
    result = run_import(exports.write_labelme(source, make_random_images(6, splits=["extra", "val", "test"])))
    assert result.images["p0"].split == "train"
    assert "p0.png | images in none of the source's splits" in result.format_diagnostics("assumed")


def test_splits_are_independent_of_format_archiving_and_options(tmp_path, run_import):
    examples = make_random_images(25, 4)
    source = exports.write_voc(tmp_path / "voc", examples)
    result = run_import(source, classes=["duck="])
    sources = (
        source,
        zip_directory(source),
        result.out,
        zip_directory(result.out),
        exports.write_coco(tmp_path / "coco", examples),
    )
    for variant in sources:
        assert get_splits(load_labelled(variant)) == get_splits(result.dataset)


@pytest.mark.parametrize("seed", range(3))
def test_near_duplicates_stay_together(source, seed):
    originals = make_random_images(15, seed)
    copies = [
        make_near_duplicate(example, f"{example.stem}_{letter}.jpg", gain=1 - 0.02 * index)
        for example in originals
        for index, letter in enumerate("abcdefghij" if example is originals[0] else "a")
    ]
    splits = get_splits(load_labelled(exports.write_voc(source, originals + copies)))
    assert set(splits.values()) == {"train", "val", "test"}
    assert all(splits[copy.stem] == splits[copy.stem[:-2]] for copy in copies)


def test_slightly_shifted_image_is_a_near_duplicate(source, run_import):
    views = [cv2.resize(make_texture(seed), (320, 240)) for seed in range(6)]
    examples = [
        ExampleImage(
            f"{index}{name}.jpg", np.ascontiguousarray(view[shift : shift + 230, shift : shift + 310])
        )
        for index, view in enumerate(views)
        for name, shift in (("_first", 0), ("_second", 6))
    ]
    for example in examples:  # the boxes differ, so only the pixels can show a match
        example.objects.append(("goose", (20, 20, 40 if "first" in example.name else 90, 60)))
    result = run_import(exports.write_voc(source, examples))
    assert len(result.record["flags"]["duplicate"]) == 6


def test_roboflow_augmented_copies_stay_together(source):
    examples = [
        ExampleImage(f"{example.stem}_png.rf.{index}abc.png", pixels)
        for example in make_random_images(10)
        for index, pixels in enumerate((example.pixels, example.pixels[::-1], example.pixels[:, ::-1]))
    ]
    splits = get_splits(load_labelled(exports.write_roboflow_yolo(source, examples)))
    assert set(splits.values()) == {"train", "val", "test"}
    assert len({(stem.partition("_")[0], split) for stem, split in splits.items()}) == 10


@pytest.mark.parametrize("name", ["frame{}.png", "pen_{:04d}.png", "2024-01-12_04-{:02d}-00.png"])
def test_frame_sequence_is_split_by_time_with_gaps(source, name):
    frames = make_fixed_camera_frames(50, name)
    splits = get_splits(load_labelled(exports.write_voc(source, frames)))
    expected = ["train"] * 28 + [None] * 2 + ["val"] * 9 + [None] * 2 + ["test"] * 9
    assert [splits.get(example.stem) for example in frames] == expected


def test_held_out_frames_that_duplicate_train_are_excluded(source):
    frames = make_fixed_camera_frames(30, "frame{}.png")
    frames[12:28] = [make_near_duplicate(frames[11], f"frame{index}.jpg") for index in range(12, 28)]
    loaded = load_source(exports.write_voc(source, frames))
    held_out = {stem: split for stem, split in get_splits(loaded.dataset).items() if split != "train"}
    assert held_out == {"frame28": "test", "frame29": "test"}
    assert "There are no val images." in loaded.warnings


def test_unrelated_numbered_images_have_no_gaps(source):
    examples = [make_goose_image(f"{index:04d}.png", index) for index in range(30)]
    assert len(load_labelled(exports.write_voc(source, examples)).images) == 30


def test_interleaved_source_splits_are_kept_with_a_warning(source):
    frames = [
        replace(example, split=("train", "val", "test")[index % 3])
        for index, example in enumerate(make_fixed_camera_frames(21, "frame{}.png"))
    ]
    loaded = load_source(exports.write_voc(source, frames))
    assert get_splits(loaded.dataset) == {example.stem: example.split for example in frames}
    assert any("alternate between the source's splits" in warning for warning in loaded.warnings)


@pytest.mark.parametrize(("test_count", "expects_warning"), [(19, True), (20, False)])
def test_fewer_than_twenty_test_images_give_a_warning(source, test_count, expects_warning):
    examples = make_random_images(test_count + 2, splits=["train", "val", *["test"] * test_count])
    warnings = load_source(exports.write_voc(source, examples)).warnings
    assert ("means little" in " ".join(warnings)) == expects_warning


def make_low_quality_images():
    sharp = make_texture(100, (200, 150))
    flat = np.full((60, 80, 3), (90, 120, 60), np.uint8)
    return {
        "dark": make_texture(101) // 5,
        "bright": 255 - make_texture(102) // 6,
        "blurry": cv2.GaussianBlur(sharp, (0, 0), 3)[:90, :120],
        "low-information": flat,
        "odd-size": make_texture(104, (400, 300)),
        "odd-shape": make_texture(105, (160, 30)),
        "greyscale": make_texture(106)[..., [0, 0, 0]],
    }


def test_low_quality_images_are_flagged_and_dropped_only_on_request(source, run_import):
    good = make_random_images(12)
    bad = [ExampleImage(f"{name}.png", pixels) for name, pixels in make_low_quality_images().items()]
    exports.write_voc(source, [*good, *bad, make_near_duplicate(good[0], "repeat.jpg")])
    result = run_import(source)
    files = {
        name: [entry["file"][16:] for entry in entries] for name, entries in result.record["flags"].items()
    }
    assert files == {"duplicate": ["repeat.jpg"]} | {example.stem: [example.name] for example in bad}
    html = (result.out / "report.html").read_text("utf-8")
    assert all(f"Flagged {name}" in html for name in files)
    assert len(result.images) == 20

    filtered = run_import(source, drop=["Dark,grayscale"])
    assert result.images.keys() - filtered.images.keys() == {"dark", "greyscale"}
    assert get_splits(filtered.dataset).items() <= get_splits(result.dataset).items()
    assert run_import(source, drop="all").images.keys() == {example.stem for example in good}


@pytest.mark.parametrize("size", [(80, 60), (640, 480)], ids=["near", "far"])
def test_same_background_with_moved_animals_is_not_a_duplicate(source, run_import, size):
    frames = make_fixed_camera_frames(8, "frame{}.jpg", size)
    exports.write_voc(source, [*frames, make_near_duplicate(frames[0], "repeat.jpg")])
    flags = run_import(source).record["flags"]
    assert [entry["detail"] for entry in flags["duplicate"]] == ["duplicates frame0.jpg"]


@pytest.mark.parametrize("seed", range(3))
def test_ssim_matches_scikit_image(seed):
    first = make_texture(seed)[..., 0]
    second = first // 2 + make_texture(seed + 9)[..., 0] // 3
    expected = structural_similarity(first, second, use_sample_covariance=False)
    assert compute_ssim_map(first, second).mean() == pytest.approx(expected, abs=1e-4)
