"""The gait of a user's 3D model, which plays one of its animations instead of solving for its legs."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from blender_scenes.scene import FloatArray, Mesh
from synth.bodies.model_import import ActionFrame, ImportedModel
from synth.bodies.posing import RestKeypoints, get_rest_keypoints
from synth.bodies.schema import Gait
from synth.bodies.species import Species

WALKING_PATTERNS = ("walk", "trot|run|gallop|waddle")  # in order of preference
STANDING_PATTERN = "idle|stand"
SPEED_FACTORS = (0.6, 0.85)  # m/s per square root of the length in metres, as for animals of similar build
SOLE_HEIGHT_FRACTION = 0.03  # of the model's height
MIN_STRIDE_LENGTHS, DEFAULT_STRIDE_LENGTHS = 0.1, 0.6  # in body lengths

type ModelPose = tuple[Mesh, FloatArray, RestKeypoints]  # with the (vertices, bones) skinning weights


def add_default_gait(species: Species) -> Species:
    """Return a model's species with a gait, and with its stride measured unless its file sets one."""
    gait = species.gait or _create_default_gait(species)
    if gait and "stride_m" not in gait.model_fields_set and gait.posture in species.postures:
        cycle = np.array([mesh.vertices for mesh, *_ in iter_model_poses(species, gait.posture)])
        stride_m = measure_stride_m(cycle)
        if stride_m < MIN_STRIDE_LENGTHS * species.length_m:  # the animation does not move the feet
            stride_m = DEFAULT_STRIDE_LENGTHS * species.length_m
        gait = gait.model_copy(update={"stride_m": round(stride_m, 3)})
    return species.model_copy(update={"gait": gait})


def iter_model_poses(species: Species, posture: str) -> Iterator[ModelPose]:
    """Yield the poses of the posture's animation in order, or else the rest pose. Each stands on z = 0."""
    assert species.model
    model, action = ImportedModel(species.model), species.postures[posture].action
    frames: list[ActionFrame] = [None]
    if action:
        frames = [(model.actions.index(action), index) for index in range(model.poses_per_action)]
    for frame in frames:
        rest = model.build_mesh(frame)
        keypoints = {name: model.pose_keypoint(point, frame) for name, point in species.keypoints.items()}
        points, weights, depths_m = get_rest_keypoints(
            species.model_copy(update={"keypoints": keypoints}), ()
        )
        ground = np.array([0, 0, rest.vertices[:, 2].min()], np.float32)
        key = f"{species.name}-{model.material.key}"
        mesh = Mesh(key, rest.vertices - ground, rest.triangles, rest.uvs, model.material, parts=rest.parts)
        mesh = replace(mesh, rest_positions=mesh.vertices)
        yield mesh, rest.weights, (points - ground, weights, depths_m)


def measure_stride_m(cycle: FloatArray) -> float:
    """Return how far the soles move backwards in one loop of the (poses, vertices, 3) `cycle`."""
    next_poses = np.roll(cycle, -1, axis=0)
    is_planted = np.maximum(cycle, next_poses)[..., 2] < SOLE_HEIGHT_FRACTION * cycle[..., 2].max()
    steps_m = (cycle - next_poses)[..., 0][is_planted]
    steps_m = steps_m[steps_m > 0]  # a foot that swings forwards may also be near the ground
    return float(np.median(steps_m)) * len(cycle) if len(steps_m) else 0


def _create_default_gait(species: Species) -> Gait | None:
    """Prefer a posture that is named like walking, then one without an animation, which glides."""
    postures = {
        name: posture
        for name, posture in species.postures.items()
        if posture.medium == "ground" and not (posture.station or posture.partner)
    }

    def find_postures(pattern: str) -> list[str]:
        names = (name for name in postures if re.search(pattern, f"{name} {postures[name].action}".lower()))
        return sorted(names, key=len)  # `walk` before `walk_backwards`

    standing = find_postures(STANDING_PATTERN)
    walking = [name for pattern in WALKING_PATTERNS for name in find_postures(pattern)]
    candidates = [*walking, *standing, *sorted(postures, key=lambda name: bool(postures[name].action))]
    if not candidates:
        return None
    low, high = (min(max(factor * math.sqrt(species.length_m), 0.02), 5) for factor in SPEED_FACTORS)
    gait = {"posture": candidates[0], "standing": next(iter(standing), None), "speed_m_s": (low, high)}
    return Gait.model_validate(gait | {"carriage": postures[candidates[0]].moves})
