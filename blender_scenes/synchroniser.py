"""Mirrors a `Scene` in Blender's data, reusing meshes, materials and objects between frames."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from blender_scenes.materials import SkyShader, create_material, get_shader_key
from blender_scenes.scene import (
    FAR_CLIP_M,
    NEAR_CLIP_M,
    FloatArray,
    Instance,
    Mesh,
    PinholeCamera,
    Scene,
    SunLight,
)

OUT_OF_VIEW_TRANSFORM = Matrix.Translation((0, 0, -2 * FAR_CLIP_M)) @ Matrix.Scale(1e-3, 4)
COLLECTION_NAME = "scene"
SENSOR_WIDTH_MM = 36.0
MAX_RESIDENT_BYTES = 130e6  # of meshes and textures; a single frame may need more
BYTES_PER_TRIANGLE = 200  # total for Blender, Cycles and the BVH
BYTES_PER_TEXEL = 25  # total for Blender and Cycles, with the UVs and the shader that a texture needs

type PoolKey = tuple[str, bool]  # a mesh's key, and whether it is textured


@dataclass
class _ObjectPool:
    """A Blender mesh and its reusable objects. Objects from `active_count` on are out of view."""

    mesh_data: Any
    is_textured: bool
    size_bytes: int
    objects: list[Any] = field(default_factory=list)
    active_count: int = 0

    def reserve_objects(self, count: int) -> None:
        # Cycles bakes the transform into a single-user mesh, and then rebuilds the mesh whenever it moves.
        while len(self.objects) < max(2, count):
            self.objects.append(_create_object(self.mesh_data))
            self.objects[-1].matrix_world = OUT_OF_VIEW_TRANSFORM

    def place_instances(self, instances: Sequence[Instance]) -> None:
        for obj in self.objects[len(instances) : self.active_count]:
            obj.matrix_world = OUT_OF_VIEW_TRANSFORM
        self.active_count = len(instances)
        for obj, instance in zip(self.objects, instances, strict=False):
            texture_albedo, stain_albedo = instance.mesh.material.mean_albedos
            obj.matrix_world = Matrix(instance.transform.tolist())
            obj.color = (*(instance.tint * stain_albedo * (1 if self.is_textured else texture_albedo)), 1)
            obj.pass_index = instance.index
            if obj.visible_shadow != instance.casts_shadow:
                obj.visible_shadow = obj.visible_diffuse = instance.casts_shadow


class SceneSynchroniser:
    """Updates Blender's scene to match a `Scene`, with as few changes between frames as possible.

    Cycles discards a mesh that leaves the scene, and rebuilds it when it returns. Unused objects are
    therefore moved out of view, and meshes are deleted only above MAX_RESIDENT_BYTES.
    """

    def __init__(self) -> None:
        scene = bpy.context.scene
        self._gloss_normals = bpy.data.images.new("gloss normals", 4, 4, float_buffer=True, is_data=True)
        # Hidden, because Blender would otherwise evaluate every object for the viewport too.
        self._collection = bpy.data.collections.new(COLLECTION_NAME)
        self._collection.hide_viewport = True
        scene.collection.children.link(self._collection)
        scene.camera = _create_object(bpy.data.cameras.new("camera"))
        scene.world = bpy.data.worlds.new("sky")
        self._sky_shader = SkyShader(scene.world)
        self._pools: dict[PoolKey, _ObjectPool] = {}
        self._materials: dict[str, Any] = {}
        self._light_objects: list[Any] = []

    def update_scene(self, scene: Scene, for_viewport: bool = False) -> None:
        """Load `scene` for the diffuse pass, or with `for_viewport` as an ordinary, textured scene."""
        _update_camera(scene.camera)
        self._sky_shader.set_sky(scene.sky)
        self._update_lights(scene, for_viewport)
        groups = _group_instances(scene, for_viewport)
        required_bytes = sum(_estimate_bytes(group[0].mesh, key[1]) for key, group in groups.items())
        idle_bytes = sum(pool.size_bytes for key, pool in self._pools.items() if key not in groups)
        if idle_bytes > max(MAX_RESIDENT_BYTES - required_bytes, MAX_RESIDENT_BYTES / 4):
            self.delete_meshes()
        for key, group in groups.items():
            if key in self._pools and group[0].mesh.is_deforming:
                _set_vertices(self._pools[key].mesh_data, group[0].mesh)
                self._pools[key].mesh_data.update()
        self._reserve_pools(groups, for_viewport)
        for key, pool in self._pools.items():
            pool.place_instances(groups.get(key, []))

    def preload_scenes(self, scenes: Iterable[Scene]) -> None:
        """Create the meshes and objects of as many `scenes` as fit in memory.

        Any addition makes Blender rebuild its dependency graph, and Cycles repack all its geometry.
        """
        for groups in map(_group_instances, scenes):
            new_bytes = sum(
                _estimate_bytes(groups[key][0].mesh, key[1]) for key in groups.keys() - self._pools
            )
            if new_bytes + sum(pool.size_bytes for pool in self._pools.values()) > MAX_RESIDENT_BYTES:
                return
            self._reserve_pools(groups)

    def select_gloss_pass(self, camera: PinholeCamera, normals: FloatArray) -> None:
        """Switch the loaded scene to the gloss pass, with the (height, width, 3) `normals` of `camera`."""
        _update_camera(camera)
        self._gloss_normals.scale(camera.width, camera.height)
        rgba = np.dstack([normals[::-1], np.ones(normals.shape[:2], np.float32)])
        self._gloss_normals.pixels.foreach_set(rgba.ravel())
        self._gloss_normals.update_tag()
        for pool in self._pools.values():
            for obj in pool.objects[: pool.active_count]:
                obj.color[3] = 0

    def replace_with_textured_scene(self, scene: Scene) -> None:
        """Load `scene` for the viewport, with no unused object. Call `delete_meshes` afterwards."""
        self.delete_meshes()
        self.update_scene(scene, for_viewport=True)
        self._collection.hide_viewport = False
        for pool in self._pools.values():
            bpy.data.batch_remove(pool.objects[pool.active_count :])
            del pool.objects[pool.active_count :]

    def _reserve_pools(self, groups: dict[PoolKey, list[Instance]], for_viewport: bool = False) -> None:
        for key, group in groups.items():
            if key not in self._pools:
                self._pools[key] = self._create_pool(group[0].mesh, key[1], for_viewport)
            self._pools[key].reserve_objects(len(group))

    def _create_pool(self, mesh: Mesh, is_textured: bool, for_viewport: bool) -> _ObjectPool:
        data = bpy.data.meshes.new(mesh.key)
        corner_count = mesh.triangles.size
        data.vertices.add(len(mesh.vertices))
        data.loops.add(corner_count)
        data.polygons.add(len(mesh.triangles))
        _set_vertices(data, mesh)
        data.attributes[".corner_vert"].data.foreach_set("value", mesh.triangles.astype(np.int32).ravel())
        data.polygons.foreach_set("loop_start", np.arange(0, corner_count, 3, dtype=np.int32))
        if is_textured or mesh.material.cutout is not None:
            data.uv_layers.new(do_init=False).uv.foreach_set("vector", mesh.uvs.astype(np.float32).ravel())
        data.update(calc_edges=True)
        if not mesh.smooth:
            data.shade_flat()
        key = get_shader_key(mesh.material, is_textured)
        if key not in self._materials:
            gloss_normals = None if for_viewport else self._gloss_normals
            self._materials[key] = create_material(mesh.material, is_textured, gloss_normals)
        data.materials.append(self._materials[key])
        return _ObjectPool(data, is_textured, _estimate_bytes(mesh, is_textured))

    def delete_meshes(self) -> None:
        images = [image for material in self._materials.values() for image in _list_images(material)]
        data_blocks = [block for pool in self._pools.values() for block in (pool.mesh_data, *pool.objects)]
        bpy.data.batch_remove([*data_blocks, *self._materials.values(), *images])
        self._collection.hide_viewport = True
        self._pools.clear()
        self._materials.clear()
        end_session()  # until then, Cycles retains every shader and image

    def _update_lights(self, scene: Scene, has_highlights: bool) -> None:
        while len(self._light_objects) < len(scene.lights):
            self._light_objects.append(_create_object(bpy.data.lights.new("light", "POINT")))
        for unused_object in self._light_objects[len(scene.lights) :]:
            unused_object.data.energy = 0
        for obj, light in zip(self._light_objects, scene.lights, strict=False):
            obj.data.type = "SUN" if isinstance(light, SunLight) else "POINT"
            data, strength = obj.data, max(*light.colour, 1e-9)
            data.color = [channel / strength for channel in light.colour]
            obj.visible_glossy = has_highlights  # otherwise the caller computes them at full resolution
            data.cycles.use_multiple_importance_sampling = False
            if isinstance(light, SunLight):
                data.energy, data.angle = strength, math.radians(light.angular_diameter_deg)
                obj.rotation_euler = Vector(light.direction).to_track_quat("Z", "Y").to_euler()
            else:
                data.energy, data.shadow_soft_size = strength * 4 * math.pi, light.radius_m
                obj.location = light.position


def end_session() -> None:
    """Discard the data that Cycles keeps between renders."""
    render = bpy.context.scene.render
    render.use_persistent_data = False
    render.use_persistent_data = True


def _group_instances(scene: Scene, for_viewport: bool = False) -> dict[PoolKey, list[Instance]]:
    has_mirror = any(instance.mesh.material.is_mirror for instance in scene.instances)
    groups = defaultdict(list)
    for instance in scene.instances:
        is_textured = for_viewport or (has_mirror and instance.index > 0)  # so that reflections show coats
        groups[instance.mesh.key, is_textured].append(instance)
    return groups


def _estimate_bytes(mesh: Mesh, is_textured: bool) -> int:
    material = mesh.material
    texel_count = is_textured * material.texture[..., 0].size + (
        0 if material.cutout is None else material.cutout.size
    )
    return BYTES_PER_TRIANGLE * len(mesh.triangles) + BYTES_PER_TEXEL * texel_count


def _set_vertices(mesh_data: Any, mesh: Mesh) -> None:
    mesh_data.attributes["position"].data.foreach_set("vector", mesh.vertices.astype(np.float32).ravel())


def _list_images(material: Any) -> list[Any]:
    """Return the material's own images, without the shared floating-point image of gloss normals."""
    return [
        node.image
        for node in material.node_tree.nodes
        if node.type == "TEX_IMAGE" and not node.image.is_float
    ]


def _create_object(data: Any) -> Any:
    obj = bpy.data.objects.new(data.name, data)
    bpy.data.collections[COLLECTION_NAME].objects.link(obj)
    return obj


def _update_camera(camera: PinholeCamera) -> None:
    camera_object = bpy.context.scene.camera
    pose = np.eye(4)
    pose[:3, :3] = camera.rotation.T * (1, -1, -1)  # Blender's camera looks along -z with y up
    pose[:3, 3] = camera.position
    camera_object.matrix_world = Matrix(pose.tolist())
    camera_data = camera_object.data
    camera_data.sensor_fit, camera_data.sensor_width = "HORIZONTAL", SENSOR_WIDTH_MM
    camera_data.lens = camera.focal_px / camera.width * SENSOR_WIDTH_MM
    camera_data.shift_x, camera_data.shift_y = (
        -camera.shift_px[0] / camera.width,
        camera.shift_px[1] / camera.width,
    )
    camera_data.clip_start, camera_data.clip_end = NEAR_CLIP_M, FAR_CLIP_M
    render = bpy.context.scene.render
    render.resolution_x, render.resolution_y = camera.width, camera.height
