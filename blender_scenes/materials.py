"""Cycles shaders for materials and skies.

Cycles computes lighting only. Camera rays see a surface without its albedo, and other rays see its mean
albedo. Per-frame values are stored on the Blender object, so that no shader is recompiled: the object's
colour is that albedo, and its alpha is 1 in the diffuse pass and 0 in the gloss pass.
"""

import math
from typing import Any

import bpy
import numpy as np

from blender_scenes.scene import MIN_FULL_FRESNEL_GLOSS, WHITE, ImageArray, Material, Sky

type Socket = Any  # a bpy.types.NodeSocket

PASS_ALBEDO = 0.4  # of every surface, for camera rays. The denoiser loses detail on white


class ShaderGraph:
    """Builds the node tree of a material or world. Each input is a socket to link, or a constant."""

    def __init__(self, owner: Any) -> None:
        self._tree = owner.node_tree
        self._tree.nodes.clear()
        self._input_nodes: dict[str, Any] = {}

    def add_node(self, node_type: str, inputs: dict[str | int, Any] | None = None, **properties: Any) -> Any:
        node = self._tree.nodes.new(f"ShaderNode{node_type}")
        for name, value in properties.items():
            setattr(node, name, value)
        for socket, value in (inputs or {}).items():
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, node.inputs[socket])
            else:
                node.inputs[socket].default_value = value
        return node

    def get_input(self, node_type: str, output_name: str) -> Socket:
        """Return an output of a shared input node, such as the position of the Geometry node."""
        if node_type not in self._input_nodes:
            self._input_nodes[node_type] = self.add_node(node_type)
        return self._input_nodes[node_type].outputs[output_name]

    def add_math(self, operation: str, *operands: Any) -> Socket:
        return self.add_node("Math", dict(enumerate(operands)), operation=operation).outputs[0]

    def add_vector_math(self, operation: str, *operands: Any) -> Socket:
        node = self.add_node("VectorMath", dict(enumerate(operands)), operation=operation)
        return node.outputs["Value" if operation == "DOT_PRODUCT" else "Vector"]

    def sample_image(self, image: Any, uv: Socket, interpolation: str = "Linear") -> Socket:
        return self.add_node("TexImage", {"Vector": uv}, image=image, interpolation=interpolation).outputs[0]

    def mix_shaders(self, factor: Any, first: Socket, second: Socket) -> Socket:
        return self.add_node("MixShader", {0: factor, 1: first, 2: second}).outputs[0]


class SkyShader:
    """The world shader. It caches panoramas by `Sky.key`."""

    def __init__(self, world: Any) -> None:
        world.cycles.sampling_method = "NONE"  # the skies are low-frequency, so BSDF sampling is sufficient
        graph = ShaderGraph(world)
        self._panorama = graph.add_node("TexEnvironment")
        self._tint = graph.add_node("VectorMath", {0: self._panorama.outputs[0]}, operation="MULTIPLY")
        self._tint.inputs[0].default_value = WHITE
        background = graph.add_node("Background", {0: self._tint.outputs[0]})
        graph.add_node("OutputWorld", {0: background.outputs[0]})
        self._images: dict[str, Any] = {}

    def set_sky(self, sky: Sky) -> None:
        # With the link muted, Cycles folds a uniform sky into a constant and evaluates no shader.
        self._tint.inputs[0].links[0].is_muted = sky.panorama is None
        self._tint.inputs[1].default_value = sky.colour
        if sky.panorama is not None:
            if sky.key not in self._images:
                self._images[sky.key] = _create_image(sky.panorama)
            if self._panorama.image != self._images[sky.key]:
                self._panorama.image = self._images[sky.key]
            self._panorama.texture_mapping.rotation.z = math.radians(sky.rotation_deg)


def get_shader_key(material: Material, is_textured: bool) -> str:
    """Return a key that is equal for materials that can share one shader."""
    if is_textured or material.cutout is not None:
        return f"{material.key} {is_textured}"
    return f"gloss {material.gloss} roughness {material.roughness} glow {material.glow}"


def create_material(material: Material, is_textured: bool, gloss_normals: Any | None) -> Any:
    """Return a new `bpy.types.Material`. With `is_textured`, the object's colour multiplies the texture.

    `gloss_normals` is the image of the normals in the gloss pass. With None, camera rays see the same
    surface as other rays, as they should in a saved scene.
    """
    blender_material = bpy.data.materials.new(get_shader_key(material, is_textured))
    blender_material.cycles.emission_sampling = "NONE"
    graph = ShaderGraph(blender_material)
    colour = graph.get_input("ObjectInfo", "Color")
    if is_textured:
        texel = graph.sample_image(_create_image(material.texture), graph.get_input("TexCoord", "UV"))
        colour = graph.add_vector_math("MULTIPLY", colour, texel)
    if material.glow:  # emission strength
        is_diffuse_ray = graph.get_input("LightPath", "Is Diffuse Ray")
        strength = graph.add_math("MULTIPLY_ADD", is_diffuse_ray, -material.glow, material.glow)
        surface = graph.add_node("Emission", {"Color": colour, "Strength": strength}).outputs[0]
    else:
        surface = graph.add_node("BsdfDiffuse", {"Color": colour}).outputs[0]
    # In renders, only emissive gloss (water) passes light on to other surfaces. Other gloss is too faint.
    if material.gloss and (material.glow or not gloss_normals):
        fresnel = _add_fresnel(graph, material.gloss)
        surface = graph.mix_shaders(fresnel, surface, _add_glossy(graph, material))
    if gloss_normals:
        lighting = _add_lighting_passes(graph, material, gloss_normals)
        surface = graph.mix_shaders(graph.get_input("LightPath", "Is Camera Ray"), surface, lighting)
    if material.cutout is not None:  # an alpha-test mask
        opacity = _create_image((material.cutout[..., None] * 255).astype(np.uint8), is_colour=False)
        opacity = graph.sample_image(opacity, graph.get_input("TexCoord", "UV"), "Closest")
        surface = graph.mix_shaders(opacity, graph.add_node("BsdfTransparent").outputs[0], surface)
    graph.add_node("OutputMaterial", {"Surface": surface})
    return blender_material


def _create_image(pixels: ImageArray, is_colour: bool = True) -> Any:
    height, width = pixels.shape[:2]
    image = bpy.data.images.new("texture", width, height, is_data=not is_colour)
    rgba = np.ones((height, width, 4), np.float32)
    np.multiply(pixels, np.float32(1 / 255), out=rgba[..., :3])
    image.pixels.foreach_set(rgba.ravel())
    return image


def _add_lighting_passes(graph: ShaderGraph, material: Material, gloss_normals: Any) -> Socket:
    """Return what camera rays see: a reflector in the gloss pass, and a diffuser in the diffuse pass.

    Every material takes part in both passes, because the denoiser would smear the holes.
    """
    normal = graph.sample_image(gloss_normals, graph.get_input("TexCoord", "Window"), "Closest")
    reflector = _add_glossy(graph, material, Color=(*[PASS_ALBEDO] * 3, 1), Normal=normal)
    diffuser = graph.add_node("BsdfDiffuse", {"Color": (*[PASS_ALBEDO] * 3, 1)}).outputs[0]
    return graph.mix_shaders(graph.get_input("ObjectInfo", "Alpha"), reflector, diffuser)


def _add_glossy(graph: ShaderGraph, material: Material, **inputs: Any) -> Socket:
    defaults: dict[str | int, Any] = {"Color": (1, 1, 1, 1), "Roughness": material.roughness}
    return graph.add_node("BsdfAnisotropic", defaults | inputs).outputs[0]


def _add_fresnel(graph: ShaderGraph, gloss: float) -> Socket:
    """Return Schlick's approximation of the reflectance, which is `gloss` at normal incidence."""
    falloff = graph.add_math("POWER", graph.get_input("LayerWeight", "Facing"), 5)
    return graph.add_math("MULTIPLY_ADD", falloff, min(gloss / MIN_FULL_FRESNEL_GLOSS, 1) - gloss, gloss)
