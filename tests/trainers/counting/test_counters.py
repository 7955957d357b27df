import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trainers.counting.trajectories import (
    LINE,
    count_directions,
    count_events,
    iter_frames,
    make_downward_track,
    make_track,
)
from trainers.counting.counters import create_counter, resolve_rules
from trainers.counting.structures import CountingLine, Observation, TrackedFrame

parametrize_fps = pytest.mark.parametrize("fps", [10, 30, 60])
ROUND_TRIP = (0, 300, 100), (2, 300, 300), (4, 300, 100)
OSCILLATION = [(1 + step / 2, 300, 200 + 12 * (-1) ** step) for step in range(8)]

# Tracks, ground-truth crossings, and the result of the paper's rules.
CASES = {
    "walks down": ([make_downward_track(1)], "in", "in"),
    "walks up": ([make_track(1, (0, 300, 350), (3, 300, 50))], "out", "out"),
    "stands exactly on the line, then walks on": (
        [make_track(1, (0, 300, 100), (1, 300, 200), (3, 300, 200), (4, 300, 300))],
        "in",
        "in",
    ),
    "a box jitters on the line": ([make_track(1, (0, 300, 200), (5, 300, 200), jitter_px=3)], "", None),
    "comes to the line and jitters there": (
        [make_track(1, (0, 300, 100), (1, 300, 200), (5, 300, 200), jitter_px=3)],
        "",
        None,
    ),
    "is untracked": ([make_downward_track(-1), make_downward_track(-1, x=200)], "", ""),
    "untracked boxes stand on either side": (
        [make_track(-1, (0, 300, 190), (1, 300, 190)), make_track(-1, (1.1, 300, 260), (2, 300, 260))],
        "",
        "",
    ),
    "passes beyond the line's endpoints": (
        [make_downward_track(1, x=60), make_downward_track(2, x=540)],
        "",
        "",
    ),
    "goes round the end and comes back over the line": (
        [make_track(1, (0, 550, 100), (2, 550, 300), (4, 300, 300), (6, 300, 100))],
        "out",
        "out",
    ),
    "crosses and returns": ([make_track(1, *ROUND_TRIP)], "in out", "in"),
    "crosses, returns and crosses": ([make_track(1, *ROUND_TRIP, (6, 300, 300))], "in out in", "in"),
    "oscillates, then goes on": ([make_track(1, (0, 300, 100), *OSCILLATION, (6, 300, 300))], "in", "in"),
    "oscillates, then goes back": ([make_track(1, (0, 300, 100), *OSCILLATION, (6, 300, 100))], "", "in"),
    "is occluded while crossing": (
        [make_track(1, (0, 300, 50), (1, 300, 150)), make_track(1, (2.2, 300, 270), (3, 300, 350))],
        "in",
        "in",
    ),
    "changes id at the line": (
        [make_track(1, (0, 300, 50), (1.4, 300, 190)), make_track(2, (1.6, 300, 210), (3, 300, 350))],
        "in",
        "",
    ),
    "is occluded, and reappears with a new id": (
        [make_track(1, (0, 300, 50), (1, 300, 150)), make_track(2, (2.2, 300, 270), (3, 300, 350))],
        "in",
        "",
    ),
    "changes id while it oscillates": (
        [
            make_track(1, (0, 300, 100), *OSCILLATION[:4]),
            make_track(2, (2.6, 300, 192), *OSCILLATION[4:], (6, 300, 300)),
        ],
        "in",
        "in out",
    ),
    "one vanishes, and another appears far along the line": (
        [make_track(1, (0, 150, 50), (1.3, 150, 180)), make_track(2, (1.8, 450, 260), (3, 450, 350))],
        "",
        "",
    ),
    "is detected intermittently, beside an earlier track": (
        [
            make_track(1, (index / 2, 300, 50 + 50 * index), (index / 2 + 0.3, 300, 80 + 50 * index))
            for index in range(6)
        ]
        + [make_track(2, (0, 310, 100), (0.6, 310, 160))],
        "in",
        None,
    ),
    "brief false positives appear on either side": (
        [make_track(1, (0, 300, 180), (0.2, 300, 180)), make_track(2, (1.2, 300, 250), (1.4, 300, 250))],
        "",
        "",
    ),
    "two pass each other on the line": (
        [make_downward_track(1), make_track(2, (0, 305, 380), (3, 305, 80))],
        "in out",
        "in out",
    ),
    "is first seen just before the line": ([make_track(1, (0, 300, 180), (2, 300, 380))], "in", ""),
    "is last seen on the line": ([make_track(1, (0, 300, 20), (2, 300, 220))], "in", None),
    "a brief false positive crosses": ([make_track(1, (0, 300, 150), (0.1, 300, 260))], "", ""),
    "a low-score box crosses": ([make_downward_track(1, score=0.3)], "", ""),
    "twenty cross at once": (
        [make_downward_track(index, x=110 + 20 * index) for index in range(20)],
        "in " * 20,
        "in " * 20,
    ),
    "twenty cross at once, and all change id": (
        [make_track(index, (0, 110 + 20 * index, 50), (1.3, 110 + 20 * index, 180)) for index in range(20)]
        + [
            make_track(50 - index, (1.7, 110 + 20 * index, 220), (3, 110 + 20 * index, 350))
            for index in range(20)
        ],
        "in " * 20,
        "",
    ),
}


@parametrize_fps
@pytest.mark.parametrize("case", CASES)
def test_scripted_cases_under_default_and_paper_rules(case, fps):
    tracks, expected, expected_by_paper = CASES[case]
    assert count_directions(tracks, fps) == expected.strip()
    if expected_by_paper is not None:  # None marks a result that depends on the frame rate
        assert count_directions(tracks, fps, rules="paper") == expected_by_paper.strip()


@parametrize_fps
@pytest.mark.parametrize("rules", ["default", "paper"])
@pytest.mark.parametrize(
    ("endpoints", "velocity", "expected"),
    [
        ((100, 150, 500, 250), (0, 1), "in"),
        ((100, 250, 500, 150), (0, -1), "out"),
        ((100, 150, 500, 250), (1, 0), "out"),  # rightward, but from below the line to above it
        ((250, 0, 350, 400), (1, 0), "in"),
        ((350, 0, 250, 400), (-1, 0), "out"),
        ((300, 0, 300, 400), (1, 0), "in"),
        ((100, 0, 500, 400), (0, 1), "in"),
    ],
)
def test_in_direction_is_independent_of_endpoint_order(endpoints, velocity, expected, rules, fps):
    tracks = [
        make_track(
            1, (0, *(300, 200) - 200 * np.array(velocity)), (4, *(300, 200) + 200 * np.array(velocity))
        )
    ]
    for line in (endpoints, endpoints[2:] + endpoints[:2]):
        assert count_directions(tracks, fps, line, rules=rules) == expected
    assert (
        count_directions(tracks, fps, endpoints, flip=True, rules=rules)
        == {"in": "out", "out": "in"}[expected]
    )


@parametrize_fps
@pytest.mark.parametrize(("distance_px", "gap_s"), [(60, 0), (360, 0), (120, 0.3), (360, 1), (360, 3)])
def test_id_that_jumps_across_the_line_is_not_a_crossing(fps, distance_px, gap_s):
    before_y, after_y, jump_s = 220 - distance_px / 2, 220 + distance_px / 2, 1 + 1 / fps + gap_s
    before = make_track(1, (0, 300, before_y - 10), (1, 300, before_y))
    after = make_track(1, (jump_s, 300, after_y), (jump_s + 1, 300, after_y + 10))
    assert count_directions([before, after, make_downward_track(2, x=150)], fps) == "in"


@parametrize_fps
def test_swapped_ids_and_a_single_outlier_are_not_crossings(fps):
    def make_standing_track(track_id, start_s, end_s, y):
        return make_track(track_id, (start_s, 300, y), (end_s, 300, y))

    first_halves = [make_standing_track(1, 0, 1, 100), make_standing_track(2, 0, 1, 350)]
    second_halves = [make_standing_track(2, 1 + 1 / fps, 2, 100), make_standing_track(1, 1 + 1 / fps, 2, 350)]
    outlier = make_track(1, (0, 300, 190), (0.999, 300, 190), (1, 300, 700), (1.001, 300, 190), (2, 300, 190))
    assert (count_directions(first_halves + second_halves, fps), count_directions([outlier], fps)) == ("", "")


@pytest.mark.parametrize("fps", [1, 2, 5, 10, 30])
def test_running_animal_is_not_a_jump(fps):
    """It stands, and then runs at 15 box heights per second."""
    assert count_directions([make_track(1, (0, 300, 150), (1, 300, 150), (4, 300, 1950))], fps) == "in"


@parametrize_fps
def test_event_time_is_the_last_anchor_crossing_even_if_occluded(fps):
    oscillating, occluded = (
        CASES[case][0] for case in ("oscillates, then goes on", "is occluded while crossing")
    )
    assert count_events(oscillating, fps)[0].time_s == pytest.approx(4.66, abs=0.15)
    (event,) = count_events(occluded, fps)
    assert (event.time_s, event.frame) == (pytest.approx(1.55, abs=0.06), round(event.time_s * fps) + 1)


@parametrize_fps
def test_each_paper_rule_can_be_disabled(fps):
    def count_with_paper_rules(tracks, **settings):
        return count_directions(tracks, fps, rules="paper", **settings)

    assert count_with_paper_rules(CASES["is first seen just before the line"][0], survival_frames=0) == "in"
    assert count_with_paper_rules(CASES["crosses and returns"][0], once_per_id=False) == "in out"
    assert count_with_paper_rules(CASES["a low-score box crosses"][0], confidence=0) == "in"
    quick_return = [
        make_track(1, (0, 300, 100), (1, 300, 200), (1.15, 300, 260), (1.3, 300, 200), (2, 300, 100))
    ]
    assert count_with_paper_rules(quick_return, once_per_id=False) == "in"
    assert count_with_paper_rules(quick_return, once_per_id=False, cooldown_frames=0) == "in out"
    single_frame_spike = [
        make_track(1, (0, 300, 190), (0.999, 300, 190), (1, 300, 205), (1.001, 300, 190), (2, 300, 190))
    ]
    assert (
        count_with_paper_rules(single_frame_spike),
        count_with_paper_rules(single_frame_spike, smoothing_frames=0),
    ) == ("", "in")
    partial_crossing = [make_track(1, (0, 300, 100), (1, 300, 210), (2, 300, 210))]
    assert (
        count_with_paper_rules(partial_crossing),
        count_with_paper_rules(partial_crossing, anchor="centre"),
    ) == ("in", "")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(100, 300), max_size=8), st.sampled_from([50, 350]), st.sampled_from([10, 30]))
def test_random_walk_gives_alternating_crossings_and_correct_net_count(waypoint_ys, end, fps):
    crossings = count_directions(
        [make_track(1, *((index, 300, y) for index, y in enumerate([50, *waypoint_ys, end])))], fps
    ).split()
    assert crossings == (["in", "out"] * len(crossings))[: len(crossings)]
    assert len(crossings) % 2 == (end == 350)


@pytest.mark.parametrize("rules", ["default", "paper"])
def test_memory_does_not_grow_with_the_number_of_tracks(rules):
    """One animal stands on the line throughout, and a new one crosses every two seconds."""
    counter, memory_bytes, crossing_count = (
        create_counter(resolve_rules(rules), CountingLine.from_endpoints(LINE), 5),
        [],
        0,
    )
    tracemalloc.start()
    for number in range(3000):
        moving_box = Observation(1 + number // 10, 200, 20 + 30 * (number % 10), 30, 40)
        crossing_count += len(
            counter.process_frame(
                TrackedFrame(number + 1, number / 5, [Observation(0, 400, 180, 30, 40), moving_box])
            )
        )
        if number % 1000 == 999:
            memory_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert crossing_count + len(counter.flush_events()) == 300
    assert memory_bytes[-1] < memory_bytes[0] + 40_000


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        ([make_downward_track(1)], [""]),
        ([make_downward_track(1, score=0.45)], ["low_score"]),
        (CASES["is occluded while crossing"][0], ["long_gap"]),
        (CASES["is last seen on the line"][0], ["ends_on_line"]),
        ([make_track(1, (0, 300, 190), (2, 300, 380))], [""]),
        ([make_track(1, (0, 300, 100), (1, 300, 260), (2, 300, 100))], ["", "quick_reversal"]),
    ],
)
def test_doubtful_crossings_give_the_reason(tracks, expected):
    assert [event.doubt for event in count_events(tracks)] == expected


@pytest.mark.parametrize("rules", ["default", "paper"])
def test_lines_count_independently_and_events_have_the_class_of_the_path(rules):
    lines = [CountingLine.from_endpoints((100, y, 500, y)) for y in (250, 150)]
    counter, events = create_counter(resolve_rules(rules), lines, 30), []
    for frame in iter_frames([make_downward_track(1)], 30):
        box = frame.observations[0]._replace(class_index=0 if frame.number < 5 else 2)
        events += counter.process_frame(frame._replace(observations=[box]))
    events += counter.flush_events()
    assert [(event.line_index, event.class_index) for event in sorted(events)] == [(1, 2), (0, 2)]
