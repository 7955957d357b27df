"""Image statistics, and data cleaning as in the goat and cow papers: near-duplicates and quality flags."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from pycocotools.mask import iou
from scipy.spatial import KDTree

from synth.datasets import pictures
from synth.datasets.annotations import Annotation, LabelledImage, Split
from synth.datasets.import_record import FLAG_DESCRIPTIONS
from synth.datasets.pictures import Pixels
from synth.datasets.pixel_statistics import PixelStatistics
from synth.datasets.signatures import list_orientations
from synth.errors import InputError
from synth.progress import track_progress

type IndexPair = tuple[int, int]

ANALYSIS_SIZE_PX = 256
THUMBNAIL_SIZE_PX = 64
MAX_HASH_DISTANCE = 12  # Hamming distance between 63-bit perceptual hashes
MIN_SSIM = 0.8  # mean over the thumbnail
MIN_STATIC_SSIM = 0.6  # a scene is static if every SSIM window exceeds this
MIN_ALIGNED_SSIM = 0.95  # median over the thumbnail, of two frames that need no alignment
MIN_VISIBLE_BOX_FRACTION = 0.08  # of the image side; a smaller animal is not resolved in the thumbnail
MAX_ALIGNMENT_SHIFT = 0.08  # fraction of the image side
NEIGHBOUR_COUNT = 5
PCA_DIMENSIONS = 20
MAX_REORIENTED_DISTANCE = 0.25  # between the unit-length spectra of a mirrored copy and its original
MAX_BACKGROUND_DIFFERENCE = 3  # median over the thumbnail, in 8-bit levels

MIN_HIGHLIGHTS = 0.25  # highlights are the 99th percentile of brightness, from 0 to 1
MAX_SHADOWS = 0.8  # shadows are the 5th percentile
MIN_SHARPNESS = 0.15  # the 99.9th percentile of the absolute Laplacian, divided by the contrast
MIN_ENTROPY_BITS = 3.0
OUTLIER_SIZE_FACTOR = 2.0  # in side length, beyond the quartiles
OUTLIER_ASPECT_RATIO = 2.5


class ImageFileStatistics:
    """The metadata and `PixelStatistics` that an import needs, from one reduced-size decode of an image.

    The ignore regions of `annotations` are filled first, as in an imported training image.
    """

    def __init__(self, path: Path, annotations: Sequence[Annotation] = ()) -> None:
        with pictures.open_image(path) as image, path.open("rb") as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            self.stored_size = image.size  # width and height before EXIF orientation
            self.file_format = image.format
            mode = "RGBA" if image.has_transparency_data else image.mode
            self.mode: str = image.info.get(pictures.SOURCE_MODE_KEY, mode)
            self.exif_orientation = pictures.get_exif_orientation(image)
            self.capture_time = _read_capture_time(image)
            image.draft(None, (ANALYSIS_SIZE_PX, ANALYSIS_SIZE_PX))
            reduced = pictures.convert_to_rgb(image)
        self.oriented_size = pictures.get_oriented_size(self.stored_size, self.exif_orientation)
        orientation = self.exif_orientation
        if any(annotation.iscrowd for annotation in annotations):
            filled = pictures.fill_ignore_regions(pictures.read_picture(path), annotations)
            reduced, orientation = Image.fromarray(filled), 1
        reduced.thumbnail((ANALYSIS_SIZE_PX, ANALYSIS_SIZE_PX))
        pixels = PixelStatistics(np.asarray(pictures.apply_orientation(reduced, orientation)))
        thumbnail = Image.fromarray(pixels.grey).resize((THUMBNAIL_SIZE_PX,) * 2, Image.Resampling.BILINEAR)
        self.thumbnail: Pixels = np.asarray(thumbnail)  # greyscale, square, after EXIF orientation
        self.shadows, self.highlights, self.sharpness = pixels.shadows, pixels.highlights, pixels.sharpness
        self.entropy_bits, self.is_grey = pixels.entropy_bits, pixels.is_grey
        self.median_brightness, self.median_chroma = pixels.median_brightness, pixels.median_chroma


def _read_capture_time(image: Image.Image) -> datetime | None:
    with suppress(ValueError, TypeError, KeyError):
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S")
    return None


def compute_all_file_statistics(
    paths: Sequence[Path], annotations: Mapping[Path, Sequence[Annotation]] | None = None
) -> list[ImageFileStatistics | str]:
    """Return the statistics of each image, or the reason why it cannot be read."""

    def try_compute_statistics(path: Path) -> ImageFileStatistics | str:
        try:
            return ImageFileStatistics(path, (annotations or {}).get(path, ()))
        except pictures.UnreadableImageError as error:
            return error.reason

    executor = ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), 8))
    try:
        results = executor.map(try_compute_statistics, paths)
        return list(track_progress(results, "Reading", "images", len(paths)))
    finally:
        executor.shutdown(cancel_futures=True)


@dataclass(slots=True)
class SourceImage:
    """A readable image with validated annotations."""

    image: LabelledImage
    statistics: ImageFileStatistics
    video_frame: tuple[Path, int] | None = None  # the source video and frame index


class DuplicateIndex:
    """Finds near-duplicates among `images`, which all methods identify by index.

    Candidates are nearest neighbours in DCT space, which avoids comparing all pairs. The perceptual hash,
    SSIM and, if `compare_boxes`, the annotations confirm each candidate. With `compare_orientations`,
    mirrored and rotated copies are duplicates too. `sequences` lists each camera's frames.
    """

    def __init__(
        self,
        images: Sequence[SourceImage],
        compare_boxes: bool = True,
        compare_orientations: bool = True,
        sequences: Sequence[Sequence[int]] = (),
    ) -> None:
        self.images = images
        self._compare_boxes = compare_boxes
        self._camera_by_index = {index: camera for camera, frames in enumerate(sequences) for index in frames}
        self._cached_results: dict[IndexPair, bool] = {}
        orientation_count = 8 if compare_orientations else 1
        spectra = np.empty((len(images), orientation_count, 63))
        for index, image in enumerate(images):
            spectra[index] = _compute_spectra(image.statistics.thumbnail)[:orientation_count]
        self._hashes = spectra > np.median(spectra, axis=2, keepdims=True)
        # PCA keeps the directions in which these images differ. For a fixed camera, that is the animals.
        centred = spectra - spectra[:, 0].sum(axis=0) / max(len(images), 1)
        components = np.linalg.eigh(centred[:, 0].T @ centred[:, 0]).eigenvectors[:, -PCA_DIMENSIONS:]
        self._embeddings = (centred @ components).round(4)  # (image, orientation, dimension)

    def are_duplicates(self, first: int, second: int) -> bool:
        pair = min(first, second), max(first, second)
        if pair not in self._cached_results:
            self._cached_results[pair] = self._compare_images(*pair)
        return self._cached_results[pair]

    def find_matches(self, queries: Sequence[int], candidates: Sequence[int]) -> dict[int, int]:
        """Map each query that has a near-duplicate in `candidates` to the nearest one."""
        matches: dict[int, int] = {}
        for query, neighbour in self._iter_neighbours(queries, candidates):
            if query not in matches and self.are_duplicates(query, neighbour):
                matches[query] = neighbour
        return matches

    def find_pairs(self, indices: Sequence[int]) -> list[IndexPair]:
        """Return enough pairs to connect each group of near-duplicates."""
        return [pair for pair in self._iter_neighbours(indices, indices) if self.are_duplicates(*pair)]

    def find_originals(self, order: Sequence[int]) -> dict[int, int]:
        """Map each duplicate of an earlier image in `order` to its original, which is not a duplicate."""
        neighbours = defaultdict(list)
        for index, neighbour in self._iter_neighbours(order, order):
            neighbours[index].append(neighbour)
            neighbours[neighbour].append(index)
        originals: dict[int, int] = {}
        for previous, index in zip([-1, *order], order, strict=False):
            candidates = (originals[other] for other in (*neighbours[index], previous) if other in originals)
            matches = (other for other in candidates if self.are_duplicates(index, other))
            originals[index] = next(matches, index)
        return {index: original for index, original in originals.items() if index != original}

    def _iter_neighbours(self, queries: Sequence[int], candidates: Sequence[int]) -> Iterator[IndexPair]:
        """Yield (query, neighbour) pairs, nearest first for each query."""
        if not queries or not candidates:
            return
        # A k-d tree cannot split identical points, and would scan all of them for every query.
        points, first_rows = np.unique(self._embeddings[list(candidates), 0], axis=0, return_index=True)
        ranks = range(1, min(NEIGHBOUR_COUNT + 1, len(points)) + 1)
        tree, embeddings = KDTree(points), self._embeddings[list(queries)]
        _, nearest = tree.query(embeddings[:, 0], k=list(ranks), eps=2)
        _, reoriented = tree.query(embeddings[:, 1:], eps=2, distance_upper_bound=MAX_REORIENTED_DISTANCE)
        indices = np.append(np.asarray(candidates)[first_rows], -1)  # the tree gives len(points) for no match
        for query, row in zip(queries, indices[np.hstack([nearest, reoriented])].tolist(), strict=True):
            yield from ((query, neighbour) for neighbour in row if neighbour not in (query, -1))

    def _compare_images(self, first_index: int, second_index: int) -> bool:
        first, second = self.images[first_index], self.images[second_index]
        if first.statistics.sha256 == second.statistics.sha256:
            return True
        distances = np.count_nonzero(self._hashes[first_index, 0] != self._hashes[second_index], axis=1)
        if not (orientations := np.flatnonzero(distances <= MAX_HASH_DISTANCE).tolist()):
            return False
        if self._camera_by_index.get(first_index, -1) == self._camera_by_index.get(second_index):
            difference = cv2.absdiff(first.statistics.thumbnail, second.statistics.thumbnail)
            if np.mean(difference <= MAX_BACKGROUND_DIFFERENCE) > 0.5:  # the camera has not moved
                # On a symmetric background, an animal that crosses the view looks like its own mirror image.
                return 0 in orientations and self._compare_content(first, second, 0, is_aligned=True)
        return any(self._compare_content(first, second, orientation) for orientation in orientations)

    def _compare_content(
        self, first: SourceImage, second: SourceImage, orientation: int, is_aligned: bool = False
    ) -> bool:
        """`orientation` is an index into `list_orientations`, and applies to `second`."""
        fixed, moving = first.statistics.thumbnail, second.statistics.thumbnail
        moving = np.ascontiguousarray(list_orientations(moving)[orientation]) if orientation else moving
        ssim = compute_ssim_map(fixed, moving)
        # Alignment is slow. A low-contrast floor differs little even after a shift, so check its SSIM too.
        is_aligned = is_aligned and bool(np.mean(ssim > MIN_ALIGNED_SSIM) > 0.5)
        if ssim.min() <= MIN_STATIC_SSIM and not is_aligned:
            aligned_ssim = compute_ssim_map(fixed, _align_image(moving, fixed))
            ssim = aligned_ssim if aligned_ssim.mean() > ssim.mean() else ssim
        if ssim.mean() <= MIN_SSIM:
            return False
        # The floor alone gives a fixed camera a high mean SSIM, so also check that no animal has moved.
        is_static = bool(ssim.min() > MIN_STATIC_SSIM)
        if not self._compare_boxes or (orientation and not is_static):  # a pen can be nearly symmetric
            return is_static
        boxes = _get_normalised_boxes(first.image), _get_normalised_boxes(second.image, orientation)
        box_sides = np.concatenate(boxes)[:, 2:]
        if is_static and len(box_sides) and np.median(box_sides) < MIN_VISIBLE_BOX_FRACTION:
            return _compute_matched_fraction(*boxes, min_iou=0.3) >= 0.5
        return is_static or _compute_matched_fraction(*boxes, min_iou=0.7) >= 0.9


def _compute_spectra(thumbnail: Pixels) -> NDArray[np.float64]:
    """Return the 63 lowest AC coefficients of the DCT, normalised, in the order of `list_orientations`.

    Thresholding them at the median gives pHash. A reflection only negates the odd frequencies of its axis.
    """
    signs, block = (-1) ** np.arange(8), cv2.dct(thumbnail.astype(np.float64))[:8, :8]
    blocks = []
    for oriented in (block, block * signs):
        for _ in range(4):
            blocks.append(oriented)
            oriented = (oriented * signs).T  # as np.rot90
    spectra = np.reshape(blocks, (8, 64))[:, 1:]
    return spectra / (np.linalg.norm(spectra[0]) + 1)


def _align_image(moving: Pixels, fixed: Pixels) -> Pixels:
    """Undo a slight crop or camera shake, which the perceptual hash tolerates but SSIM does not."""
    identity = np.eye(2, 3, dtype=np.float32)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3
    try:
        _, warp = cv2.findTransformECC(fixed, moving, identity.copy(), cv2.MOTION_AFFINE, criteria)
    except cv2.error:  # ECC does not converge on unrelated images
        return moving
    side = len(fixed)
    corners = [[0, side, 0, side], [0, 0, side, side], [1] * 4]
    if np.abs((warp - identity) @ corners).max() > MAX_ALIGNMENT_SHIFT * side:
        return moving
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(moving, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT_101)
    # Take uncovered pixels from `fixed`. BORDER_TRANSPARENT would extrapolate some of them in OpenCV 5.
    rows, columns = np.indices(fixed.shape)
    source_xy = np.dstack([columns, rows]) @ warp[:, :2].T + warp[:, 2]
    return np.where(((source_xy >= 0) & (source_xy < side)).all(-1), warped, fixed)


def compute_ssim_map(first: Pixels, second: Pixels) -> NDArray[np.float32]:
    """Return the SSIM of two (height, width) images in each 7 x 7 window, as (height - 6, width - 6)."""
    x, y = first.astype(np.float32), second.astype(np.float32)
    mean_x, mean_y, mean_xy, mean_squares = (cv2.blur(term, (7, 7)) for term in (x, y, x * y, x * x + y * y))
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    numerator = (2 * product + c1) * (2 * (mean_xy - product) + c2)
    return (numerator / ((squares + c1) * (mean_squares - squares + c2)))[3:-3, 3:-3]


def _get_normalised_boxes(image: LabelledImage, orientation: int = 0) -> NDArray[np.float64]:
    boxes = np.reshape([annotation.bbox for annotation in image.annotations], (-1, 4))
    left, top, width, height = (boxes / ((image.width, image.height) * 2)).T
    is_mirrored, turns = divmod(orientation, 4)
    left = 1 - left - width if is_mirrored else left
    for _ in range(turns):  # anticlockwise
        left, top, width, height = top, 1 - left - width, height, width
    return np.column_stack([left, top, width, height])


def _compute_matched_fraction(first: np.ndarray, second: np.ndarray, min_iou: float) -> float:
    """Return the fraction of boxes that have a match in the other image, for the image where it is lower."""
    if not len(first) or not len(second):
        return float(len(first) == len(second))
    is_match = iou(first, second, [0] * len(second)) >= min_iou
    return float(min(is_match.any(axis=0).mean(), is_match.any(axis=1).mean()))


@dataclass(frozen=True)
class QualityFlag:
    name: str  # a key of FLAG_DESCRIPTIONS
    image_index: int
    detail: str = ""
    original_index: int | None = None  # for a duplicate


def parse_flag_names(option: str | Iterable[str]) -> frozenset[str]:
    """Parse `--drop`: separate or comma-joined flag names, or `all`."""
    texts = [option] if isinstance(option, str) else option
    names = {name.strip().lower().replace("_", "-") for text in texts for name in text.split(",")} - {""}
    names = {name.replace("gray", "grey").removeprefix("near-").removesuffix("s") for name in names}
    if unknown := sorted(names - {*FLAG_DESCRIPTIONS, "all"}):
        raise InputError(f"--drop {', '.join(unknown)}: choose from {', '.join(FLAG_DESCRIPTIONS)} or all.")
    return frozenset(FLAG_DESCRIPTIONS if "all" in names else names)


def flag_low_quality(images: Sequence[SourceImage]) -> list[QualityFlag]:
    sizes = np.array([source.statistics.stored_size for source in images], float)
    sides, aspect_ratios = np.sqrt(sizes.prod(axis=1)), sizes.max(axis=1) / sizes.min(axis=1)
    min_side = np.quantile(sides, 0.25, method="higher") / OUTLIER_SIZE_FACTOR
    max_side = np.quantile(sides, 0.75, method="lower") * OUTLIER_SIZE_FACTOR
    max_aspect_ratio = max(OUTLIER_ASPECT_RATIO, 1.5 * float(np.median(aspect_ratios)))
    flags = []
    for index, source in enumerate(images):
        stats, size = source.statistics, f"{source.image.width} x {source.image.height}"
        is_flat = stats.entropy_bits < MIN_ENTROPY_BITS
        checks = {
            "dark": (stats.highlights < MIN_HIGHLIGHTS, f"highlights at {stats.highlights:.0%}"),
            "bright": (stats.shadows > MAX_SHADOWS, f"shadows at {stats.shadows:.0%}"),
            "blurry": (stats.sharpness < MIN_SHARPNESS and not is_flat, f"sharpness {stats.sharpness:.2f}"),
            "low-information": (is_flat, f"{abs(stats.entropy_bits):.1f} bits per pixel"),
            "odd-size": (not min_side <= sides[index] <= max_side, size),  # resolution outlier
            "odd-shape": (aspect_ratios[index] > max_aspect_ratio, size),  # aspect ratio outlier
            "greyscale": (stats.is_grey, ""),
        }
        flags += [QualityFlag(name, index, detail) for name, (is_set, detail) in checks.items() if is_set]
    return flags


def flag_duplicates(splits: dict[int, Split], duplicates: DuplicateIndex) -> list[QualityFlag]:
    """Flag duplicates among the keys of `splits`. Held-out, then annotated images count as the originals."""
    images, ranks = duplicates.images, {"test": 0, "val": 1, "train": 2}
    order = sorted(splits, key=lambda index: (ranks[splits[index]], not images[index].image.annotations))
    return [
        QualityFlag("duplicate", index, f"duplicates {images[original].image.path.name}", original)
        for index, original in sorted(duplicates.find_originals(order).items())
    ]
