"""VIA, Create ML, CSV tables, MOT sequences, and the output of `synth predict`."""

import csv
import json

import av
import numpy as np
import pytest

from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.importing.importer import import_dataset
from synth.importing.load import load_labelled
from tests.synth.importing.exports import list_objects, make_texture, write_file
from tests.synth.importing.test_formats import GOOSE_OBJECTS, encode_box_rle
from tests.synth.importing.test_video import find_goose_left_edge, video  # noqa: F401 (a fixture)

RECT = {"name": "rect", "x": 10, "y": 20, "width": 30, "height": 16}


def write_images(directory, *names):
    for seed, name in enumerate(names):
        write_file(directory / name, make_texture(seed))


def load_objects(source, **options):
    return {image.path.stem: list_objects(image) for image in load_labelled(source, **options).images}


def write_via(source, geometry, attributes, layout="export"):
    write_images(source, "a.png", "b.png", "c.png")
    region = {"shape_attributes": geometry, "region_attributes": attributes}
    entries = [
        {"filename": "a.png", "file_attributes": {}, "regions": {"0": region} if layout == "1" else [region]},
        {"filename": "b.png", "file_attributes": {"empty": "yes"}, "regions": []},
        {"filename": "c.png", "file_attributes": {}, "regions": []},
    ]
    document = {f"{entry['filename']}99": entry for entry in entries}
    if layout != "csv":
        write_file(source / "via.json", {"_via_img_metadata": document} if layout == "project" else document)
        return source
    with (source / "via.csv").open("w", newline="") as file:
        file.write("filename,file_size,file_attributes,region_shape_attributes,region_attributes\n")
        for entry in entries:
            cells = [entry["file_attributes"], *(region.values() if entry["regions"] else ({}, {}))]
            csv.writer(file).writerow([entry["filename"], 99, *map(json.dumps, cells)])
    return source


@pytest.mark.parametrize("layout", ["export", "project", "1", "csv"])
@pytest.mark.parametrize(
    "attributes", [{"Tier": "goose"}, {"Tier": {"goose": True}}, {"name": "Greta", "species": "goose"}]
)
def test_via_layouts(source, layout, attributes):
    assert load_objects(write_via(source, RECT, attributes, layout)) == {"a": GOOSE_OBJECTS, "b": []}


@pytest.mark.parametrize(
    ("geometry", "box"),
    [
        ({"name": "polygon", "all_points_x": [10, 50, 10], "all_points_y": [10, 10, 40]}, (10, 10, 40, 30)),
        ({"name": "circle", "cx": 30, "cy": 30, "r": 10}, (20, 20, 20, 20)),
        ({"name": "ellipse", "cx": 40, "cy": 30, "rx": 20, "ry": 5, "theta": np.pi / 2}, (35, 10, 10, 40)),
    ],
)
def test_via_shapes_without_a_class(source, geometry, box):
    assert load_objects(write_via(source, geometry, {}))["a"] == [("object", box)]


def test_ambiguous_via_class_attribute_is_rejected(source):
    with pytest.raises(InputError, match=r"via\.json: any of the region attributes Farbe, Tier"):
        load_labelled(write_via(source, RECT, {"Tier": "goose", "Farbe": "white"}))


@pytest.mark.parametrize(
    ("name_key", "list_key"), [("image", "annotations"), ("imagefilename", "annotation")]
)
def test_createml_boxes_are_centred(source, name_key, list_key):
    write_images(source, "a.png", "b.png")
    goose = {"label": "goose", "coordinates": {"x": 25, "y": 28, "width": 30, "height": 16}}
    write_file(
        source / "labels.json", [{name_key: "a.png", list_key: [goose]}, {name_key: "b.png", list_key: []}]
    )
    assert load_objects(source) == {"a": GOOSE_OBJECTS, "b": []}


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,80,60,goose,10,20,40,36\nb.png,80,60,,,,,\n",
        "b.png,,,,,\na.png,10,20,40,36,goose\n",
        "a.png,160,120,goose,20,40,80,72\nb.png,80,60,,,,,\n",
        "Barn\n\nLabel;Image;X min;X max;Y min;Y max\ngoose;a.png;10,0;40,0;20,0;36,0\n;b.png;;;;\n",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ngoose,10,20,30,16,a.png\n,,,,,b.png\n",
        "image,class,xmin,ymin,xmax,ymax,annotation_id\na.png,goose,10,20,40,36,7\nb.png,,,,,\nc.png,goose,10,20,40\n",
    ],
)
def test_csv_layouts(source, text):
    write_images(source, "a.png", "b.png", "c.png")
    write_file(source / "weights.csv", "image,pen,weight_kg\na.png,1,4.2\n")
    write_file(source / "model.csv", "image,class,xmin,ymin,xmax,ymax,score\nc.png,goose,1,2,8,9,0.4\n")
    path = write_file(source / "_annotations.csv", text)
    assert load_objects(source) == load_objects(path) == {"a": GOOSE_OBJECTS, "b": []}


def test_csv_from_excel_keeps_its_names_and_splits(source):
    write_images(source, "a.png", "ö.png")
    text = "image;animal;xmin;ymin;xmax;ymax;split\na.png;Gänse;1;2;8;9;test\nö.png;Ente;1;2;8;9;train\n"
    images = load_labelled(write_file(source / "boxes.csv", text.encode("cp1252"))).images
    assert [(image.annotations[0].category, image.split) for image in images] == [
        ("Gänse", "test"),
        ("Ente", "train"),
    ]


def test_csv_with_an_unknown_class_column_is_rejected(source):
    write_images(source, "a.png")
    with pytest.raises(InputError, match="Tier may hold the class"):
        load_labelled(write_file(source / "boxes.csv", "image,Tier,xmin,ymin,xmax,ymax\na.png,Gans,1,2,8,9"))


@pytest.mark.parametrize(
    "names",
    [
        ("000001", "000002", "000003"),
        ("frame_000000", "frame_000001", "frame_000002"),
        ("000301", "000302", "000303"),
        ("pen_9", "pen_10", "pen_11"),
    ],
)
def test_mot_frames_match_their_images(source, names):
    write_images(source / "img1", *(f"{name}.png" for name in names))
    write_file(source / "gt/labels.txt", "duck\ngoose\n")
    path = write_file(source / "gt/gt.txt", "1,1,10,20,30,16,1,2,1\n3,2,5,5,9,9,1,1,1\n")
    expected = {names[0]: GOOSE_OBJECTS, names[2]: [("duck", (5, 5, 9, 9))]}
    assert load_objects(source) == load_objects(path) == expected


def test_mot_boxes_that_are_not_considered_or_not_visible_are_ignored(source):
    write_images(source / "frames", "000002.png")
    write_file(source / "seqinfo.ini", "[Sequence]\nimDir=frames\nframeRate=5\nimWidth=80\nimHeight=60\n")
    rows = "10,20,30,16,1,1,1", "50,5,9,9,0,1,1", "50,20,9,9,1,1,0", "50,40,9,9,0,8,1", "90,5,9,9,1,1,1"
    write_file(source / "gt/gt.txt", "".join(f"2,{index},{row}\n" for index, row in enumerate(rows)))
    [image] = load_labelled(source).images
    assert [(entry.category, entry.iscrowd) for entry in image.annotations] == [
        ("1", False),
        *[("1", True)] * 3,
    ]


def test_cvat_mot_boxes_that_are_occluded_stay_objects(source):
    write_images(source / "img1", "000001.png")
    write_file(source / "gt/labels.txt", "goose\n")
    write_file(source / "gt/gt.txt", "1,1,10,20,30,16,1,1,1.0\n1,2,50,5,9,9,1,1,0.0\n")
    assert [entry.iscrowd for entry in load_labelled(source).images[0].annotations] == [False, False]


def test_mot_frames_may_come_from_a_video(source, video):  # noqa: F811
    write_file(source / "gt/gt.txt", "5,1,8,20,16,16,1,1,1\n")
    [image] = load_labelled(source, images=video).images
    assert find_goose_left_edge(image.path) == image.annotations[0].bbox[0] == 8


def write_predictions(directory, *records):
    lines = (json.dumps({"width": 80, "height": 60} | record) + "\n" for record in records)
    return write_file(directory / "detections.jsonl", "".join(lines) + '{"source": "interr').parent


@pytest.mark.parametrize(
    "reference", [{"source": "farm/a.png"}, {"source": "a.png", "path": "../farm/a.png"}]
)
def test_predictions_label_the_original_images(source, tmp_path, run_import, reference):
    write_images(source, "a.png", "b.png")
    box = GOOSE_OBJECTS[0][1]
    goose = {"class": "goose", "score": 0.9, "bbox": box, "segmentation": encode_box_rle(box)}
    records = reference | {"detections": [goose]}, {"source": "farm/b.png", "detections": []}
    predictions = write_predictions(tmp_path / "predictions", *records)
    write_file(predictions / "drawn/a.jpg", make_texture(9))
    [image] = run_import(predictions).dataset.images
    assert (list_objects(image), bool(image.annotations[0].segmentation)) == (GOOSE_OBJECTS, True)
    assert np.array_equal(read_picture(image.path), make_texture(0))

    with pytest.raises(InputError, match="overlaps the input"):
        import_dataset(predictions, source / "dataset")
    assert not (source / "dataset").exists()

    moved = source.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="--images"):
        run_import(predictions)
    assert list(run_import(predictions, images=moved).images) == ["a"]


def test_predictions_label_the_original_video(tmp_path, video, run_import):  # noqa: F811
    records = (
        {
            "source": str(video),
            "frame": index,
            "detections": [{"class": "goose", "bbox": [2 * index, 20, 16, 16]}],
        }
        for index in (4, 9)
    )
    predictions = write_predictions(tmp_path / "predictions", *records)
    write_file(predictions / "drawn/gate.mp4", "an annotated copy")
    for options in ({}, {"images": video}):
        images = run_import(predictions, **options).dataset.images
        assert [(find_goose_left_edge(image.path), image.annotations[0].bbox[0]) for image in images] == [
            (8, 8),
            (18, 18),
        ]


@pytest.mark.parametrize(
    ("suffix", "muxer"), [(".ts", "mpegts"), (".flv", "flv"), (".h264", "h264"), (".dav", "h264")]
)
def test_recorder_videos_give_frames(tmp_path, suffix, muxer):
    with av.open(path := tmp_path / f"gate{suffix}", "w", format=muxer) as container:
        stream = container.add_stream("libx264", rate=10, width=80, height=60)
        for seed in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_texture(seed), "rgb24")))
        container.mux(stream.encode())
    assert import_dataset(path, tmp_path / "frames", every=5)["frames"] == 3
