"""Decoding of video files and network streams with PyAV."""

import logging
import mmap
import re
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile
from pathlib import Path
from time import monotonic

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from synth.errors import InputError
from synth.filesystem import replace_atomically
from synth.progress import track_progress

log = logging.getLogger(__name__)

STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "http", "https")
STREAM_TIMEOUT_S = 15
RTSP_READ_TIMEOUT_S = 5  # RTSP sends continuously, whereas HLS pauses between segments
# Some containers only estimate their length, so the smaller of these two amounts may be missing.
MAX_MISSING_S, MAX_MISSING_FRACTION = 1, 0.05
RAW_FORMATS, MJPEG_FORMATS = ("h264", "hevc"), ("mpjpeg", "mjpeg", "jpeg_pipe")
# FFmpeg can stop before the last of several concatenated files in these formats. Values are byte counts.
SIGNATURE_SIZES = {"flv": 4, "matroska": 8, "mov": 12, "asf": 16}
CONVERT_HINT = "Convert it to H.264 in MP4."
BT709_OUTPUT = {"dst_color_primaries": ColorPrimaries.BT709, "dst_color_trc": ColorTrc.BT709}  # for HDR video
ROTATE_CODES = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


@dataclass(frozen=True)
class StreamAddress:
    """The URL of a network stream. `url` may contain a password, so pass it only to FFmpeg."""

    url: str = field(repr=False)

    def __str__(self) -> str:
        """Return the scheme, host and port. Cameras accept passwords in the userinfo, path and query."""
        scheme, remainder = self.url.split("://", 1)
        authority, *path = re.split(r"[/?#;&]", remainder, maxsplit=1)
        host = authority.rpartition("@")[2]
        is_unambiguous = "@" not in "".join(path) and re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host)
        return f"{scheme}://{host if is_unambiguous else '...'}"


def parse_stream_address(text: str) -> StreamAddress | None:
    """Return `text` as a stream address, or None if it is a path. Raise InputError for a malformed URL."""
    scheme, separator, remainder = text.strip().partition("://")
    if separator and scheme.lower() in STREAM_SCHEMES:
        return StreamAddress(f"{scheme.lower()}://{remainder}")
    if separator or (re.search(r":.*[@=]", text) and not Path(text).exists()):
        raise InputError(
            "The source is neither a file nor a stream URL. It is not shown, because it may contain a "
            f"password. A stream URL starts with {', '.join(f'{scheme}://' for scheme in STREAM_SCHEMES)}."
        )
    return None


@dataclass(frozen=True, slots=True)
class DecodedFrame:
    """A video frame. Colour conversion is deferred, so frames that the caller skips cost only decoding."""

    index: int  # from 0; undecodable frames are counted, so that indices still match the labels
    time_s: float
    timestamp_s: float | None  # on the source's own clock, which can start anywhere and jump
    _frame: av.VideoFrame
    _convert: Callable[[av.VideoFrame, str], NDArray[np.uint8]]

    def to_rgb(self) -> NDArray[np.uint8]:
        """Return the upright image, shape (height, width, 3)."""
        return self._convert(self._frame, "rgb")

    def to_bgr(self) -> NDArray[np.uint8]:
        return self._convert(self._frame, "bgr")


class VideoReader:
    """A single-pass iterable over the frames of a video. Create it with `open_video`.

    Attributes:
        fps: The frame rate.
        size: The (width, height) of every frame, after rotation.
        stored_size: The size before rotation, to which frames of any other size are scaled.
        has_frame_rate: False if the video has neither timestamps nor a rate, so that `fps` is assumed.
            Iterating over such a file raises InputError, unless `open_video` was given an `fps`.
        is_live: Whether the source is a stream without an end, as opposed to a file or a file's URL.
        last_packet_s: The `monotonic` time at which the latest video packet arrived.
        frame_count: The length that the container declares or estimates, or 0 if it is unknown.
        first_frame: The first frame, which iteration also yields.
        error: After iteration, why part of the video is missing, or "" if it is complete.
    """

    def __init__(
        self,
        container: InputContainer,
        source: Path | StreamAddress,
        fps: float | None,
        default_fps: float,
        byte_offset: int = 0,
    ) -> None:
        self._byte_offset = self._end_byte_offset = byte_offset  # of `container`, and of its latest packet
        self._container, self._source, self._use_timestamps = container, source, fps is None
        self._stream = stream = container.streams.best("video")
        no_frames_error = InputError(f"{source} has no decodable video frame. {CONVERT_HINT}")
        if stream is None or stream.codec_context is None:
            raise no_frames_error
        stream.codec_context.thread_type = "AUTO"
        self.format_name = container.format.name
        # FFmpeg reports 25 fps for any raw stream. The true rate, if there is one, is in the codec's headers.
        is_raw = self.format_name in RAW_FORMATS
        rate = stream.codec_context.framerate if is_raw else stream.average_rate or stream.guessed_rate
        declared_fps = float(rate or 0)
        self._declared_fps = declared_fps if 0 < declared_fps < 1000 else default_fps
        is_mjpeg = self.format_name in MJPEG_FORMATS
        self.has_frame_rate = not is_mjpeg and (not is_raw or self._declared_fps == declared_fps)
        self.fps = fps or self._declared_fps
        duration_s = (container.duration or 0) / av.time_base
        self.frame_count = stream.frames or round(duration_s * self._declared_fps)
        if stream.frames and "mp4" in container.format.name:  # an edit list hides frames of a trimmed file
            self.frame_count = sum(not entry.is_discard for entry in stream.index_entries)
        has_end = self.frame_count or ((container.size or 0) > 0 and not is_mjpeg)
        self.is_live = isinstance(source, StreamAddress) and not has_end
        self.error, self.last_packet_s = "", monotonic()
        self._pending_pts: list[int] = []  # of packets that have not produced a frame yet
        self._has_decode_errors = self._has_read_error = False
        self._lost_frame_count, self._demuxed_until_s = 0, 0.0
        self._frames = self._iter_indexed_frames() if byte_offset else self._iter_concatenated_frames()
        if (first_frame := next(self._frames, None)) is None:
            raise no_frames_error
        self.first_frame = first_frame
        self.stored_size = first_frame._frame.width, first_frame._frame.height
        rotation = first_frame._frame.rotation % 360  # phones store portrait video as landscape
        self._rotate_code = ROTATE_CODES.get(rotation)
        self.size = self.stored_size[::-1] if rotation in (90, 270) else self.stored_size
        self._reformatter, self._peak_sample = VideoReformatter(), 0

    def __iter__(self) -> Iterator[DecodedFrame]:
        if self._use_timestamps and not (self.has_frame_rate or self.is_live):
            raise InputError(
                f"{self._source} has no timestamps or frame rate. Add the camera's rate, for example with: "
                "ffmpeg -r 25 -i VIDEO -c copy timed.mp4"
            )
        return self.iter_frames()

    def iter_frames(self) -> Iterator[DecodedFrame]:
        """Yield the frames even without `has_frame_rate`, for callers that do not use `time_s`."""
        try:
            yield from chain([self.first_frame], self._frames)
        finally:
            if self._has_decode_errors and not self.error:
                message = "%s has damaged packets. Frames skipped: %d. Later frames may show artefacts."
                log.warning(message, self._source, self._lost_frame_count)

    def iter_frames_from(self, time_s: float) -> Iterator[DecodedFrame]:
        """Seek, and yield frames from a keyframe near `time_s`, normally the last one before it.

        Their `index` is estimated from their timestamp. Yields nothing if the file cannot seek.
        This invalidates any earlier iterator of the reader.
        """
        if (start_s := self.first_frame.timestamp_s) is None or not self.has_frame_rate:
            return
        time_base = float(self._stream.time_base)
        with suppress(av.FFmpegError):
            self._container.seek(round((start_s + time_s) / time_base), stream=self._stream)
            packets = dropwhile(lambda packet: not packet.is_keyframe, self._container.demux(self._stream))
            for frame in (frame for packet in packets for frame in self._decode_packet(self._stream, packet)):
                if frame.best_effort_timestamp is not None:
                    timestamp_s = frame.best_effort_timestamp * time_base
                    index = round((timestamp_s - start_s) * self.fps)
                    yield DecodedFrame(index, timestamp_s - start_s, timestamp_s, frame, self._convert_frame)

    def _iter_concatenated_frames(self) -> Generator[DecodedFrame]:
        """Yield the frames of this file, and then those of each file that was appended to it."""
        for frame in self._iter_indexed_frames():
            yield frame
        part, fps = self, None if self._use_timestamps else self.fps
        while not self.error and (byte_offset := part._find_appended_file()):
            start_index, start_s = frame.index + 1, frame.time_s + 1 / part.fps
            try:
                with _open_container(self._source, byte_offset=byte_offset) as container:
                    part = VideoReader(container, self._source, fps, self.fps, byte_offset)
                    for decoded in part.iter_frames():
                        index, time_s = start_index + decoded.index, start_s + decoded.time_s
                        frame = replace(decoded, index=index, time_s=time_s, _convert=self._convert_frame)
                        yield frame
                is_complete = not part.error
            except InputError:
                is_complete = False
            if not is_complete:
                self.error = f"{self._source} cannot be read after frame {frame.index + 1:,}"

    def _find_appended_file(self) -> int:
        """Return the byte offset at which the file's signature repeats after the last packet, or 0."""
        signature_size = SIGNATURE_SIZES.get(self.format_name.partition(",")[0])
        if not (signature_size and isinstance(self._source, Path) and self._source.is_file()):
            return 0
        with self._source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return max(data.find(data[:signature_size], self._end_byte_offset), 0)

    def _iter_indexed_frames(self) -> Generator[DecodedFrame]:
        index, time_s, previous_s, last_timestamp = -1, -1 / self.fps, None, 0
        for frame in self._iter_decoded_frames():
            timestamp = frame.best_effort_timestamp
            timestamp_s = None if timestamp is None else timestamp * float(self._stream.time_base)
            interval_s = 0 if timestamp_s is None or previous_s is None else timestamp_s - previous_s
            step = 1 + self._count_lost_frames(timestamp, interval_s)
            # Farm cameras drop frames and slow down at night, so timestamps are more accurate than `fps`.
            time_s += interval_s if self._use_timestamps and interval_s > 0 else step / self.fps
            index, previous_s, last_timestamp = index + step, timestamp_s, timestamp or last_timestamp
            yield DecodedFrame(index, time_s, timestamp_s, frame, self._convert_frame)
        elapsed_s = (last_timestamp - (self._stream.start_time or 0)) * float(self._stream.time_base)
        self.error = self._describe_missing_frames(index + 1, elapsed_s)

    def _iter_decoded_frames(self) -> Iterator[av.VideoFrame]:
        """Yield frames in display order. Skip damaged packets, and stop at a read error or timeout."""
        last_frame_s = demuxed_s = monotonic()
        try:
            for packet in self._container.demux():
                end_offset = self._byte_offset + (packet.pos or 0) + packet.size
                self._end_byte_offset = max(self._end_byte_offset, end_offset)
                if (pts := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_s = (pts + (packet.duration or 0)) * float(packet.time_base)
                    self._demuxed_until_s = max(self._demuxed_until_s, end_s)
                if packet.size and packet.stream_index == self._stream.index:  # an empty one would flush
                    # A parser holds each packet until the next one starts, or until the read times out.
                    self.last_packet_s = monotonic() if self.format_name in MJPEG_FORMATS else demuxed_s
                    demuxed_s = monotonic()
                    if pts is not None and not packet.is_discard:
                        self._pending_pts.append(pts)
                    for frame in self._decode_packet(self._stream, packet):
                        yield frame
                        last_frame_s = monotonic()
                # FFmpeg's own timeout never expires on a stream that sends only audio or damaged packets.
                if isinstance(self._source, StreamAddress) and monotonic() - last_frame_s > STREAM_TIMEOUT_S:
                    raise TimeoutError
        except (av.FFmpegError, TimeoutError):
            self._has_read_error = True
        yield from self._decode_packet(self._stream, None)
        if self._pending_pts and isinstance(self._source, Path):
            yield from self._redecode_frames(set(self._pending_pts))

    def _redecode_frames(self, timestamps: set[int]) -> Iterator[av.VideoFrame]:
        """Decode without frame threading, whose final flush drops every frame after a damaged packet."""
        with (
            _open_container(self._source, byte_offset=self._byte_offset) as container,
            suppress(av.FFmpegError),
        ):
            stream = container.streams[self._stream.index]
            container.seek(min(timestamps) - 1, stream=stream)
            for packet in container.demux(stream):
                frames = self._decode_packet(stream, packet)
                yield from (frame for frame in frames if frame.best_effort_timestamp in timestamps)

    def _decode_packet(self, stream: av.VideoStream, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return list(stream.decode(packet))
        except av.FFmpegError:
            self._has_decode_errors = True
            return []

    def _count_lost_frames(self, pts: int | None, interval_s: float) -> int:
        """Return the number of frames lost to decode errors just before the frame at `pts`."""
        if pts is None:
            return 0
        lost_count = sum(pending < pts for pending in self._pending_pts) if self._has_decode_errors else 0
        self._pending_pts = [pending for pending in self._pending_pts if pending > pts]
        if interval_s > 0:  # interlaced video can have two packets per frame
            lost_count = min(lost_count, max(round(interval_s * self._declared_fps) - 1, 0))
        self._lost_frame_count += lost_count
        return lost_count

    def _describe_missing_frames(self, end_index: int, elapsed_s: float) -> str:
        source, fps = self._source, self._declared_fps
        if self.is_live:
            return f"{source} stopped sending"
        tolerance = max(1, min(MAX_MISSING_S * fps, MAX_MISSING_FRACTION * (self.frame_count or end_index)))
        position = max(end_index, elapsed_s * fps + 1)
        if not self._stream.frames:  # the container's duration is that of its longest stream, often audio
            position = max(position, self._demuxed_until_s * fps)
        has_declared_length = self._stream.frames or self._container.duration_estimation_method == "stream"
        if has_declared_length and self.frame_count - position > tolerance:
            return f"{source} is truncated at frame {end_index:,} of {self.frame_count:,}"
        if self._has_read_error and not has_declared_length:
            return f"{source} cannot be read after frame {end_index:,}"
        if self._has_decode_errors:
            self._lost_frame_count += len(self._pending_pts)
        if self._lost_frame_count > tolerance:
            return f"{source} has {self._lost_frame_count:,} frames that cannot be decoded"
        return ""

    def _convert_frame(self, frame: av.VideoFrame, channel_order: str) -> NDArray[np.uint8]:
        """Convert to 8 bits and rotate. If the resolution changes, scale to that of the first frame."""
        is_16_bit = re.match(r"(gray|gbra?p)16|(rgb|bgr)a?(48|64)", frame.format.name)
        pixel_format = channel_order + ("48le" if is_16_bit else "24")
        tone_mapping = BT709_OUTPUT if frame.color_primaries == ColorPrimaries.BT2020 else {}
        options = {"format": pixel_format, "interpolation": "BICUBIC", **tone_mapping}
        try:
            image = self._reformatter.reformat(frame, *self.stored_size, **options).to_ndarray()
        except av.FFmpegError:
            raise InputError(f"{self._source} has an unsupported colour space. {CONVERT_HINT}") from None
        if is_16_bit:
            # Industrial cameras store 10 or 12 bits in 16-bit samples. A running peak avoids flicker.
            self._peak_sample = max(self._peak_sample, int(image.max()))
            bit_depth = next(bits for bits in (8, 10, 12, 16) if self._peak_sample < 2**bits)
            image = (image >> (bit_depth - 8)).astype(np.uint8)
        upright = image if self._rotate_code is None else cv2.rotate(image, self._rotate_code)
        return np.ascontiguousarray(upright)


@contextmanager
def open_video(
    source: Path | StreamAddress, fps: float | None = None, default_fps: float = 25, probe_fps: bool = True
) -> Iterator[VideoReader]:
    """Open a file or stream, or raise InputError if it has no decodable frame.

    `fps` overrides the video's frame rate and timestamps. `default_fps` applies if it declares no valid rate.
    Without `probe_fps`, a stream's first frame arrives sooner, but the reader's `fps` is unreliable.
    """
    with _open_container(source, probe_fps) as container:
        video = VideoReader(container, source, fps, default_fps)
        try:
            with closing(video._frames):
                yield video
        finally:
            del video.first_frame  # it refers back to `video`, and that cycle would keep the decoder alive


def _open_container(
    source: Path | StreamAddress, probe_fps: bool = True, byte_offset: int = 0
) -> InputContainer:
    options = {"fflags": "-genpts"}  # generated timestamps are out of order for B-frames in AVI
    try:
        if isinstance(source, StreamAddress):
            is_rtsp = source.url.startswith("rtsp")
            options |= {"rtsp_flags": "prefer_tcp"} if is_rtsp else {}
            options |= {} if probe_fps else {"fpsprobesize": "0"}
            read_timeout_s = RTSP_READ_TIMEOUT_S if is_rtsp else STREAM_TIMEOUT_S
            return av.open(source.url, container_options=options, timeout=(STREAM_TIMEOUT_S, read_timeout_s))
        if byte_offset:
            options |= {"protocol_whitelist": "subfile,file", "start": str(byte_offset)}
            return av.open(f"subfile:file:{source.absolute()}", container_options=options)
        options["protocol_whitelist"] = "file"  # a file can be a playlist that refers to URLs
        return av.open(source.absolute(), container_options=options)
    except (av.FFmpegError, OSError, ValueError):
        raise InputError(
            f"{source} sends no video. Check the URL, user name and password in a player such as VLC."
            if isinstance(source, StreamAddress)
            else f"{source} cannot be read as a video. Copy it again, or convert it to H.264 in MP4."
        ) from None  # the original message contains the full URL


def format_frame_stem(video_stem: str, frame_index: int) -> str:
    return f"{video_stem}_frame_{frame_index:06d}"


def extract_frames(
    path: Path, output_directory: Path, frame_indices: Collection[int] | None = None, every: int | None = None
) -> dict[int, Path]:
    """Save frames as `STEM_frame_000123.jpg`, and return their paths by zero-based index.

    Saves those of `frame_indices` that exist or, if it is None, one frame in `every` (default: one per
    second). Decodes from the start, because seeking is not frame-accurate in every codec.
    """

    def get_frame_path(index: int) -> Path:
        return output_directory / f"{format_frame_stem(path.stem, index)}.jpg"

    requested = {index: get_frame_path(index) for index in frame_indices or ()}
    if frame_indices is not None and all(frame_path.exists() for frame_path in requested.values()):
        return requested
    saved, last_index = {}, max(requested, default=None)
    with open_video(path) as video:
        stride = every or max(round(video.fps), 1)
        frames = video.iter_frames()
        for frame in track_progress(frames, f"Reading {path.name}", "frames", video.frame_count or None):
            if frame.index in requested if requested else frame.index % stride == 0:
                saved[frame.index] = get_frame_path(frame.index)
                with replace_atomically(saved[frame.index]) as temporary_path:
                    Image.fromarray(frame.to_rgb()).save(temporary_path, "JPEG", quality=95)
            if last_index is not None and frame.index >= last_index:
                break
    if video.error:
        log.warning("%s. Only the readable frames are imported.", video.error)
    return saved
