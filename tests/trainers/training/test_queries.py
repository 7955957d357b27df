import json
from pathlib import Path

import pytest
import torch

from synth.datasets.annotations import Annotation, LabelledImage
from synth.errors import InputError
from tests.trainers.stub_mask_model import GREEN, write_carcass_dataset
from tests.trainers.tiny_detr import CLASSES
from trainers import train
from trainers.adapters import load_trainable_network, save_untrained_run
from trainers.tiling import Tiling
from trainers.training.data import TrainingData, TrainingDataset
from trainers.training.plan import plan_training, resolve_settings
from trainers.training.train import read_planning_version


def plan_queries(model, object_count, planning_version=2, **overrides):
    """Plan a run on a 1280 px image with one row of objects, and a denser test image."""
    boxes = ((1270 * index / object_count, 0, 4, 4) for index in range(object_count))
    labels = tuple(Annotation("normal", box, 16) for box in boxes)
    images = (
        LabelledImage(Path("dense.png"), 1280, 320, labels, "train"),
        LabelledImage(Path("test.png"), 1280, 320, labels * 3, "test"),
    )
    data = TrainingData(("normal",), (TrainingDataset(Path(), "real", images, {}),), {}, planning_version)
    return plan_training(
        model, "scratch", 0, resolve_settings(model, "small", overrides), data
    ).settings.queries


@pytest.mark.parametrize(
    ("model", "object_count", "expected"),
    [("carcass", 3, 12), ("carcass", 30, 60), ("goat", 20, 60), ("goat", 150, 300), ("goat", 700, 1000)],
)
def test_queries_fit_the_densest_training_input(model, object_count, expected):
    assert plan_queries(model, object_count, input_px=320) == expected


def test_queries_fit_one_tile():
    assert plan_queries("carcass", 100, picture_px=1280) == pytest.approx(50, abs=4)


def test_too_few_queries_are_an_error():
    assert plan_queries("carcass", 30, queries=30) == 30
    with pytest.raises(InputError, match=r"dense\.png has 30 objects.*12 queries\. Remove --set queries"):
        plan_queries("carcass", 30, queries=12)
    with pytest.raises(InputError, match=r"1000 queries\. Tile the images"):
        plan_queries("goat", 1200, input_px=320)


def test_run_of_an_earlier_release_keeps_its_queries(tmp_path):
    assert read_planning_version([tmp_path / "plan.json"]) == 2
    (tmp_path / "plan.json").write_text(json.dumps({"format_version": 1}))
    assert plan_queries("carcass", 30, read_planning_version([tmp_path / "plan.json"])) == 12


@pytest.mark.parametrize(("model", "aids"), [("carcass", False), ("carcass", True), ("goat", True)])
def test_init_run_gains_queries(tmp_path, model, aids):
    layout = {"backbone": "resnet18", "width": 32, "encoder_layers": 1, "decoder_layers": 1, "aids": aids}
    save_untrained_run(tmp_path / "init", CLASSES, Tiling.without_tiles(64), model, queries=3, **layout)
    squares = [(GREEN, 3 + 14 * (index % 4), 3 + 14 * (index // 4)) for index in range(8)]
    real = write_carcass_dataset(tmp_path / "real", [squares] * 5)
    settings = {"input_px": 64, "batch": 2, "real_steps": 1}
    train(model, out=tmp_path / "run", real=real, init=tmp_path / "init", settings=settings, device="cpu")
    outputs = load_trainable_network(tmp_path / "run").eval()(torch.rand(1, 3, 64, 64))
    assert outputs.candidates.shape[1] == 16
