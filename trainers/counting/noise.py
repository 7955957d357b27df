"""A detector noise model applied to ground-truth boxes, for testing trackers and rules without images."""

from collections.abc import Iterable, Iterator

import numpy as np

from synth.randomness import RandomStreams
from trainers.counting.structures import UNTRACKED, Observation, TrackedFrame

JITTER_STD = 0.03  # of each box edge, as a fraction of the box's width or height
BASE_MISS_RATE, OCCLUSION_MISS_RATE = 0.02, 0.5
MEAN_BURST_FRAMES = 5
FALSE_POSITIVE_INTERVAL_S = 2
FALSE_POSITIVE_DURATION_S = (0.07, 0.33)
SCORE = 0.9  # for true and false positives, so that no threshold separates them
MAX_GAP_FRAMES = 10_000  # longer runs of empty frames are shortened to this


def noisy_detections(
    truth: Iterable[TrackedFrame], fps: float, size: tuple[int, int], random_streams: RandomStreams
) -> Iterator[TrackedFrame]:
    """Yield untracked, noisy boxes for each frame up to the last of `truth`. `size` is (width, height).

    An animal is missed in 0.02 + 0.5 x (1 - visibility) of its frames, in bursts that average 5 frames.
    """
    miss_rng, jitter_rng, false_positive_rng = (
        random_streams.create_rng(f"detector {name}") for name in ("misses", "jitter", "false boxes")
    )
    is_missed: dict[int, bool] = {}
    false_positives: list[tuple[float, Observation]] = []  # end time and box
    template = None  # a ground-truth box, whose size false positives copy
    for frame in _fill_empty_frames(truth, fps):
        is_missed = {
            box.track_id: uniform < _compute_miss_probability(box.visibility, is_missed.get(box.track_id))
            for box, uniform in zip(frame.observations, miss_rng.random(len(frame.observations)), strict=True)
        }
        false_positives = [(end_s, box) for end_s, box in false_positives if end_s > frame.time_s]
        if is_missed:
            template = frame.observations[int(false_positive_rng.integers(len(is_missed)))]
        if template and false_positive_rng.random() < 1 / (FALSE_POSITIVE_INTERVAL_S * fps):
            left, top = false_positive_rng.random(2) * np.subtract(size, (template.width, template.height))
            end_s = frame.time_s + false_positive_rng.uniform(*FALSE_POSITIVE_DURATION_S)
            false_positives.append((end_s, template._replace(left=left, top=top)))
        detected = [box for box in frame.observations if not is_missed[box.track_id]]
        detected += [box for _, box in false_positives]
        xywh = np.array([box[1:5] for box in detected]).reshape(-1, 4)
        jitter = jitter_rng.normal(0, JITTER_STD, xywh.shape) * np.tile(xywh[:, 2:], 2)
        jitter[:, 2:] -= jitter[:, :2]
        observations = [Observation(UNTRACKED, x, y, w, h, SCORE) for x, y, w, h in (xywh + jitter).tolist()]
        yield frame._replace(observations=observations)


def _compute_miss_probability(visibility: float, was_missed: bool | None) -> float:
    """Return the transition probability of a two-state Markov chain with the target stationary miss rate."""
    miss_rate = BASE_MISS_RATE + OCCLUSION_MISS_RATE * (1 - min(visibility, 1))
    if was_missed is None:
        return miss_rate
    return 1 - 1 / MEAN_BURST_FRAMES if was_missed else miss_rate / (1 - miss_rate) / MEAN_BURST_FRAMES


def _fill_empty_frames(frames: Iterable[TrackedFrame], fps: float) -> Iterator[TrackedFrame]:
    previous_number = 0
    for frame in frames:
        for number in range(max(previous_number + 1, frame.number - MAX_GAP_FRAMES), frame.number):
            yield TrackedFrame(number, (number - 1) / fps, [])
        yield frame
        previous_number = frame.number
