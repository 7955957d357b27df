"""`camera.position_m` and `camera.yaw_deg` hold in every frame, whatever the parent recipe sets."""

import math

import cv2
import numpy as np
import pytest

from synth import check
from synth.errors import InputError
from synth.quality.checks import apply_target_fills
from synth.randomness import RandomStreams
from synth.recipes.loader import load_recipe
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler

POSITION = {"camera.position_m": [-4, 0, 3.5]}
CALIBRATION = {"camera.mount.tilt_deg": 55, "camera.hfov_deg": 70}


def sample_frames(recipe_name, settings):
    """Return the (layout, viewpoint) of three frames, the last two with the fills of inherited targets."""
    checked = check(recipe_name, settings)
    sampler, frames = SceneSampler(checked.mix, checked.place), []
    for index, targets in enumerate([(), checked.recipe.coverage[:1], checked.recipe.coverage[-1:]]):
        streams = RandomStreams(0, index)
        parameters = sample_parameters(apply_target_fills(checked.recipe, list(targets)), streams)
        frames.append(
            sampler.sample_empty_scene(parameters.with_values({"animals.count": 1}), "val", streams)[1:]
        )
    return frames


def get_heading_deg(viewpoint):
    x, y, _ = viewpoint.view.rotation[2]
    return math.degrees(math.atan2(y, x))


@pytest.mark.parametrize("recipe_name", ["landes_dense", "geese_outdoors", "landes_passage"])
def test_position_gives_a_constant_calibration(recipe_name):
    frames = sample_frames(recipe_name, POSITION | CALIBRATION)
    first_view = frames[0][1].view
    for _, viewpoint in frames:
        assert viewpoint.view.position.tolist() == [-4, 0, 3.5]
        assert np.array_equal(viewpoint.view.rotation, first_view.rotation)
        assert viewpoint.view.lens == first_view.lens
        assert (viewpoint.tilt_deg, get_heading_deg(viewpoint)) == (55, 0)


def test_layout_focus_is_where_the_camera_looks():
    settings = {"camera.position_m": [0, 0], "camera.mount": {"height_m": 3, "tilt_deg": 60}}
    for layout, viewpoint in sample_frames("landes_dense", settings):
        assert viewpoint.look_at == pytest.approx([0, math.sqrt(3), 0])
        assert np.reshape(layout.focus_bounds, (2, 2)).mean(0) == pytest.approx(viewpoint.look_at[:2])


@pytest.mark.parametrize("recipe_name", ["landes_dense", "landes_passage"])
def test_yaw_alone_fixes_only_the_heading(recipe_name):
    viewpoints = [viewpoint for _, viewpoint in sample_frames(recipe_name, {"camera.yaw_deg": 90})]
    assert list(map(get_heading_deg, viewpoints)) == pytest.approx([90] * 3)
    assert len({tuple(viewpoint.view.position) for viewpoint in viewpoints}) == 3


def test_position_disables_inherited_rules_that_move_the_camera():
    recipe = load_recipe("landes_dense", POSITION).recipe
    corrections = [correction for rule in recipe.checks for correction in rule.corrections]
    actions = [*(target.fill for target in recipe.coverage), *(rule.set for rule in corrections)]
    assert not any("camera.pitch" in action for action in actions)
    assert "dense" in [target.name for target in recipe.coverage]


def test_disabled_target_names_the_position_and_not_the_setting_that_it_implies(tmp_path):
    parent = tmp_path / "parent.yaml"
    target = "{name: wide, when: {focal_mm: [6, 20]}, at_least: 0.2, fill: {camera.distortion: fisheye}}"
    parent.write_text(f"extends: landes_dense\ncoverage: [{target}]")
    expected = "Target wide is disabled: camera.position_m is set by --set camera.position_m."
    assert expected in load_recipe(parent, POSITION).switched_off


def test_later_layers_override_an_inherited_position(tmp_path):
    parent = tmp_path / "parent.yaml"
    parent.write_text("extends: landes_dense\ncamera.position_m: [1, 2, 3]")
    camera = load_recipe(parent, {"camera.mount.height_m": 4, "camera.pitch": [0, 5]}).recipe.camera
    assert (camera.position_m, camera.mount.height_m, camera.pitch) == ((1, 2), (4, 4), (0, 5))
    assert load_recipe(parent, {"camera.animal_span": 0.5}).recipe.camera.position_m is None
    assert load_recipe(parent, {"camera.position_m": None}).recipe == load_recipe("landes_dense").recipe


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"camera.position_m": 3}, "must be [x, y, z] or [x, y]"),
        ({"camera.position_m": [0, 0, -1]}, "needs a height z between 0.1 and 100"),
        ({"camera.position_m": [7, 0, 3]}, "Keep x within ±6 and y within ±5"),
        ({"camera.position_m": [0, 0, 7]}, "reaches 7, but the ceiling_m of goose_barn is 6"),
        (POSITION | {"camera.mount.height_m": 2}, "conflicts with the z of camera.position_m"),
        (POSITION | {"camera.orbit": True}, "camera.orbit conflicts with camera.position_m"),
        (POSITION | {"periods.night": {"camera.animal_span": 1}}, "camera.position_m fixes the camera"),
        (POSITION | {"camera.mount.tilt_deg": 0, "camera.hfov_deg": 5}, "sees none of the pen's floor"),
    ],
)
def test_invalid_position_gives_one_error(settings, expected):
    with pytest.raises(InputError, match=r"^--set [^\n]*$") as error:
        check("landes_dense", settings)
    assert expected in str(error.value)


def test_position_conflicts_with_a_backdrop(tmp_path):
    cv2.imwrite(tmp_path / "pen.png", np.zeros((32, 32, 3), np.uint8))
    with pytest.raises(InputError, match="position_m conflicts with a backdrop"):
        load_recipe("landes_dense", POSITION | {"backdrop.photo": tmp_path / "pen.png"})
