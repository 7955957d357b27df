import math
from itertools import combinations

import numpy as np
import pytest
from numpy.random import default_rng

from blender_scenes.scene import SunLight
from synth.environments.layout_sampler import sample_layout
from synth.environments.prop_placement import compute_footprints, rectangle_contains
from synth.labels.annotator import transform_to_world


def summarise_layout(layout):
    return [(prop.mesh.key, prop.transform.tolist(), prop.tint) for prop in layout.props], layout.lights


def test_layout_depends_only_on_its_seed(barn):
    expected = summarise_layout(sample_layout(barn, default_rng(0)))
    assert summarise_layout(sample_layout(barn, default_rng(1))) != expected
    assert summarise_layout(sample_layout(barn, default_rng(0))) == expected


def test_layouts_vary_but_use_a_bounded_set_of_meshes(barn):
    layouts = [sample_layout(barn, default_rng(seed)) for seed in range(150)]
    assert len({layout.style.choices["floor"] for layout in layouts}) == 8
    assert {type(layout.lights[0]).__name__ for layout in layouts} == {"SunLight", "PointLight"}
    meshes = {prop.mesh for layout in layouts for prop in layout.props}
    mesh_by_key = {mesh.key: mesh for mesh in meshes}
    assert len(mesh_by_key) < 150
    assert sum(len(mesh.triangles) for mesh in mesh_by_key.values()) < 60_000
    assert all(np.array_equal(mesh_by_key[mesh.key].vertices, mesh.vertices) for mesh in meshes)
    for layout in layouts:
        assert rectangle_contains(layout.pen_bounds, *layout.focus_bounds[:2])
        assert rectangle_contains(layout.pen_bounds, *layout.focus_bounds[2:])


@pytest.mark.parametrize("seed", range(5))
def test_props_do_not_overlap_and_excess_props_are_omitted(load_shed, seed):
    environment = load_shed(
        "placements:\n"
        "- {prop: crate, where: row, distance_m: [0, 2]}\n"
        "- {prop: crate, where: scattered, count: 60, distance_m: [0, 2]}"
    )
    boxes = compute_footprints(sample_layout(environment, default_rng(seed)).obstacles)
    assert 3 < len(boxes) < 40
    assert not any((a[:2] < b[2:]).all() and (b[:2] < a[2:]).all() for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("where", ["walls", "pen", "row", "cross_row", "scattered"])
def test_obstacle_slab_tightly_bounds_its_prop(load_shed, where):
    rule = f"{{prop: crate, where: {where}, every_m: 2, scale: [0.5, 2], feeder: true}}"
    layout = sample_layout(load_shed(f"placements: [{rule}]"), default_rng(3))
    assert len(layout.feeders) == len(layout.obstacles) > 0
    for prop, (x1, y1, x2, y2, radius, min_z, max_z) in zip(layout.props[1:], layout.obstacles, strict=True):
        x, y, z = transform_to_world(prop.mesh.vertices, prop).T
        local_xy = (x + 1j * y - complex(x1, y1)) / complex(x2 - x1, y2 - y1)
        assert (local_xy.real.min(), local_xy.real.max()) == pytest.approx((0, 1), abs=1e-5)
        assert np.abs(local_xy.imag).max() * math.hypot(x2 - x1, y2 - y1) == pytest.approx(radius, abs=1e-5)
        assert (z.min(), z.max()) == pytest.approx((min_z, max_z), abs=1e-5)


def test_soft_prop_is_not_an_obstacle(load_shed):
    environment = load_shed("placements: [{prop: grass, where: scattered, count: 4}]")
    layout = sample_layout(environment, default_rng(0))
    assert (len(layout.props), len(layout.obstacles)) == (5, 0)


def test_theme_overrides_choices_and_adds_placements(load_shed):
    environment = load_shed(
        "choices: {trim: earth}\n"
        "themes:\n  bare: {}\n  red: {choices: {trim: paint}, placements: [{prop: crate, where: scattered}]}"
    )
    layouts = [sample_layout(environment, default_rng(seed)) for seed in range(12)]
    outcomes = {(layout.style.choices["trim"], len(layout.obstacles)) for layout in layouts}
    assert outcomes == {("earth", 0), ("paint", 1)}


@pytest.mark.parametrize("focus_on_water", [True, False])
def test_focus_is_on_water_only_when_requested(load_shed, focus_on_water):
    environment = load_shed("water: {material: paint, offshore_m: [0.5, 3], inland_m: [0.5, 3]}")
    for seed in range(30):
        layout = sample_layout(environment, default_rng(seed), focus_on_water)
        for y in layout.focus_bounds[1::2]:
            assert rectangle_contains(layout.water_bounds, 0, y) == focus_on_water


@pytest.mark.parametrize("sources", ["", "sun: {}", "lamps: {}", "sun: {}, lamps: {}"])
def test_lighting_is_normalised_at_the_focus(load_shed, sources):
    layout = sample_layout(load_shed(f"lighting: {{only: {{{sources}}}}}"), default_rng(1))
    focus = np.append(np.reshape(layout.focus_bounds, (2, 2)).mean(axis=0), 0)
    radiance = np.array(layout.sky.colour)
    for light in layout.lights:
        to_light = np.array(light.direction) if isinstance(light, SunLight) else light.position - focus
        radiance += np.array(light.colour) * to_light[2] / np.linalg.norm(to_light) ** 3 / math.pi
    assert radiance == pytest.approx([1, 1, 1])
