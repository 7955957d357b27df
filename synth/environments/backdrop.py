"""Loads and validates a backdrop: a photo of the empty pen, with its camera, floor and foreground mask."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from blender_scenes.scene import FloatArray, ImageArray
from synth.camera.projection import CameraView, Lens, compute_camera_rotation
from synth.datasets.pictures import apply_orientation, get_exif_orientation, open_image, read_picture
from synth.recipes.field_types import UserFile
from synth.recipes.overrides import SHAPE_TOLERANCE
from synth.recipes.schema import Recipe

BORDER_TOLERANCE = 0.01  # of the photo's size: a floor corner this close to the border lies on it
FLOOR_EXTENSION = 0.15  # of the photo's size: the floor continues past the border, so animals get truncated
MAX_FLOOR_DISTANCE_M = 300.0
MAX_MIDTONE_FRACTION = 0.1  # of a mask's pixels
CAMERA_HEADING_DEG = 90.0


class BackdropError(Exception):
    """`args` holds the invalid key of the `backdrop` section, and the message that follows that key."""


@dataclass(frozen=True, eq=False)
class CalibratedBackdrop:
    """The camera is above the origin and looks along +y. The image and masks have the output resolution."""

    view: CameraView
    image: ImageArray
    floor_outline: FloatArray  # (n, 2) polygon on the ground, in metres
    floor_mask: NDArray[np.bool_]  # inside the outline and not foreground
    foreground_mask: NDArray[np.bool_]  # objects that occlude the animals


def load_backdrop(recipe: Recipe) -> CalibratedBackdrop:
    """Load `recipe.backdrop`, which must have a photo. Raises BackdropError if a setting is invalid."""
    backdrop, size, view = recipe.backdrop, (recipe.image.width, recipe.image.height), _create_view(recipe)
    assert backdrop.photo
    photo = read_picture(backdrop.photo.get_verified_path())
    photo_size = np.array(photo.shape[1::-1])
    corners = _normalise_floor_polygon(np.array(backdrop.floor), photo_size)
    foreground = np.zeros(size[::-1], bool)
    if backdrop.foreground:  # a mask of the objects that occlude the animals
        mask = _read_mask(backdrop.foreground, photo_size)
        foreground = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5
    polygon_px = np.rint(corners * size - 0.5).astype(np.int32)
    floor = (cv2.fillPoly(np.zeros(size[::-1], np.uint8), [polygon_px], (1,)) > 0) & ~foreground
    if not floor.any():
        raise BackdropError("foreground", "covers the whole floor. White is foreground: invert the mask")
    image = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    outline = _project_floor_polygon(corners, view, photo_size)
    return CalibratedBackdrop(view, image, outline, floor, foreground)


def _create_view(recipe: Recipe) -> CameraView:
    camera = recipe.camera
    distortion = camera.distortion if camera.distortion == "fisheye" else camera.distortion[0]
    hfov_deg = camera.hfov_deg[0] if camera.hfov_deg else None
    lens = Lens.from_settings(recipe.image, camera.focal_mm[0], hfov_deg, distortion)
    rotation = compute_camera_rotation(CAMERA_HEADING_DEG, camera.mount.tilt_deg[0], camera.roll_deg[0])
    return CameraView(lens, rotation, np.array([0, 0, camera.mount.height_m[0]]))


def _normalise_floor_polygon(corners_px: FloatArray, photo_size: FloatArray) -> FloatArray:
    """Validate (n, 2) corners in photo pixels, and return them as fractions of the photo's size."""
    if len(corners_px) < 3 or cv2.contourArea(cv2.convexHull(corners_px.astype(np.float32))) == 0:
        example = "[[0, 300], [1280, 300], ...]"
        raise BackdropError("floor", f"needs three corners or more that are not collinear, as in {example}")
    corners, (width, height) = corners_px / photo_size, photo_size
    if corners_px.max() <= 1 or np.abs(corners - 0.5).max() > 0.5 + BORDER_TOLERANCE:
        raise BackdropError("floor", f"must be [x, y] in pixels of the photo, which is {width} x {height}")
    edges, offsets = (np.roll(corners, -1, axis=0) - corners)[:, None], corners - corners[:, None]
    # The sign of each 2D cross product tells which side of each edge each corner is on.
    cross_products = edges[..., 0] * offsets[..., 1] - edges[..., 1] * offsets[..., 0]
    straddles = cross_products * np.roll(cross_products, -1, axis=1) < -1e-12
    if (straddles & straddles.T).any():
        raise BackdropError("floor", "intersects itself. List the corners in order around the floor")
    return corners


def _project_floor_polygon(corners: FloatArray, view: CameraView, photo_size: FloatArray) -> FloatArray:
    def intersect_ground(image_points: FloatArray) -> FloatArray:
        directions = view.pixels_to_directions(image_points * (view.lens.width, view.lens.height))
        depths = view.position[2] / np.where(directions[:, 2] < 0, -directions[:, 2], np.nan)
        points = directions[:, :2] * depths[:, None]
        return np.where(np.linalg.norm(points, axis=1, keepdims=True) < MAX_FLOOR_DISTANCE_M, points, np.nan)

    # Subdivide the edges: a straight line in a distorted photo is a curve on the ground.
    steps = np.linspace(0, 1, 8, endpoint=False)[:, None]
    outline = (corners[:, None] + steps * (np.roll(corners, -1, axis=0) - corners)[:, None]).reshape(-1, 2)
    points = intersect_ground(outline)
    if np.isnan(points).any():
        x, y = np.rint(outline[np.isnan(points[:, 0])][0] * photo_size).astype(int)
        raise BackdropError(
            "floor",
            f"reaches [{x}, {y}], which is at or above this camera's horizon, or outside its image circle. "
            "Check camera.mount.tilt_deg and the field of view, or make the floor polygon smaller",
        )
    on_border = np.abs(outline - 0.5) > 0.5 - BORDER_TOLERANCE
    extended = intersect_ground(outline + FLOOR_EXTENSION * np.sign(outline - 0.5) * on_border)
    return np.where(np.isnan(extended), points, extended)


def _read_mask(file: UserFile, photo_size: FloatArray) -> NDArray[np.bool_]:
    """Read a mask stored as white on black, as labels 0 and 1, or in the alpha channel."""
    with open_image(file.get_verified_path()) as image:
        alpha = np.asarray(apply_orientation(image, get_exif_orientation(image)).convert("RGBA"))[..., 3]
    values = alpha if alpha.min() < 128 else read_picture(file.path).max(-1)
    (height, width), (photo_width, photo_height) = values.shape, photo_size
    if abs(width * photo_height / (height * photo_width) - 1) > SHAPE_TOLERANCE:
        message = f"is {width} x {height}, but needs the photo's aspect ratio, {photo_width} x {photo_height}"
        raise BackdropError("foreground", message)
    values = values / max(int(values.max()), 1)
    if np.mean(np.abs(values - 0.5) < 0.3) > MAX_MIDTONE_FRACTION:
        raise BackdropError("foreground", "is not a binary mask. Make the foreground white, the rest black")
    return values > 0.5
