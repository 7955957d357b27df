"""A user's ground truth for `count`: a table of crossings, or of totals for each clip."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path, PureWindowsPath

from synth.datasets.pictures import VIDEO_SUFFIXES
from synth.errors import InputError
from synth.importing.csv_tables import find_columns, iter_rows, parse_cell_number
from synth.importing.raw_annotations import LabelFileError
from trainers.counting.metrics import CountGroundTruth
from trainers.counting.structures import UNTRACKED, CrossingEvent, Direction

log = logging.getLogger(__name__)

TRUTH_COLUMNS = {
    "clip": ("clip", "video", "file", "filename", "clipname", "videoname", "name"),
    "time": ("times", "time", "seconds", "timesec", "timeseconds", "timestamp", "t"),
    "frame": ("frame",),
    "line": ("line", "linename", "gate"),
    "direction": ("direction", "dir", "inout"),
    "total": ("total", "count", "crossings", "animals", "heads", "headcount", "groupsize", "quantity", "n"),
}
# A numeric column with one of these words in its name is not a count of animals.
METADATA_WORDS = frozenset(
    {"id", "tag", "eartag", "track", "index", "row", "frame", "time", "s", "sec", "seconds", "duration"}
    | {
        "date",
        "year",
        "pen",
        "camera",
        "fps",
        "kg",
        "weight",
        "note",
        "notes",
        "comment",
        "observer",
        "confidence",
    }
)
GROUP_SIZE_TEXT = re.compile(
    r"[x\N{MULTIPLICATION SIGN}]\s*(\d+)|(\d+)\s*[^\W\d]+", re.IGNORECASE
)  # x2, 2 geese
MAX_GROUP_SIZE = 10_000  # bounds the memory of a row, which becomes one event per animal
DIRECTIONS: dict[str, Direction] = {"in": "in", "1": "in", "+1": "in", "out": "out", "-1": "out"}
TRUTH_LAYOUT = "the header must name time_s and direction, in and out, or total; and clip for several clips"

type _Row = tuple[int, list[str]]  # line number and cells


@dataclass
class _ClipRows:
    crossings: list[tuple[float | None, int, Direction]] = field(default_factory=list)  # time, or else frame
    totals: CountGroundTruth | None = None


@dataclass(frozen=True)
class TruthTable:
    """A user's ground truth: one row per crossing, or one row of totals per clip."""

    path: Path
    clips: dict[str, _ClipRows]  # the only key is "" if the table has no clip column

    def validate_clip_names(self, names: Sequence[str]) -> None:
        if "" in self.clips and len(names) > 1:
            raise InputError(f"{self.path} must identify the clip of each row. Add a column named clip.")
        for name in names:
            if not {"", _normalise_clip_name(name)} & self.clips.keys():
                raise InputError(f"{self.path} has no row for the clip {name}. Add a row with its name.")
        if unused := sorted(self.clips.keys() - {"", *map(_normalise_clip_name, names)}):
            log.info("%s also lists clips that are not being counted: %s.", self.path, ", ".join(unused[:20]))

    def get_ground_truth(self, name: str, fps: float) -> CountGroundTruth:
        rows = self.clips.get("") or self.clips[_normalise_clip_name(name)]
        events = [
            CrossingEvent((frame - 1) / fps if time_s is None else time_s, frame, direction, UNTRACKED)
            for time_s, frame, direction in rows.crossings
        ]
        return rows.totals or CountGroundTruth.from_events(events)


def read_truth_table(path: Path) -> TruthTable:
    columns, header, rows = _read_table(path)
    _validate_unread_columns(path, columns, header, rows)
    _validate_single_line(path, columns, rows)
    clips: dict[str, _ClipRows] = {}
    for line_number, cells in rows:
        row = {name: _get_cell(cells, index) for name, index in columns.items()}
        try:
            if any(cells[len(header) :]):
                raise ValueError("the row has more cells than the header, possibly due to a decimal comma")
            if row.get("clip") == "":
                raise ValueError("clip is empty")
            _add_truth_row(clips.setdefault(_normalise_clip_name(row.get("clip", "")), _ClipRows()), row)
        except ValueError as error:
            raise LabelFileError(path, line_number, str(error)) from None
    return TruthTable(path, clips or {"": _ClipRows()})


def _read_table(path: Path) -> tuple[dict[str, int], list[str], list[_Row]]:
    """Return the column indices, the header, and the rows below it."""
    rows = iter_rows(path)
    for line_number, cells in rows:
        columns = find_columns(cells, TRUTH_COLUMNS)
        if "direction" in columns:
            if not columns.keys() & {"time", "frame"}:
                raise LabelFileError(path, line_number, TRUTH_LAYOUT)
            return columns, cells, list(rows)
        if any(cell[:1].isdigit() for cell in cells):
            if not {"in", "out"} & {cell.casefold() for cell in cells[1:]}:
                continue  # a title row above the header
            if len(cells) != 2:
                raise LabelFileError(path, line_number, f"a crossing comes before any header: {TRUTH_LAYOUT}")
            return {"time": 0, "direction": 1}, ["time", "direction"], [(line_number, cells), *rows]
        for direction in ("in", "out"):
            indices = [index for index, name in enumerate(cells) if _find_direction(name) == direction]
            if len(indices) > 1:
                names = " and ".join(repr(cells[index]) for index in indices)
                raise LabelFileError(
                    path, line_number, f"{names} could each be the {direction} total; keep one"
                )
            # A title such as "Geese in" is alone in its row.
            if indices and (sum(map(bool, cells)) > 1 or cells[indices[0]].casefold() == direction):
                columns[direction] = indices[0]
        if columns.keys() & {"in", "out", "total"}:
            return columns, cells, list(rows)
    raise LabelFileError(path, None, TRUTH_LAYOUT)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _find_direction(name: str) -> str | None:
    """Return the direction in a column name such as `Geese in`, `out_count` or `Out (back)`."""
    words = _split_words(re.sub(r"[(\[].*", "", name))
    if not words or METADATA_WORDS.intersection(words) or {"in", "out"} <= set(words):
        return None
    matches = (re.fullmatch(r"(?:count|total)?(in|out)(?:count)?", word) for word in (words[0], words[-1]))
    return next((match[1] for match in matches if match), None)


def _get_cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _validate_unread_columns(
    path: Path, columns: dict[str, int], header: list[str], rows: list[_Row]
) -> None:
    """Raise LabelFileError if a column of integers might, or might not, be a number of animals."""
    has_events = "direction" in columns
    if not has_events and ("total" in columns or {"in", "out"} <= columns.keys()):
        return
    # Row numbers and running totals. Shorter ones cannot be distinguished from group sizes.
    sequences = [list(range(start, start + len(rows))) for start in (0, 1)] if len(rows) > 2 else []
    if has_events and sequences:
        directions = (DIRECTIONS.get(_get_cell(cells, columns["direction"]).casefold()) for _, cells in rows)
        sequences.append(list(accumulate(1 if direction == "in" else -1 for direction in directions)))
    for index, name in enumerate(header):
        cells = [cell for _, row in rows if (cell := _get_cell(row, index))]
        values = [parse_cell_number(cell) for cell in cells]
        groups = (
            [] if index in columns.values() else list(filter(None, map(GROUP_SIZE_TEXT.fullmatch, cells)))
        )
        if groups:
            cells, values = [group[0] for group in groups], [int(group[1] or group[2]) for group in groups]
        if set(values) <= {int(has_events)} or any(value is None or value % 1 for value in values):
            continue
        if index == columns.get("total") and values in sequences:
            problem = f"column {name!r} may be a running total; remove it, or list each animal in its own row"
            raise LabelFileError(path, None, problem)
        if not (index in columns.values() or values in sequences or METADATA_WORDS & {*_split_words(name)}):
            expected = "count" if has_events else "out" if "in" in columns else "in"
            problem = (
                f"column {name!r} has numbers such as {cells[0]}; if they count animals, name it {expected}"
            )
            raise LabelFileError(path, None, f"{problem}, and otherwise name it note")


def _validate_single_line(path: Path, columns: dict[str, int], rows: list[_Row]) -> None:
    """Raise LabelFileError if a clip has rows of several lines, which would all be scored against one."""
    names = [_get_cell(cells, columns["line"]) for _, cells in rows] if "line" in columns else []
    if len(names) > 2 and all(name == str(number) for number, name in enumerate(names, 1)):
        return  # row numbers
    name_by_clip: dict[str, str] = {}
    for name, (line_number, cells) in zip(names, rows, strict=False):
        clip = _normalise_clip_name(_get_cell(cells, columns["clip"])) if "clip" in columns else ""
        if name and (first_name := name_by_clip.setdefault(clip, name)).casefold() != name.casefold():
            problem = f"the rows are for several lines, such as {first_name!r} and {name!r}"
            raise LabelFileError(path, line_number, f"{problem}; keep those of the line that is counted")


def _add_truth_row(clip: _ClipRows, row: dict[str, str]) -> None:
    if not any(cell for name, cell in row.items() if name not in ("clip", "line")):
        return
    if "direction" in row:
        direction = DIRECTIONS.get(row["direction"].casefold().replace("\N{MINUS SIGN}", "-"))
        if direction is None:
            raise ValueError(f"direction is {row['direction'][:40]!r}, not in or out")
        time_s, frame = (_parse_time(row["time"]), 0) if "time" in row else (None, _parse_count(row, "frame"))
        if (group_size := _parse_count(row, "total") if row.get("total") else 1) > MAX_GROUP_SIZE:
            raise ValueError(
                f"the row counts {group_size:,} animals, but at most {MAX_GROUP_SIZE:,} can cross at once"
            )
        clip.crossings += [(time_s, frame, direction)] * group_size
    elif clip.totals:
        raise ValueError("an earlier row gives this clip's totals")
    elif row.keys() & {"in", "out"}:
        in_count, out_count = (_parse_count(row, name) if name in row else 0 for name in ("in", "out"))
        if row.get("total") and _parse_count(row, "total") != in_count + out_count:
            raise ValueError(f"total is {row['total'][:40]}, but in + out is {in_count + out_count}")
        clip.totals = CountGroundTruth(in_count + out_count, in_count - out_count)
    else:
        clip.totals = CountGroundTruth(_parse_count(row, "total"))


def _parse_time(cell: str) -> float:
    terms = [parse_cell_number(term) for term in cell.casefold().removesuffix("s").split(":")]  # [[h,] m,] s
    if len(terms) > 3 or any(term is None or term < 0 for term in terms):
        raise ValueError(f"time is {cell[:40]!r}; give it from the start of the clip, as 72.5 or 1:12.5")
    return sum((term or 0) * 60**power for power, term in enumerate(reversed(terms)))


def _parse_count(row: dict[str, str], column: str) -> int:
    cell = row[column]
    if re.fullmatch(r"[1-9]\d{0,2}([,.' \u00a0\u202f\u2019]\d{3})+", cell):  # thousands separators
        cell = re.sub(r"\D", "", cell)
    number = parse_cell_number(cell)
    if number is None or number < 0 or number % 1:
        raise ValueError(f"column {column} is {cell[:40]!r}, not a non-negative integer")
    return int(number)


def _normalise_clip_name(name: str) -> str:
    """Fold the case, and remove the suffix and any POSIX or Windows directories."""
    path = PureWindowsPath(unicodedata.normalize("NFKC", name).removeprefix("'").casefold())
    return path.stem if path.suffix in (*VIDEO_SUFFIXES, ".txt", ".csv") else path.name
