import math
from itertools import combinations

import numpy as np
from numpy.random import default_rng

from blender_scenes.scene import PinholeCamera
from synth.camera.projection import compute_camera_rotation
from synth.environments.layout_sampler import sample_layout
from synth.environments.prop_placement import PropPlacer, place_props_in_view, rectangle_contains


def sample_view_dependent_props(environment, seed=0, focal_px=200):
    """Return the layout, and the (n, 2) positions added for a camera at y = -6 that looks at the origin."""
    camera = PinholeCamera(160, 120, focal_px, compute_camera_rotation(90, 18.4), np.array([0, -6, 2.0]))
    layout = sample_layout(environment, default_rng(seed))
    props = place_props_in_view(PropPlacer(environment, layout, default_rng(seed)), camera, np.zeros(3)).props
    return layout, np.array([prop.transform[:2, 3] for prop in props[len(layout.props) :]]).reshape(-1, 2)


def test_in_view_props_are_in_the_frustum_and_clear_of_the_sight_line(load_shed):
    environment = load_shed("placements: [{prop: crate, where: in_view, count: 100, distance_m: 5}]")
    x, y = sample_view_dependent_props(environment)[1].T
    assert len(x) > 20
    assert (np.abs(x) < 0.55 * (y + 6.7)).all()
    assert (np.hypot(x, y + 6) < 11).all()
    assert (np.abs(x[y < 0]) > 1).all()


def test_close_up_keeps_minimum_prop_spacing(load_shed):
    environment = load_shed("placements: [{prop: grass, where: in_view, count: 50, distance_m: 5}]")
    _, wide_angle = sample_view_dependent_props(environment)
    _, close_up = sample_view_dependent_props(environment, focal_px=3000)
    assert len(wide_angle) > 35
    assert 0 < len(close_up) < 8
    assert min(math.dist(a, b) for a, b in combinations(close_up, 2)) > 0.15


def test_background_props_are_on_land_behind_the_look_at_point(load_shed):
    environment = load_shed(
        "water: {material: paint, width_m: 20, inland_m: 1}\n"
        "placements: [{prop: crate, where: behind, count: 10, distance_m: [3, 12]}]"
    )
    for seed in range(8):
        layout, positions = sample_view_dependent_props(environment, seed)
        assert len(positions) == 10
        for position in positions:
            assert math.dist(position, (0, -6)) >= 9
            assert not rectangle_contains(layout.water_bounds, *position)
