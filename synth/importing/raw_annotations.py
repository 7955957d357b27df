"""Annotations as parsed from third-party label files, with the diagnostics and helpers of the parsers."""

import codecs
import json
import math
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, override
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError
from numpy.typing import NDArray

from synth.datasets.annotations import Category, Rle, Split
from synth.datasets.import_record import DIAGNOSTIC_HEADINGS, DiagnosticKind
from synth.datasets.masks import compute_mask_box, encode_patch
from synth.datasets.pictures import MAX_PIXELS
from synth.errors import InputError

type PointArray = NDArray[np.float64]  # (n, 2) as x, y
type BoxCorners = tuple[float, float, float, float]  # left, top, right, bottom
type ImageSize = tuple[int, int]  # width, height
type Keypoint = tuple[float, float, int]  # x, y, COCO visibility

UNLABELLED_KEYPOINT: Keypoint = (0.0, 0.0, 0)
MAX_COORDINATE = 1e6
IGNORE_CLASS_NAME = "__ignore__"  # becomes an ignore region of every class
DEFAULT_CLASS_NAME = "object"  # for a source that names no class
CROWD_ATTRIBUTE_NAMES = ("iscrowd", "is_crowd", "crowd", "ignore", "difficult")


class ImportDiagnostics:
    """What an import skipped (`left_out`), `repaired` or `assumed`, as stored in the manifest."""

    def __init__(self, record: dict[str, Any] | None = None) -> None:
        self.by_kind: dict[str, Any] = {kind: record[kind] if record else [] for kind in DIAGNOSTIC_HEADINGS}

    def add_entry(self, kind: DiagnosticKind, location: object, reason: str, detail: str = "") -> None:
        """`location`, stored as `place`, is a file with any line or JSON entry. `reason` groups entries."""
        self.by_kind[kind].append({"place": str(location), "reason": reason, "detail": detail})

    def format_lines(self, *kinds: DiagnosticKind, max_examples: int = 5) -> list[str]:
        """Return a count for each reason, followed by its first locations. The default is all kinds."""
        lines = []
        for kind in kinds or DIAGNOSTIC_HEADINGS:
            entries_by_reason = defaultdict(list)
            for entry in self.by_kind[kind]:
                detail = f" ({entry['detail']})" if entry["detail"] else ""
                entries_by_reason[entry["reason"]].append(f"    {entry['place']}{detail}")
            for reason, entries in entries_by_reason.items():
                lines.append(f"{DIAGNOSTIC_HEADINGS[kind]} {len(entries)}: {reason}")
                lines += entries[:max_examples]
                if len(entries) > max_examples:
                    lines.append(f"    and {len(entries) - max_examples} more")
        return lines


class LabelFileError(InputError):
    """A label file cannot be parsed. If it describes a single image, an import skips only that image."""

    def __init__(self, path: Path, line_number: int | None, reason: str) -> None:
        self.location = f"{path}:{line_number}" if line_number else str(path)
        self.reason = reason
        super().__init__(f"{self.location}: {reason}. Correct it, or export it again.")


@dataclass(slots=True)
class RawShape:
    """An object or a part of one, in the label file's coordinates."""

    class_name: str
    location: str  # the file and line, for diagnostics
    box: BoxCorners | None = None
    corners: PointArray | None = None  # of a rotated box, whose bounds are `box`
    polygons: tuple[PointArray, ...] = ()
    mask: Rle | None = None
    points: PointArray | None = None  # of a point or line annotation, which has no area
    is_line: bool = False  # `points` are the vertices of a line
    is_normalised: bool = False  # like `RawImageLabels.is_normalised`, for this shape only
    group_id: str | None = None  # shapes with the same class and group form one object
    iscrowd: bool = False
    keypoints: tuple[Keypoint, ...] = ()
    keypoint_schema: Category | None = None  # describes `keypoints`; its own name is not used
    is_skeleton: bool = False  # `box` may enclose only `keypoints`, or be a placeholder
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class RawImageLabels:
    """The labels of one image, before they are validated against the image file."""

    label_file: Path
    image_name: str  # as written in the label file
    image_paths: list[Path] = field(default_factory=list)  # the files that `image_name` may refer to
    declared_size: ImageSize | None = None
    split: Split | None = None
    shapes: list[RawShape] = field(default_factory=list)
    is_normalised: bool = False  # coordinates are fractions of the image size
    is_upright: bool = False  # the tool applied the EXIF orientation, even if `declared_size` does not
    is_labelled: bool = True  # False without evidence that someone reviewed the image
    is_unreviewed: bool = False  # a model pre-annotated it, so it is neither labelled nor a background
    is_outside_subsets: bool = False  # in the dataset's directory, but in no subset that data.yaml lists
    embedded_image: bytes | None = None  # set if the label file contains the only copy of the image
    video_frame: tuple[Path, int] | None = None  # the source video and frame index
    errors: list[tuple[str, str]] = field(default_factory=list)  # location and reason

    def discard_preannotations(self) -> None:
        self.shapes, self.errors, self.is_labelled, self.is_unreviewed = [], [], False, True

    @contextmanager
    def collect_errors(self, location: str) -> Iterator[str]:
        """Suppress a parse error in the block and append it to `errors`. Yield `location`."""
        try:
            yield location
        except LabelFileError as error:
            self.errors.append((error.location, error.reason))
        except KeyError as error:
            self.errors.append((location, f"{error} is missing"))
        except ValueError as error:
            self.errors.append((location, str(error)))
        except (TypeError, AttributeError, IndexError, OverflowError, RecursionError):
            self.errors.append((location, "the structure does not match the format"))


@dataclass(frozen=True)
class LabelParseResult:
    images: list[RawImageLabels] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)  # declared classes; shapes may use others
    formats: list[str] = field(default_factory=list)  # the names of the detected label formats


def read_json(path: Path) -> Any:
    try:
        document = json.loads(content := path.read_bytes())
        if b"\\ud" in content.lower():  # reject lone surrogate escapes, which cannot be written as UTF-8
            json.dumps(document, ensure_ascii=False).encode()
        return document
    except json.JSONDecodeError as error:
        reason = f"not valid JSON at column {error.colno}: {error.msg}"
        raise LabelFileError(path, error.lineno, reason) from error
    except (ValueError, RecursionError) as error:
        raise LabelFileError(path, None, f"not valid UTF-8 JSON: {error}") from error


def read_xml(path: Path) -> Element:
    """Parse XML, rejecting entities. Tags are lower-cased, and each element gets a `location` attribute."""

    class LocationTreeBuilder(TreeBuilder):
        @override
        def start(self, tag: Any, attributes: Any) -> Element:
            location = f"{path}:{parser.parser.CurrentLineNumber}"
            return super().start(_normalise_tag(tag), {**attributes, "location": location})

        @override
        def end(self, tag: Any) -> Element:
            return super().end(_normalise_tag(tag))

    parser = DefusedXMLParser(target=LocationTreeBuilder())
    try:
        parser.feed(path.read_bytes())
        return parser.close()
    except ParseError as error:
        raise LabelFileError(path, error.position[0], f"not valid XML: {error}") from error
    except DefusedXmlException as error:
        raise LabelFileError(path, None, "declares XML entities, which are not allowed") from error
    except (ValueError, LookupError) as error:
        raise LabelFileError(path, 1, f"not valid UTF-8 XML: {error}") from error


def _normalise_tag(tag: str) -> str:
    return tag.rpartition("}")[2].lower()  # without the namespace


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the 1-based number and stripped text of each line, skipping blank lines and `#` comments."""
    try:
        content = path.read_bytes()
        is_utf_16 = content.startswith(codecs.BOM_UTF16_LE)  # the default of Windows PowerShell
        lines = content.decode("utf-16" if is_utf_16 else "utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise LabelFileError(path, None, "not valid UTF-8 text") from error
    return [(number, text) for number, text in enumerate(map(str.strip, lines), 1) if text and text[0] != "#"]


def parse_number(value: Any) -> float:
    """Parse a finite number up to `MAX_COORDINATE`. A decimal comma is accepted."""
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) <= MAX_COORDINATE:
        raise ValueError(f"{reprlib.repr(value)} is not a valid number")
    return number


def parse_points(values: Iterable[Any]) -> PointArray:
    """Parse a flat list x, y, x, y, ... or a list of pairs."""
    groups = (value if isinstance(value, list) else [value] for value in values)
    coordinates = [parse_number(item) for group in groups for item in group]
    if len(coordinates) % 2 or not coordinates:
        raise ValueError(f"{len(coordinates)} numbers do not form pairs of x and y")
    return np.array(coordinates).reshape(-1, 2)


def parse_size(width: Any, height: Any) -> ImageSize | None:
    """Return None for a zero or missing size, which tools write when they do not know it."""
    size = round(parse_number(width or 0)), round(parse_number(height or 0))
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"{size[0]} x {size[1]} is over the limit of {MAX_PIXELS:,} pixels")
    return size if min(size) > 0 else None


def parse_skeleton(edges: Any, keypoint_count: int) -> tuple[tuple[int, int], ...]:
    """Return 0-based edges, dropping any out of range. COCO is 1-based, but some tools are 0-based."""
    pairs = [(int(start), int(end)) for start, end in edges]
    first_index = 0 if any(0 in pair for pair in pairs) else 1
    shifted = ((start - first_index, end - first_index) for start, end in pairs)
    return tuple(pair for pair in shifted if min(pair) >= 0 and max(pair) < keypoint_count)


def parse_flip_indices(value: Any, keypoint_count: int) -> tuple[int, ...]:
    """Return a `flip_idx`, or an empty tuple unless it is a permutation of the keypoint indices."""
    indices = list(map(str, value)) if isinstance(value, list) else []
    return tuple(map(int, indices)) if sorted(indices) == sorted(map(str, range(keypoint_count))) else ()


def parse_boolean(value: Any) -> bool:
    return str(value).strip().casefold() in ("1", "1.0", "true", "yes")


def has_crowd_attribute(attributes: dict[str, Any]) -> bool:
    """Return True if a tool's free-form attributes mark the shape as a crowd or an ignore region."""
    flags = (value for name, value in attributes.items() if name.casefold() in CROWD_ATTRIBUTE_NAMES)
    return any(map(parse_boolean, flags))


def assign_default_class(images: Iterable[RawImageLabels]) -> None:
    """Name every shape `DEFAULT_CLASS_NAME` if none has a class. Otherwise a missing class is an error."""
    shapes = [shape for image in images for shape in image.shapes]
    if not any(shape.class_name for shape in shapes):
        for shape in shapes:
            shape.class_name = DEFAULT_CLASS_NAME


def ellipse_to_polygon(centre: Iterable[float], radii: Iterable[float]) -> PointArray:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * tuple(radii) + tuple(centre)


def box_to_polygon(box: BoxCorners) -> PointArray:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def compute_bounds(points: PointArray) -> BoxCorners:
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, right, bottom


def compute_shape_bounds(shape: RawShape) -> BoxCorners:
    if shape.box:
        return shape.box
    if shape.mask:
        left, top, width, height = compute_mask_box(shape.mask)
        return left, top, left + width, top + height
    return compute_bounds(np.concatenate(shape.polygons) if shape.points is None else shape.points)


def rotate_polygon(polygon: PointArray, angle_deg: float, pivot: PointArray | None = None) -> PointArray:
    """Rotate clockwise in image coordinates. `pivot` defaults to the mean of the vertices."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    centre = polygon.mean(axis=0) if pivot is None else pivot
    return (polygon - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre


def apply_box_rotation(shape: RawShape, attributes: dict[str, Any]) -> RawShape:
    """Return `shape` with its box rotated. CVAT exports the unrotated box and a `rotation`."""
    with suppress(ValueError):  # a user-defined attribute with the same name
        if shape.box and (angle_deg := parse_number(attributes.get("rotation", 0)) % 360):
            corners = rotate_polygon(box_to_polygon(shape.box), angle_deg)
            return replace(shape, box=compute_bounds(corners), corners=corners)
    return shape


def encode_cropped_mask(patch: NDArray[np.bool_], left: int, top: int, size: ImageSize | None) -> Rle:
    """Encode a full-image mask from a (height, width) crop at `left`, `top`, clipped to the image."""
    if size is None:
        raise ValueError("a mask needs the image's width and height, which the file does not declare")
    width, height = size
    clipped = patch[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    return encode_patch(clipped, min(max(left, 0), width), min(max(top, 0), height), width, height)
