import json
import shutil
import signal
import sys
from importlib.metadata import PackageNotFoundError, version

import pytest

from benchmarks.soak import is_running
from synth import verify
from synth.datasets.manifest import read_manifest
from synth.workers.process import WorkerProcess
from tests.label_files import read_label_files

pytestmark = pytest.mark.usefixtures("reuse_workers")

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")

KILL_FIRST_WORKERS_TEMPLATE = """\
import os
worker_index = len(os.listdir({counter_directory!r}))
os.mkdir(os.path.join({counter_directory!r}, str(worker_index)))
if worker_index < 3:
    os.kill(os.getpid(), 9)
if worker_index < 5:
    from synth.pipeline import sample_renderer
    from synth.workers import context
    context.start_blender = lambda _: []
    sample_renderer.render_sample = lambda *_: os.kill(os.getpid(), 9)
"""


@pytest.fixture
def dataset_copy(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "copy")


@pytest.fixture
def without_bpy(monkeypatch):
    def get_version(package):
        if package == "bpy":
            raise PackageNotFoundError(package)
        return version(package)

    monkeypatch.setattr("synth.versions.version", get_version)


def read_image_mtimes(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("images/*/*.jpg")}


def read_frame_metrics(directory):
    paths = directory.glob("annotations/*.json")
    return [image["scene"] for path in paths for image in json.loads(path.read_text())["images"]]


def test_labels_do_not_depend_on_worker_count(synth, render_args, rendered, tmp_path):
    result = synth(*render_args, "--out", tmp_path, "--workers", 2, "--json")
    output = json.loads(result.out)
    assert (result.status, output["complete"]) == (0, True)
    assert output["splits"] == {"train": 6, "val": 2, "test": 2}
    assert "needs about 2 MB more" in result.err
    assert read_label_files(tmp_path) == read_label_files(rendered)


def test_more_frames_extend_dataset_and_fewer_delete_nothing(synth, render_args, rendered, tmp_path):
    assert synth(*render_args, "--out", tmp_path, "--frames", 3, "--workers", 1).status == 0
    initial_mtimes = read_image_mtimes(tmp_path)
    assert "7 new" in synth(*render_args, "--out", tmp_path, "--workers", 1).out
    assert "0 new" in synth(*render_args, "--out", tmp_path, "--frames", 2).out
    assert initial_mtimes.items() < read_image_mtimes(tmp_path).items()
    assert read_label_files(tmp_path) == read_label_files(rendered)


def test_changed_label_rules_relabel_without_rendering(synth, render_args, rendered, dataset_copy):
    assert "0 new" in synth(*render_args, "--out", dataset_copy, "--set", "labels.box=cuboid").out
    assert read_label_files(dataset_copy) != read_label_files(rendered)
    assert read_image_mtimes(dataset_copy) == read_image_mtimes(rendered)


def test_relabelling_does_not_need_bpy(synth, render_args, rendered, dataset_copy, without_bpy):
    result = synth(*render_args, "--out", dataset_copy, "--set", "labels.box=cuboid")
    assert result.status == 0, result.err
    assert read_label_files(dataset_copy) != read_label_files(rendered)
    assert read_manifest(dataset_copy).versions == read_manifest(rendered).versions
    assert verify(dataset_copy).ok


@pytest.mark.parametrize(("command", "output_name"), [("render", "out"), ("preview", "out.png")])
def test_rendering_without_bpy_fails_before_writing(synth, tmp_path, without_bpy, command, output_name):
    result = synth(command, "landes_dense", "--out", tmp_path / output_name)
    assert (result.status, list(tmp_path.iterdir())) == (1, [])
    assert "Rendering needs Blender's bpy" in result.err


def test_new_generator_version_relabels_but_does_not_extend(synth, render_args, dataset_copy, monkeypatch):
    monkeypatch.setattr("synth.versions.GENERATOR_VERSION", 1000)
    assert synth(*render_args, "--out", dataset_copy, "--frames", 11).status == 2
    assert "0 new" in synth(*render_args, "--out", dataset_copy, "--set", "labels.box=cuboid").out
    assert verify(dataset_copy).ok


def test_different_seed_is_rejected(synth, render_args, dataset_copy):
    result = synth(*render_args, "--out", dataset_copy, "--seed", 1)
    assert result.status == 2
    assert "seed: 0 -> 1" in result.err
    assert verify(dataset_copy).ok


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        (("--set", "animals.cuont=3"), "Did you mean animals.count?"),
        (("--frames", 0), "--frames 0:"),
        (("--seed", -1), "--seed -1:"),
        (("--workers", 0), "--workers must be"),
        (("--timeout", 0), "--timeout must be"),
        (("--device", "abacus"), "--device must be"),
        (("--device", "metal" if sys.platform != "darwin" else "optix"), "no such GPU"),
    ],
)
def test_invalid_input_exits_2_and_writes_nothing(synth, render_args, tmp_path, option, expected_message):
    result = synth(*render_args, "--out", tmp_path / "out", *option)
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert expected_message in result.err


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_interrupted_run_leaves_no_worker_and_resumes(
    synth,
    render_args,
    rendered,
    tmp_path,
    start_command,
    wait_until,
    set_render_hook,
    monkeypatch,
    signal_name,
):
    out = tmp_path / "out"
    set_render_hook("if sample_index > 3: time.sleep(999)")
    process, workers = start_command(
        [*render_args, "--out", out, "--workers", 2], lambda: len(list(out.glob("records/*.json"))) == 4
    )
    assert "Another process is writing" in synth(*render_args, "--out", out).err
    process.send_signal(getattr(signal, signal_name))
    assert "Traceback" not in process.communicate()[1]
    assert len(workers) == 2
    wait_until(lambda: not any(map(is_running, workers)), timeout_s=30)

    initial_mtimes = read_image_mtimes(out)
    monkeypatch.undo()  # removes the hook
    assert "6 new" in synth(*render_args, "--out", out, "--workers", 1).out
    assert initial_mtimes.items() < read_image_mtimes(out).items()
    assert read_label_files(out) == read_label_files(rendered)


def test_crashes_and_timeouts_fail_only_their_frames_and_are_retried(
    synth, render_args, rendered, tmp_path, set_render_hook, monkeypatch
):
    run_task = WorkerProcess.run_task

    def run_with_short_timeout_for_frame_3(worker, task, arguments, timeout_s):
        is_blocked = len(arguments) > 1 and arguments[1].index == 3
        return run_task(worker, task, arguments, timeout_s / 100 if is_blocked else timeout_s)

    monkeypatch.setattr(WorkerProcess, "run_task", run_with_short_timeout_for_frame_3)
    out, marker = tmp_path / "out", str(tmp_path / "crashed_once")
    set_render_hook(
        f"if sample_index == 1 and not os.path.exists({marker!r}): os.mkdir({marker!r}); os.abort()\n"
        "if sample_index == 2: os._exit(9)\n"
        "if sample_index == 3: time.sleep(999)"
    )
    result = synth(*render_args, "--out", out, "--frames", 5, "--workers", 2, "--timeout", 50, "--json")
    output = json.loads(result.out)
    assert (result.status, output["frames"], output["complete"]) == (1, 3, False)
    assert "Frame 2 failed: the worker exited with status 9" in result.err
    assert "Frame 3 failed: the worker timed out after 0.5 s" in result.err

    monkeypatch.undo()  # removes the hook
    assert synth(*render_args, "--out", out, "--workers", 1).status == 0
    assert read_label_files(out) == read_label_files(rendered)


@posix_only
def test_frame_succeeds_after_three_kills_at_startup_and_two_during_rendering(
    synth, render_args, tmp_path, set_sitecustomize
):
    (counter_directory := tmp_path / "started_workers").mkdir()
    set_sitecustomize(KILL_FIRST_WORKERS_TEMPLATE.format(counter_directory=str(counter_directory)))
    assert synth(*render_args, "--out", tmp_path / "out", "--frames", 1).status == 0
    assert len(list(counter_directory.iterdir())) == 6


def test_worker_startup_failure_reports_last_log_line(synth, render_args, tmp_path, set_sitecustomize):
    set_sitecustomize(
        "import os, sys; print('Illegal instruction', file=sys.stderr, flush=True); os._exit(132)"
    )
    result = synth(*render_args, "--out", tmp_path / "out")
    assert result.status == 1
    assert "Blender could not be started" in result.err and "Illegal instruction" in result.err


def test_full_disk_stops_run_and_keeps_finished_frames(
    synth, render_args, tmp_path, set_render_hook, monkeypatch
):
    out = tmp_path / "out"
    set_render_hook("if sample_index >= 2: raise OSError(28, 'No space left on device')")
    result = synth(*render_args, "--out", out, "--frames", 3, "--workers", 1)
    assert result.status == 1
    assert "No space left on device" in result.err
    monkeypatch.undo()  # removes the hook
    assert "1 new" in synth(*render_args, "--out", out, "--frames", 3, "--workers", 1).out


def test_missing_system_library_error_has_install_command(synth, render_args, tmp_path, set_sitecustomize):
    set_sitecustomize("import sys; sys.modules['bpy'] = None")
    result = synth(*render_args, "--out", tmp_path / "out")
    assert result.status == 1
    assert "sudo apt-get install -y libx11-6" in result.err


def test_explicit_overrides_hold_in_every_frame(synth, tmp_path):
    overrides = ["animals.count=5", "camera.pitch=0", "image={width: 128, height: 128, quality: draft}"]
    options = (f"--set={override}" for override in overrides)
    result = synth("render", "landes_dense", "--frames", 24, "--out", tmp_path, "--workers", 1, *options)
    assert result.status == 0, result.err
    assert "Target dense is disabled" in result.err
    assert {(metrics["placed"], metrics["pitch"]) for metrics in read_frame_metrics(tmp_path)} == {(5, 0)}


def test_custom_target_is_filled_and_unreachable_target_exits_1(synth, render_args, tmp_path):
    targets = (
        "coverage=[{name: empty pen, when: {count: 0}, at_least: 0.4, fill: {animals.count: 0}},"
        "{name: glare, when: {brightness: [0.95, 1]}, at_least: 0.5}]"
    )
    result = synth(*render_args, "--out", tmp_path, "--workers", 1, "--set", targets)
    assert result.status == 1
    assert sum(metrics["count"] == 0 for metrics in read_frame_metrics(tmp_path)) >= 4
    assert "Target glare is not met" in result.err
    assert "empty pen is not met" not in result.err


def test_unlisted_image_is_kept_and_fails_run(synth, render_args, dataset_copy):
    image_directory = dataset_copy / "images/train"
    unlisted_image = shutil.copy(image_directory / "000000.jpg", image_directory / "unlisted.JPG")
    (image_directory / "notes.txt").touch()
    result = synth(*render_args, "--out", dataset_copy)
    assert (result.status, unlisted_image.exists(), "notes" in result.err) == (1, True, False)
    assert "unlisted.JPG has no label file" in result.err


def test_commands_expand_tilde_in_paths(synth, render_args, rendered, tmp_path, monkeypatch):
    shutil.copytree(rendered, tmp_path / "home" / "flock")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert "0 new" in synth(*render_args, "--out", "~/flock").out
    assert synth("verify", "~/flock").status == 0
    assert synth("report", "~/flock", "--out", "~/page.html").status == 0
    assert synth("report", "~/flock", "--against", "~/flock").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
