"""Huddling, walls, trunk boxes and coat patches, measured on the meshes and labels of sampled scenes."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from scipy.spatial import KDTree

from synth import check
from synth.datasets.label_rules import LabelRules
from synth.errors import InputError
from synth.labels.annotator import transform_to_world
from synth.randomness import RandomStreams
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler, annotate_scene
from synth.shading.gbuffer import build_gbuffer
from synth.shading.textures import compute_albedo, compute_gloss_layer

PIGS = "pig_pen", "animals.postures={lying_on_side: 2, lying_on_belly: 2, standing: 1}", "animals.coats=pink"
BROILERS = "broiler_house", "animals.postures={sitting: 3, standing: 1}"
COMMON = "coverage=[]", "animals.count=10", "animals.at_walls=0", "camera.overlay.privacy_masks=0"
UNSOILED = "animals.dirt=0", "animals.wetness=0", "animals.spray_marks=0"


@cache
def sample_scene(recipe, *settings, seed=0):
    checked, streams = check(recipe, [*COMMON, *settings]), RandomStreams(seed, 0)
    parameters = sample_parameters(checked.recipe, streams)
    return SceneSampler(checked.mix, checked.place).sample_scene(parameters, "val", streams)


def get_world_vertices(instance):
    is_flattened = instance.flattened_vertices is not None
    return transform_to_world(
        instance.flattened_vertices if is_flattened else instance.mesh.vertices, instance
    )


def compute_winding_numbers(points, corners):
    """The generalised winding number of (m, 3, 3) triangles: near 1 inside the mesh, and near 0 outside."""
    offsets = (corners - points[:, None, None]).astype(np.float32)
    a, b, c = np.moveaxis(offsets / np.linalg.norm(offsets, axis=-1, keepdims=True).clip(1e-9), 2, 0)
    cosines = 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
    return np.abs(np.arctan2(np.vecdot(a, np.cross(b, c)), cosines).sum(1)) / (2 * np.pi)


def measure_penetration_m(instances, cell_m):
    """Return the largest distance from a vertex inside another animal to that animal's surface."""
    depth_m, weights = 0, np.random.default_rng(0).dirichlet([1, 1, 1], 6)
    surfaces = [get_world_vertices(instance)[instance.mesh.triangles] for instance in instances]
    trees = [KDTree((weights @ corners).reshape(-1, 3)) for corners in surfaces]
    for first, second in permutations(range(len(instances)), 2):
        points, tree = get_world_vertices(instances[first])[::5], trees[second]
        points = points[((points > tree.mins) & (points < tree.maxes)).all(1)]
        distances_m = tree.query(points)[0]
        candidates = np.flatnonzero((distances_m > 0.2 * cell_m) & (distances_m < 3 * cell_m))[:25]
        is_inside = compute_winding_numbers(points[candidates], surfaces[second]) > 0.7
        depth_m = max(depth_m, distances_m[candidates][is_inside].max(initial=0))
    return depth_m


def measure_gaps_m(instances):
    vertices = [get_world_vertices(instance) for instance in instances]
    others = (KDTree(np.vstack(vertices[:index] + vertices[index + 1 :])) for index in range(len(vertices)))
    return np.array([tree.query(own[::2])[0].min() for tree, own in zip(others, vertices, strict=True)])


@pytest.mark.parametrize(("settings", "seed"), [(PIGS, 0), (BROILERS, 0)])
def test_huddled_bodies_touch_without_interpenetration(settings, seed):
    flock = sample_scene(*settings, "animals.huddling=1", seed=seed).flock
    instances, species = [animal.instance for animal in flock.animals], flock.bodies[0].species
    rigid = [replace(instance, flattened_vertices=None) for instance in instances]
    assert np.median(measure_gaps_m(instances)) < 0.4 * species.cell_m  # vertices are up to a cell apart
    assert measure_penetration_m(instances, species.cell_m) < 0.25 * species.cell_m
    assert measure_penetration_m(rigid, species.cell_m) > 0.3 * species.cell_m
    assert flock.interpenetration_m < 1e-6


def test_huddled_animals_do_not_penetrate_distractors():
    distractors = "animals.distractors=saanen_goat", "animals.distractor_count=3", "animals.count=4"
    scene = sample_scene(*PIGS, "animals.huddling=1", *distractors)
    instances, cell_m = scene.scene.instances[len(scene.props) :], scene.flock.bodies[0].species.cell_m
    rigid = [replace(instance, flattened_vertices=None) for instance in instances]
    assert len(instances) == 7
    assert measure_penetration_m(instances, cell_m) < 0.25 * cell_m < measure_penetration_m(rigid, cell_m)


def test_some_huddled_animals_rest_on_a_neighbour_with_one_side_on_the_ground():
    flocks = [sample_scene(*PIGS, "animals.huddling=1", seed=seed).flock for seed in (0, 1)]
    tilted = [animal.instance for flock in flocks for animal in flock.animals]
    tilted = [instance for instance in tilted if instance.transform[2, :2].any()]
    assert tilted
    for instance in tilted:
        assert abs(transform_to_world(instance.mesh.vertices, instance)[:, 2].min()) < 1e-6


def test_no_mesh_is_flattened_without_huddling():
    animals = sample_scene(*PIGS, "animals.huddling=0").flock.animals
    assert [animal.instance.flattened_vertices for animal in animals] == [None] * 10


def test_the_later_of_huddling_and_clearance_applies():
    assert sample_scene(*PIGS, "animals.clearance_m=0.05").flock.contact_spheres is None
    assert check("cattle_pasture", {"animals.huddling": 0.5}).recipe.animals.clearance_m == (0, 0)


def test_at_walls_puts_animals_against_partitions(tmp_path):
    place = tmp_path / "pen.yaml"
    placements = "[{prop: pen_rails, where: partitions, count: 4, every_m: 1}]"
    place.write_text(f"extends: pig_barn\nlength_m: 6\nwidth_m: 5\nnext_door: 0\nplacements: {placements}")
    settings = f"place={place}", "animals.huddling=0", "animals.at_trough=0", "camera.position_m=[0, 0, 4.8]"

    def measure_wall_distances_m(fraction):
        scene = sample_scene(*PIGS, *settings, "camera.hfov_deg=115", f"animals.at_walls={fraction}")
        extents = [
            np.abs(get_world_vertices(animal.instance)[:, :2]).max(0) for animal in scene.flock.animals
        ]
        return ((3, 2.5) - np.array(extents)).min(1)

    at_walls = measure_wall_distances_m(1)
    assert at_walls.min() > 0
    assert np.median(at_walls) < 0.2 < np.median(measure_wall_distances_m(0))


def test_trunk_box_bounds_the_visible_trunk_pixels():
    scene = sample_scene(*PIGS, "animals.huddling=1", "camera.distortion=0")
    labels = annotate_scene(scene).labels
    zbuffer, expected = labels.zbuffer, []
    for animal, body in zip(scene.flock.animals, scene.flock.bodies, strict=True):
        rows, columns = np.nonzero(zbuffer.instance_index == animal.instance.index)
        part_names = np.array(body.species.part_names)[body.mesh.parts[zbuffer.triangle_index[rows, columns]]]
        rows, columns = rows[part_names == "trunk"], columns[part_names == "trunk"]
        if len(rows):
            expected.append((columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1))
    rules = LabelRules(box="trunk", min_visibility=0, min_pixels=1, max_truncation=1)
    assert [label.bbox for label in rules.apply_to_annotations(labels.annotations)] == expected
    assert expected != [label.bbox for label in labels.annotations]

    with pytest.raises(InputError, match="needs trunk boxes"):
        rules.apply_to_annotations([replace(labels.annotations[0], trunk_bbox=None)])
    with pytest.raises(InputError, match="axis-aligned"):
        check("pig_pen", ["labels.box=trunk", "labels.yolo=obb"])


@pytest.mark.parametrize(
    ("setting", "changed_range"),
    [
        ("animals.dirt=0.5", (0.3, 0.95)),
        ("animals.wetness=0.5", (0.3, 0.8)),
        ("animals.spray_marks=1", (0.01, 0.2)),
    ],
)
def test_coat_patches_change_only_the_albedo_of_animals(setting, changed_range):
    clean, patched = (annotate_scene(sample_scene(*PIGS, *UNSOILED, *extra)) for extra in ([], [setting]))
    assert patched.labels.annotations == clean.labels.annotations
    albedos, reflectances = [], []
    for annotated in clean, patched:
        scene = annotated.sampled_scene.scene
        gbuffer = build_gbuffer(scene, annotated.labels.zbuffer)
        albedos.append(compute_albedo(gbuffer))
        reflectances.append(compute_gloss_layer(gbuffer).reflectance.sum())
    is_changed, is_animal = (
        np.abs(albedos[0] - albedos[1]).max(1) > 0.02,
        clean.labels.zbuffer.instance_index.ravel() > 0,
    )
    assert not is_changed[~is_animal].any()
    assert changed_range[0] < is_changed[is_animal].mean() < changed_range[1]
    assert (reflectances[1] > reflectances[0]) == ("wetness" in setting)
