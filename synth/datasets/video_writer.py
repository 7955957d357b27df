"""Encoding of H.264 in MP4, which browsers play. The OpenCV wheel has no H.264 encoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, Protocol

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from synth.filesystem import replace_atomically

X264_OPTIONS = {"crf": "18", "preset": "veryfast"}
DRAFT_X264_OPTIONS = {"crf": "28", "preset": "ultrafast"}
FRAGMENTED_MP4_OPTIONS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",  # microseconds
    "flush_packets": "1",
}


class FrameWriter(Protocol):
    def __call__(self, rgb: NDArray[np.uint8], index: int | None = None) -> None:
        """Encode a frame. If `index` skips some frames, the previous one is shown for longer."""


@contextmanager
def open_video_writer(
    path: Path, width: int, height: int, fps: float, thread_count: int = 1, is_draft: bool = False
) -> Iterator[FrameWriter]:
    """Yield a function that encodes one RGB frame of shape (height, width, 3).

    The file replaces `path` only if the block succeeds. An odd width or height is padded by repeating the
    last column or row, because 4:2:0 chroma needs even sizes. With the default `thread_count`, the file's
    bytes do not depend on the number of cores; 0 uses all cores. `is_draft` trades quality for speed.
    """
    codec_options = {"threads": str(thread_count)} | (DRAFT_X264_OPTIONS if is_draft else {})
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
        _open_encoder(file, width, height, fps, codec_options, {}) as write_frame,
    ):
        yield write_frame


@contextmanager
def open_fragmented_video_writer(path: Path, width: int, height: int, fps: float) -> Iterator[FrameWriter]:
    """Write straight to `path`, which is playable at any time and lacks at most the last second."""
    codec_options = {"threads": "1", "tune": "zerolatency"}
    with (
        path.open("wb", buffering=0) as file,
        _open_encoder(file, width, height, fps, codec_options, FRAGMENTED_MP4_OPTIONS) as write_frame,
    ):
        yield write_frame


@contextmanager
def _open_encoder(
    file: BinaryIO,
    width: int,
    height: int,
    fps: float,
    codec_options: dict[str, str],
    muxer_options: dict[str, str],
) -> Iterator[FrameWriter]:
    with av.open(file, "w", format="mp4", container_options=dict(muxer_options)) as container:
        size = {"width": width + width % 2, "height": height + height % 2}
        rate = Fraction(max(fps, 0.001)).limit_denominator(1001)
        stream = container.add_stream(
            "libx264", rate, X264_OPTIONS | codec_options, pix_fmt="yuv420p", **size
        )

        def write_frame(rgb: NDArray[np.uint8], index: int | None = None) -> None:
            padded = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            frame = av.VideoFrame.from_ndarray(padded, "rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))

        container.start_encoding()
        yield write_frame
        container.mux(stream.encode())
