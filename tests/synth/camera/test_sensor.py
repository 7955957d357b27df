import cv2
import numpy as np
import pytest

from synth.camera.projection import Lens
from synth.camera.sensor import apply_lens_effects, apply_sensor_model

NEUTRAL_SETTINGS = {
    "light.intensity": 1,
    "light.kelvin": 6500,
    "light.period": "day",
    **{f"camera.{name}": 0 for name in ("exposure_ev", "auto_exposure", "white_balance", "noise")},
    **{
        f"camera.{name}": 0
        for name in ("defocus_px", "blur_px", "veil", "vignette", "sharpening", "video_compression")
    },
    "camera.contrast": 1,
    "camera.saturation": 1,
    "camera.jpeg_quality": 100,
}


def capture_uniform(radiance=0.18, **overrides):
    """Return the decoded JPEG of a uniform image. In `overrides`, `__` stands for the dot of a setting."""
    settings = NEUTRAL_SETTINGS | {name.replace("__", "."): value for name, value in overrides.items()}
    jpeg = apply_sensor_model(
        np.full((64, 64, 3), radiance, np.float32), settings, np.random.default_rng(0)
    ).jpeg
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB).astype(float)


def test_mid_grey_maps_to_118():
    assert capture_uniform().mean() == pytest.approx(118, abs=1)


def test_one_exposure_stop_equals_double_intensity():
    expected = capture_uniform(0.36).mean()
    assert capture_uniform(camera__exposure_ev=1).mean() == expected
    assert capture_uniform(light__intensity=2).mean() == expected


def test_white_balance_removes_warm_colour_cast():
    red, green, blue = capture_uniform(light__kelvin=2700).mean((0, 1))
    assert red > green + 20 > blue + 40
    assert np.ptp(capture_uniform(light__kelvin=2700, camera__white_balance=1)) == 0


def test_auto_exposure_restores_brightness_and_amplifies_noise():
    bright, dim = (
        capture_uniform(light__intensity=intensity, camera__auto_exposure=1, camera__noise=0.01)
        for intensity in (1, 0.1)
    )
    assert dim.mean() == pytest.approx(bright.mean(), abs=2)
    assert dim.std() > 2 * bright.std() > 0


@pytest.mark.parametrize("distortion", [{"k1": -0.12}, {"k1": 0.2}, {"fisheye": True}])
def test_distortion_warps_image_and_labels_identically(distortion):
    lens = Lens(120, 81, 90, **distortion)
    indices = np.zeros(lens.canvas_size[::-1], np.int16)
    indices[12:30, 15:40] = 1
    render = np.dstack([indices.astype(np.float32)] * 3)
    image = apply_lens_effects(render, np.zeros(indices.shape), 1, lens, NEUTRAL_SETTINGS)[..., 0]
    mask = lens.warp_nearest(indices) == 1
    assert mask.sum() > 200
    assert np.count_nonzero((image > 0.5) != mask) <= 4


def test_veiling_glare_raises_black_level_and_conserves_energy():
    render = np.zeros((10, 10, 3), np.float32)
    render[:5] = 1
    settings = NEUTRAL_SETTINGS | {"camera.veil": 0.2}
    image = apply_lens_effects(render, render[..., 0], 1, Lens(10, 10, 10), settings)
    assert (image.min(), image.max()) == pytest.approx((0.1, 0.9))


def test_defocus_blurs_background_but_not_focal_plane():
    render = np.random.default_rng(0).random((40, 80, 3), np.float32)
    inverse_depth = np.repeat([[0.5, 0]], 40, axis=1).repeat(40, axis=0).astype(np.float32)
    settings = NEUTRAL_SETTINGS | {"camera.defocus_px": 3}
    image = apply_lens_effects(render, inverse_depth, 2, Lens(80, 40, 80), settings)
    assert np.allclose(image[:, :40], render[:, :40], atol=1e-4)
    assert image[:, 45:].std() < 0.2 * render.std()


def test_infrared_image_and_its_noise_are_monochrome():
    image = capture_uniform((0.3, 0.2, 0.05), light__period="infrared", camera__noise=0.05)
    assert np.ptp(image, axis=2).max() == 0
    assert image.std() > 3
