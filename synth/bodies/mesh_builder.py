"""Builds a species' rest mesh: SDF surface (`flesh`), thin `parts`, skinning weights and UV atlas."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from blender_scenes.scene import FloatArray, IntArray
from synth.bodies.anatomy import BodyPart, FeatherFan, Point, SheetShape, find_side_index, list_sides
from synth.bodies.rest_mesh import RestMesh, TexelMap
from synth.bodies.sdf import BodySdf, smooth_vertex_values
from synth.bodies.skeleton import Skeleton, build_basis, interpolate_keyframes, mirror_points
from synth.bodies.species import Species
from synth.numerics import SUBPIXEL_BITS, normalise_vectors

WEIGHT_FALLOFF_CELLS = 0.15
CURVATURE_BASELINE_ITERATIONS = 24
CHART_MARGIN_UV = 1 / 128  # keeps the colours of adjacent charts apart when the texture is minified
MIN_CHART_PX = 2
FEATHER_ROW_POSITIONS = np.array([0, 0.3, 0.58, 0.8, 0.94, 1])  # from root to tip
ROUND_FEATHER_WIDTHS = np.array([0.6, 0.95, 1, 0.95, 0.68, 0.22])
POINTED_FEATHER_WIDTHS = np.array([0.7, 1, 0.9, 0.55, 0.3, 0.06])
FEATHER_TILT = 0.09  # sideways slope, so that each feather overlaps the next


@dataclass(frozen=True, eq=False)
class PartSurface:
    vertices: FloatArray  # (n, 3)
    triangles: IntArray  # (m, 3)
    chart_coordinates_m: FloatArray  # (m, 3, 2) per corner: along and across the coat direction
    vane_coordinates: FloatArray  # (m, 3, 2) on one feather or sheet: 0 to 1 from root to tip, -1 to 1 across


def build_rest_mesh(species: Species, hidden_parts: Collection[str]) -> tuple[RestMesh, TexelMap]:
    """Mesh the parts that are not hidden, bind them to the bones, and pack their charts into one texture."""
    skeleton, part_names = Skeleton(species), species.part_names
    sdf = BodySdf(primitive for primitive in species.flesh.values() if primitive.part not in hidden_parts)
    skin_vertices, skin_triangles = sdf.extract_mesh(species.cell_m)  # `cell_m`: marching cubes cell size
    skin_weights = _compute_sdf_weights(sdf, skin_vertices, skeleton, species.cell_m)
    for _ in range(species.suppleness):  # the number of smoothing iterations
        skin_weights = smooth_vertex_values(skin_weights, skin_triangles)

    vertices, weights = [skin_vertices], [skin_weights]
    charts = []  # (part index, triangles, chart coordinates, vane coordinates); `detail` scales a UV chart
    # Each side of a part has its own chart, unless the part crosses the midline, as a trunk with hips does.
    central_parts = {solid.part for solid, _ in sdf.solids if not solid.mirror}
    solid_parts = [part_names.index(solid.part) for solid, _ in sdf.solids]
    solid_sides = [0 if solid.part in central_parts else sign for solid, sign in sdf.solids]
    nearest_solids = sdf.compute_solid_distances(skin_vertices[skin_triangles].mean(1)).argmin(0)
    chart_keys = np.column_stack([solid_parts, solid_sides])[nearest_solids]
    for key in np.unique(chart_keys, axis=0):
        triangles = skin_triangles[(chart_keys == key).all(1)]
        chart_m = _unwrap_skin(skin_vertices, triangles)
        charts.append((key[0], triangles, chart_m, np.zeros_like(chart_m)))
    for name, part in species.parts.items():
        if name in hidden_parts:
            continue
        part_index, surface = part_names.index(name), _build_part_surface(part, sdf)
        for _, sign in list_sides([part]):
            triangles = surface.triangles + sum(map(len, vertices))
            charts.append((part_index, triangles, surface.chart_coordinates_m, surface.vane_coordinates))
            points = mirror_points(surface.vertices, sign)
            vertices.append(points)
            if part.bones:
                bones = [find_side_index(bone, sign, skeleton.names) for bone in part.bones]
                weights.append(_compute_nearest_bone_weights(points, bones, skeleton))
            else:
                weights.append(skin_weights[KDTree(skin_vertices).query(points, 3)[1]].mean(1))

    charts = sorted((chart for chart in charts if len(chart[1])), key=lambda chart: chart[0])
    chart_parts, chart_triangles, charts_m, chart_vanes = zip(*charts, strict=True)
    scaled_charts = [chart_m * species.detail.get(part_names[part], 1) for part, _, chart_m, _ in charts]
    uvs, texture_size_m = _pack_charts(scaled_charts, species.coat_px)  # `coat_px`: texture side
    positions, triangles = np.concatenate(vertices), np.concatenate(chart_triangles)
    parts = np.repeat(chart_parts, list(map(len, chart_triangles))).astype(np.int16)
    texel_triangles, barycentric, texel_indices = _rasterise_uvs(uvs, species.coat_px)
    normals = sdf.project_to_surface(skin_vertices)[1]
    curvature = _compute_relative_curvature(skin_vertices, normals, skin_triangles)
    curvature = np.pad(curvature, (0, len(positions) - len(skin_vertices)))

    def interpolate_texels(corners: FloatArray) -> FloatArray:
        return np.einsum("tc,tck->kt", barycentric, corners[texel_triangles]).astype(np.float32, order="C")

    mesh = RestMesh(
        vertices=positions.astype(np.float32),
        weights=np.concatenate(weights).astype(np.float32),
        skin_normals=normals.astype(np.float32),
        triangles=triangles.astype(np.int32),
        parts=parts,
        uvs=uvs.astype(np.float32),
        texture_size_m=np.array(texture_size_m),
    )
    return mesh, TexelMap(
        parts=parts[texel_triangles],
        positions=interpolate_texels(positions[triangles]),
        chart_coordinates_m=interpolate_texels(np.concatenate(charts_m)),
        vane_coordinates=interpolate_texels(np.concatenate(chart_vanes)),
        curvature=interpolate_texels(curvature[triangles, None])[0],
        indices=texel_indices,
    )


def _build_part_surface(part: BodyPart, sdf: BodySdf) -> PartSurface:
    if part.tube:
        return _build_tube(np.array(part.tube.path), np.array(part.tube.radii_m), part.tube.sides)
    if ball := part.ball:  # an eye, embedded in the skin
        (point,), (normal,) = sdf.project_to_surface(np.array([ball.at]))
        angles = np.radians([110, 70, 40, 15])
        path = point + normal * ball.radius_m * (0.6 * np.cos(angles)[:, None] - 0.05)
        return _build_tube(path, np.sin(angles)[:, None] * [ball.radius_m] * np.ones(2), side_count=8)
    if part.sheet:
        return _build_sheet(part.sheet, sdf)
    assert part.feathers
    return _build_feathers(part.feathers, sdf)


def _unwrap_skin(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """Return (m, 3, 2) chart coordinates in metres, by a spherical projection about the longest axis."""
    points = vertices[np.unique(triangles)]
    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    basis = build_basis(-axis * np.sign(axis[0] + axis[2]))  # the coat direction is backward and downward
    projected = points @ basis.T
    local = vertices[triangles] @ basis.T - (projected.max(0) + projected.min(0)) / 2
    normalised = local / np.ptp(projected, axis=0).clip(1e-6)
    longitude = np.arctan2(normalised[..., 1], -normalised[..., 2])  # the seam is on the underside
    longitude += 2 * np.pi * ((np.ptp(longitude, axis=1, keepdims=True) > np.pi) & (longitude < 0))
    longitude = longitude.clip(max=1.15 * np.pi)
    # Spherical latitude suits a shape with closed ends, but folds where an end flares, as a neck does.
    latitude = min(
        np.arctan2(normalised[..., 0], np.hypot(normalised[..., 1], normalised[..., 2])),
        normalised[..., 0],
        key=lambda candidate: _count_folded_triangles(np.stack([candidate, longitude], -1)),
    )
    # Convert latitude to arc length along the mean profile, so that patterns keep their size.
    radius = np.hypot(local[..., 1], local[..., 2])
    knots = np.linspace(latitude.min(), latitude.max(), 16)
    weights = np.exp(-(((latitude.reshape(-1, 1) - knots) / (knots[1] - knots[0] + 1e-9)) ** 2)) + 1e-12
    profile = weights.T @ np.column_stack([local[..., 0].ravel(), radius.ravel()]) / weights.sum(0)[:, None]
    along_m = np.interp(latitude, knots, _compute_arc_lengths(profile))
    return np.stack([along_m, longitude * np.quantile(radius, 0.7)], -1)


def _count_folded_triangles(chart: FloatArray) -> int:
    """Count the triangles of a chart that are flipped or nearly degenerate."""
    areas = np.linalg.det(chart[:, 1:] - chart[:, :1])
    return int(np.count_nonzero(areas / np.median(areas) < 0.1))


def _build_tube(path: FloatArray, radii_m: FloatArray, side_count: int) -> PartSurface:
    bases = np.apply_along_axis(build_basis, 1, np.gradient(path, axis=0))
    angles = np.linspace(0, 2 * np.pi, side_count + 1)
    rings = (radii_m[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])) @ bases[:, 1:]
    cap = np.zeros_like(rings[:1])
    return _triangulate_grids(np.concatenate([path[0] + cap, path[:, None] + rings, path[-1] + cap])[None])


def _build_sheet(sheet: SheetShape, sdf: BodySdf) -> PartSurface:
    along_count, across_count = sheet.grid
    rows = np.array([_resample_spline(row, along_count) for row in sheet.rows])
    grid = _resample_spline(rows, across_count).transpose(1, 0, 2)
    if sheet.lift_m:  # offsets from the skin, onto which the sheet is projected
        skin_points, normals = sdf.project_to_surface(grid.reshape(-1, 3))
        cross_section = np.sin(np.linspace(0, np.pi, across_count)).clip(0) ** 0.6
        heights_m = interpolate_keyframes(sheet.lift_m, np.linspace(0, 1, along_count))
        grid = (skin_points + normals * np.outer(heights_m, cross_section).reshape(-1, 1)).reshape(grid.shape)
    return _triangulate_grids(grid[None])


def _build_feathers(fan: FeatherFan, sdf: BodySdf) -> PartSurface:
    roots, tips = _resample_spline(fan.roots, fan.count), _resample_spline(fan.tips, fan.count)
    shafts = roots[:, None] + (tips - roots)[:, None] * FEATHER_ROW_POSITIONS[:, None]
    if fan.lift_m:  # minimum offsets from the skin, which the feathers then follow
        normals = sdf.project_to_surface(shafts[:, 1])[1]
    else:
        tip_tangents = np.diff(_resample_spline(fan.tips, fan.count + 1), axis=0)
        normals = normalise_vectors(np.cross(tips - roots, tip_tangents))
        normals *= np.where(normals[:, 2:] < 0, -1, 1)
    sideways = normalise_vectors(np.cross(normals, tips - roots))
    widths = ROUND_FEATHER_WIDTHS + (POINTED_FEATHER_WIDTHS - ROUND_FEATHER_WIDTHS) * fan.pointed
    offsets = np.outer(fan.width_m / 2 * widths, [-1, 0, 1])[..., None]
    grids = shafts[:, :, None] + offsets * sideways[:, None, None]
    if fan.lift_m:
        points = grids.reshape(-1, 3)
        skin_points, skin_normals = sdf.project_to_surface(points)
        row_heights_m = interpolate_keyframes(fan.lift_m, FEATHER_ROW_POSITIONS)
        min_heights_m = np.broadcast_to(row_heights_m[:, None], grids.shape[:3]).ravel()
        corrections_m = (min_heights_m - ((points - skin_points) * skin_normals).sum(1)).clip(0)
        grids = (points + skin_normals * corrections_m[:, None]).reshape(grids.shape)
    return _triangulate_grids(grids + offsets * FEATHER_TILT * normals[:, None, None])


def _triangulate_grids(grids: FloatArray) -> PartSurface:
    """Triangulate (grids, along, across, 3) points. The grids lie side by side in one chart."""
    _, row_count, column_count, _ = grids.shape
    along_m = _compute_arc_lengths(grids.transpose(1, 0, 2, 3)).mean((1, 2))
    width_m = _compute_arc_lengths(grids.transpose(2, 0, 1, 3))[-1].max()
    grid_index, row, column = np.indices(grids.shape[:3]).reshape(3, -1)
    across = column / (column_count - 1)
    chart = np.column_stack([along_m[row], (grid_index + across) * width_m])
    vanes = np.column_stack([along_m[row] / max(along_m[-1], 1e-9), 2 * across - 1])
    quad_origins = np.flatnonzero((row < row_count - 1) & (column < column_count - 1))[:, None]
    quad_halves = np.array([[0, column_count, column_count + 1], [0, column_count + 1, 1]])
    corners = np.concatenate(quad_origins + quad_halves[:, None])
    # Welding closes the seam and the caps of a tube, so that it shades smoothly.
    vertices, welded_indices = np.unique(grids.reshape(-1, 3).round(6) + 0.0, axis=0, return_inverse=True)
    triangles = welded_indices.ravel()[corners]
    is_valid = (triangles != np.roll(triangles, 1, axis=1)).all(1)
    return PartSurface(vertices, triangles[is_valid], chart[corners[is_valid]], vanes[corners[is_valid]])


def _resample_spline(points: Sequence[Point] | FloatArray, count: int) -> FloatArray:
    spline = make_interp_spline(np.linspace(0, 1, len(points)), points, k=min(len(points) - 1, 2))
    return spline(np.linspace(0, 1, count))


def _compute_arc_lengths(points: FloatArray) -> FloatArray:
    """Return the cumulative distance to each point along the first axis."""
    return np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=-1).cumsum(0)


def _compute_sdf_weights(sdf: BodySdf, points: FloatArray, skeleton: Skeleton, cell_m: float) -> FloatArray:
    """Weight each point's bones by a softmin of its distances to their primitives."""
    weights = np.zeros((len(points), len(skeleton.names)))
    distances, falloff_m = sdf.compute_solid_distances(points), cell_m * WEIGHT_FALLOFF_CELLS
    for (solid, sign), excess_m in zip(sdf.solids, distances - distances.min(0), strict=True):
        weights[:, find_side_index(solid.bone, sign, skeleton.names)] += np.exp(-excess_m / falloff_m)
    return weights / weights.sum(1, keepdims=True)


def _compute_nearest_bone_weights(points: FloatArray, bones: list[int], skeleton: Skeleton) -> FloatArray:
    weights = np.zeros((len(points), len(skeleton.names)))
    for bone in bones:
        offsets, axis = points - skeleton.joints[bone], skeleton.tips[bone] - skeleton.joints[bone]
        along = np.clip(offsets @ axis / max(axis @ axis, 1e-12), 0, 1)
        weights[:, bone] = np.linalg.norm(offsets - np.outer(along, axis), axis=1).clip(1e-4) ** -8
    return weights / weights.sum(1, keepdims=True)


def _compute_relative_curvature(vertices: FloatArray, normals: FloatArray, triangles: IntArray) -> FloatArray:
    """Return each vertex's curvature minus that of its neighbourhood, in standard deviations."""
    edges = np.roll(vertices[triangles], 1, axis=1) - vertices[triangles]
    normal_changes = np.roll(normals[triangles], 1, axis=1) - normals[triangles]
    face_curvature = (edges * normal_changes).sum((1, 2)) / np.square(edges).sum((1, 2))
    corners = triangles.ravel()
    curvature: FloatArray = (np.bincount(corners, face_curvature.repeat(3)) / np.bincount(corners))[:, None]
    baseline = curvature = smooth_vertex_values(curvature, triangles)
    for _ in range(CURVATURE_BASELINE_ITERATIONS):
        baseline = smooth_vertex_values(baseline, triangles)
    return (curvature - baseline)[:, 0] / max(float(np.std(curvature - baseline)), 1e-9)


def _pack_charts(charts: Sequence[FloatArray], side_px: int) -> tuple[FloatArray, float]:
    """Return the concatenated UVs of (m, 3, 2) charts, and the metres that the texture's side covers.

    Charts are never rotated, so that u follows the coat direction, as a species' `grain` requires.
    """
    charts = [chart - chart.min((0, 1)) for chart in charts]
    sizes_m = np.array([chart.max((0, 1)) for chart in charts]).clip(1e-6)
    margin = max(CHART_MARGIN_UV, 1 / side_px)
    side_m = float(np.sqrt(sizes_m.prod(1).sum()))
    while True:
        uv_sizes = (sizes_m / side_m).clip(MIN_CHART_PX / side_px)
        origins = _pack_rectangles(uv_sizes + 2 * margin)
        if origins is not None:
            placements = zip(charts, uv_sizes / sizes_m, origins + margin, strict=True)
            return np.concatenate([chart * scale + origin for chart, scale, origin in placements]), side_m
        side_m *= 1.02


def _pack_rectangles(sizes: FloatArray) -> FloatArray | None:
    """Return origins in the unit square, by best-fit guillotine packing from the tallest. None if full."""
    origins = np.zeros_like(sizes)
    gaps = [(0.0, 0.0, 1.0, 1.0)]  # free rectangles: left, top, width, height
    for index in np.argsort(-sizes[:, 1], kind="stable"):
        width, height = sizes[index]
        candidates = [gap for gap in gaps if gap[2] >= width and gap[3] >= height]
        if not candidates:
            return None
        left, top, gap_width, gap_height = gap = min(candidates, key=lambda gap: gap[2] * gap[3])
        gaps.remove(gap)
        gaps.append((left + width, top, gap_width - width, height))
        gaps.append((left, top + height, gap_width, gap_height - height))
        origins[index] = left, top
    return origins


def _rasterise_uvs(uvs: FloatArray, side_px: int) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the covered texels' triangles (ascending) and barycentric weights, and `TexelMap.indices`."""
    corners = uvs * side_px - 0.5
    triangle_map = np.full((side_px, side_px), -1, np.int32)
    edges = corners[:, 1:] - corners[:, :1]
    fixed_point = np.round(corners * 2**SUBPIXEL_BITS).astype(np.int32)
    # Triangles at a pole stretch across their chart. Draw the largest first, so that they cover no others.
    for triangle in np.argsort(-np.abs(edges).max((1, 2)), kind="stable"):
        cv2.fillConvexPoly(triangle_map, fixed_point[triangle], (int(triangle),), shift=SUBPIXEL_BITS)
    rows, columns = np.nonzero(triangle_map >= 0)
    order = np.argsort(triangle_map[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    triangles = triangle_map[rows, columns]
    offsets = np.column_stack([columns, rows]) - corners[triangles, 0]
    edge_weights = np.einsum("ni,nij->nj", offsets, np.linalg.pinv(edges)[triangles]).clip(-1, 2)
    indices = np.zeros_like(triangle_map)
    indices[rows, columns] = np.arange(len(rows))
    nearest = distance_transform_edt(triangle_map < 0, return_distances=False, return_indices=True)
    return triangles, np.column_stack([1 - edge_weights.sum(1), edge_weights]), indices[tuple(nearest)]
