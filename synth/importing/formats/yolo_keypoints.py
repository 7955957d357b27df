"""The keypoints that follow the box in YOLO pose rows."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched

import numpy as np

from synth.datasets.annotations import Category
from synth.importing import raw_annotations as raw
from synth.importing.formats.yolo_config import YoloConfig
from synth.importing.formats.yolo_rows import (
    MAX_INVALID_FRACTION,
    MAX_NORMALISED_COORDINATE,
    MIN_POLYGON_VALUES,
    YoloRow,
)
from synth.importing.keypoints import format_keypoint_indices
from synth.importing.raw_annotations import ImportDiagnostics, Keypoint, RawShape

MIN_SCORE = 0.5  # of a predicted keypoint; a lower one is unlabelled
EDGE_TOLERANCE = 0.01  # of the image size, as in Ultralytics
INVALID_KEYPOINTS_REASON = "invalid keypoints (the boxes are kept)"


@dataclass(frozen=True)
class PoseLayout:
    """The keypoints of every row of one export."""

    schema: Category  # without a name
    dimension_count: int  # 2 for x and y, or 3 with a visibility flag or a score

    def add_keypoints(self, shape: RawShape, row: YoloRow, diagnostics: ImportDiagnostics) -> None:
        """Invalid keypoints do not exclude the image, because a box model does not need them."""
        if row.geometry == "box" and len(row.values) > 4:
            try:
                shape.keypoints, shape.keypoint_schema = self._parse_keypoints(row), self.schema
            except ValueError as error:
                diagnostics.add_entry("left_out", row.location, INVALID_KEYPOINTS_REASON, str(error))

    def _parse_keypoints(self, row: YoloRow) -> tuple[Keypoint, ...]:
        keypoint_shape = len(self.schema.keypoints), self.dimension_count
        if not _has_keypoint_shape(row, keypoint_shape):
            raise ValueError(_describe_mismatch(row, keypoint_shape))
        values = row.values[4 : 4 + np.prod(keypoint_shape)].tolist()
        flags = values[2::3] if self.dimension_count == 3 else [2.0] * keypoint_shape[0]
        if not set(flags) <= {-1, 0, 1, 2}:
            if not 0 <= min(flags) <= max(flags) <= 1:
                invalid = next(flag for flag in flags if flag not in (0, 1, 2))
                raise ValueError(f"a keypoint's visibility must be 0, 1 or 2, not {invalid:g}")
            flags = [2 * (score >= MIN_SCORE) for score in flags]
        keypoints = []
        for (x, y, *_), flag in zip(batched(values, self.dimension_count, strict=True), flags, strict=True):
            if flag <= 0 or x == y == 0 or (self.dimension_count == 2 and min(x, y) < 0):
                keypoints.append(raw.UNLABELLED_KEYPOINT)
            elif max(x, y) >= MAX_NORMALISED_COORDINATE:
                raise ValueError(f"a keypoint must be a fraction of the image size, not ({x:g}, {y:g})")
            else:
                keypoints.append((_snap_to_image(x), _snap_to_image(y), int(flag)))
        return tuple(keypoints)


def _snap_to_image(coordinate: float) -> float:
    clipped = min(max(coordinate, 0.0), 1.0)
    return clipped if abs(clipped - coordinate) <= EDGE_TOLERANCE else coordinate


def _has_keypoint_shape(row: YoloRow, keypoint_shape: tuple[int, int]) -> bool:
    """Return True if the row is a box and these keypoints, with at most a score and a track ID."""
    match len(row.values) - 4 - keypoint_shape[0] * keypoint_shape[1]:
        case 0 | 1:
            return True
        case 2:  # unlike one more keypoint
            return any(value >= 1 and value.is_integer() for value in row.values[-2:].tolist())
    return False


def _describe_mismatch(row: YoloRow, keypoint_shape: tuple[int, int]) -> str:
    return (
        f"kpt_shape {list(keypoint_shape)} needs {keypoint_shape[0] * keypoint_shape[1]} numbers after the "
        f"box, but the row has {len(row.values) - 4}"
    )


def find_pose_layout(
    rows: Sequence[YoloRow], configs: Sequence[YoloConfig], diagnostics: ImportDiagnostics
) -> PoseLayout | None:
    """Return the layout that `kpt_shape` declares or visibility flags show. Needs `infer_layouts` first."""
    rows = [row for row in rows if row.geometry == "box" and len(row.values) >= MIN_POLYGON_VALUES]
    if not rows:
        return None
    shapes = [(config.keypoint_shape, config) for config in configs if config.keypoint_shape]
    for shape, config in shapes:
        if 2 * sum(_has_keypoint_shape(row, shape) for row in rows) >= len(rows):
            return PoseLayout(_build_schema(config, shape[0], diagnostics), shape[1])
    if shapes:
        shape, config = shapes[0]
        row = next(row for row in rows if not _has_keypoint_shape(row, shape))
        reason = "all keypoints, because most rows do not match kpt_shape (the boxes are kept)"
        diagnostics.add_entry("left_out", row.location, reason, _describe_mismatch(row, shape))
    elif count := _infer_keypoint_count(rows):
        reason = f"rows like this are a box and {count} keypoints, as with kpt_shape: [{count}, 3]"
        diagnostics.add_entry("assumed", rows[0].location, reason)
        config = next((config for config in configs if config.is_yaml), YoloConfig(rows[0].label_file))
        return PoseLayout(_build_schema(config, count, diagnostics), 3)
    else:
        reason = (
            "rows like this are a box followed by keypoints, a score or a track ID, which are skipped "
            "(keypoints need kpt_shape in data.yaml)"
        )
        diagnostics.add_entry("assumed", rows[0].location, reason)
    return None


def _infer_keypoint_count(rows: Sequence[YoloRow]) -> int | None:
    """Return the count if every third value is a visibility flag. A single flag could be a track ID."""
    [(length, _)] = Counter(len(row.values) for row in rows).most_common(1)
    flags = np.array([row.values[6::3] for row in rows if len(row.values) == length])
    has_flags = np.isin(flags, (0, 1, 2)).all(axis=1)
    is_pose = has_flags.sum() >= (1 - MAX_INVALID_FRACTION) * len(rows) and flags[:, :-1].any()
    return flags.shape[1] if is_pose and (length - 4) % 3 == 0 else None


def _build_schema(config: YoloConfig, count: int, diagnostics: ImportDiagnostics) -> Category:
    """Every class shares the columns of a row, so `kpt_names` is used only if all classes agree."""
    names, flip_idx = format_keypoint_indices(count), tuple[int, ...]()
    if declared := config.keypoint_fields.get("kpt_names"):
        first, *others = declared.values() if isinstance(declared, dict) else [declared]
        is_valid = isinstance(first, list) and len(first) == len(set(map(str, first))) == count
        if is_valid and all(other == first for other in others):
            names = tuple(map(str, first))
        else:
            reason = f"kpt_names, which must be the same {count} distinct names for every class"
            diagnostics.add_entry("left_out", config.path, reason)
    if declared := config.keypoint_fields.get("flip_idx"):
        flip_idx = raw.parse_flip_indices(declared, count)
        if not flip_idx:
            reason = f"flip_idx, which must list each index from 0 to {count - 1} once"
            diagnostics.add_entry("left_out", config.path, reason)
    skeleton = tuple[tuple[int, int], ...]()
    with suppress(TypeError, ValueError, OverflowError):  # not a key of Ultralytics, and only for drawing
        skeleton = raw.parse_skeleton(config.keypoint_fields.get("skeleton") or (), count)
    return Category("", names, skeleton, flip_idx)
