"""Composites a render over a backdrop photo, which receives shadows but no simulated lens effects."""

import hashlib
from collections.abc import Callable

import cv2
import numpy as np

from blender_scenes.scene import NEAR_CLIP_M, FloatArray, Instance, IntArray, Material, Mesh
from synth.camera.sensor import LUMA_WEIGHTS, invert_tone_curve
from synth.environments.backdrop import CalibratedBackdrop
from synth.environments.textures import srgb_to_linear
from synth.numerics import SQUARE_CORNERS

SHADOW_CATCHER_EXTENT_M = 1000.0
HOLDOUT_DISTANCE_M = 3 * NEAR_CLIP_M
WHITE_POINT_PERCENTILE = 98  # of the photo's luminance: approximately that of a white animal
ILLUMINANT_LUMINANCE_RANGE = (0.1, 1.0)
COLOUR_CAST_EXPONENT = 0.4  # how much of the photo's mean colour is attributed to the illuminant
MAX_MONOCHROME_CHROMA = 2.0  # out of 255
GROUND_SRGB_RANGE = (70, 200)
UNSHADOWED_THRESHOLD = 0.96  # below 1, because the denoiser leaves unshadowed ground slightly uneven
_QUAD_TRIANGLES = np.array([(0, 1, 2), (0, 2, 3)], np.int32)


class BackdropCompositor:
    """The scene must start with `proxy_instances`: the photo replaces their pixels and those of the sky."""

    def __init__(self, backdrop: CalibratedBackdrop) -> None:
        self._photo = invert_tone_curve(backdrop.image)
        white_point = 1.4 * np.percentile(self._photo @ LUMA_WEIGHTS, WHITE_POINT_PERCENTILE)
        colour_cast = (self._photo.mean((0, 1)) + 1e-3) ** COLOUR_CAST_EXPONENT
        luminance = np.clip(white_point, *ILLUMINANT_LUMINANCE_RANGE)
        illuminant = luminance * colour_cast / (colour_cast @ LUMA_WEIGHTS)
        is_monochrome = np.ptp(backdrop.image, axis=-1).mean() < MAX_MONOCHROME_CHROMA
        colour_matrix = np.outer(LUMA_WEIGHTS, illuminant) if is_monochrome else np.diag(illuminant)
        self._colour_matrix = colour_matrix.astype(np.float32)
        # The ground takes the floor's colour, for the bounce light on the animals' undersides.
        albedo = self._photo[backdrop.floor_mask].mean(0) / illuminant
        ground_srgb = (255 * albedo ** (1 / 2.2)).clip(*GROUND_SRGB_RANGE).astype(np.uint8)
        self._lit_luminance = np.float32(UNSHADOWED_THRESHOLD * srgb_to_linear(ground_srgb) @ LUMA_WEIGHTS)

        ground_material = Material(f"backdrop ground {ground_srgb.tolist()}", np.tile(ground_srgb, (4, 4, 1)))
        ground_corners = np.pad(SQUARE_CORNERS * SHADOW_CATCHER_EXTENT_M, [(0, 0), (0, 1)])
        shadow_catcher = Instance(_create_quad(ground_corners, ground_material), np.eye(4))
        holdouts = [_create_foreground_holdout(backdrop)] if backdrop.foreground_mask.any() else []
        self.proxy_instances = (shadow_catcher, *holdouts)

    def extract_foreground(self, render: FloatArray, draw_index: IntArray) -> FloatArray:
        """Return (height, width, 4) premultiplied RGBA: the rendered objects, and their shadows as black."""
        is_object = draw_index >= len(self.proxy_instances)
        shadow = 1 - np.minimum(render @ LUMA_WEIGHTS / self._lit_luminance, 1)
        alpha = np.where(is_object, 1, shadow * (draw_index == 0))
        return np.dstack([render @ self._colour_matrix * is_object[..., None], alpha])

    def composite(self, foreground: FloatArray, apply_lens: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Return the linear image. `apply_lens` maps a three-channel canvas layer to the image."""
        alpha = apply_lens(np.repeat(foreground[..., 3:], 3, -1))
        return apply_lens(np.ascontiguousarray(foreground[..., :3])) + (1 - alpha) * self._photo


def _create_foreground_holdout(backdrop: CalibratedBackdrop) -> Instance:
    """Return the foreground mask as a cutout close to the camera, so that it occludes renders and labels."""
    view, lens = backdrop.view, backdrop.view.lens
    size = np.array(lens.canvas_size)
    rays = (np.indices(lens.canvas_size[::-1]).transpose(1, 2, 0)[..., ::-1] + 0.5 - size / 2) / lens.focal_px
    pixel_map = (lens.rays_to_pixels(rays) - 0.5).astype(np.float32)
    mask = backdrop.foreground_mask.astype(np.uint8)
    cutout = cv2.remap(mask, pixel_map, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
    corners = np.column_stack([SQUARE_CORNERS * size / 2 / lens.focal_px, np.ones(4)]) * HOLDOUT_DISTANCE_M
    key = "backdrop screen " + hashlib.sha256(cutout.tobytes() + corners.tobytes()).hexdigest()[:16]
    transform = np.eye(4)
    transform[:3] = np.column_stack([view.rotation.T, view.position])
    material = Material(key, np.zeros((4, 4, 3), np.uint8), cutout=cutout > 0)
    return Instance(_create_quad(corners, material), transform, casts_shadow=False)


def _create_quad(corners: FloatArray, material: Material) -> Mesh:
    uvs = (SQUARE_CORNERS[_QUAD_TRIANGLES] + 1) / 2
    return Mesh(material.key, corners.astype(np.float32), _QUAD_TRIANGLES, uvs, material, smooth=False)
