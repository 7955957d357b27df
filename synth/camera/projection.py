"""Camera intrinsics and extrinsics: projection between world points, rays and image pixels.

Cycles and the z-buffer render an undistorted pinhole image, the *canvas*, with the lens's focal length and
wide enough for every ray that the lens accepts. The canvas is then warped into the output image.

A *ray* is the normalised image coordinate (x / z, y / z) in camera space. Pixels are (x, y) from the top
left corner of the image, so the centre of the first pixel is (0.5, 0.5).
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from blender_scenes.scene import FloatArray, IntArray, PinholeCamera
from synth.recipes.camera_schema import CameraSection
from synth.recipes.schema import ImageSection

SENSOR_WIDTH_MM = 36.0
MAX_RAY_RADIUS = math.tan(math.radians(75))  # the image is black beyond it, like the corners of a fisheye
MAX_PINHOLE_HFOV_DEG = 150
MAX_CANVAS_PIXELS = 40e6


@dataclass(frozen=True)
class Lens:
    """Intrinsics with a centred principal point, and radial (`k1`) or equidistant (`fisheye`) distortion."""

    width: int
    height: int
    focal_px: float
    k1: float = 0.0
    fisheye: bool = False
    # (height, width). True pixels are black in the image, and labels treat them as outside it.
    privacy_mask: NDArray[np.bool_] | None = field(default=None, compare=False)

    @classmethod
    def from_settings(
        cls, image: ImageSection, focal_mm: float, hfov_deg: float | None, distortion: float | str
    ) -> Self:
        """`distortion` is k1 or "fisheye". `hfov_deg`, measured after distortion, overrides `focal_mm`."""
        fisheye, k1 = (True, 0.0) if isinstance(distortion, str) else (False, distortion)
        if hfov_deg is None:
            focal_px = focal_mm / SENSOR_WIDTH_MM * image.width
        else:
            edge_radius = np.array(math.tan(math.radians(min(hfov_deg, 179.999) / 2)))
            focal_px = float(image.width / 2 / cls(1, 1, 1, k1, fisheye).distort_radius(edge_radius))
        return cls(image.width, image.height, focal_px, k1, fisheye)

    @property
    def is_distortion_free(self) -> bool:
        return not self.k1 and not self.fisheye

    @property
    def max_ray_radius(self) -> float:
        # Barrel distortion is not invertible where its derivative reaches 0, so stop well before that.
        return min(MAX_RAY_RADIUS, 0.85 / math.sqrt(-3 * self.k1)) if self.k1 < 0 else MAX_RAY_RADIUS

    def distort_radius(self, radius: FloatArray) -> FloatArray:
        """Return the distorted radius in focal lengths. It stays monotonic beyond `max_ray_radius`."""
        if self.fisheye:
            return np.arctan(radius)
        return radius * (1 + self.k1 * np.minimum(radius, self.max_ray_radius) ** 2)

    def rays_to_pixels(self, rays: FloatArray) -> FloatArray:
        """Project (..., 2) rays to (..., 2) image pixels."""
        radius = np.maximum(np.hypot(rays[..., :1], rays[..., 1:]), 1e-9)
        scale = self.distort_radius(radius) / radius * self.focal_px
        return rays * scale + (self.width / 2, self.height / 2)

    def pixels_to_rays(self, pixels: FloatArray) -> FloatArray:
        """Back-project (..., 2) image pixels to (..., 2) rays, which are NaN outside the image circle."""
        distorted = (pixels - (self.width / 2, self.height / 2)) / self.focal_px
        return distorted * self._compute_undistortion_scale(np.square(distorted).sum(-1, keepdims=True))

    def compute_magnification(self, rays: FloatArray) -> FloatArray:
        """Return the image area, in pixels, that one canvas pixel covers at each of the (..., 2) rays."""
        radius = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-6)
        distorted = self.distort_radius(radius)
        return distorted * (self.distort_radius(radius * 1.001) - distorted) / (0.001 * radius**2)

    def contains_rays(self, rays: FloatArray) -> np.ndarray:
        """Return whether each of the (..., 2) rays projects into the image, outside the privacy mask."""
        pixels = self.rays_to_pixels(rays)
        in_image = ((pixels >= 0) & (pixels < (self.width, self.height))).all(-1)
        if self.privacy_mask is not None:
            columns, rows = np.moveaxis(np.where(in_image[..., None], pixels, 0).astype(int), -1, 0)
            in_image &= ~self.privacy_mask[rows, columns]
        if self.is_distortion_free:
            return in_image
        return in_image & (np.square(rays).sum(-1) <= self.max_ray_radius**2)

    @cached_property
    def canvas_size(self) -> tuple[int, int]:
        """(width, height). Each has the image's parity, so the two pixel grids align at the centre."""
        half_size = np.array([self.width, self.height]) / 2
        scale = self._compute_undistortion_scale(np.square(half_size / self.focal_px).sum())
        if np.isnan(scale):
            scale = self.max_ray_radius / self.distort_radius(np.array(self.max_ray_radius))
        extent = np.minimum(half_size * scale, self.max_ray_radius * self.focal_px)
        margin = np.ceil(np.maximum(extent - half_size, 0) - 1e-9).astype(int)
        return self.width + 2 * int(margin[0]), self.height + 2 * int(margin[1])

    @cached_property
    def remap_coordinates(self) -> tuple[FloatArray, FloatArray]:
        """The (height, width) canvas x and y maps for `cv2.remap`; -1e4 outside the image circle."""
        x = ((np.arange(self.width) + 0.5 - self.width / 2) / self.focal_px)[None]
        y = ((np.arange(self.height) + 0.5 - self.height / 2) / self.focal_px)[:, None]
        half_height, half_width = (self.height + 1) // 2, (self.width + 1) // 2
        quadrant = self._compute_undistortion_scale(x[:, :half_width] ** 2 + y[:half_height] ** 2)
        scale = (quadrant * self.focal_px).astype(np.float32)
        # The other quadrants are mirror images.
        scale = np.hstack([scale, scale[:, self.width // 2 - 1 :: -1]])
        scale = np.vstack([scale, scale[self.height // 2 - 1 :: -1]])
        is_black = np.isnan(scale)
        map_x, map_y = (
            np.where(is_black, np.float32(-1e4), np.clip(axis.astype(np.float32) * scale + last / 2, 0, last))
            for axis, last in ((x, self.canvas_size[0] - 1), (y, self.canvas_size[1] - 1))
        )
        return map_x, map_y

    @cached_property
    def _nearest_canvas_indices(self) -> IntArray:
        columns, rows = (np.rint(axis).astype(np.int32) for axis in self.remap_coordinates)
        return np.maximum(rows * self.canvas_size[0] + columns, -1)

    def warp_nearest(self, canvas: np.ndarray, window: tuple[slice, slice] = np.s_[:, :]) -> np.ndarray:
        """Resample a 2D canvas layer into a (rows, columns) image window.

        The result is 0 outside the image circle and under the privacy mask.
        """
        if self.is_distortion_free:
            warped = canvas[window]
        else:
            indices = self._nearest_canvas_indices[window]
            warped = canvas.ravel().take(indices) * (indices >= 0)
        return warped if self.privacy_mask is None else warped * ~self.privacy_mask[window]

    def _compute_undistortion_scale(self, distorted_radius_squared: FloatArray) -> FloatArray:
        """Return undistorted radius / distorted radius, or NaN outside the image circle."""
        if self.is_distortion_free:
            return np.ones_like(distorted_radius_squared)
        radii = np.linspace(1e-9, self.max_ray_radius, 2048)
        distorted = self.distort_radius(radii)
        return np.interp(distorted_radius_squared, distorted**2, radii / distorted, right=np.nan)


@dataclass(frozen=True, eq=False)
class CameraView:
    """A lens with a pose in the world."""

    lens: Lens
    rotation: FloatArray  # (3, 3), world to camera
    position: FloatArray  # (3,), in metres
    dirt_seed: int | None = None  # None if the lens is clean
    timestamp_seed: int | None = None  # None if the image has no timestamp

    @property
    def canvas(self) -> PinholeCamera:
        return PinholeCamera(*self.lens.canvas_size, self.lens.focal_px, self.rotation, self.position)

    def world_to_camera(self, points: FloatArray) -> FloatArray:
        return (points - self.position) @ self.rotation.T

    def pixels_to_directions(self, pixels: FloatArray) -> FloatArray:
        """Return the (n, 3) world directions through (n, 2) pixels, scaled to a camera depth of 1."""
        rays = self.lens.pixels_to_rays(pixels)
        return np.column_stack([rays, np.ones(len(rays))]) @ self.rotation

    def get_calibration(self) -> dict[str, Any]:
        """Return the calibration in the convention of `cv2.projectPoints` or `cv2.fisheye.projectPoints`."""
        lens = self.lens
        focal_px = round(lens.focal_px, 6)
        return {
            "K": [[focal_px, 0, (lens.width - 1) / 2], [0, focal_px, (lens.height - 1) / 2], [0, 0, 1]],
            "R": self.rotation.round(8).tolist(),
            "t": (-self.rotation @ self.position).round(6).tolist(),
            "distortion": [0, 0, 0, 0] if lens.fisheye else [lens.k1, 0, 0, 0, 0],
            "model": "fisheye" if lens.fisheye else "pinhole",
        }


def compute_camera_rotation(heading_deg: float, tilt_deg: float, roll_deg: float = 0) -> FloatArray:
    """Return the (3, 3) world-to-camera rotation. Heading 0 is +x and 90 is +y; positive tilt looks down."""
    heading, tilt, roll = map(math.radians, (heading_deg, tilt_deg, roll_deg))
    horizontal = np.array([math.cos(heading), math.sin(heading), 0])
    right = np.array([horizontal[1], -horizontal[0], 0])
    forward = horizontal * math.cos(tilt) - (0, 0, math.sin(tilt))
    down = np.cross(forward, right)
    cos, sin = math.cos(roll), math.sin(roll)
    return np.array([right * cos + down * sin, down * cos - right * sin, forward])


def validate_lens(camera: CameraSection, image: ImageSection) -> None:
    """Raise ValueError if the widest lens that these settings allow cannot be rendered."""
    distortion = camera.distortion if camera.distortion == "fisheye" else camera.distortion[0]
    hfov_deg = camera.hfov_deg[1] if camera.hfov_deg else None
    if hfov_deg and hfov_deg > MAX_PINHOLE_HFOV_DEG and distortion != "fisheye":
        raise ValueError(f"A lens wider than {MAX_PINHOLE_HFOV_DEG} degrees needs camera.distortion: fisheye")
    lens = Lens.from_settings(image, camera.focal_mm[0], hfov_deg, distortion)
    if lens.k1 < 0 and np.isnan(lens.pixels_to_rays(np.zeros(2))).any():
        focal_mm = lens.focal_px / image.width * SENSOR_WIDTH_MM
        raise ValueError(
            f"A k1 of {lens.k1:g} has no inverse in the image corners at {focal_mm:.3g} mm. "
            "Set camera.distortion closer to 0, use a longer lens, or set camera.distortion: fisheye"
        )
    if math.prod(lens.canvas_size) > MAX_CANVAS_PIXELS:
        raise ValueError(
            f"This lens needs a render of {lens.canvas_size[0]} x {lens.canvas_size[1]}, above the limit of "
            f"{MAX_CANVAS_PIXELS / 1e6:.0f} megapixels. Use a smaller image or less distortion"
        )
