import hashlib
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from synth import InputError, check, fit, render
from synth.datasets.folder import open_dataset
from synth.datasets.pictures import read_picture
from synth.fitting.fitted_recipe import CHECKSUM_PREFIX, validate_recipe_output
from synth.fitting.photometric import measure_brightness
from synth.fitting.reference_images import is_fitted_on
from tests.synthetic_frames import draw_birds, make_floor_image, sample_bird_centres, write_coco_dataset

pytestmark = pytest.mark.usefixtures("reuse_workers")

BASE_RECIPE = "extends: landes_dense\nanimals: {postures: alert}\nimage: {quality: draft}\n"
OVERRIDES = {"image.width": 160, "camera.hfov_deg": 70}


@pytest.fixture(scope="module", autouse=True)
def reduce_trial_counts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("synth.fitting.box_statistics.MAX_TRIAL_SCENES", 14)
        patch.setattr("synth.fitting.photometric.MAX_RENDERS", 6)
        yield


def write_inputs(directory, frame_count=6):
    """Write a base recipe, and frames of twelve birds from a fixed camera. Those from index 4 are dark."""
    frames = [
        draw_birds(make_floor_image(), sample_bird_centres(4, 99) + sample_bird_centres(8, index))
        for index in range(frame_count)
    ]
    frames[4:] = [(pixels // 4, boxes) for pixels, boxes in frames[4:]]
    write_coco_dataset(directory / "train", frames, "oie: #1")
    (directory / "base.yaml").write_text(BASE_RECIPE)
    return directory / "base.yaml", directory / "train"


@pytest.fixture(scope="module")
def fit_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("farm")
    return fit(*write_inputs(directory), directory / "farm.yaml", settings=OVERRIDES, workers=1)


def test_recipe_records_its_frames_and_keeps_overrides(fit_result):
    recipe = check(fit_result.path).recipe
    assert "from 72 boxes in 6 labelled frames" in fit_result.path.read_text()
    assert len(fit_result.frames) == 6
    assert all(is_fitted_on(recipe.fitted_on, path) for path in fit_result.frames)
    assert (recipe.image.width, recipe.image.height, recipe.camera.hfov_deg) == (160, 100, (70, 70))


@pytest.mark.parametrize(
    "base", [{"extends": "landes_dense"}, {"place": "goose_barn", "animals.species": "landes_goose"}]
)
def test_settings_of_a_mapping_are_written_unchanged(base, tmp_path):
    recipe = base | OVERRIDES | {"image": {"quality": "draft"}, "animals.postures": "alert"}
    result = fit(recipe, write_inputs(tmp_path, 4)[1], tmp_path / "farm.yaml", workers=1)
    fitted = check(result.path)
    assert [path.stem for path in fitted.files[-2:-1]] == ([base["extends"]] if "extends" in base else [])
    assert (fitted.recipe.image.width, fitted.recipe.image.height) == (160, 100)
    assert (fitted.recipe.camera.hfov_deg, fitted.recipe.animals.postures) == ((70, 70), {"alert": 1})


def test_fixed_camera_gives_one_file_and_no_backdrop(fit_result):
    assert (fit_result.backdrop, fit_result.uses_backdrop) == (None, False)
    assert {path.name for path in fit_result.path.parent.iterdir()} == {"base.yaml", "farm.yaml", "train"}


def test_moved_recipe_renders_frames_like_the_real_ones(fit_result, tmp_path):
    moved = shutil.copytree(fit_result.path.parent, tmp_path / "moved")
    assert moved / "base.yaml" in check(moved / "farm.yaml").files
    result = render(moved / "farm.yaml", tmp_path / "sim", frames=14, workers=1)
    assert not result.failures
    dataset = open_dataset(result.folder)
    assert [category.name for category in dataset.categories] == ["oie: #1"]
    sizes = [np.sqrt(np.prod(label.bbox[2:])) for image in dataset.images for label in image.annotations]
    assert np.median(sizes) == pytest.approx(np.sqrt(19 * 13) / 2, rel=0.2)
    assert len(sizes) / 14 == pytest.approx(12, rel=0.3)
    night_paths = [image.path for image in dataset.images if image.scene["night"]]
    night_brightness = np.median([measure_brightness(read_picture(path)) for path in night_paths])
    assert night_brightness == pytest.approx(
        measure_brightness(read_picture(fit_result.frames[-1])), rel=0.35
    )


def test_user_backdrop_is_kept(tmp_path):
    base, real = write_inputs(tmp_path, frame_count=2)
    Image.fromarray(make_floor_image()).save(photo := tmp_path / "pen.png")
    settings = {
        "image.width": 160,
        "backdrop": {"photo": photo, "floor": [[0, 0], [320, 0], [320, 200], [0, 200]]},
        "camera": {"mount": {"tilt_deg": 80, "height_m": 8}, "focal_mm": 24},
    }
    result = fit(base, real, tmp_path / "fitted.yaml", settings=settings, workers=1)
    assert result.uses_backdrop
    assert result.backdrop == check(result.path).recipe.backdrop.photo.path == photo
    assert "animals.count" in result.settings


def test_unlabelled_frames_give_only_photometric_settings(synth, tmp_path):
    base, real = write_inputs(tmp_path, frame_count=2)
    (real / "annotations.json").unlink()
    options = "--set", "image.width=64", "--set", "animals.count=3", "--workers", 1, "--json"
    result = synth("fit", base, "--real", real, "--out", tmp_path / "a.yaml", *options)
    assert result.status == 0
    output = json.loads(result.out)
    assert "camera.exposure_ev" in output["settings"]
    assert "camera.mount.height_m" not in output["settings"]
    assert "No frame is labelled" in output["missing"][0]


def test_directory_as_recipe_is_rejected(synth, tmp_path):
    result = synth("fit", tmp_path, "--real", "landes_dense", "--out", tmp_path / "a.yaml")
    assert result.status == 2
    assert "it is a directory, not a YAML file" in result.err


def test_too_few_boxes_are_rejected_with_the_required_count(synth, tmp_path):
    real = write_coco_dataset(tmp_path / "train", [draw_birds(make_floor_image(), sample_bird_centres(2, 0))])
    result = synth("fit", "landes_dense", "--real", real, "--out", tmp_path / "a.yaml")
    assert result.status == 2
    assert "2 boxes in 1 training frame. Sizes and counts need 5 boxes" in result.err
    assert not (tmp_path / "a.yaml").exists()


@pytest.mark.parametrize(
    ("output_name", "expected_message"),
    [
        ("base.yaml", "overlaps the input"),
        ("train/a.yaml", "overlaps the input"),
        ("a.txt", "must end in .yaml"),
        ("notes.txt/a.yaml", "is a file, not a directory"),
    ],
)
def test_invalid_output_path_is_rejected(synth, tmp_path, output_name, expected_message):
    base, real = write_inputs(tmp_path, frame_count=1)
    (tmp_path / "notes.txt").touch()
    result = synth("fit", base, "--real", real, "--out", tmp_path / output_name)
    assert (result.status, base.read_text()) == (2, BASE_RECIPE)
    assert expected_message in result.err


def test_only_an_unmodified_fit_can_be_replaced(fit_result, tmp_path):
    path = shutil.copyfile(fit_result.path, tmp_path / "farm.yaml")
    validate_recipe_output(path)
    with path.open("a") as file:
        file.write("seed: 3\n")
    with pytest.raises(InputError, match="will not be overwritten"):
        validate_recipe_output(path)


def test_fit_whose_checksum_covers_side_files_can_be_replaced(tmp_path):
    (tmp_path / "farm.fit").mkdir()
    (tmp_path / "farm.fit/backdrop.png").write_bytes(b"pixels")
    checksum = hashlib.sha256(BASE_RECIPE.encode() + b"backdrop.png" + b"pixels").hexdigest()[:12]
    (tmp_path / "farm.yaml").write_text(f"{BASE_RECIPE}{CHECKSUM_PREFIX}{checksum}\n")
    validate_recipe_output(tmp_path / "farm.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("box", ["visible", "trunk"])
def test_box_convention_and_huddling_are_recovered(box, tmp_path):
    settings = {"coverage": [], "animals.count": 80, "animals.huddling": 0.5, "light.period": "day"}
    settings |= {"splits": {"train": 1, "val": 0, "test": 0}, "labels.box": box}
    real = render("broiler_house", tmp_path / "real", frames=6, settings=settings, workers=1).folder
    base = {"extends": "broiler_house", "image": {"width": 640}}
    recipe = check(fit(base, real, tmp_path / "fitted.yaml", workers=1).path).recipe
    assert recipe.labels.box == box
    assert recipe.labels.box_scale == pytest.approx(1, abs=0.12)
    assert np.mean(recipe.animals.huddling) == pytest.approx(0.5, abs=0.3)
