"""Tileable textures, procedural or from a photo, and HDRI lighting. Row 0 of a texture is its bottom row."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import NormalDist

import cv2
import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, ImageArray
from synth.datasets.pictures import read_picture
from synth.environments.schema import RippleSpec, TextureLayer, TextureSpec
from synth.errors import InputError
from synth.numerics import SUBPIXEL_BITS

SEAM_BLEND_FRACTION = 0.12  # of a photo texture's side, cross-faded at each edge to hide the seam
RIPPLE_MAP_PX = 256
WAVES_PER_TILE = 10
PANORAMA_WIDTH, PANORAMA_HEIGHT = 1024, 512
MAX_HDRI_PIXELS = 16384 * 8192
MAX_SKY_RADIANCE_RATIO = 6.0  # to the median; brighter pixels would cause fireflies at one sample per pixel
MIN_SUN_ELEVATION_DEG = 3.0


def parse_hex_colour(colour: str) -> FloatArray:
    """Return the RGB values, from 0 to 255, of "#rrggbb"."""
    return np.array(list(bytes.fromhex(colour[1:])), np.float32)


def srgb_to_linear(values: FloatArray | ImageArray) -> FloatArray:
    """Convert sRGB values from 0 to 255 into linear values from 0 to 1."""
    srgb = np.asarray(values, np.float32) / 255
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def load_tileable_texture(path: Path, side_px: int) -> FloatArray:
    """Return an image's central square as a tileable (side_px, side_px, 3) sRGB texture, from 0 to 255."""
    image = read_picture(path)
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    square = image[top : top + side, left : left + side]
    square = cv2.resize(square, (side_px, side_px), interpolation=cv2.INTER_AREA)[::-1].astype(np.float32)
    edge_distance = 0.5 - np.abs((np.arange(side_px, dtype=np.float32) + 0.5) / side_px - 0.5)
    ramp = np.minimum(edge_distance / SEAM_BLEND_FRACTION, 1)
    for axis, weight in enumerate((ramp[:, None, None], ramp[None, :, None])):
        square = weight * square + (1 - weight) * np.roll(square, side_px // 2, axis)
    return square


def generate_texture(spec: TextureSpec, rng: Generator) -> ImageArray:
    """Composite the layers of `spec` into a (spec.px, spec.px, 3) sRGB texture."""
    side = min(2 * spec.px, 1024)  # supersampled, so that marks thinner than a texel remain visible
    if spec.photo:
        image = load_tileable_texture(spec.photo.get_verified_path(), side)
    else:
        image = np.tile(parse_hex_colour(spec.colour), (side, side, 1))
    for layer in spec.layers:
        if layer.kind == "fill":
            layer_image = _evaluate_colour_ramp(layer, np.linspace(0, 1, side))[:, None]
        else:
            render_layer = {"noise": _render_noise, "grid": _render_grid}.get(layer.kind, _render_marks)
            layer_image = render_layer(image, layer, side / spec.size_m, rng)
        opacity = np.full(side, layer.opacity, np.float32)
        if layer.fade_m:  # a vertical opacity gradient
            opaque_m, transparent_m = layer.fade_m
            heights_m = np.linspace(0, spec.size_m, side)
            opacity *= np.clip((transparent_m - heights_m) / (transparent_m - opaque_m or 1e-9), 0, 1)
        image += (layer_image - image) * opacity[:, None, None]
    texture = cv2.resize(image, (spec.px, spec.px), interpolation=cv2.INTER_AREA)
    return texture.round().clip(0, 255).astype(np.uint8)


def generate_ripple_map(spec: RippleSpec, rng: Generator) -> tuple[ImageArray, float]:
    """Return a map with x and y slopes in red and green, where 128 is flat, and its side in metres."""
    size_m = WAVES_PER_TILE * max(spec.wave_m)
    heights = generate_noise(RIPPLE_MAP_PX, np.array(spec.wave_m) * RIPPLE_MAP_PX / size_m, 0.42, rng)
    slopes = np.stack([np.roll(heights, -1, axis) - np.roll(heights, 1, axis) for axis in (1, 0)], axis=-1)
    texture = np.full((RIPPLE_MAP_PX, RIPPLE_MAP_PX, 3), 128, np.uint8)
    texture[..., :2] = (128 + 127 * spec.slope * slopes / slopes.std()).round().clip(0, 255)
    return texture, size_m


def generate_noise(side: int, patch_px: FloatArray, detail: float, rng: Generator) -> FloatArray:
    """Return tileable (side, side) spectral noise with zero mean and unit variance."""
    freq_x, freq_y = np.fft.rfftfreq(side) * patch_px[0], np.fft.fftfreq(side)[:, None] * patch_px[1]
    amplitude = (1 + freq_x**2 + freq_y**2) ** (2.3 * detail - 3)
    amplitude[0, 0] = 0
    noise = np.fft.irfft2(amplitude * np.exp(2j * np.pi * rng.random(amplitude.shape)), (side, side))
    return (noise / noise.std()).astype(np.float32)


def _evaluate_colour_ramp(layer: TextureLayer, positions: FloatArray) -> FloatArray:
    colours = np.array([parse_hex_colour(colour) for colour in layer.colours])
    stops = np.linspace(0, 1, len(colours))
    return np.stack([np.interp(positions, stops, channel) for channel in colours.T], -1).astype(np.float32)


def _render_noise(image: FloatArray, layer: TextureLayer, px_per_m: float, rng: Generator) -> FloatArray:
    side, patch_px = len(image), np.array(layer.size_m) * px_per_m
    noise = generate_noise(side, patch_px, layer.detail, rng) + NormalDist().inv_cdf(layer.cover)
    alpha = np.clip(noise / layer.softness + 0.5, 0, 1)[..., None]  # edge width; `cover`: area fraction
    if len(layer.colours) == 1:
        return image + (parse_hex_colour(layer.colours[0]) - image) * alpha
    colours = _evaluate_colour_ramp(layer, 0.5 + generate_noise(side, patch_px, layer.detail, rng) / 3.5)
    return image + (colours - image) * alpha


def _render_marks(image: FloatArray, layer: TextureLayer, px_per_m: float, rng: Generator) -> FloatArray:
    """Draw strokes as rectangles or spots as ellipses, wrapping around the edges."""
    side, scale = len(image), 2**SUBPIXEL_BITS
    result = image.round().clip(0, 255).astype(np.uint8)
    sizes = np.array(layer.size_m) * px_per_m * rng.uniform(0.5, 1.4, (layer.count, 2))
    positions = rng.uniform(0, side, (layer.count, 2)).tolist()
    angles_deg = rng.uniform(*layer.angle_deg, layer.count).tolist()
    colours = _evaluate_colour_ramp(layer, rng.random(layer.count)).tolist()
    marks = zip(positions, np.minimum(sizes, side).tolist(), angles_deg, colours, strict=True)
    for position, (length, width), angle_deg, mark_colour in marks:
        margin = (length + width) / 2 + 4
        xs, ys = ([c for c in (p - side, p, p + side) if -margin < c < side + margin] for p in position)
        passes = [(0.0, mark_colour)]  # (offset in pixels, colour)
        if layer.shadow:  # drop shadow strength
            passes.insert(0, (min(1 + 0.3 * width, 3), [value * (1 - layer.shadow) for value in mark_colour]))
        for (offset, colour), x, y in product(passes, xs, ys):
            box = (((x + offset) * scale, (y - offset) * scale), (length * scale, width * scale), angle_deg)
            if layer.kind == "spots":
                centre, axes = tuple(map(round, box[0])), (round(box[1][0] / 2), round(box[1][1] / 2))
                cv2.ellipse(result, centre, axes, angle_deg, 0, 360, colour, -1, cv2.LINE_8, SUBPIXEL_BITS)
            else:
                corners = cv2.boxPoints(box).astype(np.int32)
                cv2.fillConvexPoly(result, corners, colour, cv2.LINE_8, SUBPIXEL_BITS)
    return result.astype(np.float32)


def _render_grid(image: FloatArray, layer: TextureLayer, px_per_m: float, rng: Generator) -> FloatArray:
    side = len(image)
    # An integer number of cells keeps it tileable. `joint_m` is the mortar width; `stagger` offsets odd rows.
    columns, rows = (int(np.clip(round(side / px_per_m / cell_m), 1, side)) for cell_m in layer.size_m)
    texel_centres = (np.arange(side) + 0.5) / side
    row, cell_v = np.divmod(texel_centres[:, None] * rows, 1)
    column, cell_u = np.divmod(texel_centres * columns + 0.5 * layer.stagger * (row % 2), 1)
    brightness = 1 - layer.shadow * rng.random((rows, columns), np.float32)  # `shadow`: cell variation
    cells = image * brightness[row.astype(int), column.astype(int) % columns, None]
    is_joint = (cell_u < layer.joint_m[0] / layer.size_m[0]) | (cell_v < layer.joint_m[1] / layer.size_m[1])
    return np.where(is_joint[..., None], parse_hex_colour(layer.colours[0]), cells)


@dataclass(frozen=True, eq=False)
class HdriLighting:
    """An HDRI as a clamped sky plus one sun, normalised so that white ground renders as 1."""

    panorama: ImageArray  # equirectangular
    sky_strength: FloatArray  # (3,), multiplies the panorama
    sun_irradiance: FloatArray  # (3,); 0 under an overcast sky
    sun_direction: FloatArray  # (3,), from the scene to the sun
    sun_spread_deg: float


def load_hdri_lighting(path: Path) -> HdriLighting:
    width, height = PANORAMA_WIDTH, PANORAMA_HEIGHT
    radiance = cv2.resize(_read_hdri(path), (width, height), interpolation=cv2.INTER_AREA)[::-1]
    # Cycles' panorama has +x at its centre, and runs clockwise when seen from above.
    azimuth = math.pi - (np.arange(width) + 0.5) / width * math.tau
    elevation = ((np.arange(height) + 0.5) / height - 0.5)[:, None] * math.pi
    cos, sin = np.cos(elevation), np.sin(elevation)
    directions = np.dstack(np.broadcast_arrays(cos * np.cos(azimuth), cos * np.sin(azimuth), sin))
    solid_angle = (cos * (math.tau / width) * (math.pi / height) * (elevation > 0))[..., None]

    median_radiance = float(np.median(radiance[height // 2 :].max(-1))) or float(radiance.mean()) or 1
    max_radiance = MAX_SKY_RADIANCE_RATIO * median_radiance
    sky = np.minimum(radiance, max_radiance)
    excess = (radiance - sky) * solid_angle
    sun, resultant = excess.sum((0, 1)), (excess.mean(-1, keepdims=True) * directions).sum((0, 1))
    concentration = float(np.linalg.norm(resultant) / max(sun.mean(), 1e-30))  # 1 for a point source
    sun_direction = resultant / np.linalg.norm(resultant) if concentration else np.array([0, 0, 1.0])
    sun_direction[2] = max(sun_direction[2], math.sin(math.radians(MIN_SUN_ELEVATION_DEG)))
    sun = sun * concentration
    ground = ((sky * solid_angle * directions[..., 2:]).sum((0, 1)) + sun * sun_direction[2]) / math.pi
    if not ground.all():
        raise InputError(f"{path}: casts no white light on the ground. Use a panorama with a lit upper half.")
    panorama = np.rint(255 * (sky / max_radiance) ** (1 / 2.2)).astype(np.uint8)
    spread_deg = min(2 * math.degrees(math.acos(np.clip(2 * concentration - 1, -1, 1))), 120)
    return HdriLighting(panorama, max_radiance / ground, sun / ground, sun_direction, max(spread_deg, 1))


def _read_hdri(path: Path) -> FloatArray:
    image = _read_exr(path) if path.suffix.lower() == ".exr" else _read_radiance_hdr(path)
    if image is None or image.ndim != 3 or image.dtype.kind != "f":
        raise InputError(f"{path}: is not an RGB panorama of high dynamic range. Export it as .hdr or .exr.")
    height, width = image.shape[:2]
    if abs(width / height - 2) > 0.05:
        raise InputError(
            f"{path}: is {width} x {height}, but an equirectangular panorama is twice as wide as it is high."
        )
    return np.nan_to_num(image[..., :3].astype(np.float32), posinf=65504).clip(0)


def _read_radiance_hdr(path: Path) -> FloatArray | None:
    data = np.fromfile(path, np.uint8)
    bgr = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    return None if bgr is None else bgr[..., ::-1]


def _read_exr(path: Path) -> FloatArray | None:
    import OpenEXR

    try:
        min_corner, max_corner = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
        if math.prod((max_corner - min_corner + 1).tolist()) > MAX_HDRI_PIXELS:
            raise InputError(f"{path}: is larger than 16384 x 8192. Resize it; 2048 x 1024 is enough.")
        channels = OpenEXR.File(str(path)).channels()
    except (RuntimeError, ValueError, IndexError):
        return None
    return next((channels[name].pixels for name in ("RGB", "RGBA") if name in channels), None)
