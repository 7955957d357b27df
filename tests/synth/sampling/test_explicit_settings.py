"""An explicit setting holds in the sampled scene of every shipped recipe. Nothing here needs Blender."""

import math
from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pytest

from synth import check
from synth.errors import InputError
from synth.quality.checks import CorrectionLoop, apply_target_fills
from synth.quality.coverage import SampleAssignment
from synth.randomness import RandomStreams
from synth.recipes.inheritance import list_bundled_names
from synth.recipes.loader import load_recipe
from synth.recipes.overrides import get_setting
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import list_dotted_settings
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import CameraPlacementError, SceneSampler

RECIPE_NAMES = list_bundled_names("recipes")
SMALL_IMAGE = {"image.width": 96, "image.height": 64}


@cache
def get_sampler(recipe_name):
    # Each coat of the pasture cattle can hide other parts, and then needs a rest mesh of its own.
    checked = check(recipe_name, {"animals.coats": "pied"} if recipe_name == "cattle_pasture" else {})
    return SceneSampler(checked.mix, checked.place)


def list_assignments(recipe):
    """Return one sample without a target, and one for each target."""
    targets = [(), *((target.name,) for target in recipe.coverage)]
    return [SampleAssignment(index, "val", names) for index, names in enumerate(targets)]


def iter_parameters(recipe):
    for index, targets in enumerate([[], *([target] for target in recipe.coverage)]):
        yield sample_parameters(apply_target_fills(recipe, targets), RandomStreams(0, index))


def iter_viewpoints(recipe, sampler):
    for index, parameters in enumerate(iter_parameters(recipe)):
        parameters = parameters.with_values({"animals.count": 1})
        with suppress(CameraPlacementError):  # a render would resample, or report the frame as failed
            yield sampler.sample_empty_scene(parameters, "val", RandomStreams(0, index))[2]


@pytest.mark.parametrize("recipe_name", RECIPE_NAMES)
def test_no_inherited_rule_changes_an_explicit_setting(recipe_name):
    base, rng = load_recipe(recipe_name).recipe, np.random.default_rng(0)
    keys = [key for key in list_dotted_settings(Recipe) if key.startswith(("animals.", "camera.", "light."))]
    for key in keys:
        if not isinstance(bounds := get_setting(base, key), tuple):
            continue
        value = type(bounds[0])(rng.choice(bounds))
        try:
            recipe = load_recipe(recipe_name, {key: value}).recipe
        except InputError as error:
            assert f"{key} has no effect without" in str(error)
            continue
        assert {parameters[key] for parameters in iter_parameters(recipe)} == {value}, key
        corrections = [rule for quality_check in recipe.checks for rule in quality_check.corrections]
        assert all(key not in rule.scale | rule.aim | rule.set for rule in corrections), key


@pytest.mark.parametrize("recipe_name", RECIPE_NAMES)
def test_camera_has_the_explicit_pose_and_lens(recipe_name):
    rng = np.random.default_rng(RECIPE_NAMES.index(recipe_name))
    ranges = {
        "mount.height_m": (1.5, 2.6),
        "mount.tilt_deg": (15, 80),
        "roll_deg": (-20, 20),
        "focal_mm": (24, 50),
    }
    viewpoint_count = 0
    for names in (["mount.height_m"], ["mount.tilt_deg"], list(ranges)):
        expected = {name: round(rng.uniform(*ranges[name]), 2) for name in names}
        recipe = load_recipe(recipe_name, {f"camera.{name}": expected[name] for name in names}).recipe
        for viewpoint in iter_viewpoints(recipe, get_sampler(recipe_name)):
            viewpoint_count += 1
            view, (right, down, forward) = viewpoint.view, viewpoint.view.rotation
            actual = {
                "mount.height_m": view.position[2],
                "mount.tilt_deg": math.degrees(math.asin(-forward[2])),
                "roll_deg": math.degrees(math.atan2(-right[2], -down[2])),
                "focal_mm": 36 * view.lens.focal_px / view.lens.width,
            }
            assert {name: actual[name] for name in names} == pytest.approx(expected, abs=1e-6)
    assert viewpoint_count


def test_flying_birds_do_not_move_an_explicit_mount():
    for key, value in (("height_m", 2.2), ("tilt_deg", 20)):
        settings = {f"camera.mount.{key}": value, "animals.postures": "flying", "animals.count": 1}
        recipe = check("geese_outdoors", SMALL_IMAGE | settings).recipe
        loop = CorrectionLoop(recipe, SampleAssignment(0, "val"))
        metrics = loop.sample_valid_scene(get_sampler("geese_outdoors")).metrics
        assert (metrics[key], metrics["count"]) == (value, 1)


@pytest.mark.parametrize(
    ("text", "expected_orbit", "expected_pitch"),
    [
        ("extends: landes_dense\ncamera.mount.height_m: 2.2", False, (-30, 30)),
        ("extends: landes_dense\ncamera.mount.tilt_deg: 60", False, (0, 0)),
        ("extends: landes_dense\ncamera: {mount: {height_m: 3, tilt_deg: 60}, pitch: 5}", False, (5, 5)),
        ("extends: landes_dense\ncamera: {mount.height_m: 3, orbit: true}", True, (-30, 30)),
        ("extends: landes_dense\ncamera: {mount.height_m: 3, pitch: 4}\nfitted_on: abc", True, (4, 4)),
        ("place: goose_barn\nanimals.species: landes_goose\ncamera.mount.tilt_deg: 60", False, (0, 0)),
    ],
)
def test_mount_in_a_file_overrides_orbit_and_pitch(tmp_path, text, expected_orbit, expected_pitch):
    (tmp_path / "farm.yaml").write_text(text)
    camera = load_recipe(tmp_path / "farm.yaml").recipe.camera
    assert (camera.orbit, camera.pitch) == (expected_orbit, expected_pitch)


@pytest.mark.parametrize(
    ("recipe_name", "period"),
    list(
        product(
            ["landes_dense", "holstein_behavior", "holstein_overhead", "saanen_barn"],
            ["night", "infrared", "day"],
        )
    ),
)
def test_period_holds_after_exposure_corrections(recipe_name, period):
    settings = SMALL_IMAGE | {"light.period": period, "animals.count": 1}
    recipe = check(recipe_name, settings).recipe
    radiance = np.random.default_rng(0).uniform(0.05, 0.4, (64, 96, 3)).astype(np.float32)
    low, high = {"night": (0.06, 0.2), "infrared": (0.12, 0.35), "day": (0.25, 0.75)}[period]
    for assignment in list_assignments(recipe)[:3]:
        loop = CorrectionLoop(recipe, assignment)
        _, metrics, _ = loop.correct_exposure(loop.sample_valid_scene(get_sampler(recipe_name)), radiance, 1)
        assert (metrics["night"], metrics["infrared"]) == (period != "day", period == "infrared")
        assert low <= metrics["brightness"] <= high
    if period == "day":
        assert all(parameters["light.intensity"] >= 0.5 for parameters in iter_parameters(recipe))


def test_mixed_periods_dim_only_the_night_frames():
    recipe = load_recipe("cattle_pasture", {"light.period": {"day": 1, "night": 1}}).recipe
    samples = [sample_parameters(recipe, RandomStreams(0, index)) for index in range(20)]
    assert {(sample["light.period"], sample["light.intensity"] < 0.2) for sample in samples} == {
        ("day", False),
        ("night", True),
    }


def test_intensity_holds_at_night():
    recipe = load_recipe("saanen_barn", {"light.period": "night", "light.intensity": 0.9}).recipe
    assert {parameters["light.intensity"] for parameters in iter_parameters(recipe)} == {0.9}


def test_inherited_corrections_do_not_cancel_an_explicit_exposure():
    checks = load_recipe("saanen_barn", {"camera.exposure_ev": -2}).recipe.checks
    assert not any(rule.aim for quality_check in checks for rule in quality_check.corrections)


@pytest.mark.parametrize(
    "recipe_name", ["landes_dense", "cattle_pasture", "holstein_behavior", "carcass_line"]
)
@pytest.mark.parametrize("count", [0, 3])
def test_count_holds(recipe_name, count):
    recipe = check(recipe_name, SMALL_IMAGE | {"animals.count": count}).recipe
    for assignment in list_assignments(recipe)[:3]:
        scene = CorrectionLoop(recipe, assignment).sample_valid_scene(get_sampler(recipe_name))
        assert scene.metrics["placed"] == count


def test_count_that_does_not_fit_keeps_the_fullest_scene_and_records_the_shortfall():
    settings = {"animals.count": 60, "animals.postures": "drinking", "attempts": 3}
    recipe = check("holstein_behavior", SMALL_IMAGE | settings | {"coverage": []}).recipe
    loop = CorrectionLoop(
        recipe.model_copy(update={"checks": recipe.checks[-1:]}), SampleAssignment(0, "val")
    )
    scene = loop.sample_valid_scene(get_sampler("holstein_behavior"))
    _, metrics, _ = loop.correct_exposure(scene, np.full((64, 96, 3), 0.2, np.float32), index_agreement=1)
    assert metrics["shortfall"] == 60 - metrics["placed"] > 0
    assert metrics["placed"] == max(correction.value for correction in loop.corrections)


@pytest.mark.parametrize(
    ("recipe_name", "mount"),
    [
        ("carcass_line", {"height_m": 1.5}),
        ("holstein_overhead", {"height_m": 5, "tilt_deg": 40}),
        ("holstein_overhead", {"height_m": 2.2}),
    ],
)
def test_fixed_mount_in_a_small_place_holds_and_sees_animals(recipe_name, mount):
    recipe = check(recipe_name, {"camera.mount": mount}).recipe
    for index in range(2):
        loop = CorrectionLoop(recipe, SampleAssignment(index, "val"))
        metrics = loop.sample_valid_scene(get_sampler(recipe_name)).metrics
        assert metrics["count"] > 0
        assert {name: metrics[name] for name in mount} == mount


@pytest.mark.parametrize(
    ("recipe_name", "setting", "message"),
    [
        ("landes_dense", "camera.mount.height_m=[3, 9]", "reaches 9, but the ceiling_m of goose_barn is 6"),
        (
            "landes_dense",
            "camera={focal_mm: 30, hfov_deg: 70}",
            "no effect, since camera.hfov_deg is also set",
        ),
        ("landes_dense", "camera.aim.side_deg=90", "no effect without camera.aim.at"),
        ("landes_dense", "camera.farthest=2", "no effect without camera.animal_span"),
        ("landes_dense", "animals.young=1", "no effect without animals.one_coat"),
        ("landes_dense", "periods={night: {light.intensty: 0.1}}", "Did you mean light.intensity"),
        ("cattle_pasture", "animals.at_trough=0.5", "needs a feeder, and pasture has none"),
        ("landes_passage", "animals.count=20", "animals.count has no effect on video"),
        (
            "duck_barn",
            "animals={species: wild_goose, postures: {alert: 1, swimming: 1}}",
            "swimming needs water",
        ),
    ],
)
def test_setting_that_cannot_hold_is_rejected(recipe_name, setting, message):
    with pytest.raises(InputError, match=message):
        check(recipe_name, [setting])


@pytest.mark.parametrize(
    ("recipe_name", "tilt_deg", "posture"),
    [("holstein_overhead", 10, "lying"), ("carcass_line", 90, "wings_folded")],
)
def test_tilt_without_a_free_camera_position_is_rejected(recipe_name, tilt_deg, posture):
    few_bodies = {"animals.count": 1, "animals.postures": posture}
    with pytest.raises(InputError, match="the camera has no free position"):
        check(recipe_name, few_bodies | {"camera.mount.tilt_deg": tilt_deg})
