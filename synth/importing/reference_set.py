"""The real frames that a fit or a preview may read: the training split, and unlabelled frames."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from synth.datasets.annotations import SPLITS, Dataset, LabelledImage, Split
from synth.datasets.class_mapping import ClassMappingOption
from synth.datasets.pictures import IMAGE_SUFFIXES, UnreadableImageError, read_image_size
from synth.datasets.signatures import SignatureIndex, compute_signature
from synth.errors import InputError
from synth.importing.file_index import ExtractionCache, get_directory_tag
from synth.importing.format_detection import ImportSource
from synth.importing.load import find_native_dataset, load_source, scan_labels
from synth.importing.normalisation import normalise_labels
from synth.importing.raw_annotations import LabelParseResult
from synth.numerics import sample_evenly

log = logging.getLogger(__name__)

HELD_OUT_SPLITS: tuple[Split, ...] = ("val", "test")
DATASET_SUFFIXES = (".yaml", ".yml", ".zip")  # of files that define their own splits
MAX_IMAGES = 60  # labelled, and again unlabelled; more add little, and the probe can score on the rest
MAX_UNSPLIT_IMAGES = 10  # a train directory of up to this many images is read whole


@dataclass(frozen=True)
class ReferenceSet:
    labelled: Dataset
    unlabelled: tuple[LabelledImage, ...]
    held_out_count: int  # labelled images that a generated split reserves for evaluation


def read_reference_set(source: Path, classes: ClassMappingOption = None) -> ReferenceSet:
    """Read what `synth train` would train on. Held-out images serve only to exclude their duplicates."""
    is_image = source.suffix.lower() in IMAGE_SUFFIXES and source.is_file()
    _validate_not_held_out(source, is_image)
    if is_image:
        return ReferenceSet(Dataset((), ()), (LabelledImage(source, *read_image_size(source)),), 0)
    cache = ExtractionCache.open_persistent()
    with cache.shorten_error_paths():
        if root := find_native_dataset(source, cache):
            references = ReferenceSet(load_source(root, classes=classes).dataset.select_split("train"), (), 0)
        else:
            references = _read_third_party_source(source, classes, cache)
    if not (references.labelled.images or references.unlabelled):
        raise InputError(
            f"{source} has no training frames. Put some, labelled or not, in a directory named train."
        )
    labelled = replace(references.labelled, images=sample_evenly(references.labelled.images, MAX_IMAGES))
    return replace(references, labelled=labelled)


def _validate_not_held_out(source: Path, is_image: bool) -> None:
    """Reject a path such as `val`, `val/images`, `val/images/0.jpg` or `val/annotations.json`."""
    path = source.resolve()
    if get_directory_tag(path.name) in HELD_OUT_SPLITS:
        raise InputError(f"{source} is a held-out split, reserved for scoring. Pass the train directory.")
    is_in_split = path.suffix.lower() not in DATASET_SUFFIXES if path.is_file() else path.name == "images"
    parents = path.parents[: 2 if is_image else int(is_in_split)]
    tags = (get_directory_tag(parent.name) for parent in parents)
    if (split := next((tag for tag in tags if tag in SPLITS), None)) in HELD_OUT_SPLITS:
        raise InputError(f"{source} is in the {split} split, reserved for scoring. Pass training frames.")


def _read_third_party_source(path: Path, classes: ClassMappingOption, cache: ExtractionCache) -> ReferenceSet:
    source = ImportSource(path, cache)
    parsed = source.parse_labels()
    entries = [entry for entry in parsed.images if not entry.is_outside_subsets]
    held_out_paths = {entry.image_paths[0] for entry in entries if entry.split in HELD_OUT_SPLITS}
    candidates = [entry for entry in entries if entry.split not in HELD_OUT_SPLITS]
    labelled, held_out_count = Dataset((), ()), 0
    if any(entry.is_labelled for entry in candidates):
        parsed = replace(parsed, images=[entry for entry in entries if entry.is_labelled])
        dataset, assignment = scan_labels(source, parsed, classes, "auto")
        images = [
            image
            for index, image in enumerate(dataset.images)
            if image.path not in held_out_paths and index not in assignment.copies
        ]
        is_train_split = "train" in (get_directory_tag(source.path.resolve().name), candidates[0].split)
        is_read_whole = len(images) <= MAX_UNSPLIT_IMAGES and (is_train_split or held_out_paths)
        selected = tuple(image for image in images if is_read_whole or image.split == "train")
        labelled, held_out_count = replace(dataset, images=selected), len(images) - len(selected)
        if not is_read_whole:
            held_out_paths |= {image.path for image in images if image.split in HELD_OUT_SPLITS}
    unlabelled = [entry for entry in candidates if not entry.is_labelled]
    sample = sample_evenly(sorted(unlabelled, key=lambda entry: entry.image_paths[0]), MAX_IMAGES)
    source_images = normalise_labels(LabelParseResult(list(sample)), source.diagnostics)[1] if sample else []
    for line in source.diagnostics.format_lines("left_out"):  # the skipped files and labels
        log.warning("%s", cache.shorten_paths(line))
    unlabelled_images = _exclude_copies([original.image for original in source_images], held_out_paths)
    return ReferenceSet(labelled, unlabelled_images, held_out_count)


def _exclude_copies(images: Sequence[LabelledImage], paths: Iterable[Path]) -> tuple[LabelledImage, ...]:
    """Return the images whose content is in none of the files at `paths`."""
    signatures = []
    for path in paths if images else ():
        with suppress(UnreadableImageError):
            signatures.append(compute_signature(path))
    index = SignatureIndex(signatures)
    return tuple(image for image in images if not index.contains_image(image))
