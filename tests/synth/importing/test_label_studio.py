"""Label Studio's JSON, JSON-MIN and CSV exports."""

import csv
import json

import pytest

from synth.importing.load import load_labelled
from tests.synth.importing.exports import list_objects, make_texture, write_file

SIZE = {"original_width": 80, "original_height": 60}
GOOSE = {"x": 25, "y": 50, "width": 50, "height": 25, "rectanglelabels": ["goose"]}
GOOSE_OBJECTS = [("goose", (20, 30, 40, 15))]


def make_annotation(*values, **fields):
    return {"result": [{"from_name": "label", "value": value, **SIZE} for value in values], **fields}


def load_tasks(source, *tasks):
    """Return the imported images by task index. The files lack the prefix that an upload gets."""
    for index, task in enumerate(tasks):
        write_file(source / f"pen {index}.png", make_texture(index))
        task["data"] = {"image": f"/data/upload/2/28dcd849-pen_{index}.png"}
    write_file(source / "tasks.json", tasks)
    return {int(image.path.stem[-1]): image for image in load_labelled(source).images}


def encode_brush(runs):
    """Encode (value, pixel count) runs as RGBA samples with 8-bit values and 16-bit run lengths."""
    bits = f"{4 * 80 * 60:032b}{7:05b}" + "1111" * 4
    bits += "".join(f"100{4 * count - 1:016b}{value:08b}" for value, count in runs)
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


@pytest.mark.parametrize(
    ("values", "box"),
    [
        ([GOOSE], (20, 30, 40, 15)),
        ([GOOSE | {"y": 10, "rotation": 90}], (5, 6, 15, 40)),
        ([{"points": [[10, 10], [50, 10], [10, 60]], "polygonlabels": ["goose"]}], (8, 6, 32, 30)),
        (
            [{"x": 50, "y": 50, "radiusX": 25, "radiusY": 10, "rotation": 90, "ellipselabels": ["goose"]}],
            (34, 10, 12, 40),
        ),
        ([{"rle": encode_brush([(0, 170), (255, 20), (0, 4610)]), "brushlabels": ["goose"]}], (10, 2, 20, 1)),
        (
            [GOOSE | {"rectanglelabels": []}, GOOSE | {"rectanglelabels": [], "labels": ["goose"]}],
            (20, 30, 40, 15),
        ),
        ([GOOSE, GOOSE | {"choices": ["lame"]}, {"choices": ["night"]}], (20, 30, 40, 15)),
        ([GOOSE, {"x": 30, "y": 60, "width": 0.3, "keypointlabels": ["beak"]}], (20, 30, 40, 15)),
    ],
)
def test_shapes(source, values, box):
    [annotation] = load_tasks(source, {"annotations": [make_annotation(*values)]})[0].annotations
    assert (annotation.category, annotation.bbox) == ("goose", box)


def test_only_submitted_annotations_are_labels(source):
    images = load_tasks(
        source,
        {"annotations": [make_annotation(was_cancelled=True), make_annotation(GOOSE)]},
        {"annotations": [make_annotation()]},
        {"annotations": [make_annotation(was_cancelled=True)]},
        {"annotations": [], "predictions": [make_annotation(GOOSE)], "drafts": [make_annotation(GOOSE)]},
        {"annotations": [make_annotation({"choices": ["too dark"]})]},
        {"annotations": [make_annotation(GOOSE, GOOSE | {"x": 1, "rectanglelabels": []})]},
    )
    assert {index: list_objects(image) for index, image in images.items()} == {0: GOOSE_OBJECTS, 1: []}


def test_object_that_only_an_earlier_annotator_marked_is_ignored(source):
    earlier = make_annotation(GOOSE | {"x": 26}, GOOSE | {"y": 0}, updated_at="2026-01-01")
    image = load_tasks(source, {"annotations": [make_annotation(GOOSE, updated_at="2026-02-01"), earlier]})[0]
    assert [(entry.bbox[:2], entry.iscrowd) for entry in image.annotations] == [
        ((20, 30), False),
        ((20, 0), True),
    ]


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_minimal_exports(source, suffix):
    records = [{"annotation_id": 1, "label": [GOOSE | SIZE]}, {"annotation_id": 2}, {"annotation_id": None}]
    for index, record in enumerate(records):
        record["image"] = f"/data/local-files/?d=barn/p{index}.png"
        write_file(source / f"barn/p{index}.png", make_texture(index))
    path = write_file(source / f"export{suffix}", records)
    if suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, records[0])
            writer.writeheader()
            writer.writerows([records[0] | {"label": json.dumps(records[0]["label"])}, *records[1:]])
    assert [list_objects(image) for image in load_labelled(source).images] == [GOOSE_OBJECTS, []]
