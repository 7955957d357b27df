"""The inputs of a probe: candidate recipes or datasets, and the real images. Does not import torch."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.datasets import class_mapping
from synth.datasets.annotations import SPLITS, Category, Dataset, LabelledImage, has_objects
from synth.datasets.class_mapping import list_annotated_classes
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import read_manifest
from synth.errors import InputError, SynthError
from synth.filesystem import expand_user_path
from synth.fitting.reference_images import is_fitted_on
from synth.numerics import sample_evenly
from synth.pipeline.job import build_origin, create_job
from synth.pipeline.render import render
from synth.recipes import loader
from synth.recipes.inheritance import list_bundled_names
from synth.recipes.yaml_parser import YamlEntry
from synth.validation import check
from trainers.evaluation.runner import check_sample_size
from trainers.training.data import ImageTuple

log = logging.getLogger(__name__)

type Images = Sequence[LabelledImage]
# A recipe or a dataset's path, and its overrides.
type RenderRequest = tuple[loader.RecipeSource, list[YamlEntry]]

DEFAULT_SEEDS, DEFAULT_STEPS = 3, 300
TARGET_SIZE_PX, MAX_SIZE_PX = 320, 4096  # the longer side of a scaled image
MAX_ALTERNATIVES = 50
DIRECTORY_NAME_LENGTH = 12
# Frames of one clip are highly correlated, and a few hundred frames would be only one or two clips.
STILL_IMAGE_OVERRIDES = {"video.clip_frames": 1, "video.labels_only": False}


@dataclass(frozen=True)
class ProbeCandidate:
    name: str
    directory: Path  # the dataset, which may not be rendered yet
    recipe: dict[str, Any]  # resolved, as in a manifest
    categories: tuple[Category, ...]
    render_request: RenderRequest | None = None  # None for an existing dataset

    @property
    def fitted_on(self) -> str:  # digests of the real images that `synth fit` tuned the recipe on
        return str(self.recipe.get("fitted_on", ""))

    def load_frames(self, max_frames: int, workers: int | None) -> Dataset:
        """Render missing frames. Return the first `max_frames` of any split, or an even sample of video."""
        if self.render_request:
            recipe, overrides = self.render_request
            for failure in render(recipe, self.directory, settings=overrides, workers=workers).failures:
                log.warning("%s: %s", self.name, failure)
        dataset = open_dataset(self.directory)
        if not dataset.images:
            raise SynthError(f"{self.name} has no finished frame. See {self.directory / 'report.html'}.")
        images = tuple(sorted(dataset.images, key=lambda image: image.path.name))
        is_video = (self.recipe.get("video") or {}).get("clip_frames", 1) > 1
        images = sample_evenly(images, max_frames) if is_video else images[:max_frames]
        return Dataset(dataset.categories, images)


def resolve_candidates(
    recipe: loader.RecipeSource,
    settings: loader.SettingOverrides,
    sweep: Sequence[str],
    frames: int,
    seed: int | None,
    renders_directory: Path,
) -> list[ProbeCandidate]:
    """Validate and return `recipe`, followed by each alternative of `sweep`. Nothing is rendered."""
    overrides = loader.add_option_overrides(settings, seed=seed)
    base_name = loader.MAPPING_NAME if isinstance(recipe, Mapping) else str(recipe)
    requests: dict[str, RenderRequest] = {base_name: (recipe, overrides)}
    for text in sweep:
        requests |= _parse_alternatives(text, recipe, overrides)
    if len(requests) - 1 > MAX_ALTERNATIVES:
        raise InputError(f"--sweep has {len(requests) - 1} alternatives. The limit is {MAX_ALTERNATIVES}.")
    if overrides and all(_is_dataset(source) for source, _ in requests.values()):
        raise _build_already_rendered_error(recipe)
    return [
        _open_dataset_candidate(name, expand_user_path(str(source)))
        if _is_dataset(source)
        else _plan_recipe_candidate(name, source, source_overrides, frames, renders_directory)
        for name, (source, source_overrides) in requests.items()
    ]


def _parse_alternatives(
    text: str, recipe: loader.RecipeSource, overrides: list[YamlEntry]
) -> dict[str, RenderRequest]:
    """Parse one `--sweep` value: a path, comma-separated recipes and datasets, or `KEY=A,B,C`."""
    if os.path.exists(expand_user_path(text)):  # noqa: PTH110 (pathlib raises on an overlong name)
        return {text: (text, overrides)}
    if "=" not in text:
        if not (names := [name.strip() for name in text.split(",") if name.strip()]):
            raise InputError("--sweep is empty. Pass KEY=A,B,C, or other recipes.")
        return {name: (name, overrides) for name in names}
    if _is_dataset(recipe):
        raise _build_already_rendered_error(recipe)
    return {name: (recipe, [*overrides, override]) for name, override in loader.parse_sweep(text).items()}


def _is_dataset(source: loader.RecipeSource) -> bool:
    """The name of a bundled recipe takes precedence over a directory of that name."""
    if isinstance(source, Mapping) or source in list_bundled_names(loader.RECIPES_DIRECTORY):
        return False
    return os.path.isdir(expand_user_path(source))  # noqa: PTH112


def _build_already_rendered_error(dataset: loader.RecipeSource) -> InputError:
    return InputError(f"{dataset} is already rendered, so its settings cannot change. Pass its recipe.")


def _open_dataset_candidate(name: str, directory: Path) -> ProbeCandidate:
    manifest = read_manifest(directory)
    if manifest.kind == "imported":
        raise InputError(f"{directory} is not rendered. Pass it as --real, and a recipe as RECIPE.")
    recipes = [origin.recipe for origin in manifest.origins] or [manifest.recipe]
    fitted_on = " ".join(recipe.get("fitted_on", "") for recipe in recipes).strip()
    categories = open_dataset(directory, ()).categories  # with any edits to data.yaml
    return ProbeCandidate(name, directory, recipes[0] | {"fitted_on": fitted_on}, categories)


def _plan_recipe_candidate(
    name: str, recipe: loader.RecipeSource, overrides: list[YamlEntry], frames: int, renders_directory: Path
) -> ProbeCandidate:
    """The directory is named after the fingerprint, so identical frames are rendered only once."""
    overrides = loader.add_option_overrides(overrides, frames=frames)
    if (validated := check(recipe, overrides)).recipe.video:
        overrides += loader.parse_overrides(STILL_IMAGE_OVERRIDES)
        validated = check(recipe, overrides)
    origin = build_origin(create_job(validated), validated.name)
    directory = renders_directory / origin.fingerprint[:DIRECTORY_NAME_LENGTH]
    categories = origin.create_manifest().categories
    return ProbeCandidate(name, directory, origin.recipe, categories, (recipe, overrides))


def validate_classes(candidate_name: str, sim_classes: Sequence[str], real_classes: Sequence[str]) -> None:
    """Raise InputError if a real class is not rendered. Warn about inexact and unused rendered classes."""
    matches = class_mapping.match_class_names(sim_classes, real_classes, pair_single_classes=True)
    if missing := [name for name in real_classes if name not in matches.values()]:
        classes_by_source = {candidate_name: sim_classes, "--real": real_classes}
        raise class_mapping.ClassMismatchError(missing[0], sim_classes[0], classes_by_source)
    class_mapping.warn_about_inexact_matches(matches, candidate_name, "--real")
    for name in sim_classes:
        if name not in matches:
            log.warning("Class %r of %s is in no scored image, so it is background.", name, candidate_name)


def rename_classes(images: Images, classes: Sequence[str], declared: Sequence[str] = ()) -> ImageTuple:
    """Rename labels to their matches in `classes`, and drop the labels of other classes.

    `declared` lists all classes of the dataset of `images`. It defaults to those annotated in `images`.
    """
    source_classes = declared or list_annotated_classes(images) or classes
    matches = class_mapping.match_class_names(source_classes, classes, pair_single_classes=True)
    return tuple(class_mapping.rename_annotations(image, matches) for image in images)


@dataclass(frozen=True)
class RealImageSelection:
    splits: tuple[str, ...]  # the splits that `scored` comes from
    scored: ImageTuple  # the evaluation set
    fitted_count: int  # images of any split that `synth fit` used
    few_shot: ImageTuple  # `shots` (the few-shot sample size) images of `training_pool`
    training_pool: ImageTuple  # with `shots`, all images outside `splits` and the test split
    warnings: list[str]


def select_real_images(
    images: ImageTuple, source: Path, split: str | None, fitted_on: str, shots: int | None
) -> RealImageSelection:
    """Never score images that `synth fit` used. `split` defaults to train and val, or val with `shots`."""
    if split not in (*SPLITS, None):
        raise InputError(f"--split {split}: choose from {', '.join(SPLITS)}.")
    splits = (split,) if split else ("val",) if shots else ("train", "val")
    fitted_paths = {image.path for image in images if is_fitted_on(fitted_on, image.path)}
    held_out = [image for image in images if image.path not in fitted_paths]
    scored = tuple(image for image in held_out if image.split in splits)
    if not has_objects(scored):
        raise _build_no_images_error(source, splits, images, held_out)
    pool = tuple(image for image in images if shots and image.split not in (*splits, "test"))
    pool = rename_classes(pool, list_annotated_classes(scored), declared=list_annotated_classes(images))
    shuffled = [pool[index] for index in np.random.default_rng(0).permutation(len(pool))]
    # Images that `synth fit` used had to be labelled too, so they count towards `shots` first.
    few_shot = tuple(sorted(shuffled, key=lambda image: image.path not in fitted_paths)[:shots])
    if shots and not has_objects(few_shot):
        raise InputError(
            f"--shots {shots}: {source} has {len(pool)} training images outside its {splits[0]} split, "
            "and none of those sampled has a box of a scored class. Raise --shots, or label more images."
        )
    warnings = check_sample_size(len(scored))
    if shots and len(fitted_paths) > len(few_shot):
        warnings.append(
            f"`synth fit` used {len(fitted_paths)} real images, so the renders depend on more labelled "
            f"images than the {len(few_shot)} of --shots."
        )
    return RealImageSelection(splits, scored, len(fitted_paths), few_shot, pool, warnings)


def format_splits(splits: tuple[str, ...]) -> str:
    return f"{' and '.join(splits)} split{'s' * (len(splits) > 1)}"


def _build_no_images_error(
    source: Path, splits: tuple[str, ...], images: ImageTuple, held_out: Images
) -> InputError:
    cause = f"{source} has no labelled animal"
    if has_objects([image for image in images if image.split in splits]):
        cause = f"`synth fit` used every image of {source} that has a labelled animal"
    hint = "Label more images and pass their directory as --real"
    for split in SPLITS:
        if has_objects([image for image in held_out if image.split == split]):
            hint += f", or use --split {split}" + " for a final evaluation" * (split == "test")
            break
    return InputError(f"No images to score on: {cause} in its {format_splits(splits)}. {hint}.")
