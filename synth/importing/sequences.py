"""Finding the images that are frames of one camera, and their order in time."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from synth.importing.file_index import SPLIT_ALIASES, get_directory_tag, natural_sort_key
from synth.importing.quality_filters import SourceImage

MIN_SEQUENCE_LENGTH = 4
MIN_NEIGHBOUR_CORRELATION = 0.6  # between consecutive frames; unrelated images are near 0.1
MIN_BACKGROUND_CORRELATION = 0.2  # between a frame and the mean of the others; unrelated images are under 0.1
MAX_SAMPLED_FRAMES = 100
MAX_FRAME_INTERVAL_S = 600

_ROBOFLOW_SUFFIX = re.compile(r"(_(jpe?g|png|bmp|webp))?\.rf\.[0-9a-z]+$", re.IGNORECASE)
_TIMESTAMP = re.compile(r"(?<!\d)(?:19|20)\d\d\D?[01]\d\D?[0-3]\d\D{0,4}[0-2]\d\D?[0-5]\d.*")
_FRAME_WORD = re.compile(r"frame|(?<![a-z])(mp4|mov|avi|mkv)(?![a-z])", re.IGNORECASE)


def get_original_stem(source: SourceImage) -> str:
    """Return the stem without the `_jpg.rf.HASH` suffix that Roboflow gives each augmented copy."""
    return _ROBOFLOW_SUFFIX.sub("", source.image.path.stem)


class _SequenceKey(NamedTuple):
    camera: Hashable
    time: Any  # sortable among the frames of one camera
    is_conclusive: bool  # False if the images must also be shown to be related


def find_sequences(images: Sequence[SourceImage]) -> list[list[int]]:
    """Return the indices of each camera's frames in time order, across the source's split directories."""
    sequences = []
    remaining = dict(enumerate(map(_get_sequence_keys, images)))
    for key_type in ("video", "timestamp", "exif", "counter", "numbers"):
        cameras = defaultdict(list)
        for index, keys in remaining.items():
            if key := keys.get(key_type):
                image = images[index].image
                tags = map(get_directory_tag, image.path.parent.parts)
                directory = tuple(tag for tag in tags if tag and tag not in SPLIT_ALIASES)
                size = image.width, image.height
                cameras[directory, size, key.camera, key.is_conclusive].append((key.time, index))
        for (*_, is_conclusive), timed_indices in cameras.items():
            indices = [index for _, index in sorted(timed_indices)]
            frames = [images[index] for index in indices]
            if len(set(map(get_original_stem, frames))) < MIN_SEQUENCE_LENGTH:
                continue
            is_burst = key_type == "exif" and _has_short_intervals(frames)
            if is_conclusive or is_burst or _has_shared_view(frames):
                sequences.append(indices)
                for index in indices:
                    del remaining[index]
    return sequences


def _get_sequence_keys(source: SourceImage) -> dict[str, _SequenceKey]:
    """Return a key for each type of evidence that the image has for its camera and time."""
    keys, stem = {}, get_original_stem(source)
    if source.video_frame:
        keys["video"] = _SequenceKey(*source.video_frame, True)
    if match := _TIMESTAMP.search(stem):
        keys["timestamp"] = _SequenceKey(stem[: match.start()].casefold(), natural_sort_key(match[0]), True)
    if time := source.statistics.capture_time:
        keys["exif"] = _SequenceKey("", (time, natural_sort_key(stem)), False)
    if len(parts := natural_sort_key(stem.casefold())) > 1:
        # Order by the last number, as in `cam2_0017`, or by all. Unrelated images are numbered too.
        is_frame = bool(_FRAME_WORD.search(stem.casefold()))
        keys["counter"] = _SequenceKey((parts[:-2], parts[-1]), parts[-2], is_frame)
        keys["numbers"] = _SequenceKey(parts[::2], parts[1::2], False)
    return keys


def _has_short_intervals(frames: list[SourceImage]) -> bool:
    times = filter(None, (frame.statistics.capture_time for frame in frames))
    return median((end - start).total_seconds() for start, end in pairwise(times)) <= MAX_FRAME_INTERVAL_S


def _has_shared_view(frames: list[SourceImage]) -> bool:
    """Return True if consecutive frames correlate, as in a pan, or all frames share a static background.

    Augmented copies count once, because their similarity says nothing about time.
    """
    thumbnails = list({get_original_stem(frame): frame.statistics.thumbnail for frame in frames}.values())
    if median(compute_correlation(*pair) for pair in pairwise(thumbnails)) >= MIN_NEIGHBOUR_CORRELATION:
        return True
    sample = np.array(thumbnails[:: len(thumbnails) // MAX_SAMPLED_FRAMES + 1], np.float32)
    # High-pass filter, because unrelated images also share low frequencies such as sky above ground.
    high_passes = [thumbnail - cv2.blur(thumbnail, (9, 9)) for thumbnail in sample]
    total = np.sum(high_passes, axis=0)
    correlations = (compute_correlation(high_pass, total - high_pass) for high_pass in high_passes)
    return median(correlations) >= MIN_BACKGROUND_CORRELATION


def compute_correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the Pearson correlation of two arrays of equal shape, or 0 if either is constant."""
    x, y = first - first.mean(), second - second.mean()
    return float((x * y).sum() / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-9))
