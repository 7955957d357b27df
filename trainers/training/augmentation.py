"""Training samples: square crops of one image or a mosaic of four, with random scale, flip and colour.

A sample depends only on the seed and its index, so a resumed run gets the same data as an uninterrupted one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress, count

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import LabelledImage
from synth.datasets.defects import parse_defects
from synth.datasets.pictures import fill_ignore_regions, read_picture
from trainers.inference.detections import box_iou, convert_to_xywh
from trainers.settings import MaskSettings, TrainSettings
from trainers.tasks import Points, Task
from trainers.tiling import PAD_GREY, STRIDE_PX, ImageArray, Tile, Tiling, scale_image
from trainers.training.positioned_masks import PositionedMask

CACHE_BYTES = 2**31
MIN_VISIBLE_FRACTION, MIN_BOX_SIDE_PX = 0.15, 2  # a cropped box below either limit is dropped
MOSAIC_END_PROGRESS = 0.9  # the end of a stage has no mosaics, so that it resembles inference
MAX_PASTED_OBJECTS, MAX_OCCLUSION = 6, 0.3  # the fraction of a box that one pasted box may occlude
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_ORDER_STREAM, _SAMPLE_STREAM, _SCALE_STREAM, _OBJECT_STREAM = range(4)  # appended to the seed


@dataclass(frozen=True)
class AugmentedSample:
    """One training image and its N objects. The fields are as in `TrainingBatch`, but masks are 0 to 255."""

    pixels: ImageArray  # (H, W, 3) RGB
    boxes: NDArray[np.float64]  # (N, 4) left, top, right, bottom in pixels
    classes: NDArray[np.int64]
    defects: NDArray[np.float32]
    masks: ImageArray | None = None
    defect_masks: ImageArray | None = None
    points: Points = field(default_factory=lambda: np.zeros((0, 0, 3)))


@dataclass(frozen=True)
class _LabelledPatch:
    """A resized image or a crop of one. Its masks are not yet rasterised."""

    pixels: ImageArray
    boxes: NDArray[np.float64]
    classes: NDArray[np.int64]
    defects: NDArray[np.float32]
    points: Points
    masks: Sequence[PositionedMask]  # one for each object, if the model predicts masks
    defect_masks: Sequence[tuple[int, PositionedMask]]  # each with the index of its defect type


class SampleAugmenter:
    """An infinite, indexable sequence of augmented samples of `images`. It is thread-safe."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        tiling: Tiling,
        settings: TrainSettings,
        seed: Sequence[int],
        defect_types: Sequence[str] = (),
        task: Task | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self._images, self._tiling, self._settings, self._seed = images, tiling, settings, seed
        self._class_indices = {name: index for index, name in enumerate(classes)}
        self._defect_types, self._task = defect_types, task or Task()
        self._sample_px = min(settings.crop_px or tiling.input_px, tiling.input_px)
        self._mask_stride = settings.mask_stride if isinstance(settings, MaskSettings) else 0
        self._fits_boxes = isinstance(settings, MaskSettings) and settings.FITS_BOXES_TO_MASKS
        bytes_per_image = (5 if self._mask_stride else 3) * tiling.picture_px**2
        self._get_image = lru_cache(cache_bytes // bytes_per_image)(self._load_image)
        self._get_epoch_order = lru_cache(4)(self._shuffle_indices)
        object_counts = [sum(not label.iscrowd for label in image.annotations) for image in images]
        self._image_index_by_object = np.repeat(np.arange(len(images)), object_counts)

    def sample_side_px(self, step: int) -> int:
        """Return the multiscale input size of training step `step`."""
        scale = np.random.default_rng([*self._seed, _SCALE_STREAM, step]).uniform(*self._settings.multiscale)
        return STRIDE_PX * max(2, round(scale * self._sample_px / STRIDE_PX))

    def generate_sample(self, index: int, progress: float, side_px: int | None = None) -> AugmentedSample:
        """Return sample `index`, of `side_px` (default: unscaled), at stage `progress` from 0 to 1."""
        rng = np.random.default_rng([*self._seed, _SAMPLE_STREAM, index])
        side = side_px or self._sample_px
        epoch, position = divmod(index, len(self._images))
        regions = [Tile(0, 0, side, side)]
        if rng.random() < self._settings.mosaic and progress < MOSAIC_END_PROGRESS:
            x, y = rng.integers(side // 4, 3 * side // 4, 2).tolist()
            regions = [Tile(0, 0, x, y), Tile(x, 0, side, y), Tile(0, y, x, side), Tile(x, y, side, side)]
        extra_indices = rng.integers(len(self._images), size=len(regions) - 1)
        image_indices = [self._get_epoch_order(epoch)[position], *extra_indices]
        object_rng = np.random.default_rng([*self._seed, _OBJECT_STREAM, index])
        if contains_object := object_rng.random() < self._settings.object_sampling:
            image_indices = object_rng.choice(self._image_index_by_object, len(regions)).tolist()
        canvas = np.full((side, side, 3), PAD_GREY, np.uint8)
        patches, windows = [], []
        for region, image_index in zip(regions, image_indices, strict=True):
            patch = self._crop_randomly(self._get_image(int(image_index)), region, side, rng, contains_object)
            height, width = patch.pixels.shape[:2]
            left = rng.integers(region.left, region.right - width + 1)
            top = rng.integers(region.top, region.bottom - height + 1)
            canvas[top : top + height, left : left + width] = patch.pixels
            boxes, points = patch.boxes + np.array([left, top] * 2), patch.points + np.array([left, top, 0])
            patches.append(replace(patch, boxes=boxes, points=points))
            windows.append(Tile(left, top, left + width, top + height))
        sample = AugmentedSample(
            canvas,
            np.concatenate([patch.boxes for patch in patches]),
            np.concatenate([patch.classes for patch in patches]),
            np.concatenate([patch.defects for patch in patches]),
            points=np.concatenate([patch.points for patch in patches]),
        )
        if self._mask_stride:
            return self._add_masks(sample, patches, windows)
        if rng.random() < self._settings.copy_paste:
            image = self._get_image(int(rng.integers(len(self._images))))
            return _paste_objects(sample, self._crop_randomly(image, Tile(0, 0, side, side), side, rng), rng)
        return sample

    def _add_masks(
        self, sample: AugmentedSample, patches: Sequence[_LabelledPatch], windows: Sequence[Tile]
    ) -> AugmentedSample:
        """Rasterise the masks. A cropped object gets the box of its remaining mask, or is dropped if none."""
        stride = self._mask_stride
        mask_shape = (len(sample.pixels) // stride,) * 2
        masks = np.zeros((len(sample.boxes), *mask_shape), np.uint8)
        defect_masks = np.zeros((len(self._defect_types), *mask_shape), np.uint8)
        visible_rows: list[int] = []
        rows = count()
        for patch, window in zip(patches, windows, strict=True):
            top_left, bottom_right = (window.left, window.top), (window.right, window.bottom)
            for patch_mask, row in zip(patch.masks, rows, strict=False):
                mask = patch_mask.apply_transform(1, top_left)
                if (box := mask.draw_into(masks[len(visible_rows)], stride, window)) is not None:
                    is_cropped = (mask.corners < top_left).any() or (mask.corners > bottom_right).any()
                    if is_cropped or self._fits_boxes:
                        sample.boxes[row] = box
                    visible_rows.append(row)
            for type_index, mask in patch.defect_masks:
                mask.apply_transform(1, top_left).draw_into(defect_masks[type_index], stride, window)
        labels = sample.boxes[visible_rows], sample.classes[visible_rows], sample.defects[visible_rows]
        return AugmentedSample(sample.pixels, *labels, masks[: len(visible_rows)], defect_masks)

    def _shuffle_indices(self, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng([*self._seed, _ORDER_STREAM, epoch]).permutation(len(self._images))

    def _load_image(self, index: int) -> _LabelledPatch:
        image, type_names = self._images[index], self._defect_types
        pixels = scale_image(fill_ignore_regions(read_picture(image.path), image.annotations), self._tiling)
        size = pixels.shape[1::-1]
        labels = [label for label in image.annotations if not label.iscrowd]
        boxes = np.array([label.bbox for label in labels], np.float64).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        scale = np.divide(size, (image.width, image.height))
        boxes, points = boxes * np.tile(scale, 2), self._task.get_points(labels) * (*scale, 1)
        classes = np.array([self._class_indices[label.category] for label in labels], np.int64)
        defect_flags = np.full((len(labels), len(type_names)), -1, np.float32)
        masks, defect_masks = [], []
        for row, label in enumerate(labels):
            if self._mask_stride and label.segmentation:
                masks.append(PositionedMask.from_rle(label.segmentation, size))
            if type_names and (defects := parse_defects(label)) is not None:
                defect_flags[row] = [any(defect.type == name for defect in defects) for name in type_names]
                defect_masks += [
                    (type_names.index(defect.type), PositionedMask.from_rle(defect.segmentation, size))
                    for defect in defects
                    if defect.segmentation and defect.type in type_names
                ]
        return _LabelledPatch(pixels, boxes, classes, defect_flags, points, masks, defect_masks)

    def _crop_randomly(
        self,
        image: _LabelledPatch,
        region: Tile,
        side_px: int,
        rng: np.random.Generator,
        contains_object: bool = False,
    ) -> _LabelledPatch:
        """Zoom `image`, crop it to fit in `region` of a `side_px` sample, jitter its colour and flip it.

        With `contains_object`, the crop contains a random object's box, or lies inside it if it is larger.
        """
        zoom = side_px / self._sample_px * math.exp(rng.uniform(*np.log(self._settings.zoom)))
        image_size = np.array(image.pixels.shape[1::-1])
        region_size = np.array([region.right - region.left, region.bottom - region.top])
        crop_size = np.clip((region_size / zoom).astype(int), 1, image_size)
        output_size = np.clip((crop_size * zoom).round().astype(int), 1, region_size)
        if contains_object:
            start, stop = rng.choice(image.boxes).reshape(2, 2)
            origin = (start + rng.random(2) * (stop - crop_size - start)).round().astype(int)
        else:  # sampled beyond both limits and clipped, or crops would rarely include the image edges
            origin = rng.integers(-crop_size // 4, image_size - 3 * crop_size // 4 + 1)
        left, top = origin = np.clip(origin, 0, image_size - crop_size)
        crop = image.pixels[top : top + crop_size[1], left : left + crop_size[0]]
        pixels = _jitter_colour(cv2.resize(crop, output_size.tolist()), self._settings.colour, rng)

        scale = output_size / crop_size
        shift = -origin * scale
        full_boxes = ((image.boxes.reshape(-1, 2, 2) - origin) * scale).reshape(-1, 4)
        boxes = full_boxes.clip(0, np.tile(output_size, 2))
        sizes, full_areas = boxes[:, 2:] - boxes[:, :2], (full_boxes[:, 2:] - full_boxes[:, :2]).prod(1)
        is_visible = (sizes.prod(1) >= MIN_VISIBLE_FRACTION * full_areas) & (sizes.min(1) >= MIN_BOX_SIDE_PX)
        points = image.points[is_visible] * (*scale, 1) + (*shift, 0)
        is_cropped = (np.abs(boxes - full_boxes) > 0.5).any(1)
        points = self._task.crop_points(points, output_size, is_cropped[is_visible])
        if rng.random() < 0.5 and self._task.allows_flips:
            points = points[:, self._task.get_flip_order()] * (-1, 1, 1) + (output_size[0], 0, 0)
            pixels, boxes[:, [0, 2]] = np.asarray(cv2.flip(pixels, 1)), output_size[0] - boxes[:, [2, 0]]
            scale[0], shift[0] = -scale[0], output_size[0] - shift[0]
        labels = boxes[is_visible], image.classes[is_visible], image.defects[is_visible]
        masks = [mask.apply_transform(scale, shift) for mask in compress(image.masks, is_visible)]
        defect_masks = [(index, mask.apply_transform(scale, shift)) for index, mask in image.defect_masks]
        return _LabelledPatch(pixels, *labels, points, masks, defect_masks)


def _paste_objects(
    sample: AugmentedSample, source: _LabelledPatch, rng: np.random.Generator
) -> AugmentedSample:
    """Copy the boxes of uncropped objects from `source` to random positions, within MAX_OCCLUSION."""
    pixels, boxes, points, pasted_rows = sample.pixels.copy(), sample.boxes, sample.points, []
    for row in rng.permutation(len(source.boxes))[:MAX_PASTED_OBJECTS]:
        start, stop = source.boxes[row].round().astype(int).reshape(2, 2)
        if start.min() == 0 or (stop >= source.pixels.shape[1::-1]).any():
            continue
        position = rng.integers(0, len(pixels) - (stop - start) + 1)
        left, top, right, bottom = box = np.concatenate([position, position + stop - start])
        if (box_iou(convert_to_xywh(boxes), convert_to_xywh(box[None]), crowd=[1]) <= MAX_OCCLUSION).all():
            pixels[top:bottom, left:right] = source.pixels[start[1] : stop[1], start[0] : stop[0]]
            boxes = np.vstack([boxes, box])
            points = np.concatenate([points, source.points[[row]] + (*(position - start), 0)])
            pasted_rows.append(row)
    classes = np.concatenate([sample.classes, source.classes[pasted_rows]])
    defects = np.concatenate([sample.defects, source.defects[pasted_rows]])
    return AugmentedSample(pixels, boxes, classes, defects, points=points)


def _jitter_colour(pixels: cv2.typing.MatLike, strength: float, rng: np.random.Generator) -> ImageArray:
    exposure, contrast, saturation, *tint = strength * rng.uniform(-1, 1, 6)
    if rng.random() < 0.05 * strength:  # greyscale, like a camera in night mode
        saturation = -2
    channel_mixing = LUMA_WEIGHTS + max(0, 1 + 0.6 * saturation) * (np.eye(3) - LUMA_WEIGHTS)
    gains = np.exp(0.35 * exposure + 0.25 * contrast + 0.08 * np.array(tint))
    offset = np.full(3, PAD_GREY * (1 - math.exp(0.25 * contrast)))
    pixels = cv2.transform(pixels, np.column_stack([gains[:, None] * channel_mixing, offset]))
    if rng.random() < 0.15 * strength:
        pixels = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.4, 1.4))
    return np.asarray(pixels)
