import cv2
import numpy as np
import pytest

from blender_scenes.scene import FAR_CLIP_M, NEAR_CLIP_M
from synth import InputError
from synth.datasets.passes import decode_pass, encode_depth, encode_normals, read_pass


def test_depth_round_trip_is_accurate_between_the_clipping_planes(tmp_path):
    depth_m = np.geomspace(NEAR_CLIP_M, FAR_CLIP_M, 250_000, dtype=np.float32).reshape(500, 500)
    depth_m[7] = 0
    (path := tmp_path / "depth.png").write_bytes(encode_depth(depth_m))
    np.testing.assert_allclose(read_pass(path), depth_m, rtol=1.2e-4)
    values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert values.dtype == np.uint16 and not values[7].any()
    np.testing.assert_allclose(0.01 * 10 ** (values[8:] / 10000), depth_m[8:], rtol=1.2e-4)  # as documented


def test_normal_round_trip_keeps_axes_and_empty_pixels():
    normals = np.random.default_rng(0).normal(size=(20, 30, 3))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    normals[0, :3] = (0, 0, 0), (1, 0, 0), (0, 0, -1)
    png = encode_normals(normals)
    np.testing.assert_allclose(decode_pass(png), normals, atol=2e-5)
    rgb = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert rgb[0, :3].tolist() == [[0, 0, 0], [65535, 32768, 32768], [32768, 32768, 0]]


@pytest.mark.parametrize("content", [None, b"", b"text", cv2.imencode(".png", np.ones((4, 4), np.uint8))[1]])
def test_unreadable_file_raises_input_error(tmp_path, content):
    if content is not None:
        (tmp_path / "map.png").write_bytes(bytes(content))
    with pytest.raises(InputError, match=r"map\.png: cannot be read as a depth or normal map"):
        read_pass(tmp_path / "map.png")
