from dataclasses import replace

import numpy as np
import pytest

from blender_scenes import synchroniser
from blender_scenes.renderer import Renderer
from blender_scenes.scene import PointLight, Scene, Sky, SunLight
from synth import check
from synth.labels.rasteriser import rasterise_instances
from synth.quality.checks import CorrectionLoop
from synth.quality.coverage import SampleAssignment
from synth.sampling.scene_sampler import SceneSampler
from tests.simple_scenes import GREY_MATERIAL, make_camera_view, make_horizontal_quad, make_vertical_quad

OVERHEAD_CAMERA = make_camera_view(32, 32, 320, tilt_deg=90, position=(0, 0, 2)).canvas
FLOOR = make_horizontal_quad(-5, 5, -5, 5)
BLACK_SKY = Sky((0, 0, 0))


def render_index_pass(scene):
    return rasterise_instances(scene.instances, scene.camera).instance_index


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


@pytest.mark.parametrize(
    ("lights", "sky"),
    [
        ((), Sky()),
        ((SunLight((0, 0, 1), (np.pi,) * 3),), BLACK_SKY),
        ((PointLight((0, 0, 3), (9 * np.pi,) * 3),), BLACK_SKY),
    ],
    ids=["sky", "sun", "lamp"],
)
def test_unit_light_gives_floor_unit_irradiance(renderer, lights, sky):
    assert renderer.render_diffuse(
        Scene(OVERHEAD_CAMERA, (FLOOR,), lights, sky), 4
    ).light.mean() == pytest.approx(1, 0.05)


def test_red_floor_bounces_red_light_onto_grey_wall(renderer):
    floor = replace(make_horizontal_quad(-50, 50, -50, 1, z=-1), tint=(1, 0, 0))
    sun = SunLight((0, 0, 1), (np.pi,) * 3, angular_diameter_deg=0)  # grazes the wall
    light = renderer.render_diffuse(
        Scene(make_camera_view(32, 32).canvas, (floor, make_vertical_quad(-5, 5, -1, 5)), (sun,), BLACK_SKY),
        16,
    ).light
    assert light.mean((0, 1)) == pytest.approx((0.5 / 2, 0, 0), abs=0.04)


def test_wall_receives_sky_light_and_floor_bounce(renderer):
    scene = Scene(
        make_camera_view(32, 32).canvas,
        (make_horizontal_quad(-50, 50, -50, 1, z=-1), make_vertical_quad(-5, 5, -1, 5)),
    )
    from_sky, from_floor = 1 / 2, 1 / 2 * 0.5 * 0.65  # the wall hides about a third of its sky
    assert renderer.render_diffuse(scene, 4).light.mean() == pytest.approx(from_sky + from_floor, abs=0.04)


def test_uniform_sky_replaces_previous_panorama(renderer):
    red = Sky(panorama=np.full((4, 8, 3), (255, 0, 0), np.uint8), key="red")
    for sky, colour in ((red, (1, 0, 0)), (Sky((0.2, 0.4, 0.6)), (0.2, 0.4, 0.6)), (red, (1, 0, 0))):
        assert renderer.render_diffuse(Scene(OVERHEAD_CAMERA, (FLOOR,), sky=sky)).light.mean(
            (0, 1)
        ) == pytest.approx(colour, abs=0.05)


def test_cutout_matches_between_cycles_and_rasteriser(renderer):
    fence = replace(GREY_MATERIAL, key="holes", cutout=np.random.default_rng(0).random((8, 8)) < 0.5)
    instances = (
        make_vertical_quad(-0.4, 0.4, -0.4, 0.4, index=1),
        make_vertical_quad(-0.23, 0.21, -0.22, 0.22, y=0.5, material=fence),
    )
    scene = Scene(make_camera_view().canvas, instances)
    index = renderer.render_diffuse(scene).index
    assert 0.2 < index.mean() < 0.5
    assert (index == render_index_pass(scene)).all()


def test_previous_frame_does_not_persist_with_or_without_mesh_eviction(renderer, monkeypatch):
    scenes = [
        Scene(make_camera_view().canvas, (make_vertical_quad(x, x + 0.1, 0, 0.2, index=1),))
        for x in (0, 0.1, 0.2, 0)
    ]
    for limit in (1e9, 0):
        monkeypatch.setattr(synchroniser, "MAX_RESIDENT_BYTES", limit)
        for scene in scenes:
            assert (renderer.render_diffuse(scene).index == render_index_pass(scene)).all()
    assert len(synchroniser.bpy.data.meshes) == len(synchroniser.bpy.data.materials) == 1


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("landes_dense", {"animals.count": 40, "camera.pitch": -35}),
        ("landes_dense", {"animals.count": 20, "camera.pitch": 40, "camera.distortion": "fisheye"}),
        ("geese_outdoors", {"animals.count": 5}),
    ],
)
def test_rasteriser_matches_index_and_depth_passes_in_recipe_scenes(renderer, recipe, settings):
    checked = check(recipe, {"image": {"width": 256, "height": 176}, "animals.huddling": 0, **settings})
    sampler = SceneSampler(checked.mix, checked.place)
    for sample_index, stride in enumerate((1, 2, 3)):
        loop = CorrectionLoop(checked.recipe, SampleAssignment(sample_index, "val"))
        annotated = loop.sample_valid_scene(sampler)
        zbuffer = annotated.labels.zbuffer.subsample(stride)
        passes = renderer.render_diffuse(replace(annotated.sampled_scene.scene, camera=zbuffer.camera))
        is_equal = zbuffer.instance_index == passes.index
        on_animals = (zbuffer.instance_index > 0) | (passes.index > 0)
        assert on_animals.any()
        assert is_equal.mean() >= 0.999
        assert is_equal[on_animals].mean() >= 0.995
        is_surface = zbuffer.inverse_depth > 0
        depth_errors = np.abs(passes.depth_m * zbuffer.inverse_depth - 1)[is_surface]
        assert np.quantile(depth_errors, 0.998) < 1e-3  # the rest are pixel centres on an edge
