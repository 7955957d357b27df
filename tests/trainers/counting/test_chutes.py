import numpy as np
import pytest

from tests.trainers.counting.chutes import (
    FPS,
    WIDTH,
    DetectorFaults,
    compute_count_range,
    count_chute,
    simulate_chute,
)

LENGTH = 1.6 * WIDTH


def make_spans(first_head, last_head, frame_count=45):
    """Return one animal that walks evenly between two head positions, given in image widths."""
    heads = np.linspace(first_head, last_head, frame_count) * WIDTH
    return np.stack([heads - LENGTH, heads], axis=1)[:, None]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("line_x", [0.4 * WIDTH, 0.5 * WIDTH, 0.6 * WIDTH])
@pytest.mark.parametrize(
    ("first_head", "last_head", "expected_doubts"),
    [
        (0, 2.6, [""]),
        (0.7, 2.6, ["starts_on_line"]),
        (0, 1.9, ["ends_on_line"]),
        (0.7, 1.9, ["ends_on_line"]),
        (0, 0.8, []),
        (1.8, 2.6, []),
        (1.1, 1.5, []),
        (0, 1.3, []),  # a count that is interrupted while the animal spans the image, and
        (1.3, 2.6, ["starts_on_line"]),  # the count that resumes it, add up to one
    ],
)
def test_clip_starts_or_ends_with_a_long_animal_on_the_line(
    first_head, last_head, expected_doubts, line_x, is_mirrored
):
    events = count_chute(make_spans(first_head, last_head), line_x, DetectorFaults(0.01), 0, is_mirrored)
    assert [(event.direction, event.doubt) for event in events] == [
        ("in", doubt) for doubt in expected_doubts
    ]


def test_long_animal_that_backs_out_is_not_counted():
    spans = np.concatenate([make_spans(0, 1.4), make_spans(1.4, 0)])
    assert count_chute(spans, WIDTH / 2, DetectorFaults()) == []


def test_long_animal_that_stands_undetected_while_it_spans_the_image_is_counted():
    spans = np.concatenate([make_spans(0, 1.3, 30), make_spans(1.3, 1.3, 2 * FPS), make_spans(1.3, 2.6, 30)])
    (event,) = count_chute(spans, WIDTH / 2, DetectorFaults(filling_miss_rate=1))
    assert (event.direction, event.doubt) == ("in", "long_gap")


@pytest.mark.parametrize(
    ("faults", "max_error_rate"),
    [
        (DetectorFaults(), 0),
        (DetectorFaults(filling_miss_rate=1), 0.02),
        (DetectorFaults(miss_rate=0.2, filling_miss_rate=0.2), 0.05),
        (DetectorFaults(part_rate=0.5), 0.05),
        (DetectorFaults(headless_rate=0.4), 0.05),
        (DetectorFaults(merge_rate=0.4), 0.2),
    ],
)
@pytest.mark.parametrize("seeds", [range(100, 104), pytest.param(range(200, 260), marks=pytest.mark.slow)])
def test_animals_in_single_file_are_counted_once(faults, max_error_rate, seeds):
    error_count = total = 0
    for seed in seeds:
        spans, line_x = simulate_chute(seed)
        fewest, most = compute_count_range(spans, line_x)
        directions = [event.direction for event in count_chute(spans, line_x, faults, seed, seed % 2)]
        in_count = directions.count("in")
        error_count += max(fewest - in_count, in_count - most, 0) + directions.count("out")
        total += fewest
    assert total >= len(seeds)
    assert error_count <= np.ceil(max_error_rate * total)
