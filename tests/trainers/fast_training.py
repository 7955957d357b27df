"""Helpers for very short training runs: the real networks and training loop, on 64 px images."""

from functools import cache

import pytest
import timm

from tests.trainers.square_datasets import make_frames, write_square_dataset
from trainers.training.trainer import Trainer

FAST_SETTINGS = {"sim_steps": 3, "real_steps": 3, "batch": 2}


def write_sim_and_real(directory, sim_classes=("goose",), real_classes=("goose",), real_count=10):
    """Write a sim and a real dataset that have no image in common, and return their paths."""
    return (
        write_square_dataset(directory / "sim", make_frames(10), classes=sim_classes, seed=1000),
        write_square_dataset(directory / "real", make_frames(real_count), classes=real_classes),
    )


def build_fast_options(**overrides):
    """Return the command-line options of a short run from random weights."""
    settings = [f"--set={key}={value}" for key, value in (FAST_SETTINGS | overrides).items()]
    return ["--init", "scratch", "--device", "cpu", *settings]


def interrupt_second_stage(monkeypatch, run_directory):
    """Make training save a checkpoint and raise KeyboardInterrupt after the first step of its real stage."""
    train_step = Trainer.train_step

    def step_then_interrupt(trainer, batches):
        loss = train_step(trainer, batches)
        if trainer.progress.metadata.stages and trainer.progress.step == 1:
            trainer.save_checkpoint(run_directory / "checkpoint.safetensors")
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(Trainer, "train_step", step_then_interrupt)


@cache
def load_imagenet_or_skip(model_name):
    """Return the published state dict of a timm model, or skip the test if it cannot be downloaded."""
    try:
        return timm.create_model(model_name, pretrained=True).state_dict()
    except OSError:
        pytest.skip("timm's weights cannot be downloaded")


def read_weight_bytes(run_directory):
    return (run_directory / "weights.safetensors").read_bytes()
