"""Pydantic base classes and field types for recipe, species and place (environment) files.

A number is a constant, a pair is a range to sample from, and a map of numbers gives weights.
"""

import ast
import hashlib
import inspect
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, PlainSerializer, WithJsonSchema
from pydantic.functional_validators import AfterValidator, BeforeValidator, PlainValidator

from synth.errors import InputError
from synth.filesystem import expand_user_path

USER_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif")
SKY_SUFFIXES = (".hdr", ".exr")
MODEL_SUFFIXES = (".glb", ".gltf", ".blend")
MAX_USER_FILE_BYTES = 1_000_000_000
WITH_PATHS = "with paths"  # serialisation context that dumps a UserFile as its path instead of its digest

Range = tuple[float, float]


class ConfigSection(BaseModel):
    """A block of settings in a recipe, species or place file."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )


def _add_field_descriptions(schema: dict[str, Any], model: type) -> None:
    """Replaces pydantic's `use_attribute_docstrings`, which parses each class's source on every import."""
    [class_definition] = ast.parse(inspect.getsource(model)).body
    for statements in pairwise(ast.iter_child_nodes(class_definition)):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                schema["properties"][name]["description"] = inspect.cleandoc(docstring)


class RecipeSection(ConfigSection):
    """A section whose attribute docstrings become the JSON Schema's descriptions and the recipe reference."""

    model_config = ConfigDict(json_schema_extra=_add_field_descriptions)


def bounded_range(
    minimum: float, maximum: float, integer: bool = False, period: float | None = None
) -> GetPydanticSchema:
    """Return a validator that converts a number or a pair to a `Range` within these inclusive bounds.

    `period` is that of an angle, whose reversed range may be meant to wrap around.
    """
    number_type = "an integer" if integer else "a number"

    def parse_range(value: Any) -> Range:
        pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
        is_numeric = all(isinstance(bound, int | float) and not isinstance(bound, bool) for bound in pair)
        if len(pair) != 2 or not is_numeric or (integer and any(bound % 1 for bound in pair)):
            is_switch = isinstance(value, bool) and (minimum, maximum) == (0, 1)
            hint = f". Write {value:d} for {str(value).lower()}" if is_switch else ""
            raise ValueError(f"must be {number_type} or a pair [min, max], not {value!r}{hint}")
        if pair[0] > pair[1]:
            can_wrap = period and minimum <= pair[0] - period <= pair[1]
            hint = f", or [{pair[0] - period}, {pair[1]}] to wrap around" if period and can_wrap else ""
            raise ValueError(f"is a reversed range. Write [{pair[1]}, {pair[0]}]{hint}")
        if not minimum <= pair[0] <= pair[1] <= maximum:
            raise ValueError(f"must lie between {minimum:g} and {maximum:g}, not {value!r}")
        return pair[0], pair[1]

    def build_json_schema(*_: Any) -> dict[str, Any]:
        bound = {"type": "integer" if integer else "number", "minimum": minimum, "maximum": maximum}
        return {"anyOf": [bound, {"type": "array", "prefixItems": [bound] * 2, "minItems": 2, "maxItems": 2}]}

    # Unlike `json_schema_input_type`, this builds the JSON Schema only on demand, so imports stay fast.
    return GetPydanticSchema(BeforeValidator(parse_range).__get_pydantic_core_schema__, build_json_schema)


def _parse_hex_colour(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        raise ValueError(f'must be a colour in quotes, such as "#8a6f42", not {value!r}')
    return value.lower()


def _parse_weights(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(name, str) for name in value):
        example = ", ".join(f"{name}: 1" for name in value)
        raise ValueError(f"must be a name or a map of weights, not a list. Write {{{example}}}")
    return {value: 1.0} if isinstance(value, str) else value


def _validate_weights(weights: dict[str, float]) -> dict[str, float]:
    if any(weight < 0 for weight in weights.values()) or not any(weights.values()):
        raise ValueError("needs weights of 0 or more, at least one of them above 0")
    return dict(sorted(weights.items()))  # sampling must not depend on the key order in the file


FractionRange = Annotated[Range, bounded_range(0, 1)]
AzimuthRange = Annotated[Range, bounded_range(-360, 360, period=360)]  # in degrees
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Names = Annotated[tuple[Annotated[str, Field(max_length=40)], ...], Field(max_length=64), OneOrMore]
HexColour = Annotated[str, BeforeValidator(_parse_hex_colour)]
Weights = Annotated[
    dict[str, float],
    BeforeValidator(_parse_weights),
    AfterValidator(_validate_weights),
    WithJsonSchema({"type": ["string", "object"], "additionalProperties": {"type": "number", "minimum": 0}}),
]


@dataclass(frozen=True)
class UserFile:
    """An image, HDRI or 3D model that a setting names. Fingerprints use its digest, so the file can move."""

    path: Path
    digest: str

    def get_verified_path(self) -> Path:
        """Return the path. Raise InputError if the content has changed since the digest was computed."""
        if compute_file_digest(self.path) != self.digest:
            raise InputError(f"{self.path} changed while it was in use. Run the command again.")
        return self.path


def compute_file_digest(path: Path) -> str:
    """Return a truncated SHA-256, or "" if `path` is not a file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _create_file_validator(suffixes: tuple[str, ...]) -> PlainValidator:
    def parse_file(value: Any) -> UserFile:
        if isinstance(value, UserFile):
            return value
        if not isinstance(value, str) or not value.lower().endswith(suffixes):
            raise ValueError(f"must be the path of a file ending in {', '.join(suffixes)}, not {value!r}")
        path = expand_user_path(value).absolute()
        try:
            if path.stat().st_size > MAX_USER_FILE_BYTES:
                raise ValueError(f"names {path}, which is over the limit of 1 GB. Save a smaller copy")
            return UserFile(path, compute_file_digest(path))
        except OSError as error:
            raise ValueError(f"names {path}, which cannot be read: {error.strerror}. Check it") from None

    return PlainValidator(parse_file, json_schema_input_type=str)


_FILE_SERIALISER = PlainSerializer(
    lambda file, info: str(file.path) if info.context == WITH_PATHS else file.digest, return_type=str
)
UserImageFile = Annotated[UserFile, _create_file_validator(USER_IMAGE_SUFFIXES), _FILE_SERIALISER]
SkyFile = Annotated[UserFile, _create_file_validator(SKY_SUFFIXES), _FILE_SERIALISER]
ModelFile = Annotated[UserFile, _create_file_validator(MODEL_SUFFIXES), _FILE_SERIALISER]


def is_zero_range(value: Range) -> bool:
    """An `exclude_if` predicate. A newer setting that is unused must not change a recipe's fingerprint."""
    return not any(value)
