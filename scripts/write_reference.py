"""Generate the JSON Schema and the reference page from the recipe schema."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synth.filesystem import write_atomically
from synth.recipes.loader import build_editor_schema
from synth.recipes.rules import ANIMAL_METRICS, IMAGE_METRICS, SCENE_METRICS
from synth.recipes.schema import Recipe

Schema = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """\
# Recipe reference

<!-- Written by `make docs` from synth/recipes/. Edit the schema, not this page. -->

Every setting of a recipe. [Recipes](recipes.md) explains how they are written and combined.
A *range* is one number, which is fixed, or a pair `[min, max]` to sample from. The defaults are those of a
recipe that extends nothing.
"""
RULE_TITLES = {
    "CoverageTarget": "A target in `coverage`",
    "QualityCheck": "A check in `checks`",
    "CorrectionRule": "A check's correction",
}
QUANTITIES = {  # the metrics that checks and coverage targets can test, by section title
    "Quantities of a frame, known before rendering": SCENE_METRICS,
    "Quantities of a frame, known after rendering": IMAGE_METRICS,
    "Quantities of an animal": ANIMAL_METRICS,
}
TYPE_NAMES = {
    "string": "text",
    "integer": "integer",
    "boolean": "`true` or `false`",
    "array": "list",
    "number": "number",
    "object": "map",
    "null": "`null`",
}
BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def generate_files() -> dict[Path, str]:
    return {
        ROOT / "recipes" / "recipe.schema.json": json.dumps(build_editor_schema(), indent=2) + "\n",
        ROOT / "docs" / "recipe-reference.md": format_reference_page(),
    }


def format_reference_page() -> str:
    schema = Recipe.model_json_schema()
    models = schema["$defs"]
    parts = [INTRODUCTION, *iter_sections("Top level", schema | {"description": ""}, models, "")]
    for name, title in RULE_TITLES.items():
        parts += iter_sections(title, models[name], models, "")
    for title, quantities in QUANTITIES.items():
        rows = [(f"`{name}`", description) for name, description in quantities.items()]
        parts.append(f"## {title}\n\n{format_table(('Quantity', 'Meaning'), rows)}")
    return "\n".join(parts)


def iter_sections(title: str, model: Schema, models: Schema, prefix: str) -> Iterator[str]:
    """Yield the Markdown table of a section of settings, then those of its subsections."""
    settings = {name: unwrap_optional_section(setting) for name, setting in model["properties"].items()}
    rows = [
        (f"`{prefix}{name}`", format_type(setting), format_default(setting), setting.get("description", ""))
        for name, setting in settings.items()
        if "$ref" not in setting
    ]
    description = f"{model['description']}\n\n" if model["description"] else ""
    yield f"## {title}\n\n{description}{format_table(('Setting', 'Type', 'Default', 'Meaning'), rows)}"
    for name, setting in settings.items():
        if "$ref" in setting:
            section_model = models[setting["$ref"].rpartition("/")[2]]
            yield from iter_sections(f"`{prefix}{name}`", section_model, models, f"{prefix}{name}.")


def unwrap_optional_section(setting: Schema) -> Schema:
    """Return the section's schema if `setting` is an optional section, and otherwise `setting`."""
    return next((member for member in setting.get("anyOf", ()) if "$ref" in member), setting)


def format_type(setting: Schema) -> str:
    if members := setting.get("anyOf"):
        pair = next((member["prefixItems"][0] for member in members if "prefixItems" in member), None)
        ranges = [f"range of {TYPE_NAMES[pair['type']]}s{format_bounds(pair)}"] if pair else []
        return ", or ".join(
            ranges + [format_type(m) for m in members if m != pair and "prefixItems" not in m]
        )
    if "enum" in setting or "const" in setting:
        return ", ".join(f"`{value}`" for value in setting.get("enum") or [setting["const"]])
    if isinstance(setting["type"], list):
        return "a name, or a map of names to weights"
    return TYPE_NAMES[setting["type"]] + format_bounds(setting)


def format_bounds(setting: Schema) -> str:
    return ",".join(f" {symbol} {setting[key]}" for key, symbol in BOUND_SYMBOLS.items() if key in setting)


def format_default(setting: Schema) -> str:
    return f"`{json.dumps(setting['default'])}`" if "default" in setting else "required"


def format_table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |\n" for line in lines)


if __name__ == "__main__":
    for path, text in generate_files().items():
        write_atomically(path, text)
