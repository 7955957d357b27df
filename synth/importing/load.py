"""Reading labelled data without copying it, for `synth import` and every command that takes real data."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from synth.datasets.annotations import SPLITS, Dataset, Split
from synth.datasets.class_mapping import ClassMappingOption, apply_class_mapping
from synth.datasets.edits import find_edits
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import MANIFEST_FILE, Manifest, read_manifest
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.importing.file_index import ExtractionCache, is_system_file
from synth.importing.format_detection import FORMAT_READERS, ImportSource
from synth.importing.normalisation import normalise_labels
from synth.importing.quality_filters import SourceImage, compute_all_file_statistics
from synth.importing.raw_annotations import ImportDiagnostics, LabelParseResult, RawImageLabels
from synth.importing.splits import SPLIT_VERSION, SplitAssignment
from synth.importing.unreviewed import UNREVIEWED_REASON

log = logging.getLogger(__name__)

UnlabelledPolicy = Literal["auto", "background", "skip"]  # a plain alias, so that `get_args` can read it
MIN_TEST_IMAGES = 20


@dataclass(frozen=True)
class LoadedSource:
    dataset: Dataset
    source_splits: frozenset[Split]  # defined by the source's layout or by a render; the others are generated
    gap_frames: Dataset  # labelled images in no split: frames between splits, and duplicates across splits
    warnings: tuple[str, ...]  # reasons why a score on these splits may be unreliable
    imported_mapping: dict[str, str | None] = field(default_factory=dict)  # the `--classes` of its import


def get_leak_warnings(assignment: SplitAssignment, splits: dict[int, Split]) -> list[str]:
    """Describe the overlaps between splits. `splits` is all or part of `assignment.splits`."""
    names = [source.image.path.name for source in assignment.images]
    warnings = []
    if assignment.copies:
        copy, original = next(iter(assignment.copies.items()))
        warnings.append(
            f"Left out {len(assignment.copies)} near-duplicates of images in another split, such as "
            f"{names[copy]}, which duplicates {names[original]}. They would have inflated scores."
        )
    if pairs := assignment.find_shared_names(splits):
        example = " and ".join(f"{names[index]} in {splits[index]}" for index in pairs[0])
        warnings.append(
            f"{len(pairs)} images share their original name with a different-looking image in another split, "
            f"such as {example}. If both are augmented copies of one image, delete one."
        )
    if sequences := assignment.interleaved_sequences:
        warnings.append(
            f"Leak between splits: frames of one camera, starting at {names[sequences[0][0]]}, "
            "alternate between the source's splits. Put them in one directory to split them by time."
        )
    return warnings


def get_split_size_warnings(sizes: Counter[Split | None]) -> list[str]:
    warnings = [f"There are no {split} images." for split in ("train", "val") if not sizes[split]]
    if (count := sizes["test"]) == 0:
        warnings.append("There are no test images, so no unbiased score is possible. Label more images.")
    elif count < MIN_TEST_IMAGES:
        warnings.append(
            f"The test split has only {count} image{'s' * (count > 1)}. With under {MIN_TEST_IMAGES}, a "
            f"score means little: each image is {1 / count:.0%} of it, so noise can exceed a real gain."
        )
    return warnings


def load_labelled(
    source: str | Path,
    *,
    images: str | Path | None = None,
    classes: ClassMappingOption = None,
    unlabelled: UnlabelledPolicy = "auto",
    split_version: int = SPLIT_VERSION,
) -> Dataset:
    """Read a dataset in any format that `synth import` accepts, with the splits that it would assign.

    The source is not modified. Labels refer to each image after EXIF orientation, so read the pixels with
    `read_picture`. Skipped images, repairs and leaks between splits are logged as warnings.
    `split_version` 1 gives the splits of release 0.3.0, to resume its runs.
    """
    loaded = load_source(
        source, images=images, classes=classes, unlabelled=unlabelled, split_version=split_version
    )
    for warning in loaded.warnings:
        log.warning("%s: %s", source, warning)
    return loaded.dataset


def load_source(
    source: str | Path,
    *,
    images: str | Path | None = None,
    classes: ClassMappingOption = None,
    unlabelled: UnlabelledPolicy = "auto",
    split_version: int = SPLIT_VERSION,
) -> LoadedSource:
    """Like `load_labelled`, but also return the origin of the splits. Their warnings are not logged."""
    path, cache = expand_user_path(source), ExtractionCache.open_persistent()
    with cache.shorten_error_paths():
        if root := find_native_dataset(path, cache):
            return _load_native_dataset(root, classes, split_version)
        reader = ImportSource(path, cache, expand_user_path(images) if images else None)
        dataset, assignment = scan_labels(
            reader, reader.parse_labels(), classes, unlabelled, split_version=split_version
        )
    for line in reader.diagnostics.format_lines():
        log.warning("%s", cache.shorten_paths(line))
    warnings = get_split_size_warnings(Counter(assignment.splits.values()))
    warnings += get_leak_warnings(assignment, assignment.splits)
    return _build_loaded_source(dataset, assignment.source_splits, warnings)


def _build_loaded_source(
    dataset: Dataset, source_splits: Iterable[Split], warnings: Iterable[str]
) -> LoadedSource:
    included = replace(dataset, images=tuple(image for image in dataset.images if image.split))
    excluded = replace(dataset, images=tuple(image for image in dataset.images if not image.split))
    return LoadedSource(included, frozenset(source_splits), excluded, tuple(warnings))


def find_native_dataset(path: Path, cache: ExtractionCache) -> Path | None:
    """Return the dataset directory if herdsynth wrote `path`. Other tools also write a manifest.json."""
    if path.suffix.lower() == ".zip" and path.is_file():
        path = cache.extract_archive(path)
    if path.name in ("data.yaml", MANIFEST_FILE):
        path = path.parent
    elif len(contents := [child for child in path.glob("*") if not is_system_file(child.name)]) == 1:
        path = contents[0] if contents[0].is_dir() else path
    manifest = path / MANIFEST_FILE
    return path if manifest.is_file() and b'"format_version"' in manifest.read_bytes() else None


def _load_native_dataset(root: Path, classes: ClassMappingOption, split_version: int) -> LoadedSource:
    manifest, dataset = read_manifest(root), open_dataset(root)
    sizes = Counter(image.split for image in dataset.images)
    source_splits = manifest.imported.get("given_splits", sizes)  # the splits that the source defined
    if manifest.kind == "imported" and split_version > 1 and _has_unchecked_images(root, manifest):
        diagnostics = ImportDiagnostics()
        dataset, assignment = scan_native_dataset(dataset, diagnostics, reserved_splits=SPLITS)
        for line in diagnostics.format_lines():
            log.warning("%s", line)
        warnings = get_split_size_warnings(Counter(assignment.splits.values()))
        warnings += get_leak_warnings(assignment, assignment.splits)
    elif manifest.kind == "imported":
        warnings = get_split_size_warnings(sizes) + manifest.imported.get("leak_warnings", [])
    else:
        warnings = [] if manifest.complete else ["The render is unfinished, or some samples failed."]
    loaded = _build_loaded_source(apply_class_mapping(dataset, classes), source_splits, warnings)
    return replace(loaded, imported_mapping=manifest.imported.get("class_mapping", {}))


def _has_unchecked_images(root: Path, manifest: Manifest) -> bool:
    """Return True if duplicates may cross splits: in an earlier release's import, or after an edit."""
    if manifest.imported.get("split_version", 1) < SPLIT_VERSION:
        return True
    edits = find_edits(root, manifest)
    return any(path.startswith("images/") for path in (*edits.added, *edits.moved, *edits.changed))


def scan_native_dataset(
    dataset: Dataset, diagnostics: ImportDiagnostics, reserved_splits: Collection[Split] = ()
) -> tuple[Dataset, SplitAssignment]:
    """Assign splits to the images of an opened herdsynth dataset. `reserved_splits` are never generated."""
    annotations = {image.path: image.annotations for image in dataset.images}
    all_statistics = compute_all_file_statistics([image.path for image in dataset.images], annotations)
    images = []
    for image, statistics in zip(dataset.images, all_statistics, strict=True):
        if isinstance(statistics, str):
            diagnostics.add_entry("left_out", image.path, "unreadable images", statistics)
        else:
            images.append(SourceImage(image, statistics))
    assignment = SplitAssignment(images, diagnostics, reserved_splits)
    return Dataset(dataset.categories, assignment.list_images()), assignment


def scan_labels(
    source: ImportSource,
    parsed: LabelParseResult,
    classes: ClassMappingOption,
    unlabelled: UnlabelledPolicy,
    split_version: int = SPLIT_VERSION,
) -> tuple[Dataset, SplitAssignment]:
    """Validate labels against the image files, assign splits and map classes. Gap frames get no split."""
    if not parsed.formats and not (unlabelled == "background" and parsed.images):
        raise InputError(
            f"{source.path}: no labels were recognised for its {len(parsed.images)} images. Export them as "
            f"one of {', '.join(FORMAT_READERS)}. If the labels are elsewhere or in a zip file, pass that as "
            "the source, and pass the images with synth import --images. To train on footage without labels, "
            "use synth train --unlabelled."
        )
    diagnostics = source.diagnostics
    included = [labels for labels in parsed.images if _should_include(labels, unlabelled, diagnostics)]
    categories, source_images = normalise_labels(replace(parsed, images=included), diagnostics)
    if not source_images or (parsed.formats and not categories):
        causes = "\n".join(diagnostics.format_lines("left_out", max_examples=3))  # skipped items
        raise InputError(
            f"{source.path}: no usable image remains. Correct these problems and try again.\n"
            f"{causes or 'No label file declares a class or contains a shape.'}"
        )
    # Split before mapping classes, so that `--classes` never moves an image to another split.
    assignment = SplitAssignment(source_images, diagnostics, version=split_version)
    return apply_class_mapping(Dataset(categories, assignment.list_images()), classes), assignment


def _should_include(labels: RawImageLabels, policy: UnlabelledPolicy, diagnostics: ImportDiagnostics) -> bool:
    path = labels.image_paths[0]
    if labels.is_outside_subsets:
        diagnostics.add_entry("left_out", path, "images outside the subsets that data.yaml lists")
        return False
    if labels.is_labelled:
        return True
    if labels.is_unreviewed:
        diagnostics.add_entry("left_out", path, UNREVIEWED_REASON)
        return False
    if policy == "background":
        reason = "images with no labels are backgrounds (--unlabelled background)"
        diagnostics.add_entry("assumed", path, reason)
        return True
    reason = "images with no labels (if they show no animal, use synth import --unlabelled background)"
    diagnostics.add_entry("left_out", path, reason)
    return False
