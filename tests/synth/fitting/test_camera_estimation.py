import numpy as np
import pytest

from synth import InputError
from synth.fitting.camera_estimation import fit_camera_mount
from synth.fitting.fitted_recipe import FittedRecipe
from synth.fitting.reference_images import ImageBoxes
from synth.fitting.trial_scenes import TrialSceneSampler
from synth.recipes.overrides import replace_settings

WIDTH, HEIGHT = 480, 360
OVERRIDES = {"animals.postures": "alert", "image.width": WIDTH, "image.height": HEIGHT, "camera.focal_mm": 24}


@pytest.fixture(scope="module")
def sampler():
    return TrialSceneSampler(FittedRecipe.from_base("landes_dense", OVERRIDES).check_recipe())


@pytest.fixture
def fitted():
    return FittedRecipe.from_base("landes_dense", OVERRIDES)


def sample_boxes(settings, fitted, sampler):
    recipe = replace_settings(fitted.initial_recipe, settings)
    return [trial.get_boxes(recipe.labels) for trial in sampler.sample_scenes(recipe, 7)]


def sample_boxes_at_tilt(tilt_deg, fitted, sampler):
    camera = {"camera.mount.tilt_deg": tilt_deg, "camera.pitch": 0, "camera.mount.height_m": 3}
    return sample_boxes(camera | {"animals.count": 40}, fitted, sampler)


@pytest.mark.parametrize("tilt_deg", [30, 70])
def test_tilt_and_height_are_recovered_from_boxes(fitted, sampler, tilt_deg):
    height_m = fit_camera_mount(fitted, sample_boxes_at_tilt(tilt_deg, fitted, sampler), sampler)
    assert fitted.settings["camera.mount.tilt_deg"] == pytest.approx(
        tilt_deg, abs=8
    )  # two standard deviations
    assert height_m == pytest.approx(3, rel=0.2)
    assert fitted.load_recipe().camera.focal_mm == (24, 24)
    assert not fitted.notes


def test_frames_of_two_cameras_give_a_wide_range_and_a_note(fitted, sampler):
    images = sample_boxes_at_tilt(28, fitted, sampler) + sample_boxes_at_tilt(80, fitted, sampler)
    fit_camera_mount(fitted, images, sampler)
    assert "fit each camera's frames separately" in fitted.notes[0]
    assert fitted.settings["camera.pitch"][1] > 15


def test_upside_down_frames_are_rejected(fitted, sampler):
    images = sample_boxes_at_tilt(40, fitted, sampler)
    for image in images:
        image.boxes[:, 1] = HEIGHT - image.boxes[:, 1] - image.boxes[:, 3]
    with pytest.raises(InputError, match="animals grow toward the top"):
        fit_camera_mount(fitted, images, sampler)


def test_too_few_boxes_leave_the_camera_unchanged_with_a_note(fitted, sampler):
    image = ImageBoxes((WIDTH, HEIGHT), np.array([[100.0, 100, 30, 30]] * 7))
    assert fit_camera_mount(fitted, [image], sampler) is None
    assert "need 40 boxes" in fitted.notes[0]
    assert "there are 7" in fitted.notes[0]


def test_animals_stay_within_their_image_region(fitted, sampler):
    settings = {"animals.across": (0.5, 1), "animals.down": (0, 0.6), "animals.count": 6, "camera.pitch": 20}
    centres = np.concatenate(
        [image.centres / image.size for image in sample_boxes(settings, fitted, sampler)]
    )
    assert len(centres) > 25
    assert centres[:, 0].min() > 0.45
    assert centres[:, 1].max() < 0.65
