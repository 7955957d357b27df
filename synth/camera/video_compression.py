"""H.264 compression artefacts, from encoding and decoding an image as one intra frame."""

from fractions import Fraction

import cv2
import numpy as np

from blender_scenes.scene import ImageArray

QP_RANGE = (20, 44)  # the quantisation parameters at strengths 0 and 1
# `ipratio=1` stops x264 from lowering the QP of intra frames. Weak deblocking leaves the blocks visible.
X264_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "x264-params": "ipratio=1:deblock=-3,-3"}


def apply_video_compression(image: ImageArray, strength: float) -> ImageArray:
    """Return the 8-bit RGB `image` after an H.264 round trip. `strength` is from 0 to 1."""
    import av  # slow to import, and unused by most recipes

    height, width = image.shape[:2]
    padded = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)  # for 4:2:0
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = padded.shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    encoder.options = X264_OPTIONS | {"qp": str(round(np.interp(strength, (0, 1), QP_RANGE)))}
    decoder = av.CodecContext.create("h264", "r")
    encoder.thread_count = decoder.thread_count = 1
    packets = encoder.encode(av.VideoFrame.from_ndarray(_pack_yuv420(padded), "yuv420p")) + encoder.encode()
    [frame] = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    return _unpack_yuv420(frame.to_ndarray())[:height, :width]


def _pack_yuv420(image: ImageArray) -> ImageArray:
    """Return (height * 3 / 2, width) full-range planes. Chroma is centre-sited, so colours do not shift."""
    luma, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    red, blue = (cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in chroma)
    return np.concatenate([luma, blue, red], axis=None).reshape(-1, image.shape[1])


def _unpack_yuv420(planes: ImageArray) -> ImageArray:
    height, width = len(planes) * 2 // 3, planes.shape[1]
    chroma = planes[height:].reshape(2, height // 2, width // 2)
    blue, red = (cv2.resize(plane, (width, height)) for plane in chroma)
    return cv2.cvtColor(cv2.merge([planes[:height], red, blue]), cv2.COLOR_YCrCb2RGB)
