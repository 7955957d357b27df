"""Writing a rendered or pooled dataset: locking its directory, resuming, and deriving files from records."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol

from synth.datasets.annotations import LabelledImage, Sample
from synth.datasets.coco import LabelWriter
from synth.datasets.edit_conflicts import validate_edits_can_be_kept
from synth.datasets.edits import DatasetEdits, find_edits
from synth.datasets.folder import open_label_writer
from synth.datasets.generated_files import GeneratedFileWriter, set_files_aside
from synth.datasets.layout import FRAME_DIRECTORIES, GENERATED_FILE_PATTERN, find_unlisted_files
from synth.datasets.manifest import (
    BACKUP_MANIFEST_FILE,
    Checksum,
    FailedSample,
    Manifest,
    NewerFormatError,
    Provenance,
    RenderOrigin,
    TargetResult,
    describe_differences_in_keys,
    describe_fingerprint_differences,
    describe_setting_differences,
    list_shard_samples,
    read_manifest_or_backup,
    write_manifest,
)
from synth.datasets.mot import ClipFileWriter, get_encoded_videos
from synth.datasets.passes import PASSES_DIRECTORY, list_stored_passes
from synth.datasets.records import (
    RecordStore,
    SampleRecord,
    format_image_path,
    format_record_path,
    get_image_sample,
    get_manifest_sample_indices,
    read_record,
    read_timings,
)
from synth.datasets.statistics import StatisticsAccumulator
from synth.errors import InputError
from synth.output_paths import lock_output_directory, validate_output_directory

log = logging.getLogger(__name__)

NIGHT_DIRECTORY_GLOB, BASELINES_DIRECTORY, SHARDS_DIRECTORY = "????-??-??", "baselines", "shards"
ANNOTATION_IDS_PER_FRAME = 10_000  # above any frame's animal count, so IDs do not depend on other frames


def is_nightly_directory(path: Path) -> bool:
    """Return True for an output of `synth nightly`, which by default is inside the recipe's dataset."""
    if path.name in (BASELINES_DIRECTORY, SHARDS_DIRECTORY):
        return any(path.glob(f"{NIGHT_DIRECTORY_GLOB}*"))
    return fnmatchcase(path.name, NIGHT_DIRECTORY_GLOB) and (path / BACKUP_MANIFEST_FILE).is_file()


def read_existing_manifest(root: Path) -> Manifest | None:
    """Return the manifest in `root`, or None if it is new or empty. Other content raises InputError."""
    try:
        return read_manifest_or_backup(root)[0]
    except NewerFormatError:
        raise
    except InputError:
        validate_output_directory(root, lambda path: path.parent == root and is_nightly_directory(path))
        return None


@dataclass(frozen=True)
class LockedDataset:
    """A locked dataset directory whose manifest is marked incomplete."""

    root: Path
    initial_manifest: Manifest  # the new provenance, without statistics or checksums
    previous_manifest: Manifest  # describes the files that are in `root`
    edits: DatasetEdits

    def create_store(self, origin: Provenance, key: str = "") -> RecordStore:
        """In a pool, the pool's YOLO task replaces that of `origin`."""
        labels = origin.labels.model_copy(update={"yolo": self.initial_manifest.labels.yolo})
        return RecordStore(self.root, origin.model_copy(update={"labels": labels}), key, self.edits.relocated)


@contextmanager
def lock_dataset(
    root: Path,
    create_manifest: Callable[[Manifest | None], Manifest],
    sample_indices: Mapping[str, Iterable[int]],
) -> Iterator[LockedDataset]:
    """Lock `root` for writing the samples `sample_indices`, which are grouped by origin key.

    `create_manifest` receives the existing manifest, and raises InputError on a conflict. A conflict with the
    user's edits also raises InputError before any file changes.
    """
    create_manifest(read_existing_manifest(root))  # before locking too, so that a conflict creates no file
    with lock_output_directory(root):
        existing = read_existing_manifest(root)
        initial = create_manifest(existing)
        previous = existing or initial
        _validate_stored_passes_continue(root, initial)
        listed = get_manifest_sample_indices(previous)
        adds_samples = any(
            not listed.get(key, set()).issuperset(sample_indices[key]) for key in sample_indices
        )
        edits = _restore_unrecorded_frames(root, find_edits(root, previous))
        validate_edits_can_be_kept(root, previous, initial, edits, adds_samples)
        update = {"complete": False, "failed": [], "origins": initial.origins}
        write_manifest(root, previous.model_copy(update=update))
        write_manifest(root, initial, BACKUP_MANIFEST_FILE)
        yield LockedDataset(root, initial, previous, edits)


def _validate_stored_passes_continue(root: Path, requested: Manifest) -> None:
    """Raise InputError if `root` has a pass that the frames of `requested` would lack."""
    for name in list_stored_passes(root):
        if name not in requested.labels.passes:
            raise InputError(
                f"{root} has {name} maps, but the inputs have none. Run `synth render` on each input with "
                f"{name} in labels.passes, or delete {root / PASSES_DIRECTORY / name}."
            )


def _restore_unrecorded_frames(root: Path, edits: DatasetEdits) -> DatasetEdits:
    """A removed frame is generated again if its record was deleted too."""
    return replace(
        edits, removed=frozenset(path for path in edits.removed if read_record(root, *get_image_sample(path)))
    )


class DerivedFileWriter:
    """Derives label files, clips and statistics from records. Use `write_derived_files`."""

    def __init__(self, manifest: Manifest, write_labels: LabelWriter | None, clips: ClipFileWriter) -> None:
        self.manifest, self._write_labels, self._clip_writer = manifest, write_labels, clips
        self.statistics, self._pooled_image_ids = StatisticsAccumulator(), count()
        self._keypoints_by_class = {category.name: category.keypoints for category in manifest.categories}

    def add_record(self, store: RecordStore, record: SampleRecord) -> Sample:
        """Add the next record of `store`, in index order, and return its parsed sample."""
        sample, checksums = record.parse_sample(), self.manifest.checksums
        self.statistics.add_corrections(sample.corrections, next(iter(record.images), None), sample.index)
        if record.succeeded:
            checksums[format_record_path(sample.index, store.key)] = Checksum.from_bytes(record.content)
        pass_paths = store.get_pass_paths(record)
        checksums |= {path: record.passes[name] for name, path in pass_paths.items() if name in record.passes}
        for frame in sample.frames:
            image = store.build_labelled_image(sample, frame)
            path = format_image_path(sample.split, frame.number, store.key)
            self.statistics.add_image(image, path, sample.index)
            if self._write_labels:
                checksums[path] = record.images[path]
                image_id = next(self._pooled_image_ids) if store.key else frame.number
                image = self._drop_undefined_keypoints(image) if store.key else image
                self._write_labels(image, image_id, image_id * ANNOTATION_IDS_PER_FRAME + 1)
        self._clip_writer.add_sample(store, sample)
        return sample

    def _drop_undefined_keypoints(self, image: LabelledImage) -> LabelledImage:
        """In a pool (a union of datasets), a class has no keypoints if the sources disagree on them."""
        annotations = (
            annotation if self._keypoints_by_class[annotation.category] else replace(annotation, keypoints=())
            for annotation in image.annotations
        )
        return replace(image, annotations=tuple(annotations))


@contextmanager
def write_derived_files(dataset: LockedDataset) -> Iterator[DerivedFileWriter]:
    """Write the files of the records added in the block, then the writer's `manifest`, which it may edit."""
    root, manifest = dataset.root, dataset.initial_manifest.model_copy(update={"checksums": {}}, deep=True)
    videos = get_encoded_videos(dataset.previous_manifest)
    with GeneratedFileWriter(root, manifest, dataset.previous_manifest, dataset.edits) as files:
        label_context = nullcontext() if manifest.labels_only else open_label_writer(files)
        with label_context as write_labels, ClipFileWriter(files, videos) as clips:
            yield (writer := DerivedFileWriter(manifest, write_labels, clips))
        manifest.clips, manifest.summary = clips.summaries, writer.statistics.build_summary()
        _move_orphaned_files(root, manifest, dataset.edits)
        files.commit_files()


def _move_orphaned_files(root: Path, manifest: Manifest, edits: DatasetEdits) -> None:
    """Move out generated files without a valid record: a trainer would learn their animals as background."""
    paths = set(find_unlisted_files(root, manifest, FRAME_DIRECTORIES)).difference(
        edits.added, edits.moved.values()
    )
    set_files_aside(root, sorted(filter(GENERATED_FILE_PATTERN.fullmatch, paths)), "for lack of a record")


class TargetEvaluator(Protocol):
    """Evaluates coverage targets over the successful samples of a dataset."""

    def add_sample(self, sample: Sample) -> None: ...

    def compute_results(self) -> list[TargetResult]: ...


class RenderDirectory:
    """A locked dataset directory that `write_sample` fills. `sample_count` counts all shards together."""

    def __init__(self, dataset: LockedDataset, relabel_only: bool) -> None:
        self.root, self.dataset = dataset.root, dataset
        self.relabel_only = relabel_only  # another generator version wrote it, so no sample may be added

    @property
    def record_store(self) -> RecordStore:
        return self.dataset.create_store(self.dataset.initial_manifest)

    def list_pending_samples(self, sample_count: int) -> list[int]:
        """Return the indices to render: the incomplete ones among those requested, listed or recorded."""
        if self.relabel_only:
            return []
        store, pending = self.record_store, self._list_expected_samples(sample_count)
        for record in store.iter_valid_records("Checking"):
            if store.find_missing_pass(record):
                pending.add(record.index)
            elif record.succeeded:
                pending.discard(record.index)
        return sorted(pending)

    def finalise_dataset(self, sample_count: int, evaluator: TargetEvaluator | None = None) -> Manifest:
        """Derive the label files and manifest from all valid records, including any past `sample_count`."""
        missing = self._list_expected_samples(sample_count)  # sample indices, stored as `take`
        with write_derived_files(self.dataset) as writer:
            manifest, store = writer.manifest, self.record_store
            for record in store.iter_valid_records("Writing labels"):
                if record.succeeded:
                    sample = writer.add_record(store, record)
                    missing.discard(sample.index)
                    if path := store.find_missing_pass(record):
                        reason = f"a file of labels.passes is missing or damaged: {path}"
                        manifest.failed.append(FailedSample(take=record.index, reason=reason))
                    if evaluator:
                        evaluator.add_sample(sample)
                elif record.index in missing:  # failures of a longer earlier run are ignored
                    reason = writer.add_record(store, record).failure or "no frames"
                    manifest.failed.append(FailedSample(take=record.index, reason=reason))
            manifest.seconds = read_timings(self.root)
            manifest.targets = evaluator.compute_results() if evaluator else []
            manifest.complete = not (missing or manifest.failed)
        if missing and self.relabel_only:
            message = "%s lacks %d samples, which only its own version can render."
            log.warning(message, self.root, len(missing))
        return manifest

    def _list_expected_samples(self, sample_count: int) -> set[int]:
        requested = list_shard_samples(self.dataset.initial_manifest.shard, sample_count)
        return {*get_manifest_sample_indices(self.dataset.previous_manifest).get("", ()), *requested}


@contextmanager
def open_for_render(
    directory: str | Path, origin: RenderOrigin | Manifest, sample_count: int = 0
) -> Iterator[RenderDirectory]:
    """Lock a directory that is new, is empty or has the same dataset. Any other raises InputError.

    A dataset that another generator version rendered is opened for relabelling only. `sample_count` is the
    size that the dataset will be extended to, which the user's edits must allow.
    """
    root = Path(directory)
    requested = origin.create_manifest() if isinstance(origin, RenderOrigin) else origin

    def create_manifest(existing: Manifest | None) -> Manifest:
        if existing and isinstance(origin, RenderOrigin) and _is_other_version(existing, requested):
            _validate_relabelling_settings(root, existing, requested, origin.option_keys)
            return _create_relabelled_manifest(root, existing, origin)
        if existing:
            _validate_same_dataset(root, existing, requested)
        return requested

    with lock_dataset(
        root, create_manifest, {"": list_shard_samples(requested.shard, sample_count)}
    ) as dataset:
        relabel_only = dataset.initial_manifest is not requested
        if relabel_only and isinstance(origin, RenderOrigin):
            log.info("Another generator version rendered %s, so only its labels are rewritten.", root)
            changes = describe_setting_differences(dataset.initial_manifest, requested, shared_only=True)
            changes += describe_differences_in_keys(dataset.initial_manifest, requested, origin.file_keys)
            if changes:
                log.warning(
                    "Relabelling ignores these changed settings: %s.", "; ".join(dict.fromkeys(changes))
                )
        yield RenderDirectory(dataset, relabel_only)


def _is_other_version(existing: Manifest, requested: Manifest) -> bool:
    """Return True if `requested` refers to `existing`, although another generator version rendered that.

    Fingerprints are not comparable across versions, which add settings and revise the bundled files.
    """
    get_identity = attrgetter("name", "seed", "kind_description", "labels_only")
    has_other_version = existing.fingerprint_parts.get("versions") != requested.fingerprint_parts.get(
        "versions"
    )
    return has_other_version and get_identity(existing) == get_identity(requested)


def _validate_relabelling_settings(
    root: Path, existing: Manifest, requested: Manifest, option_keys: Sequence[str]
) -> None:
    """Raise InputError if the command asks for other scenes, instead of or in addition to other labels."""
    changes = describe_differences_in_keys(existing, requested, option_keys)
    if existing.labels == requested.labels and existing.is_finished:
        changes += describe_setting_differences(existing, requested, shared_only=True)
    if changes:
        summary = f"Another generator version rendered {root}, so only `labels` settings can change"
        remedy = "Use the existing values to relabel it, or choose another --out."
        lines = [f"{summary} (existing -> requested):", *dict.fromkeys(changes)]
        raise InputError("\n  ".join(lines) + f"\n{remedy}")


def _create_relabelled_manifest(root: Path, existing: Manifest, origin: RenderOrigin) -> Manifest:
    """Return the existing provenance with the label rules of `origin`."""
    frame_count = max(existing.recipe.get("frames", 0), existing.summary.frames)
    if origin.recipe.get("frames", 0) > frame_count:
        raise InputError(
            f"Another generator version rendered {root}, so it cannot be extended. "
            f"Pass --frames {frame_count} to relabel it, or choose another --out."
        )
    if new_passes := set(origin.labels.passes).difference(existing.labels.passes):
        raise InputError(
            f"Another generator version rendered {root}, so {min(new_passes)} maps cannot be added to it. "
            "Remove labels.passes to relabel it, or choose another --out."
        )
    # The manifest has the categories after `labels.classes`, which cannot be inverted.
    categories = origin.categories if existing.labels.classes else existing.categories
    if existing.labels.apply_to_categories(categories) != existing.categories:
        raise InputError(f"The classes of {root} are not those of {origin.name}. Choose another --out.")
    recipe = existing.recipe | {"labels": origin.labels.model_dump(mode="json")}
    fields: dict[str, Any] = dict(existing.extract_provenance())
    fields.update(recipe=recipe, labels=origin.labels, categories=categories)
    return RenderOrigin(**fields, shard=existing.shard).create_manifest()


def _validate_same_dataset(root: Path, existing: Manifest, requested: Manifest) -> None:
    if existing.kind != "rendered":
        raise InputError(f"{root} is {existing.kind_description}. Choose a new or empty directory as --out.")
    if existing.fingerprint != requested.fingerprint:
        changes = "".join(f"  {change}\n" for change in describe_fingerprint_differences(existing, requested))
        has_nights = any(map(is_nightly_directory, root.iterdir()))
        raise InputError(
            f"{root} contains a dataset with another fingerprint (existing -> requested):\n{changes}"
            f"Choose another --out{'' if has_nights else ', or delete that directory to start again'}."
        )
    if existing.kind_description != requested.kind_description:
        raise InputError(
            f"{root} contains {existing.kind_description}, not {requested.kind_description}. "
            "Each shard, and the whole dataset, needs its own --out."
        )
