"""The settings that a fit has estimated, and their serialisation as a commented recipe file."""

import hashlib
import io
import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from synth.filesystem import write_atomically
from synth.output_paths import is_ignored_file, validate_output_file
from synth.recipes.field_types import WITH_PATHS
from synth.recipes.inheritance import find_document, list_bundled_names
from synth.recipes.loader import RECIPES_DIRECTORY, RecipeSource, SettingOverrides, load_recipe
from synth.recipes.overrides import BACKDROP_FIXED_SETTINGS, OVERRIDDEN_BY, POSITION_FIXED_PREFIXES
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import list_dotted_settings
from synth.validation import CheckedRecipe, check

LINE_WIDTH = 110
CHECKSUM_PREFIX = "# While this still matches, `synth fit` may replace the file: "


@dataclass(frozen=True)
class SettingEstimate:
    comment: str  # what was measured; written above the first of the settings
    settings: dict[str, Any]


@dataclass
class FittedRecipe:
    """A base recipe, the user's overrides, and the estimates so far. Settings are keyed by dotted name."""

    base: RecipeSource  # a name or path, or an empty mapping if the recipe extends nothing
    initial_recipe: Recipe  # the base with `overrides` applied
    overrides: dict[str, Any]  # from `--set`; no estimate changes them
    estimates: dict[str, SettingEstimate] = field(default_factory=dict)  # by topic
    notes: list[str] = field(default_factory=list)  # what could not be estimated, and the remedy

    @classmethod
    def from_base(cls, base: RecipeSource, settings: SettingOverrides) -> Self:
        """No file can extend a mapping, so its settings (layer 0) are overrides, like `--set` (layer 1)."""
        loaded, min_layer = load_recipe(base, settings), 1
        if isinstance(base, Mapping):
            base, min_layer = base.get("extends") or {}, 0
        values = loaded.recipe.model_dump(mode="json", context=WITH_PATHS)
        overrides = {}
        for key in list_dotted_settings(Recipe):
            if loaded.document.get_dotted_entry(key, min_layer):
                value: Any = values
                for name in key.split("."):
                    value = value[name]
                overrides[key] = value
        return cls(base, loaded.recipe, overrides)

    @property
    def settings(self) -> dict[str, Any]:
        """All estimates and overrides. If two estimates set one key, the later takes precedence."""
        estimated = (estimate.settings for estimate in self.estimates.values())
        return {key: value for settings in estimated for key, value in settings.items()} | self.overrides

    def is_free(self, key: str) -> bool:
        """Return False if a backdrop or a position fixes `key`, or the user set it or its alternative."""
        if self.initial_recipe.camera.position_m and key.startswith(POSITION_FIXED_PREFIXES):
            return False
        alternatives = [other for pair in OVERRIDDEN_BY.items() if key in pair for other in pair]
        fixed = (*BACKDROP_FIXED_SETTINGS, "image.height") if self.initial_recipe.backdrop.photo else ()
        return key not in fixed and all(self.overrides.get(name) is None for name in (key, *alternatives))

    def set_estimate(self, topic: str, comment: str, settings: dict[str, Any]) -> None:
        """Replace the estimate for `topic` with those of `settings` that are free, as the latest estimate."""
        self.estimates.pop(topic, None)
        free_settings = {key: value for key, value in settings.items() if self.is_free(key)}
        self.estimates[topic] = SettingEstimate(comment, free_settings)

    def load_recipe(self) -> Recipe:
        return load_recipe(self.base, self.settings).recipe

    def check_recipe(self) -> CheckedRecipe:
        return check(self.base, self.settings)

    def write_file(self, path: Path, heading: str) -> None:
        """Write the recipe as YAML that extends the base. The last line has a checksum of the others."""
        text = "".join(f"{line}\n" for line in self._iter_yaml_lines(heading, path.parent))
        write_atomically(path, f"{text}{CHECKSUM_PREFIX}{_compute_checksum(text.encode())}\n")

    def _iter_yaml_lines(self, heading: str, directory: Path) -> Iterator[str]:
        estimates = (estimate for estimate in self.estimates.values() if estimate.settings)
        comments = {next(iter(estimate.settings)): estimate.comment for estimate in estimates}
        comments |= dict.fromkeys(self.overrides, "Set with --set.")
        for paragraph in (heading, *self.notes):
            yield from _wrap_comment(paragraph, "")
        if not isinstance(self.base, Mapping):
            is_bundled = str(self.base) in list_bundled_names(RECIPES_DIRECTORY)
            base = str(self.base) if is_bundled else find_document(self.base, RECIPES_DIRECTORY)
            yield f"extends: {_format_flow_yaml(_to_yaml_value(base, directory))}"
        settings, open_sections = self.settings, list[str]()
        for key in filter(settings.__contains__, list_dotted_settings(Recipe)):
            *sections, name = key.split(".")
            if sections[:1] != open_sections[:1] or (key in comments and not sections):
                yield ""
            for depth, section in enumerate(sections):
                if sections[: depth + 1] != open_sections[: depth + 1]:
                    yield f"{'  ' * depth}{section}:"
            indent, open_sections = "  " * len(sections), sections
            yield from _wrap_comment(comments.get(key, ""), indent)
            yield from _format_setting(name, _to_yaml_value(settings[key], directory), indent)


def validate_recipe_output(path: Path) -> None:
    """Raise InputError unless `path` is a new YAML file, or an unmodified result of an earlier fit."""
    validate_output_file(path, [".yaml", ".yml"], _is_unmodified_fit)


def _is_unmodified_fit(path: Path) -> bool:
    text, _, checksum = path.read_text("utf-8", "replace").rpartition(CHECKSUM_PREFIX)
    # Up to release 0.3.0, the checksum also covers the files in a directory NAME.fit.
    side_files = (file for file in sorted(path.with_suffix(".fit").rglob("*")) if not is_ignored_file(file))
    side_data = b"".join(os.fsencode(file.name) + file.read_bytes() for file in side_files if file.is_file())
    return checksum.strip() in (_compute_checksum(text.encode() + data) for data in (b"", side_data))


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _to_yaml_value(value: Any, directory: Path) -> Any:
    """Make paths relative to `directory`, and collapse a range with equal ends to one number."""
    match value:
        case Path():
            try:
                return Path(os.path.relpath(value.resolve(), directory.resolve())).as_posix()
            except ValueError:  # on another drive
                return str(value.resolve())
        case dict():
            return {_to_yaml_value(key, directory): _to_yaml_value(value[key], directory) for key in value}
        case tuple([low, high]) if low == high:
            return low
        case list() | tuple():
            return [_to_yaml_value(item, directory) for item in value]
    return value


def _format_flow_yaml(value: Any) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 10**9
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"v": value}, stream)
    return stream.getvalue().strip().removeprefix("{v: ").removesuffix("}")


def _format_setting(name: str, value: Any, indent: str) -> Iterator[str]:
    if name == "fitted_on":  # the content signatures of the real images, separated by spaces
        yield f"{name}: >-"
        yield from (f"  {signature}" for signature in value.split())
    elif name in ("coverage", "checks") and value:
        yield f"{name}:"
        for rule in value:
            if len(line := f"  - {_format_flow_yaml(rule)}") <= LINE_WIDTH:
                yield line
                continue
            for index, (key, item) in enumerate(rule.items()):
                if key == "fill" and item:  # the setting overrides for the frames of a coverage target
                    yield "    fill:"
                    yield from (f"      {setting}: {_format_flow_yaml(item[setting])}" for setting in item)
                else:
                    yield f"  {' ' if index else '-'} {key}: {_format_flow_yaml(item)}"
    else:
        yield f"{indent}{name}: {_format_flow_yaml(value)}"


def _wrap_comment(text: str, indent: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, LINE_WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def round_significant(*values: float, digits: int = 3) -> list[float]:
    """Round to `digits` significant digits. Whole numbers become `int`, for tidy YAML."""
    rounded = (float(f"{value:.{digits}g}") for value in values)
    return [int(value) if value.is_integer() else value for value in rounded]


def get_midpoint(value_range: tuple[float, float]) -> float:
    return (value_range[0] + value_range[1]) / 2


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 frame" or "3 boxes"."""
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
