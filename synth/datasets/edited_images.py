"""The images of an edited dataset: which exist, in which split, and at what size."""

import glob
import os
import posixpath
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from synth.datasets.annotations import SPLITS, Annotation, Box, LabelledImage, Rle, Split
from synth.datasets.edits import DatasetEdits
from synth.datasets.layout import DATA_YAML_FILE, get_image_split
from synth.datasets.manifest import Manifest
from synth.datasets.masks import decode_mask, encode_mask
from synth.datasets.pictures import IMAGE_SUFFIXES
from synth.datasets.yolo_reader import DataYaml
from synth.errors import InputError


def list_image_splits(
    root: Path, manifest: Manifest, edits: DatasetEdits, data_yaml: DataYaml | None
) -> dict[str, Split | None]:
    """Return the split of each image by its current path, as Ultralytics would find it.

    `data_yaml` is None unless that file was edited. An image in two of its subsets belongs to the first.
    """
    subsets = {
        split: [_resolve_entry(root, entry) for entry in entries]
        for split, entries in (data_yaml.subsets if data_yaml else {}).items()
    }
    if subsets.get("val") == ["images/train"]:  # the placeholder for a val split without labels
        subsets["val"] = ["images/val"]
    if all(entries in ([], [f"images/{split}"]) for split, entries in subsets.items()):
        listed = (path for path in manifest.checksums if path.startswith("images/"))
        paths = [edits.locate_file(path) for path in listed if path not in edits.missing]
        return {path: get_image_split(path) for path in (*paths, *edits.added_images)}
    splits: dict[str, Split | None] = {}
    for split, entries in subsets.items():
        for entry in entries:
            splits = dict.fromkeys(_list_subset_images(root, entry), split) | splits
    return splits


def _resolve_entry(root: Path, entry: str) -> str:
    """Return a subset's path relative to `root`. An absolute path may be stale after a move."""
    entry = posixpath.normpath(entry.replace("\\", "/"))
    if not (root / entry).exists():
        own_directories = (f"images/{split}" for split in SPLITS)
        if directory := next((name for name in own_directories if f"/{entry}".endswith(f"/{name}")), None):
            return directory
        raise InputError(f"{root / DATA_YAML_FILE} lists {entry}, which does not exist. Correct the path.")
    return _make_relative(root / entry, root)


def _make_relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, root.resolve())).as_posix()


def _list_subset_images(root: Path, entry: str) -> list[str]:
    if (subset := root / entry).is_file():
        lines = subset.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        bases = ((subset.parent if line.startswith("./") else root, line.strip()) for line in lines)
        paths = [_make_relative(base / line, root) for base, line in bases if line]
        if unknown := next((path for path in paths if not (root / path).is_file()), None):
            raise InputError(f"{subset} lists {unknown}, which does not exist. Correct or delete that line.")
        return paths
    names = glob.glob("**/*.*", root_dir=subset, recursive=True)  # noqa: PTH207 (skips hidden files)
    return sorted(
        f"{entry}/{Path(name).as_posix()}" for name in names if Path(name).suffix.lower() in IMAGE_SUFFIXES
    )


def resize_labels(image: LabelledImage, width: int, height: int) -> LabelledImage:
    """Scale the labels to a resized image, as normalised YOLO coordinates imply."""
    if (width, height) == (image.width, image.height):
        return image
    scale_x, scale_y = width / image.width, height / image.height

    def scale_box(box: Box) -> Box:
        return box[0] * scale_x, box[1] * scale_y, box[2] * scale_x, box[3] * scale_y

    def scale_mask(mask: Rle) -> Rle:
        pixels = decode_mask(mask).view(np.uint8)
        return encode_mask(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT))

    def scale_annotation(label: Annotation) -> Annotation:
        return replace(
            label,
            bbox=scale_box(label.bbox),
            area=label.area * scale_x * scale_y,
            segmentation=label.segmentation and scale_mask(label.segmentation),
            amodal_bbox=label.amodal_bbox and scale_box(label.amodal_bbox),
            amodal_segmentation=label.amodal_segmentation and scale_mask(label.amodal_segmentation),
            trunk_bbox=label.trunk_bbox and scale_box(label.trunk_bbox),
            cuboid_bbox=label.cuboid_bbox and scale_box(label.cuboid_bbox),
            oriented_bbox=label.oriented_bbox
            and tuple((x * scale_x, y * scale_y) for x, y in label.oriented_bbox),
            keypoints=tuple((x * scale_x, y * scale_y, state) for x, y, state in label.keypoints),
        )

    annotations = tuple(map(scale_annotation, image.annotations))
    return replace(image, width=width, height=height, annotations=annotations, camera=None)
