"""Adds defects to a posed body: fractures, skin patches and tufts (protruding strips), each with part IDs."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from blender_scenes.scene import FloatArray, ImageArray, IntArray
from synth.bodies.anatomy import filter_names
from synth.bodies.coat_textures import sample_colour, sample_noise, smooth_step
from synth.bodies.rest_mesh import TexelMap
from synth.bodies.schema import DefectSpec, FractureSpec, PatchSpec, TuftSpec
from synth.bodies.skeleton import mirror_points
from synth.bodies.species import Body
from synth.numerics import compute_face_normals, compute_triangle_areas, normalise_vectors

MAX_DEFECTS = 6
MIN_CUT_FRACTION = 0.03  # of an edge; a thinner sliver triangle shades badly
BEND_LENGTH_RADII = 0.9  # length of limb over which the skin bends at a fracture
FRACTURE_RING_VERTICES = 48
SECONDARY_BLOB_SCALES = (0.3, 0.75)  # relative to the first blob of a patch
MAX_BLOB_RADII = 1.8  # the outline's field is constant beyond this distance from a blob's centre
RIM_WIDTH_RADII, LIP_WIDTH_RADII = 0.4, 0.5
RING_COUNT = 14
RING_POSITIONS = np.linspace(0, 1, RING_COUNT)  # from the root of a tuft to its tip
CROSS_SECTION = np.array([[1, 0], [0.5, 0.87], [-0.5, 0.87], [-1, 0], [-0.5, -0.87], [0.5, -0.87]]) / 2
STRIP_WIDTHS = np.interp(RING_POSITIONS, (0, 0.7, 0.97, 1), (1, 0.9, 0.6, 0))
VANE_WIDTHS = np.interp(RING_POSITIONS, (0, 0.15, 0.4, 0.7, 0.93, 1), (0.22, 0.25, 0.9, 1, 0.45, 0))
TILE_MARGIN = 0.15  # fraction of a tile; keeps adjacent colours out when the texture is minified
EMBEDDED_FRACTION = 0.06  # of a tuft's length, below the skin


@dataclass(frozen=True)
class DefectInstance:
    """One occurrence of a defect type. The seed determines its position, size and shape."""

    type: str
    seed: int


@dataclass(frozen=True, eq=False)
class TextureTile:
    pixels: ImageArray  # a view into the texture
    uv_origin: FloatArray
    uv_size: FloatArray


@dataclass(frozen=True, eq=False)
class DefectSite:
    vertex: int  # index of the nearest vertex
    centre: FloatArray  # in the rest pose
    direction: FloatArray  # of the defect's length, in the rest pose
    bone_end: tuple[FloatArray, FloatArray] | None = None  # posed position and direction of a fractured bone


class EditableBody:
    """A mutable copy of a body's mesh arrays, texture and keypoints. Vertices keep their indices."""

    def __init__(self, body: Body) -> None:
        mesh = body.mesh
        assert mesh.rest_positions is not None and mesh.parts is not None
        self.vertices, self.rest_positions = mesh.vertices.copy(), mesh.rest_positions
        self.triangles, self.uvs, self.parts = mesh.triangles, mesh.uvs, mesh.parts.copy()
        self.texture, self.keypoints = mesh.material.texture.copy(), body.keypoints.copy()
        self.species = body.species
        # 1 if the skin's triangles are anticlockwise from outside, otherwise -1.
        self._winding = np.sign(np.linalg.det(mesh.vertices[mesh.triangles]).sum())

    def compute_normals(self, indices: IntArray) -> FloatArray:
        """Return the outward unit normals at the vertices `indices`."""
        is_selected = np.zeros(len(self.vertices), bool)
        is_selected[indices] = True
        adjacent = self.triangles[is_selected[self.triangles].any(1)]
        sums = np.zeros(self.vertices.shape)
        np.add.at(sums, adjacent, compute_face_normals(self.vertices[adjacent])[:, None])
        return normalise_vectors(sums[indices]) * self._winding

    def cut_outline(self, field: Callable[[FloatArray], FloatArray]) -> tuple[np.ndarray, IntArray]:
        """Split triangles along the zero contour of `field`, a function of (n, 3) rest positions.

        Return a mask of the triangles on the positive side, and the new vertices' indices.
        """
        values = field(self.rest_positions)
        is_inside = values[self.triangles] > 0
        is_crossed = is_inside.any(1) & ~is_inside.all(1)
        # Rotate each crossed triangle so that its first corner is alone on its side of the contour.
        is_apex_inside = is_inside[is_crossed].sum(1) == 1
        order = ((is_inside[is_crossed] == is_apex_inside[:, None]).argmax(1)[:, None] + np.arange(3)) % 3
        rows = np.flatnonzero(is_crossed)[:, None]
        corners, uvs = self.triangles[rows, order], self.uvs[rows, order]
        endpoints = np.stack([corners[:, [0, 0]], corners[:, 1:]], -1)
        edges, edge_indices = np.unique(np.sort(endpoints.reshape(-1, 2)), axis=0, return_inverse=True)
        edge_indices = edge_indices.reshape(-1, 2)
        start_values, end_values = values[edges].T
        fractions = (start_values / (start_values - end_values)).clip(MIN_CUT_FRACTION, 1 - MIN_CUT_FRACTION)

        def append_crossings(points: FloatArray) -> FloatArray:
            start, end = points[edges].transpose(1, 0, 2)
            return np.concatenate([points, start + (end - start) * fractions[:, None]])

        is_ascending = endpoints[..., 0] < endpoints[..., 1]
        from_apex = np.where(is_ascending, fractions[edge_indices], 1 - fractions[edge_indices])[..., None]
        uvs = np.concatenate([uvs, uvs[:, :1] + (uvs[:, 1:] - uvs[:, :1]) * from_apex], 1)
        corners = np.concatenate([corners, len(self.vertices) + edge_indices], 1)
        sub_triangles = [[0, 3, 4], [3, 1, 2], [3, 2, 4]]
        new_triangles, new_uvs = corners[:, sub_triangles].reshape(-1, 3), uvs[:, sub_triangles]
        new_vertex_indices = len(self.vertices) + np.arange(len(edges))
        self.vertices, self.rest_positions = map(append_crossings, (self.vertices, self.rest_positions))
        self.triangles = np.concatenate([self.triangles[~is_crossed], new_triangles])
        self.uvs = np.concatenate([self.uvs[~is_crossed], new_uvs.reshape(-1, 3, 2)])
        self.parts = np.concatenate([self.parts[~is_crossed], self.parts[is_crossed].repeat(3)])
        masks = [is_inside[~is_crossed, 0], (is_apex_inside[:, None] == [True, False, False]).ravel()]
        return np.concatenate(masks), new_vertex_indices

    def find_nearby_vertices(self, site: DefectSite, radius_m: float) -> IntArray:
        """Return the vertices within `radius_m` of `site` in the rest pose, including `site.vertex`."""
        is_near = np.square(self.rest_positions - site.centre).sum(1) <= radius_m**2
        is_near[site.vertex] = True
        return np.flatnonzero(is_near)

    def apply_fracture(self, fracture: FractureSpec, part_id: int, rng: Generator) -> DefectSite | None:
        """Bend a limb and its keypoints, and assign `part_id` to the triangles beyond the fracture."""
        part_names = self.species.part_names
        limb_parts = [part_names.index(name) for name in filter_names(fracture.parts, part_names)]
        sign = int(rng.choice((1, -1))) if fracture.mirror else 1
        start, end = mirror_points([fracture.at, fracture.to], sign)  # the ends of the bone segment
        centre, direction = start + rng.random() * (end - start), normalise_vectors(end - start)
        is_limb = np.zeros(len(self.vertices), bool)
        is_limb[self.triangles[np.isin(self.parts, limb_parts)]] = True
        is_on_side = (self.rest_positions[:, 1] * sign > 0) | (not fracture.mirror)
        limb = np.flatnonzero(is_limb & is_on_side)
        offsets = self.rest_positions[limb] - centre
        axial_m, distances_m = offsets @ direction, np.linalg.norm(offsets, axis=1)
        if not (axial_m > 0).any():
            return None

        # The ring of skin around the fracture gives its posed position.
        ring = np.argsort(distances_m + 3 * np.abs(axial_m), kind="stable")[:FRACTURE_RING_VERTICES]
        points = self.vertices[limb]
        pivot, radius_m = points[ring].mean(0), float(distances_m[ring].mean())
        limb_direction = normalise_vectors(points[axial_m > 0].mean(0) - pivot)
        # The limb bends downward and away from the trunk, which is over the origin.
        bend_direction = normalise_vectors(pivot * (1, 1, 0)) * 0.35 + rng.normal(0, 0.25, 3) + (0, 0, -1)
        axis = normalise_vectors(np.cross(limb_direction, bend_direction))
        bend_angle = math.radians(rng.uniform(*fracture.bend_deg))
        angles = bend_angle * smooth_step(axial_m / (BEND_LENGTH_RADII * radius_m))

        for keypoint in self.keypoints:
            keypoint_distances_m = np.linalg.norm(points - keypoint[:3], axis=1)
            if keypoint_distances_m.min() < keypoint[3] + radius_m / 2:
                angle = angles[[keypoint_distances_m.argmin()]]
                keypoint[:3] = pivot + _rotate_points(keypoint[None, :3] - pivot, axis, angle)[0]
        is_distal = np.zeros(len(self.vertices), bool)
        is_distal[limb[axial_m > 0]] = True
        self.vertices[limb] = pivot + _rotate_points(points - pivot, axis, angles)
        self.parts[is_distal[self.triangles].all(1)] = part_id
        bone_direction = normalise_vectors(limb_direction + np.cross(limb_direction, axis))
        return DefectSite(int(limb[ring[0]]), centre, direction, (pivot, bone_direction))

    def add_tube(self, rings: FloatArray, uvs: FloatArray, root: int, part_id: int) -> None:
        """Add a tube through (rings, sides, 3) points, all with the rest position of the vertex `root`."""
        indices = np.arange(rings[..., 0].size).reshape(rings.shape[:2])
        neighbours = np.roll(indices, -1, axis=1)
        quads = np.stack([indices[:-1], neighbours[:-1], neighbours[1:], indices[1:]], -1)
        triangles = quads[..., [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
        self.triangles = np.concatenate([self.triangles, len(self.vertices) + triangles])
        self.vertices = np.concatenate([self.vertices, rings.reshape(-1, 3)])
        self.rest_positions = np.vstack([self.rest_positions, self.rest_positions[[root] * indices.size]])
        self.uvs = np.concatenate([self.uvs, uvs.reshape(-1, 2)[triangles]])
        self.parts = np.concatenate([self.parts, np.full(len(triangles), part_id)])

    def add_texture_tiles(self) -> list[TextureTile]:
        """Make the texture a quarter taller, with one tile per defect, since the atlas has no free space."""
        side = len(self.texture)
        self.texture = texture = np.concatenate([self.texture, self.texture[: side // 4]])
        width, v_scale = side // MAX_DEFECTS, side / len(texture)
        self.uvs = self.uvs * (1, v_scale)
        uv_size = np.array([width / side, 1 - v_scale])
        return [
            TextureTile(texture[side:, left : left + width], np.array([left / side, v_scale]), uv_size)
            for left in range(0, MAX_DEFECTS * width, width)
        ]


@dataclass(frozen=True, eq=False)
class PatchOutline:
    """A union of parallel ellipsoidal blobs in the rest pose, with noise on its boundary."""

    centres: FloatArray
    half_lengths_m: FloatArray
    direction: FloatArray
    aspect: float
    noise_amplitude: float
    seed: int

    def compute_depth(self, points: FloatArray) -> FloatArray:
        """Return, for (n, 3) points, 1 at a blob's centre, 0 on the outline and negative values outside."""
        half_length_m = self.half_lengths_m[0]
        bound_m = np.linalg.norm(self.centres - self.centres[0], axis=1).max()
        bound_m += MAX_BLOB_RADII * half_length_m * max(self.aspect, 1)
        offsets = points - self.centres[0].astype(points.dtype)
        nearby = np.flatnonzero(np.einsum("nk,nk->n", offsets, offsets) < bound_m**2)
        offsets = points[nearby] - self.centres[:, None]
        along_squared = np.square(offsets @ self.direction)
        across_squared = (np.square(offsets).sum(-1) - along_squared).clip(0) / self.aspect**2
        radii = (np.sqrt(along_squared + across_squared) / self.half_lengths_m[:, None]).min(0)
        noise = sample_noise(points[nearby].T / (2 * half_length_m), np.random.default_rng(self.seed))
        depths = np.full(len(points), 1 - MAX_BLOB_RADII)
        depths[nearby] = 1 - (radii + self.noise_amplitude * noise.clip(-2, 2)).clip(0, MAX_BLOB_RADII)
        return depths


@dataclass(eq=False)
class _DefectBuilder:
    """Adds the patch and the tufts of one defect to `mesh`."""

    mesh: EditableBody
    spec: DefectSpec
    site: DefectSite
    part_ids: tuple[int, int]
    rng: Generator
    outline_vertices: IntArray | None = None  # set by `add_patch`

    def add_patch(self, patch: PatchSpec, texels: TexelMap) -> None:
        """Cut out and paint a patch. Its opaque interior gets `part_ids[0]`, its soft edge `part_ids[1]`."""
        mesh, site, rng = self.mesh, self.site, self.rng
        count = rng.integers(int(patch.count[0]), int(patch.count[1]) + 1)
        blob_vertices = rng.choice(mesh.find_nearby_vertices(site, rng.uniform(*patch.spread_m)), count - 1)
        first_length_m = rng.uniform(*patch.length_m)
        lengths_m = first_length_m * np.append(1, rng.uniform(*SECONDARY_BLOB_SCALES, count - 1))
        aspect, seed = rng.uniform(*patch.aspect), int(rng.integers(2**63))
        centres = np.vstack([site.centre, mesh.rest_positions[blob_vertices]])
        # A blob narrower than a triangle could contain no vertex, and would then be painted but not cut out.
        half_lengths_m = lengths_m.clip(mesh.species.cell_m / min(aspect, 1)) / 2
        outline = PatchOutline(centres, half_lengths_m, site.direction, aspect, patch.ragged, seed)
        is_inside, self.outline_vertices = mesh.cut_outline(outline.compute_depth)
        depths = outline.compute_depth(mesh.rest_positions)
        depths[self.outline_vertices] = 0
        if patch.raise_m:  # displacement along the normal; a depression also gets a raised lip
            nearby = np.flatnonzero(depths > -LIP_WIDTH_RADII)
            heights = patch.raise_m * (depths[nearby] / RIM_WIDTH_RADII).clip(0, 1)
            if patch.raise_m < 0:
                heights -= patch.raise_m * 0.7 * (1 - np.abs(depths[nearby]) / LIP_WIDTH_RADII).clip(0) ** 2
            mesh.vertices[nearby] += mesh.compute_normals(nearby) * heights[:, None]
        if is_inside.any():
            self._paint_patch(patch, texels, outline)
        is_opaque = is_inside & (depths[mesh.triangles].mean(1) > patch.soft / 2)  # `soft`: falloff / radius
        mesh.parts[is_inside] = np.where(is_opaque[is_inside], *self.part_ids)

    def add_tufts(self, tufts: TuftSpec, tile: TextureTile) -> None:
        """Add flat tubes at a fractured bone's end, else on a patch's lower outline, else near the site."""
        mesh, site, outline, rng = self.mesh, self.site, self.outline_vertices, self.rng
        count = rng.integers(int(tufts.count[0]), int(tufts.count[1]) + 1)
        if outline is None:
            candidates = mesh.find_nearby_vertices(site, rng.uniform(*tufts.spread_m))
        else:
            candidates = outline[np.argsort(mesh.vertices[outline, 2], kind="stable")[: len(outline) // 2]]
        if not count or not len(candidates):
            return
        _paint_tile(tile.pixels, tufts, rng)
        roots, mean_direction = rng.choice(candidates, count), normalise_vectors(rng.normal(size=3))
        if outline is not None:
            mean_direction = np.array([0, 0, -1])
        max_length_m, part_id = rng.uniform(*tufts.length_m), self.part_ids[1 if self.spec.patch else 0]
        uvs = np.stack(np.broadcast_arrays(CROSS_SECTION[:, 0] + 0.5, RING_POSITIONS[:, None]), -1)
        uvs = tile.uv_origin + tile.uv_size * (TILE_MARGIN + (1 - 2 * TILE_MARGIN) * uvs)
        for root, normal in zip(roots, mesh.compute_normals(roots), strict=True):
            binormal = normalise_vectors(np.cross(normal, mean_direction + rng.normal(0, 0.35, 3)))
            elevation = np.radians(rng.uniform(*tufts.rise_deg))  # the angle to the skin
            direction = np.cross(binormal, normal) * np.cos(elevation) + normal * np.sin(elevation)
            start, direction = site.bone_end or (mesh.vertices[root], direction)
            sag = np.append(rng.normal(0, 0.3, 2), -1) * rng.uniform(*tufts.droop)
            path = np.outer(RING_POSITIONS - EMBEDDED_FRACTION, direction) + np.outer(RING_POSITIONS**2, sag)
            length_m = rng.uniform((tufts.length_m[0] + max_length_m) / 2, max_length_m)
            path = path * (length_m / np.linalg.norm(path[-1]))
            mesh.add_tube(self._build_rings(start + path, binormal, tufts), uvs, root, part_id)

    def _build_rings(self, path: FloatArray, sideways: FloatArray, tufts: TuftSpec) -> FloatArray:
        """Return the (RING_COUNT, 6, 3) cross-sections of one tuft along `path`."""
        tangents, rng = normalise_vectors(np.gradient(path, axis=0)), self.rng
        width_m = rng.uniform(*tufts.width_m)  # `barbed` runs from 0 for a plain strip to 1 for a feather
        widths_m = width_m * (STRIP_WIDTHS + (VANE_WIDTHS - STRIP_WIDTHS) * (tufts.barbed > 0))
        twist = rng.normal(0, 0.9) * tufts.barbed * RING_POSITIONS[:, None]
        across = normalise_vectors(np.cross(tangents, sideways)) * np.sin(twist)
        across += normalise_vectors(np.cross(np.cross(tangents, sideways), tangents)) * np.cos(twist)
        lateral_m = CROSS_SECTION[:, 0] * widths_m[:, None]
        # Wet barbs cling together in spikes that lean towards the tip.
        spikes = tufts.barbed * (np.arange(RING_COUNT) % 2 - 0.5)[:, None]
        lateral_m[:, [0, 3]] *= 1 + spikes * rng.uniform(0.3, 2, (RING_COUNT, 2))
        thickness_m = np.outer(STRIP_WIDTHS * width_m * tufts.thickness, CROSS_SECTION[:, 1])
        rings = path[:, None] + lateral_m[..., None] * across[:, None]
        rings += thickness_m[..., None] * np.cross(tangents, across)[:, None]
        return rings + (tufts.barbed * np.abs(lateral_m))[..., None] * tangents[:, None]

    def _paint_patch(self, patch: PatchSpec, texels: TexelMap, outline: PatchOutline) -> None:
        texture, rng = self.mesh.texture, self.rng
        depths = outline.compute_depth(texels.positions.T)
        pixels = np.nonzero((depths > 0)[texels.indices])
        indices = texels.indices[pixels]
        depths, points = depths[indices], texels.positions[:, indices] / outline.half_lengths_m[0]
        points = points - 0.55 * np.outer(outline.direction, outline.direction @ points)  # anisotropic noise
        colour, rim, mottle = (sample_colour(ramp, rng) for ramp in (patch.colours, patch.rim, patch.mottle))
        noise = (sample_noise(points * 1.5, rng) + sample_noise(points * 5, rng)) / 1.4
        colour = colour + (mottle - colour) * 0.7 * smooth_step((noise - 0.3) / 1.8)  # blotch colour
        colour = rim + (colour - rim) * smooth_step(depths / RIM_WIDTH_RADII - 0.5)
        opacity = (depths / patch.soft * (1 + 0.3 * noise.clip(-2, 2))).clip(0, 1) ** 0.7
        skin = texture[pixels]
        texture[pixels] = skin + (colour.T * 255 - skin) * opacity[:, None] + 0.5


def get_defect_part_ids(body: Body, defect_index: int) -> tuple[int, int]:
    """Return the part IDs of the defect itself and of its secondary geometry, such as a dangling limb."""
    primary_id = len(body.species.part_names) + 2 * defect_index
    return primary_id, primary_id + 1


def build_defective_body(body: Body, texels: TexelMap, instances: Sequence[DefectInstance]) -> Body:
    """Return a copy of `body` with the defects. A defect on a part that the body lacks gets no triangles."""
    mesh, defects = EditableBody(body), []
    # Apply all fractures, then patches, then tufts, so that no stage moves skin that an earlier one used.
    for index, instance in enumerate(instances):
        spec, rng = body.species.defects[instance.type], np.random.default_rng(instance.seed)
        part_ids = get_defect_part_ids(body, index)
        if spec.breaks:  # the bone segments that it can fracture
            site = mesh.apply_fracture(spec.breaks[rng.integers(len(spec.breaks))], part_ids[1], rng)
        else:
            site = _sample_site(body, spec, rng)
        if site:
            defects.append(_DefectBuilder(mesh, spec, site, part_ids, rng))
    for defect in defects:
        if defect.spec.patch:
            defect.add_patch(defect.spec.patch, texels)
    if tufted := [(defect, defect.spec.tufts) for defect in defects if defect.spec.tufts]:
        for (defect, tufts), tile in zip(tufted, mesh.add_texture_tiles(), strict=False):
            defect.add_tufts(tufts, tile)

    key = f"{body.mesh.key}-{hashlib.sha256(repr(tuple(instances)).encode()).hexdigest()[:16]}"
    defective_mesh = replace(
        body.mesh,
        key=key,
        vertices=mesh.vertices.astype(np.float32),
        triangles=mesh.triangles.astype(np.int32),
        uvs=mesh.uvs.astype(np.float32),
        material=replace(body.mesh.material, key=key, texture=mesh.texture),
        rest_positions=mesh.rest_positions.astype(np.float32),
        parts=mesh.parts.astype(np.int16),
    )
    return replace(body, mesh=defective_mesh, keypoints=mesh.keypoints)


def _sample_site(body: Body, defect: DefectSpec, rng: Generator) -> DefectSite | None:
    """Sample one of the defect's parts, an area-weighted point on it, and a tangent direction."""
    mesh, part_names = body.mesh, body.species.part_names
    assert mesh.rest_positions is not None and mesh.parts is not None
    present = {part_names[index] for index in np.flatnonzero(np.bincount(mesh.parts))}
    weights = {name: weight for name, weight in (defect.parts or {}).items() if weight and name in present}
    if not weights:
        return None
    name = rng.choice(list(weights), p=np.divide(list(weights.values()), sum(weights.values())))
    triangles = mesh.triangles[mesh.parts == part_names.index(name)]
    areas = compute_triangle_areas(mesh.rest_positions[triangles]).astype(float)
    corners = triangles[rng.choice(len(triangles), p=areas / areas.sum())]
    a, b, c = mesh.rest_positions[corners]
    tangent = normalise_vectors(np.cross(np.cross(b - a, c - a), rng.normal(size=3)))
    return DefectSite(int(corners[0]), a, tangent)


def _paint_tile(pixels: ImageArray, tufts: TuftSpec, rng: Generator) -> None:
    along, across = np.meshgrid(*(np.linspace(0, 1, side) for side in pixels.shape[:2]), indexing="ij")
    root_colour, colour = sample_colour(tufts.root, rng).T, sample_colour(tufts.colours, rng).T
    shaft_distance = np.abs(across - 0.5)
    barbs = np.interp(along - shaft_distance / 2, np.linspace(-0.25, 1, 24), rng.random(24) ** 2)
    root_weight = 1 - smooth_step((along - rng.uniform(0.3, 0.5)) / 0.3)
    root_weight = np.maximum(root_weight, tufts.barbed * np.maximum(0.6 * barbs, shaft_distance < 0.04))
    pixels[:] = 255 * (colour + (root_colour - colour) * root_weight[..., None]) + 0.5


def _rotate_points(points: FloatArray, axis: FloatArray, angles: FloatArray) -> FloatArray:
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    return points * cos + np.cross(axis, points) * sin + np.outer(points @ axis, axis) * (1 - cos)
