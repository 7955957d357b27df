"""What a model predicts besides boxes, and the labels that it needs for that. Nothing here imports torch."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal, override

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from synth.datasets.annotations import Annotation, Category, Dataset, LabelledImage, YoloTask
from synth.datasets.defects import parse_defects
from synth.datasets.oriented_boxes import compute_oriented_box
from synth.errors import InputError
from trainers.keypoints import KeypointSchema, describe_keypoints, has_keypoints, is_unnamed
from trainers.rotated_boxes import clip_rectangle, compute_bounds, fit_rectangle

type Points = NDArray[
    np.float64
]  # (N, P, 3) x, y, and 1 if the point is labelled and inside the image, or else 0
ScoredShape = Literal["boxes", "masks", "keypoints", "oriented boxes"]  # what AP matches to the labels

AP_PREFIXES = {"boxes": "", "masks": "mask ", "keypoints": "keypoint ", "oriented boxes": "rotated "}
MAX_BOX_ONLY_FRACTION = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """Detection. The other tasks add a mask or a fixed number of points to each box."""

    name: ClassVar[YoloTask] = "detect"
    has_outlines: ClassVar[bool] = False  # whether its labels are polygons, so that a teacher must segment

    keypoints: KeypointSchema | None = None  # only `PoseTask` has them
    allows_flips: bool = field(default=True, kw_only=True)  # False if the mirrored keypoints are unknown

    def prepare_labels(self, dataset: Dataset, source: str | Path) -> tuple[LabelledImage, ...]:
        """Return the images to train or score on. Raise InputError if their labels do not suit the task."""
        return dataset.images

    def format_label(self, label: Annotation) -> str | None:
        """Return the text that a data fingerprint hashes for what the task adds to the box of `label`."""
        return None

    def get_points(self, labels: Sequence[Annotation]) -> Points:
        return np.zeros((len(labels), 0, 3))

    def crop_points(self, points: Points, size: NDArray[np.int64], is_cropped: NDArray[np.bool_]) -> Points:
        """Limit `points` to an image of `size`. `is_cropped` marks the objects whose box it truncates."""
        return points

    def get_flip_order(self) -> list[int] | slice:
        """Return the order of an object's points in a horizontally flipped image."""
        return slice(None)


class SegmentTask(Task):
    name, has_outlines = "segment", True

    @override
    def prepare_labels(self, dataset: Dataset, source: str | Path) -> tuple[LabelledImage, ...]:
        return _ignore_box_only(dataset.images, source, lambda label: bool(label.segmentation), "masks")

    @override
    def format_label(self, label: Annotation) -> str:
        if (defects := parse_defects(label)) is None:
            return f"({label.segmentation!r}, None)"
        entries = (f"Defect(type={item.type!r}, segmentation={item.segmentation!r})" for item in defects)
        return f"({label.segmentation!r}, [{', '.join(entries)}])"


@dataclass(frozen=True)
class PoseTask(Task):
    """An object without keypoints trains only its box."""

    name = "pose"
    keypoints: KeypointSchema = field()  # required

    @override
    def prepare_labels(self, dataset: Dataset, source: str | Path) -> tuple[LabelledImage, ...]:
        """Put the keypoints of every label in the model's order."""
        indices_by_class = {
            item.name: self._find_indices(item, source) for item in _list_pose_classes(dataset)
        }

        def reorder_keypoints(label: Annotation) -> Annotation:
            if not (label.category in indices_by_class and has_keypoints(label)):
                return replace(label, keypoints=())
            points = dict(zip(indices_by_class[label.category], label.keypoints, strict=True))
            indices = range(len(self.keypoints.names))
            return replace(label, keypoints=tuple(points.get(index, (0.0, 0.0, 0)) for index in indices))

        if dataset.images and not indices_by_class:
            log.info("%s has no keypoints, so only its boxes are used.", source)
        return tuple(_map_labels(image, reorder_keypoints) for image in dataset.images)

    def _find_indices(self, category: Category, source: str | Path) -> list[int]:
        if (indices := self.keypoints.find_indices(category.keypoints)) is None:
            raise InputError(
                f"{source}: {category.name} has {describe_keypoints(category.keypoints)}, but the model has "
                f"{describe_keypoints(self.keypoints.names)}. Give them the same names (kpt_names in a YOLO "
                "data.yaml), or drop that class."
            )
        if is_unnamed(category.keypoints) and not is_unnamed(self.keypoints.names):
            log.warning(
                "%s: the keypoints of %s are unnamed, so they are read in the order %s. "
                "If that is wrong, add kpt_names to data.yaml.",
                source,
                category.name,
                ", ".join(self.keypoints.names),
            )
        return indices

    @override
    def format_label(self, label: Annotation) -> str:
        return repr(label.keypoints)

    @override
    def get_points(self, labels: Sequence[Annotation]) -> Points:
        points = np.zeros((len(labels), len(self.keypoints.names), 3))
        for row, label in zip(points, labels, strict=True):
            row[:] = label.keypoints or 0
        points[..., 2] = points[..., 2] > 0  # an occluded keypoint is learned like a visible one
        return points

    @override
    def crop_points(self, points: Points, size: NDArray[np.int64], is_cropped: NDArray[np.bool_]) -> Points:
        is_inside = ((points[..., :2] >= 0) & (points[..., :2] <= size)).all(axis=2, keepdims=True)
        return points * is_inside

    @override
    def get_flip_order(self) -> list[int]:
        return list(self.keypoints.flip_idx)


class ObbTask(Task):
    name, has_outlines = "obb", True

    @override
    def prepare_labels(self, dataset: Dataset, source: str | Path) -> tuple[LabelledImage, ...]:
        """Give each object an oriented box, and its bounds as `bbox`, which is what the model reports."""

        def has_shape(label: Annotation) -> bool:
            return bool(label.oriented_bbox or label.segmentation)

        def add_oriented_boxes(image: LabelledImage) -> LabelledImage:
            def add_oriented_box(label: Annotation) -> Annotation:
                if label.iscrowd:
                    return label
                corners = label.oriented_bbox or compute_oriented_box(label, label.segmentation)
                bounds = compute_bounds(np.array(corners).clip(0, (image.width, image.height)))
                left, top, right, bottom = bounds.tolist()
                return replace(label, oriented_bbox=corners, bbox=(left, top, right - left, bottom - top))

            return _map_labels(image, add_oriented_box)

        images = _ignore_box_only(dataset.images, source, has_shape, "masks or oriented boxes")
        return tuple(map(add_oriented_boxes, images))

    @override
    def format_label(self, label: Annotation) -> str:
        return repr(label.oriented_bbox)

    @override
    def get_points(self, labels: Sequence[Annotation]) -> Points:
        points = np.ones((len(labels), 4, 3))
        for row, label in zip(points, labels, strict=True):
            assert label.oriented_bbox
            row[:, :2] = fit_rectangle(label.oriented_bbox)  # an edited label can be any quadrilateral
        return points

    @override
    def crop_points(self, points: Points, size: NDArray[np.int64], is_cropped: NDArray[np.bool_]) -> Points:
        points = points.copy()
        for row in np.flatnonzero(is_cropped):
            points[row, :, :2] = clip_rectangle(points[row, :, :2], size)
        return points


def create_task(name: YoloTask, datasets: Iterable[Dataset]) -> Task:
    """Return the task of a new model. A pose model gets the longest keypoint list in `datasets`."""
    if name != "pose":
        return {"detect": Task, "segment": SegmentTask, "obb": ObbTask}[name]()
    if not (categories := [category for dataset in datasets for category in _list_pose_classes(dataset)]):
        raise InputError(
            "No class of --sim or --real has keypoints, and this model needs them. "
            "Add renders or keypoint labels (YOLO rows need kpt_shape), or use a box model such as detect."
        )
    category = max(categories, key=lambda item: (len(item.keypoints), not is_unnamed(item.keypoints)))
    try:
        schema = KeypointSchema.from_category(category)
    except ValidationError as error:
        raise InputError(
            f"The keypoints of {category.name} are invalid: {error.errors()[0]['msg']}."
        ) from None
    allows_flips = bool(category.flip_idx) or list(schema.flip_idx) != sorted(schema.flip_idx)
    if not allows_flips:
        log.warning(
            "Images will not be flipped, because the mirrored keypoints of %s are unknown. "
            "Add flip_idx to the labels, or put left and right in the names.",
            category.name,
        )
    return PoseTask(schema, allows_flips=allows_flips)


def _list_pose_classes(dataset: Dataset) -> list[Category]:
    """Return the categories that name keypoints, and have a label with any."""
    names = {
        label.category for image in dataset.images for label in image.annotations if has_keypoints(label)
    }
    return [category for category in dataset.categories if category.keypoints and category.name in names]


def _map_labels(image: LabelledImage, function: Callable[[Annotation], Annotation]) -> LabelledImage:
    return replace(image, annotations=tuple(map(function, image.annotations)))


def _ignore_box_only(
    images: Sequence[LabelledImage], source: str | Path, has_shape: Callable[[Annotation], bool], shapes: str
) -> tuple[LabelledImage, ...]:
    """Convert the objects that fail `has_shape` to ignore regions. Raise InputError if most of them do."""
    objects = [label for image in images for label in image.annotations if not label.iscrowd]
    box_only_count = sum(not has_shape(label) for label in objects)
    if not box_only_count:
        return tuple(images)
    summary = f"{source}: {box_only_count} of {len(objects)} objects have only a box"
    if box_only_count > MAX_BOX_ONLY_FRACTION * len(objects):
        raise InputError(
            f"{summary}, and this model needs {shapes}. "
            "Export the labels with their polygons or masks, or use a box model such as detect."
        )
    log.warning("%s, so they are treated as ignore regions.", summary)
    return tuple(
        _map_labels(image, lambda label: label if has_shape(label) else replace(label, iscrowd=True))
        for image in images
    )
