"""Label Studio's JSON, JSON-MIN and CSV exports. Coordinates are percentages of the upright image."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import StringIO
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from synth.datasets.annotations import Rle
from synth.datasets.masks import encode_mask
from synth.datasets.pictures import IMAGE_SUFFIXES
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import is_background_tag, mark_empty_as_unlabelled
from synth.importing.csv_tables import iter_rows
from synth.importing.file_index import FileIndex, decode_image_url, find_split_in_name, fold_file_name
from synth.importing.raw_annotations import (
    ImageSize,
    ImportDiagnostics,
    LabelFileError,
    RawImageLabels,
    RawShape,
)

type Region = dict[str, Any]  # a result's `value`, with its `original_width` and `original_height`

GEOMETRY_KEYS = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")
_MARKER = rb'"(original_width|from_name|was_cancelled|rectanglelabels|polygonlabels)"+\s*:'
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    images = []
    for path in files.find_label_files(".json", _MARKER) + files.find_label_files(".csv", _MARKER):
        for index, task in enumerate(_read_tasks(path)):
            try:
                images += _parse_task(task, path, f"{path}: [{index}]", diagnostics)
            except (TypeError, AttributeError, KeyError):
                raise LabelFileError(path, None, f"[{index}] is not a Label Studio task") from None
    for image in images:
        image.split = find_split_in_name(image.label_file.stem)
        image.image_paths = files.find_images(image.image_name, image.label_file, image.split)
    match_uploaded_images(images, files)
    raw.assign_default_class(images)
    return raw.LabelParseResult(images)


def match_uploaded_images(images: Sequence[RawImageLabels], files: FileIndex) -> None:
    """Resolve missing images to the user's originals, whose names Label Studio prefixes and sanitises."""

    def fold_upload_name(name: str) -> str:
        return re.sub(r"[^-\w.]", "", fold_file_name(name).replace(" ", "_"))

    keys = {
        name: fold_upload_name(_UPLOAD_PREFIX.sub("", PureWindowsPath(decode_image_url(name)).name))
        for name in {image.image_name for image in images}
    }
    upload_counts, paths_by_key = Counter(keys.values()), defaultdict(list)
    for path in files.image_paths:
        paths_by_key[fold_upload_name(path.name)].append(path)
    for image in images:
        if not image.image_paths and upload_counts[key := keys[image.image_name]] == 1:
            image.image_paths = paths_by_key[key]


def _read_tasks(path: Path) -> list[Any]:
    """Return the tasks of a file, or none if it is not from Label Studio."""
    if path.suffix.lower() == ".csv":
        header, *rows = [cells for _, cells in iter_rows(path)] or [[]]
        document: Any = [dict(zip(header, cells, strict=False)) for cells in rows]
    else:
        document = raw.read_json(path)
    tasks = document if isinstance(document, list) else [document]
    if isinstance(document, dict) and not document.keys() & {"data", "task"}:
        return []
    return tasks


def _parse_task(task: Any, path: Path, location: str, diagnostics: ImportDiagnostics) -> list[RawImageLabels]:
    """Return an entry per submitted annotation, the preferred one first. Predictions are skipped."""
    if "result" in task and isinstance(task.get("task"), dict):  # as written to cloud storage
        task = task["task"] | {"annotations": [task]}
    is_minimal = not isinstance(task.get("data"), dict)
    names = _find_image_names(task if is_minimal else task["data"])
    if len(names) != 1:
        reason = "Label Studio tasks that do not have exactly one image"
        diagnostics.add_entry("left_out", location, reason)
        return []
    if is_minimal:
        has_regions = any(isinstance(value, list) and value for value in task.values())
        annotations = [task] if has_regions or task.get("annotation_id") else []
    else:
        annotations = _select_annotations(task)
    images = []
    for annotation in annotations:
        images.append(image := RawImageLabels(path, names[0], is_normalised=True, is_upright=True))
        with image.collect_errors(location):
            regions = _iter_minimal_regions(task) if is_minimal else _iter_regions(annotation)
            _add_shapes(image, list(regions), location)
    if is_unreviewed := not images and bool(task.get("predictions")):
        diagnostics.add_entry("left_out", location, "Label Studio predictions that nobody has submitted")
    return images or [RawImageLabels(path, names[0], is_labelled=False, is_unreviewed=is_unreviewed)]


def _find_image_names(data: dict[str, Any]) -> list[str]:
    names = (value for key, value in data.items() if isinstance(value, str) and key != "file_upload")
    images = [
        name for name in names if PureWindowsPath(decode_image_url(name)).suffix.lower() in IMAGE_SUFFIXES
    ]
    return [data["image"]] if data.get("image") in images else images


def _select_annotations(task: dict[str, Any]) -> list[Any]:
    """Return the annotations that were not skipped: the ground truth, or else all, the latest first."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [entry for entry in annotations if not (entry.get("was_cancelled") or entry.get("skipped"))]
    submitted = [entry for entry in submitted if entry.get("ground_truth")] or submitted
    return sorted(submitted, key=lambda entry: str(entry.get("updated_at") or entry.get("created_at")))[::-1]


def _iter_regions(annotation: dict[str, Any]) -> Iterator[Region]:
    for result in annotation["result"]:
        if result.get("type") != "relation":
            yield {key: result.get(key) for key in ("original_width", "original_height")} | result["value"]


def _iter_minimal_regions(record: dict[str, Any]) -> Iterator[Region]:
    """Yield the regions of a JSON-MIN record, or of a CSV row, which holds them as JSON text."""
    for value in record.values():
        regions = json.loads(value) if isinstance(value, str) and value.startswith("[{") else value
        if isinstance(regions, list):
            yield from (region for region in regions if isinstance(region, dict))


def _add_shapes(image: RawImageLabels, regions: list[Region], location: str) -> None:
    """Add a shape per geometry. A shape's labels and choices may be separate results with equal geometry."""
    groups: dict[str, list[Region]] = defaultdict(list)
    tags = []
    for region in regions:
        if geometry := {key: region[key] for key in GEOMETRY_KEYS if key in region}:
            groups[str(geometry)].append(region)
        elif region.keys() & {"choices", "text", "rating", "number", "taxonomy", "datetime"}:
            tags += region.get("choices", [])
        else:
            raise ValueError(f"a result with the keys {', '.join(region)} is not a supported shape")
    for index, group in enumerate(groups.values()):
        with image.collect_errors(f"{location}, region {index}") as region_location:
            size = raw.parse_size(group[0].get("original_width"), group[0].get("original_height"))
            image.declared_size = image.declared_size or size
            image.shapes.append(
                _parse_shape(group[0], RawShape(_get_class_name(group), region_location), size)
            )
    if tags and not any(map(is_background_tag, tags)):  # such as "too dark to label"
        mark_empty_as_unlabelled([image])


def _get_class_name(group: list[Region]) -> str:
    labels = {name for region in group for key in region if key.endswith("labels") for name in region[key]}
    names = labels or {name for region in group for name in region.get("choices", ())}
    if len(names) > 1:
        raise ValueError(f"the region has several classes: {', '.join(sorted(names))}")
    return str(names.pop()) if names else ""


def _parse_shape(region: Region, shape: RawShape, size: ImageSize | None) -> RawShape:
    def get_fractions(*keys: str) -> raw.PointArray:
        return raw.parse_points(region[key] for key in keys) / 100

    def apply_rotation(polygon: raw.PointArray) -> raw.PointArray:
        if not (angle_deg := raw.parse_number(region.get("rotation") or 0) % 360):
            return polygon
        if size is None:
            raise ValueError("a rotated shape needs original_width and original_height")
        return raw.rotate_polygon(polygon * size, angle_deg, origin * size) / size

    if "rle" in region:
        return replace(shape, mask=_decode_brush(region["rle"], size))
    if "points" in region:
        return replace(shape, polygons=(raw.parse_points(region["points"]) / 100,))
    [origin] = get_fractions("x", "y")  # the pivot: an ellipse's centre, or a rectangle's top left corner
    if "radiusX" in region:
        polygon = raw.ellipse_to_polygon(origin, get_fractions("radiusX", "radiusY")[0])
        return replace(shape, polygons=(apply_rotation(polygon),))
    if "height" not in region and "rectanglelabels" not in region:  # a keypoint's `width` is its marker's
        return replace(shape, points=origin[None])
    corners = raw.box_to_polygon((*origin, *(origin + get_fractions("width", "height")[0])))
    rotated = apply_rotation(corners)
    return replace(shape, box=raw.compute_bounds(rotated), corners=None if rotated is corners else rotated)


def _decode_brush(content: list[int], size: ImageSize | None) -> Rle:
    """Decode a bit-packed RLE of RGBA samples, whose alpha channel is the mask."""
    bits = StringIO("".join(f"{byte:08b}" for byte in bytes(content)))

    def read_integer(bit_count: int) -> int:
        if len(text := bits.read(bit_count)) < bit_count:
            raise ValueError("the brush mask is truncated")
        return int(text, 2)

    sample_count, sample_bits = read_integer(32), read_integer(5) + 1
    if size is None or sample_count != 4 * size[0] * size[1]:
        raise ValueError("the brush mask does not match original_width and original_height")
    length_bits = [read_integer(4) + 1 for _ in range(4)]
    samples = bytearray()
    while len(samples) < sample_count:
        is_repeated, length = read_integer(1), read_integer(length_bits[read_integer(2)]) + 1
        values = bytes(read_integer(sample_bits) for _ in range(1 if is_repeated else length))
        samples += values * (length if is_repeated else 1)
    return encode_mask(np.frombuffer(samples, np.uint8)[3:sample_count:4].reshape(size[::-1]))
