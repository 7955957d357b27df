"""Create ML JSON: a list of images, with boxes given by their centre and size in pixels."""

from pathlib import Path
from typing import Any

from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import mark_empty_if_majority
from synth.importing.file_index import FileIndex, find_split_in_name
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape

NAME_KEYS = ("image", "imagefilename", "imageFilename", "imageURL", "path")
ROBOFLOW_FILE = "_annotations.createml.json"  # lists only reviewed images


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    images = []
    for path in files.find_label_files(".json", rb'"coordinates"\s*:\s*\{|"annotations?"\s*:\s*\[\s*\]'):
        entries = raw.read_json(path)
        if isinstance(entries, list) and any(map(_get_image_name, entries)):
            images += [_parse_entry(entry, index, path, files) for index, entry in enumerate(entries)]
    mark_empty_if_majority([image for image in images if image.label_file.name != ROBOFLOW_FILE])
    return raw.LabelParseResult(images)


def _get_image_name(entry: Any) -> str:
    names = map(entry.get, NAME_KEYS) if isinstance(entry, dict) else ()
    return next((name for name in names if isinstance(name, str)), "")


def _parse_entry(entry: Any, index: int, path: Path, files: FileIndex) -> RawImageLabels:
    if not (name := _get_image_name(entry)):
        raise LabelFileError(path, None, f"[{index}] has no image name")
    split = find_split_in_name(path.stem)
    image = RawImageLabels(path, name, files.find_images(name, path, split), split=split)
    with image.collect_errors(f"{path}: [{index}]") as location:
        for annotation in entry["annotation" if "annotation" in entry else "annotations"]:
            x, y, width, height = (
                raw.parse_number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height")
            )
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            class_name = "" if annotation["label"] is None else str(annotation["label"])
            image.shapes.append(RawShape(class_name, location, box))
    return image
