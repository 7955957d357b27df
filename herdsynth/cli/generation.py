"""Commands that work on recipes: `recipes`, `check`, `render`, `preview`, `inspect`, `nightly` and `fit`."""

import json
import shlex
from dataclasses import asdict
from typing import Annotated

from typer import Option

import synth
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.datasets import summarise_dataset
from herdsynth.cli.options import (
    ClassRenames,
    RealDirectory,
    RecipeArgument,
    RecipeSettings,
    RenderDevice,
    SceneSeed,
    ShardOption,
    WorkerCount,
    make_option,
)

PREVIEW_LAYERS = "boxes, masks, defects, unobstructed, cuboids, keypoints, postures, classes"


@register_command("recipes")
def run_recipes(
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema of a recipe, for editors.")
    ] = False,
) -> CommandResult:
    """List the shipped recipes."""
    if schema:
        from synth.recipes.loader import build_editor_schema

        return CommandResult(content := build_editor_schema(), json.dumps(content, indent=2))
    rows = [
        {"name": loaded.name, "description": loaded.recipe.description, "path": loaded.files[-1]}
        for loaded in synth.list_recipes()
    ]
    width = max((len(str(row["name"])) for row in rows), default=0)
    return CommandResult(
        {"recipes": rows}, "\n".join(f"{row['name']:{width}}  {row['description']}" for row in rows)
    )


@register_command("check")
def run_check(recipe: RecipeArgument, settings: RecipeSettings = ()) -> CommandResult:
    """Validate a recipe without starting Blender."""
    from synth.recipes.field_types import WITH_PATHS

    checked = synth.check(recipe, settings)
    values, image = checked.recipe, checked.recipe.image
    content = " to ".join(f"{bound:g}" for bound in dict.fromkeys(values.animals.count))
    if video := values.video:
        content = (
            f"clips of {video.clip_frames} frames at {video.fps} fps" + ", labels only," * video.labels_only
        )
    species_names = " and ".join(species.name for species in checked.mix.species)  # `mix`: species weights
    lines = [
        f"{checked.name} is valid.",
        f"  Frames:   {values.frames} of {image.width} x {image.height}, {image.quality}, seed {values.seed}",
        f"  Scene:    {content} of {species_names} in {values.place}",
        f"  Targets:  {', '.join(target.name for target in values.coverage) or 'none'}",
        f"  Checks:   {', '.join(check.name for check in values.checks) or 'none'}",
        *checked.switched_off,  # a message for each inherited check or target that a setting overrides
    ]
    data = {name: getattr(checked, name) for name in ("name", "files", "switched_off")}
    return CommandResult(
        data | {"recipe": values.model_dump(mode="json", context=WITH_PATHS)}, "\n".join(lines)
    )


@register_command("render")
def run_render(
    recipe: RecipeArgument,
    settings: RecipeSettings = (),
    seed: SceneSeed = None,
    out: Annotated[str | None, make_option("DIR", "Dataset directory (default: datasets/NAME).")] = None,
    frames: Annotated[int | None, make_option("N", "Total frame count. A larger one extends DIR.")] = None,
    shard: ShardOption = None,
    workers: WorkerCount = None,
    device: RenderDevice = "cpu",
    ray: Annotated[str | None, make_option("ADDRESS", "Render on Ray: local, auto or HOST:PORT.")] = None,
    timeout_s: Annotated[float | None, make_option("SECONDS", "Timeout for one frame.", "--timeout")] = None,
) -> CommandResult:
    """Render a labelled dataset, or resume or extend one."""
    return summarise_dataset(synth.render(**locals()), "Rendered")


@register_command("preview")
def run_preview(
    recipe: RecipeArgument,
    settings: RecipeSettings = (),
    seed: SceneSeed = None,
    out: Annotated[str | None, make_option("FILE", "Output PNG (default: previews/NAME.png).")] = None,
    frames: Annotated[int | None, make_option("N", "Frame count (default: 12 images in all).")] = None,
    sweep: Annotated[str | None, make_option("KEY=A,B,C", "Compare these values of a setting.")] = None,
    real: Annotated[str | None, make_option("SRC", "Show these real frames beside the renders.")] = None,
    watch: Annotated[bool, Option("--watch", help="Render again whenever the recipe is saved.")] = False,
    layers: Annotated[
        str, make_option("LAYERS", f"none, or any of {PREVIEW_LAYERS}.", "--show")
    ] = "boxes,masks,defects",
    workers: WorkerCount = None,
) -> CommandResult:
    """Render a quick, labelled contact sheet of a recipe."""
    arguments = locals()
    arguments["layers"] = set(layers.lower().replace(",", " ").split()) - {"none"}
    result = synth.preview(**arguments)
    text = f"{result.path}: {result.frames} frames in {result.seconds:.1f} s."
    return CommandResult(asdict(result), text, result.failures)


@register_command("inspect")
def run_inspect(
    recipe: RecipeArgument,
    settings: RecipeSettings = (),
    seed: SceneSeed = None,
    frame: Annotated[int, make_option("N", "Frame index, counting from 0.")] = 0,
    out: Annotated[str | None, make_option("FILE", "Output file (default: previews/NAME-N.blend).")] = None,
) -> CommandResult:
    """Save one frame's scene as a .blend file."""
    path = synth.inspect(**locals())
    return CommandResult({"path": path}, f"{path}: open it in Blender 5.3 or later.")


@register_command("nightly")
def run_nightly(
    recipe: RecipeArgument,
    settings: RecipeSettings = (),
    out: Annotated[
        str | None, make_option("DIR", "Parent of the dated datasets (default: datasets/NAME).")
    ] = None,
    date: Annotated[str | None, make_option("YYYY-MM-DD", "Date and seed (default: today in UTC).")] = None,
    frames: Annotated[int | None, make_option("N", "Frame count of all shards together.")] = None,
    shard: ShardOption = None,
    merge: Annotated[
        bool, Option("--merge", help="Merge and check the date's shards; render nothing.")
    ] = False,
    accept_drift: Annotated[
        bool, Option("--accept-drift", help="Pass despite drift from the baseline.")
    ] = False,
    require_baseline: Annotated[
        bool, Option("--require-baseline", help="Fail if there is no baseline.")
    ] = False,
    workers: WorkerCount = None,
    device: RenderDevice = "cpu",
) -> CommandResult:
    """Render a date's dataset, and check its quality and drift."""
    result = synth.nightly(**locals())
    lines = [f"{result.folder}: {result.frames:,} frames, {'FAILED' if result.failures else 'passed'}."]
    if result.against:  # the date of the baseline dataset
        lines.append(f"Drift from {result.against}: {', '.join(result.drifted) or 'none'}.")
    elif not result.failures and shard is None:
        lines.append("No earlier night has passed, so drift was not evaluated.")
    return CommandResult(asdict(result), "\n".join(lines), result.failures)


@register_command("fit")
def run_fit(
    recipe: RecipeArgument,
    real: RealDirectory,
    out: Annotated[str, make_option("FILE", "The recipe file to write.")],
    settings: RecipeSettings = (),
    classes: ClassRenames = (),
    workers: WorkerCount = None,
) -> CommandResult:
    """Fit a recipe to a real camera, from a few frames."""
    result = synth.fit(**locals())
    lines = [f"Wrote {out}. Real frames: {len(result.frames):,}; boxes: {result.boxes:,}."]
    if result.size_ratio:  # None without labels; `missing` lists what could not be estimated
        lines.append(f"Ratio of rendered to real box size: {result.size_ratio:.2f}.")
    lines += [*result.missing, f"To see its frames: synth preview {shlex.quote(out)}"]
    return CommandResult(asdict(result), "\n".join(lines))
