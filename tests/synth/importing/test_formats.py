"""Behaviour specific to each label format."""

import base64

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from synth.datasets.masks import decode_mask
from synth.importing.load import load_labelled
from tests.synth.importing import exports
from tests.synth.importing.exports import (
    get_box_corners,
    list_objects,
    make_goose_image,
    make_random_images,
    write_file,
    zip_directory,
)

GOOSE_OBJECTS = [("goose", (10, 20, 30, 16))]


def load_single_image(source, name, labels):
    write_file(source / "a.png", make_goose_image().pixels)
    write_file(source / name, labels)
    [image] = load_labelled(source).images
    return image


def load_labelme_shapes(source, *shapes):
    entries = [
        {"label": "goose", "shape_type": shape_type, "points": points, **dict(*extra)}
        for shape_type, points, *extra in shapes
    ]
    return load_single_image(source, "a.json", exports.make_labelme_document(make_goose_image(), entries))


def load_cvat_shapes(source, shapes):
    return load_single_image(
        source,
        "a.xml",
        exports.format_cvat_xml(f'<image name="a.png" width="80" height="60">{shapes}</image>'),
    )


def load_coco_entries(source, *entries):
    document = exports.make_coco_document([make_goose_image()])
    document["annotations"] = [{"image_id": 0, "category_id": 1, **entry} for entry in entries]
    return load_single_image(source, "labels.json", document)


def encode_box_rle(box):
    [mask] = coco_mask.frPyObjects([np.ravel(get_box_corners(box)).tolist()], 60, 80)
    return {"size": mask["size"], "counts": mask["counts"].decode()}


@pytest.mark.parametrize(
    ("shape_type", "points", "box", "area"),
    [
        ("rectangle", [[40, 36], [10, 20]], (10, 20, 30, 16), 480),
        ("polygon", [[10, 10], [50, 10], [10, 40]], (10, 10, 40, 30), 600),
        (None, [[10, 10], [50, 10], [10, 40]], (10, 10, 40, 30), 600),
        ("circle", [[30, 30], [36, 38]], (20, 20, 20, 20), 314),
        ("oriented_rectangle", [[30, 10], [50, 30], [30, 50], [10, 30]], (10, 10, 40, 40), 800),
    ],
)
def test_labelme_shapes(source, shape_type, points, box, area):
    [goose] = load_labelme_shapes(source, (shape_type, points)).annotations
    assert goose.bbox == pytest.approx(box)
    assert goose.area == pytest.approx(area, rel=0.03)


@pytest.mark.parametrize(("left", "box"), [(10, (10, 20, 6, 4)), (-2, (0, 20, 4, 4)), (77, (77, 20, 3, 4))])
def test_labelme_mask_is_offset_and_clipped(source, tmp_path, left, box):
    png = base64.b64encode(write_file(tmp_path / "mask.png", np.ones((4, 6), np.uint8)).read_bytes()).decode()
    [goose] = load_labelme_shapes(source, ("mask", [[left, 20], [left + 5, 23]], {"mask": png})).annotations
    assert (goose.bbox, goose.area) == (box, box[2] * box[3])


@pytest.mark.parametrize("shape_type", ["point", "points", "line", "linestrip"])
def test_point_or_line_annotation_becomes_an_ignore_region(source, shape_type):
    points = [[60, 45]] if shape_type == "point" else [[60, 45], [62, 46]]
    image = load_labelme_shapes(source, ("rectangle", [[10, 20], [40, 36]]), (shape_type, points))
    assert list_objects(image) == GOOSE_OBJECTS
    [region] = (annotation for annotation in image.annotations if annotation.iscrowd)
    assert region.bbox[:2] == (45, 30)


def test_class_with_only_lines_is_dropped(source):
    load_labelme_shapes(
        source, ("rectangle", [[10, 20], [40, 36]]), ("line", [[0, 5], [80, 5]], {"label": "gate"})
    )
    dataset = load_labelled(source)
    assert [category.name for category in dataset.categories] == ["goose"]
    assert len(dataset.images[0].annotations) == 1


def test_grouped_polygons_form_one_object_and_one_yolo_row(source, run_import):
    halves = [("polygon", get_box_corners((left, 10, 10, 20)), {"group_id": 0}) for left in (10, 25)]
    image = load_labelme_shapes(
        source, *halves, ("polygon", get_box_corners((50, 10, 10, 10)), {"group_id": 1})
    )
    assert list_objects(image) == [("goose", (10, 10, 25, 20)), ("goose", (50, 10, 10, 10))]
    assert not decode_mask(image.annotations[0].segmentation)[:, 20:25].any()
    assert len((run_import(source).out / "labels/train/a.txt").read_text().splitlines()) == 2


def test_labelme_embedded_image_is_imported(source, tmp_path, run_import):
    example = make_goose_image()
    content = write_file(tmp_path / "a.png", example.pixels).read_bytes()
    write_file(
        source / "a.json",
        exports.make_labelme_document(example) | {"imageData": base64.b64encode(content).decode()},
    )
    image = run_import(source).images["a"]
    assert (image.path.read_bytes(), list_objects(image)) == (content, GOOSE_OBJECTS)


@pytest.mark.parametrize(
    ("shapes", "box"),
    [
        ('<box label="goose" xtl="20" ytl="25" xbr="60" ybr="35" rotation="90"/>', (35, 10, 10, 40)),
        ('<polygon label="goose" points="10,10;50.5,10;10,40"/><tag label="night"/>', (10, 10, 40.5, 30)),
        ('<ellipse label="goose" cx="40" cy="30" rx="20" ry="5" rotation="90"/>', (35, 10, 10, 40)),
        (
            '<cuboid label="goose" xtl1="10" ytl1="20" xbl1="10" ybl1="40" xtr1="30" ytr1="20" xbr1="30" '
            'ybr1="40" xtl2="15" ytl2="15" xbl2="15" ybl2="35" xtr2="35" ytr2="15" xbr2="35" ybr2="35"/>',
            (10, 15, 25, 25),
        ),
        (
            '<box label="goose" group_id="2" xtl="5" ytl="5" xbr="9" ybr="9"/>'
            '<polygon label="goose" group_id="2" points="20,5;30,5;30,15"/>'
            '<skeleton label="pose"><points label="beak" points="6,6"/></skeleton>',
            (5, 5, 25, 10),
        ),
    ],
)
def test_cvat_shapes(source, shapes, box):
    assert list_objects(load_cvat_shapes(source, shapes)) == [("goose", box)]


def test_cvat_box_rotation_is_applied_in_coco_and_voc(tmp_path):
    coco_image = load_coco_entries(
        tmp_path / "coco", {"bbox": [20, 25, 40, 10], "attributes": {"rotation": 90.0}}
    )
    rotation = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    text = exports.format_voc_xml(
        exports.ExampleImage("a.png", make_goose_image().pixels, [("goose", (19, 24, 41, 11))]), rotation
    )
    write_file(
        tmp_path / "voc/labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ngoose:1,2,3::\n"
    )
    voc_image = load_single_image(tmp_path / "voc", "a.xml", text)
    assert list_objects(coco_image) == list_objects(voc_image) == [("goose", (35, 10, 10, 40))]


def test_coco_crowd_is_preserved(source):
    image = load_coco_entries(
        source, {"bbox": GOOSE_OBJECTS[0][1]}, {"segmentation": encode_box_rle((50, 5, 20, 20)), "iscrowd": 1}
    )
    assert [(annotation.bbox, annotation.iscrowd) for annotation in image.annotations] == [
        (GOOSE_OBJECTS[0][1], False),
        ((50, 5, 20, 20), True),
    ]


def test_iscrowd_that_only_marks_rle_encoding_is_cleared(tmp_path):
    mask_entry, box_entry = (
        {"segmentation": encode_box_rle((50, 5, 20, 20)), "iscrowd": 1},
        {"bbox": GOOSE_OBJECTS[0][1]},
    )
    cvat_attributes = {"attributes": {"occluded": False}}
    assert (
        len(
            list_objects(
                load_coco_entries(
                    tmp_path / "cvat", mask_entry | cvat_attributes, box_entry | cvat_attributes
                )
            )
        )
        == 2
    )
    assert len(list_objects(load_coco_entries(tmp_path / "script", mask_entry))) == 1


def test_coco_multipart_polygon_forms_one_mask(source):
    parts = [np.ravel(get_box_corners((left, 10, 10, 20))).tolist() for left in (10, 25)]
    [goose] = load_coco_entries(source, {"segmentation": parts}).annotations
    assert (goose.bbox, goose.area) == ((10, 10, 25, 20), 400)


@pytest.mark.parametrize("skeleton", [[[1, 2]], [[0, 1]], [[1, 2], [2, 9]]])
def test_coco_keypoints_accept_zero_and_one_based_skeletons(source, run_import, skeleton):
    document = exports.make_coco_document([make_goose_image()])
    document["categories"][0] |= {"keypoints": ["beak", "tail"], "skeleton": skeleton}
    document["annotations"][0]["keypoints"] = [12, 22, 2, 38, 30, 1]
    load_single_image(source, "labels.json", document)
    dataset = run_import(source).dataset
    assert dataset.categories[0].skeleton == ((0, 1),)
    assert dataset.images[0].annotations[0].keypoints == ((12, 22, 2), (38, 30, 1))


def test_difficult_voc_object_is_an_ignore_region_and_parts_are_skipped(source):
    head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin></bndbox></part>"
    image = load_single_image(
        source, "a.xml", exports.format_voc_xml(make_goose_image(), f"<difficult>1</difficult>{head}")
    )
    assert [(annotation.bbox, annotation.iscrowd) for annotation in image.annotations] == [
        (GOOSE_OBJECTS[0][1], True)
    ]


ROW = "0 0.3125 0.466667 0.375 0.266667"


@pytest.mark.parametrize(
    "rows",
    [
        f"\ufeff{ROW}\r\n\r\n",
        f"# exported by hand\n{ROW}",
        f"{ROW} 0.93",
        f"{ROW},",
        f"{ROW}\n{ROW}",
        ROW.replace(" ", "\t"),
        ROW.replace(" ", ","),
        ROW.replace(" ", ", "),
        ROW.replace(".", ","),
        ROW.replace(".", ",").replace(" ", ";"),
        f"0.0{ROW[1:]}",
    ],
)
def test_yolo_row_formatting_variants(source, rows):
    write_file(source / "classes.txt", "\ufeffgoose\r\n\r\n")
    assert list_objects(load_single_image(source, "a.txt", rows)) == GOOSE_OBJECTS


def test_yolo_pose_rows_give_their_boxes(source):
    write_file(source / "data.yaml", "names: [goose]\nkpt_shape: [2, 3]\n")
    assert list_objects(load_single_image(source, "a.txt", f"{ROW} 0.3 0.4 2 0.2 0.5 1")) == GOOSE_OBJECTS


def test_data_yaml_names_are_strings_and_download_is_not_run(source, tmp_path):
    write_file(source / "data.yaml", f"names: [no]\ndownload: touch {tmp_path}/ran\n")
    assert load_single_image(source, "a.txt", ROW).annotations[0].category == "no"
    assert not (tmp_path / "ran").exists()


def test_subset_takes_class_names_from_parent_data_yaml(source):
    exports.write_roboflow_yolo(source, [make_goose_image(split="test")])
    assert list_objects(load_labelled(source / "test").images[0]) == GOOSE_OBJECTS


def test_predictions_outside_the_subsets_are_skipped(source, run_import):
    examples = make_random_images(6, splits=["train", "val", "test"])
    exports.write_ultralytics(source, examples)
    write_file(source / "runs/detect/predict/p2.png", examples[2].pixels)
    write_file(source / "runs/detect/predict/labels/p2.txt", ROW)
    result = run_import(source, unlabelled="background")
    assert result.record["splits"] == {"train": 2, "val": 2, "test": 2}
    assert list_objects(result.images["p2"]) == examples[2].objects
    assert "p2.png | images outside the subsets" in result.format_diagnostics("left_out")


def test_label_does_not_match_a_prefix_of_its_stem(source):
    write_file(source / "classes.txt", "goose")
    write_file(source / "a.1.txt", "0 0.5 0.5 0.9 0.9")
    assert list_objects(load_single_image(source, "a.txt", ROW)) == GOOSE_OBJECTS


def test_clips_whose_frames_share_names_keep_their_own_labels(source, run_import):
    examples = make_random_images(3, seed=1)
    write_file(source / "classes.txt", "goose\nduck")
    for clip, example in zip("abc", examples, strict=True):
        write_file(source / f"images/pen_{clip}/0001.png", example.pixels)
        write_file(source / f"labels/pen_{clip}/0001.txt", exports.format_yolo_rows(example))
    objects_by_size = {
        (image.width, image.height): list_objects(image) for image in run_import(source).dataset.images
    }
    assert objects_by_size == {example.size: example.objects for example in examples}


def test_letter_case_and_windows_paths_do_not_matter(source):
    document = exports.make_coco_document(
        [make_goose_image("C:\\Photos\\Barn.png"), make_goose_image("yard.jpeg", 1)]
    )
    write_file(source / "LABELS.JSON", document)
    write_file(source / "Images/BARN.PNG", make_goose_image().pixels)
    write_file(source / "Images/Yard.JPG", make_goose_image(seed=1).pixels)
    assert [list_objects(image) for image in load_labelled(source).images] == [GOOSE_OBJECTS, GOOSE_OBJECTS]


@pytest.mark.parametrize("write_export", [exports.write_cvat, exports.write_ultralytics])
@pytest.mark.parametrize("package", [zip_directory, lambda directory: directory])
def test_images_option_supplies_missing_images(source, tmp_path, synth, run_import, write_export, package):
    examples = make_random_images(4, 2, ("train", "test"))
    image_directory = (write_export(source, examples) / "images").rename(tmp_path / "photos")
    rejected = synth("import", zip_directory(source), "--out", tmp_path / "refused")
    assert rejected.status == 2
    assert "--images" in rejected.err
    result = run_import(zip_directory(source), images=package(image_directory))
    assert {stem: list_objects(image) for stem, image in result.images.items()} == {
        example.stem: example.objects for example in examples
    }
