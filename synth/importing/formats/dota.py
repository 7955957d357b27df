"""DOTA text labels, which Roboflow exports as "YOLOv5 Oriented Bounding Boxes" in `labelTxt` directories.

A row has four corners in pixels, a class name and an optional difficulty.
"""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from synth.importing import raw_annotations as raw
from synth.importing.file_index import FileIndex
from synth.importing.raw_annotations import ImportDiagnostics, RawImageLabels, RawShape

MAX_PROBED_FILES = 20  # per directory
_NUMBER = r"[-+]?[0-9.][-+0-9.,e]*"
_ROW = re.compile(rf"((?:{_NUMBER}[\s,;]+){{8}})(\S.*?)(?:[\s,;]+([012]|[01]\.[0-9]+))?", re.IGNORECASE)
_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)


def find_label_files(files: FileIndex) -> list[Path]:
    """Return the text files of every directory in which most of the probed rows are DOTA rows."""
    paths_by_directory = defaultdict(list)
    for path in files.find_by_suffix(".txt"):
        paths_by_directory[path.parent].append(path)
    label_files = []
    for directory, paths in paths_by_directory.items():
        is_label_directory = directory.name.casefold().startswith("labeltxt")
        first_rows = list(islice(filter(None, map(_read_first_row, paths)), MAX_PROBED_FILES))
        row_count = sum(_is_dota_row(row, is_label_directory) for row in first_rows)
        if 2 * row_count > len(first_rows) or (is_label_directory and not first_rows):
            label_files += paths
    return label_files


def _read_first_row(path: Path) -> str | None:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return next((line for line in map(str.strip, islice(file, 10)) if re.match(_NUMBER, line)), None)


def _is_dota_row(text: str, is_label_directory: bool) -> bool:
    """A numeric class name is accepted only in `labelTxt`, and only after pixels, which YOLO rows lack."""
    if not (match := _ROW.fullmatch(text)):
        return False
    if re.match(_NUMBER + r"(\s|$)", match[2]):
        return is_label_directory and bool(re.search(r"\s[1-9][0-9]", match[1]))
    return bool(re.search(r"[^\W\d_]", match[2]))


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    images = []
    for path in find_label_files(files):
        if (image_paths := files.find_images(path.stem, path)) or _read_first_row(path):
            images.append(image := RawImageLabels(path, path.stem, image_paths))
            with image.collect_errors(str(path)):
                for line_number, text in raw.read_lines(path):
                    with image.collect_errors(f"{path}:{line_number}") as location:
                        if not _HEADER.match(text):
                            image.shapes.append(_parse_shape(text, location))
    return raw.LabelParseResult(images)


def _parse_shape(text: str, location: str) -> RawShape:
    """A difficult object is an ignore region, as in VOC."""
    if not (match := _ROW.fullmatch(text)):
        raise ValueError("a line needs eight coordinates and a class name")
    corners = raw.parse_points(split_fields(match[1].strip()))
    if len(corners) != 4:
        raise ValueError(f"a line needs four corners, but has {len(corners)}")
    return RawShape(match[2], location, raw.compute_bounds(corners), corners, iscrowd=match[3] in ("1", "2"))


def split_fields(text: str) -> list[str]:
    """Split a row of numbers. A comma is a decimal comma, unless the row has no other separator."""
    separator = r",?[\s;]+" if re.search(r"[\s;]", text) else ","
    return list(filter(None, re.split(separator, text.rstrip(","))))
