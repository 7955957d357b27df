"""Live camera streams: decoded in a thread, reconnected after every failure, on one timeline."""

import gc
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from synth.datasets.video_reader import (
    STREAM_TIMEOUT_S,
    DecodedFrame,
    StreamAddress,
    VideoReader,
    open_video,
)
from synth.errors import InputError

log = logging.getLogger(__name__)

MIN_BACKOFF_S, MAX_BACKOFF_S, BACKOFF_FACTOR = 0.1, 5.0, 1.5
MAX_BUFFER_S, MAX_BUFFER_PIXELS = 5, 150_000_000  # a decoded pixel usually takes 1.5 bytes
# An interval between frames is a gap if it exceeds both. The ratio is to the previous interval.
MIN_GAP_S, MIN_GAP_RATIO = 0.8, 4
MAX_BURST_FPS = 60  # frames that arrive in a burst are spaced at this rate
MAX_HLS_REPLAY_S = 120
POLL_INTERVAL_S = 0.05


@dataclass(frozen=True)
class StreamGap:
    """An interval without frames."""

    start_s: float
    duration_s: float | None  # None until the gap has ended
    start_utc: str  # ISO 8601


class _ReceivedFrame(NamedTuple):
    frame: DecodedFrame
    connection_index: int
    arrival_s: float  # on the `monotonic` clock


class LiveStream:
    """Iterates over frames until `stop_requested` is set. Create it with `open_stream`.

    Each gap is yielded twice: without a duration when it is noticed, and with one when it ends. Frame indices
    and times include the gaps. If the caller is too slow, the oldest buffered frames are dropped.
    `on_poll` is called between frames, and every POLL_INTERVAL_S while there are none.
    """

    frame_count, error = 0, ""  # as in VideoReader

    def __init__(
        self,
        address: StreamAddress,
        video: VideoReader,
        fps: float | None,
        stop_requested: threading.Event,
        on_poll: Callable[[], object] | None,
    ) -> None:
        self._address, self._fixed_fps, self._stop_requested = address, fps, stop_requested
        self.fps, self.size, self.first_frame = video.fps, video.size, video.first_frame
        self._stored_size, self._format_name = video.stored_size, video.format_name
        # FFmpeg invents the timestamps of MJPEG, and a raw stream has none.
        self._uses_arrival_times = not video.has_frame_rate
        capacity = min(MAX_BUFFER_S * self.fps, MAX_BUFFER_PIXELS / math.prod(self.size))
        self._buffer: deque[_ReceivedFrame] = deque(maxlen=max(2, round(capacity)))
        self._latest: _ReceivedFrame | None = None
        self._connection_index = 0  # increases when a connection is lost
        self._has_frames, self._is_closed = threading.Event(), threading.Event()
        self._thread_error: Exception | None = None
        self._on_poll, self.dropped_frame_count = on_poll, 0
        # Unix time minus `time_s`. It is measured at every frame, since either clock can drift or be set.
        self.utc_offset_s = time.time()

    def __iter__(self) -> Iterator[DecodedFrame | StreamGap]:
        previous: _ReceivedFrame | None = None
        gap: StreamGap | None = None
        previous_interval_s = 1 / self.fps
        while not self._stop_requested.is_set():
            if self._on_poll:
                self._on_poll()
            connection_index = self._connection_index  # read before the buffer, which is filled first
            received = self._pop_frame()
            if previous and not gap:
                if received:
                    threshold_s = max(MIN_GAP_S, MIN_GAP_RATIO * previous_interval_s)
                    previous_interval_s = received.frame.time_s - previous.frame.time_s
                    has_gap = previous_interval_s > threshold_s
                    connection_index = received.connection_index
                if connection_index != previous.connection_index or (received and has_gap):
                    yield (gap := self._start_gap(previous))
            if received:
                if gap:
                    yield self._end_gap(gap, received.frame.time_s - gap.start_s)
                previous, gap = received, None
                self.utc_offset_s = time.time() - (monotonic() - received.arrival_s) - received.frame.time_s
                yield received.frame
        if gap and previous:
            yield self._end_gap(gap, monotonic() - previous.arrival_s)

    def _pop_frame(self) -> _ReceivedFrame | None:
        """Return the oldest buffered frame, or None if none arrives within POLL_INTERVAL_S."""
        self._has_frames.clear()
        if not self._buffer:
            if self._thread_error:
                raise self._thread_error
            self._has_frames.wait(POLL_INTERVAL_S)
        return self._buffer.popleft() if self._buffer else None

    def _start_gap(self, previous: _ReceivedFrame) -> StreamGap:
        start = datetime.now(UTC) - timedelta(seconds=monotonic() - previous.arrival_s)
        gap = StreamGap(round(previous.frame.time_s, 3), None, start.isoformat(timespec="seconds"))
        log.warning("%s: no frames after %.1f s (%s).", self._address, gap.start_s, gap.start_utc)
        return gap

    def _end_gap(self, gap: StreamGap, duration_s: float) -> StreamGap:
        message = "%s: a gap of %.1f s started at %.1f s. Crossings during it are not counted."
        log.warning(message, self._address, duration_s, gap.start_s)
        return replace(gap, duration_s=round(duration_s, 3))

    def receive_frames(self, video: VideoReader, connection: ExitStack) -> None:
        """Buffer the frames of `video` and of every later connection, until `close` is called."""
        try:
            with connection:
                self._buffer_connection(video)
            backoff_s = MIN_BACKOFF_S
            while not self._is_closed.wait(backoff_s):
                backoff_s = min(BACKOFF_FACTOR * backoff_s, MAX_BACKOFF_S)
                _free_closed_decoders()
                with suppress(InputError), open_video(self._address, probe_fps=False) as video:
                    connected_s, video.stored_size = monotonic(), self._stored_size
                    self._buffer_connection(video)
                    backoff_s = max(MIN_BACKOFF_S, backoff_s - (monotonic() - connected_s))
        except Exception as error:  # raised again in the consumer's thread
            self._thread_error = error

    def _buffer_connection(self, video: VideoReader) -> None:
        for frame in video:
            if self._is_closed.is_set():
                return
            received = _ReceivedFrame(frame, self._connection_index, video.last_packet_s)
            index, time_s = 0, 0.0
            if latest := self._latest:
                if (interval_s := self._measure_interval(latest, received)) is None:
                    continue
                time_s = latest.frame.time_s + interval_s
                index = max(latest.frame.index + 1, round(time_s * self.fps))
            self._latest = received._replace(frame=replace(frame, index=index, time_s=time_s))
            if len(self._buffer) == self._buffer.maxlen:
                self.dropped_frame_count += 1
                if self.dropped_frame_count == 1:
                    log.warning("Detection is slower than %s, so frames are being dropped.", self._address)
            self._buffer.append(self._latest)
            self._has_frames.set()
        self._connection_index += 1

    def _measure_interval(self, before: _ReceivedFrame, after: _ReceivedFrame) -> float | None:
        """Return the time between consecutive frames, or None if the server has already sent `after`."""
        wall_s, nominal_s = after.arrival_s - before.arrival_s, 1 / self.fps
        start_s, end_s = before.frame.timestamp_s, after.frame.timestamp_s
        interval_s = nominal_s if start_s is None or end_s is None else end_s - start_s
        if after.connection_index != before.connection_index:
            is_replayed = self._format_name == "hls" and -MAX_HLS_REPLAY_S < interval_s <= 0
            return None if is_replayed else max(wall_s, nominal_s)
        if self._uses_arrival_times:
            interval_s = max(wall_s, 1 / MAX_BURST_FPS)
        elif not 0 < interval_s < wall_s + STREAM_TIMEOUT_S:  # the camera's clock was set
            interval_s = nominal_s
        return nominal_s if self._fixed_fps and interval_s <= MIN_GAP_S else interval_s

    def close(self) -> None:
        self._is_closed.set()


def _free_closed_decoders() -> None:
    """A closed reader is in a reference cycle, and a steady count triggers no collection for hours."""
    gc.collect()


@contextmanager
def open_stream(
    address: StreamAddress,
    fps: float | None,
    default_fps: float,
    stop_requested: threading.Event,
    on_failure: Callable[[], object] | None = None,
    on_poll: Callable[[], object] | None = None,
) -> Iterator[LiveStream | VideoReader]:
    """Connect, or raise InputError. The URL of a file is read once, without dropping frames.

    With `on_failure`, call it after each failed attempt, and retry. A stop then raises KeyboardInterrupt.
    """
    with ExitStack() as stack:
        backoff_s = MIN_BACKOFF_S
        while True:
            try:
                video = stack.enter_context(open_video(address, fps, default_fps))
                break
            except InputError as error:
                if not on_failure:
                    raise
                if backoff_s == MIN_BACKOFF_S:
                    log.warning("%s Retrying until it answers.", error)
            on_failure()
            _free_closed_decoders()
            if stop_requested.wait(backoff_s := min(BACKOFF_FACTOR * backoff_s, MAX_BACKOFF_S)):
                raise KeyboardInterrupt
        if not video.is_live:
            yield video
            return
        stream = LiveStream(address, video, fps, stop_requested, on_poll)
        # A daemon thread, because FFmpeg can block until its timeout and Ctrl-C must not wait for that.
        thread = threading.Thread(target=stream.receive_frames, args=(video, stack.pop_all()), daemon=True)
        thread.start()
        stack.callback(thread.join, 1)
        stack.callback(stream.close)
        yield stream
