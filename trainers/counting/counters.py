"""The two sets of counting rules.

The default rules confirm a crossing when the whole box has passed the line, and time it by the anchor (the
bottom centre of the box). The goose-counting paper's rules intersect a smoothed anchor's path with the line.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from synth.errors import InputError
from synth.recipes.field_types import ConfigSection
from synth.recipes.loader import SettingOverrides, parse_overrides
from synth.recipes.schema_errors import suggest_choice, validate_document
from synth.recipes.yaml_parser import SourceLocation, YamlEntry
from trainers.counting.crossings import CrossingDetector, Passage
from trainers.counting.paper_tracking import PAPER_FPS
from trainers.counting.paths import PathBuilder
from trainers.counting.structures import (
    UNKNOWN_IMAGE_SIZE,
    UNTRACKED,
    CountingLine,
    CrossingEvent,
    Direction,
    ImageSize,
    PathSegment,
    TrackedFrame,
)

TRACK_EXPIRY_S = 60  # far longer than any tracker keeps a lost track


class DefaultRules(ConfigSection):
    survival_s: float = Field(default=0.3, ge=0, le=100)
    """The minimum duration of a trajectory. Shorter ones are false positives."""
    confidence: float = Field(default=0.4, ge=0, le=1)
    """The score that at least one box of a trajectory must reach."""


class PaperRules(ConfigSection):
    """Frame counts refer to 30 fps, and scale with the frame rate. 0 disables a rule."""

    anchor: Literal["bottom", "centre"] = "bottom"
    """The point of the box that must cross the line."""
    smoothing_frames: int = Field(default=5, ge=0, le=300)
    """The window of the anchor's moving average."""
    survival_frames: int = Field(default=15, ge=0, le=3000)
    """The number of frames in which a track must be observed before its crossings count."""
    cooldown_frames: int = Field(default=15, ge=0, le=3000)
    """The time after a counted crossing during which the track's crossings are ignored."""
    once_per_id: bool = True
    """Whether each track id is counted at most once."""
    confidence: float = Field(default=0.4, ge=0, le=1)
    """The minimum score of the box at the crossing."""


type CountingRules = DefaultRules | PaperRules
RULES: dict[str, type[CountingRules]] = {"default": DefaultRules, "paper": PaperRules}
# The paper (section 2.3) counts each id once, so the cooldown has an effect only in the last two rows.
ABLATIONS = {
    "Paper's rules": PaperRules(),
    "No survival gate": PaperRules(survival_frames=0),
    "No cooldown": PaperRules(cooldown_frames=0),
    "Box centre as anchor": PaperRules(anchor="centre"),
    "No smoothing": PaperRules(smoothing_frames=0),
    **{f"Survival of {frames} frames": PaperRules(survival_frames=frames) for frames in (5, 10, 20)},
    "Not once per id": PaperRules(once_per_id=False),
    "Not once per id, no cooldown": PaperRules(once_per_id=False, cooldown_frames=0),
}


def resolve_rules(name: str, overrides: SettingOverrides = ()) -> CountingRules:
    """Return the rules that `--rules` names, with the `--set` overrides applied."""
    if name not in RULES:
        raise InputError(f"--rules {name} is unknown. {suggest_choice(name, RULES)}")
    entries = {key: entry for layer in parse_overrides(overrides) for key, entry in layer.value.items()}
    return validate_document(YamlEntry(entries, SourceLocation("--set", Path())), RULES[name])


def create_counter(
    rules: CountingRules,
    lines: CountingLine | Sequence[CountingLine],
    fps: float,
    image_size: ImageSize = UNKNOWN_IMAGE_SIZE,
    on_segment: Callable[[PathSegment], object] | None = None,
) -> "DefaultCounter | PaperCounter":
    """Create a counter. It takes frames in order, possibly with gaps, and returns confirmed crossings.

    `on_segment` receives the paths that the default rules count. The paper's rules build no paths.
    """
    lines = [lines] if isinstance(lines, CountingLine) else lines
    if isinstance(rules, PaperRules):
        return PaperCounter(lines, fps, rules)
    return DefaultCounter(lines, fps, rules, image_size, on_segment)


class DefaultCounter:
    def __init__(
        self,
        lines: Sequence[CountingLine],
        fps: float,
        rules: DefaultRules,
        image_size: ImageSize,
        on_segment: Callable[[PathSegment], object] | None,
    ) -> None:
        self._paths = PathBuilder(fps, rules.survival_s, rules.confidence, image_size)
        self._on_segment = on_segment
        passages = [deque[Passage](maxlen=8) for _ in lines]
        self._detectors = defaultdict[int, list[CrossingDetector]](  # by path id
            lambda: [
                CrossingDetector(line, index, image_size, passages[index]) for index, line in enumerate(lines)
            ]
        )

    @property
    def filtered_count(self) -> int:
        return self._paths.filtered_count

    def process_frame(self, frame: TrackedFrame) -> list[CrossingEvent]:
        return self._detect_crossings(self._paths.process_frame(frame))

    def flush_events(self) -> list[CrossingEvent]:
        return self._detect_crossings(self._paths.flush_segments())

    def _detect_crossings(self, segments: Sequence[PathSegment]) -> list[CrossingEvent]:
        events = []
        for segment in segments:
            for detector in self._detectors[segment.path_id]:
                events += detector.process_segment(segment)
            if segment.has_ended:
                del self._detectors[segment.path_id]
            if self._on_segment:
                self._on_segment(segment)
        return events


@dataclass(slots=True)
class _PaperTrack:
    anchors: deque[tuple[float, float]]
    # By line index: the last anchor off the line, in line coordinates, and the time of the last count.
    last_off_line: dict[int, tuple[float, float]] = field(default_factory=dict)
    counted_times_s: dict[int, float] = field(default_factory=dict)
    time_s: float = 0  # of the last observation
    frame_count: int = 0


class PaperCounter:
    def __init__(self, lines: Sequence[CountingLine], fps: float, rules: PaperRules) -> None:
        self._lines, self._rules = lines, rules
        self._smoothing_frames = max(1, round(rules.smoothing_frames * fps / PAPER_FPS))
        self._survival_frames = max(1, round(rules.survival_frames * fps / PAPER_FPS))
        self._tracks: dict[int, _PaperTrack] = {}
        self._last_cleanup_s = 0.0
        self.filtered_count = 0  # includes each new track until it reaches `survival_frames`

    def process_frame(self, frame: TrackedFrame) -> list[CrossingEvent]:
        if frame.time_s > self._last_cleanup_s + TRACK_EXPIRY_S:
            cutoff_s, self._last_cleanup_s = self._last_cleanup_s, frame.time_s
            self._tracks = {key: track for key, track in self._tracks.items() if track.time_s >= cutoff_s}
        events = []
        for box in frame.observations:
            if box.track_id == UNTRACKED:
                continue
            if (track := self._tracks.get(box.track_id)) is None:
                track = self._tracks[box.track_id] = _PaperTrack(deque(maxlen=self._smoothing_frames))
            track.time_s, track.frame_count = frame.time_s, track.frame_count + 1
            self.filtered_count += (track.frame_count == 1) - (track.frame_count == self._survival_frames)
            track.anchors.append(box.bottom_centre if self._rules.anchor == "bottom" else box.centre)
            x, y = (sum(values) / len(values) for values in zip(*track.anchors, strict=True))
            for index, line in enumerate(self._lines):
                before, after = track.last_off_line.get(index), line.to_line_coordinates(x, y)
                if not after[0]:
                    continue
                track.last_off_line[index] = after
                if not before or before[0] * after[0] > 0:
                    continue
                is_inside = 0 <= line.intersect_step(before, after)[1] <= line.length
                if is_inside and self._passes_checks(track, index, box.score):
                    track.counted_times_s[index] = frame.time_s
                    direction: Direction = "in" if after[0] > 0 else "out"
                    event = frame.time_s, frame.number, direction, box.track_id, box.class_index, index
                    events.append(CrossingEvent(*event))
        return events

    def _passes_checks(self, track: _PaperTrack, line_index: int, score: float) -> bool:
        if self._rules.once_per_id and line_index in track.counted_times_s:
            return False
        elapsed_s = track.time_s - track.counted_times_s.get(line_index, -math.inf)
        frames_since_count = round(elapsed_s * PAPER_FPS, 3)
        is_confirmed = score >= self._rules.confidence and track.frame_count >= self._survival_frames
        return is_confirmed and frames_since_count >= self._rules.cooldown_frames

    def flush_events(self) -> list[CrossingEvent]:
        return []
