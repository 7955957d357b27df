import csv
import json

import numpy as np
import pytest
from PIL import Image

from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import draw_squares, write_square_detector
from trainers import predict
from trainers.inference.behaviours import MAX_TIME_BINS, BehaviourTrack, TimeBudget
from trainers.inference.detections import Detections
from trainers.inference.tracking import TrackStates

BEHAVIOURS = "lying", "=$eating^$"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_square_detector(
        tmp_path_factory.mktemp("models") / "cows.onnx", None, BEHAVIOURS, model="cow"
    )


def predict_video(model, tmp_path, frames, every_s=None, **settings):
    write_video(tmp_path / "barn.mkv", list(map(draw_squares, frames)), "ffv1", "bgr0", **settings)
    return predict(model, tmp_path / "barn.mkv", tmp_path / "out", draw=False, every_s=every_s).out


def read_rows(path):
    return [row[1:] for row in csv.reader(path.read_text("utf-8-sig").splitlines())]


def test_only_a_behaviour_model_writes_time_budgets(tmp_path):
    model = write_square_detector(tmp_path / "models" / "geese.onnx")
    assert not list(predict_video(model, tmp_path, [[(0, 3, 3)]] * 2).glob("time_budget*"))


def test_video_produces_smoothed_budgets_of_the_herd_and_of_each_track(model, tmp_path):
    # One cow lies throughout, but is misclassified in frame 7. Another eats for the last half second.
    frames = [[(int(index == 7), 3, 3), *[(1, 30, 30)] * (index >= 15)] for index in range(20)]
    output_directory = predict_video(model, tmp_path, frames)
    assert read_rows(output_directory / "time_budget.csv") == [
        ["behaviour", "animal_seconds", "share", "mean_animals"],
        ["lying", "2.0", "0.8", "1.0"],
        ["'=$eating^$", "0.5", "0.2", "0.25"],
    ]
    assert read_rows(output_directory / "time_budget_by_track.csv") == [
        ["track", "start_s", "end_s", "behaviour", "seconds", "share"],
        ["1", "0.0", "2.0", "lying", "2.0", "1.0"],
        ["2", "1.5", "2.0", "'=$eating^$", "0.5", "1.0"],
    ]
    (record,) = json.loads((output_directory / "detections.jsonl").read_text().splitlines()[7])["detections"]
    assert (record["class"], record["raw_class"], record["track"]) == (*BEHAVIOURS, 1)
    assert read_rows(output_directory / "counts.csv")[8][2:] == ["1", "1", "0"]
    assert Image.open(output_directory / "time_budget" / "barn.png").width > 1000


def test_frame_lasts_until_the_next_timestamp(model, tmp_path):
    frames = [[(0, 3, 3)], [(0, 3, 3)], [(1, 30, 30)]]
    output_directory = predict_video(model, tmp_path, frames, pts=[0, 1, 31])
    assert [row[1] for row in read_rows(output_directory / "time_budget.csv")[1:]] == ["3.1", "0.1"]


def test_sparse_frames_cover_the_whole_video_and_are_not_smoothed(model, tmp_path):
    frames = [[(int(index >= 6), 3, 3)] for index in range(11)]
    output_directory = predict_video(model, tmp_path, frames, every_s=3, fps=1)
    rows = read_rows(output_directory / "time_budget_by_track.csv")[1:]
    assert [(row[0], row[4]) for row in rows] == [("1", "6.0"), ("1", "5.0")]


def test_video_without_detections_has_a_zero_budget(model, tmp_path):
    output_directory = predict_video(model, tmp_path, [[]])
    assert read_rows(output_directory / "time_budget.csv")[1] == ["lying", "0.0", "0.0", "0.0"]
    assert len(read_rows(output_directory / "time_budget_by_track.csv")) == 1


def test_smoothing_removes_most_label_noise_and_follows_changes():
    rng, track = np.random.default_rng(0), BehaviourTrack(1, "abc")
    truth = np.repeat([0, 1, 2, 0], 200)
    noisy = np.where(rng.random(len(truth)) < 0.3, (truth + 1) % 3, truth)
    smoothed = [track.add_detection(label, 0.5, index / 10, 0.1) for index, label in enumerate(noisy)]
    assert (smoothed != truth).mean() < 0.1
    assert sum(row[4] for row in track.compute_rows()) == pytest.approx(80)


def test_budget_of_a_long_video_has_a_fixed_size(tmp_path):
    budget = TimeBudget(["lying", "eating"])
    for index in range(1000):
        budget.add_frame(np.array([0, index % 2]), 90)
    assert [row[1] for row in budget.compute_rows()] == [135_000, 45_000]
    assert len(budget._bins) == MAX_TIME_BINS


@pytest.mark.parametrize("seed", range(3))
def test_each_detection_has_its_own_track_and_each_track_ends_once(seed):
    rng, ended, seen = np.random.default_rng(seed), [], set()
    tracks = TrackStates(2, int, ended.append)
    for _ in range(300):
        corners = rng.uniform(0, 200, (rng.integers(6), 2))
        boxes = np.hstack([corners, corners + rng.uniform(0.01, 90, corners.shape)])
        track_ids = tracks.add_frame(Detections.from_arrays(boxes, rng.random(len(boxes)), [0] * len(boxes)))
        assert len(set(track_ids) - set(ended)) == len(boxes)
        seen.update(track_ids)
        assert len(seen) - len(ended) <= 25  # at most five boxes in each of the last five frames
    tracks.end_tracks()
    assert sorted(ended) == sorted(seen)
