"""The keypoints that a pose model predicts, and their similarity to labels."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from synth.datasets.annotations import Annotation, Category
from synth.importing.keypoints import format_keypoint_indices

MASK_AREA_FRACTION = 0.53  # of a box, for a label without a mask, as in Ultralytics and xtcocotools
_SIDE_PATTERN = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OPPOSITE_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


class KeypointSchema(BaseModel, frozen=True):
    """The keypoints of every class of a model. The fields are as in `Category`."""

    names: tuple[str, ...] = Field(min_length=1)
    skeleton: tuple[tuple[int, int], ...] = ()
    flip_idx: tuple[int, ...]

    @model_validator(mode="after")
    def _validate_indices(self) -> Self:
        indices = range(len(self.names))
        if sorted(self.flip_idx) != list(indices):
            raise ValueError(f"flip_idx must be a permutation of 0 to {indices[-1]}")
        if any(index not in indices for edge in self.skeleton for index in edge):
            raise ValueError(f"skeleton must have indices from 0 to {indices[-1]}")
        return self

    @classmethod
    def from_category(cls, category: Category) -> Self:
        """COCO has no `flip_idx`, so without one the names pair up by `left` and `right`, or `l` and `r`."""
        flip_idx = category.flip_idx or _pair_opposite_sides(category.keypoints)
        return cls(names=category.keypoints, skeleton=category.skeleton, flip_idx=flip_idx)

    @classmethod
    def from_count(cls, count: int) -> Self:
        """Return the schema of a model whose keypoints have no names."""
        return cls(names=format_keypoint_indices(count), flip_idx=tuple(range(count)))

    def find_indices(self, names: Sequence[str]) -> list[int] | None:
        """Return the index of each of `names`, or None if one is unknown. Unnamed ones match in order."""
        if tuple(names) == self.names or is_unnamed(names) or is_unnamed(self.names):
            return list(range(len(names))) if len(names) == len(self.names) else None
        return list(map(self.names.index, names)) if set(names) <= set(self.names) else None


def is_unnamed(names: Sequence[str]) -> bool:
    return tuple(names) == format_keypoint_indices(len(names))


def describe_keypoints(names: Sequence[str]) -> str:
    return f"{len(names)} unnamed keypoints" if is_unnamed(names) else f"the keypoints {', '.join(names)}"


def _pair_opposite_sides(names: Sequence[str]) -> tuple[int, ...]:
    keys = [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[LR])(?=[A-Z][a-z])", "_", name).lower() for name in names]
    opposites = [_SIDE_PATTERN.sub(lambda match: _OPPOSITE_SIDES[match[0]], key) for key in keys]
    return tuple(
        keys.index(opposite) if keys.count(opposite) == keys.count(key) == 1 else index
        for index, (key, opposite) in enumerate(zip(keys, opposites, strict=True))
    )


def has_keypoints(label: Annotation) -> bool:
    return any(state for _, _, state in label.keypoints)


def get_oks_sigma(keypoint_count: int) -> float:
    """Return the OKS constant of every keypoint. This is Ultralytics' default for a custom skeleton."""
    return 1 / keypoint_count


def compute_oks(keypoints: NDArray[np.float64], labels: Sequence[Annotation]) -> NDArray[np.float64]:
    """Return the (N, M) object keypoint similarity of (N, K, 3) `keypoints` to M `labels`, as COCO does.

    For a label without keypoints, distances are measured to its box, enlarged to three times its size.
    """
    points, variance = keypoints[..., :2], (2 * get_oks_sigma(keypoints.shape[1])) ** 2
    similarities = np.zeros((len(keypoints), len(labels)))
    for column, label in enumerate(labels):
        corner, size = np.reshape(label.bbox, (2, 2))
        if has_keypoints(label):
            targets = np.array(label.keypoints)
            offsets = (points - targets[:, :2])[:, targets[:, 2] > 0]
        else:
            offsets = points - points.clip(corner - size, corner + 2 * size)
        area = label.area if label.segmentation else MASK_AREA_FRACTION * size.prod()
        errors = (offsets**2).sum(axis=2) / (2 * variance * (area + np.spacing(1)))
        similarities[:, column] = np.exp(-errors).mean(axis=1)
    return similarities
