"""Metrics broken down by class, density, occlusion, size or attribute, and the confusion matrix."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.defects import parse_defects
from synth.errors import InputError
from synth.reports.html import format_number
from trainers.evaluation import metrics
from trainers.evaluation.metrics import IOU_50_INDEX, BoolArray, DetectionCounts, DetectionMatches
from trainers.inference.detections import FloatArray, IndexArray, box_iou
from trainers.inference.writers import MIN_DEFECT_SCORE

type BreakdownRow = dict[str, Any]
type Groups = Iterator[tuple[str, BoolArray]]  # name and membership mask

# A band is a histogram bin. Each dict maps bin names to inclusive lower bounds.
DENSITY_BANDS = {"0": 0, "1-9": 1, "10-29": 10, "30-79": 30, "80-149": 80, "150+": 150}
OCCLUSION_BANDS = {"under 10%": 0, "10-30%": 0.1, "30-60%": 0.3, "60% or more": 0.6}
SIZE_BANDS = {"small (under 32 px)": 0, "medium": 32, "large (96 px or more)": 96}
AP_INDICES = {"ap50": IOU_50_INDEX, "ap75": metrics.IOU_75_INDEX, "ap95": metrics.IOU_95_INDEX}
FRACTION_FIELDS = ("visibility", "truncation")  # `Annotation` fields that `--by` accepts as attributes
MAX_GROUPS = 12
MISSING_VALUE_GROUP = "not given"


def compute_scores(matches: DetectionMatches, confidence: float) -> BreakdownRow:
    return _summarise_ap(matches.compute_precisions()) | _summarise_counts(matches.count_outcomes(confidence))


def compute_count_error(matches: DetectionMatches, confidence: float) -> BreakdownRow:
    """Summarise the per-image error, which is the predicted count minus the ground-truth count."""
    counts = matches.count_outcomes(confidence)
    return {
        "mae": counts.count_mae,
        "rmse": float(np.sqrt(np.mean(counts.count_errors**2))),
        "bias": float(counts.count_errors.mean()),
        "relative": float(np.abs(counts.count_errors).sum() / counts.ground_truth.sum()),  # WAPE
        "exact": float(np.mean(counts.count_errors == 0)),  # the fraction of images with no count error
    }


def score_by_class(matches: DetectionMatches, confidence: float) -> list[BreakdownRow]:
    rows = []
    for index, (name, curves) in enumerate(zip(matches.classes, matches.compute_precisions(), strict=True)):
        counts = matches.count_outcomes(confidence, index)
        row = {"group": name, "objects": int(counts.ground_truth.sum())}
        rows.append(row | _summarise_ap(curves) | _summarise_counts(counts))
    return rows


def score_by_density(
    matches: DetectionMatches, confidence: float, bands: Mapping[str, int] | None = None
) -> list[BreakdownRow]:
    """Group images by object count. `bands` maps names to lower bounds, the first of which is 1."""
    counts = np.bincount(matches.object_image_indices, minlength=len(matches.images))
    groups = _group_by_band(counts, {"0": 0, **bands} if bands else DENSITY_BANDS)
    return _score_image_groups(matches, confidence, groups)


def score_by_defect(matches: DetectionMatches, confidence: float, types: Sequence[str]) -> list[BreakdownRow]:
    """Score defect classification on the true positives whose labels list their defects."""
    detections, assigned = matches.detections, matches.assignments[IOU_50_INDEX]
    if detections.defects is None:  # per-type scores of carcass defects, from a segmentation model
        return []
    true_types = {
        index: {defect.type for defect in defects}
        for index in np.flatnonzero((assigned >= 0) & (detections.scores >= confidence))
        if (defects := parse_defects(matches.objects[assigned[index]])) is not None
    }
    rows = []
    for name, scores in zip(types, detections.defects[list(true_types)].T, strict=True):
        actual = np.array([name in names for names in true_types.values()], bool)
        predicted = scores >= MIN_DEFECT_SCORE
        counts = DetectionCounts(*np.array([actual, predicted & actual, predicted & ~actual], np.intp))
        rows.append({"group": name, "objects": int(actual.sum())} | _summarise_counts(counts))
    return rows if true_types else []


def score_by_occlusion(matches: DetectionMatches, confidence: float) -> list[BreakdownRow]:
    occlusion = estimate_occlusion(matches)
    return _score_object_groups(matches, confidence, _group_by_band(occlusion, OCCLUSION_BANDS))


def score_by_size(matches: DetectionMatches, confidence: float) -> list[BreakdownRow]:
    sizes_px = np.sqrt(metrics.stack_boxes(matches.objects)[:, 2:].prod(axis=1))
    return _score_object_groups(matches, confidence, _group_by_band(sizes_px, SIZE_BANDS))


def score_by_attribute(matches: DetectionMatches, confidence: float, name: str) -> list[BreakdownRow]:
    """Group by an object attribute or, if no object has it, by the scene metric of that name."""
    values = [_get_attributes(label).get(name) for label in matches.objects]
    if any(value is not None for value in values):
        return _score_object_groups(matches, confidence, _group_by_value(values))
    values = [image.scene.get(name) for image in matches.images]
    return _score_image_groups(matches, confidence, _group_by_value(values))


def select_attributes(images: Sequence[LabelledImage], requested: Sequence[str]) -> list[str]:
    """Return `requested` in the labels' spelling. If it is empty, return the attributes with few values."""
    values = defaultdict(set)
    for label in (label for image in images for label in image.annotations if not label.iscrowd):
        for name, value in _get_attributes(label).items():
            values[name].add(str(value))
    if not requested:
        categorical = [name for name in values if 1 < len(values[name]) <= MAX_GROUPS]
        return [name for name in categorical if name not in FRACTION_FIELDS][:MAX_GROUPS]
    scene_keys = (key for image in images for key in image.scene)
    spellings = {name.casefold(): name for name in (*scene_keys, *values)}
    if unknown := [name for name in requested if name.casefold() not in spellings]:
        available = ", ".join(sorted(spellings.values())) or "none"
        raise InputError(f"--by {unknown[0]}: the labels have no such attribute. They have: {available}.")
    return [name if name in values else spellings[name.casefold()] for name in requested]


def estimate_occlusion(matches: DetectionMatches) -> FloatArray:
    """Return each object's occluded fraction: from `visibility` in renders, otherwise from box overlaps.

    The estimate is the largest fraction of a box covered by one nearer box. A lower bottom edge is nearer.
    """
    occlusion = 1 - np.array([label.visibility for label in matches.objects], np.float64)  # None becomes NaN
    all_boxes = metrics.stack_boxes(matches.objects)
    for indices in _split_by_image(matches.object_image_indices, len(matches.images)):
        if (unknown := np.isnan(occlusion[indices])).any():
            boxes = all_boxes[indices]
            bottoms = boxes[:, 1] + boxes[:, 3]
            coverage = box_iou(boxes, boxes, np.ones(len(boxes))) * (bottoms >= bottoms[:, None])
            np.fill_diagonal(coverage, 0)
            occlusion[indices[unknown]] = coverage.max(axis=1)[unknown]
    return occlusion.round(6)  # so that 1 - 0.9 falls in the band that starts at 0.1


def compute_confusion_matrix(matches: DetectionMatches, confidence: float) -> IndexArray:
    """Return `(classes + 1, classes + 1)` counts: true class by row, predicted by column, background last.

    False positives are matched again to the missed objects, regardless of class.
    """
    background, image_count = len(matches.classes), len(matches.images)
    is_detected, boxes = matches.get_detected_mask(confidence), metrics.stack_boxes(matches.objects)
    matrix = np.diag(np.bincount(matches.object_class_indices[is_detected], minlength=background + 1))
    is_false_positive = matches.get_false_positive_mask(confidence)
    false_positives = matches.detections[is_false_positive]
    for object_indices, detection_indices in zip(
        _split_by_image(matches.object_image_indices, image_count),
        _split_by_image(matches.detection_image_indices[is_false_positive], image_count),
        strict=True,
    ):
        missed, detections = object_indices[~is_detected[object_indices]], false_positives[detection_indices]
        assigned = metrics.match_greedily(box_iou(detections.xywh, boxes[missed]), np.zeros(len(detections)))
        # FALSE_POSITIVE is -1, so it selects the appended background class.
        true_classes = np.append(matches.object_class_indices[missed], background)[assigned[IOU_50_INDEX]]
        np.add.at(matrix, (true_classes, detections.classes), 1)
    object_counts = np.bincount(matches.object_class_indices, minlength=background)
    matrix[:-1, background] = object_counts - matrix[:-1].sum(axis=1)
    return matrix


def _get_attributes(label: Annotation) -> dict[str, Any]:
    fractions = {name: value for name in FRACTION_FIELDS if (value := getattr(label, name)) is not None}
    return fractions | label.attributes


def _split_by_image(image_indices: IndexArray, image_count: int) -> list[IndexArray]:
    """Return, for each image, the ascending indices at which it occurs in `image_indices`."""
    ends = np.cumsum(np.bincount(image_indices, minlength=image_count))
    return np.split(np.argsort(image_indices, kind="stable"), ends[:-1])


def _summarise_ap(precisions: FloatArray) -> BreakdownRow:
    curves = {"ap": precisions} | {name: precisions[..., index, :] for name, index in AP_INDICES.items()}
    return {name: None if np.isnan(ap := metrics.average_precisions(curves[name])) else ap for name in curves}


def _summarise_counts(counts: DetectionCounts) -> BreakdownRow:
    rates = {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1}
    return rates if counts.ground_truth.any() else dict.fromkeys(rates)


def _score_image_groups(matches: DetectionMatches, confidence: float, groups: Groups) -> list[BreakdownRow]:
    counts = matches.count_outcomes(confidence)
    return [
        {"group": name, "images": int(mask.sum()), "objects": int(counts.ground_truth[mask].sum())}
        | _summarise_ap(matches.compute_precisions(mask.astype(np.float64)))
        | _summarise_counts(counts[mask])
        | {"count_mae": counts[mask].count_mae}
        for name, mask in groups
    ]


def _score_object_groups(matches: DetectionMatches, confidence: float, groups: Groups) -> list[BreakdownRow]:
    is_detected = matches.get_detected_mask(confidence)
    return [
        {"group": name, "objects": int(mask.sum())}
        | _summarise_ap(matches.compute_precisions(subset=mask))
        | {"recall": float(is_detected[mask].mean())}
        for name, mask in groups
    ]


def _group_by_band(values: FloatArray | IndexArray, bands: Mapping[str, float]) -> Groups:
    band_indices = np.digitize(values, list(bands.values())[1:])
    return ((name, band_indices == index) for index, name in enumerate(bands) if index in band_indices)


def _group_by_value(values: Sequence[Any]) -> Groups:
    """Group a numeric attribute with many values by quartile, and any other by its most frequent values."""
    non_null = [value for value in values if value is not None]
    if all(isinstance(value, Real) for value in non_null) and len(set(non_null)) > MAX_GROUPS:
        numbers = np.array(values, np.float64)
        edges = np.nanquantile(numbers, [0.25, 0.5, 0.75])
        quartiles = np.where(np.isnan(numbers), len(edges) + 1, np.digitize(numbers, edges))
        for mask in (quartiles == quartile for quartile in np.unique(quartiles)):
            low, high = numbers[mask].min(), numbers[mask].max()
            name = MISSING_VALUE_GROUP if np.isnan(low) else f"{format_number(low)} to {format_number(high)}"
            yield name, mask
        return
    strings = np.array([MISSING_VALUE_GROUP if value is None else str(value) for value in values])
    names, counts = np.unique(strings, return_counts=True)
    most_frequent = names[np.argsort(-counts, kind="stable")[:MAX_GROUPS]]
    yield from ((str(name), strings == name) for name in most_frequent)
    if len(names) > MAX_GROUPS:
        yield "all others", ~np.isin(strings, most_frequent)
