"""Exchange of `.pt` files with Ultralytics, in both directions."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from synth.errors import SynthError
from tests.trainers.exporting.random_runs import (
    CLASSES,
    KEYPOINTS,
    TASKS,
    calibrate_layers,
    draw_texture,
    save_random_run,
    save_tiny_run,
    select_confidence,
)
from tests.trainers.exporting.stock_ultralytics import assert_same_detections, predict_in_ultralytics
from tests.trainers.square_datasets import (
    build_provenance_entries,
    make_frames,
    snapshot_directory,
    write_square_dataset,
)
from tests.trainers.stub_mask_model import STUB_MODEL_PATH
from trainers.adaptation import train
from trainers.adapters import MODELS, get_network_class, load_trainable_network, save_run, save_untrained_run
from trainers.adapters.profiles import get_profile
from trainers.adapters.yolo.torchvision_backbone import TORCHVISION_MODELS
from trainers.evaluation.evaluate import evaluate
from trainers.exporting import ultralytics_checkpoint
from trainers.exporting.export import export
from trainers.inference.detector import open_detector
from trainers.provenance import read_provenance, write_provenance
from trainers.runs import read_run_metadata
from trainers.tiling import Tiling

TILING = Tiling.without_tiles(96)
# Trains for one step, saves the weights that training started from, and never imports herdsynth.
# With a higher learning rate, one step saturates the scores of a random network.
TRAINING_PROGRAM = """
import os, sys
sys.modules.update(dict.fromkeys(["herdsynth", "trainers", "synth", "timm"]))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
import torch
from ultralytics import YOLO
model = YOLO("model.pt")
model.add_callback("on_train_start", lambda trainer: torch.save(trainer.model.state_dict(), "initial.pt"))
model.train(data="data.yaml", epochs=1, batch=4, nbs=4, warmup_epochs=0, device="cpu", workers=0, amp=False,
            optimizer="SGD", lr0=1e-7, plots=False, project=os.getcwd(), name="trained")
"""
LABEL_ROWS = {
    "detect": "1 0.5 0.5 0.4 0.4",
    "segment": "1 0.3 0.3 0.7 0.3 0.5 0.7",
    "pose": "1 0.5 0.5 0.4 0.4 0.4 0.4 2 0.6 0.4 2 0.5 0.6 2",
    "obb": "1 0.5 0.2 0.8 0.5 0.5 0.8 0.2 0.5",
}


def load_as_init(path, task):
    return get_network_class(task).from_init(str(path), CLASSES, get_profile(task).settings_class())


@pytest.mark.parametrize(
    "backbone",
    [
        name if name.startswith("mobilenet") else pytest.param(name, marks=pytest.mark.slow)
        for name in TORCHVISION_MODELS
    ],
)
def test_timm_backbone_round_trips_through_torchvision(tmp_path, backbone):
    run = save_random_run(tmp_path, "detect", TILING, backbone=backbone)
    exported, rgb = export(run, tmp_path / "model.pt"), draw_texture(192, 108)
    detector = open_detector(run, "cpu")
    options = exported.ultralytics_arguments | {"conf": select_confidence(detector, rgb)}
    result = predict_in_ultralytics(exported.path, rgb, **options)
    assert_same_detections(result, detector.detect(rgb, options["conf"]))
    network, restored = load_trainable_network(run), load_as_init(exported.path, "detect")
    assert restored.design == network.design
    torch.testing.assert_close(restored.state_dict(), network.state_dict())


def test_checkpoint_keeps_the_metadata_and_training_images_of_its_run(tmp_path):
    dataset = write_square_dataset(tmp_path / "farm", make_frames(10), classes=CLASSES[:1])
    run = save_tiny_run(tmp_path / "run", "detect", Tiling(input_px=64, picture_px=96, overlap_px=16))
    write_provenance(run, build_provenance_entries(dataset))
    path = export(run, format="ultralytics").path
    assert export(run, path).path == path == run / "exports" / "run-fp32.pt"  # replaces an earlier export
    assert open_detector(path, "cpu").card == read_run_metadata(run)
    assert str(tmp_path).encode() not in path.read_bytes()
    [source] = read_provenance(run).sources
    assert (
        evaluate(path, dataset, split="all", device="cpu").figures["seen_images"] == len(source.digests) > 0
    )

    renders = write_square_dataset(tmp_path / "renders", make_frames(10), classes=CLASSES[:1], seed=1000)
    settings = {"sim_steps": 1, "batch": 2, "input_px": 64, "antialias": False}
    metadata = train("detect", out=tmp_path / "next", sim=renders, init=path, settings=settings, device="cpu")
    assert (metadata.architecture, metadata.letterbox, metadata.tiling.antialias) == ("tiny", True, False)
    assert read_provenance(tmp_path / "next").sources[0].digests == source.digests
    assert export(tmp_path / "next", precision="fp16").accuracy.data == str(renders)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("detect", {"backbone": "mobilenetv3_small_050"}, "the backbone mobilenetv3_small_050"),
        ("cow", {}, "the blocks .*RsiConv"),
        ("goat", {}, "the layers of a goat model"),
    ],
)
def test_run_with_other_layers_is_rejected_with_the_remedy(tmp_path, monkeypatch, model, settings, message):
    monkeypatch.setitem(MODELS, "goat", STUB_MODEL_PATH)
    save_untrained_run(tmp_path, CLASSES, TILING, model, **settings)
    with pytest.raises(SynthError, match=f"(?s)lacks {message}.*--format onnx.*--init coco"):
        export(tmp_path, format="ultralytics")
    assert not (tmp_path / "exports").exists()


def test_checkpoint_that_differs_in_ultralytics_is_not_written(tmp_path, monkeypatch):
    run, save = save_tiny_run(tmp_path, "pose", TILING), torch.save

    def save_with_other_activation(checkpoint, path):
        checkpoint["model"].model[-1].cv4[0][0].act = torch.nn.ReLU()  # our reader does not see this
        save(checkpoint, path)

    monkeypatch.setattr(torch, "save", save_with_other_activation)
    with pytest.raises(SynthError, match="differs from the run"):
        export(run, format="ultralytics")
    assert not (run / "exports").exists()


def test_verification_accepts_oriented_candidates_of_negative_size(tmp_path):
    """YOLO26 regresses unbounded distances, so a background candidate can have a negative width."""
    network = load_trainable_network(save_tiny_run(tmp_path, "obb", TILING))
    network.head.cv2[0][-1].bias.data.fill_(-1)
    save_run(tmp_path, network, read_run_metadata(tmp_path))
    assert export(tmp_path, format="ultralytics").path.is_file()


def test_invalid_options_are_rejected_and_a_user_checkpoint_is_not_overwritten(synth, tmp_path):
    run = save_tiny_run(tmp_path / "run", "detect", TILING)
    torch.save({"model": None}, tmp_path / "best.pt")
    before = snapshot_directory(tmp_path)
    for arguments, message in [
        (["--out", tmp_path / "best.pt"], "will not be overwritten"),
        (["--out", tmp_path / "new.pt", "--format", "onnx"], "must end in .onnx"),
        (["--format", "ultralytics", "--precision", "int8"], "need --format onnx"),
        (["--frame-size", 1280, 0], "a positive width and height"),
    ]:
        result = synth("export", run, *arguments)
        assert (result.status, message in result.err) == (2, True)
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("task", "architecture"),
    [("segment", "yolov8n-seg"), ("pose", "yolo11n-pose"), ("obb", "yolo26n-obb")],
)
def test_checkpoint_from_ultralytics_gives_its_own_predictions(synth, tmp_path, task, architecture):
    """The model was fine-tuned from 80 classes. The pose model has no keypoint scores."""
    torch.manual_seed(0)
    model_class = ultralytics_checkpoint.MODEL_CLASSES[task]
    options = {"data_kpt_shape": (3, 2)} if task == "pose" else {}
    model = model_class(f"{architecture}.yaml", nc=len(CLASSES), verbose=False, **options)
    model.load(model_class(f"{architecture}.yaml", nc=80, verbose=False, **options), verbose=False)
    model.names, model.kpt_names = dict(enumerate(CLASSES)), {0: list(KEYPOINTS.names)}
    calibrate_layers(model)
    path, rgb = tmp_path / "best.pt", draw_texture(176, 99)
    torch.save({"ema": model, "train_args": {"task": task, "imgsz": 128}}, path)

    detector = open_detector(path, "cpu")
    confidence = select_confidence(detector, rgb)
    result = predict_in_ultralytics(path, rgb, conf=confidence, agnostic_nms=True)
    assert_same_detections(result, detector.detect(rgb, confidence))
    assert task != "pose" or detector.card.keypoints.names == KEYPOINTS.names
    Image.fromarray(rgb).save(tmp_path / "pen.png")
    arguments = ["--out", tmp_path / "out", "--confidence", confidence, "--json"]
    assert json.loads(synth("predict", path, tmp_path / "pen.png", *arguments).out)["detections"] == len(
        result
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_stock_ultralytics_trains_from_our_weights_and_we_read_the_result(tmp_path, task):
    settings = {"backbone": "mobilenetv3_large_100"} if task in ("detect", "pose") else {}
    run = save_random_run(tmp_path / "run", task, TILING, nms_free=task == "obb", **settings)
    path, rgb = export(run, tmp_path / "model.pt").path, draw_texture(96, 96)
    for directory in ("images", "labels", "config/Ultralytics"):
        (tmp_path / directory).mkdir(parents=True)
    for index in range(4):
        Image.fromarray(np.rot90(rgb, index)).save(tmp_path / "images" / f"{index}.png")
        (tmp_path / "labels" / f"{index}.txt").write_text(LABEL_ROWS[task])
    data = {"train": "images", "val": "images", "names": CLASSES, "kpt_shape": [3, 3], "flip_idx": [0, 2, 1]}
    (tmp_path / "data.yaml").write_text(json.dumps(data))
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # it would download them
        (tmp_path / "config/Ultralytics" / font).touch()
    variables = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tmp_path / "config"}
    variables |= {"HOME": tmp_path, "OMP_NUM_THREADS": "1", "PATH": os.environ["PATH"]}
    command = [sys.executable, "-c", TRAINING_PROGRAM]
    process = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr

    exported_tensors = torch.load(path, weights_only=False)["model"].state_dict()
    torch.testing.assert_close(torch.load(tmp_path / "initial.pt"), exported_tensors, rtol=0, atol=0)
    trained_path = tmp_path / "trained" / "weights" / "best.pt"
    detector = open_detector(trained_path, "cpu")
    assert (detector.card.model, detector.card.tiling.input_px) == ("public", 96)
    confidence = select_confidence(detector, rgb)
    result = predict_in_ultralytics(trained_path, rgb, conf=confidence, agnostic_nms=True)
    assert_same_detections(result, detector.detect(rgb, confidence))
    assert load_as_init(trained_path, task).architecture == read_run_metadata(run).architecture
