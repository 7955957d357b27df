"""Fitting exposure, sharpness and noise, for each period (day, night or infrared).

A few scenes are rendered once in linear light. The sensor model is then applied to them repeatedly, and its
settings are adjusted until their image metrics match those of the real images.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from blender_scenes.scene import FloatArray, ImageArray
from synth.camera import sensor
from synth.camera.projection import Lens
from synth.fitting import trial_scenes
from synth.fitting.fitted_recipe import FittedRecipe, format_count, get_midpoint, round_significant
from synth.fitting.reference_images import ReferenceImage
from synth.fitting.trial_scenes import TrialScene, TrialSceneSampler
from synth.pipeline.job import create_job
from synth.pipeline.sample_renderer import render_unchecked_scene
from synth.pipeline.scheduling import get_sample_timeout_s
from synth.recipes.field_types import Range
from synth.recipes.overrides import get_setting, replace_settings
from synth.recipes.schema import Period, Recipe
from synth.workers.pool import WorkerPool

type ImagesByPeriod = dict[Period, list[ReferenceImage]]
type RendersByPeriod = dict[Period, list[LinearRender]]

NOISE_BLOCK_PX = 8
BLACK_LEVEL = 2  # in 8-bit levels; darker values are mostly noise
MAX_INFRARED_CHROMA = 2.5  # in 8-bit levels
MAX_NIGHT_BRIGHTNESS = 0.2
_NOISE_KERNEL = np.outer((1, -2, 1), (1, -2, 1)).astype(np.float32) / 6
BRIGHTNESS_MARGINS = (0.6, 1.3)  # factors on the darkest and the brightest real image

ITERATION_COUNT, STEP_SIZE = 7, 0.75
RENDER_PIXEL_BUDGET, MIN_RENDERS, MAX_RENDERS = 2e6, 6, 16
MIN_PERIOD_FRACTION = 0.08  # of the images; a rarer period is ignored
TARGET_FRACTION_LIMITS = (0.1, 0.7)  # of a dataset, for each period other than day
PERIOD_CONDITIONS = {"night": {"night": 1, "infrared": 0}, "infrared": {"infrared": 1}}
DEFERRED_LENS_EFFECTS = {"camera.blur_px": 0, "camera.vignette": 0}  # off in the render, and applied here


@dataclass(frozen=True)
class PhotometricControl:
    """How a setting controls an image metric. The metric is about linear in `to_linear(setting)`."""

    metric: str
    slope: float  # of the metric with respect to the linearised setting
    limits: tuple[float, float]  # of the setting, so that it does not absorb all differences in scene content
    half_range_limits: tuple[float, float]  # of the fitted range's half-width, linearised
    to_linear: Callable[[float], float] = float
    from_linear: Callable[[float], float] = float

    def clip_linear(self, value: float) -> float:
        low, high = sorted(map(self.to_linear, self.limits))
        return float(np.clip(value, low, high))


CONTROLS = {
    "camera.exposure_ev": PhotometricControl("brightness", 0.4, (-7, 4), (0.35, 1)),
    "camera.blur_px": PhotometricControl("blur", 0.4, (0.2, 3), (0.15, 0.3)),
    "camera.noise": PhotometricControl("noise", 0.8, (0.001, 0.04), (0.5, 0.7), math.log, math.exp),
}


class LinearRender:
    """A rendered trial scene in linear light, before the sensor model."""

    def __init__(self, trial: TrialScene, linear_rgb: FloatArray) -> None:
        self.trial, self._linear_rgb = trial, linear_rgb

    def apply_camera(self, settings: Mapping[str, float]) -> ImageArray:
        """Return the (height, width, 3) RGB image that the camera records with these overridden settings."""
        parameters, rgb = self.trial.parameters, self._linear_rgb.copy()
        values = {**parameters.values, **settings}
        if not parameters.recipe.backdrop.photo:  # a background photo already has the lens effects
            lens, disabled = Lens(rgb.shape[1], rgb.shape[0], 1), {"camera.defocus_px": 0, "camera.veil": 0}
            rgb = sensor.apply_lens_effects(rgb, rgb, 1, lens, values | disabled)  # `veil`: veiling glare
        jpeg = sensor.apply_sensor_model(rgb, values, self.trial.streams.create_rng("noise")).jpeg
        return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)


def group_by_period(images: Sequence[ReferenceImage]) -> ImagesByPeriod:
    """Group the images with day first and then by size. Drop rare periods."""
    groups = defaultdict(list)
    for image in images:
        groups[classify_period(image.pixels)].append(image)
    periods = sorted(groups, key=lambda period: (period != "day", -len(groups[period])))
    min_count = MIN_PERIOD_FRACTION * len(images)
    return {period: groups[period] for period in periods if len(groups[period]) >= min_count}


def render_periods(
    fitted: FittedRecipe, periods: Sequence[Period], sampler: TrialSceneSampler, pool: WorkerPool
) -> RendersByPeriod:
    """Render trial scenes in each period. The first gets twice as many, for the box convention."""
    job, renders = create_job(fitted.check_recipe()), {}
    pixel_count = job.recipe.image.width * job.recipe.image.height
    count = int(np.clip(RENDER_PIXEL_BUDGET / pixel_count, MIN_RENDERS, MAX_RENDERS))
    deferred = {} if job.recipe.backdrop.photo else DEFERRED_LENS_EFFECTS
    for period in periods:
        recipe = replace_settings(job.recipe, _get_period_target(fitted.initial_recipe, period)[1])
        trials = sampler.sample_scenes(recipe, count if period == periods[0] else count // 2)
        trials = trial_scenes.filter_passing_scenes(recipe, trials)
        arguments = [(job, trial.parameters.with_values(deferred), trial.streams) for trial in trials]
        images = pool.map(render_unchecked_scene, arguments, get_sample_timeout_s(job))
        renders[period] = [LinearRender(trial, image) for trial, image in zip(trials, images, strict=True)]
    return renders


def _get_period_target(recipe: Recipe, period: Period) -> tuple[str, dict[str, Any]]:
    """Return the name and `fill` (setting overrides) of the coverage target for `period`, or defaults."""
    target = next((target for target in recipe.coverage if target.fill.get("light.period") == period), None)
    return target.name if target else period, {"light.period": period, **(target.fill if target else {})}


def fit_photometric_settings(fitted: FittedRecipe, groups: ImagesByPeriod, renders: RendersByPeriod) -> None:
    """Fit the recipe's ranges to the day images, and a coverage target (a quota) to each other period."""
    recipe, total_count = fitted.load_recipe(), sum(map(len, groups.values()))
    targets: list[dict[str, Any]] = []
    excluded = DEFERRED_LENS_EFFECTS if recipe.backdrop.photo else ()
    keys = [key for key in CONTROLS if key not in excluded and fitted.is_free(key)]
    for period, images in groups.items():
        ranges = _match_metrics(images, renders[period], keys)
        if period == "day":
            brightnesses = [measure_brightness(image.pixels) for image in images]
            comment = (
                f"Exposure, sharpness and noise of {format_count(len(images), 'frame')} with a "
                f"brightness of {min(brightnesses):.2f} to {max(brightnesses):.2f}, matched on "
                f"{len(renders[period])} renders."
            )
            fitted.set_estimate("photometric", comment, ranges)
        elif fitted.is_free("light.period"):
            name, fill = _get_period_target(fitted.initial_recipe, period)
            fill = {key: value for key, value in (fill | ranges).items() if fitted.is_free(key)}
            fraction = round(float(np.clip(len(images) / total_count, *TARGET_FRACTION_LIMITS)), 2)
            condition = PERIOD_CONDITIONS[period]
            targets.append({"name": name, "when": condition, "at_least": fraction, "fill": fill})
    weights = recipe.light.period
    remaining = {period: weights[period] for period in weights if period == "day" or period not in groups}
    if any(remaining.values()) and remaining != weights:
        comment = "The measured periods come from their coverage targets."
        fitted.set_estimate("period", comment, {"light.period": remaining})
    trial_scenes.update_coverage_targets(fitted, targets)


def _match_metrics(
    images: Sequence[ReferenceImage], renders: Sequence[LinearRender], keys: list[str]
) -> dict[str, Any]:
    """Return a range for each of `keys`, centred where the metrics of `renders` match those of `images`."""
    real_metrics = [compute_image_metrics(image.pixels) for image in images]
    controls = {key: CONTROLS[key] for key in keys}
    priors = {key: _get_linear_prior(renders[0].trial.parameters.recipe, key) for key in keys}
    values = dict(priors)
    for _ in range(ITERATION_COUNT):
        settings = {key: controls[key].from_linear(value) for key, value in values.items()}
        metrics = [compute_image_metrics(render.apply_camera(settings)) for render in renders]
        for key, control in controls.items():
            real, rendered = (_summarise_metric(sample, control.metric) for sample in (real_metrics, metrics))
            # If the metric varies a lot between images, a small error is noise: shrink towards the prior.
            prior_sd = control.slope * np.ptp(list(map(control.to_linear, control.limits))) / 3
            prior_weight = (real.standard_error**2 + rendered.standard_error**2) / prior_sd**2
            error = (real.mean - rendered.mean) / control.slope
            step = (error + prior_weight * (priors[key] - values[key])) / (1 + prior_weight)
            values[key] = control.clip_linear(values[key] + STEP_SIZE * step)
    ranges: dict[str, Any] = {}
    for key, control in controls.items():
        real, rendered = (_summarise_metric(sample, control.metric) for sample in (real_metrics, metrics))
        # A uniform range of half-width h adds the variance h**2 / 3.
        missing_variance = max(0, real.sd**2 - rendered.sd**2)
        half_range = np.clip(math.sqrt(3 * missing_variance) / control.slope, *control.half_range_limits)
        linear_ends = (control.clip_linear(values[key] + sign * half_range) for sign in (-1, 1))
        ends = sorted(map(control.from_linear, linear_ends))
        ends = round_significant(*(round(end, 4 if key == "camera.noise" else 2) for end in ends), digits=2)
        ranges[key] = ends
    return ranges


def _get_linear_prior(recipe: Recipe, key: str) -> float:
    control, setting = CONTROLS[key], get_setting(recipe, key)
    value = get_midpoint(setting) if isinstance(setting, tuple) else setting
    return control.to_linear(float(np.clip(value, *control.limits)))


class _MetricSummary(NamedTuple):
    mean: float
    sd: float
    standard_error: float


def _summarise_metric(all_metrics: Sequence[Mapping[str, float]], name: str) -> _MetricSummary:
    values = np.array([metrics[name] for metrics in all_metrics])
    return _MetricSummary(values.mean(), values.std(), values.std() / math.sqrt(len(values)))


def compute_image_limits(images: Sequence[ImageArray]) -> dict[str, Range]:
    """Return the ranges that checks must accept. `clipped_share` is the fraction of saturated pixels."""
    brightnesses = list(map(measure_brightness, images))
    darkest, brightest = np.multiply((min(brightnesses), max(brightnesses)), BRIGHTNESS_MARGINS)
    clipped = max(np.mean(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) >= sensor.CLIPPED_LEVEL) for rgb in images)
    return {"brightness": (darkest, min(brightest, 0.98)), "clipped_share": (0, min(1, 2 * clipped))}


def measure_brightness(rgb: ImageArray) -> float:
    return cv2.mean(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0] / 255


def classify_period(rgb: ImageArray) -> Period:
    if np.ptp(rgb[::4, ::4], axis=-1).mean() < MAX_INFRARED_CHROMA:
        return "infrared"
    return "night" if measure_brightness(rgb) < MAX_NIGHT_BRIGHTNESS else "day"


def compute_image_metrics(rgb: ImageArray) -> dict[str, float]:
    """Measure a (height, width, 3) image. All metrics are in natural logs."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurred = cv2.GaussianBlur(grey, (0, 0), 1.5)
    return {
        "brightness": math.log(grey.mean() + BLACK_LEVEL),
        "noise": math.log(_measure_noise(grey) + 0.1),
        # Extra blur weakens the edges of an already blurred image less.
        "blur": math.log(_measure_edge_strength(blurred) / _measure_edge_strength(grey)),
    }


def _measure_noise(grey: np.ndarray) -> float:
    """Return the mean high-pass response in the flattest blocks."""
    response = cv2.blur(np.abs(cv2.filter2D(grey, -1, _NOISE_KERNEL)), (NOISE_BLOCK_PX, NOISE_BLOCK_PX))
    return float(np.percentile(response[::NOISE_BLOCK_PX, ::NOISE_BLOCK_PX], 10))


def _measure_edge_strength(grey: np.ndarray) -> float:
    gradients = cv2.magnitude(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))
    return float(np.percentile(gradients[::2, ::2], 98)) + 1
