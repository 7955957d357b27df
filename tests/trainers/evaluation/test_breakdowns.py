from pathlib import Path

import numpy as np
import pytest

from synth.datasets.annotations import Annotation, LabelledImage
from trainers.evaluation import breakdowns
from trainers.evaluation.metrics import match_detections
from trainers.inference.detections import Detections

CLASSES = ("goose", "duck")


def make_label(left, top=0, side=10, category="goose", **fields):
    return Annotation(category, (left, top, side, side), side * side, **fields)


def make_result(labels, detected, **scene):
    boxes = [(x, y, x + w, y + h) for x, y, w, h in (label.bbox for label in detected)]
    detections = Detections.from_arrays(
        boxes, [0.9] * len(boxes), [CLASSES.index(label.category) for label in detected]
    )
    return LabelledImage(Path("a.jpg"), 9999, 9999, tuple(labels), scene=scene), detections


def make_labels(count, **fields):
    return [make_label(20 * index, **fields) for index in range(count)]


def get_column(rows, key):
    return {row["group"]: row[key] for row in rows}


def test_density_breakdown_shows_low_recall_in_dense_images():
    matches = match_detections(
        CLASSES,
        [
            make_result([], make_labels(1)),
            make_result(make_labels(9), make_labels(9)),
            make_result(make_labels(200), make_labels(100)),
        ],
    )
    rows = breakdowns.score_by_density(matches, 0.5)
    assert get_column(rows, "recall") == {"0": None, "1-9": 1, "150+": 0.5}
    assert get_column(rows, "ap50") == pytest.approx({"0": None, "1-9": 1, "150+": 51 / 101})
    assert get_column(rows, "count_mae") == {"0": 1, "1-9": 0, "150+": 100}


def test_count_errors_cancel_in_bias_but_not_in_mae():
    matches = match_detections(
        CLASSES,
        [
            make_result(make_labels(5), make_labels(8)),
            make_result(make_labels(5), make_labels(2)),
            make_result(make_labels(2), make_labels(2)),
        ],
    )
    assert breakdowns.compute_count_error(matches, 0.5) == pytest.approx(
        {"mae": 2, "rmse": 6**0.5, "bias": 0, "relative": 0.5, "exact": 1 / 3}
    )


def test_occlusion_is_estimated_from_box_overlap_without_visibility():
    front, behind, isolated = make_label(0, top=5), make_label(0, top=0), make_label(50)
    matches = match_detections(
        CLASSES, [make_result([front, behind, isolated], [front, isolated]), make_result([behind], [behind])]
    )
    assert breakdowns.estimate_occlusion(matches).tolist() == [0, 0.5, 0, 0]
    assert get_column(breakdowns.score_by_occlusion(matches, 0.5), "recall") == {"under 10%": 1, "30-60%": 0}


def test_occlusion_uses_visibility_when_present():
    labels = [make_label(0, visibility=0.9), make_label(50, visibility=0.2)]
    rows = breakdowns.score_by_occlusion(match_detections(CLASSES, [make_result(labels, labels[:1])]), 0.5)
    assert get_column(rows, "ap") == pytest.approx({"10-30%": 1, "60% or more": 0})


def test_confusion_matrix_counts_a_misclassified_object_once():
    crowd = make_label(500, side=100, iscrowd=True)
    labels = [make_label(0), make_label(20, category="duck"), make_label(40, category="duck"), crowd]
    detected = [make_label(0), make_label(20), make_label(80, category="duck"), make_label(520)]
    matches = match_detections(CLASSES, [make_result([], []), make_result(labels, detected)])
    assert breakdowns.compute_confusion_matrix(matches, 0.5).tolist() == [[1, 0, 0], [1, 0, 1], [0, 1, 0]]
    rows = breakdowns.score_by_class(matches, 0.5)
    assert get_column(rows, "precision") == {"goose": 0.5, "duck": 0}
    assert get_column(rows, "objects") == {"goose": 1, "duck": 2}


def test_breakdown_by_object_attribute_or_scene_metric():
    standing, lying = (
        make_label(0, attributes={"posture": "alert"}),
        make_label(20, attributes={"posture": "lying"}),
    )
    frames = [
        make_result([standing, lying, make_label(40)], [standing] * (index > 4), kelvin=index * 1000)
        for index in range(1, 17)
    ]
    matches = match_detections(CLASSES, frames)
    by_posture, by_kelvin = (
        breakdowns.score_by_attribute(matches, 0.5, name) for name in ("posture", "kelvin")
    )
    assert get_column(by_posture, "recall") == {"alert": 0.75, "lying": 0, "not given": 0}
    assert [row["group"] for row in by_kelvin] == [
        "1,000 to 4,000",
        "5,000 to 8,000",
        "9,000 to 12,000",
        "13,000 to 16,000",
    ]
    assert [row["recall"] for row in by_kelvin] == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert breakdowns.select_attributes(matches.images, []) == ["posture"]
    assert breakdowns.select_attributes(matches.images, ["Kelvin"]) == ["kelvin"]


def test_high_cardinality_attribute_is_limited_to_max_groups():
    labels = [make_label(20 * index, attributes={"tag": [index]}) for index in range(40)]
    rows = breakdowns.score_by_attribute(match_detections(CLASSES, [make_result(labels, [])]), 0.5, "tag")
    assert (len(rows), rows[-1]["group"], sum(row["objects"] for row in rows)) == (13, "all others", 40)


def test_size_bands_match_coco():
    labels = [make_label(200 * index, side=side) for index, side in enumerate([31, 32, 95, 96])]
    rows = breakdowns.score_by_size(match_detections(CLASSES, [make_result(labels, labels[1:])]), 0.5)
    assert np.array([[row["objects"], row["recall"]] for row in rows]).tolist() == [[1, 0], [2, 1], [1, 1]]
