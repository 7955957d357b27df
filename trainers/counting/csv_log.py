"""An append-only CSV file that survives a crash, a power failure and a full disk."""

import codecs
import csv
import io
import logging
import mmap
import os
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from synth.errors import InputError
from trainers.counting.totals import Row
from trainers.inference.writers import escape_csv_cell

log = logging.getLogger(__name__)

UTC_SUFFIX = b"+00:00"
PROGRESS_ROW_COUNT = 100_000


def format_utc(timestamp_s: float) -> str:
    return datetime.fromtimestamp(timestamp_s, UTC).isoformat(timespec="milliseconds")


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(escape_csv_cell, row) for row in rows)
    return text.getvalue()


def unescape_csv_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and escape_csv_cell(cell[1:]) == cell else cell


def append_durably(path: Path, text: str, header: str = "") -> None:
    """Append and synchronise all of `text`, or nothing with an OSError. An empty file gets `header` first."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        data = memoryview((text if size else header + text).encode(errors="replace"))
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


class CsvLog:
    """The last column is a UTC time, whose suffix shows that a row was written completely."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self._columns, self._header = path, columns, format_csv_rows([columns])
        self.pending_rows: list[str] = []  # formatted, and not on disk yet
        if path.exists() and path.stat().st_size:
            self._repair_last_row()

    def add_row(self, row: Row) -> None:
        self.pending_rows.append(format_csv_rows([[row[column] for column in self._columns]]))

    def flush_rows(self) -> None:
        """Write the pending rows. After an OSError they remain pending, and the file is unchanged."""
        if self.pending_rows or not self.path.exists() or not self.path.stat().st_size:
            append_durably(self.path, "".join(self.pending_rows), self._header)
            self.pending_rows.clear()

    def replay_rows(
        self, handle_row: Callable[[Row], object], on_progress: Callable[[], object] | None = None
    ) -> None:
        """Pass each stored row, as text, to `handle_row`. Skip those for which it raises ValueError."""
        if not self.path.exists():
            return
        invalid_lines = []
        with self.path.open(encoding="utf-8", errors="replace") as file:
            file.readline()
            for line_number, line in enumerate(file, 2):
                if on_progress and line_number % PROGRESS_ROW_COUNT == 0:
                    on_progress()
                try:
                    # Each line is parsed alone, so that an unbalanced quote cannot consume later rows.
                    cells = next(csv.reader([line])) if '"' in line else line.rstrip("\n").split(",")
                    handle_row(dict(zip(self._columns, cells, strict=True)))
                except (ValueError, OverflowError, csv.Error):
                    invalid_lines += [line_number] * bool(line.strip(",\n"))
        if invalid_lines:
            message = "%s has %d invalid rows, the first in line %d. The totals exclude them."
            log.warning(message, self.path, len(invalid_lines), invalid_lines[0])

    def _repair_last_row(self) -> None:
        with self.path.open("r+b", buffering=0) as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                header = data.readline().removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
                end_offset = data.rfind(b"\n", 0) + 1
                tail = data[end_offset:]
            expected = self._header.encode()
            if not (expected.startswith(header) or header.rstrip() == expected.rstrip()):
                raise InputError(
                    f"{self.path} was edited: its first line must be {self._header.strip()}. "
                    "Restore that file, or choose another --out."
                )
            if (last_row := tail.rstrip(b"\r\0")).endswith(UTC_SUFFIX):  # a power failure can leave zeros
                file.truncate(end_offset + len(last_row))
                append_durably(self.path, "\r\n")
            elif tail:
                log.warning("Removed an incomplete last row from %s: %r", self.path, last_row[:200])
                file.truncate(end_offset)
