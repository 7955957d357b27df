"""Listing the images and videos of footage, apart from any test split that it contains."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from synth.datasets.annotations import SPLITS
from synth.datasets.folder import open_dataset
from synth.datasets.pictures import VIDEO_SUFFIXES
from synth.errors import InputError
from synth.importing.file_index import ExtractionCache, FileIndex, get_directory_tag
from synth.importing.format_detection import FALLBACK_FORMATS, FORMAT_READERS
from synth.importing.load import find_native_dataset
from synth.importing.raw_annotations import ImportDiagnostics
from synth.output_paths import RESULT_INDEX_PREFIX

log = logging.getLogger(__name__)

SPLIT_DIRECTORY_DEPTH = 2  # as in test/camera_1; a directory further up can be a user called "test"


@dataclass
class FootageFiles:
    images: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    test_images: list[Path] = field(default_factory=list)


def find_footage_files(sources: Iterable[Path]) -> FootageFiles:
    """Raise InputError if a source is missing, is a test split, or has no image or video outside one."""
    is_test_by_path: dict[Path, bool] = {}
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or directory. Give images, videos or a directory.")
        source = source.absolute()
        if _is_test_directory(source if source.is_dir() else source.parent):
            raise InputError(f"{source} is in a test split, which must not be trained on. Use other footage.")
        files = _list_directory(source) if source.is_dir() else {source: False}
        if all(files.values()):
            raise InputError(f"There are no images or videos in {source}, outside of a test split.")
        if test_count := sum(files.values()):
            log.info("%s: skipped %d files of its test split.", source, test_count)
        is_test_by_path |= {
            path: is_test or is_test_by_path.get(path, False) for path, is_test in files.items()
        }
    footage = FootageFiles()
    for path, is_test in is_test_by_path.items():
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            (footage.test_images if is_test else footage.images).append(path)
        elif not is_test:
            footage.videos.append(path)
    return footage


def _is_test_directory(directory: Path) -> bool:
    tags = list(filter(None, map(get_directory_tag, directory.resolve().parts)))[-SPLIT_DIRECTORY_DEPTH:]
    return next((tag for tag in reversed(tags) if tag in SPLITS), None) == "test"


def _list_directory(directory: Path) -> dict[Path, bool]:
    """Map each image and video to whether a directory name or a label file puts it in a test split."""
    if root := find_native_dataset(directory, ExtractionCache.open_persistent()):
        return {image.path: image.split == "test" for image in open_dataset(root).images}
    files = FileIndex(directory)
    test_paths = {
        path
        for format_name, read_labels in FORMAT_READERS.items()
        if format_name not in FALLBACK_FORMATS
        for labels in read_labels(files, ImportDiagnostics()).images
        if (labels.split or files.get_split(labels.label_file)) == "test"
        for path in labels.image_paths
    }
    # The results of `predict` and `count` include copies of the footage with boxes drawn on them.
    results = {path.parent for path in directory.glob(f"*/**/{RESULT_INDEX_PREFIX}*") if path.is_file()}
    paths = (path for path in (*files.image_paths, *files.video_paths) if results.isdisjoint(path.parents))
    return {path: path in test_paths or files.get_split(path) == "test" for path in paths}
