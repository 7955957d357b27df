"""The results of `count`: JSON, text, tables, an image of the lines and zones, and an annotated video."""

import io
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from PIL import Image

from synth.datasets.video_stream import StreamGap
from synth.datasets.video_writer import FrameWriter, open_video_writer
from synth.filesystem import write_atomically
from trainers.counting.csv_log import format_csv_rows
from trainers.counting.drawing import TrackRenderer, draw_captions, draw_regions_with_rulers
from trainers.counting.metrics import CountGroundTruth, CountScore
from trainers.counting.regions import Regions
from trainers.counting.sources import CountingClip
from trainers.counting.structures import CrossingEvent, TrackedFrame
from trainers.counting.totals import TABLE_COLUMNS, Row, Table, Totals, summarise_crossings, summarise_zone
from trainers.inference.outputs import ResultDestination, ResultWriter
from trainers.tiling import ImageArray

log = logging.getLogger(__name__)

TOTALS_FILE, VIDEO_FILE = "events.json", "annotated.mp4"
ACCURACY_COLUMNS = {"Event accuracy": "event_accuracy", "Net-count accuracy": "net_count_accuracy"}
PERCENT_COLUMNS = ACCURACY_COLUMNS | {"Precision": "precision", "Recall": "recall"}
ERROR_COLUMNS = {"Missed": "missed", "Repeated": "repeated", "MAE": "mae", "RMSE": "rmse"}
SCORE_COLUMNS = {"True": "true", "Counted": "counted"} | PERCENT_COLUMNS | ERROR_COLUMNS


@dataclass
class ClipCount:
    name: str
    source: str  # never contains a password
    regions: Regions
    fps: float
    events: list[CrossingEvent] = field(default_factory=list)
    event_rows: list[Row] = field(default_factory=list)  # `events`, as in events.csv
    # A stream keeps only its latest `events` and `gaps`. Its `totals` include earlier sessions.
    totals: Totals = field(default_factory=Totals)
    occupancy: dict[str, int] = field(default_factory=dict)  # the current number of animals, by zone
    gaps: list[StreamGap] = field(default_factory=list)
    gap_count: int = 0
    gap_duration_s: float = 0
    dropped_frames: int = 0  # of a stream, because detection was too slow
    ablations: dict[str, list[CrossingEvent]] = field(default_factory=dict)
    frames: int = 0
    duration_s: float = 0
    filtered: int = 0  # tracks rejected as false positives
    partial: str = ""  # why the count is incomplete, or ""
    truth: CountGroundTruth | None = None
    score: CountScore | None = None
    tracking: dict[str, float] = field(default_factory=dict)  # HOTA and IDF1

    @property
    def line(self) -> str | None:
        """The first line as X1,Y1,X2,Y2."""
        return next(map(str, self.regions.lines.values()), None)

    def to_json(self) -> dict[str, Any]:
        keys = (
            "name",
            "source",
            "line",
            "fps",
            "frames",
            "filtered",
            "dropped_frames",
            "gap_count",
            "gap_duration_s",
        )
        fields = {key: getattr(self, key) for key in keys}
        score = asdict(self.score) | self.tracking if self.score else None
        return fields | compute_totals([self]) | {"partial": bool(self.partial), "score": score}


@dataclass
class CountResult:
    out: Path  # the output directory
    rules: dict[str, Any]  # the name and parameters of the counting rules
    clips: list[ClipCount] = field(default_factory=list)
    score: CountScore | None = None
    ablations: dict[str, CountScore] = field(default_factory=dict)

    @property
    def events(self) -> list[CrossingEvent]:
        return [event for clip in self.clips for event in clip.events]

    @property
    def failures(self) -> list[str]:
        message = "{0.partial}: the counts are partial, and cover {0.duration_s:.1f} s of {0.name}."
        return [message.format(clip) for clip in self.clips if clip.partial]

    @property
    def figures(self) -> dict[str, Any]:
        """The contents of `events.json`, which `--json` also prints."""
        return compute_totals(self.clips) | {
            "partial": bool(self.failures),
            "events": [row for clip in self.clips for row in clip.event_rows],
            "gaps": [asdict(gap) for clip in self.clips for gap in clip.gaps],
            "score": asdict(self.score) | self._average_tracking_metrics() if self.score else None,
            "ablations": {name: asdict(score) for name, score in self.ablations.items()},
            "clips": [clip.to_json() for clip in self.clips],
            "rules": self.rules,
            "folder": str(self.out),
        }

    def _average_tracking_metrics(self) -> dict[str, float]:
        per_clip = [clip.tracking for clip in self.clips if clip.tracking]
        names = per_clip[0] if per_clip else ()
        return {name: sum(metrics[name] for metrics in per_clip) / len(per_clip) for name in names}

    def __str__(self) -> str:
        lines = [_format_totals(clip.name, [clip]) for clip in self.clips]
        if len(lines) > 1:
            lines.append(_format_totals("Total", self.clips))
        if self.score:
            scores = {clip.name: clip.score for clip in self.clips if clip.score}
            scores |= {"Total": self.score} if len(scores) > 1 else {}
            lines += ["", format_score_table("Clip", scores), ""]
        if tracking := self._average_tracking_metrics():
            lines.append("Tracks: HOTA {hota:.3f}, IDF1 {idf1:.3f}".format(**tracking))
        if self.ablations:
            lines += ["", format_score_table("Rules", self.ablations), ""]
        return "\n".join([*lines, f"Results: {self.out}"])


def compute_totals(clips: Sequence[ClipCount]) -> dict[str, Any]:
    """Return the sums over all lines, and the figures of each line and zone. Clips are pooled by name."""
    counters = defaultdict(list)
    for clip in clips:
        for name in clip.regions.lines:
            counters[name].append(clip.totals.crossings[name])
    zone_names = dict.fromkeys(name for clip in clips for name in clip.regions.zones)
    return summarise_crossings(chain(*counters.values())) | {
        "lines": {name: summarise_crossings(line_counters) for name, line_counters in counters.items()},
        "zones": {name: summarise_zone(name, (clip.totals for clip in clips)) for name in zone_names},
    }


def _format_totals(name: str, clips: Sequence[ClipCount]) -> str:
    totals = compute_totals(clips)
    text = _format_crossings(name, totals) if totals["lines"] else name
    if gap_count := sum(clip.gap_count for clip in clips):
        text += f", gaps {gap_count} ({sum(clip.gap_duration_s for clip in clips):.1f} s in total)"
    details: list[str] = []
    if any(len(clip.regions.lines) > 1 for clip in clips):
        details += starmap(_format_crossings, totals["lines"].items())
    if len(totals["classes"]) > 1:
        details += starmap(_format_crossings, totals["classes"].items())
    for zone_name, zone in totals["zones"].items():
        dwell_text = f"mean dwell {zone['mean_dwell_s'] or 0:.1f} s"
        occupancy_text = f"mean occupancy {zone['mean_occupancy'] or 0:.2f} (max {zone['max_occupancy']})"
        details.append(f"{zone_name}: visits {zone['visits']}, {dwell_text}, {occupancy_text}")
    return "\n  ".join([text + " (partial)" * any(clip.partial for clip in clips), *details])


def _format_crossings(name: str, figures: dict[str, Any]) -> str:
    text = "{}: IN {in}, OUT {out}, net {net}".format(name, **figures)
    return text + f", doubtful {figures['doubtful']}" * bool(figures["doubtful"])


def format_score_table(heading: str, scores: dict[str, CountScore]) -> str:
    """Return a Markdown table without empty columns. Missed: false negatives. Repeated: false positives."""
    columns = {heading: list(scores)}
    for title, key in SCORE_COLUMNS.items():
        cells = [_format_cell(getattr(score, key), title in PERCENT_COLUMNS) for score in scores.values()]
        if any(cells):
            columns[title] = cells
    header, *rows = (f"| {' | '.join(row)} |" for row in (columns, *zip(*columns.values(), strict=True)))
    return "\n".join([header, "|---|" + "--:|" * (len(columns) - 1), *rows])


def _format_cell(value: float | None, as_percent: bool) -> str:
    if value is None:
        return ""
    return f"{value:.2%}" if as_percent else f"{round(value, 1):g}"


class CountWriter(ResultWriter):
    def __init__(self, destination: ResultDestination, has_many_clips: bool) -> None:
        super().__init__(destination)
        self._has_many_clips = has_many_clips
        self._table_paths: dict[Table, Path] = {}

    def record_rows(self, clip: ClipCount, table: Table, rows: Sequence[Row]) -> None:
        """Append `rows` to their table, and add them to the totals of `clip`."""
        with self._get_table_path(table).open("a", encoding="utf-8", errors="replace", newline="") as file:
            file.write(_format_table_rows(table, rows))
        for row in rows:
            clip.totals.add_row(table, row)

    def record_gap(self, gap: StreamGap) -> None:
        """Only live streams have gaps."""

    def observe_frame(self, rgb: ImageArray, tracks: TrackedFrame) -> None:
        """Only the outputs of live streams need each detected frame."""

    def write_result(self, result: CountResult) -> None:
        document = result.figures
        text = format_csv_rows([TABLE_COLUMNS["events"]]) + _format_table_rows("events", document["events"])
        self._write_file(self._get_table_path("events"), text.encode(errors="replace"))  # now in time order
        if document["zones"]:
            self._get_table_path("visits"), self._get_table_path("occupancy")  # also if they have no rows
        self._write_file(self._directory.register_file(TOTALS_FILE), json.dumps(document, indent=1) + "\n")

    def save_line_image(self, clip: CountingClip, rgb: ImageArray) -> None:
        Image.fromarray(draw_regions_with_rulers(rgb, clip.regions)).save(
            jpeg := io.BytesIO(), "JPEG", quality=90
        )
        self._write_file(path := self.register_file(clip, "line.jpg"), jpeg.getvalue())
        log.info("%s shows the lines and zones.", path)

    def save_sequence_info(self, path: Path, fps: float, size: tuple[int, int], frame_count: int = 0) -> None:
        """Record the frame rate, size and length, so that counting the saved tracks gives the same totals."""
        text = "[Sequence]\nframeRate={}\nimWidth={}\nimHeight={}\n".format(fps, *size)
        text += f"seqLength={frame_count}\n" if frame_count else ""
        self._write_file(path, text)

    @contextmanager
    def open_tracks(self, path: Path) -> Iterator[Callable[[str], object]]:
        """Yield a function that appends MOT rows to `path`."""
        with path.open("w", encoding="utf-8") as file:
            yield file.write

    @contextmanager
    def open_annotated_video(
        self, clip: CountingClip, size: tuple[int, int], fps: float, get_captions: Callable[[], Sequence[str]]
    ) -> Iterator[Callable[[ImageArray, int, TrackedFrame], None]]:
        """Yield a function that appends an RGB frame, given its index and tracks.

        The captions are drawn one frame late, so that those of the last frame are final.
        """
        renderer, pending = TrackRenderer(clip.regions, size), list[tuple[ImageArray, int]]()
        with self._open_video(self.register_file(clip, VIDEO_FILE), renderer.size, fps) as write_frame:

            def write_pending_frame() -> None:
                if pending:
                    canvas, index = pending.pop()
                    write_frame(draw_captions(canvas, get_captions()), index)

            def append_frame(rgb: ImageArray, index: int, tracks: TrackedFrame) -> None:
                write_pending_frame()
                pending.append((renderer.draw_tracks(rgb, tracks), index))

            yield append_frame
            write_pending_frame()

    def register_file(self, clip: CountingClip, name: str) -> Path:
        return self._directory.register_file(f"{clip.name}/{name}" if self._has_many_clips else name)

    def _open_video(
        self, path: Path, size: tuple[int, int], fps: float
    ) -> AbstractContextManager[FrameWriter]:
        return open_video_writer(path, *size, fps, is_draft=True)

    def _write_file(self, path: Path, content: bytes | str) -> None:
        write_atomically(path, content)

    def _get_table_path(self, table: Table) -> Path:
        """Return the path of a table, which the first call creates."""
        if table not in self._table_paths:
            self._table_paths[table] = self._directory.register_file(f"{table}.csv")
            write_atomically(self._table_paths[table], format_csv_rows([TABLE_COLUMNS[table]]))
        return self._table_paths[table]


def _format_table_rows(table: Table, rows: Sequence[Row]) -> str:
    return format_csv_rows([row[column] for column in TABLE_COLUMNS[table]] for row in rows)
