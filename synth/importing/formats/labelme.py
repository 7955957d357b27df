"""LabelMe: one JSON file per image, which may embed the image."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from synth.datasets.pictures import decode_image
from synth.importing import raw_annotations as raw
from synth.importing.file_index import FileIndex
from synth.importing.raw_annotations import ImageSize, ImportDiagnostics, RawImageLabels, RawShape


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    paths = files.find_label_files(".json", rb'"(shapes|imagePath|imageData)"')
    return raw.LabelParseResult([_read_label_file(path, files) for path in paths])


def _read_label_file(path: Path, files: FileIndex) -> RawImageLabels:
    # Try the JSON file's own stem first, because imagePath is stale after both files are renamed.
    image = RawImageLabels(path, path.stem, files.find_images(path.stem, path))
    with image.collect_errors(str(path)):
        document = raw.read_json(path)
        if len(image.image_paths) != 1 and (name := document.get("imagePath")):
            image.image_name, image.image_paths = name, files.find_images(name, path) or image.image_paths
        if not image.image_paths and document.get("imageData"):
            image.embedded_image = base64.b64decode(document["imageData"])
        image.declared_size = raw.parse_size(document.get("imageWidth"), document.get("imageHeight"))
        for index, entry in enumerate(document["shapes"]):
            with image.collect_errors(f"{path}: shapes[{index}]") as location:
                if entry["label"] != "_background_":
                    image.shapes.append(_parse_shape(entry, location, image.declared_size))
    return image


def _parse_shape(entry: dict[str, Any], location: str, size: ImageSize | None) -> RawShape:
    attributes = {**(entry.get("flags") or {}), **(entry.get("attributes") or {})}
    shape = RawShape(str(entry["label"] or ""), location, attributes=attributes)
    shape.group_id = None if entry.get("group_id") is None else str(entry["group_id"])
    shape.iscrowd = raw.has_crowd_attribute(attributes) or raw.has_crowd_attribute(entry)
    points = raw.parse_points(entry["points"])
    match shape_type := str(entry.get("shape_type") or "polygon").lower():
        case "rectangle":  # any two opposite corners, or all four in some tools
            return replace(shape, box=raw.compute_bounds(points))
        case "polygon" | "oriented_rectangle" | "rotation":  # the last two are rotated boxes
            return replace(shape, polygons=(points,))
        case "circle":
            radius = float(np.linalg.norm(points[1] - points[0]))
            return replace(shape, polygons=(raw.ellipse_to_polygon(points[0], (radius, radius)),))
        case "mask":
            left, top, _, _ = raw.compute_bounds(points)
            patch = _decode_mask(entry["mask"])
            return replace(shape, mask=raw.encode_cropped_mask(patch, int(left), int(top), size))
        case "point" | "points" | "line" | "linestrip":
            return replace(shape, points=points, is_line=shape_type.startswith("line"))
    raise ValueError(f"{shape_type} is not a LabelMe shape type")


def _decode_mask(base64_png: str) -> np.ndarray:
    try:
        return np.asarray(decode_image(io.BytesIO(base64.b64decode(base64_png))).convert("L")) > 0
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError("the mask is not a valid PNG") from error
