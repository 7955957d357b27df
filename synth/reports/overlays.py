"""Label overlays, drawn into an image or written as SVG from the same shapes, and contact sheets."""

import colorsys
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from synth.datasets.annotations import Annotation, Box, Category, Rle
from synth.datasets.defects import parse_defects
from synth.datasets.masks import compute_mask_box, decode_patch
from synth.filesystem import replace_atomically
from synth.numerics import SUBPIXEL_BITS

type RgbImage = NDArray[np.uint8]  # (height, width, 3)
type Polyline = NDArray[np.float64]  # (N, 2): x, y in COCO pixel coordinates

# The values of `synth preview --show`. "unobstructed" is the amodal mask.
LAYERS = ("boxes", "masks", "defects", "unobstructed", "cuboids", "keypoints", "postures", "classes")
CUBOID_EDGES = np.array([pair for pair in combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)])
MASK_OPACITY = 0.35
CROWD_COLOUR = (200, 200, 200)
DEFECT_COLOUR = (0, 255, 255)  # contrasts with every skin colour
NEAR_PLANE_M = 0.05
PNG_SOFTWARE_TAG = "herdsynth"
SHEET_COLOUR, CAPTION_COLOUR = (24, 26, 28), (232, 232, 228)
CELL_GAP_PX, LINE_HEIGHT_PX = 6, 17


@dataclass(frozen=True)
class OverlayShape:
    """The geometry and text of one annotation in one layer."""

    layer: str
    colour: tuple[int, ...]
    lines: Sequence[Polyline] = ()
    points: Sequence[tuple[float, float]] = ()
    text: str = ""
    text_centre: tuple[float, float] = (0, 0)


def iter_overlay_shapes(
    annotations: Sequence[Annotation],
    layers: Collection[str] = LAYERS,
    camera: dict[str, Any] | None = None,
    categories: Sequence[Category] = (),
) -> Iterator[OverlayShape]:
    """Yield the shapes of `layers`. Without `camera`, a cuboid is drawn as its 2D bounding box."""
    if unknown := set(layers) - set(LAYERS):
        raise ValueError(f"{min(unknown)} is not a layer. Choose from: {', '.join(LAYERS)}.")
    skeletons = {category.name: category.skeleton for category in categories}
    for index, animal in enumerate(annotations):
        colour = CROWD_COLOUR if animal.iscrowd else _get_instance_colour(index)
        left, top, width, height = animal.bbox
        centre_x, centre_y = left + width / 2, top + height / 2
        if "masks" in layers and animal.segmentation:
            yield OverlayShape("masks", colour, _trace_contours(animal.segmentation))
        if "defects" in layers:
            yield from _iter_defect_shapes(animal)
        if "unobstructed" in layers and animal.amodal_segmentation:
            yield OverlayShape("unobstructed", colour, _trace_contours(animal.amodal_segmentation))
        if "boxes" in layers and (corners := animal.oriented_bbox):
            yield OverlayShape("boxes", colour, [np.array([*corners, corners[0]])])
        elif "boxes" in layers:
            yield OverlayShape("boxes", colour, [_box_to_polyline(animal.bbox)])
        if "cuboids" in layers and animal.cuboid and camera:
            yield OverlayShape("cuboids", colour, _project_cuboid(np.array(animal.cuboid), camera))
        elif "cuboids" in layers and animal.cuboid_bbox:
            yield OverlayShape("cuboids", colour, [_box_to_polyline(animal.cuboid_bbox)])
        if "keypoints" in layers and animal.keypoints:
            edges = np.array(skeletons.get(animal.category, ()), int).reshape(-1, 2)
            bones = np.array(animal.keypoints)[edges]
            visible = [(x, y) for x, y, visibility in animal.keypoints if visibility == 2]
            yield OverlayShape("keypoints", colour, list(bones[bones[..., 2].all(axis=1), :, :2]), visible)
        if "postures" in layers and (posture := animal.attributes.get("posture")):
            yield OverlayShape("postures", colour, text=str(posture), text_centre=(centre_x, centre_y))
        if "classes" in layers:
            name = f"{animal.category} (ignored)" if animal.iscrowd else animal.category
            yield OverlayShape("classes", colour, text=name, text_centre=(centre_x, top + 6))


def draw_labels(
    rgb: RgbImage,
    annotations: Sequence[Annotation],
    layers: Collection[str] = ("boxes", "masks"),
    camera: dict[str, Any] | None = None,
    categories: Sequence[Category] = (),
) -> RgbImage:
    """Return a copy of `rgb` with `layers` drawn on it, in one colour per instance."""
    shapes = list(iter_overlay_shapes(annotations, layers, camera, categories))
    filled = np.array(rgb, order="C")
    for shape in shapes:
        if shape.layer == "masks":
            cv2.fillPoly(filled, list(map(_to_fixed_point, shape.lines)), shape.colour, shift=SUBPIXEL_BITS)
    canvas: Any = cv2.addWeighted(filled, MASK_OPACITY, np.ascontiguousarray(rgb), 1 - MASK_OPACITY, 0)
    thickness = max(1, round(max(rgb.shape) / 800))
    for shape in sorted(shapes, key=lambda shape: bool(shape.text)):  # text on top
        lines = list(map(_to_fixed_point, shape.lines))
        cv2.polylines(canvas, lines, False, shape.colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        for x, y in shape.points:
            cv2.circle(canvas, (int(x), int(y)), thickness + 1, shape.colour, cv2.FILLED, cv2.LINE_AA)
        if shape.text:
            font = cv2.FONT_HERSHEY_SIMPLEX, 0.35 * thickness
            (width, height), _ = cv2.getTextSize(shape.text, *font, thickness)
            origin = int(shape.text_centre[0] - width / 2), int(shape.text_centre[1] + height / 2)
            for colour, outline_px in ((0, 0, 0), 2), (shape.colour, 0):
                cv2.putText(canvas, shape.text, origin, *font, colour, thickness + outline_px, cv2.LINE_AA)
    return canvas


def render_svg_labels(
    annotations: Sequence[Annotation], camera: dict[str, Any] | None, categories: Sequence[Category]
) -> dict[str, Markup]:
    """Return the SVG elements of each non-empty layer, in image pixels."""
    by_layer: dict[str, list[Markup]] = {}
    for shape in iter_overlay_shapes(annotations, LAYERS, camera, categories):
        colour = "#" + bytes(shape.colour).hex()
        elements = by_layer.setdefault(shape.layer, [])
        if shape.lines:
            elements.append(Markup(f'<path color="{colour}" d="{"".join(map(_to_svg_path, shape.lines))}"/>'))
        if shape.points:
            dots = "".join(f"M{x:.1f} {y:.1f}h0" for x, y in shape.points)
            elements.append(Markup(f'<path class="dots" color="{colour}" d="{dots}"/>'))
        if shape.text:
            template = Markup('<text color="{}" x="{:.0f}" y="{:.0f}">{}</text>')
            elements.append(template.format(colour, *shape.text_centre, shape.text))
    return {layer: Markup().join(by_layer[layer]) for layer in LAYERS if layer in by_layer}


def _iter_defect_shapes(animal: Annotation) -> Iterator[OverlayShape]:
    for defect in parse_defects(animal) or ():
        mask = defect.segmentation
        if mask and animal.segmentation and mask["size"] == animal.segmentation["size"]:
            left, top, width, _ = compute_mask_box(mask)
            text_centre = left + width / 2, top - 7
            yield OverlayShape("defects", DEFECT_COLOUR, _trace_contours(mask), (), defect.type, text_centre)


def _get_instance_colour(index: int) -> tuple[int, ...]:
    hue = (0.13 + index * 0.618034) % 1  # golden-ratio steps keep consecutive hues distinct
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.75, 1))


def _box_to_polyline(box: Box) -> Polyline:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * box[2:] + box[:2]


def _trace_contours(mask: Rle) -> list[Polyline]:
    patch, left, top = decode_patch(mask)
    if not patch.size:
        return []
    contours, _ = cv2.findContours(patch.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(contour, 0.7, True)[:, 0] for contour in contours)
    return [np.vstack([polygon, polygon[0]]) + np.array([left + 0.5, top + 0.5]) for polygon in polygons]


def _project_cuboid(corners: NDArray[np.float64], camera: dict[str, Any]) -> list[Polyline]:
    """Project the edges of (8, 3) world `corners` with OpenCV's K, R and t, where the lens model holds."""
    points = corners @ np.array(camera["R"]).T + np.ravel(camera["t"])
    intrinsics, distortion = np.array(camera["K"], float), np.zeros(4)
    coefficients = np.ravel(camera.get("distortion", ()))[:4]
    distortion[: len(coefficients)] = coefficients
    is_valid = points[:, 2] > NEAR_PLANE_M
    points[~is_valid] = 0, 0, 1
    project: Any = cv2.fisheye.projectPoints if camera.get("model") == "fisheye" else cv2.projectPoints
    pixels = project(points[None], np.zeros(3), np.zeros(3), intrinsics, distortion)[0].reshape(-1, 2) + 0.5
    radius_squared = ((points[:, :2] / points[:, 2:]) ** 2).sum(axis=1)
    is_valid &= 1 + 3 * distortion[0] * radius_squared > 0  # barrel distortion is not monotonic beyond this
    return list(pixels[CUBOID_EDGES[is_valid[CUBOID_EDGES].all(axis=1)]])


def _to_fixed_point(line: Polyline) -> NDArray[np.int32]:
    return ((line - 0.5).clip(-1e6, 1e6) * 2**SUBPIXEL_BITS).round().astype(np.int32)


def _to_svg_path(line: Polyline) -> str:
    deltas = (line[1:] - line[:-1]).round(1).ravel().tolist()
    return f"M{line[0, 0]:.1f} {line[0, 1]:.1f}l" + " ".join(f"{delta:g}" for delta in deltas)


def resize_to_tile(rgb: RgbImage, tile_px: int) -> RgbImage:
    """Scale the longer side to `tile_px`. Small frames are enlarged, so that their captions fit."""
    return np.asarray(ImageOps.contain(Image.fromarray(rgb), (tile_px, tile_px), Image.Resampling.HAMMING))


def build_contact_sheet(
    tiles: Sequence[RgbImage], captions: Sequence[str] = (), columns: int = 4, tile_px: int = 480
) -> RgbImage:
    """Arrange `tiles` in rows, each downscaled to at most `tile_px`. Captions can have several lines."""
    if not tiles:
        raise ValueError("a contact sheet needs at least one image")
    images = [
        ImageOps.contain(image, (tile_px, tile_px)) if max(image.size) > tile_px else image
        for image in map(Image.fromarray, tiles)
    ]
    width, height = max(image.width for image in images), max(image.height for image in images)
    caption_px = LINE_HEIGHT_PX * max((len(caption.splitlines()) for caption in captions), default=0)
    columns, rows = min(columns, len(tiles)), math.ceil(len(tiles) / columns)
    step_x, step_y = width + CELL_GAP_PX, height + caption_px + CELL_GAP_PX
    sheet = Image.new("RGB", (columns * step_x + CELL_GAP_PX, rows * step_y + CELL_GAP_PX), SHEET_COLOUR)
    font = ImageFont.load_default(LINE_HEIGHT_PX - 4)
    for index, image in enumerate(images):
        cell = Image.new("RGB", (width, height + caption_px), SHEET_COLOUR)  # clips a long caption
        cell.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
        for row, line in enumerate(captions[index].splitlines() if captions else ()):
            ImageDraw.Draw(cell).text((1, height + 1 + row * LINE_HEIGHT_PX), line, CAPTION_COLOUR, font)
        sheet.paste(cell, (CELL_GAP_PX + index % columns * step_x, CELL_GAP_PX + index // columns * step_y))
    return np.array(sheet)


def save_png(path: str | Path, rgb: RgbImage) -> None:
    """Write atomically, so that a viewer that watches the file never shows a partial image."""
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", PNG_SOFTWARE_TAG)
    with replace_atomically(Path(path)) as temporary_path:
        Image.fromarray(rgb).save(temporary_path, "PNG", compress_level=1, pnginfo=metadata)


def is_generated_png(path: Path) -> bool:
    """Return True if `save_png` wrote this file."""
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == PNG_SOFTWARE_TAG
    return False
