"""CVAT XML: "CVAT for images", and "CVAT for video" with tracks."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from synth.datasets.annotations import Category
from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import is_background_tag, mark_empty_as_unlabelled
from synth.importing.file_index import FileIndex, find_split_in_name
from synth.importing.keypoints import reorder_keypoints, resolve_skeletons
from synth.importing.raw_annotations import ImageSize, ImportDiagnostics, RawImageLabels, RawShape
from synth.importing.unreviewed import UNREVIEWED_TAG

MAX_FRAMES = 1_000_000
CUBOID_ATTRIBUTES = [  # CVAT's names: `xtl1` is the x of the top left corner of face 1
    f"{axis}{corner}{face}" for face, corner, axis in product("12", ("tl", "bl", "tr", "br"), "xy")
]


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    result = raw.LabelParseResult()
    for path in files.find_label_files(".xml", rb"(?i)<annotations[\s>]"):
        root = raw.read_xml(path)
        keypoint_names: dict[str, tuple[str, ...]] = defaultdict(tuple)  # by skeleton label
        for label in root.findall("meta/*/labels/label"):
            if parent := label.findtext("parent"):
                keypoint_names[parent] += (label.findtext("name", ""),)
            if label.findtext("type") not in ("tag", "points", "polyline", "skeleton"):
                result.categories.append(Category(label.findtext("name", "")))
        images = [_parse_image(element, path) for element in root.findall("image")]
        if images and root.find("track") is not None:
            raise InputError(
                f"{path} contains both <image> and <track> elements. Export each task separately."
            )
        for image in images or _parse_tracks(root, path):
            image.image_paths = files.find_images(image.image_name, path, image.split)
            result.images.append(image)
            for shape in image.shapes:
                if shape.keypoints:  # CVAT writes the points of a skeleton in any order
                    reorder_keypoints(shape, Category("", keypoint_names[shape.class_name]))
    resolve_skeletons(result.images, diagnostics)
    return result


def _parse_image(element: Element, path: Path) -> RawImageLabels:
    image = RawImageLabels(path, element.get("name", ""), split=find_split_in_name(element.get("subset", "")))
    with image.collect_errors(element.attrib["location"]):
        image.declared_size = raw.parse_size(element.get("width"), element.get("height"))
    for child in element:
        if child.tag != "tag" and _is_in_view(child):
            with image.collect_errors(child.attrib["location"]):
                image.shapes.append(_parse_shape(child, child, image.declared_size))
    if not any(is_background_tag(tag.get("label")) for tag in element.findall("tag")):
        mark_empty_as_unlabelled([image])
    if _is_unreviewed(element):
        image.discard_preannotations()
    return image


def _is_unreviewed(image: Element) -> bool:
    """Return True if `image` still has the tag of a pre-annotation, and nobody has drawn or edited a shape.

    CVAT gives uploaded shapes and tags one `source`, and changes it when a shape is edited.
    """
    tag = image.find(f"tag[@label='{UNREVIEWED_TAG}']")
    return tag is not None and all(child.get("source") == tag.get("source") for child in image)


def _parse_tracks(root: Element, path: Path) -> list[RawImageLabels]:
    """Return every frame of the job. Only those with a shape or a background tag count as labelled."""
    if not (elements := root.findall("track")):
        return []
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path} contains the tracks of several videos. Export each task separately.")
    try:
        size = raw.parse_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
        step = int(root.findtext("meta//frame_filter", "").partition("=")[2] or 1)
        start, stop = (int(root.findtext(f"meta//{end}_frame") or 0) for end in ("start", "stop"))
        tracks = [(track, _index_shapes_by_frame(track)) for track in elements]
        tags = (tag for tag in root.findall("tag") if is_background_tag(tag.get("label")))
        background_frames = {int(tag.attrib["frame"]) for tag in tags}
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: a frame number or size is invalid ({error}). Export it again.") from error
    annotated_frames = {frame for _, shapes in tracks for frame in shapes}
    if not annotated_frames:
        return []
    first, last = min(annotated_frames), max(annotated_frames)
    start, stop = min(start, first), max(stop, last)
    if start < 0 or step < 1 or stop > MAX_FRAMES:
        raise InputError(f"{path}: frame numbers must be from 0 to {MAX_FRAMES:,}. Export a shorter job.")

    job_frames = {*annotated_frames, *range(first, start - 1, -step), *range(first, stop + 1, step)}
    images = {frame: RawImageLabels(path, f"frame_{frame:06d}", [], size) for frame in sorted(job_frames)}
    gap_changes: Counter[int] = Counter()  # +1 where a visible track stops giving shapes, -1 where it resumes
    for track, shapes in tracks:
        for frame, element in shapes.items():
            if _is_in_view(element):
                with images[frame].collect_errors(element.attrib["location"]):
                    images[frame].shapes.append(_parse_shape(element, track, size))
        for previous, following in pairwise(sorted(shapes)):
            if following - previous > step and _is_in_view(shapes[previous]):
                gap_changes[previous + step] += 1
                gap_changes[following] -= 1
    open_gap_count = 0
    for frame, image in images.items():
        if open_gap_count := open_gap_count + gap_changes[frame]:
            image.errors.append((str(path), f"frame {frame} is between two keyframes and has no shape"))
    # `outside` is no evidence of review: CVAT adds it after every single-frame shape that it exports.
    mark_empty_as_unlabelled(image for frame, image in images.items() if frame not in background_frames)
    return list(images.values())


def _index_shapes_by_frame(track: Element) -> dict[int, Element]:
    """Return a track's shapes. A skeleton with one nested track per point gives a <skeleton> per frame."""
    shapes = {int(shape.attrib["frame"]): shape for shape in track if shape.tag not in ("track", "attribute")}
    for point_track in track.findall("track"):
        for point in point_track.findall("points"):
            point.set("label", point_track.get("label", ""))
            skeleton = Element("skeleton", location=point.attrib["location"])
            shapes.setdefault(int(point.attrib["frame"]), skeleton).append(point)
    return shapes


def _is_in_view(element: Element) -> bool:
    has_visible_part = element.tag != "skeleton" or any(map(_is_in_view, element.findall("points")))
    return has_visible_part and not raw.parse_boolean(element.get("outside"))


def _parse_shape(element: Element, owner: Element, size: ImageSize | None) -> RawShape:
    """Parse a shape. `owner` is the element with the class label: the shape itself, or its track."""
    children = element.findall("attribute")
    attributes: dict[str, Any] = {child.get("name", ""): child.text or "" for child in children}
    if raw.parse_boolean(element.get("occluded")):
        attributes["occluded"] = True
    if owner.tag == "track":
        attributes["track_id"] = int(owner.attrib["id"])
    shape = RawShape(owner.attrib["label"], element.attrib["location"], attributes=attributes)
    shape.group_id = None if owner.get("group_id", "0") == "0" else owner.attrib["group_id"]
    shape.iscrowd = raw.has_crowd_attribute(attributes)

    def get_numbers(*names: str) -> list[float]:
        return [raw.parse_number(element.attrib[name]) for name in names]

    angle_deg = raw.parse_number(element.get("rotation", 0)) % 360
    match element.tag:
        case "box":
            left, top, right, bottom = get_numbers("xtl", "ytl", "xbr", "ybr")
            return raw.apply_box_rotation(replace(shape, box=(left, top, right, bottom)), element.attrib)
        case "polygon":
            return replace(shape, polygons=(_parse_points(element),))
        case "ellipse":
            polygon = raw.ellipse_to_polygon(get_numbers("cx", "cy"), get_numbers("rx", "ry"))
            return replace(shape, polygons=(raw.rotate_polygon(polygon, angle_deg),))
        case "mask":
            left, top, width, height = get_numbers("left", "top", "width", "height")
            patch = _decode_mask(element.attrib["rle"], raw.parse_size(width, height))
            return replace(shape, mask=raw.encode_cropped_mask(patch, int(left), int(top), size))
        case "cuboid":
            return replace(shape, box=raw.compute_bounds(raw.parse_points(get_numbers(*CUBOID_ATTRIBUTES))))
        case "points" | "polyline":
            return replace(shape, points=_parse_points(element), is_line=element.tag == "polyline")
        case "skeleton":
            points = element.findall("points")
            shape.points = np.concatenate(list(map(_parse_points, filter(_is_in_view, points))))
            shape.keypoint_schema = Category("", tuple(point.get("label", "") for point in points))
            return replace(shape, keypoints=tuple(map(_parse_keypoint, points)))
    raise ValueError(f"<{element.tag}> is not a CVAT shape type")


def _parse_points(element: Element) -> raw.PointArray:
    return raw.parse_points(element.attrib["points"].replace(";", ",").split(","))


def _parse_keypoint(element: Element) -> raw.Keypoint:
    if not _is_in_view(element):
        return raw.UNLABELLED_KEYPOINT
    x, y = _parse_points(element)[0].tolist()
    return x, y, 1 if raw.parse_boolean(element.get("occluded")) else 2


def _decode_mask(rle: str, size: ImageSize | None) -> np.ndarray:
    """Decode CVAT's RLE, which is row-major within the mask's bounding box and starts with background."""
    runs = [int(run) for run in rle.split(",")]
    if not size or min(runs) < 0 or sum(runs) != size[0] * size[1]:
        raise ValueError("the mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size[::-1])
