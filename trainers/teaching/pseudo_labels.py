"""Labelling footage with a teacher, into a model-labelled dataset."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image

from synth.datasets.annotations import Category, LabelledImage, has_objects
from synth.datasets.class_mapping import list_annotated_classes
from synth.datasets.folder import write_dataset
from synth.datasets.manifest import MANIFEST_FILE, read_manifest
from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.importing.quality_filters import SourceImage, compute_all_file_statistics
from synth.importing.splits import SPLIT_VERSION
from synth.output_paths import lock_output_directory, validate_no_overlap, validate_output_directory
from synth.progress import track_progress
from trainers.footage.diversity import select_farthest_points
from trainers.footage.held_out import find_leaking_frames
from trainers.footage.sampling import JPEG_QUALITY, SampledFrame, iter_adjacent_frames, sample_frames
from trainers.footage.sources import find_footage_files
from trainers.teaching import RENDERS
from trainers.teaching.cache import ResultCache, compute_digest, identify_file
from trainers.teaching.filters import ignore_transient_objects
from trainers.teaching.masks import BoxSegmenter
from trainers.teaching.teachers import Teacher, TeacherSelector, identify_teacher
from trainers.tiling import ImageArray
from trainers.training.data import TrainingData

log = logging.getLogger(__name__)

RECORD_KEY = "model_labelled"  # in the manifest's `imported`
CACHE_DIRECTORY = ".teacher_cache"  # exists until the dataset is complete
MAX_FRAMES, MAX_CUDA_FRAMES, MAX_MASK_FRAMES = 300, 2000, 100
MAX_TEACHER_PIXELS = 30_000_000  # without CUDA, of the `renders` teacher's inputs: about five CPU-minutes
MIN_FRAMES = 24
MIN_OBJECTS, MIN_OBJECTS_PER_FRAME = 3, 0.1  # fewer are probably false positives
MIN_CONFIDENT_FRACTION = 0.4  # of objects among objects and ignore regions; below it, a teacher guesses


@dataclass(frozen=True)
class PseudoLabels:
    directory: Path
    teacher: str  # `renders`, or a MODEL
    reason: str  # a sentence that says which teacher was chosen, and why
    confidence: float  # the minimum score of an object
    frame_count: int
    skipped_frame_count: int  # frames in which the teacher found no object
    box_count: int
    ignore_region_count: int


def label_footage(
    sources: Sequence[Path],
    output_directory: Path,
    *,
    teacher: str,
    data: TrainingData,
    masks: bool,
    seed: int,
    device: str,
) -> PseudoLabels:
    """Label diverse frames of `sources` with `teacher`: `auto`, `renders` or a MODEL.

    A complete `output_directory` is reused, including any corrections. Raise InputError if it was made from
    other inputs, if a MODEL misses most animals, or if the teacher finds almost none.
    """
    validate_no_overlap(output_directory, [*sources, *(dataset.path for dataset in data.datasets)])
    inputs = _identify_inputs(sources, teacher, data, masks, seed)
    cache = ResultCache(output_directory / CACHE_DIRECTORY)
    if not cache.directory.is_dir() and not (output_directory / MANIFEST_FILE).exists():
        validate_output_directory(output_directory)
    with lock_output_directory(output_directory):
        if (output_directory / MANIFEST_FILE).exists():
            labels = _read_labels(output_directory, inputs)
            log.info("%s", labels.reason)
        else:
            cache.directory.mkdir(exist_ok=True)
            segmenter = BoxSegmenter(cache, device) if masks else None  # a failed download costs no training
            frames = _select_frames(sources, data, cache.directory / "frames", device)
            chosen, clause = TeacherSelector(data, frames, cache, seed, device).select_teacher(teacher)
            reason = f"The teacher is {chosen.name}, because {clause}."
            log.info("%s", reason)  # before the labelling, which can fail
            frames = frames[: _limit_frame_count(frames, chosen, masks, device)]
            images = _label_frames(frames, chosen, segmenter, output_directory / "images" / "train")
            crowd_flags = [label.iscrowd for image in images for label in image.annotations]
            counts = len(images), len(frames) - len(images), crowd_flags.count(False), crowd_flags.count(True)
            labels = PseudoLabels(output_directory, chosen.name, reason, chosen.confidence, *counts)
            _write_labels(labels, images, data.classes, inputs, masks)
        shutil.rmtree(cache.directory, ignore_errors=True)
    log.info(
        "It labelled %d animals and %d ignore regions in %d frames, and found none in %d others: %s",
        *(labels.box_count, labels.ignore_region_count, labels.frame_count),
        *(labels.skipped_frame_count, output_directory),
    )
    return labels


def _identify_inputs(
    sources: Sequence[Path], teacher: str, data: TrainingData, masks: bool, seed: int
) -> dict[str, str]:
    """Return a hash for each input, by its name in an error message. Paths do not affect the hashes."""
    files = find_footage_files(sources)
    test_digests = sorted(data.identities[image.path].digest for image in data.get_images("real", "test"))
    return {
        "--unlabelled": compute_digest(sorted(map(identify_file, (*files.images, *files.videos)))),
        "--teacher": compute_digest(identify_teacher(teacher)),
        "--sim": data.compute_fingerprint("sim"),
        "--real": compute_digest(data.compute_fingerprint("real"), test_digests),
        "--classes": compute_digest(data.classes),
        "--seed": str(seed),
        "the model's need for masks": str(masks),
    }


def _read_labels(directory: Path, inputs: dict[str, str]) -> PseudoLabels:
    record = dict(read_manifest(directory).imported.get(RECORD_KEY, {}))
    if not record:
        raise InputError(f"{directory} already contains another dataset. Choose another --out.")
    stored_inputs = record.pop("inputs")
    if changed := [name for name, value in inputs.items() if stored_inputs.get(name) != value]:
        raise InputError(
            f"{directory} has pseudo-labels of other inputs: {', '.join(changed)} changed. "
            "Restore them to resume, or use a new --out."
        )
    return PseudoLabels(directory, **record)


def _select_frames(
    sources: Sequence[Path], data: TrainingData, directory: Path, device: str
) -> list[SampledFrame]:
    """Return the frames that are neither held out nor labelled, so that each prefix of them is diverse."""
    count = MAX_CUDA_FRAMES if device.startswith("cuda") else MAX_FRAMES
    sampled = sample_frames(sources, count, directory, data.get_images("real", "val", "test"))
    order = select_farthest_points(np.stack([frame.descriptor for frame in sampled]), len(sampled))
    frames = [sampled[index] for index in order]
    if labelled := data.get_images("real", "train"):
        # Without times, only duplicates match: the neighbours of a training frame are useful.
        all_statistics = compute_all_file_statistics([frame.path for frame in frames])
        images = [
            SourceImage(LabelledImage(frame.path, frame.width, frame.height), statistics)
            for frame, statistics in zip(frames, all_statistics, strict=True)
            if not isinstance(statistics, str)  # `sample_frames` has read them all
        ]
        duplicates = find_leaking_frames(images, [None] * len(images), {}, labelled)
        frames = [frame for index, frame in enumerate(frames) if index not in duplicates]
    if not frames:
        raise InputError("Every frame of --unlabelled already has labels in --real. Give other footage.")
    return frames


def _limit_frame_count(frames: Sequence[SampledFrame], teacher: Teacher, masks: bool, device: str) -> int:
    if device.startswith("cuda"):
        return len(frames)
    count = MAX_MASK_FRAMES if masks else len(frames)
    if teacher.input_px:
        aspect_ratio = np.mean([min(f.width, f.height) / max(f.width, f.height) for f in frames])
        count = min(count, max(MIN_FRAMES, int(MAX_TEACHER_PIXELS / (teacher.input_px**2 * aspect_ratio))))
    return count


def _label_frames(
    frames: Sequence[SampledFrame], teacher: Teacher, segmenter: BoxSegmenter | None, directory: Path
) -> list[LabelledImage]:
    """Save the frames that have an object in `directory`. In the others, the teacher may be blind."""
    shutil.rmtree(directory, ignore_errors=True)  # of an interrupted run
    directory.mkdir(parents=True)
    images, label_count = [], 0
    frames = sorted(frames, key=lambda frame: (frame.source, frame.time_s or 0))
    # The `renders` teacher already requires two views of each frame to agree.
    neighbours: Iterator[list[ImageArray]] = (
        repeat([]) if teacher.name == RENDERS else iter_adjacent_frames(frames)
    )
    for index, frame in enumerate(track_progress(frames, f"Labelling with {teacher.name}", "frames")):
        rgb, adjacent_frames = read_picture(frame.path), next(neighbours)
        image = LabelledImage(frame.path, frame.width, frame.height, teacher.label_image(rgb))
        if adjacent_frames and has_objects([image]):
            labels = ignore_transient_objects(image.annotations, map(teacher.label_image, adjacent_frames))
            image = replace(image, annotations=labels)
        label_count += len(image.annotations)
        if segmenter and has_objects([image]):
            image = replace(image, annotations=segmenter.add_masks(rgb, image.annotations))
        if has_objects([image]):
            path = directory / f"{index:04d}_{re.sub(r'[^\w-]', '_', frame.path.stem)[-50:]}.jpg"
            Image.fromarray(rgb).save(path, quality=JPEG_QUALITY, subsampling=0)
            images.append(replace(image, path=path, split="train", scene={"labels": "model-labelled"}))
    object_count = sum(not label.iscrowd for image in images for label in image.annotations)
    if object_count < max(
        MIN_OBJECTS, MIN_OBJECTS_PER_FRAME * len(frames), MIN_CONFIDENT_FRACTION * label_count
    ):
        raise InputError(
            f"The teacher, {teacher.name}, found {object_count} animals and "
            f"{label_count - object_count} uncertain boxes in {len(frames)} frames of --unlabelled, so "
            "nothing was trained. If the footage shows animals, make the renders resemble it, "
            "label a few frames for --real, or choose another --teacher."
        )
    if missing := [name for name in teacher.classes if name not in list_annotated_classes(images)]:
        log.warning(
            "The teacher found no %s. Any in the footage have wrong labels or none.", " or ".join(missing)
        )
    return images


def _write_labels(
    labels: PseudoLabels,
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    inputs: dict[str, str],
    masks: bool,
) -> None:
    record = {name: value for name, value in asdict(labels).items() if name != "directory"}
    write_dataset(
        labels.directory,
        [Category(name) for name in classes],
        images,
        yolo="segment" if masks else "detect",
        name="Model-labelled frames",
        imported={RECORD_KEY: record | {"inputs": inputs}, "split_version": SPLIT_VERSION},
    )
