"""Rotated boxes reach `obb` with their corners, and other models with their axis-aligned bounds."""

import math

import numpy as np
import pytest

from synth.importing.load import load_labelled
from tests.synth.importing.exports import format_cvat_xml, make_texture, write_file
from trainers.tasks import ObbTask

ANGLE_DEG = math.degrees(math.atan2(3, 4))  # clockwise, of a 25 x 10 box around (40, 30)
ROTATED = ((33, 18.5), (53, 33.5), (47, 41.5), (27, 26.5))
UNROTATED = ((60, 6), (76, 6), (76, 12), (60, 12))
BOXES = [(27.5, 25, 25, 10, ANGLE_DEG), (60, 6, 16, 6, 0)]


def format_cvat():
    boxes = "".join(
        f'<box label="goose" xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}" rotation="{angle}"/>'
        for x, y, width, height, angle in BOXES
    )
    return "a.xml", format_cvat_xml(f'<image name="a.png" width="80" height="60">{boxes}</image>')


def format_coco():
    return "a.json", {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "goose"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": box, "attributes": {"rotation": angle}}
            for *box, angle in BOXES
        ],
    }


def format_label_studio():
    results = []
    for ((x, y), *_), (_, _, width, height, angle) in zip((ROTATED, UNROTATED), BOXES, strict=True):
        value = {"x": x / 0.8, "y": y / 0.6, "width": width / 0.8, "height": height / 0.6, "rotation": angle}
        value["rectanglelabels"] = ["goose"]
        results.append({"original_width": 80, "original_height": 60, "value": value})
    return "a.json", [{"data": {"image": "a.png"}, "annotations": [{"result": results}]}]


def format_dota():
    return "a.txt", "".join(" ".join(map(str, np.ravel(box))) + " goose 0\n" for box in (ROTATED, UNROTATED))


@pytest.mark.parametrize("format_labels", [format_cvat, format_coco, format_label_studio, format_dota])
def test_rotated_boxes_keep_their_corners(source, run_import, format_labels):
    name, content = format_labels()
    write_file(source / name, content)
    write_file(source / "a.png", make_texture(0))
    result = run_import(source)
    assert result.record["yolo"] == "detect"
    for dataset in (load_labelled(source), result.dataset):
        labels = [(label.bbox, label.segmentation) for label in dataset.images[0].annotations]
        assert labels == [((27, 18.5, 26, 23), None), ((60, 6, 16, 6), None)]
        [image] = ObbTask().prepare_labels(dataset, source)
        assert [label.oriented_bbox for label in image.annotations] == [ROTATED, UNROTATED]


def test_yolo_obb_output_has_the_corners(source, run_import):
    write_file(source / "a.xml", format_cvat()[1])
    write_file(source / "a.png", make_texture(0))
    result = run_import(source, yolo="obb")
    corners = np.loadtxt(result.out / "labels/train/a.txt")[:, 1:].reshape(2, 4, 2) * (80, 60)
    assert corners == pytest.approx(np.array([ROTATED, UNROTATED]), abs=0.001)
    assert not result.record["assumed"]
