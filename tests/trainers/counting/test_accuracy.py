import pytest

from benchmarks.counting import DEFAULT_RULES, LINE_ZONE, ON_PAPER_TRACKS, PAPER_RULES, compare_rules
from benchmarks.counting_baselines import count_with_line_zone
from tests.trainers.counting.trajectories import iter_frames, make_track
from trainers.counting.structures import CountingLine


@pytest.mark.parametrize("endpoints", ["0,200,600,200", "600,200,0,200", "300,0,300,400", "300,400,300,0"])
def test_line_zone_baseline_uses_the_same_in_direction(endpoints):
    frames = iter_frames([make_track(1, (0, 200, 100), (2, 400, 300))], 10)
    assert [
        event.direction for event in count_with_line_zone(frames, CountingLine.from_endpoints(endpoints))
    ] == ["in"]


@pytest.mark.slow
def test_default_rules_halve_the_baseline_errors_on_held_out_noisy_clips(tmp_path):
    scores = compare_rules(tmp_path)
    error_counts = {name: score.missed + score.repeated for name, score in scores.items()}
    assert scores[DEFAULT_RULES].true == pytest.approx(1780, abs=3)
    assert scores[ON_PAPER_TRACKS].event_accuracy >= 0.996
    assert 2 * error_counts[DEFAULT_RULES] <= min(error_counts[PAPER_RULES], error_counts[LINE_ZONE])
    assert scores[DEFAULT_RULES].event_accuracy >= 0.996
