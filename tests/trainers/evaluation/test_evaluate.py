import json
import os
import re
import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright

from tests.trainers.square_datasets import (
    make_annotation,
    make_frames,
    make_square_grid,
    snapshot_directory,
    write_square_dataset,
    write_square_detector,
    write_trained_export,
)
from trainers.evaluation.evaluate import evaluate
from trainers.tiling import Tiling


@pytest.fixture
def model(tmp_path):
    return write_square_detector(tmp_path / "models" / "detector.onnx")


def test_metrics_match_values_computed_analytically(synth, model, tmp_path):
    frames = {
        "correct.png": make_square_grid(3),
        "missed.png": ([], [make_annotation(0, 20, 20)]),
        "unlabelled.png": ([(1, 3, 3), (1, 30, 30)], [make_annotation(1, 3, 3)]),
        "crowd.png": (make_square_grid(4), [make_annotation(0, 0, 0, 63, iscrowd=1)]),
    }
    dataset, out = write_square_dataset(tmp_path / "dataset", frames), tmp_path / "out"
    before = snapshot_directory(dataset)
    result = synth("evaluate", model, dataset, "--out", out, "--json")
    metrics = json.loads(result.out)
    assert (result.status, metrics["images"], metrics["objects"]) == (0, 4, 5)
    assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx([0.8] * 3)
    assert metrics["by_class"][0]["ap"] == pytest.approx(76 / 101)
    assert metrics["confusion"]["counts"] == [[3, 0, 1], [0, 1, 0], [0, 1, 0]]
    assert (metrics["count_error"]["mae"], metrics["count_error"]["bias"]) == (0.5, 0)
    assert (metrics["parameters"], metrics["gflops"], metrics["occlusion_estimated"]) == (7, 0.5, True)
    assert metrics["ms_per_image"] > 0
    assert "Only 4 images were scored. With fewer than 20, scores are unreliable" in result.err
    assert json.loads((out / "metrics.json").read_text()) == metrics
    worst_images = re.findall(r"<figcaption><b>(.*?)</b>", (out / "report.html").read_text())
    assert worst_images == ["missed.png", "unlabelled.png"]
    assert snapshot_directory(dataset) == before


@pytest.mark.parametrize(
    "tiling", [Tiling.without_tiles(352), Tiling(input_px=96, picture_px=352, overlap_px=24)]
)
def test_500_correct_detections_in_one_image_score_1(tmp_path, tiling):
    dataset = write_square_dataset(
        tmp_path / "dataset", {"full.png": make_square_grid(500, per_row=25)}, (352, 290)
    )
    metrics = evaluate(write_square_detector(tmp_path / "m.onnx", tiling), dataset).figures
    assert (metrics["ap"], metrics["f1"], metrics["count_error"]["mae"]) == pytest.approx((1, 1, 0))


def test_dataset_without_splits_is_scored_in_full_unless_used_in_training(model, tmp_path):
    dataset = write_square_dataset(tmp_path / "dataset", make_frames(25))
    new, trained = evaluate(model, dataset).figures, evaluate(write_trained_export(dataset), dataset).figures
    assert (new["split"], new["images"], new["warnings"]) == ("all", 25, [])
    assert (trained["split"], trained["images"], trained["seen_images"]) == ("test", 5, 0)


def test_test_split_is_scored_by_default(synth, model, tmp_path):
    write_square_dataset(tmp_path / "dataset" / "train", make_frames(6))
    write_square_dataset(tmp_path / "dataset" / "test", make_frames(2), seed=100)
    assert "on the test split of" in (result := synth("evaluate", model, tmp_path / "dataset")).out
    assert "Images: 2, animals: 3." in result.out


def test_training_images_trigger_a_warning_even_when_renamed(synth, tmp_path):
    model = write_trained_export(write_square_dataset(tmp_path / "dataset", make_frames(10)))
    copy = write_square_dataset(
        tmp_path / "copy", {f"new-{name}": geese for name, geese in make_frames(10).items()}
    )
    result = synth("evaluate", model, copy, "--split", "all", "--out", tmp_path / "out")
    for text in (result.err, (tmp_path / "out" / "report.html").read_text()):
        assert "trained or validated on 8 of these 10 images" in text


def test_classes_match_by_name_and_a_mismatch_lists_both_sets(synth, model, tmp_path):
    frames = {"a.png": ([(0, 3, 3), (1, 30, 30)], [make_annotation(1, 3, 3), make_annotation(0, 30, 30)])}
    assert (
        evaluate(model, write_square_dataset(tmp_path / "a", frames, classes=("DUCK", "Goose"))).figures["f1"]
        == 1
    )
    dataset = write_square_dataset(tmp_path / "b", frames, classes=("duck", "bird"))
    rejected = synth("evaluate", model, dataset)
    assert rejected.status == 2
    assert "The dataset has: duck, bird. The model has: goose, duck." in rejected.err
    assert "--classes 'bird=goose'" in rejected.err
    assert json.loads(synth("evaluate", model, dataset, "--classes", "bird=goose", "--json").out)["f1"] == 1


def test_single_class_of_another_name_is_a_mismatch(synth, tmp_path):
    model = write_square_detector(tmp_path / "m.onnx", classes=("goose",))
    result = synth(
        "evaluate", model, write_square_dataset(tmp_path / "cows", make_frames(2), classes=("cow",))
    )
    assert (result.status, "--classes 'cow=goose'" in result.err) == (2, True)


def test_rendered_dataset_is_broken_down_by_its_attributes(synth, model, rendered, tmp_path):
    before = snapshot_directory(rendered)
    arguments = ["--split", "all", "--by", "posture", "kelvin", "truncation", "--json"]
    metrics = json.loads(synth("evaluate", model, rendered, *arguments).out)
    assert not metrics["occlusion_estimated"]
    assert list(metrics["by_attribute"]) == ["posture", "kelvin", "truncation"]
    for rows in (*metrics["by_attribute"].values(), metrics["by_occlusion"], metrics["by_density"]):
        assert sum(row["objects"] for row in rows) == metrics["objects"]
    assert "foraging" in [row["group"] for row in metrics["by_attribute"]["posture"]]
    assert snapshot_directory(rendered) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonexistent"], "nonexistent"),
        (["empty"], "empty has no labelled animal to score"),
        (["dataset", "--split", "val"], "no labelled animal in its val split. Use --split train"),
        (["dataset", "--by", "colour"], "--by colour: the labels have no such attribute"),
        (["dataset", "--out", "dataset/report"], "overlaps the input dataset"),
    ],
)
def test_invalid_input_reports_an_error_and_writes_nothing(
    synth, model, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    write_square_dataset(tmp_path / "dataset", make_frames(1))
    write_square_dataset(tmp_path / "empty", {"a.png": []})
    (tmp_path / "empty/annotations.json").unlink()
    (tmp_path / "empty/classes.txt").write_text("goose\n")
    (tmp_path / "empty/a.txt").touch()  # an empty YOLO file marks a background
    before = snapshot_directory(tmp_path)
    result = synth("evaluate", model, *arguments)
    assert result.status == 2
    assert message in result.err.splitlines()[-1]
    assert snapshot_directory(tmp_path) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such file names")
def test_directory_with_a_non_utf8_name_is_scored(synth, model, tmp_path):
    result = synth(
        "evaluate", model, write_square_dataset(tmp_path / os.fsdecode(b"g\xe4nse"), make_frames(1))
    )
    assert (result.status, "g?nse" in result.out) == (0, True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_report_opens_offline_and_escapes_names(tmp_path):
    classes = ("<i>goose</i>", "{{ duck }}")
    labels = [
        make_annotation(0, 3, 3, attributes={"<u>coat": "<s>grey"}),
        make_annotation(1, 30, 30, attributes={"<u>coat": "&"}),
    ]
    dataset = write_square_dataset(
        tmp_path / "dataset", {"hen & 'co'.png": (make_square_grid(2), labels)}, classes=classes
    )
    report = (
        evaluate(write_square_detector(tmp_path / "m.onnx", classes=classes), dataset).out / "report.html"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(report.as_uri())
        text = page.inner_text("main")
        box_counts = [
            page.locator(f".worst .{outcome} rect").count()
            for outcome in ("true-positive", "false-negative", "false-positive")
        ]
        assert page.locator("main i, main u, main s").count() == 0
        assert page.locator("svg.chart").count() == 3
    assert [url for url in requested_urls if not url.startswith("data:")] == [report.as_uri()]
    assert all(name in text for name in (*classes, "By <u>coat", "<s>grey", "hen & 'co'.png"))
    assert box_counts == [1, 1, 1]
