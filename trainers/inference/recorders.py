"""What `predict` does with the detections of one file: verdicts, behaviours, or only writing them."""

import logging
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainers.adapters.profiles import get_profile
from trainers.inference.behaviours import BehaviourTrack, TimeBudget
from trainers.inference.detections import Detections
from trainers.inference.track_verdicts import MIN_TRACKING_FPS, CarcassTrack
from trainers.inference.tracking import TrackStates
from trainers.inference.verdicts import CarcassInspector, has_verdicts, list_verdict_rows
from trainers.inference.writers import PredictionWriter, RecordFields
from trainers.runs import RunMetadata

log = logging.getLogger(__name__)


class FrameInfo(NamedTuple):
    """A still image has only a `width`."""

    width: int
    number: int | None = None  # the index in the video
    time_s: float | None = None
    duration_s: float = 0


class Recorder:
    """Processes the frames of one file in order. This base class leaves their detections unchanged."""

    min_score = 1.0  # it needs the detections that reach this score, whatever the requested confidence

    def add_frame(self, detections: Detections, frame: FrameInfo) -> tuple[Detections, RecordFields]:
        """Return the same detections, possibly reclassified, and the extra fields of their records."""
        return detections, {}

    def close(self) -> None:
        """Write the remaining results, after at least one frame."""


class VerdictRecorder(Recorder):
    """Writes a verdict for each carcass in each frame."""

    def __init__(self, writer: PredictionWriter, path: Path, metadata: RunMetadata) -> None:
        self._inspector = CarcassInspector(metadata)
        self._write_verdicts, self.min_score = partial(writer.write_verdicts, path), self._inspector.min_score

    def add_frame(self, detections: Detections, frame: FrameInfo) -> tuple[Detections, RecordFields]:
        inspection = self._inspector.inspect_detections(detections)
        self._write_verdicts(*list_verdict_rows(inspection, frame.number, frame.time_s))
        verdicts = [*inspection.verdicts, "fail"]  # NO_CARCASS indexes the last item
        return detections, {"verdict": [verdicts[index] for index in inspection.carcass_indices]}


class TrackVerdictRecorder(VerdictRecorder):
    """Writes a verdict for each track, when it ends."""

    def __init__(self, writer: PredictionWriter, path: Path, metadata: RunMetadata, fps: float) -> None:
        super().__init__(writer, path, metadata)
        self._steps = count()
        self._tracks: TrackStates[CarcassTrack] = TrackStates(
            fps, partial(CarcassTrack, fps=fps), lambda track: self._write_verdicts(track.compute_verdict())
        )

    def add_frame(self, detections: Detections, frame: FrameInfo) -> tuple[Detections, RecordFields]:
        inspection, step = self._inspector.inspect_detections(detections), next(self._steps)
        tracks = self._tracks.add_frame(inspection.carcasses)
        for track, row in zip(tracks, list_verdict_rows(inspection, frame.number, frame.time_s), strict=True):
            track.add_view(row, step, frame.width)
        track_ids = [*(track.track_id for track in tracks), None]  # NO_CARCASS indexes the last item
        return detections, {"track": [track_ids[index] for index in inspection.carcass_indices]}

    def close(self) -> None:
        self._write_verdicts()
        self._tracks.end_tracks()


class BehaviourRecorder(Recorder):
    """Smooths behaviours along tracks, and writes the time budgets."""

    def __init__(
        self, writer: PredictionWriter, path: Path, name: Path, metadata: RunMetadata, fps: float
    ) -> None:
        self._behaviours, self._budget = metadata.classes, TimeBudget(metadata.classes)
        self._write_budget = partial(writer.write_time_budget, path, name, self._budget)
        self._write_tracks = partial(writer.write_track_budgets, path)
        create_track = partial(BehaviourTrack, behaviours=metadata.classes)
        self._tracks: TrackStates[BehaviourTrack] = TrackStates(fps, create_track, self._write_tracks)

    def add_frame(self, detections: Detections, frame: FrameInfo) -> tuple[Detections, RecordFields]:
        tracks = self._tracks.add_frame(detections)
        smoothed = [
            track.add_detection(class_index, score, frame.time_s or 0.0, frame.duration_s)
            for track, class_index, score in zip(tracks, detections.classes, detections.scores, strict=True)
        ]
        classes = np.array(smoothed, np.intp)
        self._budget.add_frame(classes, frame.duration_s)
        return replace(detections, classes=classes), {
            "track": [track.track_id for track in tracks],
            "raw_class": [self._behaviours[index] for index in detections.classes],
        }

    def close(self) -> None:
        self._write_tracks()
        self._tracks.end_tracks()
        self._write_budget()


def create_recorder(
    writer: PredictionWriter, path: Path, name: Path, metadata: RunMetadata, fps: float | None = None
) -> Recorder:
    """Return the recorder of the file `path`, whose outputs are called `name`. An image has no `fps`."""
    if fps and get_profile(metadata.model).has_behaviour_classes:
        return BehaviourRecorder(writer, path, name, metadata, fps)
    if not has_verdicts(metadata):
        return Recorder()
    if fps and fps >= MIN_TRACKING_FPS:
        return TrackVerdictRecorder(writer, path, metadata, fps)
    if fps:
        message = "%s is read at %.3g fps, and tracking needs %d, so each frame gets its own verdicts."
        log.warning(message, path, fps, MIN_TRACKING_FPS)
    return VerdictRecorder(writer, path, metadata)
