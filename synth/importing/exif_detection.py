"""Deciding whether labels refer to an image as it is stored, or after its EXIF orientation."""

from collections import Counter
from collections.abc import Sequence

from synth.importing.quality_filters import ImageFileStatistics
from synth.importing.raw_annotations import ImageSize, RawImageLabels, compute_shape_bounds

BOUNDS_TOLERANCE = 1.05  # shapes may extend slightly past their image


def has_same_aspect_ratio(first: ImageSize, second: ImageSize) -> bool:
    """Allow for one pixel of rounding."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)


def detect_ignored_exif(images: Sequence[tuple[RawImageLabels, ImageFileStatistics]]) -> list[bool]:
    """Return for each image whether the labelling tool ignored its EXIF orientation.

    A tool treats every image alike, so the majority decides the cases without evidence of their own.
    """
    by_size = [_compare_declared_size(*image) for image in images]
    by_bounds = [_compare_shape_bounds(*image) for image in images]
    counts = Counter(zip(by_size, by_bounds, strict=True))
    if counts[True, False] > counts[True, True]:  # the tool declares the stored size for upright labels
        by_size = [None] * len(images)
    decisions = [bounds if size is None else size for size, bounds in zip(by_size, by_bounds, strict=True)]
    majority = decisions.count(True) > decisions.count(False)
    return [
        not labels.is_upright and (majority if decision is None else decision)
        for (labels, _), decision in zip(images, decisions, strict=True)
    ]


def _compare_declared_size(labels: RawImageLabels, statistics: ImageFileStatistics) -> bool | None:
    """Return True if only the stored size matches, False if only the upright size does, and else None."""
    if labels.declared_size is None or labels.is_upright:
        return None
    matches_stored = has_same_aspect_ratio(labels.declared_size, statistics.stored_size)
    matches_oriented = has_same_aspect_ratio(labels.declared_size, statistics.oriented_size)
    return None if matches_stored == matches_oriented else matches_stored


def _compare_shape_bounds(labels: RawImageLabels, statistics: ImageFileStatistics) -> bool | None:
    """Return True if the shapes fit only the stored size, False if only the upright size, and else None."""
    sizes = statistics.stored_size, statistics.oriented_size
    if labels.is_normalised or sizes[0] == sizes[1] or labels.declared_size not in (None, *sizes):
        return None
    bounds = list(map(compute_shape_bounds, labels.shapes))
    fits_stored, fits_oriented = (
        all(box[2] <= BOUNDS_TOLERANCE * width and box[3] <= BOUNDS_TOLERANCE * height for box in bounds)
        for width, height in sizes
    )
    return None if fits_stored == fits_oriented else fits_stored
