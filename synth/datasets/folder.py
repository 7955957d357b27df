"""Writing the label files of a dataset directory, and opening one. Applies to every kind of dataset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from synth.datasets.annotations import SPLITS, Category, Dataset, LabelledImage, Split, YoloTask
from synth.datasets.coco import LabelWriter, open_coco_writer, read_coco
from synth.datasets.edited_dataset import EditedDatasetReader
from synth.datasets.edits import find_edits
from synth.datasets.generated_files import GeneratedFileWriter
from synth.datasets.label_rules import LabelRules
from synth.datasets.layout import DATA_YAML_FILE, format_coco_path
from synth.datasets.manifest import BASE_FORMAT_VERSION, Checksum, Manifest, read_manifest
from synth.datasets.oriented_boxes import add_oriented_boxes
from synth.datasets.statistics import StatisticsAccumulator
from synth.datasets.stray_labels import validate_no_sidecar_labels
from synth.datasets.yolo import format_data_yaml, format_yolo_labels
from synth.errors import InputError
from synth.filesystem import expand_user_path

__all__ = ["DATASET_REPORT_FILE", "DATA_YAML_FILE", "open_dataset", "open_label_writer", "write_dataset"]

DATASET_REPORT_FILE = "report.html"


@contextmanager
def open_label_writer(files: GeneratedFileWriter) -> Iterator[LabelWriter]:
    """Stage COCO files, YOLO files and `data.yaml` in `files`."""
    categories, task = files.manifest.categories, files.manifest.labels.yolo
    class_ids = {category.name: class_id for class_id, category in enumerate(categories)}
    row_counts: Counter[Split] = Counter()  # has a key for each split that has images

    def write_labels(image: LabelledImage, image_id: int, first_annotation_id: int) -> None:
        if image.split is None:
            raise ValueError(f"{image.path} has no split")
        label_path = f"labels/{image.split}/{image.path.stem}.txt"
        if label_path in files.manifest.checksums:
            raise ValueError(f"{image.path} would share {label_path} with another image")
        rows = format_yolo_labels(image, class_ids, task)
        files.write_text(label_path, rows)
        coco_writers[image.split](image, image_id, first_annotation_id)
        row_counts[image.split] += rows.count("\n")

    with ExitStack() as stack:
        coco_writers = {}
        for split in SPLITS:
            partial_path = stack.enter_context(files.stage_file(format_coco_path(split)))
            coco_writers[split] = stack.enter_context(open_coco_writer(partial_path, categories))
        yield write_labels
    files.write_text(DATA_YAML_FILE, format_data_yaml(categories, task, row_counts))


def write_dataset(
    output_directory: str | Path,
    categories: Sequence[Category],
    images: Iterable[LabelledImage],
    *,
    yolo: YoloTask = "detect",
    name: str | None = None,
    imported: dict[str, Any] | None = None,  # the importer's sources, diagnostics and quality flags
) -> Manifest:
    """Write the label files and manifest for images that are already in `output_directory/images/SPLIT`."""
    root, statistics, annotation_id = Path(output_directory), StatisticsAccumulator(), 1
    manifest = Manifest(
        format_version=BASE_FORMAT_VERSION,
        kind="imported",
        name=name or root.resolve().name,
        complete=True,
        versions={"herdsynth": version("herdsynth")},
        labels=LabelRules(min_visibility=0, min_pixels=1, max_truncation=1, yolo=yolo),
        categories=tuple(categories),
        imported=imported or {},
    )
    with GeneratedFileWriter(root, manifest) as files:
        with open_label_writer(files) as write_labels:
            for image_id, image in enumerate(images, 1):
                path = f"images/{image.split}/{image.path.name}"
                manifest.checksums[path] = Checksum.from_file(root / path)
                write_labels(add_oriented_boxes(image) if yolo == "obb" else image, image_id, annotation_id)
                statistics.add_image(image, path)
                annotation_id += len(image.annotations)
        manifest.summary = statistics.build_summary()
        files.commit_files()
    return manifest


def open_dataset(folder: str | Path, splits: Iterable[Split] = SPLITS) -> Dataset:
    """Read the labels of `splits` from the dataset directory `folder`, with any edits to its files.

    The directory is not modified. Invalid or conflicting edits raise InputError.
    """
    root = expand_user_path(folder)
    manifest = read_manifest(root)
    if manifest.labels_only:  # tracks and line crossings, without images
        raise InputError(f"{root} has no images. Render it into another directory without video.labels_only.")
    if not manifest.checksums or manifest.superseded:
        raise InputError(f"{root} has no labels yet, or only some. Rerun the command that created it.")
    edits = find_edits(root, manifest)
    validate_no_sidecar_labels(root, manifest, edits)
    if edits:
        return EditedDatasetReader(root, manifest, edits).read_dataset(tuple(splits))
    datasets = [read_coco(root / format_coco_path(split), root / "images" / split, split) for split in splits]
    categories = datasets[0].categories if datasets else manifest.categories
    return Dataset(categories, tuple(image for dataset in datasets for image in dataset.images))
