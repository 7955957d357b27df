"""Depth and normal maps (render passes) as 16-bit PNG files, in which 0 means that there is no surface.

Depth is logarithmic, because no linear 16-bit scale is accurate to 0.1% from centimetres to kilometres. The
files are not in `depth/`, which Ultralytics would read as millimetres.
"""

from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import PassName
from synth.errors import InputError
from synth.filesystem import expand_user_path

type EncodedPasses = dict[PassName, bytes]  # the PNG files of one frame

PASS_NAMES: tuple[PassName, ...] = get_args(PassName)
PASSES_DIRECTORY = "passes"
MAX_VALUE = 65535
DEPTH_STEPS_PER_DECADE, MIN_DEPTH_M = 10_000, 0.01  # depth_m = 0.01 * 10 ** (value / 10000)


def format_pass_path(image_path: str, name: PassName) -> str:
    """Return the path of the pass `name` of a generated image, as in passes/depth/train/000123.png."""
    return f"{PASSES_DIRECTORY}/{name}/{image_path.removeprefix('images/').removesuffix('.jpg')}.png"


def list_stored_passes(root: Path) -> tuple[PassName, ...]:
    """Return the passes of which the dataset in `root` has at least one file."""
    return tuple(name for name in PASS_NAMES if any(root.glob(f"{PASSES_DIRECTORY}/{name}/*/[0-9]*.png")))


def encode_depth(depth_m: NDArray[np.floating]) -> bytes:
    """Encode (height, width) depths, which are 0 without a surface."""
    decades = np.log10(np.maximum(depth_m, MIN_DEPTH_M) / MIN_DEPTH_M)
    return _encode_png(np.clip(decades * DEPTH_STEPS_PER_DECADE, 1, MAX_VALUE) * (depth_m > 0))


def encode_normals(normals: NDArray[np.floating]) -> bytes:
    """Encode (height, width, 3) unit vectors, which are 0 without a surface, with x, y and z as RGB."""
    values = np.clip((normals + 1) * (MAX_VALUE / 2), 0, MAX_VALUE) * normals.any(axis=-1, keepdims=True)
    return _encode_png(values[..., ::-1])  # OpenCV's order is BGR


def decode_pass(png: bytes) -> NDArray[np.float32]:
    """Return (height, width) depths in metres, or (height, width, 3) normals. Raise ValueError if invalid."""
    values = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if png else None
    if values is None or values.dtype != np.uint16 or values.shape[2:] not in ((), (3,)):
        raise ValueError("not a 16-bit greyscale or RGB PNG")
    if values.ndim == 2:
        return (MIN_DEPTH_M * 10 ** (values / DEPTH_STEPS_PER_DECADE) * (values > 0)).astype(np.float32)
    normals = values[..., ::-1] * np.float32(2 / MAX_VALUE) - 1
    return np.where(values.any(axis=-1, keepdims=True), normals, np.float32(0))


def read_pass(path: str | Path) -> NDArray[np.float32]:
    """Read a file in `passes/` as `decode_pass` does. Raise InputError if it is missing or damaged."""
    try:
        return decode_pass(expand_user_path(path).read_bytes())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as a depth or normal map ({reason}).") from None


def _encode_png(values: NDArray[np.floating]) -> bytes:
    return cv2.imencode(".png", np.rint(values).astype(np.uint16))[1].tobytes()
