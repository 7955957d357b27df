"""The `detections.jsonl` of `synth predict`, as labels of the original images and videos."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import mark_empty_as_unlabelled
from synth.importing.file_index import PREDICTION_FIGURE_DIRECTORIES, FileIndex
from synth.importing.formats.coco import parse_mask
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    paths = files.find_label_files(".jsonl", rb'"source".*"detections"')
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} both contain predictions. Give one as the source.")
    images = [image for path in paths for image in _iter_images(path, files, diagnostics)]
    for path in paths:
        diagnostics.add_entry(
            "assumed", path, "a model's detections are labels (review them before training)"
        )
    mark_empty_as_unlabelled(images)  # the model may have missed an animal
    return raw.LabelParseResult(images)


def _iter_images(path: Path, files: FileIndex, diagnostics: ImportDiagnostics) -> Iterator[RawImageLabels]:
    @cache
    def find_originals(source: str, relative_path: str, is_video: bool) -> list[Path]:
        """Prefer `--images`. `source` is relative to an unknown working directory."""
        candidates = [path.parent.resolve() / relative_path] if relative_path else []
        candidates += [directory / source for directory in (*path.parents, Path.cwd())]
        recorded = next(([option.resolve()] for option in candidates if option.is_file()), [])
        if is_video:
            moved = [video for video in files.video_paths if video.name == PureWindowsPath(source).name]
        else:
            moved = files.find_images(source, path)
        originals = (moved or recorded) if files.has_images_option else (recorded or moved)
        return [original for original in originals if figure_directories.isdisjoint(original.parents)]

    figure_directories = {path.parent / name for name in PREDICTION_FIGURE_DIRECTORIES}
    for line_number, record in _iter_records(path, diagnostics):
        source, is_video = record["source"], record.get("frame") is not None
        image = RawImageLabels(path, source, is_upright=True)
        originals = find_originals(source, str(record.get("path") or ""), is_video)
        with image.collect_errors(f"{path}:{line_number}") as location:
            if not is_video:
                image.image_paths = originals
            elif len(originals) == 1:
                image.video_frame = originals[0], int(record["frame"])
            image.declared_size = raw.parse_size(record["width"], record["height"])
            image.shapes = [_parse_shape(detection, location) for detection in record["detections"]]
        yield image


def _iter_records(path: Path, diagnostics: ImportDiagnostics) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = raw.read_lines(path)
    for line_number, text in lines:
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict) and isinstance(record.get("source"), str):
            yield line_number, record
        elif line_number == lines[-1][0]:  # the prediction was interrupted
            diagnostics.add_entry("left_out", f"{path}:{line_number}", "incomplete last lines")
        else:
            raise LabelFileError(path, line_number, "not a JSON object with a source")


def _parse_shape(detection: dict[str, Any], location: str) -> RawShape:
    left, top, width, height = map(raw.parse_number, detection["bbox"])
    shape = RawShape(str(detection["class"]), location, (left, top, left + width, top + height))
    shape.mask = parse_mask(detection["segmentation"]) if detection.get("segmentation") else None
    shape.attributes = {"score": detection["score"]} if "score" in detection else {}
    return shape
