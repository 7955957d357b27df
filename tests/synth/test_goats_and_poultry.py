import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import synth
from synth.bodies.bank import Bank
from synth.bodies.species import load_species
from synth.datasets.folder import open_dataset
from synth.labels.annotator import transform_to_world
from synth.randomness import RandomStreams
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler

pytestmark = pytest.mark.usefixtures("reuse_workers")

RECIPES = {"saanen_barn": "goat", "broiler_house": "broiler", "duck_barn": "duck"}
GUIDE = Path(__file__).parents[2] / "docs/species.md"


@cache
def get_bank(species):
    return Bank(load_species(species))


def load_bodies(species, posture):
    return [get_bank(species).body(posture, variant) for variant in range(3)]


def get_keypoint(body, name):
    return body.keypoints[body.species.category.keypoints.index(name), :3]


def get_part_vertices(body, name):
    is_part = body.mesh.parts == body.species.part_names.index(name)
    return body.mesh.vertices[body.mesh.triangles[is_part].ravel()]


def iter_placed_animals(recipe, settings, sample_count=2):
    """Yield each animal of a few scenes, with its keypoints in world coordinates and the scene's props."""
    checked = synth.check(recipe, settings)
    scene_sampler, names = SceneSampler(checked.mix, checked.place), checked.species.category.keypoints
    for streams in (RandomStreams(0, index) for index in range(sample_count)):
        scene = scene_sampler.sample_scene(sample_parameters(checked.recipe, streams), "val", streams)
        for animal in scene.flock.animals:
            points = dict(
                zip(names, transform_to_world(animal.keypoints[:, :3], animal.instance), strict=True)
            )
            yield animal, points, scene.props


def transform_to_nearest_prop(point, props):
    """Return a world point in the coordinates of the prop whose origin is nearest."""
    nearest = min(props, key=lambda prop: np.linalg.norm(prop.transform[:3, 3] - point))
    return (np.linalg.inv(nearest.transform) @ [*point, 1])[:3]


@pytest.mark.parametrize(("recipe", "label"), RECIPES.items())
def test_small_render_passes_verification(recipe, label, tmp_path):
    settings = {"image": {"width": 192, "height": 128}, "animals.count": 4, "camera.hfov_deg": 40}
    result = synth.render(recipe, tmp_path, frames=1, settings=settings | {"coverage": []}, workers=1)
    assert not result.failures
    assert not synth.verify(tmp_path).problems
    assert {animal.category for animal in open_dataset(tmp_path).images[0].annotations} == {label}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_bundled_recipe_meets_its_coverage_targets(recipe, tmp_path):
    result = synth.render(recipe, tmp_path)
    assert not result.failures
    assert all(target.met for target in result.manifest.targets)
    assert not synth.verify(tmp_path).problems


def test_goat_ground_contact_when_standing_and_lying():
    hooves = [f"{end}_hoof_{side}" for end in ("fore", "hind") for side in ("left", "right")]
    for goat in load_bodies("saanen_goat", "standing"):
        assert max(get_keypoint(goat, hoof)[2] for hoof in hooves) < 0.05
        assert get_part_vertices(goat, "trunk")[:, 2].min() > 0.4 * get_keypoint(goat, "withers")[2]
    for goat in load_bodies("saanen_goat", "lying"):
        assert get_part_vertices(goat, "trunk")[:, 2].min() < 0.02
        assert get_keypoint(goat, "withers")[2] < 0.42


def test_feeding_goat_reaches_through_the_fence_into_the_trough():
    goats = list(iter_placed_animals("saanen_barn", {"animals.postures": "feeding", "animals.count": 3}))
    assert len(goats) >= 4
    for _, points, props in goats:
        troughs = [
            prop for prop in props if prop.mesh.bounding_box_corners[0, 1] == pytest.approx(-0.6, abs=0.03)
        ]
        muzzle, poll, withers = (
            transform_to_nearest_prop(points[name], troughs) for name in ("muzzle", "poll", "withers")
        )
        assert -0.56 < muzzle[1] < poll[1] < 0 < withers[1]
        assert 0.2 < muzzle[2] < 0.4


def test_rearing_goat_has_hind_feet_on_ground_and_forefeet_on_rail():
    goats = list(iter_placed_animals("saanen_barn", {"animals.postures": "rearing", "animals.count": 2}))
    assert len(goats) >= 2
    for _, points, props in goats:
        forefeet = (points["fore_hoof_left"] + points["fore_hoof_right"]) / 2
        fences = [prop for prop in props if 0.84 < prop.mesh.bounding_box_corners[-1, 2] < 1.2]
        assert transform_to_nearest_prop(forefeet, fences)[1:] == pytest.approx([0, 0.87], abs=0.07)
        assert max(points["hind_hoof_left"][2], points["hind_hoof_right"][2]) < 0.05
        assert points["withers"][2] > points["tail_base"][2] + 0.4


def test_broiler_geometry_matches_each_posture():
    for bird in load_bodies("broiler", "sitting"):
        assert get_part_vertices(bird, "trunk")[:, 2].min() == 0
    for bird in load_bodies("broiler", "standing"):
        assert get_part_vertices(bird, "middle_toe")[:, 2].min() < 0.006
        assert get_part_vertices(bird, "trunk")[:, 2].min() > 0.02
    for bird in load_bodies("broiler", "pecking"):
        assert get_keypoint(bird, "bill")[2] < 0.04
    for bird in load_bodies("broiler", "stretching"):
        assert (
            np.abs(get_part_vertices(bird, "spread_wing")[:, 1]).max()
            > 1.4 * np.abs(get_part_vertices(bird, "trunk")[:, 1]).max()
        )


def test_feeding_broiler_has_its_bill_in_a_pan():
    birds = list(iter_placed_animals("broiler_house", {"animals.postures": "feeding", "animals.count": 8}))
    assert len(birds) >= 8
    for _, points, props in birds:
        pans = [
            prop for prop in props if prop.mesh.bounding_box_corners[-1, 0] == pytest.approx(0.17, abs=0.003)
        ]
        x, y, z = transform_to_nearest_prop(points["bill"], pans)
        assert np.hypot(x, y) < 0.15
        assert 0.03 < z < 0.1


def test_substitute_postures_keep_the_flock_coat_when_pans_are_full():
    settings = {"animals.postures": {"feeding": 9, "standing": 1}, "animals.count": 70}
    birds = [bird.attributes for bird, *_ in iter_placed_animals("broiler_house", settings, sample_count=1)]
    assert sum(bird["posture"] == "standing" for bird in birds) > 20
    coats = [bird["coat"] for bird in birds]
    assert max(map(coats.count, coats)) >= len(birds) - 1


def test_guide_yaml_reproduces_the_bundled_duck(tmp_path):
    *steps, recipe = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)[:4]
    (tmp_path / "my_duck.yaml").write_text("".join(steps))
    (tmp_path / "my_barn.yaml").write_text(recipe)
    assert synth.check(tmp_path / "my_barn.yaml").species == load_species("white_duck")


def test_foraging_duck_is_small_and_white_with_its_bill_near_the_floor():
    for duck in load_bodies("white_duck", "foraging"):
        assert np.median(duck.mesh.material.texture) > 170
        assert np.ptp(get_part_vertices(duck, "trunk")[:, 0]) < 0.45
        assert get_keypoint(duck, "bill")[2] < 0.1


def test_guide_piglet_stands_on_four_legs(tmp_path):
    text = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)[4]
    (tmp_path / "piglet.yaml").write_text(text)
    vertices = Bank(load_species(tmp_path / "piglet.yaml")).body("standing", 0).mesh.vertices
    assert len({(x > 0, y > 0) for x, y, z in vertices if z < 0.04}) == 4
