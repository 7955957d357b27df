"""The results of `predict`, `evaluate` and `count` survive concurrent commands and user edits."""

import json
import subprocess
import sys

import pytest
from PIL import Image

from synth.command_clock import record_command_start
from synth.errors import InputError
from tests.trainers.square_datasets import (
    draw_squares,
    make_frames,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
)
from trainers.inference.outputs import ResultDestination
from trainers.inference.predict import predict


@pytest.fixture
def model(tmp_path):
    return write_square_detector(tmp_path / "models" / "m.onnx")


@pytest.fixture
def images(tmp_path):
    for name in ("a.png", "b.png"):
        Image.fromarray(draw_squares([(0, 3, 5)])).save(tmp_path / name)
    return tmp_path / "a.png", tmp_path / "b.png"


def read_sources(directory):
    return [json.loads(line)["source"] for line in (directory / "detections.jsonl").read_text().splitlines()]


def test_one_of_two_racing_predictions_is_rejected(model, images, tmp_path):
    command = [sys.executable, "-m", "herdsynth", "predict", "--out", tmp_path / "out", model]
    processes = [subprocess.Popen([*command, image], stderr=subprocess.PIPE, text=True) for image in images]
    errors = [process.communicate()[1] for process in processes]
    statuses = [process.returncode for process in processes]
    assert sorted(statuses) == [0, 2]
    assert "Another process" in errors[statuses.index(2)]
    assert read_sources(tmp_path / "out") == [str(images[statuses.index(0)])]


def test_results_finished_during_the_imports_of_a_command_are_kept(model, images, tmp_path):
    with record_command_start():
        predict(model, images[0], tmp_path / "out")
        with pytest.raises(InputError, match="while this command was running"):
            predict(model, images[1], tmp_path / "out")
    assert read_sources(tmp_path / "out") == [str(images[0])]


@pytest.mark.parametrize("has_explicit_out", [True, False])
def test_results_finished_after_validation_are_kept(model, images, tmp_path, has_explicit_out):
    out = tmp_path / "out" if has_explicit_out else None
    destination = ResultDestination.from_options(out, "predictions", model, images[:1])
    predict(model, images[0], out)
    with pytest.raises(InputError, match="Another process"), destination.open_directory():
        pass
    assert read_sources(destination.path) == [str(images[0])]


@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize("command", ["predict", "evaluate", "count"])
def test_rerun_keeps_edited_and_added_files(synth, model, tmp_path, command, is_added):
    dataset, out = write_square_dataset(tmp_path / "dataset", make_frames(2)), tmp_path / "out"
    (tracks := tmp_path / "tracks.txt").write_text("".join(f"{n},1,50,{5 * n},20,20\n" for n in range(1, 40)))
    arguments, name = {
        "predict": ([model, dataset], "counts.csv"),
        "evaluate": ([model, dataset], "metrics.json"),
        "count": (["--tracks", tracks, "--line", "0,100,200,100", "--fps", 25], "events.csv"),
    }[command]
    assert [synth(command, *arguments, "--out", out).status for _ in range(2)] == [0, 0]
    assert not list(out.glob(".herdsynth-previous*"))
    path = out / (f"corrected-{name}" if is_added else name)
    path.write_bytes((out / name).read_bytes().replace(b"1", b"2"))
    before = snapshot_directory(out)
    result = synth(command, *arguments, "--out", out)
    assert (result.status, path.name in result.err) == (2, True)
    assert snapshot_directory(out) == before


def test_results_without_digests_are_moved_to_a_backup(synth, model, images, tmp_path):
    """Release 0.3.0 stored no digests, and neither does a killed command."""
    out = tmp_path / "out"
    out.mkdir()
    (out / ".herdsynth-predictions").write_text('"counts.csv"\n"drawn/a.j')
    (out / "counts.csv").write_text("corrected by hand")
    assert ".herdsynth-previous" in synth("predict", model, images[0], "--out", out).err
    assert synth("predict", model, images[1], "--out", out).status == 0
    assert (out / ".herdsynth-previous" / "counts.csv").read_text() == "corrected by hand"
