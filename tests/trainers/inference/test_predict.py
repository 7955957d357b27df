import csv
import json
import os
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from synth.importing.load import load_labelled
from synth.output_paths import lock_output_directory
from tests.synth.datasets.videos import write_video
from tests.trainers.square_datasets import (
    draw_squares,
    make_square_grid,
    snapshot_directory,
    write_square_detector,
)
from trainers.inference.backends import EXPORT_RECORD_KEY
from trainers.tiling import Tiling


@pytest.fixture
def model(tmp_path):
    return write_square_detector(tmp_path / "models" / "finder.onnx")


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images" / "barn").mkdir(parents=True)
    Image.fromarray(draw_squares([(0, 3, 5), (1, 40, 20)])).save(tmp_path / "images" / "one.png")
    Image.fromarray(draw_squares([])).save(tmp_path / "images" / "barn" / "EMPTY.PNG")
    (tmp_path / "images" / "notes.txt").write_text("not an image")
    return tmp_path / "images"


def write_flock_video(path, counts):
    images = [draw_squares(make_square_grid(count), seed=index) for index, count in enumerate(counts)]
    return write_video(path, images, "ffv1", "bgr0")


def read_records(output_directory):
    return [json.loads(line) for line in (output_directory / "detections.jsonl").read_text().splitlines()]


def read_counts(output_directory):
    return list(csv.reader((output_directory / "counts.csv").read_text("utf-8-sig").splitlines()))


def test_directory_produces_detections_counts_and_drawn_copies(synth, model, images, tmp_path):
    before, output_directory = snapshot_directory(images), tmp_path / "out"
    result = synth("predict", model, images, "--out", output_directory, "--json")
    assert (result.status, json.loads(result.out)["pictures"], json.loads(result.out)["detections"]) == (
        0,
        2,
        2,
    )
    assert [
        (detection["class"], detection["bbox"])
        for detection in read_records(output_directory)[0]["detections"]
    ] == [
        ("goose", [3, 5, 8, 8]),
        ("duck", [40, 20, 8, 8]),
    ]
    assert read_counts(output_directory) == [
        ["source", "frame", "time_s", "count", "goose", "duck"],
        [str(images / "one.png"), "", "", "2", "1", "1"],
        [str(images / "barn" / "EMPTY.PNG"), "", "", "0", "0", "0"],
    ]
    assert (
        np.array(Image.open(output_directory / "drawn" / "one.jpg"))[12, 3:11, 1].mean() > 60
    )  # a box's lower edge
    assert (output_directory / "drawn" / "barn" / "EMPTY.jpg").is_file()
    assert snapshot_directory(images) == before


def test_confidence_and_no_draw_options(synth, model, images, tmp_path):
    synth("predict", model, images, "--out", tmp_path / "out", "--confidence", 0.999, "--no-draw")
    assert [record["count"] for record in read_records(tmp_path / "out")] == [0, 0]
    assert not (tmp_path / "out" / "drawn").exists()


def test_exif_orientation_is_applied(synth, model, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored_image = Image.fromarray(draw_squares([(0, 3, 50)], (40, 64))).transpose(Image.Transpose.ROTATE_90)
    stored_image.save(tmp_path / "phone.png", exif=exif)
    synth("predict", model, tmp_path / "phone.png", "--out", tmp_path / "out")
    [record] = read_records(tmp_path / "out")
    assert (record["width"], record["detections"][0]["bbox"]) == (40, [3, 50, 8, 8])


def test_video_is_predicted_per_frame_and_drawn_as_h264(synth, model, tmp_path):
    video, output_directory = write_flock_video(tmp_path / "gate.AVI", [1, 3, 0, 2]), tmp_path / "out"
    assert synth("predict", model, video, "--out", output_directory).status == 0
    assert [
        (record["frame"], record["time_s"], record["count"]) for record in read_records(output_directory)
    ] == [
        (0, 0, 1),
        (1, 0.1, 3),
        (2, 0.2, 0),
        (3, 0.3, 2),
    ]
    with av.open(output_directory / "drawn" / "gate.mp4") as container:
        [stream] = container.streams
        assert (stream.frames, stream.average_rate) == (4, 10)
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")


def test_truncated_video_keeps_partial_results_and_fails(synth, model, tmp_path):
    video = write_flock_video(tmp_path / "gate.avi", [2] * 40)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    result = synth("predict", model, video, "--out", tmp_path / "out")
    frame_count = len(read_records(tmp_path / "out"))
    assert 5 < frame_count < 30
    assert result.status == 1
    assert f"gate.avi is truncated at frame {frame_count} of 40" in result.err
    assert (tmp_path / "out" / "drawn" / "gate.mp4").stat().st_size


def test_corrupt_image_is_reported_and_others_finish(synth, model, images, tmp_path):
    (images / "cut.png").write_bytes((images / "one.png").read_bytes()[:200])
    result = synth("predict", model, images, "--out", tmp_path / "out")
    assert (result.status, len(read_records(tmp_path / "out"))) == (1, 2)
    assert "cut.png: cannot be read" in result.err


@pytest.mark.parametrize("name", ["broken.jpg", "broken.mp4"])
def test_corrupt_file_gives_one_message_and_keeps_earlier_results(synth, model, images, tmp_path, name):
    synth("predict", model, images, "--out", tmp_path / "out")
    before = snapshot_directory(tmp_path / "out")
    (tmp_path / name).write_text("half a download")
    arguments = ["predict", model, tmp_path / name, "--out", tmp_path / "out"]
    result = subprocess.run([sys.executable, "-m", "herdsynth", *arguments], capture_output=True, text=True)
    [message] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert message.startswith(str(tmp_path / name))
    assert snapshot_directory(tmp_path / "out") == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require UTF-8 file names")
def test_non_utf8_file_names_are_read(synth, model, images, tmp_path):
    (images / "one.png").rename(images / os.fsdecode(b"g\xe4nse.png"))
    write_flock_video(images / "a.avi", [1]).rename(images / os.fsdecode(b"g\xe4nse.avi"))
    result = synth("predict", model, images, "--out", tmp_path / "out")
    assert (result.status, len(read_counts(tmp_path / "out"))) == (0, 4)


def test_csv_cells_are_escaped_against_formula_injection(synth, images, tmp_path, monkeypatch):
    model = write_square_detector(tmp_path / "models" / "m.onnx", classes=("=1+1", 'Gänse, "wild"'))
    monkeypatch.chdir(images)
    (images / "one.png").rename("@SUM(1).png")
    synth("predict", model, "@SUM(1).png", "--out", tmp_path / "out")
    header, row = read_counts(tmp_path / "out")
    assert (header[4:], row[0]) == (["'=1+1", 'Gänse, "wild"'], "'@SUM(1).png")


def test_images_with_the_same_stem_get_separate_drawn_copies(synth, model, images, tmp_path):
    Image.open(images / "one.png").save(images / "ONE.bmp")
    synth("predict", model, images, "--out", tmp_path / "out")
    assert len(list((tmp_path / "out" / "drawn").glob("*.jpg"))) == 2


def test_only_earlier_results_are_replaced(synth, model, images, tmp_path):
    output_directory = tmp_path / "out"
    synth("predict", model, images, "--out", output_directory)
    assert synth("predict", model, images / "one.png", "--out", output_directory).status == 0
    assert [path.name for path in output_directory.rglob("*.jpg")] == ["one.jpg"]

    (tmp_path / "user_files").mkdir()
    (tmp_path / "user_files" / "counts.csv").write_text("counted on Monday")
    before = snapshot_directory(tmp_path)
    for output_path in (
        tmp_path / "user_files",
        tmp_path / "user_files" / "counts.csv",
        images,
        images / "new",
        tmp_path,
    ):
        result = synth("predict", model, images, "--out", output_path)
        assert (result.status, f"--out {output_path}" in result.err) == (2, True)
    assert snapshot_directory(tmp_path) == before


def test_locked_output_directory_is_rejected(synth, model, images, tmp_path):
    with lock_output_directory(tmp_path / "out"):
        result = synth("predict", model, images, "--out", tmp_path / "out")
    assert (result.status, result.err.count("Another process is writing")) == (2, 1)


def test_default_output_is_a_new_directory_beside_the_export(synth, model, images):
    output_paths = [json.loads(synth("predict", model, images, "--json").out)["out"] for _ in range(2)]
    assert output_paths == [str(model.parent / "predictions" / name) for name in ("images", "images-2")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere", "images"], "nowhere: no such run or export"),
        (["images/barn", "images/one.png"], "is not a run: it has no run.json"),
        (["images/notes.txt", "images/one.png"], "notes.txt: not a run or an export"),
        (["cut.onnx", "images"], "cut.onnx: cannot be loaded"),
        (["foreign.onnx", "images"], "has no class or input size metadata"),
        (["newer.onnx", "images"], "made by a newer herdsynth"),
        (["voc.xml", "images"], "voc.xml: cannot be loaded"),
        (["models/finder.onnx", "nothing.jpg"], "nothing.jpg: no such file or directory"),
        (["cut.onnx", "models"], "no images or videos in models"),
        (["models/finder.onnx", "images", "--confidence", "25"], "give a number from 0 to 1"),
        (["models/finder.onnx", "images", "--device", "tpu"], "--device tpu: ONNX Runtime cannot use it"),
    ],
)
def test_invalid_input_gives_one_message_and_writes_nothing(
    synth, model, images, monkeypatch, arguments, message
):
    monkeypatch.chdir(images.parent)
    model_bytes = model.read_bytes()
    for name, content in {
        "cut.onnx": model_bytes[:300],
        "foreign.onnx": model_bytes.replace(EXPORT_RECORD_KEY.encode(), EXPORT_RECORD_KEY.upper().encode()),
        "newer.onnx": model_bytes.replace(
            b'"format_version":1,"precision"', b'"format_version":9,"precision"'
        ),
        "voc.xml": b"<annotation/>",
    }.items():
        (images.parent / name).write_bytes(content)
    before = snapshot_directory(images.parent)
    result = synth("predict", *arguments)
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    assert message in result.err
    assert snapshot_directory(images.parent) == before


def test_record_locates_its_image_without_an_absolute_path(synth, model, images, tmp_path, monkeypatch):
    monkeypatch.chdir(images)
    (tmp_path / "disk" / "results").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "disk" / "results")
    synth("predict", model, "one.png", "--out", "../link/out")
    [record] = read_records(tmp_path / "link" / "out")
    assert (record["source"], record["path"]) == ("one.png", "../../../images/one.png")


def test_yolo_count_is_not_limited_by_max_detections(synth, tmp_path):
    model = write_square_detector(tmp_path / "models" / "m.onnx", Tiling.without_tiles(352))
    Image.fromarray(draw_squares(make_square_grid(500, per_row=25), (352, 290))).save(tmp_path / "flock.png")
    synth("predict", model, tmp_path / "flock.png", "--out", tmp_path / "out", "--no-draw")
    assert read_records(tmp_path / "out")[0]["count"] == 500


def test_recorder_video_formats_are_predicted(synth, model, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for suffix in (".ts", ".h264", ".flv"):
        write_video(videos / f"gate{suffix}", [draw_squares([])] * 3, "libx264", "yuv420p")
    (videos / "gate.DAV").write_bytes((videos / "gate.h264").read_bytes())
    result = synth("predict", model, videos, "--out", tmp_path / "out", "--json")
    assert (result.status, json.loads(result.out)["videos"], json.loads(result.out)["frames"]) == (0, 4, 12)


def test_output_is_imported_as_labels_from_another_directory(synth, model, images, tmp_path, monkeypatch):
    write_flock_video(images / "gate.avi", [3])
    monkeypatch.chdir(images)
    synth("predict", model, "one.png", "gate.avi", "--out", tmp_path / "out")
    monkeypatch.chdir(model.parent)
    assert synth("import", "../out", "--out", tmp_path / "dataset").status == 0
    imported = load_labelled(tmp_path / "dataset").images
    assert sorted(sorted((box.category, box.bbox) for box in image.annotations) for image in imported) == [
        [("duck", (40, 20, 8, 8)), ("goose", (3, 5, 8, 8))],
        [("goose", (left, 3, 8, 8)) for left in (3, 17, 31)],
    ]


def test_mot_copies_of_a_dataset_are_predicted_only_on_request(synth, model, images):
    (images / "manifest.json").write_text("{}")
    (images / "mot" / "clip" / "img1").mkdir(parents=True)
    (images / "mot" / "clip" / "img1" / "000001.png").hardlink_to(images / "one.png")
    results = [synth("predict", model, source, "--json") for source in (images, images / "mot" / "clip")]
    assert [json.loads(result.out)["pictures"] for result in results] == [2, 1]
