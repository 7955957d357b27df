"""`segment`, `pose` and `obb` through the commands, for two steps on 64 px images."""

import json

import pytest

import trainers
from synth.datasets.folder import open_dataset
from synth.errors import InputError
from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import (
    draw_squares,
    make_annotation,
    make_frames,
    write_square_dataset,
    write_square_detector,
)
from tests.trainers.tiny_teacher import mock_teacher_download
from trainers.experiments import compare
from trainers.experiments.public_baseline import PublicBaseline

OPTIONS = {"init": "scratch", "device": "cpu", "settings": {"sim_steps": 2, "real_steps": 2, "batch": 3}}
SHAPES = {
    "segment": ("masks", "segmentation"),
    "pose": ("keypoints", "keypoints"),
    "obb": ("oriented boxes", "oriented_bbox"),
}


def write_shape_dataset(directory, seed=0):
    """Write squares with a triangular mask and two keypoints."""

    def annotate_square(class_index, left, top):
        polygon = [left, top, left + 8, top, left + 8, top + 8]
        keypoints = [left + 1, top + 1, 2, left + 7, top + 1, 1]
        return make_annotation(class_index, left, top, segmentation=[polygon], keypoints=keypoints)

    frames = {
        name: (squares, [annotate_square(*square) for square in squares])
        for name, squares in make_frames(10).items()
    }
    path = write_square_dataset(directory, frames, classes=["goose"], seed=seed) / "annotations.json"
    coco = json.loads(path.read_text())
    coco["categories"][0] |= {"keypoints": ["wing_left", "wing_right"], "skeleton": [[1, 2]]}
    path.write_text(json.dumps(coco))
    return directory


@pytest.mark.parametrize("model", SHAPES)
def test_model_trains_and_predicts_its_shape(tmp_path, model):
    sim, run = write_shape_dataset(tmp_path / "sim"), tmp_path / "run"
    metadata = trainers.train(model, sim=sim, out=run, **OPTIONS)
    assert (metadata.task.name, metadata.stages[0].checks[0].scored_on) == (model, SHAPES[model][0])
    trainers.predict(run, sim / "aa.png", tmp_path / "out", confidence=0, device="cpu")
    detections = json.loads((tmp_path / "out" / "detections.jsonl").read_text())["detections"]
    assert detections[0].keys() == {"class", "score", "bbox", SHAPES[model][1]}

    text = (sim / "annotations.json").read_text()  # move a keypoint and a polygon's vertex, but no box
    (sim / "annotations.json").write_text(
        text.replace("[4, 4, 2", "[5, 4, 2").replace("[[3, 3, 11, 3", "[[3, 3, 6, 9")
    )
    with pytest.raises(InputError, match="other sim data"):
        trainers.train(model, sim=sim, out=run, **OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("model", SHAPES)
def test_model_works_in_every_command(tmp_path, monkeypatch, model):
    mock_teacher_download(monkeypatch)
    monkeypatch.setattr(compare, "score_public_baseline", lambda *_: PublicBaseline("Not scored."))
    sim, real = write_shape_dataset(tmp_path / "sim", 1000), write_shape_dataset(tmp_path / "real")
    footage = write_square_dataset(tmp_path / "footage", make_frames(5), seed=2000)
    (footage / "annotations.json").unlink()
    teacher = write_square_detector(tmp_path / "teacher.onnx")
    sources = {"sim": sim, "real": real, "unlabelled": footage, "teacher": teacher}
    assert trainers.compare(model, **sources, out=tmp_path / "out", **OPTIONS).scored_on == SHAPES[model][0]

    run = tmp_path / "out" / "seed-0" / "sim+unlabelled"
    labels = [label for image in open_dataset(run / "pseudo_labels").images for label in image.annotations]
    assert {bool(label.segmentation) for label in labels if not label.iscrowd} == {model != "pose"}
    metrics = trainers.evaluate(run, real, device="cpu").figures
    assert (metrics["scored_on"], bool(metrics["boxes"])) == (SHAPES[model][0], True)
    assert trainers.select(footage, run, tmp_path / "selection", count=1, confidence=0).detection_count > 0
    write_video(video := tmp_path / "pen.mp4", [draw_squares([(0, 9, 9)])] * 2)
    assert not trainers.count(video, model=run, line=(32, 0, 32, 64), out=tmp_path / "counts").failures


@pytest.mark.slow
def test_pose_run_is_fine_tuned_and_scored_on_boxes_without_keypoints(tmp_path):
    sim, first, second = write_shape_dataset(tmp_path / "sim", 1000), tmp_path / "first", tmp_path / "second"
    real = write_square_dataset(tmp_path / "real", make_frames(10), classes=["goose"])
    schema = trainers.train("pose", sim=sim, out=first, **OPTIONS).keypoints
    assert schema.flip_idx == (1, 0)
    assert (
        trainers.train("pose", sim=sim, real=real, out=second, **OPTIONS | {"init": first}).keypoints
        == schema
    )
    assert trainers.evaluate(second, real, device="cpu").figures["scored_on"] == "boxes"
