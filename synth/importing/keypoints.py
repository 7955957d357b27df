"""Keypoints of raw shapes: one keypoint list for each class, and the objects that skeletons belong to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from synth.datasets.annotations import Category
from synth.importing import raw_annotations as raw
from synth.importing.ignore_regions import KEYPOINT_MARGIN
from synth.importing.raw_annotations import ImportDiagnostics, RawImageLabels, RawShape


def format_keypoint_indices(count: int) -> tuple[str, ...]:
    """Return the names that Ultralytics gives to unnamed keypoints."""
    return tuple(map(str, range(count)))


def reorder_keypoints(shape: RawShape, schema: Category) -> bool:
    """Put the keypoints of `shape` in the order of `schema`. Return False if their names do not match."""
    assert shape.keypoint_schema
    if (names := shape.keypoint_schema.keypoints) != schema.keypoints:
        is_unnamed = names == format_keypoint_indices(len(names))  # then they cannot be a subset
        if not set(names) <= set(schema.keypoints) or (is_unnamed and len(names) != len(schema.keypoints)):
            return False
        points = dict(zip(names, shape.keypoints, strict=True))
        shape.keypoints = tuple(points.get(name, raw.UNLABELLED_KEYPOINT) for name in schema.keypoints)
    shape.keypoint_schema = schema
    return True


def unify_keypoints(
    categories: Iterable[Category], images: Iterable[RawImageLabels], diagnostics: ImportDiagnostics
) -> list[Category]:
    """Give each class the longest keypoint list of its shapes, which may come from several exports."""
    shapes_by_class = defaultdict(list)
    for shape in (shape for image in images for shape in image.shapes if shape.keypoints):
        shapes_by_class[shape.class_name].append(shape)
    unified = []
    for category in categories:
        shapes = shapes_by_class[category.name]
        schemas = [shape.keypoint_schema for shape in shapes if shape.keypoint_schema]
        schema = max(schemas, key=lambda schema: len(schema.keypoints), default=category)
        unified.append(replace(schema, name=category.name))
        for shape in shapes:
            if not reorder_keypoints(shape, schema):
                reason = "keypoints that differ from those of their class (the boxes are kept)"
                detail = f"{category.name} has {', '.join(schema.keypoints)}"
                diagnostics.add_entry("left_out", shape.location, reason, detail)
                shape.keypoints = ()
    return unified


def resolve_skeletons(images: Sequence[RawImageLabels], diagnostics: ImportDiagnostics) -> None:
    """Move the keypoints of skeletons to their objects. Without any object, each skeleton is one."""
    if any(shape.points is None for image in images for shape in image.shapes):
        for image in images:
            _attach_skeletons(image, diagnostics)
        return
    skeletons = [shape for image in images for shape in image.shapes if shape.keypoints]
    for shape in skeletons:
        shape.box, shape.points, shape.is_skeleton = raw.compute_shape_bounds(shape), None, True
    if skeletons:
        reason = "there are only skeletons, so each box is the bounds of its keypoints"
        diagnostics.add_entry("assumed", skeletons[0].location, reason)


def _attach_skeletons(image: RawImageLabels, diagnostics: ImportDiagnostics) -> None:
    """A skeleton belongs to the object of its group, or else to the only object whose box contains it."""
    if not (skeletons := [shape for shape in image.shapes if shape.keypoints]):
        return
    objects = [shape for shape in image.shapes if shape.points is None]
    starts, ends = np.hsplit(np.reshape(list(map(raw.compute_shape_bounds, objects)), (-1, 4)), 2)
    margins = KEYPOINT_MARGIN * (ends - starts)
    matches = []
    for skeleton in skeletons:
        start, end = np.reshape(raw.compute_shape_bounds(skeleton), (2, 2))
        containing = np.flatnonzero(((starts - margins <= start) & (end <= ends + margins)).all(axis=1))
        group = [i for i, item in enumerate(objects) if item.group_id and item.group_id == skeleton.group_id]
        matches.append((skeleton, group[:1] or containing.tolist(), containing))
    skeleton_counts = Counter(indices[0] for _, indices, _ in matches if len(indices) == 1)
    redundant_ids = set()
    for skeleton, indices, containing in matches:
        if len(indices) == 1 and skeleton_counts[indices[0]] == 1:
            owner = objects[indices[0]]
            owner.keypoints, owner.keypoint_schema = skeleton.keypoints, skeleton.keypoint_schema
            if not owner.group_id or owner.group_id != skeleton.group_id:
                reason = "skeletons outside a group belong to the only box that contains them"
                diagnostics.add_entry("assumed", skeleton.location, reason, owner.class_name)
            if len(containing) and skeleton.class_name != owner.class_name:  # it gives no ignore region
                redundant_ids.add(id(skeleton))
        else:
            reason = "keypoints of skeletons that match no single object (group each with its box)"
            diagnostics.add_entry("left_out", skeleton.location, reason)
        skeleton.keypoints = ()
    image.shapes = [shape for shape in image.shapes if id(shape) not in redundant_ids]
