"""An animal never becomes background: unreviewed images are left out, and unusable shapes are ignored."""

import pytest

from synth.importing.load import load_labelled
from tests.synth.importing import exports
from tests.synth.importing.exports import ExampleImage, list_objects, make_goose_image, write_file
from tests.synth.importing.test_formats import GOOSE_OBJECTS, load_coco_entries, load_cvat_shapes

GOOSE_BOX = '<box label="goose" xtl="10" ytl="20" xbr="40" ybr="36"/>'


def make_examples(labelled_count, empty_count):
    examples = [make_goose_image(f"p{seed}.png", seed) for seed in range(labelled_count + empty_count)]
    for example in examples[labelled_count:]:
        example.objects = []
    return examples


def write_images(directory, examples):
    for example in examples:
        write_file(directory / example.name, example.pixels)


def list_backgrounds(source, **options):
    return sorted(
        image.path.stem for image in load_labelled(source, **options).images if not image.annotations
    )


def list_regions(image):
    return [annotation.bbox for annotation in image.annotations if annotation.iscrowd]


def test_cvat_image_without_shapes_needs_a_background_tag(source):
    path = exports.write_cvat(source, make_examples(4, 3)) / "annotations.xml"
    tag = '<tag label="empty"/>'
    path.write_text(path.read_text().replace(tag, "", 1).replace(tag, '<tag label="night"/>', 1))
    assert list_backgrounds(source) == ["p6"]
    assert list_backgrounds(source, unlabelled="background") == ["p4", "p5", "p6"]


@pytest.mark.parametrize(
    ("name", "info", "annotation", "empty_count", "background_count"),
    [
        ("labels.json", {}, {}, 1, 1),
        ("labels.json", {}, {}, 3, 0),
        ("_annotations.coco.json", {}, {}, 3, 3),
        ("instances_default.json", {}, {}, 1, 0),
        ("instances_Train.json", {}, {"attributes": {"occluded": False}}, 1, 0),
        ("result.json", {"contributor": "Label Studio"}, {}, 1, 0),
        ("labels.json", {}, {"image_id": 99}, 1, 0),
    ],
)
def test_coco_backgrounds_depend_on_the_exporter(
    source, name, info, annotation, empty_count, background_count
):
    write_images(source, examples := make_examples(2, empty_count))
    document = exports.make_coco_document(examples) | {"info": info}
    document["annotations"].append(document["annotations"][0] | annotation)
    write_file(source / name, document)
    assert len(list_backgrounds(source)) == background_count


def test_empty_voc_file_is_a_background_unless_cvat_wrote_it(source):
    assert list_backgrounds(exports.write_voc(source, make_examples(2, 1))) == ["p2"]
    write_file(source / "labelmap.txt", "goose:1,2,3::\n")
    assert list_backgrounds(source) == []


def write_cvat_tracks(source, tracks):
    write_images(source, [make_goose_image(f"frame_{index:06d}.png", index) for index in range(6)])
    write_file(source / "annotations.xml", exports.format_cvat_xml(tracks, "<stop_frame>5</stop_frame>"))
    return {int(image.path.stem[-1]): image for image in load_labelled(source).images}


def format_track(frames, outside_frame):
    boxes = (
        GOOSE_BOX.replace('label="goose"', f'frame="{frame}" outside="{frame == outside_frame:d}"')
        for frame in (*frames, outside_frame)
    )
    return f'<track id="{outside_frame}" label="goose">{"".join(boxes)}</track>'


def test_cvat_frames_between_tracks_are_unlabelled(source):
    assert sorted(write_cvat_tracks(source, format_track([0], 1) + format_track([3], 4))) == [0, 3]


def test_cvat_skeleton_with_nested_tracks(source):
    points = "".join(f'<points frame="{frame}" outside="{frame // 2}" points="20,25"/>' for frame in range(3))
    skeleton = f'<track id="7" label="pose"><track id="8" label="beak">{points}</track></track>'
    images = write_cvat_tracks(source, format_track([0, 1], 2) + skeleton)
    assert [(list_objects(image), list_regions(image)) for image in images.values()] == [
        (GOOSE_OBJECTS, [])
    ] * 2


def test_frames_with_only_a_counting_line_are_left_out(source):
    lines = "".join(f'<polyline frame="{frame}" points="0,5;80,5"/>' for frame in range(6))
    images = write_cvat_tracks(source, format_track([0], 1) + f'<track id="7" label="gate">{lines}</track>')
    assert list(images) == [0]


def test_skeleton_without_a_box_is_an_ignore_region(source):
    image = load_cvat_shapes(source, GOOSE_BOX + '<skeleton label="pose"><points points="60,45"/></skeleton>')
    assert set(list_regions(image)) == {(45, 30, 30, 30)}


@pytest.mark.parametrize("box", [{"bbox": [60, 45, 0, 0]}, {"bbox": [0, 0, 0, 0]}, {"bbox": []}, {}])
def test_single_keypoint_is_an_ignore_region(source, box):
    write_images(source, examples := make_examples(1, 0))
    document = exports.make_coco_document(examples)
    document["categories"][0]["keypoints"] = ["beak", "tail"]
    document["annotations"].append(
        {"image_id": 0, "category_id": 1, "keypoints": [0, 0, 0, 60, 45, 2], **box}
    )
    write_file(source / "labels.json", document)
    [image] = load_labelled(source).images
    assert (list_objects(image), list_regions(image)) == (GOOSE_OBJECTS, [(45, 30, 30, 30)])


@pytest.mark.parametrize("entry", [{"bbox": [60, 45, 0, 0]}, {"segmentation": [[60, 45, 60, 45]]}])
def test_shape_without_area_is_an_ignore_region(source, entry):
    assert list_regions(load_coco_entries(source, {"bbox": GOOSE_OBJECTS[0][1]}, entry)) == [(45, 30, 30, 30)]


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (0.5, 0.5, 0.2, 0.2), (90, 5, 9, 9), (300, 5, 0, 0)])
def test_shape_without_a_position_in_the_image_excludes_it(source, run_import, box):
    examples = make_examples(2, 0)
    examples[1].objects.append(("goose", box))
    result = run_import(exports.write_roboflow_coco(source, examples))
    assert list(result.images) == ["p0"]
    assert "id 2 | images with an invalid label" in result.format_diagnostics("left_out")


def format_bndbox(left):
    return f"<bndbox><xmin>{left}</xmin><ymin>0</ymin><xmax>{left + 9}</xmax><ymax>9</ymax></bndbox>"


@pytest.mark.parametrize(
    ("template", "class_names"),
    [
        ("<objects><object>{goose}{0}</object><object>{duck}{1}</object></objects>", ["goose", "duck"]),
        ("<object><item>{goose}{0}</item><item>{duck}{1}</item></object>", ["goose", "duck"]),
        ("<object>{goose}{0}<object>{duck}{1}</object></object>", ["goose", "duck"]),
        ("<object>{goose}{0}{1}</object>", ["goose", "goose"]),
        ("<object>{goose}{0}{duck}{1}</object>", ["goose", "duck"]),
        ("<object>{goose}{duck}{0}</object>", None),
        ("<box>{goose}<xmin>1</xmin></box>", None),
    ],
)
def test_voc_objects_are_found_in_any_wrapper(source, template, class_names):
    body = template.format(*map(format_bndbox, (0, 20)), goose="<name>goose</name>", duck="<name>duck</name>")
    write_file(
        exports.write_voc(source, make_examples(2, 0)) / "Annotations/p1.xml",
        f"<annotation>{body}</annotation>",
    )
    names = {
        image.path.stem: [entry.category for entry in image.annotations]
        for image in load_labelled(source).images
    }
    assert names.get("p1") == class_names


def test_second_file_adds_its_own_classes_and_ignores_its_other_extra_objects(source):
    write_images(source, examples := make_examples(1, 0))
    write_file(source / "a.json", exports.make_coco_document(examples))
    objects = [("goose", (11, 20, 30, 16)), ("goose", (50, 5, 9, 9)), ("duck", (50, 40, 9, 9))]
    write_file(
        source / "b.json", exports.make_coco_document([ExampleImage("p0.png", examples[0].pixels, objects)])
    )
    [image] = load_labelled(source).images
    assert (list_objects(image), list_regions(image)) == ([objects[2], *GOOSE_OBJECTS], [(50, 5, 9, 9)])
