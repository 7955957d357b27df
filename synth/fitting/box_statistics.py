"""Fitting animal count, apparent size and huddling to the real boxes."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from blender_scenes.scene import FloatArray
from synth.errors import InputError
from synth.fitting.fitted_recipe import FittedRecipe, format_count, get_midpoint, round_significant
from synth.fitting.reference_images import ImageBoxes
from synth.fitting.trial_scenes import TrialScene, TrialSceneSampler, filter_passing_scenes
from synth.recipes.schema import MAX_ANIMALS

TRIAL_ANIMAL_COUNT, MIN_TRIAL_SCENES, MAX_TRIAL_SCENES = 1800, 14, 48
MIN_PLACED_FRACTION = 0.75  # of the trial scenes, in which the camera must fit
COUNT_MARGINS = (0.8, 1.25)  # factors on the lowest and the highest real count
MIN_SPREAD, MAX_SPREAD = 0.12, 0.85  # the half-width of the distance range, relative to its midpoint
MAX_CEILING_FRACTION = 0.85  # the highest camera position, as a fraction of the ceiling height
MAX_SIZE_RATIO = 1.5  # between trial and real box sizes, for a converged fit
MIN_HUDDLING_BOXES, HUDDLING_MARGIN, MAX_HUDDLING_STEP, MAX_HUDDLING = 40, 0.2, 0.3, 0.9
GAP_PERCENTILE, HUDDLING_GAIN = 25, 3  # huddling determines the narrow gaps between neighbours


class BoxStatisticsFitter:
    """Holds the values being iterated, and writes them to `fitted` after every update.

    The camera distance is a mount height in metres, starting from `height_m`. If that is None and the
    recipe sets `camera.animal_span`, it is the inverse of that span: the fraction of the image width
    that one animal covers. A trial scene is sampled and annotated, but not rendered.
    """

    def __init__(
        self, fitted: FittedRecipe, real: list[ImageBoxes], sampler: TrialSceneSampler, height_m: float | None
    ) -> None:
        self._fitted, self._real, self._sampler = fitted, real, sampler
        recipe = fitted.load_recipe()
        span = recipe.camera.animal_span if height_m is None else None
        self._uses_span = span is not None
        if span:
            self._distance, self._spread = 1 / get_midpoint(span), (span[1] - span[0]) / sum(span)
        else:
            self._distance, self._spread = height_m or get_midpoint(recipe.camera.mount.height_m), MIN_SPREAD
        self._initial_distance, self._max_height_m = self._distance, MAX_CEILING_FRACTION * sampler.ceiling_m
        self._labelled_fraction = 1.0  # of the animals that `animals.count` requests
        self._huddling = get_midpoint(recipe.animals.huddling)
        # Labellers skip the most crowded animals, so wide gaps are weak evidence against huddling.
        self._min_huddling = self._huddling / 2
        self._counts = np.array([len(image.boxes) for image in real])
        self._write_estimates()

    def sample_scenes(self) -> list[TrialScene]:
        """Sample scenes with the current estimates. Move the camera closer until it fits the environment."""
        count = int(np.clip(TRIAL_ANIMAL_COUNT / self._counts.mean(), MIN_TRIAL_SCENES, MAX_TRIAL_SCENES))
        for _ in range(5):
            recipe = self._fitted.load_recipe()
            trials = self._sampler.sample_scenes(recipe, count)
            if len(trials) >= MIN_PLACED_FRACTION * count:
                return trials
            self._max_height_m = 0.7 * recipe.camera.mount.height_m[1]
            self._distance *= 0.7 if self._uses_span else 1
            self._write_estimates()
        raise InputError(
            "The recipe's place is too small for the camera distance that these frames need. Start from a "
            "recipe with a larger place, or choose one with --set place=NAME."
        )

    def update_size(self, trials: Sequence[TrialScene]) -> None:
        """Correct the camera distance and its spread by the error in the box sizes of `trials`."""
        mean_error, variance_error = self._compute_size_errors(trials)
        self._distance *= math.exp(np.clip(mean_error, -1.5, 1.5))
        # A uniform spread s gives log sizes a variance of about s**2 / 3, and lowers their mean by s**2 / 6.
        spread = math.sqrt(max(0, self._spread**2 - 3 * variance_error))
        spread = float(np.clip(spread, MIN_SPREAD, MAX_SPREAD))
        self._distance *= math.exp((spread**2 - self._spread**2) / 6 * (-1 if self._uses_span else 1))
        self._spread = spread
        self._write_estimates()

    def update_all(self, trials: Sequence[TrialScene]) -> None:
        """Also correct count and huddling. Their errors are meaningful only once the sizes are close."""
        passing, images = self._label_scenes(trials)
        requested_count = sum(trial.parameters["animals.count"] for trial in passing)
        labelled_count = sum(len(image.boxes) for image in images)
        self._labelled_fraction = float(np.clip(labelled_count / max(requested_count, 1), 0.6, 1))
        gaps, real_gaps = _compute_log_gaps(images), _compute_log_gaps(self._real)
        if min(len(gaps), len(real_gaps)) >= MIN_HUDDLING_BOXES:
            error = np.percentile(gaps, GAP_PERCENTILE) - np.percentile(real_gaps, GAP_PERCENTILE)
            step = np.clip(HUDDLING_GAIN * error, -MAX_HUDDLING_STEP, MAX_HUDDLING_STEP)
            self._huddling = float(np.clip(self._huddling + step, self._min_huddling, MAX_HUDDLING))
        self.update_size(trials)

    def validate_size_ratio(self, trials: Sequence[TrialScene]) -> float:
        """Return the ratio of trial to real box sizes. Raise InputError if the fit has not converged."""
        ratio = math.exp(self._compute_size_errors(trials)[0])
        if not 1 / MAX_SIZE_RATIO < ratio < MAX_SIZE_RATIO:
            raise InputError(
                f"The boxes contradict the recipe: at best its animals appear {ratio:.2g} times the real "
                "size. Check that each box contains one whole animal, that --set does not constrain the "
                "camera, and that the recipe's species and place resemble yours."
            )
        return ratio

    def _label_scenes(self, trials: Sequence[TrialScene]) -> tuple[list[TrialScene], list[ImageBoxes]]:
        recipe = self._fitted.load_recipe()
        passing = filter_passing_scenes(recipe, trials)
        images = [trial.get_boxes(recipe.labels) for trial in passing]
        if not any(len(image.boxes) for image in images):
            raise InputError(
                "The boxes contradict the recipe: at their size and count, none of its animals gets a label. "
                "Check that the boxes are in pixels of these images, and that each contains one whole animal."
            )
        return passing, images

    def _compute_size_errors(self, trials: Sequence[TrialScene]) -> FloatArray:
        """Return the trial scenes' size statistics minus the real ones."""
        passing, images = self._label_scenes(trials)
        biases = [trial.log_size_bias for trial in passing]
        return self._compute_size_statistics(images, biases) - self._compute_size_statistics(self._real, 0)

    def _compute_size_statistics(self, images: list[ImageBoxes], biases: list[float] | float) -> FloatArray:
        """Return the mean log box size, and the variance of the per-image means."""
        counts = np.array([len(image.boxes) for image in images])
        means = np.array([image.log_sizes.sum() for image in images]) / counts.clip(1)
        weights = counts > 0 if self._uses_span else counts  # a span is sampled once per image
        return np.array([np.average(means - biases, weights=weights), means[counts > 0].var()])

    def _write_estimates(self) -> None:
        self._write_count()
        self._write_size()
        if len(gaps := _compute_log_gaps(self._real)) >= MIN_HUDDLING_BOXES:
            margin = min(self._huddling, HUDDLING_MARGIN)  # a fraction of 0 stays 0
            bounds = np.clip([self._huddling - margin, self._huddling + margin], 0, 1).round(2).tolist()
            comment = f"An animal's nearest neighbour is typically {np.exp(gaps.mean()):.1f} box sizes away."
            self._fitted.set_estimate("huddling", comment, {"animals.huddling": bounds})

    def _write_count(self) -> None:
        counts, fraction = self._counts, self._labelled_fraction
        low, high = np.percentile(counts, (3, 97))
        max_count = min(math.ceil(max(high, 1) * COUNT_MARGINS[1] / fraction), MAX_ANIMALS)
        min_count = max(math.floor(low * COUNT_MARGINS[0] / fraction), 1 if counts.min() else 0)
        min_count = min(min_count, max_count)
        mean_position = (counts.mean() / fraction + 0.5 - min_count) / (max_count + 1 - min_count)
        [skew] = round_significant(1 / np.clip(mean_position, 0.1, 0.75) - 1, digits=2)  # 1 is uniform
        comment = (
            f"Real frames have {counts.min()} to {counts.max()} labelled animals, {counts.mean():.1f} on "
            "average. The range allows for hidden animals."
        )
        settings = {"animals.count": [min_count, max_count], "animals.count_skew": skew}
        self._fitted.set_estimate("count", comment, settings)

    def _write_size(self) -> None:
        factors = 1 + np.array([-1, 1]) * self._spread
        scale, settings = 1.0, {}
        if not self._fitted.is_free("camera.animal_span"):  # fixed by the user or by a background photo
            scale = self._initial_distance / self._distance
        elif self._uses_span:
            settings["camera.animal_span"] = round_significant(*np.clip(factors / self._distance, 0.01, 5))
        else:  # under a low ceiling, smaller animals give the same image as a higher camera
            scale = min(1, self._max_height_m / (self._distance * factors[1]))
            heights_m = np.maximum(factors * self._distance * scale, 0.1)
            settings["camera.mount.height_m"] = round_significant(*heights_m)
        if scale != 1:
            scales = np.multiply(self._fitted.initial_recipe.animals.scale, scale)
            settings["animals.scale"] = round_significant(*scales.clip(0.1, 10))
        log_sizes = np.concatenate([image.log_sizes for image in self._real])
        low, median, high = np.exp(np.percentile(log_sizes, (10, 50, 90)))
        comment = (
            f"The median box size is {median:.0f} px, and 80% are from {low:.0f} to {high:.0f} px, over "
            f"{format_count(len(log_sizes), 'box')} in {format_count(len(self._real), 'frame')}."
        )
        self._fitted.set_estimate("size", comment, settings)


def _compute_log_gaps(images: Sequence[ImageBoxes]) -> FloatArray:
    """Return the log distance from each box to its nearest neighbour, in units of its own size."""
    gaps = [
        np.log(KDTree(image.centres).query(image.centres, k=2)[0][:, 1].clip(1)) - image.log_sizes
        for image in images
        if len(image.boxes) > 1
    ]
    return np.concatenate([[], *gaps])
