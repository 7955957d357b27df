"""Forward kinematics and linear blend skinning."""

from collections.abc import Iterable

import numpy as np

from blender_scenes.scene import FloatArray
from synth.bodies.anatomy import Point, filter_names, find_side_index, list_sides
from synth.bodies.schema import POSE_CHANNELS, ROTATION_CHANNELS, SCALE_CHANNELS, Move
from synth.bodies.species import Species
from synth.numerics import normalise_vectors


class Skeleton:
    """The bone hierarchy of a species. A pose is a (bones, 7) array whose columns are `POSE_CHANNELS`.

    Rotations are in degrees and scales are logarithms, so poses can be added, and zeros are the rest pose.
    """

    def __init__(self, species: Species) -> None:
        self.names, bones = species.bone_names, list_sides(species.bones.values())
        self._base_names = [name for name, bone in species.bones.items() for _ in list_sides([bone])]
        self._side_signs = np.array([sign for _, sign in bones])  # -1 for the right copy of a mirrored bone
        sides = zip(self._base_names, self._side_signs, strict=True)
        self._opposites = np.array([find_side_index(name, -sign, self.names) for name, sign in sides])
        self._parents = [
            find_side_index(bone.parent, sign, self.names) if bone.parent else -1 for bone, sign in bones
        ]
        self.ancestry = np.eye(len(bones))  # [i, j] is 1 if bone j is bone i or one of its ancestors
        for index, parent in enumerate(self._parents[1:], 1):
            self.ancestry[index] += self.ancestry[parent]
        self._is_level = [bone.level for bone, _ in bones]  # a level bone inherits only its parent's yaw
        self.joints = np.array([mirror_points(bone.at, sign) for bone, sign in bones])
        self.tips = np.array([mirror_points(bone.to, sign) for bone, sign in bones])
        self._bases = np.array([build_basis(direction) for direction in self.tips - self.joints])

    def evaluate_move(self, move: Move, progress: float) -> FloatArray:
        """Interpolate `move`, which maps `BONES.CHANNEL` to keyframes, at `progress` from 0 to 1."""
        pose = np.zeros((len(self.names), len(POSE_CHANNELS)))
        for key, keyframes in move.items():
            pattern, _, channel = key.rpartition(".")
            value = interpolate_keyframes(keyframes, progress)
            aliases = zip(self.names, self._base_names, strict=True)
            selected = [bool(filter_names([pattern], names)) for names in aliases]
            column = POSE_CHANNELS.index(channel)
            pose[selected, column] += np.log(value) if channel in SCALE_CHANNELS else value
        return pose

    def sample_pose(self, moves: Iterable[Move], rng: np.random.Generator) -> FloatArray:
        return sum((self.evaluate_move(move, rng.random()) for move in moves), self.evaluate_move({}, 0))

    def mirror_pose(self, pose: FloatArray) -> FloatArray:
        is_central = self._opposites == np.arange(len(self.names))
        is_negated = np.outer(is_central, np.isin(POSE_CHANNELS, ("yaw", "roll")))
        return pose[self._opposites] * np.where(is_negated, -1, 1)

    def compute_matrices(self, pose: FloatArray) -> FloatArray:
        """Return the (..., bones, 3, 4) affine transforms from the rest pose to a (..., bones, 7) pose."""
        pitch, yaw, roll = np.radians(np.moveaxis(pose[..., : len(ROTATION_CHANNELS)], -1, 0))
        yaw, roll = yaw * self._side_signs, roll * self._side_signs
        rotations = build_rotations(2, yaw) @ build_rotations(0, roll) @ build_rotations(1, pitch)
        scales = np.exp(pose[..., len(ROTATION_CHANNELS) :])
        stretches = self._bases.transpose(0, 2, 1) @ (scales[..., :3, None] * self._bases)
        headings = build_rotations(2, yaw @ self.ancestry.T)
        for bone, parent in enumerate(self._parents):
            if parent >= 0:
                inherited = headings if self._is_level[bone] else rotations
                rotations[..., bone, :, :] = inherited[..., parent, :, :] @ rotations[..., bone, :, :]
        linear = rotations @ stretches * np.exp(pose[..., -1] @ self.ancestry.T)[..., None, None]
        # Translate each bone so that its joint stays attached to its parent. The root joint does not move.
        parent_linear = linear[..., self._parents, :, :]
        parent_linear[..., 0, :, :] = np.eye(3)
        translations = self.ancestry @ ((parent_linear - linear) @ self.joints[..., None])[..., 0]
        return np.concatenate([linear, translations[..., None]], -1)


def apply_skinning(rest_positions: FloatArray, weights: FloatArray, matrices: FloatArray) -> FloatArray:
    """Transform (n, 3) points by (bones, 3, 4) matrices, blended with (n, bones) weights."""
    blended = (weights @ matrices.reshape(-1, 12)).reshape(-1, 3, 4)
    return np.einsum("nij,nj->ni", blended[:, :, :3], rest_positions) + blended[:, :, 3]


def interpolate_keyframes(keyframes: tuple[float, ...], progress: FloatArray | float) -> FloatArray:
    """Linearly interpolate values that are spaced evenly from 0 to 1."""
    return np.asarray(np.interp(progress, np.linspace(0, 1, len(keyframes)), keyframes))


def mirror_points(points: Point | Iterable[Point] | FloatArray, side_sign: int) -> FloatArray:
    return np.asarray(points, float) * (1, side_sign, 1)


def build_basis(direction: FloatArray) -> FloatArray:
    """Return an orthonormal basis as rows: `direction`, the perpendicular nearest to y, and their cross."""
    along = normalise_vectors(direction) if direction.any() else np.array([1.0, 0, 0])
    reference = np.array([0, 1.0, 0] if abs(along[1]) < 0.9 else [1.0, 0, 0])
    across = normalise_vectors(reference - along * (reference @ along))
    return np.array([along, across, np.cross(along, across)])


def build_rotations(axis: int, angles: FloatArray) -> FloatArray:
    """Return (..., 3, 3) rotation matrices about a coordinate axis, for `angles` in radians."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotations = np.zeros((*angles.shape, 3, 3))
    rotations[..., axis, axis] = 1
    rotations[..., first, first] = rotations[..., second, second] = np.cos(angles)
    rotations[..., second, first] = np.sin(angles)
    rotations[..., first, second] = -rotations[..., second, first]
    return rotations
