import csv
from typing import get_args

import pytest

from synth.datasets.annotations import YoloTask
from tests.trainers.fast_training import build_fast_options, write_sim_and_real
from trainers.adapters import MODELS
from trainers.adapters.profiles import get_profile
from trainers.experiments.compare import get_ablation_overrides
from trainers.runs import read_run_metadata
from trainers.training.plan import resolve_settings


def test_ablation_trains_each_row_once_and_extends_to_more_seeds(synth, tmp_path):
    sim, _ = write_sim_and_real(tmp_path)
    out = tmp_path / "out"
    command = "compare", "goose", "--ablate", "--sim", sim, "--out", out, *build_fast_options(sim_steps=1)
    assert synth(*command).status == 0
    mtimes = {path: path.stat().st_mtime_ns for path in out.glob("*/*/weights.safetensors")}
    result = synth(*command, "--seeds", 2)
    assert {path: path.stat().st_mtime_ns for path in out.glob("seed-0/*/weights.safetensors")} == mtimes
    stages = [read_run_metadata(path.parent).stages[0] for path in sorted(out.glob("*/*/run.json"))]
    assert [len({getattr(stage, name) for stage in stages}) for name in ("start_digest", "end_digest")] == [
        2,
        4,
    ]

    stock, changed = csv.DictReader((out / "ablation.csv").read_text().splitlines())
    assert (stock["settings"], stock["ap_gain"], changed["settings"]) == (
        "loss=ultralytics",
        "",
        "loss=paper",
    )
    assert 2e6 < int(stock["parameters"]) < 3e6 and 0.04 < float(stock["gflops"]) < 0.06
    assert len(changed["ap_by_seed"].split()) == 2
    assert result.out == (out / "ablation.md").read_text() and "synthetic test images" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--set", "loss=paper"), "Remove --set loss"), (("--shots", 3), "Remove --shots")],
)
def test_options_that_conflict_with_ablate_are_rejected(synth, tmp_path, arguments, message):
    result = synth(
        "compare", "goose", "--ablate", "--sim", tmp_path / "sim", "--out", tmp_path / "out", *arguments
    )
    assert result.status == 2 and message in result.err


def test_model_without_a_paper_is_rejected(synth, tmp_path):
    result = synth("compare", "detect", "--ablate", "--sim", tmp_path / "sim", "--out", tmp_path / "out")
    assert (result.status, "detect has none" in result.err) == (2, True)


@pytest.mark.parametrize("preset", ["default", "small", "paper"])
@pytest.mark.parametrize("model", [model for model in MODELS if model not in get_args(YoloTask)])
def test_ablation_rows_differ_for_every_model_and_preset(model, preset):
    rows = [
        resolve_settings(model, preset, overrides) for overrides in get_ablation_overrides(model, ()).values()
    ]
    assert len(set(rows)) == len(get_profile(model).ablation) > 1
