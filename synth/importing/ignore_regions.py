"""Ignore regions for annotations without area: points, lines, skeletons and zero-size boxes."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np

from synth.datasets.annotations import Annotation, Category, LabelledImage
from synth.importing import raw_annotations as raw
from synth.importing.raw_annotations import ImportDiagnostics, PointArray, RawShape

KEYPOINT_MARGIN = 0.1  # fraction of a box's size by which its keypoints may lie outside it


class IgnoreRegionBuilder:
    """Surrounds a shape without area with a region of its class's median size."""

    def __init__(self, images: Iterable[LabelledImage], diagnostics: ImportDiagnostics) -> None:
        sizes = defaultdict(list)  # as fractions of the image width
        for image in images:
            for annotation in image.annotations:
                sizes[annotation.category].append(max(annotation.bbox[2:]) / image.width)
        self._diagnostics = diagnostics
        self._median_sizes = {name: median(class_sizes) for name, class_sizes in sizes.items()}
        self._default_size = max(self._median_sizes.values(), default=0)
        self._point_only_classes: set[str] = set()
        self._uses_ignore_class = False

    def build_region(self, shape: RawShape, image: LabelledImage) -> Annotation | None:
        """Return the region for `shape.points`, in image pixels, or None if they mark no further object."""
        assert shape.points is not None
        class_name, points = shape.class_name, shape.points
        margin = self._median_sizes.get(class_name, self._default_size) * image.width / 2
        if class_name not in self._median_sizes:
            self._point_only_classes.add(class_name)
            # A long line, such as a counting line, marks no object.
            is_scenery = shape.is_line and np.ptp(points, axis=0).max() > 4 * margin
            if is_scenery or not margin or any(_contains_points(box, points) for box in image.annotations):
                reason = "points and lines of a class that has no objects"
                self._diagnostics.add_entry("left_out", shape.location, reason, class_name)
                return None
            class_name, self._uses_ignore_class = raw.IGNORE_CLASS_NAME, True
        corners = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
        left, top, right, bottom = raw.compute_bounds(corners.clip(0, (image.width, image.height)).round(3))
        if left == right or top == bottom:
            raise ValueError("the shape is outside the image")
        reason = "objects marked without an area, converted to ignore regions"
        self._diagnostics.add_entry("repaired", shape.location, reason)
        width, height = round(right - left, 3), round(bottom - top, 3)
        return Annotation(class_name, (left, top, width, height), round(width * height, 3), iscrowd=True)

    def update_categories(self, categories: Iterable[Category]) -> tuple[Category, ...]:
        """Remove the classes that have only shapes without area, and add the ignore class if it is used."""
        kept = {entry.name: entry for entry in categories if entry.name not in self._point_only_classes}
        if self._uses_ignore_class:
            kept.setdefault(raw.IGNORE_CLASS_NAME, Category(raw.IGNORE_CLASS_NAME))
        return tuple(kept.values())


def _contains_points(annotation: Annotation, points: PointArray) -> bool:
    corner, size = np.reshape(annotation.bbox, (2, 2))
    return bool((np.abs(points - corner - size / 2) <= (0.5 + KEYPOINT_MARGIN) * size).all())
