import json
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from PIL import Image

from synth.importing.load import load_labelled
from synth.output_paths import LOCK_FILE
from tests.trainers.fast_training import (
    FAST_SETTINGS,
    build_fast_options,
    read_weight_bytes,
    write_sim_and_real,
)
from tests.trainers.square_datasets import (
    make_annotation,
    make_frames,
    snapshot_directory,
    write_square_dataset,
)
from trainers import adapters, train
from trainers.image_identity import compute_file_digest
from trainers.provenance import read_provenance
from trainers.runs import read_run_metadata
from trainers.training.trainer import Trainer

FAST_OPTIONS = build_fast_options()


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return write_sim_and_real(tmp_path_factory.mktemp("datasets"))


@pytest.fixture(scope="module")
def sim(datasets):
    return datasets[0]


@pytest.fixture(scope="module")
def real(datasets):
    return datasets[1]


@pytest.fixture(scope="module")
def finished_run(sim, real, tmp_path_factory):
    """A two-stage run that was never interrupted."""
    directory = tmp_path_factory.mktemp("finished_run")
    train_fast(directory, sim, real)
    return directory


def train_fast(out, sim, real, init="scratch", **settings):
    return train(out=out, sim=sim, real=real, init=init, settings=FAST_SETTINGS | settings, device="cpu")


def test_run_has_only_json_and_safetensors_and_contains_its_sim_stage_as_a_run(finished_run):
    suffixes = {path.suffix for path in finished_run.rglob("*.*") if path.name != LOCK_FILE}
    assert suffixes == {".json", ".safetensors"}
    assert [stage.name for stage in read_run_metadata(finished_run).stages] == ["sim", "real"]
    assert [stage.name for stage in read_run_metadata(finished_run / "sim").stages] == ["sim"]
    assert [source.real for source in read_provenance(finished_run / "sim").sources] == [False]


def test_training_stays_offline_and_does_not_modify_its_inputs(synth, tmp_path, monkeypatch):
    connections = []
    monkeypatch.setattr(socket.socket, "connect", lambda *address: connections.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: connections.append(address))
    sim, real = write_sim_and_real(tmp_path / "in")
    before = snapshot_directory(tmp_path / "in")
    paths = "--sim", sim, "--real", real, "--out", tmp_path / "run"
    result = synth("train", "goose", *paths, *FAST_OPTIONS, "--json")
    assert (result.status, connections, snapshot_directory(tmp_path / "in")) == (0, [], before)
    assert json.loads(result.out)["tiling"]["input_px"] == 64


def test_weights_do_not_depend_on_the_test_split(tmp_path):
    for name, seed in (("a", 100), ("b", 200)):
        write_square_dataset(tmp_path / name / "train", make_frames(10))
        write_square_dataset(tmp_path / name / "test", make_frames(seed // 20), size=(seed, seed), seed=seed)
        train_fast(tmp_path / f"run-{name}", None, tmp_path / name)
    assert read_weight_bytes(tmp_path / "run-a") == read_weight_bytes(tmp_path / "run-b")
    images = load_labelled(tmp_path / "a").images
    expected_digests = {compute_file_digest(image.path) for image in images if image.split != "test"}
    assert set(read_provenance(tmp_path / "run-a").sources[0].digests) == expected_digests


def test_weights_do_not_depend_on_the_content_of_a_crowd_region(tmp_path):
    annotations = [make_annotation(0, 3, 3), make_annotation(0, 30, 30, side=34, iscrowd=1)]
    for name, crowd_squares in (("a", []), ("b", [(0, 40, 40), (0, 52, 50)])):
        frames = {"one.png": ([(0, 3, 3), *crowd_squares], annotations)}
        train_fast(tmp_path / f"run-{name}", None, write_square_dataset(tmp_path / name, frames))
    assert read_weight_bytes(tmp_path / "run-a") == read_weight_bytes(tmp_path / "run-b")


def test_seed_and_mix_change_the_weights(sim, real, finished_run, tmp_path):
    train(out=tmp_path / "seed", sim=sim, init="scratch", settings=FAST_SETTINGS, seed=1, device="cpu")
    assert read_weight_bytes(tmp_path / "seed") != read_weight_bytes(finished_run / "sim")
    for mix in (0.5, 2):
        train_fast(tmp_path / str(mix), sim, real, mix=mix)
    assert read_weight_bytes(tmp_path / "2" / "sim") == read_weight_bytes(finished_run / "sim")
    assert len({read_weight_bytes(run) for run in (finished_run, tmp_path / "0.5", tmp_path / "2")}) == 3


@pytest.mark.parametrize("save_count", [2, 3, 5])
def test_interrupted_run_resumes_to_the_same_weights(
    datasets, finished_run, tmp_path, monkeypatch, save_count
):
    save_checkpoint, saved_steps = Trainer.save_checkpoint, []

    def save_then_interrupt(trainer, path):
        save_checkpoint(trainer, path)
        saved_steps.append(trainer.progress.step)
        if len(saved_steps) == save_count:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "save_checkpoint", save_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_fast(tmp_path, *datasets, save_every_s=0)
    train_fast(tmp_path, *datasets, save_every_s=0)
    assert saved_steps == [1, 2, 3, 1, 2, 3]
    assert read_weight_bytes(tmp_path) == read_weight_bytes(finished_run)
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_second_stage_ignores_a_stale_first_stage_checkpoint(datasets, finished_run, tmp_path, monkeypatch):
    save_run = adapters.save_run

    def save_then_interrupt(*arguments):
        save_run(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(adapters, "save_run", save_then_interrupt)
        train_fast(tmp_path, *datasets, save_every_s=0)
    train_fast(tmp_path, *datasets)
    assert read_weight_bytes(tmp_path) == read_weight_bytes(finished_run)


def test_same_command_resumes_a_killed_process(synth, real, tmp_path):
    arguments = ["train", "goose", "--real", real, "--out", tmp_path, *build_fast_options(real_steps=25)]
    with subprocess.Popen([sys.executable, "-m", "herdsynth", *arguments, "--set=save_every_s=0"]) as process:
        while process.poll() is None and not (tmp_path / "checkpoint.safetensors").exists():
            time.sleep(0.02)
        process.kill()
    assert "has not finished training" in synth("predict", tmp_path, real).err
    result = synth(*arguments)
    assert (result.status, "resuming after step" in result.err) == (0, True)
    assert not list(tmp_path.glob(".*.partial"))


def test_finished_run_is_unchanged_and_a_different_command_lists_the_differences(
    synth, sim, real, finished_run
):
    before = snapshot_directory(finished_run)
    arguments = "train", "goose", "--sim", sim, "--out", finished_run
    assert "already trained" in synth(*arguments, "--real", real, *FAST_OPTIONS).err
    result = synth(*arguments, "--real", real, *build_fast_options(batch=4))
    assert (result.status, "batch 2, not 4" in result.err) == (2, True)
    assert "other real data" in synth(*arguments, *FAST_OPTIONS).err
    assert snapshot_directory(finished_run) == before


def test_name_of_init_run_does_not_affect_training(finished_run, real, tmp_path):
    for name in ("scratch", "other"):
        train_fast(tmp_path / f"from_{name}", None, real, init=shutil.copytree(finished_run, tmp_path / name))
    assert read_weight_bytes(tmp_path / "from_scratch") == read_weight_bytes(tmp_path / "from_other")


def test_init_run_provides_the_initial_weights_and_its_provenance(finished_run, tmp_path):
    _, ducks = write_sim_and_real(tmp_path, real_classes=("duck",))
    metadata = train_fast(tmp_path / "run", None, ducks, init=finished_run)
    assert metadata.stages[0].start_digest == read_run_metadata(finished_run).stages[-1].end_digest
    assert (metadata.classes, len(read_provenance(tmp_path / "run").sources)) == (("duck",), 3)


@pytest.mark.parametrize(("image_count", "kept_step", "confidence"), [(110, 2, 0.6), (10, 3, 0.25)])
def test_validation_selects_weights_and_confidence_only_with_20_images(
    tmp_path, monkeypatch, image_count, kept_step, confidence
):
    class FakeMatches:
        scores, scored_on = iter([0.2, 0.9, 0.5]), "boxes"

        def __init__(self, *_):
            self.ap50 = self.ap = next(self.scores)

        def find_best_confidence(self):
            return 0.6

    monkeypatch.setattr("trainers.training.trainer.match_dataset", FakeMatches)
    monkeypatch.setattr("trainers.training.trainer.MIN_VALIDATION_INTERVAL", 1)
    metadata = train_fast(tmp_path / "run", None, write_sim_and_real(tmp_path, real_count=image_count)[1])
    assert (metadata.stages[0].kept_step, metadata.confidence) == (kept_step, confidence)


def test_diverged_stage_writes_no_model(synth, real, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "trainers.adapters.yolo.network.compute_head_loss", lambda _, outputs, *__: outputs["boxes"].sum() / 0
    )
    result = synth("train", "goose", "--real", real, "--out", tmp_path, *FAST_OPTIONS)
    assert (result.status, "diverged at step 1" in result.err) == (1, True)
    assert not (tmp_path / "run.json").exists()


def test_corrupt_image_is_named_in_the_error(synth, rendered, tmp_path):
    sim = shutil.copytree(rendered, tmp_path / "sim")
    corrupt_path = next((sim / "images" / "train").iterdir())
    corrupt_path.write_bytes(b"not an image")
    result = synth("train", "goose", "--sim", sim, "--out", tmp_path / "run", *build_fast_options(batch=4))
    assert (result.status, corrupt_path.name in result.err) == (2, True)


def test_large_images_are_tiled_and_the_metadata_records_it(tmp_path):
    real = write_square_dataset(tmp_path / "real", make_frames(5), size=(300, 170))
    tiling = train_fast(tmp_path / "run", None, real, input_px=128, picture_px=300).tiling
    assert str(read_run_metadata(tmp_path / "run").tiling) == str(tiling) == "300 px in tiles of 128 px"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["goose"], "Pass --sim DIR, --real DIR or both"),
        (["swan", "--real", "REAL"], "Choose from: detect, segment"),
        (["goose", "--real", "nowhere"], "nowhere"),
        (["goose", "--real", "REAL", "--mix", "1"], "needs both --sim and --real"),
        (["goose", "--real", "REAL", "--epochs", "0"], "--epochs 0: epochs must be"),
        (["goose", "--real", "REAL", "--seed", "-1"], "must be 0 or more"),
        (["goose", "--real", "REAL", "--preset", "papr"], "Did you mean paper?"),
        (["goose", "--real", "REAL", "--set", "btach=4"], "Did you mean batch?"),
        (["goose", "--real", "REAL", "--set", "input_px=100"], "multiple of 32"),
        (["goose", "--real", "REAL", "--set", "architecture=yolo9000"], "as in yolo26n"),
        (["goose", "--real", "REAL", "--set", "backbone=resnet1"], "timm has no model called resnet1"),
        (["goose", "--real", "REAL", "--init", "missing.pt"], "no such file or run"),
        (["goose", "--real", "REAL", "--device", "cuda:99"], "finds no such device"),
    ],
)
def test_invalid_option_is_an_input_error_and_creates_no_directory(synth, real, tmp_path, arguments, message):
    arguments = [real if argument == "REAL" else argument for argument in arguments]
    result = synth("train", *FAST_OPTIONS, *arguments, "--out", tmp_path / "run")
    assert (result.status, message in result.err, (tmp_path / "run").exists()) == (2, True, False), result.err


def test_out_cannot_overlap_an_input_or_contain_unrelated_files(synth, real, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "unrelated.png")
    for out in (real, real / "run", tmp_path, tmp_path / "unrelated.png"):
        before = snapshot_directory(real), snapshot_directory(tmp_path)
        assert synth("train", "goose", "--real", real, "--out", out, *FAST_OPTIONS).status == 2
        assert (snapshot_directory(real), snapshot_directory(tmp_path)) == before


def test_locked_run_directory_is_rejected(synth, real, tmp_path):
    with FileLock(tmp_path / LOCK_FILE):
        result = synth("train", "goose", "--real", real, "--out", tmp_path, *FAST_OPTIONS)
    assert "Another process" in result.err


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="no GPU")
def test_gpu_is_used_when_available(sim, real, tmp_path):
    metadata = train(out=tmp_path, sim=sim, real=real, init="scratch", settings=FAST_SETTINGS)
    assert "cpu" not in {stage.device for stage in metadata.stages}


def test_python_api_does_not_import_torch():
    code = "import sys; from trainers import *; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_class_without_a_training_box_gets_a_warning(synth, tmp_path):
    write_square_dataset(tmp_path / "real" / "train", make_frames(5))
    write_square_dataset(tmp_path / "real" / "test", {"a.png": [(0, 3, 3), (1, 30, 30)]}, seed=50)
    result = synth("train", "goose", "--real", tmp_path / "real", "--out", tmp_path / "run", *FAST_OPTIONS)
    assert "Class duck has no box in the train split of --real (it occurs only in test)" in result.err
    assert "Class goose" not in result.err
