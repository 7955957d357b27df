"""The files that describe a YOLO dataset: `data.yaml`, class lists, `notes.json` and `obj.data`."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from synth.datasets.annotations import Split
from synth.importing import raw_annotations as raw
from synth.importing.file_index import SPLIT_ALIASES, FileIndex, find_split_in_name
from synth.importing.raw_annotations import ImportDiagnostics, LabelFileError
from synth.recipes.yaml_parser import read_yaml

_CLASS_LIST_STEM = re.compile(r"(predefined_|_)?classes|labels|names|(class|label)[_-]?(names|list)", re.I)
_DATASET_YAML_STEMS = ("data", "dataset")
_YAML_KEYS = rb"(?i)\b(names|kpt_shape)\b"
_KEYPOINT_KEYS = ("kpt_names", "flip_idx", "skeleton")
_TITLE = re.compile(r".*:|.*\b(classes|categories)\b.*|class|labels|names|class[ _](names?|list)", re.I)
_UNDERLINE = re.compile(r"[-=_*]{3,}")
_NUMBERED_NAME = re.compile(r"([0-9]{1,6})(?:\s*[:,;=]\s*|[.)]?\s+(?:-\s+)?)(\S.*)")
_NAME_AND_ID = re.compile(r"(\S.*?)(?:\s*[:,;=]\s*|\s+)([0-9]{1,6})")
_LIST_BRACKETS = re.compile(r"^(\w+\s*[:=]\s*)?\[|\]$")  # as in "names: [goose, duck]"
_ITEM_SYNTAX = re.compile(r"""^[-*•]\s+|^["']|["']?,?$""")  # a bullet, quotes or a trailing comma


@dataclass(frozen=True)
class YoloConfig:
    """What one file declares about a dataset. Other YAML keys, such as `download`, are ignored."""

    path: Path
    names: dict[int, str] = field(default_factory=dict)
    class_count: int | None = None  # `nc` in YAML, `classes` in obj.data
    line_numbers: tuple[int, ...] = ()  # of the names, if only their order defines the class IDs
    keypoint_shape: tuple[int, int] | None = None  # `kpt_shape`: the keypoints, and the values of each
    keypoint_fields: dict[str, Any] = field(default_factory=dict)  # _KEYPOINT_KEYS, not yet validated
    task: str | None = None  # Ultralytics' name: detect, segment, pose or obb
    subsets: list[tuple[Split, Path]] = field(default_factory=list)  # directories, or lists of image paths
    is_foreign: bool = False  # a YAML file with a custom name, none of whose paths exists here

    @property
    def is_yaml(self) -> bool:
        return self.path.suffix.lower() in (".yaml", ".yml")


def is_class_list(path: Path) -> bool:
    return path.suffix.lower() != ".txt" or bool(_CLASS_LIST_STEM.fullmatch(path.stem))


def find_configs(files: FileIndex, diagnostics: ImportDiagnostics) -> list[YoloConfig]:
    """Return every file that describes the dataset, with `data.yaml` first and class lists last."""
    if files.label_file and (config := read_dataset_config(files.label_file)).names:
        return [config]  # the user selected it
    yaml_paths = {path for path in files.find_by_suffix(".yaml", ".yml") if path.stem in _DATASET_YAML_STEMS}
    yaml_paths.update(files.find_label_files(".yaml", _YAML_KEYS), files.find_label_files(".yml", _YAML_KEYS))
    paths = (
        [files.label_file] if files.label_file else sorted(yaml_paths, key=lambda p: (p.stem != "data", p))
    )
    paths += [
        path for path in files.find_by_suffix(".json", ".data") if path.name in ("notes.json", "obj.data")
    ]
    paths += filter(is_class_list, files.find_by_suffix(".names", ".labels", ".txt"))
    configs = _read_configs(paths, diagnostics)
    is_subdirectory = find_split_in_name(files.root.name) or files.root.name == "labels"
    if is_subdirectory and not any(config.names for config in configs):
        paths = [files.root.parent / name for name in ("data.yaml", "notes.json", "obj.names", "classes.txt")]
        parents = _read_configs(filter(Path.is_file, paths), diagnostics)
        configs += [replace(config, subsets=[]) for config in parents]
    return configs


def _read_configs(paths: Iterable[Path], diagnostics: ImportDiagnostics) -> list[YoloConfig]:
    configs: dict[Path, YoloConfig] = {}
    for path in paths:
        match path.suffix.lower():
            case ".yaml" | ".yml":
                configs[path] = read_dataset_config(path)
            case ".json":
                configs[path] = _read_label_studio_notes(path)
            case ".data":
                match = re.search(rb"(?m)^\s*classes\s*=\s*([0-9]{1,6})", path.read_bytes())
                configs[path] = YoloConfig(path, class_count=int(match[1]) if match else None)
            case _:
                class_list, notes = (
                    _read_class_list(path, diagnostics),
                    configs.get(path.with_name("notes.json")),
                )
                # Label Studio lists the names of notes.json in classes.txt, but not in ID order.
                if not notes or Counter(notes.names.values()) != Counter(class_list.names.values()):
                    configs[path] = class_list
    return list(configs.values())


def read_dataset_config(path: Path) -> YoloConfig:
    document = read_yaml(path, str(path)).to_python()
    if not isinstance(document, dict):
        return YoloConfig(path)
    values = {str(key).casefold(): value for key, value in document.items()}
    base_paths = _list_strings(values.get("path"))
    entries = [
        (split, entry) for key, split in SPLIT_ALIASES.items() for entry in _list_strings(values.get(key))
    ]
    subsets = [
        (split, subset_path)
        for split, entry in entries
        if (subset_path := _resolve_subset(entry, path.parent, base_paths))
    ]
    names, class_count = _parse_yaml_names(path, values.get("names") or []), values.get("nc")
    if class_count is not None and not str(class_count).isdecimal():
        raise LabelFileError(path, None, f"nc must be the number of classes, not {class_count!r}")
    keypoint_shape = None  # without it, the rows decide
    match values.get("kpt_shape"):
        case [int(keypoint_count), 2 | 3 as dimension_count] if keypoint_count > 0:
            keypoint_shape = keypoint_count, int(dimension_count)
    is_located = subsets or any(os.path.exists(path.parent / base) for base in base_paths)  # noqa: PTH110
    return YoloConfig(
        path,
        names,
        class_count=None if class_count is None else int(class_count),
        keypoint_shape=keypoint_shape,
        keypoint_fields={key: values[key] for key in _KEYPOINT_KEYS if key in values},
        task=next(iter(_list_strings(values.get("task"))), None),
        subsets=subsets,
        is_foreign=bool(entries or base_paths) and not is_located and path.stem not in _DATASET_YAML_STEMS,
    )


def _list_strings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item and isinstance(item, str)]


def _resolve_subset(entry: str, directory: Path, base_paths: list[str]) -> Path | None:
    """Find a subset's path. Roboflow writes one `../` too many, and absolute paths break after a move."""
    entry = entry.replace("\\", "/")
    parts = [part for part in entry.split("/") if part not in ("", "..")]
    candidates = [directory.joinpath(*parts), *(directory / base / entry for base in (*base_paths, ""))]
    candidates += [directory.joinpath(*parts[start:]) for start in range(1, len(parts))]
    return next((Path(os.path.normpath(path)) for path in filter(os.path.exists, candidates)), None)


def _parse_yaml_names(path: Path, value: Any) -> dict[int, str]:
    if isinstance(value, str) and value.endswith((".txt", ".names")):
        return {}  # the path of a class list
    if isinstance(value, str) and not re.search(r"[,:\n]", value):
        value = [value]
    if not isinstance(value, list | dict):
        raise LabelFileError(path, None, "names must be a list, or a mapping from class IDs to names")
    return _build_names(path, enumerate(value) if isinstance(value, list) else value.items())


def _build_names(path: Path, entries: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    """Validate pairs of a class ID and a name, and return them in the order of their IDs."""
    names: dict[int, str] = {}
    for class_id, name in entries:
        if not (str(class_id).isdecimal() and isinstance(name, str | int | float)):
            raise LabelFileError(path, None, "names must be a list, or a mapping from class IDs to names")
        if names.setdefault(int(class_id), str(name)) != str(name):
            raise LabelFileError(
                path, None, f"class {class_id} is both {names[int(class_id)]!r} and {name!r}"
            )
    return dict(sorted(names.items()))


def _read_label_studio_notes(path: Path) -> YoloConfig:
    match raw.read_json(path):
        case {"categories": [dict(), *_] as categories}:
            entries = (entry if isinstance(entry, dict) else {} for entry in categories)
            return YoloConfig(path, _build_names(path, ((e.get("id"), e.get("name")) for e in entries)))
    return YoloConfig(path)


def _read_class_list(path: Path, diagnostics: ImportDiagnostics) -> YoloConfig:
    """Read one name per line, with or without its ID. Skip a line that is certainly a title."""
    lines = raw.read_lines(path)
    matches = [_NUMBERED_NAME.fullmatch(text) for _, text in lines]
    if len(lines) > 1:
        (line_number, text), is_underlined = lines[0], _UNDERLINE.fullmatch(lines[1][1])
        is_above_ids = not matches[0] and all(matches[1:]) and lines[1][1].startswith("0")
        if is_underlined or is_above_ids or _TITLE.fullmatch(text):
            diagnostics.add_entry(
                "assumed", f"{path}:{line_number}", "lines that are a title, not a class", text
            )
            start = 2 if is_underlined else 1
            lines, matches = lines[start:], matches[start:]
    leading_ids = [(int(match[1]), match[2]) for match in matches if match]
    trailing_ids = [(int(m[2]), m[1]) for _, text in lines if (m := _NAME_AND_ID.fullmatch(text))]
    if len({name for _, name in trailing_ids}) < max(len(lines), 2):  # as in "pen 1" and "pen 2"
        trailing_ids = []
    for entries in (leading_ids, trailing_ids):
        # Other numbers may be part of the names, as in "3 weeks" and "6 weeks".
        class_ids = sorted(class_id for class_id, _ in entries)
        if len(entries) == len(lines) > 0 and (class_ids[0] == 0 or class_ids == [*range(1, len(lines) + 1)]):
            return YoloConfig(path, _build_names(path, entries))
    texts = [text for _, text in lines]
    if len(texts) == 1:
        texts = re.split("[,;\t]", _LIST_BRACKETS.sub("", texts[0]))
    names = dict(enumerate(filter(None, (_ITEM_SYNTAX.sub("", text.strip()) for text in texts))))
    has_line_per_name = len(names) == len(lines)
    return YoloConfig(path, names, line_numbers=tuple(number for number, _ in lines if has_line_per_name))
