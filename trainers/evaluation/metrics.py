"""COCO matching of detections to ground truth, and the metrics derived from it.

Assignments are stored, so any subset or bootstrap resample of the images is scored without matching again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import Annotation, LabelledImage, Rle
from synth.datasets.masks import encode_polygons
from synth.datasets.oriented_boxes import compute_oriented_box
from trainers.inference.detections import Detections, FloatArray, IndexArray, box_iou, mask_iou
from trainers.keypoints import compute_oks, has_keypoints
from trainers.rotated_boxes import rotated_iou
from trainers.tasks import ScoredShape

type BoolArray = NDArray[np.bool_]
type Assignments = NDArray[np.int32]  # (IoU thresholds, detections): object index, FALSE_POSITIVE or IN_CROWD

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
IOU_50_INDEX, IOU_75_INDEX, IOU_95_INDEX = 0, 5, 9
FALSE_POSITIVE, IN_CROWD = -1, -2
DEFAULT_CONFIDENCE = 0.25


@dataclass(frozen=True)
class DetectionCounts:
    """Per-image counts, each of shape `(images,)`, at one confidence threshold and IoU 0.5."""

    ground_truth: IndexArray
    true_positives: IndexArray
    false_positives: IndexArray

    @property
    def precision(self) -> float:
        return int(self.true_positives.sum()) / max(1, int(self.predicted.sum()))

    @property
    def recall(self) -> float:
        return int(self.true_positives.sum()) / max(1, int(self.ground_truth.sum()))

    @property
    def f1(self) -> float:
        return 2 * int(self.true_positives.sum()) / max(1, int((self.predicted + self.ground_truth).sum()))

    @property
    def predicted(self) -> IndexArray:
        return self.true_positives + self.false_positives

    @property
    def false_negatives(self) -> IndexArray:
        return self.ground_truth - self.true_positives

    @property
    def count_errors(self) -> IndexArray:
        return self.predicted - self.ground_truth

    @property
    def count_mae(self) -> float:
        return float(np.abs(self.count_errors).mean())

    def __getitem__(self, mask: BoolArray) -> "DetectionCounts":
        return DetectionCounts(self.ground_truth[mask], self.true_positives[mask], self.false_positives[mask])


@dataclass(frozen=True)
class DetectionMatches:
    """The ground-truth objects and detections of a set of images, and the assignment between them."""

    classes: tuple[str, ...]
    images: tuple[LabelledImage, ...]
    objects: tuple[Annotation, ...]  # excludes crowd regions
    object_image_indices: IndexArray
    object_class_indices: IndexArray
    detections: Detections  # by descending score
    detection_image_indices: IndexArray
    assignments: Assignments  # by the IoU of `scored_on`, or for keypoints by their OKS
    box_assignments: Assignments | None = None  # unless `scored_on` is boxes
    scored_on: ScoredShape = "boxes"

    @property
    def box_matches(self) -> Self:
        if self.box_assignments is None:
            return self
        return replace(self, assignments=self.box_assignments, box_assignments=None, scored_on="boxes")

    @property
    def ap(self) -> float:
        return average_precisions(self.compute_precisions())

    @property
    def ap50(self) -> float:
        return average_precisions(self.compute_precisions()[:, IOU_50_INDEX])

    @property
    def ap75(self) -> float:
        return average_precisions(self.compute_precisions()[:, IOU_75_INDEX])

    def compute_precisions(
        self,
        image_weights: FloatArray | None = None,
        subset: BoolArray | None = None,
        iou_slice: slice = slice(None),
    ) -> FloatArray:
        """Return COCO's interpolated precision as `(classes, IoU thresholds, 101)`, NaN for an absent class.

        An image counts `image_weights` times. `subset` is a mask of the objects to score. False positives
        are scaled by the subset's fraction of all objects, so that a rare subset is not penalised.
        """
        weights = np.ones(len(self.images)) if image_weights is None else image_weights
        object_weights = weights[self.object_image_indices]
        subset_weights = object_weights if subset is None else object_weights * subset
        totals = np.bincount(self.object_class_indices, object_weights, len(self.classes))
        subset_totals = np.bincount(self.object_class_indices, subset_weights, len(self.classes))
        curves = np.full((len(self.classes), len(IOU_THRESHOLDS[iou_slice]), len(RECALL_THRESHOLDS)), np.nan)
        for class_index in np.flatnonzero(subset_totals):
            image_indices, ranks, assignments = self._rankings_by_class[class_index]
            assigned, detection_weights = assignments[iou_slice], weights[image_indices]
            true_positives = np.where(assigned >= 0, subset_weights[assigned.clip(0)], 0).cumsum(axis=1)
            matched = np.cumsum((assigned != FALSE_POSITIVE) * detection_weights[ranks], axis=1)
            subset_fraction = subset_totals[class_index] / totals[class_index]
            false_positives = (np.cumsum(detection_weights)[ranks] - matched) * subset_fraction
            precision = true_positives / (true_positives + false_positives + np.spacing(1))
            envelope = np.maximum.accumulate(np.pad(precision, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
            for row, recall in enumerate(true_positives / subset_totals[class_index]):
                curves[class_index, row] = envelope[row, np.searchsorted(recall, RECALL_THRESHOLDS)]
        return curves

    @cached_property
    def _rankings_by_class(self) -> list[tuple[IndexArray, IndexArray, Assignments]]:
        """Per class: every detection's image index, and the ranks and assignments of the matched ones."""
        rankings = []
        for class_index in range(len(self.classes)):
            in_class = self.detections.classes == class_index
            assignments = self.assignments[:, in_class]
            ranks = np.flatnonzero((assignments != FALSE_POSITIVE).any(axis=0))
            rankings.append((self.detection_image_indices[in_class], ranks, assignments[:, ranks]))
        return rankings

    def count_outcomes(self, confidence: float, class_index: int | None = None) -> DetectionCounts:
        """Count the detections that score at least `confidence`, excluding those in crowd regions."""
        selected, object_images = self.detections.scores >= confidence, self.object_image_indices
        if class_index is not None:
            selected &= self.detections.classes == class_index
            object_images = object_images[self.object_class_indices == class_index]
        assigned, images = self.assignments[IOU_50_INDEX, selected], self.detection_image_indices[selected]
        outcomes = object_images, images[assigned >= 0], images[assigned == FALSE_POSITIVE]
        return DetectionCounts(*(np.bincount(indices, minlength=len(self.images)) for indices in outcomes))

    def get_detected_mask(self, confidence: float) -> BoolArray:
        """Return the `(objects,)` mask of objects matched at IoU 0.5."""
        assigned = self.assignments[IOU_50_INDEX, self.detections.scores >= confidence]
        return np.bincount(assigned[assigned >= 0], minlength=len(self.objects)) > 0

    def get_false_positive_mask(self, confidence: float) -> BoolArray:
        """Return the `(detections,)` mask of false positives at IoU 0.5."""
        return (self.assignments[IOU_50_INDEX] == FALSE_POSITIVE) & (self.detections.scores >= confidence)

    def find_best_confidence(self) -> float:
        """Return the threshold that maximises F1, midway between two scores. Tune it on val, not test."""
        assigned = self.assignments[IOU_50_INDEX]
        true_positives = np.cumsum(assigned[assigned != IN_CROWD] >= 0)
        if not true_positives.any():
            return DEFAULT_CONFIDENCE
        scores = self.detections.scores[assigned != IN_CROWD]
        next_scores = np.append(scores[1:], 0)
        f1 = 2 * true_positives / (np.arange(1, len(scores) + 1) + len(self.objects))
        best = np.argmax(np.where(next_scores < scores, f1, -1))  # a threshold cannot separate equal scores
        return float((scores[best] + next_scores[best]) / 2)


def average_precisions(precisions: FloatArray) -> float:
    """Return the mean over the classes that have objects, or NaN if none has."""
    valid = precisions[~np.isnan(precisions)]
    return float(valid.mean()) if valid.size else float("nan")


def match_detections(
    classes: Sequence[str], results: Iterable[tuple[LabelledImage, Detections]]
) -> DetectionMatches:
    """Match each image's detections, without a limit on their number, by box IoU and by any other shape."""
    class_indices = {name: index for index, name in enumerate(classes)}
    images: list[LabelledImage] = []
    objects: list[Annotation] = []
    object_counts, detections_by_image = [], []
    box_assignments = [np.empty((len(IOU_THRESHOLDS), 0), np.int32)]
    shape_assignments: list[Assignments] = []
    scored_on: ScoredShape = "boxes"
    for labelled, unsorted in results:
        image = labelled if unsorted.keypoints is None else _ignore_objects_without_keypoints(labelled)
        detections = unsorted[unsorted.argsort_by_score()]
        label_classes = np.array([class_indices[label.category] for label in image.annotations], np.intp)
        is_crowd = np.array([label.iscrowd for label in image.annotations], bool)
        criteria = [(box_assignments, box_iou(detections.xywh, stack_boxes(image.annotations), is_crowd))]
        if comparison := _compare_shapes(detections, image, is_crowd):
            scored_on, similarities = comparison
            criteria.append((shape_assignments, similarities))
        for assignments, ious in criteria:
            ious[detections.classes[:, None] != label_classes] = 0
            assigned = match_greedily(ious[:, ~is_crowd], ious[:, is_crowd].max(axis=1, initial=0))
            assignments.append(np.where(assigned >= 0, assigned + len(objects), assigned))
        images.append(image)
        objects.extend(label for label in image.annotations if not label.iscrowd)
        object_counts.append(int((~is_crowd).sum()))
        detections_by_image.append(replace(detections, masks=None))  # masks would exhaust memory
    all_detections = Detections.from_parts(detections_by_image)
    order, image_indices = all_detections.argsort_by_score(), np.arange(len(images))
    return DetectionMatches(
        classes=tuple(classes),
        images=tuple(images),
        objects=tuple(objects),
        object_image_indices=np.repeat(image_indices, object_counts),
        object_class_indices=np.array([class_indices[label.category] for label in objects], np.intp),
        detections=all_detections[order],
        detection_image_indices=np.repeat(image_indices, list(map(len, detections_by_image)))[order],
        assignments=np.concatenate(shape_assignments or box_assignments, axis=1)[:, order],
        box_assignments=np.concatenate(box_assignments, axis=1)[:, order] if shape_assignments else None,
        scored_on=scored_on,
    )


def _compare_shapes(
    detections: Detections, image: LabelledImage, is_crowd: BoolArray
) -> tuple[ScoredShape, FloatArray] | None:
    """Return the shape that `detections` have besides boxes, and its (detections, labels) similarities."""
    if detections.masks is not None:
        return "masks", mask_iou(detections.masks, _get_masks(image), is_crowd)
    if detections.keypoints is not None:
        return "keypoints", compute_oks(detections.keypoints, image.annotations)
    if detections.oriented_boxes is not None:
        corners = [label.oriented_bbox or compute_oriented_box(label, None) for label in image.annotations]
        return "oriented boxes", rotated_iou(
            detections.oriented_boxes, np.reshape(corners, (-1, 4, 2)), is_crowd
        )
    return None


def _ignore_objects_without_keypoints(image: LabelledImage) -> LabelledImage:
    labels = (label if has_keypoints(label) else replace(label, iscrowd=True) for label in image.annotations)
    return replace(image, annotations=tuple(labels))


def stack_boxes(labels: Iterable[Annotation]) -> FloatArray:
    """Return `(n, 4)` boxes as left, top, width, height in pixels."""
    return np.array([label.bbox for label in labels], np.float64).reshape(-1, 4)


def _get_masks(image: LabelledImage) -> list[Rle]:
    """An ignore region may have no segmentation. Its box is then used as the mask."""
    return [
        label.segmentation
        or encode_polygons([[x, y, x + w, y, x + w, y + h, x, y + h]], image.width, image.height)
        for label, (x, y, w, h) in zip(image.annotations, stack_boxes(image.annotations), strict=True)
    ]


def match_greedily(ious: FloatArray, crowd_overlaps: FloatArray) -> Assignments:
    """Assign each detection to the unmatched object with the highest IoU, at every IoU threshold.

    `ious` is `(detections, objects)`, by descending score. `crowd_overlaps` is `(detections,)`.
    """
    assigned = np.where(crowd_overlaps >= IOU_THRESHOLDS[:, None], IN_CROWD, FALSE_POSITIVE).astype(np.int32)
    unmatched = np.ones((len(IOU_THRESHOLDS), ious.shape[1]), bool)
    is_candidate = ious >= IOU_THRESHOLDS[0]
    for detection in np.flatnonzero(is_candidate.any(axis=1)):
        candidates = np.flatnonzero(is_candidate[detection])[::-1]  # COCO breaks ties by the last object
        available_ious = ious[detection, candidates] * unmatched[:, candidates]
        iou_indices = np.flatnonzero(available_ious.max(axis=1) >= IOU_THRESHOLDS)
        object_indices = candidates[available_ious.argmax(axis=1)[iou_indices]]
        assigned[iou_indices, detection] = object_indices
        unmatched[iou_indices, object_indices] = False
    return assigned
