"""Decoding image files of any mode and EXIF orientation to upright 8-bit RGB."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from synth.datasets.annotations import Annotation
from synth.datasets.masks import decode_patch
from synth.errors import InputError

Pixels = NDArray[np.uint8]

# HEIC cannot be decoded. It is listed so that phone images are reported as unreadable instead of skipped.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"}
    | {".ts", ".mts", ".m2ts", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"}
)
PADDING_GREY = 114  # Ultralytics' letterbox colour, which pretrained detectors treat as background
MAX_PIXELS = 180_000_000
SOURCE_MODE_KEY = "source_mode"  # in `Image.info`, if the file has more bits per channel than `Image.mode`

_ALLOWED_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF")  # not EPS, which runs Ghostscript
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        self.reason = reason
        super().__init__(f"{path}: cannot be read ({reason}). Replace it with a valid JPEG or PNG.")


def read_picture(path: str | Path) -> Pixels:
    """Return an image file as (height, width, 3) uint8 RGB, with its EXIF orientation applied."""
    with open_image(Path(path)) as image:
        orientation = get_exif_orientation(image)
        return np.array(apply_orientation(convert_to_rgb(image), orientation))


def read_image_size(path: str | Path) -> tuple[int, int]:
    """Return (width, height) after EXIF orientation."""
    with open_image(Path(path)) as image:
        return get_oriented_size(image.size, get_exif_orientation(image))


def fill_ignore_regions(rgb: Pixels, annotations: Sequence[Annotation]) -> Pixels:
    """Fill the crowd and ignore regions of a (height, width, 3) image with grey, except labelled objects.

    A trainer without ignore regions would otherwise learn the animals in them as background.
    """
    if not any(annotation.iscrowd for annotation in annotations):
        return rgb
    ignored = np.zeros(rgb.shape[:2], bool)
    for annotation in sorted(annotations, key=lambda annotation: not annotation.iscrowd):
        if annotation.segmentation:
            patch, left, top = decode_patch(annotation.segmentation)
            ignored[top : top + patch.shape[0], left : left + patch.shape[1]][patch] = annotation.iscrowd
        else:
            x, y, width, height = annotation.bbox
            ignored[max(int(y), 0) : ceil(y + height), max(int(x), 0) : ceil(x + width)] = annotation.iscrowd
    return np.where(ignored[..., None], np.uint8(PADDING_GREY), rgb)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily. Decoding errors, including those inside the block, raise UnreadableImageError."""
    try:
        with path.open("rb") as file:
            yield decode_image(file)
    except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UnreadableImageError(path, reason) from error


def decode_image(file: IO[bytes]) -> Image.Image:
    """Substitute for `Image.open`, which Ultralytics patches to install a package on an unknown format."""
    header = file.read(16)
    file.seek(0)
    for register_plugins in (Image.preinit, Image.init):
        register_plugins()
        for factory, accepts_header in (Image.OPEN[name] for name in _ALLOWED_FORMATS if name in Image.OPEN):
            if accepts_header and accepts_header(header) is True:
                try:
                    image = factory(file, "")
                except (IndexError, TypeError, struct.error) as error:
                    raise ValueError("its header is damaged") from error
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
                return _rescale_16_bit_colour(image, file) if _is_16_bit_colour(image) else image
    raise ValueError("HEIC is not supported" if header[4:11] == b"ftyphei" else "not an image")


def _is_16_bit_colour(image: Image.Image) -> bool:
    if isinstance(image, TiffImageFile):
        return image.mode in ("RGB", "RGBA") and 16 in image.tag_v2[ExifTags.Base.BitsPerSample]
    return (
        isinstance(image, PngImageFile)
        and image.mode in ("RGB", "RGBA")
        and any(str(tile.args).endswith(";16B") for tile in image.tile)
    )


def _rescale_16_bit_colour(image: Image.Image, file: IO[bytes]) -> Image.Image:
    """Replace the pixels of `image`, of which Pillow reads only the high byte, and keep its metadata."""
    tags = image.getexif() if image.format == "TIFF" else {}
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    orientation = tags.get(ExifTags.Base.Orientation, 1)
    image.info[SOURCE_MODE_KEY] = f"16-bit {image.mode}"
    # If over 14 bits are in use, the high byte is already the correct 8-bit value.
    if np.asarray(image)[..., :3].max() >= 2 ** (14 - 8):
        return image
    file.seek(0)
    if is_planar:  # OpenCV misreads a TIFF with a separate plane for each channel
        import tifffile  # slow to import

        values = np.moveaxis(tifffile.imread(file, key=0), 0, -1)
    elif (bgr := cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("its 16-bit data is damaged")
    else:
        values = np.dstack([bgr[..., 2::-1], bgr[..., 3:]])
    colour_and_alpha = (part for part in np.dsplit(values, [3]) if part.size)
    rescaled = Image.fromarray(np.dstack(list(map(_rescale_to_8_bits, colour_and_alpha))))
    image.paste(apply_orientation(rescaled, orientation if is_planar else 1))
    return image


def _rescale_to_8_bits(values: NDArray[Any]) -> Pixels:
    """Cameras store 10 to 14 bits in a 16-bit file, which would otherwise convert to near black."""
    maximum = float(values.max())
    white_level = next((level for level in (1, 255, 1023, 4095, 16383, 65535) if maximum <= level), maximum)
    return np.asarray((values * np.float32(255 / white_level)).round().clip(0, 255), np.uint8)


def get_exif_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that remains to be applied: 1 is none, and 5 to 8 swap width and height."""
    if image.format == "TIFF":  # Pillow applies a TIFF's orientation on load
        return 1
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _TRANSPOSE_BY_ORIENTATION else 1


def apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    method = _TRANSPOSE_BY_ORIENTATION.get(orientation)
    return image if method is None else image.transpose(method)


def get_oriented_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Convert to 8-bit RGB. High bit depths are rescaled, and transparency is composited over grey."""
    if image.mode[0] in "IF":
        image = Image.fromarray(_rescale_to_8_bits(np.nan_to_num(np.asarray(image, np.float32))))
    elif image.has_transparency_data:
        background = Image.new("RGBA", image.size, (PADDING_GREY, PADDING_GREY, PADDING_GREY, 255))
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")
