"""Reading and writing herdsynth's own COCO instance files. `synth.importing` reads all others."""

import codecs
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from itertools import batched, chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from pydantic_core import from_json, to_json

from synth.datasets.annotations import Annotation, Category, Dataset, LabelledImage, Split
from synth.datasets.masks import compute_mask_area, compute_mask_box, encode_polygons, encode_runs
from synth.errors import InputError

type LabelWriter = Callable[[LabelledImage, int, int], None]  # image, its ID, and its first annotation's ID

OPTIONAL_FIELDS = tuple(field.name for field in fields(Annotation) if field.default is None)


def serialise_json(value: Any, exclude: Any = None) -> bytes:
    """Serialise dataclasses, built-in values, and NumPy scalars and arrays. `exclude` is as in pydantic."""
    return to_json(value, exclude=exclude, fallback=lambda array: array.tolist())


@contextmanager
def open_coco_writer(path: Path, categories: Sequence[Category]) -> Iterator[LabelWriter]:
    """Yield a function that adds an image in constant memory."""
    category_ids = {category.name: number for number, category in enumerate(categories, 1)}
    entries = [_encode_category(category, number) for number, category in enumerate(categories, 1)]
    header = {"info": {"description": "Written by herdsynth"}, "licenses": [], "categories": entries}

    def write_image(image: LabelledImage, image_id: int, first_annotation_id: int) -> None:
        entry = {"id": image_id, "file_name": image.path.name, "width": image.width, "height": image.height}
        entry |= {key: value for key, value in (("camera", image.camera), ("scene", image.scene)) if value}
        _append_entries(images_file, [entry], array_offset=0)
        annotations = [
            {"id": number, "image_id": image_id} | _encode_annotation(label, category_ids[label.category])
            for number, label in enumerate(image.annotations, first_annotation_id)
        ]
        _append_entries(file, annotations, array_offset=header_length)

    with path.open("wb") as file, TemporaryFile(dir=path.parent) as images_file:
        header_length = file.write(serialise_json(header)[:-1] + b',\n"annotations":[')
        yield write_image
        file.write(b'],\n"images":[')
        images_file.seek(0)
        shutil.copyfileobj(images_file, file)
        file.write(b"]}\n")


def _append_entries(file: IO[bytes], entries: list[dict[str, Any]], array_offset: int) -> None:
    """Extend the unclosed JSON array whose items start at byte `array_offset`."""
    if entries:
        file.write((b",\n" if file.tell() > array_offset else b"\n") + serialise_json(entries)[1:-1])


def read_coco(path: str | Path, image_directory: str | Path, split: Split | None = None) -> Dataset:
    """Read a file from `open_coco_writer`, resolving file names against `image_directory`."""
    categories, images = read_coco_with_ids(path, image_directory, split)
    return Dataset(tuple(categories.values()), images)


def read_coco_with_ids(
    path: str | Path, image_directory: str | Path, split: Split | None, is_edited: bool = False
) -> tuple[dict[int, Category], tuple[LabelledImage, ...]]:
    """Return the categories by ID, and the images. `is_edited` accepts what people and other tools write."""
    try:
        document = from_json(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8))
        categories = {entry["id"]: _decode_category(entry) for entry in document["categories"]}
        annotations: dict[int, list[Annotation]] = {entry["id"]: [] for entry in document["images"]}
        for entry in _normalise_annotations(document) if is_edited else document["annotations"]:
            annotations[entry["image_id"]].append(_decode_annotation(entry, categories[entry["category_id"]]))
        images = []
        for entry in document["images"]:
            image_path = Path(image_directory, Path(entry["file_name"]).name)
            size, labels = (entry["width"], entry["height"]), tuple(annotations[entry["id"]])
            camera, scene = entry.get("camera"), entry.get("scene", {})
            images.append(LabelledImage(image_path, *size, labels, split, camera, scene))
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        if is_edited:
            raise InputError(
                f"{path} was edited and is not valid COCO: {cause}. Correct it, or delete it."
            ) from None
        raise InputError(
            f"{path} is missing or damaged ({cause}). Run `synth verify` to see how to repair it."
        ) from error
    return categories, tuple(images)


def _normalise_annotations(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield annotations as `open_coco_writer` writes them, except those whose image entry was deleted."""
    sizes = {entry["id"]: (entry["width"], entry["height"]) for entry in document["images"]}
    if len(sizes) < len(document["images"]):
        raise ValueError("two images have the same id")
    category_ids = {entry["id"] for entry in document["categories"]}
    for raw_entry in document["annotations"]:
        if not (size := sizes.get(raw_entry["image_id"])):
            continue
        entry = {key: value for key, value in raw_entry.items() if value not in (None, [])}
        entry.setdefault("iscrowd", 0)
        name, mask = f"annotation {entry.get('id', 'without an id')}", entry.get("segmentation")
        if entry["category_id"] not in category_ids:
            raise ValueError(f"{name} has category_id {entry['category_id']!r}, which is not in categories")
        if isinstance(mask, list):
            entry["segmentation"] = mask = encode_polygons(mask, *size)
        elif mask and isinstance(mask["counts"], list):
            entry["segmentation"] = mask = encode_runs(mask["counts"], *size)
        box = [float(value) for value in entry.get("bbox") or (compute_mask_box(mask) if mask else ())]
        if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) <= 0:
            raise ValueError(f"{name} has bbox {box}, instead of left, top and a positive width and height")
        if (corners := entry.get("oriented_bbox")) is not None:
            entry["oriented_bbox"] = corners = [[float(value) for value in corner] for corner in corners]
            if list(map(len, corners)) != [2] * 4 or not all(map(math.isfinite, chain(*corners))):
                raise ValueError(f"{name} has oriented_bbox {corners}, instead of four [x, y] corners")
        yield {"area": compute_mask_area(mask) if mask else box[2] * box[3]} | entry | {"bbox": box}


def _encode_category(category: Category, category_id: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": category_id, "name": category.name, "supercategory": "animal"}
    if category.keypoints:
        skeleton = [(start + 1, end + 1) for start, end in category.skeleton]  # COCO's indices are one-based
        entry |= {"keypoints": category.keypoints, "skeleton": skeleton, "flip_idx": category.flip_idx}
    return entry


def _decode_category(entry: dict[str, Any]) -> Category:
    skeleton = tuple((start - 1, end - 1) for start, end in entry.get("skeleton", ()))
    keypoints, flip_idx = tuple(entry.get("keypoints", ())), tuple(entry.get("flip_idx", ()))
    return Category(entry["name"], keypoints, skeleton, flip_idx)


def _encode_annotation(annotation: Annotation, category_id: int) -> dict[str, Any]:
    entry = {"category_id": category_id, "bbox": annotation.bbox, "area": annotation.area}
    entry |= {"iscrowd": int(annotation.iscrowd), "attributes": annotation.attributes}
    entry |= {name: value for name in OPTIONAL_FIELDS if (value := getattr(annotation, name)) is not None}
    if annotation.keypoints:
        entry["keypoints"] = flat_keypoints = list(chain.from_iterable(annotation.keypoints))
        entry["num_keypoints"] = len(annotation.keypoints) - flat_keypoints[2::3].count(0)
    return entry


def _decode_annotation(entry: dict[str, Any], category: Category) -> Annotation:
    return Annotation(
        category.name,
        tuple(entry["bbox"]),
        entry["area"],
        iscrowd=bool(entry["iscrowd"]),
        keypoints=tuple(batched(entry.get("keypoints", ()), 3, strict=True)),
        attributes=entry.get("attributes", {}),
        **{name: _convert_lists_to_tuples(entry[name]) for name in OPTIONAL_FIELDS if name in entry},
    )


def _convert_lists_to_tuples(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(tuple, value)) if value and isinstance(value[0], list) else tuple(value)
