import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import synth
from synth.labels.annotator import transform_to_world
from synth.randomness import RandomStreams
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler, annotate_scene


@pytest.fixture(scope="module")
def sample_scene():
    barn = synth.check("landes_dense")
    sampler = SceneSampler(barn.mix, barn.place)

    def sample_scene(settings, sample_index=0, split="val", seed=0):
        recipe = synth.check("landes_dense", {"image": {"width": 160, "height": 160}, **settings}).recipe
        streams = RandomStreams(seed, sample_index)
        return sampler.sample_scene(sample_parameters(recipe, streams), split, streams)

    return sample_scene


def get_world_vertices(scene):
    return [
        transform_to_world(animal.instance.mesh.vertices, animal.instance) for animal in scene.flock.animals
    ]


def get_positions(scene):
    return np.array([animal.instance.transform[:2, 3] for animal in scene.flock.animals])


def compute_gaps_m(scene):
    """Return the minimum vertex distance for each pair of neighbouring animals."""
    trees, positions = [KDTree(vertices) for vertices in get_world_vertices(scene)], get_positions(scene)
    pairs = [
        (a, b)
        for a, b in combinations(range(len(positions)), 2)
        if np.linalg.norm(positions[a] - positions[b]) < 0.6
    ]
    return np.array([trees[a].query(trees[b].data, distance_upper_bound=0.1)[0].min() for a, b in pairs])


CROWD_SETTINGS = {"animals.count": 40, "animals.clustering": 1, "animals.at_trough": 0, "animals.huddling": 0}


@pytest.mark.parametrize("sample_index", range(2))
def test_crowd_is_grounded_dense_and_collision_free(sample_scene, sample_index):
    crowd = sample_scene(CROWD_SETTINGS, sample_index)
    lowest_z = [vertices[:, 2].min() for vertices in get_world_vertices(crowd)]
    assert lowest_z == pytest.approx([0] * 40, abs=0.005)
    gaps_m = compute_gaps_m(crowd)
    assert gaps_m.min() > 0.005
    assert (gaps_m < 0.08).sum() > 20


def test_negative_clearance_allows_interpenetration(sample_scene):
    crowd = sample_scene(CROWD_SETTINGS | {"animals.clearance_m": -0.1})
    assert compute_gaps_m(crowd).min() < 0.005
    assert 0.05 < crowd.flock.interpenetration_m <= 0.1


def test_at_trough_moves_animals_to_the_feeder(sample_scene):
    def measure_at_trough(fraction):
        settings = {"animals.at_trough": fraction, "animals.count": 12}
        return np.mean([sample_scene(settings, index).flock.at_trough_fraction for index in range(6)])

    assert measure_at_trough(0.9) > max(0.6, measure_at_trough(0) + 0.2)


def test_overfull_pen_terminates_and_reports_the_shortfall(sample_scene):
    metrics = annotate_scene(sample_scene({"animals.count": 2000, "animals.min_distance": 1.5})).metrics
    assert metrics["shortfall"] == 2000 - metrics["placed"] > 1000


def test_lighting_settings_do_not_affect_placement(sample_scene):
    relit = sample_scene({"light.intensity": 0.1, "camera.noise": 0.1})
    assert (get_positions(relit) == get_positions(sample_scene({}))).all()


def test_scenes_differ_by_sample_index_and_seed(sample_scene):
    scenes = [
        sample_scene({"animals.count": 3}, sample_index, seed=seed)
        for sample_index in (0, 1)
        for seed in (0, 1)
    ]
    assert len({get_positions(scene).tobytes() for scene in scenes}) == 4


def test_splits_share_no_body(sample_scene):
    train, val, test = (
        {
            animal.instance.mesh.key
            for animal in sample_scene({"animals.count": 20}, split=split).flock.animals
        }
        for split in ("train", "val", "test")
    )
    assert not (train & val or train & test or val & test)


def test_pitch_is_relative_to_the_mount_and_camera_stays_above_ground(sample_scene):
    nominal, lowered = (
        sample_scene({"camera.pitch": pitch, "camera.mount.height_m": 3}).viewpoint for pitch in (0, -60)
    )
    assert (nominal.view.position[2], nominal.tilt_deg) == (pytest.approx(3), 50)
    assert lowered.tilt_deg == -10
    assert lowered.view.position[2] > 0.8


def test_source_uses_no_global_or_unseeded_generator():
    unseeded = re.compile(
        r"^import random|^from random|default_rng\(\)|np\.random\.(?!default_rng|Generator)", re.M
    )
    sources = Path(synth.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if unseeded.search(path.read_text("utf-8"))] == []
