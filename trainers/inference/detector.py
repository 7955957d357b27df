"""Detection on images of any size, using the input size and tiling that the run stored."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from synth.errors import InputError
from synth.filesystem import expand_user_path
from trainers.inference.backends import Float32Array, InferenceBackend, open_backend
from trainers.inference.detections import Detections, FloatArray, box_iou, iter_coarse_masks
from trainers.inference.public_classes import ANY_ANIMAL, ModelClassesOption, parse_model_classes
from trainers.inference.public_models import (
    DEFAULT_PUBLIC_MODEL,
    PUBLIC_MODEL_NAME,
    is_public_model,
    open_public_backend,
)
from trainers.rotated_boxes import compute_bounds, compute_corners, rotated_iou, suppress_by_prob_iou
from trainers.runs import RunMetadata
from trainers.tiling import (
    ImageArray,
    Tile,
    Tiling,
    compute_centring_offset,
    compute_tiles,
    scale_image,
    to_network_input,
)

log = logging.getLogger(__name__)

CROSS_TILE_NMS_IOU = 0.5
SEAM_MARGIN = 1 / 16  # fraction of the overlap by which a truncated object's box can miss the tile edge
SATURATED_QUERY_FRACTION = 0.5  # well below 1, because duplicates also occupy queries
MIN_SATURATION_SCORE = 0.1  # the queries that found no object score less
DUPLICATE_COVERAGE, DUPLICATE_IOU = 0.5, 0.15
MAX_SPLIT_DEPTH = 8
SPLIT_OVERLAP = 1.25  # relative to the size of the larger objects


@dataclass(frozen=True)
class Detector:
    backend: InferenceBackend

    @property
    def card(self) -> RunMetadata:
        """The run's metadata, including its class names."""
        return self.backend.run_metadata

    def detect(self, rgb: ImageArray, confidence: float | None = None, cap: int | None = None) -> Detections:
        """Return the detections in an (H, W, 3) RGB image, in its pixels, by descending score.

        `confidence` defaults to the run's threshold. `cap` is the maximum number of detections. It is
        unlimited by default, so that a flock denser than any in training is not undercounted.
        """
        confidence = self.card.confidence if confidence is None else confidence
        tiling = self.card.tiling
        scaled = scale_image(rgb, tiling)
        tiles = compute_tiles(scaled.shape[1], scaled.shape[0], tiling)
        size = np.array(rgb.shape[1::-1])
        scale = size / scaled.shape[1::-1]
        per_tile = []
        for tile in tiles:
            corner = tile.left, tile.top
            detections = self._detect_in_view(tile.crop_image(scaled), confidence, cap, scale, scale * corner)
            per_tile.append(detections.transform_boxes(shift=corner))
        merged = per_tile[0]
        if len(tiles) > 1:
            small = scale_image(rgb, Tiling.without_tiles(tiling.input_px))  # the whole image, downscaled
            overview = self._detect_in_view(small, confidence, cap, size / small.shape[1::-1], (0, 0))
            overview = overview.transform_boxes(scale=np.divide(scaled.shape[1::-1], small.shape[1::-1]))
            views = _drop_truncated_boxes(tiles, per_tile, overview, tiling.overlap_px)
            merged = _suppress_across_views(views, cap)
        if merged.masks is not None:
            merged = merged.with_masks(mask.encode_rle(*size.tolist()) for mask in merged.masks)
        merged = merged.transform_boxes(scale=scale)
        if merged.keypoints is None:
            return merged
        return replace(merged, keypoints=merged.keypoints.clip(0, (*size, 1)))

    def detect_on_common_scale(self, rgb: ImageArray, confidence: float, min_score: float) -> Detections:
        """Detect from `min_score`. A public detector's scores are rescaled, its threshold to `confidence`.

        Score ranges differ between its families, and a tracker's thresholds are fixed.
        """
        if self.card.model != PUBLIC_MODEL_NAME:
            return self.detect(rgb, min_score)
        detections = self.detect(rgb, self.card.confidence * min_score / confidence)
        scores = np.interp(detections.scores, (0, self.card.confidence, 1), (0, confidence, 1))
        return replace(detections, scores=scores)

    def prepare_input(self, view: ImageArray) -> Float32Array:
        """Convert a tile or a scaled image to a (1, 3, H, W) network input."""
        min_side = self.card.tiling.input_px if self.card.square_input else 0
        padded = to_network_input(view, min_side, centred=self.card.letterbox)
        return padded if self.backend.pads_input else padded[..., : view.shape[0], : view.shape[1]]

    def _detect_in_view(
        self, view: ImageArray, confidence: float, cap: int | None, scale: FloatArray, shift: ArrayLike
    ) -> Detections:
        """Return boxes in the pixels of `view` (a tile or scaled image). `scale` and `shift` map masks.

        A DETR-style model finds at most one object per query, so a view that saturates the queries is split
        recursively into two overlapping tiles. They keep the scale that the model was trained on.
        """
        if not (self.card.masks and self.card.square_input):
            return self._run_network(view, confidence, cap, scale, shift)[0]
        threshold = max(self.card.confidence, MIN_SATURATION_SCORE)  # independent of `confidence`

        def detect_in_region(region: ImageArray, origin: FloatArray, depth: int) -> Detections:
            whole, query_count = self._run_network(region, min(confidence, threshold), cap, scale, origin)
            objects = _select_distinct_objects(whole, threshold)
            if len(objects) < SATURATED_QUERY_FRACTION * query_count:
                return whole
            tiles, overlap_px = _split_region(region, objects)
            if not tiles:
                return whole
            if depth == MAX_SPLIT_DEPTH:
                _warn_of_saturation()
                return whole
            per_tile = []
            for tile in tiles:
                corner = tile.left, tile.top
                detections = detect_in_region(tile.crop_image(region), origin + scale * corner, depth + 1)
                per_tile.append(detections.transform_boxes(shift=corner))
            merged = _suppress_across_views(_drop_truncated_boxes(tiles, per_tile, whole, overlap_px), cap)
            return merged if len(_select_distinct_objects(merged, threshold)) > len(objects) else whole

        detections = detect_in_region(view, np.asarray(shift, np.float64), 0)
        return detections[detections.scores >= np.float32(confidence)]

    def _run_network(
        self, view: ImageArray, confidence: float, cap: int | None, scale: FloatArray, shift: ArrayLike
    ) -> tuple[Detections, int]:
        """Return the detections of one forward pass, and its number of candidates or queries."""
        metadata, network_input = self.card, self.prepare_input(view)
        candidates, *mask_outputs = (output[0] for output in self.backend.forward(network_input))
        rows = np.flatnonzero(candidates[:, 4 : 4 + len(metadata.classes)].max(axis=1) >= confidence)
        view_box = np.array([0, 0, *view.shape[1::-1]])
        offset = compute_centring_offset(view) * metadata.letterbox
        unclipped = _decode_candidates(candidates[rows].astype(np.float64), metadata)
        unclipped = unclipped.transform_boxes(shift=-offset)
        detections = replace(unclipped, boxes=unclipped.boxes.clip(0, np.tile(view_box[2:], 2)))
        order = detections.argsort_by_score()
        order = order[(detections.xywh[order, 2:] > 0).all(axis=1)]  # drop boxes that lay in the padding
        if metadata.needs_nms and detections.oriented_boxes is not None:
            order = order[suppress_by_prob_iou(detections.oriented_boxes[order], metadata.nms_iou, cap)]
        elif metadata.needs_nms and len(order):
            overlapping = (unclipped if metadata.letterbox else detections)[order]
            order = order[suppress_overlaps(overlapping, metadata.nms_iou, cap)]
        detections, rows = detections[order[:cap]], rows[order[:cap]]
        if not metadata.masks:
            return detections, len(candidates)
        kernels, features = mask_outputs  # mask coefficients and prototypes
        clip_boxes = detections.boxes if metadata.crops_masks else np.tile(view_box, (len(detections), 1))
        input_box = np.array([0, 0, *network_input.shape[:1:-1]]) - np.tile(offset, 2)
        in_image = np.vstack([input_box, clip_boxes]) * np.tile(scale, 2) + np.tile(shift, 2)
        masks = iter_coarse_masks(kernels[rows], features, in_image[0], in_image[1:])
        return detections.with_masks(masks), len(candidates)


def _decode_candidates(candidates: FloatArray, metadata: RunMetadata) -> Detections:
    """Split rows of `Network.forward` into their fields."""
    boxes, scores, extras = np.split(candidates, [4, 4 + len(metadata.classes)], axis=1)
    detections = Detections.from_arrays(boxes, scores.max(axis=1), scores.argmax(axis=1))
    if metadata.defect_types:
        detections = replace(detections, defects=extras)
    elif metadata.keypoints:
        keypoints = extras.reshape(len(extras), len(metadata.keypoints.names), 3)
        detections = replace(detections, keypoints=keypoints)
    elif metadata.oriented_boxes:
        corners = compute_corners(extras)
        detections = replace(detections, boxes=compute_bounds(corners), oriented_boxes=corners)
    return detections


def open_detector(
    model: str | Path,
    device: str | None = None,
    *,
    model_classes: ModelClassesOption = None,
    input_px: int | None = None,
    tiles: int = 1,
) -> Detector:
    """Open a run directory, an exported model or a public detector. ONNX and OpenVINO need no torch.

    A public detector is `hf:ORG/NAME`, a transformers directory or an Ultralytics `.pt` file, and only it
    takes the keyword arguments. `model_classes` has `NAME` or `OLD=NEW` items that select, rename and merge
    its classes, or are its text prompts. `input_px` is the longer side of its input, and `tiles` is the
    number of tiles along the longer side of an image.
    """
    pairs = parse_model_classes(model_classes)
    if is_public_model(model):
        return Detector(open_public_backend(model, device, pairs, input_px, tiles))
    backend = open_backend(expand_user_path(model), device)
    if pairs or input_px is not None or tiles != 1:
        raise InputError(
            f"{model} stores its own classes and tiling. "
            "--model-classes, --input-size and --tiles apply only to a public detector."
        )
    return Detector(backend)


def open_animal_detector(class_name: str, device: str | None = None) -> Detector:
    """Open the default public detector, with all of COCO's animal classes merged into `class_name`."""
    pairs = [(ANY_ANIMAL, class_name)]
    return Detector(open_public_backend(DEFAULT_PUBLIC_MODEL, device, pairs, input_px=None, tiles=1))


def validate_confidence(confidence: float | None) -> None:
    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"--confidence {confidence:g}: give a number from 0 to 1, such as 0.25.")


def suppress_overlaps(detections: Detections, max_iou: float, cap: int | None = None) -> NDArray[np.intp]:
    """Return the indices that survive NMS. It is class-agnostic, since one animal can match two classes."""
    if detections.oriented_boxes is not None:
        return _suppress_between_groups(detections, np.arange(len(detections)), max_iou, cap)
    indices = cv2.dnn.NMSBoxes(detections.xywh.tolist(), detections.scores.tolist(), 0, max_iou)
    return np.asarray(indices, np.intp)[:cap]


def _select_distinct_objects(detections: Detections, min_score: float) -> Detections:
    """Suppress duplicates more strictly than NMS. `detections` are sorted by descending score.

    A briefly trained model spends its spare queries on inaccurate duplicates, which are no sign of a crowd.
    """
    confident = detections[detections.scores >= min_score]
    boxes = confident.xywh
    coverage = box_iou(boxes, boxes, crowd=np.ones(len(boxes)))  # intersection over the row's area
    is_covered = np.maximum(coverage, coverage.T) > DUPLICATE_COVERAGE
    is_duplicate = is_covered & (box_iou(boxes, boxes) > DUPLICATE_IOU)
    return confident[~np.triu(is_duplicate, 1).any(axis=0)]


def _split_region(region: ImageArray, objects: Detections) -> tuple[list[Tile], int]:
    """Return two tiles and their overlap, which exceeds the size of nearly all `objects`.

    The split is across the axis that spans the most objects. There are no tiles if neither spans several.
    """
    height, width = region.shape[:2]
    overlaps = np.ceil(SPLIT_OVERLAP * np.quantile(objects.xywh[:, 2:], 0.9, axis=0))
    spans = (width, height) / overlaps
    if spans.max() < 2:
        return [], 0
    is_side_by_side, overlap_px = spans[0] >= spans[1], int(overlaps[spans.argmax()])
    side = math.ceil(((width if is_side_by_side else height) + overlap_px) / 2)
    if is_side_by_side:
        return [Tile(0, 0, side, height), Tile(width - side, 0, width, height)], overlap_px
    return [Tile(0, 0, width, side), Tile(0, height - side, width, height)], overlap_px


@cache  # once per process, not per video frame
def _warn_of_saturation() -> None:
    log.warning(
        "An input still saturates the model's queries in %d tiles. Train with more `queries`.",
        2**MAX_SPLIT_DEPTH,
    )


def _drop_truncated_boxes(
    tiles: Sequence[Tile], per_tile: Sequence[Detections], overview: Detections, overlap_px: int
) -> list[Detections]:
    """Return the untruncated boxes of each tile and of `overview`. All are in the scaled image's pixels.

    An object smaller than the overlap lies entirely inside some tile, so boxes at a seam (an interior tile
    edge) are dropped. A larger object can be truncated in every tile, so its box comes from `overview`,
    the detections in the whole downscaled image.
    """
    size = max(tile.right for tile in tiles), max(tile.bottom for tile in tiles)
    margin = SEAM_MARGIN * overlap_px
    views = []
    fits_in_tile = np.zeros(len(overview), bool)
    for tile, detections in zip(tiles, per_tile, strict=True):
        centres = np.tile((detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2, 2)
        is_untruncated = _avoids_seams(detections.boxes, tile, size, margin)
        # A small fragment of an object gets an inaccurate box, and another tile has more context there.
        views.append(detections[is_untruncated & _avoids_seams(centres, tile, size, overlap_px / 4)])
        fits_in_tile |= _avoids_seams(overview.boxes, tile, size, 2 * margin)
    return [*views, overview[~fits_in_tile]]


def _avoids_seams(boxes: FloatArray, tile: Tile, size: tuple[int, int], margin: float) -> NDArray[np.bool_]:
    distances = np.hstack([boxes[:, :2] - (tile.left, tile.top), (tile.right, tile.bottom) - boxes[:, 2:]])
    is_seam = np.array([tile.left > 0, tile.top > 0, tile.right < size[0], tile.bottom < size[1]])
    return np.asarray((distances[:, is_seam] >= margin).all(axis=1))


def _suppress_across_views(views: Sequence[Detections], cap: int | None) -> Detections:
    """Apply NMS between views only. Two boxes of one view are two objects, whatever their IoU."""
    detections = Detections.from_parts(views)
    view_ids = np.repeat(np.arange(len(views)), list(map(len, views)))
    return detections[_suppress_between_groups(detections, view_ids, CROSS_TILE_NMS_IOU, cap)]


def _suppress_between_groups(
    detections: Detections, group_ids: NDArray[np.intp], max_iou: float, cap: int | None
) -> NDArray[np.intp]:
    """Return the indices that survive greedy NMS between groups, by the IoU of any oriented boxes."""
    corners = detections.oriented_boxes
    shapes, compute_iou = (detections.xywh, box_iou) if corners is None else (corners, rotated_iou)
    remaining = detections.argsort_by_score()
    selected: list[int] = []
    while len(remaining) and len(selected) != cap:
        index, remaining = remaining[0], remaining[1:]
        selected.append(index)
        ious = compute_iou(shapes[[index]], shapes[remaining])[0]
        remaining = remaining[(group_ids[remaining] == group_ids[index]) | (ious <= max_iou)]
    return np.array(selected, np.intp)
