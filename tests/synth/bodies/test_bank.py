import shutil
import subprocess
import sys
import weakref
from collections import Counter
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from synth.bodies import bank as bank_module
from synth.bodies.bank import SHARED_SOURCE_PATHS, Bank
from synth.bodies.species import load_species
from synth.datasets.annotations import SPLITS

GROUND_POSTURES = ["alert", "foraging", "lying", "wing_spreading"]
POSTURES = [("landes_goose", name) for name in GROUND_POSTURES] + [
    ("wild_goose", name)
    for name in [*GROUND_POSTURES, "sleeping", "preening", "swimming", "splashing", "flying"]
]
BALL = """
name: ball
label: ball
length_m: 0.2
cell_m: 0.03
coat_px: 128
bones: {middle: {at: [0, 0, 0.1], to: [0.1, 0, 0.1]}}
flesh: {ball: {part: ball, bone: middle, at: [0, 0, 0.1], radius_m: 0.1}}
postures: {still: {variants: 12}}
colours: {red: "#ff0000", blue: "#0000ff"}
markings: {plain: [{colour: blue}, {colour: red, beyond: [{at: [0, 0, 0], towards: [1, 0, 0]}]}]}
"""


@cache
def get_bank(name):
    return Bank(load_species(name))


def load_bodies(name, posture, count=4):
    return [get_bank(name).body(posture, variant) for variant in range(count)]


def get_keypoint(body, name):
    return body.keypoints[get_bank("landes_goose").species.category.keypoints.index(name)]


def get_part_heights(name, body, part):
    is_part = body.mesh.parts == get_bank(name).species.part_names.index(part)
    return body.mesh.vertices[body.mesh.triangles[is_part], 2]


def sample_triangle_colours(mesh):
    """Return the texture's RGB value at the centroid of each triangle."""
    texture = mesh.material.texture
    columns, rows = (mesh.uvs.mean(1) * len(texture)).astype(int).T
    return texture[rows, columns].astype(int)


def is_gosling(body):
    return body.coat.startswith("gosling")


def assert_valid_body(name, body):
    mesh = body.mesh
    assert mesh.vertices[:, 2].min() == pytest.approx(-0.002 if body.medium == "water" else 0, abs=1e-5)
    assert (mesh.vertices[mesh.triangles, 2].max(1) > 0).all()
    assert len(np.unique(mesh.triangles)) == len(mesh.vertices) == len(mesh.rest_positions)
    assert len(mesh.uvs) == len(mesh.parts) == len(mesh.triangles) < (11_000 if is_gosling(body) else 7000)
    assert 0 < mesh.uvs.min() < mesh.uvs.max() < 1
    if body.posture in ("alert", "foraging", "preening", "wing_spreading"):
        assert get_part_heights(name, body, "foot_web").min() < 0.004
    if body.posture == "foraging":
        assert 0 < get_keypoint(body, "bill")[2] < 0.1
    if body.posture in ("lying", "sleeping"):
        assert get_part_heights(name, body, "trunk").min() == 0


def assert_enclosed(body):
    corners = body.mesh.vertices[body.mesh.triangles]
    interior_points = np.einsum(
        "mc,mck->mk", np.random.default_rng(0).dirichlet([1, 1, 1], len(corners)), corners
    )
    points = np.concatenate([body.mesh.vertices, interior_points])
    assert (cdist(points, body.spheres[:, :3]) - body.spheres[:, 3]).min(1).max() <= 0
    assert len(body.spheres) <= 60


@pytest.mark.parametrize(("name", "posture"), POSTURES)
def test_bodies_rest_on_the_ground_or_the_water(name, posture):
    for body in load_bodies(name, posture):
        assert_valid_body(name, body)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "posture"), POSTURES)
def test_every_bundled_variant_is_valid(name, posture):
    for body in load_bodies(name, posture, get_bank(name).species.postures[posture].variants):
        assert_valid_body(name, body)
        assert_enclosed(body)


@pytest.mark.parametrize(("name", "posture"), POSTURES)
def test_collision_spheres_enclose_the_surface(name, posture):
    for body in load_bodies(name, posture, 2):
        assert_enclosed(body)


@pytest.mark.parametrize("posture", ["alert", "foraging", "lying"])
def test_collision_sphere_footprint_is_close_to_mesh_footprint(posture):
    def convert_to_pixels(metres):
        return (metres * 400).round().astype(np.int32)

    for body in load_bodies("landes_goose", posture):
        goose, spheres = np.zeros((2, 600, 600), np.uint8)
        for triangle in convert_to_pixels(body.mesh.vertices[body.mesh.triangles, :2]):
            cv2.fillConvexPoly(goose, triangle + 300, 1)
        for x, y, _, radius in convert_to_pixels(body.spheres).tolist():
            cv2.circle(spheres, (x + 300, y + 300), radius, 1, cv2.FILLED)
        assert spheres.sum() < 1.4 * goose.sum()


@pytest.mark.parametrize(("name", "posture"), POSTURES)
def test_keypoints_stay_near_the_posed_surface(name, posture):
    for body in load_bodies(name, posture):
        for point in ("bill", "head", "neck", "back", "tail", "wingtip_left", "wingtip_right"):
            *position, depth = get_keypoint(body, point)
            gap_m = np.linalg.norm(body.mesh.vertices - position, axis=1).min()
            assert gap_m < depth + 0.012 or (body.medium == "water" and position[2] < 0), point


def test_wingtip_keypoints_follow_spread_wings():
    for body in load_bodies("wild_goose", "flying"):
        assert get_keypoint(body, "wingtip_left")[1] > 0.15
        assert get_keypoint(body, "wingtip_right")[1] < -0.15


def test_landes_goose_has_orange_bill_dark_back_and_white_rear():
    mesh = get_bank("landes_goose").body("alert", 0).mesh
    x, _, z = mesh.rest_positions[mesh.triangles].mean(1).T
    part = np.array(get_bank("landes_goose").species.part_names)[mesh.parts]
    red, green, blue = np.median(sample_triangle_colours(mesh)[part == "bill"], axis=0)
    assert red > green + 40 > blue + 70
    assert np.median(sample_triangle_colours(mesh)[part == "folded_wing"]) < 120
    assert np.median(sample_triangle_colours(mesh)[(part == "trunk") & (x < -0.2) & (z < 0.29)]) > 180


def test_canada_goose_collar_has_a_sharp_boundary():
    mesh = next(body for body in load_bodies("wild_goose", "alert") if body.coat == "canada").mesh
    x, _, z = mesh.rest_positions[mesh.triangles].mean(1).T
    neck = mesh.parts == get_bank("wild_goose").species.part_names.index("neck")
    above_collar_m = z - 0.378 + 0.22 * (x - 0.19)
    brightness = sample_triangle_colours(mesh).mean(1)
    assert brightness[neck & (above_collar_m > 0.02) & (z < 0.5)].max() < 75
    assert brightness[neck & (above_collar_m < -0.022)].min() > 40


def test_variants_have_distinct_meshes_and_textures():
    meshes = [body.mesh for body in load_bodies("landes_goose", "alert")]
    assert len({mesh.key for mesh in meshes}) == len(meshes)
    assert len({mesh.vertices.tobytes() for mesh in meshes}) == len(meshes)
    assert len({mesh.material.texture.tobytes() for mesh in meshes}) == len(meshes)


def test_sleeping_goose_rests_its_bill_on_its_back():
    for body in load_bodies("wild_goose", "sleeping"):
        bill, head, back = (get_keypoint(body, name) for name in ("bill", "head", "back"))
        assert bill[0] < head[0]
        assert bill[2] < back[2] + 0.05


def test_few_variants_approximate_the_coat_weights(load_species_text):
    bank = Bank(
        load_species_text(f"{BALL}coats: {{a: {{share: 3, markings: plain}}, b: {{markings: plain}}}}")
    )
    assert Counter(bank.body("still", variant).coat for variant in range(12))["b"] in (2, 3, 4)


def test_goslings_are_small_and_never_fly():
    swimmers = load_bodies("wild_goose", "swimming", 8)
    assert {is_gosling(body) for body in swimmers} == {False, True}
    for body in swimmers:
        assert (np.ptp(body.mesh.vertices[:, 0]) < 0.5) == is_gosling(body)
    assert not [
        name for name in get_bank("wild_goose").species.get_posture_coats("flying") if "gosling" in name
    ]


def test_down_tufts_protrude_and_use_their_root_colour(load_species_text):
    plain, downy = (
        Bank(load_species_text(f"{BALL}coats: {{a: {{markings: plain, down_m: {down}}}}}"))
        .body("still", 0)
        .mesh
        for down in ("{}", "{ball: 0.03}")
    )
    tufts = slice(len(plain.triangles), None)
    distances_m = np.linalg.norm(downy.rest_positions[downy.triangles[tufts]] - (0, 0, 0.1), axis=2).max(1)
    assert len(distances_m) > 1000
    assert 0.1 < distances_m.min() < distances_m.max() < 0.1 + 1.4 * 0.03
    root_x = downy.rest_positions[downy.triangles[tufts], 0].mean(1)
    assert (sample_triangle_colours(downy)[tufts][root_x > 0.04] == (255, 0, 0)).all()
    assert (sample_triangle_colours(downy)[tufts][root_x < -0.04] == (0, 0, 255)).all()


def test_bank_evicts_least_recently_used_bodies(load_species_text, monkeypatch):
    bank = Bank(load_species_text(f"{BALL}coats: {{a: {{markings: plain}}}}"))
    body_bytes = bank_module._count_mesh_bytes(bank.body("still", 0).mesh)
    monkeypatch.setattr(bank_module, "MAX_RETAINED_BYTES", 2.5 * body_bytes)
    references = [weakref.ref(bank.body("still", variant)) for variant in range(3)]
    assert [reference() is not None for reference in references] == [False, True, True]
    monkeypatch.setattr(bank_module, "MAX_RETAINED_BYTES", 0)
    body_in_use = bank.body("still", 0)
    assert bank.body("still", 0) is body_in_use


@pytest.mark.parametrize("count", [3, 4, 10, 38, 1000])
def test_splits_partition_the_variants(load_species_text, count):
    bank = Bank(load_species_text(f"extends: landes_goose\npostures: {{alert: {{variants: {count}}}}}"))
    splits = [bank.variants(split, "alert") for split in SPLITS]
    assert all(splits)
    assert sorted(variant for split in splits for variant in split) == list(range(count))


def test_body_is_independent_of_cache_state_and_build_order(tmp_path, monkeypatch):
    def serialise_body(body):
        mesh = body.mesh
        arrays = mesh.vertices, mesh.triangles, mesh.uvs, mesh.material.texture, body.spheres, body.keypoints
        return mesh.key, mesh.material.size_m, [(array.dtype, array.tobytes()) for array in arrays]

    after_others = serialise_body(load_bodies("landes_goose", "foraging")[3])
    monkeypatch.setenv("HERDSYNTH_CACHE", str(tmp_path))
    for _ in ("fresh", "cached"):
        assert serialise_body(Bank(get_bank("landes_goose").species).body("foraging", 3)) == after_others


def test_species_edit_invalidates_the_cache(load_species_text):
    before = get_bank("landes_goose").body("alert", 0).mesh
    after = Bank(load_species_text("extends: landes_goose\ncolours.bill: '#0000ff'")).body("alert", 0).mesh
    assert after.key != before.key
    assert np.array_equal(after.vertices, before.vertices)
    assert (sample_triangle_colours(after)[:, 2] - sample_triangle_colours(after)[:, 0]).max() > 200


@pytest.mark.parametrize("module_name", ["numerics.py", "randomness.py"])
def test_shared_module_edit_invalidates_the_cache(load_species_text, tmp_path, monkeypatch, module_name):
    species = load_species_text(f"{BALL}coats: {{a: {{markings: plain}}}}")
    copies = [Path(shutil.copy(path, tmp_path)) for path in SHARED_SOURCE_PATHS]
    monkeypatch.setattr("synth.bodies.bank.SHARED_SOURCE_PATHS", copies)
    original_key = Bank(species).body("still", 0).mesh.key
    (tmp_path / module_name).write_text("# edited", encoding="utf-8")
    assert Bank(species).body("still", 0).mesh.key != original_key


def test_loading_cached_body_imports_no_slow_library():
    script = (
        "import sys; from synth.bodies.bank import Bank; from synth.bodies.species import load_species;"
        "Bank(load_species('landes_goose')).body('lying', 0);"
        "print([name for name in ('scipy', 'skimage', 'numba', 'cv2') if name in sys.modules])"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs[1].strip() == "[]"
