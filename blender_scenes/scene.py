"""The scene description shared by the rasteriser and the Cycles renderer. This module does not import bpy.

World coordinates are in metres, with z up and the ground at z = 0. Cameras use OpenCV's axes: x right,
y down, z forward. Colours are linear RGB. Textures are 8-bit sRGB, with row 0 at v = 0.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]
ImageArray = NDArray[np.uint8]
Colour = tuple[float, float, float]
Vector3 = tuple[float, float, float]

WHITE: Colour = (1.0, 1.0, 1.0)
NEAR_CLIP_M = 0.02
FAR_CLIP_M = 5000.0
# A surface with a lower F0, such as hair, is self-shadowing and does not become a mirror at grazing angles.
MIN_FULL_FRESNEL_GLOSS = 0.02
MAX_MIRROR_ROUGHNESS = 0.15
_GAMMA_TABLE = np.linspace(0, 1, 256) ** 2.2  # approximates sRGB


@dataclass(frozen=True, eq=False)
class Material:
    """A surface whose albedo is the product of `texture`, `stain` (macro variation) and the instance's tint.

    The renderer caches materials and meshes by `key`, so equal keys must imply equal content.
    """

    key: str
    texture: ImageArray  # (height, width, 3) with power-of-two sides; tiled and mipmapped
    size_m: float = 1.0  # surface length covered by the texture's width
    mapping: Literal["uv", "floor", "wall"] = "uv"  # mesh UVs, world (x, y), or world (x + y, z)
    stain: ImageArray | None = None  # low-frequency texture on the same coordinates, which hides tiling
    stain_size_m: float = 8.0
    cutout: NDArray[np.bool_] | None = None  # (height, width) opacity mask, by UV and nearest texel
    gloss: float = 0.0  # specular reflectance at normal incidence; 0 is diffuse only and renders fastest
    roughness: float = 0.3
    ripples: ImageArray | None = None  # slope map for horizontal surfaces: R is x, G is y, and 128 is flat
    ripples_size_m: float = 2.0
    glow: float = 0.0  # emission strength; above 0 the surface is unlit and illuminates nothing else

    @property
    def is_mirror(self) -> bool:
        return self.gloss > 0 and self.roughness <= MAX_MIRROR_ROUGHNESS

    @cached_property
    def mean_albedos(self) -> tuple[FloatArray, FloatArray]:
        """The (3,) mean linear colours of `texture` and of `stain`."""
        return _compute_mean_albedo(self.texture), np.ones(3) if self.stain is None else _compute_mean_albedo(
            self.stain
        )


def _compute_mean_albedo(texture: ImageArray) -> FloatArray:
    texels = texture[::4, ::4].reshape(-1, 3).T
    return _GAMMA_TABLE.take(texels).mean(1)


@dataclass(frozen=True, eq=False)
class Mesh:
    key: str
    vertices: FloatArray  # (n, 3) float32
    triangles: IntArray  # (m, 3) int32 vertex indices; double-sided
    uvs: FloatArray  # (m, 3, 2) float32, per triangle corner
    material: Material
    smooth: bool = True
    rest_positions: FloatArray | None = None  # (n, 3) vertices before posing
    parts: IntArray | None = None  # (m,) index of each triangle's body part
    is_deforming: bool = False  # vertices change between frames under one key, which only one instance uses

    @cached_property
    def bounding_box_corners(self) -> FloatArray:
        """(8, 3) corners of the axis-aligned box, from minimum to maximum with z varying fastest."""
        return np.array(list(product(*((axis.min(), axis.max()) for axis in self.vertices.T))), float)


@dataclass(frozen=True)
class NoisePatch:
    """Blotches or streaks on one instance, inside which the albedo becomes `gain` * albedo + `colour`.

    They are thresholded noise, in the coordinates of the material's `mapping`. Cycles does not see patches.
    """

    size_m: tuple[float, float]  # of a blotch, along u and v
    offset: tuple[float, float]  # into the tiling noise, from 0 to 1
    coverage: float  # the fraction of the surface inside the blotches
    softness: float  # the width of their edges, in standard deviations of the noise
    gain: float
    colour: Colour = (0.0, 0.0, 0.0)
    gloss: float = 0.0  # specular reflectance inside the blotches
    stroke: tuple[float, ...] = ()  # u1, v1, u2, v2 and radius of a capsule in mesh UVs that bounds them


@dataclass(frozen=True, eq=False)
class Instance:
    mesh: Mesh
    transform: FloatArray  # (4, 4) mesh to world: scale, then rotation, then translation; no shear
    tint: Colour = WHITE
    texture_shift: float = 0.0  # offsets world-mapped textures and stains, so that scenes do not repeat
    index: int = 0  # value in the object-index pass: animals count from 1, everything else is 0
    casts_shadow: bool = True  # False for walls and roofs, so that sky light approximates indirect light
    patches: tuple[NoisePatch, ...] = ()  # applied in order
    # Replaces the mesh's vertices where it presses against another body. Cycles lights the shared mesh.
    flattened_vertices: FloatArray | None = None


@dataclass(frozen=True)
class SunLight:
    direction: Vector3  # from the scene towards the sun
    colour: Colour  # irradiance; pi gives a white surface that faces the sun a pixel value of 1
    angular_diameter_deg: float = 2.0


@dataclass(frozen=True)
class PointLight:
    position: Vector3
    colour: Colour  # irradiance at a distance of 1 m
    radius_m: float = 0.2


@dataclass(frozen=True, eq=False)
class Sky:
    """Environment light: `colour` times the optional panorama. 1 gives a white floor a pixel value of 1."""

    colour: Colour = WHITE
    panorama: ImageArray | None = None  # equirectangular; row 0 is the nadir
    key: str = ""  # cache key of the panorama
    rotation_deg: float = 0.0  # about z


@dataclass(frozen=True, eq=False)
class PinholeCamera:
    """An ideal camera with square pixels."""

    width: int
    height: int
    focal_px: float
    rotation: FloatArray  # (3, 3) world to camera
    position: FloatArray  # (3,) in world coordinates
    shift_px: tuple[float, float] = (0.0, 0.0)  # of the principal point from the image centre

    @property
    def intrinsics(self) -> tuple[float, float, float]:
        """The focal length and the principal point's x and y, in pixels."""
        return float(self.focal_px), self.width / 2 + self.shift_px[0], self.height / 2 + self.shift_px[1]


@dataclass(frozen=True, eq=False)
class Scene:
    camera: PinholeCamera
    instances: tuple[Instance, ...]
    lights: tuple[SunLight | PointLight, ...] = ()
    sky: Sky = field(default_factory=Sky)


@dataclass(frozen=True, eq=False)
class RenderPasses:
    light: FloatArray  # (height, width, 3) linear RGB that a white surface reflects at each pixel centre
    index: IntArray  # (height, width) `Instance.index` at each pixel centre
    depth_m: FloatArray  # (height, width) along the camera's axis
