"""Train, val and test splits without leakage: duplicates stay together, and sequences are split by time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

from scipy.cluster.hierarchy import DisjointSet

from synth.datasets.annotations import SPLITS, LabelledImage, Split
from synth.datasets.signatures import list_orientations
from synth.importing.partitioning import MIN_FRAMES_FOR_GAP, Partitioner
from synth.importing.quality_filters import DuplicateIndex, IndexPair, SourceImage
from synth.importing.raw_annotations import ImportDiagnostics
from synth.importing.sequences import compute_correlation, find_sequences, get_original_stem

type SplitsByIndex = dict[int, Split | None]  # None excludes an image

# Version 1 resumes the runs of release 0.3.0. It is not stratified, and keeps duplicates across given splits.
SPLIT_VERSION = 2
MAX_UNSPLIT_FRACTION = 0.1  # a sequence with at most this fraction of the images stays whole, and leaks less
MIN_AUGMENTED_CORRELATION = 0.5  # between an image and its cropped, rotated or recoloured copy


class SplitAssignment:
    """Keeps the source's splits, and takes the missing ones from train. The result is deterministic.

    Of two duplicates in different source splits, the one in the earlier split is excluded.
    `reserved_splits` are splits that the source defines, but whose images are not in `images`.
    """

    def __init__(
        self,
        images: Sequence[SourceImage],
        diagnostics: ImportDiagnostics,
        reserved_splits: Collection[Split] = (),
        version: int = SPLIT_VERSION,
    ) -> None:
        self.images, self._diagnostics = images, diagnostics
        sequences = find_sequences(images)
        self.duplicates = (
            DuplicateIndex(images, sequences=sequences)
            if version > 1
            else DuplicateIndex(images, compare_orientations=False)
        )
        self._stems = list(map(get_original_stem, images))
        declared = {*(source.image.split for source in images), *reserved_splits}
        has_splits = len({split or "train" for split in declared}) > 1  # a single subset is the whole dataset
        splits: SplitsByIndex = {}
        for index, source in enumerate(images):
            splits[index] = (has_splits and source.image.split) or "train"
            if has_splits and not source.image.split:
                reason = "images in none of the source's splits belong to train"
                diagnostics.add_entry("assumed", source.image.path, reason)
        # Each image that is excluded because another source split has its duplicate, and that duplicate.
        self.copies = self._find_source_copies(splits) if version > 1 else {}
        remaining = {split for index, split in splits.items() if index not in self.copies} | {
            *reserved_splits
        }
        self.source_splits = frozenset(filter(None, declared & remaining if len(remaining) > 1 else ()))
        # Generated splits alternate too, between lighting conditions, but with gaps.
        self.interleaved_sequences = [frames for frames in sequences if _is_interleaved(frames, splits)]
        missing_splits = [split for split in SPLITS[1:] if split not in self.source_splits]
        if missing_splits:
            # Train is divided with its copies, so that excluding a copy moves no other image.
            partitioner = Partitioner(images, missing_splits, stratify=version > 1)
            indices = [index for index in splits if splits[index] == "train"]
            assigned = self._partition_images(indices, sequences, partitioner)
            # Splits can still share duplicates, for example when animals lie still for hours.
            splits |= assigned | dict.fromkeys(self._find_leaks(assigned))
        self._report_exclusions(splits)
        splits |= dict.fromkeys(self.copies)
        self.splits = {index: split for index, split in splits.items() if split}  # without excluded images

    def list_images(self) -> tuple[LabelledImage, ...]:
        """Return every image with its assigned split, which is None for an excluded image."""
        return tuple(replace(entry.image, split=self.splits.get(i)) for i, entry in enumerate(self.images))

    def find_shared_names(self, splits: dict[int, Split]) -> list[IndexPair]:
        """Return pairs of Roboflow images in different `splits` whose originals had the same name."""
        return [
            pair for pair in self._find_augmented_pairs(list(splits)) if splits[pair[0]] != splits[pair[1]]
        ]

    def _report_exclusions(self, splits: SplitsByIndex) -> None:
        for index, source in enumerate(self.images):
            if index in self.copies:
                original = self.images[self.copies[index]].image
                reason = "near-duplicates of an image in another split, which is kept"
                detail = f"duplicates {original.path.name} in {original.split or 'train'}"
                self._diagnostics.add_entry("left_out", source.image.path, reason, detail)
            elif splits[index] is None:
                reason = "frames too close to another split, in time or in content"
                self._diagnostics.add_entry("left_out", source.image.path, reason)

    def _find_source_copies(self, splits: SplitsByIndex) -> dict[int, int]:
        """Map each image to its duplicate in a later split.

        If that would leave no training image, the held-out splits were copied from train. Their copies are
        then mapped to train instead.
        """
        members = {split: [index for index in splits if splits[index] == split] for split in SPLITS}
        pairs: list[IndexPair] = []  # of an image, and its duplicate in a later split
        for earlier, later in (
            (members[first], members[second]) for first, second in combinations(SPLITS, 2)
        ):
            # Nearest neighbours are not symmetric, so search in both directions.
            pairs += [
                (copy, original) for original, copy in self.duplicates.find_matches(later, earlier).items()
            ]
            pairs += self.duplicates.find_matches(earlier, later).items()
            pairs += self._find_augmented_copies(earlier, later)
        copies = dict(pairs)
        if all(index in copies for index in members["train"]):
            return dict(
                (second, first) if splits[first] == "train" else (first, second) for first, second in pairs
            )
        return copies

    def _find_augmented_copies(self, queries: Sequence[int], candidates: Sequence[int]) -> list[IndexPair]:
        """Pair each query with a Roboflow copy of the same original. Unrelated originals share names too."""
        candidates_by_stem = defaultdict(list)
        for index in filter(self._is_augmented, candidates):
            candidates_by_stem[self._stems[index]].append(index)
        return [
            (query, candidate)
            for query in filter(self._is_augmented, queries)
            for candidate in candidates_by_stem[self._stems[query]]
            if _has_similar_content(self.images[query], self.images[candidate])
        ]

    def _partition_images(
        self, indices: list[int], sequences: list[list[int]], partitioner: Partitioner
    ) -> SplitsByIndex:
        """Split long sequences by time, and assign the other images in groups that must stay together."""
        assigned: SplitsByIndex = {}
        grouping = DisjointSet(indices)
        for sequence in sequences:
            frames = [index for index in sequence if index in grouping]
            is_long = len(frames) >= MIN_FRAMES_FOR_GAP or len(frames) > len(indices) / 2
            if is_long and len(frames) > MAX_UNSPLIT_FRACTION * len(indices):
                copies = self._group_by_stem(frames)
                for group, split in zip(copies, partitioner.split_by_time(copies), strict=True):
                    assigned |= dict.fromkeys(group, split)
            else:
                for pair in pairwise(frames):
                    grouping.merge(*pair)

        remaining = [index for index in indices if index not in assigned]
        for pair in (*self.duplicates.find_pairs(remaining), *self._find_augmented_pairs(remaining)):
            grouping.merge(*pair)
        sequence_matches = self.duplicates.find_matches(remaining, list(assigned))
        groups = [sorted(group) for group in grouping.subsets() if min(group) not in assigned]
        # Sorting by content hash makes the result independent of paths, and stable when images are added.
        groups.sort(key=lambda group: min(self.images[index].statistics.sha256 for index in group))
        target_size = partitioner.compute_held_out_size(len(remaining), min_size=0 if assigned else 1)
        free_groups = []
        for group in groups:
            if matches := [sequence_matches[index] for index in group if index in sequence_matches]:
                assigned |= dict.fromkeys(group, assigned[matches[0]])
            else:
                free_groups.append(group)
        for group, split in zip(
            free_groups, partitioner.distribute_groups(free_groups, target_size), strict=True
        ):
            assigned |= dict.fromkeys(group, split)
        return assigned

    def _group_by_stem(self, indices: Iterable[int]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in indices:
            groups[self._stems[index]].append(index)
        return list(groups.values())

    def _is_augmented(self, index: int) -> bool:
        return self._stems[index] != self.images[index].image.path.stem

    def _find_augmented_pairs(self, indices: Sequence[int]) -> list[IndexPair]:
        """Pair Roboflow's copies of one image by name, because crops and rotations change the pHash."""
        groups = self._group_by_stem(filter(self._is_augmented, indices))
        return [(copy, first) for first, *copies in groups for copy in copies]

    def _find_leaks(self, splits: SplitsByIndex) -> dict[int, int]:
        """Map each held-out image to its duplicate or augmented copy in an earlier split."""
        members = {split: [index for index in splits if splits[index] == split] for split in SPLITS}
        leaks: dict[int, int] = {}
        for earlier, later in combinations(SPLITS, 2):
            pairs = self._find_augmented_pairs(members[earlier] + members[later])
            augmented_leaks = {copy: first for copy, first in pairs if splits[copy] != splits[first]}
            leaks = augmented_leaks | self.duplicates.find_matches(members[later], members[earlier]) | leaks
        return leaks


def _has_similar_content(first: SourceImage, second: SourceImage) -> bool:
    thumbnails = list_orientations(second.statistics.thumbnail)
    return len(first.image.annotations) == len(second.image.annotations) and any(
        compute_correlation(first.statistics.thumbnail, thumbnail) >= MIN_AUGMENTED_CORRELATION
        for thumbnail in thumbnails
    )


def _is_interleaved(frames: list[int], splits: SplitsByIndex) -> bool:
    pairs = pairwise(filter(None, map(splits.get, frames)))
    return sum(previous != current for previous, current in pairs) > max(4, len(frames) / 20)
