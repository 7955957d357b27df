"""Carcass verdicts: calibration, duplicates, tracks and the rates that `evaluate` reports."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from synth.datasets.masks import encode_mask
from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import (
    draw_squares,
    make_annotation,
    make_run_metadata,
    write_square_dataset,
    write_square_detector,
)
from trainers import evaluate, predict
from trainers.evaluation.verdict_rates import (
    LabelledPassScores,
    compute_verdict_metrics,
    format_verdict_metrics,
)
from trainers.inference.detections import Detections
from trainers.inference.track_verdicts import CarcassTrack
from trainers.inference.verdicts import (
    CarcassInspector,
    VerdictRow,
    check_calibration,
    compute_calibration,
)
from trainers.runs import PassCalibration
from trainers.tiling import Tiling

CLASSES = "Defect", "normal"
DEFECT, NORMAL = 0, 1
WHOLE, UPPER_THIRD, NEIGHBOUR = (10, 0, 30, 60), (10, 0, 30, 20), (26, 0, 46, 60)


def make_fields(threshold=0.7):
    calibration = PassCalibration(threshold=threshold, miss_rate=0.02, sample_size=100)
    return {"model": "carcass", "confidence": 0.5, "pass_calibration": calibration}


def make_metadata(threshold=0.7, classes=CLASSES):
    return make_run_metadata(Tiling.without_tiles(64), classes).model_copy(update=make_fields(threshold))


def write_model(tmp_path, **fields):
    """The detector scores every square 0.993."""
    return write_square_detector(tmp_path / "models" / "line.onnx", None, CLASSES, **make_fields() | fields)


def read_verdicts(result, *columns):
    rows = csv.DictReader((result.out / "verdicts.csv").read_text("utf-8-sig").splitlines())
    return [tuple(row[column] for column in columns) for row in rows]


@pytest.mark.parametrize(("sample_size", "miss_rate"), [(49, 0.02), (98, 0.02), (99, 0.02), (99, 0.29)])
def test_threshold_is_the_lowest_that_keeps_the_miss_rate(sample_size, miss_rate):
    """Leaving each score out in turn gives the exact probability that a new carcass passes."""
    scores = np.random.default_rng(0).random(sample_size + 1)
    calibrations = [compute_calibration(np.delete(scores, index), miss_rate) for index in range(len(scores))]
    miss_count = (scores > [calibration.threshold for calibration in calibrations]).sum()
    assert miss_count / len(scores) <= miss_rate < (miss_count + 1) / len(scores)
    assert not check_calibration(calibrations[0])


@pytest.mark.parametrize(("scores", "threshold"), [([], 0.9), ([0] * 48, 0.9), ([0, 0.97], 0.97)])
def test_small_sample_gives_a_strict_threshold_and_a_warning(scores, threshold):
    calibration = compute_calibration(np.array(scores, float), 0.02)
    assert (calibration.threshold, calibration.sample_size) == (threshold, len(scores))
    assert "needs 49 detected defective carcasses" in check_calibration(calibration)[0]


@pytest.mark.parametrize(
    ("detections", "threshold", "expected"),
    [
        ([], 0.7, []),
        ([(WHOLE, 0.71, NORMAL)], 0.7, ["pass"]),
        ([(WHOLE, 0.7, NORMAL)], 0.7, ["fail"]),
        ([(WHOLE, 0.99, DEFECT)], 0, ["fail"]),
        ([(WHOLE, 0.4, NORMAL), (NEIGHBOUR, 0.2, NORMAL)], 0, ["fail"]),
        ([(WHOLE, 0.9, NORMAL), (WHOLE, 0.6, NORMAL)], 0.7, ["pass"]),
        ([(WHOLE, 0.9, NORMAL), (UPPER_THIRD, 0.5, DEFECT)], 0.7, ["fail"]),
        ([(WHOLE, 0.9, DEFECT), (UPPER_THIRD, 0.8, NORMAL)], 0.7, ["fail"]),
        ([(WHOLE, 0.45, DEFECT), (WHOLE, 0.3, NORMAL)], 0, ["fail"]),
        ([(WHOLE, 0.9, NORMAL), (NEIGHBOUR, 0.8, DEFECT)], 0.7, ["pass", "fail"]),
        ([(WHOLE, 0.9, NORMAL), (WHOLE, 0.8, 2), (NEIGHBOUR, 0.8, 2)], 0.7, ["fail", None]),
    ],
)
def test_each_carcass_gets_one_verdict(detections, threshold, expected):
    inspector = CarcassInspector(make_metadata(threshold, (*CLASSES, "other")))
    arrays = zip(*detections, strict=True) if detections else ([], [], [])
    assert inspector.inspect_detections(Detections.from_arrays(*arrays)).verdicts == expected


def test_carcasses_with_the_same_box_are_separated_by_their_masks():
    mask = np.tri(60, dtype=bool)
    detections = Detections.from_arrays([(0, 0, 60, 60)] * 2, [0.9, 0.8], [NORMAL, DEFECT])
    detections = detections.with_masks(map(encode_mask, (mask, ~mask)))
    assert CarcassInspector(make_metadata()).inspect_detections(detections).verdicts == ["pass", "fail"]


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ("p" * 150 + "f" + "p" * 150, "pass"),
        ("pppppppppf" * 30, "pass"),
        ("p" * 150 + "f" * 6 + "p" * 150, "fail"),  # a defect that is visible for a quarter of a second
        ("pppf" * 30, "fail"),
        ("ppf", "fail"),
        ("e" * 40 + "p" * 10 + "e" * 40, "pass"),
        ("p" * 50 + " " * 10 + "p" * 50, "fail"),
        ("p" * 50 + " " + "p" * 50 + "e" + " " * 10 + "e", "pass"),
        ("e" * 40, None),
        ("p", None),
    ],
)
def test_frames_combine_into_one_verdict(views, expected):
    """Each letter is a frame at 25 fps: pass, fail, fail at the edge, or a space for undetected."""
    track = CarcassTrack(1, fps=25)
    for step, view in enumerate(views):
        if view != " ":
            detection = Detections.from_arrays([(0 if view == "e" else 10, 0, 30, 60)], [0.9], [view == "p"])
            row = VerdictRow(detection, *(("pass", 0.9) if view == "p" else ("fail", 0)), frame=step)
            track.add_view(row, step, frame_width=64)
    row = track.compute_verdict()
    assert row.verdict == expected
    if expected and " " not in views:
        assert views[row.frame] == expected[0]


def write_line_video(path):
    """Three carcasses cross the frame, and appear defective at its edges. The second has a defect."""
    frames = []
    for index in range(49):
        lefts = [2 * index - 20 * carcass for carcass in range(3)]
        has_defect = [index == 14, 25 <= index < 30, False]
        frames.append(
            [
                (DEFECT if is_defective or left in (0, 56) else NORMAL, left, 20)
                for left, is_defective in zip(lefts, has_defect, strict=True)
                if 0 <= left <= 56
            ]
        )
    write_video(path, list(map(draw_squares, frames)), "ffv1", "bgr0")
    return path


def test_video_gives_one_verdict_for_each_carcass(tmp_path):
    result = predict(write_model(tmp_path), write_line_video(tmp_path / "line.avi"), draw=False)
    assert read_verdicts(result, "track", "verdict", "class", "frames", "failed_frames") == [
        ("1", "pass", "normal", "27", "1"),
        ("2", "fail", "Defect", "27", "5"),
        ("3", "pass", "normal", "27", "0"),
    ]
    assert read_verdicts(result, "frame", "time_s")[1] == ("25", "2.5")
    assert result.verdicts == {"pass": 2, "fail": 1}
    records = json.loads((result.out / "detections.jsonl").read_text().splitlines()[25])["detections"]
    assert sorted((record["bbox"][0], record["track"]) for record in records) == [(10, 3), (30, 2), (50, 1)]


def test_sparse_frames_are_not_tracked(tmp_path, caplog):
    result = predict(write_model(tmp_path), write_line_video(tmp_path / "line.avi"), draw=False, every_s=4)
    assert read_verdicts(result, "frame", "track") == [("0", ""), ("40", "")]
    assert "each frame gets its own verdicts" in caplog.text


@pytest.mark.parametrize(
    ("fields", "confidence", "expected"),
    [({}, None, "pass"), ({}, 0.999, "pass"), (make_fields(0.995), 0.3, "fail")],
)
def test_verdict_follows_the_threshold_and_not_the_confidence(tmp_path, caplog, fields, confidence, expected):
    Image.fromarray(draw_squares([(NORMAL, 0, 5)])).save(tmp_path / "one.png")
    result = predict(write_model(tmp_path, **fields), tmp_path / "one.png", confidence=confidence)
    assert read_verdicts(result, "verdict", "pass_score") == [(expected, "0.9933")]
    assert result.detections == (confidence != 0.999)
    assert not caplog.text


def test_uncalibrated_model_warns_once(tmp_path, caplog):
    predict(write_model(tmp_path, pass_calibration=None), write_line_video(tmp_path / "line.avi"), draw=False)
    assert caplog.text.count("the miss rate is unknown") == 1


def test_undetected_carcasses_improve_neither_rate(tmp_path):
    appearances = [DEFECT, DEFECT, DEFECT, NORMAL, None, NORMAL, NORMAL, DEFECT, None]
    labels = [DEFECT] * 5 + [NORMAL] * 4
    frames = {
        f"{chr(97 + index)}.png": ([] if shown is None else [(shown, 9, 9)], [make_annotation(label, 9, 9)])
        for index, (shown, label) in enumerate(zip(appearances, labels, strict=True))
    }
    result = evaluate(write_model(tmp_path), write_square_dataset(tmp_path / "data", frames, classes=CLASSES))
    metrics = json.loads((result.out / "metrics.json").read_text())["verdicts"]
    rates = [metrics[key] for key in ("defects_passed", "defects_passed_or_undetected", "false_rejects")]
    assert [(rate["count"], rate["total"]) for rate in rates] == [(1, 4), (2, 5), (2, 4)]
    assert rates[0]["interval"] == pytest.approx(binomtest(1, 4).proportion_ci())
    assert metrics["miss_rate_at_10_percent_false_rejects"] is None
    for text in (str(result), (result.out / "report.html").read_text()):
        assert "Defects passed: 1 of 4, 25.0% (95% interval 0.6% to 80.6%)" in text
        assert "no threshold gives under 50.0%" in text


def test_miss_rate_at_a_tenth_of_false_rejects():
    scores = LabelledPassScores(np.array([0.6, 0.8, *[0.95] * 8]), np.array([0, 0, 0.5, 0.7, 0.9]))
    metrics = compute_verdict_metrics(scores, make_metadata())
    assert metrics["miss_rate_at_10_percent_false_rejects"] == 0.2
    assert [(point["false_reject_rate"], point["miss_rate"]) for point in metrics["curve"]] == [
        *((0, 0.6), (0, 0.4), (0.1, 0.2), (0.2, 0), (1, 0))
    ]


def test_rates_without_defective_carcasses_are_undefined():
    metrics = compute_verdict_metrics(LabelledPassScores(np.array([0.8]), np.array([])), make_metadata())
    assert (metrics["defects_passed"]["rate"], metrics["curve"]) == (None, [])
    assert format_verdict_metrics(metrics)[0].startswith("Defects passed: n/a")
