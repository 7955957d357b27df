"""Locating recipe, species, place (environment) and material files, and merging their `extends` chains.

`bundled_directory` is the directory, such as "assets/species", in which bare names are looked up.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from pydantic import BaseModel

from synth.errors import InputError
from synth.filesystem import expand_user_path, get_bundled_directory
from synth.recipes.field_types import MODEL_SUFFIXES, SKY_SUFFIXES, USER_IMAGE_SUFFIXES
from synth.recipes.schema_errors import (
    get_child_type,
    get_dict_value_type,
    get_field_types,
    list_union_members,
    suggest_choice,
    validate_document,
)
from synth.recipes.yaml_parser import SourceLocation, YamlEntry, convert_mapping, read_yaml

MAX_EXTENDS = 16
YAML_SUFFIXES = (".yaml", ".yml")
PATH_SUFFIXES = (*YAML_SUFFIXES, *USER_IMAGE_SUFFIXES, *SKY_SUFFIXES, *MODEL_SUFFIXES)


@dataclass(frozen=True)
class DocumentLayer:
    """One file of an `extends` chain."""

    path: Path
    settings: YamlEntry


def load_document[M: BaseModel](name_or_path: str | Path, bundled_directory: str, model: type[M]) -> M:
    """Load and validate a bundled name or a path, with the files that it extends."""
    return validate_document(read_document(name_or_path, bundled_directory, model), model)


def read_document(
    name_or_path: str | Path, bundled_directory: str, model: type[BaseModel], relative_to: Path | None = None
) -> YamlEntry:
    """Return the merged entries of a bundled name, or a path relative to `relative_to`, unvalidated."""
    document = None
    for layer in read_layers(find_document(name_or_path, bundled_directory, relative_to), bundled_directory):
        document = merge_entries(document, layer.settings, model)
    assert document
    return document


def list_bundled_names(bundled_directory: str) -> list[str]:
    return sorted(path.stem for path in get_bundled_directory(bundled_directory).glob("[!.]*.yaml"))


def find_document(name_or_path: str | Path, bundled_directory: str, relative_to: Path | None = None) -> Path:
    """Return the bundled file of this name, or else the file at this path, whose suffix is optional."""
    text, bundled_names = str(name_or_path), list_bundled_names(bundled_directory)
    if text in bundled_names:
        return get_bundled_directory(bundled_directory) / f"{text}.yaml"
    path = (relative_to or Path()) / expand_user_path(text)
    for suffix in ("", *YAML_SUFFIXES):
        if os.path.isfile(f"{path}{suffix}"):  # noqa: PTH113 (pathlib raises on an overlong name)
            return Path(f"{path}{suffix}")
    is_directory = text.strip() and os.path.isdir(path)  # noqa: PTH112
    problem = "it is a directory, not a YAML file" if is_directory else f"there is no file {path}"
    kind, hint = Path(bundled_directory).name, suggest_choice(Path(text).stem, bundled_names)
    raise InputError(f"{text} is not one of the shipped {kind}, and {problem}. {hint}")


def read_layers(path: Path, bundled_directory: str, top_layer: int = 0) -> list[DocumentLayer]:
    """Read a file and its `extends` chain, from the root ancestor to the file, which is `top_layer`."""
    layers: list[DocumentLayer] = []
    while True:
        if path.suffix.lower() in MODEL_SUFFIXES and bundled_directory.endswith("species"):
            # A 3D model is equivalent to a species file that sets only `model.file`.
            location = SourceLocation(str(path), path.parent, top_layer - len(layers))
            settings = YamlEntry.from_value({"model": {"file": path.absolute()}}, location)
            return [DocumentLayer(path, settings), *layers[::-1]]
        settings = read_yaml(path, str(path), layer=top_layer - len(layers))
        if not isinstance(settings.value, dict):
            problem = "is empty" if settings.value is None else "is not a block of settings"
            raise settings.location.make_error(f"{problem}. Write one `name: value` per line.")
        parent = settings.value.pop("extends", None)
        layers.append(DocumentLayer(path, _make_paths_absolute(settings)))
        if parent is None or parent.value is None:
            return layers[::-1]
        make_error = parent.location.make_error
        path = _find_parent(parent, bundled_directory)
        if any(path.samefile(layer.path) for layer in layers):
            cycle = " -> ".join([*(layer.path.name for layer in layers), path.name])
            raise make_error(f"extends forms a cycle: {cycle}. Remove one `extends`.")
        if len(layers) > MAX_EXTENDS:
            raise make_error(f"the extends chain is more than {MAX_EXTENDS} files deep. Merge some of them.")


def read_mapping_layers(
    mapping: Mapping[str, Any], source: str, bundled_directory: str
) -> tuple[list[DocumentLayer], YamlEntry]:
    """Return the files that `mapping` extends, and its own settings. `source` is its name in error messages.

    Its relative paths start from the working directory.
    """
    settings = convert_mapping(mapping, SourceLocation(source, Path()))
    parent, ancestors = settings.value.pop("extends", None), []
    if parent and parent.value is not None:
        ancestors = read_layers(_find_parent(parent, bundled_directory), bundled_directory, top_layer=-1)
    return ancestors, _make_paths_absolute(settings)


def _find_parent(extends: YamlEntry, bundled_directory: str) -> Path:
    if not isinstance(extends.value, str):
        raise extends.location.make_error("extends takes one shipped name or path.")
    try:
        return find_document(extends.value, bundled_directory, extends.location.directory)
    except InputError as error:
        raise extends.location.make_error(f"extends: {error}") from None


def _make_paths_absolute(entry: YamlEntry) -> YamlEntry:
    """Resolve file paths against the file that contains them, so that they stay valid when inherited."""
    value = entry.value
    if isinstance(value, dict):
        value = value | {key: _make_paths_absolute(value[key]) for key in value if key != "description"}
    elif isinstance(value, list):
        value = [_make_paths_absolute(item) for item in value]
    elif isinstance(value, str) and value.lower().endswith(PATH_SUFFIXES):
        value = str(entry.location.directory.absolute() / expand_user_path(value))
    return entry if value is entry.value else YamlEntry(value, entry.location)


def merge_entries(
    base: YamlEntry | None, override: YamlEntry, annotation: Any, from_dotted_key: bool = False
) -> YamlEntry:
    """Merge `override` into `base`. Sections and maps of sections merge by key; other values are replaced.

    A dotted key such as `animals.postures.lying` merges into any map.
    """
    fields, value_type = get_field_types(annotation), get_dict_value_type(annotation)
    merges_by_key = fields or get_field_types(value_type) or (value_type and from_dotted_key)
    if not (merges_by_key and isinstance(override.value, dict)):
        if base and base.location.source == override.location.source and base.location != override.location:
            raise override.location.make_error(f"this setting is also set at {base.location}. Keep one.")
        return override
    merged = dict(base.value) if base and isinstance(base.value, dict) else {}
    for dotted_key, entry in override.value.items():
        key, dot, subkey = dotted_key.partition(".") if fields else (dotted_key, "", "")
        if dot:
            entry = YamlEntry({subkey: entry}, entry.location)
        child_type = get_child_type(annotation, key)
        if entry.value is None and {NoneType, Any}.isdisjoint(list_union_members(child_type)):
            if not fields:  # null deletes an item of a map
                merged.pop(key, None)
                continue
            if get_field_types(child_type) or get_field_types(get_dict_value_type(child_type)):
                continue  # an empty section changes nothing
        merged[key] = merge_entries(merged.get(key), entry, child_type, from_dotted_key=bool(dot))
    return YamlEntry(merged, override.location)
