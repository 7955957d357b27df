"""Deciding what the numbers in YOLO rows mean.

After its class ID, a row has a box, a box and keypoints, or a polygon (an oriented box is one with four
vertices). A score, a track ID or both may follow. The formats share row lengths, so the layout is inferred
from all comparable rows of an export.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.formats.yolo_config import YoloConfig
from synth.importing.raw_annotations import PointArray, RawShape

type Geometry = Literal["box", "polygon"]

MAX_NORMALISED_COORDINATE = 2  # a shape may extend past the image, but 2 is a flag, an ID or in pixels
MIN_POLYGON_VALUES = 6
MIN_CONCLUSIVE_ROWS = 5  # fewer rows are judged together with the rest of the export
MIN_CONCLUSIVE_VERTICES = 12  # in all rows; fewer keypoints can form outlines by chance
MIN_CONCLUSIVE_MISFITS = 3  # boxes that exceed their images
MAX_BOX_ROW_LENGTHS = 4  # distinct lengths in an export of boxes or poses
MAX_SAMPLED_ROWS = 200
MAX_CHECKED_VERTICES = 50  # the self-intersection test is quadratic
MAX_INVALID_FRACTION = 0.1  # of the rows; more than this means that the layout is wrong
EDGE_TOLERANCE = 0.02  # of the image size
KEYPOINT_MARGIN = 0.25  # of the box size
_GEOMETRY_BY_TASK: dict[str | None, Geometry] = {
    "detect": "box",
    "pose": "box",
    "segment": "polygon",
    "obb": "polygon",
}


@dataclass(slots=True, eq=False)
class YoloRow:
    label_file: Path
    line_number: int
    class_id: int
    values: NDArray[np.float64]  # the numbers after the class ID
    may_end_with_id: bool  # the last value is an integer, and is not written like a coordinate (1.000000)
    geometry: Geometry = "box"
    has_score: bool = False  # of a polygon

    @property
    def location(self) -> str:
        return f"{self.label_file}:{self.line_number}"

    def build_shape(self, class_name: str) -> RawShape:
        """Raise ValueError if the values do not match `geometry` and `has_score`."""
        coordinates = self.values[:4] if self.geometry == "box" else self.get_polygon_values(self.has_score)
        if coordinates is None:
            raise ValueError(
                f"{len(self.values)} numbers do not form pairs of x and y like those of the other rows"
            )
        if np.abs(coordinates).max() >= MAX_NORMALISED_COORDINATE:
            raise ValueError("coordinates must be fractions of the image size, not pixels")
        if self.geometry == "polygon":
            return RawShape(class_name, self.location, polygons=(coordinates.reshape(-1, 2),))
        x, y, width, height = coordinates.tolist()
        return RawShape(
            class_name, self.location, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        )

    def get_polygon_values(self, has_score: bool) -> NDArray[np.float64] | None:
        """Return the values before the score and an optional track ID, or None for another layout."""
        has_id = (len(self.values) - has_score) % 2
        count = len(self.values) - has_score - has_id
        is_valid = (not has_id or self.may_end_with_id) and (not has_score or 0 <= self.values[count] <= 1)
        return self.values[:count] if is_valid and count >= MIN_POLYGON_VALUES else None


def parse_row(fields: list[str], label_file: Path, line_number: int) -> YoloRow:
    class_id, *values = map(raw.parse_number, fields)
    if class_id < 0 or not class_id.is_integer():
        raise ValueError(f"{fields[0]} is not a class ID")
    if len(values) < 4:
        raise ValueError(f"a line needs a class and four numbers, but has {len(fields)} fields")
    may_end_with_id = values[-1].is_integer() and (fields[-1].isdecimal() or not 0 <= values[-1] <= 1)
    return YoloRow(label_file, line_number, int(class_id), np.array(values), may_end_with_id)


def infer_layouts(rows: Sequence[YoloRow], configs: Sequence[YoloConfig]) -> None:
    """Set `geometry` and `has_score` in the rows of one export. Raise InputError if they stay ambiguous."""
    for group in _group_by_directory([row for row in rows if len(row.values) == 5]):
        _validate_fifth_value(group[0])
    for _, evidence in _group_by_directory([row for row in rows if len(row.values) < MIN_POLYGON_VALUES]):
        _validate_box_convention(evidence)
    long_rows = [row for row in rows if len(row.values) >= MIN_POLYGON_VALUES]
    for config in configs:
        if (shape := config.keypoint_shape) and _compute_fraction(
            0 <= len(row.values) - 4 - shape[0] * shape[1] <= 2 for row in long_rows
        ) >= 1 - MAX_INVALID_FRACTION:
            return
    _infer_geometries(long_rows, next((config.task for config in configs if config.task), None))

    files_with_boxes = {row.label_file for row in rows if len(row.values) == 4}  # these have no score column
    polygon_rows = [row for row in long_rows if row.geometry == "polygon"]
    for directory_rows, evidence in _group_by_directory(polygon_rows):
        has_score = _infer_polygon_score(evidence, files_with_boxes)
        for row in directory_rows:
            row.has_score = has_score


def _group_rows[Key](rows: Iterable[YoloRow], get_key: Callable[[YoloRow], Key]) -> list[list[YoloRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[get_key(row)].append(row)
    return list(groups.values())


def _group_by_directory(rows: list[YoloRow]) -> list[tuple[list[YoloRow], list[YoloRow]]]:
    """Return each directory's rows with the rows that decide their layout. Small directories are pooled."""
    groups = _group_rows(rows, lambda row: row.label_file.parent)
    small = [row for group in groups if len(group) < MIN_CONCLUSIVE_ROWS for row in group]
    result = [(group, group) for group in groups if len(group) >= MIN_CONCLUSIVE_ROWS]
    return [*result, (small, rows)] if small else result


def _compute_fraction(conditions: Iterable[object]) -> float:
    flags = list(map(bool, conditions))
    return sum(flags) / max(len(flags), 1)


def _validate_fifth_value(rows: list[YoloRow]) -> None:
    """Reject five values that are not a box followed by a score or track ID."""
    invalid = [row for row in rows if not (0 <= row.values[4] <= 1 or row.may_end_with_id)]
    if len(invalid) > MAX_INVALID_FRACTION * len(rows):
        raise InputError(
            f"{invalid[0].location}: {invalid[0].values[4]:g} after the box is neither a score from 0 to 1 "
            "nor a track ID. If it is an angle, export four corners instead. Otherwise delete that column."
        )
    leading, trailing = (_compute_fraction(_is_box(row.values[start:]) for row in rows) for start in (0, 1))
    if trailing >= 1 - MAX_INVALID_FRACTION and trailing - leading > 2 * MAX_INVALID_FRACTION:
        raise InputError(
            f"{rows[0].location}: the boxes in this directory fit their images only if a score or track ID "
            "precedes them. Write each row as class, x, y, width, height."
        )


def _validate_box_convention(rows: list[YoloRow]) -> None:
    """Reject boxes that often exceed their images, but never do if x and y are the top left corner."""
    misfits = [row for row in rows if not _is_box(row.values)]
    if len(misfits) < max(MIN_CONCLUSIVE_MISFITS, MAX_INVALID_FRACTION * len(rows)):
        return
    origins, others = np.hsplit(np.array([row.values[:4] for row in rows]), 2)
    for columns, ends in (("right, bottom", others), ("width, height", origins + others)):
        if (origins >= 0).all() and (origins < ends).all() and (ends <= 1 + 1e-3).all():
            raise InputError(
                f"{misfits[0].location}: {len(misfits)} of {len(rows)} boxes exceed their images, but all "
                f"fit as left, top, {columns}. Write each row as class, centre x, centre y, width, height."
            )


def _infer_geometries(rows: list[YoloRow], task: str | None) -> None:
    groups = [
        (group, len(evidence), _classify_geometry(evidence))
        for same_length in _group_rows(rows, lambda row: len(row.values))
        for group, evidence in _group_by_directory(same_length)
    ]
    polygon_count = sum(len(group) for group, _, geometry in groups if geometry == "polygon")
    box_count = sum(len(group) for group, _, geometry in groups if geometry == "box")
    lengths = sorted({len(row.values) for row in rows}) or [0]
    # Only polygons vary in length by more than a score and a track ID.
    has_varied_lengths = len(lengths) > MAX_BOX_ROW_LENGTHS or (
        not box_count and lengths[-1] - lengths[0] > 2
    )
    is_polygon_export = polygon_count > box_count or has_varied_lengths
    directory_sizes = Counter(row.label_file.parent for row in rows)
    for group, evidence_count, geometry in groups:
        # Among many lengths, a few polygons of one length can resemble poses by chance.
        is_minority = len(group) < directory_sizes[group[0].label_file.parent] / 4
        if (
            geometry != "polygon"
            and is_polygon_export
            and (is_minority or evidence_count < MIN_CONCLUSIVE_ROWS)
        ):
            geometry = "box" if all(map(_has_flags_or_id, group)) else "polygon"
        elif geometry is None and bool(polygon_count) != bool(box_count):
            geometry = "box" if box_count else "polygon"
        if not (geometry := geometry or _GEOMETRY_BY_TASK.get(task)):
            raise InputError(
                f"{group[0].location}: the {len(group[0].values)} numbers after the class may be a polygon, "
                "or a box followed by keypoints, a score or a track ID. The other rows do not show which. "
                "Add 'task: segment' to data.yaml for polygons, or 'task: detect' for boxes."
            )
        for row in group:
            row.geometry = geometry


def _classify_geometry(rows: list[YoloRow]) -> Geometry | None:
    """Return the geometry of rows of equal length, or None if both are plausible or neither is.

    Read as a box, a polygon's first two vertices often extend past the image. Read as a polygon, a box's
    (width, height) is a vertex far from the others, and its keypoints make the outline cross itself.
    """
    rows = rows[:: 1 + len(rows) // MAX_SAMPLED_ROWS]
    length, may_have_ids = len(rows[0].values), all(row.may_end_with_id for row in rows)
    if _compute_fraction(map(_has_flags_or_id, rows)) > (0 if may_have_ids and length == 6 else 0.5):
        return "box"
    box_fraction = _compute_fraction(_is_box(row.values) for row in rows)
    if box_fraction < 0.5:
        return "polygon"
    is_box_plausible = _compute_fraction(map(_is_box_with_extras, rows)) >= 0.8
    vertex_count = max(3, (length - may_have_ids) // 2)  # without a possible score and track ID
    polygons = [row.values[: 2 * vertex_count].reshape(-1, 2) for row in rows]
    outline_fraction = _compute_fraction(map(_is_outline, polygons))

    if length == 6 and may_have_ids and is_box_plausible:
        return "box" if len(rows) > 2 or not outline_fraction else None
    if len(rows) < MIN_CONCLUSIVE_ROWS and is_box_plausible:
        if vertex_count > 3 and all(map(_has_crossing_edges, polygons)):
            return "box"
        is_long = vertex_count > 3 and vertex_count * len(rows) >= MIN_CONCLUSIVE_VERTICES
        if not (is_long and outline_fraction == 1) and not all(map(_is_parallelogram, polygons)):
            return None
    if vertex_count == 3:  # any three points form a triangle, and a pose with one keypoint is rare
        if box_fraction >= 0.9 and outline_fraction <= 0.5:
            return "box" if is_box_plausible else None
        is_doubtful = may_have_ids or outline_fraction < 0.9
        return None if is_box_plausible and box_fraction >= 0.9 and is_doubtful else "polygon"
    if not is_box_plausible:
        return "polygon" if outline_fraction > 0.6 else None
    if outline_fraction <= 0.6:
        return "box"
    # Keypoints rarely form a convex or long outline by chance.
    is_unlikely_pose = vertex_count > 6 or _compute_fraction(map(_is_convex, polygons)) > 0.8
    return "polygon" if outline_fraction >= 0.9 and is_unlikely_pose else None


def _has_flags_or_id(row: YoloRow) -> bool:
    """Return True if a normalised box precedes a visibility flag or ID that no polygon row can have."""
    is_large = row.values >= MAX_NORMALISED_COORDINATE
    return not is_large[:4].any() and bool(is_large[: max(len(is_large) - 1, MIN_POLYGON_VALUES)].any())


def _is_box(values: NDArray[np.float64]) -> bool:
    """Return True if the first four values are the centre and size of a box inside the image."""
    x, y, width, height = values[:4].tolist()
    return (
        min(width, height) > 0
        and max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + EDGE_TOLERANCE
    )


def _is_box_with_extras(row: YoloRow) -> bool:
    """Return True if the row can be a box, any keypoints near it, and an optional score and track ID."""
    if not _is_box(row.values):
        return False
    centre, size, extras = row.values[:2], row.values[2:4], row.values[4:]
    for trailing_count in range(2 + row.may_end_with_id):
        for dimension_count in (2, 3):
            if (count := len(extras) - trailing_count) % dimension_count == 0:
                keypoints = extras[:count].reshape(-1, dimension_count)
                visible = keypoints[(keypoints > 0).all(axis=1), :2]
                is_near = (np.abs(visible - centre) <= size * (0.5 + KEYPOINT_MARGIN)).all(axis=1)
                if is_near.sum() >= 0.75 * len(visible):
                    return True
    return False


def _is_outline(polygon: PointArray) -> bool:
    """Return True if the second vertex is near the others, and no two edges cross."""
    others = np.delete(polygon, 1, axis=0)
    distance = np.linalg.norm(polygon[1] - polygon[1].clip(others.min(axis=0), others.max(axis=0)))
    return bool(distance <= np.linalg.norm(np.ptp(others, axis=0))) and not _has_crossing_edges(polygon)


def _has_crossing_edges(polygon: PointArray) -> bool:
    if (polygon == 0).all(axis=1).sum() > 2:  # unlabelled keypoints, whose edges meet at the origin
        return True
    path = np.concatenate([polygon, polygon[:1]])[: MAX_CHECKED_VERTICES + 1]
    # sides[i, j] has the sign of the side of edge i on which vertex j lies.
    sides = _compute_cross_product(np.diff(path, axis=0)[:, None], path - path[:-1, None])
    straddles = sides[:, :-1] * sides[:, 1:] < -1e-15
    return bool((straddles & straddles.T).any())


def _is_parallelogram(polygon: PointArray) -> bool:
    """Return True for the corners of an oriented box, whose diagonals bisect each other."""
    return len(polygon) == 4 and np.allclose(polygon[0] + polygon[2], polygon[1] + polygon[3], atol=1e-3)


def _is_convex(polygon: PointArray) -> bool:
    edges = np.roll(polygon, -1, axis=0) - polygon
    turns = _compute_cross_product(edges, np.roll(edges, -1, axis=0))
    return bool(turns.min() * turns.max() > -1e-9)


def _compute_cross_product(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _has_score_and_id(row: YoloRow) -> bool:
    """Return True if the last value is too large for the y coordinate that it would otherwise be."""
    values = row.values
    return len(values) % 2 == 0 and bool(values[-1] >= MAX_NORMALISED_COORDINATE > values[:-1].max())


def _infer_polygon_score(rows: list[YoloRow], files_with_boxes: set[Path]) -> bool:
    """Return True if a score follows each polygon. The parity of a row then shows whether it has an ID."""
    unscored_misfits = [
        row for row in rows if row.get_polygon_values(False) is None or _has_score_and_id(row)
    ]
    scored_misfits = [
        row for row in rows if row.get_polygon_values(True) is None or row.label_file in files_with_boxes
    ]
    misfits = min(unscored_misfits, scored_misfits, key=len)
    if len(misfits) > max(1, MAX_INVALID_FRACTION * len(rows)):
        raise InputError(
            f"{misfits[0].location}: its {len(misfits[0].values)} numbers do not match the other polygons. "
            f"{len(misfits)} of {len(rows)} rows differ. Give every row a score, or none."
        )
    if unscored_misfits or scored_misfits:
        return len(scored_misfits) < len(unscored_misfits)
    # Every row ends with 0 or 1: a track ID after a score, or the y of a vertex on an edge of the image.
    even_rows = [row for row in rows if len(row.values) % 2 == 0]
    tolerance = EDGE_TOLERANCE if len(even_rows) > 2 else 0
    if all(np.abs(row.values[1:-2:2] - row.values[-1]).min() <= tolerance for row in even_rows):
        return False
    if len(even_rows) > 2:
        return True
    location, (score, track_id) = even_rows[0].location, even_rows[0].values[-2:]
    raise InputError(
        f"{location}: '{score:g} {track_id:g}' may be the last vertex, or a score and a track ID. "
        f"Write {track_id:.1f} for a coordinate, or delete the score and the track ID."
    )
