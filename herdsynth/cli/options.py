"""Arguments and options that several commands share. Typer derives each option's name from its parameter."""

from typing import Annotated, Any

from typer import Argument, Option

Strings = tuple[str, ...]


def make_option(metavar: str, description: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=description)


def make_argument(metavar: str, description: str) -> Any:
    return Argument(metavar=metavar, help=description)


def make_set_option(example: str) -> Any:
    return make_option("KEY=VALUE", f"Override a setting, as in --set {example}. Repeatable.", "--set")


RecipeArgument = Annotated[str, make_argument("RECIPE", "A name from `synth recipes`, or a YAML file.")]
DatasetArgument = Annotated[str, make_argument("DIR", "A rendered, merged or imported dataset.")]
DETECTOR_HELP = "A run, an export, an Ultralytics .pt, hf:ORG/NAME or a transformers directory."
DetectorArgument = Annotated[str, make_argument("MODEL", DETECTOR_HELP)]
ModelArgument = Annotated[
    str, make_argument("MODEL", "detect, segment, pose or obb, or a paper's goose, goat, cow or carcass.")
]

RecipeSettings = Annotated[Strings, make_set_option("'animals.count=[10, 50]'")]
SceneSeed = Annotated[int | None, make_option("S", "Random seed of the scenes (default: the recipe's).")]
WorkerCount = Annotated[int | None, make_option("W", "Rendering processes (default: as many as fit).")]
RenderDevice = Annotated[str, make_option("NAME", "cpu, auto, gpu, optix, cuda, hip, metal or oneapi.")]
ShardOption = Annotated[str | None, make_option("I/N", "Render only shard I of N, counting from 1.")]
RealDirectory = Annotated[str, make_option("DIR", "Real images, in any format that `synth import` reads.")]
ImageSource = Annotated[str | None, make_option("PATH", "The images, if the labels do not include them.")]
ClassRenames = Annotated[Strings, make_option("OLD=NEW...", "Rename classes. OLD= drops a class.")]
TorchDevice = Annotated[str | None, make_option("NAME", "cpu, cuda, cuda:N or mps (default: fastest).")]
Confidence = Annotated[float | None, make_option("C", "Minimum detection score (default: the model's).")]
ModelClasses = Annotated[
    Strings, make_option("[OLD=]NEW...", "Classes or prompts of a public detector, as in animal=pig.")
]
InputSize = Annotated[
    int | None, make_option("PX", "Longer side of a public detector's input or tile.", "--input-size")
]
TileCount = Annotated[int, make_option("N", "Tiles along an image's longer side, for a public detector.")]

SimDirectories = Annotated[Strings, make_option("DIR", "A rendered dataset to train on. Repeatable.")]
RealDirectories = Annotated[Strings, make_option("DIR", "Labelled real images to train on. Repeatable.")]
UnlabelledSources = Annotated[Strings, make_option("SRC...", "Images or video without labels.")]
TeacherName = Annotated[
    str | None, make_option("MODEL", "What labels --unlabelled: auto (the default), renders or a model.")
]
TrainingOutput = Annotated[str, make_option("DIR", "A new directory, or the same one again to resume.")]
InitialWeights = Annotated[
    str | None,
    make_option("WEIGHTS", "coco, imagenet, scratch, a run or an Ultralytics .pt (default: per model)."),
]
PresetName = Annotated[str, make_option("NAME", "default, paper (as published) or small (trains on a CPU).")]
EpochCount = Annotated[int | None, make_option("N", "Epochs in each stage (default: chosen from the data).")]
MixWeight = Annotated[float | None, make_option("BETA", "Fine-tune with loss = sim + BETA * real.")]
TrainingSettings = Annotated[Strings, make_set_option("architecture=yolo11s")]
TrainingSeed = Annotated[int, make_option("S", "Random seed of the weights and the batches.")]

CountingLineOption = Annotated[
    str | None, make_option("X1,Y1,X2,Y2", "Counting line in pixels (default: a rendered clip's own).")
]
FlipFlag = Annotated[bool, Option("--flip", help="Swap IN and OUT. By default IN is downward, or rightward.")]
TruthPath = Annotated[
    str | None, make_option("PATH", "Ground truth: a video dataset, or a CSV of crossings or totals.")
]
