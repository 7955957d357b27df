import gc
from dataclasses import replace

import numpy as np
import pytest

from blender_scenes.scene import Instance, Material, Mesh, Scene
from synth.labels.rasteriser import rasterise_instances
from synth.shading import gbuffer as gbuffer_module
from synth.shading import textures
from synth.shading.gbuffer import build_gbuffer, compute_normal_pass
from synth.shading.textures import bake_texture_mapping, compute_albedo
from tests.simple_scenes import (
    GREY_MATERIAL,
    make_camera_view,
    make_horizontal_quad,
    make_quad,
    make_vertical_quad,
)

CAMERA = make_camera_view().canvas
NOISE = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)


def render_albedo(instance, camera=CAMERA):
    gbuffer = build_gbuffer(Scene(camera, (instance,)), rasterise_instances([instance], camera))
    return compute_albedo(gbuffer).reshape(camera.height, camera.width, 3)


def test_texture_row_0_is_at_v_0_and_tint_and_stain_multiply_it():
    texture = np.zeros((8, 8, 3), np.uint8)
    texture[:4, :4], texture[4:, 4:] = (255, 0, 0), (0, 255, 255)
    material = Material("quadrants", texture, stain=GREY_MATERIAL.texture)
    albedo = render_albedo(
        replace(make_vertical_quad(-0.5, 0.5, -0.5, 0.5, material=material), tint=(1, 1, 0.5))
    )
    assert albedo[75, 25] == pytest.approx((0.5, 0, 0), abs=0.01)
    assert albedo[25, 75] == pytest.approx((0, 0.5, 0.25), abs=0.01)


def test_subpixel_texture_does_not_alias():
    checkerboard = (np.indices((256, 256)).sum(0) % 2 * 255).astype(np.uint8)
    material = Material("fine", np.dstack([checkerboard] * 3), size_m=0.13, mapping="wall")
    assert render_albedo(make_vertical_quad(-5, 5, -5, 5, material=material)).std() < 0.01


@pytest.mark.parametrize("mapping", ["floor", "wall"])
def test_baked_uvs_reproduce_a_world_space_mapping(mapping):
    material = Material("noise", NOISE, size_m=1.7, mapping=mapping)
    transform = np.array([(0.8, -0.6, 0, 0.3), (0.6, 0.8, 0, 1), (0, 0.5, 1, -0.4), (0, 0, 0, 1)])
    instance = Instance(
        make_horizontal_quad(-1, 1, -0.3, 1, material=material).mesh, transform, texture_shift=0.37
    )
    baked = bake_texture_mapping(instance, "0")
    baked = replace(baked, mesh=replace(baked.mesh, material=replace(material, mapping="uv")))
    expected = render_albedo(instance)
    assert expected.std() > 0.1
    assert np.quantile(np.abs(render_albedo(baked) - expected), 0.99) < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_normals_of_a_stretched_sphere_match_the_ellipsoid(seed):
    rng = np.random.default_rng(seed)
    latitudes, longitudes = np.meshgrid(
        np.linspace(-1.5, 1.5, 40), np.linspace(0, 2 * np.pi, 80, endpoint=False)
    )
    points = np.dstack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
    )
    a = np.arange(80 * 40).reshape(80, 40)
    b = np.roll(a, 1, axis=0)
    corners = [(a[:, 1:], a[:, :-1], b[:, 1:]), (a[:, :-1], b[:, :-1], b[:, 1:])]
    triangles = np.concatenate([np.dstack(corner).reshape(-1, 3) for corner in corners])
    triangles = triangles[:, :: (-1) ** seed]  # meshes are double-sided
    mesh = Mesh("sphere", points.reshape(-1, 3), triangles, np.zeros((len(triangles), 3, 2)), GREY_MATERIAL)
    radii, transform = rng.uniform(0.3, 0.8, 3), np.diag([1.0] * 4)
    transform[:3] = np.column_stack([np.diag(radii), (0, 2, 0)])
    scene = Scene(CAMERA, (Instance(mesh, transform),))
    zbuffer = rasterise_instances(scene.instances, CAMERA)

    is_surface = zbuffer.draw_index >= 0
    gradients = (build_gbuffer(scene, zbuffer).coordinates[is_surface.ravel(), :3] - (0, 2, 0)) / radii**2
    expected = gradients / np.linalg.norm(gradients, axis=1, keepdims=True) @ CAMERA.rotation.T
    normals = compute_normal_pass(scene, zbuffer)
    assert (normals[is_surface] * expected).sum(1).min() > 0.99
    assert not normals[~is_surface].any()


def test_interpolated_normals_never_face_away_from_the_camera():
    wedge = make_quad([(-0.3, 1, -0.3), (0.3, 1, -0.3), (0.3, 1, 0.3), (0.29, 1.5, -0.29)])
    scene = Scene(CAMERA, (replace(wedge, mesh=replace(wedge.mesh, smooth=True)),))
    zbuffer = rasterise_instances(scene.instances, CAMERA)
    gbuffer = build_gbuffer(scene, zbuffer)
    assert (gbuffer.normals * gbuffer.coordinates[:, :3]).sum(1).max() > 0.01
    normals = compute_normal_pass(scene, zbuffer).reshape(-1, 3)
    assert (normals * (gbuffer.coordinates[:, :3] @ CAMERA.rotation.T)).sum(1).max() < 1e-4


def test_mipmaps_and_normals_are_freed_with_their_mesh():
    gc.collect()
    counts = len(textures._mipmaps), len(gbuffer_module._vertex_normals)
    instance = make_vertical_quad(-1, 1, -1, 1, material=Material("temporary", NOISE))
    render_albedo(instance)
    assert len(textures._mipmaps) == counts[0] + 1
    del instance
    assert (len(textures._mipmaps), len(gbuffer_module._vertex_normals)) == counts
