"""Scenes of the geese_outdoors recipe, whose camera frames animals with `camera.animal_span`."""

import math

import numpy as np
import pytest
from numpy.random import default_rng

from synth.environments.layout_sampler import sample_layout
from synth.environments.prop_placement import rectangle_contains
from synth.quality.checks import CorrectionLoop
from synth.quality.coverage import SampleAssignment
from synth.randomness import RandomStreams
from synth.sampling.camera_pose import sample_front_lit_heading_deg, sample_profile_heading
from synth.sampling.parameters import sample_parameters
from synth.sampling.population import PopulationSampler
from synth.sampling.scene_sampler import SceneSampler, annotate_scene
from synth.validation import check
from tests.simple_scenes import make_camera_view, sample_scenes


@pytest.mark.parametrize("posture", ["alert", "swimming", "flying"])
def test_single_bird_is_untruncated_and_in_its_medium(posture):
    settings = {"animals.count": 1, "animals.postures": posture, "camera.animal_span": 0.6}
    checked = check("geese_outdoors", settings | {"image.width": 96, "image.height": 64})
    for sample_index, scene in enumerate(sample_scenes(checked, 3, "train")):
        (annotation,), (animal,) = annotate_scene(scene).labels.annotations, scene.flock.animals
        assert annotation.truncation == 0
        assert 0.25 < max(annotation.amodal_bbox[2] / 96, annotation.amodal_bbox[3] / 64) < 0.85
        x, y, z = animal.instance.transform[:3, 3]
        if posture == "flying":
            assert z > 0.3
        else:
            rng, is_swimming = RandomStreams(0, sample_index).create_rng("place"), posture == "swimming"
            layout = sample_layout(checked.place, rng, focus_on_water=is_swimming)
            assert rectangle_contains(layout.water_bounds, x, y) == is_swimming


def test_defocus_decreases_with_flock_size():
    def get_defocus_px(count):
        settings = {"animals.count": count, "animals.postures": "swimming", "camera.defocus_px": 6}
        [scene] = sample_scenes(check("geese_outdoors", settings), 1, "train")
        return scene.viewpoint.parameters["camera.defocus_px"]

    assert get_defocus_px(1) == 6
    assert 0 < get_defocus_px(7) < 2


def test_corrections_spread_out_a_flock_with_an_explicit_count():
    checked = check("geese_outdoors", {"animals.count": 30, "animals.postures": "swimming"})
    sampler = SceneSampler(checked.mix, checked.place)
    loops = [CorrectionLoop(checked.recipe, SampleAssignment(index, "val")) for index in range(3)]
    assert [loop.sample_valid_scene(sampler).metrics["placed"] for loop in loops] == [30] * 3
    assert {correction.check for loop in loops for correction in loop.corrections} == {"apart"}


def test_sun_is_usually_but_not_always_behind_the_camera(load_shed):
    rng = default_rng(0)
    layout = sample_layout(load_shed("lighting: {day: {sun: {}}}"), rng)
    x, y, _ = layout.lights[0].direction
    headings = np.radians([sample_front_lit_heading_deg(layout, rng) for _ in range(400)])
    assert 0.75 < np.mean(np.cos(headings) * x + np.sin(headings) * y < 0) < 0.95


def test_profile_headings_are_mostly_lateral_and_seldom_face_away():
    view, rng = make_camera_view(96, 64, tilt_deg=10), default_rng(0)
    headings = np.array([sample_profile_heading(view, rng) for _ in range(1000)])
    right, away, left, towards = (np.mean(np.cos(headings - k * math.pi / 2) > 0.7071) for k in range(4))
    assert min(left, right) > 0.3
    assert away < towards < 0.25


@pytest.mark.parametrize(("one_coat", "expect_same_coat"), [(1, True), (0, False)])
def test_one_coat_gives_all_followers_the_same_coat(one_coat, expect_same_coat):
    settings = {"animals.count": 7, "animals.postures": "swimming", "animals.one_coat": one_coat}
    [scene] = sample_scenes(check("geese_outdoors", settings), 1, "train")
    _, *followers = scene.flock.animals
    assert len(followers) == 6
    assert (len({bird.attributes["coat"] for bird in followers}) == 1) == expect_same_coat


def test_young_gives_gosling_followers_and_an_adult_leader():
    settings = {"animals.count": 3, "animals.postures": "swimming", "animals.one_coat": 1}

    def compute_gosling_fractions(young):
        checked = check("geese_outdoors", settings | {"animals.young": young})
        sampler, is_gosling = PopulationSampler(checked.mix), []
        for streams in (RandomStreams(0, index) for index in range(20)):
            parameters = sample_parameters(checked.recipe, streams)
            bodies = sampler.sample_bodies(parameters, "val", lambda _: True, streams.create_rng("bodies"))
            is_gosling.append(["gosling" in body.coat for body in bodies])
        return np.mean(is_gosling, axis=0)

    leader_fraction, *follower_fractions = compute_gosling_fractions(1)
    assert leader_fraction < 0.3
    assert min(follower_fractions) >= 0.75
    assert max(compute_gosling_fractions(0)) < 0.5
