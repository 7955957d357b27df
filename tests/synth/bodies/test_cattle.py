from functools import cache
from itertools import combinations

import numpy as np
import pytest

from synth.bodies.bank import Bank
from synth.bodies.species import load_species

UPRIGHT_POSTURES = ["standing", "walking", "grazing"]
HOOVES = [f"{end}_hoof_{side}" for end in ("fore", "hind") for side in ("left", "right")]


@cache
def get_bank(name="holstein"):
    return Bank(load_species(name))


def load_bodies(posture, count=4):
    return [get_bank().body(posture, variant) for variant in range(count)]


def load_body_with_coat(coat):
    bank = get_bank("pasture_cattle")
    return bank.body("standing", next(i for i in range(150) if bank.get_coat_name("standing", i) == coat))


def get_keypoints(body):
    return dict(zip(body.species.category.keypoints, body.keypoints[:, :3], strict=True))


def get_part_vertices(body, part):
    is_part = body.mesh.parts == body.species.part_names.index(part)
    return body.mesh.vertices[body.mesh.triangles[is_part]].reshape(-1, 3)


def compute_white_mask(body):
    return body.mesh.material.texture.min(2) > 110


def assert_stands_on_hooves(body):
    heights = np.sort([get_keypoints(body)[hoof][2] for hoof in HOOVES])
    assert body.mesh.vertices[:, 2].min() == 0
    assert heights[1] < 0.08
    assert heights[3] < (0.25 if body.posture == "walking" else 0.12)
    assert get_part_vertices(body, "trunk")[:, 2].min() > 0.25


@pytest.mark.parametrize("posture", UPRIGHT_POSTURES)
def test_upright_holstein_stands_on_its_hooves(posture):
    for body in load_bodies(posture):
        assert_stands_on_hooves(body)
        assert 1.3 < get_keypoints(body)["withers"][2] < 1.55


@pytest.mark.slow
@pytest.mark.parametrize("posture", UPRIGHT_POSTURES)
def test_every_upright_pasture_variant_stands_on_its_hooves(posture):
    for variant in range(get_bank("pasture_cattle").species.postures[posture].variants):
        assert_stands_on_hooves(get_bank("pasture_cattle").body(posture, variant))


def test_grazing_muzzle_is_near_the_ground():
    for body in load_bodies("grazing"):
        assert 0.03 < get_keypoints(body)["muzzle"][2] < 0.15


def test_lying_cows_touch_the_ground_on_either_side():
    lying = load_bodies("lying", 6)
    for body in lying:
        assert get_part_vertices(body, "trunk")[:, 2].min() == 0
        assert 0.6 < get_keypoints(body)["withers"][2] < 0.95
    keypoint_sets = map(get_keypoints, lying)
    assert {points["flank_left"][2] > points["flank_right"][2] for points in keypoint_sets} == {True, False}


@pytest.mark.parametrize(
    ("keypoint", "part"),
    [
        ("muzzle", "head"),
        ("poll", "head"),
        ("ear_left", "ear"),
        ("neck", "neck"),
        ("withers", "trunk"),
        ("back", "trunk"),
        ("tail_base", "tail"),
        ("flank_right", "trunk"),
        ("knee_left", "foreshank"),
        ("hock_right", "hindshank"),
        ("fore_hoof_left", "fore_hoof_outer"),
        ("hind_hoof_right", "hind_hoof_outer"),
    ],
)
def test_keypoint_lies_on_its_part(keypoint, part):
    for body in (load_bodies(posture, 1)[0] for posture in [*UPRIGHT_POSTURES, "lying"]):
        *point, depth_m = body.keypoints[body.species.category.keypoints.index(keypoint)]
        if point[2] > 0:  # some keypoints of a lying cow are below the ground
            assert np.linalg.norm(get_part_vertices(body, part) - point, axis=1).min() < depth_m + 0.03


def test_keypoints_are_ordered_left_to_right_and_front_to_back():
    keypoints = get_keypoints(load_bodies("walking", 1)[0])
    assert all(
        keypoints[name][1] > keypoints[name.replace("left", "right")][1]
        for name in keypoints
        if name.endswith("left")
    )
    x = {name: position[0] for name, position in keypoints.items()}
    assert x["muzzle"] > x["poll"] > x["withers"] > x["back"] > x["tail_base"]


def test_holstein_variants_have_distinct_patches():
    for first, second in combinations(map(compute_white_mask, load_bodies("standing")), 2):
        assert (first != second).mean() > 0.1


def test_calf_is_smaller_and_has_no_horns_or_udder():
    calf, cow = load_body_with_coat("brown_calf"), load_body_with_coat("red_pied")
    assert get_keypoints(calf)["withers"][2] < 0.85 * get_keypoints(cow)["withers"][2]
    for part in ("udder", "short_horn"):
        assert len(get_part_vertices(cow, part)) > len(get_part_vertices(calf, part)) == 0
