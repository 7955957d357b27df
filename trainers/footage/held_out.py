"""Finding the frames that duplicate a held-out image, or that are near one in a video."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import maximum_filter1d

from synth.datasets.annotations import LabelledImage
from synth.datasets.pictures import Pixels, read_picture
from synth.datasets.signatures import SignatureIndex, compute_signature, list_orientations
from synth.importing.partitioning import GAP_FRACTION
from synth.importing.quality_filters import (
    MIN_VISIBLE_BOX_FRACTION,
    DuplicateIndex,
    IndexPair,
    SourceImage,
    compute_all_file_statistics,
)
from synth.importing.sequences import compute_correlation, find_sequences
from trainers.footage.diversity import compute_descriptors, compute_squared_distances
from trainers.footage.seeking import VideoTiming
from trainers.image_identity import MIN_MATCHING_CENTRE_FRACTION

MIN_GAP_S, MAX_GAP_S = 1, 60  # limits of the interval that is excluded on each side of a held-out frame
MAX_STEP_FRACTION = 0.6  # of the squared distance between two frames; one midway is at about a half
DETAIL_SIZE_PX = 512
MIN_BOX_CORRELATION = 0.8


def find_leaking_frames(
    frames: Sequence[SourceImage],
    times_s: Sequence[float | None],
    videos: Mapping[Path, VideoTiming],
    held_out: Sequence[LabelledImage],
) -> set[int]:
    """Return indices into `frames`. The frames of each video are in time order, and have `times_s`."""
    all_statistics = compute_all_file_statistics([image.path for image in held_out])
    references = [
        SourceImage(image, statistics)
        for image, statistics in zip(held_out, all_statistics, strict=True)
        if not isinstance(statistics, str)
    ]
    duplicates = _find_duplicates(frames, references)
    leaks = {index for index, _ in duplicates} | {*_find_neighbouring_stills(frames, references)}
    frames_by_video: dict[Path, dict[int, SourceImage]] = defaultdict(dict)
    for index, frame in enumerate(frames):
        if frame.video_frame:
            frames_by_video[frame.video_frame[0]][index] = frame
    for path, video_frames in frames_by_video.items():
        gap_s = np.clip(GAP_FRACTION * videos[path].duration_s, MIN_GAP_S, MAX_GAP_S)
        windows = [
            (times_s[index], _get_gap_s(image, gap_s) if is_certain else MIN_GAP_S)
            for image, index, is_certain in _locate_references(video_frames, references, duplicates)
        ]
        # `synth import` and `synth select` put the video's name and the frame's index in the file name.
        pattern = re.compile(re.escape(path.stem) + r"(?:-\d+)?_frame_(\d{6,9})")
        windows += [
            (int(match[1]) / videos[path].fps, _get_gap_s(image, gap_s))
            for image in held_out
            if (match := pattern.search(image.path.stem))
        ]
        centres_s, radii_s = np.array(windows, float).reshape(-1, 2).T
        offsets_s = np.subtract.outer(np.array(times_s, float)[list(video_frames)], centres_s)
        leaks.update(compress(video_frames, (np.abs(offsets_s) <= radii_s).any(axis=1)))
    return leaks


def _get_gap_s(reference: LabelledImage, held_out_gap_s: float) -> float:
    """A train image gets the minimum, since the full gaps of 17 images can cover a whole video."""
    return MIN_GAP_S if reference.split == "train" else held_out_gap_s


def _find_neighbouring_stills(
    frames: Sequence[SourceImage], references: Sequence[SourceImage]
) -> Iterator[int]:
    """Yield the indices of the still images that `synth import` would put in the gap around a reference."""
    stills = {index: frame for index, frame in enumerate(frames) if not frame.video_frame}
    indices = list(stills)
    sources = (*stills.values(), *(source for source in references if source.image.split != "train"))
    # `find_sequences` separates directories, but labelled frames are usually copied out of the footage.
    images = [replace(item, image=replace(item.image, path=Path(item.image.path.name))) for item in sources]
    for sequence in map(np.array, find_sequences(images)):
        is_reference, gap_size = sequence >= len(stills), math.ceil(GAP_FRACTION * len(sequence))
        is_near = maximum_filter1d(is_reference, 2 * gap_size + 1) & ~is_reference
        yield from (indices[row] for row in sequence[is_near])


def _find_duplicates(frames: Sequence[SourceImage], references: Sequence[SourceImage]) -> set[IndexPair]:
    """Return pairs of an index into `frames` and an index into `references`."""
    if not references:
        return set()
    index = DuplicateIndex([*frames, *references], compare_boxes=False)
    frame_indices, reference_indices = range(len(frames)), range(len(frames), len(index.images))
    # Nearest neighbours are not symmetric, so search in both directions.
    pairs = {*index.find_matches(frame_indices, reference_indices).items()}
    pairs |= {pair[::-1] for pair in index.find_matches(reference_indices, frame_indices).items()}
    pairs = {(first, second - len(frames)) for first, second in pairs}
    # A signature tolerates stronger compression than the SSIM of `DuplicateIndex`.
    signatures = SignatureIndex(compute_signature(reference.image.path) for reference in references)
    matches = (signatures.find_match(compute_signature(frame.image.path)) for frame in frames)
    pairs |= {(first, second) for first, second in enumerate(matches) if second is not None}
    return {pair for pair in pairs if _has_same_animals(frames[pair[0]].image, references[pair[1]].image)}


def _has_same_animals(frame: LabelledImage, reference: LabelledImage) -> bool:
    """Compare the boxes of `reference` if they are too small for `DuplicateIndex` to see them move."""
    boxes = np.reshape([label.bbox for label in reference.annotations if not label.iscrowd], (-1, 4))
    boxes = boxes / np.tile([reference.width, reference.height], 2)
    if not len(boxes) or np.median(boxes[:, 2:]) >= MIN_VISIBLE_BOX_FRACTION:
        return True
    corners = (np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) * DETAIL_SIZE_PX).astype(int)
    regions = [
        np.s_[max(top - 2, 0) : bottom + 3, max(left - 2, 0) : right + 3]
        for left, top, right, bottom in corners
    ]
    expected = _read_detail(reference.path)
    return any(
        np.mean(
            [compute_correlation(grey[region], expected[region]) >= MIN_BOX_CORRELATION for region in regions]
        )
        >= MIN_MATCHING_CENTRE_FRACTION
        for grey in list_orientations(_read_detail(frame.path))
    )


def _read_detail(path: Path) -> Pixels:
    grey = cv2.cvtColor(read_picture(path), cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (DETAIL_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA), np.uint8)


def _locate_references(
    frames: Mapping[int, SourceImage], references: Sequence[SourceImage], duplicates: set[IndexPair]
) -> Iterator[tuple[LabelledImage, int, bool]]:
    """Yield each reference that may be from the video of `frames`, with the nearest key and a flag.

    Only that one counts, because a reference of an empty pen duplicates frames throughout the video. Most
    frames are never decoded. A reference among them is nearer to a decoded frame than that frame's neighbour
    is. So are some references from other days, so the flag says whether it is much nearer, or a duplicate.
    """
    descriptors = compute_descriptors([frame.statistics.thumbnail for frame in frames.values()])
    steps = np.square(np.diff(descriptors, axis=0)).sum(axis=1)
    limits = np.maximum(np.append(steps, 0), np.append(0, steps))
    indices, queries = list(frames), compute_descriptors([image.statistics.thumbnail for image in references])
    for reference_index, query in enumerate(queries):
        distances = compute_squared_distances(descriptors, query)
        row = int(distances.argmin())
        is_duplicate = (indices[row], reference_index) in duplicates
        if is_duplicate or distances[row] < limits[row]:
            is_certain = is_duplicate or distances[row] < MAX_STEP_FRACTION * limits[row]
            yield references[reference_index].image, indices[row], is_certain
