"""Estimating a camera's tilt, lens and height from the shapes and sizes of the boxes in its images.

Animals on level ground shrink towards the horizon, at a rate that depends on both tilt and focal length.
Box aspect ratios change with the viewing angle, which separates the two. A grid search scores each camera
on each image by the likelihood of its boxes, given the recipe's bodies (posed meshes) at every heading.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from blender_scenes.scene import FloatArray
from synth.bodies.species import Body
from synth.camera.projection import SENSOR_WIDTH_MM, Lens, compute_camera_rotation, validate_lens
from synth.errors import InputError
from synth.fitting.fitted_recipe import FittedRecipe, format_count, get_midpoint, round_significant
from synth.fitting.reference_images import ImageBoxes
from synth.fitting.trial_scenes import TrialSceneSampler, compute_mean_log_size
from synth.recipes.field_types import Range
from synth.recipes.schema import Recipe

TILTS_DEG = np.arange(6.0, 127, 3)  # above 90, the image is upside down
FOCAL_LENGTHS_MM, FISHEYE_FOCAL_LENGTHS_MM = np.geomspace(13, 70, 12), np.geomspace(17, 36, 6)
BODY_COUNT, HEADING_COUNT, ANGLE_STEP_DEG = 32, 12, 2
MIN_BOXES, MAX_BOXES = 40, 1200
EDGE_MARGIN = 0.15  # in box sizes; a box around only the trunk can miss the edge that truncates the animal

INLIER_SDS = (0.12, 0.08)  # of a box's log aspect ratio and log size, about those of a body
OUTLIER_FRACTION, OUTLIER_SDS = 0.1, (0.5, 0.35)  # boxes that match no body, mostly because of occlusion
OBSERVATION_WEIGHT = 0.5  # neighbouring boxes are correlated, so each counts as half an observation
MIN_IMAGE_LIKELIHOOD = 1e-7  # limits the influence of one outlier image
RANGE_PENALTY = 0.4  # log prior per grid step that a range spans: one camera is likelier than many
TILT_PRIOR_SD_DEG, LOG_FOCAL_PRIOR_SD = 20.0, 0.2  # outside the base recipe's ranges

MIN_FISHEYE_LOG_ODDS = 10.0  # a fisheye needs a wider and slower render, so it must win clearly
UPSIDE_DOWN_TILT_DEG = 105
MAX_SINGLE_CAMERA_RANGE_DEG = 20
MIN_PITCH_RANGE_DEG, FOCAL_LENGTH_MARGIN = 4, 0.06  # added on each side, for variety


@dataclass(frozen=True)
class PerspectiveEstimate:
    tilt_deg: Range
    focal_px: Range
    tilt_sd_deg: float  # the posterior standard deviation of the mean tilt
    log_evidence: float  # the log marginal likelihood, for comparing lens models
    height_m: float  # above the animals' centres, for bodies at scale 1


class BodyExtentTable:
    """The extent of a sample of bodies along any direction, at several headings each."""

    def __init__(self, bodies: Sequence[Body], equalise_coat_sizes: bool) -> None:
        """`equalise_coat_sizes` removes size differences between coats (breed or age variants)."""
        elevation, azimuth = np.radians(np.mgrid[0:91:ANGLE_STEP_DEG, 0:360:ANGLE_STEP_DEG])
        radius = np.cos(elevation)
        directions = np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), np.sin(elevation)], -1)
        coarse_directions, azimuth_count = directions[::9, ::10].reshape(-1, 3), directions.shape[1]
        heading_step = azimuth_count // HEADING_COUNT
        log_extents, headings_deg = [], []
        for index, body in enumerate(bodies[:BODY_COUNT]):
            projections = coarse_directions @ body.mesh.vertices.T
            extreme_points = body.mesh.vertices[np.unique([projections.argmin(1), projections.argmax(1)])]
            extents = np.ptp(np.tensordot(extreme_points, directions, (1, 2)), axis=0)
            log_extent = np.log(extents).astype(np.float32)
            if equalise_coat_sizes:
                same_coat = [other for other in bodies if other.coat == body.coat]
                log_extent += compute_mean_log_size(bodies) - compute_mean_log_size(same_coat)
            for shift in range(7 * index % heading_step, azimuth_count, heading_step):  # staggered per body
                log_extents.append(np.roll(log_extent, shift, axis=1))
                headings_deg.append(shift * ANGLE_STEP_DEG)
        self._log_extents = np.stack(log_extents, -1)
        # Each column is one hypothesis for a flock's headings: uniform, or concentrated around a direction.
        offsets_deg = np.abs((np.array(headings_deg)[:, None] - np.arange(0, 360, 30) + 180) % 360 - 180)
        hypotheses = [offsets_deg[:, :1] <= 180, *(offsets_deg <= limit for limit in (120, 60, 30))]
        weights = np.hstack(hypotheses) + 0.03
        self.heading_weights = (weights / weights.sum(0)).astype(np.float32)
        concentrated_count = weights.shape[1] - 1
        self.heading_log_priors = np.log(np.r_[0.4, np.full(concentrated_count, 0.6 / concentrated_count)])

    def get_log_extents(self, vectors: FloatArray) -> FloatArray:
        """Return the (n, bodies x headings) log extents along (n, 3) `vectors`, scaled by their lengths."""
        lengths = np.linalg.norm(vectors, axis=1)
        x, y, z = (vectors * np.where(vectors[:, 2:] < 0, -1, 1)).T / lengths
        angles_deg = np.degrees([np.arcsin(z.clip(0, 1)), np.arctan2(y, x)])
        rows, columns = np.rint(angles_deg / ANGLE_STEP_DEG).astype(int)
        log_extents = self._log_extents[rows, columns % self._log_extents.shape[1]]
        return log_extents + np.log(lengths, dtype=np.float32)[:, None]


def fit_camera_mount(
    fitted: FittedRecipe, images: list[ImageBoxes], sampler: TrialSceneSampler
) -> float | None:
    """Estimate tilt and lens. Return the approximate camera height in metres, or None with too few boxes."""
    recipe, boxes = fitted.load_recipe(), _select_boxes(images)
    box_count = sum(map(len, boxes))
    if box_count < MIN_BOXES:
        fitted.notes.append(
            f"The camera's tilt and lens were not fitted: they need {MIN_BOXES} boxes away from the image "
            f"edges, both near and far, and there are {box_count}. Label more frames, or pass "
            "--set camera.mount.tilt_deg and --set camera.hfov_deg."
        )
        return None
    camera, recipe_lenses = recipe.camera, _build_recipe_lenses(recipe)
    # `one_coat`: probability of a uniform flock. `animal_span`: apparent size, set instead of a fixed mount.
    extents = BodyExtentTable(sampler.typical_bodies, get_midpoint(recipe.animals.one_coat) > 0.5)
    tilt_prior = (10, 90) if camera.animal_span else tuple(np.add(camera.mount.tilt_deg, camera.pitch))
    focal_prior = recipe_lenses[0].focal_px, recipe_lenses[1].focal_px
    families = _list_lens_families(recipe, recipe_lenses, fitted)
    estimates = [estimate_perspective(boxes, extents, lenses, tilt_prior, focal_prior) for lenses in families]
    best = -1 if estimates[-1].log_evidence > estimates[0].log_evidence + MIN_FISHEYE_LOG_ODDS else 0
    sample_description = f"{format_count(box_count, 'box')} in {format_count(len(boxes), 'frame')}"
    _set_tilt(fitted, estimates[best], sample_description)
    _set_lens(fitted, estimates[best], families[best][0])
    return estimates[best].height_m * get_midpoint(recipe.animals.scale) * recipe.labels.box_scale


def _select_boxes(images: Sequence[ImageBoxes]) -> list[FloatArray]:
    """Return the untruncated boxes of each image that has any, subsampled to about `MAX_BOXES` in total."""
    all_boxes = [boxes for image in images if len(boxes := image.select_interior(EDGE_MARGIN))]
    fraction = min(1, MAX_BOXES / max(1, sum(map(len, all_boxes))))
    return [
        boxes[np.linspace(0, len(boxes) - 1, max(1, round(fraction * len(boxes)))).astype(int)]
        for boxes in all_boxes
    ]


def _build_recipe_lenses(recipe: Recipe) -> list[Lens]:
    camera = recipe.camera  # the result is its widest and its longest lens
    distortion = camera.distortion if camera.distortion == "fisheye" else get_midpoint(camera.distortion)
    pairs = zip(camera.focal_mm, camera.hfov_deg[::-1] if camera.hfov_deg else (None, None), strict=True)
    return [Lens.from_settings(recipe.image, focal_mm, hfov_deg, distortion) for focal_mm, hfov_deg in pairs]


def _list_lens_families(recipe: Recipe, recipe_lenses: list[Lens], fitted: FittedRecipe) -> list[list[Lens]]:
    """Return the lenses to search: those of the recipe's own model, then fisheyes if they are allowed."""
    if not fitted.is_free("camera.hfov_deg"):
        return [recipe_lenses]
    focal_lengths_mm = (*((11.5, 13, 15) if recipe_lenses[0].fisheye else ()), *FISHEYE_FOCAL_LENGTHS_MM)
    fisheyes = [Lens.from_settings(recipe.image, focal_mm, None, "fisheye") for focal_mm in focal_lengths_mm]
    if recipe_lenses[0].fisheye:
        return [fisheyes]
    k1 = recipe_lenses[0].k1
    rectilinear = [Lens.from_settings(recipe.image, focal_mm, None, k1) for focal_mm in FOCAL_LENGTHS_MM]
    return [rectilinear, fisheyes] if fitted.is_free("camera.distortion") else [rectilinear]


def _set_tilt(fitted: FittedRecipe, estimate: PerspectiveEstimate, sample_description: str) -> None:
    (min_deg, max_deg), tilt_deg = estimate.tilt_deg, get_midpoint(estimate.tilt_deg)
    if tilt_deg > UPSIDE_DOWN_TILT_DEG:
        raise InputError(
            "The boxes contradict a camera above level ground: animals grow toward the top of the image. "
            "Rotate the frames upright, and check that the labels' y axis points down."
        )
    if max_deg - min_deg > MAX_SINGLE_CAMERA_RANGE_DEG:
        fitted.notes.append(
            f"The frames have tilts from {min_deg:.0f} to {max_deg:.0f} degrees, and the recipe covers that "
            "whole range. For a closer match, fit each camera's frames separately."
        )
    pitch_deg = math.ceil(max(MIN_PITCH_RANGE_DEG, (max_deg - min_deg) / 2 + estimate.tilt_sd_deg))
    comment = (
        f"The tilt is {tilt_deg:.0f} degrees with a standard deviation of {estimate.tilt_sd_deg:.0f}, from "
        f"the sizes and shapes of {sample_description}."
    )
    settings = {"camera.mount.tilt_deg": min(90, round(tilt_deg)), "camera.pitch": [-pitch_deg, pitch_deg]}
    fitted.set_estimate("mount", comment, settings)


def _set_lens(fitted: FittedRecipe, estimate: PerspectiveEstimate, lens: Lens) -> None:
    focal_px = np.multiply(estimate.focal_px, (1 - FOCAL_LENGTH_MARGIN, 1 + FOCAL_LENGTH_MARGIN))
    focal_mm = round_significant(*focal_px / lens.width * SENSOR_WIDTH_MM)
    settings: dict[str, object] = {"camera.focal_mm": focal_mm}
    comment = "Less certain than the tilt. If you know the lens, fit with --set camera.hfov_deg=DEGREES."
    if lens.fisheye:
        settings["camera.distortion"] = "fisheye"
        comment += " Animals shrink towards the image edges, which indicates a fisheye."
    fitted.set_estimate("lens", comment, settings)
    remove_invalid_distortion(fitted)


def remove_invalid_distortion(fitted: FittedRecipe) -> None:
    """Remove an inherited barrel distortion that the fitted field of view or aspect ratio makes invalid."""
    recipe = fitted.load_recipe()
    try:
        validate_lens(recipe.camera, recipe.image)
    except ValueError:
        comment = "The inherited barrel distortion is not invertible at the corners of these images."
        fitted.set_estimate("distortion", comment, {"camera.distortion": 0})


def estimate_perspective(
    boxes: Sequence[FloatArray],
    extents: BodyExtentTable,
    lenses: Sequence[Lens],
    tilt_prior_deg: Range,
    focal_prior_px: Range,
) -> PerspectiveEstimate:
    """Return the posterior mean of the ranges of tilt and focal length that the images were taken with.

    `boxes` has one (n, 4) array per image. `lenses` must be sorted by focal length.
    """
    grid = np.array([_score_tilts(boxes, extents, lens) for lens in lenses])
    scores, log_scales = grid.transpose(2, 3, 1, 0)  # each (images, tilts, lenses)
    max_scores = scores.max((1, 2), keepdims=True)
    # A summed-area table gives each image's mean likelihood over every range of tilts and of lenses.
    likelihoods = np.exp(OBSERVATION_WEIGHT * (scores - max_scores))
    sums = np.pad(likelihoods.cumsum(1).cumsum(2), [(0, 0), (1, 0), (1, 0)])
    tilt_starts, tilt_ends = np.triu_indices(len(TILTS_DEG))
    lens_starts, lens_ends = np.triu_indices(len(lenses))
    tilt_steps, lens_steps = tilt_ends - tilt_starts, lens_ends - lens_starts
    sums = sums[:, tilt_ends + 1] - sums[:, tilt_starts]
    sums = sums[:, :, lens_ends + 1] - sums[:, :, lens_starts]
    mean_likelihoods = sums / np.outer(tilt_steps + 1, lens_steps + 1)

    log_focals = np.log([lens.focal_px for lens in lenses])
    mean_tilts = (TILTS_DEG[tilt_starts] + TILTS_DEG[tilt_ends]) / 2
    mean_log_focals = (log_focals[lens_starts] + log_focals[lens_ends]) / 2
    tilt_log_prior = _compute_log_prior(mean_tilts, tilt_prior_deg, TILT_PRIOR_SD_DEG)
    lens_log_prior = _compute_log_prior(mean_log_focals, np.log(focal_prior_px), LOG_FOCAL_PRIOR_SD)
    log_posterior = (
        np.log(mean_likelihoods.clip(0) + MIN_IMAGE_LIKELIHOOD).sum(0)
        + (tilt_log_prior - RANGE_PENALTY * tilt_steps)[:, None]
        + (lens_log_prior - 2 * RANGE_PENALTY * lens_steps)
    )
    tilt_weights, lens_weights = softmax(log_posterior).sum(1), softmax(log_posterior).sum(0)
    tilt_index = round(tilt_weights @ (tilt_starts + tilt_ends) / 2)
    lens_index = round(lens_weights @ (lens_starts + lens_ends) / 2)
    log_focal_range = lens_weights @ log_focals[lens_starts], lens_weights @ log_focals[lens_ends]
    return PerspectiveEstimate(
        tilt_deg=(tilt_weights @ TILTS_DEG[tilt_starts], tilt_weights @ TILTS_DEG[tilt_ends]),
        focal_px=(np.exp(log_focal_range[0]), np.exp(log_focal_range[1])),
        tilt_sd_deg=np.sqrt(tilt_weights @ (mean_tilts - tilt_weights @ mean_tilts) ** 2),
        log_evidence=logsumexp(log_posterior) + OBSERVATION_WEIGHT * max_scores.sum(),
        height_m=np.exp(-log_scales[:, tilt_index, lens_index].mean()),
    )


def _compute_log_prior(values: FloatArray, flat_range: Range | FloatArray, sd: float) -> FloatArray:
    """The prior is flat within `flat_range`, with Gaussian tails."""
    return -0.5 * ((values - values.clip(*flat_range)) / sd) ** 2


def _score_tilts(image_boxes: Sequence[FloatArray], extents: BodyExtentTable, lens: Lens) -> FloatArray:
    """Return (tilts, 2, images): each image's log likelihood, and the log scale of its animals."""
    counts, boxes = np.array(list(map(len, image_boxes))), np.concatenate(image_boxes)
    starts = np.cumsum(counts) - counts
    log_widths, log_heights = np.log(boxes[:, 2:].T, dtype=np.float32)[..., None]
    rays = np.nan_to_num(lens.pixels_to_rays(boxes[:, :2] + boxes[:, 2:] / 2))
    offsets = [lens.rays_to_pixels(rays + 1e-4 * axis) - lens.rays_to_pixels(rays) for axis in np.eye(2)]
    lens_jacobians = np.stack(offsets, -1) / 1e-4
    results = []
    for tilt_deg in TILTS_DEG:
        rotation = compute_camera_rotation(0, tilt_deg)
        inverse_depths = np.maximum(-(rays @ rotation[:2, 2] + rotation[2, 2]), 0.01)  # at a height of 1 m
        # (boxes, 2, 3): pixels per metre of world displacement, at each box's centre.
        jacobians = lens_jacobians @ (rotation[:2] - rays[..., None] * rotation[2])
        jacobians *= inverse_depths[:, None, None]
        width_errors = log_widths - extents.get_log_extents(jacobians[:, 0])
        height_errors = log_heights - extents.get_log_extents(jacobians[:, 1])
        aspect_errors, size_errors = width_errors - height_errors, (width_errors + height_errors) / 2
        log_scales, penalties = _estimate_image_scales(size_errors.mean(1), counts, starts)
        size_errors -= np.repeat(log_scales, counts).astype(np.float32)[:, None]
        outliers = _evaluate_gaussian(aspect_errors.mean(1), size_errors.mean(1), OUTLIER_SDS)[:, None]
        inliers = _evaluate_gaussian(aspect_errors, size_errors, INLIER_SDS) @ extents.heading_weights
        box_scores = np.log((1 - OUTLIER_FRACTION) * inliers + OUTLIER_FRACTION * outliers + 1e-4)
        image_scores = logsumexp(np.add.reduceat(box_scores, starts) + extents.heading_log_priors, axis=1)
        results.append([image_scores - penalties, log_scales])
    return np.array(results)


def _evaluate_gaussian(x: FloatArray, y: FloatArray, sds: tuple[float, float]) -> FloatArray:
    squared_distances = np.minimum((x / sds[0]) ** 2 + (y / sds[1]) ** 2, 60)  # denormal floats are slow
    return np.exp(-0.5 * squared_distances) / (sds[0] * sds[1])


def _estimate_image_scales(
    log_sizes: FloatArray, counts: np.ndarray, starts: np.ndarray
) -> tuple[FloatArray, FloatArray]:
    """Fit a random-effects model. Return each image's shrunken log scale and its log-likelihood penalty."""
    means = np.add.reduceat(log_sizes, starts) / counts
    residuals = log_sizes - np.repeat(means, counts)
    within_variance = np.square(residuals).sum() / max(1, len(log_sizes) - len(counts))
    mean_variances = max(within_variance, INLIER_SDS[1] ** 2) / counts
    between_variance = max(means.var() - mean_variances.mean(), 1e-4)
    pooled_mean = np.average(means, weights=1 / (between_variance + mean_variances))
    effects = (means - pooled_mean) * between_variance / (between_variance + mean_variances)
    penalties = 0.5 * (np.log1p(between_variance / mean_variances) + effects**2 / between_variance)
    return pooled_mean + effects, penalties
