import pytest

from synth.workers.ray_backend import RayNode


@pytest.mark.parametrize(
    ("resources", "device", "expected"),
    [
        ({"CPU": 16, "GPU": 2}, "cpu", (16, "cpu", 0)),
        ({"CPU": 16, "GPU": 2}, "cuda", (8, "cuda", 0.25)),
        ({"CPU": 8, "GPU": 8}, "auto", (8, "auto", 1)),
        ({"CPU": 5, "GPU": 2}, "auto", (5, "auto", 0.333)),
        ({"CPU": 16}, "auto", (16, "cpu", 0)),
        ({"CPU": 16}, "cuda", (0, "cpu", 0)),
        ({"CPU": 16, "memory": 5e9}, "cpu", (3, "cpu", 0)),
        ({"GPU": 1}, "auto", (0, "auto", 0)),
    ],
)
def test_node_slot_count_and_gpu_fraction_follow_resources(resources, device, expected):
    identity = {"NodeID": "ab" * 28, "NodeManagerHostname": "barn", "NodeManagerAddress": "127.0.0.1"}
    node = RayNode.from_node_info(identity | {"Resources": {"memory": 1e11} | resources}, device)
    assert (node.slot_count, node.device, node.gpu_fraction) == expected
