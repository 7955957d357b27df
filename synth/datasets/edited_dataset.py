"""Reading a dataset whose files differ from its manifest, as a three-way merge of YOLO and COCO labels.

The manifest has the checksum of each generated YOLO file. A COCO entry is therefore unedited if the rows
that it gives have that checksum, even when other entries of its file were edited.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from synth.datasets.annotations import SPLITS, Annotation, Category, Dataset, LabelledImage, Split
from synth.datasets.coco import read_coco_with_ids
from synth.datasets.damage import is_truncated_text
from synth.datasets.edited_images import list_image_splits, resize_labels
from synth.datasets.edits import DatasetEdits
from synth.datasets.layout import (
    DATA_YAML_FILE,
    format_coco_path,
    format_label_path,
    format_path_list,
    get_image_split,
)
from synth.datasets.manifest import Checksum, Manifest
from synth.datasets.pictures import read_image_size
from synth.datasets.stray_labels import CLASS_LIST_FILE, validate_class_lists
from synth.datasets.yolo import format_yolo_labels
from synth.datasets.yolo_reader import read_data_yaml, read_edited_labels
from synth.errors import InputError

log = logging.getLogger(__name__)

_CONFLICT_REMEDY = "Make the two agree, or delete the file whose edits should not count."


class EditedDatasetReader:
    """Image paths are relative to `root`. A generated path is the one in the manifest, before any move."""

    def __init__(self, root: Path, manifest: Manifest, edits: DatasetEdits) -> None:
        self._root, self._manifest, self._edits = root, manifest, edits
        data_yaml = read_data_yaml(root / DATA_YAML_FILE) if DATA_YAML_FILE in edits.changed else None
        self._splits = list_image_splits(root, manifest, edits, data_yaml)
        self._generated_paths = {location: path for path, location in edits.moved.items()}
        self._generated_ids = {name: class_id for class_id, name in enumerate(manifest.class_names)}
        self._names = dict(data_yaml.names if data_yaml else enumerate(manifest.class_names))  # by YOLO ID
        self._renamed_by = dict.fromkeys(self._names, DATA_YAML_FILE)
        self._coco_categories: dict[str, Category] = {}
        self._coco_entries: dict[str, tuple[Split, LabelledImage]] = {}  # with generated class names
        self._warnings: dict[str, list[str]] = defaultdict(list)  # paths by reason
        for split in SPLITS:
            if format_coco_path(split) not in edits.missing:
                self._read_coco_file(split)
        validate_class_lists(root, manifest, edits, self._names)
        known = dict(enumerate(manifest.categories))
        self._categories = {
            class_id: replace(known.get(self._generated_ids.get(name, class_id), Category(name)), name=name)
            for class_id, name in self._names.items()
        }

    def read_dataset(self, splits: Collection[Split]) -> Dataset:
        images = [image for path in self._splits if (image := self._read_image(path, splits))]
        images.sort(key=lambda image: SPLITS.index(image.split))
        self._log_summary()
        return Dataset(self._list_categories(images), tuple(images))

    def _read_coco_file(self, split: Split) -> None:
        coco_path = format_coco_path(split)
        is_edited = coco_path in self._edits.changed
        categories, images = read_coco_with_ids(self._root / coco_path, Path(), split, is_edited)
        generated_names = self._find_renamed_classes(coco_path, categories)
        self._coco_categories |= {category.name: category for category in categories.values()}
        paths_by_name = {Path(path).name: path for path in self._splits} if is_edited else {}
        for image in images:
            path = self._edits.locate_file(f"images/{split}/{image.path.name}")
            if path not in self._splits and path not in self._manifest.checksums:
                path = paths_by_name.get(image.path.name, path)  # the entry was moved, but not its image
            if is_edited and path not in self._edits.missing and not (self._root / path).is_file():
                self._warnings[f"{coco_path} lists images that do not exist"].append(path)
            if path in self._coco_entries:
                other_path = self._root / format_coco_path(self._coco_entries[path][0])
                raise InputError(
                    f"{other_path} and {self._root / coco_path} both list {path}. Keep one entry."
                )
            annotations = _rename_classes(image.annotations, generated_names)
            self._coco_entries[path] = split, replace(image, annotations=annotations)

    def _find_renamed_classes(self, coco_path: str, categories: dict[int, Category]) -> dict[str, str]:
        """Apply a COCO file's new class names to the whole dataset. Return the generated name of each."""
        names, generated_names = {category.name for category in categories.values()}, {}
        for old_name, class_id in self._generated_ids.items():
            category = categories.get(class_id + 1)
            if not category or old_name in names or category.name in self._generated_ids:
                continue
            if (other_name := self._names.get(class_id, old_name)) not in (old_name, category.name):
                raise InputError(
                    f"{self._root / self._renamed_by[class_id]} renames {old_name} to {other_name}, but "
                    f"{self._root / coco_path} renames it to {category.name}. {_CONFLICT_REMEDY}"
                )
            self._names[class_id], self._renamed_by[class_id] = category.name, coco_path
            generated_names[category.name] = old_name
        return generated_names

    def _read_image(self, path: str, splits: Collection[Split]) -> LabelledImage | None:
        generated_path = self._generated_paths.get(path, path)
        generated_split = (
            get_image_split(generated_path) if generated_path in self._manifest.checksums else None
        )
        generated_label = format_label_path(generated_path)
        label_path = self._edits.locate_file(generated_label)
        is_label_edited = generated_label in self._edits.changed
        coco_split, entry = self._coco_entries.get(path, (None, None))
        if not (entry and generated_split):
            if (
                generated_split
                and (coco_path := format_coco_path(generated_split)) not in self._edits.missing
            ):
                if is_label_edited:
                    raise self._create_conflict_error(label_path, coco_path, f"only the first has {path}")
                return None  # deleted from the COCO file
            is_label_edited = (self._root / label_path).is_file()

        split = self._splits[path]
        if coco_split and coco_split not in (split, generated_split):
            if split != (generated_split or split):
                difference = f"the splits are {split} and {coco_split}"
                raise self._create_conflict_error(path, format_coco_path(coco_split), difference)
            split = coco_split
        if not (split and (entry or is_label_edited)):
            reason = (
                "images outside images/train, val and test" if not split else "images without a label file"
            )
            self._warnings[f"skipped {reason}"].append(path)
            return None
        if split not in splits:
            return None

        file = self._root / path
        image = replace(entry, path=file) if entry else LabelledImage(file, *read_image_size(file))
        is_coco_edited = bool(coco_split and format_coco_path(coco_split) in self._edits.changed)
        if entry and generated_split and (is_coco_edited or is_label_edited):
            rows, generated = self._format_rows(entry), self._manifest.checksums[generated_label]
            is_coco_edited = is_coco_edited and Checksum.from_bytes(rows) != generated
            is_label_edited = is_label_edited and self._has_edited_rows(label_path, rows, generated)
        image = self._apply_class_names(image, label_path, by_id=not (is_coco_edited or is_label_edited))
        if entry and generated_path in self._edits.changed:
            image = self._fit_changed_image(image, is_label_edited)
        if is_label_edited:
            task = self._manifest.labels.yolo
            annotations = read_edited_labels(self._root / label_path, image, self._categories, task)
            if coco_split and is_coco_edited and not _have_same_objects(annotations, image.annotations):
                difference = f"their labels of {path} differ"
                raise self._create_conflict_error(label_path, format_coco_path(coco_split), difference)
            image = replace(image, annotations=annotations)
        scene = image.scene | {"count": len(image.annotations)} if "count" in image.scene else image.scene
        return replace(image, split=split, scene=scene)

    def _format_rows(self, entry: LabelledImage) -> bytes:
        class_ids = defaultdict(lambda: -1, self._generated_ids)
        return format_yolo_labels(entry, class_ids, self._manifest.labels.yolo).encode()

    def _has_edited_rows(self, label_path: str, coco_rows: bytes, generated: Checksum) -> bool:
        """Return False if the file is truncated, or differs from the generated one only in whitespace."""
        content = (self._root / label_path).read_bytes()
        rows = b"".join(b" ".join(line.split()) + b"\n" for line in content.splitlines() if line.strip())
        return Checksum.from_bytes(rows) != generated and not is_truncated_text(content, coco_rows)

    def _apply_class_names(self, image: LabelledImage, label_path: str, by_id: bool) -> LabelledImage:
        """Replace generated names. `by_id` follows the IDs of an unedited YOLO file, also if names moved."""
        annotations = []
        for annotation in image.annotations:
            name, follows_id = annotation.category, by_id and not annotation.iscrowd
            class_id = self._generated_ids.get(name, -1)
            if class_id in self._names and (follows_id or name not in self._names.values()):
                name = self._names[class_id]
            elif follows_id:
                raise InputError(
                    f"{self._root / label_path} has class {class_id} ({name}), which "
                    f"{self._root / DATA_YAML_FILE} no longer names. Delete those rows, or restore the name."
                )
            elif annotation.iscrowd and class_id >= 0 and name not in self._names.values():
                continue
            annotations.append(
                annotation if name == annotation.category else replace(annotation, category=name)
            )
        return replace(image, annotations=tuple(annotations))

    def _fit_changed_image(self, image: LabelledImage, is_label_edited: bool) -> LabelledImage:
        width, height = read_image_size(image.path)
        # Resizing keeps the aspect ratio, up to rounding by one pixel.
        keeps_shape = abs(width * image.height - height * image.width) <= max(image.width, image.height)
        if not keeps_shape and not is_label_edited:
            raise InputError(
                f"{image.path} was rotated, cropped or stretched from {image.width}x{image.height} to "
                f"{width}x{height}, but its labels were not. Restore the image, or correct its YOLO file."
            )
        if (width, height) != (image.width, image.height):
            self._warnings["scaled the labels of resized images"].append(image.path.name)
        return resize_labels(image, width, height)

    def _list_categories(self, images: Iterable[LabelledImage]) -> tuple[Category, ...]:
        """Return the classes of `data.yaml`, then those that only a COCO file has."""
        categories = {category.name: category for category in self._categories.values()}
        used_names = {annotation.category for image in images for annotation in image.annotations}
        for name, category in self._coco_categories.items():
            if name in used_names or name not in self._generated_ids:
                categories.setdefault(name, category)
        deleted_names = self._generated_ids.keys() - self._coco_categories.keys() - used_names
        return tuple(
            categories[name] for name in categories if not (self._coco_categories and name in deleted_names)
        )

    def _create_conflict_error(self, first_path: str, coco_path: str, difference: str) -> InputError:
        paths = f"{self._root / first_path} and {self._root / coco_path}"
        return InputError(f"{paths} were both edited, and {difference}. {_CONFLICT_REMEDY}")

    def _log_summary(self) -> None:
        edits = self._edits
        changed_paths = (path for path in edits.changed if not path.startswith(("mot/", "videos/")))
        paths_by_edit = {
            "changed": map(edits.locate_file, changed_paths),
            "added": edits.added_images,
            "moved": (path for path in edits.moved if path.startswith("images/")),
            "deleted": (path for path in edits.missing if path.startswith("images/")),
        }
        lists = {edit: format_path_list(paths) for edit, paths in paths_by_edit.items()}
        if summary := "; ".join(f"{edit} {names}" for edit, names in lists.items() if names):
            log.warning("%s is read with your edits: %s.", self._root, summary)
        used_labels = set(map(format_label_path, self._splits)) | {*edits.moved.values()}
        self._warnings |= {
            "skipped label files without an image": [
                path
                for path in edits.added - used_labels
                if path.startswith("labels/") and not path.endswith(f"/{CLASS_LIST_FILE}")
            ],
            "used the COCO labels in place of missing YOLO files (an empty file marks a background)": [
                path for path in edits.missing - edits.removed if path.startswith("labels/")
            ],
            "used the YOLO labels, without attributes or ignore regions, in place of missing COCO files": [
                path for path in edits.missing if path.startswith("annotations/")
            ],
        }
        for reason, paths in self._warnings.items():
            if paths:
                log.warning("%s: %s: %s.", self._root, reason, format_path_list(paths))


def _rename_classes(annotations: tuple[Annotation, ...], names: dict[str, str]) -> tuple[Annotation, ...]:
    return tuple(
        replace(label, category=names[label.category]) if label.category in names else label
        for label in annotations
    )


def _have_same_objects(first: Iterable[Annotation], second: Iterable[Annotation]) -> bool:
    """Compare classes and boxes, in any order and to the nearest pixel."""
    first_counts, second_counts = (
        Counter((label.category, *map(round, label.bbox)) for label in labels) for labels in (first, second)
    )
    return first_counts == second_counts
