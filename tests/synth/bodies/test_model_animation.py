"""Animations of imported models: scale, root motion, shape keys and object transforms."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from synth import check
from synth.bodies.bank import Bank
from synth.bodies.model_import import name_postures
from synth.bodies.species import load_species
from synth.errors import InputError
from synth.labels.annotator import transform_to_world
from tests.simple_scenes import sample_clip

# The body's length, width and height, then the x and z of its muzzle relative to its rear top edge.
REST, LOWERED = (1.6, 0.4, 0.4, 1.6, -0.1), (1.6, 0.4, 0.7, 1.6, -0.6)
EXPECTED_GEOMETRY = {
    "unrigged": {"Graze": LOWERED, "Grow": REST, "Roam": REST, "Nod": LOWERED},
    "rigged": {
        "Graze": LOWERED,
        "Reach": (1.8, 0.4, 0.7, 1.8, -0.6),
        **dict.fromkeys(("Grow", "Shrink", "Swell", "Roam"), REST),
    },
}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    script = Path(__file__).with_name("build_animated_models.py")
    subprocess.run([sys.executable, script, directory], check=True)
    return directory


def measure_body(body):
    vertices = body.mesh.vertices
    muzzle_x, _, muzzle_z = body.keypoints[0, :3]
    return *np.ptp(vertices, axis=0), muzzle_x - vertices[:, 0].min(), muzzle_z - vertices[:, 2].max()


@pytest.mark.parametrize("suffix", ["glb", "blend"])
@pytest.mark.parametrize("name", EXPECTED_GEOMETRY)
def test_actions_deform_mesh_and_keypoints_and_keep_size_and_heading(
    model_directory, load_species_text, name, suffix
):
    expected_geometry = EXPECTED_GEOMETRY[name]
    bones, muzzle_bone = ("{neck: Neck}", "neck") if name == "rigged" else ("{}", "body")
    postures = ", ".join(f"{action.lower()}: {{action: {action}}}" for action in expected_geometry)
    species = load_species_text(
        f"model: {{file: {model_directory / name}.{suffix}, bones: {bones}}}\nbuild: {{}}\n"
        f"keypoints: {{muzzle: {{bone: {muzzle_bone}, at: [0.8, 0, 0.3]}}}}\n"
        f"postures: {{rest: {{}}, {postures}}}"
    )
    bank = Bank(species)
    for action, expected in (expected_geometry | {"Rest": REST}).items():
        body = bank.body(action.lower(), 1)
        assert measure_body(body) == pytest.approx(expected, abs=0.02), action
        assert np.abs(body.mesh.vertices).max() < 1, action


def test_model_without_armature_uses_its_actions_as_postures(model_directory):
    assert set(load_species(model_directory / "unrigged.glb").postures) == {"graze", "grow", "roam", "nod"}


def test_model_without_walk_animation_glides_in_video(model_directory):
    settings = f"animals.species={model_directory / 'unrigged.glb'}", "video.flow=dense", "video.stops=0"
    clip = sample_clip("landes_passage", *settings, "animals.spray_marks=1", "animals.scale=0.5")
    annotations = [annotation for frame in range(0, 150, 15) for annotation in clip.annotate_frame(frame)[0]]
    assert {annotation.category for annotation in annotations} == {"unrigged"}
    assert len({annotation.track_id for annotation in annotations}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("route", ["lane", "pen"])
def test_walk_animation_keeps_planted_feet_still(model_directory, route):
    species = f"animals.species={model_directory / 'walker.blend'}"
    assert check("landes_dense", [species]).species.gait is None
    assert check("cattle_chute", [species]).species.gait.stride_m == pytest.approx(0.8, abs=0.01)
    settings = ["video.flows.medium=0.3"] if route == "lane" else ["video.route=pen", "animals.count=2"]
    clip, soles, slips_m = sample_clip("cattle_pasture", species, *settings), {}, []
    for frame in range(200):
        previous, soles = soles, {}
        for animal in clip.get_scene(frame).flock.animals:
            vertices = soles[animal.track_id] = transform_to_world(
                animal.instance.mesh.vertices, animal.instance
            )
            if animal.track_id in previous and np.linalg.norm(animal.velocity_m_s) > 0.5:
                is_planted = np.maximum(vertices, previous[animal.track_id])[:, 2] < 0.001
                slips_m += np.linalg.norm(vertices - previous[animal.track_id], axis=1)[is_planted].tolist()
    assert len(slips_m) > 50 and np.median(slips_m) < 0.008  # the body moves 0.02 to 0.04 m, and may turn


def test_action_that_tears_the_model_apart_is_rejected(model_directory):
    with pytest.raises(
        InputError, match=r"the animation Explode makes rigged.glb 3\d.\d times its rest size"
    ):
        load_species(model_directory / "rigged.glb")


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (["Armature|Walk", "Graze"], ["armature_walk", "graze"]),
        ([3 * "AnimalArmature|" + name for name in ("Walk", "Eat")], ["walk", "eat"]),
        (["Walk", "walk", "行走", "吃草"], ["walk", "walk_2", "the_", "the_2"]),
    ],
)
def test_every_action_has_its_own_posture_name(actions, expected):
    assert name_postures(actions) == dict(zip(expected, actions, strict=True))
