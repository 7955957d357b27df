from dataclasses import replace

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image

from blender_scenes.renderer import Renderer
from blender_scenes.scene import Scene
from synth import check
from synth.environments.layout_sampler import sample_layout
from synth.errors import InputError
from synth.pipeline.job import create_job
from tests.simple_scenes import make_camera_view, make_horizontal_quad, render_scene


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample_barn_layout(*settings, seed=0):
    return sample_layout(check("landes_dense", settings).place, np.random.default_rng(seed))


def write_sunny_hdri(path, radiance=3000):
    """Write a blue sky, with a sun at 30 degrees of elevation and a red marker just below it."""
    image = np.full((256, 512, 3), (0.3, 0.5, 1.0), np.float32)
    image[84:87, 100:103] = radiance
    image[100:120, 90:113] = (1, 0, 0)
    if path.endswith(".exr"):
        OpenEXR.File({}, {"RGB": image}).write(path)
    else:
        cv2.imwrite(path, image[..., ::-1])
    return path


def test_floor_photo_becomes_a_tileable_ground_texture():
    Image.fromarray(np.tile(np.linspace(40, 220, 300).astype(np.uint8), (200, 1))).save("Floor.JPG")
    ground = sample_barn_layout("floor={photos: Floor.JPG, size_m: 2}").props[0].mesh.material
    row = ground.texture[0, :, 0].astype(int)

    assert (ground.size_m, ground.mapping) == (2, "floor")
    assert row[[256, 512, 768]] == pytest.approx((100, 130, 160), abs=3)
    assert np.abs(row - np.roll(row, 1)).max() <= 3


def test_fingerprint_depends_on_photo_content_and_not_its_name():
    for name, grey in (("a.png", 90), ("moved.png", 90), ("other.png", 91)):
        Image.new("L", (8, 8), grey).save(name)
    original, moved, modified = (
        create_job(check("landes_dense", [f"floor.photos={name}.png"])).fingerprint_parts
        for name in ("a", "moved", "other")
    )
    assert original == moved != modified


@pytest.mark.parametrize("name", ["sky.hdr", "sky.exr"])
def test_hdri_lighting_is_neutral_and_its_sun_aligns_with_the_panorama(name):
    layout = sample_barn_layout(f"sky.hdris={write_sunny_hdri(name)}", seed=len(name) + name.count("x"))
    renderer, floor = Renderer(), make_horizontal_quad(-5, 5, -5, 5)
    [sun] = layout.lights
    overhead_camera = make_camera_view(16, 16, 160, tilt_deg=90, position=(0, 0, 2)).canvas
    ground = render_scene(renderer, Scene(overhead_camera, (floor,), layout.lights, layout.sky), "photo")

    assert ground.mean((0, 1)) == pytest.approx((0.5,) * 3, abs=0.03)
    assert np.degrees(np.arcsin(sun.direction[2])) == pytest.approx(30, abs=1)
    forward = np.array([*sun.direction[:2], 0.2]) / np.linalg.norm([*sun.direction[:2], 0.2])
    right = np.cross(forward, (0, 0, 1)) / np.linalg.norm(forward[:2])
    sun_camera = replace(overhead_camera, rotation=np.array([right, np.cross(forward, right), forward]))
    red, _, blue = render_scene(renderer, Scene(sun_camera, (), (), layout.sky))[8, 8]
    assert red > 10 * blue


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sky.hdr", b"", "is not an RGB panorama"),
        ("sky.exr", b"not an image", "is not an RGB panorama"),
        ("sky.hdr", cv2.imencode(".hdr", np.ones((8, 8, 3), np.float32))[1].tobytes(), "twice as wide"),
        (
            "sky.hdr",
            cv2.imencode(".hdr", np.zeros((8, 16, 3), np.float32))[1].tobytes(),
            "casts no white light",
        ),
        ("sky.jpg", b"", "sky.hdris.* ending in .hdr, .exr"),
        ("floor.jpg", b"<html>", "floor.jpg: cannot be read"),
    ],
    ids=["empty", "text", "square", "black", "jpeg", "floor"],
)
def test_check_rejects_invalid_image_file(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        check("landes_dense", [f"{'sky.hdris' if 'sky' in name else 'floor.photos'}={name}"])
