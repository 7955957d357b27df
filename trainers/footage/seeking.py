"""Reading a few frames of a long video without decoding the others."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from synth.datasets.video_reader import DecodedFrame, VideoReader, open_video

TIME_TOLERANCE_S = 1e-3
MIN_SEEK_DISTANCE_S = 2  # a typical keyframe interval; nearer frames are reached sooner by decoding
SEEK_MARGINS_S = (0, 2, 20)  # MPEG-TS has no index, so a seek can end at the keyframe after its target
BYTES_PER_SECOND = 250_000  # of a typical camera, to estimate the duration of a file that declares none


class VideoTiming(NamedTuple):
    duration_s: float
    fps: float


def read_video_timing(path: Path) -> VideoTiming:
    with open_video(path) as video:
        return VideoTiming(video.frame_count / video.fps or path.stat().st_size / BYTES_PER_SECOND, video.fps)


def iter_keyframes(path: Path, interval_s: float) -> Iterator[DecodedFrame]:
    """Yield the distinct keyframes near each multiple of `interval_s`, or nothing if `path` cannot seek."""
    with open_video(path) as video:
        previous_s = -1.0
        for step in range(int(video.frame_count / video.fps / interval_s) + 1):
            frame = next(video.iter_frames_from(step * interval_s), None)
            if frame and frame.time_s > previous_s:
                previous_s = frame.time_s
                yield frame


def iter_spaced_frames(video: VideoReader, interval_s: float, expected_count: int) -> Iterator[DecodedFrame]:
    """Decode every frame, and yield one per `interval_s`.

    The interval doubles after each `expected_count` frames, because a file can understate its length.
    """
    next_s, count = 0.0, 0
    for frame in video.iter_frames():
        if frame.time_s + TIME_TOLERANCE_S >= next_s:
            next_s = frame.time_s + interval_s * 2 ** (count // expected_count)
            count += 1
            yield frame


def iter_frames_at(path: Path, times_s: Iterable[float]) -> Generator[DecodedFrame | None]:
    """Yield the first frame at or after each of the ascending `times_s`, or None if there is none."""
    with open_video(path) as video, closing(_iter_all_frames(path)) as sequential_frames:
        frames = video.iter_frames()
        frame = next(frames, None)
        for time_s in (time_s - TIME_TOLERANCE_S for time_s in times_s):
            if frame and time_s - frame.time_s > MIN_SEEK_DISTANCE_S:
                frames = _seek_before(video, time_s) or sequential_frames
            if frame and frame.time_s < time_s:
                frame = next((frame for frame in frames if frame.time_s >= time_s), None)
            yield frame


def _iter_all_frames(path: Path) -> Generator[DecodedFrame]:
    with open_video(path) as video:
        yield from video.iter_frames()


def _seek_before(video: VideoReader, time_s: float) -> Iterator[DecodedFrame] | None:
    for margin_s in SEEK_MARGINS_S:
        frames = video.iter_frames_from(max(time_s - margin_s, 0))
        if (first := next(frames, None)) and first.time_s <= time_s + 2 * TIME_TOLERANCE_S:
            return chain([first], frames)
    return None
