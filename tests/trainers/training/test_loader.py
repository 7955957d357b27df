import multiprocessing
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
import torch

from synth.errors import InputError, SynthError
from synth.workers.resources import ResourceLimits
from tests.trainers.stub_mask_model import (
    STUB_MODEL_PATH,
    STUB_SETTINGS,
    make_carcass_frames,
    write_carcass_dataset,
)
from trainers import train
from trainers.training import loader
from trainers.training.trainer import Trainer, read_checkpoint

pytestmark = [
    pytest.mark.usefixtures("register_stub_model"),
    pytest.mark.skipif(not loader.CAN_FORK, reason="worker processes need Linux"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded"),
]

SETTINGS = STUB_SETTINGS | {"real_steps": 8, "mosaic": 0.5, "colour": 1, "zoom": [0.5, 1.5]}
UNGUARDED_SCRIPT = f"""
import sys, time
from trainers import adapters, train
from trainers.training import loader, trainer

def report_and_sleep(*_):
    print("training", flush=True)
    time.sleep(60)

adapters.MODELS["carcass"], trainer.Trainer.train_step = {STUB_MODEL_PATH!r}, report_and_sleep
loader.SHARED_MEMORY_DIRECTORY = "/proc"  # it has no free space, so the workers block on their pipe
train("carcass", real=sys.argv[1], out=sys.argv[2], init="scratch", settings={SETTINGS | {"workers": 2}})
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_carcass_dataset(tmp_path_factory.mktemp("data") / "carcasses", make_carcass_frames(12))


@pytest.fixture(scope="module")
def expected_digest(dataset, tmp_path_factory):
    return train_stub(tmp_path_factory.mktemp("run"), dataset, workers=0)


def train_stub(run_directory, real, **settings):
    """Return the digest of the trained weights."""
    options = {"init": "scratch", "settings": SETTINGS | settings, "device": "cpu"}
    return train("carcass", real=real, out=run_directory, **options).stages[0].end_digest


def call_after_checkpoint(monkeypatch, step, function):
    save_checkpoint = Trainer.save_checkpoint

    def save_then_call(trainer, path):
        save_checkpoint(trainer, path)
        if trainer.progress.step == step:
            function()

    monkeypatch.setattr(Trainer, "save_checkpoint", save_then_call)


def send_ctrl_c():
    for process in (*multiprocessing.active_children(), multiprocessing.current_process()):
        os.kill(process.pid, signal.SIGINT)


@pytest.mark.parametrize(("workers", "shared_memory_bytes"), [(1, 2**30), (3, 2**30), (2, 1000)])
def test_weights_do_not_depend_on_the_workers_or_on_shared_memory(
    dataset, expected_digest, tmp_path, monkeypatch, workers, shared_memory_bytes
):
    value_types, move_to_device = set(), loader._move_to_device

    def record_types(fields, device):
        value_types.update(isinstance(value, torch.Tensor) for value in fields.values())
        return move_to_device(fields, device)

    monkeypatch.setattr(loader, "_move_to_device", record_types)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=shared_memory_bytes))
    assert train_stub(tmp_path, dataset, workers=workers) == expected_digest
    assert value_types == {shared_memory_bytes == 2**30}


def test_ctrl_c_stops_the_workers_and_the_run_resumes_with_another_count(
    dataset, expected_digest, tmp_path, monkeypatch, capfd
):
    call_after_checkpoint(monkeypatch, 3, send_ctrl_c)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        train_stub(tmp_path, dataset, workers=2, save_every_s=0)
    assert interrupt.tb and not multiprocessing.active_children()
    assert "Traceback" not in capfd.readouterr().err
    assert train_stub(tmp_path, dataset, workers=1) == expected_digest


def test_input_error_in_a_worker_keeps_its_message(dataset, tmp_path, monkeypatch):
    def fail_to_read(_):
        raise InputError("a.png is damaged.")

    monkeypatch.setattr("trainers.training.augmentation.read_picture", fail_to_read)
    with pytest.raises(InputError) as error:
        train_stub(tmp_path, dataset, workers=2)
    assert (str(error.value), multiprocessing.active_children()) == ("a.png is damaged.", [])


def test_killed_worker_gives_one_error_with_the_remedy(dataset, tmp_path, monkeypatch):
    call_after_checkpoint(monkeypatch, 1, lambda: multiprocessing.active_children()[0].kill())
    with pytest.raises(SynthError, match=r"process exited.*lower --set workers"):
        train_stub(tmp_path, dataset, workers=1, save_every_s=0)


@pytest.mark.slow
def test_script_needs_no_main_guard_and_its_workers_exit_when_it_is_killed(dataset, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, tmp_path / "script.py", dataset, tmp_path / "run"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout.readline() == "training\n"
        assert len(process.children()) == 2
        process.kill()
        start_time = time.monotonic()
        process.stdout.read()  # the workers hold this pipe open until they exit
    assert time.monotonic() - start_time < 4


@pytest.mark.parametrize(
    ("requested", "device", "cores", "memory_gb", "expected"),
    [
        (None, "cpu", 8, 64, 0),
        (None, "cuda:0", 8, 64, 7),
        (None, "cuda:0", 64, 6, 3),
        (0, "cuda:0", 8, 64, 0),
    ],
)
def test_worker_count_fits_the_machine(monkeypatch, requested, device, cores, memory_gb, expected):
    monkeypatch.setattr(loader, "detect_resource_limits", lambda: ResourceLimits(cores, memory_gb * 1e9))
    assert loader.select_worker_count(requested, device) == expected


def test_image_caches_of_all_workers_share_a_quarter_of_the_memory(dataset, tmp_path, monkeypatch):
    cache_sizes, augmenter_class = [], loader.SampleAugmenter

    def record_cache_size(*arguments, **options):
        cache_sizes.append(options["cache_bytes"])
        return augmenter_class(*arguments, **options)

    monkeypatch.setattr(loader, "SampleAugmenter", record_cache_size)
    monkeypatch.setattr(loader, "detect_resource_limits", lambda: ResourceLimits(2, 8e9))
    train_stub(tmp_path, dataset, workers=2, real_steps=2)
    assert cache_sizes == [1e9]


def test_float16_run_lowers_its_loss_scale_and_resumes_to_the_same_weights(dataset, tmp_path, monkeypatch):
    scaler_class, settings = torch.amp.GradScaler, {"real_steps": 20, "save_every_s": 0}
    monkeypatch.setattr("trainers.training.trainer.select_autocast_dtype", lambda _: torch.float16)
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *args, **kwargs: scaler_class(*args, 2**24, **kwargs))
    expected = train_stub(tmp_path / "uninterrupted", dataset, **settings)
    call_after_checkpoint(monkeypatch, 15, send_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train_stub(tmp_path / "run", dataset, **settings)
    progress, groups = read_checkpoint(tmp_path / "run" / "checkpoint.safetensors")
    skipped_steps = 15 - groups["0"]["step"].item()
    assert 4 < skipped_steps < 15 and progress.scaler_state["scale"] == 2 ** (24 - skipped_steps)
    assert train_stub(tmp_path / "run", dataset, **settings) == expected
