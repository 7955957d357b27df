"""Reading the edited YOLO files of a herdsynth dataset. `synth.importing` reads those of other tools."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML, YAMLError

from synth.datasets.annotations import SPLITS, Annotation, Category, LabelledImage, Split, YoloTask
from synth.datasets.masks import compute_mask_area, encode_polygons, trace_mask_polygon
from synth.datasets.oriented_boxes import create_oriented_box
from synth.datasets.yolo import compute_obb_row_corners
from synth.errors import InputError

MAX_NORMALISED_COORDINATE = 2  # a box may extend past the image, but a larger value is in pixels
MAX_ROUNDING_ERROR_PX = 1.01  # annotation tools round each row to whole pixels when they save a file
MAX_FORMATTING_ERROR_PX = 0.05


@dataclass(frozen=True)
class DataYaml:
    names: dict[int, str]  # by class ID
    subsets: dict[Split, list[str]]  # directories, or text files that list images


def read_data_yaml(path: Path) -> DataYaml:
    try:
        document = YAML(typ="safe", pure=True).load(path.read_bytes())
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    names = document.get("names") if isinstance(document, dict) else None
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not (names and isinstance(names, dict)) or not all(
        str(key).isdecimal() and isinstance(name, str | int | float) for key, name in names.items()
    ):
        raise InputError(f"{path}: names must be a list, or a mapping from class IDs to names.")
    if document.get("nc", len(names)) != len(names):
        raise InputError(f"{path}: nc is {document['nc']}, but there are {len(names)} names. Delete nc.")
    entries = {split: document.get(split) or [] for split in SPLITS}
    return DataYaml(
        {int(key): str(names[key]) for key in sorted(names, key=int)},
        {
            split: list(map(str, entry if isinstance(entry, list) else [entry]))
            for split, entry in entries.items()
        },
    )


@dataclass(frozen=True)
class _LabelRow:
    annotation: Annotation
    polygon: list[float] | None = None  # x, y, x, y, ... in pixels
    has_keypoints: bool = False


def read_edited_labels(
    path: Path, image: LabelledImage, categories: Mapping[int, Category], task: YoloTask
) -> tuple[Annotation, ...]:
    """Return the objects in the YOLO file `path`, followed by the crowd regions of `image`.

    A row with the shape of one of the image's annotations keeps its mask and attributes.
    """
    rows = []
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    line_numbers = {tuple(line.partition("#")[0].split()): number for number, line in enumerate(lines, 1)}
    for fields, line_number in line_numbers.items():  # as in Ultralytics, duplicate rows count once
        try:
            rows += [_parse_row(fields, image, categories, task)] if fields else []
        except ValueError as error:
            raise InputError(f"{path}:{line_number}: {error}. Correct the row, or delete the file.") from None
    objects = [annotation for annotation in image.annotations if not annotation.iscrowd]
    matches = _match_rows(rows, objects, image, task)
    keypoint_counts = {category.name: len(category.keypoints) for category in categories.values()}
    annotations = [
        _update_annotation(matches[index], row, keypoint_counts[row.annotation.category])
        if index in matches
        else _create_annotation(row, image)
        for index, row in enumerate(rows)
    ]
    return *annotations, *(annotation for annotation in image.annotations if annotation.iscrowd)


def _parse_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]!r} is not a number (use UTF-8, decimal points and spaces)")
    return number


def _parse_row(
    fields: Sequence[str], image: LabelledImage, categories: Mapping[int, Category], task: YoloTask
) -> _LabelRow:
    class_id, *values = map(_parse_number, fields)
    if not (class_id.is_integer() and (category := categories.get(int(class_id)))):
        raise ValueError(f"class {fields[0]} is not among the {len(categories)} names in data.yaml")
    keypoint_count = len(category.keypoints)
    has_keypoints = bool(keypoint_count) and task == "pose" and len(values) == 4 + 3 * keypoint_count
    # Outside a segmentation dataset, six values could also be a box, a score and a track ID.
    is_polygon = task != "pose" and len(values) % 2 == 0 and len(values) >= (6 if task == "segment" else 8)
    if not (is_polygon or has_keypoints or len(values) in (4, 5)):  # a fifth value is a score
        raise ValueError(f"{len(fields)} fields are not a row of the dataset's YOLO task, {task}")
    coordinates, size = values if is_polygon else values[:4], np.array([image.width, image.height])
    if max(map(abs, coordinates)) > MAX_NORMALISED_COORDINATE:
        raise ValueError("coordinates must be fractions of the image size, not pixels")
    points = np.reshape(coordinates, (-1, 2)) * size
    corners = [points.min(0), points.max(0)] if is_polygon else points[0] + np.outer([-0.5, 0.5], points[1])
    (left, top), (right, bottom) = np.clip(corners, 0, size).round(3).tolist()
    width, height = round(right - left, 3), round(bottom - top, 3)
    if min(width, height) <= 0:
        raise ValueError("the shape has no area inside the image")
    keypoints = tuple(
        (round(x * image.width, 3), round(y * image.height, 3), int(state))
        for x, y, state in batched(
            values[4:] if has_keypoints else [0.0] * 3 * keypoint_count, 3, strict=True
        )
    )
    annotation = Annotation(category.name, (left, top, width, height), width * height, keypoints=keypoints)
    if task == "obb" and len(points) == 4:
        annotation = replace(annotation, oriented_bbox=create_oriented_box(points))
    return _LabelRow(annotation, points.ravel().tolist() if is_polygon else None, has_keypoints)


def _match_rows(
    rows: Sequence[_LabelRow], objects: Sequence[Annotation], image: LabelledImage, task: YoloTask
) -> dict[int, Annotation]:
    """Return the annotation that each row with an unedited shape was generated from, by row index."""
    polygons = [_trace_outline(annotation, image, task) for annotation in objects]
    corners = np.reshape([_get_corners(annotation) for annotation in objects], (-1, 4))
    candidates = []
    for row_index, row in enumerate(rows):
        if oriented_box := row.annotation.oriented_bbox:  # a tool may save it from another first corner
            rotations = np.array([np.roll(oriented_box, shift, axis=0).ravel() for shift in range(4)])
            distances = np.abs(np.reshape(polygons, (-1, 1, 8)) - rotations).max(axis=2).min(axis=1)
        elif row.polygon:
            distances = np.array([_measure_distance(row.polygon, polygon) for polygon in polygons])
        else:
            distances = np.abs(corners - _get_corners(row.annotation)).max(axis=1)
        for index in np.flatnonzero(distances <= MAX_ROUNDING_ERROR_PX).tolist():
            is_other_class = objects[index].category != row.annotation.category
            candidates.append((distances[index], is_other_class, row_index, index))
    matches, matched_indices = {}, set()
    for _, _, row_index, index in sorted(candidates):
        if row_index not in matches and index not in matched_indices:
            matches[row_index] = objects[index]
            matched_indices.add(index)
    return matches


def _get_corners(annotation: Annotation) -> list[float]:
    left, top, width, height = annotation.bbox
    return [left, top, left + width, top + height]


def _trace_outline(annotation: Annotation, image: LabelledImage, task: YoloTask) -> list[float]:
    """Return the polygon of the annotation's generated row, which only `segment` and `obb` have."""
    if task == "obb":
        return compute_obb_row_corners(annotation, image).ravel().tolist()
    if task != "segment":
        return []
    left, top, right, bottom = _get_corners(annotation)
    outline = trace_mask_polygon(annotation.segmentation).ravel().tolist() if annotation.segmentation else []
    return outline or [left, top, right, top, right, bottom, left, bottom]


def _measure_distance(first: Sequence[float], second: Sequence[float]) -> float:
    return float(np.abs(np.subtract(first, second)).max()) if len(first) == len(second) else math.inf


def _update_annotation(original: Annotation, row: _LabelRow, keypoint_count: int) -> Annotation:
    """Apply the row's class, and those of its coordinates that differ from the generated ones."""
    edited, updated = row.annotation, replace(original, category=row.annotation.category)
    if not row.polygon and _measure_distance(original.bbox, edited.bbox) > MAX_FORMATTING_ERROR_PX:
        updated = replace(updated, bbox=edited.bbox)
    if len(original.keypoints) != keypoint_count and (row.has_keypoints or original.keypoints):
        return replace(updated, keypoints=edited.keypoints)
    if row.has_keypoints and any(
        old[2] != new[2] or (old[2] and _measure_distance(old, new) > MAX_FORMATTING_ERROR_PX)
        for old, new in zip(original.keypoints, edited.keypoints, strict=True)
    ):
        return replace(updated, keypoints=edited.keypoints)
    return updated


def _create_annotation(row: _LabelRow, image: LabelledImage) -> Annotation:
    if not row.polygon:
        return row.annotation
    mask = encode_polygons([row.polygon], image.width, image.height)
    area = compute_mask_area(mask)
    return replace(row.annotation, segmentation=mask, area=area) if area else row.annotation
