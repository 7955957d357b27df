"""COCO exports with side files, URLs as names, EXIF orientation, deep attributes and many categories."""

import time

import numpy as np
import pytest

from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.importing.file_index import ExtractionCache
from synth.importing.format_detection import ImportSource
from synth.importing.load import load_labelled
from tests.synth.importing import exports
from tests.synth.importing.exports import ExampleImage, list_objects, make_goose_image, write_file
from tests.synth.importing.test_formats import GOOSE_OBJECTS
from tests.synth.importing.test_images import find_white_box, save_with_orientation


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("captions_train", {"categories": [], "annotations": [{"image_id": 0, "caption": "A goose."}]}),
        ("image_info_train", {"categories": [], "annotations": []}),
        ("image_info_train", {"annotations": []}),
        ("labels_train", {"annotations": [{"image_id": 0, "category_id": 1}]}),
        ("panoptic_train", {"annotations": [{"image_id": 0, "segments_info": []}]}),
        ("stuff_train", {"categories": [{"id": 1, "name": "grass"}]}),
    ],
)
def test_side_file_does_not_replace_instances(source, name, changes):
    document = exports.make_coco_document([example := make_goose_image()])
    write_file(source / "images/a.png", example.pixels)
    write_file(source / "annotations/instances_default.json", document)
    write_file(source / f"annotations/{name}.json", document | changes)
    assert [list_objects(image) for image in load_labelled(source).images] == [GOOSE_OBJECTS]


@pytest.mark.parametrize(
    ("reference", "file_name"),
    [
        ("/data/upload/4/south%20pen.png", "south pen.png"),
        ("G%C3%A4nse.png", "Gänse.png"),
        ("100%20.png", "100%20.png"),
        ("/data/local-files/?d=barn%2Fa%20b.png", "barn/a b.png"),
        ("https://example.org/barn/a%20b.png?Expires=1&Signature=a/b", "a b.png"),
    ],
)
def test_image_names_may_be_urls(source, reference, file_name):
    write_file(source / "result.json", exports.make_coco_document([example := make_goose_image(reference)]))
    write_file(source / "images" / file_name, example.pixels)
    assert [list_objects(image) for image in load_labelled(source).images] == [GOOSE_OBJECTS]


@pytest.mark.parametrize("orientation", [3, 6, 8])
@pytest.mark.parametrize("has_polygons", [False, True])
def test_label_studio_declares_the_stored_size_for_upright_shapes(source, orientation, has_polygons):
    stored, upright = save_with_orientation(source / "a.jpg", orientation)
    box = np.array(find_white_box(upright))
    if has_polygons:  # its converter multiplies a polygon's percentages by the stored size
        box = box * np.tile(np.divide(stored.shape[1::-1], upright.shape[1::-1]), 2)
    document = exports.make_coco_document(
        [ExampleImage("a.jpg", stored, [("goose", box.tolist())])], has_polygons
    )
    write_file(source / "result.json", document | {"info": {"contributor": "Label Studio"}})
    [image] = load_labelled(source).images
    assert list_objects(image) == [("goose", find_white_box(read_picture(image.path)))]


def test_box_that_fits_only_the_upright_image_overrides_the_declared_size(source):
    examples = []
    for name, orientation in (("a.jpg", 6), ("b.jpg", 8)):
        stored, upright = save_with_orientation(source / name, orientation)
        examples.append(ExampleImage(name, stored, [("goose", find_white_box(upright))]))
    write_file(source / "labels.json", exports.make_coco_document(examples))
    assert [list_objects(image) for image in load_labelled(source).images] == [
        entry.objects for entry in examples
    ]


def test_deeply_nested_attribute_is_dropped_and_named(source, run_import):
    document, nested = exports.make_coco_document([example := make_goose_image()]), []
    for _ in range(400):
        nested = [nested]
    document["annotations"][0]["attributes"] = {"nested": nested, "age": [2]}
    write_file(source / "a.png", example.pixels)
    result = run_import(write_file(source / "labels.json", document))
    assert result.images["a"].annotations[0].attributes == {"age": [2]}
    assert "annotations[0], id 0 | attributes nested over 16" in result.format_diagnostics("left_out")


def test_parsing_many_categories_is_not_quadratic(source, tmp_path):
    document = exports.make_coco_document([example := make_goose_image()])
    document["categories"] = [{"id": index, "name": f"cow {index}"} for index in range(30_000)]
    write_file(source / "a.png", example.pixels)
    reader = ImportSource(write_file(source / "labels.json", document), ExtractionCache(tmp_path))
    start_s = time.process_time()
    assert len(reader.parse_labels().categories) == 30_000
    assert time.process_time() - start_s < 5


def write_coco_files(source, examples, **annotations_by_stem):
    for example in examples:
        write_file(source / example.name, example.pixels)
    for stem, annotations in annotations_by_stem.items():
        entries = [
            {"category_id": 1, "image_id": 0, "bbox": GOOSE_OBJECTS[0][1]} | entry for entry in annotations
        ]
        write_file(source / f"{stem}.json", exports.make_coco_document(examples) | {"annotations": entries})
    return source


@pytest.mark.parametrize(
    "annotations",
    [[{"bbox": [10, 20, 40, 36], "area": 480}], [{"bbox": [x, 30, 70, 50]} for x in (20, 30, 40)]],
)
def test_bbox_with_corners_is_rejected(source, annotations):
    with pytest.raises(InputError, match="bbox holds left, top, right, bottom"):
        load_labelled(write_coco_files(source, [make_goose_image()], labels=annotations))


def test_scored_file_does_not_replace_manual_labels(source):
    write_coco_files(
        source, [make_goose_image()], labels=[{}], detections=[{"bbox": [50, 5, 9, 9], "score": 0.3}]
    )
    [image] = load_labelled(source).images
    assert (list_objects(image), len(image.annotations)) == (GOOSE_OBJECTS, 1)


def test_annotators_may_each_label_a_part_of_the_images(source):
    examples = [make_goose_image("a.png"), make_goose_image("b.png", 1)]
    write_coco_files(source, examples, first=[{}], second=[{"image_id": 1}])
    assert [list_objects(image) for image in load_labelled(source).images] == [GOOSE_OBJECTS] * 2
