"""Carrying the edits of a merge's inputs over to its output, where they are edits again."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from synth.datasets.edit_conflicts import list_edited_label_files
from synth.datasets.edits import DatasetEdits, find_edits, is_edited_file
from synth.datasets.layout import DATA_YAML_FILE, format_label_path, format_path_list
from synth.datasets.manifest import Manifest, compute_file_checksum
from synth.datasets.writer import LockedDataset, read_existing_manifest
from synth.datasets.yolo_reader import read_data_yaml
from synth.errors import InputError
from synth.filesystem import write_atomically

_COPIED_DIRECTORIES = ("images/", "labels/", "mot/", "passes/", "videos/")


@dataclass(frozen=True)
class EditedInput:
    root: Path
    manifest: Manifest
    edits: DatasetEdits

    def map_path(self, path: str, output: Manifest) -> str:
        """Return the output path of the input's file `path`. A pool prefixes names with the origin key."""
        if output.kind != "pooled" or self.manifest.kind == "pooled":
            return path
        parent, name = (
            ("mot", path.removeprefix("mot/")) if path.startswith("mot/") else posixpath.split(path)
        )
        return f"{parent}/{self.manifest.key}_{name}"


@dataclass(frozen=True)
class EditTransfer:
    """Paths are relative to the output."""

    sources: dict[str, Path] = field(default_factory=dict)  # the file to copy to each path
    changed: set[str] = field(default_factory=set)
    moved: dict[str, str] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)

    def apply_to_dataset(self, dataset: LockedDataset) -> LockedDataset:
        """Copy and delete files, after the samples are copied. Return `dataset` with the combined edits."""
        if not (self.sources or self.removed):
            return dataset
        for path, source in self.sources.items():
            if compute_file_checksum(dataset.root / path) != compute_file_checksum(source):
                write_atomically(dataset.root / path, source.read_bytes())
        for path in self.removed.union(self.moved):
            (dataset.root / path).unlink(missing_ok=True)
        edits = dataset.edits
        combined = DatasetEdits(
            changed=edits.changed | self.changed,
            added=edits.added.union(self.sources.keys() - self.changed),
            moved={**edits.moved, **self.moved},
            missing=edits.missing,
            removed=edits.removed | self.removed,
        )
        return replace(dataset, edits=combined)


def plan_edit_transfer(inputs: Iterable[EditedInput], directory: Path, output: Manifest) -> EditTransfer:
    """Raise InputError if an edit cannot be carried over to `directory`, whose new manifest is `output`."""
    transfer, errors = EditTransfer(), []
    for source in {source.root: source for source in inputs if source.edits}.values():
        for paths, reason in _find_untransferable_edits(source, output):
            errors += [f"{source.root} has edited {format_path_list(paths)}, but {reason}."] if paths else []
        errors += _add_input(transfer, source, output)
    if (transfer.sources or transfer.removed) and (existing := read_existing_manifest(directory)):
        errors += _find_output_conflicts(transfer, directory, existing)
    if errors:
        remedy = (
            "Delete the edited files that should not count, or train on the datasets without merging them."
        )
        raise InputError("\n  ".join(["Nothing was merged.", *errors]) + f"\n{remedy}")
    return transfer


def _find_untransferable_edits(source: EditedInput, output: Manifest) -> Iterator[tuple[list[str], str]]:
    edits, manifest = source.edits, source.manifest
    paths = [path for path in edits.changed if path.startswith("annotations/")]
    if DATA_YAML_FILE in edits.changed and not _has_generated_meaning(source):
        paths.append(DATA_YAML_FILE)
    yield paths, "a merge generates data.yaml and the COCO files anew"
    if (manifest.labels.yolo, manifest.class_names) != (output.labels.yolo, output.class_names):
        paths = list_edited_label_files(source.root, edits)
        paths += [path for path in edits.changed if path.endswith("/gt.txt")]
        yield (
            paths,
            f"the output has {output.labels.yolo} rows of the classes {', '.join(output.class_names)}",
        )
    if manifest.clips:
        yield sorted(edits.removed), "a clip cannot be merged without those frames"


def _has_generated_meaning(source: EditedInput) -> bool:
    """Return True if the edits to `data.yaml`, such as a `path` key, change neither classes nor splits."""
    data_yaml = read_data_yaml(source.root / DATA_YAML_FILE)
    return data_yaml.names == dict(enumerate(source.manifest.class_names)) and all(
        entries in ([], [f"images/{split}"]) or (split, entries) == ("val", ["images/train"])
        for split, entries in data_yaml.subsets.items()
    )


def _add_input(transfer: EditTransfer, source: EditedInput, output: Manifest) -> Iterator[str]:
    """Add the edits of `source` to `transfer`. Yield a message for each that another input contradicts."""
    edits = source.edits
    changed = {path for path in edits.changed if path.startswith(_COPIED_DIRECTORIES)}
    moved_images = {path for path in edits.moved if path.startswith("images/")}
    added_labels = edits.added.intersection(map(format_label_path, edits.added_images))
    for path in sorted({*map(edits.locate_file, changed | moved_images), *edits.added_images, *added_labels}):
        file, output_path = source.root / path, source.map_path(path, output)
        other = transfer.sources.setdefault(output_path, file)
        if other != file and other.read_bytes() != file.read_bytes():
            yield f"{other} and {file} differ, but both would become {output_path}."
    transfer.changed.update(source.map_path(path, output) for path in changed)
    transfer.removed.update(source.map_path(path, output) for path in edits.removed)
    for path, location in edits.moved.items():
        transfer.moved[source.map_path(path, output)] = source.map_path(location, output)


def _find_output_conflicts(transfer: EditTransfer, directory: Path, existing: Manifest) -> Iterator[str]:
    edits = find_edits(directory, existing)
    generated_paths = {location: path for path, location in edits.moved.items()}
    for path, source in transfer.sources.items():
        file = directory / path
        is_edited = path in edits.added or is_edited_file(file, generated_paths.get(path, path), existing)
        if is_edited and file.read_bytes() != source.read_bytes():
            yield f"{source} and {file} were both edited, and differ."
    for path in sorted(transfer.removed.union(transfer.moved, transfer.changed)):
        is_deleted = path in transfer.removed or path in transfer.moved
        if (is_deleted and path in edits.changed and path not in edits.moved) or (
            path in edits.moved and edits.moved[path] != transfer.moved.get(path)
        ):
            yield f"{directory / edits.locate_file(path)} was edited or moved, and differently in an input."
