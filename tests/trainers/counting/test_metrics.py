import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from tests.trainers.counting.trajectories import (
    LINE,
    iter_frames,
    make_downward_track,
    make_track,
    write_clip,
    write_mot,
)
from trainers.counting.metrics import CountGroundTruth, score_counts, score_tracks
from trainers.counting.structures import CrossingEvent

THREE_TRACKS = [
    make_downward_track(1),
    make_downward_track(2, start_s=70),
    make_track(3, (74, 200, 350), (77, 200, 50)),
]  # at 1.5, 71.5 and 75.5 s


def make_events(times, direction="in"):
    return [CrossingEvent(time_s, 0, direction, 0) for time_s in times]


def test_metrics_reproduce_table_9_of_the_paper():
    clips = [
        (
            make_events([*range(missed, expected), *range(-9, -9 + repeated)]),
            CountGroundTruth.from_events(make_events(range(expected))),
        )
        for expected, missed, repeated in ((250, 0, 0), (500, 2, 0), (1030, 11, 2))
    ]
    score = score_counts(clips)
    assert (round(score.event_accuracy, 4), round(score.net_count_accuracy, 4)) == (0.9916, 0.9938)
    assert (round(score.mae, 1), round(score.rmse, 1), score.missed, score.repeated) == (3.7, 5.3, 13, 2)


def test_cancelling_errors_lower_precision_and_recall():
    score = score_counts(
        [
            (
                make_events([1.5, 5.6]) + make_events([9], "out"),
                CountGroundTruth.from_events(make_events([1, 5, 9])),
            )
        ]
    )
    assert (score.net_count_accuracy, score.precision, score.recall, score.net_mae) == (1, 1 / 3, 1 / 3, 2)


@settings(max_examples=60, derandomize=True)
@given(*[st.lists(st.integers(0, 30), min_size=1, max_size=12)] * 2)
def test_event_matching_is_maximal(predicted, expected):
    is_match = np.abs(np.subtract.outer(predicted, expected)) <= 5
    score = score_counts(
        [
            (
                make_events(np.divide(predicted, 10)),
                CountGroundTruth.from_events(make_events(np.divide(expected, 10))),
            )
        ]
    )
    assert len(expected) - score.missed == is_match[linear_sum_assignment(is_match, maximize=True)].sum()


def test_id_switch_halves_idf1_and_hota_association():
    expected = list(iter_frames([make_track(1, (0, 0, 0), (1.9, 190, 0))], 10))
    split_tracks = [make_track(7, (0, 0, 0), (0.9, 90, 0)), make_track(8, (1, 100, 0), (1.9, 190, 0))]
    assert score_tracks(iter_frames(split_tracks, 10), expected) == pytest.approx(
        {"hota": 0.5**0.5, "idf1": 0.5}
    )
    assert score_tracks(expected[::2], expected, stride=2) == {"hota": 1, "idf1": 1}


@pytest.fixture
def run_scoring(synth, tmp_path):
    def run_count(table, *extra_tracks):
        (tmp_path / "truth.csv").write_text(table, "utf-8")
        tracks = write_mot(tmp_path / "Gate.txt", THREE_TRACKS, fps=10)
        options = "--fps", 10, "--line", LINE, "--truth", tmp_path / "truth.csv", "--out", tmp_path / "out"
        return synth("count", "--tracks", tracks, *extra_tracks, *options, "--json")

    return run_count


@pytest.mark.parametrize(
    "table",
    [
        "time_s,direction\n1.5,in\n71.5,in\n75.5,out\n",
        "1.5,in\n75.5,OUT\n71.5,in\n",
        "\ufeffGate, 4 May\n\nNote;Direction;Time (s)\nlame;IN;1,5\n;In;1:11,5\n;;\n;Out;00:01:15,5\n",
        "Frame\tDirection\n16\t+1\n716\t1\n756\t-1\n",
        "video,time,direction\nD:\\farm\\GATE.mp4,1.5,in\nyard,9,in\ngate,71.5,in\ngate,75.5,out\n",
    ],
)
def test_truth_table_accepts_common_formats(run_scoring, table):
    score = json.loads(run_scoring(table).out)["score"]
    assert (score["true"], score["event_accuracy"]) == (3, 1)


@pytest.mark.parametrize(
    "table",
    [
        "time_s,direction,count\n1.5,in,2\n75.5,out,1\n",
        "time_s,direction,Group size\n1.5,in,2\n9,in,0\n75.5,out,\n",
        "No,time_s,direction,Ear tag,geese\n1,1.5,in,407,1\n2,71.5,in,12,1\n3,75.5,out,9,1\n",
        "clip,In,Out (back)\ngate,2,1\n",
        "Geese in\nclip,Geese in,geeseOut,Time in s\ngate,2,1,80\n",
    ],
)
def test_truth_columns_with_counts_are_read(run_scoring, table):
    score = json.loads(run_scoring(table).out)["score"]
    assert (score["true"], score["net_mae"]) == (3, 0)


def test_totals_give_count_errors_but_no_event_metrics(run_scoring, tmp_path):
    yard = write_mot(tmp_path / "yard.txt", [make_downward_track(1)], fps=10)
    score = json.loads(run_scoring("Clip,IN,OUT\ngate.mp4,2,1\nyard.mp4,4,1\n", yard).out)["score"]
    assert (score["true"], score["counted"], score["mae"], score["rmse"]) == (8, 4, 2, 8**0.5)
    assert (score["net_count_accuracy"], score["net_mae"], score["event_accuracy"]) == (0.5, 1, None)
    assert json.loads(run_scoring('clip,total\ngate,"1,030"\n').out)["score"]["true"] == 1030


@pytest.mark.parametrize(
    ("table", "expected_error"),
    [
        ("when,way\n1.5,north\n", "must name time_s and direction"),
        ("time,direction\n1.5,north\n", "truth.csv:2: direction is 'north'"),
        ("time,direction\nnoon,in\n", "truth.csv:2: time is 'noon'"),
        ("time,direction\n#N/A,in\n", "truth.csv:2: time is '#N/A'"),
        ("clip,in,out\ngate,,1\n", "truth.csv:2: column in is ''"),
        ("direction,time\nin,1,5\n", "truth.csv:2: the row has more cells"),
        ("clip,total\ngate,2.5\n", "truth.csv:2: column total is '2.5'"),
        ("clip,total\ngate,2\ngate,3\n", "truth.csv:3: an earlier row"),
        ("time,direction,geese\n1.5,in,2\n", "column 'geese' has numbers such as 2"),
        ("time,direction,count\n1,in,1\n2,in,2\n3,in,3\n", "column 'count' may be a running total"),
        ("time,direction,what\n1,in,goose\n2,in,2 geese\n", "column 'what' has numbers such as 2 geese"),
        ("time,direction,group\n1,in,\n2,in,x3\n", "column 'group' has numbers such as x3"),
        ("clip,in,returned\ngate,2,1\n", "column 'returned' has numbers such as 1"),
        ("geese in,ducks in,out\n2,1,0\n", "'geese in' and 'ducks in' could each be"),
        ("clip,total\nyard,2\n", "no row for the clip Gate"),
    ],
)
def test_invalid_truth_table_fails_before_writing(run_scoring, tmp_path, table, expected_error):
    result = run_scoring(table)
    assert (result.status, expected_error in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_rendered_dataset_supplies_line_fps_and_ground_truth(synth, tmp_path):
    dataset = tmp_path / "data"
    round_trip = make_track(1, (0, 300, 100), (2, 300, 300), (4, 300, 100))
    write_clip(dataset / "mot" / "a", [round_trip], ["1,11,in,1", "3,31,out,1"], fps=10)
    write_clip(dataset / "mot" / "b", [make_downward_track(1)], ["1.5,91,in,1"], fps=60)
    options = "--tracks", dataset, "--truth", dataset, "--out", tmp_path / "out"
    output = json.loads(synth("count", *options, "--ablations", "--json").out)
    assert (output["score"]["event_accuracy"], output["score"]["hota"], output["score"]["idf1"]) == (1, 1, 1)
    assert [output["ablations"][name]["missed"] for name in ("Paper's rules", "Not once per id")] == [1, 0]
    assert "| Total | 3 | 3 | 100.00% |" in synth("count", *options).out
    assert "is for --line 100,200,500,200" in synth("count", *options, "--line", "0,90,600,90").err

    noisy = json.loads(synth("count", *options, "--noise", 1, "--json").out)["score"]
    assert noisy["event_accuracy"] == 1
    assert 0.3 < noisy["hota"] < 0.97
    assert (tmp_path / "out" / "b" / "tracks.txt").stat().st_size
