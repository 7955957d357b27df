"""Computes every annotation of a scene from one z-buffer pass: masks, boxes, keypoints and defects.

Boxes are (left, top, width, height) in image pixels, after lens distortion.
"""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import cv2
import numpy as np

from blender_scenes.scene import NEAR_CLIP_M, FloatArray, Instance, PinholeCamera, Vector3
from synth.camera.projection import CameraView, Lens
from synth.datasets.annotations import Annotation, Box, Rle
from synth.datasets.masks import encode_patch
from synth.labels.rasteriser import RayBounds, ZBuffer, rasterise_instances

type ImageWindow = tuple[slice, slice]  # rows, columns
type Keypoint = tuple[float, float, int]

# Truncation is measured up to this many image sizes past each edge: at the camera plane, area is unbounded.
TRUNCATION_MARGIN_IMAGES = 2
MAX_TRUNCATION_BUFFER_PX = 256
MIN_DEFECT_PIXELS = 20
KEYPOINT_DEPTH_TOLERANCE_M = 0.02
KEYPOINT_OCCLUDED, KEYPOINT_VISIBLE = 1, 2  # COCO visibility flags; 0 is outside the image
# Corner indices are binary numbers: rear before front, then right before left, then bottom before top.
_CUBOID_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


@dataclass(frozen=True, eq=False)
class CroppedMask:
    """A boolean mask, stored as one window of the image."""

    window: ImageWindow
    pixels: np.ndarray

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def box(self) -> Box:
        left, top, width, height = cv2.boundingRect(self.pixels.view(np.uint8))
        return left + self.window[1].start, top + self.window[0].start, width, height

    def encode_rle(self, lens: Lens) -> Rle:
        return encode_patch(self.pixels, self.window[1].start, self.window[0].start, lens.width, lens.height)


@dataclass(frozen=True)
class DefectParts:
    """A defect's two per-triangle part ids. Its mask covers both; only the primary decides visibility."""

    type: str
    primary_part: int  # the evidence: a wound, residual feathers, or the bruise at a fracture
    secondary_part: int  # what accompanies it: a fading edge, a skin flap or a dangling limb
    min_visible_area_m2: float


@dataclass(frozen=True, eq=False)
class DefectObservation:
    """A defect's mask in the image, possibly empty, and whether it is large enough to be labelled."""

    type: str
    mask: CroppedMask
    is_visible: bool

    def to_attribute(self, lens: Lens) -> dict[str, Any]:
        mask, rle = self.mask, self.mask.encode_rle(lens)
        return {"type": self.type, "area": mask.area, "bbox": list(mask.box), "segmentation": rle}


@dataclass(frozen=True, eq=False)
class AnimalInstance:
    """An animal to annotate. `instance.index` must be positive and unique in the scene."""

    instance: Instance
    category: str
    keypoints: FloatArray = field(default_factory=lambda: np.zeros((0, 4)))  # mesh x, y, z; depth under skin
    attributes: dict[str, Any] = field(default_factory=dict)
    defects: tuple[DefectParts, ...] = ()
    defect_category: str | None = None  # its class if a defect is visible; None if the species has no defects
    track_id: int | None = None
    trunk_parts: tuple[int, ...] = ()  # the values of `Mesh.parts` that form the trunk; empty means all
    velocity_m_s: Vector3 = (0.0, 0.0, 0.0)  # in world space, for motion blur


@dataclass(frozen=True, eq=False)
class SceneLabels:
    annotations: tuple[Annotation, ...]  # every animal that projects into the image, even if fully occluded
    zbuffer: ZBuffer  # of the undistorted canvas
    defect_observations: dict[int, tuple[DefectObservation, ...]]  # by instance index


def rasterise_props(props: Sequence[Instance], view: CameraView) -> ZBuffer:
    return rasterise_instances(props, view.canvas)


def annotate_animals(
    animals: Sequence[AnimalInstance], props: Sequence[Instance] | ZBuffer, view: CameraView
) -> SceneLabels:
    """Annotate `animals`. If the camera and props are static, `props` may be a reused `rasterise_props`."""
    lens, zbuffer = view.lens, deepcopy(props) if isinstance(props, ZBuffer) else rasterise_props(props, view)
    animals_in_view = []
    for animal in animals:
        bounds = zbuffer.draw_instance(animal.instance)
        window, may_be_truncated = compute_image_window(bounds, lens)
        amodal = CroppedMask(window, lens.warp_nearest(zbuffer.amodal_index, window) == animal.instance.index)
        if amodal.area:
            truncated_area = compute_truncated_area(animal.instance, bounds, view) if may_be_truncated else 0
            animals_in_view.append((animal, amodal, truncated_area / (truncated_area + amodal.area)))
    annotations, observations_by_index = [], {}
    all_keypoints = project_keypoints([animal for animal, _, _ in animals_in_view], view, zbuffer)
    for (animal, amodal, truncation), keypoints in zip(animals_in_view, all_keypoints, strict=True):
        index, window = animal.instance.index, amodal.window
        visible = CroppedMask(window, lens.warp_nearest(zbuffer.instance_index, window) == index)
        if animal.defect_category:
            observations = tuple(observe_defects(animal, visible, lens, zbuffer))
            observations_by_index[index] = observations
            attributes = animal.attributes | build_defect_attributes(observations, lens)
            category = animal.defect_category if attributes["defects"] else animal.category
            animal = replace(animal, category=category, attributes=attributes)
        trunk = _select_trunk(animal, visible, lens, zbuffer)
        annotation = _build_annotation(animal, visible, amodal, truncation, view)
        annotations.append(replace(annotation, keypoints=keypoints, trunk_bbox=trunk.box))
    return SceneLabels(tuple(annotations), zbuffer, observations_by_index)


def _select_trunk(animal: AnimalInstance, visible: CroppedMask, lens: Lens, zbuffer: ZBuffer) -> CroppedMask:
    """Return the pixels of the `visible` mask that show one of `animal.trunk_parts`."""
    parts = animal.instance.mesh.parts
    if parts is None or not animal.trunk_parts:
        return visible
    # Pixels of other instances can exceed this mesh's triangle count, so their indices are clipped.
    part_ids = parts.take(lens.warp_nearest(zbuffer.triangle_index, visible.window), mode="clip")
    is_trunk = np.logical_or.reduce([part_ids == part for part in animal.trunk_parts])
    return CroppedMask(visible.window, visible.pixels & is_trunk)


def _build_annotation(
    animal: AnimalInstance, visible: CroppedMask, amodal: CroppedMask, truncation: float, view: CameraView
) -> Annotation:
    area, amodal_area, amodal_rle = visible.area, amodal.area, amodal.encode_rle(view.lens)
    corners = transform_to_world(animal.instance.mesh.bounding_box_corners, animal.instance)
    corners = corners.round(4) + 0.0  # adding 0.0 normalises -0.0
    return Annotation(
        category=animal.category,
        bbox=visible.box,
        area=area,
        segmentation=amodal_rle if area == amodal_area else visible.encode_rle(view.lens),
        visibility=round(area / amodal_area, 4),
        truncation=round(truncation, 4),
        amodal_bbox=amodal.box,
        amodal_segmentation=amodal_rle,
        cuboid=tuple((x, y, z) for x, y, z in corners.tolist()),
        cuboid_bbox=project_cuboid_box(corners, view),
        attributes=animal.attributes,
        track_id=animal.track_id,
    )


def compute_image_window(bounds: RayBounds, lens: Lens) -> tuple[ImageWindow, bool]:
    """Return the window that rays within `bounds` project into, and whether some may be outside or masked."""
    left, top, right, bottom = (min(max(edge, -1e3), 1e3) for edge in bounds)
    # A distorted edge has its extrema at its ends, or where it crosses an axis.
    xs, ys = (left, min(max(0, left), right), right), (top, min(max(0, top), bottom), bottom)
    rays = np.array([(x, y) for x in xs for y in ys])
    pixels = lens.rays_to_pixels(rays).clip(0, (lens.width, lens.height))
    (min_x, min_y), (max_x, max_y) = (pixels.min(0) - 2).tolist(), (pixels.max(0) + 2).tolist()
    window = np.s_[max(0, int(min_y)) : math.ceil(max_y), max(0, int(min_x)) : math.ceil(max_x)]
    is_masked = lens.privacy_mask is not None and bool(lens.privacy_mask[window].any())
    return window, is_masked or not lens.contains_rays(rays).all()


def compute_truncated_area(instance: Instance, bounds: RayBounds, view: CameraView) -> float:
    """Return the area, in pixels, of the instance's silhouette outside the image or in a privacy mask."""
    lens = view.lens
    limit_px = np.array(lens.canvas_size) * (TRUNCATION_MARGIN_IMAGES + 0.5)
    min_px, max_px = (np.reshape(bounds, (2, 2)) * lens.focal_px).clip(-limit_px, limit_px)
    # Cells are aligned blocks of whole pixels, so that small animals are measured exactly.
    cell_px = max(1, math.ceil((max_px - min_px).max() / MAX_TRUNCATION_BUFFER_PX))
    image_origin = -np.array([lens.width, lens.height]) / 2
    min_px = image_origin + np.floor((min_px - image_origin) / cell_px) * cell_px
    width, height = np.ceil((max_px - min_px) / cell_px).astype(int).tolist()
    shift_px = tuple(-min_px / cell_px - (width / 2, height / 2))
    camera = PinholeCamera(width, height, lens.focal_px / cell_px, view.rotation, view.position, shift_px)
    zbuffer = rasterise_instances([instance], camera)
    rays = ((np.argwhere(zbuffer.amodal_index)[:, ::-1] + 0.5) * cell_px + min_px) / lens.focal_px
    return float(lens.compute_magnification(rays[~lens.contains_rays(rays)]).sum()) * cell_px**2


def transform_to_world(points: FloatArray, instance: Instance) -> FloatArray:
    """Transform (..., 3) points from the instance's mesh space to world space."""
    return points @ instance.transform[:3, :3].T + instance.transform[:3, 3]


def project_cuboid_box(corners: FloatArray, view: CameraView) -> Box:
    """Return the 2D box of a cuboid's (8, 3) world corners, clipped to the near plane and the image."""
    points = view.world_to_camera(corners)
    in_front = points[:, 2] >= NEAR_CLIP_M
    if not in_front.all():
        start, end = points[_CUBOID_EDGES[in_front[_CUBOID_EDGES].sum(1) == 1].T]
        intersections = start + (end - start) * (NEAR_CLIP_M - start[:, 2:]) / (end[:, 2:] - start[:, 2:])
        points = np.concatenate([points[in_front], intersections])
    pixels = view.lens.rays_to_pixels(points[:, :2] / points[:, 2:])
    pixels = pixels.clip(0, (view.lens.width, view.lens.height)).round(2)
    (left, top), (width, height) = pixels.min(0).tolist(), np.ptp(pixels, axis=0).round(2).tolist()
    return left, top, width, height


def project_keypoints(
    animals: Sequence[AnimalInstance], view: CameraView, zbuffer: ZBuffer
) -> list[tuple[Keypoint, ...]]:
    """Return each animal's COCO (x, y, visibility) triples, which are (0, 0, 0) outside the image.

    A keypoint is visible if its pixel belongs to its own animal, on a surface not far in front of it.
    """
    if not animals:
        return []
    lens, counts = view.lens, [len(animal.keypoints) for animal in animals]
    world_points = [transform_to_world(animal.keypoints[:, :3], animal.instance) for animal in animals]
    points = view.world_to_camera(np.concatenate(world_points))
    depth_m = np.maximum(points[:, 2], NEAR_CLIP_M)
    rays = points[:, :2] / depth_m[:, None]
    in_image = (points[:, 2] >= NEAR_CLIP_M) & lens.contains_rays(rays)
    canvas_size = np.array(lens.canvas_size)
    columns, rows = (rays * lens.focal_px + canvas_size / 2).clip(0, canvas_size - 1).astype(int).T
    # Allow for a ray that enters the skin obliquely, and for a depth error of one pixel's width.
    scales = np.linalg.norm([animal.instance.transform[:3, 0] for animal in animals], axis=1)
    under_skin_m = np.concatenate([animal.keypoints[:, 3] for animal in animals]) * scales.repeat(counts)
    indices = np.repeat([animal.instance.index for animal in animals], counts)
    tolerance_m = 2 * under_skin_m + KEYPOINT_DEPTH_TOLERANCE_M + depth_m / lens.focal_px
    is_occluded = zbuffer.inverse_depth[rows, columns] * (depth_m - tolerance_m) > 1
    is_visible = (zbuffer.instance_index[rows, columns] == indices) & ~is_occluded
    flags = np.where(is_visible, KEYPOINT_VISIBLE, KEYPOINT_OCCLUDED) * in_image
    x, y = (lens.rays_to_pixels(rays).round(2) * in_image[:, None] + 0.0).T
    triples = zip(x.tolist(), y.tolist(), flags.tolist(), strict=True)
    return [tuple(islice(triples, count)) for count in counts]


def observe_defects(
    animal: AnimalInstance, visible: CroppedMask, lens: Lens, zbuffer: ZBuffer
) -> Iterator[DefectObservation]:
    """Yield an observation for each of `animal.defects`, from the pixels of the animal's `visible` mask."""
    instance = animal.instance
    assert instance.mesh.parts is not None
    part_ids = instance.mesh.parts[lens.warp_nearest(zbuffer.triangle_index, visible.window)[visible.pixels]]
    inverse_depth = lens.warp_nearest(zbuffer.inverse_depth, visible.window)[visible.pixels]
    pixel_areas_m2 = (inverse_depth * lens.focal_px * np.linalg.norm(instance.transform[:3, 0])) ** -2
    for defect in animal.defects:
        is_primary, pixels = part_ids == defect.primary_part, visible.pixels.copy()
        pixels[visible.pixels] = is_primary | (part_ids == defect.secondary_part)
        pixel_count, area_m2 = np.count_nonzero(is_primary), pixel_areas_m2[is_primary].sum()
        is_visible = pixel_count >= MIN_DEFECT_PIXELS and area_m2 >= defect.min_visible_area_m2
        yield DefectObservation(defect.type, CroppedMask(visible.window, pixels), bool(is_visible))


def build_defect_attributes(observations: tuple[DefectObservation, ...], lens: Lens) -> dict[str, Any]:
    """Return `defects`, and `faint_defects` if any has pixels but is below the visibility threshold."""
    visible = [defect.to_attribute(lens) for defect in observations if defect.is_visible]
    faint = [defect.type for defect in observations if not defect.is_visible and defect.mask.area]
    return {"defects": visible, "faint_defects": faint} if faint else {"defects": visible}
