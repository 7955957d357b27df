"""Combines Cycles' sparse lighting with direct light that is evaluated at every pixel.

Cycles' irradiance is split into ambient light and the visible fraction of the lights. Only those two are
interpolated, so shading follows the full-resolution normals, also on parts that fall between samples.
Irradiance is divided by pi, which makes it the radiance of a white surface.
"""

import math

import numpy as np
from numba import njit

from blender_scenes.scene import MIN_FULL_FRESNEL_GLOSS, FloatArray, IntArray, Scene, SunLight
from synth.camera.sensor import LUMA_WEIGHTS
from synth.environments.textures import srgb_to_linear
from synth.shading.gbuffer import GBuffer
from synth.shading.textures import GlossLayer
from synth.shading.upsampling import SampleGrid

# Ambient light is assumed to fall linearly with a normal's z, to this fraction when it faces down.
AMBIENT_FROM_BELOW = 0.35
TYPICAL_SKY_VISIBILITY = 0.75
MIN_HIGHLIGHT_COSINE = 0.3  # between the normal and the view; highlights fade out below it
MIN_DIRECT_FRACTION = 0.25  # of the sky's light; weaker direct light says little about the lights' visibility
MAX_DIRECT_FRACTION = 0.9  # of each colour channel, so that the ambient remainder is never a saturated colour


class Lighting:
    """The irradiance of a scene, and its specular reflection if any, at the samples of their grids."""

    def __init__(self, grid: SampleGrid, irradiance: FloatArray) -> None:
        """`irradiance` is Cycles' (rows, columns, 3) diffuse pass, for the pixels of `grid`."""
        gbuffer, scene = grid.gbuffer, grid.gbuffer.scene
        self._grid, (self._lights, self._light_colour) = grid, _pack_lights(scene)
        sky = _compute_sky_irradiance(scene)
        pixels = grid.select(np.arange(len(gbuffer.normals), dtype=np.uint32)).ravel()
        direct = _compute_direct_light(pixels, gbuffer.coordinates, gbuffer.normals, self._lights)
        direct = direct.reshape(irradiance.shape[:2])
        ambient_scale = _compute_ambient_scale.py_func(grid.select(gbuffer.normals)[..., 2])
        visibility = _estimate_visibility(irradiance, direct, self._light_colour, sky, ambient_scale)
        ambient = irradiance - (visibility * direct)[..., None] * self._light_colour
        self._values = np.dstack([ambient / ambient_scale[..., None], visibility])
        self._fallback = np.append(sky, 1)
        self._is_surface = grid.zbuffer.draw_index >= 0
        self._reflection = grid, self._values, self._is_surface  # ambient light, until there is a gloss pass

    def set_reflection(self, grid: SampleGrid, radiance: FloatArray, is_glossy: np.ndarray) -> None:
        """`radiance` is Cycles' (rows, columns, 3) gloss pass, which is valid where `is_glossy`."""
        self._reflection = grid, np.dstack([radiance, is_glossy]), is_glossy

    def shade(self, gbuffer: GBuffer, albedo: FloatArray, gloss: GlossLayer | None) -> FloatArray:
        """Turn (n, 3) `albedo` into radiance in place, and return it."""
        visibility = np.ones(len(albedo), np.float32)
        lit_runs = []
        for instance, pixels in gbuffer.iter_visible_instances():
            if instance.mesh.material.glow:
                albedo[pixels] *= instance.mesh.material.glow
            else:
                lit_runs.append(pixels)
        if lit_runs:
            pixels = np.concatenate(lit_runs)
            values = self._grid.upsample(self._values, self._is_surface, self._fallback, gbuffer, pixels)
            direct = _compute_direct_light(pixels, gbuffer.coordinates, gbuffer.normals, self._lights)
            _multiply_irradiance(
                albedo, visibility, pixels, gbuffer.normals, values, direct, self._light_colour
            )
        if gloss:
            grid, values, is_valid = self._reflection
            reflection = grid.upsample(values, is_valid, self._fallback, gbuffer, gloss.pixels)
            layer = gloss.pixels, gloss.normals, gloss.reflectance, gloss.roughness
            lights, eye = (self._lights, self._light_colour), gbuffer.scene.camera.position.astype(float)
            _blend_gloss(albedo, layer, gbuffer.coordinates, eye, reflection, visibility, lights)
        return albedo


def _estimate_visibility(
    irradiance: FloatArray,
    direct: FloatArray,
    light_colour: FloatArray,
    sky: FloatArray,
    ambient_scale: FloatArray,
) -> FloatArray:
    """Return the fraction of the unshadowed `direct` luminance that each sample's `irradiance` contains.

    It is a least-squares estimate, which tends to a prior where the surface faces away from the lights.
    """
    luminance, sky_luminance = irradiance @ LUMA_WEIGHTS, float(sky @ LUMA_WEIGHTS) + 1e-4
    expected_ambient = TYPICAL_SKY_VISIBILITY * sky_luminance * ambient_scale
    prior = np.minimum(luminance / expected_ambient, 1) / 2
    prior_weight = (MIN_DIRECT_FRACTION * sky_luminance) ** 2
    estimate = ((luminance - expected_ambient) * direct + prior * prior_weight) / (direct**2 + prior_weight)
    limit = MAX_DIRECT_FRACTION * (irradiance / light_colour).min(-1) / (direct + 1e-6)
    return np.minimum(estimate.clip(0, 1), limit)


def _pack_lights(scene: Scene) -> tuple[FloatArray, FloatArray]:
    """Return a row for each light, and the lights' mean colour with a luminance of 1.

    A row holds a homogeneous position (w is 0 for a sun), the luminance, and the radius at unit distance.
    """
    rows, colour = [], np.full(3, 1e-6)
    for light in scene.lights:
        luminance = float(np.dot(light.colour, LUMA_WEIGHTS)) / math.pi
        if isinstance(light, SunLight):
            rows.append((*light.direction, 0, luminance, math.radians(light.angular_diameter_deg) / 2))
        else:
            rows.append((*light.position, 1, luminance, light.radius_m))
        colour += light.colour
    return np.array(rows, np.float32).reshape(-1, 6), (colour / (colour @ LUMA_WEIGHTS)).astype(np.float32)


def _compute_sky_irradiance(scene: Scene) -> FloatArray:
    """Return the approximate (3,) irradiance of unobstructed, level ground."""
    panorama = scene.sky.panorama
    if panorama is None:
        return np.array(scene.sky.colour)
    step = max(1, len(panorama) // 16)
    return scene.sky.colour * srgb_to_linear(panorama[len(panorama) // 2 :: step, ::step]).mean((0, 1))


@njit(inline="always")
def _compute_ambient_scale(normal_z: FloatArray) -> FloatArray:
    return (1 + AMBIENT_FROM_BELOW) / 2 + (1 - AMBIENT_FROM_BELOW) / 2 * normal_z


@njit(inline="always")
def _get_light_vector(
    lights: FloatArray, light: int, coordinates: FloatArray, pixel: int
) -> tuple[float, ...]:
    """Return the unit vector from the pixel's surface to a light, and 1 / distance, which is 1 for a sun."""
    x = lights[light, 0] - lights[light, 3] * coordinates[pixel, 0]
    y = lights[light, 1] - lights[light, 3] * coordinates[pixel, 1]
    z = lights[light, 2] - lights[light, 3] * coordinates[pixel, 2]
    scale = np.float32(1) / np.sqrt(x * x + y * y + z * z + np.float32(1e-8))
    return x * scale, y * scale, z * scale, scale


@njit(cache=True, fastmath=True, error_model="numpy")
def _compute_direct_light(
    pixels: IntArray, coordinates: FloatArray, normals: FloatArray, lights: FloatArray
) -> FloatArray:
    """Return the (m,) luminance of the lights' irradiance at `pixels`, without shadows."""
    direct = np.empty(len(pixels), np.float32)
    for index, pixel in enumerate(pixels):
        total = np.float32(0)
        for light in range(len(lights)):
            x, y, z, inverse_distance = _get_light_vector(lights, light, coordinates, pixel)
            cosine = x * normals[pixel, 0] + y * normals[pixel, 1] + z * normals[pixel, 2]
            total += lights[light, 4] * max(cosine, np.float32(0)) * inverse_distance * inverse_distance
        direct[index] = total
    return direct


@njit(cache=True, fastmath=True)
def _multiply_irradiance(
    image: FloatArray,
    visibility: FloatArray,
    pixels: IntArray,
    normals: FloatArray,
    values: FloatArray,
    direct: FloatArray,
    light_colour: FloatArray,
) -> None:
    """`values` holds the ambient RGB and the lights' visibility at `pixels`. The latter is also stored."""
    for index, pixel in enumerate(pixels):
        visibility[pixel], ambient_scale = values[index, 3], _compute_ambient_scale(normals[pixel, 2])
        for channel in range(3):
            from_lights = values[index, 3] * direct[index] * light_colour[channel]
            image[pixel, channel] *= max(values[index, channel] * ambient_scale + from_lights, 0)


@njit(cache=True, fastmath=True, error_model="numpy")
def _blend_gloss(
    image: FloatArray,
    layer: tuple[IntArray, FloatArray, FloatArray, FloatArray],
    coordinates: FloatArray,
    eye: FloatArray,
    reflection: FloatArray,
    visibility: FloatArray,
    light_source: tuple[FloatArray, FloatArray],
) -> None:
    """Blend `reflection` and the lights' GGX highlights over the image, by Schlick's Fresnel factor."""
    (pixels, normals, reflectance, roughness), (lights, light_colour) = layer, light_source
    for index, pixel in enumerate(pixels):
        nx, ny, nz = normals[index, 0], normals[index, 1], normals[index, 2]
        vx, vy = eye[0] - coordinates[pixel, 0], eye[1] - coordinates[pixel, 1]
        vz = eye[2] - coordinates[pixel, 2]
        scale = 1 / math.sqrt(vx * vx + vy * vy + vz * vz)
        vx, vy, vz = vx * scale, vy * scale, vz * scale
        view_cosine, highlight = nx * vx + ny * vy + nz * vz, 0.0
        # An interpolated normal can face away near a silhouette, where highlights would sparkle.
        edge_fade, view_cosine = min(max(view_cosine / MIN_HIGHLIGHT_COSINE, 0), 1), abs(view_cosine)
        for light in range(len(lights)):
            x, y, z, inverse_distance = _get_light_vector(lights, light, coordinates, pixel)
            light_cosine = nx * x + ny * y + nz * z
            if light_cosine <= 0:
                continue
            # The light's angular radius widens the lobe.
            alpha_2 = roughness[index] ** 4 + (lights[light, 5] * inverse_distance / 2) ** 2 + 1e-8
            half_length_2 = 2 + 2 * (x * vx + y * vy + z * vz) + 1e-9  # of the sum of both directions
            half_cosine_2 = min((view_cosine + light_cosine) ** 2 / half_length_2, 1)
            distribution = alpha_2 / (half_cosine_2 * (alpha_2 - 1) + 1) ** 2
            masking = light_cosine * math.sqrt(alpha_2 + (1 - alpha_2) * view_cosine**2)
            masking += view_cosine * math.sqrt(alpha_2 + (1 - alpha_2) * light_cosine**2)
            highlight += lights[light, 4] * inverse_distance**2 * light_cosine * distribution / (2 * masking)
        grazing_gain = min(reflectance[index] / MIN_FULL_FRESNEL_GLOSS, 1) - reflectance[index]
        fresnel = reflectance[index] + grazing_gain * (1 - view_cosine) ** 5
        highlight *= edge_fade * visibility[pixel]
        for channel in range(3):
            specular = reflection[index, channel] + highlight * light_colour[channel]
            image[pixel, channel] += fresnel * (specular - image[pixel, channel])
