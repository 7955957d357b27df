import contextlib
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.masks import encode_mask
from trainers.evaluation.metrics import IOU_50_INDEX, average_precisions, match_detections
from trainers.evaluation.significance import estimate_ap, estimate_ap_difference
from trainers.inference.detections import Detections
from trainers.rotated_boxes import compute_corners

CLASSES = ("goose", "duck", "hen")
KEYPOINT_COUNT = 8


def make_scene(labels, rows, name="a.jpg"):
    """`labels` are (class, box[, crowd]), and `rows` are (class, box, score). Boxes are x, y, w, h."""
    annotations = tuple(
        Annotation(CLASSES[class_index], tuple(box), box[2] * box[3], iscrowd=any(crowd))
        for class_index, box, *crowd in labels
    )
    corners = [(x, y, x + w, y + h) for _, (x, y, w, h), _ in rows]
    detections = Detections.from_arrays(corners, [row[2] for row in rows], [row[0] for row in rows])
    return LabelledImage(Path(name), 1000, 1000, annotations), detections


def sample_scenes(rng, count):
    """Small whole-pixel boxes and coarse scores, so that equal IoUs and equal scores are common."""

    def sample_box():
        return [*rng.integers(0, 12, 2).tolist(), *rng.integers(4, 12, 2).tolist()]

    scenes = []
    for index in range(count):
        labels = [
            (rng.integers(2), sample_box(), rng.random() < 0.2) for _ in range(rng.choice([0, 1, 5, 12]))
        ]
        rows = [(rng.integers(3), sample_box()) for _ in range(rng.choice([0, 3, 20]))]
        for class_index, (x, y, w, h), _ in labels * rng.integers(3):
            rows.append((class_index, [x + rng.integers(-1, 2), y, w, h + rng.integers(-1, 2)]))
        scenes.append(make_scene(labels, [(*row, rng.integers(1, 10) / 10) for row in rows], f"{index}.jpg"))
    return scenes


def add_masks(image, detections, rng):
    """Give every box a mask that fills most of it."""

    def sample_mask(box):
        left, top, width, height = map(int, np.add(box, [1, 1, 0, 0]))
        mask = np.zeros((26, 26), bool)
        mask[top : top + height, left : left + width] = rng.random((height, width)) < rng.choice([0.8, 1])
        return encode_mask(mask)

    labels = tuple(replace(label, segmentation=sample_mask(label.bbox)) for label in image.annotations)
    return replace(image, annotations=labels), detections.with_masks(map(sample_mask, detections.xywh))


def add_keypoints(image, detections, rng):
    """Give every box noisy keypoints on its diagonal. Crowd regions have none, and other labels most."""

    def sample_keypoints(box):
        points = np.linspace(box[:2], np.add(box[:2], box[2:]), KEYPOINT_COUNT)
        states = np.append(2, rng.integers(3, size=KEYPOINT_COUNT - 1))
        return np.column_stack([points + rng.normal(0, 0.5, points.shape), states])

    labels = tuple(
        label if label.iscrowd else replace(label, keypoints=tuple(map(tuple, sample_keypoints(label.bbox))))
        for label in image.annotations
    )
    keypoints = np.reshape(list(map(sample_keypoints, detections.xywh)), (-1, KEYPOINT_COUNT, 3))
    return replace(image, annotations=labels), replace(detections, keypoints=keypoints)


def compute_reference_precisions(scenes, max_detections=100, iou_type="bbox"):
    labels, results = [], []
    for index, (image, detections) in enumerate(scenes):
        for label in image.annotations:
            row = {"bbox": list(label.bbox), "area": label.area, "iscrowd": int(label.iscrowd)}
            labels.append(row | {"id": len(labels) + 1, "image_id": index})
            labels[-1]["category_id"] = CLASSES.index(label.category)
            labels[-1]["segmentation"] = label.segmentation
            labels[-1]["keypoints"] = np.ravel(label.keypoints or [(0, 0, 0)] * KEYPOINT_COUNT).tolist()
            labels[-1]["num_keypoints"] = sum(state > 0 for _, _, state in label.keypoints)
        for row_index, detection in enumerate(detections.to_annotations(CLASSES)):
            if iou_type == "keypoints":
                shape = {"keypoints": detections.keypoints[row_index].ravel().tolist()}
            elif iou_type == "segm":
                shape = {"segmentation": detection.segmentation}
            else:
                shape = {"bbox": list(detection.bbox)}
            row = {"image_id": index, "category_id": CLASSES.index(detection.category)}
            results.append(row | shape | detection.attributes)
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = COCO()
        ground_truth.dataset = {
            "info": {},
            "images": [{"id": index, "width": 26, "height": 26} for index in range(len(scenes))],
            "categories": [{"id": index} for index in range(len(CLASSES))],
            "annotations": labels,
        }
        ground_truth.createIndex()
        evaluator = COCOeval(ground_truth, ground_truth.loadRes(results), iou_type)
        evaluator.params.maxDets, evaluator.params.areaRng = [max_detections], [[0, 1e10]]
        evaluator.params.kpt_oks_sigmas = np.full(KEYPOINT_COUNT, 1 / KEYPOINT_COUNT)
        evaluator.evaluate()
        evaluator.accumulate()
    precision = evaluator.eval["precision"][..., 0, 0].transpose(2, 0, 1)
    return np.where(precision < 0, np.nan, precision)


@pytest.mark.parametrize("seed", range(10))
def test_mask_ap_and_box_ap_equal_pycocotools(seed):
    rng = np.random.default_rng(seed)
    scenes = [add_masks(*scene, rng) for scene in sample_scenes(rng, 10)]
    matches = match_detections(CLASSES, scenes)
    np.testing.assert_allclose(
        matches.compute_precisions(), compute_reference_precisions(scenes, iou_type="segm"), atol=1e-9
    )
    np.testing.assert_allclose(
        matches.box_matches.compute_precisions(), compute_reference_precisions(scenes), atol=1e-9
    )
    assert matches.ap != matches.box_matches.ap


@pytest.mark.parametrize("seed", range(5))
def test_keypoint_ap_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    masked = (add_masks(*scene, rng) for scene in sample_scenes(rng, 10))  # with a mask, `area` is the scale
    scenes = [add_keypoints(image, replace(detections, masks=None), rng) for image, detections in masked]
    matches = match_detections(CLASSES, scenes)
    reference = compute_reference_precisions(scenes, iou_type="keypoints")
    np.testing.assert_allclose(matches.compute_precisions(), reference, atol=1e-9)
    assert matches.scored_on == "keypoints"
    assert 0 < matches.ap < matches.ap50


def test_object_without_keypoints_is_ignored_and_a_box_gives_the_scale():
    boxes = [0, 0, 10, 10], [50, 50, 10, 10]
    image, detections = make_scene([(0, box) for box in boxes], [(0, box, 0.5) for box in boxes])
    labels = image.annotations[0], replace(image.annotations[1], keypoints=((55, 55, 1),))
    offset = np.sqrt(-np.log(0.72) * 2 * 53 * 2**2)  # an OKS of 0.72 passes five of the ten thresholds
    detections = replace(detections, keypoints=np.array([[[5, 5, 1]], [[55 + offset, 55, 1]]]))
    matches = match_detections(CLASSES, [(replace(image, annotations=labels), detections)])
    assert (len(matches.objects), matches.ap50, matches.ap) == pytest.approx((1, 1, 0.5))


@pytest.mark.parametrize(("angle", "expected_ap"), [(np.pi / 4, 1), (-np.pi / 4, 0)])
def test_oriented_boxes_with_equal_bounds_match_only_at_the_same_angle(angle, expected_ap):
    image, detections = make_scene([(0, [0, 0, 40, 40])], [(0, [0, 0, 40, 40], 0.9)])
    corners = compute_corners(np.array([[20, 20, 46, 10, np.pi / 4], [20, 20, 46, 10, angle]]))
    image = replace(image, annotations=(replace(image.annotations[0], oriented_bbox=corners[0].tolist()),))
    matches = match_detections(CLASSES, [(image, replace(detections, oriented_boxes=corners[1:]))])
    assert (matches.ap, matches.box_matches.ap) == pytest.approx((expected_ap, 1))


@pytest.mark.parametrize("seed", range(40))
def test_ap_equals_pycocotools_with_crowds_ties_and_empty_images(seed):
    scenes = sample_scenes(np.random.default_rng(seed), 10)
    reference, matches = compute_reference_precisions(scenes), match_detections(CLASSES, scenes)
    np.testing.assert_allclose(matches.compute_precisions(), reference, atol=1e-9)
    expected = np.nanmean(reference), np.nanmean(reference[:, 0]), np.nanmean(reference[:, 5])
    assert (matches.ap, matches.ap50, matches.ap75) == pytest.approx(expected, abs=1e-9)


def make_box_grid(count):
    return [[30 * (index % 25), 30 * (index // 25), 25, 25] for index in range(count)]


def test_500_exact_detections_in_one_image_score_1():
    boxes = make_box_grid(500)
    matches = match_detections(
        CLASSES, [make_scene([(0, box) for box in boxes], [(0, box, 0.9) for box in boxes])]
    )
    counts = matches.count_outcomes(0.5)
    assert (matches.ap, counts.precision, counts.recall, counts.count_mae) == pytest.approx((1, 1, 1, 0))


def test_500_noisy_detections_equal_pycocotools_with_a_raised_limit():
    rng, boxes = np.random.default_rng(0), make_box_grid(500)
    rows = [(0, box + rng.normal(0, 2.5, 4), rng.random()) for box in boxes]
    scenes = [make_scene([(0, box) for box in boxes], rows)]
    assert match_detections(CLASSES, scenes).ap == pytest.approx(
        np.nanmean(compute_reference_precisions(scenes, 1000)), abs=1e-9
    )


def test_detection_in_a_crowd_region_is_ignored():
    labels = [(0, [0, 0, 10, 10]), (0, [20, 0, 10, 10]), (0, [100, 100, 200, 200], True)]
    rows = [(0, [120, 120, 10, 10], 0.9), (0, [0, 0, 10, 10], 0.8), (0, [500, 0, 9, 9], 0.7)]
    counts = match_detections(
        CLASSES, [make_scene(labels, [*rows, (0, [600, 0, 9, 9], 0.6)])]
    ).count_outcomes(0.5)
    assert (counts.precision, counts.recall, counts.f1, counts.count_mae) == pytest.approx(
        (1 / 3, 1 / 2, 0.4, 1)
    )


def test_ap_is_0_without_detections_and_nan_without_objects():
    assert match_detections(CLASSES, [make_scene([(0, [0, 0, 9, 9])], [])]).ap == 0
    assert np.isnan(match_detections(CLASSES, [make_scene([], [(0, [0, 0, 9, 9], 0.5)])]).ap)


def test_best_confidence_separates_true_from_false_positives():
    boxes = make_box_grid(4)
    rows = [(0, box, score) for box, score in zip(boxes, [0.9, 0.6, 0.2, 0.1], strict=True)]
    assert (
        match_detections(CLASSES, [make_scene([(0, box) for box in boxes[:2]], rows)]).find_best_confidence()
        == 0.4
    )


def test_rare_subset_with_the_same_recall_has_the_same_ap():
    boxes = make_box_grid(20)
    rows = [(0, box, 0.5) for box in boxes[:10]] + [(0, box, 0.9) for box in boxes[10:]]
    matches = match_detections(CLASSES, [make_scene([(0, box) for box in boxes[:10]], rows)])
    assert average_precisions(
        matches.compute_precisions(subset=np.arange(10) == 3)[:, IOU_50_INDEX]
    ) == pytest.approx(matches.ap50)


@pytest.mark.parametrize("seed", range(5))
def test_image_weights_are_equivalent_to_repeated_images(seed):
    rng = np.random.default_rng(seed)
    scenes = [
        (image, Detections(detections.boxes, rng.random(len(detections)), detections.classes))
        for image, detections in sample_scenes(rng, 12)
    ]
    weights = rng.integers(0, 4, len(scenes))
    repeated = [
        scene for scene, repeat_count in zip(scenes, weights, strict=True) for _ in range(repeat_count)
    ]
    np.testing.assert_allclose(
        match_detections(CLASSES, scenes).compute_precisions(weights * 1.0),
        compute_reference_precisions(repeated),
    )


def make_matches(detected_flags):
    box = [0, 0, 10, 10]
    return match_detections(
        CLASSES,
        [
            make_scene([(0, box)], [(0, box, 0.9)] * is_detected, f"{index}.jpg")
            for index, is_detected in enumerate(detected_flags)
        ],
    )


def test_bootstrap_interval_equals_the_binomial_interval():
    interval = estimate_ap(make_matches([True, False] * 50))
    assert (interval.value, interval.low, interval.high) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)


def test_paired_test_detects_a_gain_that_separate_intervals_miss():
    worse, better = make_matches([True] * 50 + [False] * 50), make_matches([True] * 58 + [False] * 42)
    assert estimate_ap(better).low < estimate_ap(worse).high
    gain = estimate_ap_difference(better, worse)
    assert gain.low > 0
    assert gain.value == pytest.approx(0.08, abs=0.005)
    assert estimate_ap([worse, better]).value == pytest.approx((worse.ap50 + better.ap50) / 2)


def test_difference_includes_the_variance_between_seeds():
    def make_seeds(*detected_counts):
        return [make_matches([index < count for index in range(100)]) for count in detected_counts]

    baseline = make_seeds(50, 51, 50)
    stable = estimate_ap_difference(make_seeds(60, 61, 60), baseline, resamples=200)
    unstable = estimate_ap_difference(make_seeds(45, 76, 60), baseline, resamples=200)
    assert unstable.value == pytest.approx(stable.value, abs=0.01)
    assert (stable.verdict, unstable.verdict) == ("better", "within the noise")


def test_difference_on_different_images_is_rejected():
    with pytest.raises(ValueError, match="same images"):
        estimate_ap_difference(make_matches([True]), make_matches([True, True]))
