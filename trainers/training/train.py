"""Executing a training plan in a run directory, or resuming it there."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synth.errors import InputError
from synth.filesystem import expand_user_path, write_atomically
from synth.output_paths import lock_output_directory, validate_no_overlap, validate_output_directory
from synth.recipes.loader import SettingOverrides
from trainers import adapters
from trainers.adapters.profiles import get_profile
from trainers.provenance import read_provenance, write_provenance
from trainers.runs import FORMAT_VERSION, PLAN_FILE, RUN_METADATA_FILE, RunMetadata, read_run_metadata
from trainers.settings import TrainSettings
from trainers.training.data import PLANNING_VERSION, DatasetPaths, resolve_dataset_paths
from trainers.training.plan import (
    NAMED_INITS,
    TrainingPlan,
    TrainingStage,
    read_init_metadata,
    resolve_settings,
    warn_about_untrained_classes,
)

if TYPE_CHECKING:
    from trainers.adapters.interface import Network

type _NetworkAndMetadata = tuple[Network, RunMetadata]

CHECKPOINT_FILE = "checkpoint.safetensors"
SIM_RUN_DIRECTORY = "sim"  # the subdirectory of a two-stage run that stores the pre-trained model
PSEUDO_LABEL_DIRECTORY = "pseudo_labels"  # the subdirectory that stores the teacher's dataset
MACHINE_SETTINGS = {"save_every_s", "at_once", "workers"}  # a resumed run may change them

log = logging.getLogger(__name__)


def resolve_init(model: str, init: str | Path | None, preset: str) -> str:
    """Return one of `NAMED_INITS`, or the absolute path of a run or a checkpoint."""
    profile = get_profile(model)
    init = profile.preset_inits.get(preset, profile.default_init) if init is None else init
    if isinstance(init, str) and init.lower() in NAMED_INITS:
        return init.lower()
    path = expand_user_path(init)
    if not path.exists():
        raise InputError(f"--init {init}: no such file or run. Use a path, or {', '.join(NAMED_INITS)}.")
    return str(path.resolve())


def resolve_run_settings(
    model: str,
    init: str,
    preset: str,
    overrides: SettingOverrides,
    planning_version: int = PLANNING_VERSION,
    **options: Any,
) -> TrainSettings:
    """Return the settings of a run. If `init` is a run, its architecture replaces the preset's."""
    if not (init_metadata := read_init_metadata(init)):
        return resolve_settings(model, preset, overrides, None, planning_version, **options).adapt_to_init(
            None
        )
    if init_metadata.model != model:
        raise InputError(
            f"--init {init} is a {init_metadata.model} model, not a {model} model. "
            f"Use a {model} run, or continue with `synth train {init_metadata.model}`."
        )
    settings = resolve_settings(model, preset, overrides, init_metadata.layout, planning_version, **options)
    if conflicts := settings.find_layout_conflicts(init_metadata):
        raise InputError(f"--init {init} has its own architecture. Do not set {', '.join(conflicts)}.")
    return settings.adapt_to_init(init_metadata)


def validate_no_input_overlap(output_path: Path, init: str, *inputs: DatasetPaths) -> None:
    init_path = None if init in NAMED_INITS else Path(init)
    validate_no_overlap(output_path, [*chain.from_iterable(map(resolve_dataset_paths, inputs)), init_path])


def read_planning_version(plan_paths: Iterable[Path]) -> int:
    """Return the planning version of the first readable `plan.json`, or the current one for a new run."""
    for path in plan_paths:
        with suppress(OSError, InputError, TypeError):  # `validate_run_directory` reports a damaged file
            return min(_read_stored_plan(path).get("planning_version", 1), PLANNING_VERSION)
    return PLANNING_VERSION


def _read_stored_plan(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged, or not from `synth train`. Choose a new --out.") from None


def serialise_plan(plan: TrainingPlan) -> dict[str, Any]:
    """Return the content of `plan.json`: everything that must be unchanged for a run to resume."""
    data = plan.data
    return {
        "format_version": FORMAT_VERSION,
        "planning_version": plan.data.planning_version,
        "model": plan.model,
        "init": plan.init,
        "seed": plan.seed,
        "classes": list(plan.data.classes),
        **{f"{domain} data": data.compute_fingerprint(domain, data.task) for domain in data.domains},
        **({"keypoints": data.task.keypoints.model_dump(mode="json")} if data.task.keypoints else {}),
        **plan.settings.model_dump(mode="json", exclude=MACHINE_SETTINGS),
        "size": str(plan.tiling),
        "stages": ", ".join(f"{stage.steps} {stage.name} steps" for stage in plan.stages),
    }


def validate_run_directory(directory: Path, plan: TrainingPlan) -> None:
    """Raise InputError unless `directory` is new, empty or a run of the same `plan`. Nothing is written."""
    path = directory / PLAN_FILE
    if not path.is_file():
        validate_output_directory(directory, lambda path: path == directory / PSEUDO_LABEL_DIRECTORY)
        return
    # A run that predates a setting was trained with that setting's default.
    defaults = plan.settings.model_validate({}).model_dump(mode="json", exclude=MACHINE_SETTINGS)
    defaults["planning_version"] = 1
    stored, requested = defaults | _read_stored_plan(path), serialise_plan(plan)
    if changed_keys := [key for key in requested | stored if stored.get(key) != requested.get(key)]:
        differences = "; ".join(
            f"other {key}" if key.endswith(" data") else f"{key} {stored.get(key)}, not {requested.get(key)}"
            for key in (["model"] if "model" in changed_keys else changed_keys)  # the model implies the rest
        )
        raise InputError(
            f"{directory} was started with {differences}. Repeat its command to resume, or use a new --out."
        )


def validate_before_labelling(directory: Path, plan: TrainingPlan) -> None:
    """Raise InputError now, not after minutes of labelling, if a run with footage cannot use `directory`.

    The data of `plan` is from `TrainingData.with_placeholder_labels`.
    """
    plan_path, label_directory = directory / PLAN_FILE, directory / PSEUDO_LABEL_DIRECTORY
    if plan_path.is_file():
        if "unlabelled data" not in _read_stored_plan(plan_path):
            raise InputError(f"{directory} was started without --unlabelled. Use a new --out.")
        if not label_directory.exists():
            raise InputError(f"{label_directory} is missing. Restore it, or use a new --out.")
    elif not label_directory.exists():
        validate_run_directory(directory, plan)
        initialise_network(plan)


def execute_plan(
    plan: TrainingPlan, directory: Path, device: str, sim_run: Path | None = None
) -> RunMetadata:
    """Run the unfinished stages of `plan` in `directory`. A finished `sim_run` replaces the sim stage."""
    validate_run_directory(directory, plan)
    if (directory / RUN_METADATA_FILE).is_file():
        log.info("%s is already trained.", directory)
        return read_run_metadata(directory)
    warn_about_untrained_classes(plan)
    checkpoint_path = directory / CHECKPOINT_FILE
    sim_run = (sim_run or directory / SIM_RUN_DIRECTORY) if len(plan.stages) > 1 else None
    is_sim_finished = sim_run and (sim_run / RUN_METADATA_FILE).is_file()
    # Before any write, so that after a failure the same --out can be used with another --init.
    initial = None if is_sim_finished or checkpoint_path.is_file() else initialise_network(plan)
    with lock_output_directory(directory):
        validate_run_directory(directory, plan)  # another process may have written before the lock was taken
        write_atomically(directory / PLAN_FILE, json.dumps(serialise_plan(plan), indent=1) + "\n")
        if sim_run:
            if not is_sim_finished:
                _train_stage(plan, plan.stages[0], initial, checkpoint_path, sim_run, device)
            initial = adapters.load_trainable_network(sim_run), read_run_metadata(sim_run)
        return _train_stage(plan, plan.stages[-1], initial, checkpoint_path, directory, device)


def initialise_network(plan: TrainingPlan) -> _NetworkAndMetadata:
    """Build the network from `plan.init`, with the plan's classes and defect types."""
    import torch

    torch.manual_seed(plan.seed)
    classes, new_type_count = plan.data.classes, len(plan.defect_types)
    if init_metadata := read_init_metadata(plan.init):
        network = adapters.load_trainable_network(plan.init)
        network.remap_classes(init_metadata.classes, classes)
        network.apply_settings(plan.settings)
        new_type_count -= len(init_metadata.defect_types)
    else:
        network = adapters.get_network_class(plan.model).from_init(plan.init, classes, plan.settings)
    if new_type_count:
        network.add_defect_types(new_type_count)
    if keypoints := plan.data.task.keypoints:
        network = network.with_keypoint_count(len(keypoints.names))
    return network, adapters.build_run_metadata(
        plan.model,
        network,
        classes,
        plan.tiling,
        layout=plan.settings.get_layout(),
        defect_types=plan.defect_types,
        keypoints=keypoints,
        max_detections=plan.max_detections,
        nms_iou=plan.settings.nms_iou,
        init=Path(plan.init).name,
        versions={"herdsynth": version("herdsynth"), "torch": str(torch.__version__)},
    )


def _train_stage(
    plan: TrainingPlan,
    stage: TrainingStage,
    initial: _NetworkAndMetadata | None,
    checkpoint_path: Path,
    run_directory: Path,
    device: str,
) -> RunMetadata:
    """Train `stage` and save it in `run_directory`. `initial` may be None if there is a checkpoint."""
    from trainers.training.trainer import Trainer, read_checkpoint

    checkpoint = read_checkpoint(checkpoint_path) if checkpoint_path.is_file() else None
    if initial:
        network, metadata = initial
    else:
        assert checkpoint
        metadata = checkpoint.progress.metadata
        network = adapters.get_network_class(plan.model).from_design(metadata.design, plan.data.classes)
    trainer, source = Trainer(network, metadata, plan, stage, device), stage.batch_sources[0]
    summary = f"{stage.image_count} images at {source.tiling}, {stage.steps} steps of {stage.batch_size}"
    # If the previous stage was interrupted just before it deleted its checkpoint, ignore that checkpoint.
    if checkpoint and len(checkpoint.progress.metadata.stages) == len(metadata.stages):
        trainer.restore_checkpoint(checkpoint)
        summary += f", resuming after step {trainer.progress.step}"
    log.info("%s: %s on %s, %s", stage.name, metadata.architecture, device, summary)
    metadata = trainer.run_stage(checkpoint_path)
    _record_provenance(plan, stage, run_directory)
    adapters.save_run(run_directory, trainer.network, metadata)
    checkpoint_path.unlink(missing_ok=True)
    return metadata


def _record_provenance(plan: TrainingPlan, stage: TrainingStage, run_directory: Path) -> None:
    """Record the images of the stages up to `stage`, and those that an `--init` run was trained on."""
    sources = [] if plan.init in NAMED_INITS else read_provenance(Path(plan.init)).sources
    for domain in plan.data.domains[:1] if stage.name == "sim" else plan.data.domains:
        sources += plan.data.build_provenance_entries(domain)
    write_provenance(run_directory, sources)
