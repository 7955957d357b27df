"""Drift detection: whether two manifests differ by more than two seeds of one recipe would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from synth.datasets.manifest import Manifest, describe_fingerprint_differences, read_manifest
from synth.datasets.statistics import MetricDistribution
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.reports.html import format_number, format_percent, validate_page_path, write_page

Z_THRESHOLD = 4.6  # calibrated for about 25 metrics, each tested at every bin edge
MIN_DIFFERENCE = 0.05  # smaller differences are not reported, however significant
OUTLIER_FRAMES = 3  # this many frames of each dataset can differ at random, even if none did in the other


@dataclass(frozen=True)
class DistributionShift:
    """The most significant difference between two datasets in one metric."""

    quantity: str  # the metric's name
    of: str  # "frames" or "animals"
    distance: float  # the absolute difference between `share` and `share_against`
    limit: float  # the largest distance that sampling noise explains
    where: str  # the condition, such as "have 0.5 or more"
    share: float  # the fraction of the dataset that meets the condition
    share_against: float  # the same fraction in the baseline
    drifted: bool

    def __str__(self) -> str:
        actual, baseline, limit = map(format_percent, (self.share, self.share_against, self.limit))
        comparison = f"{actual} of {self.of} {self.where}, against {baseline}"
        return f"{self.quantity}: {comparison}; noise explains up to {limit}"


@dataclass(frozen=True)
class DriftReport:
    shifts: tuple[DistributionShift, ...]  # by descending distance / limit
    alike: tuple[str, ...]  # metrics with identical distributions
    not_compared: tuple[str, ...]  # metrics that only one dataset records
    changes: tuple[str, ...]  # of recipe, seed, assets and versions, from the baseline to the dataset
    warnings: tuple[str, ...]

    @property
    def drifted(self) -> tuple[DistributionShift, ...]:
        return tuple(shift for shift in self.shifts if shift.drifted)


def drift(dataset: str | Path, against: str | Path, out: str | Path | None = None) -> DriftReport:
    """Compare `dataset` with the baseline `against`. Each is a directory or a manifest file.

    If `out` is given, also write the result there as HTML.
    """
    manifests = manifest, baseline = _load_manifest(dataset), _load_manifest(against)
    metrics, baseline_metrics = map(_get_distributions, manifests)
    frame_counts = manifest.summary.frames, baseline.summary.frames
    common = {
        key: (distribution, other)
        for key, distribution in metrics.items()
        if (other := baseline_metrics.get(key)) and bool(distribution.bins) == bool(other.bins)
    }
    shifts = [_compute_shift(*key, pair, frame_counts) for key, pair in common.items()]
    completeness = (dataset, manifest.complete), (against, baseline.complete)
    warnings = [f"{path} is incomplete." for path, is_complete in completeness if not is_complete]
    if _compute_outlier_fraction(frame_counts) >= 1:
        warnings.append("There are too few frames to detect drift. Compare at least 12 of each dataset.")
    nonzero = [shift for shift in shifts if shift.distance]
    both_rendered = manifest.kind == baseline.kind == "rendered"
    result = DriftReport(
        tuple(sorted(nonzero, key=lambda shift: -shift.distance / shift.limit)),
        tuple(shift.quantity for shift in shifts if not shift.distance),
        tuple(name for name, scope in metrics | baseline_metrics if (name, scope) not in common),
        tuple(describe_fingerprint_differences(baseline, manifest) if both_rendered else ()),
        tuple(warnings),
    )
    if out:
        write_page(validate_page_path(out), "drift.html", drift=result, dataset=dataset, against=against)
    return result


def _load_manifest(argument: str | Path) -> Manifest:
    path = expand_user_path(argument)
    manifest = read_manifest(path.parent, path.name) if path.is_file() else read_manifest(path)
    if not manifest.summary.frames:
        raise InputError(f"{path} has no finished frames to compare. Run the command that created it again.")
    return manifest


def _get_distributions(manifest: Manifest) -> dict[tuple[str, str], MetricDistribution]:
    scopes = {"frames": manifest.summary.of_frames, "animals": manifest.summary.of_animals}
    return {(name, scope): metrics[name] for scope, metrics in scopes.items() for name in metrics}


def _compute_shift(
    metric: str, scope: str, pair: Sequence[MetricDistribution], frame_counts: Sequence[int]
) -> DistributionShift:
    """Compare the tail fractions of a numeric metric's `bins`, or the category fractions of `names`."""
    first, second = pair
    keys = sorted(first.bins | second.bins, key=float) or sorted(first.names | second.names)
    counts = np.array([[(side.bins or side.names).get(key, 0) for key in keys] for side in pair])
    fractions = counts / [[first.total], [second.total]]
    if first.bins:
        fractions = fractions[:, ::-1].cumsum(axis=1)[:, ::-1].clip(0, 1)
    sample_sizes = np.array(list(map(_estimate_effective_sample_size, pair, fractions, frame_counts)))
    # The Anscombe transform gives rare and common fractions equal variance, which exposes a missing tail.
    angles = 2 * np.arcsin(np.sqrt((fractions.T * sample_sizes + 3 / 8) / (sample_sizes + 3 / 4))).T
    z_scores = np.abs(angles[0] - angles[1]) / np.sqrt((1 / sample_sizes).sum())
    distances = np.abs(fractions[0] - fractions[1])
    min_limit = max(_compute_outlier_fraction(frame_counts), MIN_DIFFERENCE)
    limits = (distances * Z_THRESHOLD / z_scores.clip(1e-9)).clip(min_limit, 1)
    index = int((distances / limits).argmax())
    fraction, baseline, distance, limit = np.c_[*fractions, distances, limits][index].round(4).tolist()
    condition = f"have {format_number(float(keys[index]))} or more" if first.bins else f"are {keys[index]}"
    return DistributionShift(metric, scope, distance, limit, condition, fraction, baseline, distance > limit)


def _estimate_effective_sample_size(
    distribution: MetricDistribution, fractions: NDArray[np.float64], frame_count: int
) -> float:
    """Animals in one frame are correlated. `distribution.noise` is the standard error of its fractions."""
    size = (fractions * (1 - fractions)).max() / distribution.noise**2 if distribution.noise else frame_count
    return min(max(size, frame_count / 2), distribution.total)


def _compute_outlier_fraction(frame_counts: Sequence[int]) -> float:
    return sum(OUTLIER_FRAMES / frame_count for frame_count in frame_counts)
