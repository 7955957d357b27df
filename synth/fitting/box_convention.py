"""Fitting what the real boxes enclose, the trunk or the whole animal, and how tightly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

import cv2
import numpy as np

from blender_scenes.scene import FloatArray, ImageArray
from synth.datasets.annotations import Annotation
from synth.datasets.label_rules import LabelRules
from synth.fitting.fitted_recipe import FittedRecipe
from synth.fitting.photometric import LinearRender
from synth.fitting.reference_images import ImageBoxes

type BoxedImage = tuple[ImageArray, ImageBoxes]

# Box tightness is estimated from the fraction of each box that its animal fills.
GRID_SIZE, GRID_SCALE = 24, 2.0  # a sampling grid over each box, which extends to twice its size
CORE_SCALE, BACKGROUND_SCALE = 0.4, 1.6  # within the first is animal, and beyond the second is background
NEIGHBOUR_SCALE = 1.2  # pixels within this scale of another box belong to that animal
LAB_BINS = (12, 6, 6)
MIN_CONTRAST = 0.2  # in foreground probability, between core and background
# Limits of the fill's error ratio on renders. Shadows and neighbours that resemble the coat raise the fill,
# and make loose boxes seem tight. A real fill above 1 is beyond that bias, so it has the wider limit.
MAX_CALIBRATION_ERROR, MAX_OVERFILLED_CALIBRATION_ERROR = 1.1, 1.35
JACKKNIFE_FOLDS, SCALE_ITERATION_COUNT = 8, 3
MIN_LOG_SCALE_DIFFERENCE = 0.05
SCALE_LIMITS = (0.6, 1.4)
MAX_BOXES_PER_IMAGE = 200

_GRID_AXIS = ((np.arange(GRID_SIZE) + 0.5) / GRID_SIZE * 2 - 1) * GRID_SCALE
_GRID_RADII = np.maximum(np.abs(_GRID_AXIS), np.abs(_GRID_AXIS)[:, None])  # 1 on the box's edge


def fit_box_convention(
    fitted: FittedRecipe, real: Sequence[BoxedImage], renders: Sequence[LinearRender]
) -> None:
    """Set `labels.box` and `labels.box_scale` from the fraction of each box that its animal fills."""
    rules = fitted.load_recipe().labels
    tight_rules = rules.model_copy(update={"box": "visible", "box_scale": 1})
    labels = [
        label for render in renders for label in tight_rules.apply_to_annotations(render.trial.annotations)
    ]
    mask_fill = fmean([label.area / math.prod(label.bbox[2:]) for label in labels] or [1])
    rendered = [(render.apply_camera({}), render.trial.get_boxes(tight_rules)) for render in renders]
    if not (estimate := estimate_box_scale(real, rendered, mask_fill)):
        fitted.notes.append(
            "The tightness of the boxes was not measured: too few are isolated, or colour does not separate "
            "the animals from the background. Check that the boxes are on the animals, and set labels.box "
            "and labels.box_scale yourself."
        )
        return
    boxes = ["visible", "trunk"] if estimate.is_significant and rules.yolo != "obb" else ["visible"]
    if not fitted.is_free("labels.box"):
        boxes = [rules.box]
    scales = {box: estimate.scale / _measure_relative_size(labels, tight_rules, box) for box in boxes}
    box = min(scales, key=lambda name: abs(math.log(scales[name])))
    scale = round(scales[box], 2) if replace(estimate, scale=scales[box]).is_significant else 1
    if (box, scale) != (rules.box, rules.box_scale):
        comment = f"Real boxes are {estimate.scale:.2f} times the size of the animals, from their fill ratio."
        fitted.set_estimate("box", comment, {"labels.box": box, "labels.box_scale": scale})


def _measure_relative_size(labels: Sequence[Annotation], rules: LabelRules, box: str) -> float:
    """Return the median size of the boxes with this `labels.box`, relative to the boxes of `labels`."""
    rules = rules.model_copy(update={"box": box})
    pairs = [(label, boxed) for label in labels for boxed in rules.apply_to_annotations([label])]
    return (
        median([math.prod(boxed.bbox[2:]) / math.prod(label.bbox[2:]) for label, boxed in pairs] or [1])
        ** 0.5
    )


@dataclass(frozen=True)
class BoxScaleEstimate:
    scale: float  # the size of the real boxes, relative to tight boxes
    log_standard_error: float

    @property
    def is_significant(self) -> bool:
        return abs(math.log(self.scale)) > max(MIN_LOG_SCALE_DIFFERENCE, 2 * self.log_standard_error)


def estimate_box_scale(
    real: Sequence[BoxedImage], rendered: Sequence[BoxedImage], mask_fill: float
) -> BoxScaleEstimate | None:
    """Find the scale at which animals fill the `rendered` boxes as they fill the `real` ones.

    `rendered` has tight boxes, whose masks cover the fraction `mask_fill` of them. Return None if the
    colour-based estimate does not reproduce that fraction.
    """
    calibration, real_fill = _estimate_fill(rendered), _estimate_fill(real)
    if not (calibration and real_fill):
        return None
    max_error = MAX_OVERFILLED_CALIBRATION_ERROR if real_fill[0] > 1 else MAX_CALIBRATION_ERROR
    if not 1 / max_error < calibration[0] / mask_fill < max_error:
        return None
    scale, standard_error = 1.0, 0.0
    for _ in range(SCALE_ITERATION_COUNT):
        rendered_fill = _estimate_fill([(rgb, _scale_boxes(boxes, scale)) for rgb, boxes in rendered])
        if not rendered_fill:
            return None
        scale = float(np.clip(scale * math.sqrt(rendered_fill[0] / real_fill[0]), *SCALE_LIMITS))
        standard_error = math.hypot(rendered_fill[1], real_fill[1]) / 2
    return BoxScaleEstimate(scale, standard_error)


def _scale_boxes(image: ImageBoxes, scale: float) -> ImageBoxes:
    sides = image.boxes[:, 2:] * scale
    return ImageBoxes(image.size, np.hstack([image.centres - sides / 2, sides]))


def _estimate_fill(images: Sequence[BoxedImage]) -> tuple[float, float] | None:
    """Return the ratio of animal area to box area, and the jackknife standard error of its log."""
    grids = [grid for rgb, boxes in images if len(boxes.boxes) for grid in _sample_box_grids(rgb, boxes)]
    if len(grids) < JACKKNIFE_FOLDS:
        return None
    folds = np.array([np.sum(grids[fold::JACKKNIFE_FOLDS], axis=0) for fold in range(JACKKNIFE_FOLDS)])
    fills = [_compute_fill(*(folds.sum(0) - omitted)) for omitted in (0, *folds)]
    if min(fills) <= 0:
        return None
    return fills[0], float(np.log(fills[1:]).std() * math.sqrt(JACKKNIFE_FOLDS - 1))


def _compute_fill(probability_sums: FloatArray, counts: FloatArray) -> float:
    """Return the fill ratio of summed grids, or 0 if colour does not separate animal from background."""
    core, background = (
        probability_sums[region].sum() / max(counts[region].sum(), 1e-6)
        for region in (_GRID_RADII < CORE_SCALE, _GRID_RADII > BACKGROUND_SCALE)
    )
    if core - background < MIN_CONTRAST:
        return 0
    occupancy = (probability_sums - background * counts) / np.maximum(counts, 1e-6) / (core - background)
    return float(occupancy[_GRID_RADII <= BACKGROUND_SCALE].sum() / (_GRID_RADII <= 1).sum())


def _sample_box_grids(rgb: ImageArray, image: ImageBoxes) -> list[FloatArray]:
    """Return a (2, GRID_SIZE, GRID_SIZE) array per box: masked foreground probability, and the mask.

    The mask excludes points outside the image or near another box.
    """
    probabilities = _compute_foreground_probability(rgb, image)
    coverage = image.count_coverage(NEIGHBOUR_SCALE)
    interior = ImageBoxes(image.size, image.select_interior(0.02)[:MAX_BOXES_PER_IMAGE])
    width, height = image.size
    grids = []
    for box, bounds in zip(interior.boxes, interior.get_pixel_bounds(NEIGHBOUR_SCALE), strict=True):
        x, y = box[:2, None] + box[2:, None] / 2 * (1 + _GRID_AXIS)
        is_in_image = ((y >= 0) & (y < height))[:, None] & (x >= 0) & (x < width)
        rows, columns = np.ix_(y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1))
        left, top, right, bottom = bounds
        is_in_own_box = (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
        is_valid = is_in_image & (coverage[rows, columns] == is_in_own_box)
        grids.append(np.array([probabilities[rows, columns] * is_valid, is_valid]))
    return grids


def _compute_foreground_probability(rgb: ImageArray, image: ImageBoxes) -> np.ndarray:
    """Back-project the Lab colour histograms of box centres and background to a (height, width) map."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)
    low, high = np.percentile(lab[::4, ::4], (0.5, 99.5), axis=(0, 1))
    channel_bins = ((np.arange(256)[:, None] - low) / np.maximum(high - low, 24) * LAB_BINS).astype(int)
    bin_offsets = channel_bins.clip(0, np.subtract(LAB_BINS, 1)) * (LAB_BINS[1] * LAB_BINS[2], LAB_BINS[2], 1)
    bins = bin_offsets[lab, np.arange(3)].sum(-1)
    foreground, background = (
        np.bincount(bins[mask], minlength=math.prod(LAB_BINS)) / max(1, mask.sum())
        for mask in (image.count_coverage(0.55) > 0, image.count_coverage(1.4) == 0)
    )
    return (foreground / (foreground + background + 1e-4)).astype(np.float32)[bins]
