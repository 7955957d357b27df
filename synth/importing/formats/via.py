"""VGG Image Annotator (VIA) 1 and 2: JSON exports, project files and CSV exports."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import is_background_tag, mark_empty_as_unlabelled
from synth.importing.csv_tables import find_columns, iter_rows
from synth.importing.file_index import FileIndex, find_split_in_name
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape

# VIA has no class field. These attribute names identify the class among several, in order of precedence.
CLASS_ATTRIBUTES = ("class", "class_name", "label", "category", "species", "animal", "type", "object", "name")
CSV_COLUMNS = {
    name: (name.replace("_", ""),)
    for name in ("filename", "file_attributes", "region_shape_attributes", "region_attributes")
}


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    images = [
        *(
            image
            for path in files.find_label_files(".json", rb'"(shape|file)_attributes"')
            for image in _read_json(path)
        ),
        *(
            image
            for path in files.find_label_files(".csv", rb"region_shape_attributes")
            for image in _read_csv(path)
        ),
    ]
    _assign_classes(images, diagnostics)
    for image in images:
        image.split = find_split_in_name(image.label_file.stem)
        image.image_paths = files.find_images(image.image_name, image.label_file, image.split)
    return raw.LabelParseResult(images)


def _read_json(path: Path) -> Iterator[RawImageLabels]:
    document = raw.read_json(path)
    try:
        entries = document.get("_via_img_metadata", document) if isinstance(document, dict) else document
        definitions = document.get("_via_attributes", {}).get("region", {}) if entries is not document else {}
        for key, entry in entries.items() if isinstance(entries, dict) else enumerate(entries):
            image, regions = RawImageLabels(path, str(entry["filename"])), entry["regions"]
            for index, region in enumerate(regions.values() if isinstance(regions, dict) else regions):
                with image.collect_errors(f"{path}: {key}, regions[{index}]") as location:
                    attributes = _parse_attributes(region.get("region_attributes") or {}, definitions)
                    image.shapes.append(_parse_shape(region["shape_attributes"], attributes, location))
            _apply_background_policy(image, entry.get("file_attributes") or {})
            yield image
    except (KeyError, TypeError, AttributeError):
        raise LabelFileError(path, None, "every VIA entry needs a filename and regions") from None


def _read_csv(path: Path) -> list[RawImageLabels]:
    images: dict[str, RawImageLabels] = {}
    file_attributes: dict[str, Any] = {}
    columns: dict[str, int] = {}
    for line_number, cells in iter_rows(path):
        if len(header := find_columns(cells, CSV_COLUMNS)) == len(CSV_COLUMNS):
            columns = header
        elif columns:
            name = "".join(cells[columns["filename"] :][:1])
            image = images.setdefault(name, RawImageLabels(path, name))
            with image.collect_errors(f"{path}:{line_number}") as location:
                tags, geometry, attributes = (json.loads(cells[columns[key]]) for key in [*CSV_COLUMNS][1:])
                file_attributes[name] = dict(tags)
                if geometry:
                    image.shapes.append(_parse_shape(geometry, _parse_attributes(attributes, {}), location))
    for name, image in images.items():
        _apply_background_policy(image, file_attributes.get(name, {}))
    return list(images.values())


def _apply_background_policy(image: RawImageLabels, file_attributes: dict[str, Any]) -> None:
    """VIA lists every file of a project, so a background needs an attribute such as `empty: yes`."""
    attributes = _parse_attributes(file_attributes, {})
    tags = (name if raw.parse_boolean(value) else value for name, value in attributes.items())
    if not any(map(is_background_tag, tags)):
        mark_empty_as_unlabelled([image])


def _parse_attributes(attributes: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the non-empty values. A checkbox gives its options, and a numbered option its description."""
    values = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            selected = [option for option, is_selected in value.items() if is_selected]
            value = selected[0] if len(selected) == 1 else selected
        if isinstance(value, str) and value.isdecimal():
            value = definitions.get(name, {}).get("options", {}).get(value) or value
        if value not in ("", None, []):
            values[name] = value
    return values


def _assign_classes(images: list[RawImageLabels], diagnostics: ImportDiagnostics) -> None:
    shapes = [(image, shape) for image in images for shape in image.shapes]
    names = {name for _, shape in shapes for name in shape.attributes}
    names = {name for name in names if name.casefold() not in raw.CROWD_ATTRIBUTE_NAMES}
    if len(names) > 1:
        known = [name for option in CLASS_ATTRIBUTES for name in sorted(names) if name.casefold() == option]
        if not known:
            raise InputError(
                f"{shapes[0][0].label_file}: any of the region attributes {', '.join(sorted(names))} may "
                "hold the class. In VIA, rename the one that does to class, and export again."
            )
        names = {known[0]}
        diagnostics.add_entry(
            "assumed", shapes[0][0].label_file, "VIA attribute that holds the class", known[0]
        )
    for name in names:
        for image, shape in shapes:
            if isinstance(value := shape.attributes.pop(name, ""), list):
                image.errors.append((shape.location, f"{name} has several values"))
            else:
                shape.class_name = str(value)
    raw.assign_default_class(images)


def _parse_shape(geometry: dict[str, Any], attributes: dict[str, Any], location: str) -> RawShape:
    def get_numbers(*keys: str) -> list[float]:
        return [raw.parse_number(geometry[key]) for key in keys]

    shape = RawShape("", location, iscrowd=raw.has_crowd_attribute(attributes), attributes=attributes)
    match geometry["name"]:
        case "rect":
            left, top, width, height = get_numbers("x", "y", "width", "height")
            return replace(shape, box=(left, top, left + width, top + height))
        case "polygon" | "polyline" as name:
            pairs = zip(geometry["all_points_x"], geometry["all_points_y"], strict=True)
            points = raw.parse_points(map(list, pairs))
            return (
                replace(shape, polygons=(points,))
                if name == "polygon"
                else replace(shape, points=points, is_line=True)
            )
        case "circle" | "ellipse" as name:
            radii = get_numbers("r", "r") if name == "circle" else get_numbers("rx", "ry")
            polygon = raw.ellipse_to_polygon(get_numbers("cx", "cy"), radii)
            angle_deg = math.degrees(raw.parse_number(geometry.get("theta", 0)))
            return replace(shape, polygons=(raw.rotate_polygon(polygon, angle_deg),))
        case "point":
            return replace(shape, points=raw.parse_points(get_numbers("cx", "cy")))
    raise ValueError(f"{geometry['name']} is not a VIA shape type")
