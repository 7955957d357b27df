"""Sampling diverse frames from images and videos, in memory that does not depend on their length."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from synth.datasets.annotations import LabelledImage
from synth.datasets.pictures import Pixels
from synth.datasets.video_reader import DecodedFrame, format_frame_stem, open_video
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.importing.quality_filters import MIN_ENTROPY_BITS, SourceImage, compute_all_file_statistics
from synth.numerics import sample_evenly
from synth.progress import track_progress
from trainers.footage import seeking
from trainers.footage.diversity import compute_descriptors, select_farthest_points
from trainers.footage.held_out import find_leaking_frames
from trainers.footage.sources import find_footage_files

log = logging.getLogger(__name__)

CANDIDATES_PER_FRAME, MIN_CANDIDATE_COUNT = 4, 400  # of images, and again of video frames
MIN_INTERVAL_S = 0.2
JPEG_QUALITY = 95


@dataclass(frozen=True)
class SampledFrame:
    path: Path  # an image file, to be read with `read_picture`; for a still image it is `source`
    source: Path
    time_s: float | None  # from the start of the video; None for a still image
    width: int
    height: int
    descriptor: NDArray[np.float32] = field(compare=False, repr=False)  # see `compute_descriptors`


def sample_frames(
    sources: Iterable[str | Path], count: int, output_directory: Path, held_out: Sequence[LabelledImage] = ()
) -> list[SampledFrame]:
    """Return up to `count` diverse frames of images, videos and directories, by source and then by time.

    Video frames are written to `output_directory` as JPEG files, and still images are not copied. Blank and
    unreadable frames are skipped. So are frames near a `held_out` image or a test image of a source, in
    content or in a video's time. Raises InputError if no frame remains.
    """
    paths = list(map(expand_user_path, sources))
    files, failures = find_footage_files(paths), list[str]()
    candidate_count = max(CANDIDATES_PER_FRAME * count, MIN_CANDIDATE_COUNT)
    videos = {}
    for path in sample_evenly(files.videos, candidate_count):
        try:
            videos[path] = seeking.read_video_timing(path)
        except InputError as error:
            failures.append(str(error))

    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".candidates", dir=output_directory) as temporary_directory:
        candidates = [_Candidate(path, path) for path in sample_evenly(files.images, candidate_count)]
        candidates += _extract_candidates(videos, candidate_count, count, Path(temporary_directory), failures)
        usable, images = _read_candidates(candidates, failures)
        references = {path.resolve(): LabelledImage(path, 1, 1) for path in files.test_images}
        references |= {image.path.resolve(): image for image in held_out}
        leaks = find_leaking_frames(
            images, [candidate.time_s for candidate in usable], videos, list(references.values())
        )
        indices = [index for index in range(len(images)) if index not in leaks]
        skipped = (
            f"Of {len(candidates):,} frames read, {len(candidates) - len(images):,} are blank or unreadable, "
            f"and {len(leaks):,} are too close to a held-out image."
        )
        if not indices:
            message = f"There is no usable frame in {', '.join(map(str, paths))}. {skipped}"
            raise InputError("\n".join([message, *failures[:3]]))
        for message in (*failures, *([skipped] if len(indices) < len(candidates) else [])):
            log.warning("%s", message)

        descriptors = compute_descriptors([images[index].statistics.thumbnail for index in indices])
        frames = []
        for row in sorted(select_farthest_points(descriptors, count)):
            candidate, size = usable[indices[row]], images[indices[row]].statistics.oriented_size
            if candidate.time_s is not None:
                candidate = replace(
                    candidate, path=candidate.path.replace(output_directory / candidate.path.name)
                )
            frames.append(
                SampledFrame(
                    candidate.path, candidate.source, candidate.time_s, *size, descriptors[row].copy()
                )
            )
    return frames


def iter_adjacent_frames(frames: Iterable[SampledFrame], offset_s: float = 0.2) -> Iterator[list[Pixels]]:
    """For each frame, yield the RGB frames `offset_s` before and after it that exist; none for a still image.

    Pass the frames in the order of `sample_frames`, so that each video is read in one pass.
    """
    for source, group in groupby(frames, lambda frame: frame.source):
        times_s = [frame.time_s for frame in group]
        if None in times_s:
            yield from ([] for _ in times_s)
            continue
        centres_s = np.array(times_s)
        # Two readers, because the intervals of consecutive frames can overlap.
        with (
            closing(seeking.iter_frames_at(source, centres_s - offset_s)) as earlier_frames,
            closing(seeking.iter_frames_at(source, centres_s + offset_s)) as later_frames,
        ):
            for centre_s, *pair in zip(centres_s, earlier_frames, later_frames, strict=True):
                yield [
                    frame.to_rgb()
                    for frame in pair
                    if frame and abs(frame.time_s - centre_s) > seeking.TIME_TOLERANCE_S
                ]


@dataclass(frozen=True)
class _Candidate:
    path: Path
    source: Path
    time_s: float | None = None
    frame_index: int = 0


def _extract_candidates(
    videos: Mapping[Path, seeking.VideoTiming],
    candidate_count: int,
    min_count: int,
    directory: Path,
    failures: list[str],
) -> Iterator[_Candidate]:
    """Save about `candidate_count` evenly spaced frames. Only keyframes are decoded if there are enough."""
    total_s = sum(video.duration_s for video in videos.values())
    interval_s, stems = max(total_s / candidate_count, MIN_INTERVAL_S), set[str]()

    def save_frames(frames: Iterable[DecodedFrame], path: Path, stem: str) -> Iterator[_Candidate]:
        for frame in track_progress(frames, f"Sampling {path.name}", "frames"):
            frame_path = directory / f"{format_frame_stem(stem, frame.index)}.jpg"
            Image.fromarray(frame.to_rgb()).save(frame_path, quality=JPEG_QUALITY)
            yield _Candidate(frame_path, path, frame.time_s, frame.index)

    for number, (path, timing) in enumerate(videos.items(), 1):
        stem = path.stem if path.stem.casefold() not in stems else f"{path.stem}-{number}"
        stems.add(stem.casefold())
        try:
            candidates = list(save_frames(seeking.iter_keyframes(path, interval_s), path, stem))
            if len(candidates) < min_count * timing.duration_s / total_s:
                with open_video(path) as video:
                    frames = seeking.iter_spaced_frames(video, interval_s, candidate_count)
                    candidates = list(save_frames(frames, path, stem))
                failures += [f"{video.error}."] if video.error else []
            yield from candidates
        except InputError as error:
            failures.append(str(error))


def _read_candidates(
    candidates: Sequence[_Candidate], failures: list[str]
) -> tuple[list[_Candidate], list[SourceImage]]:
    """Return the candidates that are readable and not blank, and their statistics."""
    usable, images = [], []
    all_statistics = compute_all_file_statistics([candidate.path for candidate in candidates])
    for candidate, statistics in zip(candidates, all_statistics, strict=True):
        if isinstance(statistics, str):
            failures.append(f"{candidate.path} cannot be read ({statistics}).")
        elif statistics.entropy_bits >= MIN_ENTROPY_BITS:
            video_frame = None if candidate.time_s is None else (candidate.source, candidate.frame_index)
            usable.append(candidate)
            images.append(
                SourceImage(LabelledImage(candidate.path, *statistics.oriented_size), statistics, video_frame)
            )
    return usable, images
