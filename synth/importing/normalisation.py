"""Converting raw labels to annotations: merging class names, and orienting, scaling and clipping shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.mask import merge

from synth.datasets import masks
from synth.datasets.annotations import Annotation, Category, LabelledImage, Rle
from synth.datasets.class_mapping import fold_class_name, normalise_class_name
from synth.datasets.oriented_boxes import compute_oriented_box, create_oriented_box
from synth.datasets.pictures import apply_orientation, get_oriented_size
from synth.importing import raw_annotations as raw
from synth.importing.exif_detection import detect_ignored_exif, has_same_aspect_ratio
from synth.importing.file_index import natural_sort_key
from synth.importing.ignore_regions import IgnoreRegionBuilder
from synth.importing.keypoints import unify_keypoints
from synth.importing.quality_filters import ImageFileStatistics, SourceImage, compute_all_file_statistics
from synth.importing.raw_annotations import ImageSize, ImportDiagnostics, PointArray, RawImageLabels, RawShape

MIN_BOX_SIDE_PX = 0.5
MAX_POLYGON_EXTENT = 4  # in image sizes; the cost of rasterising a polygon grows with its perimeter
CLIP_TOLERANCE_PX = 0.1  # a box that exceeds the image by less is clipped without a diagnostic
MAX_PLACEHOLDER_PX = 2  # a shape without area this close to the origin is a placeholder, not a position
MAX_ATTRIBUTE_DEPTH = 16  # levels of lists and mappings
MAX_ERRORS_PER_IMAGE = 10
INVALID_LABEL_REASON = "images with an invalid label (its animal would be learned as background)"


@dataclass(frozen=True)
class ShapeConverter:
    """Converts shapes in a label file's coordinates to annotations of the image after EXIF orientation."""

    label_size: ImageSize  # the image size in label coordinates: (1, 1) if they are normalised
    exif_orientation: int  # to apply to the labels: 1 if the labelling tool already applied it
    image_size: ImageSize
    diagnostics: ImportDiagnostics

    def transform_points(self, points: PointArray) -> PointArray:
        normalised = points / self.label_size
        if self.exif_orientation >= 5:
            normalised = normalised[:, ::-1]
        is_flipped = [self.exif_orientation in (2, 3, 6, 7), self.exif_orientation in (3, 4, 7, 8)]
        return np.where(is_flipped, 1 - normalised, normalised) * self.image_size

    def _transform_mask(self, mask: Rle) -> Rle:
        size = mask["size"][1], mask["size"][0]
        if self.exif_orientation == 1 and size == self.image_size:
            return mask
        if not has_same_aspect_ratio(get_oriented_size(size, self.exif_orientation), self.image_size):
            raise ValueError(f"a mask of {size[0]} x {size[1]} does not match the image size")
        oriented = apply_orientation(Image.fromarray(masks.decode_mask(mask)), self.exif_orientation)
        return masks.encode_mask(np.asarray(oriented.resize(self.image_size, Image.Resampling.NEAREST)))

    def build_annotations(self, labels: RawImageLabels) -> tuple[tuple[Annotation, ...], list[RawShape]]:
        """Return the objects, and the shapes without area as points in image pixels."""
        groups = defaultdict(list)
        for index, shape in enumerate(labels.shapes):
            groups[index if shape.group_id is None else (shape.class_name, shape.group_id)].append(shape)
        annotations: dict[object, Annotation] = {}
        point_shapes: list[RawShape] = []
        for parts in groups.values():
            with labels.collect_errors(parts[0].location) as location:
                if all(part.points is not None for part in parts):
                    point_shapes += map(self._convert_to_points, parts)
                elif isinstance(label := self._merge_shapes(parts), RawShape):
                    point_shapes.append(label)
                elif label:
                    key = label.category, label.bbox, str(label.segmentation), label.iscrowd
                    if annotations.setdefault(key, label) is not label:
                        self.diagnostics.add_entry("left_out", location, "exact duplicates of another shape")
        boxes = [annotation.bbox for annotation in annotations.values()]
        if boxes and not labels.is_normalised and max(map(max, boxes)) <= 1:
            labels.errors.append((labels.shapes[0].location, "coordinates must be in pixels, not fractions"))
        return tuple(annotations.values()), point_shapes

    def _convert_to_points(self, shape: RawShape) -> RawShape:
        """Return the position of a shape without area: its labelled keypoints, or else its bounds."""
        keypoints = [(x, y) for x, y, visibility in shape.keypoints if visibility and shape.is_skeleton]
        points = np.array(keypoints) if keypoints else raw.box_to_polygon(raw.compute_shape_bounds(shape))
        points = self._select_converter(shape).transform_points(points)
        if np.abs(points).max() <= MAX_PLACEHOLDER_PX:
            raise ValueError("the shape has no area and no position: coordinates must be in pixels")
        return RawShape(shape.class_name, shape.location, points=points, is_line=shape.is_line)

    def _select_converter(self, shape: RawShape) -> "ShapeConverter":
        return replace(self, label_size=(1, 1)) if shape.is_normalised else self

    def _transform_shape(self, shape: RawShape) -> tuple[list[PointArray], list[Rle]]:
        """Return the points that bound `shape`, and its non-empty masks, in image pixels."""
        size, box = self.image_size, shape.box
        polygons = list(map(self.transform_points, shape.polygons))
        rles = [self._transform_mask(shape.mask)] if shape.mask else []
        if any(np.abs(polygon).max() > MAX_POLYGON_EXTENT * max(size) for polygon in polygons):
            raise ValueError("the polygon extends far outside the image")
        if polygons:
            rles.append(masks.encode_polygons([polygon.ravel().tolist() for polygon in polygons], *size))
        rles = list(filter(masks.compute_mask_area, rles))
        if box and ((box[0] != box[2] and box[1] != box[3]) or not rles):
            if box[0] > box[2] or box[1] > box[3]:
                self.diagnostics.add_entry("repaired", shape.location, "boxes with swapped corners")
            return [self.transform_points(raw.box_to_polygon(box))], rles
        if shape.mask or (rles and not all(map(self._is_inside_image, polygons))):
            boxes = map(masks.compute_mask_box, rles)
            return [raw.box_to_polygon((x, y, x + width, y + height)) for x, y, width, height in boxes], rles
        return polygons, rles

    def _merge_shapes(self, parts: list[RawShape]) -> Annotation | RawShape | None:
        """Return the object that `parts` form, points if it has no area, or None for a track out of view."""
        first = parts[0]
        point_arrays, rles = [], []
        for part in parts:
            part_points, part_rles = self._select_converter(part)._transform_shape(part)
            point_arrays += part_points
            rles += part_rles
        points = np.concatenate(point_arrays or [np.zeros((1, 2))])
        left, top, right, bottom = raw.compute_bounds(points.clip(0, self.image_size))
        if min(right - left, bottom - top) < MIN_BOX_SIDE_PX:
            if np.ptp(points, axis=0).min() < MIN_BOX_SIDE_PX:
                return self._convert_to_points(first)
            if "track_id" not in first.attributes:
                raise ValueError("the shape is outside the image")
            self.diagnostics.add_entry("left_out", first.location, "tracked shapes outside their image")
            return None
        if not self._is_inside_image(points):
            self.diagnostics.add_entry("repaired", first.location, "boxes clipped to their image")
        box = round(left, 3), round(top, 3), round(right - left, 3), round(bottom - top, 3)
        mask = Rle(size=rles[0]["size"], counts=merge(rles)["counts"].decode()) if rles else None
        corners = first.corners if len(parts) == 1 and not mask else None
        return Annotation(
            first.class_name,
            box,
            area=masks.compute_mask_area(mask) if mask else round(box[2] * box[3], 3),
            segmentation=mask,
            iscrowd=any(part.iscrowd for part in parts),
            keypoints=self._transform_keypoints(
                next((part.keypoints for part in parts if part.keypoints), ())
            ),
            attributes={name: value for part in parts for name, value in self._iter_attributes(part)},
            oriented_bbox=None if corners is None else create_oriented_box(self.transform_points(corners)),
        )

    def _iter_attributes(self, shape: RawShape) -> Iterator[tuple[str, Any]]:
        for name, value in shape.attributes.items():
            if _exceeds_depth(value, MAX_ATTRIBUTE_DEPTH):
                reason = f"attributes nested over {MAX_ATTRIBUTE_DEPTH} levels deep"
                self.diagnostics.add_entry("left_out", shape.location, reason, name)
            else:
                yield name, value

    def _transform_keypoints(self, keypoints: Sequence[raw.Keypoint]) -> tuple[raw.Keypoint, ...]:
        if not keypoints:
            return ()
        points = self.transform_points(np.array(keypoints)[:, :2]).round(3)
        is_inside = np.maximum(-points, points - self.image_size).max(axis=1) <= CLIP_TOLERANCE_PX
        return tuple(
            (x, y, visibility) if visibility and is_kept else raw.UNLABELLED_KEYPOINT
            for (x, y), (_, _, visibility), is_kept in zip(points.tolist(), keypoints, is_inside, strict=True)
        )

    def _is_inside_image(self, points: PointArray) -> bool:
        return bool(max(-points.min(), (points - self.image_size).max()) <= CLIP_TOLERANCE_PX)


def _exceeds_depth(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)


def normalise_labels(
    parsed: raw.LabelParseResult, diagnostics: ImportDiagnostics
) -> tuple[tuple[Category, ...], list[SourceImage]]:
    """Return the classes and the usable images. Every other image gets a diagnostic."""
    categories = unify_keypoints(_merge_class_spellings(parsed, diagnostics), parsed.images, diagnostics)
    all_labels = sorted(parsed.images, key=lambda labels: natural_sort_key(labels.image_paths[0].as_posix()))
    all_statistics = compute_all_file_statistics([labels.image_paths[0] for labels in all_labels])
    readable = []
    for labels, statistics in zip(all_labels, all_statistics, strict=True):
        if isinstance(statistics, str):
            diagnostics.add_entry("left_out", labels.image_paths[0], "images that cannot be read", statistics)
        else:
            readable.append((labels, statistics))

    converted = []
    for (labels, statistics), ignores_exif in zip(readable, detect_ignored_exif(readable), strict=True):
        with labels.collect_errors(str(labels.label_file)):
            converter = _build_converter(labels, statistics, ignores_exif, diagnostics)
            annotations, point_shapes = converter.build_annotations(labels)
            if not labels.errors:
                image = LabelledImage(labels.image_paths[0], *converter.image_size, annotations, labels.split)
                converted.append((labels, SourceImage(image, statistics, labels.video_frame), point_shapes))

    region_builder = IgnoreRegionBuilder((source.image for _, source, _ in converted), diagnostics)
    for labels, source, point_shapes in converted:
        regions: list[Annotation] = []
        for shape in point_shapes:
            with labels.collect_errors(shape.location):
                regions += filter(None, [region_builder.build_region(shape, source.image)])
        source.image = replace(source.image, annotations=(*source.image.annotations, *regions))
        if labels.shapes and not (source.image.annotations or labels.errors):
            labels.errors.append((labels.shapes[0].location, "none of its shapes has an area in the image"))
    for labels, _ in readable:
        for location, reason in labels.errors[:MAX_ERRORS_PER_IMAGE]:
            detail = f"{labels.image_paths[0].name}: {reason}"
            diagnostics.add_entry("left_out", location, INVALID_LABEL_REASON, detail)
    images = [source for labels, source, _ in converted if not labels.errors]
    _orient_unrotated_boxes(images)
    return region_builder.update_categories(categories), images


def _orient_unrotated_boxes(images: Sequence[SourceImage]) -> None:
    """In a class that has rotated boxes, make every other box an oriented box with the angle 0."""
    names = {label.category for source in images for label in source.image.annotations if label.oriented_bbox}

    def add_oriented_box(label: Annotation) -> Annotation:
        if label.category not in names or label.oriented_bbox or label.segmentation:
            return label
        return replace(label, oriented_bbox=compute_oriented_box(label, None))

    for source in images if names else ():
        source.image = replace(
            source.image, annotations=tuple(map(add_oriented_box, source.image.annotations))
        )


def _merge_class_spellings(parsed: raw.LabelParseResult, diagnostics: ImportDiagnostics) -> list[Category]:
    """Return the classes, and give each shape the declared or else the most common spelling of its class."""
    categories: dict[str, Category] = {}
    for category in parsed.categories:
        if name := normalise_class_name(category.name):
            categories.setdefault(fold_class_name(name), replace(category, name=name))
    shapes = (shape for labels in parsed.images for shape in labels.shapes)
    undeclared: dict[str, Category] = {}
    for name, _ in Counter(normalise_class_name(shape.class_name) for shape in shapes).most_common():
        if name and fold_class_name(name) not in categories:
            undeclared.setdefault(fold_class_name(name), Category(name))
    categories |= sorted(undeclared.items(), key=lambda item: natural_sort_key(item[0]))

    reason = "class names that differ only in letter case or spaces, merged"
    for labels in parsed.images:
        for shape in labels.shapes:
            if not (match := categories.get(fold_class_name(shape.class_name))):
                labels.errors.append((shape.location, "the shape has no class name"))
            elif match.name != shape.class_name:
                detail = f"{shape.class_name!r} is {match.name}"
                diagnostics.add_entry("repaired", shape.location, reason, detail)
                shape.class_name = match.name
    return list(categories.values())


def _build_converter(
    labels: RawImageLabels,
    statistics: ImageFileStatistics,
    ignores_exif: bool,
    diagnostics: ImportDiagnostics,
) -> ShapeConverter:
    """Raise ValueError if the labels were made on an image with a different aspect ratio."""
    path = labels.image_paths[0]
    actual = statistics.stored_size if ignores_exif else statistics.oriented_size
    declared = labels.declared_size or actual
    if not ignores_exif and statistics.exif_orientation >= 5 and not has_same_aspect_ratio(declared, actual):
        declared = declared[1], declared[0]  # the tool declared the stored size for upright labels
    detail = f"labelled at {declared[0]} x {declared[1]}, but {path.name} is {actual[0]} x {actual[1]}"
    if not has_same_aspect_ratio(declared, actual):
        raise ValueError(detail)
    if declared != actual:
        diagnostics.add_entry("repaired", labels.label_file, "labels scaled to a resized image", detail)
    orientation = statistics.exif_orientation if ignores_exif else 1
    if orientation != 1:
        diagnostics.add_entry("repaired", path, "labels rotated to match the EXIF orientation")
    label_size = (1, 1) if labels.is_normalised else declared
    return ShapeConverter(label_size, orientation, statistics.oriented_size, diagnostics)
