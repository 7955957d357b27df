"""Headless Cycles rendering of a `Scene` to its lighting, with an object-index pass."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from blender_scenes.devices import select_gpu
from blender_scenes.materials import PASS_ALBEDO
from blender_scenes.scene import FloatArray, PinholeCamera, RenderPasses, Scene
from blender_scenes.synchroniser import SceneSynchroniser, end_session

bpy.utils.expose_bundled_modules()
import OpenImageIO  # noqa: E402

# Fast GI replaces a path's last bounce with an ambient occlusion ray of this length and sky weight.
AO_DISTANCE_M, AO_FACTOR = 0.4, 0.75
OVERSCAN_PX = 3  # rendered and then cropped, because the denoiser discolours the border
POINT_FILTER_WIDTH_PX = 0.01  # all samples of a pixel hit the surface that the rasteriser has at its centre


class Renderer:
    """Owns Blender's global state, so a process can use only one instance at a time."""

    def __init__(self, threads: int = 1, device: str = "cpu", worker_index: int = 0) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        bpy.context.preferences.edit.use_global_undo = False
        self._output_directory = tempfile.TemporaryDirectory(prefix="herdsynth-")  # in a worker's own TMPDIR
        self._synchroniser = SceneSynchroniser()
        scene = bpy.context.scene
        render, cycles = scene.render, scene.cycles
        render.engine = "CYCLES"
        render.threads_mode, render.threads = "FIXED", threads
        render.use_persistent_data = True
        render.use_compositing = render.use_sequencer = False
        render.image_settings.media_type = "MULTI_LAYER_IMAGE"
        render.image_settings.use_exr_interleave = True  # one EXR part holds all passes
        render.image_settings.file_format = "OPEN_EXR_MULTILAYER"
        render.image_settings.color_depth, render.image_settings.exr_codec = "32", "NONE"
        scene.view_settings.view_transform = "Standard"
        layer = scene.view_layers[0]
        layer.use_pass_object_index = layer.use_pass_z = True
        cycles.use_adaptive_sampling = cycles.use_light_tree = False
        cycles.caustics_reflective = cycles.caustics_refractive = False
        cycles.use_fast_gi = True
        scene.world.light_settings.distance, scene.world.light_settings.ao_factor = AO_DISTANCE_M, AO_FACTOR
        cycles.transparent_max_bounces = 256
        cycles.sample_clamp_indirect = 4
        cycles.use_denoising, cycles.denoising_prefilter = True, "NONE"
        preferences = bpy.context.preferences.addons["cycles"].preferences
        self.gpu_names = select_gpu(preferences, device, worker_index)
        if self.gpu_names:  # Cycles falls back to CPU denoising on a GPU that is too old for the denoiser
            cycles.device, cycles.denoising_use_gpu = "GPU", True

    def preload_scenes(self, scenes: Iterable[Scene]) -> None:
        """Load the meshes of the next scenes in one step, which is faster than adding some for each."""
        self._synchroniser.preload_scenes(scenes)

    def render_diffuse(self, scene: Scene, samples: int = 1, seed: int = 0, bounces: int = 1) -> RenderPasses:
        """Render the irradiance. It is undefined on the sky."""
        self._synchroniser.update_scene(replace(scene, camera=_add_overscan(scene.camera)))
        _set_sampling(samples, seed, bounces)
        return self._render_passes()

    def render_gloss(self, camera: PinholeCamera, normals: FloatArray) -> FloatArray:
        """Render what the glossy surfaces of the last `render_diffuse` reflect, except for the lights.

        `camera` may differ from that scene's in resolution. `normals` is (height, width, 3), in world space.
        """
        padded_normals = np.pad(normals, [(OVERSCAN_PX, OVERSCAN_PX)] * 2 + [(0, 0)], "edge")
        self._synchroniser.select_gloss_pass(_add_overscan(camera), padded_normals)
        return self._render_passes().light

    def _render_passes(self) -> RenderPasses:
        bpy.context.scene.cycles.filter_width = POINT_FILTER_WIDTH_PX
        # Blender exposes render passes to Python only through a file.
        path = bpy.context.scene.render.filepath = str(Path(self._output_directory.name) / "passes.exr")
        try:
            bpy.ops.render.render(write_still=True)
        except RuntimeError as error:
            raise OSError(f"Blender could not render to {path}: {str(error).strip()}") from error
        return _read_passes(path)

    def save_blend(self, scene: Scene, path: Path, samples: int = 1, bounces: int = 1) -> None:
        """Write `scene` as a .blend file with packed textures, which are mapped by the meshes' UVs."""
        self._synchroniser.replace_with_textured_scene(scene)
        _set_sampling(samples, 0, bounces)
        bpy.context.scene.cycles.property_unset("filter_width")
        for image in bpy.data.images:
            if image.is_dirty and image.users:
                image.pack()
        bpy.context.scene.render.filepath = "//"
        bpy.context.preferences.filepaths.save_version = 0
        try:
            bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=True, copy=True)
        except RuntimeError as error:
            raise OSError(str(error).strip()) from error
        finally:
            self._synchroniser.delete_meshes()


def _add_overscan(camera: PinholeCamera) -> PinholeCamera:
    return replace(camera, width=camera.width + 2 * OVERSCAN_PX, height=camera.height + 2 * OVERSCAN_PX)


def _set_sampling(samples: int, seed: int, bounces: int) -> None:
    cycles = bpy.context.scene.cycles
    if samples != cycles.samples:  # a running session would keep its old sampling pattern
        end_session()
    cycles.samples, cycles.max_bounces, cycles.seed = samples, bounces, seed
    cycles.ao_bounces_render = bounces + 1
    cycles.denoising_quality = "FAST" if samples < 8 else "HIGH"


def _read_passes(path: str) -> RenderPasses:
    file = OpenImageIO.ImageInput.open(path)
    pixels = file and file.read_image("float")
    if pixels is None:
        raise OSError(f"Blender's output file {path} is incomplete. Check that its disk is not full.")
    channels = {name.split(".", 1)[1]: index for index, name in enumerate(file.spec().channelnames)}
    file.close()
    pixels = pixels[OVERSCAN_PX:-OVERSCAN_PX, OVERSCAN_PX:-OVERSCAN_PX]
    light = pixels[..., [channels[f"Combined.{colour}"] for colour in "RGB"]] / np.float32(PASS_ALBEDO)
    index, depth_m = (pixels[..., channels[name]] for name in ("Object Index.X", "Depth.Z"))
    return RenderPasses(light, index.astype(np.int16), depth_m)
