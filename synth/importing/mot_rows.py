"""Parsing of MOT rows, with or without a header, and of a MOT sequence's `seqinfo.ini`."""

import configparser
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from synth.errors import InputError
from synth.importing.csv_tables import find_columns, iter_rows, parse_cell_number
from synth.importing.raw_annotations import LabelFileError

SEQUENCE_INFO_FILE, GROUND_TRUTH_TRACKS_FILE = "seqinfo.ini", "gt/gt.txt"
MOT_LAYOUT = "a MOT row is frame, id, left, top, width, height and an optional score"
MAX_EXACT_INTEGER = 2**53


def _add_box_prefixes(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names for prefix in ("", "bb", "bbox", "box"))


def _list_axis_aliases(axis: str, start: str, end: str, size: str) -> dict[str, tuple[str, ...]]:
    def expand_templates(templates: str) -> list[str]:
        return templates.replace("*", axis).split()

    return {
        start: _add_box_prefixes(start, *expand_templates("*min min* *tl tl* topleft* *0 *1")),
        end: _add_box_prefixes(end, *expand_templates("*max max* *br br* bottomright* *2 *1")),
        f"centre_{axis}": _add_box_prefixes(
            *expand_templates("c* *c *center center* *centre centre* centroid* *centroid *mid mid*")
        ),
        size: (*_add_box_prefixes(size, size[0])[1:], size),  # `width` alone may be that of the image
        axis: _add_box_prefixes(axis),
    }


AXES = ("x", "left", "right", "width"), ("y", "top", "bottom", "height")
MOT_COLUMNS = {
    "frame": ("frame", "frameid", "framenumber", "framenum", "frameno", "frameindex", "frameidx"),
    "id": ("trackid", "trackerid", "trackingid", "track", "objectid", "objid", "targetid", "id", "identity"),
    **_list_axis_aliases(*AXES[0]),
    **_list_axis_aliases(*AXES[1]),
    "score": ("score", "conf", "confidence", "confidencescore", "detconf", "probability"),
    "class": ("classid", "class", "cls"),
    "visibility": ("visibility",),
}
DISPLAY_NAMES = {"x": "left", "y": "top"}  # `x` and `y` are the corner by convention, not by name
POSITIONAL_COLUMNS = ("frame", "id", "x", "y", "width", "height", "score", "class", "visibility")


class MotRow(NamedTuple):
    """A box in the file's units. `score` and `visibility` are 1 if they are missing or negative."""

    frame: int
    track_id: int  # negative if the box belongs to no track
    left: float
    top: float
    width: float
    height: float
    score: float  # in ground truth, 0 marks a box to ignore
    visibility: float
    class_label: str  # the text of the class cell, or ""


@dataclass(frozen=True)
class SequenceInfo:
    fps: float
    size: tuple[int, int]  # width, height
    image_directory: str
    frame_count: int  # 0 if it is not stated


def read_sequence_info(path: Path) -> SequenceInfo:
    info = configparser.ConfigParser(interpolation=None)
    try:
        info.read(path, "utf-8-sig")
        size = info.getint("Sequence", "imWidth"), info.getint("Sequence", "imHeight")
        image_directory = info.get("Sequence", "imDir", fallback="img1")
        length = info.get("Sequence", "seqLength", fallback="")
        frame_count = int(length) if length.isdecimal() else 0
        return SequenceInfo(info.getfloat("Sequence", "frameRate"), size, image_directory, frame_count)
    except (configparser.Error, ValueError):
        raise InputError(f"{path}: give frameRate, imWidth and imHeight under [Sequence].") from None


def iter_mot_rows(path: Path) -> Iterator[tuple[int, MotRow]]:
    """Yield the line number and box of each row, or raise LabelFileError."""
    columns, rows = read_mot_header(path)
    for line_number, cells in rows:
        try:
            row = _parse_row(
                {name: cells[index] for name, index in columns.items() if index < len(cells)}, columns
            )
        except ValueError as error:
            raise LabelFileError(path, line_number, str(error)) from None
        yield line_number, row


def read_mot_header(path: Path) -> tuple[dict[str, int], Iterator[tuple[int, list[str]]]]:
    """Return the column indices, and the rows after any title and header."""
    rows, title_line_number = iter_rows(path), 0
    for line_number, cells in rows:
        if parse_cell_number(cells[0]) is None and sum(map(bool, cells)) <= 2:
            title_line_number = title_line_number or line_number
        elif all(parse_cell_number(cell) is None for cell in cells):
            try:
                return _select_columns(cells), rows
            except ValueError as error:
                raise LabelFileError(path, line_number, str(error)) from None
        else:  # ground truth ends with class and visibility, and tracker output with three unused columns
            cell_count = len(cells) - (not cells[-1])  # a row can end with a delimiter
            names = POSITIONAL_COLUMNS[: cell_count if cell_count in (8, 9) else 7]
            return {name: index for index, name in enumerate(names)}, chain([(line_number, cells)], rows)
    if title_line_number:
        raise LabelFileError(path, title_line_number, MOT_LAYOUT)
    return {}, rows


def _select_columns(header: Sequence[str]) -> dict[str, int]:
    """Select two box columns per axis: both edges, or else the size with an edge or the centre."""
    found = find_columns(header, MOT_COLUMNS)
    if missing := [name for name in ("frame", "id") if name not in found]:
        raise ValueError(f"no column is named {missing[0]}: {MOT_LAYOUT}")
    columns: dict[str, int] = {
        name: found[name] for name in ("frame", "id", "score", "class", "visibility") if name in found
    }
    for axis, start, end, size in AXES:
        pairs = (start, end), (start, size), (f"centre_{axis}", size), (axis, size)
        usable = (pair for pair in pairs if len({found.get(name) for name in pair} - {None}) == 2)
        if not (pair := next(usable, None)):
            options = f"{start} and {size}, {axis}_min and {axis}_max, or centre_{axis} and {size}"
            raise ValueError(f"the header must name the box columns {options}")
        columns |= {name: found[name] for name in pair}
    return columns


def _parse_row(cells: Mapping[str, str], columns: Mapping[str, int]) -> MotRow:
    def parse_cell(name: str) -> float:
        number = parse_cell_number(cell := cells.get(name, ""))
        if number is None or abs(number) > MAX_EXACT_INTEGER:
            problem = f"{cell[:40]!r}, not a number" if cell else "missing"
            raise ValueError(f"{DISPLAY_NAMES.get(name, name)} is {problem}: {MOT_LAYOUT}")
        return number

    def parse_extent(axis: str, start: str, end: str, size: str) -> tuple[float, float]:
        if f"centre_{axis}" in columns:
            return parse_cell(f"centre_{axis}") - parse_cell(size) / 2, parse_cell(size)
        origin = parse_cell(axis if axis in columns else start)
        return origin, parse_cell(end) - origin if end in columns else parse_cell(size)

    def parse_optional(name: str) -> float:
        return number if cells.get(name) and (number := parse_cell(name)) >= 0 else 1.0

    frame = parse_cell("frame")
    track_id = -1 if cells.get("id", "0").casefold() in ("", "none", "nan") else parse_cell("id")
    (left, width), (top, height) = parse_extent(*AXES[0]), parse_extent(*AXES[1])
    if frame < 0 or frame % 1 or track_id % 1:
        raise ValueError(f"frame {frame:g} and id {track_id:g} must be integers, and frame at least 0")
    if min(width, height) < 0:
        raise ValueError(f"the box is {width:g} x {height:g} px, but its size cannot be negative")
    optional = parse_optional("score"), parse_optional("visibility"), cells.get("class", "")
    return MotRow(int(frame), int(track_id), left, top, width, height, *optional)
