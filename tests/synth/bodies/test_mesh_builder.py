import numpy as np
import pytest

from synth.bodies.bank import Bank
from synth.bodies.skeleton import Skeleton, apply_skinning
from synth.bodies.species import load_species
from synth.errors import InputError

BALL = "ball: {part: ball, bone: middle, at: [0, 0, 0.2], radius_m: 0.2}"
DENT = "dent: {part: ball, bone: middle, at: [0, 0, 0.42], radius_m: 0.08, carve: true}"
KNOB = "knob: {part: ball, bone: middle, at: [0.2, 0, 0.2], radius_m: 0.05}"


@pytest.fixture
def build_body(load_species_text):
    def build_ball(flesh=BALL, layer="{colour: white}", coat=""):
        species = load_species_text(f"""
            name: ball
            label: ball
            length_m: 0.4
            cell_m: 0.025
            bones: {{middle: {{at: [0, 0, 0.2], to: [0.1, 0, 0.2]}}}}
            flesh: {{{flesh}}}
            postures: {{still: {{}}}}
            colours: {{white: "#ffffff", black: "#000000"}}
            markings: {{plain: [{{colour: black}}, {layer}]}}
            coats: {{plain: {{markings: plain, {coat}}}}}
        """)
        return Bank(species).body("still", 0)

    return build_ball


def sample_whiteness(mesh, point):
    nearest = np.linalg.norm(mesh.vertices[mesh.triangles].mean(1) - point, axis=1).argmin()
    column, row = (mesh.uvs[nearest].mean(0) * len(mesh.material.texture)).astype(int)
    return mesh.material.texture[row, column, 0] / 255


def test_carve_subtracts_from_the_sdf(build_body):
    x, y, z = build_body(f"{BALL}, {DENT}").mesh.vertices.T
    assert z[np.hypot(x, y) < 0.02].max() == pytest.approx(0.34, abs=0.006)
    assert z.max() < 0.4


def test_species_with_only_carving_primitives_is_rejected(build_body):
    with pytest.raises(InputError, match="no solid primitive"):
        build_body(DENT)


@pytest.mark.parametrize(("pattern", "on_knob", "in_dent"), [("ridges", 1, 0), ("hollows", 0, 1)])
def test_ridges_and_hollows_patterns_follow_curvature(build_body, pattern, on_knob, in_dent):
    mesh = build_body(f"{BALL}, {DENT}, {KNOB}", f"{{colour: white, pattern: {pattern}, blur: 0.1}}").mesh
    assert sample_whiteness(mesh, (0.25, 0, 0.2)) == on_knob
    assert sample_whiteness(mesh, (0, 0, 0.34)) == in_dent


def test_jagged_increases_blotch_perimeter(build_body):
    def count_edge_pixels(jagged):
        layer = f"{{colour: white, pattern: blotches, size_m: 0.2, cover: 0.5, blur: 0.01, jagged: {jagged}}}"
        return np.count_nonzero(np.diff(build_body(layer=layer).mesh.material.texture[..., 0] > 127))

    assert count_edge_pixels(0.6) > 1.5 * count_edge_pixels(0)


def test_droop_reduces_tuft_height(build_body):
    def measure_tuft_height_m(droop):
        rest = build_body(coat=f"down_m: {{ball: 0.05}}, droop: {droop}").mesh.rest_positions
        return np.linalg.norm(rest - (0, 0, 0.2), axis=1).max() - 0.2

    assert 0 < measure_tuft_height_m(1) < 0.5 * measure_tuft_height_m(0)


def test_coat_is_matt_unless_gloss_is_set(build_body):
    assert build_body().mesh.material.gloss == 0
    material = build_body(coat="gloss: 0.04, roughness: 0.3").mesh.material
    assert (material.gloss, material.roughness) == (0.04, 0.3)


@pytest.mark.parametrize("seed", range(3))
def test_mirror_pose_reflects_bone_tips(seed):
    skeleton = Skeleton(load_species("holstein"))
    pose = np.random.default_rng(seed).normal(size=(len(skeleton.names), 7)) * ([20] * 3 + [0.1] * 4)

    def compute_tips(pose):
        posed = apply_skinning(skeleton.tips, np.eye(len(pose)), skeleton.compute_matrices(pose))
        return dict(zip(skeleton.names, posed, strict=True))

    original, mirrored = compute_tips(pose), compute_tips(skeleton.mirror_pose(pose))
    for bone, opposite_bone in [("head", "head"), ("tail3", "tail3"), ("hindhoof_left", "hindhoof_right")]:
        assert original[bone] * (1, -1, 1) == pytest.approx(mirrored[opposite_bone])
