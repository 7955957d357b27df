"""`synth fit`: writing a recipe that matches the camera of some real frames."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from synth.datasets.annotations import Category, Dataset, choose_training_size_px
from synth.datasets.class_mapping import ClassMappingOption, list_annotated_classes, match_class_names
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.fitting import camera_estimation, photometric, reference_images
from synth.fitting.box_convention import fit_box_convention
from synth.fitting.box_statistics import BoxStatisticsFitter
from synth.fitting.fitted_recipe import FittedRecipe, format_count, validate_recipe_output
from synth.fitting.reference_images import ImageBoxes, ReferenceImage, select_animals
from synth.fitting.trial_scenes import TrialSceneSampler, relax_checks
from synth.importing.reference_set import MAX_UNSPLIT_IMAGES, ReferenceSet, read_reference_set
from synth.output_paths import lock_output_file, validate_no_overlap
from synth.recipes.loader import RecipeSource, SettingOverrides
from synth.recipes.schema import MAX_SIDE_PX
from synth.sampling.behaviours import get_dataset_categories
from synth.validation import check
from synth.workers.pool import WorkerPool

log = logging.getLogger(__name__)

MIN_BOXES = 5
IMAGE_SIZE_TOLERANCE = 0.02


@dataclass(frozen=True)
class FitResult:
    """The recipe that `fit` wrote, and the data that it was fitted to."""

    path: Path
    frames: tuple[Path, ...]  # the real images that were read
    boxes: int
    settings: dict[str, Any]
    size_ratio: float | None  # of the recipe's box sizes to the real ones; None without labels
    backdrop: Path | None  # the photo that animals are composited onto, if the user set one
    uses_backdrop: bool
    missing: tuple[str, ...]  # what could not be estimated, and the remedy


def fit(
    recipe: RecipeSource,
    real: str | Path,
    out: str | Path,
    *,
    settings: SettingOverrides = (),
    classes: ClassMappingOption = None,
    workers: int | None = None,
) -> FitResult:
    """Write a recipe to `out` that extends `recipe` and matches the training frames of `real`.

    The fit never changes a value in `settings`, or in `recipe` if that is a mapping. `classes` renames or
    drops the real classes.
    """
    real, out = expand_user_path(real), expand_user_path(out).absolute()
    fitted = FittedRecipe.from_base(recipe, settings)
    # The user may set one image side, so the size cannot be validated until the other has been fitted.
    overrides = {key: value for key, value in fitted.overrides.items() if not key.startswith("image.")}
    base = check(fitted.base, overrides)
    if base.recipe.video:
        raise InputError(f"{base.name} renders video, which cannot be fitted. Use a recipe without `video`.")
    validate_no_overlap(out, [real, *base.files])
    validate_recipe_output(out)
    references = read_reference_set(real, classes)
    class_names = fit_class_names(fitted, get_dataset_categories(base.recipe, base.mix), references.labelled)
    box_count = _validate_box_count(fitted, references, class_names, real)
    images = _fit_image_size(fitted, references, class_names)
    paths = tuple(image.source.path for image in images)
    signatures = reference_images.add_image_digests(base.recipe.fitted_on, paths)
    fitted.set_estimate("frames", "The real frames, which the probe excludes.", {"fitted_on": signatures})
    description = f"{base.name}, fitted to {format_count(len(images), 'real frame')}"
    fitted.set_estimate("description", "", {"description": description})

    with lock_output_file(out), WorkerPool(workers, max_tasks=4) as pool:
        pool.start_workers()
        size_ratio = _SceneFitter(fitted, images, len(references.labelled.images)).fit_settings(pool)
        photo = fitted.check_recipe().recipe.backdrop.photo
        validate_recipe_output(out)  # the file may have been edited during the fit
        fitted.write_file(out, _format_heading(references, box_count))
    backdrop, notes = photo.path if photo else None, tuple(fitted.notes)
    return FitResult(out, paths, box_count, fitted.settings, size_ratio, backdrop, bool(photo), notes)


def _format_heading(references: ReferenceSet, box_count: int) -> str:
    sources = []
    if count := len(references.labelled.images):
        sources.append(f"{format_count(box_count, 'box')} in {format_count(count, 'labelled frame')}")
    if references.unlabelled:
        sources.append(format_count(len(references.unlabelled), "unlabelled frame"))
    description = " and ".join(sources)
    return f"Written by `synth fit` from {description}. Ranges are wider than measured, for variety."


def fit_class_names(fitted: FittedRecipe, categories: Sequence[Category], real: Dataset) -> set[str]:
    """Rename the recipe's `categories` to the real classes. Return the real classes that are its animals."""
    mapping = fitted.initial_recipe.labels.classes
    mapped_names = {category.name: mapping.get(category.name, category.name) for category in categories}
    names = {original: name for original, name in mapped_names.items() if name}  # empty means dropped
    annotated = set(list_annotated_classes(real.images))
    real_names = [category.name for category in real.categories]
    matches = match_class_names(names.values(), real_names, pair_single_classes=True)
    renamed = {original: matches[name] for original, name in names.items() if name in matches}
    if len(annotated) == 1 and annotated.isdisjoint(renamed.values()):
        renamed = dict.fromkeys(names, next(iter(annotated)))  # one real class covers every rendered class
    animal_classes = annotated.intersection(renamed.values())
    unmatched = ", ".join(sorted(annotated - animal_classes))
    recipe_classes = ", ".join(dict.fromkeys(names.values()))
    if annotated and not animal_classes:
        fitted.notes.append(
            f"None of the classes {unmatched} matches the recipe's ({recipe_classes}), so all were measured "
            "as its animals, and its class names were kept. Match them with --classes OLD=NEW, or drop one "
            "with --classes OLD=."
        )
        return annotated
    if unmatched:
        fitted.notes.append(
            f"The recipe renders no {unmatched}, so those boxes were not measured. If they are its animals "
            f"({recipe_classes}), match them with --classes OLD=NEW."
        )
    if any(names[original] != name for original, name in renamed.items()):
        fitted.set_estimate("classes", "The real class names.", {"labels.classes": mapping | renamed})
    return animal_classes


def _validate_box_count(
    fitted: FittedRecipe, references: ReferenceSet, class_names: set[str], real: Path
) -> int:
    """Return the number of animal boxes, and note what the labels are insufficient for."""
    images = references.labelled.images
    box_count = sum(len(select_animals(image, class_names)) for image in images)
    if not images:
        fitted.notes.append(
            "No frame is labelled, so only image size, exposure, sharpness and noise were fitted. "
            "Counts, sizes and perspective need boxes around the animals in a few frames."
        )
    elif box_count < MIN_BOXES:
        raise InputError(
            f"{real} has too few labels: {format_count(box_count, 'box')} in "
            f"{format_count(len(images), 'training frame')}. Sizes and counts need {MIN_BOXES} boxes, and "
            f"the camera's tilt needs {camera_estimation.MIN_BOXES}. Label more frames, or pass a directory "
            "without labels to fit only exposure, sharpness and noise."
        )
    if references.held_out_count and len(images) < MAX_UNSPLIT_IMAGES:
        fitted.notes.append(
            f"The fit held out {format_count(references.held_out_count, 'labelled frame')} for evaluation. "
            f"A directory named train with up to {MAX_UNSPLIT_IMAGES} frames is read whole."
        )
    return box_count


def _fit_image_size(
    fitted: FittedRecipe, references: ReferenceSet, class_names: set[str]
) -> list[ReferenceImage]:
    """Choose the render resolution. Return the labelled and then the unlabelled images, resized to it."""
    images = [*references.labelled.images, *references.unlabelled]
    animals_only = [replace(image, annotations=select_animals(image, class_names)) for image in images]
    training_side_px = np.clip(choose_training_size_px(animals_only), 64, MAX_SIDE_PX)
    aspect_ratio = median_high(image.width / image.height for image in images)
    width = fitted.overrides.get("image.width") or fitted.overrides.get("image.height", 0) * aspect_ratio
    width = width or training_side_px * min(aspect_ratio, 1)
    width, height = np.clip(np.rint([width, width / aspect_ratio]), 16, MAX_SIDE_PX).astype(int).tolist()
    comment = "The aspect ratio of the real frames, at the size that training scales them to."
    fitted.set_estimate("image", comment, {"image.width": width, "image.height": height})
    camera_estimation.remove_invalid_distortion(fitted)
    size = fitted.load_recipe().image
    side_px = max(size.width, size.height)
    return [reference_images.load_reference_image(image, side_px, class_names) for image in images]


class _SceneFitter:
    """Fits to `images`, the first `labelled_count` with labels. A period is day, night or infrared."""

    def __init__(self, fitted: FittedRecipe, images: list[ReferenceImage], labelled_count: int) -> None:
        self._fitted, self._sampler = fitted, TrialSceneSampler(fitted.check_recipe())
        self._labelled, self._groups = images[:labelled_count], photometric.group_by_period(images)

    def fit_settings(self, pool: WorkerPool) -> float | None:
        """Fit geometry and appearance. Return the ratio of rendered to real box sizes, if labelled."""
        box_fitter, size_ratio = None, None
        if boxes := [image.animals for image in self._labelled]:
            log.info("Matching sizes and counts in %s.", format_count(len(boxes), "frame"))
            box_fitter = BoxStatisticsFitter(self._fitted, boxes, self._sampler, self._fit_perspective(boxes))
            box_fitter.update_size(box_fitter.sample_scenes())
        log.info("Rendering a few scenes to match the lighting.")
        renders = photometric.render_periods(self._fitted, list(self._groups), self._sampler, pool)
        trials = [render.trial for period_renders in renders.values() for render in period_renders]
        if box_fitter:
            real = [(image.pixels, image.animals) for image in self._labelled]
            fit_box_convention(self._fitted, real, next(iter(renders.values())))
            for _ in range(2):
                box_fitter.update_all(box_fitter.sample_scenes())
            trials = box_fitter.sample_scenes()
            size_ratio = box_fitter.validate_size_ratio(trials)
        photometric.fit_photometric_settings(self._fitted, self._groups, renders)
        pixels = [image.pixels for group in self._groups.values() for image in group]
        relax_checks(self._fitted, trials, photometric.compute_image_limits(pixels))
        return size_ratio

    def _fit_perspective(self, all_boxes: list[ImageBoxes]) -> float | None:
        """Return the fitted camera height in metres, or None. `animal_span` sets apparent size instead."""
        recipe, is_span_fixed = self._fitted.load_recipe(), self._fitted.overrides.get("camera.animal_span")
        if recipe.backdrop.photo or is_span_fixed or not self._sampler.are_animals_on_ground:
            return None
        fixed_camera_flags = map(reference_images.is_camera_fixed, self._groups.values())
        if recipe.camera.animal_span and not any(fixed_camera_flags):
            return None  # handheld photos each have their own camera pose
        size = recipe.image.width, recipe.image.height
        boxes = [image for image in all_boxes if np.allclose(image.size, size, IMAGE_SIZE_TOLERANCE)]
        if len(boxes) < len(all_boxes):
            self._fitted.notes.append(
                f"The frames have different aspect ratios, so the perspective comes from the {len(boxes)} "
                "that match the recipe's. For a closer match, fit each camera's frames separately."
            )
        return camera_estimation.fit_camera_mount(self._fitted, boxes, self._sampler)
