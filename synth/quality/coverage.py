"""Coverage targets: choosing the samples that fill each target, and evaluating the finished dataset.

A fraction `at_least` of the units `of` (frames, animals or clips) must match a target's condition `when`.
Its `fill` holds settings that make matches likely, and its fill fraction is the fraction of samples that
use them, estimated from a pilot run of unrendered scenes.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from synth.datasets.annotations import SPLITS, Annotation, Sample, Split
from synth.datasets.defects import parse_defects
from synth.datasets.label_rules import DEFAULT_LABEL_RULES
from synth.datasets.manifest import TargetResult
from synth.datasets.mot import ClipMetricAccumulator
from synth.randomness import RandomStreams
from synth.recipes.rules import CoverageTarget, MetricCondition
from synth.recipes.schema import Recipe, SplitsSection

PILOT_SCENE_COUNT, FILLED_PILOT_SCENE_COUNT = 24, 8
# Safety margins for sampling noise, and for the few frames that miss their assigned target.
FRAME_MARGIN_FACTOR, FRAME_MARGIN_OFFSET, ANIMAL_MARGIN_FACTOR = 1.15, 0.02, 1.45
CLIP_MARGIN_FACTOR = 1.7  # larger, because a clip that misses its target is not resampled
# A target is evaluated only if its minimum fraction amounts to this many frames and animals.
MIN_EXPECTED_FRAMES, MIN_EXPECTED_ANIMALS = 4, 20


@dataclass(frozen=True)
class MatchCount:
    matched: int = 0
    total: int = 0

    def __add__(self, other: "MatchCount") -> "MatchCount":
        return MatchCount(self.matched + other.matched, self.total + other.total)

    @property
    def fraction(self) -> float:
        return self.matched / max(1, self.total)


@dataclass(frozen=True)
class SampleAssignment:
    index: int
    split: Split
    assigned_targets: tuple[str, ...] = ()  # names of the coverage targets whose fill it uses


# Maps each (scene index, assigned target names) to that scene's MatchCount for every target.
type PilotRunner = Callable[[Sequence[tuple[int, tuple[str, ...]]]], list[list[MatchCount]]]


def matches_condition(condition: MetricCondition, metrics: Mapping[str, Any]) -> bool:
    """Return True if every metric in `condition` is present, and has its value or is in its range."""
    return all(name in metrics and _matches_value(metrics[name], value) for name, value in condition.items())


def _matches_value(actual: Any, expected: str | tuple[float, float]) -> bool:
    if isinstance(expected, str):
        return expected in (actual if isinstance(actual, list) else [actual])
    return expected[0] <= actual <= expected[1]


def count_target_matches(
    targets: Iterable[CoverageTarget], frame_metrics: Mapping[str, Any], annotations: Iterable[Annotation]
) -> list[MatchCount]:
    """Return one frame's contribution to each target. It is zero for targets that count clips."""
    animal_metrics = [
        animal.attributes
        | {"class": animal.category, "defect": [defect.type for defect in parse_defects(animal) or ()]}
        | {"visibility": animal.visibility, "truncation": animal.truncation, "area": animal.area}
        for animal in annotations
        if DEFAULT_LABEL_RULES.passes_filters(animal)
    ]
    items: dict[str, list[Any]] = {"frames": [frame_metrics], "animals": animal_metrics, "clips": []}
    matches = ([matches_condition(target.when, item) for item in items[target.of]] for target in targets)
    return [MatchCount(sum(flags), len(flags)) for flags in matches]


def estimate_fill_fractions(targets: Sequence[CoverageTarget], run_pilot: PilotRunner) -> list[float]:
    """Return each target's fill fraction, which is 0 if the recipe's own ranges already meet the target."""
    if not targets:
        return []
    baseline_counts = run_pilot([(index, ()) for index in range(PILOT_SCENE_COUNT)])
    fractions = []
    for target_index, target in enumerate(targets):
        baseline = sum((counts[target_index] for counts in baseline_counts), MatchCount()).fraction
        required = target.at_least * ANIMAL_MARGIN_FACTOR
        if target.of == "frames":
            standard_error = math.sqrt((baseline * (1 - baseline) + 0.02) / PILOT_SCENE_COUNT)
            needs_fill = baseline - 3 * standard_error < target.at_least
            fractions.append(get_guaranteed_fill_fraction(target) if needs_fill else 0)
        elif baseline >= required:
            fractions.append(0)
        else:
            filled_counts = run_pilot([(index, (target.name,)) for index in range(FILLED_PILOT_SCENE_COUNT)])
            filled = sum((counts[target_index] for counts in filled_counts), MatchCount()).fraction
            fractions.append(min(1, (required - baseline) / (filled - baseline)) if filled > baseline else 0)
    return fractions


def get_guaranteed_fill_fraction(target: CoverageTarget) -> float:
    """Return the fill fraction that meets `target` even if no other sample matches it."""
    if target.of == "clips":
        return min(1, target.at_least * CLIP_MARGIN_FACTOR)
    return min(1, target.at_least * FRAME_MARGIN_FACTOR + FRAME_MARGIN_OFFSET)


def iter_assignments(recipe: Recipe, fill_fractions: Sequence[float]) -> Iterator[SampleAssignment]:
    """Yield the split and targets of sample (in video, clip) 0, 1, 2 and so on.

    The sequence does not depend on the dataset's length, and is balanced within every prefix and split.
    """
    active_targets = [pair for pair in zip(recipe.coverage, fill_fractions, strict=True) if pair[1]]
    split_counts: Counter[Split] = Counter()
    assigned_counts: Counter[tuple[str, Split | None]] = Counter()  # the split None counts all splits
    for index in count():
        split = _choose_split(recipe.splits, split_counts, index)
        split_counts[split] += 1
        candidates = []
        for target, fraction in active_targets:
            # Only targets with the same fill share a threshold. "duty" (assignment) is a fixed stream name.
            threshold = RandomStreams(recipe.seed, index).sample_fraction(f"duty {target.fill}")
            threshold *= target.of != "clips"  # clips are few, so assign their targets from the first clip
            split_deficit = fraction * split_counts[split] - assigned_counts[target.name, split]
            total_deficit = fraction * (index + 1) - assigned_counts[target.name, None]
            if split_deficit > threshold or total_deficit >= 1:
                candidates.append((math.floor(total_deficit), split_deficit, target))
        assigned: list[CoverageTarget] = []
        for *_, target in sorted(candidates, key=lambda candidate: candidate[:2], reverse=True):
            if not any(_are_incompatible(target, other) for other in assigned):
                assigned.append(target)
                assigned_counts.update([(target.name, split), (target.name, None)])
        yield SampleAssignment(index, split, tuple(sorted(target.name for target in assigned)))


def _choose_split(splits: SplitsSection, split_counts: Counter[Split], index: int) -> Split:
    """Return the split that is furthest below its quota."""
    weights = dict(splits)
    total = sum(weights.values())
    return max(SPLITS, key=lambda split: round(weights[split] / total * (index + 1) - split_counts[split], 9))


def _are_incompatible(first: CoverageTarget, second: CoverageTarget) -> bool:
    """Return True if the targets fill one setting differently, or require disjoint ranges of one metric."""
    if any(second.fill.get(setting, value) != value for setting, value in first.fill.items()):
        return True
    common_metrics = first.when.keys() & second.when.keys() if first.of == second.of != "animals" else ()
    ranges = [sorted((first.when[name], second.when[name])) for name in common_metrics]
    return any(lower[-1] < upper[0] for lower, upper in ranges)  # type: ignore[operator]


class CoverageEvaluator:
    """Evaluates targets on the metrics of the recorded frames, regardless of their assigned targets."""

    def __init__(self, targets: Sequence[CoverageTarget], clip_frames: int = 1) -> None:
        self._targets, self._clip_frames, self._scene_count = targets, clip_frames, 0
        self._counts = [MatchCount() for _ in targets]
        self._clip_index, self._clip_metrics = -1, ClipMetricAccumulator()

    def add_sample(self, sample: Sample) -> None:
        for frame in sample.frames:
            clip_index, frame_in_clip = divmod(frame.number, self._clip_frames)
            if clip_index != self._clip_index or not frame_in_clip:  # in a pool, each origin restarts at 0
                self._counts = self._get_counts_with_current_clip()
                self._clip_index, self._clip_metrics = clip_index, ClipMetricAccumulator()
                self._scene_count += 1
            if any(target.of == "clips" for target in self._targets):
                self._clip_metrics.add_frame(frame.scene)
            if any(target.of != "clips" for target in self._targets):
                frame_counts = count_target_matches(self._targets, frame.scene, frame.annotations)
                self._counts = [old + new for old, new in zip(self._counts, frame_counts, strict=True)]

    def compute_results(self) -> list[TargetResult]:
        # The frames of a clip are correlated, so the sample size is the number of clips.
        return [
            TargetResult(
                **target.model_dump(exclude={"fill"}),
                share=round(counts.fraction, 4),  # the measured fraction
                judged=target.at_least * self._scene_count >= MIN_EXPECTED_FRAMES
                and (target.of != "animals" or target.at_least * counts.total >= MIN_EXPECTED_ANIMALS),
                met=counts.fraction >= target.at_least - 1e-9,
            )
            for target, counts in zip(self._targets, self._get_counts_with_current_clip(), strict=True)
        ]

    def _get_counts_with_current_clip(self) -> list[MatchCount]:
        if not self._clip_metrics.frame_count:
            return self._counts
        means = self._clip_metrics.compute_means()
        return [
            counts + MatchCount(matches_condition(target.when, means), 1) if target.of == "clips" else counts
            for target, counts in zip(self._targets, self._counts, strict=True)
        ]


def describe_unmet_targets(targets: Sequence[CoverageTarget], results: Sequence[TargetResult]) -> list[str]:
    messages = []
    for target, result in zip(targets, results, strict=True):
        if result.judged and result.required and not result.met:  # `judged`: the sample size is sufficient
            condition = " and ".join(
                f"{name} {value if isinstance(value, str) else f'from {value[0]:g} to {value[1]:g}'}"
                for name, value in target.when.items()
            )
            remedy = f"Change its fill ({', '.join(target.fill)})" if target.fill else "Give it a fill"
            messages.append(
                f"Target {target.name} is not met: {result.share:.1%} of the {target.of} have {condition}, "
                f"but at_least is {target.at_least:.1%}. {remedy} to produce such scenes, lower at_least, "
                "or loosen a check or target that conflicts with it."
            )
    return messages
