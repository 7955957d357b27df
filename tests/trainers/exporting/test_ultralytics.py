"""Exports must give our detections in stock Ultralytics, or fail there with a message."""

from importlib import import_module

import numpy as np
import pytest
import torch

from tests.trainers.exporting.random_runs import (
    CLASSES,
    KEYPOINTS,
    TASKS,
    draw_texture,
    save_random_run,
    save_tiny_run,
    select_confidence,
)
from tests.trainers.exporting.stock_ultralytics import (
    assert_same_detections,
    load_in_ultralytics,
    predict_in_ultralytics,
)
from tests.trainers.square_datasets import draw_squares, snapshot_directory, write_square_detector
from tests.trainers.stub_mask_model import STUB_MODEL_PATH
from trainers.adapters import MODELS, save_untrained_run
from trainers.exporting.export import export
from trainers.inference.detector import open_detector
from trainers.rotated_boxes import compute_corners, suppress_by_prob_iou
from trainers.tiling import Tiling


def assert_export_matches(model, exported, rgb):
    """Compare the detections of `model` with those of `exported` in Ultralytics and in our backend."""
    detector = open_detector(model, "cpu")
    confidence = select_confidence(detector, rgb)
    options = exported.ultralytics_arguments | {"conf": confidence}
    result = predict_in_ultralytics(exported.ultralytics_path, rgb, **options)
    assert tuple(result.names.values()) == CLASSES
    assert_same_detections(result, detector.detect(rgb, confidence))
    assert_same_detections(result, open_detector(exported.path, "cpu").detect(rgb, confidence))
    with pytest.raises(AssertionError):  # the comparison is sensitive to a shift of the pixels
        assert_same_detections(result, detector.detect(np.roll(rgb, 4, axis=0), confidence))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("format", "nms_free"),
    [
        ("ultralytics", False),
        ("ultralytics", True),
        ("onnx", False),
        pytest.param("onnx", True, marks=pytest.mark.slow),
        pytest.param("openvino", False, marks=pytest.mark.slow),
        pytest.param("openvino", True, marks=pytest.mark.slow),
    ],
)
def test_ultralytics_gives_our_detections_on_a_resized_16_by_9_image(tmp_path, format, task, nms_free):
    run = save_tiny_run(tmp_path, task, Tiling(input_px=128, picture_px=128, antialias=False), nms_free)
    exported = export(run, format=format, frame_size=None if format == "ultralytics" else (176, 99))
    assert_export_matches(run, exported, draw_texture(176, 99))
    if task == "pose":
        model = load_in_ultralytics(exported.ultralytics_path)
        model(draw_texture(176, 99), device="cpu")
        backend = model.model if format == "ultralytics" else model.predictor.model
        assert backend.kpt_names[2] == list(KEYPOINTS.names)


@pytest.mark.parametrize(
    ("task", "nms_free", "format"), [("segment", True, "onnx"), ("obb", False, "openvino")]
)
def test_export_at_640_px_matches_for_any_shape_and_accepts_a_batch(tmp_path, task, nms_free, format):
    run = save_tiny_run(tmp_path, task, Tiling.without_tiles(640), nms_free)
    exported, images = export(run, format=format), [draw_texture(1280, 140), draw_texture(50, 400)]
    for rgb in images:  # downscaled by 2, for which linear interpolation averages areas, and upscaled
        assert_export_matches(run, exported, rgb)
    detector, batch = open_detector(run, "cpu"), [images[1][::-1], images[1]]
    options = exported.ultralytics_arguments | {"conf": select_confidence(detector, images[1])}
    model = load_in_ultralytics(exported.ultralytics_path)
    results = model([rgb[..., ::-1].copy() for rgb in batch], device="cpu", retina_masks=True, **options)
    assert_same_detections(results[1], detector.detect(images[1], options["conf"]))


@pytest.mark.parametrize(("task", "format"), [("detect", "onnx"), ("pose", "openvino")])
def test_nms_free_fp16_export_matches_in_ultralytics(tmp_path, task, format):
    run = save_tiny_run(tmp_path, task, Tiling.without_tiles(96), nms_free=True)
    exported = export(run, format=format, precision="fp16")
    assert_export_matches(exported.path, exported, draw_texture(96, 96))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings", "format"),
    [
        ("goose", {"architecture": "yolov8n"}, "onnx"),
        ("goose", {"nms_free": True, "backbone": "resnet18"}, "onnx"),
        ("cow", {}, "openvino"),
        *((task, {"architecture": "yolo11n"}, "ultralytics") for task in TASKS),
        *((task, {"backbone": "mobilenetv3_large_100"}, "onnx") for task in TASKS),
    ],
)
def test_stock_architecture_matches_in_ultralytics(tmp_path, model, settings, format):
    run = save_random_run(tmp_path, model, Tiling.without_tiles(96), **settings)
    assert_export_matches(run, export(run, format=format), draw_texture(96, 96))


@pytest.mark.parametrize(("box_count", "max_iou", "cap"), [(0, 0.6, None), (500, 0.6, None), (500, 0.3, 40)])
def test_oriented_nms_equals_that_of_ultralytics(box_count, max_iou, cap):
    import_module("trainers.adapters.yolo")  # imports Ultralytics offline
    from ultralytics.utils.metrics import batch_probiou
    from ultralytics.utils.nms import TorchNMS

    xywhr = np.random.default_rng(0).uniform((0, 0, 5, 5, -3), (300, 300, 60, 30, 3), (box_count, 5))
    scores = -torch.arange(box_count)
    expected = TorchNMS.fast_nms(torch.from_numpy(xywhr), scores, max_iou, iou_func=batch_probiou)
    assert suppress_by_prob_iou(compute_corners(xywhr), max_iou, cap).tolist() == expected[:cap].tolist()


def test_openvino_directory_of_another_model_is_not_overwritten(synth, tmp_path):
    save_tiny_run(tmp_path / "run", "detect", Tiling.without_tiles(64))
    for name in ("m_openvino_model/metadata.yaml", "best_openvino_model/best.xml"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("written by Ultralytics")
    before = snapshot_directory(tmp_path)
    for name in ("m.xml", "best_openvino_model"):
        result = synth("export", tmp_path / "run", "--format", "openvino", "--out", tmp_path / name)
        assert (result.status, "will not be overwritten" in result.err) == (2, True)
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_mask_model_fails_in_ultralytics_with_a_message(tmp_path, monkeypatch, format):
    monkeypatch.setitem(MODELS, "goat", STUB_MODEL_PATH)
    save_untrained_run(tmp_path / "run", CLASSES, Tiling.without_tiles(64), "goat")
    result = export(tmp_path / "run", tmp_path / "goat_openvino_model", format=format)
    assert result.ultralytics_path is None
    for task in (None, "detect", "segment"):
        with pytest.raises((NotImplementedError, ValueError), match="only `synth predict` can decode"):
            model = load_in_ultralytics(result.path if format == "onnx" else result.path.parent, task=task)
            model(draw_squares([]), device="cpu")


def test_export_with_the_layout_of_release_0_3_keeps_its_results(tmp_path):
    """Its output has 6 columns, like that of an NMS-free export, so only `format_version` identifies it."""
    path = write_square_detector(tmp_path / "old.onnx")
    assert b'{"format_version":1,"precision"' in path.read_bytes()
    detections = open_detector(path).detect(draw_squares([(0, 3, 5), (1, 40, 20)]))
    assert detections.xywh.tolist() == [[3, 5, 8, 8], [40, 20, 8, 8]]
    assert detections.classes.tolist() == [0, 1]
