"""The pixels and boxes of the real images that a fit reads, and their signatures."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from blender_scenes.scene import FloatArray, ImageArray
from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.pictures import read_picture
from synth.datasets.signatures import SIGNATURE_PATTERN, SignatureIndex, compute_signature
from synth.importing.sequences import compute_correlation
from synth.recipes.field_types import compute_file_digest

DIGEST_LENGTH = 10  # of the file digests that earlier releases wrote to `fitted_on`
VIEW_SAMPLE_COUNT, VIEW_SIZE_PX, MIN_VIEW_CORRELATION = 8, 192, 0.35  # for detecting a fixed camera


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    """The bounding boxes in one real or sampled image."""

    size: tuple[int, int]  # image width and height
    boxes: FloatArray  # (n, 4) as left, top, width, height in pixels

    @property
    def centres(self) -> FloatArray:
        return self.boxes[:, :2] + self.boxes[:, 2:] / 2

    @property
    def log_sizes(self) -> FloatArray:
        """The log of the square root of each box's area, in pixels."""
        return np.log(self.boxes[:, 2:].clip(1)).mean(1)

    def select_interior(self, margin: float) -> FloatArray:
        """Return the boxes of 2 px or more that are over `margin` times their size from every image edge."""
        corners, sides = self.boxes[:, :2], self.boxes[:, 2:]
        edge_distances = np.minimum(corners, self.size - corners - sides)
        return self.boxes[((edge_distances > margin * sides) & (sides >= 2)).all(1)]

    def get_pixel_bounds(self, scale: float) -> np.ndarray:
        """Return (n, 4) integer left, top, right, bottom of the boxes scaled about their centres."""
        half_sides = self.boxes[:, 2:] * scale / 2
        bounds = np.hstack([np.floor(self.centres - half_sides), np.ceil(self.centres + half_sides)])
        return bounds.clip(0).astype(int)

    def count_coverage(self, scale: float) -> np.ndarray:
        """Return the (height, width) number of scaled boxes that contain each pixel."""
        counts = np.zeros(self.size[::-1], np.int16)
        for left, top, right, bottom in self.get_pixel_bounds(scale):
            counts[top:bottom, left:right] += 1
        return counts


@dataclass(frozen=True, eq=False)
class ReferenceImage:
    """A real image, resized to the render resolution."""

    source: LabelledImage
    pixels: ImageArray  # (height, width, 3) RGB
    animals: ImageBoxes
    all_boxes: ImageBoxes  # including crowds, and classes that the recipe does not render


def load_reference_image(image: LabelledImage, side_px: int, class_names: Collection[str]) -> ReferenceImage:
    """Resize the image so that its longer side is `side_px`. The boxes of `class_names` are its animals."""
    scale = side_px / max(image.width, image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))

    def scale_boxes(annotations: Sequence[Annotation]) -> ImageBoxes:
        return ImageBoxes(size, np.reshape([annotation.bbox for annotation in annotations], (-1, 4)) * scale)

    pixels = np.asarray(cv2.resize(read_picture(image.path), size, interpolation=cv2.INTER_AREA), np.uint8)
    animals = select_animals(image, class_names)
    return ReferenceImage(image, pixels, scale_boxes(animals), scale_boxes(image.annotations))


def select_animals(image: LabelledImage, class_names: Collection[str]) -> tuple[Annotation, ...]:
    return tuple(label for label in image.annotations if label.category in class_names and not label.iscrowd)


def is_camera_fixed(images: Sequence[ReferenceImage]) -> bool:
    """Return True if the backgrounds of most pairs of images correlate."""
    if len({image.animals.size for image in images}) > 1:
        return False
    textures = map(_extract_background_texture, images[:: max(1, len(images) // VIEW_SAMPLE_COUNT)])
    is_same_view = [
        compute_correlation(first[shared], second[shared]) > MIN_VIEW_CORRELATION
        for (first, first_mask), (second, second_mask) in combinations(textures, 2)
        if (shared := first_mask & second_mask).mean() > 0.05
    ]
    return bool(is_same_view) and bool(np.mean(is_same_view) >= 0.8)


def _extract_background_texture(image: ReferenceImage) -> tuple[FloatArray, np.ndarray]:
    """Return the sign of the high-pass filtered image, and a mask of the pixels outside all boxes."""
    scale = VIEW_SIZE_PX / max(image.animals.size)
    grey, coverage = (
        cv2.resize(layer.astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for layer in (cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY), image.all_boxes.count_coverage(1.3))
    )
    # Only the sign, so that a bright text overlay in every frame does not outweigh the floor.
    return np.sign(np.round(grey - cv2.GaussianBlur(grey, (0, 0), 2))), coverage == 0


def is_fitted_on(fitted_on: str, image_path: Path) -> bool:
    """Return True if `fitted_on`, the signatures of a fit's images, includes this image. Never score it."""
    if not fitted_on:
        return False
    if compute_file_digest(image_path)[:DIGEST_LENGTH] in fitted_on.split():
        return True
    return _index_signatures(fitted_on).find_match(compute_signature(image_path)) is not None


@lru_cache(maxsize=1)
def _index_signatures(fitted_on: str) -> SignatureIndex:
    return SignatureIndex(re.findall(SIGNATURE_PATTERN, fitted_on))


def add_image_digests(fitted_on: str, image_paths: Iterable[Path]) -> str:
    """Add a perceptual digest, the content signature, of each image to `fitted_on`."""
    return " ".join(sorted({*fitted_on.split(), *map(compute_signature, image_paths)}))
