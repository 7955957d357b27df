import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from synth import InputError, import_dataset, merge, render, verify
from synth.datasets.annotations import Annotation
from synth.datasets.folder import open_dataset
from synth.datasets.label_rules import LabelRules
from synth.datasets.manifest import read_manifest
from synth.datasets.masks import compute_mask_area, compute_mask_box, decode_mask, encode_mask
from synth.reports.overlays import iter_overlay_shapes

pytestmark = pytest.mark.usefixtures("reuse_workers")

TRAINING_SCRIPT = """
import json, sys
from ultralytics import YOLO

model = YOLO("yolo26n-obb.yaml")
model.train(data=sys.argv[1], epochs=1, imgsz=96, batch=4, workers=0, amp=False, plots=False, project="runs")
trainer = model.trainer
datasets = trainer.train_loader.dataset, trainer.test_loader.dataset
counts = [[len(label["segments"]) for label in dataset.labels] for dataset in datasets]
print(json.dumps({"counts": counts, "csv": trainer.csv.read_text().splitlines()}))
"""


@pytest.fixture(scope="module")
def obb_dataset(rendered, tiny, tmp_path_factory):
    """`rendered`, relabelled. Copy it before changing it."""
    root = shutil.copytree(rendered, tmp_path_factory.mktemp("obb") / "dataset")
    result = render("landes_dense", root, frames=10, settings=[*tiny, "labels.yolo=obb"])
    assert (result.new_frames, result.failures) == (0, ())
    return root


def create_annotation(mask):
    rle = encode_mask(mask)
    return Annotation("goose", compute_mask_box(rle), compute_mask_area(rle), rle, visibility=1)


def compute_corners(annotation, **rules):
    [label] = LabelRules(yolo="obb", min_pixels=1, **rules).apply_to_annotations([annotation])
    return np.array(label.oriented_bbox)


def read_rows(root):
    return {path.name: path.read_text() for path in root.glob("labels/*/*.txt")}


def test_rectangle_contains_every_pixel_with_minimum_area(random_masks):
    angles = np.radians(np.arange(0, 90, 0.5))
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
    for mask in filter(np.any, random_masks(1, 60)):
        corners = compute_corners(create_annotation(mask))
        points = (np.argwhere(mask)[:, None, ::-1] + [(0, 0), (1, 0), (0, 1), (1, 1)]).reshape(-1, 2)
        for start, edge in zip(corners, np.roll(corners, -1, axis=0) - corners, strict=True):
            inward_normal = np.array([-edge[1], edge[0]]) / np.linalg.norm(edge)  # if the order is clockwise
            assert ((points - start) @ inward_normal).min() > -0.05
        min_area = np.ptp(points @ axes, axis=1).prod(axis=0).min()
        assert cv2.contourArea(corners.astype(np.float32)) <= 1.01 * min_area
        assert corners[0, 1] == corners[:, 1].min()


def test_box_rules_select_the_mask_and_scale_the_rectangle():
    amodal = np.zeros((40, 40), bool)
    amodal[10:20, 4:24] = True
    annotation = create_annotation(amodal & (np.arange(40) < 12))
    annotation = replace(annotation, amodal_segmentation=encode_mask(amodal), cuboid_bbox=(0, 0, 30, 30))
    assert compute_corners(annotation).tolist() == [[4, 10], [12, 10], [12, 20], [4, 20]]
    assert compute_corners(annotation, box="cuboid").tolist() == [[4, 10], [24, 10], [24, 20], [4, 20]]
    assert compute_corners(annotation, box_scale=0.5).tolist() == [
        [6, 12.5],
        [10, 12.5],
        [10, 17.5],
        [6, 17.5],
    ]


def test_relabelling_writes_the_same_corners_to_yolo_and_coco(obb_dataset):
    assert verify(obb_dataset).ok and read_manifest(obb_dataset).format_version == 3
    coco = COCO(obb_dataset / "annotations/instances_train.json")
    assert coco.anns
    for image in coco.imgs.values():
        rows = (obb_dataset / "labels/train" / image["file_name"]).with_suffix(".txt").read_text()
        corners = np.array(rows.split(), float).reshape(-1, 9)[:, 1:].reshape(-1, 4, 2) * (160, 128)
        expected = [entry["oriented_bbox"] for entry in coco.imgToAnns[image["id"]]]
        assert corners == pytest.approx(np.reshape(expected, (-1, 4, 2)), abs=0.001)


def test_other_tasks_and_records_have_no_oriented_boxes(obb_dataset, rendered, tiny, tmp_path):
    root = shutil.copytree(obb_dataset, tmp_path / "dataset")
    manifest = render("landes_dense", root, frames=10, settings=tiny).manifest
    assert (manifest.checksums, manifest.format_version) == (read_manifest(rendered).checksums, 1)
    assert not any(b"oriented" in path.read_bytes() for path in root.glob("*/*.json"))


def test_stock_ultralytics_trains_on_every_image_and_label(obb_dataset, tmp_path):
    root = shutil.copytree(obb_dataset, tmp_path / "dataset")
    (tmp_path / "Ultralytics").mkdir()
    (tmp_path / "Ultralytics/Arial.ttf").touch()  # which Ultralytics would otherwise download
    environment = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path), "YOLO_AUTOINSTALL": "false"}
    command = [sys.executable, "-c", TRAINING_SCRIPT, root / "data.yaml"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "ignoring corrupt" not in process.stdout + process.stderr
    result = json.loads(process.stdout.splitlines()[-1])
    for split, counts in zip(("train", "val"), result["counts"], strict=True):
        assert sorted(counts) == sorted(
            len(image.annotations) for image in open_dataset(root, [split]).images
        )
    metrics = dict(zip(*(line.split(",") for line in result["csv"]), strict=True))
    assert 0 < float(metrics["train/box_loss"]) < np.inf


def test_edited_rows_keep_the_masks_of_unchanged_rectangles(obb_dataset, tmp_path):
    root = shutil.copytree(obb_dataset, tmp_path / "dataset")
    original = open_dataset(root).images[0]
    path = root / f"labels/train/{original.path.stem}.txt"
    rows = [row.split() for row in path.read_text().splitlines()[1:]]
    rotated_rows = [" ".join([row[0], *row[3:], *row[1:3]]) for row in rows]
    path.write_text("\n".join([*rotated_rows, "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5", ""]))
    *kept, added = open_dataset(root).images[0].annotations
    assert kept and tuple(kept) == original.annotations[1:]
    assert added.oriented_bbox == ((80, 32), (120, 64), (80, 96), (40, 64))
    assert [(problem.fault, root / problem.file) for problem in verify(root).problems] == [("edited", path)]


def test_resized_image_scales_its_oriented_boxes(obb_dataset, tmp_path):
    root = shutil.copytree(obb_dataset, tmp_path / "dataset")
    original = open_dataset(root).images[0]
    Image.open(original.path).resize((320, 256)).save(original.path)
    corners = open_dataset(root).images[0].annotations[0].oriented_bbox
    assert np.array(corners) == pytest.approx(2 * np.array(original.annotations[0].oriented_bbox))


def test_edited_coco_file_blocks_relabelling_and_is_validated(generator):
    generator.generate_dataset(3)
    path = generator.root / "annotations/instances_train.json"
    document = json.loads(path.read_bytes())
    document["annotations"][0]["oriented_bbox"] = [[1, 2], [3, 4]]
    path.write_text(json.dumps(document))
    with pytest.raises(
        InputError, match=r"instances_train\.json: would be rewritten with the new labels\.yolo"
    ):
        generator.generate_dataset(3, labels={"yolo": "obb"})
    with pytest.raises(InputError, match=r"oriented_bbox .* instead of four"):
        open_dataset(generator.root)


def test_pool_applies_its_task_with_the_box_rules_of_each_origin(generator, other_generator, tmp_path):
    first = generator.generate_nightly(1, labels={"yolo": "obb"})
    second = other_generator.generate_nightly(2, labels={"box_scale": 0.5})
    pool = merge([first, second], tmp_path / "pool", pool=True).folder
    corners = [image.annotations[0].oriented_bbox for image in open_dataset(pool, ["train"]).images]
    assert corners == [((2, 4), (10, 4), (10, 10), (2, 10)), ((4, 5.5), (8, 5.5), (8, 8.5), (4, 8.5))]


@pytest.mark.parametrize("is_relabelled", [False, True])
def test_import_derives_or_keeps_oriented_boxes(synth, rendered, obb_dataset, tmp_path, is_relabelled):
    arguments = [obb_dataset] if is_relabelled else [rendered, "--yolo", "obb"]
    assert synth("import", *arguments, "--out", tmp_path / "imported").status == 0
    assert read_rows(tmp_path / "imported") == read_rows(obb_dataset)
    assert all(label.oriented_bbox for label in open_dataset(tmp_path / "imported").images[0].annotations)


@pytest.mark.parametrize("omitted", ["annotations", "labels"])
def test_import_reads_either_format_without_the_manifest(obb_dataset, tmp_path, omitted):
    ignore = shutil.ignore_patterns(omitted, "records", "manifest.json")
    import_dataset(shutil.copytree(obb_dataset, tmp_path / "copy", ignore=ignore), tmp_path / "imported")
    expected = {image.path.name: image for image in open_dataset(obb_dataset).images}
    for image in open_dataset(tmp_path / "imported").images:
        for label, original in zip(image.annotations, expected.pop(image.path.name).annotations, strict=True):
            assert decode_mask(label.segmentation)[decode_mask(original.segmentation)].mean() > 0.95
    assert not expected


def test_box_overlay_draws_the_oriented_box(obb_dataset):
    annotation = open_dataset(obb_dataset).images[0].annotations[0]
    [shape] = iter_overlay_shapes([annotation], ["boxes"])
    assert shape.lines[0][:4].tolist() == list(map(list, annotation.oriented_bbox))
