"""Fitting to rendered datasets with a known camera, from only their images and boxes."""

import numpy as np
import pytest

import synth
from synth.datasets.folder import open_dataset
from synth.datasets.pictures import read_picture
from synth.fitting.fitted_recipe import get_midpoint
from synth.fitting.trial_scenes import TrialSceneSampler
from tests.synthetic_frames import write_coco_dataset

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("recipe_name", "size", "tilt_deg", "focal_mm", "height_m", "animal_count"),
    [
        ("landes_dense", (480, 360), 32, 24, 2.6, 40),
        ("landes_dense", (2688, 1520), 65, 22, 3.4, 45),
        ("broiler_house", (480, 270), 48, 26, 1.6, 80),
    ],
)
def test_tilt_and_animal_size_are_recovered(
    tmp_path, recipe_name, size, tilt_deg, focal_mm, height_m, animal_count
):
    width, height = size
    settings = {
        "coverage": [],
        "splits": {"train": 1, "val": 0, "test": 0},
        "image": {"width": width, "height": height, "quality": "draft" if width > 1000 else "standard"},
        "camera": {"mount": {"tilt_deg": tilt_deg, "height_m": height_m}, "pitch": 0, "focal_mm": focal_mm},
        "animals.count": animal_count,
    }
    assert not synth.render(recipe_name, tmp_path / "truth", frames=8, settings=settings, workers=1).failures
    images = open_dataset(tmp_path / "truth").images
    boxes = [[annotation.bbox for annotation in image.annotations] for image in images]
    frames = zip((read_picture(image.path) for image in images), boxes, strict=True)
    real = write_coco_dataset(tmp_path / "train", frames)

    checked = synth.check(synth.fit(recipe_name, real, tmp_path / "fitted.yaml", workers=1).path)

    recipe = checked.recipe
    trials = TrialSceneSampler(checked).sample_scenes(recipe, 37)
    log_sizes = np.concatenate([trial.get_boxes(recipe.labels).log_sizes for trial in trials])
    real_size_px = np.median(np.sqrt(np.concatenate(boxes)[:, 2:].prod(1)))
    size_ratio = np.exp(np.median(log_sizes)) / recipe.image.width * width / real_size_px
    fitted_tilt_deg = get_midpoint(recipe.camera.mount.tilt_deg) + get_midpoint(recipe.camera.pitch)
    print(
        f"tilt {fitted_tilt_deg} for {tilt_deg}, size {size_ratio:.3f}, box scale {recipe.labels.box_scale}"
    )
    assert fitted_tilt_deg == pytest.approx(tilt_deg, abs=5)
    assert size_ratio == pytest.approx(1, abs=0.1)
    assert recipe.labels.box_scale == pytest.approx(1, abs=0.1)
    assert recipe.image.width / recipe.image.height == pytest.approx(width / height, rel=0.01)
