"""The on-screen display of a surveillance camera: its date, time and name."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from blender_scenes.scene import ImageArray

DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d.%m.%Y", "%m-%d-%Y %a", "%Y-%m-%d %A", "%d %b %Y")
TIME_FORMATS = ("%H:%M:%S", "%H:%M:%S", "%I:%M:%S %p")
NAME_FORMATS = ("Camera {:02}", "CAM{}", "CH{:02}", "IPC-{:03}", "Barn {}", "PEN {:02}", "IP Camera {}")
FIRST_DATE, DATE_RANGE_DAYS = datetime(2016, 1, 1), 4000
LINE_HEIGHT_RANGE = (0.04, 0.085)  # as a fraction of the image height
MAX_MARGIN = 0.04  # as a fraction of the image size
MAX_CLOCK_WIDTH = 0.55  # as a fraction of the image width, so that the name fits on the same line
OUTLINE_PROBABILITY = 0.5
VECTOR_FONT_SIZE_PX = 32

type Font = ImageFont.ImageFont | ImageFont.FreeTypeFont


@dataclass(frozen=True)
class _TextStyle:
    font: Font
    scale: np.ndarray  # (x, y) image pixels per font pixel
    margin: np.ndarray  # (x, y) fractions of the image size
    level: int  # 8-bit grey value
    is_outlined: bool


def draw_timestamp(image: ImageArray, seed: int, time_s: float) -> None:
    """Draw on the 8-bit `image` in place. `seed` determines the layout, and the clock at a `time_s` of 0."""
    rng = np.random.default_rng(seed)
    start = FIRST_DATE + timedelta(days=rng.uniform(0, DATE_RANGE_DAYS))
    clock_format = f"{rng.choice(DATE_FORMATS)} {rng.choice(TIME_FORMATS)}"
    name = rng.choice(NAME_FORMATS).format(rng.integers(1, 33))
    style = _sample_style(image, start.strftime(clock_format), rng)
    clock_corner, name_corner = rng.choice([(0, 0), (1, 0), (0, 1), (1, 1)], 2, replace=False)
    _draw_text(image, (start + timedelta(seconds=time_s)).strftime(clock_format), clock_corner, style)
    _draw_text(image, name, name_corner, style)


def _sample_style(image: ImageArray, clock_text: str, rng: Generator) -> _TextStyle:
    is_bitmap = rng.random() < 0.5
    font = ImageFont.load_default_imagefont() if is_bitmap else ImageFont.load_default(VECTOR_FONT_SIZE_PX)
    text_height, text_width = _rasterise_text(clock_text, font).shape
    scale_y = image.shape[0] * rng.uniform(*LINE_HEIGHT_RANGE) / text_height
    scale_x = min(scale_y * rng.uniform(0.85, 1.3), image.shape[1] * MAX_CLOCK_WIDTH / text_width)
    margin, level = rng.uniform(0.005, MAX_MARGIN, 2), int(rng.integers(225, 256))
    return _TextStyle(font, np.array([scale_x, scale_y]), margin, level, rng.random() < OUTLINE_PROBABILITY)


def _rasterise_text(text: str, font: Font) -> ImageArray:
    """Return the 8-bit coverage of `text`. Its height depends on `font` only, and leaves room to outline."""
    height = int(font.getbbox("Ag/")[3])
    padding = height // 8
    coverage = Image.new("L", (int(font.getlength(text)) + 2 * padding, height + padding))
    ImageDraw.Draw(coverage).text((padding, 0), text, 255, font)
    return np.asarray(coverage)


def _draw_text(image: ImageArray, text: str, corner: np.ndarray, style: _TextStyle) -> None:
    """Blend `text` into `image`. `corner` is (x, y): 0 for the left or top, and 1 for the right or bottom."""
    coverage, image_size = _rasterise_text(text, style.font), np.array(image.shape[1::-1])
    margin_px = (style.margin * image_size).astype(int)
    size = np.rint(coverage.shape[::-1] * style.scale).astype(int).clip(1, image_size - margin_px)
    alpha = cv2.resize(coverage, size.tolist(), interpolation=cv2.INTER_AREA) / 255
    left, top = np.where(corner, image_size - margin_px - size, margin_px)
    patch = image[top : top + size[1], left : left + size[0]]
    if style.is_outlined:
        outline = cv2.dilate(alpha, np.ones((3, 3), np.uint8), iterations=1 + size[1] // 40)
        patch[:] = patch * (1 - outline[..., None])
    patch[:] = np.rint(patch * (1 - alpha[..., None]) + style.level * alpha[..., None])
