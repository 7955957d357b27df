"""CSV files with one box per row: TensorFlow's and RetinaNet's layouts, and others with a header."""

from pathlib import Path, PureWindowsPath

from synth.datasets.annotations import Split
from synth.datasets.pictures import IMAGE_SUFFIXES
from synth.importing import raw_annotations as raw
from synth.importing.csv_tables import find_columns, iter_rows, parse_cell_number
from synth.importing.file_index import FileIndex, find_split_in_name
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape

COLUMNS = {
    "image": ("filename", "imagename", "imagepath", "filepath", "image", "file", "path", "imageid"),
    "class": (
        *("classname", "labelname", "categoryname", "class", "label", "category", "species", "animal"),
        *("classes", "labels", "name", "classid", "categoryid", "cls"),
    ),
    "split": ("split", "subset", "set"),
    "xmin": ("xmin", "x1", "left", "bboxx"),
    "ymin": ("ymin", "y1", "top", "bboxy"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "box_width": ("bboxwidth", "boxwidth"),
    "box_height": ("bboxheight", "boxheight"),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "crowd": ("iscrowd", "crowd", "ignore", "difficult"),
    "score": ("score", "confidence", "conf"),
    "x3": ("x3",),  # shows that x1 and x2 are vertices of a polygon
}
HEADERLESS_LAYOUTS = (
    ("image", "xmin", "ymin", "xmax", "ymax", "class"),  # RetinaNet
    ("image", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"),  # TensorFlow
)
BOX_LAYOUTS = ("xmin", "ymin", "xmax", "ymax"), ("xmin", "ymin", "box_width", "box_height")
MAX_TITLE_ROWS = 10
_MARKER = (
    rb"(?i)x.?min|x1|left|bbox.?x|" + "|".join(rf"\{suffix}" for suffix in sorted(IMAGE_SUFFIXES)).encode()
)


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    tables = {
        path: columns
        for path in files.find_label_files(".csv", _MARKER)
        if (columns := _detect_columns(path))
    }
    # A table with scores is a model's output, so it never supplements manual labels.
    tables = {path: columns for path, columns in tables.items() if "score" not in columns} or tables
    images = [image for path, columns in tables.items() for image in _read_table(path, columns, files)]
    raw.assign_default_class(images)
    return raw.LabelParseResult(images)


def _parse_header(cells: list[str]) -> dict[str, int]:
    columns = find_columns(cells, COLUMNS)
    has_box = any(columns.keys() >= set(layout) for layout in BOX_LAYOUTS)
    return columns if has_box and "image" in columns and "x3" not in columns else {}


def _is_image_name(cell: str) -> bool:
    return PureWindowsPath(cell).suffix.lower() in IMAGE_SUFFIXES


def _detect_columns(path: Path) -> dict[str, int]:
    """Return the column indices, or none if the file is another kind of table."""
    for row_index, (_, cells) in enumerate(iter_rows(path)):
        if columns := _parse_header(cells):
            return columns
        if not _is_image_name(cells[0]):
            if row_index >= MAX_TITLE_ROWS or sum(map(bool, cells)) > 2:  # the header of another table
                break
        elif any(cells[1:]):
            for layout in (layout for layout in HEADERLESS_LAYOUTS if len(layout) == len(cells)):
                columns = {name: index for index, name in enumerate(layout)}
                if all(parse_cell_number(cells[columns[name]]) is not None for name in BOX_LAYOUTS[0]):
                    return columns
            break
    return {}


def _read_table(path: Path, columns: dict[str, int], files: FileIndex) -> list[RawImageLabels]:
    images: dict[tuple[str, Split | None], RawImageLabels] = {}
    file_split, column_count = find_split_in_name(path.stem), 0
    for line_number, cells in iter_rows(path):
        if header := _parse_header(cells):  # concatenated files repeat it
            columns, column_count = header, len(cells)
            unknown = [cell for index, cell in enumerate(cells) if cell and index not in columns.values()]
            if unknown and "class" not in columns:
                reason = f"no column is named class, but {' or '.join(unknown)} may hold the class"
                raise LabelFileError(path, line_number, reason)
            continue
        if not column_count and not _is_image_name(cells[0]):
            continue  # a title
        column_count = column_count or len(columns)
        row = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        if not (name := row["image"]):
            raise LabelFileError(path, line_number, "the row has no image name")
        split = find_split_in_name(row.get("split", "")) or file_split
        if (name, split) not in images:
            images[name, split] = RawImageLabels(
                path, name, files.find_images(name, path, split), split=split
            )
        with (image := images[name, split]).collect_errors(f"{path}:{line_number}") as location:
            if any(cells[column_count:]) or len(cells) <= columns["xmin"]:
                raise ValueError(f"the row has {len(cells)} cells, but {column_count} are expected")
            _add_row(image, row, location)
    return list(images.values())


def _add_row(image: RawImageLabels, row: dict[str, str], location: str) -> None:
    """A row without class and coordinates declares a background."""
    size = raw.parse_size(row.get("width"), row.get("height"))
    layout = next(layout for layout in BOX_LAYOUTS if row.keys() >= set(layout))
    if any(row.get(name) for name in ("class", *layout)):
        left, top, right, bottom = (raw.parse_number(row[name]) for name in layout)
        if "box_width" in layout:
            right, bottom = left + right, top + bottom
        if size and max(abs(size[0] - right + left), abs(size[1] - bottom + top)) <= 1:
            size = None  # `width` and `height` are those of the box
        iscrowd = raw.parse_boolean(row.get("crowd"))
        image.shapes.append(
            RawShape(row.get("class", ""), location, (left, top, right, bottom), iscrowd=iscrowd)
        )
    image.declared_size = size or image.declared_size
