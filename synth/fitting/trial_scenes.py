"""Trial scenes, which are annotated but not rendered, and adapting inherited checks and targets to a fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from synth.bodies.species import Body, get_posture_weights
from synth.datasets.annotations import Annotation
from synth.datasets.label_rules import LabelRules
from synth.fitting.fitted_recipe import FittedRecipe, round_significant
from synth.fitting.reference_images import ImageBoxes
from synth.quality.checks import find_failed_check
from synth.randomness import RandomStreams
from synth.recipes.field_types import Range
from synth.recipes.loader import INHERITED
from synth.recipes.overrides import BACKDROP_FIXED_SETTINGS
from synth.recipes.rules import QualityCheck
from synth.recipes.schema import Recipe
from synth.sampling.parameters import SceneParameters, sample_parameters
from synth.sampling.scene_sampler import CameraPlacementError, SceneSampler, annotate_scene
from synth.validation import CheckedRecipe

TYPICAL_BODY_COUNT, TYPICAL_FLOCK_SIZE = 100, 3
GEOMETRY_METRICS = (  # `placed`: animals in the scene; `hidden_share`: fraction too occluded to label
    *("count", "placed", "occlusion", "hidden_share", "box_iou"),
    *("pitch", "tilt_deg", "height_m", "focal_mm"),
)
LIGHTING_METRICS = {"night", "infrared", "intensity", "kelvin"}
MAX_REJECTED_FRACTION = 0.4  # a check that rejects more of the scenes conflicts with the real camera
MIN_ATTEMPTS = 30  # fitted settings disable corrections, so a failed scene can only be sampled again


@dataclass(frozen=True)
class LatinHypercubeSampler(RandomStreams):
    """Stratified streams: over `sample_count` samples, each setting falls once in each part of its range."""

    sample_count: int = 1

    @override
    def sample_fraction(self, stream_name: str) -> float:
        strata = RandomStreams(self.seed, -1).create_rng(stream_name).permutation(self.sample_count)
        return (int(strata[self.sample_index]) + 0.5) / self.sample_count


@dataclass(frozen=True, eq=False)
class TrialScene:
    parameters: SceneParameters
    streams: RandomStreams
    annotations: tuple[Annotation, ...]
    metrics: dict[str, Any]
    log_size_bias: float  # the log size of this scene's bodies, relative to the recipe's typical bodies

    def get_boxes(self, rules: LabelRules) -> ImageBoxes:
        size = self.parameters.recipe.image.width, self.parameters.recipe.image.height
        boxes = [annotation.bbox for annotation in rules.apply_to_annotations(self.annotations, size)]
        return ImageBoxes(size, np.reshape(boxes, (-1, 4)))


class TrialSceneSampler:
    """Samples scenes with the renderer's own scene sampler, to compare their boxes with the real ones."""

    def __init__(self, checked: CheckedRecipe) -> None:
        self._recipe, self._scene_sampler = checked.recipe, SceneSampler(checked.mix, checked.place)
        self.ceiling_m = checked.place.ceiling_m  # `place` is the environment, and `mix` the recipe's species
        self.are_animals_on_ground = all(  # a station is a position on a prop, which `hangs` if suspended
            posture.medium == "ground" and not (posture.station and posture.station.hangs)
            for species in checked.mix.species
            for name, weight in get_posture_weights(species, checked.recipe.animals.postures).items()
            if weight and (posture := species.postures[name])
        )

    @cached_property
    def typical_bodies(self) -> list[Body]:
        """Independent samples of the recipe's bodies (posed meshes), each from a different flock."""
        parameters = sample_parameters(self._recipe, RandomStreams(0, 0))
        parameters = parameters.with_values({"animals.count": TYPICAL_FLOCK_SIZE})
        sample_bodies = self._scene_sampler.population_sampler.sample_bodies
        rngs = (RandomStreams(0, index).create_rng("typical") for index in range(TYPICAL_BODY_COUNT))
        return [sample_bodies(parameters, "train", lambda _: True, rng)[-1] for rng in rngs]

    def sample_scenes(self, recipe: Recipe, count: int) -> list[TrialScene]:
        """Sample `count` scenes, and omit those in which the camera cannot be placed."""
        trials = []
        for index in range(count):
            streams = LatinHypercubeSampler(0, index, sample_count=count)
            parameters = sample_parameters(recipe, streams).with_values({"camera.overlay.privacy_masks": 0})
            try:
                scene = annotate_scene(self._scene_sampler.sample_scene(parameters, "train", streams))
            except CameraPlacementError:
                continue
            bodies, bias = scene.sampled_scene.flock.bodies, 0.0
            if bodies and not recipe.camera.animal_span:  # `animal_span` fixes the apparent size
                bias = compute_mean_log_size(bodies) - compute_mean_log_size(self.typical_bodies)
            trials.append(TrialScene(parameters, streams, scene.labels.annotations, scene.metrics, bias))
        return trials


def compute_mean_log_size(bodies: Sequence[Body]) -> float:
    """Return the mean log of the sides of the bodies' bounding boxes, in metres."""
    return float(np.mean([np.log(np.ptp(body.mesh.bounding_box_corners, axis=0)).mean() for body in bodies]))


def filter_passing_scenes(recipe: Recipe, trials: Sequence[TrialScene]) -> list[TrialScene]:
    """Return the scenes that pass the relaxed geometry checks, or all. `measure` names a check's metric."""
    checks = [_relax_check(check, trials) for check in recipe.checks if check.measure in GEOMETRY_METRICS]
    return [trial for trial in trials if not find_failed_check(checks, trial.metrics)] or list(trials)


def relax_checks(fitted: FittedRecipe, trials: Sequence[TrialScene], image_limits: dict[str, Range]) -> None:
    """Widen the inherited checks that would reject the trial scenes, or a metric within `image_limits`."""
    recipe, changed_checks = fitted.load_recipe(), []
    for check in recipe.checks:
        relaxed = _relax_check(check, trials) if check.measure in GEOMETRY_METRICS else check
        if check.measure in image_limits:
            relaxed = _widen_limits(check, *image_limits[check.measure])
        if relaxed != check:
            changed_checks.append(relaxed.model_dump(exclude_defaults=True))
    if changed_checks:
        comment = "Relaxed, because these checks would reject frames like the real ones."
        fitted.set_estimate("checks", comment, {"checks": [INHERITED, *changed_checks]})
    if len(filter_passing_scenes(recipe, trials)) < len(trials) and recipe.attempts < MIN_ATTEMPTS:
        comment = "A scene that fails a check is resampled, because corrections may not change fitted values."
        fitted.set_estimate("attempts", comment, {"attempts": MIN_ATTEMPTS})


def _relax_check(check: QualityCheck, trials: Sequence[TrialScene]) -> QualityCheck:
    rejected_count = sum(bool(find_failed_check([check], trial.metrics)) for trial in trials)
    if rejected_count <= MAX_REJECTED_FRACTION * len(trials):
        return check
    return _widen_limits(check, *np.percentile([trial.metrics[check.measure] for trial in trials], (15, 85)))


def _widen_limits(check: QualityCheck, low: float, high: float) -> QualityCheck:
    limits = {}
    if check.at_least is not None and low < check.at_least:
        limits["at_least"] = round_significant(math.floor(100 * low) / 100)[0]
    if check.at_most is not None and high > check.at_most:
        limits["at_most"] = round_significant(math.ceil(100 * high) / 100)[0]
    return check.model_copy(update=limits)


def update_coverage_targets(fitted: FittedRecipe, measured_targets: Sequence[dict[str, Any]]) -> None:
    """Add the targets of the measured lighting periods, and adapt the inherited targets.

    Fitted settings disable every inherited target that would change them, so lighting targets are written
    out again. A target without `fill` (setting overrides for its frames) cannot adapt, and becomes optional.
    """
    recipe, initial = fitted.load_recipe(), fitted.initial_recipe
    measured_names = {target["name"] for target in measured_targets}
    # Checking drops the inherited targets that a replaced species cannot meet.
    checked_names = {target.name for target in fitted.check_recipe().recipe.coverage}
    dropped_names = {target.name for target in recipe.coverage} - checked_names
    targets = list(measured_targets)
    for target in initial.coverage:
        if target.name in measured_names | dropped_names:
            continue
        entry = target.model_dump(exclude_defaults=True)
        if target.fill and target.when.keys() <= LIGHTING_METRICS and target not in recipe.coverage:
            # The fit turns white balance off, but this target's colour temperature assumes the original.
            balance = {"camera.white_balance": initial.camera.white_balance}
            targets.append(entry | {"fill": (balance if "light.kelvin" in target.fill else {}) | target.fill})
        elif not target.fill and target.required:
            targets.append(entry | {"required": False})
    for entry in targets if recipe.backdrop.photo else ():
        fill = entry.get("fill", {})
        entry["fill"] = {key: value for key, value in fill.items() if key not in BACKDROP_FIXED_SETTINGS}
    sentences = [f"{target['name']} is measured." for target in measured_targets]
    if len(targets) > len(measured_targets):
        sentences.append("Inherited targets are repeated so that they apply with the fitted settings.")
    if targets:
        fitted.set_estimate("coverage", " ".join(sentences), {"coverage": [INHERITED, *targets]})
