"""Turning a teacher's detections into labels and ignore regions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from synth.datasets.annotations import Annotation
from trainers.evaluation.metrics import stack_boxes
from trainers.inference.detections import Detections, box_iou
from trainers.inference.detector import suppress_overlaps

FUSION_IOU = 0.45
UNCERTAIN_SCORE_FRACTION = 0.5  # of a teacher's confidence; a box between the two is an ignore region
MAX_UNCERTAIN_COVERAGE = 0.6
PERSISTENCE_IOU = 0.2  # low, because animals move between frames


def fuse_views(views: Sequence[Detections]) -> Detections:
    """Average the matching boxes of `views` of one image. A view that lacks a box adds a score of 0."""
    detections = Detections.from_parts(views)
    clusters = detections[suppress_overlaps(detections, FUSION_IOU)]
    box_sums, score_sums = np.zeros_like(clusters.boxes), np.zeros(len(clusters))
    for view in filter(len, views):
        is_match = (box_iou(clusters.xywh, view.xywh) > FUSION_IOU) & (
            clusters.classes[:, None] == view.classes
        )
        scores = is_match * view.scores
        box_sums += scores.max(axis=1, keepdims=True) * view.boxes[scores.argmax(axis=1)]
        score_sums += scores.max(axis=1)
    return Detections(box_sums / score_sums[:, None], score_sums / len(views), clusters.classes)


def convert_to_labels(
    detections: Detections, confidence: float, classes: Sequence[str]
) -> tuple[Annotation, ...]:
    """Return the boxes that reach `confidence` as objects, and the uncertain ones as ignore regions."""
    is_confident = detections.scores >= confidence
    objects = detections[is_confident]
    uncertain = detections[~is_confident & (detections.scores >= UNCERTAIN_SCORE_FRACTION * confidence)]
    # Training fills ignore regions with grey. A duplicate of an object would only outline it in grey.
    coverage = box_iou(uncertain.xywh, objects.xywh, crowd=np.ones(len(objects)))
    uncertain = uncertain[coverage.max(axis=1, initial=0) <= MAX_UNCERTAIN_COVERAGE]
    regions = (replace(label, iscrowd=True) for label in uncertain.to_annotations(classes))
    return (*objects.to_annotations(classes), *regions)


def ignore_transient_objects(
    labels: Sequence[Annotation], adjacent_labels: Iterable[Sequence[Annotation]]
) -> tuple[Annotation, ...]:
    """Convert the objects that no adjacent video frame has to ignore regions. Frames are read lazily."""
    is_confirmed = np.array([label.iscrowd for label in labels], bool)
    for others in adjacent_labels:
        is_confirmed |= (box_iou(stack_boxes(labels), stack_boxes(others)) > PERSISTENCE_IOU).any(axis=1)
        if is_confirmed.all():
            break
    return tuple(
        label if confirmed else replace(label, iscrowd=True)
        for label, confirmed in zip(labels, is_confirmed, strict=True)
    )
