"""Training, prediction, evaluation and export of a mask model, with a stub network on CarcassDefect data."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from synth.datasets.masks import decode_mask
from synth.errors import SynthError
from tests.trainers.fast_training import build_fast_options, write_sim_and_real
from tests.trainers.square_datasets import draw_squares
from tests.trainers.stub_mask_model import (
    GREEN,
    RED,
    STUB_SETTINGS,
    StubMaskNetwork,
    make_carcass_frames,
    make_square_mask,
    write_carcass_dataset,
)
from tests.trainers.tiny_public_models import mock_model_download
from trainers import compare, evaluate, export, predict, train
from trainers.exporting.verification import verify_export_outputs
from trainers.inference.detector import Detector, open_detector
from trainers.runs import read_run_metadata
from trainers.tiling import Tiling
from trainers.training.plan import MAX_VAL_IMAGES
from trainers.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("register_stub_model")

TWO_SQUARES = [(GREEN, 5, 7), (RED, 40, 21)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_carcass_dataset(tmp_path_factory.mktemp("data") / "carcasses", make_carcass_frames(12))


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    return train_stub(tmp_path_factory.mktemp("run"), dataset)


def train_stub(run_directory, real, init="scratch", **settings):
    train("carcass", real=real, out=run_directory, init=init, settings=STUB_SETTINGS | settings, device="cpu")
    return run_directory


def predict_two_squares(model, tmp_path):
    Image.fromarray(draw_squares(TWO_SQUARES, (64, 40))).save(tmp_path / "two.png")
    result = predict(model, tmp_path / "two.png", tmp_path / "predictions")
    detections = json.loads((result.out / "detections.jsonl").read_text())["detections"]
    return result, sorted(detections, key=lambda detection: detection["bbox"])


@pytest.mark.parametrize("is_imported", [False, True])
def test_defective_carcass_fails_and_normal_one_passes(synth, dataset, run, tmp_path, is_imported):
    if is_imported:
        assert synth("import", dataset, "--out", tmp_path / "imported").status == 0
        run = train_stub(tmp_path / "run", tmp_path / "imported")
    result, (green, red) = predict_two_squares(run, tmp_path)
    assert (green["class"], green["verdict"], list(green["defects"])) == ("normal", "pass", [])
    assert (red["class"], red["verdict"], list(red["defects"])) == ("defect", "fail", ["dirt"])
    rows = csv.DictReader((result.out / "verdicts.csv").read_text("utf-8-sig").splitlines())
    verdicts = {(row["left"], row["verdict"], row["defects"]) for row in rows}
    assert verdicts == {("5.0", "pass", ""), ("40.0", "fail", "dirt")}
    assert "Pass: 1. Fail: 1." in str(result)


@pytest.mark.parametrize("export_format", [None, "onnx", "openvino"])
def test_masks_are_written_and_drawn_in_image_coordinates(run, tmp_path, export_format):
    model = export(run, tmp_path / "out", format=export_format).path if export_format else run
    result, detections = predict_two_squares(model, tmp_path)
    assert open_detector(model).card.pass_calibration == read_run_metadata(run).pass_calibration
    overlay = np.asarray(Image.open(result.out / "drawn" / "two.jpg"), int)
    for detection, (_, left, top) in zip(detections, TWO_SQUARES, strict=True):
        assert (decode_mask(detection["segmentation"]) == make_square_mask(left, top, (64, 40))).all()
        assert np.abs(overlay - draw_squares(TWO_SQUARES, (64, 40)))[top + 5, left + 4].max() > 20
    if export_format == "onnx":
        onnx_bytes = (tmp_path / "out" / f"{run.name}-fp32.onnx").read_bytes()
        outputs = onnx.load_from_string(onnx_bytes).graph.output
        assert [output.name for output in outputs][1:] == ["kernels", "features"]
        assert str(Path(__file__).parent).encode() not in onnx_bytes


@pytest.mark.parametrize("scale", [1, 3])
def test_tiled_inference_gives_complete_masks(run, scale):
    backend = open_detector(run).backend
    tiling = Tiling(input_px=64, picture_px=150, overlap_px=24)
    metadata = backend.run_metadata.model_copy(update={"tiling": tiling})
    squares = [(RED, 60, 3), (GREEN, 82, 58), (GREEN, 141, 90), (RED, 0, 40)]
    rgb = draw_squares(squares, (150, 100)).repeat(scale, 0).repeat(scale, 1)
    detections = Detector(replace(backend, run_metadata=metadata)).detect(rgb)
    masks = detections.masks[np.argsort(detections.boxes[:, 1])]
    for mask, (_, left, top) in zip(masks, sorted(squares, key=lambda square: square[2]), strict=True):
        expected = make_square_mask(left, top, (150, 100)).repeat(scale, 0).repeat(scale, 1)
        assert (decode_mask(mask) != expected).sum() <= 0.15 * (scale > 1) * expected.sum()


def test_export_verification_accepts_reordered_queries_and_rejects_different_masks(run):
    backend = open_detector(run).backend

    def transform_outputs(transform):
        return replace(backend, forward=lambda pixels: transform(*backend.forward(pixels)))

    reordered = transform_outputs(lambda rows, kernels, features: (rows[:, ::-1], kernels[:, ::-1], features))
    flipped = transform_outputs(lambda rows, kernels, features: (rows, kernels, features[..., ::-1]))
    verify_export_outputs(backend, reordered)
    with pytest.raises(SynthError, match="of a mask's logits"):
        verify_export_outputs(backend, flipped)


def test_evaluation_separates_masks_from_boxes_and_single_from_multiple_carcasses(run, tmp_path):
    # These masks have an IoU of 5/8 with the predicted ones.
    short_masks = write_carcass_dataset(tmp_path / "short", make_carcass_frames(6), height=5, seed=50)
    result = evaluate(run, short_masks, tmp_path / "scores")
    metrics, box_metrics = result.figures, result.figures["boxes"]
    assert (metrics["scored_on"], metrics["objects"]) == ("masks", 12)
    assert [metrics[key] for key in ("ap", "ap50", "ap75", "ap95")] == pytest.approx([0.3, 1, 0, 0])
    box_rows = box_metrics, *box_metrics["by_class"], *box_metrics["by_density"]
    assert [row["ap95"] for row in box_rows] == pytest.approx([1] * 5)
    density_counts = [(row["group"].split()[0], row["objects"]) for row in metrics["by_density"]]
    assert density_counts == [("single", 2), ("multiple", 10)]
    assert metrics["by_defect"] == [{"group": "dirt", "objects": 4, "precision": 1, "recall": 1, "f1": 1}]
    assert "Masks: AP 0.300" in str(result) and "Boxes: AP 1.000" in str(result)
    assert len(list(result.out.glob("grad_cam/*.png"))) == 6
    assert "Grad-CAM of aa" in (result.out / "report.html").read_text()


def test_grad_cam_is_high_only_on_the_detection(run):
    detector = open_detector(run)
    heatmap = detector.backend.compute_grad_cam(detector.prepare_input(draw_squares([(RED, 40, 21)])), 0.5)
    assert heatmap[make_square_mask(40, 21)].max() == 1 > 0.1 > heatmap[~make_square_mask(40, 21)].max()


def test_comparison_uses_mask_ap(dataset, tmp_path, monkeypatch):
    mock_model_download(monkeypatch)
    real = write_carcass_dataset(tmp_path / "short", make_carcass_frames(12), height=7, seed=50)
    settings = STUB_SETTINGS | {"real_steps": 1, "finetune_lr": 1e-6}
    table = compare(
        "carcass", sim=dataset, real=real, out=tmp_path / "out", init="scratch", settings=settings
    )
    assert (table.rows[0].training, table.rows[0].ap.value) == ("sim-only", pytest.approx(0.8))
    assert "IoU is computed on masks" in str(table)


def test_box_only_labels_are_rejected_before_any_write(synth, run, tmp_path):
    boxes_only, _ = write_sim_and_real(tmp_path, sim_classes=["normal"])
    for arguments in (("train", "carcass", "--sim", boxes_only), ("evaluate", run, boxes_only)):
        result = synth(*arguments, "--out", tmp_path / "out")
        assert (result.status, (tmp_path / "out").exists()) == (2, False)
        assert "have only a box, and this model needs masks" in result.err


def test_run_of_another_model_is_rejected_as_init_and_as_out(synth, dataset, run, tmp_path):
    result = synth("train", "goose", "--real", dataset, "--init", run, "--out", tmp_path / "out")
    assert result.status == 2 and "is a carcass model, not a goose model" in result.err
    result = synth("train", "goose", "--real", dataset, "--out", run, *build_fast_options())
    assert result.status == 2 and "was started with model carcass, not goose." in result.err


def test_fine_tuning_without_defect_labels_keeps_the_defect_types(run, tmp_path, monkeypatch):
    path = write_carcass_dataset(tmp_path / "plain", make_carcass_frames(6)) / "annotations.json"
    path.write_text(path.read_text().replace('"defects"', '"other"'))
    defect_labels, compute_losses = [], StubMaskNetwork.compute_losses

    def record_defect_labels(network, batches, *arguments):
        defect_labels.extend(batch.defects for batch in batches)
        return compute_losses(network, batches, *arguments)

    monkeypatch.setattr(StubMaskNetwork, "compute_losses", record_defect_labels)
    fine_tuned = train_stub(tmp_path / "fine_tuned", path.parent, run, real_steps=2)
    assert read_run_metadata(fine_tuned).defect_types == ("dirt",)
    assert torch.cat(defect_labels).unique().tolist() == [-1]


@pytest.mark.parametrize("optimiser", ["adamw", "adam", "sgd"])
def test_network_with_dropout_resumes_to_the_same_weights(dataset, tmp_path, monkeypatch, optimiser):
    settings = {"optimiser": optimiser, "real_steps": 4, "save_every_s": 0}
    save_checkpoint = Trainer.save_checkpoint

    def save_then_interrupt(trainer, path):
        save_checkpoint(trainer, path)
        if trainer.progress.step == 2:
            raise KeyboardInterrupt

    expected = read_run_metadata(train_stub(tmp_path / "uninterrupted", dataset, **settings))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "save_checkpoint", save_then_interrupt)
        train_stub(tmp_path / "interrupted", dataset, **settings)
    resumed = read_run_metadata(train_stub(tmp_path / "interrupted", dataset, **settings))
    assert resumed.stages[0].end_digest == expected.stages[0].end_digest


def test_gradient_accumulation_after_out_of_memory_gives_the_same_gradient(dataset, tmp_path, monkeypatch):
    gradients, micro_batch_sizes, compute_losses = [], [], StubMaskNetwork.compute_losses

    def compute_within_limit(network, batches, *arguments):
        if len(batches[0].images) > max_images:
            raise torch.OutOfMemoryError
        micro_batch_sizes.append(len(batches[0].images))
        return compute_losses(network, batches, *arguments)

    def record_gradient(parameters, max_norm):
        gradients.append(parameters[0].grad)
        return torch.ones(())

    monkeypatch.setattr(StubMaskNetwork, "compute_losses", compute_within_limit)
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda images, _: images)
    monkeypatch.setattr("trainers.training.trainer.select_autocast_dtype", lambda _: None)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", record_gradient)
    for max_images in (5, 2):
        train_stub(tmp_path / str(max_images), dataset, batch=5, real_steps=1)
    assert micro_batch_sizes == [5, 2, 1, 2, 2]  # the split into 2 + 3 fails on its second pass
    torch.testing.assert_close(*gradients)


def test_training_calibrates_on_the_whole_val_split(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(MAX_VAL_IMAGES, "real", 1)
    real = write_carcass_dataset(tmp_path / "data", make_carcass_frames(24))
    run = train_stub(tmp_path / "run", real, miss_rate=0.4, min_val_images=0)
    calibration = read_run_metadata(run).pass_calibration
    metrics = evaluate(run, real, split="val").figures["verdicts"]
    assert calibration.sample_size == metrics["defects_passed"]["total"] > 1
    assert (calibration.threshold, calibration.miss_rate, metrics["false_rejects"]["count"]) == (0, 0.4, 0)
    assert "miss_rate" not in caplog.text


def test_training_warns_once_about_too_few_defective_carcasses(dataset, tmp_path, caplog):
    sim = write_carcass_dataset(tmp_path / "sim", make_carcass_frames(6), seed=50)
    settings = STUB_SETTINGS | {"sim_steps": 1, "real_steps": 1}
    metadata = train(
        "carcass", sim=sim, real=dataset, out=tmp_path / "run", init="scratch", settings=settings
    )
    assert metadata.pass_calibration.threshold >= 0.9
    assert caplog.text.count("needs 49 detected defective carcasses") == 1
