"""Pre-annotations in the files that CVAT and Label Studio load."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.masks import trace_mask_polygon
from synth.datasets.yolo import compute_obb_row_corners
from synth.importing.raw_annotations import box_to_polygon
from synth.importing.unreviewed import UNREVIEWED_DIGESTS_FILE, UNREVIEWED_TAG, format_digests
from trainers.inference.detections import Detections, FloatArray
from trainers.tasks import Task

FormatName = Literal["coco", "yolo", "cvat", "label-studio"]
type TextsByName = dict[str, str]

POLYGON_TOLERANCE_PX = 1  # fewer vertices are quicker to correct
BACKGROUND_TAG = "empty"


@dataclass(frozen=True)
class Shape:
    class_index: int
    score: float
    points: FloatArray  # (N, 2) in pixels: a polygon's vertices, or a box's top left and bottom right corners
    keypoints: Sequence[tuple[float, float, int]] = ()  # x, y and COCO's visibility flag


@dataclass(frozen=True)
class PreannotatedFrame:
    path: PurePosixPath  # relative to the output directory
    size: tuple[int, int]  # width, height
    shapes: Sequence[Shape]


def iter_shapes(detections: Detections) -> Iterator[Shape]:
    """Yield boxes, or polygons for masks and oriented boxes. An empty mask gives the polygon of its box."""
    for index, box in enumerate(detections.boxes):
        points = box.reshape(2, 2) if detections.oriented_boxes is None else detections.oriented_boxes[index]
        if detections.masks is not None:
            points = trace_mask_polygon(detections.masks[index])
            if len(points):
                points = cv2.approxPolyDP(points.astype(np.float32), POLYGON_TOLERANCE_PX, closed=True)[:, 0]
            if len(points) < 3:
                points = box_to_polygon(tuple(box))
        score = round(float(detections.scores[index]), 4)
        points, keypoints = points.astype(np.float64).round(2), detections.get_keypoint_labels(index)
        yield Shape(int(detections.classes[index]), score, points, keypoints)


def _format_coco(frames: Sequence[PreannotatedFrame], classes: Sequence[str], task: Task) -> TextsByName:
    images, annotations = [], list[dict[str, Any]]()
    for image_id, frame in enumerate(frames, 1):
        images.append(
            {"id": image_id, "file_name": frame.path.name, "width": frame.size[0], "height": frame.size[1]}
        )
        for shape in frame.shapes:
            size = np.ptp(shape.points, axis=0)
            area = cv2.contourArea(shape.points.astype(np.float32)) if task.has_outlines else size.prod()
            entry = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": shape.class_index + 1,
                "bbox": np.append(shape.points.min(axis=0), size).round(2).tolist(),
                "segmentation": [shape.points.ravel().tolist()] if task.has_outlines else [],
                "area": round(float(area), 2),
                "iscrowd": 0,
                "score": shape.score,
            }
            if shape.keypoints:
                entry["keypoints"] = [value for point in shape.keypoints for value in point]
                entry["num_keypoints"] = sum(state > 0 for _, _, state in shape.keypoints)
            annotations.append(entry)
    category_fields: dict[str, Any] = {"supercategory": ""}
    if schema := task.keypoints:
        category_fields |= {"keypoints": schema.names, "skeleton": np.add(schema.skeleton, 1).tolist()}
        category_fields["flip_idx"] = schema.flip_idx
    document = {
        "info": {"description": "Model-labelled pre-annotations"},
        "licenses": [],
        "categories": [
            {"id": number, "name": name, **category_fields} for number, name in enumerate(classes, 1)
        ],
        "images": images,
        "annotations": annotations,
    }
    texts = {"annotations.json": json.dumps(document)}
    return texts | {UNREVIEWED_DIGESTS_FILE: format_digests(texts)}


def _format_yolo(frames: Sequence[PreannotatedFrame], classes: Sequence[str], task: Task) -> TextsByName:
    """Use the layout of CVAT's "Ultralytics YOLO" formats."""
    labels = {}
    for frame in frames:
        rows = (_format_yolo_row(shape, frame.size, task) for shape in frame.shapes)
        labels[f"labels/train/{frame.path.stem}.txt"] = "".join(rows)
    names = "".join(
        f"  {index}: {json.dumps(name, ensure_ascii=False)}\n" for index, name in enumerate(classes)
    )
    header = f"path: .\ntrain: train.txt\ntask: {task.name}\n"
    if schema := task.keypoints:
        header += f"kpt_shape: [{len(schema.names)}, 3]\nflip_idx: {list(schema.flip_idx)}\n"
        header += f"skeleton: {np.add(schema.skeleton, 1).tolist()}\nkpt_names:\n"
        keypoint_names = json.dumps(schema.names, ensure_ascii=False)
        header += "".join(f"  {index}: {keypoint_names}\n" for index in range(len(classes)))
    return labels | {
        "data.yaml": f"{header}names:\n{names}",
        "train.txt": "".join(f"{frame.path}\n" for frame in frames),
        UNREVIEWED_DIGESTS_FILE: format_digests(labels),
    }


def _format_yolo_row(shape: Shape, size: tuple[int, int], task: Task) -> str:
    points = (shape.points / size).clip(0, 1)
    if task.name == "obb":  # clipping would change its angle
        label = Annotation("", (0, 0, 0, 0), 0, oriented_bbox=tuple(shape.points))
        points = compute_obb_row_corners(label, LabelledImage(Path(), *size)) / size
    values = points.ravel() if task.has_outlines else np.append(points.mean(axis=0), np.ptp(points, axis=0))
    fields = [str(shape.class_index), *(f"{value:.6f}" for value in values)]
    for *point, state in shape.keypoints:
        fields += [*(f"{value:.6f}" for value in np.divide(point, size).clip(0, 1)), str(state)]
    return " ".join(fields) + "\n"


def _format_cvat(frames: Sequence[PreannotatedFrame], classes: Sequence[str], task: Task) -> TextsByName:
    """Return "CVAT for images 1.1", and the task's labels for CVAT's raw label editor."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for index, frame in enumerate(sorted(frames, key=lambda frame: frame.path.name)):  # CVAT's frame order
        width, height = map(str, frame.size)
        image = SubElement(root, "image", id=str(index), name=frame.path.name, width=width, height=height)
        for shape in frame.shapes:
            geometry = (
                {"points": ";".join(f"{x:.2f},{y:.2f}" for x, y in shape.points)}
                if task.has_outlines
                else dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, shape.points.ravel()), strict=True))
            )
            attributes = {
                "label": classes[shape.class_index],
                "source": "auto",
                "occluded": "0",
                "z_order": "0",
            }
            SubElement(image, "polygon" if task.has_outlines else "box", attributes | geometry)
        SubElement(image, "tag", label=UNREVIEWED_TAG, source="auto")
    types = dict.fromkeys((UNREVIEWED_TAG, BACKGROUND_TAG), "tag")
    types = dict.fromkeys(classes, "any") | {
        name: kind for name, kind in types.items() if name not in classes
    }
    labels = [{"name": name, "type": kind, "attributes": []} for name, kind in types.items()]
    return {"annotations.xml": _format_xml(root), "labels.json": json.dumps(labels, indent=2)}


def _format_label_studio(
    frames: Sequence[PreannotatedFrame], classes: Sequence[str], task: Task
) -> TextsByName:
    """Return tasks with predictions, and the labelling interface that they refer to."""
    control = "PolygonLabels" if task.has_outlines else "RectangleLabels"
    tasks = []
    for frame_index, frame in enumerate(frames):
        results = []
        for shape_index, shape in enumerate(frame.shapes):
            points = (100 * shape.points / frame.size).round(4)  # an oriented box can exceed the image
            if task.has_outlines:
                value: dict[str, Any] = {"points": points.tolist(), "closed": True}
            else:
                (x, y), (width, height) = points[0].tolist(), np.ptp(points, axis=0).round(4).tolist()
                value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0}
            result = {
                "id": f"f{frame_index}s{shape_index}",
                "type": control.lower(),
                "from_name": "label",
                "to_name": "image",
                "original_width": frame.size[0],
                "original_height": frame.size[1],
                "image_rotation": 0,
                "score": shape.score,
                "value": value | {control.lower(): [classes[shape.class_index]]},
            }
            results.append(result)
        data = {"image": f"/data/local-files/?d={quote(str(frame.path))}"}
        tasks.append({"data": data, "predictions": [{"model_version": "herdsynth", "result": results}]})
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoomControl="true")
    labels = SubElement(view, control, name="label", toName="image")
    labels.extend(Element("Label", value=name) for name in classes)
    return {"tasks.json": json.dumps(tasks), "label_config.xml": _format_xml(view)}


def _format_xml(root: Element) -> str:
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


class PreannotationFormat(NamedTuple):
    image_directory: str
    format_files: Callable[[Sequence[PreannotatedFrame], Sequence[str], Task], TextsByName]


FORMATS: dict[str, PreannotationFormat] = {
    "coco": PreannotationFormat("images", _format_coco),
    "yolo": PreannotationFormat("images/train", _format_yolo),
    "cvat": PreannotationFormat("images", _format_cvat),
    "label-studio": PreannotationFormat("images", _format_label_studio),
}
