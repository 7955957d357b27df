"""Extracting video frames, with and without labels."""

import numpy as np
import pytest

from synth.datasets.pictures import read_picture
from synth.datasets.video_writer import open_video_writer
from tests.synth.importing import exports
from tests.synth.importing.exports import list_objects, write_file


@pytest.fixture
def video(tmp_path):
    """Three seconds in which a red goose walks two pixels to the right in each frame."""
    path = tmp_path / "gate.mp4"
    with open_video_writer(path, 80, 60, 10) as write_frame:
        for frame_index in range(30):
            frame = np.zeros((60, 80, 3), np.uint8)
            frame[20:36, 2 * frame_index : 2 * frame_index + 16] = (255, 0, 0)
            write_frame(frame)
    return path


def find_goose_left_edge(path):
    return int(np.argmax(read_picture(path)[28, :, 0] > 128))


@pytest.mark.parametrize(("options", "frame_indices"), [((), [0, 10, 20]), (("--every", 12), [0, 12, 24])])
def test_unlabelled_video_gives_frames_to_label(video, tmp_path, synth, options, frame_indices):
    result = synth("import", video, "--out", tmp_path / "frames", *options)
    assert result.status == 0
    assert "no labels yet" in result.out
    assert {path.name: find_goose_left_edge(path) for path in (tmp_path / "frames").iterdir()} == {
        f"gate_frame_{frame_index:06d}.jpg": 2 * frame_index for frame_index in frame_indices
    }


def write_cvat_track(source):
    boxes = "".join(
        f'<box frame="{index}" outside="{int(index == 25)}" '
        f'xtl="{2 * index}" ytl="20" xbr="{2 * index + 16}" ybr="36"/>'
        for index in range(3, 26)
    )
    meta = "<start_frame>0</start_frame><stop_frame>29</stop_frame>"
    meta += "<original_size><width>80</width><height>60</height></original_size>"
    return write_file(
        source / "annotations.xml",
        exports.format_cvat_xml(f'<track id="4" label="goose">{boxes}</track>', meta),
    )


def test_cvat_tracks_align_with_their_frames_and_are_split_by_time(source, video, run_import):
    result = run_import(write_cvat_track(source), images=video)
    for image in result.dataset.images:
        assert list_objects(image) == [("goose", (find_goose_left_edge(image.path), 20, 16, 16))]
        assert image.annotations[0].attributes["track_id"] == 4
    assert result.record["splits"] == {"train": 12, "val": 4, "test": 4}
    assert sorted(result.images) == list(result.images)
    for frame_index in (2, 25):
        assert f"{frame_index:06d}.jpg | images with no labels" in result.format_diagnostics("left_out")


def test_yolo_frame_labels_use_the_video_in_the_source(source, video, run_import):
    write_file(source / "obj.names", "goose")
    video.rename(source / video.name)
    for frame_index in (4, 9, 99):
        write_file(
            source / f"obj_train_data/frame_{frame_index:06d}.txt",
            f"0 {(2 * frame_index + 8) / 80 % 1} 0.5 0.2 0.3",
        )
    result = run_import(source)
    assert [
        (find_goose_left_edge(image.path), image.annotations[0].bbox[0]) for image in result.dataset.images
    ] == [
        (8, 8),
        (18, 18),
    ]
    assert "frame_000099.txt | labels whose image is missing" in result.format_diagnostics("left_out")
