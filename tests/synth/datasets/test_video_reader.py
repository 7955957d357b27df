import logging
import socket
import struct
import threading
import traceback
from contextlib import suppress

import av
import cv2
import numpy as np
import pytest

from synth.datasets import video_reader
from synth.datasets.video_reader import StreamAddress, extract_frames, open_video
from synth.errors import InputError
from tests.synth.datasets.videos import FPS, FRAME_COUNT, HEIGHT, WIDTH, make_image, write_video, zero_packets

COLOUR = (200, 90, 30)


def find_bar(frame):
    return int(np.argmax(frame.to_rgb()[16, :, 1] > 128))


def read_video(source, **options):
    with open_video(source, **options) as video:
        return video, list(video)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mts", ".m2ts", ".ts", ".flv", ".h264"])
def test_frames_have_sequential_indices_and_times(tmp_path, suffix, caplog):
    video, frames = read_video(write_video(tmp_path / f"gate{suffix}", options={"bf": "2"}))
    assert (video.fps, video.size, video.error, caplog.messages) == (FPS, (WIDTH, HEIGHT), "", [])
    assert [frame.index for frame in frames] == list(map(find_bar, frames)) == list(range(FRAME_COUNT))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(FRAME_COUNT) / FPS)


@pytest.mark.parametrize("first_pts", [36_000, 2**33 * FPS // 90_000 - 30], ids=["late start", "wraparound"])
def test_transport_stream_times_start_at_zero(tmp_path, first_pts):
    video, frames = read_video(
        write_video(tmp_path / "gate.ts", pts=range(first_pts, first_pts + FRAME_COUNT))
    )
    assert ([frame.time_s for frame in frames], video.error) == (
        pytest.approx(np.arange(FRAME_COUNT) / FPS),
        "",
    )


def test_raw_h265_has_the_rate_in_its_headers(tmp_path):
    path = write_video(tmp_path / "gate.h265", codec="libx265", options={"x265-params": "log-level=none"})
    assert [frame.time_s for frame in read_video(path)[1]] == pytest.approx(np.arange(FRAME_COUNT) / FPS)


def test_dahua_recording_is_timed_across_the_wraparound_of_its_millisecond_clock(tmp_path):
    with (
        av.open(write_video(tmp_path / "gate.h264")) as container,
        (tmp_path / "gate.dav").open("wb") as file,
    ):
        for index, packet in enumerate(packet for packet in container.demux() if packet.size):
            extension = bytes([0x80, 0, WIDTH // 8, HEIGHT // 8, 0x81, 0, 8, FPS]) * packet.is_keyframe
            frame_type, length = 0xFC + packet.is_keyframe, 32 + len(extension) + packet.size
            date, time_ms = (
                (24 << 26 | 5 << 22 | 4 << 17) + index // FPS,
                (64_000 + 1000 * index // FPS) % 2**16,
            )
            header = struct.pack(
                "<4sIIIIHH", b"DHAV", frame_type, index, length, date, time_ms, len(extension)
            )
            file.write(header + extension + bytes(packet) + struct.pack("<4sI", b"dhav", length))
    video, frames = read_video(tmp_path / "gate.dav")
    assert (list(map(find_bar, frames)), video.error) == (list(range(FRAME_COUNT)), "")
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(FRAME_COUNT) / FPS, abs=0.01)


def test_times_follow_timestamps_unless_fps_is_given(tmp_path):
    path = write_video(tmp_path / "gate.mkv", [make_image(0)] * 4, pts=[50, 51, 60, 61])
    video, frames = read_video(path)
    assert [frame.index for frame in frames] == [0, 1, 2, 3]
    assert ([frame.time_s for frame in frames], video.error) == (pytest.approx([0, 0.1, 1, 1.1]), "")
    assert [frame.time_s for frame in read_video(path, fps=2)[1]] == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize("b_frames", ["0", "2"])
@pytest.mark.parametrize("damaged_index", [14, 57, 58, 59])
def test_damaged_packet_is_skipped_and_later_indices_are_kept(tmp_path, caplog, damaged_index, b_frames):
    path = zero_packets(write_video(tmp_path / "gate.mp4", options={"bf": b_frames}), {damaged_index})
    video, frames = read_video(path)
    assert [frame.index for frame in frames] == [i for i in range(FRAME_COUNT) if i != damaged_index]
    assert all(find_bar(frame) == frame.index for frame in frames if 20 <= frame.index < 50)
    assert video.error == ""
    assert len(caplog.messages) == 1 and "damaged packets. Frames skipped: 1." in caplog.text


def test_damaged_first_keyframe_keeps_later_indices(tmp_path):
    _, frames = read_video(zero_packets(write_video(tmp_path / "gate.mp4"), {0}))
    assert (frames[-1].index, frames[-1].time_s) == (59, pytest.approx(5.9))


def test_long_damaged_section_is_an_error(tmp_path):
    video, frames = read_video(zero_packets(write_video(tmp_path / "gate.mp4"), range(20, 40)))
    assert (frames[-1].index, find_bar(frames[-1])) == (59, 59)
    assert "has 20 frames that cannot be decoded" in video.error


def test_extract_frames_continues_past_a_damaged_packet(tmp_path, caplog):
    path = zero_packets(write_video(tmp_path / "gate.mp4"), {14})
    assert list(extract_frames(path, tmp_path / "all")) == [0, 10, 20, 30, 40, 50]
    caplog.clear()
    assert list(extract_frames(path, tmp_path / "labelled", {13, 14, 20})) == [13, 20]
    assert "damaged packets" in caplog.text


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".flv"])
def test_longer_audio_does_not_make_a_video_truncated(tmp_path, suffix):
    video, frames = read_video(write_video(tmp_path / f"gate{suffix}", audio_s=9))
    assert (len(frames), video.error) == (FRAME_COUNT, "")


def test_frames_hidden_by_an_edit_list_are_not_missing(tmp_path):
    video, frames = read_video(write_video(tmp_path / "trimmed.mp4", pts=range(-15, FRAME_COUNT - 15)))
    assert (frames[0].index, find_bar(frames[0]), video.frame_count, video.error) == (0, 15, 45, "")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_truncated_file_yields_its_frames_and_an_error(tmp_path, suffix, caplog):
    images = np.random.default_rng(0).integers(0, 256, (FRAME_COUNT, HEIGHT, WIDTH, 3), np.uint8)
    muxer_options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = write_video(tmp_path / f"gate{suffix}", images, muxer_options=muxer_options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video, frames = read_video(path)
    assert 15 < len(frames) < 40
    assert video.error == f"{path} is truncated at frame {len(frames)} of 60"
    assert extract_frames(path, tmp_path / "frames") and video.error in caplog.text


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, rotation):
    video, [frame] = read_video(write_video(tmp_path / "phone.mp4", [make_image(4)], rotation=rotation))
    expected = np.rot90(make_image(4), rotation // 90)
    assert video.size == expected.shape[1::-1]
    assert np.array_equal(frame.to_rgb() > 128, expected > 128)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        ("mjpeg", "yuvj420p"),
        *(("ffv1", name) for name in ("yuv420p", "yuv420p10le", "yuv444p12le", "gbrp12le", "gbrp16le")),
    ],
)
def test_colours_are_correct_at_any_bit_depth_and_odd_size(tmp_path, codec, pix_fmt):
    image = np.full((47, 65, 3), COLOUR, np.uint8)
    video, [frame] = read_video(write_video(tmp_path / "gate.mkv", [image], codec, pix_fmt))
    assert (video.size, frame.to_rgb().dtype) == ((65, 47), np.uint8)
    np.testing.assert_allclose(frame.to_rgb(), image, atol=4)
    np.testing.assert_allclose(frame.to_bgr(), image[..., ::-1], atol=4)


def test_12_bit_samples_in_a_16_bit_format_are_scaled_without_flicker(tmp_path):
    bright = np.full((HEIGHT, WIDTH, 3), COLOUR, np.uint16) * 16
    _, frames = read_video(write_video(tmp_path / "gate.mkv", [bright, bright // 10], "ffv1", "gbrp16le"))
    np.testing.assert_allclose([frame.to_rgb()[0, 0] for frame in frames], [COLOUR, (20, 9, 3)], atol=1)


def test_hdr_video_is_tone_mapped_like_opencv(tmp_path):
    hlg_tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 18}
    images = [np.full((HEIGHT, WIDTH, 3), COLOUR, np.uint8)]
    path = write_video(tmp_path / "phone.mov", images, pix_fmt="yuv420p10le", colour_tags=hlg_tags)
    _, [frame] = read_video(path)
    np.testing.assert_allclose(frame.to_bgr(), cv2.VideoCapture(str(path)).read()[1], atol=4)


def test_resolution_change_is_scaled_to_the_first_size(tmp_path):
    small = write_video(tmp_path / "small.mts", [make_image(0)] * 3)
    large = write_video(tmp_path / "large.mts", [np.zeros((96, 192, 3), np.uint8)] * 3)
    (tmp_path / "joined.mts").write_bytes(small.read_bytes() + large.read_bytes())
    _, frames = read_video(tmp_path / "joined.mts")
    assert [frame.to_rgb().shape for frame in frames] == [(HEIGHT, WIDTH, 3)] * 6
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(6) / FPS)


def test_file_without_decodable_frames_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="no decodable video frame"):
        read_video(zero_packets(write_video(tmp_path / "gate.mp4"), range(FRAME_COUNT)))


@pytest.fixture
def listener(monkeypatch):
    """A loopback socket that accepts connections and sends nothing."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(video_reader, "STREAM_TIMEOUT_S", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("gate.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"),
        ("gate.mp4", "ffconcat version 1.0\nfile {url}\n"),
    ],
)
def test_local_playlist_opens_no_connection(tmp_path, listener, name, playlist):
    (tmp_path / name).write_text(playlist.format(url=f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"))
    with pytest.raises(InputError):
        read_video(tmp_path / name)
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_silent_server_times_out_without_showing_the_password(listener, scheme, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    address = StreamAddress(f"{scheme}://farm:hunter2@127.0.0.1:{listener.getsockname()[1]}/?pwd=hunter2")
    with pytest.raises(InputError, match="sends no video") as raised:
        read_video(address)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(raised.value), caplog.text, *capfd.readouterr()]
    )


def test_stream_of_undecodable_packets_times_out(tmp_path, listener):
    with av.open(write_video(tmp_path / "gate.avi", codec="mjpeg", pix_fmt="yuvj420p")) as container:
        jpegs = [bytes(packet) for packet in container.demux() if packet.size]
    finished = threading.Event()

    def send_stream():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(
                b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n"
            )
            while jpegs or not finished.wait(0.01):
                body = jpegs.pop(0) if jpegs else bytes(4096)
                header = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(body)
                connection.sendall(header + body + b"\r\n")

    threading.Thread(target=send_stream, daemon=True).start()
    video, frames = read_video(StreamAddress(f"http://127.0.0.1:{listener.getsockname()[1]}"))
    finished.set()
    assert (len(frames), video.error.endswith("stopped sending")) == (FRAME_COUNT, True)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://farm:hun@ter2@camera:554/live", "rtsp://camera:554"),
        ("rtsp://farm:hun/ter2@camera/live", "rtsp://..."),
        ("rtsp://farm:hunter2/live", "rtsp://..."),
        ("rtsp://camera/user=farm&password=hunter2&channel=1", "rtsp://camera"),
        ("http://camera?pwd=hun@ter2", "http://..."),
    ],
)
def test_stream_address_shows_at_most_the_host(url, expected):
    assert (str(StreamAddress(url)), repr(StreamAddress(url))) == (expected, "StreamAddress()")


@pytest.mark.parametrize("suffix", [".flv", ".mp4", ".asf", ".ts", ".mkv"])
def test_concatenated_files_are_read_to_the_end(tmp_path, suffix):
    path = write_video(tmp_path / f"gate{suffix}")
    path.write_bytes(3 * path.read_bytes())
    video, frames = read_video(path)
    assert (list(map(find_bar, frames)), video.error) == (3 * list(range(FRAME_COUNT)), "")
    assert [frame.index for frame in frames] == list(range(3 * FRAME_COUNT))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(3 * FRAME_COUNT) / FPS)


@pytest.mark.parametrize("suffix", [".flv", ".mp4"])
def test_truncated_appended_file_is_an_error(tmp_path, suffix):
    content = (path := write_video(tmp_path / f"gate{suffix}")).read_bytes()
    path.write_bytes(content + content[: len(content) // 2])
    assert "cannot be read after frame" in read_video(path)[0].error


def test_video_without_a_frame_rate_has_frames_but_no_assumed_times(tmp_path):
    path = write_video(tmp_path / "gate.mjpeg", codec="mjpeg", pix_fmt="yuvj420p")
    with pytest.raises(InputError, match="no timestamps or frame rate"):
        read_video(path)
    assert read_video(path, fps=5)[1][10].time_s == pytest.approx(2)
    assert list(extract_frames(path, tmp_path, every=30)) == [0, 30]
