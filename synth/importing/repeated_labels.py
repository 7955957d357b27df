"""Merging several label entries for one image, from several files or several annotators."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from synth.datasets.class_mapping import fold_class_name
from synth.importing import raw_annotations as raw
from synth.importing.file_index import SPLIT_PRECEDENCE
from synth.importing.raw_annotations import ImportDiagnostics, RawImageLabels, RawShape

MIN_OVERLAP = 0.5  # between two shapes of the same object


class RepeatedLabelMerger:
    """Keeps the first entry's shapes, and adds those that only a later entry has as ignore regions."""

    def __init__(self, images: Iterable[RawImageLabels], diagnostics: ImportDiagnostics) -> None:
        self._diagnostics = diagnostics
        self._class_names: dict[Path, set[str]] = defaultdict(set)  # by `_get_export_path`
        for image in images:
            names = (fold_class_name(shape.class_name) for shape in image.shapes)
            self._class_names[_get_export_path(image)].update(names)

    def merge_labels(self, first: RawImageLabels, later: RawImageLabels) -> RawImageLabels:
        """Return the merged entry. A class that the first file never uses adds ordinary objects."""
        split = next((split for split in SPLIT_PRECEDENCE if split in (first.split, later.split)), None)
        # An export lists the images that another annotator labelled, without shapes.
        if not first.is_labelled or (
            later.shapes and not first.shapes and later.label_file != first.label_file
        ):
            first, later = later, first
        first.split = split
        if not later.is_labelled:
            return first
        first.errors += later.errors
        detail = f"{later.image_name} is also in {first.label_file.name}"
        self._diagnostics.add_entry("left_out", later.label_file, "repeated labels for one image", detail)
        if not first.shapes:
            first.declared_size, first.is_normalised = later.declared_size, later.is_normalised
        sizes = {first.declared_size, later.declared_size} - {None}
        if later.shapes and (first.is_normalised != later.is_normalised or len(sizes) > 1):
            first.errors.append((str(later.label_file), f"{detail}, with a different image size"))
            return first
        for shape in _find_unmatched_shapes(later.shapes, first.shapes):
            if fold_class_name(shape.class_name) in self._class_names[_get_export_path(first)]:
                shape = replace(shape, iscrowd=True)
            elif (
                shape.is_skeleton and first.shapes
            ):  # a skeleton class describes the animals of another class
                shape = replace(shape, class_name=raw.IGNORE_CLASS_NAME, keypoints=(), is_skeleton=False)
            reason = "shapes that only a repeated entry has, added"
            self._diagnostics.add_entry("repaired", shape.location, reason, "ignore region" * shape.iscrowd)
            first.shapes.append(replace(shape, group_id=shape.group_id and f"repeated {shape.group_id}"))
        return first


def _get_export_path(image: RawImageLabels) -> Path:
    """Return the label file, or its directory if the format has one file per image."""
    return image.label_file.parent if image.label_file.stem == image.image_name else image.label_file


def _find_unmatched_shapes(shapes: list[RawShape], others: list[RawShape]) -> list[RawShape]:
    """Match by IoU. A box around keypoints is smaller than its animal, so its own area is the divisor."""
    if not (shapes and others):
        return shapes
    boxes, other_boxes = (
        np.array(list(map(raw.compute_shape_bounds, group)), float) for group in (shapes, others)
    )
    for corners in (boxes, other_boxes):
        corners[:, 2:] -= corners[:, :2]
    ious, coverages = (coco_mask.iou(boxes, other_boxes, [is_crowd] * len(others)) for is_crowd in (0, 1))
    return [
        shape
        for shape, iou, coverage in zip(shapes, ious, coverages, strict=True)
        if (coverage if shape.is_skeleton else iou).max() < MIN_OVERLAP
    ]
