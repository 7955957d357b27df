import pytest
import torch

from synth.errors import InputError
from trainers.devices import select_autocast_dtype, select_device

WHEEL_ARCHITECTURES = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")


@pytest.fixture
def mock_gpus(monkeypatch):
    def apply_mocks(*capabilities, architectures=WHEEL_ARCHITECTURES, is_available=True, cuda="13.0"):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(architectures))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    return apply_mocks


@pytest.mark.parametrize(
    ("capability", "architecture", "cuda", "expected"),
    [
        ((6, 1), "sm_75", "13.0", "cpu"),
        ((8, 0), "sm_86", "13.0", "cpu"),
        ((8, 9), "sm_86", "13.0", "cuda:0"),
        ((9, 0), "sm_86", "13.0", "cpu"),
        ((12, 0), "compute_90", "13.0", "cuda:0"),
        ((8, 9), "compute_90", "13.0", "cpu"),
        ((9, 0), "sm_90a", "13.0", "cuda:0"),
        ((10, 3), "sm_100a", "13.0", "cpu"),
        ((10, 3), "sm_100f", "13.0", "cuda:0"),
        ((12, 0), "compute_100f", "13.0", "cpu"),
        ((8, 7), "sm_80", "13.0", "cpu"),
        ((8, 7), "sm_80", "13.2", "cuda:0"),
    ],
)
def test_default_device_follows_the_cuda_compatibility_rules(
    mock_gpus, capability, architecture, cuda, expected
):
    mock_gpus(capability, architectures=[architecture], cuda=cuda)
    assert select_device() == expected


def test_default_skips_an_unusable_gpu_and_an_explicit_one_is_an_error(mock_gpus, caplog):
    mock_gpus((6, 1), (8, 9))
    assert [select_device(name) for name in (None, "gpu", "cuda", "1")] == ["cuda:1"] * 4
    assert "cannot use cuda:0" in caplog.text
    with pytest.raises(InputError, match=r"compute capability 6\.1.*Available devices: cuda:1, cpu"):
        select_device("cuda:0")


@pytest.mark.parametrize("name", ["gpu", "cuda", "0"])
def test_gpu_with_an_old_driver_is_unusable(mock_gpus, name):
    mock_gpus((8, 9), is_available=False)
    assert select_device() == "cpu"
    with pytest.raises(InputError, match=r"driver does not support CUDA 13\.0"):
        select_device(name)


def test_rocm_gpu_is_usable(mock_gpus, monkeypatch):
    mock_gpus((11, 0), architectures=["gfx1100"], cuda=None)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert select_device() == "cuda:0"


@pytest.mark.parametrize(
    ("name", "capability", "expected"),
    [
        ("NVIDIA GeForce RTX 3060", (8, 6), torch.bfloat16),
        ("Tesla T4", (7, 5), torch.float16),
        ("Tesla V100-SXM2-16GB", (7, 0), torch.float16),
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), None),
        ("Quadro T2000", (7, 5), None),
        ("NVIDIA GeForce GTX 1080", (6, 1), None),
    ],
)
def test_float16_is_used_on_tensor_cores_without_bfloat16(monkeypatch, name, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    assert select_autocast_dtype("cuda:0") == expected
