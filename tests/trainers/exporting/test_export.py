import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import thop
import torch

from synth.errors import SynthError
from tests.trainers.exporting.stock_ultralytics import assert_same_detections, predict_in_ultralytics
from tests.trainers.square_datasets import (
    draw_squares,
    make_frames,
    make_run_metadata,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
)
from trainers.adaptation import train
from trainers.adapters import load_inference_network, save_untrained_run
from trainers.evaluation.evaluate import evaluate
from trainers.exporting import converters
from trainers.exporting.export import export
from trainers.exporting.verification import (
    load_calibration_data,
    measure_export_accuracy,
    sample_calibration_inputs,
    verify_export_outputs,
)
from trainers.inference.detector import Detector, open_detector
from trainers.tiling import Tiling
from trainers.training.plan import resolve_settings

SIDE_PX = 16


def sample_frames(count, rng):
    """Up to four geese, each at a random position in its own quadrant of the image."""
    quadrants = np.array([[0, 0], [32, 0], [0, 32], [32, 32]])
    frames = {}
    for name, squares in make_frames(count).items():
        corners = rng.permutation(quadrants) + rng.integers(2, 14, (4, 2))
        frames[name] = [(0, *corner) for corner in corners[: len(squares)].tolist()]
    return frames


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("farm") / "dataset", np.random.default_rng(0)
    for index, (split, count) in enumerate({"train": 16, "val": 8, "test": 4}.items()):
        write_square_dataset(
            directory / split, sample_frames(count, rng), classes=("goose",), side=SIDE_PX, seed=100 * index
        )
    return directory


@pytest.fixture(scope="module")
def run(dataset):
    """A YOLO run trained on the squares."""
    settings = {"real_steps": 80, "batch": 8, "input_px": 64, "mosaic": 0, "colour": 0, "zoom": 1}
    train(out=dataset.parent / "run", real=dataset, init="scratch", settings=settings, device="cpu")
    return dataset.parent / "run"


@pytest.fixture(scope="module")
def exports(run):
    return {format: export(run, format=format).path for format in ("onnx", "openvino")}


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_export_matches_its_run_on_another_image_shape(run, exports, format):
    rgb = draw_squares([(0, 20, 12), (0, 80, 16)], (128, 60), side=2 * SIDE_PX)
    expected, actual = (open_detector(model, "cpu").detect(rgb, 0.01) for model in (run, exports[format]))
    assert len(expected) >= 2
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_export_scores_equal_to_its_run_and_contains_no_paths(run, dataset, exports, format, tmp_path):
    copy_directory = tmp_path / "copied"
    shutil.copytree(exports[format].parent, copy_directory)
    expected, actual = (
        evaluate(model, dataset, tmp_path / "out", split="all", device="cpu").figures
        for model in (run, copy_directory / exports[format].name)
    )
    assert expected["ap50"] > 0.9
    assert expected["seen_images"] == 24
    for name in ("ap", "f1", "confidence", "input", "parameters", "gflops", "seen_images"):
        assert actual[name] == pytest.approx(expected[name], abs=1e-3)
    assert dataset.parent.name.encode() not in exports[format].read_bytes()


@pytest.mark.parametrize("name", ["run-fp32.onnx", "run-fp32_openvino_model"])
@pytest.mark.parametrize("scale", [1, 2])
def test_ultralytics_scales_images_to_the_size_of_the_run(run, exports, name, scale):
    rgb = draw_squares([(0, 6, 8), (0, 40, 36)], side=SIDE_PX).repeat(scale, 0).repeat(scale, 1)
    result = predict_in_ultralytics(run / "exports" / name, rgb)
    assert_same_detections(result, open_detector(run, "cpu").detect(rgb, 0.25))


def test_ultralytics_runs_a_tiled_run_in_one_pass_at_the_scale_of_training(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("exports"))
    backend, tiling = open_detector(run, "cpu").backend, Tiling(input_px=64, picture_px=128, overlap_px=32)
    (copy / "run.json").write_text(
        backend.run_metadata.model_copy(update={"tiling": tiling}).model_dump_json()
    )
    rgb = draw_squares([(0, 6, 8), (0, 40, 36), (0, 100, 70)], (128, 128), side=SIDE_PX)
    result = predict_in_ultralytics(export(copy).ultralytics_path, rgb)
    untiled = backend.run_metadata.model_copy(update={"tiling": Tiling.without_tiles(128)})
    assert_same_detections(result, Detector(replace(backend, run_metadata=untiled)).detect(rgb, 0.25))


def test_parameters_and_flops_match_the_ultralytics_counter(run):
    network = load_inference_network(run, "cpu")
    multiply_adds, parameters = thop.profile(network, [torch.zeros(1, 3, 64, 64)], verbose=False)
    cost = open_detector(run, "cpu").backend.compute_cost()
    assert (cost.parameters, cost.gflops) == pytest.approx((parameters, 2 * multiply_adds / 1e9), rel=0.03)


def assert_accuracy(summary, dataset, max_ap_loss, max_megabytes):
    accuracy = summary["accuracy"]
    assert (accuracy["split"], accuracy["images"]) == ("val", 8)
    assert accuracy["ap"] == pytest.approx(evaluate(summary["path"], dataset, split="val").figures["ap"])
    assert accuracy["ap_lost"] == pytest.approx(accuracy["run_ap"] - accuracy["ap"])
    assert accuracy["ap_lost"] < max_ap_loss
    assert summary["megabytes"] < max_megabytes  # FP32 is 10 MB
    rgb = draw_squares([(0, 6, 8), (0, 40, 36)], side=SIDE_PX)
    result = predict_in_ultralytics(summary["ultralytics_path"], rgb)
    assert_same_detections(result, open_detector(summary["path"]).detect(rgb, 0.25), score_tolerance=0.01)


@pytest.mark.parametrize(
    ("name", "precision", "max_ap_loss", "max_megabytes"),
    [("m.onnx", "fp16", 0.02, 6), ("m.xml", "fp16", 0.02, 6), ("m.onnx", "int8", 0.15, 4)],
)
def test_reduced_precision_is_smaller_and_reports_the_measured_ap_loss(
    synth, run, dataset, tmp_path, name, precision, max_ap_loss, max_megabytes
):
    before = snapshot_directory(dataset)
    result = synth("export", run, "--precision", precision, "--out", tmp_path / name, "--json")
    assert_accuracy(json.loads(result.out), dataset, max_ap_loss, max_megabytes)
    assert "Only 8 images were scored" in result.err
    assert snapshot_directory(dataset) == before
    if name == "m.onnx":
        onnx.checker.check_model(tmp_path / name)


def test_calibration_uses_tiles_of_training_images_only(dataset, tmp_path):
    calibration = load_calibration_data(
        open_detector(write_square_detector(tmp_path / "m.onnx")).backend, dataset, None, None
    )
    assert {image.path.parent.name for image in calibration.train.images} == {"train"}
    inputs = sample_calibration_inputs(
        calibration.train, make_run_metadata(Tiling(input_px=32, picture_px=128, overlap_px=16))
    )
    assert (len(inputs), {rgb.shape for rgb in inputs}) == (128, {(32, 32, 3)})


def test_ap_loss_is_measured_on_train_without_a_held_out_split(tmp_path):
    backend = open_detector(write_square_detector(tmp_path / "m.onnx")).backend
    calibration = load_calibration_data(
        backend, write_square_dataset(tmp_path / "dataset", make_frames(1)), None, None
    )
    assert "train split" in str(measure_export_accuracy(backend, backend, calibration))


def test_yolov8_exports_with_its_tiling_and_overwrites_an_earlier_export(synth, tmp_path):
    tiling = Tiling(input_px=64, picture_px=200, overlap_px=16)
    metadata = save_untrained_run(tmp_path / "run", ["goose", "duck"], tiling, architecture="yolov8n")
    earlier_export = write_square_detector(tmp_path / "half.onnx")
    result = synth("export", tmp_path / "run", "--precision", "fp16", "--out", earlier_export)
    assert open_detector(earlier_export).card == metadata
    assert "The AP loss was not measured" in result.err
    rejected = synth("export", tmp_path / "run", "--precision", "int8")
    assert (rejected.status, "Pass --data DIR" in rejected.err) == (2, True)


def test_export_that_differs_from_its_run_is_not_written(run, tmp_path, monkeypatch):
    trace_network = converters.trace_network

    def trace_with_negated_kernel(*arguments):
        model = trace_network(*arguments)
        kernel = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
        kernel.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(kernel), kernel.name))
        return model

    monkeypatch.setattr(converters, "trace_network", trace_with_negated_kernel)
    with pytest.raises(SynthError, match="differs from the run"):
        export(run, tmp_path)
    assert not snapshot_directory(tmp_path)


def test_export_into_the_training_data_is_rejected(synth, run, dataset):
    rejected = synth("export", run, "--out", dataset)
    assert (rejected.status, list(dataset.glob("*.onnx"))) == (2, [])


def test_export_never_overwrites_user_files(synth, run, dataset, tmp_path):
    for name in ("mine.onnx", "firmware.bin", "notes.txt"):
        (tmp_path / name).write_text("the only copy")
    before = snapshot_directory(tmp_path)
    for arguments, message in [
        (["--out", tmp_path / "mine.onnx"], "mine.onnx already exists and will not be overwritten"),
        (["--out", tmp_path / "firmware.xml"], "firmware.bin already exists and will not be overwritten"),
        (["--out", tmp_path / "notes.txt"], "notes.txt is a file"),
        (["--out", tmp_path / "new.onnx", "--format", "openvino"], "must end in .xml"),
        (["--out", dataset / "new.onnx", "--data", dataset], "overlaps the input"),
        (["--out", dataset / "new.onnx", "--precision", "int8"], "overlaps the input"),
    ]:
        result = synth("export", run, *arguments)
        assert (result.status, message in result.err) == (2, True)
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize("corrupt_file", ["run.json", "weights.safetensors", "seen.json"])
@pytest.mark.parametrize("command", ["export", "predict", "evaluate"])
def test_corrupt_run_reports_one_error(synth, run, dataset, tmp_path, corrupt_file, command):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("exports"))
    (copy / corrupt_file).write_bytes((run / corrupt_file).read_bytes()[:100])
    result = synth(command, copy, *[dataset][: command != "export"])
    [message] = result.err.splitlines()
    assert (result.status, message.startswith(str(copy / corrupt_file))) == (2, True)


def test_openvino_export_without_weights_reports_one_error(synth, exports, dataset, tmp_path):
    result = synth("predict", shutil.copy(exports["openvino"], tmp_path), dataset)
    [message] = result.err.splitlines()
    assert (result.status, ".bin" in message) == (2, True)


def run_isolated(home, arguments, missing_modules=()):
    """Run the CLI with `home` as HOME, without `missing_modules`. Any network connection aborts it."""
    program = f"""
import os, sys
sys.modules.update(dict.fromkeys({missing_modules!r}))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
from herdsynth.cli import main
sys.exit(main())
"""
    home.mkdir(exist_ok=True)
    # Use a clean environment, because the libraries disable telemetry when CI is set.
    environment = {"HOME": str(home), "OMP_NUM_THREADS": "1", "PATH": os.environ["PATH"]}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_export_runs_without_torch_or_telemetry(exports, dataset, tmp_path, format):
    missing_modules = ("torch", "torchvision", "ultralytics", "timm", "safetensors", "onnx", "nncf", "bpy")
    predicted, scored = (
        run_isolated(
            tmp_path / "home",
            [command, exports[format], dataset, "--out", tmp_path / command, "--json"],
            missing_modules,
        )
        for command in ("predict", "evaluate")
    )
    assert (predicted.returncode, scored.returncode) == (0, 0), predicted.stderr + scored.stderr
    assert json.loads(predicted.stdout)["detections"] == pytest.approx(76, abs=8)
    assert json.loads(scored.stdout)["ap50"] > 0.9
    assert not snapshot_directory(tmp_path / "home")  # telemetry would write a client ID there


@pytest.mark.slow
def test_openvino_int8_keeps_ap_has_no_telemetry_and_prints_only_json(run, dataset, tmp_path):
    arguments = ["export", run, "--precision", "int8", "--out", tmp_path / "model.xml", "--json"]
    result = run_isolated(tmp_path / "home", arguments)
    assert_accuracy(json.loads(result.stdout), dataset, max_ap_loss=0.15, max_megabytes=4.5)
    assert not snapshot_directory(tmp_path / "home")


def test_missing_library_error_names_the_extra(run, exports, dataset, tmp_path):
    for model, library, extra in ((run, "torch", "train"), (exports["onnx"], "onnxruntime", "onnx")):
        result = run_isolated(
            tmp_path / "home", ["predict", model, dataset, "--out", tmp_path / "out"], (library,)
        )
        [message] = result.stderr.splitlines()
        assert (result.returncode, f"herdsynth[{extra}]" in message) == (2, True)


def test_verification_pairs_tied_queries_by_their_masks():
    rng = np.random.default_rng(0)
    kernels, features = rng.normal(size=(1, 6, 4)), rng.normal(size=(1, 4, 8, 8))
    metadata = make_run_metadata(Tiling.without_tiles(64), ["normal"])
    metadata = metadata.model_copy(update={"model": "carcass", "square_input": True, "masks": True})

    def make_backend(query_kernels):
        outputs = [np.ones((1, 6, 5)), query_kernels, features]
        return SimpleNamespace(run_metadata=metadata, forward=lambda _: outputs)

    verify_export_outputs(make_backend(kernels), make_backend(kernels[:, ::-1]))
    with pytest.raises(SynthError, match="of a mask's logits"):
        verify_export_outputs(make_backend(kernels), make_backend(kernels + 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["goat", "carcass"])
def test_openvino_export_of_a_transformer_matches_its_run(tmp_path, model):
    torch.manual_seed(0)
    # An untrained MobileNet scores cells almost equally, so the runtimes can select different proposals.
    settings = resolve_settings(model, "small", {"backbone": "resnet18"}).model_dump()
    save_untrained_run(tmp_path, ["normal"], Tiling.without_tiles(160), model, **settings)
    detections = open_detector(export(tmp_path, format="openvino").path).detect(draw_squares([], (90, 50)), 0)
    assert detections.masks[0]["size"] == [50, 90]
