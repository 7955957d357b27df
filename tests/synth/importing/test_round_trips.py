"""Labels survive an import unchanged in every format."""

import os
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from synth.datasets.masks import decode_mask
from synth.datasets.verification import verify
from synth.importing.load import load_labelled, load_source
from tests.synth.importing import exports
from tests.synth.importing.exports import (
    WRITERS,
    list_objects,
    make_random_images,
    read_directory_tree,
    write_file,
    zip_directory,
)

THREE_SPLITS = ("train", "train", "val", "test")
for_every_format = pytest.mark.parametrize(
    "write_export", WRITERS, ids=lambda write_export: write_export.__name__
)


def summarise_labels(dataset):
    return {image.path.stem: (image.split, list_objects(image)) for image in dataset.images}


@for_every_format
@pytest.mark.parametrize("seed", range(4))
def test_boxes_classes_and_splits_survive_every_format(source, write_export, seed):
    examples = make_random_images(8, seed, THREE_SPLITS)
    write_export(source, examples)
    dataset = load_labelled(zip_directory(source) if seed % 2 else source, unlabelled="background")
    assert summarise_labels(dataset) == {
        example.stem: (example.split, example.objects) for example in examples
    }
    assert {category.name for category in dataset.categories} == {"goose", "duck"}


@for_every_format
def test_valid_export_imports_without_repairs_or_source_changes(source, run_import, write_export):
    examples = make_random_images(8, 9, THREE_SPLITS)
    before = read_directory_tree(write_export(source, examples))
    result = run_import(source)
    load_labelled(source)
    assert read_directory_tree(source) == before
    assert result.record["formats"] == [WRITERS[write_export]]
    assert result.record["left_out"] == result.record["repaired"] == result.record["assumed"] == []
    assert verify(result.out).ok
    assert summarise_labels(result.dataset) == {
        example.stem: (example.split, example.objects) for example in examples
    }
    test_split = COCO(result.out / "annotations/instances_test.json")
    assert len(test_split.anns) == sum(
        len(example.objects) for example in examples if example.split == "test"
    )


@pytest.mark.parametrize("write_export", [exports.write_coco, exports.write_voc])
def test_written_yolo_labels_round_trip(source, run_import, write_export):
    result = run_import(write_export(source, make_random_images(8, 3)))
    shutil.rmtree(result.out / "annotations")
    (result.out / "manifest.json").unlink()
    reloaded = {image.path.stem: image for image in load_labelled(result.out).images}
    assert reloaded.keys() == result.images.keys()
    for stem, image in result.images.items():
        assert reloaded[stem].split == image.split
        for read, written in zip(reloaded[stem].annotations, image.annotations, strict=True):
            assert read.category == written.category
            assert read.bbox == pytest.approx(written.bbox, abs=0.05)


@pytest.mark.parametrize(
    ("write_export", "task"), [(exports.write_voc, "detect"), (exports.write_coco, "segment")]
)
def test_ultralytics_loads_an_import_without_rewriting_files(source, run_import, write_export, task):
    import_module("trainers.adapters.yolo")  # keeps Ultralytics offline, with settings of its own
    from ultralytics.data import YOLODataset

    examples = [
        replace(example, name=f"{example.stem}.jpg") for example in make_random_images(8, 5, THREE_SPLITS)
    ]
    motion_photo = next(write_export(source, examples).rglob("p0.jpg"))
    motion_photo.write_bytes(motion_photo.read_bytes() + b"a phone's video")
    out = run_import(source).out
    dataset = YOLODataset(
        str(out / "images/train"), data={"names": {0: "a", 1: "b"}, "channels": 3}, task=task
    )
    assert {Path(entry["im_file"]).name: len(entry["cls"]) for entry in dataset.labels} == {
        example.name: len(example.objects) for example in examples if example.split == "train"
    }
    assert any(entry["segments"] for entry in dataset.labels) == (task == "segment")
    assert verify(out).ok


def compute_run_lengths(flat):
    return np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), len(flat)]).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_masks_with_holes_and_islands_survive_both_rles_and_cvat(tmp_path, seed):
    rng = np.random.default_rng(seed)
    example, mask = exports.make_goose_image(), np.zeros((60, 80), bool)
    left, top = rng.choice([0, 17, 50]), rng.choice([0, 9, 40])
    mask[top : top + 20, left : left + 30] = patch = rng.random((20, 30)) < 0.6
    for name, counts in {
        "uncompressed": compute_run_lengths(mask.ravel("F")),
        "compressed": coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode(),
    }.items():
        document = exports.make_coco_document([example])
        document["annotations"][0] |= {"bbox": [], "segmentation": {"size": [60, 80], "counts": counts}}
        write_file(tmp_path / name / "labels.json", document)
    rle = ", ".join(map(str, compute_run_lengths(patch.ravel())))
    shape = f'<mask label="goose" rle="{rle}" left="{left}" top="{top}" width="30" height="20"/>'
    write_file(
        tmp_path / "cvat/a.xml",
        exports.format_cvat_xml(f'<image name="a.png" width="80" height="60">{shape}</image>'),
    )
    for name in ("uncompressed", "compressed", "cvat"):
        write_file(tmp_path / name / "a.png", example.pixels)
        [goose] = load_labelled(tmp_path / name).images[0].annotations
        assert np.array_equal(decode_mask(goose.segmentation), mask)
        assert (goose.bbox, goose.area) == ((left, top, 30, 20), mask.sum())


def test_rendered_dataset_loads_and_imports_unchanged(rendered, run_import):
    loaded = load_source(rendered)
    assert loaded.source_splits == {"train", "val", "test"}
    assert all(image.camera for image in loaded.dataset.images)
    assert summarise_labels(run_import(rendered).dataset) == summarise_labels(loaded.dataset)


@pytest.mark.parametrize(
    ("name", "images", "objects"),
    [
        ("formats/labelme", 3, 12),
        ("formats/roboflow_yolo", 10, 11),
        ("formats/voc", 4, 7),
        ("real/broilers", 13, 1996),
        ("real/holsteins", 145, 243),
        ("real/cow_masks", 114, 223),
        ("real/geese", 527, 1169),
    ],
)
def test_real_exports_match_their_published_counts(name, images, objects):
    if not (directory := os.environ.get("HERDSYNTH_REAL_EXPORTS")):
        pytest.skip("set HERDSYNTH_REAL_EXPORTS to the directory of these exports, which are not bundled")
    loaded = load_source(Path(directory, name))
    all_images = loaded.dataset.images + loaded.gap_frames.images
    assert (len(all_images), sum(len(list_objects(image)) for image in all_images)) == (images, objects)
