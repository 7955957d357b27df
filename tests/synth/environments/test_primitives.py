import math

import numpy as np
import pytest
from numpy.random import default_rng

from synth.environments.asset_cache import EnvironmentAssets
from synth.environments.primitives import build_part
from synth.environments.schema import PropPart


def build_primitive(**settings):
    return build_part(PropPart(material="any", **settings), default_rng(0))


def compute_area_m2(vertices, triangles):
    a, b, c = vertices[triangles].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize(
    ("settings", "expected_m2"),
    [
        ({"shape": "box", "size_m": [1, 2, 3]}, 22),
        ({"shape": "sheet", "size_m": [2, 3, 1]}, 6),
        ({"shape": "tube", "path_m": [[0, 0, 0], [0, 2, 0]], "radius_m": 1}, 6 * math.pi),
        ({"shape": "lathe", "profile_m": [[3, 0], [0, 4]]}, 15 * math.pi),
        ({"shape": "lump", "size_m": [2, 2, 2], "roughness": 0}, 4 * math.pi),
    ],
)
def test_primitive_has_its_analytic_area(settings, expected_m2):
    assert compute_area_m2(*build_primitive(sides=48, **settings)) == pytest.approx(expected_m2, rel=0.01)


def test_part_is_rotated_then_repeated_then_translated():
    vertices, _ = build_primitive(
        shape="box", size_m=[2, 1, 1], turn_deg=[0, 0, 90], copies=3, step_m=[2, 0, 0], at_m=[0, 0, 5]
    )
    assert [*vertices.min(0), *vertices.max(0)] == pytest.approx([-0.5, -1, 5, 4.5, 1, 6])


def test_bundled_props_are_finite_and_within_max_triangle_count(barn, lakeside):
    for environment in (barn, lakeside):
        assets = EnvironmentAssets(environment)
        for name, prop in environment.props.items():
            geometries = [submesh.geometry for submesh in assets.get_submeshes(name, 0)]
            assert all(np.isfinite(vertices).all() for vertices, _ in geometries), name
            triangle_count = sum(len(triangles) for _, triangles in geometries)
            assert 0 < triangle_count <= sum(part.max_triangle_count for part in prop.parts), name
