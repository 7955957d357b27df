"""Finding the files that a user changed, added, moved or deleted, by comparison with the manifest."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from synth.datasets.damage import is_damaged_file
from synth.datasets.layout import GENERATED_FILE_PATTERN, find_unlisted_files, format_label_path
from synth.datasets.manifest import Checksum, Manifest, compute_file_checksum
from synth.datasets.pictures import IMAGE_SUFFIXES
from synth.datasets.records import (
    get_manifest_sample_indices,
    list_record_indices,
    list_record_stores,
    read_record,
)


@dataclass(frozen=True)
class DatasetEdits:
    """Relative paths. Except in `added` and the values of `moved`, they are those of the manifest."""

    changed: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()  # images and YOLO files
    moved: Mapping[str, str] = field(default_factory=dict)  # images and their YOLO files
    missing: frozenset[str] = frozenset()  # a rerun regenerates these, except those in `removed`
    removed: frozenset[str] = frozenset()  # frames whose image and YOLO file were both deleted

    def __bool__(self) -> bool:
        return bool(self.changed or self.added or self.moved or self.missing)

    def locate_file(self, path: str) -> str:
        return self.moved.get(path, path)

    @property
    def added_images(self) -> list[str]:
        return sorted(path for path in self.added if path.startswith("images/"))

    @property
    def relocated(self) -> frozenset[str]:
        """The files that are intentionally absent from their generated path."""
        return self.removed.union(self.moved)


def find_edits(root: Path, manifest: Manifest) -> DatasetEdits:
    """Compare `root` with its manifest. An image or video of unchanged size is not read."""
    generated = _read_unlisted_record_images(root, manifest) | manifest.checksums
    generated = {path: checksum for path, checksum in generated.items() if not path.startswith("records/")}
    sizes = {path: _get_file_size(root / path) for path in generated}
    unlisted = set(find_unlisted_files(root, manifest, ("images", "labels"))) - generated.keys()
    images = {path for path in unlisted if path.startswith("images/") and _is_image(path)}
    labels = {path for path in unlisted if path.startswith("labels/") and path.endswith(".txt")}
    absent_images = [path for path in generated if path.startswith("images/") and sizes[path] is None]

    moved = _match_moved_images(root, {path: generated[path] for path in absent_images}, images)
    for old_label, new_label in [map(format_label_path, paths) for paths in moved.items()]:
        if old_label != new_label and (new_label in labels or not (root / old_label).exists()):
            moved[old_label] = new_label
    sizes |= {path: _get_file_size(root / location) for path, location in moved.items()}

    missing = {path for path in manifest.checksums if sizes.get(path, 0) is None}
    removed_images = [path for path in absent_images if {path, format_label_path(path)} <= missing]
    changed = [
        path
        for path, checksum in generated.items()
        if sizes[path] is not None
        and not (sizes[path] == checksum.size and (_is_image(path) or path.endswith(".mp4")))
        and is_edited_file(root / moved.get(path, path), path, manifest)
    ]
    added_images = {path for path in images if not _is_uncommitted_image(root, path, manifest, labels)}
    labels -= {format_label_path(path) for path in generated if path.startswith("images/")}
    return DatasetEdits(
        changed=frozenset(changed),
        added=frozenset((added_images | labels).difference(moved.values())),
        moved=moved,
        missing=frozenset(missing),
        removed=frozenset([*removed_images, *map(format_label_path, removed_images)]),
    )


def is_edited_file(file: Path, path: str, manifest: Manifest) -> bool:
    """Return True if `file` exists, and is neither a generated version of `path` nor damaged."""
    actual, generated = compute_file_checksum(file), manifest.checksums.get(path)
    if actual is None or actual in (generated, manifest.superseded.get(path)):
        return False
    if not actual.size and (path in manifest.superseded or not generated):  # its write was interrupted
        return False
    return not is_damaged_file(file, generated)


def _is_image(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in IMAGE_SUFFIXES


def _get_file_size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return None


def _read_unlisted_record_images(root: Path, manifest: Manifest) -> dict[str, Checksum]:
    """Return the images of the samples that an interrupted run recorded, but did not add to the manifest."""
    listed, images = get_manifest_sample_indices(manifest), {}
    for store in list_record_stores(root, manifest):
        for index in set(list_record_indices(root, store.key)) - listed.get(store.key, set()):
            if record := read_record(root, index, store.key):
                images.update(record.images)
    return images


def _is_uncommitted_image(root: Path, path: str, manifest: Manifest, labels: Collection[str]) -> bool:
    """Return True for a generated image whose run was interrupted before it wrote the record."""
    if not GENERATED_FILE_PATTERN.fullmatch(path) or format_label_path(path) in labels:
        return False
    return not manifest.is_finished or is_damaged_file(root / path, None)


def _match_moved_images(root: Path, absent: Mapping[str, Checksum], added: Collection[str]) -> dict[str, str]:
    """Pair absent images with added ones by content and stem, then by content, then by stem."""
    sizes = {checksum.size for checksum in absent.values()}
    checksums = {
        path: Checksum.from_file(root / path) for path in added if _get_file_size(root / path) in sizes
    }
    checksums |= absent
    moved: dict[str, str] = {}
    for uses_content, uses_stem in ((True, True), (True, False), (False, True)):
        keys = {
            path: (uses_content and checksums.get(path), uses_stem and Path(path).stem)
            for path in (*absent, *added)
        }
        candidates = defaultdict(list)
        for path in sorted(set(added).difference(moved.values()), reverse=True):
            candidates[keys[path]].append(path)
        for path in absent:
            if path not in moved and candidates[keys[path]]:
                moved[path] = candidates[keys[path]].pop()
    return moved
