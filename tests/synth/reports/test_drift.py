"""`synth report A --against B`."""

import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from synth import render
from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.manifest import Manifest, write_manifest
from synth.datasets.statistics import StatisticsAccumulator
from synth.reports.drift import drift

pytestmark = pytest.mark.usefixtures("reuse_workers")


@pytest.fixture
def make_dataset(tmp_path):
    """Write only a manifest. As in real data, the animals of one frame are correlated."""

    def write_dataset(seed, frames=100, night_fraction=0.1, lying_fraction=0.2):
        rng, accumulator = np.random.default_rng(seed), StatisticsAccumulator()
        for sample_index in range(frames):
            size, lying_probability = rng.uniform(20, 120), rng.beta(1, 1 / lying_fraction - 1)
            animals = tuple(
                Annotation(
                    "goose",
                    (0, 0, side, side),
                    1,
                    attributes={"lying": bool(rng.random() < lying_probability)},
                )
                for side in size * rng.uniform(0.9, 1.1, rng.integers(1, 30))
            )
            intensity = rng.uniform(0.05, 0.3) if rng.random() < night_fraction else rng.uniform(0.5, 1.5)
            scene = {"pitch": rng.uniform(-30, 30), "intensity": intensity}
            accumulator.add_image(
                LabelledImage(Path(), 640, 640, animals, "train", scene=scene),
                str(sample_index),
                sample_index,
            )
        directory = tmp_path / f"{seed} {frames} {night_fraction} {lying_fraction}"
        summary = accumulator.build_summary()
        write_manifest(directory, Manifest(format_version=1, kind="rendered", name="a", summary=summary))
        return directory

    return write_dataset


def test_different_seeds_do_not_drift_at_any_size(make_dataset):
    datasets = [make_dataset(seed, frames) for seed, frames in enumerate([12, 30, 100, 300] * 4)]
    assert [shift for pair in combinations(datasets, 2) for shift in drift(*pair).drifted] == []


@pytest.mark.parametrize(
    ("change", "frames", "metric"),
    [
        ({"night_fraction": 0.6}, 100, "intensity"),
        ({"lying_fraction": 0.5}, 100, "lying"),
        ({"night_fraction": 0}, 2000, "intensity"),
    ],
)
def test_only_the_changed_metric_drifts(make_dataset, change, frames, metric):
    report = drift(make_dataset(1, frames, **change), make_dataset(2, frames))
    assert [shift.quantity for shift in report.drifted] == [metric]


def test_missing_tail_is_detected_in_100_frames(make_dataset):
    (shift,) = drift(make_dataset(1, night_fraction=0), make_dataset(2, night_fraction=0.25)).drifted
    assert (shift.quantity, shift.share) == ("intensity", 1)


def test_small_datasets_give_a_warning(synth, make_dataset):
    assert "too few frames" in synth("report", make_dataset(0, 4), "--against", make_dataset(1, 4)).out


def test_manifests_alone_distinguish_a_new_lens_from_a_new_seed(synth, rendered, tiny, tmp_path):
    baseline = shutil.copy(rendered / "manifest.json", tmp_path / "last_night.json")
    for name, settings in {"seed": tiny, "lens": [*tiny, "camera.focal_mm=60"]}.items():
        render("landes_dense", tmp_path / name, frames=10, seed=1, settings=settings, workers=1)
        for directory in ("images", "labels", "annotations", "records"):
            shutil.rmtree(tmp_path / name / directory)

    assert synth("report", tmp_path / "seed", "--against", baseline).status == 0
    result = synth("report", tmp_path / "lens", "--against", baseline, "--json")
    output = json.loads(result.out)
    assert result.status == 1
    assert "focal_mm" in output["drifted"]
    assert "Drift in focal_mm" in result.err
    assert {change.partition(":")[0] for change in output["changes"]} == {"camera.focal_mm", "seed"}
