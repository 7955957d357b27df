"""From a recipe to detections through the command line. A second render substitutes for real images."""

import hashlib
import json
import shutil

import pytest

from tests.trainers.fast_training import load_imagenet_or_skip
from trainers.runs import read_run_metadata


@pytest.mark.slow
def test_render_pretrain_finetune_evaluate_export_predict(synth, rendered, tiny, tmp_path):
    load_imagenet_or_skip("resnet18")

    def run_json(*arguments):
        result = synth(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    farm, real, run = tmp_path / "farm", tmp_path / "real", tmp_path / "run"
    options = [f"--set={setting}" for setting in (*tiny, "splits={train: 0.6, val: 0.1, test: 0.3}")]
    run_json("render", "landes_dense", "--out", farm, "--frames", 15, "--seed", 1, "--workers", 1, *options)
    for name in ("images", "labels"):  # a plain YOLO dataset, whose class has a different name
        shutil.copytree(farm / name, real / name)
    (real / "classes.txt").write_text("bird\n")

    run_json(
        *("train", "goose", "--sim", rendered, "--real", real, "--classes", "bird=goose", "--out", run),
        *("--init", "imagenet", "--device", "cpu"),
        *("--set=sim_steps=70", "--set=real_steps=50", "--set=batch=4"),
    )
    sim_stage, real_stage = read_run_metadata(run).stages
    pretrained_digest = hashlib.sha256((run / "sim" / "weights.safetensors").read_bytes()).hexdigest()
    assert sim_stage.start_digest != pretrained_digest == real_stage.start_digest != real_stage.end_digest

    # An untrained network scores under 0.001. The score on a few test frames has a high variance.
    assert run_json("evaluate", run / "sim", rendered, "--split", "train")["ap50"] > 0.25
    assert run_json("evaluate", run, farm, "--split", "train")["ap50"] > 0.15
    test_ap50 = run_json("evaluate", run, farm)["ap50"]
    assert test_ap50 > 0.03

    onnx = tmp_path / "goose.onnx"
    run_json("export", run, "--out", onnx)
    assert run_json("evaluate", onnx, farm)["ap50"] == pytest.approx(test_ap50, abs=0.01)
    torch_result, onnx_result = (
        run_json("predict", model, real / "images" / "test") for model in (run, onnx)
    )
    assert torch_result["detections"] == onnx_result["detections"] > 0
