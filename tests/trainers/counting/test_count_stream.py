import errno
import gc
import io
import json
import os
import shutil
import signal
import threading
import time
import weakref
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, cycle

import pytest
from PIL import Image

import trainers
from synth.datasets import video_reader
from synth.datasets.video_reader import StreamAddress, VideoReader, open_video
from synth.datasets.video_stream import StreamGap, open_stream
from tests.synth.datasets.videos import make_image, write_video
from tests.trainers.counting.rtsp_server import CREDENTIALS, serve_rtsp, wait_until
from tests.trainers.counting.stream_soak import draw_loop_frame, read_table, run_soak
from tests.trainers.square_datasets import draw_squares, snapshot_directory, write_square_detector
from trainers.counting import clip_counter, stream_outputs
from trainers.tiling import Tiling

SIZE, LINE, FPS, FRAME_COUNT = (96, 96), "0,48,96,48", 15, 36
PASSWORD = CREDENTIALS.partition(":")[2]


def draw_frame(index):
    """One goose crosses. Another stops just above the line, and a third starts just below the same point."""
    return draw_squares([(0, 10, 26 + index), (0, 70, 3 + index), (0, 70, 50 + index)], SIZE)


@pytest.fixture(autouse=True, scope="module")
def freeze_heap():
    """Each reconnection collects garbage, which is slow once another test has imported torch."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path, images = tmp_path_factory.mktemp("clip") / "gate.h264", list(map(draw_frame, range(FRAME_COUNT)))
    return write_video(path, images, pix_fmt="yuv444p", fps=FPS, options={"qp": "0"})


@pytest.fixture
def run_count(synth, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    model = write_square_detector(tmp_path / "finder.onnx", Tiling.without_tiles(SIZE[0]))
    return lambda url, *options: synth(
        "count", url, "--model", model, "--out", tmp_path / "out", "--json", *(options or ["--line", LINE])
    )


def read_gap_count(output_directory, host):
    with suppress(FileNotFoundError):
        (clip,) = json.loads((output_directory / "events.json").read_text())["clips"]
        return clip["gap_count"] if clip["source"].endswith(host) else 0
    return 0


def count_sessions(run_count, clip, output_directory, session_count, *options, stop_signal=signal.SIGTERM):
    """Play `clip` once per connection. Then copy the outputs as a crash would leave them, and stop."""
    session_indices = count()

    def play_session(session):
        if (index := next(session_indices)) > session_count:
            return
        try:
            if index:
                wait_until(lambda: read_gap_count(output_directory, host) == index)
            if index < session_count:
                session.send_video(clip)
            else:
                shutil.copytree(output_directory, output_directory.with_name("crashed"), dirs_exist_ok=True)
        finally:
            if index == session_count:
                signal.raise_signal(stop_signal)

    with serve_rtsp(play_session) as host:
        return run_count(f"rtsp://{CREDENTIALS}@{host}/live?password={PASSWORD}", *options)


def test_count_survives_ten_disconnections_and_reports_each_gap(run_count, clip, tmp_path, monkeypatch):
    monkeypatch.setattr("synth.datasets.video_stream.MAX_BACKOFF_S", 0.1)
    monkeypatch.setattr(stream_outputs, "SYNC_INTERVAL_S", 0)
    result = count_sessions(run_count, clip, tmp_path / "out", 11)
    output = json.loads(result.out)
    assert (result.status, output["in"], output["out"], output["partial"]) == (1, 11, 0, True)
    assert len({event["track_id"] for event in output["events"]}) == 11
    gaps = read_table(tmp_path / "out" / "gaps.csv")  # the last one lasts until the signal
    assert len(gaps) == result.err.count("Crossings during it are not counted") == 11
    assert gaps == [{key: str(value) for key, value in gap.items()} for gap in output["gaps"]]
    starts_s = [0, *(gap["start_s"] + gap["duration_s"] for gap in output["gaps"][:-1])]
    event_offsets_s = [
        event["time_s"] - start_s for event, start_s in zip(output["events"], starts_s, strict=True)
    ]
    assert event_offsets_s == pytest.approx([1] * 11, abs=0.15)
    assert PASSWORD not in result.out + result.err
    assert not any(PASSWORD.encode() in content for content in snapshot_directory(tmp_path / "out").values())

    crashed = tmp_path / "crashed"
    totals = json.loads((crashed / "events.json").read_text())
    assert (totals["in"], totals["partial"], totals["gaps"][-1]["duration_s"]) == (11, True, None)
    assert (len(read_table(crashed / "events.csv")), len(read_table(crashed / "gaps.csv"))) == (11, 10)
    assert (crashed / "tracks.txt").read_text() == (tmp_path / "out" / "tracks.txt").read_text()
    with open_video(crashed / "annotated.mp4") as annotated:
        assert sum(1 for _ in annotated) >= 11 * FRAME_COUNT - FPS - 2


def test_outputs_are_bounded_and_a_restart_continues_the_totals(run_count, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_counter, "MAX_STREAM_HISTORY", 2)
    for name, limit in {"MAX_VIDEO_BYTES": 5000, "MAX_TRACKS_BYTES": 1000, "SYNC_INTERVAL_S": 0}.items():
        monkeypatch.setattr(stream_outputs, name, limit)
    output_directory = tmp_path / "out"
    output = json.loads(count_sessions(run_count, clip, output_directory, 3, stop_signal=signal.SIGINT).out)
    assert (output["in"], len(output["events"]), len(output["gaps"])) == (3, 2, 2)
    assert [path.stat().st_size < 1200 for path in output_directory.glob("tracks*")] == [True, True]
    with open_video(output_directory / "annotated-previous.mp4") as previous:
        assert sum(1 for _ in previous) < 2 * FRAME_COUNT
    before = (output_directory / "events.csv").read_bytes()
    (output_directory / "events.csv").write_bytes(before + b'9.1,92,in,7,stream,"0,48')
    (output_directory / "notes.txt").write_text("A user's file does not prevent a restart.")
    output = json.loads(count_sessions(run_count, clip, output_directory, 1).out)
    assert (output["in"], output["classes"]["goose"]["in"], len(output["events"])) == (4, 4, 1)
    assert (output_directory / "events.csv").read_bytes().startswith(before)
    assert [row["session"] for row in read_table(output_directory / "events.csv")] == ["1", "1", "1", "2"]
    assert sum(int(row["in"]) for row in read_table(output_directory / "hourly.csv")) == 4

    snapshot = snapshot_directory(output_directory)
    assert run_count(clip).status == 2  # a count of a file would replace the results
    assert snapshot_directory(output_directory) == snapshot


def test_restart_waits_for_the_camera_with_the_url_in_a_variable(
    run_count, synth, clip, tmp_path, monkeypatch
):
    output_directory, statuses, connection_indices = tmp_path / "out", [], count()
    assert json.loads(run_count(clip).out)["in"] == 1
    count_sessions(run_count, clip, output_directory, 1, "--zone", "pen=0,0,96,96")
    assert len(read_table(output_directory / ".herdsynth-previous" / "events.csv")) == 1
    assert [row["zone"] for row in read_table(output_directory / "hourly_zones.csv")][-1] == "pen"

    def play_session(session):
        if (index := next(connection_indices)) == 1:
            statuses.append(trainers.get_status(output_directory).state)
            session.send_video(clip)
            with suppress(AssertionError):
                wait_until(lambda: trainers.get_status(output_directory).state == "counting", 10)
            statuses.append(trainers.get_status(output_directory).state)
        elif index == 2:
            with suppress(AssertionError):
                wait_until(lambda: read_gap_count(output_directory, host) == 1, 10)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(stream_outputs, "SYNC_INTERVAL_S", 0)
    with serve_rtsp(play_session) as host:
        monkeypatch.setenv("CAMERA_URL", f"rtsp://{CREDENTIALS}@{host}/live")
        result = run_count("env:CAMERA_URL")
    assert (statuses, json.loads(result.out)["in"]) == (["camera_down", "counting"], 1)
    status = synth("status", output_directory)
    assert (status.status, status.out.startswith("stopped"), "IN 1, OUT 0" in status.out) == (1, True, True)


@pytest.mark.parametrize(
    "argument", ["env:CAMERA_URL", "env:UNSET_URL", f"env:rtsp://{CREDENTIALS}@127.0.0.1"]
)
def test_invalid_url_variable_is_reported_without_its_value(run_count, monkeypatch, argument):
    monkeypatch.setenv("CAMERA_URL", f"{CREDENTIALS}@127.0.0.1")
    result = run_count(argument)
    assert (result.status, PASSWORD in result.out + result.err) == (2, False)


def test_counting_continues_while_writes_fail_and_saves_the_rows_afterwards(
    run_count, clip, tmp_path, monkeypatch
):
    monkeypatch.setattr(stream_outputs, "SYNC_INTERVAL_S", 0)
    monkeypatch.setattr(stream_outputs, "STATUS_INTERVAL_S", 0)
    output_directory, connection_indices, observed = tmp_path / "out", count(), []
    sync_file = os.fsync

    def fail_to_sync(descriptor):
        if (output_directory / "events.csv").exists() and not observed:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync_file(descriptor)

    def play_session(session):
        if (index := next(connection_indices)) == 0:
            session.send_video(clip)
        elif index == 1:
            try:
                wait_until(lambda: read_gap_count(output_directory, host) == 1)
                observed.extend(
                    [trainers.get_status(output_directory), read_table(output_directory / "events.csv")]
                )
            finally:
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(os, "fsync", fail_to_sync)
    with serve_rtsp(play_session) as host:
        result = run_count(f"rtsp://{CREDENTIALS}@{host}")
    status, rows = observed
    assert (status.figures["in"], status.figures["unsaved_rows"] > 0, rows) == (1, True, [])
    assert (len(read_table(output_directory / "events.csv")), result.err.count("Cannot write")) == (1, 1)


def test_only_a_doubtful_crossing_gets_a_clip_also_without_drawing(run_count, tmp_path):
    frames = list(map(draw_loop_frame, range(45)))
    clip = write_video(tmp_path / "gate.h264", frames, pix_fmt="yuv444p", fps=10, options={"qp": "0"})
    result = count_sessions(run_count, clip, tmp_path / "out", 1, "--line", "0,48,60,48", "--no-draw")
    goose, duck = sorted(json.loads(result.out)["events"], key=lambda event: event["direction"])
    assert (goose["doubt"], goose["evidence"], duck["doubt"]) == ("", "", "long_gap")
    assert abs(datetime.fromisoformat(duck["time_utc"]).timestamp() - time.time()) < 60
    assert list((tmp_path / "out").rglob("*.mp4")) == [tmp_path / "out" / duck["evidence"]]
    with open_video(tmp_path / "out" / duck["evidence"]) as video:
        assert sum(1 for _ in video) >= 40


@pytest.mark.slow
def test_looped_stream_with_outages_and_kills_loses_no_event(tmp_path):
    figures, errors = run_soak(tmp_path, duration_s=150)
    assert not errors, figures


def test_wrong_password_or_url_at_the_start_writes_nothing(run_count, tmp_path):
    with serve_rtsp(lambda _: None) as host:
        results = [run_count(f"{scheme}guest:{PASSWORD}@{host}/live") for scheme in ("rtsp://", "rtsp:/")]
    assert ([result.status for result in results], "sends no video" in results[0].err) == ([2, 2], True)
    assert not (tmp_path / "out").exists() and not any(PASSWORD in result.err for result in results)


def collect_gaps(url, gap_count, fps=None):
    """Return the gaps of a stream, up to the end of the one at index `gap_count - 1`."""
    stop_requested, gaps = threading.Event(), []
    with open_stream(StreamAddress(url), fps, 25, stop_requested) as stream:
        for item in stream:
            if isinstance(item, StreamGap) and item.duration_s:
                gaps.append(item)
                if len(gaps) == gap_count:
                    return gaps
    return gaps


@pytest.mark.parametrize("fps", [None, FPS])
def test_missing_timestamps_and_a_silent_connection_are_gaps(clip, monkeypatch, fps):
    monkeypatch.setattr(video_reader, "RTSP_READ_TIMEOUT_S", 1)

    def play_session(session):
        session.send_video(clip)
        session.send_video(clip, start_s=4)
        time.sleep(1.5)

    with serve_rtsp(play_session) as host:
        skipped, silent = collect_gaps(f"rtsp://{CREDENTIALS}@{host}", 2, fps)
    assert (skipped.start_s, skipped.duration_s) == pytest.approx((35 / FPS, 4 - 35 / FPS), abs=0.01)
    assert silent.start_s == pytest.approx(4 + 35 / FPS, abs=0.01) and silent.duration_s >= 1


def test_reconnecting_frees_each_decoder_without_automatic_garbage_collection(clip, monkeypatch, request):
    monkeypatch.setattr("synth.datasets.video_stream.MAX_BACKOFF_S", 0.01)
    readers, create_reader = weakref.WeakSet(), VideoReader.__init__

    def register_reader(reader, *arguments):
        readers.add(reader)
        create_reader(reader, *arguments)

    monkeypatch.setattr(VideoReader, "__init__", register_reader)
    gc.disable()
    request.addfinalizer(gc.enable)
    has_video = cycle([True, False])
    with serve_rtsp(lambda session: next(has_video) and session.send_video(clip)) as host:
        collect_gaps(f"rtsp://{CREDENTIALS}@{host}", 5)
    assert len(readers) <= 5  # of 11: the first, and those of the latest attempts


def test_slow_consumer_skips_to_the_latest_frames(clip):
    def play_session(session):
        for index in range(5):
            session.send_video(clip, start_s=index * FRAME_COUNT / FPS)
        finished.wait()

    finished = threading.Event()
    with (
        serve_rtsp(play_session) as host,
        open_stream(StreamAddress(f"rtsp://{CREDENTIALS}@{host}"), None, 25, threading.Event()) as stream,
    ):
        wait_until(lambda: stream.dropped_frame_count > 2 * FRAME_COUNT)
        assert next(iter(stream)).index > 2 * FRAME_COUNT
        finished.set()


@contextmanager
def serve_http(send_body, **headers):
    class RequestHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            with suppress(OSError):
                send_body(self)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_mjpeg_camera_is_timed_by_arrival_and_reconnected(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def send_frames(request):
        for index in range(16):
            Image.fromarray(make_image(index)).save(jpeg := io.BytesIO(), "JPEG")
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            request.wfile.write(header.encode() + jpeg.getvalue() + b"\r\n")
            time.sleep(0.15)

    with serve_http(send_frames, Content_Type="multipart/x-mixed-replace; boundary=frame") as url:
        (gap,) = collect_gaps(url, 1)
    assert gap.start_s > 1.5  # at FFmpeg's assumed 25 fps it would be 0.6


def test_url_of_a_file_is_counted_once(run_count, clip):
    content = clip.read_bytes()
    with serve_http(lambda request: request.wfile.write(content), Content_Length=len(content)) as url:
        result = run_count(f"{url}/gate.h264")
    assert (result.status, json.loads(result.out)["in"], json.loads(result.out)["gaps"]) == (0, 1, [])


def test_hls_segments_that_are_sent_again_after_reconnecting_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    playlist_indices = count()

    def send_file(request):
        if request.path.endswith(".ts"):
            first = 20 * int(request.path[1])
            indices = range(first, first + 20)
            path = write_video(tmp_path / "segment.ts", list(map(make_image, indices)), pts=indices)
            request.wfile.write(path.read_bytes())
        elif (index := next(playlist_indices)) == 0 or lost_connection.is_set():
            segments = "".join(f"#EXTINF:0.1,\n{number}.ts\n" for number in range(3 if index else 2))
            request.wfile.write(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{segments}".encode())

    lost_connection, timestamps_s = threading.Event(), []
    with (
        serve_http(send_file) as url,
        open_stream(StreamAddress(f"{url}/live.m3u8"), None, 25, threading.Event()) as stream,
    ):
        for item in stream:
            if isinstance(item, StreamGap):
                lost_connection.set()
                continue
            timestamps_s.append(item.timestamp_s)
            if item.timestamp_s > 4.55:
                break
    assert timestamps_s == pytest.approx([index / 10 for index in range(47)])
