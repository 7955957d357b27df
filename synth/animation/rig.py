"""Per-frame posing of a body: sparse skinning, leg inverse kinematics and precomputed gait curves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, IntArray, Mesh
from synth.bodies.anatomy import find_side_index
from synth.bodies.bank import Bank
from synth.bodies.posing import RestKeypoints, get_rest_keypoints
from synth.bodies.rest_mesh import compact_vertices
from synth.bodies.schema import POSE_CHANNELS, LegPair, Move
from synth.bodies.skeleton import Skeleton, build_rotations
from synth.numerics import normalise_vectors

MIN_SKINNING_WEIGHT = 0.002
DECIMATION_CELLS_PER_LENGTH = 11
CURVE_SAMPLE_COUNT = 25  # 2, 3, 4, 5, 7, 9 or 13 keyframes fall exactly on these samples
COLLIDER_CYLINDER_COUNTS = (6, 3)  # below and above the height of the back
COLLIDER_POSE_COUNT = 9
COLLIDER_WIDTH_FRACTION = 0.92  # of the body's width; the rest is compressible feather or hair


class SkinnedMesh:
    """A rest-pose mesh and its keypoints, with sparse skinning weights for fast posing."""

    def __init__(self, mesh: Mesh, weights: FloatArray, keypoints: RestKeypoints) -> None:
        self.mesh = replace(mesh, is_deforming=True)
        keypoint_positions, keypoint_weights, self._depths_m = keypoints
        weights = np.vstack([weights * (weights > MIN_SKINNING_WEIGHT), keypoint_weights])
        weights /= weights.sum(1, keepdims=True)
        points = np.pad(np.vstack([mesh.vertices, keypoint_positions]), [(0, 0), (0, 1)], constant_values=1)
        # One row per non-zero weight: (point, bone) indices, and the homogeneous point times that weight.
        self._influences = np.ascontiguousarray(np.argwhere(weights))
        self._weighted_points = points[self._influences[:, 0]] * weights[weights != 0][:, None]

    def apply_pose(
        self, matrices: FloatArray, stride_phase: float = 0, walk_weight: float = 1
    ) -> tuple[FloatArray, FloatArray]:
        """Return the (n, 3) vertices and (k, 4) `Body.keypoints` for (bones, 3, 4) `matrices`.

        The other parameters are those of `KeyframedMesh`. Here, `matrices` already contain the walk cycle.
        """
        matrices = np.ascontiguousarray(matrices)
        return _apply_sparse_skinning(self._influences, self._weighted_points, matrices, self._depths_m)


class KeyframedMesh:
    """A user's model, which interpolates between the poses of its walk animation and a standing pose."""

    def __init__(self, cycle: Sequence[SkinnedMesh], standing: SkinnedMesh | None) -> None:
        self.mesh, self._cycle, self._standing = cycle[0].mesh, cycle, standing

    def apply_pose(
        self, matrices: FloatArray, stride_phase: float = 0, walk_weight: float = 1
    ) -> tuple[FloatArray, FloatArray]:
        """`stride_phase` runs from 0 to 1 over the cycle. A `walk_weight` of 0 selects the standing pose."""
        fraction, index = math.modf(stride_phase * len(self._cycle))
        before, after = (self._cycle[int(index + step) % len(self._cycle)] for step in (0, 1))
        pose = _blend_poses(before.apply_pose(matrices), after.apply_pose(matrices), fraction)
        return (
            _blend_poses(self._standing.apply_pose(matrices), pose, walk_weight) if self._standing else pose
        )


type PosableMesh = SkinnedMesh | KeyframedMesh


class LegIkSolver:
    """Two-bone inverse kinematics for a batch of bodies. Feet are ordered by pair, left before right."""

    def __init__(self, skeleton: Skeleton, pairs: Sequence[LegPair]) -> None:
        legs = [(pair, sign) for pair in pairs for sign in (1, -1)]
        self.phases = [(pair.phase + 0.5 * (sign < 0)) % 1 for pair, sign in legs]
        self._poles = np.array([(1 if pair.bends == "forward" else -1, 0, 0) for pair, _ in legs])
        bones = [(bone, sign) for pair, sign in legs for bone in (pair.hip, pair.knee, pair.foot)]
        bone_indices = [find_side_index(name, sign, skeleton.names) for name, sign in bones]
        self._chains = np.array(bone_indices, int).reshape(-1, 3)
        self._joints = np.append(skeleton.joints[self._chains], np.ones((len(legs), 3, 1)), -1)[..., None]
        chain_depths = skeleton.ancestry[:, self._chains].sum(-1).astype(int)
        # Every bone that belongs to a leg, with that leg and its segment: 0 thigh, 1 shank, 2 foot.
        self._bones, self._legs = np.nonzero(chain_depths)
        self._segments = chain_depths[self._bones, self._legs] - 1

    def compute_ankles(self, matrices: FloatArray) -> FloatArray:
        """Return the (..., feet, 3) ankle positions for (..., bones, 3, 4) `matrices`."""
        return self._compute_joints(matrices)[..., 2, :]

    def place_feet(
        self, matrices: FloatArray, standing_matrices: FloatArray, targets: FloatArray, yaws: FloatArray
    ) -> None:
        """Modify the (n, bones, 3, 4) `matrices` in place, to move the ankles to the (n, feet, 3) `targets`.

        Each foot keeps its orientation from `standing_matrices`, rotated by the (n, feet) `yaws` in radians.
        A leg that is too short stretches, which approximates the swing of a hip or a shoulder blade.
        """
        hip, knee, ankle = np.moveaxis(self._compute_joints(matrices), -2, 0)
        thigh_m, shank_m, distance_m = map(_compute_lengths, (knee - hip, ankle - knee, targets - hip))
        stretch = np.maximum(distance_m / (thigh_m + shank_m), 1)
        axis = (targets - hip) / distance_m
        axial_m = ((thigh_m**2 - shank_m**2) * stretch**2 + distance_m**2) / (2 * distance_m)
        radial_m = np.sqrt(np.maximum((thigh_m * stretch) ** 2 - axial_m**2, 0))
        pole = normalise_vectors(self._poles - axis * (axis * self._poles).sum(-1, keepdims=True))
        new_knee = hip + axial_m * axis + radial_m * pole

        thighs = _compute_alignment(knee - hip, new_knee - hip)
        shanks = _compute_alignment(ankle - knee, targets - new_knee)
        linear = np.stack([thighs, shanks, build_rotations(2, yaws)], -3)
        old_joints = np.stack([hip, knee, self.compute_ankles(standing_matrices)], -2)
        translations = np.stack([hip, new_knee, targets], -2) - (linear @ old_joints[..., None])[..., 0]
        is_foot = (self._segments == 2)[:, None, None]
        original = np.where(is_foot, standing_matrices[:, self._bones], matrices[:, self._bones])
        solved = linear[:, self._legs, self._segments] @ original
        solved[..., 3] += translations[:, self._legs, self._segments]
        matrices[:, self._bones] = solved

    def _compute_joints(self, matrices: FloatArray) -> FloatArray:
        return (matrices[..., self._chains, :, :] @ self._joints)[..., 0]


class PoseCurve:
    """Keyframes (a `Move`) as a lookup table from (...) progress, 0 to 1, to (..., bones, 7) poses."""

    def __init__(self, skeleton: Skeleton, move: Move) -> None:
        samples = np.linspace(0, 1, CURVE_SAMPLE_COUNT)
        self._poses = np.array([skeleton.evaluate_move(move, progress) for progress in samples])
        self._slopes = np.diff(self._poses, axis=0, append=self._poses[-1:])

    def __call__(self, progress: FloatArray | float) -> FloatArray:
        fractions, whole_parts = np.modf(np.multiply(progress, CURVE_SAMPLE_COUNT - 1))
        indices = whole_parts.astype(int)
        return self._poses[indices] + fractions[..., None, None] * self._slopes[indices]


class GaitAnimation:
    """The pose curves and leg solver of a species' gait, shared by all of its bodies."""

    def __init__(self, bank: Bank) -> None:
        assert bank.species.gait
        self.bank, self.species, self.gait = bank, bank.species, bank.species.gait
        self.skeleton = skeleton = Skeleton(self.species)
        self.leg_solver = LegIkSolver(skeleton, self.gait.legs)
        self.step_curve = PoseCurve(skeleton, self.gait.step)  # the walk cycle
        self._sway_curves = [PoseCurve(skeleton, sway.move) for sway in self.gait.sways.values()]
        self.action_curves = {  # for each action (`antics`): its blend-in (`rise`) and its loop (`beat`)
            name: (PoseCurve(skeleton, action.rise), PoseCurve(skeleton, action.beat))
            for name, action in self.gait.antics.items()
        }

    @cached_property
    def model_mesh(self) -> KeyframedMesh:
        """The mesh that all bodies of a species with a `model` share."""
        from synth.animation.model_gait import iter_model_poses  # slow to import

        cycle = [SkinnedMesh(*pose) for pose in iter_model_poses(self.species, self.gait.posture)]
        standing = self.gait.standing and SkinnedMesh(
            *next(iter_model_poses(self.species, self.gait.standing))
        )
        return KeyframedMesh(cycle, standing or None)

    def compute_sway_poses(self, times_s: FloatArray, periods_s: FloatArray) -> FloatArray:
        """Sum the idle motions (`sways`) into (n, bones, 7) poses. `periods_s` is (n, sways)."""
        progress = 0.5 + 0.5 * compute_oscillation(times_s[:, None], periods_s, np.sin)
        rest_poses = np.zeros((len(times_s), len(self.skeleton.names), len(POSE_CHANNELS)))
        return sum((curve(progress[:, index]) for index, curve in enumerate(self._sway_curves)), rest_poses)


class AnimatedBody:
    """One variant of a species, facing +x with its trunk over the origin and its feet on z = 0.

    An `action` is a key of `Gait.antics`, or None for walking. `build` is proportions, `carriage` base pose.
    """

    def __init__(self, animation: GaitAnimation, variant: int) -> None:
        self.animation, self._variant = animation, variant
        species, gait, skeleton = animation.species, animation.gait, animation.skeleton
        self.coat = animation.bank.get_coat_name(gait.posture, variant)
        moves = [*species.build.values(), *species.coats[self.coat].build.values(), *gait.carriage.values()]
        self.base_pose = skeleton.sample_pose(moves, animation.bank.create_rngs(gait.posture, variant)[0])
        self.root_scale = math.exp(self.base_pose[0, POSE_CHANNELS.index("size")])  # small for a chick
        self.actions = [name for name in gait.antics if name not in species.coats[self.coat].never]
        self.get_mesh, self.get_collider = cache(self._build_mesh), cache(self._fit_collider)

        self.standing_matrices = skeleton.compute_matrices(self.base_pose)
        vertices, _ = self.get_mesh(None).apply_pose(self.standing_matrices)
        self.origin = np.append(skeleton.joints[0, :2], vertices[:, 2].min())
        self.standing_matrices[:, :, 3] -= self.origin
        self.ankles = animation.leg_solver.compute_ankles(self.standing_matrices)
        vertices -= self.origin
        # Put every sole on the ground, even if the sampled proportions make one pair of legs shorter.
        if gait.legs:
            nearest_feet = np.linalg.norm(vertices[:, None] - self.ankles, axis=2).argmin(1)
            self.ankles[:, 2] -= [vertices[nearest_feet == foot, 2].min() for foot in range(len(self.ankles))]
        is_central = np.abs(vertices[:, 0]) < 0.1 * species.length_m  # a coarse model has no such vertex
        self._back_height_m = vertices[is_central if is_central.any() else slice(None), 2].max()

    def _build_mesh(self, action: str | None, decimated: bool = False) -> PosableMesh:
        """Return the mesh of the parts visible during `action`: open and folded wings are separate parts."""
        species, gait, bank = self.animation.species, self.animation.gait, self.animation.bank
        if species.model:
            return self.animation.model_mesh
        hide_patterns = gait.antics[action].hide if action else species.postures[gait.posture].hide
        mesh, weights, hidden_parts = bank.load_unposed_mesh(gait.posture, self._variant, hide_patterns)
        if decimated:
            mesh, weights = _decimate_mesh(mesh, weights, species.length_m)
        return SkinnedMesh(mesh, weights, get_rest_keypoints(species, hidden_parts))

    def _fit_collider(self, action: str | None) -> FloatArray:
        """Return (k, 4) vertical cylinders along the spine: x, radius, minimum z and maximum z, in metres."""
        skeleton, mesh = self.animation.skeleton, self.get_mesh(action)
        poses = self.base_pose[None]  # without steps and sways, since tails and necks yield on contact
        if action:
            blend_in, loop = self.animation.action_curves[action]
            poses = poses + blend_in(1) + loop(np.linspace(0, 1, COLLIDER_POSE_COUNT))
        vertices = [mesh.apply_pose(matrices)[0] for matrices in skeleton.compute_matrices(poses)]
        points = np.vstack(vertices) - self.origin
        is_low = points[:, 2] <= self._back_height_m
        layers = points[is_low], points[is_low] if is_low.all() else points[~is_low]
        return np.vstack(list(map(_fit_cylinders, layers, COLLIDER_CYLINDER_COUNTS)))


def compute_oscillation(time_s: Any, period_s: Any, sin: Callable[[Any], Any] = math.sin) -> Any:
    """Return a smooth quasi-periodic signal between -1 and 1. Pass `np.sin` for arrays."""
    angle = math.tau * time_s / period_s
    return 0.65 * sin(angle) + 0.35 * sin(angle * 0.382 + 1)


def _blend_poses(
    first: tuple[FloatArray, FloatArray], second: tuple[FloatArray, FloatArray], weight: float
) -> tuple[FloatArray, FloatArray]:
    vertices, keypoints = (a + (b - a) * np.float32(weight) for a, b in zip(first, second, strict=True))
    return vertices, keypoints


def _decimate_mesh(mesh: Mesh, weights: FloatArray, length_m: float) -> tuple[Mesh, FloatArray]:
    """Collapse the vertices of each grid cell and bone into the outermost, to preserve the silhouette."""
    bones = weights.argmax(1)
    cells = np.column_stack([np.floor(mesh.vertices / length_m * DECIMATION_CELLS_PER_LENGTH), bones])
    clusters = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    bone_centroids = weights.T @ mesh.vertices / (weights.sum(0)[:, None] + 1e-9)
    outward_order = np.argsort(np.linalg.norm(mesh.vertices - bone_centroids[bones], axis=1), kind="stable")
    outermost = np.zeros(clusters.max() + 1, int)
    outermost[clusters[outward_order]] = outward_order
    triangles = np.unique(np.sort(outermost[clusters[mesh.triangles]]), axis=0)
    used, triangles = compact_vertices(triangles[np.diff(triangles).all(1)])
    decimated = Mesh(mesh.key, mesh.vertices[used], triangles, mesh.uvs[: len(triangles)], mesh.material)
    return decimated, weights[used]


@njit(cache=True)
def _apply_sparse_skinning(
    influences: IntArray, weighted_points: FloatArray, matrices: FloatArray, depths_m: FloatArray
) -> tuple[FloatArray, FloatArray]:
    vertex_count = influences[-1, 0] + 1 - len(depths_m)
    vertices, keypoints = np.zeros((vertex_count, 3), np.float32), np.zeros((len(depths_m), 4), np.float32)
    for row in range(len(influences)):
        point, bone = influences[row, 0], influences[row, 1]
        for axis in range(3):
            coordinate = 0.0
            for column in range(4):
                coordinate += matrices[bone, axis, column] * weighted_points[row, column]
            if point < vertex_count:
                vertices[point, axis] += coordinate
            else:
                keypoint = point - vertex_count
                keypoints[keypoint, axis], keypoints[keypoint, 3] = coordinate, depths_m[keypoint]
    return vertices, keypoints


def _compute_lengths(vectors: FloatArray) -> FloatArray:
    return np.sqrt((vectors**2).sum(-1, keepdims=True)) + 1e-9


def _compute_alignment(source: FloatArray, target: FloatArray) -> FloatArray:
    """Return (..., 3, 3) matrices that map `source` to `target` by the smallest rotation and a stretch."""
    source_m, target_m = _compute_lengths(source), _compute_lengths(target)
    source, target = source / source_m, target / target_m
    bisector, cosine = source + target, (source * target).sum(-1, keepdims=True)
    reflection = np.eye(3) - bisector[..., :, None] * (bisector / (1 + 1e-9 + cosine))[..., None, :]
    return reflection + target[..., :, None] * (source * (1 + target_m / source_m))[..., None, :]


def _fit_cylinders(points: FloatArray, count: int) -> FloatArray:
    rear, front = points[:, 0].min(), points[:, 0].max()
    half_spacing = (front - rear) / count / 2
    cylinders = []
    for centre in np.linspace(rear, front, 2 * count + 1)[1::2]:
        distances = np.abs(points[:, 0] - centre)
        _, y, z = points[distances <= max(half_spacing, distances.min())].T
        radius = max(COLLIDER_WIDTH_FRACTION * np.abs(y).max(), half_spacing)
        inset = min(radius, (front - rear) / 2)
        cylinders.append((np.clip(centre, rear + inset, front - inset), radius, z.min(), z.max()))
    return np.array(cylinders)
