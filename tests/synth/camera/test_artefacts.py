from dataclasses import replace

import cv2
import numpy as np
import pytest

from synth.camera.artefacts import add_camera_artefacts
from synth.camera.lens_dirt import MIN_TRANSMITTANCE, apply_lens_dirt
from synth.camera.motion_blur import apply_motion_blur
from synth.camera.privacy_masks import sample_privacy_mask
from synth.camera.projection import Lens
from synth.camera.sensor import apply_sensor_model
from synth.camera.timestamp import draw_timestamp
from synth.camera.video_compression import apply_video_compression
from synth.datasets.masks import decode_mask
from synth.labels.annotator import AnimalInstance, annotate_animals
from synth.labels.rasteriser import rasterise_instances
from synth.randomness import RandomStreams
from tests.simple_scenes import make_camera_view, make_vertical_quad
from tests.synth.camera.test_sensor import NEUTRAL_SETTINGS

GOOSE = make_vertical_quad(-0.2, 0.2, -0.1, 0.1, index=1)  # columns 30 to 70, and rows 40 to 60


def mask_left_half(view):
    return replace(view, lens=replace(view.lens, privacy_mask=np.indices((100, 100))[1] < 50))


def capture_image(radiance, settings, view=None):
    """Return the sensor model's result and its decoded grey image."""
    result = apply_sensor_model(radiance, NEUTRAL_SETTINGS | settings, np.random.default_rng(0), view)
    return result, cv2.imdecode(np.frombuffer(result.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int)


def compute_centroid(weights):
    return np.array([np.average(axis, weights=weights) for axis in np.indices(weights.shape)])


def blur_goose(displacement_m, *props, goose=GOOSE):
    """Return the sharp and the blurred image of a white goose, with everything else black."""
    zbuffer = rasterise_instances([goose, *props], make_camera_view().canvas)
    image = (zbuffer.instance_index[..., None] == [1, 1, 1]).astype(np.float32)
    layers = image, zbuffer.instance_index, zbuffer.inverse_depth
    blurred = apply_motion_blur(*layers, zbuffer.camera, {1: np.array(displacement_m), 2: np.ones(3)})
    return image[..., 0], blurred[..., 0]


@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_overlay_settings_are_probabilities(probability):
    settings = {f"camera.overlay.{name}": probability for name in ("timestamp", "privacy_masks")}
    settings["camera.lens_dirt"] = 0
    views = [add_camera_artefacts(make_camera_view(), settings, RandomStreams(0, i)) for i in range(200)]
    flags = [(view.timestamp_seed is not None, view.lens.privacy_mask is not None) for view in views]
    assert np.mean(flags, axis=0) == pytest.approx(probability, abs=0.3 * probability * (1 - probability))
    assert all(view.dirt_seed is None for view in views)


def test_privacy_masks_include_outlines_and_quads_and_leave_most_of_the_image():
    masks = np.array([sample_privacy_mask(64, 36, np.random.default_rng(seed)) for seed in range(200)])
    assert masks.mean((1, 2)).max() < 0.6
    covers_all_corners = masks[:, ::35, ::63].all((1, 2))
    assert 0.2 < covers_all_corners.mean() < 0.6
    assert not masks[covers_all_corners, 18, 32].any() and masks[:, 18, 32].any()


@pytest.mark.parametrize("distortion", [{}, {"k1": -0.1}, {"fisheye": True}])
def test_privacy_mask_removes_its_pixels_from_labels(distortion):
    view = make_camera_view(**distortion)
    keypoints = np.array([(-0.1, 1, 0, 0), (0.1, 1, 0, 0)])
    covered = make_vertical_quad(-0.4, -0.3, 0, 0.1, index=2)
    animals = [AnimalInstance(GOOSE, "goose", keypoints), AnimalInstance(covered, "goose")]
    props = [make_vertical_quad(-1, 1, 0.025, 1, y=0.5)]
    unmasked, _ = annotate_animals(animals, props, view).annotations
    [masked] = annotate_animals(animals, props, mask_left_half(view)).annotations

    for name in ("segmentation", "amodal_segmentation"):
        expected = decode_mask(getattr(unmasked, name))
        expected[:, :50] = 0
        assert np.array_equal(decode_mask(getattr(masked, name)), expected)
    assert masked.bbox == masked.trunk_bbox == (50, 45, 20, 15)
    assert masked.amodal_bbox == (50, 40, 20, 20)
    assert masked.keypoints == ((0, 0, 0), unmasked.keypoints[1])
    assert masked.visibility == unmasked.visibility
    assert (unmasked.truncation, masked.truncation) == pytest.approx((0, 0.5), abs=0.01)


def test_privacy_mask_within_a_silhouette_counts_as_truncation():
    view, mask = make_camera_view(), np.zeros((100, 100), bool)
    mask[42:52, 35:43] = True
    view = replace(view, lens=replace(view.lens, privacy_mask=mask))
    [goose] = annotate_animals([AnimalInstance(GOOSE, "goose")], [], view).annotations
    assert (goose.area, goose.truncation) == (720, 0.1)


def test_masked_pixels_are_black_and_excluded_from_metering():
    radiance, view = np.full((100, 100, 3), 0.05, np.float32), mask_left_half(make_camera_view())
    settings = {"camera.auto_exposure": 1, "camera.noise": 0.02}
    expected, _ = capture_image(radiance, settings)
    radiance[:, :50] = 20
    actual, image = capture_image(radiance, settings, view)
    assert actual.brightness == pytest.approx(expected.brightness, abs=0.005)
    assert actual.clipped_fraction == 0
    assert image[:, :50].max() <= 1 and image[:, 50:].min() > 50


@pytest.mark.parametrize("is_infrared", [False, True])
def test_lens_dirt_is_translucent_and_displaces_nothing(is_infrared):
    lens, checkerboard = Lens(64, 36, 50), np.indices((36, 64, 3), np.float32)[:2].sum(0) % 2
    for seed in range(4):
        # Both images have the same mean, so their difference has no scattered light.
        images = checkerboard, 1 - checkerboard
        dirty, inverse = (apply_lens_dirt(image, lens, seed, 1, is_infrared) for image in images)
        transmittance = (dirty - inverse) * (2 * checkerboard - 1)
        assert MIN_TRANSMITTANCE - 1e-5 <= transmittance.min() < 0.7
        assert 0.9 < transmittance.max() <= 1 + 1e-5


def test_lens_dirt_depends_on_its_seed_and_is_bright_under_infrared():
    lens, image = Lens(64, 36, 20, fisheye=True), np.ones((36, 64, 3), np.float32)
    is_in_circle = lens.warp_nearest(np.ones(lens.canvas_size[::-1], bool))
    image *= is_in_circle[..., None]
    cases = (0, False), (1, False), (0, False), (0, True)
    first, other, repeated, infrared = (apply_lens_dirt(image, lens, seed, 1, mode) for seed, mode in cases)
    assert np.array_equal(first, repeated) and not np.allclose(first, other, atol=0.05)
    assert infrared.mean() > first.mean()
    assert not is_in_circle.all() and not infrared[~is_in_circle].any()


@pytest.mark.parametrize(
    ("displacement_m", "expected_size"),
    [((0.1, 0, 0), (50, 20)), ((0, 0, -0.06), (40, 26)), ((0.1, 0, 0.06), (50, 26)), ((0, 0.1, 0), (40, 20))],
)
def test_motion_blur_is_centred_on_the_label_and_follows_image_motion(displacement_m, expected_size):
    sharp, blurred = blur_goose(displacement_m)
    assert cv2.boundingRect((blurred > 1e-4).view(np.uint8))[2:] == expected_size
    assert compute_centroid(blurred) == pytest.approx(compute_centroid(sharp), abs=1e-3)
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=1e-4)


def test_motion_blur_leaves_an_occluder_sharp():
    sharp, blurred = blur_goose((0.1, 0, 0), make_vertical_quad(-0.02, 0.02, -1, 1, y=0.5))
    assert np.array_equal(blurred[:, 36:64], sharp[:, 36:64])
    assert 0.3 < blurred[50, 30] < 0.7


def test_motion_blur_does_not_fade_an_animal_at_the_image_border():
    _, blurred = blur_goose((0.1, 0, 0), goose=make_vertical_quad(-0.7, -0.2, -0.1, 0.1, index=1))
    assert blurred[50, 0] == 1 and 0.3 < blurred[50, 30] < 0.7


def test_sharpening_adds_a_halo_on_each_side_of_an_edge():
    radiance = np.full((16, 32, 3), 0.1, np.float32)
    radiance[:, 16:] = 0.3
    plain, sharpened = (capture_image(radiance, {"camera.sharpening": value})[1][8] for value in (0, 1))
    halo = sharpened - plain
    assert halo[16] > 10 and halo == pytest.approx(-halo[::-1], abs=2)
    assert not halo[:8].any()


@pytest.mark.parametrize("size", [(180, 320), (161, 91)])
def test_timestamp_keeps_its_layout_while_its_clock_advances(size):
    corners = set()
    for seed in range(12):
        first, repeated, later = images = np.full((3, *size, 3), 100, np.uint8)
        for image, time_s in zip(images, (0, 0, 1), strict=True):
            draw_timestamp(image, seed, time_s)
        assert np.array_equal(first, repeated)
        assert 0 < np.count_nonzero(first != later) < 0.5 * np.count_nonzero(first != 100)
        assert (first[size[0] // 6 : -size[0] // 6] == 100).all()
        corners.add(tuple(np.argwhere(first != later)[0, :2] > np.array(size) * (0.5, 0.7)))
    assert len(corners) == 4


@pytest.mark.parametrize("size", [(64, 96), (63, 95)])
def test_video_compression_shifts_neither_position_nor_colour(size):
    image = np.full((*size, 3), (20, 60, 200), np.uint8)
    image[20:41, 31:60] = 220, 120, 30
    compressed = apply_video_compression(image, 0.2)
    assert compressed.shape == image.shape
    assert np.array_equal(compressed, apply_video_compression(image, 0.2))
    for window in np.s_[:12], np.s_[26:35, 37:54]:
        assert compressed[window].mean((0, 1)) == pytest.approx(image[window].mean((0, 1)), abs=2)
    red, expected_red = (pixels[12:49, 23:68, 0] - 20.0 for pixels in (compressed, image))
    assert compute_centroid(red) == pytest.approx(compute_centroid(expected_red), abs=0.15)


def test_strong_video_compression_loses_detail_and_shows_blocks():
    noise = np.random.default_rng(0).normal(128, 150, (128, 128))
    image = np.dstack([cv2.GaussianBlur(noise, (0, 0), 3).astype(np.uint8)] * 3)
    weak, strong = (apply_video_compression(image, strength).astype(int) for strength in (0.1, 1))
    assert np.abs(strong - image).mean() > 3 * np.abs(weak - image).mean()
    column_steps = np.abs(np.diff(strong, axis=1)).mean((0, 2))
    assert column_steps[7::8].mean() > 1.5 * np.median(column_steps)
