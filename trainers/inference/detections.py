"""The boxes, scores, masks and keypoints that a detector returns for one image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from synth.datasets.annotations import Annotation, Rle
from synth.datasets.masks import encode_patch, encode_runs
from synth.datasets.oriented_boxes import create_oriented_box

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]
type Regions = FloatArray | list[Rle]  # pycocotools computes the IoU of boxes or of masks

MIN_KEYPOINT_SCORE = 0.5
KERNEL_BATCH_SIZE = 32  # masks per batch; a kernel is one instance's vector of mask coefficients


@dataclass(frozen=True)
class Detections:
    """N detections. Index it with a slice, a boolean mask or an index array."""

    boxes: FloatArray  # (N, 4): left, top, right, bottom in pixels
    scores: FloatArray  # (N,)
    classes: IndexArray  # (N,) indices into the model's class names
    masks: NDArray[np.object_] | None = None  # (N,) image-sized RLEs, from a segmentation model
    defects: FloatArray | None = None  # (N, defect types) scores of carcass defects, if predicted
    keypoints: FloatArray | None = None  # (N, K, 3): x, y, and the probability of being inside the image
    oriented_boxes: FloatArray | None = (
        None  # (N, 4, 2) clockwise corners, which `boxes` enclose in the image
    )

    @classmethod
    def from_arrays(cls, boxes: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> Self:
        box_array = np.asarray(boxes, np.float64).reshape(-1, 4)
        return cls(box_array, np.asarray(scores, np.float64), np.asarray(classes, np.intp))

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`."""
        fields = zip(*(vars(part).values() for part in parts or [cls.from_arrays([], [], [])]), strict=True)
        return cls(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in fields))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: NDArray[Any] | slice) -> "Detections":
        return Detections(*(None if array is None else array[index] for array in vars(self).values()))  # type: ignore[arg-type]

    def with_masks(self, masks: Iterable[Any]) -> Self:
        return replace(self, masks=np.fromiter(masks, object, len(self)))

    @property
    def xywh(self) -> FloatArray:
        """The boxes in COCO format, (N, 4): left, top, width, height."""
        return convert_to_xywh(self.boxes)

    def argsort_by_score(self) -> IndexArray:
        """Return indices by descending score. The sort is stable, as in COCO evaluation."""
        return np.argsort(-self.scores, kind="stable")

    def transform_boxes(self, scale: ArrayLike = (1, 1), shift: ArrayLike = (0, 0)) -> Self:
        """Scale and then shift the boxes, keypoints and oriented boxes by (x, y). Masks are unchanged."""
        factors, offsets = np.asarray(scale, np.float64), np.asarray(shift, np.float64)
        keypoints, corners = self.keypoints, self.oriented_boxes
        return replace(
            self,
            boxes=self.boxes * np.tile(factors, 2) + np.tile(offsets, 2),
            keypoints=None if keypoints is None else keypoints * (*factors, 1) + (*offsets, 0),
            oriented_boxes=None if corners is None else corners * factors + offsets,
        )

    def to_annotations(self, class_names: Sequence[str]) -> tuple[Annotation, ...]:
        return tuple(self._build_annotation(row, class_names) for row in range(len(self)))

    def _build_annotation(self, row: int, class_names: Sequence[str]) -> Annotation:
        left, top, right, bottom = self.boxes[row].tolist()
        return Annotation(
            class_names[self.classes[row]],
            (left, top, right - left, bottom - top),
            (right - left) * (bottom - top),
            None if self.masks is None else self.masks[row],
            keypoints=self.get_keypoint_labels(row),
            attributes={"score": float(self.scores[row])},
            oriented_bbox=None
            if self.oriented_boxes is None
            else create_oriented_box(self.oriented_boxes[row]),
        )

    def get_keypoint_labels(self, row: int) -> tuple[tuple[float, float, int], ...]:
        """Return COCO keypoints: visible from MIN_KEYPOINT_SCORE, and otherwise unlabelled."""
        points = [] if self.keypoints is None else self.keypoints[row].tolist()
        return tuple(
            (round(x, 2), round(y, 2), 2) if score >= MIN_KEYPOINT_SCORE else (0, 0, 0)
            for x, y, score in points
        )


def convert_to_xywh(boxes: NDArray[Any]) -> FloatArray:
    """Convert (N, 4) left, top, right, bottom to left, top, width, height."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dtype=np.float64)


def box_iou(rows: Regions, columns: Regions, crowd: ArrayLike | None = None) -> FloatArray:
    """Return the (N, M) IoU matrix of (N, 4) and (M, 4) boxes given as left, top, width, height.

    Where the (M,) flag `crowd` is set, the intersection is divided by the area of the row's box instead.
    """
    if not len(rows) or not len(columns):
        return np.zeros((len(rows), len(columns)))
    if isinstance(rows, np.ndarray):  # pycocotools reads the buffers in C order, whatever their strides
        rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
    is_crowd = np.zeros(len(columns), np.uint8) if crowd is None else np.asarray(crowd, np.uint8)
    return np.asarray(coco_mask.iou(rows, columns, is_crowd))


def mask_iou(rows: Iterable[Rle], columns: Iterable[Rle], crowd: ArrayLike | None = None) -> FloatArray:
    """The equivalent of `box_iou` for RLE masks of one image."""
    return box_iou(list(rows), list(columns), crowd)


@dataclass(frozen=True)
class CoarseMask:
    """Low-resolution mask logits, cropped to their positive region. Upsampling is deferred."""

    logits: NDArray[np.float32]
    origin: FloatArray  # (x, y) of the crop's top left corner, in image pixels
    cell_px: FloatArray  # (width, height) of one logit, in image pixels
    clip_box: FloatArray  # left, top, right, bottom, in image pixels

    def encode_rle(self, width: int, height: int) -> Rle:
        """Upsample to an image of `width` by `height`, threshold at 0, and encode."""
        end = self.origin + self.cell_px * self.logits.shape[::-1]
        low = np.maximum(np.floor(self.origin), self.clip_box[:2].round()).clip(0).astype(int)
        high = np.minimum(np.minimum(np.ceil(end), self.clip_box[2:].round()), (width, height)).astype(int)
        if not self.logits.size or (high <= low).any():
            return encode_runs([width * height], width, height)
        shift = self.origin - low + (self.cell_px - 1) / 2  # OpenCV maps pixel centres
        affine = np.column_stack([np.diag(self.cell_px), shift])
        logits = cv2.warpAffine(self.logits, affine, (high - low).tolist(), borderMode=cv2.BORDER_REPLICATE)
        return encode_patch(logits > 0, int(low[0]), int(low[1]), width, height)


def iter_coarse_masks(
    kernels: NDArray[np.float32], features: NDArray[np.float32], extent: FloatArray, clip_boxes: FloatArray
) -> Iterator[CoarseMask]:
    """Yield a mask per row of the (N, C) coefficients `kernels` over the (C, H, W) prototypes `features`.

    `extent` is the image region that `features` cover, and `clip_boxes` (N, 4) bound the masks. Both are
    left, top, right, bottom in image pixels.
    """
    cell_px = (extent[2:] - extent[:2]) / features.shape[:0:-1]
    for start in range(0, len(kernels), KERNEL_BATCH_SIZE):
        batch = slice(start, start + KERNEL_BATCH_SIZE)
        for logits, box in zip(np.tensordot(kernels[batch], features, 1), clip_boxes[batch], strict=True):
            left, top, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
            margin = 1 if width else 0  # the contour lies between a positive and a negative cell
            corner = np.maximum((left - margin, top - margin), 0)
            crop = logits[corner[1] : top + height + margin, corner[0] : left + width + margin].copy()
            yield CoarseMask(crop, extent[:2] + corner * cell_px, cell_px, box)
