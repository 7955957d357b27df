import numpy as np
import pytest

from synth.randomness import RandomStreams
from trainers.counting.noise import noisy_detections
from trainers.counting.structures import Observation, TrackedFrame

FRAME_COUNT, FPS, VISIBILITIES = 9000, 30, (1.0, 0.6, 0.0) * 4
# Outside the frame, so that false positives can be distinguished from them.
ANIMALS = [
    Observation(index, 1000.0 * (index + 1), 0, 100, 50, 1, visibility)
    for index, visibility in enumerate(VISIBILITIES)
]


def simulate_detections(seed, frame_count=FRAME_COUNT):
    truth = (TrackedFrame(index + 1, index / FPS, ANIMALS) for index in range(frame_count))
    return list(noisy_detections(truth, FPS, (640, 480), RandomStreams(seed, 0)))


@pytest.fixture(scope="module")
def boxes():
    """Rows of frame number, animal index (-1 for a false positive), left, top, right, bottom."""
    return np.array(
        [
            (
                frame.number,
                (box.left + 200) // 1000 - 1,
                *box[1:3],
                box.left + box.width,
                box.top + box.height,
            )
            for frame in simulate_detections(0)
            for box in frame.observations
        ]
    )


def test_miss_rate_follows_visibility_in_five_frame_bursts(boxes):
    detected_frames = [boxes[boxes[:, 1] == animal.track_id, 0] for animal in ANIMALS]
    for group, rate in enumerate((0.02, 0.22, 0.52)):
        miss_rate = 1 - np.mean([len(frames) for frames in detected_frames[group::3]]) / FRAME_COUNT
        assert miss_rate == pytest.approx(rate, abs=0.045 * rate**0.5)  # about three standard deviations
    bursts = [gap - 1 for frames in detected_frames for gap in np.diff(frames) if gap > 1]
    assert np.mean(bursts) == pytest.approx(5, abs=0.3)


def test_edge_jitter_is_three_percent_of_the_box(boxes):
    edges = boxes[boxes[:, 1] == 0, 2:]
    assert edges.std(axis=0) == pytest.approx([3, 1.5, 3, 1.5], rel=0.03)
    assert edges.mean(axis=0) == pytest.approx([1000, 0, 1100, 50], abs=0.1)


def test_false_positive_interval_and_duration(boxes):
    frames = np.unique(boxes[boxes[:, 1] == -1, 0])
    false_positive_count = 1 + (np.diff(frames) > 1).sum()
    assert FRAME_COUNT / FPS / false_positive_count == pytest.approx(
        2.2, abs=0.35
    )  # 10% overlap the previous one
    assert len(frames) / false_positive_count / FPS == pytest.approx(0.23, abs=0.04)


def test_noise_is_deterministic_and_hides_track_ids():
    assert simulate_detections(3, 50) == simulate_detections(3, 50) != simulate_detections(4, 50)
    assert {box.track_id for frame in simulate_detections(3, 50) for box in frame.observations} == {-1}
