import numpy as np
import pytest

from synth.bodies.skeleton import Skeleton, apply_skinning
from synth.bodies.species import load_species


@pytest.fixture(scope="module")
def skeleton():
    return Skeleton(load_species("landes_goose"))


def compute_bone_ends(skeleton, move):
    matrices = skeleton.compute_matrices(skeleton.evaluate_move(move, 0.5))
    weights = np.eye(len(skeleton.names))
    starts, ends = (
        apply_skinning(skeleton.joints, weights, matrices),
        apply_skinning(skeleton.tips, weights, matrices),
    )
    return dict(zip(skeleton.names, np.stack([starts, ends], 1), strict=True))


def test_positive_pitch_lowers_the_front_and_keeps_level_bones_horizontal(skeleton):
    bones = compute_bone_ends(skeleton, {"trunk.pitch": (0, 180)})
    assert bones["trunk"][1] == pytest.approx([0, 0, 0.275 - 0.15])
    assert bones["head"][1, 2] == pytest.approx(bones["head"][0, 2])


def test_move_of_mirrored_bone_is_symmetric(skeleton):
    bones = compute_bone_ends(skeleton, {"arm.roll": (40,), "hand.yaw": (30,), "forearm.pitch": (10,)})
    assert bones["fingers_left"] == pytest.approx(bones["fingers_right"] * (1, -1, 1))
    assert bones["fingers_left"][1, 2] > 0.6


def test_size_is_inherited_and_length_is_not(skeleton):
    def compute_length(move, bone):
        return np.linalg.norm(np.diff(compute_bone_ends(skeleton, move)[bone], axis=0))

    assert compute_length({"trunk.size": (0.5,)}, "neck3") == pytest.approx(0.025)
    assert compute_length({"neck3.length": (2,)}, "neck3") == pytest.approx(0.1)
    assert compute_length({"neck3.length": (2,)}, "neck4") == pytest.approx(0.05)


@pytest.mark.parametrize("seed", range(5))
def test_bones_stay_connected_in_random_poses(skeleton, seed):
    rng = np.random.default_rng(seed)
    move = {
        f"neck{n}.{channel}": (rng.uniform(-90, 90),)
        for n in range(1, 6)
        for channel in ("pitch", "yaw", "roll")
    }
    bones = compute_bone_ends(skeleton, move | {"neck*.length": (rng.uniform(0.5, 2),)})
    for lower, upper in [("neck1", "neck2"), ("neck4", "neck5"), ("neck5", "head")]:
        assert bones[lower][1] == pytest.approx(bones[upper][0])
