"""Rejecting the files of annotation tools that reading a dataset would otherwise ignore."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from synth.datasets.class_mapping import fold_class_name
from synth.datasets.edits import DatasetEdits
from synth.datasets.layout import DATA_YAML_FILE, find_unlisted_files, format_label_path, format_path_list
from synth.datasets.manifest import Manifest
from synth.errors import InputError

CLASS_LIST_FILE = "classes.txt"
_FORMAT_MARKERS = {".json": b'"shapes"', ".xml": b"<annotation"}  # LabelMe and Pascal VOC


def validate_no_sidecar_labels(root: Path, manifest: Manifest, edits: DatasetEdits) -> None:
    """Raise InputError if an annotation tool saved labels beside the images, and none reached `labels/`."""
    edited_paths = {*map(edits.locate_file, edits.changed), *edits.added}
    added_labels = set(map(format_label_path, edits.added_images))
    has_edited_labels = any(path.startswith(("labels/", "annotations/")) for path in edited_paths)

    def is_unapplied(path: str) -> bool:
        file, label_path = root / path, format_label_path(path)
        if marker := _FORMAT_MARKERS.get(file.suffix):
            return not has_edited_labels and marker in file.read_bytes()
        if file.suffix != ".txt" or label_path in edited_paths:
            return False
        if label_path in manifest.checksums and (root / label_path).is_file():
            return file.read_bytes().split() != (root / label_path).read_bytes().split()
        return label_path in added_labels

    if paths := list(filter(is_unapplied, find_unlisted_files(root, manifest, ["images"]))):
        raise InputError(
            f"{root} has labels beside its images: {format_path_list(paths)}. Save them as YOLO files in "
            f"{posixpath.dirname(format_label_path(min(paths)))}, or delete them."
        )


def validate_class_lists(
    root: Path, manifest: Manifest, edits: DatasetEdits, names: Mapping[int, str]
) -> None:
    """Raise InputError if a `classes.txt` beside edited YOLO files gives a class ID another name."""
    paths = {*map(edits.locate_file, edits.changed), *map(format_label_path, edits.added_images)}
    generated_names = dict(enumerate(manifest.class_names))  # a list can predate a renaming
    for directory in sorted({posixpath.dirname(path) for path in paths if path.startswith("labels/")}):
        if not (file := root / directory / CLASS_LIST_FILE).is_file():
            continue
        for class_id, line in enumerate(file.read_text("utf-8-sig", "replace").strip().splitlines()):
            known = {fold_class_name(mapping.get(class_id, "")) for mapping in (names, generated_names)}
            if class_id in names and fold_class_name(line.strip()) not in known:
                raise InputError(
                    f"Class {class_id} is {line.strip()} in {file}, but {names[class_id]} in "
                    f"{root / DATA_YAML_FILE}. Make the rows use the IDs of {DATA_YAML_FILE}, and delete "
                    f"{CLASS_LIST_FILE}."
                )
