"""Short clips of a stream's doubtful crossings, cut from a ring buffer and kept within a disk budget."""

import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.datasets.video_writer import open_video_writer
from trainers.counting.drawing import TrackRenderer, draw_captions
from trainers.counting.regions import Regions
from trainers.counting.structures import TrackedFrame
from trainers.counting.totals import Row
from trainers.tiling import ImageArray

EVIDENCE_DIRECTORY = "evidence"
CLIP_NAME = re.compile(r"(\d+)-(\d+)-\d{8}T\d{6}Z\.mp4")  # session, clip number and time
MARGIN_S = 3  # before and after the crossing
MAX_SHARED_OFFSET_S = 2  # a crossing this close to a clip's centre shares it, which bounds the encoding time
MAX_SIDE_PX, JPEG_QUALITY = 640, 80
BUFFER_S, MIN_FRAME_INTERVAL_S = 30, 0.095


@dataclass
class _EvidenceClip:
    name: str
    centre_s: float
    events: list[Row] = field(default_factory=list)


class EvidenceRecorder:
    def __init__(
        self, output_directory: Path, budget_bytes: float, regions: Regions, size: tuple[int, int], fps: float
    ) -> None:
        self._directory, self._budget_bytes = output_directory / EVIDENCE_DIRECTORY, budget_bytes
        self._regions, self._size, self._fps = regions, size, fps
        self._clip_size = TrackRenderer(regions, size, MAX_SIDE_PX).size
        self._frames = deque[tuple[TrackedFrame, NDArray[np.uint8]]](
            maxlen=round(BUFFER_S / MIN_FRAME_INTERVAL_S)
        )
        self._recent_clips, self._pending_clips = deque[_EvidenceClip](maxlen=BUFFER_S), list[_EvidenceClip]()
        self._clip_count = 0
        # Ordered by number instead of by time, because the clock can be set back.
        matches = filter(None, (CLIP_NAME.fullmatch(path.name) for path in self._directory.glob("*.mp4")))
        names = (match[0] for match in sorted(matches, key=lambda match: (int(match[1]), int(match[2]))))
        self._files = deque((name, (self._directory / name).stat().st_size) for name in names)
        self._used_bytes = sum(size_bytes for _, size_bytes in self._files)

    def add_frame(self, rgb: ImageArray, tracks: TrackedFrame) -> None:
        if not self._frames or tracks.time_s - self._frames[-1][0].time_s >= MIN_FRAME_INTERVAL_S:
            image = cv2.cvtColor(cv2.resize(rgb, self._clip_size), cv2.COLOR_RGB2BGR)
            self._frames.append(
                (tracks, cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1])
            )

    def request_clip(self, event: Row) -> str:
        """Schedule a clip of a row of events.csv, and return its path relative to the output directory."""
        centre_s = event["time_s"]
        if centre_s < self._frames[0][0].time_s:  # the animal stood on the line, so show it leaving
            centre_s = self._frames[-1][0].time_s - MARGIN_S
        is_near = (
            clip for clip in self._recent_clips if abs(clip.centre_s - centre_s) <= MAX_SHARED_OFFSET_S
        )
        if (clip := next(is_near, None)) is None:
            self._clip_count += 1
            time_text = re.sub("[-:]", "", event["time_utc"][:19])
            clip = _EvidenceClip(f"{event['session']:04d}-{self._clip_count:06d}-{time_text}Z.mp4", centre_s)
            self._recent_clips.append(clip)
            self._pending_clips.append(clip)
        clip.events.append(event)
        return f"{EVIDENCE_DIRECTORY}/{clip.name}"

    def write_clips(self, time_s: float) -> None:
        """Write the scheduled clips that end before `time_s`, and delete the oldest ones over the budget."""
        for clip in [clip for clip in self._pending_clips if clip.centre_s + MARGIN_S <= time_s]:
            self._pending_clips.remove(clip)
            if frames := [
                frame for frame in self._frames if abs(frame[0].time_s - clip.centre_s) <= MARGIN_S
            ]:
                self._encode_clip(clip, frames)
                self._files.append((clip.name, (self._directory / clip.name).stat().st_size))
                self._used_bytes += self._files[-1][1]
        while self._used_bytes > self._budget_bytes:
            name, size_bytes = self._files.popleft()
            self._used_bytes -= size_bytes
            (self._directory / name).unlink(missing_ok=True)

    def _encode_clip(self, clip: _EvidenceClip, frames: list[tuple[TrackedFrame, NDArray[np.uint8]]]) -> None:
        renderer = TrackRenderer(self._regions, self._size, MAX_SIDE_PX)
        captions = ["{track_id}: {direction}, {doubt}".format_map(event) for event in clip.events]
        track_ids = {event["track_id"] for event in clip.events}
        path = self._directory / clip.name
        with open_video_writer(path, *renderer.size, self._fps, is_draft=True) as write_frame:
            for tracks, jpeg in frames:
                canvas = renderer.draw_tracks(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), tracks, track_ids)
                write_frame(draw_captions(canvas, captions), tracks.number - frames[0][0].number)
