"""YOLO label files and `data.yaml`, in the format that Ultralytics reads."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import Annotation, Category, LabelledImage, Split, YoloTask
from synth.datasets.masks import trace_mask_polygon
from synth.datasets.oriented_boxes import compute_oriented_box


def format_yolo_labels(image: LabelledImage, class_ids: Mapping[str, int], task: YoloTask) -> str:
    """Return the text of an image's label file. Crowd regions are omitted, since YOLO cannot express them."""
    rows = []
    for annotation in image.annotations:
        if annotation.iscrowd:
            continue
        values = _normalise_shape(annotation, image, task)
        row = f"{class_ids[annotation.category]}" + " %.6f" * len(values) % tuple(values)
        for x, y, state in annotation.keypoints if task == "pose" else ():  # `state`: COCO's visibility flag
            row += " {:.6f} {:.6f} {}".format(*_normalise_point(x, y, image), state) if state else " 0 0 0"
        rows.append(row + "\n")
    return "".join(dict.fromkeys(rows))  # Ultralytics also drops duplicate rows, but with a warning


def format_data_yaml(categories: Sequence[Category], task: YoloTask, row_counts: Mapping[Split, int]) -> str:
    """`row_counts` covers the splits that have images. There is no `path` key, so the dataset can move."""
    train_path = "images/train" if "train" in row_counts else "null"
    lines = [f"train: {train_path}"]
    if row_counts.get("val") or ("val" in row_counts and not row_counts.get("train")):
        lines.append("val: images/val")
    else:
        lines.append(f"val: {train_path}  # val holds no labels, so validation scores mean nothing")
    if "test" in row_counts:
        lines.append("test: images/test")
    lines.append("names:")
    for class_id, category in enumerate(categories):
        # Quoted, since YAML would parse a class named "no" or "1" as a boolean or a number.
        lines.append(f"  {class_id}: {json.dumps(category.name, ensure_ascii=False)}")
    if task == "pose":
        count = len(categories[0].keypoints)
        lines += [f"kpt_shape: [{count}, 3]", f"flip_idx: {list(categories[0].flip_idx or range(count))}"]
    return "\n".join(lines) + "\n"


def compute_obb_row_corners(annotation: Annotation, image: LabelledImage) -> NDArray[np.float64]:
    """Return the (4, 2) pixel corners of the annotation's `obb` row.

    Corners may be outside the image, because clipping would change the angle. Ultralytics accepts that, but
    skips the image if a rectangle is wider or taller than it. Such a rectangle is shrunk about its centre.
    """
    corners = np.array(annotation.oriented_bbox or compute_oriented_box(annotation, annotation.segmentation))
    centre, overflow = corners.mean(axis=0), (np.ptp(corners, axis=0) / (image.width, image.height)).max()
    return centre + (corners - centre) / overflow if overflow > 1 else corners


def _normalise_shape(annotation: Annotation, image: LabelledImage, task: YoloTask) -> list[float]:
    """Return x, y vertices for `segment` and `obb`, and otherwise a box's centre x, y, width and height."""
    if task == "obb":
        return (compute_obb_row_corners(annotation, image) / (image.width, image.height)).ravel().tolist()
    rle = annotation.segmentation
    if task == "segment" and rle and len(polygon := trace_mask_polygon(rle)):
        return (polygon / (image.width, image.height)).ravel().tolist()
    x, y, width, height = annotation.bbox
    left, top = _normalise_point(x, y, image)
    right, bottom = _normalise_point(x + width, y + height, image)
    if task == "segment":
        return [left, top, right, top, right, bottom, left, bottom]
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def _normalise_point(x_px: float, y_px: float, image: LabelledImage) -> tuple[float, float]:
    return min(1.0, max(0.0, x_px / image.width)), min(1.0, max(0.0, y_px / image.height))
