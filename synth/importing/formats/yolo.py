"""YOLO text labels, in the layouts of Ultralytics, Roboflow, Darknet, labelImg, Label Studio and CVAT."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from synth.datasets.annotations import Category, Split
from synth.datasets.layout import format_label_path
from synth.datasets.pictures import IMAGE_SUFFIXES
from synth.importing import backgrounds
from synth.importing import raw_annotations as raw
from synth.importing.file_index import SPLIT_PRECEDENCE, FileIndex, find_split_in_name, fold_file_name
from synth.importing.formats import dota
from synth.importing.formats.yolo_classes import resolve_class_names, select_configs
from synth.importing.formats.yolo_config import YoloConfig, find_configs, is_class_list
from synth.importing.formats.yolo_config import read_dataset_config as read_dataset_config
from synth.importing.formats.yolo_keypoints import find_pose_layout
from synth.importing.formats.yolo_rows import YoloRow, infer_layouts, parse_row
from synth.importing.raw_annotations import ImportDiagnostics, RawImageLabels

_CVAT_DIRECTORY = re.compile(r"obj_.+_data")
_COPY_SUFFIX = re.compile(
    r"(\.(txt|jpe?g|png)|\s*\([0-9]+\)|[ _-]+copy)+$"
)  # added by editors and file managers


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    if files.label_file and files.label_file.suffix.lower() not in (".yaml", ".yml"):
        return raw.LabelParseResult()
    dota_files = set(dota.find_label_files(files))
    text_files = [
        path for path in files.find_by_suffix(".txt") if not (is_class_list(path) or path in dota_files)
    ]
    images = [
        RawImageLabels(path, path.stem, image_paths, is_normalised=True)
        for path in text_files
        if (image_paths := files.find_images(path.stem, path)) or _looks_like_label_file(path)
    ]
    if not images:
        return raw.LabelParseResult()
    # The first label file of an image takes precedence.
    images.sort(key=lambda image: not _has_standard_path(image))

    configs = find_configs(files, diagnostics)
    other_text_files = sorted(set(text_files) - {image.label_file for image in images})
    subsets = [subset for config in configs for subset in config.subsets]
    subsets += [(split, path) for path in other_text_files if (split := find_split_in_name(path.stem))]
    labelled_paths = {path for image in images for path in image.image_paths}
    unlabelled = [
        RawImageLabels(path, path.name, [path], is_labelled=False)
        for path in files.image_paths
        if labelled_paths and path not in labelled_paths
    ]
    _assign_splits(images + unlabelled, subsets, files)
    _mark_images_outside_subsets(images + unlabelled, configs, files)
    # A label file such as frame_000123.txt may take its image from a video.
    matched = [
        image for image in images if image.image_paths or image.image_name.casefold().startswith("frame")
    ]
    included = [image for image in matched if not image.is_outside_subsets]
    categories = _read_shapes(included, configs, diagnostics)
    _mark_doubtful_backgrounds(images, unlabelled, configs)
    images += [image for image in unlabelled if image.split or image.is_outside_subsets or image.errors]
    return raw.LabelParseResult(images, categories)


def _has_standard_path(image: RawImageLabels) -> bool:
    """Return True if Ultralytics or Darknet would read this label file, unlike one in `backup`."""
    paths = (Path(format_label_path(path.as_posix())) for path in image.image_paths)
    return image.label_file in (*paths, *(path.with_suffix(".txt") for path in image.image_paths))


def _looks_like_label_file(path: Path) -> bool:
    """Distinguish a label file whose image is missing from a README or a list of image paths."""
    with path.open("rb") as file:
        header = file.read(200)
    return not find_split_in_name(path.stem) and bool(re.match(rb"\W*$|\W*\d+(\s+[-+.\deE]+){4}", header))


def _read_shapes(
    images: list[RawImageLabels], configs: list[YoloConfig], diagnostics: ImportDiagnostics
) -> list[Category]:
    """Add the shapes to `images`, and return the declared classes."""
    rows_by_file = {image.label_file: _read_rows(image) for image in images}
    images = [image for image in images if rows_by_file[image.label_file]] or images
    image_directories: dict[Path, set[Path]] = defaultdict(set)
    for image in images:
        image_directories[image.label_file.parent].update(path.parent for path in image.image_paths)
    configs_by_directory = select_configs(image_directories, configs, diagnostics)
    exports = defaultdict(list)  # images, keyed by the files that describe them
    for image in images:
        exports[tuple(config.path for config in configs_by_directory[image.label_file.parent])].append(image)

    categories: list[Category] = []
    for export in exports.values():
        export_configs = configs_by_directory[export[0].label_file.parent]
        rows = {image.label_file: rows_by_file.pop(image.label_file) for image in export}
        class_ids = {path: {row.class_id for row in file_rows} for path, file_rows in rows.items()}
        if not (classes := resolve_class_names(export_configs, class_ids, diagnostics)):
            reason = "no data.yaml or classes.txt, so classes are named by their IDs"
            diagnostics.add_entry("assumed", export[0].label_file.parent, reason)
        export_rows = [row for file_rows in rows.values() for row in file_rows]
        infer_layouts(export_rows, export_configs)
        pose = find_pose_layout(export_rows, export_configs, diagnostics)
        for name in classes.names.values() if classes else ():
            categories.append(replace(pose.schema, name=name) if pose else Category(name))
        for image in export:
            for row in rows.pop(image.label_file):
                with image.collect_errors(row.location):
                    image.shapes.append(row.build_shape(_get_class_name(row.class_id, classes)))
                    if pose:
                        pose.add_keypoints(image.shapes[-1], row, diagnostics)
    return categories


def _read_rows(image: RawImageLabels) -> list[YoloRow]:
    rows = []
    with image.collect_errors(str(image.label_file)):
        for line_number, text in raw.read_lines(image.label_file):
            with image.collect_errors(f"{image.label_file}:{line_number}"):
                if fields := dota.split_fields(text):
                    rows.append(parse_row(fields, image.label_file, line_number))
    return rows


def _get_class_name(class_id: int, classes: YoloConfig | None) -> str:
    if classes and class_id not in classes.names:
        raise ValueError(
            f"class {class_id} is not among the {len(classes.names)} names in {classes.path.name}"
        )
    return classes.names[class_id] if classes else str(class_id)


def _mark_doubtful_backgrounds(
    images: list[RawImageLabels], unlabelled: list[RawImageLabels], configs: list[YoloConfig]
) -> None:
    """Handle the empty label files that do not show a review, and images whose rows are in another file."""
    label_files = {path: image.label_file for image in images if image.shapes for path in image.image_paths}
    orphans = {
        _get_name_key(image.label_file): image.label_file
        for image in images
        if not image.image_paths and image.label_file.stat().st_size
    }
    for image in images + unlabelled:
        if image.image_paths and not (image.shapes or image.errors or image.is_outside_subsets):
            path = image.image_paths[0]
            orphan = orphans.get(_get_name_key(path))  # with the same stem, it belongs to another directory
            if other_file := label_files.get(path) or (orphan and orphan.stem != path.stem and orphan):
                image.is_labelled = True
                reason = f"these rows seem to belong in {path.stem}.txt, which is empty or missing"
                image.errors.append((str(other_file), reason))

    # CVAT and Label Studio write a file for every image or video frame, even if nobody opened it.
    label_studio_roots = {c.path.parent for c in configs if c.path.name == "notes.json" and c.names}
    backgrounds.mark_empty_as_unlabelled(
        image
        for image in images
        if not image.image_paths
        or not label_studio_roots.isdisjoint(image.label_file.parents)
        or any(map(_CVAT_DIRECTORY.fullmatch, image.label_file.parts))
    )


def _get_name_key(path: Path) -> str:
    """Return a key that an image shares with a label file whose name was changed slightly."""
    return re.sub(r"[\W_]+", "", _COPY_SUFFIX.sub("", fold_file_name(path.stem)))


def _assign_splits(images: list[RawImageLabels], subsets: list[tuple[Split, Path]], files: FileIndex) -> None:
    splits: dict[Path, Split] = {}
    for split, subset_path in sorted(subsets, key=lambda subset: SPLIT_PRECEDENCE.index(subset[0])):
        if subset_path.is_dir():
            splits.setdefault(subset_path, split)
        elif subset_path.suffix.lower() == ".txt":
            for _, line in raw.read_lines(subset_path):
                if PureWindowsPath(line).suffix.lower() in IMAGE_SUFFIXES:
                    for path in files.find_images(line, subset_path, split):
                        splits.setdefault(path, split)
    for image in images:
        paths = (path for image_path in image.image_paths for path in (image_path, *image_path.parents))
        image.split = next((splits[path] for path in paths if path in splits), None)


def _mark_images_outside_subsets(
    images: list[RawImageLabels], configs: list[YoloConfig], files: FileIndex
) -> None:
    """Mark what lies next to the subsets of a `data.yaml`, such as old copies or predictions in `runs/`."""
    dataset_roots = {config.path.parent for config in configs if "train" in dict(config.subsets)}
    if any(image.split == "train" and image.is_labelled for image in images):
        for image in images:
            has_split = image.split or any(map(files.get_split, (image.label_file, *image.image_paths)))
            is_under_root = not dataset_roots.isdisjoint(image.label_file.parents)
            image.is_outside_subsets = is_under_root and not has_split
