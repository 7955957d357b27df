"""`synth compare`: train one model under several conditions, and score each on the same test split."""

import logging
import multiprocessing
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from synth.datasets.annotations import Category, Dataset, has_objects
from synth.datasets.class_mapping import ClassMappingOption
from synth.errors import InputError, SynthError
from synth.filesystem import expand_user_path, write_atomically
from synth.output_paths import lock_output_directory, validate_no_overlap, validate_output_directory
from synth.recipes.loader import SettingOverrides, parse_overrides
from trainers.adaptation import add_pseudo_labels, describe_teacher_leak, resolve_footage
from trainers.adapters import validate_model_name
from trainers.adapters.profiles import get_profile
from trainers.counting.count import count
from trainers.counting.metrics import CountScore
from trainers.counting.results import format_score_table
from trainers.counting.sources import SourceArgument, find_clips, resolve_sources
from trainers.devices import select_device
from trainers.evaluation.metrics import DetectionMatches
from trainers.evaluation.runner import match_dataset
from trainers.experiments import tables
from trainers.experiments.public_baseline import score_public_baseline
from trainers.experiments.tables import RunGroup, tabulate_ablation, tabulate_comparison
from trainers.inference.detector import open_detector
from trainers.provenance import TrainingProvenance, read_provenance
from trainers.runs import PLAN_FILE
from trainers.settings import TrainSettings
from trainers.training import train
from trainers.training.data import DatasetPaths, TrainingData, load_training_data
from trainers.training.plan import NAMED_INITS, TrainingPlan, plan_training, read_init_metadata, select_preset

log = logging.getLogger(__name__)

type Planner = Callable[..., TrainingPlan]  # `plan_training` with its `model` and `init` bound

MAX_SEEDS = 100


@dataclass(frozen=True)
class ExperimentCondition:
    name: str  # such as sim-only, real-only, sim+real+unlabelled, or the name of an ablation row
    real_image_count: int
    plan: TrainingPlan
    run: Path  # the run's output directory
    sim_run: Path | None = None  # the sim-only run that is reused as the first stage


def compare(
    model: str = "goose",
    *,
    out: str | Path,
    sim: DatasetPaths = None,
    real: DatasetPaths = None,
    unlabelled: DatasetPaths = None,
    teacher: str | Path | None = None,
    ablate: bool = False,
    shots: Sequence[int] = (),
    seeds: int = 1,
    jobs: int = 1,
    init: str | Path | None = None,  # the source of the initial weights
    preset: str = "default",
    epochs: int | None = None,
    mix: float | None = None,  # keeps renders in the real stage, with a loss of sim + mix * real
    settings: SettingOverrides = (),
    classes: ClassMappingOption = None,
    seed: int = 0,
    device: str | None = None,
    video: SourceArgument = None,
    truth: str | Path | None = None,
    line: str | Sequence[float] | None = None,
    flip: bool = False,
) -> tables.ComparisonResult | tables.AblationResult:
    """Train real-only, sim-only and sim+real models in `out`, score them, and write the table there.

    The table also has the default public detector, untuned, on the same test split. With `unlabelled`, it
    has sim+unlabelled and sim+real+unlabelled too, whose `teacher` gets only the row's own real labels.

    `shots` lists the numbers of real images to train on, by default all of them. A repeated call resumes,
    and one with more `shots` or `seeds` trains only the new runs. Other options are those of `train`.

    With `ablate`, the conditions are the baseline and the rows of its paper's ablation. Either `sim` or
    `real` is then sufficient, and the real test split is used if there is one.

    With `video` and `truth`, each model also counts the crossings of `line` in those clips, as `count` does.
    """
    validate_model_name(model)
    if not (ablate or (sim and real)):
        raise InputError("A comparison needs both --sim DIR and --real DIR, except with --ablate.")
    if ablate and shots:
        raise InputError("--ablate trains each row on all images. Remove --shots.")
    footage = resolve_footage(unlabelled, teacher)
    if ablate and footage:
        raise InputError("--ablate compares architectures on labelled images. Remove --unlabelled.")
    if jobs < 1 or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--jobs {jobs} must be at least 1, and --seeds {seeds} from 1 to {MAX_SEEDS}.")
    device = select_device(device)
    preset = select_preset(model, preset, device)
    directory, init = expand_user_path(out), train.resolve_init(model, init, preset)
    train.validate_no_input_overlap(directory, init, sim, real, footage)
    counting = CountingEvaluation(video, truth, line, flip)
    counting.validate_inputs(directory)
    plan_paths = sorted(directory.glob(f"seed-*/*/{PLAN_FILE}"))
    if not (plan_paths or any(directory.glob(f"seed-*/sim{tables.UNLABELLED_SUFFIX}"))):
        validate_output_directory(directory)
    if ablate and read_init_metadata(init):
        raise InputError(f"--init {init} fixes the architecture, which --ablate has to vary. Remove --init.")
    overrides_by_row = get_ablation_overrides(model, settings) if ablate else {model: settings}
    planning_version = train.read_planning_version(plan_paths)
    row_settings = {
        name: train.resolve_run_settings(
            model, init, preset, overrides, planning_version, epochs=epochs, mix=mix
        )
        for name, overrides in overrides_by_row.items()
    }
    data = load_training_data(sim, real, classes, get_profile(model).task_name, planning_version)
    test = _select_test_split(data, init)
    if leak := describe_teacher_leak(teacher, test.images):
        raise InputError(f"{leak} Use a teacher that was not trained on them.")
    shots = sorted(set(shots)) or [len(data.get_images("real", "train", "val"))]
    planner = partial(plan_training, model, init)
    conditions: list[ExperimentCondition] = []
    for run_seed in range(seed, seed + seeds):
        if ablate:
            conditions += plan_ablation(planner, run_seed, row_settings, data, directory)
        else:
            conditions += plan_comparison(planner, run_seed, row_settings[model], data, shots, directory)
    for condition in conditions:
        train.validate_run_directory(condition.run, condition.plan)
    with lock_output_directory(directory):
        if footage:  # before any training, since the teacher can fail
            conditions += [
                plan_unlabelled_condition(condition, data, footage, teacher, row_settings[model], device)
                for condition in conditions
                if condition.name != "real-only"
            ]
        groups = group_runs(conditions, run_conditions(conditions, test, device, jobs))
        result = (
            tabulate_ablation(groups, is_synthetic="real" not in data.domains)
            if ablate
            else tabulate_comparison(groups, score_public_baseline(test, device))
        )
        result.write_files(directory)
        return replace(result, counting=counting.score_conditions(conditions, directory, device))


def _select_test_split(data: TrainingData, init: str) -> Dataset:
    """Return the real test split, or the rendered one without real data. Raise InputError if `init` saw it.

    Earlier releases generated other splits, so the training images of their runs are excluded instead.
    """
    images = data.get_images(domain := data.domains[-1], "test")
    if not has_objects(images):
        raise InputError(f"--{domain} has no test image with a box to score on. Label more images.")
    sources = [] if init in NAMED_INITS else read_provenance(Path(init)).sources
    is_legacy = data.planning_version == 1 or any(entry.is_legacy for entry in sources)
    if data.planning_version == 1:  # its training data can contain re-encoded copies of test images
        sources += [entry for name in data.domains for entry in data.build_provenance_entries(name)]
    if leaked := TrainingProvenance(sources=sources).find_training_images(images):
        trained = f"--init {init} was" if read_init_metadata(init) else "The runs were"
        leak = f"{trained} trained on {len(leaked)} of the test images, such as {min(leaked)}."
        images = tuple(image for image in images if image.path not in leaked)
        if not (is_legacy and has_objects(images)):
            raise InputError(f"{leak} Start from weights that were not trained on them, in a new --out.")
        log.warning("%s Those are excluded from the scores.", leak)
    return Dataset(tuple(map(Category, data.classes)), images)


@dataclass(frozen=True)
class CountingEvaluation:
    """The arguments of `count` with which every trained model is scored as a counter."""

    video: SourceArgument
    truth: str | Path | None
    line: str | Sequence[float] | None  # the counting line as X1,Y1,X2,Y2
    flip: bool  # swaps IN and OUT

    def validate_inputs(self, out: Path) -> None:
        """Raise any input error before training starts."""
        if not (self.video or self.truth or self.line or self.flip):
            return
        sources = resolve_sources(self.video)
        files = [source for source in sources if isinstance(source, Path)]
        if not (files and self.truth and files == sources):
            raise InputError("To compare counting accuracy, pass both --video FILE and --truth.")
        find_clips(files, False, self.line, self.flip, expand_user_path(self.truth))
        validate_no_overlap(out, [*files, expand_user_path(self.truth)])

    def score_conditions(
        self, conditions: Sequence[ExperimentCondition], out: Path, device: str
    ) -> dict[str, CountScore]:
        """Return each run's score. Write the table to `out`, and the crossing events to `out / "counts"`."""
        if not self.video:
            return {}
        scores = {}
        for run in (condition.run for condition in conditions):
            name = run.relative_to(out).as_posix()
            result = count(**vars(self), model=run, out=out / "counts" / name, draw=False, device=device)
            if result.failures or not result.score:
                raise SynthError("\n".join([*result.failures, "Counting stopped. Trained runs are kept."]))
            scores[name] = result.score
        write_atomically(out / "counting.md", format_counting_scores(scores) + "\n")
        return scores


def format_counting_scores(scores: dict[str, CountScore]) -> str:
    return format_score_table("Counting with", scores)


def plan_comparison(
    planner: Planner, seed: int, settings: TrainSettings, data: TrainingData, shots: Sequence[int], out: Path
) -> Iterator[ExperimentCondition]:
    """Yield one seed's conditions, sim-only first. Real-only trains as long as all stages of sim+real."""
    directory, unmixed_settings = out / f"seed-{seed}", settings.model_copy(update={"mix": None})
    create_plan = partial(planner, seed, sizing_data=data)
    sim_plan, sim_run = create_plan(unmixed_settings, data.select_domain("sim")), directory / "sim-only"
    yield ExperimentCondition("sim-only", 0, sim_plan, sim_run)
    for size in shots:
        subset = subsample_real_images(data, size, seed)
        combined_plan = create_plan(settings, subset)
        total_steps = sum(stage.steps for stage in combined_plan.stages)
        real_settings = unmixed_settings.model_copy(update={"real_steps": total_steps})
        real_plan = create_plan(real_settings, subset.select_domain("real"))
        yield ExperimentCondition("real-only", size, real_plan, directory / f"real-only-{size}")
        yield ExperimentCondition("sim+real", size, combined_plan, directory / f"sim+real-{size}", sim_run)


def plan_unlabelled_condition(
    base: ExperimentCondition,
    data: TrainingData,
    footage: Sequence[Path],
    teacher: str | Path | None,
    settings: TrainSettings,
    device: str,
) -> ExperimentCondition:
    """Label `footage`, and return the sim-only or sim+real condition `base` with those frames added."""
    plan, count = base.plan, base.real_image_count
    name = ("sim+real" if count else "sim") + tables.UNLABELLED_SUFFIX
    run = base.run.with_name(f"{name}-{count}" if count else name)
    # Without real labels the teacher still needs the real test images, to exclude the frames near them.
    visible = plan.data if count else data.exclude_images(data.get_images("real", "train", "val"))
    create_plan = partial(plan_training, plan.model, plan.init, plan.seed, settings)
    train.validate_before_labelling(run, create_plan(plan.data.with_placeholder_labels()))
    directory = run / train.PSEUDO_LABEL_DIRECTORY
    labelled = add_pseudo_labels(visible, footage, teacher, directory, plan.seed, device)
    plan = create_plan(labelled if count else labelled.exclude_domain("real"), data)
    train.validate_run_directory(run, plan)
    return ExperimentCondition(name, count, plan, run, base.sim_run or base.run)


def subsample_real_images(data: TrainingData, count: int, seed: int) -> TrainingData:
    """Keep `count` real images. Val images are counted, because they also have to be labelled.

    For one seed, the subset for a larger count contains the subset for every smaller count.
    """
    train, val = data.get_images("real", "train"), data.get_images("real", "val")
    total = len(train) + len(val)
    if not 1 <= count <= total:
        raise InputError(f"--shots {count}: must be from 1 to {total}, the real train and val images.")
    val_count, rng = min(round(count * len(val) / total), count - 1), np.random.default_rng(seed)
    excluded = [
        images[index]
        for images, keep_count in ((train, count - val_count), (val, val_count))
        for index in rng.permutation(len(images))[keep_count:]
    ]
    subset = data.exclude_images(excluded)
    if not has_objects(subset.get_images("real", "train")):
        raise InputError(f"--shots {count}: none of the sampled images has a box. Use a larger number.")
    return subset


def get_ablation_overrides(model: str, settings: SettingOverrides) -> dict[str, SettingOverrides]:
    """Return the overrides of each ablation row: the user's `settings`, followed by the row's own."""
    rows, overrides = get_profile(model).ablation, parse_overrides(settings)
    if not rows:
        raise InputError(f"--ablate repeats a paper's ablation, and {model} has none. Remove --ablate.")
    ablated_keys = {key for row in rows.values() for key in row}
    if conflicts := [key for override in overrides for key in override.value if key in ablated_keys]:
        raise InputError(f"--ablate sets {conflicts[0]} for each row. Remove --set {conflicts[0]}.")
    return {name: [*overrides, *parse_overrides(row)] for name, row in rows.items()}


def plan_ablation(
    planner: Planner, seed: int, rows: Mapping[str, TrainSettings], data: TrainingData, out: Path
) -> Iterator[ExperimentCondition]:
    """Yield one seed's conditions. Each runs every training stage, on the same images."""
    real_image_count = len(data.get_images("real", "train", "val"))
    for index, (name, settings) in enumerate(rows.items()):
        run = out / f"seed-{seed}" / "-".join([str(index), *re.findall(r"\w+", name.lower())])
        yield ExperimentCondition(name, real_image_count, planner(seed, settings, data), run)


def run_conditions(
    conditions: Sequence[ExperimentCondition], test: Dataset, device: str, jobs: int
) -> dict[Path, DetectionMatches]:
    """Train every run and return its matches on `test`. A condition must be listed after its `sim_run`."""
    if jobs == 1:
        return {condition.run: _train_and_score(condition, test, device) for condition in conditions}
    # Start the sim-only runs first, since others depend on them, and then the longest runs.
    pending = sorted(conditions, key=lambda item: (item.real_image_count > 0, -item.plan.stages[-1].steps))
    running: dict[Future[DetectionMatches], Path] = {}
    results: dict[Path, DetectionMatches] = {}
    context = multiprocessing.get_context("spawn")
    child_pipe, parent_pipe = context.Pipe(duplex=False)
    with ProcessPoolExecutor(jobs, context, _initialise_worker, (child_pipe, jobs)) as pool:
        try:
            while pending or running:
                ready = [condition for condition in pending if condition.sim_run in (None, *results)]
                for condition in ready[: jobs - len(running)]:
                    pending = [other for other in pending if other is not condition]
                    running[pool.submit(_run_in_worker, condition, test, device)] = condition.run
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    results[running.pop(future)] = future.result()
        except BrokenProcessPool:
            raise SynthError(
                f"A training process was killed, possibly out of memory. Resume with --jobs below {jobs}."
            ) from None
        finally:
            if pending or running:
                parent_pipe.close()
    return results


def group_runs(
    conditions: Sequence[ExperimentCondition], matches: Mapping[Path, DetectionMatches]
) -> tables.RunGroups:
    groups: dict[tuple[str, int], dict[Path, DetectionMatches]] = defaultdict(dict)
    for condition in conditions:
        groups[condition.name, condition.real_image_count][condition.run] = matches[condition.run]
    return {key: RunGroup(matches_by_run) for key, matches_by_run in groups.items()}


def _train_and_score(condition: ExperimentCondition, test: Dataset, device: str) -> DetectionMatches:
    log.info("Run %s", condition.run)
    train.execute_plan(condition.plan, condition.run, device, condition.sim_run)
    return match_dataset(open_detector(condition.run, device), test)


def _run_in_worker(condition: ExperimentCondition, test: Dataset, device: str) -> DetectionMatches:
    logging.basicConfig(format=f"[{condition.run.parent.name}/{condition.run.name}] %(message)s", force=True)
    logging.getLogger("trainers").setLevel(logging.INFO)
    return _train_and_score(condition, test, device)


def _initialise_worker(pipe: Connection, jobs: int) -> None:
    """Divide the threads, and exit when the parent closes `pipe` or dies: an orphan would hold a run lock."""
    import torch

    def exit_on_close() -> None:
        try:
            pipe.recv()
        finally:
            os._exit(1)

    torch.set_num_threads(max(1, torch.get_num_threads() // jobs))
    threading.Thread(target=exit_on_close, daemon=True).start()
