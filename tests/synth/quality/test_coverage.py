from collections import Counter
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.datasets.annotations import RecordedFrame, Sample
from synth.pipeline.job import create_job
from synth.pipeline.sample_renderer import get_scene_sampler, measure_pilot_scene
from synth.quality.checks import CorrectionLoop
from synth.quality.coverage import (
    CoverageEvaluator,
    MatchCount,
    SampleAssignment,
    describe_unmet_targets,
    estimate_fill_fractions,
    iter_assignments,
)
from synth.workers.context import WorkerContext

RECIPE = synth.check("landes_dense").recipe
DENSE_TARGET = RECIPE.coverage[0]
FILL_FRACTIONS = [0.25, 0.4, 0.4, 0.08, 0.08, 0.08, 0, 0]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**40))
def test_splits_and_targets_are_balanced_over_every_prefix(seed):
    split_counts, assigned, dense_counts = Counter(), Counter(), Counter()
    for assignment in islice(iter_assignments(RECIPE.model_copy(update={"seed": seed}), FILL_FRACTIONS), 200):
        frames = assignment.index + 1
        split_counts[assignment.split] += 1
        assigned.update(assignment.assigned_targets)
        dense_counts[assignment.split] += "dense" in assignment.assigned_targets
        assert all(abs(split_counts[name] - fraction * frames) < 1 for name, fraction in RECIPE.splits)
        for target, fraction in zip(RECIPE.coverage, FILL_FRACTIONS, strict=True):
            assert -2 < assigned[target.name] - fraction * frames < 3
        assert abs(dense_counts[assignment.split] - 0.25 * split_counts[assignment.split]) < 2


def test_targets_are_independent_unless_they_share_a_fill():
    assignments = [
        set(assignment.assigned_targets)
        for assignment in islice(iter_assignments(RECIPE, FILL_FRACTIONS), 3000)
    ]
    assert sum({"low_light", "low_view"} <= assigned for assigned in assignments) / 3000 < 2 * 0.08**2
    assert sum({"dense", "lying"} <= assigned for assigned in assignments) / 3000 == pytest.approx(
        0.25 * 0.4, abs=0.03
    )
    assert all(("lying" in assigned) == ("wing_spreading" in assigned) for assigned in assignments)


def test_incompatible_targets_are_not_assigned_together():
    paper = synth.check("landes_paper").recipe
    assignments = islice(iter_assignments(paper, [0, 0, 0, 0.4, 0.4, 0]), 50)
    assert {assignment.assigned_targets for assignment in assignments} == {(), ("low_view",), ("high_view",)}


@pytest.mark.parametrize(("matched", "filled"), [(0, True), (1, False)])
def test_pilot_fills_only_targets_below_minimum(matched, filled):
    [fraction] = estimate_fill_fractions(
        [DENSE_TARGET], lambda scenes: [[MatchCount(matched, 1)] for _ in scenes]
    )
    assert (fraction > DENSE_TARGET.at_least) if filled else (fraction == 0)


def evaluate_dense_target(counts):
    evaluator = CoverageEvaluator([DENSE_TARGET])
    for number, count in enumerate(counts):
        evaluator.add_sample(
            Sample(
                number, "train", ("dense",), frames=(RecordedFrame(number, 8, 8, (), {}, {"count": count}),)
            )
        )
    return evaluator.compute_results()


def test_evaluation_uses_measured_metrics_instead_of_assigned_targets():
    results = evaluate_dense_target([100] * 3 + [79] * 17)
    assert (results[0].share, results[0].met) == (0.15, False)
    [failure] = describe_unmet_targets([DENSE_TARGET], results)
    assert "Target dense is not met: 15.0% of the frames have count from 80" in failure
    assert "animals.count" in failure


def test_fraction_just_below_minimum_is_not_met():
    assert not evaluate_dense_target([100] * 9 + [10] * 39)[0].met
    assert evaluate_dense_target([100] * 10 + [10] * 40)[0].met


def test_target_is_not_evaluated_on_too_few_frames():
    assert describe_unmet_targets([DENSE_TARGET], evaluate_dense_target([10] * 5)) == []


def measure_coverage(frames, seed, *settings):
    """Return the fraction of each case in landes_dense. It depends only on labels, so nothing is rendered."""
    job, context = create_job(synth.check("landes_dense", [f"seed={seed}", *settings])), WorkerContext()
    fill_fractions = estimate_fill_fractions(
        job.recipe.coverage, lambda scenes: [measure_pilot_scene(context, job, *scene) for scene in scenes]
    )
    assignments = islice(iter_assignments(job.recipe, fill_fractions), frames)
    scenes, postures = [], Counter()
    for assignment in assignments:
        annotated = CorrectionLoop(job.recipe, assignment).sample_valid_scene(get_scene_sampler(context, job))
        scenes.append(annotated.metrics)
        postures.update(
            animal.attributes["posture"]
            for animal in job.recipe.labels.apply_to_annotations(annotated.labels.annotations)
        )
    return {
        "dense": sum(scene["count"] >= 80 for scene in scenes) / frames,
        "night": sum(scene["intensity"] <= 0.3 for scene in scenes) / frames,
        "low": sum(scene["pitch"] < -30 for scene in scenes) / frames,
        "high": sum(scene["pitch"] > 30 for scene in scenes) / frames,
        **{name: count / postures.total() for name, count in postures.items()},
    }


@pytest.mark.parametrize(
    ("frames", "seed", "side_px"),
    [(48, 0, 320), *(pytest.param(100, seed, 640, marks=pytest.mark.slow) for seed in range(13))],
)
def test_landes_dense_frames_cover_rare_cases(frames, seed, side_px):
    fractions = measure_coverage(frames, seed, f"image.width={side_px}", f"image.height={side_px}")
    assert fractions["dense"] >= 0.2
    assert min(fractions["night"], fractions["low"], fractions["high"]) >= 0.05
    assert min(fractions[name] for name in ("foraging", "alert", "lying", "wing_spreading")) >= 0.1


def test_without_targets_only_recipe_ranges_are_sampled():
    fractions = measure_coverage(40, 0, "coverage=[]", "image={width: 320, height: 320}")
    assert [fractions[name] for name in ("dense", "night", "low", "high")] == [0] * 4
    assert (fractions["lying"], fractions["wing_spreading"]) == pytest.approx((0.08, 0.07), abs=0.025)


def test_overlap_correction_stays_within_assigned_target():
    halve_count = "{name: thin, scale: {animals.count: 0.5}}"
    strict_check = (
        f"checks=[{{name: overlap, measure: occlusion, at_most: 0.05, corrections: [{halve_count}]}}]"
    )
    job = create_job(synth.check("landes_dense", [strict_check, "animals.huddling=0"]))
    loop = CorrectionLoop(job.recipe, SampleAssignment(0, "val", ("dense",)))
    loop.sample_valid_scene(get_scene_sampler(WorkerContext(), job))
    counts = [
        applied.changes["animals.count"][1] for applied in loop.corrections if applied.correction == "thin"
    ]
    assert counts[0] == 90
