"""MOT sequences: `gt/gt.txt`, with the frames in `img1` or in a video."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from synth.datasets.annotations import Category
from synth.errors import InputError
from synth.importing import raw_annotations as raw
from synth.importing.backgrounds import mark_empty_as_unlabelled
from synth.importing.csv_tables import parse_cell_number
from synth.importing.file_index import FileIndex
from synth.importing.mot_rows import SEQUENCE_INFO_FILE, iter_mot_rows, read_sequence_info
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError, RawImageLabels, RawShape

_FRAME_STEM = re.compile(r"(frame_?)?([0-9]{1,9})", re.IGNORECASE)


def find_sequence_directory(path: Path) -> Path | None:
    """Return the directory of the sequence if `path` is its `gt.txt` or `seqinfo.ini`."""
    if path.name.casefold() not in ("gt.txt", SEQUENCE_INFO_FILE):
        return None
    return path.parent.parent if path.parent.name.casefold() == "gt" else path.parent


def read_labels(files: FileIndex, diagnostics: ImportDiagnostics) -> raw.LabelParseResult:
    result = raw.LabelParseResult()
    if files.label_file and not find_sequence_directory(files.label_file):
        return result
    sequences = {
        path: root for path in files.find_by_suffix(".txt") if (root := find_sequence_directory(path))
    }
    images_by_directory = defaultdict(list)
    for image_path in files.image_paths:
        images_by_directory[image_path.parent].append(image_path)
    for path, directory in sequences.items():
        size, image_directory = None, "img1"
        with suppress(InputError):  # CVAT writes no seqinfo.ini
            info = read_sequence_info(directory / SEQUENCE_INFO_FILE)
            size, image_directory = info.size if min(info.size) > 0 else None, info.image_directory
        image_paths = images_by_directory.get(directory / image_directory, [])
        if not image_paths and len(sequences) == len(images_by_directory) == 1:
            image_paths = files.image_paths
        class_list = path.with_name("labels.txt")
        class_names = [name for _, name in raw.read_lines(class_list)] if class_list.is_file() else []
        if not (shapes := _read_shapes(path, class_names)):
            continue
        if not class_names:
            reason = "no labels.txt beside gt.txt, so classes are named by their IDs"
            diagnostics.add_entry("assumed", path, reason)
        result.categories.extend(map(Category, class_names))
        first_frame = 0 if 0 in shapes else 1
        paths_by_frame = _number_images(image_paths, shapes, path)
        for frame in sorted({*shapes, *paths_by_frame}):
            paths = [paths_by_frame[frame]] if frame in paths_by_frame else []
            name = f"frame {frame}" if image_paths else f"frame_{frame - first_frame:06d}"  # a video's frame
            result.images.append(RawImageLabels(path, name, paths, size, shapes=shapes.get(frame, [])))
    mark_empty_as_unlabelled(result.images)
    return result


def _number_images(image_paths: list[Path], frames: Collection[int], label_file: Path) -> dict[int, Path]:
    """Return the images by frame number: the number in their names if it is one, or else their order."""
    first_frame = 0 if 0 in frames else 1
    matches = [match for path in image_paths if (match := _FRAME_STEM.fullmatch(path.stem))]
    if matches and len(matches) == len(image_paths):
        numbers = [int(match[2]) for match in matches]
        if (first_number := min(numbers)) <= 1:
            return {
                number - first_number + first_frame: path
                for number, path in zip(numbers, image_paths, strict=True)
            }
        if not matches[0][1] and first_number <= max(frames):  # the first images were deleted
            return dict(zip(numbers, image_paths, strict=True))
    if image_paths and max(frames) - first_frame >= len(image_paths):
        raise InputError(
            f"{label_file} labels frame {max(frames)}, but {image_paths[0].parent} has {len(image_paths)} "
            "images. Name each image by its frame number, such as 000001.jpg."
        )
    return dict(enumerate(image_paths, first_frame))


def _read_shapes(path: Path, class_names: list[str]) -> dict[int, list[RawShape]]:
    """Return the boxes by frame. One with a consider flag or visibility of 0 is an ignore region."""
    rows = list(iter_mot_rows(path))
    # CVAT, which writes labels.txt, gives a visibility of 0 to every box with its `occluded` flag.
    uninformative_values = (0, 1) if class_names else (0,)
    has_visibility = any(row.visibility not in uninformative_values for _, row in rows)
    considered_classes = {row.class_label for _, row in rows if row.score}
    shapes = defaultdict(list)
    for line_number, row in rows:
        class_id = parse_cell_number(row.class_label or "-1")
        if row.class_label not in considered_classes:  # such as MOTChallenge's distractors
            class_name = raw.IGNORE_CLASS_NAME
        elif class_id is None:
            class_name = row.class_label
        elif class_id < 0 and len(class_names) <= 1:
            class_name = class_names[0] if class_names else raw.DEFAULT_CLASS_NAME
        elif not class_names:
            class_name = f"{class_id:g}"
        elif class_id.is_integer() and 1 <= class_id <= len(class_names):
            class_name = class_names[int(class_id) - 1]
        else:
            reason = f"class {class_id:g} is not from 1 to {len(class_names)}, the lines of labels.txt"
            raise LabelFileError(path, line_number, reason)
        box = row.left, row.top, row.left + row.width, row.top + row.height
        shape = RawShape(class_name, f"{path}:{line_number}", box)
        shape.iscrowd = not row.score or (has_visibility and not row.visibility)
        shape.attributes = {"track_id": row.track_id} if row.track_id >= 0 else {}
        shapes[row.frame].append(shape)
    return dict(shapes)
