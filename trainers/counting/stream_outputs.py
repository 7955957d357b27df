"""The outputs of a count on a live stream: continued after a restart, and bounded but for the logs."""

import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from time import monotonic

from synth.datasets.manifest import flush_file
from synth.datasets.video_stream import LiveStream, StreamGap
from synth.datasets.video_writer import FrameWriter, open_fragmented_video_writer
from synth.filesystem import write_atomically
from synth.output_paths import lock_output_directory
from trainers.counting.csv_log import append_durably, format_utc
from trainers.counting.evidence import EvidenceRecorder
from trainers.counting.results import TOTALS_FILE, ClipCount, CountResult, CountWriter
from trainers.counting.sources import CountingClip
from trainers.counting.status import MIN_FREE_BYTES, State, notify_watchdog, write_status
from trainers.counting.stream_history import SESSIONS_FILE, StreamHistory
from trainers.counting.structures import TrackedFrame
from trainers.counting.totals import Row, Table, summarise_crossings
from trainers.inference.outputs import ResultDestination
from trainers.tiling import ImageArray

log = logging.getLogger(__name__)

MAX_VIDEO_BYTES, MAX_TRACKS_BYTES = 500_000_000, 100_000_000  # of each of the two files that rotation keeps
SYNC_INTERVAL_S, STATUS_INTERVAL_S, COVERAGE_INTERVAL_S = 1, 5, 60
# The derived files are rewritten less often as they grow, to spare flash storage.
TOTALS_BYTES_PER_S, HOURLY_BYTES_PER_S = 50_000, 1000
MEDIA_RETRY_S = 60  # after a write error


class StreamDestination(ResultDestination):
    """A directory with a session log is continued. Its files are not indexed, so no command replaces them."""

    @property
    def is_resumable(self) -> bool:
        return (self.path / SESSIONS_FILE).is_file()

    def _find_previous_results(self) -> list[Path]:
        return [] if self.is_resumable else super()._find_previous_results()

    @contextmanager
    def open_stream_directory(self) -> Iterator[Path]:
        """Create and lock the directory. Move the results of a count on files to a backup."""
        with lock_output_directory(self.path):
            if paths := self._find_previous_results():
                self._move_to_backup(paths)
            self.index_file.unlink(missing_ok=True)
            flush_file(self.path / SESSIONS_FILE)
            yield self.path


class StreamWriter(CountWriter):
    """Keeps counting after a write error: rows wait in memory, and video, tracks and clips are suspended."""

    def __init__(
        self, destination: StreamDestination, clip: CountingClip, evidence_bytes: float, model: str
    ) -> None:
        super().__init__(destination, has_many_clips=False)
        self._open_directory, self._regions = destination.open_stream_directory, clip.regions
        self._evidence_bytes, self._model = evidence_bytes, model
        self._stream: LiveStream | None = None
        self._result: CountResult | None = None
        self._evidence: EvidenceRecorder | None = None
        self._state: State = "starting"
        self._written_state, self._last_frame_utc_s = "", 0.0
        self._has_free_space, self._are_totals_changed = True, False
        # On the stream's timeline: the start of the unlogged coverage, the end of that in the totals, now.
        self._coverage_start_s = self._covered_until_s = self._time_s = 0.0
        # Deadlines on the `monotonic` clock.
        self._next_sync_s = self._next_status_s = self._media_retry_s = -math.inf
        self._next_totals_s = self._next_hourly_s = -math.inf

    @cached_property
    def _path(self) -> Path:
        return self.enter_context(self._open_directory())

    @cached_property
    def _history(self) -> StreamHistory:
        def report_progress() -> None:  # replaying a year of logs can outlast the watchdog
            notify_watchdog()
            with self._tolerate_write_error():
                write_status(self._path, "starting", {})

        history = StreamHistory(self._path, self._regions, report_progress)
        self.callback(self._write_final_state)
        return history

    @property
    def _can_write_media(self) -> bool:
        return self._has_free_space and monotonic() >= self._media_retry_s

    def report_camera_down(self) -> None:
        self._state = "camera_down"
        self.sync_outputs()

    def start_session(self, stream: LiveStream, result: CountResult) -> None:
        """Start logging the only clip of `result`, whose totals become those of all sessions."""
        (clip,) = result.clips
        settings = {"camera": clip.source, "frame_size": "{}x{}".format(*stream.size), "model": self._model}
        self._history.start_session(settings | {"rules": json.dumps(result.rules)}, format_utc(time.time()))
        self._stream, self._result, self._state, clip.totals = (
            stream,
            result,
            "counting",
            self._history.totals,
        )
        if self._evidence_bytes and self._regions.lines:
            self._evidence = EvidenceRecorder(
                self._path, self._evidence_bytes, self._regions, stream.size, stream.fps
            )
        self._are_totals_changed, self._next_sync_s = True, -math.inf
        self.sync_outputs()

    def observe_frame(self, rgb: ImageArray, tracks: TrackedFrame) -> None:
        self._time_s, self._last_frame_utc_s = tracks.time_s, self._to_utc(tracks.time_s)
        if self._evidence:
            self._evidence.add_frame(rgb, tracks)

    def record_rows(self, clip: ClipCount, table: Table, rows: Sequence[Row]) -> None:
        for row in rows:
            row |= self._get_time_columns(row["time_s"])
            if table == "events":
                needs_clip = row["doubt"] and self._can_write_media
                row["evidence"] = self._evidence.request_clip(row) if self._evidence and needs_clip else ""
            self._history.add_row(table, row)
        self._are_totals_changed = True
        if table == "events":  # the other logs wait for `sync_outputs`
            self._flush_logs()

    def record_gap(self, gap: StreamGap) -> None:
        if gap.duration_s is None:
            self._state = "camera_down"
            self._update_coverage(is_final=True)
        else:
            self._state = "counting"
            self._history.logs["gaps"].add_row(asdict(gap))
            self._coverage_start_s = self._covered_until_s = self._time_s = gap.start_s + gap.duration_s
        self._are_totals_changed, self._next_sync_s = True, -math.inf

    def sync_outputs(self) -> None:
        """Write whatever is due. The counting thread calls this, so the status shows when that stalls."""
        if (now_s := monotonic()) < self._next_sync_s:
            return
        self._next_sync_s = now_s + SYNC_INTERVAL_S
        notify_watchdog()
        had_free_space, self._has_free_space = (
            self._has_free_space,
            shutil.disk_usage(self._path).free >= MIN_FREE_BYTES,
        )
        if had_free_space and not self._has_free_space:
            log.warning(
                "The disk of %s is nearly full, so video, tracks and clips are suspended.", self._path
            )
        self._update_coverage()
        self._flush_logs()
        if self._evidence:
            with self._tolerate_write_error():
                self._evidence.write_clips(self._time_s if self._state == "counting" else math.inf)
        state = "disk_full" if self._state == "counting" and not self._can_write_media else self._state
        with self._tolerate_write_error():
            if now_s >= self._next_status_s or state != self._written_state:
                self._write_status(state)
            if self._result and self._are_totals_changed and now_s >= self._next_totals_s:
                text = json.dumps(self._result.figures, indent=1) + "\n"
                write_atomically(self._path / TOTALS_FILE, text)
                self._are_totals_changed, self._next_totals_s = False, now_s + len(text) / TOTALS_BYTES_PER_S
            if now_s >= self._next_hourly_s:
                self._next_hourly_s = now_s + self._write_hourly_tables() / HOURLY_BYTES_PER_S

    def write_result(self, result: CountResult) -> None:
        """Do nothing: `_write_final_state` runs on exit, also after an error."""

    def _write_final_state(self) -> None:
        self._update_coverage(is_final=True)
        self._state, self._are_totals_changed = "stopped", True
        self._next_sync_s = self._next_totals_s = self._next_hourly_s = -math.inf
        self.sync_outputs()
        for csv_log in self._history.logs.values():
            if csv_log.pending_rows:
                log.error(
                    "These rows could not be appended to %s:\n%s", csv_log.path, "".join(csv_log.pending_rows)
                )

    def _write_status(self, state: State) -> None:
        crossings = self._history.totals.crossings
        figures = summarise_crossings(crossings[name] for name in self._regions.lines) | {
            "updated_utc": format_utc(time.time()),
            "last_frame_utc": format_utc(self._last_frame_utc_s) if self._last_frame_utc_s else None,
            "occupancy": self._result.clips[0].occupancy
            if self._result and self._state == "counting"
            else None,
            "dropped_frames": self._stream.dropped_frame_count if self._stream else 0,
            "unsaved_rows": sum(len(csv_log.pending_rows) for csv_log in self._history.logs.values()),
        }
        write_status(self._path, state, figures)
        self._written_state, self._next_status_s = state, monotonic() + STATUS_INTERVAL_S

    def _write_hourly_tables(self) -> int:
        """Return their total size."""
        tables = self._history.format_hourly_tables()
        for name, text in tables.items():
            write_atomically(self._path / name, text)
        return sum(map(len, tables.values()))

    def _flush_logs(self) -> None:
        with self._tolerate_write_error():
            for csv_log in self._history.logs.values():
                csv_log.flush_rows()

    def _update_coverage(self, is_final: bool = False) -> None:
        history, start_s = self._history, self._coverage_start_s
        if (duration_s := self._time_s - self._covered_until_s) > 0:
            history.add_coverage(history.session_number, self._to_utc(self._covered_until_s), duration_s)
            self._covered_until_s = self._time_s
        if self._time_s - start_s > (0 if is_final else COVERAGE_INTERVAL_S):
            row = {"time_s": round(start_s, 3), "duration_s": round(self._time_s - start_s, 3)}
            history.logs["coverage"].add_row(row | self._get_time_columns(start_s))
            self._coverage_start_s, self._are_totals_changed = self._time_s, True

    def _to_utc(self, time_s: float) -> float:
        assert self._stream
        return time_s + self._stream.utc_offset_s

    def _get_time_columns(self, time_s: float) -> Row:
        return {"session": self._history.session_number, "time_utc": format_utc(self._to_utc(time_s))}

    @contextmanager
    def _tolerate_write_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if monotonic() >= self._media_retry_s:
                log.warning(
                    "Cannot write to %s: %s. Counting continues, and rows wait in memory.", self._path, error
                )
                self._media_retry_s = monotonic() + MEDIA_RETRY_S

    def register_file(self, clip: CountingClip, name: str) -> Path:
        return self._path / name

    def _write_file(self, path: Path, content: bytes | str) -> None:
        with self._tolerate_write_error():
            write_atomically(path, content)

    @contextmanager
    def open_tracks(self, path: Path) -> Iterator[Callable[[str], object]]:
        """Rows are written only when they are synchronised, so that a crash leaves no incomplete row."""
        pending_rows, synced_s = list[str](), monotonic()

        def sync_rows() -> None:
            if self._can_write_media:
                with self._tolerate_write_error():
                    _rotate_file(path, MAX_TRACKS_BYTES)
                    append_durably(path, "".join(pending_rows))
            pending_rows.clear()

        def append_rows(text: str) -> None:
            nonlocal synced_s
            pending_rows.append(text)
            if monotonic() - synced_s >= SYNC_INTERVAL_S:
                sync_rows()
                synced_s = monotonic()

        with self._tolerate_write_error():
            _rotate_file(path)  # each session numbers its frames from 1
        sync_rows()
        try:
            yield append_rows
        finally:
            sync_rows()

    @contextmanager
    def _open_video(self, path: Path, size: tuple[int, int], fps: float) -> Iterator[FrameWriter]:
        segment, first_index, synced_s = ExitStack(), 0, monotonic()
        write_segment: FrameWriter | None = None

        def write_frame(rgb: ImageArray, index: int | None = None) -> None:
            nonlocal write_segment, first_index, synced_s
            if not self._can_write_media:
                return
            with self._tolerate_write_error():
                write_current, write_segment = write_segment, None  # an error ends the segment
                if write_current is None or path.stat().st_size >= MAX_VIDEO_BYTES:
                    with suppress(OSError):
                        segment.close()
                    _rotate_file(path)
                    write_current = segment.enter_context(open_fragmented_video_writer(path, *size, fps))
                    first_index = index or 0
                write_current(rgb, None if index is None else index - first_index)
                if monotonic() - synced_s >= SYNC_INTERVAL_S:
                    flush_file(path)
                    synced_s = monotonic()
                write_segment = write_current

        try:
            yield write_frame
        finally:
            with self._tolerate_write_error():
                segment.close()


def _rotate_file(path: Path, min_size_bytes: int = 1) -> None:
    if path.exists() and path.stat().st_size >= min_size_bytes:
        path.replace(path.with_stem(f"{path.stem}-previous"))
