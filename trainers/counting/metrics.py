"""Counting metrics (those of the goose-counting paper, and event precision and recall), HOTA and IDF1."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import motrics
import numpy as np

from trainers.counting.structures import UNTRACKED, CrossingEvent, Observation, TrackedFrame

TOLERANCE_S = 0.5  # the maximum time difference between a predicted crossing and its match


@dataclass(frozen=True)
class CountGroundTruth:
    """The ground truth of a clip: the total, and the net count and events if they are known."""

    total: int
    net: int | None = None  # IN - OUT
    events: Sequence[CrossingEvent] | None = None

    @classmethod
    def from_events(cls, events: Sequence[CrossingEvent]) -> Self:
        return cls(len(events), compute_net_count(events), events)


@dataclass(frozen=True)
class CountScore:
    """Metrics pooled over clips. A metric is None if the ground truth lacks the data for it."""

    true: int  # ground-truth crossings
    counted: int  # predicted crossings
    net_count_accuracy: float | None  # 1 - relative error of IN + OUT; the paper's name for it
    mae: float
    rmse: float
    net_mae: float | None  # of IN - OUT
    missed: int | None  # false negatives
    repeated: int | None  # false positives
    event_accuracy: float | None  # 1 - (false negatives + false positives) / ground-truth crossings
    precision: float | None
    recall: float | None


def compute_net_count(events: Iterable[CrossingEvent]) -> int:
    return sum(1 if event.direction == "in" else -1 for event in events)


def score_counts(
    clips: Sequence[tuple[Sequence[CrossingEvent], CountGroundTruth]], tolerance_s: float = TOLERANCE_S
) -> CountScore:
    """Score pairs of predicted events and ground truth, one pair per clip."""
    expected, counted = sum(truth.total for _, truth in clips), sum(len(events) for events, _ in clips)
    errors = [len(events) - truth.total for events, truth in clips]
    net_errors = [compute_net_count(events) - truth.net for events, truth in clips if truth.net is not None]
    has_times = all(truth.events is not None for _, truth in clips)
    matched = sum(_count_matches(events, truth.events or (), tolerance_s) for events, truth in clips)
    return CountScore(
        expected,
        counted,
        net_count_accuracy=1 - abs(counted - expected) / expected if expected else None,
        mae=fmean(map(abs, errors)),
        rmse=math.sqrt(fmean(error**2 for error in errors)),
        net_mae=fmean(map(abs, net_errors)) if len(net_errors) == len(clips) else None,
        missed=expected - matched if has_times else None,
        repeated=counted - matched if has_times else None,
        event_accuracy=1 - (expected + counted - 2 * matched) / expected if has_times and expected else None,
        precision=matched / counted if has_times and counted else None,
        recall=matched / expected if has_times and expected else None,
    )


def _count_matches(events: Sequence[CrossingEvent], truth: Sequence[CrossingEvent], max_gap_s: float) -> int:
    """Return the size of a maximum matching by direction and time. Greedy matching by time is optimal."""
    match_count = 0
    for direction in ("in", "out"):
        times = sorted(event.time_s for event in events if event.direction == direction)
        true_times = sorted(event.time_s for event in truth if event.direction == direction)
        while times and true_times:
            if round(abs(times[-1] - true_times[-1]), 6) <= max_gap_s:
                match_count += 1
                del times[-1], true_times[-1]
            else:
                (times if times[-1] > true_times[-1] else true_times).pop()
    return match_count


def score_tracks(
    tracks: Iterable[TrackedFrame], truth: Iterable[TrackedFrame], stride: int = 1
) -> dict[str, float]:
    """Return HOTA and IDF1 over one frame in `stride`. As in MOT17, ground truth with score 0 is ignored."""
    predicted = {frame.number: _to_rows(frame.observations) for frame in tracks}
    expected = {frame.number: _to_rows(box for box in frame.observations if box.score) for frame in truth}
    first_number = next(iter(predicted), 1)
    frame_ids = sorted(number for number in expected | predicted if (number - first_number) % stride == 0)

    def split_ids_and_boxes(by_frame: dict[int, np.ndarray]) -> tuple[list[list[int]], list[np.ndarray]]:
        frames = [by_frame.get(number, _to_rows(())) for number in frame_ids]
        return [rows[:, 0].astype(int).tolist() for rows in frames], [rows[:, 1:].copy() for rows in frames]

    arguments = *split_ids_and_boxes(expected), *split_ids_and_boxes(predicted)
    hota = motrics.compute_hota(*arguments, box_format="xywh").hota
    return {"hota": hota, "idf1": motrics.compute_identity(*arguments, box_format="xywh").idf1}


def _to_rows(observations: Iterable[Observation]) -> np.ndarray:
    """Return the tracked boxes as (N, 5): id, left, top, width, height."""
    return np.array([box[:5] for box in observations if box.track_id != UNTRACKED]).reshape(-1, 5)
