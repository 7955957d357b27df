"""Commands that label images with a model: `predict` and `select`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

import trainers
from herdsynth.cli import options
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.options import Strings, make_argument, make_option

SourceArgument = Annotated[Strings, make_argument("SRC", "Images, videos, or directories of them.")]
FormatName = Literal["coco", "yolo", "cvat", "label-studio"]


@register_command("predict")
def run_predict(
    model: options.DetectorArgument,
    source: SourceArgument,
    out: Annotated[str | None, make_option("DIR", "Output directory (default: in RUN/predictions).")] = None,
    draw: Annotated[bool, Option("--draw/--no-draw", help="Write annotated copies of the inputs.")] = True,
    format: Annotated[
        FormatName | None,
        Option(case_sensitive=False, help="Write frames and pre-annotations for a labelling tool."),
    ] = None,
    every_s: Annotated[
        float | None,
        make_option("SECONDS", "Interval between video frames (default: all; 1 with --format).", "--every"),
    ] = None,
    confidence: options.Confidence = None,
    model_classes: options.ModelClasses = (),
    input_px: options.InputSize = None,
    tiles: options.TileCount = 1,
    device: options.TorchDevice = None,
) -> CommandResult:
    """Detect animals in images and videos."""
    result = trainers.predict(**locals())
    return CommandResult(asdict(result), str(result), result.failures)


@register_command("select")
def run_select(
    source: SourceArgument,
    model: Annotated[str, make_option("MODEL", options.DETECTOR_HELP, "--model")],
    out: Annotated[str, make_option("DIR", "Output directory.")],
    count: Annotated[int, make_option("N", "Number of frames.")] = 30,
    format: Annotated[
        FormatName, Option(case_sensitive=False, help="Format of the pre-annotations.")
    ] = "cvat",
    exclude: Annotated[
        Strings, make_option("DIR...", "Labelled images, whose near-duplicates are skipped.")
    ] = (),
    confidence: options.Confidence = None,
    model_classes: options.ModelClasses = (),
    input_px: options.InputSize = None,
    tiles: options.TileCount = 1,
    device: options.TorchDevice = None,
) -> CommandResult:
    """Choose the frames most worth labelling, and pre-annotate them."""
    result = trainers.select(**locals())
    return CommandResult(asdict(result), str(result))
