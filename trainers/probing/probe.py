"""`synth probe`: render each candidate recipe, train a small detection head, and score it on real images."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from synth.datasets import class_mapping
from synth.datasets.annotations import Dataset, Split, has_objects
from synth.datasets.class_mapping import ClassMappingOption, apply_class_mapping
from synth.datasets.folder import DATA_YAML_FILE
from synth.datasets.manifest import MANIFEST_FILE
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.importing.load import load_source
from synth.output_paths import validate_no_overlap, validate_output_directory
from synth.recipes.loader import RecipeSource, SettingOverrides, get_recipe_name
from synth.reports.html import validate_page_path
from trainers.devices import require_train_extra
from trainers.probing import inputs
from trainers.probing.inputs import DEFAULT_SEEDS, DEFAULT_STEPS, ProbeCandidate, RealImageSelection
from trainers.probing.results import ProbeResult, ProbeRow
from trainers.training.data import ImageTuple
from trainers.training.plan import MIN_IMAGE_PX

if TYPE_CHECKING:
    from trainers.probing.bench import Bench

log = logging.getLogger(__name__)

type TrainingSets = Sequence[tuple[ProbeCandidate, ImageTuple]]

DEFAULT_FRAMES, MAX_FRAMES = 300, 2000
MAX_SEEDS, MAX_SHOTS, MAX_STEPS = 30, 100_000, 1000
DEFAULT_OUTPUT_DIRECTORY = Path("probes")


def probe(
    recipe: RecipeSource,
    real: str | Path,
    out: str | Path | None = None,
    *,
    settings: SettingOverrides = (),
    sweep: str | Sequence[str] = (),
    frames: int = DEFAULT_FRAMES,
    seed: int | None = None,
    seeds: int = DEFAULT_SEEDS,
    shots: int | None = None,
    split: Split | None = None,
    size: int | None = None,
    classes: ClassMappingOption = None,
    workers: int | None = None,
) -> ProbeResult:
    """Score a recipe or a rendered dataset by the AP50 on real images of a small detector trained on it.

    Each item of `sweep` is "KEY=A,B,C", or other recipes and datasets. `shots` adds rows trained on that many
    real images. `out` is the directory of the renders and the report (default `probes`), or an `.html` path.
    """
    require_train_extra()
    from trainers.probing.bench import Bench, load_frozen_backbone
    from trainers.probing.report import write_probe_report

    for option, value, minimum, maximum in (
        ("frames", frames, 1, MAX_FRAMES),
        ("seeds", seeds, 1, MAX_SEEDS),
        ("shots", shots, 1, MAX_SHOTS),
        ("size", size, MIN_IMAGE_PX, inputs.MAX_SIZE_PX),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise InputError(f"--{option} {value}: must be from {minimum:,} to {maximum:,}.")
    source, classes = expand_user_path(real), class_mapping.parse_class_mapping(classes)
    directory, report_path = _resolve_output_paths(out, recipe)
    sweep = [sweep] if isinstance(sweep, str) else sweep
    candidates = inputs.resolve_candidates(recipe, settings, sweep, frames, seed, directory / "renders")
    real_data = load_source(source)
    _validate_paths(report_path, candidates, source)
    # Each old name in `classes` must be a class of the real images or of some candidate.
    categories = chain(real_data.dataset.categories, *(candidate.categories for candidate in candidates))
    apply_class_mapping(Dataset(tuple({item.name: item for item in categories}.values()), ()), classes)
    real_images = apply_class_mapping(real_data.dataset, classes, strict=False).images
    fitted_on = " ".join(candidate.fitted_on for candidate in candidates).strip()  # `synth fit` image digests
    selection = inputs.select_real_images(real_images, source, split, fitted_on, shots)
    real_classes = class_mapping.list_annotated_classes(selection.scored)
    for candidate in candidates:
        renamed = apply_class_mapping(Dataset(candidate.categories, ()), classes, strict=False).categories
        inputs.validate_classes(candidate.name, [category.name for category in renamed], real_classes)
    load_frozen_backbone()  # fail before rendering if the weights are unavailable

    def load_frames(candidate: ProbeCandidate) -> ImageTuple:
        dataset = apply_class_mapping(candidate.load_frames(frames, workers), classes, strict=False)
        declared = [category.name for category in dataset.categories]
        if not has_objects(images := inputs.rename_classes(dataset.images, real_classes, declared)):
            label = " or ".join(real_classes)
            raise InputError(f"No frame of {candidate.name} has a labelled {label}. See animals and labels.")
        return images

    # Recipes that differ only in `labels` share a directory. In reverse order it ends with those of `recipe`.
    frame_sets = [load_frames(candidate) for candidate in candidates[::-1]][::-1]
    min_frames, max_frames = min(map(len, frame_sets)), max(map(len, frame_sets))
    bench = Bench(selection.scored, size, seeds, min(max(DEFAULT_STEPS, max_frames), MAX_STEPS))
    sets = list(zip(candidates, frame_sets, strict=True))
    rows = list(_score_transfer(bench, selection, sets) if shots else _score_sweep(bench, sets))
    rows[1:] = [replace(row, change=row.score.against(rows[0].score)) for row in rows[1:]]
    if not shots:
        rows.sort(key=lambda row: -row.score.ap50)

    warnings = [*selection.warnings, *(real_data.warnings if split == "test" else ())]
    if min_frames < 0.9 * max_frames:
        warnings.append(
            f"The rows have {min_frames} to {max_frames} frames, and more frames score higher. "
            f"Use --frames {min_frames}."
        )
    if len(bench.real_images) < len(selection.scored):
        log.info("Scored a sample of the %d real images, to limit time and memory.", len(selection.scored))
    result = ProbeResult(
        real=str(real),
        splits=selection.splits,
        photos=len(bench.real_images),  # real images scored
        animals=len(rows[0].score.matches[0].objects),
        fitted_photos=selection.fitted_count,  # real images that `synth fit` used, which are not scored
        size_px=bench.size,
        rows=tuple(rows),
        warnings=tuple(warnings),
    )
    if split != "test" and not shots:
        result = write_probe_report(report_path, result, bench, frame_sets[0], candidates[0].recipe)
    for warning in warnings:
        log.warning("%s", warning)
    return result


def _score_sweep(bench: "Bench", training_sets: TrainingSets) -> Iterator[ProbeRow]:
    for candidate, frames in training_sets:
        yield ProbeRow(candidate.name, bench.score(frames), candidate.directory, len(frames))


def _score_transfer(bench: "Bench", selection: RealImageSelection, sets: TrainingSets) -> Iterator[ProbeRow]:
    """Every row trains both stages, so that all have the same number of steps."""
    few_shot, pool = selection.few_shot, selection.training_pool
    for images in (few_shot, pool) if len(few_shot) < len(pool) else (few_shot,):
        yield ProbeRow(f"{len(images):,} real", bench.score(images, then=images), real_photos=len(images))
    for candidate, frames in sets:
        name = candidate.name + " (fitted)" * bool(candidate.fitted_on)
        yield ProbeRow(name, bench.score(frames, then=frames), candidate.directory, len(frames))
        name, score = f"{name} + {len(few_shot):,} real", bench.score(frames, then=few_shot)
        yield ProbeRow(name, score, candidate.directory, len(frames), len(few_shot))


def _resolve_output_paths(out: str | Path | None, recipe: RecipeSource) -> tuple[Path, Path]:
    """Return the output directory and the path of the report."""
    path = DEFAULT_OUTPUT_DIRECTORY if out is None else expand_user_path(out)
    if path.suffix.lower() in (".html", ".htm"):
        return DEFAULT_OUTPUT_DIRECTORY, path
    validate_output_directory(path, lambda _: True)
    name = get_recipe_name(recipe) if isinstance(recipe, Mapping) else expand_user_path(recipe).resolve().stem
    return path, path / f"{name}.html"


def _validate_paths(report_path: Path, candidates: Sequence[ProbeCandidate], source: Path) -> None:
    """Keep outputs out of every dataset: the report contains real images, and renders are not real data."""
    if any(candidate.directory.resolve() == source.resolve() for candidate in candidates):
        raise InputError(f"{source} cannot be scored on itself. Pass other images as --real.")
    real_root = source.parent if source.is_file() and source.suffix.lower() != ".zip" else source
    for path in (report_path, *(candidate.directory for candidate in candidates if candidate.render_request)):
        validate_no_overlap(path, [real_root])
        for parent in path.resolve().parents:
            if (parent / MANIFEST_FILE).is_file() and (parent / DATA_YAML_FILE).is_file():
                raise InputError(
                    f"{path} is inside the dataset {parent}, and would be shared with it. "
                    "The report contains your real images, so choose an --out outside any dataset."
                )
    validate_page_path(report_path)
