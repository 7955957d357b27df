"""COCO JSON from other tools: boxes, polygons, compressed and uncompressed RLE, crowds and keypoints."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, get_args

import numpy as np

from synth.datasets.annotations import Category, Rle, YoloTask
from synth.datasets.coco import read_coco_with_ids
from synth.datasets.layout import format_label_path
from synth.datasets.masks import decode_runs, encode_runs
from synth.datasets.yolo import format_yolo_labels
from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import mark_empty_as_unlabelled, mark_empty_if_majority
from synth.importing.file_index import FileIndex, find_split_in_name
from synth.importing.formats.label_studio import match_uploaded_images
from synth.importing.formats.yolo_config import read_dataset_config
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape

CARCASS_DEFECT_CLASSES = {"normal", "defect"}
MIN_OVERFLOWING_BOXES = 3  # fewer are annotation errors
SHAPE_KEYS = ("bbox", "segmentation", "keypoints")


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    paths = files.find_label_files(".json", rb'"(file_name|image_id)"')
    if any("instances" in path.name for path in paths):  # COCO's "stuff" is scenery, such as grass
        paths = [path for path in paths if not path.name.startswith("stuff_")]
    # If several files label an image, the first takes precedence. Prefer instance files named after a split.
    paths.sort(
        key=lambda path: (
            "keypoints" in path.name,
            not find_split_in_name(path.stem),
            "instances" not in path.name,
        )
    )
    result = raw.LabelParseResult()
    predicted_images: list[RawImageLabels] = []
    has_only_crowd_masks = True
    for path in paths:
        document = raw.read_json(path)
        if not (isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()):
            reason = "JSON files without the COCO keys images, annotations and categories"
            diagnostics.add_entry("left_out", path, reason)  # `left_out`: not imported
            continue
        coco_file = _CocoFile(path, document)
        entries = document["annotations"]
        if entries and not any(key in entry for entry in entries for key in SHAPE_KEYS):
            diagnostics.add_entry("left_out", path, "COCO files without shapes, such as captions or tags")
            continue
        result.categories.extend(coco_file.categories.values())
        images = coco_file.parse_images(files, diagnostics)
        if {category.name.casefold() for category in coco_file.categories.values()} == CARCASS_DEFECT_CLASSES:
            _clear_carcass_crowd_flags(images, diagnostics)
        _validate_box_convention(path, entries, images)
        if coco_file.is_written_by("written by herdsynth") and not files.label_file:
            _validate_yolo_copy(path)
        is_predicted = any(entry.get("score", 1) != 1 for entry in entries) and all(
            "score" in e for e in entries
        )
        if is_predicted:
            diagnostics.add_entry(
                "assumed", path, "annotations with scores are a model's (review them before training)"
            )
        (predicted_images if is_predicted else result.images).extend(images)
        has_only_crowd_masks &= all(
            isinstance(entry.get("segmentation"), dict) and raw.parse_boolean(entry.get("iscrowd"))
            for entry in document["annotations"]
        )
    reviewed_paths = {path for image in result.images if image.is_labelled for path in image.image_paths}
    for image in predicted_images:
        if reviewed_paths.isdisjoint(image.image_paths):
            result.images.append(image)
        else:
            reason = "a model's detections for images that have manual labels"
            diagnostics.add_entry("left_out", image.label_file, reason, image.image_name)
    # CVAT, and scripts that imitate it, set `iscrowd` on every RLE mask only to indicate the encoding.
    shapes = [shape for image in result.images for shape in image.shapes]
    is_cvat = all("occluded" in shape.attributes and (shape.iscrowd or not shape.mask) for shape in shapes)
    if has_only_crowd_masks or is_cvat:
        reason = "masks read as objects, because every mask has iscrowd 1"
        for shape in shapes:
            if shape.mask and _has_only_iscrowd_flag(shape):
                diagnostics.add_entry("repaired", shape.location, reason)
                shape.iscrowd = False
    return result


def _validate_box_convention(path: Path, entries: list[Any], images: list[RawImageLabels]) -> None:
    """Reject a file whose every `bbox` is a valid pair of corners, if areas or image sizes confirm that."""
    rows = [
        (*s.box, *(image.declared_size or (np.inf, np.inf)))
        for image in images
        for s in image.shapes
        if s.box
    ]
    starts, ends, sizes = np.hsplit(np.reshape(rows, (-1, 6)), 3)
    corners = ends - starts  # the last two values of each `bbox`
    if not (rows and ((starts >= 0) & (starts < corners) & (corners <= sizes + 1)).all()):
        return
    corner_areas = set((corners - starts).prod(axis=1).round()) - set(corners.prod(axis=1).round())
    has_corner_areas = all(
        isinstance(a := e.get("area"), int | float) and np.round(a) in corner_areas for e in entries
    )
    if has_corner_areas or (ends > sizes + 1).any(axis=1).sum() >= MIN_OVERFLOWING_BOXES:
        raise LabelFileError(path, None, "bbox holds left, top, right, bottom, not left, top, width, height")


def _validate_yolo_copy(path: Path) -> None:
    """Reject a herdsynth COCO file that was edited apart from its YOLO files, or they from it.

    Only `open_dataset` can tell which was edited, from the manifest at the root of the source.
    """
    root, split = path.parent.parent, find_split_in_name(path.stem)
    if not (root / "data.yaml").is_file():
        return
    class_ids = {name: class_id for class_id, name in read_dataset_config(root / "data.yaml").names.items()}
    for image in read_coco_with_ids(path, root / f"images/{split}", split, is_edited=True)[1]:
        if (label_file := Path(format_label_path(image.path.as_posix()))).is_file():
            rows = [text for _, text in raw.read_lines(label_file)]
            has_names = all(annotation.category in class_ids for annotation in image.annotations)
            texts = (format_yolo_labels(image, class_ids, task) for task in get_args(YoloTask))
            if not (has_names and rows in map(str.splitlines, texts)):
                raise InputError(
                    f"{path} and {label_file} disagree about {image.path.name}, so one was edited. "
                    f"Pass {root / 'data.yaml'} as the source to read the YOLO files, or else the COCO file."
                )


def _has_only_iscrowd_flag(shape: RawShape) -> bool:
    return shape.iscrowd and not raw.has_crowd_attribute(shape.attributes)


def _clear_carcass_crowd_flags(images: list[RawImageLabels], diagnostics: ImportDiagnostics) -> None:
    """Undo the CarcassDefect dataset's use of `iscrowd` on every carcass of an image that shows several.

    A crowd in an image with a non-crowd object is a true crowd. So is a single crowd, if any image in the
    file has several non-crowd objects.
    """
    reason = "carcasses read as objects, because iscrowd 1 marks an image with several"
    min_count = 2 if any(sum(not shape.iscrowd for shape in image.shapes) > 1 for image in images) else 1
    for image in images:
        if len(image.shapes) >= min_count and all(map(_has_only_iscrowd_flag, image.shapes)):
            for shape in image.shapes:
                shape.iscrowd = False
                diagnostics.add_entry("repaired", shape.location, reason)


class _CocoFile:
    """One JSON document. `categories` is keyed by normalised ID."""

    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        self._path, self._document = path, document
        entries = self._get_entries("categories", "id", "name")
        annotations = self._get_entries("annotations", "image_id")
        used_ids = {_normalise_id(annotation.get("category_id")) for annotation in annotations}
        child_counts = Counter(str(entry.get("supercategory")) for entry in entries)
        self.categories: dict[str, Category] = {}
        for index, entry in enumerate(entries):
            category_id, name = _normalise_id(entry["id"]), str(entry["name"])
            is_parent = child_counts[name] > (str(entry.get("supercategory")) == name)
            if is_parent and category_id not in used_ids:  # Roboflow adds the project name as a class
                continue
            try:
                keypoints = tuple(map(str, entry.get("keypoints") or ()))
                skeleton = raw.parse_skeleton(entry.get("skeleton") or (), len(keypoints))
            except (TypeError, ValueError, OverflowError):
                raise LabelFileError(path, None, f"categories[{index}] has a malformed skeleton") from None
            flip_idx = raw.parse_flip_indices(entry.get("flip_idx"), len(keypoints))
            category = Category(name, keypoints, skeleton, flip_idx)
            if self.categories.setdefault(category_id, category) != category:
                raise LabelFileError(path, None, f"categories[{index}] repeats the id {category_id}")

    def parse_images(self, files: FileIndex, diagnostics: ImportDiagnostics) -> list[RawImageLabels]:
        path, annotations = self._path, self._document["annotations"]
        split = find_split_in_name(path.stem) or files.get_split(path)
        images: dict[str, RawImageLabels] = {}
        for index, entry in enumerate(self._get_entries("images", "id", "file_name")):
            name = str(entry["file_name"])
            image_paths = files.find_images(name, path, split)
            image = RawImageLabels(path, name, image_paths, split=split)
            if images.setdefault(_normalise_id(entry["id"]), image).image_name != name:
                raise LabelFileError(path, None, f"images[{index}] repeats the id {entry['id']}")
            with image.collect_errors(f"{path}: images[{index}]"):
                image.declared_size = raw.parse_size(entry.get("width"), entry.get("height"))

        has_orphans = False
        for index, entry in enumerate(annotations):
            location = f"{path}: annotations[{index}]" + (f", id {entry['id']}" if "id" in entry else "")
            if parent_image := images.get(_normalise_id(entry["image_id"])):
                with parent_image.collect_errors(location):
                    parent_image.shapes.append(_parse_shape(entry, location, self.categories))
            else:
                diagnostics.add_entry("left_out", location, "annotations whose image_id matches no image")
                has_orphans = True  # they may belong to any image that has no shapes
        parsed = list(images.values())
        if self.is_written_by("label studio"):
            _adapt_label_studio_images(parsed, files)
        if has_orphans or not self.categories or self._lists_unreviewed_images():
            mark_empty_as_unlabelled(parsed)
        elif not (path.name == "_annotations.coco.json" or self.is_written_by("roboflow|herdsynth")):
            mark_empty_if_majority(parsed)
        return parsed

    def is_written_by(self, tool_pattern: str) -> bool:
        info = self._document.get("info")
        values = info.values() if isinstance(info, dict) else ()
        return any(isinstance(value, str) and re.search(tool_pattern, value.casefold()) for value in values)

    def _lists_unreviewed_images(self) -> bool:
        """Return True for CVAT, Label Studio, VIA and COCO Annotator, which export every image."""
        attributes = [entry.get("attributes") for entry in self._document["annotations"]]
        has_cvat_attributes = any(isinstance(entry, dict) and "occluded" in entry for entry in attributes)
        return (
            (has_cvat_attributes and not self.is_written_by("herdsynth"))
            or self._path.stem.endswith("_default")
            or self.is_written_by("cvat|label studio|vgg image annotator")
            or any("annotated" in entry for entry in self._document["images"])
        )

    def _get_entries(self, section: str, *required_keys: str) -> list[Any]:
        entries = self._document[section]
        if not isinstance(entries, list):
            raise LabelFileError(self._path, None, f"{section} must be a list")
        for index, entry in enumerate(entries):
            for key in required_keys:
                if not isinstance(entry, dict) or not isinstance(entry.get(key), str | int | float):
                    raise LabelFileError(self._path, None, f"{section}[{index}] has no {key}")
        return entries


def _adapt_label_studio_images(images: list[RawImageLabels], files: FileIndex) -> None:
    """Label Studio labels the upright image, but declares the stored size and scales polygons by it."""
    match_uploaded_images(images, files)
    for image in images:
        image.is_upright = True
        for shape in image.shapes:
            if shape.polygons and (size := image.declared_size):
                polygons = tuple(polygon / size for polygon in shape.polygons)
                if max(polygon.max() for polygon in polygons) <= 1:
                    shape.polygons, shape.box, shape.is_normalised = polygons, None, True


def _normalise_id(value: Any) -> str:
    """Scripts mix 7, 7.0 and "7" within one file."""
    return str(value).removesuffix(".0")


def _parse_shape(entry: dict[str, Any], location: str, categories: dict[str, Category]) -> RawShape:
    category = categories.get(_normalise_id(entry["category_id"]))
    if category is None:
        raise ValueError(f"category_id {entry['category_id']} matches no category")
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    iscrowd = raw.has_crowd_attribute(entry) or raw.has_crowd_attribute(attributes)
    shape = RawShape(category.name, location, iscrowd=iscrowd, attributes=attributes)

    segmentation = entry.get("segmentation")
    if isinstance(segmentation, dict):
        shape.mask = parse_mask(segmentation)
    elif segmentation:
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        shape.polygons = tuple(raw.parse_points(polygon) for polygon in polygons if polygon)
    if entry.get("bbox"):
        left, top, width, height = _parse_numbers(entry, "bbox", 4)
        shape.box = left, top, left + width, top + height
        shape = raw.apply_box_rotation(shape, attributes)
    if entry.get("keypoints") and category.keypoints:
        values = _parse_numbers(entry, "keypoints", 3 * len(category.keypoints))
        shape.keypoints = tuple(zip(values[::3], values[1::3], map(int, values[2::3]), strict=True))
        shape.keypoint_schema, shape.is_skeleton = category, True
    if not (shape.box or shape.polygons or shape.mask):
        if not any(visibility for _, _, visibility in shape.keypoints):
            raise ValueError("has neither a bbox nor a segmentation")
        shape.box = 0, 0, 0, 0  # without area, so the keypoints give an ignore region
    return shape


def _parse_numbers(entry: dict[str, Any], key: str, expected_count: int) -> list[float]:
    if len(entry[key]) != expected_count:
        raise ValueError(f"{key} needs {expected_count} numbers, not {len(entry[key])}")
    return list(map(raw.parse_number, entry[key]))


def parse_mask(segmentation: dict[str, Any]) -> Rle:
    height, width = segmentation["size"]
    if not (size := raw.parse_size(width, height)):
        raise ValueError("the mask has no size")
    counts = segmentation["counts"]
    if isinstance(counts, str):
        counts = decode_runs({"size": [size[1], size[0]], "counts": counts}).tolist()
    if min(counts) < 0 or sum(map(int, counts)) != size[0] * size[1]:
        raise ValueError("the mask's run lengths do not add up to its size")
    return encode_runs(list(map(int, counts)), *size)
