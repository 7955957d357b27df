import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ExifTags, Image

from synth.datasets.masks import encode_mask
from synth.errors import InputError
from synth.importing.importer import import_dataset
from synth.importing.load import load_source
from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import (
    CLASSES,
    draw_squares,
    make_run_metadata,
    make_square_grid,
    write_square_detector,
)
from trainers.inference.detections import Detections, mask_iou
from trainers.inference.outputs import ResultDestination
from trainers.inference.preannotation_formats import FORMATS, iter_shapes
from trainers.inference.preannotations import PreannotationWriter
from trainers.inference.selection import SelectionResult
from trainers.keypoints import KeypointSchema
from trainers.rotated_boxes import compute_corners, rotated_iou
from trainers.tasks import ObbTask
from trainers.tiling import Tiling

SIZE = 64, 48
SQUARES = {"a & b": [(0, 3, 5), (1, 40, 20)], "c": [(1, 20, 30)]}


@pytest.fixture
def model(tmp_path):
    return write_square_detector(tmp_path / "models" / "finder.onnx")


@pytest.fixture
def images(tmp_path):
    (tmp_path / "source").mkdir()
    for seed, (stem, squares) in enumerate(SQUARES.items()):
        Image.fromarray(draw_squares(squares, SIZE, seed=seed)).save(tmp_path / "source" / f"{stem}.png")
    return tmp_path / "source"


def load_images(source, **options):
    loaded = load_source(source, **options)
    return {image.path.stem: image for image in (*loaded.dataset.images, *loaded.gap_frames.images)}


def read_squares(source, **options):
    return {
        stem: sorted(
            (CLASSES.index(label.category), *map(round, label.bbox[:2])) for label in image.annotations
        )
        for stem, image in load_images(source, **options).items()
    }


def accept_preannotations(directory):
    """Change the files as a reviewer who agrees with every shape would."""
    (directory / "unreviewed.sha256").unlink(missing_ok=True)
    if (path := directory / "annotations.xml").exists():
        path.write_text(path.read_text().replace('<tag label="unreviewed" source="auto" />', ""))
    if (path := directory / "tasks.json").exists():
        path.write_text(
            json.dumps([task | {"annotations": task["predictions"]} for task in json.loads(path.read_text())])
        )


def write_accepted_frame(tmp_path, format_name, detections, **metadata_fields):
    metadata = make_run_metadata(Tiling.without_tiles(64)).model_copy(update=metadata_fields)
    destination = ResultDestination.from_options(tmp_path / "out", "predictions", tmp_path, [])
    with PreannotationWriter(destination, metadata, format_name) as writer:
        writer.write_frame(draw_squares([], (160, 120)), detections, "pen", tmp_path / "pen.mp4", 0)
    accept_preannotations(tmp_path / "out")


@pytest.mark.parametrize("format_name", FORMATS)
def test_preannotations_are_labels_only_after_review(synth, model, images, tmp_path, format_name):
    assert synth("predict", model, images, "--out", tmp_path / "out", "--format", format_name).status == 0
    for policy in ("auto", "background"):
        with pytest.raises(InputError, match="2: pre-annotations that nobody has reviewed"):
            load_source(tmp_path / "out", unlabelled=policy)
    accept_preannotations(tmp_path / "out")
    assert read_squares(tmp_path / "out") == SQUARES


@pytest.mark.parametrize("format_name", FORMATS)
def test_masks_are_written_as_polygons_with_few_vertices(tmp_path, format_name):
    rows, columns = np.indices((120, 160))
    disc = encode_mask(np.hypot(rows - 50, columns - 90) < 30)
    boxes = [[60, 20, 120, 80], [5, 5, 25, 15]]
    detections = Detections.from_arrays(boxes, [0.9, 0.8], [1, 0]).with_masks([disc, encode_mask(0 * rows)])
    write_accepted_frame(tmp_path, format_name, detections, masks=True)
    duck, goose = load_images(tmp_path / "out")["pen"].annotations
    assert (duck.category, goose.category) == ("duck", "goose")
    assert mask_iou([duck.segmentation], [disc]) > 0.93
    assert goose.bbox == pytest.approx((5, 5, 20, 10), abs=1)
    assert max(len(shape.points) for shape in iter_shapes(detections)) < 30


@pytest.mark.parametrize("format_name", FORMATS)
def test_oriented_boxes_keep_their_angle_through_import(tmp_path, format_name):
    corners = compute_corners(np.array([[90, 50, 80, 24, 0.6], [30, 100, 60, 24, -0.5]]))  # one is truncated
    detections = Detections.from_arrays([[0, 0, 1, 1]] * 2, [0.9, 0.8], [1, 0])
    write_accepted_frame(
        tmp_path, format_name, replace(detections, oriented_boxes=corners), oriented_boxes=True
    )
    (image,) = ObbTask().prepare_labels(load_source(tmp_path / "out").dataset, "out")
    assert rotated_iou(corners, np.array([label.oriented_bbox for label in image.annotations])).trace() > 1.8


@pytest.mark.parametrize("format_name", FORMATS)
def test_keypoints_survive_import_from_coco_and_yolo(tmp_path, format_name):
    schema = KeypointSchema(names=("no", "Flügel: '1'"), skeleton=[(0, 1)], flip_idx=(1, 0))
    detections = Detections.from_arrays([[20, 30, 60, 90]], [0.9], [1])
    detections = replace(detections, keypoints=np.array([[[40, 60, 0.9], [50, 70, 0.1]]]))
    write_accepted_frame(tmp_path, format_name, detections, keypoints=schema)
    import_dataset(tmp_path / "out", tmp_path / "imported")
    dataset = load_source(tmp_path / "imported").dataset
    (label,) = dataset.images[0].annotations
    assert label.bbox == pytest.approx((20, 30, 40, 60), abs=0.01)
    if format_name in ("coco", "yolo"):
        assert label.keypoints == ((40, 60, 2), (0, 0, 0))
        assert KeypointSchema.from_category(dataset.categories[1]) == schema
    if format_name == "yolo":
        row = (tmp_path / "out/labels/train/pen.txt").read_text().split()
        assert list(map(float, row[5:])) == [0.25, 0.5, 2, 0, 0, 0]
        assert "kpt_shape: [2, 3]\nflip_idx: [1, 0]" in (tmp_path / "out/data.yaml").read_text()


def test_cvat_export_keeps_edited_and_untagged_frames(synth, model, images, tmp_path):
    Image.fromarray(draw_squares([(0, 9, 9)], SIZE, seed=5)).save(images / "d.png")
    synth("predict", model, images, "--out", tmp_path / "out", "--format", "cvat")
    root = ElementTree.parse(tmp_path / "out" / "annotations.xml").getroot()
    labels = json.loads((tmp_path / "out" / "labels.json").read_text())
    assert {element.get("label") for element in root.findall("image/*")} <= {
        label["name"] for label in labels
    }
    for element in root.findall("image/*"):
        element.set("source", "file")  # as CVAT does on upload
    edited, accepted, _ = root.findall("image")
    edited.find("box[@label='goose']").attrib.update(xtl="1.00", source="manual")
    accepted.remove(accepted.find("tag"))
    (tmp_path / "export").mkdir()
    ElementTree.ElementTree(root).write(tmp_path / "export" / "annotations.xml")
    squares = read_squares(tmp_path / "export", images=tmp_path / "out" / "images")
    assert squares == {"a & b": [(0, 1, 5), (1, 40, 20)], "c": SQUARES["c"]}


def test_edited_yolo_file_is_reviewed_and_is_not_overwritten(synth, model, images, tmp_path):
    arguments = "predict", model, images, "--out", tmp_path / "out", "--format", "yolo"
    assert synth(*arguments).status == synth(*arguments).status == 0
    (tmp_path / "out/labels/train/c.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    assert "which was edited" in synth(*arguments).err
    assert read_squares(tmp_path / "out") == {"c": [(0, 24, 18)]}


def test_images_are_written_upright_under_distinct_stems(synth, model, images, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(draw_squares([], SIZE)).save(images / "C.jpg", exif=exif)
    synth("predict", model, images, "--out", tmp_path / "out", "--format", "coco")
    entries = json.loads((tmp_path / "out" / "annotations.json").read_text())["images"]
    sizes = {entry["file_name"]: (entry["width"], entry["height"]) for entry in entries}
    assert sizes == {"C.jpg": SIZE[::-1], "a & b.png": SIZE, "c-2.png": SIZE}
    for name, size in sizes.items():
        with Image.open(tmp_path / "out" / "images" / name) as image:
            assert (image.size, dict(image.getexif())) == (size, {})


@pytest.mark.parametrize(("options", "table"), [((), "counts.csv"), (("--format", "cvat"), "frames.csv")])
def test_every_sets_the_interval_between_frames(synth, model, tmp_path, options, table):
    frames = [draw_squares(make_square_grid(index), seed=index) for index in range(12)]
    video = write_video(tmp_path / "pen.mkv", frames, "ffv1", "bgr0")
    assert synth("predict", model, video, "--out", tmp_path / "out", "--every", 0.5, *options).status == 0
    rows = list(csv.DictReader((tmp_path / "out" / table).read_text("utf-8-sig").splitlines()))
    assert [(float(row["time_s"]), int(row["count"])) for row in rows] == [(0, 0), (0.5, 5), (1, 10)]


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf"])
def test_invalid_interval_is_rejected(synth, model, images, value):
    assert "positive number of seconds" in synth("predict", model, images, f"--every={value}").err


def test_select_skips_labelled_frames_and_reports_no_accuracy(synth, model, images, tmp_path):
    def select_stems(out, *options):
        assert synth("select", images, "--model", model, "--out", out, "--count", 1, *options).status == 0
        accept_preannotations(out)
        return read_squares(out)

    first = select_stems(tmp_path / "first")
    second = select_stems(tmp_path / "second", "--exclude", tmp_path / "first")
    assert len(first) == len(second) == 1
    assert first | second == SQUARES
    assert "does not measure accuracy" in (tmp_path / "first" / "report.html").read_text()


def test_select_warns_of_fewer_frames_than_requested(synth, model, images, tmp_path):
    result = synth("select", images, "--model", model, "--out", tmp_path / "out", "--count", 5)
    assert (result.status, "only 2 distinct, usable frames for --count 5" in result.err) == (0, True)


def test_every_path_after_exclude_is_excluded(synth, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "trainers.select", lambda **options: calls.append(options) or SelectionResult("", "", 0, [], 0)
    )
    synth("select", "pen.mp4", "--exclude", "round_1", "round_2", "--model", "run", "--out", "out")
    assert [(list(call["source"]), list(call["exclude"])) for call in calls] == [
        (["pen.mp4"], ["round_1", "round_2"])
    ]


def test_errors_name_the_options_for_public_models_and_for_footage(synth, images, tmp_path):
    assert "hf:ORG/NAME" in synth("predict", "facebook/detr-resnet-50", images).err
    assert "train --unlabelled" in synth("train", "detect", "--real", images, "--out", tmp_path / "run").err
