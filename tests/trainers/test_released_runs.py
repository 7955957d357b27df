"""Runs written by earlier releases must load, predict and resume as they did in those releases.

`released_runs/record.py` recorded each sample with the release's own code. Run it for each new release.
"""

import json
import logging

import numpy as np
import pytest
from safetensors.numpy import save_file

from synth.datasets.masks import decode_mask
from tests.trainers.released_runs import record
from trainers import train
from trainers.adapters import MODELS, load_trainable_network
from trainers.inference.verdicts import UNCALIBRATED_THRESHOLD
from trainers.provenance import read_provenance
from trainers.runs import read_run_metadata

RELEASES = ("0.1.0", "0.2.0", "0.3.0")
UNRELEASED_MODELS = {"detect", "segment", "pose", "obb"}
SAMPLES = {
    (release, name): sample
    for release in RELEASES
    for name, sample in json.loads((record.SAMPLE_DIRECTORY / f"{release}.json").read_text()).items()
}
CHECKPOINT_RELEASES = [release for (release, _), sample in SAMPLES.items() if "checkpoint" in sample]


def read_tensor_shapes(name):
    return json.loads((record.SAMPLE_DIRECTORY / "tensor_shapes" / f"{name}.json").read_text())


def assert_detections_match(detections, expected_detections):
    """The tolerances allow for floating-point differences between processors and torch versions."""
    assert len(detections) == len(expected_detections) > 0
    for detection, expected in zip(detections, expected_detections, strict=True):
        assert detection.keys() == expected.keys()
        assert detection["class"] == expected["class"]
        if "verdict" in expected:  # these runs are uncalibrated, so a pass needs a high score
            is_confident = expected["score"] > UNCALIBRATED_THRESHOLD
            assert detection["verdict"] == (expected["verdict"] if is_confident else "fail")
        assert detection["score"] == pytest.approx(expected["score"], abs=5e-4)
        assert detection["bbox"] == pytest.approx(expected["bbox"], abs=0.05)
        assert detection.get("defects") == pytest.approx(expected.get("defects"), abs=2e-3)
        if "segmentation" in expected:
            assert (
                decode_mask(detection["segmentation"]) != decode_mask(expected["segmentation"])
            ).sum() <= 4


@pytest.fixture(scope="module", params=SAMPLES, ids="-".join)
def released_run(request, tmp_path_factory):
    """The directory of a recorded run, its sample, and its tensor shapes."""
    sample, shapes = SAMPLES[request.param], read_tensor_shapes(request.param[1])
    directory = tmp_path_factory.mktemp("released_run")
    for file_name, content in sample["files"].items():
        (directory / file_name).write_text(json.dumps(content))
    save_file(record.generate_weights(shapes), directory / "weights.safetensors")
    yield directory, sample, shapes
    (directory / "weights.safetensors").unlink()  # up to 60 MB


def test_every_released_model_has_a_sample():
    models = {sample["arguments"]["model"] for sample in SAMPLES.values()}
    assert models == MODELS.keys() - UNRELEASED_MODELS


def test_metadata_keeps_every_stored_key_and_value(released_run):
    directory, sample, _ = released_run
    stored, loaded = sample["files"]["run.json"], read_run_metadata(directory).model_dump(mode="json")
    assert {key: loaded[key] for key in stored} == stored
    assert (
        json.loads(read_provenance(directory).model_dump_json(exclude_unset=True))
        == sample["files"]["seen.json"]
    )


def test_network_has_the_released_tensor_names_and_shapes(released_run):
    directory, _, shapes = released_run
    tensors = load_trainable_network(directory).state_dict()
    assert {name: list(tensor.shape) for name, tensor in tensors.items()} == shapes


def test_predictions_match_the_release(released_run, tmp_path):
    directory, sample, _ = released_run
    detections = record.predict_detections(directory, tmp_path, sample["confidence"])
    assert_detections_match(detections, sample["detections"])


def test_original_command_recognises_the_finished_run(released_run, caplog):
    """This compares `plan.json`, including the data fingerprint, with the plan that is computed today."""
    directory, sample, _ = released_run
    with caplog.at_level(logging.INFO, "trainers"):
        train(**sample["arguments"], real=record.DATASET, out=directory, device="cpu")
    assert "already trained" in caplog.text


@pytest.mark.parametrize("release", CHECKPOINT_RELEASES)
def test_checkpoint_resumes_to_the_released_run(release, tmp_path):
    """The checkpoint is from the last step, so the finished run must have its best weights."""
    sample, directory = SAMPLES[release, "goose"], tmp_path / "run"
    checkpoint, weights = sample["checkpoint"], record.generate_weights(read_tensor_shapes("goose"))
    tensors = {key: np.ones(shape, np.float32) for key, shape in checkpoint["optimiser_shapes"].items()}
    for group in checkpoint["weight_groups"]:
        tensors |= {f"{group}/{name}": weights[name] * (group == "kept") for name in weights}
    directory.mkdir()
    (directory / "plan.json").write_text(json.dumps(sample["files"]["plan.json"]))
    arrays = {key: np.asarray(tensor) for key, tensor in tensors.items()}
    save_file(arrays, directory / "checkpoint.safetensors", checkpoint["metadata"])

    (stage,) = train(**sample["arguments"], real=record.DATASET, out=directory, device="cpu").stages

    (expected_stage,) = sample["files"]["run.json"]["stages"]
    assert stage.model_dump(mode="json") | {"end_digest": None} == expected_stage | {"end_digest": None}
    detections = record.predict_detections(directory, tmp_path / "predictions", sample["confidence"])
    assert_detections_match(detections, sample["detections"])


def test_new_checkpoint_has_the_released_keys(tmp_path):
    sample = SAMPLES[CHECKPOINT_RELEASES[-1], "goose"]
    record.train_and_keep_checkpoint(sample["arguments"], tmp_path)
    checkpoint, expected = record.describe_checkpoint(tmp_path), sample["checkpoint"]
    assert checkpoint["weight_groups"] == expected["weight_groups"]
    assert checkpoint["optimiser_shapes"] == expected["optimiser_shapes"]
    progress, expected_progress = (json.loads(c["metadata"]["progress"]) for c in (checkpoint, expected))
    assert progress.keys() == expected_progress.keys()
