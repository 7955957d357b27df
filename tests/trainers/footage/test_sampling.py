import json
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.pictures import read_picture
from synth.datasets.video_reader import VideoReader
from synth.errors import InputError
from trainers.footage import sampling
from trainers.footage.sampling import iter_adjacent_frames, sample_frames
from trainers.inference.outputs import ResultDestination

FPS = 10


def draw_pen(centres, size_px=64, radius_px=6):
    """Return a frame of a fixed camera, with a bright disc at each of `centres`."""
    floor = np.random.default_rng(0).integers(40, 140, (16, 16, 1), np.uint8).repeat(3, axis=2)
    rgb = cv2.resize(floor, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
    for centre in centres:
        cv2.circle(rgb, tuple(map(int, centre)), radius_px, (240, 240, 240), -1)
    return rgb


def draw_video_frame(index):
    """The disc follows a spiral, at about 2 px per frame."""
    radius_px = 26 - index % 130 / 8
    return draw_pen([(32 + radius_px * np.sin(index / 8), 32 + radius_px * np.cos(index / 8))])


def write_video(path, frames, keyframe_interval=10):
    with av.open(path, "w") as container:
        options = {"g": str(keyframe_interval), "sc_threshold": "0", "preset": "superfast", "crf": "15"}
        stream = container.add_stream("libx264", FPS, options, width=64, height=64)
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())
    return path


def save_image(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path)
    return LabelledImage(path, *rgb.shape[1::-1])


def find_frame_index(rgb, near_index):
    indices = range(near_index - 8, near_index + 9)
    return min(indices, key=lambda index: cv2.norm(rgb, draw_video_frame(index)))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
@pytest.mark.parametrize("count", [4, 20], ids=["keyframes", "all frames"])
def test_frames_and_adjacent_frames_have_the_stated_times(tmp_path, suffix, count):
    video = write_video(tmp_path / f"pen{suffix}", map(draw_video_frame, range(121)))
    frames = sample_frames([video], count, tmp_path / "frames")
    assert len(frames) == count
    assert sorted((tmp_path / "frames").iterdir()) == [frame.path for frame in frames]
    for frame, adjacent in zip(frames, iter_adjacent_frames(frames), strict=True):
        index = round(frame.time_s * FPS)
        assert frame.path.name == f"pen_frame_{index:06d}.jpg"
        assert find_frame_index(read_picture(frame.path), index) == index
        expected = [other for other in (index - 2, index + 2) if 0 <= other <= 120]
        assert [find_frame_index(rgb, index) for rgb in adjacent] == expected


def test_long_video_is_sampled_without_decoding_most_frames(tmp_path, monkeypatch):
    video = write_video(tmp_path / "pen.mp4", map(draw_video_frame, range(1500)))
    packets, decode_packet = [], VideoReader._decode_packet
    monkeypatch.setattr(sampling, "MIN_CANDIDATE_COUNT", 1)
    monkeypatch.setattr(
        VideoReader, "_decode_packet", lambda *args: packets.append(1) or decode_packet(*args)
    )
    frames = sample_frames([video], 3, tmp_path / "frames")
    assert len(frames) == 3
    assert len(packets) < 300
    assert frames == sample_frames([video], 3, tmp_path / "frames")


def test_rare_animals_are_sampled_and_blank_frames_are_not(tmp_path):
    images = [draw_pen([])] * 100
    images[30], images[70] = draw_pen([(10, 10)], radius_px=3), draw_pen([(50, 40)], radius_px=3)
    images[50] = np.zeros_like(images[0])
    (tmp_path / "damaged.jpg").write_text("text")
    (tmp_path / "damaged.mp4").write_text("text")
    write_video(tmp_path / "pen.mp4", images)
    times_s = [frame.time_s for frame in sample_frames([tmp_path], 3, tmp_path / "frames")]
    assert {3, 7} < set(times_s)
    assert 5 not in times_s


@pytest.mark.parametrize("name", ["pen_frame_000061.jpg", "renamed.jpg"])
def test_frames_near_a_held_out_frame_are_excluded(tmp_path, name):
    video = write_video(tmp_path / "pen.mp4", map(draw_video_frame, range(120)))
    held_out = save_image(tmp_path / name, draw_video_frame(61))
    times_s = np.array(
        [frame.time_s for frame in sample_frames([video], 100, tmp_path / "frames", [held_out])]
    )
    assert np.abs(times_s - 6.1).min() > 0.85
    assert len(times_s) > 35


@pytest.mark.parametrize(("split", "expected_gap_s"), [("train", 1), ("val", 3), ("test", 3)])
def test_gap_around_a_train_frame_is_the_minimum(tmp_path, monkeypatch, split, expected_gap_s):
    monkeypatch.setattr("trainers.footage.held_out.GAP_FRACTION", 0.25)
    video = write_video(tmp_path / "pen.mp4", map(draw_video_frame, range(120)))
    image = replace(save_image(tmp_path / "pen_frame_000060.jpg", draw_video_frame(60)), split=split)
    frames = sample_frames([video], 100, tmp_path / "frames", [image])
    assert min(abs(frame.time_s - 6) for frame in frames) == pytest.approx(expected_gap_s, abs=0.25)


def test_numbered_stills_near_a_held_out_frame_are_excluded(tmp_path):
    for index, centres in enumerate(np.random.default_rng(0).integers(8, 56, (40, 4, 2))):
        save_image(tmp_path / "footage" / f"frame_{index:03d}.png", draw_pen(centres))
    held_out = save_image(tmp_path / "labelled" / "frame_020.png", draw_pen([(30, 30)]))
    frames = sample_frames([tmp_path / "footage"], 100, tmp_path / "frames", [held_out])
    assert set(range(40)) - {int(frame.path.stem[-3:]) for frame in frames} == {19, 20, 21, 22}


def test_held_out_empty_pen_does_not_exclude_the_animals_between_empty_frames(tmp_path):
    images = [draw_video_frame(index) if index % 10 == 4 else draw_pen([]) for index in range(100)]
    held_out = save_image(tmp_path / "empty.png", draw_pen([]))
    frames = sample_frames([write_video(tmp_path / "pen.mp4", images)], 100, tmp_path / "frames", [held_out])
    assert len(frames) >= 8
    assert {round(frame.time_s * FPS) % 10 for frame in frames} == {4}


@pytest.mark.parametrize(("size_px", "radius_px"), [(64, 6), (512, 3)])
def test_copies_are_excluded_but_other_frames_of_the_camera_are_not(tmp_path, size_px, radius_px):
    centres = np.random.default_rng(1).integers(8, size_px - 8, (5, 4, 2))
    images = [draw_pen(frame_centres, size_px, radius_px) for frame_centres in centres]
    boxes = tuple(
        Annotation("pig", (*(centre - radius_px), *[2 * radius_px] * 2), 1) for centre in centres[0]
    )
    held_out = LabelledImage(save_image(tmp_path / "held_out.png", images[0]).path, size_px, size_px, boxes)
    save_image(tmp_path / "footage" / "resized.jpg", cv2.resize(images[0], None, fx=1.5, fy=1.5))
    save_image(tmp_path / "footage" / "mirrored.jpg", images[0][:, ::-1])
    expected = [
        save_image(tmp_path / "footage" / f"{index}.jpg", images[index]).path for index in range(1, 5)
    ]
    frames = sample_frames([tmp_path / "footage"], 10, tmp_path / "frames", [held_out])
    assert [frame.path for frame in frames] == expected
    assert list(iter_adjacent_frames(frames)) == [[]] * 4


def test_test_split_is_skipped_or_refused(tmp_path):
    names = ["images/a.png", "images/b.png", "test/images/c.png"]
    paths = [save_image(tmp_path / name, draw_video_frame(20 * i)).path for i, name in enumerate(names)]
    coco = {
        "images": [{"id": 1, "file_name": "b.png"}],
        "annotations": [],
        "categories": [{"id": 1, "name": "pig"}],
    }
    (tmp_path / "instances_test.json").write_text(json.dumps(coco))
    assert [frame.path for frame in sample_frames([tmp_path], 5, tmp_path / "frames")] == paths[:1]
    for source in (tmp_path / "test", paths[2]):
        with pytest.raises(InputError, match="is in a test split"):
            sample_frames([source], 5, tmp_path / "frames")


def test_footage_without_a_usable_frame_is_an_error(tmp_path):
    image = save_image(tmp_path / "black.png", np.zeros((64, 64, 3), np.uint8))
    with pytest.raises(InputError, match="1 are blank or unreadable"):
        sample_frames([image.path], 5, tmp_path / "frames")


def test_results_of_a_model_inside_the_footage_are_skipped(tmp_path):
    image = save_image(tmp_path / "pen.png", draw_video_frame(0))
    with ResultDestination.from_options(
        tmp_path / "out", "predictions", tmp_path, []
    ).open_directory() as out:
        save_image(out.register_file("drawn/pen.png"), draw_video_frame(30))
    assert [frame.path for frame in sample_frames([tmp_path], 5, tmp_path / "frames")] == [image.path]
