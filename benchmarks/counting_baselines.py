"""Baseline counters: supervision's LineZone and Ultralytics' ObjectCounter."""

from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from synth.datasets.video_reader import open_video
from trainers.counting.structures import UNTRACKED, CountingLine, CrossingEvent, Direction, TrackedFrame


def count_with_line_zone(
    frames: Iterable[TrackedFrame], line: CountingLine, min_crossing_frames: int = 0
) -> list[CrossingEvent]:
    """Count at LineZone's defaults or, if `min_crossing_frames` > 0, by each box's bottom centre."""
    import supervision as sv

    options: dict[str, Any] = {
        "triggering_anchors": [sv.Position.BOTTOM_CENTER],
        "minimum_crossing_threshold": min_crossing_frames,
    }
    in_is_left = line.tangent[1] * line.normal[0] > line.tangent[0] * line.normal[1]  # LineZone's convention
    start, end = (line.start, line.end) if in_is_left else (line.end, line.start)
    zone = sv.LineZone(sv.Point(*start), sv.Point(*end), **(options if min_crossing_frames else {}))
    directions: tuple[Direction, Direction] = "in", "out"
    events = []
    for frame in frames:
        rows = np.array([observation[:5] for observation in frame.observations]).reshape(-1, 5)
        ids, corners = rows[:, 0].astype(int), np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:]])
        for direction, crossed in zip(
            directions, zone.trigger(sv.Detections(corners, tracker_id=ids)), strict=True
        ):
            events += [CrossingEvent(frame.time_s, frame.number, direction, track) for track in ids[crossed]]
    return events


def count_with_object_counter(
    weights: Path, video: Path, line: CountingLine, input_px: int, detect_fps: float
) -> list[CrossingEvent]:
    """Count on the CPU at ObjectCounter's defaults, in the frames that `synth count` gives its detector."""
    import_module("trainers.adapters.yolo")  # must come first: it disables Ultralytics' network access
    from ultralytics.solutions.object_counter import ObjectCounter

    endpoints = [(round(x), round(y)) for x, y in (line.start, line.end)]
    counter: Any = ObjectCounter(
        model=str(weights), region=endpoints, imgsz=input_px, device="cpu", verbose=False
    )
    events: list[CrossingEvent] = []
    totals: dict[Direction, int] = {"in": 0, "out": 0}
    with open_video(video) as frames:
        for frame in islice(frames, 0, None, max(1, round(frames.fps / detect_fps))):
            result = counter(frame.to_bgr())
            for direction, previous_count in totals.items():
                totals[direction] = getattr(result, f"{direction}_count")
                event = CrossingEvent(frame.time_s, frame.index + 1, direction, UNTRACKED)
                events += [event] * (totals[direction] - previous_count)
    return events
