"""The annotation types that the generator, importers, writers and trainers share.

Pixel coordinates follow COCO: the origin is the top left corner of the top left pixel, so that
pixel's centre is (0.5, 0.5). The exception is the intrinsic matrix `K`, which follows OpenCV and
puts that centre at (0, 0). Field names are stored in records, so they cannot be renamed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]  # left, top, width, height in pixels
OrientedBox = tuple[tuple[float, float], ...]  # 4 corners as x, y in pixels, clockwise from the topmost
LineEndpoints = tuple[int, int, int, int]  # x1, y1, x2, y2 in pixels
Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
YoloTask = Literal["detect", "segment", "pose", "obb"]
PassName = Literal["depth", "normal"]

DEFAULT_TRAINING_SIZE_PX = 640
MIN_OBJECT_SIZE_PX = 24  # three cells of the finest feature map
SMALL_OBJECT_PERCENTILE = 10


class Rle(TypedDict):
    """A mask in COCO's compressed run-length encoding."""

    size: list[int]  # height, width
    counts: str


@dataclass(frozen=True, slots=True)
class Category:
    name: str
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()  # pairs of zero-based keypoint indices
    flip_idx: tuple[int, ...] = ()  # each keypoint's index after a horizontal flip


@dataclass(frozen=True, slots=True)
class Annotation:
    """One object instance. Imported labels omit the fields that only the generator can compute."""

    category: str
    bbox: Box
    area: float
    segmentation: Rle | None = None
    iscrowd: bool = False  # a crowd or ignore region: neither an object nor background
    visibility: float | None = None  # visible pixels / amodal pixels, inside the image
    truncation: float | None = None  # fraction of the object outside the image
    amodal_bbox: Box | None = None
    amodal_segmentation: Rle | None = None
    cuboid: tuple[tuple[float, float, float], ...] | None = None  # 8 corners, in world metres
    cuboid_bbox: Box | None = None
    keypoints: tuple[tuple[float, float, int], ...] = ()  # x, y, and 0 outside, 1 occluded or 2 visible
    attributes: dict[str, Any] = field(default_factory=dict)
    track_id: int | None = None  # constant for an animal throughout a video clip
    trunk_bbox: Box | None = None  # of the trunk's visible pixels; without any, its size is 0
    oriented_bbox: OrientedBox | None = None  # derived for `labels.yolo: obb`, and not stored in records


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: Path
    width: int
    height: int
    annotations: tuple[Annotation, ...] = ()
    split: Split | None = None
    camera: dict[str, Any] | None = None  # K, R, t, distortion and model
    scene: dict[str, Any] = field(default_factory=dict)  # frame metrics and metadata


@dataclass(frozen=True)
class Dataset:
    categories: tuple[Category, ...]
    images: tuple[LabelledImage, ...]

    def select_split(self, split: Split) -> "Dataset":
        return Dataset(self.categories, tuple(image for image in self.images if image.split == split))


@dataclass(frozen=True)
class AppliedCorrection:
    """A failed quality check, and the parameter changes that were made before the next attempt."""

    check: str
    correction: str  # its name in the recipe, or "redraw" if the scene was resampled
    measure: str  # the metric that failed
    value: float
    changes: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # setting: (before, after)


@dataclass(frozen=True)
class RecordedFrame:
    """One image with every animal in view, however occluded. `LabelRules` filters them later."""

    number: int  # the file stem: 123 is 000123.jpg
    width: int
    height: int
    annotations: tuple[Annotation, ...]
    camera: dict[str, Any]
    scene: dict[str, Any]  # frame metrics, after any corrections


@dataclass(frozen=True)
class ClipSegment:
    """The position of a sample's frames in a video clip, and the constants of that clip."""

    clip: int  # clip index
    first_frame: int  # zero-based, within the clip
    fps: int
    flow: str  # the arrival rate's level: "sparse", "medium" or "dense"
    line: LineEndpoints  # the counting line


@dataclass(frozen=True)
class Sample:
    """The unit of generation and storage: a still image, or consecutive frames of a clip."""

    index: int
    split: Split
    duties: tuple[str, ...] = ()  # names of the coverage targets assigned to this sample
    corrections: tuple[AppliedCorrection, ...] = ()
    frames: tuple[RecordedFrame, ...] = ()  # empty if the sample failed
    failure: str | None = None
    part: ClipSegment | None = None  # this sample's segment of its clip; None for a still image


def choose_training_size_px(
    images: Sequence[LabelledImage], target_size_px: int = DEFAULT_TRAINING_SIZE_PX
) -> float:
    """Return a longer image side as near `target_size_px` as keeps 90% of the objects 24 px or larger."""
    native_size_px = float(np.percentile([max(image.width, image.height) for image in images], 75))
    return min(native_size_px, max(target_size_px, compute_min_training_size_px(images)))


def compute_min_training_size_px(images: Sequence[LabelledImage]) -> float:
    """Return the longer image side at which 90% of the objects are 24 px or larger."""
    sizes = compute_relative_box_sizes(images)
    small_size = np.percentile(np.sqrt(sizes.prod(axis=1)), SMALL_OBJECT_PERCENTILE) if len(sizes) else 1
    return float(MIN_OBJECT_SIZE_PX / small_size)


def compute_relative_box_sizes(images: Sequence[LabelledImage]) -> NDArray[np.float64]:
    """Return the (n, 2) widths and heights of all objects, as fractions of their image's longer side."""
    sizes = [
        [max(side, 1) / max(image.width, image.height) for side in annotation.bbox[2:]]
        for image in images
        for annotation in image.annotations
        if not annotation.iscrowd
    ]
    return np.array(sizes)


def has_objects(images: Iterable[LabelledImage]) -> bool:
    return any(not label.iscrowd for image in images for label in image.annotations)
