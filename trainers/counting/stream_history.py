"""The logs of a stream over all of its sessions, and the overall and hourly totals that derive from them.

A session lasts from one start of the command to its end.
"""

import json
import logging
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path

from synth.datasets.video_stream import StreamGap
from synth.errors import InputError
from trainers.counting.csv_log import CsvLog, format_csv_rows, unescape_csv_cell
from trainers.counting.regions import Regions, format_line, parse_line
from trainers.counting.totals import TABLE_COLUMNS, Row, Table, Totals, summarise_crossings, summarise_zone

log = logging.getLogger(__name__)

SESSIONS_FILE = "sessions.csv"
SETTING_COLUMNS = ("camera", "frame_size", "model", "rules", "lines", "zones")
LOG_COLUMNS = {  # in the order of writing, because the other logs refer to a session
    "sessions": ("session", *SETTING_COLUMNS, "time_utc"),
    "events": (*TABLE_COLUMNS["events"], "evidence", "session", "time_utc"),
    "visits": (*TABLE_COLUMNS["visits"], "session", "time_utc"),
    "occupancy": (*TABLE_COLUMNS["occupancy"], "session", "time_utc"),
    "coverage": ("time_s", "duration_s", "session", "time_utc"),
    "gaps": tuple(field.name for field in fields(StreamGap)),
}
QUARTER_HOUR_S = 900  # every time zone's offset is a multiple of this
MAX_INTERVAL_S = 86_400
CROSSING_FIGURES = ("in", "out", "net", "doubtful")


@lru_cache(maxsize=4)
def _get_local_hour(quarter_index: int) -> str:
    """Return the start of the local hour with its UTC offset, which distinguishes a repeated hour."""
    local_time = datetime.fromtimestamp(quarter_index * QUARTER_HOUR_S, UTC).astimezone()
    return local_time.replace(minute=0).isoformat(timespec="minutes")


class StreamHistory:
    """Replays the logs in `directory`. `totals` and the hourly tables include every row added later."""

    def __init__(
        self, directory: Path, regions: Regions, on_progress: Callable[[], object] | None = None
    ) -> None:
        self._regions, self._directory = regions, directory
        self.logs = {
            name: CsvLog(directory / f"{name}.csv", columns)
            for name, columns in LOG_COLUMNS.items()
            if regions.zones or name not in ("visits", "occupancy") or (directory / f"{name}.csv").exists()
        }
        self.totals, self._hours = Totals(), defaultdict[str, Totals](Totals)
        self.session_number, self._previous_settings = 1, dict[str, str]()
        self._names_by_session: dict[int, frozenset[str]] = {}
        self._line_texts: dict[str, str] = {}  # the latest definition of each line that was ever counted
        self._zone_names: dict[str, None] = {}  # ordered set
        self.logs["sessions"].replay_rows(self._add_session)
        self._validate_directions()
        self.logs["coverage"].replay_rows(self._replay_coverage, on_progress)
        for table in TABLE_COLUMNS:
            if table in self.logs:
                self.logs[table].replay_rows(partial(self._replay_row, table), on_progress)

    def start_session(self, settings: dict[str, str], time_utc: str) -> None:
        """Log a session. `settings` has the SETTING_COLUMNS, except the lines and zones."""
        lines = {name: format_line(line) for name, line in self._regions.lines.items()}
        zones = {name: str(zone) for name, zone in self._regions.zones.items()}
        row: Row = settings | {
            "lines": json.dumps(lines, ensure_ascii=False),
            "zones": json.dumps(zones, ensure_ascii=False),
        }
        for name, before in self._previous_settings.items():
            if before != row[name]:
                message = "Changed since the last start: %s, from %s to %s. Totals continue by name."
                log.warning(message, name, before, row[name])
        number = self.session_number
        row |= {"session": number, "time_utc": time_utc}
        self.logs["sessions"].add_row(row)
        self._add_session(row)
        self.session_number = number

    def _add_session(self, row: Row) -> None:
        number, lines, zones = int(row["session"]), json.loads(row["lines"]), json.loads(row["zones"])
        self._names_by_session[number] = frozenset([*lines, *zones])
        self._line_texts |= lines
        self._zone_names |= dict.fromkeys(zones)
        self._previous_settings = {name: unescape_csv_cell(row[name]) for name in SETTING_COLUMNS}
        self.session_number = max(self.session_number, number + 1)

    def _validate_directions(self) -> None:
        for name, line in self._regions.lines.items():
            before = self._line_texts.get(name)
            if before and math.sumprod(parse_line(before.split(",")).normal, line.normal) < 0:
                raise InputError(
                    f"--line {name} was {before} in {self._directory}, and is now {format_line(line)}, which "
                    "would reverse IN and OUT within its totals. Give it a new name, or choose another --out."
                )

    def _replay_coverage(self, row: Row) -> None:
        self.add_coverage(int(row["session"]), _parse_utc(row), _parse_duration(row["duration_s"]))

    def _replay_row(self, table: Table, row: Row) -> None:
        if table == "events":
            if row["direction"] not in ("in", "out"):
                raise ValueError(row["direction"])
            row["line"] = sys.intern(unescape_csv_cell(row["line"]))
            row["class_name"] = sys.intern(unescape_csv_cell(row["class_name"]))
        else:
            row["zone"] = unescape_csv_cell(row["zone"])
            if table == "visits":
                row["dwell_s"] = _parse_duration(row["dwell_s"], math.inf)
            else:
                row["duration_s"], row["occupancy"] = (
                    _parse_duration(row["duration_s"]),
                    int(row["occupancy"]),
                )
        self._add_to_totals(table, row)

    def add_row(self, table: Table, row: Row) -> None:
        self.logs[table].add_row(row)
        self._add_to_totals(table, row)

    def _add_to_totals(self, table: Table, row: Row) -> None:
        if table == "occupancy":
            for hour, duration_s in self._split_by_hour(_parse_utc(row), row["duration_s"]):
                hour.add_row(table, row | {"duration_s": duration_s})
        else:
            self._hours[_get_local_hour(int(_parse_utc(row) // QUARTER_HOUR_S))].add_row(table, row)
        self.totals.add_row(table, row)

    def add_coverage(self, session_number: int, start_utc_s: float, duration_s: float) -> None:
        names = self._names_by_session.get(session_number, frozenset())
        for hour, part_s in self._split_by_hour(start_utc_s, duration_s):
            hour.observed_s[names] += part_s
        self.totals.observed_s[names] += duration_s

    def _split_by_hour(self, start_utc_s: float, duration_s: float) -> Iterator[tuple[Totals, float]]:
        end_utc_s = start_utc_s + duration_s
        for index in range(int(start_utc_s // QUARTER_HOUR_S), math.ceil(end_utc_s / QUARTER_HOUR_S)):
            part_s = min(end_utc_s, (index + 1) * QUARTER_HOUR_S) - max(start_utc_s, index * QUARTER_HOUR_S)
            yield self._hours[_get_local_hour(index)], part_s

    def format_hourly_tables(self) -> dict[str, str]:
        """Return the CSV text by file name. Each hour lists the lines and zones that were counted in it."""
        line_rows: list[list[object]] = [["hour", "line", "class_name", *CROSSING_FIGURES, "observed_s"]]
        zone_rows: list[list[object]] = [["hour", "zone", *summarise_zone("", [Totals()]), "observed_s"]]
        for hour in sorted(self._hours, key=datetime.fromisoformat):
            totals = self._hours[hour]
            for name in dict.fromkeys([*self._line_texts, *totals.crossings]):
                observed_s = totals.get_observed_s(name)
                if observed_s or name in totals.crossings:
                    summary = summarise_crossings([totals.crossings.get(name, Counter())])
                    for class_name, figures in (summary["classes"] or {"": summary}).items():
                        counts = (figures[key] for key in CROSSING_FIGURES)
                        line_rows.append([hour, name, class_name, *counts, round(observed_s)])
            for name in self._zone_names:
                if (observed_s := totals.get_observed_s(name)) or name in totals.zones:
                    zone_rows.append(
                        [hour, name, *summarise_zone(name, [totals]).values(), round(observed_s)]
                    )
        tables = {"hourly.csv": format_csv_rows(line_rows)}
        return tables | ({"hourly_zones.csv": format_csv_rows(zone_rows)} if self._zone_names else {})


def _parse_utc(row: Row) -> float:
    return datetime.fromisoformat(row["time_utc"]).timestamp()


def _parse_duration(cell: str, limit_s: float = MAX_INTERVAL_S) -> float:
    if not 0 <= (duration_s := float(cell)) < limit_s:
        raise ValueError(cell)
    return duration_s
