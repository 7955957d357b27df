import csv
import json
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from PIL import Image

from synth.errors import InputError
from synth.importing.load import load_source
from tests.trainers.fast_training import (
    FAST_SETTINGS,
    build_fast_options,
    read_weight_bytes,
    write_sim_and_real,
)
from tests.trainers.square_datasets import (
    make_frames,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
)
from tests.trainers.teaching.test_pseudo_labels import write_footage
from trainers import compare, train
from trainers.adaptation import add_pseudo_labels
from trainers.adapters.profiles.goose import GooseSettings
from trainers.evaluation.metrics import match_detections, stack_boxes
from trainers.experiments.compare import group_runs, plan_comparison, subsample_real_images
from trainers.experiments.public_baseline import PublicBaseline, score_public_baseline
from trainers.experiments.tables import tabulate_comparison
from trainers.inference import transformers_detector
from trainers.inference.detections import Detections
from trainers.inference.detector import open_detector
from trainers.runs import read_run_metadata
from trainers.training.data import load_training_data
from trainers.training.plan import plan_training

COMMON_OPTIONS = {"init": "scratch", "settings": FAST_SETTINGS, "device": "cpu"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dict(
        zip(
            ("sim", "real"),
            write_sim_and_real(tmp_path_factory.mktemp("datasets"), real_count=20),
            strict=True,
        )
    )


@pytest.fixture(scope="module")
def out(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("comparison")
    compare(**data, out=directory, shots=[16, 4], **COMMON_OPTIONS)
    return directory


def test_real_only_trains_as_many_steps_as_both_stages_of_sim_and_real(out):
    rows = list(csv.DictReader((out / "compare.csv").read_text().splitlines()))
    assert [(row["training"], row["real_images"], row["steps"]) for row in rows] == [
        ("sim-only", "0", "3"),
        ("real-only", "4", "6"),
        ("sim+real", "4", "6"),
        ("real-only", "16", "6"),
        ("sim+real", "16", "6"),
        ("public detector", "0", "0"),
    ]
    assert "| sim+real | 16 | 6 |" in (out / "compare.md").read_text()
    assert Image.open(out / "curve.png").width > 500


def test_sim_and_real_weights_equal_those_of_synth_train(data, out, tmp_path):
    train(**data, out=tmp_path, **COMMON_OPTIONS)
    assert read_weight_bytes(tmp_path) == read_weight_bytes(out / "seed-0" / "sim+real-16")


def test_shots_include_val_and_both_conditions_use_the_same_images(out):
    plans = [
        json.loads((out / "seed-0" / condition / "plan.json").read_text())
        for condition in ("real-only-4", "sim+real-4")
    ]
    assert plans[0]["real data"] == plans[1]["real data"]
    stage = read_run_metadata(out / "seed-0" / "real-only-4").stages[0]
    assert (stage.train_images, stage.val_images) == (3, 1)


def test_subsets_are_nested_and_keep_the_test_split(data):
    training_data = load_training_data(**data)
    subsets = [subsample_real_images(training_data, count, seed=3) for count in range(1, 17)]
    paths = [{image.path for image in subset.get_images("real", "train", "val")} for subset in subsets]
    assert list(map(len, paths)) == list(range(1, 17))
    assert all(paths[index] < paths[index + 1] for index in range(15))
    assert {len(subset.get_images("real", "test")) for subset in subsets} == {4}


def test_repeated_command_trains_nothing(synth, data, out):
    before = snapshot_directory(out)
    arguments = "--sim", data["sim"], "--real", data["real"], "--out", out, "--shots", 4, 16
    result = synth("compare", "goose", *arguments, *build_fast_options(), "--json")
    assert (result.status, result.err.count("already trained"), snapshot_directory(out)) == (0, 5, before)
    assert json.loads(result.out)["test_images"] == 4


@pytest.mark.parametrize(
    ("model", "steps"), [("goose", 2), pytest.param("detect", 1, marks=pytest.mark.slow)]
)
def test_teacher_of_each_unlabelled_row_gets_only_the_real_labels_of_that_row(
    data, tmp_path, monkeypatch, model, steps
):
    footage, real_counts = write_footage(tmp_path / "footage"), []

    teacher = write_square_detector(tmp_path / "teacher.onnx")

    def train_head(data, weights_path, *_):  # the `renders` teacher, against which another one is checked
        weights_path.write_text("weights")
        detector = open_detector(teacher, "cpu")
        return SimpleNamespace(detect_objects=detector.detect, image_px=64)

    def record_real_counts(visible, *arguments):
        splits = ("train", "val"), ("test",)
        real_counts.append([len(visible.get_images("real", *names)) for names in splits])
        return add_pseudo_labels(visible, *arguments)

    monkeypatch.setattr("trainers.teaching.render_teacher.load_or_train_teacher", train_head)
    monkeypatch.setattr("trainers.experiments.compare.add_pseudo_labels", record_real_counts)
    options = COMMON_OPTIONS | {"settings": {"sim_steps": 1, "real_steps": 1, "batch": 3}}
    options |= {"unlabelled": footage, "teacher": teacher}
    table = compare(model, **data, out=tmp_path / "out", shots=[4], **options)
    assert real_counts == [[0, 4], [4, 4]]
    assert [(row.training, row.real_images, row.steps, bool(row.unlabelled_gain)) for row in table.rows] == [
        ("sim-only", 0, 1, False),
        ("sim+unlabelled", 0, steps, True),
        ("real-only", 4, steps, False),
        ("sim+real", 4, steps, False),
        ("sim+real+unlabelled", 4, steps, True),
        ("public detector", 0, 0, False),
    ]
    plan = json.loads((tmp_path / "out" / "seed-0" / "sim+unlabelled" / "plan.json").read_text())
    assert [key for key in plan if key.endswith(" data")] == ["sim data", "unlabelled data"]
    assert "With no real images, unlabelled frames made no" in str(replace(table, test_images=20))
    if model == "detect":  # the slow case also resumes
        assert compare(model, **data, out=tmp_path / "out", shots=[4], **options) == table


@pytest.mark.slow
def test_parallel_jobs_reuse_the_sim_only_stage(data, out, tmp_path):
    table = compare(**data, out=tmp_path, shots=[4], jobs=2, **COMMON_OPTIONS)
    assert [row.training for row in table.rows] == ["sim-only", "real-only", "sim+real", "public detector"]
    assert (
        read_run_metadata(tmp_path / "seed-0" / "sim+real-4").stages[0]
        == read_run_metadata(tmp_path / "seed-0" / "sim-only").stages[0]
    )


def test_table_lists_each_score_and_the_significance_of_the_gain(data, out):
    training_data = load_training_data(**data)
    planner = partial(plan_training, "goose", "scratch")
    conditions = list(
        plan_comparison(planner, 0, GooseSettings(**FAST_SETTINGS), training_data, [4, 16], out)
    )

    def make_matches(is_detected):
        results = []
        for image in training_data.get_images("real", "test"):
            boxes = stack_boxes(image.annotations if is_detected else ())
            boxes[:, 2:] += boxes[:, :2]
            results.append((image, Detections.from_arrays(boxes, [0.9] * len(boxes), [0] * len(boxes))))
        return match_detections(training_data.classes, results)

    matches = {
        condition.run: make_matches(is_detected)
        for condition, is_detected in zip(conditions, [0, 0, 1, 1, 1], strict=True)
    }
    groups = group_runs(conditions, matches)
    table = tabulate_comparison(groups, PublicBaseline("Not scored."))
    assert [row.ap50.value for row in table.rows] == pytest.approx([0, 0, 1, 1, 1])
    assert [row.count_mae > 0 for row in table.rows] == [True, True, False, False, False]
    assert "scores are unreliable" in str(table)
    assert "improved" not in str(table)
    assert str(replace(table, test_images=20)).splitlines()[-3:] == [
        "- With no real images, renders gave an AP50 of 0.000. Real-only training needs at most 4 images "
        "for the same AP50, so the renders were worth at most 4 labelled images.",
        "- With 4 real images, renders improved AP50. Real-only training needs about 16 images "
        "for the same AP50, so the renders were worth about 12 labelled images.",
        "- With 16 real images, renders made no significant difference.",
    ]

    groups = group_runs(conditions, dict.fromkeys(matches, make_matches(False)))
    table = tabulate_comparison(groups, PublicBaseline("Scored.", make_matches(True), 0.5))
    assert (table.rows[-1].ap50.value, table.rows[-1].count_mae) == pytest.approx((1, 0))
    assert "public detector has a higher AP50" in str(replace(table, test_images=20))


def test_failed_download_of_the_public_detector_is_reported_in_the_table(data, out, tmp_path, monkeypatch):
    def fail_download(name):
        raise transformers_detector.DownloadError(f"Cannot download hf:{name}.")

    monkeypatch.setattr(transformers_detector, "download_repository", fail_download)
    table = compare(**data, out=shutil.copytree(out, tmp_path / "out"), shots=[4], **COMMON_OPTIONS)
    assert [row.training for row in table.rows] == ["sim-only", "real-only", "sim+real"]
    assert "was not scored. Cannot download" in (tmp_path / "out" / "compare.md").read_text()


@pytest.mark.parametrize(("classes", "is_scored"), [(("cow", "sheep"), True), (("lie", "stand"), False)])
def test_public_detector_is_scored_only_on_classes_that_it_distinguishes(tmp_path, classes, is_scored):
    dataset = load_source(write_square_dataset(tmp_path / "real", make_frames(1), classes=classes)).dataset
    baseline = score_public_baseline(dataset, "cpu")
    assert (baseline.matches is not None, "cannot distinguish" in baseline.note) == (is_scored, not is_scored)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"shots": [17]}, "from 1 to 16"),
        ({"shots": [0]}, "from 1 to 16"),
        ({"sim": None}, "needs both"),
        ({"teacher": "renders"}, "Add --unlabelled"),
        ({"unlabelled": "footage", "ablate": True}, "Remove --unlabelled"),
        ({"seeds": 0}, "--seeds 0 from 1"),
    ],
)
def test_invalid_options_are_rejected_before_training(data, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        compare(**(data | overrides), out=tmp_path / "out", **COMMON_OPTIONS)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("option", ["init", "teacher"])
def test_model_trained_on_test_images_is_rejected(data, out, tmp_path, option):
    write_square_dataset(tmp_path / "farm" / "train", make_frames(10), classes=("goose",), seed=300)
    write_square_dataset(tmp_path / "farm" / "test", make_frames(20), classes=("goose",))
    with pytest.raises(InputError, match="was trained on 16 of the test images"):
        compare(
            sim=data["sim"],
            real=tmp_path / "farm",
            out=tmp_path / "out",
            unlabelled=tmp_path / "footage",
            **{option: out / "seed-0" / "real-only-16"},
        )
