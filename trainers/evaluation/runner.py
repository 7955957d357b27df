"""Selection of the images to evaluate on, and inference over them."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Literal

import numpy as np

from synth.datasets import class_mapping
from synth.datasets.annotations import SPLITS, Dataset, LabelledImage, Split, has_objects
from synth.datasets.class_mapping import ClassMappingOption
from synth.datasets.manifest import MANIFEST_FILE
from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.importing.load import MIN_TEST_IMAGES, LoadedSource, get_split_size_warnings, load_source
from synth.numerics import sample_evenly
from synth.progress import track_progress
from trainers.evaluation.metrics import DetectionMatches, match_detections
from trainers.evaluation.training_classes import resolve_class_mapping
from trainers.image_identity import compute_file_digest
from trainers.inference.backends import InferenceBackend
from trainers.inference.detections import Detections
from trainers.inference.detector import Detector
from trainers.keypoints import has_keypoints
from trainers.provenance import TrainingProvenance

log = logging.getLogger(__name__)

SplitChoice = Split | Literal["all"]

MIN_SCORE = 0.001  # AP needs the whole precision-recall curve
LATENCY_IMAGE_COUNT = 9


@dataclass(frozen=True)
class EvaluationSet:
    dataset: Dataset
    split: SplitChoice
    training_image_count: int  # images of `dataset` that the model was trained or validated on
    excluded_image_count: int  # such images of `split` that are not in `dataset`
    warnings: list[str]


def load_evaluation_data(
    backend: InferenceBackend,
    source: str | Path,
    images: str | Path | None,
    classes: ClassMappingOption,
    loaded: LoadedSource | None = None,  # the result of `load_source`, if the caller has it
) -> LoadedSource:
    """Load and validate labelled data. Classes that `classes` does not name are mapped as in training."""
    loaded, model_classes = loaded or load_source(source, images=images), backend.run_metadata.classes
    if _has_changed_splits(loaded, backend.training_digests):
        loaded = load_source(source, images=images, split_version=1)
    mapping = resolve_class_mapping(loaded, classes, backend.training_digests, model_classes)
    subsets = [
        class_mapping.apply_class_mapping(subset, mapping)
        for subset in (loaded.dataset, loaded.gap_frames)  # gap frames are in no split, to prevent leakage
    ]
    model_names = map_to_model_classes(subsets[0], model_classes)
    class_mapping.warn_about_inexact_matches(model_names, str(source), "the model")
    task = backend.run_metadata.task
    subsets = [replace(subset, images=task.prepare_labels(subset, source)) for subset in subsets]
    return replace(loaded, dataset=subsets[0], gap_frames=subsets[1])


def _has_changed_splits(loaded: LoadedSource, provenance: TrainingProvenance) -> bool:
    """Return True if a release up to 0.3.0 trained the model on images of today's generated test split."""
    digests = {digest for entry in provenance.sources if entry.is_legacy for digest in entry.digests}
    if not digests or "test" in loaded.source_splits:
        return False
    return any(
        compute_file_digest(image.path) in digests for image in loaded.dataset.select_split("test").images
    )


def map_to_model_classes(dataset: Dataset, model_classes: Sequence[str]) -> dict[str, str]:
    """Map the dataset's class names to the model's. Raise InputError if an annotated class has no match."""
    names = [category.name for category in dataset.categories]
    model_names = class_mapping.match_class_names(names, model_classes)
    for name in class_mapping.list_annotated_classes(dataset.images):
        if name not in model_names:
            classes_by_source = {"The dataset": names, "The model": model_classes}
            raise class_mapping.ClassMismatchError(name, model_classes[0], classes_by_source)
    return model_names


def select_evaluation_set(
    loaded: LoadedSource, source: Path, split: SplitChoice | None, provenance: TrainingProvenance
) -> EvaluationSet:
    """Select the images of `split`. Only an explicit train, val or all includes training images."""
    if split not in (*SPLITS, "all", None):
        raise InputError(f"--split {split}: choose from {', '.join(SPLITS)} and all.")
    full_dataset = replace(loaded.dataset, images=loaded.dataset.images + loaded.gap_frames.images)
    is_held_out = split in ("test", None)
    if split is None and (loaded.source_splits or (source / MANIFEST_FILE).is_file()):
        split = "test"
    dataset = full_dataset if split in ("all", None) else full_dataset.select_split(split)
    training_paths = provenance.find_training_images(dataset.images)
    if split is None:
        split, dataset = _select_from_unsplit(loaded, full_dataset, training_paths)
    if not has_objects(dataset.images):
        labelled = [name for name in SPLITS if has_objects(full_dataset.select_split(name).images)]
        if not labelled:
            raise InputError(f"{source} has no labelled animal to score. `synth predict` needs no labels.")
        raise InputError(f"{source} has no labelled animal in its {split} split. Use --split {labelled[-1]}.")

    if split == "all" and loaded.gap_frames.images and dataset is full_dataset:
        log.info("All images are scored, including the frames in the gaps between splits.")
    unseen_images = tuple(image for image in dataset.images if image.path not in training_paths)
    leaked_count, warnings = len(dataset.images) - len(unseen_images), []
    leak = f"The model was trained or validated on {leaked_count} of these {len(dataset.images)} images"
    if leaked_count and is_held_out:
        if not has_objects(unseen_images):
            raise InputError(
                f"{source}: {leak}, and no other has a labelled animal. Evaluate it on held-out images, "
                "or pass --split all for an inflated score."
            )
        dataset = replace(dataset, images=unseen_images)
        warnings.append(f"{leak}, or on copies of them. Those are excluded from the scores.")
    elif leaked_count:
        warnings.append(f"{leak}, so the scores are inflated. Evaluate it on held-out images.")
    warnings += check_sample_size(len(dataset.images))
    if split == "test":
        size_warnings = get_split_size_warnings(Counter(image.split for image in loaded.dataset.images))
        warnings += [warning for warning in loaded.warnings if warning not in size_warnings]
    excluded_count = leaked_count if is_held_out else 0
    return EvaluationSet(dataset, split, leaked_count - excluded_count, excluded_count, warnings)


def _select_from_unsplit(
    loaded: LoadedSource, full_dataset: Dataset, training_paths: set[Path]
) -> tuple[SplitChoice, Dataset]:
    """Return all of a new dataset, or the test split that training held out.

    Generated splits depend on the files and the release. If training had other splits, return every image
    except the gap frames, and the caller excludes the training images.
    """
    if not training_paths:
        return "all", full_dataset
    test = loaded.dataset.select_split("test")
    if has_objects(test.images) and not any(image.path in training_paths for image in test.images):
        return "test", test
    return "all", loaded.dataset


def check_sample_size(image_count: int) -> list[str]:
    """Return a list with one warning if `image_count` is too small for a reliable score, else empty."""
    if image_count >= MIN_TEST_IMAGES:
        return []
    return [
        f"Only {image_count} image{' was' if image_count == 1 else 's were'} scored. With fewer than "
        f"{MIN_TEST_IMAGES}, scores are unreliable and their confidence intervals are too narrow."
    ]


def match_dataset(
    detector: Detector,
    dataset: Dataset,
    max_detections: int | None = None,
    on_detections: Callable[[LabelledImage, Detections], None] | None = None,
) -> DetectionMatches:
    """Run `detector` on every image and match it to the labels. Undeclared classes are not scored.

    `on_detections` receives each image's detections with their masks, which the result omits.
    """
    model_names = map_to_model_classes(dataset, detector.card.classes)  # `card` is the RunMetadata
    is_scored = np.array([name in model_names.values() for name in detector.card.classes])
    max_detections = max_detections or get_max_detections(detector, dataset)
    labels = (label for image in dataset.images for label in image.annotations if not label.iscrowd)
    scores_keypoints = any(map(has_keypoints, labels))  # otherwise a pose model is scored on its boxes

    def detect_objects(image: LabelledImage) -> tuple[LabelledImage, Detections]:
        detections = detector.detect(read_picture(image.path), MIN_SCORE, max_detections)
        detections = detections if scores_keypoints else replace(detections, keypoints=None)
        renamed = class_mapping.rename_annotations(image, model_names)
        if on_detections:
            on_detections(renamed, detections)
        return renamed, detections[is_scored[detections.classes]]

    images = track_progress(dataset.images, "Scoring", "images")
    return match_detections(detector.card.classes, map(detect_objects, images))


def get_max_detections(detector: Detector, dataset: Dataset) -> int:
    """Return the run's detection limit per image, raised to twice the largest label count of `dataset`."""
    max_label_count = max((len(image.annotations) for image in dataset.images), default=0)
    return max(detector.card.max_detections, 2 * max_label_count)


def measure_latency_ms(detector: Detector, dataset: Dataset, confidence: float) -> float:
    """Return the median time from decoded pixels to boxes at `confidence`. `MIN_SCORE` would be slower."""
    durations_s = []
    for image in sample_evenly(dataset.images, LATENCY_IMAGE_COUNT):
        rgb, start_s = read_picture(image.path), perf_counter()
        detector.detect(rgb, confidence)
        durations_s.append(perf_counter() - start_s)
    return 1000 * float(np.median(durations_s))
