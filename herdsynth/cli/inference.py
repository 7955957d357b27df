"""Commands that use a trained model: `evaluate`, `export`, `count` and `status`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

import trainers
from herdsynth.cli import options
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.options import Strings, make_argument, make_option, make_set_option


@register_command("evaluate")
def run_evaluate(
    model: options.DetectorArgument,
    data: Annotated[str, make_argument("DIR", "Labelled images, in any format that `synth import` reads.")],
    out: Annotated[
        str | None, make_option("DIR", "Output directory (default: in RUN/evaluations or evaluations).")
    ] = None,
    split: Annotated[
        Literal["train", "val", "test", "all"] | None,
        Option(
            case_sensitive=False, help="Default: test, or all if DIR has no splits and was not trained on."
        ),
    ] = None,
    by: Annotated[Strings, make_option("NAME...", "Attributes to group scores by, such as posture.")] = (),
    images: options.ImageSource = None,
    classes: options.ClassRenames = (),
    confidence: options.Confidence = None,
    model_classes: options.ModelClasses = (),
    input_px: options.InputSize = None,
    tiles: options.TileCount = 1,
    device: options.TorchDevice = None,
) -> CommandResult:
    """Score a model on labelled images, and write a report."""
    result = trainers.evaluate(**locals())
    return CommandResult(result.figures, str(result))


@register_command("export")
def run_export(
    run: Annotated[str, make_argument("RUN", "A trained run.")],
    out: Annotated[
        str | None, make_option("PATH", "Output file or directory (default: RUN/exports).")
    ] = None,
    format: Annotated[
        Literal["onnx", "openvino", "ultralytics"] | None,
        Option(case_sensitive=False, help="Default: onnx, unless PATH ends in .xml or .pt."),
    ] = None,
    precision: Annotated[
        Literal["fp32", "fp16", "int8"], Option(case_sensitive=False, help="Precision of the weights.")
    ] = "fp32",
    data: Annotated[
        str | None, make_option("DIR", "Labelled images for calibration and the AP check (default: RUN's).")
    ] = None,
    images: options.ImageSource = None,
    classes: options.ClassRenames = (),
    frame_size: Annotated[
        tuple[int, int] | None, make_option("WIDTH HEIGHT", "Size of the images that Ultralytics will get.")
    ] = None,
) -> CommandResult:
    """Export a model to ONNX, OpenVINO or Ultralytics."""
    result = trainers.export(**locals())
    return CommandResult(asdict(result), str(result))


@register_command("count")
def run_count(
    video: Annotated[
        Strings,
        make_argument(
            "VIDEO", "Videos, directories, an rtsp:// or http:// URL, or env:NAME for a URL in a variable."
        ),
    ] = (),
    model: Annotated[str | None, make_option("MODEL", options.DETECTOR_HELP)] = None,
    tracks: Annotated[Strings, make_option("FILE...", "MOT tracks, instead of VIDEO and --model.")] = (),
    line: Annotated[
        Strings,
        make_option(
            "[NAME=]X1,Y1,X2,Y2[,IN]",
            "Line in pixels (default: a rendered clip's). IN is up, down, left or right. Repeatable.",
        ),
    ] = (),
    zone: Annotated[
        Strings,
        make_option("NAME=X1,Y1,X2,Y2,...", "Polygon or rectangle for occupancy and dwell time. Repeatable."),
    ] = (),
    flip: options.FlipFlag = False,
    truth: options.TruthPath = None,
    out: Annotated[
        str | None, make_option("DIR", "Output directory (default: in RUN/counts or counts).")
    ] = None,
    rules: Annotated[
        Literal["default", "paper"], Option(case_sensitive=False, help="Counting rules.")
    ] = "default",
    settings: Annotated[Strings, make_set_option("survival_frames=0 with --rules paper")] = (),
    fps: Annotated[
        float | None, make_option("RATE", "Frame rate (default: the video's; 30 for tracks).")
    ] = None,
    detect_fps: Annotated[
        float | None, make_option("RATE", "Detection rate (default: 15; paper: all frames).")
    ] = None,
    noise: Annotated[
        int | None, make_option("SEED", "Simulate a detector and tracker on true --tracks.")
    ] = None,
    tolerance_s: Annotated[float, make_option("SECONDS", "Time tolerance of --truth.", "--tolerance")] = 0.5,
    ablations: Annotated[
        bool, Option("--ablations", help="Also score variants of the paper's rules.")
    ] = False,
    draw: Annotated[bool, Option("--draw/--no-draw", help="Write an annotated video.")] = True,
    evidence_mb: Annotated[
        float, make_option("MB", "Disk budget for a stream's clips of doubtful crossings; 0 writes none.")
    ] = 500,
    model_classes: options.ModelClasses = (),
    input_px: options.InputSize = None,
    tiles: options.TileCount = 1,
    device: options.TorchDevice = None,
) -> CommandResult:
    """Count the animals that cross lines or visit zones, in video or tracks."""
    result = trainers.count(**locals())
    return CommandResult(result.figures, str(result), result.failures)


@register_command("status")
def run_status(
    directory: Annotated[str, make_argument("DIR", "The --out of a count on a stream.")],
) -> CommandResult:
    """Check a count on a stream. The exit status is 0 only while it counts."""
    status = trainers.get_status(directory)
    return CommandResult(status.figures, str(status), status.failures)
