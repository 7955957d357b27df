"""Content signatures, which identify an image after re-encoding, resizing, rotation or mirroring."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn
from scipy.spatial import KDTree

from synth.datasets import pictures
from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.pictures import Pixels

GRID_SIZE = 16  # runs and recipes store signatures, so a change invalidates them
SIGNATURE_PATTERN = r"[A-Za-z0-9+/]{342}=="  # GRID_SIZE ** 2 bytes in base64
MIN_DECODE_SIZE_PX = 256
NEIGHBOUR_COUNT = 8
SPECTRUM_SIZE = 4  # candidates are nearest neighbours in the lowest 4 x 4 DCT coefficients

# Differences between two signatures, in 8-bit grey levels. Resampling errors spread over all cells, whereas
# an animal that moves changes a few, so the limit for a cell grows with the mean difference.
MAX_DIFFERENCE = 10
MIN_TOLERANCE = 4  # covers rounding, and aliasing in a timestamp overlay
MAX_PEAK_TO_MEAN_RATIO = 5


def compute_signature(path: Path, annotations: Sequence[Annotation] = ()) -> str:
    """Return a 16 x 16 greyscale thumbnail of an image file, in base64. Compare it with `SignatureIndex`.

    The ignore regions of `annotations` are filled first, as in the copies that `synth import` writes.
    """
    if any(annotation.iscrowd for annotation in annotations):
        filled = pictures.fill_ignore_regions(pictures.read_picture(path), annotations)
        return _encode_thumbnail(Image.fromarray(filled))
    with pictures.open_image(path) as image:
        draft = image.draft(None, (MIN_DECODE_SIZE_PX,) * 2)  # a JPEG decodes at reduced size, with padding
        return _encode_thumbnail(pictures.convert_to_rgb(image), draft[1] if draft else None)


def compute_signatures(image: LabelledImage) -> set[str]:
    """Return the signature of `image` as stored and, if it differs, with its ignore regions filled."""
    has_ignore_regions = any(annotation.iscrowd for annotation in image.annotations)
    filled = [compute_signature(image.path, image.annotations)] if has_ignore_regions else []
    return {compute_signature(image.path), *filled}


class SignatureIndex:
    """Nearest-neighbour search among `signatures`, in all eight orientations."""

    def __init__(self, signatures: Iterable[str]) -> None:
        cells = np.reshape(list(map(_decode_thumbnail, signatures)), (-1, GRID_SIZE, GRID_SIZE))
        # A k-d tree cannot split identical points, and would scan all of them for every query.
        self._cells, self._indices = np.unique(cells, axis=0, return_index=True)
        self._tree = KDTree(_compute_spectra(self._cells))

    def find_match(self, *signatures: str) -> int | None:
        """Return the index of a signature of the same image as any of `signatures`, or None."""
        grids = (grid for signature in signatures for grid in list_orientations(_decode_thumbnail(signature)))
        queries = np.array(list(grids), np.float64)
        distances, rows = self._tree.query(
            _compute_spectra(queries), NEIGHBOUR_COUNT, eps=2, distance_upper_bound=MAX_DIFFERENCE * GRID_SIZE
        )
        for query_index, rank in np.argwhere(np.isfinite(distances)):
            row = rows[query_index, rank]
            if _is_resampling_error(self._cells[row] - queries[query_index]):
                return int(self._indices[row])
        return None

    def contains_image(self, image: LabelledImage) -> bool:
        """Return True if `image` has a match. An empty index does not read the file."""
        return bool(self._tree.n) and self.find_match(*compute_signatures(image)) is not None


def list_orientations(grid: Pixels) -> list[Pixels]:
    """Return the eight rotations and reflections of a square array, starting with the identity."""
    return [np.rot90(mirrored, turns) for mirrored in (grid, grid[:, ::-1]) for turns in range(4)]


def _compute_spectra(grids: NDArray[Any]) -> NDArray[np.float64]:
    spectra = dctn(grids, axes=(1, 2), norm="ortho")[:, :SPECTRUM_SIZE, :SPECTRUM_SIZE]
    return np.reshape(spectra, (-1, SPECTRUM_SIZE**2))


def _is_resampling_error(difference: NDArray[np.float64]) -> bool:
    if np.abs(difference).max() > MAX_DIFFERENCE:
        return False
    residual = np.abs(difference - np.median(difference))
    return bool(residual.max() <= MIN_TOLERANCE + MAX_PEAK_TO_MEAN_RATIO * residual.mean())


def _encode_thumbnail(image: Image.Image, box: tuple[float, float, float, float] | None = None) -> str:
    thumbnail = image.convert("L").resize((GRID_SIZE, GRID_SIZE), Image.Resampling.BILINEAR, box)
    return base64.b64encode(thumbnail.tobytes()).decode()


def _decode_thumbnail(signature: str) -> Pixels:
    return np.frombuffer(base64.b64decode(signature), np.uint8).reshape(GRID_SIZE, GRID_SIZE)
