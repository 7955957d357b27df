"""Behaviours on video: smoothing along tracks, and time budgets of the herd and of each track."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainers.inference.detections import IndexArray

SMOOTHING_S = 1.0  # the time constant of a vote's decay
MAX_TIME_BINS = 120  # even, so that bins merge in pairs


class BehaviourTrack:
    """One animal's smoothed behaviour, which is an exponentially weighted vote of its detections so far."""

    def __init__(self, track_id: int, behaviours: Sequence[str]) -> None:
        self.track_id, self._behaviours = track_id, behaviours
        self._votes, self._durations_s = np.zeros((2, len(behaviours)))
        self._start_s, self._last_s, self._end_s = math.inf, -math.inf, -math.inf

    def add_detection(self, class_index: int, score: float, time_s: float, duration_s: float) -> int:
        """Return the smoothed class index, and add `duration_s` to its total."""
        self._votes *= math.exp(min(self._last_s - time_s, 0) / SMOOTHING_S)
        self._votes[class_index] += score
        smoothed_index = int(self._votes.argmax())
        self._durations_s[smoothed_index] += duration_s
        self._start_s, self._last_s, self._end_s = min(self._start_s, time_s), time_s, time_s + duration_s
        return smoothed_index

    def compute_rows(self) -> list[list[Any]]:
        """Return the track id, start, end, name, seconds and fraction of each behaviour that occurred."""
        track = self.track_id, round(self._start_s, 3), round(self._end_s, 3)
        durations_s = self._durations_s.tolist()
        return [
            [*track, name, round(seconds, 3), round(seconds / sum(durations_s), 4)]
            for name, seconds in zip(self._behaviours, durations_s, strict=True)
            if seconds
        ]


class TimeBudget:
    """The time that the animals in one video spend on each behaviour."""

    def __init__(self, behaviours: Sequence[str]) -> None:
        self._behaviours, self._elapsed_s, self._bin_s = behaviours, 0.0, 1
        # For each time bin: animal-seconds per behaviour, followed by the observed time.
        self._bins = np.zeros((MAX_TIME_BINS, len(behaviours) + 1))

    def add_frame(self, classes: IndexArray, duration_s: float) -> None:
        while self._elapsed_s + duration_s >= MAX_TIME_BINS * self._bin_s:
            merged = self._bins[::2] + self._bins[1::2]
            self._bins, self._bin_s = np.vstack([merged, np.zeros_like(merged)]), 2 * self._bin_s
        counts = np.append(np.bincount(classes, minlength=len(self._behaviours)), 1)
        self._bins[int(self._elapsed_s / self._bin_s)] += counts * duration_s
        self._elapsed_s += duration_s

    def compute_rows(self) -> list[list[Any]]:
        """Return each behaviour's name, animal-seconds, fraction of animal time, and mean animal count."""
        *durations, observed_s = self._bins.sum(axis=0).tolist()
        total_s = sum(durations) or 1
        return [
            [name, round(seconds, 3), round(seconds / total_s, 4), round(seconds / observed_s, 3)]
            for name, seconds in zip(self._behaviours, durations, strict=True)
        ]

    def save_plot(self, path: Path) -> None:
        """Plot each behaviour's fraction of the total, and its animal count over time."""
        from matplotlib import colormaps
        from matplotlib.figure import Figure

        bins = self._bins[: math.ceil(self._elapsed_s / self._bin_s)]
        bins = bins[np.maximum.accumulate(np.arange(len(bins)) * (bins[:, -1] > 0))]  # a frame can span bins
        mean_counts = bins[:, :-1] / bins[:, -1:]
        unit, unit_s = ("Minutes", 60) if self._elapsed_s > 600 else ("Seconds", 1)
        edges = np.minimum(np.arange(len(bins) + 1) * self._bin_s, self._elapsed_s) / unit_s
        indices = np.arange(len(self._behaviours))
        colours = colormaps["tab10" if len(indices) <= 10 else "tab20"](indices % 20)

        figure = Figure(figsize=(10, 4), layout="constrained")
        bar_axes, time_axes = figure.subplots(1, 2, width_ratios=(1, 2))
        bars = bar_axes.barh(indices, [100 * row[2] for row in self.compute_rows()], color=colours)
        bar_axes.bar_label(bars, fmt="%.0f%%", padding=2)
        bar_axes.set_yticks(indices, self._behaviours, parse_math=False)
        bar_axes.set(xlabel="Animal time (%)", xmargin=0.2, ylim=(len(indices) - 0.5, -0.5))
        time_axes.stackplot(edges, np.vstack([mean_counts, mean_counts[-1:]]).T, colors=colours, step="post")
        time_axes.set(xlabel=unit, ylabel="Animals", xmargin=0)
        figure.savefig(path, format="png", dpi=120)
