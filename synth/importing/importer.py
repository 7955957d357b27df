"""`synth import`: converting real labelled data to the herdsynth dataset layout."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from PIL import Image

from synth import output_paths
from synth.datasets.annotations import SPLITS, Category, Dataset, LabelledImage, Split, YoloTask
from synth.datasets.class_mapping import (
    ClassMappingOption,
    apply_class_mapping,
    list_annotated_classes,
    parse_class_mapping,
)
from synth.datasets.folder import DATASET_REPORT_FILE, open_dataset, write_dataset
from synth.datasets.import_record import FLAG_DESCRIPTIONS
from synth.datasets.pictures import VIDEO_SUFFIXES, fill_ignore_regions, read_picture
from synth.errors import InputError
from synth.filesystem import expand_user_path, write_atomically
from synth.importing import quality_filters
from synth.importing.file_index import ExtractionCache, fold_file_name, get_directory_tag
from synth.importing.format_detection import ImportSource, find_dataset_root
from synth.importing.load import (
    UnlabelledPolicy,
    find_native_dataset,
    get_leak_warnings,
    get_split_size_warnings,
    scan_labels,
    scan_native_dataset,
)
from synth.importing.normalisation import normalise_labels
from synth.importing.quality_filters import DuplicateIndex, ImageFileStatistics
from synth.importing.raw_annotations import UNLABELLED_KEYPOINT, ImportDiagnostics, LabelParseResult
from synth.importing.splits import SPLIT_VERSION, SplitAssignment
from synth.importing.staging import stage_import
from synth.progress import track_progress
from synth.reports.dataset_report import report
from synth.reports.html import encode_thumbnail

type ImportRecord = dict[str, Any]  # stored in the manifest under `imported`, and printed by `--json`
ImportTask = Literal["auto", "detect", "segment", "pose", "obb"]

MIN_MASK_FRACTION = 0.9  # of objects that need a mask for the YOLO labels to be polygons
THUMBNAILS_PER_FLAG = 12
THUMBNAIL_SIZE_PX = 200
MAX_STEM_BYTES = 180
MAX_LISTED_CLASSES = 10


def import_dataset(
    source: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    classes: ClassMappingOption = None,
    drop: str | Iterable[str] = (),
    unlabelled: UnlabelledPolicy = "auto",
    every: int | None = None,
    yolo: ImportTask = "auto",
) -> ImportRecord:
    """Copy a labelled directory, zip or label file into `out`, repaired and split. Return what was done.

    `images` is a directory, zip or video with the images that the export lacks. `classes` renames, merges
    or drops classes. `drop` lists the quality flags whose images are excluded. `unlabelled` decides whether
    images without labels are backgrounds. `every` is the step between video frames. A video without labels
    gives a flat directory of frames to label. `yolo` is the task of the YOLO label files, which `auto`
    chooses from the labels. The source is never modified.
    """
    source, out = expand_user_path(source), expand_user_path(out)
    images = expand_user_path(images) if images else None
    class_mapping, drop_flags = parse_class_mapping(classes), quality_filters.parse_flag_names(drop)
    if every is not None and every < 1:
        raise InputError(f"--every {every}: the frame step must be at least 1.")
    if unlabelled not in get_args(UnlabelledPolicy):
        raise InputError(f"--unlabelled {unlabelled}: choose from {', '.join(get_args(UnlabelledPolicy))}.")
    if yolo not in get_args(ImportTask):
        raise InputError(f"--yolo {yolo}: choose from {', '.join(get_args(ImportTask))}.")
    is_label_file = source.is_file() and source.suffix.lower() not in (".zip", *VIDEO_SUFFIXES)
    source_root = find_dataset_root(source.resolve()) if is_label_file and not images else source
    output_paths.validate_no_overlap(out, [source_root, images])
    parent_prefix = str(source.resolve().parent).rstrip(os.sep) + os.sep

    def shorten_path(text: str) -> str:
        return cache.shorten_paths(text).removeprefix(parent_prefix).encode(errors="replace").decode()

    with (
        tempfile.TemporaryDirectory(prefix="herdsynth-") as temporary_directory,
        (cache := ExtractionCache(Path(temporary_directory).resolve())).shorten_error_paths(),
    ):
        source_id = hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:16]  # hides the path
        native_root = None if images else find_native_dataset(source, cache)
        if native_root:  # its COCO and YOLO files disagree after an edit, which `open_dataset` resolves
            native_dataset, writer = open_dataset(native_root), _ImportWriter(drop_flags, ImportDiagnostics())
            formats, source_image_count = ["herdsynth"], len(native_dataset.images)
        else:
            reader = ImportSource(source, cache, images)
            parsed, writer = reader.parse_labels(every), _ImportWriter(drop_flags, reader.diagnostics)
            formats, source_image_count = parsed.formats, len(parsed.images)
            output_paths.validate_no_overlap(out, _list_image_directories(parsed, source))
            video_frames = [labels for labels in parsed.images if labels.video_frame]
            if video_frames and not formats and unlabelled != "background":
                record = writer.write_unlabelled_frames(LabelParseResult(video_frames), out)
                record = _map_strings(_remove_thumbnails(record), shorten_path)
                return {"source": source.name, "out": str(out), **record}
        with stage_import(out, source_id) as staging:
            if native_root:
                dataset, assignment = scan_native_dataset(native_dataset, writer.diagnostics)
                dataset = apply_class_mapping(dataset, class_mapping)
            else:
                dataset, assignment = scan_labels(reader, parsed, class_mapping, unlabelled)
            dataset = _pad_keypoints(dataset) if yolo == "pose" else dataset
            copies, record = writer.copy_images(dataset, assignment, staging, yolo)
            origin = {"source": source.resolve().name, "source_id": source_id, "formats": formats}
            record["source_images"] = source_image_count  # including those that were left out
            record = _map_strings(origin | record, shorten_path) | {"class_mapping": class_mapping}
            name, task = out.resolve().name, record["yolo"]
            write_dataset(staging, dataset.categories, copies, yolo=task, name=name, imported=record)
            report(staging)
    return _remove_thumbnails(record) | {"out": str(out), "report": str(out / DATASET_REPORT_FILE)}


def _list_image_directories(parsed: LabelParseResult, source: Path) -> set[Path]:
    """Return the directories of the images, which predictions reference from outside.

    A directory that also contains `source` is the user's working directory, which may contain the output.
    """
    directories = {path.parent for labels in parsed.images for path in labels.image_paths}
    return directories - set(source.resolve().parents)


@dataclass(frozen=True)
class _ImportWriter:
    """Copies images under unique names, except those with one of `drop_flags`, and records what it did."""

    drop_flags: frozenset[str]
    diagnostics: ImportDiagnostics

    def copy_images(
        self, dataset: Dataset, assignment: SplitAssignment, root: Path, task: ImportTask
    ) -> tuple[list[LabelledImage], ImportRecord]:
        """Copy the kept images to `root`."""
        images = dataset.images
        splits, flags = self._filter_images(assignment.splits, assignment.duplicates)
        stems: dict[int, str] = {}
        for split in SPLITS:
            paths = {index: images[index].path for index in splits if splits[index] == split}
            stems.update(zip(paths, self._make_unique_stems([*paths.values()]), strict=True))
        copies = []
        for index in track_progress(splits, "Copying", "images"):
            statistics = assignment.images[index].statistics
            suffix = ".jpg" if statistics.file_format in ("JPEG", "MPO") else ".png"
            path = root / f"images/{splits[index]}/{stems[index]}{suffix}"
            self._copy_image(images[index], statistics, path)
            copies.append(replace(images[index], path=path))
        size_warnings = get_split_size_warnings(Counter(splits.values()))
        leak_warnings = get_leak_warnings(assignment, splits)
        return copies, {
            **_count_contents(dataset.categories, copies),
            "given_splits": sorted(assignment.source_splits),  # defined by the source, not generated
            "yolo": self._choose_yolo_task(copies, task),  # the task of the YOLO label files
            **self.diagnostics.by_kind,  # the lists `left_out` (not imported), `repaired` and `assumed`
            "flags": flags,  # the images that each quality filter flagged
            "leaks": [],  # earlier releases listed duplicates across splits, which are now left out
            "split_version": SPLIT_VERSION,
            "leak_warnings": leak_warnings,  # repeated by the commands that load the dataset
            "warnings": size_warnings + leak_warnings + _get_class_warnings(copies),
        }

    def write_unlabelled_frames(self, frames: LabelParseResult, directory: Path) -> ImportRecord:
        """Write video frames for labelling. Empty label files would declare them backgrounds."""
        _, images = normalise_labels(frames, self.diagnostics)
        splits: dict[int, Split] = dict.fromkeys(range(len(images)), "train")
        splits, flags = self._filter_images(
            splits, DuplicateIndex(images, compare_boxes=False, compare_orientations=False)
        )
        paths = [images[index].image.path for index in splits]
        stems = self._make_unique_stems(paths)
        sources = {directory / f"{stem}.jpg": path for stem, path in zip(stems, paths, strict=True)}

        def is_identical_frame(path: Path) -> bool:
            return path in sources and path.is_file() and path.read_bytes() == sources[path].read_bytes()

        output_paths.validate_output_directory(directory, is_identical_frame)
        with output_paths.lock_output_directory(directory):
            # Another import may have written to it before the lock was acquired.
            output_paths.validate_output_directory(directory, is_identical_frame)
            for target, path in sources.items():
                write_atomically(target, path.read_bytes())
        return {"frames": len(sources), **self.diagnostics.by_kind, "flags": flags, "warnings": []}

    def _filter_images(
        self, splits: dict[int, Split], duplicates: DuplicateIndex
    ) -> tuple[dict[int, Split], ImportRecord]:
        """Return `splits` without the images that have a flag to drop, and the record of all flags."""
        images = duplicates.images
        flags = [flag for flag in quality_filters.flag_low_quality(images) if flag.image_index in splits]
        dropped = {flag.image_index: flag for flag in flags if flag.name in self.drop_flags}
        # Search only the remaining images, so that no image is dropped as the duplicate of a dropped one.
        remaining = {index: split for index, split in splits.items() if index not in dropped}
        duplicate_flags = quality_filters.flag_duplicates(remaining, duplicates)
        dropped |= {flag.image_index: flag for flag in duplicate_flags if flag.name in self.drop_flags}
        if len(dropped) == len(splits):
            names = ",".join(sorted(self.drop_flags))
            raise InputError(f"--drop {names} would exclude every image. Use fewer flags.")
        for index, flag in dropped.items():
            reason = f"images flagged {flag.name}, excluded by --drop"
            self.diagnostics.add_entry("left_out", images[index].image.path, reason, flag.detail)
        remaining = {index: split for index, split in remaining.items() if index not in dropped}
        # The first few entries of each flag embed thumbnails, because a dropped image is not copied.
        entries: dict[str, list[ImportRecord]] = {name: [] for name in FLAG_DESCRIPTIONS}
        for flag in duplicate_flags + flags:
            paths = [images[i].image.path for i in (flag.image_index, flag.original_index) if i is not None]
            entry = {"file": str(paths[0]), "detail": flag.detail, "dropped": flag.image_index in dropped}
            if len(entries[flag.name]) < THUMBNAILS_PER_FLAG:
                pixels = map(read_picture, paths)
                entry["thumbnails"] = [encode_thumbnail(rgb, THUMBNAIL_SIZE_PX, quality=70) for rgb in pixels]
            entries[flag.name].append(entry)
        return remaining, {name: flagged for name, flagged in entries.items() if flagged}

    def _make_unique_stems(self, paths: Sequence[Path]) -> list[str]:
        """Return a unique, portable stem per image, unchanged where possible. YOLO pairs files by stem."""
        original_counts = Counter(fold_file_name(path.stem) for path in paths)
        used_keys: set[str] = set()
        reserved_keys = set(original_counts)  # a renamed image must also avoid the names of later images
        collision_counts: Counter[str] = Counter()
        stems = []
        for path in paths:
            directory_name = next(filter(get_directory_tag, reversed(path.parent.parts)), "")
            is_ambiguous = original_counts[fold_file_name(path.stem)] > 1
            stem = f"{directory_name}_{path.stem}" if is_ambiguous else path.stem
            stem = stem.encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore")
            stem = base_stem = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", stem)
            while fold_file_name(stem) in (used_keys if stem == path.stem else reserved_keys):
                collision_counts[base_stem] += 1
                stem = f"{base_stem}_{collision_counts[base_stem] + 1}"
            if stem != path.stem:
                self._report_repair(path, "images renamed to a unique, portable name", stem)
            used_keys.add(fold_file_name(stem))
            reserved_keys.add(fold_file_name(stem))
            stems.append(stem)
        return stems

    def _report_repair(self, path: Path, reason: str, detail: str = "") -> None:
        self.diagnostics.add_entry("repaired", path, reason, detail)

    def _copy_image(self, image: LabelledImage, statistics: ImageFileStatistics, target: Path) -> None:
        """Copy the image file to `target`. Re-encode it only if some trainer would misread it."""
        # Test images keep their pixels, because evaluation excludes ignore regions by itself.
        needs_fill = image.split != "test" and any(annotation.iscrowd for annotation in image.annotations)
        if needs_rotation := statistics.exif_orientation != 1:
            self._report_repair(image.path, "images rotated to match their EXIF orientation")
        if needs_conversion := statistics.mode != "RGB":
            self._report_repair(image.path, "images converted to 8-bit RGB", f"from {statistics.mode}")
        if needs_fill:
            self._report_repair(image.path, "images with crowd or ignore regions filled with grey")

        content = image.path.read_bytes()
        # Ultralytics rewrites a JPEG with data after its end marker, such as a phone's motion photo.
        is_plain_jpeg = statistics.file_format == "JPEG" and content.endswith(b"\xff\xd9")
        is_copyable = is_plain_jpeg or statistics.file_format == "PNG"
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_copyable and not (needs_rotation or needs_conversion or needs_fill):
            target.write_bytes(content)
        else:
            rgb = fill_ignore_regions(read_picture(image.path), image.annotations if needs_fill else ())
            Image.fromarray(rgb).save(target, quality=95, subsampling=0, compress_level=3)

    def _choose_yolo_task(self, images: Sequence[LabelledImage], task: ImportTask) -> YoloTask:
        objects = [(image, label) for image in images for label in image.annotations if not label.iscrowd]
        box_only = [(image, label) for image, label in objects if not label.segmentation]
        if task == "auto":
            if not objects or len(box_only) > (1 - MIN_MASK_FRACTION) * len(objects):
                return "detect"
            task = (
                "obb"
                if any(label.oriented_bbox and label.segmentation for _, label in objects)
                else "segment"
            )
        shapes = "axis-aligned in the oriented boxes" if task == "obb" else "rectangles in the YOLO polygons"
        for image, label in box_only:
            if task == "segment" or (task == "obb" and not label.oriented_bbox):
                self.diagnostics.add_entry("assumed", image.path.name, f"objects without a mask are {shapes}")
        return task


def _pad_keypoints(dataset: Dataset) -> Dataset:
    """Give unlabelled keypoints to the objects that have none, since YOLO pose rows are of equal length."""
    first = dataset.categories[0]
    if not first.keypoints or any(category.keypoints != first.keypoints for category in dataset.categories):
        counts = ", ".join(
            f"{category.name} has {len(category.keypoints)}" for category in dataset.categories
        )
        raise InputError(
            f"--yolo pose needs the same keypoints in every class, but {counts}. "
            "Omit --yolo pose, or drop classes with --classes NAME=."
        )
    padding = (UNLABELLED_KEYPOINT,) * len(first.keypoints)

    def pad_image(image: LabelledImage) -> LabelledImage:
        labels = (replace(label, keypoints=label.keypoints or padding) for label in image.annotations)
        return replace(image, annotations=tuple(labels))

    return replace(dataset, images=tuple(map(pad_image, dataset.images)))


def _get_class_warnings(images: Sequence[LabelledImage]) -> list[str]:
    """Return a warning if a class has boxes in val or test, but none in train."""
    classes = {split: set(list_annotated_classes(i for i in images if i.split == split)) for split in SPLITS}
    descriptions = [
        f"{name} occurs only in {' and '.join(split for split in SPLITS if name in classes[split])}"
        for name in sorted((classes["val"] | classes["test"]) - classes["train"])
    ]
    if not descriptions:
        return []
    listing = ", ".join(descriptions[:MAX_LISTED_CLASSES])
    remainder = f" (first {MAX_LISTED_CLASSES} of {len(descriptions)})" * (
        len(descriptions) > MAX_LISTED_CLASSES
    )
    return [
        f"Class {listing}{remainder}. A model cannot learn a class without a box in train. "
        "Add training images that show it, or drop it with --classes NAME=."
    ]


def _count_contents(categories: Sequence[Category], images: Sequence[LabelledImage]) -> ImportRecord:
    labels = [(image.path, label) for image in images for label in image.annotations]
    class_counts = Counter(label.category for _, label in labels if not label.iscrowd)
    return {
        "images": len(images),
        "objects": class_counts.total(),
        "ignore_regions": len({(path, label.bbox) for path, label in labels if label.iscrowd}),
        "backgrounds": sum(not image.annotations for image in images),  # negatives: no objects
        "classes": {category.name: class_counts[category.name] for category in categories},
        "splits": {split: sum(image.split == split for image in images) for split in SPLITS},
    }


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, transform) for item in value]
    return transform(value) if isinstance(value, str) else value


def _remove_thumbnails(record: ImportRecord) -> ImportRecord:
    """Remove the thumbnails in place. Only the HTML report needs them."""
    for entries in record["flags"].values():
        for entry in entries:
            entry.pop("thumbnails", None)
    return record


def format_import_summary(record: ImportRecord) -> str:
    """Format the result of `import_dataset` for the terminal."""
    if "frames" in record:
        lines = [
            f"Extracted {record['frames']:,} frames from {record['source']} into {record['out']}.",
            "They have no labels yet. Label them, keep their names, and import again.",
        ]
    else:
        classes = ", ".join(f"{name}: {count:,}" for name, count in record["classes"].items())
        splits = ", ".join(
            f"{split}: {count:,} ({'source' if split in record['given_splits'] else 'generated'} split)"
            for split, count in record["splits"].items()
        )
        lines = [
            f"Read {record['source']} as {' and '.join(record['formats']) or 'backgrounds'}.",
            f"Wrote {record['images']:,} images and {record['objects']:,} objects to {record['out']}.",
            f"Backgrounds: {record['backgrounds']:,}. Crowd or ignore regions: {record['ignore_regions']:,}.",
            f"Classes: {classes or 'none'}",
            f"Splits: {splits}",
        ]
    lines += ImportDiagnostics(record).format_lines()
    if flags := ", ".join(f"{name} {len(entries):,}" for name, entries in record["flags"].items()):
        lines.append(f"Flagged: {flags}. Only the flags passed to --drop exclude images.")
    lines += [f"Warning: {warning}" for warning in record["warnings"]]
    if "report" in record:
        lines.append(f"Report: {record['report']}")
    return "\n".join(lines)
