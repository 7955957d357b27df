"""Dataset statistics, accumulated one image at a time in constant memory.

The models' field names are stored in the manifest.
"""

import math
import zlib
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from synth.datasets.annotations import Annotation, AppliedCorrection, LabelledImage
from synth.datasets.defects import parse_defects

GROUP_COUNT = 61  # prime, so that it does not alias with the periodic assignment of splits or targets
GALLERY_FRAME_COUNT = 12
EXAMPLE_COUNT = 4
MAX_METRICS = 48
MAX_NAMES = 256  # distinct values of a categorical metric
MIN_BIN_WIDTH = 0.001
OTHER_NAMES = "(others)"

type _Histograms = dict[str, _MetricHistogram]  # by metric name
type _Ranking = list[tuple[float, str, int | None]]  # ascending (sort key, image path, sample index)


class ExampleFrame(BaseModel):
    file: str
    take: int | None = None  # sample index
    value: float | None = None


class MetricDistribution(BaseModel):
    """The histogram of one metric: `bins` if it is numeric, and `names` if it is categorical."""

    total: int  # number of values
    bins: dict[str, int] = {}  # by lower edge, which has two significant digits
    names: dict[str, int] = {}
    least: float | None = None  # minimum
    mean: float | None = None
    most: float | None = None  # maximum
    noise: float = 0  # the largest standard error of a category's fraction, or of the empirical CDF
    lowest: list[ExampleFrame] = []  # the frames with the smallest values
    highest: list[ExampleFrame] = []


class CheckStatistics(BaseModel):
    """The corrections that one quality check triggered."""

    measure: str  # the metric that is checked
    takes: int = 0  # number of corrected samples
    corrections: dict[str, int] = {}  # number of applications, by correction name
    examples: list[ExampleFrame] = []


class DatasetSummary(BaseModel):
    frames: int = 0
    animals: int = 0
    splits: dict[str, int] = {}
    of_frames: dict[str, MetricDistribution] = {}  # by frame metric
    of_animals: dict[str, MetricDistribution] = {}  # by animal metric
    corrections: dict[str, CheckStatistics] = {}  # by check name
    samples: list[ExampleFrame] = []  # a pseudo-random selection for the report's gallery


def compute_bin_width(value: float) -> float:
    return max(10.0 ** (math.floor(math.log10(abs(value))) - 1), MIN_BIN_WIDTH) if value else MIN_BIN_WIDTH


def compute_bin_lower_edge(value: float) -> float:
    width = compute_bin_width(value)
    return round(math.floor(value / width + 1e-6) * width, 3)


class _MetricHistogram:
    """Counts the values of one metric.

    Frames are assigned round-robin to groups, and the standard error is estimated from the variance between
    groups. This cluster-robust estimate holds although size and visibility are correlated within a frame.
    """

    def __init__(self, is_numeric: bool) -> None:
        self.is_numeric = is_numeric
        self.counts_by_group: defaultdict[int, Counter[Any]] = defaultdict(Counter)
        self.names: set[str] = set()
        self.sum, self.minimum, self.maximum = 0.0, math.inf, -math.inf

    def add_values(self, values: Sequence[Any], group: int) -> None:
        if not self.is_numeric:
            self.counts_by_group[group].update(map(self._register_name, values))
        elif numbers := [value for value in values if _is_finite_number(value)]:
            self.counts_by_group[group].update(map(compute_bin_lower_edge, numbers))
            self.sum += sum(numbers)
            self.minimum, self.maximum = min(self.minimum, *numbers), max(self.maximum, *numbers)

    def _register_name(self, value: Any) -> str:
        name = str(value)
        if len(self.names) < MAX_NAMES:
            self.names.add(name)
        return name if name in self.names else OTHER_NAMES

    def build_distribution(self) -> MetricDistribution:
        keys = sorted(set().union(*self.counts_by_group.values()))
        table = np.array([[counts[key] for key in keys] for counts in self.counts_by_group.values()])
        group_sizes, total = table.sum(axis=1, keepdims=True), int(table.sum())
        counts = dict(zip(map(str, keys), table.sum(axis=0).tolist(), strict=True))
        if self.is_numeric:
            table = table.cumsum(axis=1)
        sum_of_squares = ((table - group_sizes * table.sum(axis=0) / total) ** 2).sum(axis=0).max()
        standard_error = round(math.sqrt(sum_of_squares * len(table) / max(len(table) - 1, 1)) / total, 5)
        if not self.is_numeric:
            return MetricDistribution(total=total, names=counts, noise=standard_error)
        mean = self.sum / total
        return MetricDistribution(
            total=total, bins=counts, noise=standard_error, least=self.minimum, mean=mean, most=self.maximum
        )


class StatisticsAccumulator:
    """Call `add_image` for every labelled image, then `build_summary`."""

    def __init__(self) -> None:
        self._split_counts: Counter[str] = Counter()
        self._animal_count = 0
        self._frame_histograms: _Histograms = {}
        self._animal_histograms: _Histograms = {}
        self._lowest: defaultdict[str, _Ranking] = defaultdict(list)
        self._highest: defaultdict[str, _Ranking] = defaultdict(list)
        self._gallery: _Ranking = []
        self._checks: dict[str, CheckStatistics] = {}

    def add_image(self, image: LabelledImage, path: str, sample_index: int | None = None) -> None:
        """`path` is relative to the dataset. `sample_index` is None for an imported image."""
        group = self._split_counts.total() % GROUP_COUNT
        self._split_counts[str(image.split)] += 1
        animals = [annotation for annotation in image.annotations if not annotation.iscrowd]
        self._animal_count += len(animals)
        for name, values in _collect_animal_metrics(animals).items():
            _update_histogram(self._animal_histograms, name, values, group)
        for name, value in _collect_frame_metrics(image, len(animals), sample_index is not None).items():
            _update_histogram(self._frame_histograms, name, [value], group)
            if _is_finite_number(value) and name in self._frame_histograms:
                _update_ranking(self._lowest[name], (value, path, sample_index), EXAMPLE_COUNT)
                _update_ranking(self._highest[name], (-value, path, sample_index), EXAMPLE_COUNT)
        _update_ranking(self._gallery, (zlib.crc32(path.encode()), path, sample_index), GALLERY_FRAME_COUNT)

    def add_corrections(
        self, corrections: Sequence[AppliedCorrection], first_image_path: str | None, sample_index: int
    ) -> None:
        for check in dict.fromkeys(correction.check for correction in corrections):
            applied = [correction for correction in corrections if correction.check == check]
            statistics = self._checks.setdefault(check, CheckStatistics(measure=applied[0].measure))
            statistics.takes += 1
            for name in (correction.correction for correction in applied):
                statistics.corrections[name] = statistics.corrections.get(name, 0) + 1
            if first_image_path and len(statistics.examples) < EXAMPLE_COUNT:
                example = ExampleFrame(file=first_image_path, take=sample_index, value=applied[0].value)
                statistics.examples.append(example)

    def build_summary(self) -> DatasetSummary:
        frame_metrics, animal_metrics = (
            {name: histogram.build_distribution() for name, histogram in histograms.items()}
            for histograms in (self._frame_histograms, self._animal_histograms)
        )
        for name, distribution in frame_metrics.items():
            distribution.lowest = _list_examples(self._lowest[name], sign=1)
            distribution.highest = _list_examples(self._highest[name], sign=-1)
        gallery = sorted(self._gallery, key=lambda entry: entry[1])
        return DatasetSummary(
            frames=self._split_counts.total(),
            animals=self._animal_count,
            splits=dict(self._split_counts),
            of_frames=frame_metrics,
            of_animals=animal_metrics,
            corrections=self._checks,
            samples=[ExampleFrame(file=path, take=index) for _, path, index in gallery],
        )


def _collect_frame_metrics(image: LabelledImage, animal_count: int, is_rendered: bool) -> dict[str, Any]:
    metrics: dict[str, Any] = {"count": animal_count, "width": image.width, "height": image.height}
    if is_rendered:
        metrics["corrections"] = len(image.scene.get("corrections", ()))
    for name, value in image.scene.items():
        # The strings of an imported image are file and camera names, which have no useful distribution.
        if _is_finite_number(value) or (is_rendered and isinstance(value, str)):
            metrics.setdefault(name, value)
    return metrics


def _collect_animal_metrics(animals: Sequence[Annotation]) -> dict[str, list[Any]]:
    metrics: defaultdict[str, list[Any]] = defaultdict(list)
    metrics["class"] = [animal.category for animal in animals]
    metrics["size_px"] = [math.sqrt(animal.bbox[2] * animal.bbox[3]) for animal in animals]
    metrics["visibility"] = [animal.visibility for animal in animals if animal.visibility is not None]
    metrics["truncation"] = [animal.truncation for animal in animals if animal.truncation is not None]
    metrics["defect"] = [defect.type for animal in animals for defect in parse_defects(animal) or ()]
    reserved_names = {name for name in metrics if name != "defect" or metrics[name]}
    for animal in animals:
        for name, value in animal.attributes.items():
            if isinstance(value, str | bool) and name not in reserved_names:
                metrics[name].append(value)
    return metrics


def _update_histogram(histograms: _Histograms, name: str, values: Sequence[Any], group: int) -> None:
    if values and name not in histograms and len(histograms) < MAX_METRICS:
        histograms[name] = _MetricHistogram(_is_finite_number(values[0]))
    if values and name in histograms:
        histograms[name].add_values(values, group)


def _update_ranking(ranking: _Ranking, entry: tuple[float, str, int | None], max_length: int) -> None:
    insort(ranking, entry)
    del ranking[max_length:]


def _list_examples(ranking: _Ranking, sign: int) -> list[ExampleFrame]:
    return [ExampleFrame(file=path, take=index, value=sign * key) for key, path, index in ranking]


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, float | int) and not isinstance(value, bool) and math.isfinite(value)
