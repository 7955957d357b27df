"""Here the `renders` teacher and the public detector are replaced by detectors of exact squares."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from synth.datasets.masks import compute_mask_box
from synth.datasets.video_writer import open_video_writer
from synth.errors import InputError
from synth.importing.importer import import_dataset
from synth.importing.load import load_labelled
from synth.reports.dataset_report import report
from tests.trainers.square_datasets import (
    CLASSES,
    draw_squares,
    make_frames,
    make_square_grid,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
)
from tests.trainers.tiny_teacher import mock_teacher_download
from trainers.inference.detections import Detections
from trainers.inference.detector import open_detector
from trainers.teaching import render_teacher, teachers
from trainers.teaching.pseudo_labels import label_footage
from trainers.training.data import load_training_data

BLIND_CLASSES = CLASSES[::-1]  # this detector takes geese for ducks


def write_footage(directory, square_counts=(3, 4, 5, 0, 2), seed=500):
    directory.mkdir()
    for index, count in enumerate(square_counts):
        Image.fromarray(draw_squares(make_square_grid(count), seed=seed + index)).save(
            directory / f"f{index}.png"
        )
    return directory


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    return write_square_dataset(tmp_path_factory.mktemp("data") / "sim", make_frames(6))


@pytest.fixture
def project(tmp_path, sim, monkeypatch):
    """`head_calls` has an entry for each image that the `renders` teacher has processed."""
    project = SimpleNamespace(output=tmp_path / "labels", footage=write_footage(tmp_path / "footage"))
    project.head_calls, project.head_score, project.public_classes = [], 0.9, CLASSES
    square_detector = open_detector(write_square_detector(tmp_path / "squares.onnx"))

    def detect_squares(rgb):
        project.head_calls.append(rgb)
        detections = square_detector.detect(rgb)
        return replace(detections, scores=np.full(len(detections), project.head_score))

    def train_head(data, weights_path, seed, device):
        weights_path.write_text("weights")
        return SimpleNamespace(detect_objects=detect_squares, image_px=64)

    def open_public_detector(class_name, device):
        return open_detector(write_square_detector(tmp_path / "public.onnx", classes=project.public_classes))

    def label(real=None, sim=sim, **options):
        defaults = {"teacher": "auto", "masks": False, "seed": 0, "device": "cpu"}
        data = load_training_data(sim, real)
        return label_footage([project.footage], project.output, data=data, **(defaults | options))

    monkeypatch.setattr(render_teacher, "load_or_train_teacher", train_head)
    monkeypatch.setattr(teachers, "open_animal_detector", open_public_detector)
    project.label = label
    return project


def test_output_is_an_ordinary_model_labelled_dataset(project, tmp_path):
    footage_before = snapshot_directory(project.footage)
    labels = project.label(teacher="renders")
    assert (labels.frame_count, labels.skipped_frame_count, labels.box_count) == (4, 1, 14)
    images = load_labelled(labels.directory).images
    assert sorted(len(image.annotations) for image in images) == [2, 3, 4, 5]
    assert {(image.split, image.scene["labels"]) for image in images} == {("train", "model-labelled")}
    assert {label.attributes["score"] for image in images for label in image.annotations} == {0.9}
    assert (3, 3, 8, 8) in [label.bbox for label in images[0].annotations]
    report(labels.directory)
    assert "Model-labelled" in (labels.directory / "report.html").read_text(encoding="utf-8")
    assert import_dataset(labels.directory, tmp_path / "imported")["source_images"] == 4
    assert snapshot_directory(project.footage) == footage_before


@pytest.mark.parametrize(
    ("public_classes", "expected_teacher", "evidence"),
    [(CLASSES, "hf:facebook/detr-resnet-50", "100% of the 14"), (BLIND_CLASSES, "renders", "0% of the 14")],
)
def test_auto_chooses_by_agreement_without_labels(project, public_classes, expected_teacher, evidence):
    project.public_classes = public_classes
    labels = project.label()
    assert (labels.teacher, labels.box_count) == (expected_teacher, 14)
    assert evidence in labels.reason


def test_auto_chooses_by_real_labels_without_training_a_head(project, tmp_path):
    labels = project.label(write_square_dataset(tmp_path / "real", make_frames(10), seed=100), sim=None)
    assert "F1 of 1.00" in labels.reason
    assert not project.head_calls


def test_auto_uses_renders_for_several_classes(project, tmp_path):
    frames = {name: [*squares, (1, 50, 50)] for name, squares in make_frames(6).items()}
    labels = project.label(sim=write_square_dataset(tmp_path / "two", frames))
    assert labels.reason == "The teacher is renders, because a COCO detector cannot tell the classes apart."


@pytest.mark.parametrize(
    ("classes", "message"), [(BLIND_CLASSES, "finds 0%"), (("a", "b"), "no class goose")]
)
def test_blind_model_is_refused(project, tmp_path, classes, message):
    with pytest.raises(InputError, match=f"{message}.*background"):
        project.label(teacher=str(write_square_detector(tmp_path / "blind.onnx", classes=classes)))


def test_footage_without_animals_is_refused_and_other_footage_can_follow(project, tmp_path):
    footage, project.footage = project.footage, write_footage(tmp_path / "empty", (0, 0, 0, 1))
    with pytest.raises(InputError, match=r"found 1 animals .* in 4 frames"):
        project.label()
    assert not (project.output / "manifest.json").exists()
    project.footage = footage
    assert project.label().frame_count == len(list(project.output.glob("images/train/*"))) == 4


def test_uncertain_teacher_is_refused_after_its_choice_is_explained(project, caplog):
    project.head_score = 0.4
    with caplog.at_level("INFO", "trainers"), pytest.raises(InputError, match="0 animals and 14 uncertain"):
        project.label()
    assert "because hf:facebook/detr-resnet-50 cannot be checked" in caplog.text


def test_labelled_and_held_out_frames_are_excluded(project, tmp_path):
    real = write_square_dataset(tmp_path / "real", make_frames(10), seed=100)
    for path in real.glob("*.png"):
        Image.open(path).save(project.footage / path.name, compress_level=1)
    project.label(real, teacher="renders")
    assert sorted(path.stem[5:] for path in project.output.glob("images/train/*")) == ["f0", "f1", "f2", "f4"]


def test_interrupted_run_resumes_and_complete_output_is_reused(project, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("trainers.teaching.pseudo_labels.write_dataset", interrupt)
        project.label(teacher="renders")
    labels = project.label(teacher="renders")
    assert not (project.output / ".teacher_cache").exists()
    project.footage = project.footage.rename(project.footage.with_name("moved"))
    assert project.label(teacher="renders") == labels
    assert len(project.head_calls) == 5


def test_other_inputs_are_refused_without_changing_the_output(project):
    project.label(teacher="renders")
    before = snapshot_directory(project.output)
    (project.footage / "f0.png").unlink()
    with pytest.raises(InputError, match="--unlabelled, --teacher, --seed changed"):
        project.label(seed=1)
    assert snapshot_directory(project.output) == before


def test_foreign_output_directory_is_refused(project):
    (project.output / "images" / "train").mkdir(parents=True)
    (project.output / "images" / "train" / "mine.jpg").write_text("mine")
    with pytest.raises(InputError, match="already contains"):
        project.label()


def test_box_that_adjacent_video_frames_lack_is_an_ignore_region(project, tmp_path, monkeypatch):
    def detect_squares(rgb, confidence):
        """Test only the centre of each square, which video compression preserves."""
        boxes = [(x, y, x + 8, y + 8) for _, x, y in make_square_grid(16) if rgb[y + 4, x + 4, 0] > 128]
        return Detections.from_arrays(boxes, [0.9] * len(boxes), [0] * len(boxes))

    detector = SimpleNamespace(card=SimpleNamespace(classes=["goose"], confidence=0.5), detect=detect_squares)
    monkeypatch.setattr(teachers, "open_detector", lambda *_, **__: detector)
    project.head_score = 0.1
    project.footage = tmp_path / "pen.mp4"
    with open_video_writer(project.footage, 64, 64, fps=5) as write_frame:
        for index, count in enumerate((3, 3, 4, 3, 3)):
            write_frame(draw_squares(make_square_grid(count), seed=index))
    labels = project.label(teacher="model")
    assert "cannot be checked" in labels.reason
    assert (labels.frame_count, labels.box_count, labels.ignore_region_count) == (5, 15, 1)
    image = load_labelled(labels.directory).images[2]
    assert image.path.name == "0002_pen_frame_000002.jpg"
    assert [label.bbox[0] for label in image.annotations if label.iscrowd] == [45]


def test_masks_lie_within_their_boxes(project, monkeypatch):
    mock_teacher_download(monkeypatch)
    labels = project.label(teacher="renders", masks=True)
    annotations = [label for image in load_labelled(labels.directory).images for label in image.annotations]
    assert len(annotations) == 14
    for label in (label for label in annotations if not label.iscrowd):
        left, top, width, height = compute_mask_box(label.segmentation)
        assert 0 <= left - label.bbox[0] <= 8 - width and 0 <= top - label.bbox[1] <= 8 - height
    assert json.loads((labels.directory / "manifest.json").read_text())["labels"]["yolo"] == "segment"
