"""Per-frame quality checks, and the loop that corrects a sample's parameters until it passes them.

Geometry is checked on the labels before rendering, and exposure afterwards, so a still is rendered once.
A check bounds the metric `measure`. A coverage target's `fill` holds settings that make its `when` likely.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from blender_scenes.scene import FloatArray
from synth.animation.clip_sampler import ClipSampler
from synth.camera.sensor import SensorImage, apply_sensor_model
from synth.datasets.annotations import AppliedCorrection
from synth.errors import InputError
from synth.quality.coverage import SampleAssignment, matches_condition
from synth.randomness import RandomStreams
from synth.recipes.implied_settings import MINIMUM_COUNT_CHECK
from synth.recipes.overrides import get_setting, replace_settings
from synth.recipes.rules import CorrectionRule, CoverageTarget, QualityCheck
from synth.recipes.schema import Recipe
from synth.sampling.parameters import INTEGER_SETTINGS, SceneParameters, sample_parameters
from synth.sampling.scene_sampler import (
    AnnotatedScene,
    CameraPlacementError,
    SceneSampler,
    annotate_scene,
    get_light_metrics,
)

RESAMPLE_CORRECTION = "redraw"  # the recorded name of the correction that resamples all parameters
DISPLAY_GAMMA = 2.2
MAX_EXPOSURE_FACTOR = 4.0  # per correction
EXPOSURE_SETTINGS = ("light.intensity", "camera.exposure_ev")
TARGETED_ATTEMPT_FRACTION = 2 / 3  # later attempts ignore the assigned targets
# Used if the recipe has no check on this metric, so that labels are always verified against Cycles.
INDEX_PASS_CHECK = QualityCheck(name="correspondence", measure="index_agreement", at_least=0.995)


class FrameCheckError(Exception):
    """The frame cannot pass a check. The message gives the cause and the remedy."""


class CorrectionLoop:
    """Runs the recipe's checks on one sample, and records the applied corrections in `corrections`."""

    def __init__(self, recipe: Recipe, assignment: SampleAssignment) -> None:
        self._recipe, self._assignment = recipe, assignment
        self._targets = [target for target in recipe.coverage if target.name in assignment.assigned_targets]
        self.corrections: list[AppliedCorrection] = []

    def sample_valid_scene(self, sampler: SceneSampler | ClipSampler) -> AnnotatedScene:
        """Return a scene that passes every check and, if any attempt does, matches the assigned targets.

        If no attempt has room for the minimum of `animals.count`, return the scene with the most animals.
        """
        recipe, parameters, failure = self._recipe, None, ""
        # The first scene with the smallest deficit below the minimum count, of those that passed otherwise.
        fallback, fallback_correction_count, fallback_deficit = None, 0, math.inf
        for attempt in range(recipe.attempts):
            if self._targets and attempt >= math.ceil(TARGETED_ATTEMPT_FRACTION * recipe.attempts):
                if not fallback_deficit:
                    break
                self._targets, parameters = [], None
            streams = self._create_streams(attempt)
            parameters = parameters or sample_parameters(apply_target_fills(recipe, self._targets), streams)
            try:
                scene = annotate_scene(sampler.sample_scene(parameters, self._assignment.split, streams))
            except CameraPlacementError as error:
                parameters, failure = None, str(error)
                continue
            if check := find_failed_check(recipe.checks, scene.metrics):
                failure = _describe_failed_check(check, value := scene.metrics[check.measure])
                parameters = self._apply_correction(scene.parameters, check, value, streams)
                deficit = (check.at_least or 0) - value
                if check.name == MINIMUM_COUNT_CHECK and 0 < deficit < fallback_deficit:
                    fallback, fallback_deficit = scene, deficit
                    fallback_correction_count = len(self.corrections)
            elif correction := _find_missed_target(self._targets, scene.metrics):
                if fallback_deficit:
                    fallback, fallback_correction_count, fallback_deficit = scene, len(self.corrections), 0
                parameters = None
                self.corrections.append(correction)
            else:
                return scene
        if fallback is None:
            raise FrameCheckError(f"after {recipe.attempts} attempts, {failure}")
        del self.corrections[fallback_correction_count:]
        return fallback

    def check_index_agreement(self, agreement: float) -> None:
        """Fail without a retry if Cycles contradicts the labels: that is a bug, which a retry would hide."""
        metric = INDEX_PASS_CHECK.measure
        checks = [check for check in self._recipe.checks if check.measure == metric] or [INDEX_PASS_CHECK]
        if check := find_failed_check(checks, {metric: agreement}):
            raise FrameCheckError(
                f"check {check.name}: the labels agree with Cycles' index pass on only {agreement:.2%} of "
                "the pixels. This is a bug in herdsynth. Please report it with the recipe and seed"
            )

    def correct_exposure(
        self, scene: AnnotatedScene, radiance: FloatArray, index_agreement: float
    ) -> tuple[SensorImage, dict[str, Any], SceneParameters]:
        """Apply the sensor model to `radiance` (height, width, 3), adjusting lighting until the checks pass.

        Return the image, the frame's metrics and the final parameters.
        """
        recipe, parameters = self._recipe, scene.parameters
        checks = [check for check in recipe.checks if check.name != MINIMUM_COUNT_CHECK]  # may be unmet
        for attempt in range(recipe.attempts):
            rng = self._create_streams(0).create_rng("noise")
            image = apply_sensor_model(radiance, parameters.values, rng, scene.sampled_scene.viewpoint.view)
            metrics = scene.metrics | get_image_metrics(parameters, image, index_agreement)
            if not (check := find_failed_check(checks, metrics)):
                return image, metrics, parameters
            failure = _describe_failed_check(check, metrics[check.measure])
            streams = self._create_streams(recipe.attempts + attempt)
            corrected = self._apply_correction(parameters, check, metrics[check.measure], streams)
            parameters = corrected or parameters.resample_settings(EXPOSURE_SETTINGS, streams)
        raise FrameCheckError(f"after {recipe.attempts} attempts, {failure}")

    def _apply_correction(
        self, parameters: SceneParameters, check: QualityCheck, value: float, streams: RandomStreams
    ) -> SceneParameters | None:
        """Apply the check's next effective correction. Return None if the parameters must be resampled."""
        previous_count = sum(correction.check == check.name for correction in self.corrections)
        for rule in check.corrections[min(previous_count, len(check.corrections) - 1) :]:
            ranges = _compute_corrected_ranges(parameters, rule, value, streams)
            ranges = _constrain_ranges(ranges, parameters.recipe, self._targets)
            corrected = parameters.with_ranges(ranges, streams)
            changed_keys = [key for key in corrected.values if corrected[key] != parameters[key]]
            if changes := {key: (parameters[key], corrected[key]) for key in changed_keys}:
                correction = AppliedCorrection(check.name, rule.name, check.measure, value, changes)
                self.corrections.append(correction)
                return corrected
        self.corrections.append(AppliedCorrection(check.name, RESAMPLE_CORRECTION, check.measure, value))
        return None

    def _create_streams(self, attempt: int) -> RandomStreams:
        return RandomStreams(self._recipe.seed, self._assignment.index, attempt)


def find_failed_check(checks: Iterable[QualityCheck], metrics: Mapping[str, Any]) -> QualityCheck | None:
    """Return the first check whose `when` condition holds and whose metric is outside its limits."""
    for check in checks:
        value = metrics.get(check.measure)
        if value is None or not matches_condition(check.when, metrics):
            continue
        is_too_low = check.at_least is not None and value < check.at_least
        if is_too_low or (check.at_most is not None and value > check.at_most):
            return check
    return None


def apply_target_fills(recipe: Recipe, targets: Iterable[CoverageTarget]) -> Recipe:
    """Return `recipe` with the targets' fills, which take priority over the settings in `periods`."""
    fills = {key: value for target in targets for key, value in target.fill.items()}
    periods = {
        period: {key: value for key, value in settings.items() if key not in fills}
        for period, settings in recipe.periods.items()
    }
    return replace_settings(recipe, fills | {"periods": periods} if periods else fills)


def get_image_metrics(
    parameters: SceneParameters, image: SensorImage, index_agreement: float
) -> dict[str, float]:
    return get_light_metrics(parameters) | {
        "brightness": round(image.brightness, 2),
        "clipped_share": round(image.clipped_fraction, 2),  # fraction of pixels clipped to white
        "index_agreement": round(index_agreement, 4),  # fraction where labels match the index pass
    }


def _compute_corrected_ranges(
    parameters: SceneParameters, rule: CorrectionRule, measured_value: float, streams: RandomStreams
) -> dict[str, Any]:
    factors = {key: streams.create_rng(f"factor {key}").uniform(*rule.scale[key]) for key in rule.scale}
    for key, target_brightness in rule.aim.items():  # `aim`: settings to scale toward a brightness
        # Auto-exposure cancels part of any change in lighting.
        exponent = DISPLAY_GAMMA / max(0.25, 1 - parameters["camera.auto_exposure"])
        factor = (target_brightness / max(measured_value, 0.01)) ** exponent
        factors[key] = min(max(factor, 1 / MAX_EXPOSURE_FACTOR), MAX_EXPOSURE_FACTOR)
    scaled_values = {
        key: round(parameters[key] * factor, None if key in INTEGER_SETTINGS else 4)
        for key, factor in factors.items()
        if isinstance(parameters.values.get(key), int | float)
    }
    return scaled_values | rule.set  # `set`: replacement ranges


def _constrain_ranges(
    ranges: dict[str, Any], recipe: Recipe, targets: list[CoverageTarget]
) -> dict[str, Any]:
    """Clamp `ranges` to the fills of the assigned `targets`, and drop values that the schema rejects."""
    filled_recipe, constrained = apply_target_fills(recipe, targets), {}
    for key, raw_value in ranges.items():
        try:
            requested = get_setting(replace_settings(recipe, {key: raw_value}), key)
        except InputError:
            continue
        allowed = get_setting(filled_recipe, key)
        if not any(key in target.fill for target in targets):
            constrained[key] = requested
        elif isinstance(requested, tuple) and isinstance(allowed, tuple):
            constrained[key] = tuple(min(max(bound, allowed[0]), allowed[1]) for bound in requested)
            if requested[0] < requested[1] and constrained[key][0] == constrained[key][1]:
                del constrained[key]  # the two ranges are disjoint
    return constrained


def _find_missed_target(targets: list[CoverageTarget], metrics: dict[str, Any]) -> AppliedCorrection | None:
    for target in targets:  # `of` is the unit that a target counts, and `when` is its condition
        for name, expected in target.when.items():
            if target.of == "frames" and name in metrics and not matches_condition({name: expected}, metrics):
                return AppliedCorrection(target.name, RESAMPLE_CORRECTION, name, metrics[name])
    return None


def _describe_failed_check(check: QualityCheck, value: float) -> str:
    is_too_low = check.at_least is not None and value < check.at_least
    limit = f"at least {check.at_least:g}" if is_too_low else f"at most {check.at_most:g}"
    remedy = (
        "Loosen the check, strengthen its corrections or raise `attempts`"
        if check.corrections
        else "It has no enabled correction (`synth check` lists those that your settings disable), so change "
        "the setting that causes this, or loosen the check"
    )
    return f"check {check.name} still fails: {check.measure} is {value:g} and must be {limit}. {remedy}"
