"""Applies the counting rules to the tracks of one clip, and records its crossings and visits."""

import logging
import math
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from synth.datasets.video_stream import StreamGap
from synth.importing.mot_rows import SEQUENCE_INFO_FILE
from synth.progress import ProgressReporter
from trainers.counting.counters import CountingRules, PaperRules, create_counter
from trainers.counting.drawing import label_lines
from trainers.counting.metrics import CountGroundTruth, score_counts, score_tracks
from trainers.counting.mot_files import format_mot_rows, open_mot_file
from trainers.counting.results import ClipCount, CountResult, CountWriter
from trainers.counting.sources import TRACKS_FILE, CountingClip
from trainers.counting.structures import CrossingEvent, ImageSize, TrackedFrame
from trainers.counting.totals import summarise_crossings
from trainers.counting.zones import ZoneMonitor

log = logging.getLogger(__name__)

MAX_STREAM_HISTORY = 1000  # the events and gaps of a stream that are kept in memory and in events.json
ZONE_UPDATE_INTERVAL_S = 0.2


@dataclass(frozen=True)
class CountingJob:
    """The options and outputs that all clips of one command share."""

    rules: CountingRules
    ablations: dict[str, PaperRules]
    fps: float | None
    class_names: Sequence[str]  # by class index
    writer: CountWriter
    result: CountResult
    stop_requested: threading.Event


class ClipCounter:
    def __init__(
        self,
        job: CountingJob,
        clip: CountingClip,
        fps: float,
        stride: int,
        image_size: ImageSize,
        is_live: bool = False,
    ) -> None:
        self._job, self._clip, self._stride, self._image_size = job, clip, stride, image_size
        self._tracks_path = Path(str(clip.source))  # `save_tracks` replaces it
        self._is_live, self._line_labels = is_live, label_lines(clip.regions)
        partial_reason = "Running" if is_live else ""
        self.result = ClipCount(clip.name, str(clip.source), clip.regions, fps, partial=partial_reason)
        self.result.ablations = {name: [] for name in job.ablations}
        job.result.clips.append(self.result)
        self._zones, self._zones_updated_s = ZoneMonitor(clip.regions.zones), -math.inf
        self._on_screen_count = 0
        self._create_counters()

    def _create_counters(self) -> None:
        regions = self._clip.regions
        arguments = list(regions.lines.values()), self.result.fps / self._stride, self._image_size
        on_segment = self._zones.add_segment if regions.zones else None
        self._counter = create_counter(self._job.rules, *arguments, on_segment)
        self._ablation_counters = {
            name: create_counter(rules, *arguments) for name, rules in self._job.ablations.items()
        }

    def _end_trajectories(self) -> None:
        """Record the pending crossings and visits, and discard all state so that no later track is linked."""
        self._record_events(self._counter.flush_events())
        self._record_zones(math.inf)
        self.result.filtered += self._counter.filtered_count
        self._create_counters()

    def format_captions(self) -> list[str]:
        """Return the current totals, for the annotated video. Filtered is the number of rejected tracks."""
        filtered_count = self.result.filtered + self._counter.filtered_count
        return [*self._format_totals(), f"Filtered: {filtered_count}", f"On Screen: {self._on_screen_count}"]

    def _format_totals(self) -> list[str]:
        texts = []
        for name, label in self._line_labels.items():
            totals = summarise_crossings([self.result.totals.crossings[name]])
            texts.append(f"{label}: " * bool(label) + "IN {in}, OUT {out}".format_map(totals))
        return texts + [f"{name}: {occupancy}" for name, occupancy in self.result.occupancy.items()]

    def save_tracks[Item](self, frames: Iterable[Item], image_size: tuple[int, int]) -> Generator[Item]:
        """Yield `frames`, and write each TrackedFrame among them to the clip's MOT file."""
        writer = self._job.writer
        info_path = writer.register_file(self._clip, SEQUENCE_INFO_FILE)
        writer.save_sequence_info(info_path, self.result.fps, image_size)
        self._tracks_path = writer.register_file(self._clip, TRACKS_FILE)
        with writer.open_tracks(self._tracks_path) as append_rows:
            for frame in frames:
                append_rows(format_mot_rows(frame) if isinstance(frame, TrackedFrame) else "")
                yield frame
        if not self._is_live:
            writer.save_sequence_info(info_path, self.result.fps, image_size, self.result.frames)

    def count_frames(self, frames: Generator[TrackedFrame | StreamGap], frame_count: int = 0) -> None:
        result = self.result
        with ProgressReporter(result.name, "frames", frame_count or None) as progress, closing(frames):
            for frame in frames:
                if isinstance(frame, StreamGap):
                    self._record_gap(frame)
                    continue
                result.frames, result.duration_s = frame.number, frame.time_s
                if events := self._counter.process_frame(frame):
                    self._record_events(events)
                    progress.status_text = ", ".join(self._format_totals()[:3])
                if frame.time_s >= self._zones_updated_s + ZONE_UPDATE_INTERVAL_S:
                    self._zones_updated_s = frame.time_s
                    self._record_zones(frame.time_s)
                progress.advance()
                self._on_screen_count = len(frame.observations)
                for name, ablation_counter in self._ablation_counters.items():
                    result.ablations[name] += ablation_counter.process_frame(frame)
                if self._job.stop_requested.is_set():
                    break
        self._end_trajectories()
        if not self._is_live:  # the writer of a stream excludes its gaps
            result.totals.observed_s[result.regions.names] = result.duration_s
        result.events.sort()
        result.event_rows.sort(key=itemgetter("time_s", "frame", "direction", "track_id"))
        if result.filtered and result.regions.lines and not result.events:
            message = "No crossings in %s. %d tracks were rejected as too short or below `confidence`."
            log.warning(message, result.name, result.filtered)

    def _record_events(self, events: list[CrossingEvent]) -> None:
        result, line_names = self.result, list(self._line_labels)
        rows = [
            {
                "time_s": round(event.time_s, 4),
                "frame": event.frame,
                "direction": event.direction,
                "track_id": event.track_id,
                "clip": result.name,
                "line": line_names[event.line_index],
                "class_name": self._job.class_names[event.class_index],
                "doubt": event.doubt,
            }
            for event in events
        ]
        self._job.writer.record_rows(result, "events", rows)
        result.events += events
        result.event_rows += rows
        if self._is_live and not self._clip.truth_table:
            del result.events[:-MAX_STREAM_HISTORY], result.event_rows[:-MAX_STREAM_HISTORY]

    def _record_zones(self, time_s: float) -> None:
        result, writer = self.result, self._job.writer
        result.occupancy = self._zones.get_occupancy()
        if visits := self._zones.pop_visits():
            rows = [
                {
                    "time_s": round(visit.start_s, 4),
                    "frame": visit.frame,
                    "dwell_s": round(visit.end_s - visit.start_s, 3),
                    "track_id": visit.track_id,
                    "clip": result.name,
                    "zone": visit.zone,
                    "class_name": self._job.class_names[visit.class_index],
                    "entry_seen": int(visit.is_entry_seen),
                    "exit_seen": int(visit.is_exit_seen),
                }
                for visit in visits
            ]
            writer.record_rows(result, "visits", rows)
        if intervals := self._zones.pop_intervals(time_s):
            rows = [
                {
                    "time_s": round(start_s, 4),
                    "duration_s": round(end_s - start_s, 4),
                    "occupancy": occupancy,
                    "clip": result.name,
                    "zone": zone_name,
                }
                for zone_name, start_s, end_s, occupancy in intervals
            ]
            writer.record_rows(result, "occupancy", rows)

    def _record_gap(self, gap: StreamGap) -> None:
        result = self.result
        if gap.duration_s is None:
            result.gaps = [*result.gaps, gap][-MAX_STREAM_HISTORY:]
            result.gap_count += 1
            self._end_trajectories()
        else:
            result.gaps[-1], result.gap_duration_s = gap, round(result.gap_duration_s + gap.duration_s, 3)
        self._job.writer.record_gap(gap)

    def score_clip(self, tolerance_s: float) -> None:
        result, truth_tracks_path = self.result, self._clip.ground_truth_tracks
        truth = self._clip.get_ground_truth(result.fps)
        if truth and (events := truth.events) is not None:
            events_in_range = [event for event in events if event.time_s <= result.duration_s + tolerance_s]
            if result.partial:
                truth = CountGroundTruth.from_events(events_in_range)
            elif late_count := len(events) - len(events_in_range):
                message = "%d ground-truth crossings are later than the end of %s at %.1f s."
                log.warning(message, late_count, result.name, result.duration_s)
        elif result.partial:
            log.warning("%s is not scored: its ground-truth totals cover the whole clip.", result.name)
            return
        if truth:
            result.truth, result.score = truth, score_counts([(result.events, truth)], tolerance_s)
        if truth_tracks_path and truth_tracks_path.is_file() and not result.partial:
            with open_mot_file(self._tracks_path) as predicted, open_mot_file(truth_tracks_path) as expected:
                frames = predicted.iter_frames(result.fps), expected.iter_frames(result.fps)
                result.tracking = score_tracks(*frames, self._stride)
