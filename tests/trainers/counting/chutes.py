"""Simulated detections of long animals that walk rightward in single file under a shaking camera."""

from dataclasses import dataclass

import numpy as np

from trainers.counting.counters import DefaultRules, create_counter
from trainers.counting.structures import CountingLine, TrackedFrame
from trainers.counting.tracking import AnimalTracker
from trainers.inference.detections import Detections

WIDTH, HEIGHT, FPS = 640, 360, 15
BURST_FRAMES = 4


@dataclass(frozen=True)
class DetectorFaults:
    """Rates are fractions of the frames, in bursts."""

    jitter: float = 0.02  # of each edge, as a fraction of the box
    miss_rate: float = 0
    filling_miss_rate: float = 0  # while the animal spans the image
    part_rate: float = 0  # of a second box, around the head and neck
    headless_rate: float = 0  # of a box without the head and neck
    merge_rate: float = 0  # of one box around two animals that touch


def simulate_chute(seed, duration_s=12):
    """Return the unclipped tail and head positions, (frames, animals, 2), and the line's position."""
    rng, frame_count = np.random.default_rng(seed), duration_s * FPS
    times_s = np.arange(frame_count) / FPS
    lengths = rng.uniform(0.8, 1.9) * rng.uniform(0.9, 1.1, 30) * WIDTH
    gaps = np.maximum(rng.uniform(-0.3, 0.7, 30), rng.uniform(-0.08, 0.05, 30)) * WIDTH
    heads = WIDTH * rng.uniform(2, 4) - np.cumsum(lengths + gaps)
    pace = np.interp(times_s, np.arange(duration_s + 1), rng.uniform(-0.3, 1.6, duration_s + 1).clip(0, 1.2))
    travel = np.cumsum(pace) * rng.uniform(0.5, 1.4) * WIDTH / FPS
    phases = 2 * np.pi * (np.outer(times_s, rng.uniform(0.3, 2.5, 3)) + rng.random(3))
    travel += np.sin(phases).sum(axis=1) * rng.uniform(0, 0.025) * WIDTH
    return np.stack([heads - lengths, heads], 1) + travel[:, None, None], rng.uniform(0.35, 0.65) * WIDTH


def iter_detections(spans, faults, rng):
    """Yield the boxes, clipped to the image, and their scores."""
    burst_draws = rng.random((len(spans) // BURST_FRAMES + 1, spans.shape[1], 4))
    for index, frame_spans in enumerate(spans):
        rows, previous_tail = [], np.inf
        for (tail, head), (miss, part, merge, headless) in zip(
            frame_spans, burst_draws[index // BURST_FRAMES], strict=True
        ):
            miss_rate = faults.filling_miss_rate if tail <= 0 and head >= WIDTH else faults.miss_rate
            if min(head, WIDTH - tail) < 30 or miss < miss_rate:
                continue
            if previous_tail - head < 0.05 * WIDTH and merge < faults.merge_rate:
                rows[-1][0] = tail
                continue
            if part < faults.part_rate and head - 0.35 * (head - tail) < WIDTH - 30:
                rows.append([head - 0.35 * (head - tail), 110, head, 290, rng.uniform(0.3, 0.9)])
            is_headless = headless < faults.headless_rate and head - 0.3 * (head - tail) > 30
            rows.append([tail, 60, head - 0.3 * (head - tail) * is_headless, HEIGHT, 0.8])
            previous_tail = tail
        array = np.reshape(rows, (-1, 5))
        boxes = array[:, :4].clip(0, (WIDTH, HEIGHT) * 2)
        boxes += rng.normal(0, faults.jitter, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        yield boxes.clip(0, (WIDTH, HEIGHT) * 2), array[:, 4]


def count_chute(spans, line_x, faults, seed=0, is_mirrored=False):
    """Return the events. IN is the direction of travel."""
    line_x = WIDTH - line_x if is_mirrored else line_x
    line = CountingLine.from_endpoints((line_x, 0, line_x, HEIGHT), flip=is_mirrored)
    counter, tracker = create_counter(DefaultRules(), line, FPS, (WIDTH, HEIGHT)), AnimalTracker(FPS)
    events = []
    for index, (boxes, scores) in enumerate(iter_detections(spans, faults, np.random.default_rng(seed))):
        if is_mirrored:
            boxes[:, [0, 2]] = WIDTH - boxes[:, [2, 0]]
        detections = Detections.from_arrays(boxes, scores, np.zeros(len(scores)))
        events += counter.process_frame(
            TrackedFrame(index + 1, index / FPS, tracker.update_tracks(detections))
        )
    return sorted(events + counter.flush_events())


def compute_count_range(spans, line_x):
    """Return the fewest and most crossings. One whose middle starts or ends near the line is ambiguous."""
    first, last = spans[[0, -1]].mean(axis=2) - line_x
    margin = np.diff(spans[0])[:, 0] / 2 - 0.15 * WIDTH
    return ((first < -margin) & (last > margin)).sum(), ((first < margin) & (last > -margin)).sum()
