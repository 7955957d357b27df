import json
import signal

import numpy as np
import pytest
from PIL import Image

from synth.datasets import video_reader
from tests.synth.datasets.videos import write_video, zero_packets
from tests.trainers.square_datasets import draw_squares, snapshot_directory, write_square_detector
from trainers.inference.detector import Detector
from trainers.tiling import Tiling

SIZE, LINE = (192, 192), "0,150,192,150"
FRAME_COUNT = 120


def draw_frame(index):
    """One goose crosses the line downward in frame 13, and another upward in frame 81."""
    return draw_squares([(0, 20, min(130 + index, 180)), (0, 150, min(222 - index, 180))], SIZE)


@pytest.fixture
def run_count(synth, tmp_path):
    model = write_square_detector(tmp_path / "finder.onnx", Tiling.without_tiles(SIZE[0]))

    def run_command(video, *options, line=LINE):
        return synth("count", video, "--model", model, "--line", line, "--out", tmp_path / "out", *options)

    return run_command


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "gate.avi"
    return write_video(path, list(map(draw_frame, range(FRAME_COUNT))), "ffv1", "bgr0", fps=30)


def read_annotated_frames(output_directory):
    with video_reader.open_video(output_directory / "annotated.mp4") as annotated:
        return [frame.to_rgb() for frame in annotated]


def test_video_produces_events_tracks_line_image_and_annotated_video(run_count, synth, video, tmp_path):
    before, output_directory = snapshot_directory(video.parent), tmp_path / "out"
    result = run_count(video, "--json")
    events = json.loads(result.out)["events"]
    assert result.status == 0
    assert [(event["direction"], event["frame"]) for event in events] == [
        ("in", pytest.approx(14, abs=1)),
        ("out", pytest.approx(82, abs=1)),
    ]
    assert (np.array(Image.open(output_directory / "line.jpg"))[150, 30:80, 0] > 180).all()
    annotated = read_annotated_frames(output_directory)
    assert len(annotated) == FRAME_COUNT
    assert annotated[40][155:168, 22:27, 1].max(axis=1).min() > 120  # the trail; the floor has no green
    assert snapshot_directory(video.parent) == before
    assert f"seqLength={FRAME_COUNT}\n" in (output_directory / "seqinfo.ini").read_text()
    recount = synth(
        "count",
        "--tracks",
        output_directory / "tracks.txt",
        "--line",
        LINE,
        "--out",
        tmp_path / "re",
        "--json",
    )
    assert [event["frame"] for event in json.loads(recount.out)["events"]] == [
        event["frame"] for event in events
    ]


def test_classes_are_counted_separately_and_zones_are_drawn(run_count, tmp_path):
    frames = [
        draw_squares([(0, 20, 120 + 2 * index), (1, 150, 170 - 2 * index)], SIZE) for index in range(25)
    ]
    path = write_video(tmp_path / "gate.avi", frames, "ffv1", "bgr0", fps=10)
    result = run_count(path, "--zone", "pen=120,100,190,190")
    assert "\n  duck: IN 0, OUT 1, net -1\n  goose: IN 1, OUT 0, net 1\n  pen: visits 1" in result.out
    assert ",pen,duck," in (tmp_path / "out" / "visits.csv").read_text()
    for image in (
        np.array(Image.open(tmp_path / "out" / "line.jpg")),
        read_annotated_frames(tmp_path / "out")[0],
    ):
        assert (image[100, 125:185, 1] > 150).all()


def test_paper_rules_detect_every_frame_and_ignore_a_new_track(run_count, video, tmp_path):
    (tmp_path / "truth.csv").write_text("time,direction\n0.4,in\n2.7,out\n")
    options = "--rules", "paper", "--set", "survival_frames=20", "--truth", tmp_path / "truth.csv"
    output = json.loads(run_count(video, *options, "--no-draw", "--json").out)
    assert (output["in"], output["out"], output["score"]["recall"]) == (0, 1, 0.5)
    assert len((tmp_path / "out" / "tracks.txt").read_text().splitlines()) == 2 * FRAME_COUNT
    assert not (tmp_path / "out" / "annotated.mp4").exists()


def test_truncated_video_keeps_and_scores_partial_counts(run_count, video, tmp_path):
    (tmp_path / "cut.avi").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    (tmp_path / "truth.csv").write_text("time,direction\n0.4,in\n2.7,out\n")
    result = run_count(tmp_path / "cut.avi", "--truth", tmp_path / "truth.csv")
    output = json.loads((tmp_path / "out" / "events.json").read_text())
    assert (result.status, "of 120: the counts are partial" in result.err, "(partial)" in result.out) == (
        1,
        True,
        True,
    )
    assert (output["in"], output["out"], output["partial"], output["score"]["event_accuracy"]) == (
        1,
        0,
        True,
        1,
    )


def test_longer_audio_does_not_make_the_count_partial(run_count, tmp_path):
    frames = list(map(draw_frame, range(FRAME_COUNT)))
    path = write_video(tmp_path / "gate.mkv", frames, "ffv1", "bgr0", fps=30, audio_s=5)
    output = json.loads((result := run_count(path, "--no-draw", "--json")).out)
    assert (result.status, output["partial"], output["in"], output["out"]) == (0, False, 1, 1)


def test_damaged_packet_does_not_end_the_count(run_count, tmp_path):
    frames = list(map(draw_frame, range(FRAME_COUNT)))
    path = write_video(tmp_path / "gate.mp4", frames, pix_fmt="yuv444p", fps=30, options={"qp": "0"})
    output = json.loads((result := run_count(zero_packets(path, {39}), "--json")).out)
    assert (result.status, output["partial"], output["in"], output["out"]) == (0, False, 1, 1)
    assert "damaged packets" in result.err


def test_sigint_keeps_partial_counts_and_video(run_count, video, tmp_path, monkeypatch):
    detect, call_indices = Detector.detect, iter(range(FRAME_COUNT))

    def detect_with_interrupt(*arguments):
        if next(call_indices) == 20:
            signal.raise_signal(signal.SIGINT)
        return detect(*arguments)

    monkeypatch.setattr(Detector, "detect", detect_with_interrupt)
    handler = signal.getsignal(signal.SIGINT)
    result = run_count(video, "--json")
    assert (result.status, json.loads(result.out)["in"], json.loads(result.out)["partial"]) == (1, 1, True)
    assert "Interrupted: the counts are partial" in result.err
    assert (len(read_annotated_frames(tmp_path / "out")), signal.getsignal(signal.SIGINT)) == (40, handler)


def test_invalid_video_or_line_writes_nothing(run_count, video, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    for result, expected_error in (
        (run_count(tmp_path / "notes.mp4"), "notes.mp4 cannot be read as a video"),
        (run_count(tmp_path / "gone.mp4"), "gone.mp4: no such file"),
        (run_count(video, line="0,480,640,480"), "which is 192 x 192"),
    ):
        assert (result.status, expected_error in result.err, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize("suffix", [".ts", ".flv", ".h264"])
def test_recorder_formats_in_a_directory_are_counted_at_the_right_times(run_count, synth, tmp_path, suffix):
    (tmp_path / "in").mkdir()
    frames = list(map(draw_frame, range(FRAME_COUNT)))
    write_video(tmp_path / "in" / f"gate{suffix}", frames, pix_fmt="yuv444p", fps=15, options={"qp": "0"})
    events = json.loads(run_count(tmp_path / "in", "--no-draw", "--json").out)["events"]
    assert [event["time_s"] for event in events] == pytest.approx([13 / 15, 81 / 15], abs=0.1)
    recount = synth(
        "count",
        "--tracks",
        tmp_path / "out" / "tracks.txt",
        "--line",
        LINE,
        "--out",
        tmp_path / "re",
        "--json",
    )
    assert [event["time_s"] for event in json.loads(recount.out)["events"]] == pytest.approx(
        [13 / 15, 81 / 15], abs=0.1
    )


def test_raw_video_without_a_frame_rate_needs_fps(run_count, tmp_path):
    options = {"x265-params": "log-level=none:vui-timing-info=0"}
    path = write_video(tmp_path / "gate.h265", [draw_frame(0)] * 3, "libx265", options=options)
    result = run_count(path)
    assert (result.status, "--fps" in result.err, (tmp_path / "out").exists()) == (2, True, False)
    assert run_count(path, "--fps", 10).status == 0
