"""Dividing frame sequences and independent groups into splits that cover each lighting and class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import ceil

import numpy as np
from scipy.ndimage import maximum_filter1d
from skimage.filters import threshold_otsu

from synth.datasets.annotations import SPLITS, Split
from synth.datasets.class_mapping import list_annotated_classes
from synth.importing.quality_filters import SourceImage

type Group = list[int]  # indices of images that must be in one split
type Partition = Sequence[Split | None]  # the split of each group; None excludes it

HELD_OUT_FRACTION = 0.2  # for each of val and test, as in the papers' 6:2:2 split
GAP_FRACTION = 0.03  # of a sequence, excluded between any two of its splits
MIN_FRAMES_FOR_GAP = 10
HELD_OUT_POSITION_COUNT = 10  # positions of the held-out segments that are tried in a sequence
MIN_LIGHTING_RATIO = 1.8  # in brightness or chroma, between two lighting conditions
NOISE_LEVEL = 4  # in 8-bit levels; added before taking ratios, so that sensor noise forms no condition


class Partitioner:
    """Takes `held_out_splits` from groups of `images`, and leaves the rest in train.

    With `stratify`, it departs from the plain partition if that misses a lighting condition or a class.
    """

    def __init__(
        self, images: Sequence[SourceImage], held_out_splits: Sequence[Split], stratify: bool
    ) -> None:
        self._images, self._held_out_splits, self._stratify = images, held_out_splits, stratify
        self._training_classes: set[str] = set()  # with a box in train, from earlier calls

    def compute_held_out_size(self, image_count: int, min_size: int = 1) -> int:
        size = max(round(HELD_OUT_FRACTION * image_count), min_size)
        return size if image_count > len(self._held_out_splits) else 0

    def split_by_time(self, frames: Sequence[Group]) -> Partition:
        """Put train first and test last, as in deployment, with a gap between splits.

        Each lighting condition is split separately if needed. The held-out segments move to an earlier
        position only if they contain every box of a class.
        """
        gap_size = ceil(GAP_FRACTION * len(frames)) if len(frames) >= MIN_FRAMES_FOR_GAP else 0
        plain = self._build_segments(len(frames), gap_size)
        if not self._stratify:
            return plain
        strata, classes = self._group_by_lighting(frames), self._list_new_classes(frames)
        candidates = []
        for position in range(HELD_OUT_POSITION_COUNT):
            for parts in ([range(len(frames))], strata):
                splits: dict[int, Split | None] = {}
                for part in parts:
                    segments = self._build_segments(len(part), gap_size)
                    offset = -len(part) * position // HELD_OUT_POSITION_COUNT
                    splits |= zip(part, segments[-offset:] + segments[:-offset], strict=True)
                candidate = _insert_gaps([splits[index] for index in range(len(frames))], gap_size)
                # Scattered frames of one condition would leave little between their gaps.
                if set(candidate) >= set(plain) - {None} and 2 * candidate.count("train") >= plain.count(
                    "train"
                ):
                    missing_count = len(_find_missing_classes(classes, candidate))
                    score = missing_count, position > 0, _count_imbalances(frames, strata, candidate)
                    candidates.append((score, candidate))
            if candidates and min(score for score, _ in candidates)[0] == 0:
                break
        best = min(candidates, key=lambda entry: entry[0])[1]
        self._training_classes |= set().union(*classes) - _find_missing_classes(classes, best)
        return best

    def distribute_groups(self, groups: Sequence[Group], target_size: int) -> Partition:
        """Fill each held-out split with about `target_size` images, taking `groups` in order."""
        plain = self._fill_splits(groups, range(len(groups)), target_size)
        if not (self._stratify and groups):
            return plain
        strata, classes = self._group_by_lighting(groups), self._list_new_classes(groups)
        order = list(range(len(groups)))
        if _count_imbalances(groups, strata, plain):
            # Sort by quantile within the stratum, so that any run of groups samples all strata in proportion.
            quantiles = dict(pair for stratum in strata for pair in _compute_quantiles(groups, stratum))
            order.sort(key=quantiles.__getitem__)
        partition = self._fill_splits(groups, order, target_size)
        while missing := _find_missing_classes(classes, partition):
            reserved: set[int] = set()  # for train
            for index in order:
                if classes[index] & missing and len(order) - len(reserved) > len(self._held_out_splits):
                    reserved.add(index)
                    missing -= classes[index]
            order = [index for index in order if index not in reserved]
            candidate = self._fill_splits(groups, order, target_size)
            if not reserved or set(candidate) < set(partition):
                break
            partition = candidate
        return partition

    def _build_segments(self, frame_count: int, gap_size: int) -> list[Split | None]:
        """Return the splits of consecutive frames. Too few frames for every split are all train."""
        size = self.compute_held_out_size(frame_count - gap_size * len(self._held_out_splits))
        tail: list[Split | None] = []
        for split in self._held_out_splits if size else ():
            tail += [*[None] * gap_size, *[split] * size]
        return [*[SPLITS[0]] * (frame_count - len(tail)), *tail]

    def _fill_splits(self, groups: Sequence[Group], order: Iterable[int], target_size: int) -> Partition:
        """Groups that are not in `order` stay in train."""
        partition: list[Split] = ["train"] * len(groups)
        sizes = list(map(len, groups))
        for split in reversed(self._held_out_splits):
            capacity, unassigned = target_size, []
            for index in order:
                if sizes[index] < 2 * capacity:
                    capacity -= sizes[index]
                    partition[index] = split
                else:
                    unassigned.append(index)
            if capacity == target_size > 0 and len(unassigned) > 1:  # an oversized split beats an empty one
                unassigned.remove(smallest := min(unassigned, key=sizes.__getitem__))
                partition[smallest] = split
            order = unassigned
        return partition

    def _group_by_lighting(self, groups: Sequence[Group]) -> list[list[int]]:
        """Return the indices into `groups` of each lighting condition: bright or dark, and colour or grey."""
        statistics = [self._images[group[0]].statistics for group in groups]
        is_bright = _threshold_levels([entry.median_brightness for entry in statistics])
        is_colourful = _threshold_levels([entry.median_chroma for entry in statistics])
        strata = defaultdict(list)
        for index, condition in enumerate(zip(is_bright, is_colourful, strict=True)):
            strata[condition].append(index)
        return list(strata.values())

    def _list_new_classes(self, groups: Sequence[Group]) -> list[set[str]]:
        """Return the classes of each group that have no box in train yet."""
        names = (list_annotated_classes(self._images[index].image for index in group) for group in groups)
        return [set(group_names) - self._training_classes for group_names in names]


def _threshold_levels(levels: Sequence[float]) -> list[bool]:
    """Divide `levels` by Otsu's threshold. All are False unless the parts differ by MIN_LIGHTING_RATIO."""
    logs = np.log(np.add(levels, NOISE_LEVEL))
    values, counts = np.unique(logs, return_counts=True)
    if len(values) > 1:
        is_high = logs > threshold_otsu(hist=(counts, values))
        if logs[is_high].mean() - logs[~is_high].mean() >= np.log(MIN_LIGHTING_RATIO):
            return list(map(bool, is_high))
    return [False] * len(levels)


def _insert_gaps(partition: Partition, gap_size: int) -> Partition:
    """Exclude each frame that is within `gap_size` frames of a later split."""
    ranks = np.array([SPLITS.index(split) if split else -1 for split in partition])
    is_clear = maximum_filter1d(ranks, 2 * gap_size + 1) == ranks
    return [split if keep else None for split, keep in zip(partition, is_clear, strict=True)]


def _find_missing_classes(classes: Sequence[set[str]], partition: Partition) -> set[str]:
    in_train = (names for names, split in zip(classes, partition, strict=True) if split == "train")
    return set().union(*classes) - set().union(*in_train)


def _count_imbalances(groups: Sequence[Group], strata: Sequence[Sequence[int]], partition: Partition) -> int:
    """Count the pairs of a stratum and a split that have under half of their proportional share of images."""
    counts: list[Counter[Split | None]] = [
        Counter(partition[index] for index in stratum for _ in groups[index]) for stratum in strata
    ]
    totals = sum(counts, Counter())
    return sum(
        2 * count[split] < round(count.total() * totals[split] / totals.total())
        for count in counts
        for split in SPLITS
    )


def _compute_quantiles(groups: Sequence[Group], stratum: Sequence[int]) -> Iterator[tuple[int, float]]:
    """Yield each index of `stratum`, with the fraction of its images that precede that group's centre."""
    ends = list(accumulate(len(groups[index]) for index in stratum))
    for index, end in zip(stratum, ends, strict=True):
        yield index, (end - len(groups[index]) / 2) / ends[-1]
