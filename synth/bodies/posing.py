"""Poses a rest mesh, rests it on the ground or in water, and fits collision spheres to the result."""

from collections.abc import Collection

import numpy as np

from blender_scenes.scene import FloatArray, IntArray
from synth.bodies.anatomy import find_side_index, list_sides
from synth.bodies.rest_mesh import RestMesh, compact_vertices
from synth.bodies.schema import Coat, Posture, ReachTarget
from synth.bodies.skeleton import Skeleton, apply_skinning, mirror_points
from synth.bodies.species import Species
from synth.cache import Arrays
from synth.errors import InputError
from synth.numerics import normalise_vectors

WATERLINE_OVERLAP_M = 0.002
MAX_SINK_FRACTION = 0.9  # of the body's height, so that part of it is always visible
REACH_BISECTION_STEPS = 8

MAX_SPHERES = 60
MAX_INSCRIBED_SPHERES = 26
INSCRIBED_CANDIDATE_COUNT = 300
MIN_COVERED_TRIANGLES = 25  # for one more inscribed sphere to be selected
MAX_EDGE_FRACTION = 0.04  # of the body's largest extent
COVERAGE_MARGIN_FRACTION = 0.08  # of the largest inscribed radius

# The (k, 3) positions, (k, bones) skinning weights and (k,) depths below the skin of all keypoints.
type RestKeypoints = tuple[FloatArray, FloatArray, FloatArray]


class MeshPoser:
    def __init__(self, species: Species, mesh: RestMesh, hidden_parts: Collection[str] = ()) -> None:
        self._species, self._mesh, self._skeleton = species, mesh, Skeleton(species)
        self._keypoints = get_rest_keypoints(species, hidden_parts)

    def sample_geometry(self, posture: Posture, coat: Coat, rng: np.random.Generator) -> Arrays:
        """Sample an animal's proportions and pose. Return the arrays of its `Body` and `Mesh`, by name."""
        skeleton, mesh = self._skeleton, self._mesh
        moves = [*self._species.build.values(), *coat.build.values(), *posture.moves.values()]
        pose = skeleton.sample_pose(moves, rng)  # moves are keyframed offsets; `build` varies proportions
        if posture.reach:  # a goal for one keypoint, such as the bill touching the ground
            pose += self._solve_reach(posture.reach, pose, rng)
        if posture.either_side and rng.random() < 0.5:  # the pose may be mirrored left to right
            pose = skeleton.mirror_pose(pose)

        matrices = skeleton.compute_matrices(pose)
        root = matrices[0] @ np.append(skeleton.joints[0], 1)
        heights = apply_skinning(mesh.vertices, mesh.weights, matrices)[:, 2]
        sink_m = rng.uniform(*posture.sink) * (root[2] - heights.min())  # depth below the surface
        sink_m = max(min(sink_m, MAX_SINK_FRACTION * np.ptp(heights)), 0)
        matrices[:, :, 3] -= root[0], root[1], heights.min() + sink_m
        unclipped = apply_skinning(mesh.vertices, mesh.weights, matrices)

        is_above_ground = (unclipped[mesh.triangles, 2] > 0).any(1)
        used, triangles = compact_vertices(mesh.triangles[is_above_ground])
        vertices = unclipped[used].astype(np.float32)
        vertices[:, 2] = vertices[:, 2].clip(-WATERLINE_OVERLAP_M if posture.medium == "water" else 0)

        skin = slice(len(mesh.skin_normals))
        normals = _transform_normals(mesh, skin, matrices)
        rest_keypoints, keypoint_weights, depths_m = self._keypoints
        keypoints = apply_skinning(rest_keypoints, keypoint_weights, matrices)
        keypoint_scales = keypoint_weights @ np.cbrt(np.linalg.det(matrices[:, :, :3]))
        return {
            "vertices": vertices,
            "triangles": triangles,
            "uvs": mesh.uvs[is_above_ground],
            "rest_positions": mesh.vertices[used],
            "parts": mesh.parts[is_above_ground],
            "spheres": _fit_collision_spheres(vertices[triangles].astype(float), unclipped[skin], normals),
            "keypoints": np.column_stack([keypoints, depths_m * keypoint_scales]).astype(np.float32),
        }

    def _solve_reach(self, reach: ReachTarget, pose: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Bisect `reach.move` for the offset to `pose` that brings `reach.keypoint` to its target."""
        species, skeleton, mesh = self._species, self._skeleton, self._mesh
        row = species.category.keypoints.index(reach.keypoint)
        keypoint, keypoint_weights, _ = (array[[row]] for array in self._keypoints)
        start_matrices = skeleton.compute_matrices(pose + skeleton.evaluate_move(reach.move, 0))
        ground_m = apply_skinning(mesh.vertices, mesh.weights, start_matrices)[:, 2].min()
        target_height_m = ground_m + rng.uniform(*reach.height_m)
        target_parts = [species.part_names.index(part) for part in reach.onto]
        targets = np.unique(mesh.triangles[np.isin(mesh.parts, target_parts)])
        targets = targets[targets < len(mesh.skin_normals)]  # the skin vertices of the body regions in `onto`

        def compute_gap_m(progress: float) -> float:
            matrices = skeleton.compute_matrices(pose + skeleton.evaluate_move(reach.move, progress))
            point = apply_skinning(keypoint, keypoint_weights, matrices)[0]
            if not len(targets):
                return point[2] - target_height_m
            offsets = point - apply_skinning(mesh.vertices[targets], mesh.weights[targets], matrices)
            nearest = np.linalg.norm(offsets, axis=1).argmin()
            return offsets[nearest] @ _transform_normals(mesh, targets[[nearest]], matrices)[0]

        if len(targets) and not compute_gap_m(1) < 0 < compute_gap_m(0):
            problem = f"a reach does not bring {reach.keypoint} onto {' or '.join(reach.onto)}"
            remedy = "Its move must start with the keypoint outside those parts and end inside them"
            raise InputError(f"{species.name}: {problem}. {remedy}, for every build.")
        progress = 0.0
        for step in 0.5 ** np.arange(1, REACH_BISECTION_STEPS + 1):
            progress += step * (compute_gap_m(progress + step) >= 0)
        return skeleton.evaluate_move(reach.move, progress)


def get_rest_keypoints(species: Species, hidden_parts: Collection[str]) -> RestKeypoints:
    bones, positions, depths_m = [], [], []
    for keypoint, sign in list_sides(species.keypoints.values()):
        alternatives = (point for part, point in keypoint.when_shown.items() if part not in hidden_parts)
        point = next(alternatives, keypoint)  # `when_shown` overrides its position while a part is visible
        bones.append(find_side_index(point.bone, sign, species.bone_names))
        positions.append(mirror_points(point.at, sign))
        depths_m.append(keypoint.depth_m)
    return np.reshape(positions, (-1, 3)), np.eye(len(species.bone_names))[bones], np.array(depths_m)


def _transform_normals(mesh: RestMesh, indices: slice | IntArray, matrices: FloatArray) -> FloatArray:
    normal_matrices = np.pad(np.linalg.inv(matrices[:, :, :3]).transpose(0, 2, 1), [(0, 0), (0, 0), (0, 1)])
    normals = apply_skinning(mesh.skin_normals[indices], mesh.weights[indices], normal_matrices)
    return normalise_vectors(normals)


def _fit_collision_spheres(corners: FloatArray, skin_vertices: FloatArray, normals: FloatArray) -> FloatArray:
    """Return (n, 4) centres and radii whose union encloses the (m, 3, 3) triangle `corners`.

    The fit must be tight, so that animals can be packed flank to flank. A greedy selection of spheres
    inscribed in the skin covers most triangles, and the remaining triangles are clustered.
    """
    centres, radii = _find_inscribed_spheres(skin_vertices, normals)
    corners = _subdivide_triangles(corners, MAX_EDGE_FRACTION * np.ptp(corners, axis=(0, 1)).max())
    centroids = corners.mean(1)
    padded_radii = (radii + COVERAGE_MARGIN_FRACTION * radii.max()).astype(np.float32)
    coverage = _compute_distance_matrix(centroids, centres) < padded_radii
    cover_counts, is_uncovered = coverage.sum(0), np.ones(len(centroids), bool)
    selected: list[int] = []
    while len(selected) < MAX_INSCRIBED_SPHERES and cover_counts.max() >= MIN_COVERED_TRIANGLES:
        selected.append(int(cover_counts.argmax()))
        newly_covered = is_uncovered & coverage[:, selected[-1]]
        cover_counts -= coverage[newly_covered].sum(0)
        is_uncovered &= ~newly_covered
    cluster_centres = _cluster_points(centroids[is_uncovered], MAX_SPHERES - len(selected))
    centres = np.concatenate([centres[selected], cluster_centres])
    costs = _compute_distance_matrix(centroids, centres) - np.pad(radii[selected], (0, len(cluster_centres)))
    costs[:, : len(selected)] *= 2  # enlarging an inscribed sphere loosens the fit along a whole flank
    assignments = costs.argmin(1)
    radii = np.zeros(len(centres))
    np.maximum.at(radii, assignments, np.linalg.norm(corners - centres[assignments, None], axis=2).max(1))
    return np.column_stack([centres, radii + 1e-4])[radii > 0].astype(np.float32)


def _subdivide_triangles(corners: FloatArray, max_edge_m: float | np.floating) -> FloatArray:
    """Bisect edges longer than `max_edge_m`, so that a toe or a quill can span several spheres."""
    finished = []
    while len(corners):
        edge_lengths = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        is_long = edge_lengths.max(1) > max_edge_m
        finished.append(corners[~is_long])
        order = (edge_lengths[is_long].argmax(1) + np.arange(3)[:, None]) % 3
        start, end, apex = corners[np.flatnonzero(is_long), order]
        corners = np.concatenate([np.stack([vertex, (start + end) / 2, apex], 1) for vertex in (start, end)])
    return np.concatenate(finished)


def _find_inscribed_spheres(vertices: FloatArray, normals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the centres and radii of the largest interior spheres tangent to a sample of the vertices."""
    stride = max(len(vertices) // INSCRIBED_CANDIDATE_COUNT, 1)
    points, normals = vertices[::stride], normals[::stride]
    depths = (points * normals).sum(1)[:, None] - normals @ vertices.T
    min_depth = 0.01 * np.ptp(vertices, axis=0).max()  # adjacent vertices do not measure the thickness
    radius_limits = _compute_distance_matrix(points, vertices) ** 2 / (2 * depths.clip(1e-9))
    radii = np.nan_to_num(np.where(depths > min_depth, radius_limits, np.inf).min(1), posinf=0)
    return points - normals * radii[:, None], radii


def _cluster_points(points: FloatArray, count: int) -> FloatArray:
    """Return up to `count` centres, by farthest-point sampling and Lloyd iterations on box centres."""
    if len(points) <= count:
        return points
    seeds, distances = [], np.full(len(points), np.inf)
    for _ in range(count):
        seeds.append(points[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(points - seeds[-1], axis=1))
    centres = np.array(seeds)
    for _ in range(4):
        assignments = _compute_distance_matrix(points, centres).argmin(1)
        clusters = [points[assignments == index] for index in np.unique(assignments)]
        centres = np.array([(cluster.min(0) + cluster.max(0)) / 2 for cluster in clusters])
    return centres


def _compute_distance_matrix(first: FloatArray, second: FloatArray) -> FloatArray:
    """Use a float32 matrix product, which is fast but accurate only to about 0.1 mm."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    squares = first @ (-2 * second.T)
    squares += np.square(first).sum(1)[:, None]
    squares += np.square(second).sum(1)
    return np.sqrt(np.abs(squares, out=squares), out=squares)
