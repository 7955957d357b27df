"""Pascal VOC: one XML file per image, with splits in `ImageSets/Main`."""

import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from xml.etree.ElementTree import Element

from synth.datasets.annotations import Category, Split
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import mark_empty_as_unlabelled
from synth.importing.file_index import SPLIT_ALIASES, FileIndex, fold_file_name
from synth.importing.raw_annotations import ImportDiagnostics, RawImageLabels, RawShape


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    paths = files.find_label_files(".xml", rb"(?i)<annotation[\s>]")
    if not paths:
        return raw.LabelParseResult()
    images, splits = [_read_label_file(path, files) for path in paths], _read_image_sets(files)
    for image in images:
        # CVAT lists Annotations/barn/0001.xml as `barn/0001`, so try the longest name first.
        parts = image.label_file.with_suffix("").parts
        candidates = {start: fold_file_name("/".join(parts[start:])) for start in range(2, len(parts))}
        keys = ((Path(*parts[: start - 1]), name) for start, name in candidates.items())
        image.split = next((splits[key] for key in keys if key in splits), None)

    label_maps = [path for path in files.find_by_suffix(".txt") if path.name.casefold() == "labelmap.txt"]
    if label_maps:  # CVAT writes a file for every image
        mark_empty_as_unlabelled(images)
    boxes = [(shape, shape.box) for image in images for shape in image.shapes if shape.box]
    # VOC uses 1-based inclusive pixel indices. CVAT and many scripts write continuous coordinates,
    # which labelmap.txt, a zero or a fractional value reveals.
    if not label_maps and all(value >= 1 and value.is_integer() for _, box in boxes for value in box):
        for shape, box in boxes:
            shape.box = _convert_one_based_box(*box)
    names = [line.split(":")[0] for path in label_maps for _, line in raw.read_lines(path)]
    return raw.LabelParseResult(images, [Category(name) for name in names if name != "background"])


def _convert_one_based_box(left: float, top: float, right: float, bottom: float) -> raw.BoxCorners:
    if left > right or top > bottom:  # swapped corners stay swapped, so that their repair is reported
        return max(left, right), max(top, bottom), min(left, right) - 1, min(top, bottom) - 1
    return left - 1, top - 1, right, bottom


def _read_image_sets(files: FileIndex) -> dict[tuple[Path, str], Split]:
    """Return the splits, keyed by the parent directory of `ImageSets` and the case-folded image name."""
    splits: dict[tuple[Path, str], Split] = {}
    text_files = files.find_by_suffix(".txt")
    paths = [path for path in text_files if path.parent.parent.name.casefold() == "imagesets"]
    paths.sort(key=lambda path: (path.parent.name != "Main", "train" not in path.stem.lower()))
    for path in paths:
        if split := SPLIT_ALIASES.get(path.stem.casefold()):
            for _, line in raw.read_lines(path):
                name = re.sub(r"\s+-?[01]$", "", line).replace("\\", "/")
                for spelling in (line, name, name.rpartition(".")[0]):
                    splits.setdefault((path.parents[2], fold_file_name(spelling)), split)
    return splits


def _read_label_file(path: Path, files: FileIndex) -> RawImageLabels:
    # Try the XML file's own stem first, because <filename> is stale after both files are renamed.
    image = RawImageLabels(path, path.stem, files.find_images(path.stem, path))
    with image.collect_errors(str(path)):
        root = raw.read_xml(path)
        if len(image.image_paths) != 1 and (name := root.findtext("filename", "").strip()):
            image.image_name, image.image_paths = name, files.find_images(name, path) or image.image_paths
        for size in root.findall("size") or root.findall("annotation/size"):
            with image.collect_errors(size.attrib["location"]):
                image.declared_size = raw.parse_size(size.findtext("width"), size.findtext("height"))
        if len(root.findall(".//filename")) > 1:
            raise ValueError(
                "the file has several <filename> elements, but Pascal VOC has one image per file"
            )
        for element in _iter_objects(root):
            boxes, names = element.findall("bndbox"), [name.text or "" for name in element.findall("name")]
            with image.collect_errors(element.attrib["location"]):
                if not boxes:
                    raise ValueError(f"<{element.tag}> has no <bndbox>, which Pascal VOC requires")
                if len(names) not in (1, len(boxes)):
                    raise ValueError(f"<{element.tag}> has {len(names)} <name> for {len(boxes)} <bndbox>")
                for bndbox, name in zip(boxes, cycle(names)):
                    with image.collect_errors(bndbox.attrib["location"]):
                        image.shapes.append(_parse_shape(element, bndbox, name))
    return image


def _iter_objects(element: Element) -> Iterator[Element]:
    """Yield the elements that describe objects, inside any wrapper. The box of a <part> is no object."""
    has_box = element.find("bndbox") is not None
    children = [child for child in element if child.tag not in ("bndbox", "part")]
    nested = [match for child in children for match in _iter_objects(child)]
    has_coordinates = "xmin" in element.attrib or element.find("xmin") is not None
    if has_box or has_coordinates or (element.tag == "object" and not nested):
        yield element
    yield from nested


def _parse_shape(element: Element, bndbox: Element, class_name: str) -> RawShape:
    values = {child.tag: child.text or "" for child in bndbox}
    if len(values) < len(bndbox):
        raise ValueError("<bndbox> repeats a coordinate")
    left, top, right, bottom = (raw.parse_number(values[tag]) for tag in ("xmin", "ymin", "xmax", "ymax"))
    attributes: dict[str, str | bool] = {
        attribute.findtext("name", ""): attribute.findtext("value", "")
        for attribute in element.findall("attributes/attribute")
    }
    for flag in ("difficult", "truncated", "occluded"):
        if raw.parse_boolean(element.findtext(flag)):
            attributes[flag] = True
    if (pose := element.findtext("pose", "").strip()) not in ("", "Unspecified"):
        attributes["pose"] = pose
    box, iscrowd = (left, top, right, bottom), raw.has_crowd_attribute(attributes)
    shape = RawShape(class_name, bndbox.attrib["location"], box, iscrowd=iscrowd, attributes=attributes)
    return raw.apply_box_rotation(shape, attributes)
