"""Commands that train a model: `probe` and `train`."""

import shlex
from typing import Annotated

import trainers
from herdsynth.cli import options
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.options import Strings, make_argument, make_option


@register_command("probe")
def run_probe(
    recipe: Annotated[str, make_argument("RECIPE", "A shipped recipe, a YAML file or a rendered dataset.")],
    real: options.RealDirectory,
    settings: options.RecipeSettings = (),
    sweep: Annotated[
        Strings, make_option("KEY=A,B,C...", "Values, recipes or datasets to rank against RECIPE.")
    ] = (),
    frames: Annotated[int | None, make_option("N", "Rendered frames to train on (default: 300).")] = None,
    seeds: Annotated[int | None, make_option("N", "Training runs for each row (default: 3).")] = None,
    seed: options.SceneSeed = None,
    shots: Annotated[int | None, make_option("N", "Also train and fine-tune on N real images.")] = None,
    split: Annotated[
        str | None, make_option("NAME", "train, val or test (default: train and val; with --shots, val).")
    ] = None,
    size: Annotated[int | None, make_option("PX", "Longer image side (default: from the box sizes).")] = None,
    classes: options.ClassRenames = (),
    out: Annotated[
        str | None, make_option("DIR", "Directory of renders and report (default: probes).")
    ] = None,
    workers: options.WorkerCount = None,
) -> CommandResult:
    """Score a recipe on real images in minutes, or rank alternatives."""
    result = trainers.probe(**{name: value for name, value in locals().items() if value is not None})
    return CommandResult(result.figures(), str(result))  # `figures` returns the results as JSON data


@register_command("train")
def run_train(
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
) -> CommandResult:
    """Train a model on renders, labelled images and unlabelled footage."""
    metadata = trainers.train(**locals())
    from trainers.tasks import AP_PREFIXES  # slow to import

    lines = [f"{out}: {metadata.architecture} at {metadata.tiling}, for {', '.join(metadata.classes)}"]
    for stage in metadata.stages:  # pre-training and fine-tuning
        score = "no"
        if stage.val_images:
            prefix = AP_PREFIXES[stage.checks[-1].scored_on or ("masks" if metadata.masks else "boxes")]
            score = f"{prefix}AP50 {stage.val_ap50:.3f} on {stage.val_images}"
        lines.append(f"{stage.name}: {stage.steps} steps on {stage.train_images} images; {score} val images")
    subject = "a test split" if real else "held-out renders, which overstate its accuracy on a camera,"
    lines.append(f"Score it on {subject} with: synth evaluate {shlex.join([out, (real or sim)[0]])}")
    return CommandResult(  # `design` is the full layer specification
        {"run": out, **metadata.model_dump(mode="json", exclude={"design"})}, "\n".join(lines)
    )
