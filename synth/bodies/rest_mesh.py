"""The rest-pose mesh that the bodies of a species share, and the tufts of down or hair added to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from blender_scenes.scene import FloatArray, IntArray
from synth.numerics import compute_triangle_areas, normalise_vectors

TUFT_COUNT = 5000
COAT_DIRECTION = (-1.0, 0.0, -0.6)  # backward and downward
DROOP_DIRECTION = np.array([0.7, 0.0, -0.6])  # added to COAT_DIRECTION at a `droop` of 1 (flat hair)
TUFT_HALF_WIDTH = 0.075  # fraction of a tuft's length


@dataclass(frozen=True, eq=False)
class TexelMap:
    """Surface attributes at the t texels that the UV charts cover."""

    parts: IntArray  # (t,) indices of body regions, ascending
    positions: FloatArray  # (3, t) in the rest pose
    chart_coordinates_m: FloatArray  # (2, t) along and across the coat direction
    vane_coordinates: FloatArray  # (2, t) on a feather's vane (blade): 0 to 1 along it, -1 to 1 across
    curvature: FloatArray  # (t,) positive on ridges of the skin and negative in hollows
    indices: IntArray  # (side, side) for each pixel of the texture, the nearest of the t texels


@dataclass(frozen=True, eq=False)
class RestMesh:
    vertices: FloatArray  # (n, 3); the skin, which is the SDF's surface, comes first
    weights: FloatArray  # (n, bones) skinning weights
    skin_normals: FloatArray  # (skin vertices, 3)
    triangles: IntArray  # (m, 3)
    parts: IntArray  # (m,) indices into `Species.part_names`
    uvs: FloatArray  # (m, 3, 2)
    texture_size_m: FloatArray  # () surface length that one side of the texture covers


def compact_vertices(triangles: IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the vertices that `triangles` use, and the triangles reindexed into those."""
    used_indices, corners = np.unique(triangles, return_inverse=True)
    return used_indices, corners.reshape(-1, 3).astype(np.int32)


def add_down_tufts(
    mesh: RestMesh, length_by_part_m: Mapping[int, float], droop: float, rng: np.random.Generator
) -> RestMesh:
    """Add one triangle per tuft, with its root's part, weights and colour, to give a fuzzy silhouette."""
    lengths_m = np.array([length_by_part_m.get(part, 0) for part in mesh.parts.tolist()])
    candidates = np.flatnonzero((lengths_m > 0) & (mesh.triangles[:, 0] < len(mesh.skin_normals)))
    if not len(candidates):
        return mesh
    density = compute_triangle_areas(mesh.vertices[mesh.triangles[candidates]]) / lengths_m[candidates]
    roots = rng.choice(candidates, TUFT_COUNT, p=density / density.sum())
    corners, barycentric = mesh.triangles[roots], rng.dirichlet([1, 1, 1], TUFT_COUNT)

    def interpolate_roots(corner_values: FloatArray) -> FloatArray:
        return np.einsum("tc,tck->tk", barycentric, corner_values).astype(np.float32)

    normals = normalise_vectors(interpolate_roots(mesh.skin_normals[corners]))
    directions = np.add(COAT_DIRECTION, droop * DROOP_DIRECTION) + rng.normal(0, 0.3, (TUFT_COUNT, 3))
    bitangents = normalise_vectors(np.cross(normals, directions))
    elevations = rng.uniform(0.25, 0.8, (TUFT_COUNT, 1)) * (1 - 0.85 * droop)
    shafts = np.cross(bitangents, normals) * np.cos(elevations) + normals * np.sin(elevations)
    offsets = np.stack([-TUFT_HALF_WIDTH * bitangents, shafts, TUFT_HALF_WIDTH * bitangents], 1)
    sizes_m = lengths_m[roots] * rng.uniform(0.6, 1.4, TUFT_COUNT)
    vertices = interpolate_roots(mesh.vertices[corners])[:, None] + offsets * sizes_m[:, None, None]
    triangles = len(mesh.vertices) + np.arange(3 * TUFT_COUNT).reshape(-1, 3)
    return replace(
        mesh,
        vertices=np.concatenate([mesh.vertices, vertices.reshape(-1, 3)], dtype=np.float32),
        weights=np.concatenate([mesh.weights, interpolate_roots(mesh.weights[corners]).repeat(3, axis=0)]),
        triangles=np.concatenate([mesh.triangles, triangles], dtype=np.int32),
        parts=np.concatenate([mesh.parts, mesh.parts[roots]]),
        uvs=np.concatenate([mesh.uvs, interpolate_roots(mesh.uvs[roots])[:, None].repeat(3, axis=1)]),
    )
