"""Introspection of pydantic models, and validation errors that give the location, cause and remedy."""

import re
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from synth.errors import InputError
from synth.recipes.yaml_parser import YamlEntry

type KeyPath = tuple[str | int, ...]  # mapping keys and list indices from the root of a document
type KeyedErrors = Iterator[tuple[KeyPath, str]]

MAX_SHOWN = 10  # the maximum number of errors in one message
TYPO_SIMILARITY, MIN_SIMILARITY = 0.85, 0.7  # difflib ratios between an unknown name and a suggestion
UNIT_SUFFIX = re.compile(r"_(m|mm|cm|cm2|ft|px|pixels|deg|degrees|rad|s|m_s|ev|k|metres|meters)$")

_MESSAGE_BY_ERROR_TYPE = {
    "model_type": "must be a block of settings, written `name: value`",
    "dict_type": "must be a map, written `name: value`",
    "string_type": "must be text",
    **dict.fromkeys(("tuple_type", "list_type"), "must be a list"),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "must be an integer"),
    **dict.fromkeys(("float_parsing", "float_type"), "must be a number"),
}


def list_union_members(annotation: Any) -> list[Any]:
    """Flatten unions and strip `Annotated`. `type` aliases are not unwrapped, so fields must avoid them."""
    if get_origin(annotation) is Annotated:
        return list_union_members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for argument in get_args(annotation) for member in list_union_members(argument)]
    return [annotation]


@cache
def get_field_types(annotation: Any) -> dict[str, Any]:
    """Return the annotations of a model's fields by YAML key; empty if `annotation` is not a model."""
    models = (member for member in list_union_members(annotation) if isinstance(member, type(BaseModel)))
    fields = (item for model in models for item in model.model_fields.items())
    return {field.alias or name: field.annotation for name, field in fields}


@cache
def get_dict_value_type(annotation: Any) -> Any:
    """Return the annotation of a dict's values; None if `annotation` is not a dict."""
    return _get_type_argument(annotation, (dict, Mapping), 1)


def get_child_type(annotation: Any, key: str | int) -> Any:
    """Return the annotation of the field, dict value or list item at `key`; None if there is none."""
    if isinstance(key, str):
        return get_field_types(annotation).get(key) or get_dict_value_type(annotation)
    return _get_type_argument(annotation, (list, tuple), 0)


def _get_type_argument(annotation: Any, origins: tuple[type, ...], position: int) -> Any:
    members = list_union_members(annotation)
    return next((get_args(member)[position] for member in members if get_origin(member) in origins), None)


def list_dotted_settings(annotation: Any, depth: int = 4) -> dict[str, Any]:
    """Return the annotation of every leaf setting, by dotted key."""
    settings: dict[str, Any] = {}
    for name, field_type in get_field_types(annotation).items():
        leaves = list_dotted_settings(field_type, depth - 1) if depth else {}
        settings |= {f"{name}.{key}": leaf for key, leaf in leaves.items()} or {name: field_type}
    return settings


def suggest_choice(word: str, choices: Collection[str], prefix: str = "") -> str:
    """Return a hint that names the choice closest to a misspelt `word`, or else lists all choices."""
    if matches := get_close_matches(word.lower(), choices, n=1, cutoff=MIN_SIMILARITY):
        return f"Did you mean {prefix}{matches[0]}?"
    return f"Choose from {', '.join(choices)}." if choices else "There are none to choose from."


def format_key_path(keys: Sequence[str | int]) -> str:
    """Format ("checks", 0, "name") as checks[0].name."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def validate_document[M: BaseModel](document: YamlEntry, model: type[M]) -> M:
    """Return `document` as a `model`, or raise InputError with one line per invalid setting."""
    values = document.to_python()
    with suppress(ValidationError):
        return model.model_validate(values)
    try:
        return model.model_validate(_match_choice_case(values, model))
    except ValidationError as error:
        messages = describe_errors(error, model)
    lines = [f"{document.locate_key(*keys)}: {message}" for keys, message in messages.items()]
    raise InputError("\n".join([*lines[:MAX_SHOWN], "... and more."] if len(lines) > MAX_SHOWN else lines))


def _match_choice_case(value: Any, annotation: Any) -> Any:
    """Return `value` with each text that differs from a literal choice only in letter case replaced by it."""
    if annotation is not None and isinstance(value, dict):
        return {key: _match_choice_case(item, get_child_type(annotation, key)) for key, item in value.items()}
    if annotation is not None and isinstance(value, list):
        return [_match_choice_case(item, get_child_type(annotation, 0)) for item in value]
    literals = (member for member in list_union_members(annotation) if get_origin(member) is Literal)
    choices = {str(choice).lower(): choice for literal in literals for choice in get_args(literal)}
    match = choices.get(value.lower()) if isinstance(value, str) else None
    return match if isinstance(match, str) else value


def describe_errors(error: ValidationError, model: type, prefix: KeyPath = ()) -> dict[KeyPath, str]:
    """Return one message per invalid setting. `prefix` is the section of `model` that was validated."""
    details = error.errors()
    if any(detail["type"] == "extra_forbidden" for detail in details):  # a typo also causes a missing key
        details = [detail for detail in details if detail["type"] != "missing"]
    details_by_keys: dict[KeyPath, list[Any]] = {}
    for detail in details[: 10 * MAX_SHOWN]:  # an unrelated YAML file can have thousands
        keys = _resolve_key_path(model, prefix + detail["loc"], detail["type"])
        details_by_keys.setdefault(keys, []).append(detail)
    for ancestor in {keys[:length] for keys in details_by_keys for length in range(len(keys))}:
        details_by_keys.pop(ancestor, None)
    return {keys: _describe_setting_error(model, keys, group) for keys, group in details_by_keys.items()}


def _resolve_key_path(model: type, location: KeyPath, error_type: str) -> KeyPath:
    """Remove the names of union members, which pydantic inserts into an error's location."""
    keys: KeyPath = ()
    annotation: Any = model
    for depth, key in enumerate(location, 1):
        child_type = None if "[" in str(key) else get_child_type(annotation, key)
        if child_type is not None or (error_type == "extra_forbidden" and depth == len(location)):
            keys, annotation = (*keys, key), child_type
    return keys


def _describe_setting_error(model: type, keys: KeyPath, details: list[Any]) -> str:
    """Describe the most specific of a setting's errors. A union produces one error per member."""
    detail = next((detail for detail in details if detail["type"] == "value_error"), details[0])
    name = format_key_path(keys)
    match detail["type"]:
        case "extra_forbidden":
            return describe_unknown_setting(model, keys)
        case "missing":
            return f"{name} is missing. Add it, or extend a file that has it."
        case "value_error":
            message = f"{name} {detail['ctx']['error']}".strip()
            message += "" if message.endswith((".", "?")) else "."
            literals = [other["ctx"]["expected"] for other in details if other["type"] == "literal_error"]
            return message + "".join(f" Or write {literal}." for literal in literals)
        case "too_short" | "too_long":
            message = detail["msg"].replace("Tuple", "List").replace(" after validation", "")
            return f"{name}: {message.lower()}."
    requirement = _MESSAGE_BY_ERROR_TYPE.get(detail["type"]) or detail["msg"].replace("Input should", "must")
    value = "empty" if detail["input"] is None else reprlib.repr(detail["input"])
    return f"{name} {requirement}, not {value}."


def describe_unknown_setting(model: type, keys: KeyPath) -> str:
    """Report an unknown key. Suggest a key of its own section or subsections first, then of any other."""
    key, section_type = str(keys[-1]), reduce(get_child_type, keys[:-1], model)
    prefix = f"{format_key_path(keys[:-1])}.".lstrip(".")
    siblings = [*get_field_types(section_type), *(["extends"] if len(keys) == 1 else [])]
    local = [prefix + name for name in (*siblings, *list_dotted_settings(section_type))]
    is_in_list = any(isinstance(part, int) for part in keys)
    others = [] if is_in_list else [*list_dotted_settings(model)]
    others.sort(key=lambda name: not name.startswith(f"{keys[0]}."))  # the same top-level section first
    match = (
        _find_setting(key, local, TYPO_SIMILARITY)
        or _find_setting(key, others, 1)
        or _find_setting(key, local, MIN_SIMILARITY)
    )
    hint = f"Did you mean {match}?" if match else suggest_choice(key, siblings, prefix)
    return f"{format_key_path(keys)} is not a setting. {hint}"


def _find_setting(key: str, dotted_keys: Sequence[str], min_similarity: float) -> str | None:
    """Return the first of `dotted_keys` whose last name is closest to `key`, ignoring unit suffixes."""
    stems = [UNIT_SUFFIX.sub("", dotted_key.rpartition(".")[2]) for dotted_key in dotted_keys]
    matches = get_close_matches(UNIT_SUFFIX.sub("", key.lower()), stems, n=1, cutoff=min_similarity)
    return dotted_keys[stems.index(matches[0])] if matches else None
