"""`synth train`: train on renders, real labels and model-labelled footage. The same command resumes a run."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from synth.datasets.annotations import LabelledImage
from synth.datasets.class_mapping import ClassMappingOption
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.recipes.loader import SettingOverrides
from trainers import adapters
from trainers.adapters.profiles import get_profile
from trainers.devices import select_device
from trainers.inference.detector import open_detector
from trainers.inference.public_models import is_public_model
from trainers.runs import PLAN_FILE, RunMetadata
from trainers.teaching import AUTO, RENDERS
from trainers.training import train as execution
from trainers.training.data import DatasetPaths, TrainingData, load_training_data, resolve_dataset_paths
from trainers.training.plan import plan_training, select_preset

log = logging.getLogger(__name__)


def train(
    model: str = "goose",
    *,
    out: str | Path,
    sim: DatasetPaths = None,
    real: DatasetPaths = None,
    unlabelled: DatasetPaths = None,
    teacher: str | Path | None = None,
    init: str | Path | None = None,
    preset: str = "default",
    epochs: int | None = None,
    mix: float | None = None,
    settings: SettingOverrides = (),
    classes: ClassMappingOption = None,
    seed: int = 0,
    device: str | None = None,
) -> RunMetadata:
    """Train a model in the directory `out`, or resume it there, and return the content of its `run.json`.

    `sim` and `real` are each one or more labelled datasets, in any format that `synth import` accepts. They
    are not modified, and their test splits are not used. `unlabelled` are images, videos or directories,
    which `teacher` labels: `auto` (the default), `renders` or a model. `init` is `coco`, `imagenet`,
    `scratch`, a run or an Ultralytics `.pt` file; the default depends on the model. `settings` are
    `KEY=VALUE` strings or a mapping.
    """
    adapters.validate_model_name(model)
    device = select_device(device)
    preset = select_preset(model, preset, device)
    output_directory, init = expand_user_path(out), execution.resolve_init(model, init, preset)
    footage = resolve_footage(unlabelled, teacher)
    execution.validate_no_input_overlap(output_directory, init, sim, real, footage)
    planning_version = execution.read_planning_version([output_directory / PLAN_FILE])
    run_settings = execution.resolve_run_settings(
        model, init, preset, settings, planning_version, epochs=epochs, mix=mix
    )
    data = load_training_data(sim, real, classes, get_profile(model).task_name, planning_version)
    create_plan = partial(plan_training, model, init, seed, run_settings)
    plan = create_plan(data.with_placeholder_labels() if footage else data)
    if (val_count := len(data.get_images("real", "val"))) > len(plan.data.get_images("real", "val")):
        log.info(
            "Training on the %d real val images too, since min_val_images is %d.",
            *(val_count, run_settings.min_val_images),
        )
    if footage:
        execution.validate_before_labelling(output_directory, plan)
        data = plan.data.exclude_domain("unlabelled")  # the teacher gets the splits of the plan
        if leak := describe_teacher_leak(teacher, data.get_images("real", "test")):
            log.warning("%s The scores of this run on them can be inflated.", leak)
        directory = output_directory / execution.PSEUDO_LABEL_DIRECTORY
        plan = create_plan(add_pseudo_labels(data, footage, teacher, directory, seed, device))
    return execution.execute_plan(plan, output_directory, device)


def resolve_footage(unlabelled: DatasetPaths, teacher: str | Path | None) -> list[Path]:
    footage = resolve_dataset_paths(unlabelled)
    if teacher is not None and not footage:
        raise InputError(f"--teacher {teacher} has nothing to label. Add --unlabelled SRC.")
    return footage


def describe_teacher_leak(teacher: str | Path | None, test_images: Sequence[LabelledImage]) -> str | None:
    """Return a sentence if `teacher` is a run or an export that was trained on any of `test_images`."""
    if teacher is None or teacher in (AUTO, RENDERS) or is_public_model(teacher):
        return None
    if leaked := open_detector(teacher, "cpu").backend.training_digests.find_training_images(test_images):
        return f"--teacher {teacher} was trained on {len(leaked)} of the test images, such as {min(leaked)}."
    return None


def add_pseudo_labels(
    data: TrainingData,
    footage: Sequence[Path],
    teacher: str | Path | None,
    directory: Path,
    seed: int,
    device: str,
) -> TrainingData:
    """Return `data` with the `unlabelled` domain: frames of `footage`, labelled in `directory`."""
    from trainers.teaching.pseudo_labels import label_footage  # slow to import

    teacher = AUTO if teacher is None else str(teacher)
    labels = label_footage(
        footage, directory, teacher=teacher, data=data, masks=data.task.has_outlines, seed=seed, device=device
    )
    return data.with_pseudo_labels(labels.directory)
