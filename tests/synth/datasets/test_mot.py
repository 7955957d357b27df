import numpy as np
import pytest

from synth.datasets.mot import GroundTruthCrossingFinder

HORIZONTAL, VERTICAL = (0, 100, 200, 100), (100, 0, 100, 200)


def find_crossings(line, starts):
    """Track one 20 px box whose top or left edge is at `starts` in consecutive frames."""
    finder = GroundTruthCrossingFinder(line)
    for frame, start in enumerate(starts, 1):
        finder.add_frame(frame, {7: (50, start, 20, 20) if line == HORIZONTAL else (start, 50, 20, 20)})
    return [(crossing.frame, crossing.direction) for crossing in finder.list_crossings()]


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        pytest.param([60, 75, 85, 95, 105], [(3, "in")], id="crosses inward"),
        pytest.param([105, 95, 85, 75, 60], [(4, "out")], id="crosses outward"),
        pytest.param([60, 85, 99, 85, 60], [], id="touches the line and returns"),
        pytest.param(
            [60, 85, 75, 85, 75, 85, 105], [(6, "in")], id="oscillates on the line; the last pass counts"
        ),
        pytest.param([60, 100, 60, 100], [(2, "in"), (3, "out"), (4, "in")], id="crosses three times"),
        pytest.param([60, 85], [(2, "in")], id="ends with its bottom edge past the line"),
        pytest.param([85, 105], [], id="starts with its bottom edge past the line"),
    ],
)
def test_crossing_requires_the_whole_box_to_change_sides(starts, expected):
    assert find_crossings(HORIZONTAL, starts) == expected


def test_vertical_line_uses_the_box_centre():
    assert find_crossings(VERTICAL, [60, 85, 95, 105]) == [(3, "in")]


@pytest.mark.parametrize("line", [HORIZONTAL, VERTICAL])
@pytest.mark.parametrize("seed", range(20))
def test_crossings_alternate_and_sum_to_the_net_side_change(line, seed):
    rng = np.random.default_rng(seed)
    starts = [rng.choice([0, 180]), *(90 + rng.integers(-9, 10, 200).cumsum()), rng.choice([0, 180])]
    signs = np.array([1 if direction == "in" else -1 for _, direction in find_crossings(line, starts)])
    assert np.diff(signs).all()
    assert signs.sum() == (starts[-1] - starts[0]) / 180
