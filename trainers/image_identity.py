"""Recognising the copies of an image, without confusing them with other frames of a fixed camera."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synth.datasets.annotations import LabelledImage
from synth.datasets.signatures import GRID_SIZE, SignatureIndex, compute_signatures, list_orientations
from synth.numerics import sample_evenly
from synth.progress import track_progress

CENTRE_GRID_SIZE = 256  # one byte per coordinate
MAX_CENTRES = 16
MIN_MATCHING_CENTRE_FRACTION = 1 / 3  # below 1, because a copy's labels may have been corrected


class ImageContent(NamedTuple):
    """`signature` is a thumbnail. Objects below its cell size hardly change it, so `centres` locates them."""

    signature: str
    centres: str | None  # row and column bytes in hexadecimal; None if an object fills a cell


class ImageIdentity(NamedTuple):
    digest: str  # of the file's bytes
    contents: frozenset[ImageContent]


class CopyIndex:
    """Finds images by their bytes or by their content, in any encoding, size and orientation."""

    def __init__(self, digests: Iterable[str], contents: Iterable[ImageContent]) -> None:
        self._digests, self._contents = set(digests), list(contents)
        self._signature_index = SignatureIndex(content.signature for content in self._contents)
        centres = [bytes.fromhex(content.centres or "") for content in self._contents]
        self._rows, self._columns = np.frombuffer(b"".join(centres), np.uint8).reshape(-1, 2).T
        self._centre_counts = np.array([len(item) // 2 for item in centres], np.intp)
        self._content_indices = np.repeat(np.arange(len(centres)), self._centre_counts)
        self._has_large_object = np.array([content.centres is None for content in self._contents], bool)

    def contains_image(self, image: LabelledImage, identity: ImageIdentity) -> bool:
        if identity.digest in self._digests:
            return True
        signatures = [content.signature for content in identity.contents]
        if (index := self._signature_index.find_match(*signatures)) is None:
            return False
        if _encode_centres(image) is None or (is_candidate := self._match_centres(image))[index]:
            return True
        candidates = SignatureIndex(self._contents[i].signature for i in np.flatnonzero(is_candidate))
        return candidates.find_match(*signatures) is not None

    def _match_centres(self, image: LabelledImage) -> NDArray[np.bool_]:
        """Return, for each content, whether its centres agree with the boxes of `image`."""
        boxes, counts = _scale_boxes(image), self._centre_counts
        if not len(boxes):
            return np.asarray(counts == 0)
        mask = np.zeros((CENTRE_GRID_SIZE, CENTRE_GRID_SIZE), np.uint8)
        for left, top, width, height in boxes:
            mask[max(int(top), 0) : int(top + height) + 1, max(int(left), 0) : int(left + width) + 1] = 1
        hit_counts = [
            np.bincount(self._content_indices, oriented[self._rows, self._columns], len(counts))
            for oriented in list_orientations(mask)
        ]
        min_hit_counts = np.maximum(MIN_MATCHING_CENTRE_FRACTION * counts, 1)
        return np.asarray(self._has_large_object | (np.max(hit_counts, axis=0) >= min_hit_counts))


def compute_file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def identify_images(images: Sequence[LabelledImage]) -> dict[Path, ImageIdentity]:
    def identify_image(image: LabelledImage) -> tuple[Path, ImageIdentity]:
        centres = _encode_centres(image)
        contents = frozenset(ImageContent(signature, centres) for signature in compute_signatures(image))
        return image.path, ImageIdentity(compute_file_digest(image.path), contents)

    with ThreadPoolExecutor() as executor:
        return dict(track_progress(executor.map(identify_image, images), "Hashing", "images", len(images)))


def _scale_boxes(image: LabelledImage) -> NDArray[np.float64]:
    """Return the objects' (N, 4) left, top, width and height, in units of the centre grid."""
    boxes = np.reshape([label.bbox for label in image.annotations if not label.iscrowd], (-1, 4))
    return np.asarray(boxes * CENTRE_GRID_SIZE / np.tile([image.width, image.height], 2))


def _encode_centres(image: LabelledImage) -> str | None:
    boxes = _scale_boxes(image)
    if (boxes[:, 2:].prod(axis=1) >= (CENTRE_GRID_SIZE / GRID_SIZE) ** 2).any():
        return None
    centres = (boxes[:, :2] + boxes[:, 2:] / 2).clip(0, CENTRE_GRID_SIZE - 1).astype(np.uint8)
    return b"".join(sample_evenly([bytes(centre[::-1]) for centre in centres], MAX_CENTRES)).hex()
