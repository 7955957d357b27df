"""Opening a source: extracting archives, detecting label formats, and pairing labels with images."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from synth.datasets.pictures import VIDEO_SUFFIXES
from synth.datasets.video_reader import extract_frames
from synth.errors import InputError
from synth.filesystem import write_atomically
from synth.importing import raw_annotations as raw
from synth.importing.file_index import ExtractionCache, FileIndex
from synth.importing.formats import (
    box_csv,
    coco,
    createml,
    cvat,
    dota,
    label_studio,
    labelme,
    mot,
    predictions,
    via,
    voc,
    yolo,
)
from synth.importing.raw_annotations import ImportDiagnostics, LabelParseResult, RawImageLabels
from synth.importing.repeated_labels import RepeatedLabelMerger
from synth.importing.unreviewed import find_unreviewed_files

# In order of precedence, for an image that is labelled in two formats. The most expressive is first.
FORMAT_READERS = {
    "COCO": coco.read_labels,
    "CVAT": cvat.read_labels,
    "LabelMe": labelme.read_labels,
    "Pascal VOC": voc.read_labels,
    "Label Studio": label_studio.read_labels,
    "VIA": via.read_labels,
    "Create ML": createml.read_labels,
    "MOT": mot.read_labels,
    "DOTA": dota.read_labels,
    "YOLO": yolo.read_labels,
    "CSV": box_csv.read_labels,
    "synth predict": predictions.read_labels,
}
FALLBACK_FORMATS = ("CSV", "synth predict")  # possibly a model's output, so read only if no other is found
LABEL_FILE_SUFFIXES = (".json", ".xml", ".yaml", ".yml", ".csv", ".jsonl")
_FRAME_NAME = re.compile(r"(?:.*[/\\])?frame_?([0-9]{1,9})(?:\.\w+)?", re.IGNORECASE)


class ImportSource:
    """An indexed directory, zip, video or label file. `images` is the value of `--images`."""

    def __init__(self, source: Path, cache: ExtractionCache, images: Path | None = None) -> None:
        self.path, self._cache, self.diagnostics = source, cache, ImportDiagnostics()
        source, images = source.resolve(), images and images.resolve()
        for path in (source, images):
            if path and not path.exists():
                raise InputError(f"{path} does not exist. Check the path.")
        image_directories, videos = [], []
        if images and images.suffix.lower() in VIDEO_SUFFIXES:
            videos.append(images)
            image_directories.append(images)
        elif images:
            if not (images.is_dir() or images.suffix.lower() == ".zip"):
                raise InputError(f"--images {images}: expected a directory of images, a zip file or a video.")
            image_directories.append(images if images.is_dir() else cache.extract_archive(images))

        if source.is_dir():
            self.files = FileIndex(source, image_directories)
        elif source.suffix.lower() == ".zip":
            self.files = FileIndex(cache.extract_archive(source), image_directories)
        elif source.suffix.lower() in VIDEO_SUFFIXES:
            self.files, videos = FileIndex(source), [source]
        elif source.suffix.lower() in LABEL_FILE_SUFFIXES or mot.find_sequence_directory(source):
            self.files = FileIndex(find_dataset_root(source), image_directories, label_file=source)
        else:
            suffixes = ", ".join(LABEL_FILE_SUFFIXES)
            raise InputError(
                f"{source}: expected a directory, zip, video, gt.txt or label file ({suffixes})."
            )
        self._videos = videos or self.files.find_by_suffix(*sorted(VIDEO_SUFFIXES))

    def parse_labels(self, frame_step: int | None = None) -> LabelParseResult:
        """Detect the label formats, and return an entry for every image, labelled or not."""
        files, result = self.files, LabelParseResult()
        resolved: dict[Path, RawImageLabels] = {}
        unresolved: list[RawImageLabels] = []
        unreviewed_files = find_unreviewed_files(files)
        for format_name, read_labels in FORMAT_READERS.items():
            labelled = {path for path, image in resolved.items() if image.is_labelled}
            if result.formats and not unresolved and len(labelled) >= len(files.image_paths):
                break
            if result.formats and format_name in FALLBACK_FORMATS:
                continue
            parsed = read_labels(files, self.diagnostics)
            images = parsed.images
            for image in images:
                if image.label_file in unreviewed_files:
                    image.discard_preannotations()
            if result.formats:  # a later format applies only to images that the earlier ones do not label
                images = [image for image in images if _adds_labels(image, resolved)]
            if images:
                result.formats.append(format_name)
                result.categories.extend(parsed.categories)
            merger = RepeatedLabelMerger(images, self.diagnostics)
            for image in self._extract_image_files(images, frame_step):
                if len(image.image_paths) != 1:
                    unresolved.append(image)
                elif (first := resolved.setdefault(image.image_paths[0], image)) is not image:
                    resolved[image.image_paths[0]] = merger.merge_labels(first, image)
        self._report_unresolved(unresolved, bool(resolved))

        paths = (path for path in files.requested_images if path not in resolved)
        unlabelled = {path: RawImageLabels(path, path.name, [path], is_labelled=False) for path in paths}
        if unlabelled or not result.formats:
            parsed_files = {image.label_file for image in (*resolved.values(), *unresolved)}
            self._report_malformed_files(parsed_files, unlabelled, bool(result.formats))
        resolved |= unlabelled
        for video in self._videos if not result.formats else ():
            frames = extract_frames(video, self._cache.create_entry(video), every=frame_step)
            for index, path in frames.items():
                resolved[path] = RawImageLabels(video, path.name, [path], is_labelled=False)
                resolved[path].video_frame = video, index
        for path, image in resolved.items():
            image.split = image.split or files.get_split(path) or files.get_split(image.label_file)
            result.images.append(image)
        return result

    def _extract_image_files(self, images: list[RawImageLabels], step: int | None) -> list[RawImageLabels]:
        """Write embedded images and every `step`-th labelled video frame to the cache. Drop other frames."""
        frames_by_video: dict[Path, list[tuple[int, RawImageLabels]]] = defaultdict(list)
        result, select_video = [], lru_cache(self._select_video)
        for image in images:
            match = _FRAME_NAME.fullmatch(image.image_name)
            if image.embedded_image:
                suffix = ".jpg" if image.embedded_image.startswith(b"\xff\xd8") else ".png"
                parts = *self.files.get_directory_parts(image.label_file), image.label_file.stem + suffix
                image.image_paths = [self._cache.create_entry(self.files.root).joinpath(*parts)]
                write_atomically(image.image_paths[0], image.embedded_image)
                image.embedded_image = None
            elif image.video_frame:
                frames_by_video[image.video_frame[0]].append((image.video_frame[1], image))
                continue
            elif match and not image.image_paths and self._videos:
                frames_by_video[select_video(image.label_file)].append((int(match[1]), image))
                continue
            result.append(image)
        for video, frames in frames_by_video.items():
            frames.sort(key=lambda frame: frame[0])
            labelled = [frame for frame in frames if frame[1].is_labelled]
            frames = labelled[::step] + [frame for frame in frames if not frame[1].is_labelled][::step]
            paths = extract_frames(video, self._cache.create_entry(video), {index for index, _ in frames})
            for index, image in frames:
                image.image_paths = [paths[index]] if index in paths else []
                image.video_frame = video, index
                result.append(image)
        return result

    def _select_video(self, label_file: Path) -> Path:
        videos = self._videos
        directory = mot.find_sequence_directory(label_file) or label_file.parent
        same_name = {video for video in videos if video.stem in (label_file.stem, directory.name)}
        same_directory = {video for video in videos if video.parent == directory}
        for candidates in (set(videos), same_name, same_directory, same_name & same_directory):
            if len(candidates) == 1:
                return candidates.pop()
        raise InputError(
            f"{label_file} labels video frames, but the source has {len(videos)} videos. "
            "Select one with synth import --images."
        )

    def _report_excluded(self, image: RawImageLabels, reason: str, detail: str) -> None:
        self.diagnostics.add_entry("left_out", image.label_file, reason, detail)  # `left_out`: not imported

    def _report_unresolved(self, images: list[RawImageLabels], is_any_resolved: bool) -> None:
        if images and not is_any_resolved and not images[0].image_paths and not images[0].errors:
            raise InputError(
                f"{images[0].label_file} labels {images[0].image_name}, but none of the {len(images)} "
                "labelled images was found. Pass their directory, zip file or video with "
                "synth import --images."
            )
        for image in images:
            if image.image_paths:
                detail = " or ".join(map(str, image.image_paths[:3]))
                self._report_excluded(image, "labels that match several images", detail)
            else:
                self._report_excluded(image, "labels whose image is missing", image.image_name)

    def _report_malformed_files(
        self, parsed_files: set[Path], unlabelled: dict[Path, RawImageLabels], is_format_detected: bool
    ) -> None:
        """Find label files too damaged to detect, so that their images are not imported as negatives."""
        for suffix, read_file in ((".json", raw.read_json), (".xml", raw.read_xml)):
            for path in self.files.find_label_files(suffix, b""):
                try:
                    if path not in parsed_files:
                        read_file(path)
                except raw.LabelFileError as error:
                    if not is_format_detected:
                        raise
                    images = list(filter(None, map(unlabelled.get, self.files.find_images(path.stem, path))))
                    for image in images:
                        image.is_labelled = True
                        image.errors.append((error.location, error.reason))
                    if not images:
                        self.diagnostics.add_entry(
                            "left_out", error.location, "unreadable files", error.reason
                        )


def _adds_labels(image: RawImageLabels, resolved: dict[Path, RawImageLabels]) -> bool:
    """Return True if `image` is a better entry than any that an earlier format has for its file."""
    if not (image.image_paths and image.is_labelled):
        return False
    earlier = resolved.get(image.image_paths[0])
    return not earlier or (not earlier.is_labelled and bool(image.shapes))


def find_dataset_root(label_file: Path) -> Path:
    """Return the directory of the dataset that `label_file` describes."""
    root = mot.find_sequence_directory(label_file) or label_file.parent
    if label_file.suffix.lower() in (".yaml", ".yml"):
        subset_paths = [path for _, path in yolo.read_dataset_config(label_file).subsets]
        if subset_paths and not any(path.is_relative_to(root) for path in subset_paths):
            root = Path(os.path.commonpath([path.parent for path in subset_paths]))
    return root.parent if root.name.casefold() in ("annotations", "images") else root
