"""Lens effects and the sensor model: from a linear render to a camera's JPEG.

Light transport is linear, so a scene is rendered once under white light of intensity 1, and the recipe's
intensity and colour temperature are applied here. Correcting them never needs another render.

Images are (height, width, 3) RGB, float32 if linear. `settings` holds sampled values by dotted name.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, ImageArray
from synth.camera.projection import CameraView, Lens
from synth.camera.timestamp import draw_timestamp
from synth.camera.video_compression import apply_video_compression

LUMA_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)
NEAR_INFRARED_WEIGHTS = np.array([0.8, 0.45, -0.1])  # an estimate from RGB that brightens straw and foliage
MID_GREY = 0.18
AUTO_EXPOSURE_TARGET = 0.2  # mean linear luminance
PRIMARY_WAVELENGTHS_UM = np.array([0.61, 0.55, 0.465])  # of the sRGB primaries
PLANCK_C2_UM_K = 14388  # the second radiation constant
TONE_SHOULDER = 0.6  # linear values above this are compressed towards white
MAX_LINEAR_VALUE, TONE_TABLE_SIZE = 4.0, 4096
CLIPPED_LEVEL = 250  # 8-bit grey values from here up count as overexposed
DEFOCUS_LEVELS = (0.3, 0.6, 1.0)  # fractions of the blur at infinity
MIN_DEFOCUS_SIGMA_PX = 1.5  # after downscaling
SHARPENING_SIGMA_PX = 1.2
# Looking up random bytes is several times as fast as sampling a normal distribution.
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 256) for index in range(256)], np.float32)


@dataclass(frozen=True, eq=False)
class SensorImage:
    jpeg: bytes
    brightness: float  # mean grey value of the unmasked pixels, from 0 to 1
    clipped_fraction: float


def compute_blackbody_colour(kelvin: float) -> FloatArray:
    """Return a black body's linear RGB colour relative to 6500 K daylight, with a luminance of 1."""
    exponent_k = PLANCK_C2_UM_K / PRIMARY_WAVELENGTHS_UM
    colour = np.expm1(exponent_k / 6500) / np.expm1(exponent_k / kelvin)
    return colour / (colour @ LUMA_WEIGHTS)


def apply_lens_effects(
    image: FloatArray, inverse_depth: FloatArray, focus_m: float, lens: Lens, settings: Mapping[str, float]
) -> FloatArray:
    """Apply defocus, distortion, blur, veiling glare and vignetting to a linear render of the canvas."""
    if settings["camera.defocus_px"] > 0.3:
        image = _apply_defocus(image, np.abs(1 - inverse_depth * focus_m), settings["camera.defocus_px"])
    if not lens.is_distortion_free:
        image = cv2.remap(image, *lens.remap_coordinates, cv2.INTER_CUBIC)  # bilinear would blur
    if settings["camera.blur_px"]:
        image = cv2.GaussianBlur(image, (0, 0), settings["camera.blur_px"])
    if glare := settings["camera.veil"]:  # veiling glare: the fraction replaced by the mean colour
        mean_colour = np.array(cv2.mean(image)[:3])
        image = cv2.transform(image, np.column_stack([(1 - glare) * np.eye(3), glare * mean_colour]))
    x2, y2 = (np.linspace(-side, side, side, dtype=np.float32) ** 2 for side in (lens.width, lens.height))
    falloff = 1 - settings["camera.vignette"] / (x2[0] + y2[0]) * (x2[None] + y2[:, None])
    return cv2.multiply(image, cv2.cvtColor(falloff.astype(np.float32), cv2.COLOR_GRAY2RGB))


def _apply_defocus(image: FloatArray, blur_fraction: FloatArray, far_blur_px: float) -> FloatArray:
    """Blur each pixel by its fraction of `far_blur_px`, without bleeding sharp pixels into blurred ones."""
    result, previous_level, size = image, 0.1, image.shape[1::-1]
    rgba = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    for level in DEFOCUS_LEVELS:
        weight = np.clip((blur_fraction - previous_level) / (level - previous_level), 0, 1).astype(np.float32)
        if not weight.any():
            break
        premultiplied = cv2.multiply(rgba, cv2.merge([weight] * 4))
        # A wide blur has no detail, so it is computed at a lower resolution.
        sigma_px = far_blur_px * level
        factor = max(1, int(sigma_px / MIN_DEFOCUS_SIGMA_PX))
        reduced_size = math.ceil(size[0] / factor), math.ceil(size[1] / factor)
        reduced = cv2.resize(premultiplied, reduced_size, interpolation=cv2.INTER_AREA)
        blurred = cv2.GaussianBlur(reduced, (0, 0), sigma_px / factor)
        colour = cv2.divide(
            cv2.cvtColor(blurred, cv2.COLOR_RGBA2RGB), cv2.merge([blurred[..., 3] + 1e-6] * 3)
        )
        result = cv2.blendLinear(cv2.resize(colour, size), result, weight, 1 - weight)
        previous_level = level
    return result


def apply_sensor_model(
    image: FloatArray,
    settings: Mapping[str, Any],
    rng: Generator,
    view: CameraView | None = None,
    time_s: float = 0,
) -> SensorImage:
    """Expose the linear `image`, then apply sharpening, the overlays of `view`, and compression.

    `time_s` is the time since the start of the clip. Exposure is measured before sharpening and overlays.
    """
    privacy_mask = view.lens.privacy_mask if view else None
    metering_mask = None if privacy_mask is None else (~privacy_mask).view(np.uint8)
    srgb = _expose_image(image, settings, rng, metering_mask)
    grey = cv2.cvtColor(srgb, cv2.COLOR_RGB2GRAY)
    metered = grey if privacy_mask is None else grey[~privacy_mask]
    clipped_fraction = int(np.count_nonzero(metered >= CLIPPED_LEVEL)) / metered.size

    if sharpening := settings["camera.sharpening"]:
        blurred = cv2.GaussianBlur(srgb, (0, 0), SHARPENING_SIGMA_PX)
        srgb = cv2.addWeighted(srgb, 1 + sharpening, blurred, -sharpening, 0)
    if view and view.timestamp_seed is not None:
        draw_timestamp(srgb, view.timestamp_seed, time_s)
    if metering_mask is not None:
        srgb = cv2.bitwise_and(srgb, srgb, mask=metering_mask)
    if compression := settings["camera.video_compression"]:
        srgb = apply_video_compression(srgb, compression)
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(settings["camera.jpeg_quality"]))
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(srgb, cv2.COLOR_RGB2BGR), quality)
    return SensorImage(jpeg.tobytes(), cv2.mean(metered)[0] / 255, clipped_fraction)


def _expose_image(
    image: FloatArray, settings: Mapping[str, Any], rng: Generator, metering_mask: ImageArray | None
) -> ImageArray:
    """Apply light intensity and colour, exposure, white balance, noise and the tone curve."""
    intensity, saturation = settings["light.intensity"], settings["camera.saturation"]
    mean_luminance = intensity * max(float(np.dot(cv2.mean(image, metering_mask)[:3], LUMA_WEIGHTS)), 1e-4)
    gain = (AUTO_EXPOSURE_TARGET / mean_luminance) ** settings["camera.auto_exposure"]
    gain *= 2 ** settings["camera.exposure_ev"]
    tint = compute_blackbody_colour(settings["light.kelvin"]) ** (1 - settings["camera.white_balance"])
    colour_matrix = (saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS) * tint / (tint @ LUMA_WEIGHTS)
    is_infrared = settings["light.period"] == "infrared"  # `period` is the lighting mode
    if is_infrared:
        colour_matrix = np.tile(NEAR_INFRARED_WEIGHTS, (3, 1))
    exposed = cv2.transform(image, colour_matrix * intensity * gain / MAX_LINEAR_VALUE)

    # Shot noise has a constant variance in the square-root domain, which also suits a lookup table.
    signal = cv2.sqrt(np.maximum(exposed, 0, out=exposed), exposed)
    noise_std = np.float32(settings["camera.noise"] * (max(gain, 1) / MAX_LINEAR_VALUE) ** 0.5)
    noise_shape = (*signal.shape[:2], 1 if is_infrared else 3)
    random_bytes = rng.bit_generator.random_raw(math.prod(noise_shape) // 8 + 1).view(np.uint8)
    quantiles = np.broadcast_to(random_bytes[: math.prod(noise_shape)].reshape(noise_shape), signal.shape)
    noise = cv2.LUT(quantiles, noise_std * NORMAL_QUANTILES)
    # The conversion rounds and saturates, and the table is padded to all 16-bit values.
    indices = cv2.addWeighted(signal, TONE_TABLE_SIZE, noise, TONE_TABLE_SIZE, -0.5, dtype=cv2.CV_16U)
    return cv2.LUT(
        indices, np.pad(_build_tone_table(settings["camera.contrast"]), (0, 2**16 - TONE_TABLE_SIZE), "edge")
    )


def _build_tone_table(contrast: float) -> ImageArray:
    """Return the lookup table from the quantised square root of a linear value to 8-bit sRGB."""
    linear = MAX_LINEAR_VALUE * ((np.arange(TONE_TABLE_SIZE) + 0.5) / TONE_TABLE_SIZE) ** 2
    linear = MID_GREY * (linear / MID_GREY) ** contrast
    highlights = np.maximum(linear - TONE_SHOULDER, 0)
    linear += (1 - TONE_SHOULDER) * np.tanh(highlights / (1 - TONE_SHOULDER)) - highlights
    srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * srgb).astype(np.uint8)


def invert_tone_curve(image: ImageArray) -> FloatArray:
    """Return the linear image that `apply_sensor_model` maps to this 8-bit one under neutral settings."""
    table = _build_tone_table(1)
    start, stop = (np.searchsorted(table, np.arange(256), side) for side in ("left", "right"))
    table_indices = np.minimum((start + stop) / 2, start + 32)  # the interval that maps to 255 is unbounded
    return (MAX_LINEAR_VALUE * (table_indices / TONE_TABLE_SIZE) ** 2).astype(np.float32)[image]
