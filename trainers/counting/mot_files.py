"""Track files for counting: validated, sorted by frame, and written in the MOT format."""

import logging
import math
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

from synth.importing.mot_rows import iter_mot_rows, read_mot_header
from synth.importing.raw_annotations import LabelFileError
from trainers.counting.structures import UNTRACKED, ImageSize, Observation, TrackedFrame

log = logging.getLogger(__name__)

MAX_BOXES_PER_FRAME = 2000  # tracklet linking is quadratic in this
MAX_NORMALISED_SIZE = 2  # a tracker's normalised boxes can extend beyond the image
CLIPPING_TOLERANCE_PX = 1
COMMON_IMAGE_WIDTHS_PX = (640, 1280, 1920, 2560, 3840)
CLIPPED_SIZE_RATIO = 1.25  # a box that grows this much with one side fixed is clipped by the image edge


@dataclass(frozen=True)
class MotFile:
    """A validated MOT file. It is sorted on disk, because ground truth is ordered by id and can be large."""

    database: sqlite3.Connection

    @property
    def frame_stride(self) -> int:
        """The interval between frame numbers, for trackers that skip frames."""
        rows = self.database.execute("SELECT DISTINCT frame FROM boxes ORDER BY 1")
        return reduce(math.gcd, (after - before for (before,), (after,) in pairwise(rows)), 0) or 1

    def iter_frames(self, fps: float) -> Generator[TrackedFrame]:
        """Yield the frames that have at least one row, numbered from 1 even if the file starts at 0."""
        offset = int(self._has_row("SELECT 1 FROM boxes WHERE frame = 0"))
        cursor = self.database.execute("SELECT * FROM boxes ORDER BY 1, 2")
        for number, rows in groupby(cursor, itemgetter(0)):
            observations = [Observation(max(row[1], UNTRACKED), *row[2:]) for row in rows]
            yield TrackedFrame(number + offset, (number + offset - 1) / fps, observations)

    def infer_image_size(self) -> ImageSize:
        """Return the width and height at which boxes are clipped or reach a common size, else infinity."""

        def find_edge(end: str, size: str, common_sizes: Sequence[int] = ()) -> float:
            (limit,) = self.database.execute(f"SELECT max({end}) FROM boxes").fetchone()
            if limit is None:
                return math.inf
            is_common = any(abs(limit - common) <= CLIPPING_TOLERANCE_PX for common in common_sizes)
            return limit if is_common or self._is_clipped_at(end, limit, size) else math.inf

        return find_edge("x + w", "w", COMMON_IMAGE_WIDTHS_PX), find_edge("y + h", "h")

    def _is_clipped_at(self, side: str, position: float, size: str) -> bool:
        """Return whether a track changes in `size` while its `side` (an SQL expression) is at `position`."""
        query = (
            f"SELECT 1 FROM boxes WHERE abs({side} - ?) <= ? GROUP BY id HAVING max({size}) > ? * min({size})"
        )
        return self._has_row(query, position, CLIPPING_TOLERANCE_PX, CLIPPED_SIZE_RATIO)

    def _has_row(self, query: str, *parameters: float) -> bool:
        return self.database.execute(query, parameters).fetchone() is not None

    def _has_corners_as_sizes(self) -> bool:
        """Return whether the sizes follow the positions, as the right and bottom edges would."""
        if self._has_row("SELECT 1 FROM boxes WHERE w <= x OR h <= y"):
            return False
        ranges = (f"max({term}) - min({term})" for term in ("x", "y", "w - x", "h - y"))
        per_track = "SELECT {} + {} AS travel, {} + {} AS growth FROM boxes GROUP BY id".format(*ranges)
        return self._has_row(f"SELECT 1 WHERE (SELECT sum(travel) > 2 * sum(growth) FROM ({per_track}))")

    def _has_centres_as_corners(self) -> bool:
        """Return whether, with x and y as the centre, boxes are clipped exactly at the top or left edge."""
        if self._has_row("SELECT 1 FROM boxes WHERE min(x - w / 2, y - h / 2) < ?", -CLIPPING_TOLERANCE_PX):
            return False
        return self._is_clipped_at("x - w / 2", 0, "w") or self._is_clipped_at("y - h / 2", 0, "h")

    def resolve_coordinates(self, path: Path) -> None:
        """Check that the boxes are in pixels, and that columns without explicit names are MOT's."""
        columns, _ = read_mot_header(path)
        if not self._has_row("SELECT 1 FROM boxes WHERE id >= 0"):
            log.warning("%s has no box with a track id, so there is nothing to count.", path)
        elif not self._has_row("SELECT 1 FROM boxes WHERE max(w, h) > ?", MAX_NORMALISED_SIZE):
            raise LabelFileError(path, None, "box coordinates are between 0 and 1, but must be in pixels")
        elif "x" in columns and self._has_corners_as_sizes():
            problem = "the widths and heights move with the boxes, so they may be right and bottom edges"
            remedy = "name the columns in a header: frame,id,x1,y1,x2,y2 or frame,id,left,top,width,height"
            raise LabelFileError(path, None, f"{problem}; {remedy}")
        elif "x" in columns and self._has_centres_as_corners():
            log.info("%s: x and y are read as the box centre, which fits the image edges.", path)
            self.database.execute("UPDATE boxes SET x = x - w / 2, y = y - h / 2")


@contextmanager
def open_mot_file(path: Path) -> Iterator[MotFile]:
    with closing(sqlite3.connect("")) as database:  # a temporary file with a small page cache
        schema = "CREATE TABLE boxes (frame, id, x, y, w, h, s, v, PRIMARY KEY (frame, id)) WITHOUT ROWID"
        database.execute(schema)
        for line_number, row in iter_mot_rows(path):
            unique_id = row.track_id if row.track_id >= 0 else -line_number  # many boxes can be untracked
            try:
                database.execute(
                    "INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (row.frame, unique_id, *row[2:8])
                )
            except sqlite3.IntegrityError:
                raise LabelFileError(path, line_number, "an earlier row has the same frame and id") from None
        query = "SELECT frame FROM boxes GROUP BY 1 HAVING count(*) > ?"
        if row := database.execute(query, [MAX_BOXES_PER_FRAME]).fetchone():
            raise LabelFileError(path, None, f"frame {row[0]} has more than {MAX_BOXES_PER_FRAME:,} boxes")
        # A tracker without scores can write 0 in every row.
        database.execute("UPDATE boxes SET s = 1 WHERE (SELECT max(s) FROM boxes) = 0")
        mot_file = MotFile(database)
        mot_file.resolve_coordinates(path)
        yield mot_file


def format_mot_rows(frame: TrackedFrame) -> str:
    """Return the frame's boxes in the MOTChallenge submission format."""
    return "".join(
        f"{frame.number},{track_id},{left:.2f},{top:.2f},{width:.2f},{height:.2f},{score:.3f},-1,-1,-1\n"
        for track_id, left, top, width, height, score, *_ in frame.observations
    )
