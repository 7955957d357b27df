"""Commands that train and score several models: `compare`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

import trainers
from herdsynth.cli import options
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.options import Strings, make_option


@register_command("compare")
def run_compare(
    model: options.ModelArgument,
    out: options.TrainingOutput,
    sim: options.SimDirectories = (),
    real: options.RealDirectories = (),
    unlabelled: options.UnlabelledSources = (),
    teacher: options.TeacherName = None,
    init: options.InitialWeights = None,
    preset: options.PresetName = "default",
    epochs: options.EpochCount = None,
    mix: options.MixWeight = None,
    settings: options.TrainingSettings = (),
    classes: options.ClassRenames = (),
    seed: options.TrainingSeed = 0,
    device: options.TorchDevice = None,
    ablate: Annotated[bool, Option("--ablate", help="Run the paper's ablation study instead.")] = False,
    shots: Annotated[tuple[int, ...], make_option("N...", "Real image counts to try (default: all).")] = (),
    seeds: Annotated[int, make_option("N", "Training runs to average for each condition.")] = 1,
    jobs: Annotated[int, make_option("N", "Conditions to train at once, for a large GPU.")] = 1,
    video: Annotated[
        Strings, make_option("VIDEO...", "Also score each model's counts against --truth.")
    ] = (),
    line: options.CountingLineOption = None,
    flip: options.FlipFlag = False,
    truth: options.TruthPath = None,
) -> CommandResult:
    """Compare real-only, sim-only and sim+real training with a public detector."""
    result = trainers.compare(**locals())
    from trainers.experiments.compare import format_counting_scores

    counting = f"\n\n{format_counting_scores(result.counting)}" if result.counting else ""
    return CommandResult({"out": out, **asdict(result)}, f"{result}{counting}")
