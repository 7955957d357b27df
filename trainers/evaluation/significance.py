"""95% confidence intervals of AP, and the significance test that `probe`, `compare` and `export` share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal, Self

import numpy as np
from scipy.special import stdtrit

from trainers.evaluation.metrics import IOU_50_INDEX, DetectionMatches, average_precisions
from trainers.inference.detections import FloatArray

type ApMetric = Literal["ap", "ap50"]
type MatchesBySeed = DetectionMatches | Sequence[DetectionMatches]

IOU_SLICES: dict[ApMetric, slice] = {"ap": slice(None), "ap50": slice(IOU_50_INDEX, IOU_50_INDEX + 1)}
RESAMPLES, PROBE_RESAMPLES = 1000, 200  # bootstrap resamples; `synth probe` uses fewer
Z_95 = 1.96


@dataclass(frozen=True)
class ConfidenceInterval:
    value: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """For a difference of scores: whether the interval lies above, below or around zero."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "within the noise"

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


def estimate_ap(matches: MatchesBySeed, metric: ApMetric = "ap50") -> ConfidenceInterval:
    """Return the mean of `metric` over the seeds, with its percentile bootstrap interval over the images."""
    _validate_same_images(matches := _to_sequence(matches))
    return _compute_percentile_interval(_bootstrap_scores(matches, metric, RESAMPLES).mean(axis=1))


def estimate_ap_difference(
    first: MatchesBySeed, second: MatchesBySeed, metric: ApMetric = "ap50", resamples: int = RESAMPLES
) -> ConfidenceInterval:
    """Return `first` minus `second`, by a paired bootstrap in which images that are hard for both cancel.

    If both have several seeds, the interval includes the variance between seeds, as in Welch's t-test.
    """
    first, second = _to_sequence(first), _to_sequence(second)
    _validate_same_images([*first, *second])
    scores = [_bootstrap_scores(matches, metric, resamples) for matches in (first, second)]
    paired = _compute_percentile_interval(scores[0].mean(axis=1) - scores[1].mean(axis=1))
    if min(len(first), len(second)) == 1:
        return paired
    image_variance = ((paired.high - paired.low) / (2 * Z_95)) ** 2
    seed_variance = sum(samples[0].var(ddof=1) / len(samples[0]) for samples in scores)
    if not (variance := image_variance + seed_variance):
        return paired
    # Welch-Satterthwaite: variances estimated from few seeds or few images widen the interval.
    degrees_of_freedom = variance**2 / (
        seed_variance**2 / (len(first) + len(second) - 2)
        + image_variance**2 / max(1, len(first[0].images) - 1)
    )
    margin = float(stdtrit(degrees_of_freedom, 0.975) * math.sqrt(variance))
    return ConfidenceInterval(paired.value, paired.value - margin, paired.value + margin)


def _to_sequence(matches: MatchesBySeed) -> Sequence[DetectionMatches]:
    return [matches] if isinstance(matches, DetectionMatches) else matches


def _validate_same_images(all_matches: Sequence[DetectionMatches]) -> None:
    if len({tuple(image.path for image in matches.images) for matches in all_matches}) != 1:
        raise ValueError("Scores can be averaged or compared only on the same images, in the same order.")


def _bootstrap_scores(by_seed: Sequence[DetectionMatches], metric: ApMetric, resamples: int) -> FloatArray:
    """Return `(1 + resamples, seeds)` scores. Row 0 is the original sample. All calls resample alike."""
    image_count, rng = len(by_seed[0].images), np.random.default_rng(0)
    scores, weights = np.empty((1 + resamples, len(by_seed))), np.ones(image_count)
    for row in scores:
        curves = (matches.compute_precisions(weights, iou_slice=IOU_SLICES[metric]) for matches in by_seed)
        row[:] = list(map(average_precisions, curves))
        weights[:] = np.bincount(rng.integers(image_count, size=image_count), minlength=image_count)
    return scores


def _compute_percentile_interval(scores: FloatArray) -> ConfidenceInterval:
    valid = scores[~np.isnan(scores)]  # a resample may contain only images without objects
    low, high = np.percentile(valid, [2.5, 97.5]) if valid.size else (np.nan, np.nan)
    return ConfidenceInterval(float(scores[0]), float(low), float(high))


@dataclass(frozen=True)
class Ap50Difference:
    ap50: float
    noise: float | None  # half-width of the 95% interval; None with one seed

    @property
    def verdict(self) -> str:
        if self.noise is None:
            return "noise unknown"
        return ConfidenceInterval(self.ap50, self.ap50 - self.noise, self.ap50 + self.noise).verdict

    def __str__(self) -> str:
        margin = "" if self.noise is None else f" +/- {self.noise:.3f}"
        return f"{self.ap50:+.3f}{margin}: {self.verdict}"


@dataclass(frozen=True)
class SeedScores:
    """The scores of one training configuration, over its seeds."""

    matches: tuple[DetectionMatches, ...]  # one per seed

    @cached_property
    def ap50_by_seed(self) -> list[float]:
        return [matches.ap50 for matches in self.matches]

    @cached_property
    def ap_by_seed(self) -> list[float]:
        return [matches.ap for matches in self.matches]

    @property
    def ap50(self) -> float:
        return fmean(self.ap50_by_seed)

    @property
    def ap(self) -> float:
        return fmean(self.ap_by_seed)

    @property
    def seed_sd(self) -> float | None:
        """The standard deviation of AP50 between seeds."""
        return stdev(self.ap50_by_seed) if len(self.matches) > 1 else None

    @property
    def median_matches(self) -> DetectionMatches:
        return sorted(self.matches, key=lambda matches: matches.ap50)[len(self.matches) // 2]

    def against(self, other: Self) -> Ap50Difference:
        """Return this AP50 minus that of `other`, with the margin from `estimate_ap_difference`."""
        if self.seed_sd is None or other.seed_sd is None:
            return Ap50Difference(self.ap50 - other.ap50, None)
        interval = estimate_ap_difference(self.matches, other.matches, resamples=PROBE_RESAMPLES)
        return Ap50Difference(interval.value, (interval.high - interval.low) / 2)

    def __str__(self) -> str:
        by_seed = ", ".join(f"{score:.3f}" for score in self.ap50_by_seed)
        return f"AP50 {self.ap50:.3f} (by seed: {by_seed})   AP {self.ap:.3f}"
