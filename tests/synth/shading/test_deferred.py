from dataclasses import replace

import numpy as np
import pytest

from blender_scenes.materials import PASS_ALBEDO
from blender_scenes.renderer import Renderer
from blender_scenes.scene import Material, PointLight, Scene, Sky, SunLight
from tests.simple_scenes import (
    GREY_MATERIAL,
    make_camera_view,
    make_horizontal_quad,
    make_quad,
    make_vertical_quad,
    render_scene,
)

# The floor point (x, y) projects to (48 + 100 x, 48 - 100 y).
OVERHEAD_CAMERA = make_camera_view(96, 96, 200, tilt_deg=90, position=(0, 0, 2)).canvas
FLOOR = make_horizontal_quad(-5, 5, -5, 5)
BLACK_SKY = Sky((0, 0, 0))
ZENITH_SUN = SunLight((0, 0, 1), (np.pi,) * 3)
BLACK = np.zeros((4, 4, 3), np.uint8)
QUALITIES = ("draft", "standard", "photo")


@pytest.fixture(scope="module")
def renderer():
    return Renderer()


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize(
    ("lights", "sky"),
    [((), Sky()), ((ZENITH_SUN,), BLACK_SKY), ((PointLight((0, 0, 3), (9 * np.pi,) * 3),), BLACK_SKY)],
    ids=["sky", "sun", "lamp"],
)
def test_unit_light_renders_floor_at_its_albedo(renderer, lights, sky, quality):
    camera = make_camera_view(17, 23, 200, tilt_deg=90, position=(0, 0, 2)).canvas
    image = render_scene(renderer, Scene(camera, (FLOOR,), lights, sky), quality)
    assert image.shape == (23, 17, 3)
    assert image == pytest.approx(0.5, rel=0.08)


def test_texture_keeps_full_resolution_between_lighting_samples(renderer):
    stripes = np.tile(np.array([0, 255], np.uint8)[None, :, None], (2, 1, 3))
    material = Material("stripes", stripes, size_m=0.02, mapping="floor")  # one texel per pixel
    scene = Scene(OVERHEAD_CAMERA, (make_horizontal_quad(-5, 5, -5, 5, material=material),))
    image = render_scene(renderer, scene, strides=(4, 4, 4))
    assert image[:, ::2].max() < 0.02
    assert image[:, 1::2].min() > 0.9


@pytest.mark.parametrize("quality", QUALITIES)
@pytest.mark.parametrize("size", [(64, 64), (61, 47)])
def test_object_stays_centred_on_its_mask(renderer, quality, size):
    lamp = Material("lamp", BLACK + 255, glow=1)
    camera = make_camera_view(*size).canvas
    scene = Scene(camera, (make_vertical_quad(-0.151, 0.151, -0.101, 0.101, material=lamp),), sky=BLACK_SKY)
    weights = render_scene(renderer, scene, quality)[..., 0]
    centroid = (np.indices(weights.shape) * weights).sum((1, 2)) / weights.sum()
    assert centroid[::-1] + 0.5 == pytest.approx(np.divide(size, 2), abs=0.51 if quality == "draft" else 0.05)


def test_shadow_does_not_leak_onto_the_object_that_casts_it(renderer):
    roof = make_horizontal_quad(-0.1, 0.1, -0.1, 0.1, z=0.05, index=1)
    sun = SunLight((0.8, 0, 0.6), (np.pi / 0.6,) * 3, angular_diameter_deg=0)
    scene = Scene(OVERHEAD_CAMERA, (FLOOR, roof), (sun,), BLACK_SKY)
    profile = render_scene(renderer, scene, strides=(3, 3, 3))[44:52, :, 0].mean(0)
    assert profile[39:57] == pytest.approx(0.5, abs=0.06)  # the roof starts at column 38
    assert profile[34:37].max() < 0.12  # the shadow spans columns 32 to 37


def test_part_between_samples_is_shaded_by_its_own_normal(renderer):
    """A strip one pixel wide, in a column without samples, is tilted 60 degrees from the sun."""
    strip = make_quad([(0, -1, 0.001), (0.01, -1, 0.0183), (0.01, 1, 0.0183), (0, 1, 0.001)], index=1)
    scene = Scene(OVERHEAD_CAMERA, (FLOOR, strip), (ZENITH_SUN,), Sky((0.05,) * 3))
    profile = render_scene(renderer, scene, strides=(4, 4, 4))[40:56, :, 0].mean(0)
    assert profile[48] / profile[40] == pytest.approx(0.5, abs=0.08)


def test_crease_between_two_animals_is_darker_than_the_same_crease_between_props(renderer):
    def render_profile(indices):
        slopes = [[(0, -1, 0.1), (x, -1, 0.4), (x, 1, 0.4), (0, 1, 0.1)] for x in (-0.2, 0.2)]
        instances = [make_quad(corners, index=index) for corners, index in zip(slopes, indices, strict=True)]
        scene = Scene(OVERHEAD_CAMERA, (FLOOR, *instances), (), Sky())
        return render_scene(renderer, scene, strides=(3, 3, 3))[40:56, :, 0].mean(0)

    ratios = render_profile((1, 2)) / render_profile((0, 0))
    assert ratios[47:49].max() < 0.7
    assert ratios[[38, 58]] == pytest.approx(1, abs=0.03)


def test_slanted_edge_is_antialiased(renderer):
    lamp = Material("lamp", BLACK + 255, glow=1)
    slope = 0.125
    wedge = make_quad([(-1, 1, -1), (1, 1, -1), (1, 1, slope), (-1, 1, -slope)], material=lamp)
    image = render_scene(renderer, Scene(make_camera_view().canvas, (wedge,), sky=BLACK_SKY))[..., 0]
    expected_heights = 50 + slope * (np.arange(100) + 0.5 - 50)
    assert image.sum(0)[10:90] == pytest.approx(expected_heights[10:90], abs=0.1)  # 0.44 if aliased


def test_highlight_matches_the_ggx_peak_at_any_stride(renderer):
    wet = Material("wet", BLACK, gloss=0.08, roughness=0.27)
    scene = Scene(
        OVERHEAD_CAMERA, (make_horizontal_quad(-5, 5, -5, 5, material=wet),), (ZENITH_SUN,), BLACK_SKY
    )
    expected_peak = 0.08 / (4 * 0.27**4)
    for stride in (1, 6):
        image = render_scene(renderer, scene, strides=(stride,) * 3)
        assert 0.85 < image.max() / expected_peak < 1.05
        assert image[0, 0, 0] < expected_peak / 10


def test_mirror_reflects_the_texture_of_an_animal(renderer):
    water = Material("mirror", BLACK, gloss=1, roughness=0.01, glow=1)
    red_and_blue = np.array([[(255, 0, 0)] * 4 + [(0, 0, 255)] * 4] * 8, np.uint8)
    animal = make_vertical_quad(-0.4, 0.4, 0, 1, y=2, index=1, material=Material("coat", red_and_blue))
    camera = make_camera_view(position=(0, 0, 0.2)).canvas
    image = render_scene(
        renderer, Scene(camera, (make_horizontal_quad(-9, 9, -9, 9, material=water), animal))
    )
    left, right = image[70:85, 36:44].mean((0, 1)), image[70:85, 56:64].mean((0, 1))
    assert left[0] > 0.3 > 5 * left[2]
    assert right[2] > 0.3 > 5 * right[0]


def test_ripples_tilt_the_reflection_in_every_frame(renderer):
    panorama = np.zeros((8, 16, 3), np.uint8)
    panorama[:, 4:12, 0], panorama[:, :4, 2], panorama[:, 12:, 2] = 255, 255, 255  # +x is red, -x is blue
    for slope_value, channel in ((170, 0), (86, 2), (170, 0)):
        slopes = np.full((4, 4, 3), (slope_value, 128, 128), np.uint8)
        water = Material(f"tilted {slope_value}", BLACK, gloss=1, roughness=0.01, glow=1, ripples=slopes)
        surface = make_horizontal_quad(-5, 5, -5, 5, material=water)
        image = render_scene(
            renderer, Scene(OVERHEAD_CAMERA, (surface,), sky=Sky(panorama=panorama, key="halves"))
        )
        assert image[32:64, 32:64].mean((0, 1)) == pytest.approx(np.eye(3)[channel], abs=0.1)


def test_visible_sky_matches_the_sky_that_lights_the_scene(renderer):
    panorama = np.random.default_rng(0).integers(60, 255, (8, 16, 3), np.uint8)
    sky = Sky((0.9, 1, 1.1), panorama, "random", rotation_deg=70)
    scene = Scene(make_camera_view(64, 64, 40, tilt_deg=-20).canvas, (), sky=sky)
    cycles_sky = renderer.render_diffuse(scene).light * PASS_ALBEDO
    assert np.abs(render_scene(renderer, scene) - cycles_sky).mean() < 0.02


def test_moving_object_leaves_distant_lighting_unchanged(renderer):
    wall = make_vertical_quad(-5, 5, 0, 0.3, y=0.2)
    frames = []
    for x in (0.3, 0.31):
        animal = make_horizontal_quad(x, x + 0.05, -0.45, -0.4, z=0.02, index=1)
        frames.append(render_scene(renderer, Scene(OVERHEAD_CAMERA, (FLOOR, wall, animal))))
    assert np.abs(frames[0] - frames[1])[:, :32].max() < 0.01


def test_saving_a_scene_does_not_change_later_renders(renderer, tmp_path):
    floor = replace(FLOOR, mesh=replace(FLOOR.mesh, material=replace(GREY_MATERIAL, mapping="floor")))
    scene = Scene(OVERHEAD_CAMERA, (floor, make_vertical_quad(-1, 1, 0, 0.3, y=0.2)), (ZENITH_SUN,))
    before = render_scene(renderer, scene)
    renderer.save_blend(scene, tmp_path / "scene.blend")
    assert render_scene(renderer, scene) == pytest.approx(before, abs=1e-4)
