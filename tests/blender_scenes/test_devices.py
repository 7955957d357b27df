"""GPU selection through Blender's real preferences code, with mocked device lists. No GPU is used."""

import bpy
import pytest

from blender_scenes.devices import DeviceError
from blender_scenes.renderer import Renderer


@pytest.fixture
def mock_gpus(monkeypatch):
    def mock_gpus(driver_supported=True, **counts):
        def list_devices(backend):
            gpus = [
                (f"GPU {index}", backend, f"{backend}_{index}") for index in range(counts.get(backend, 0))
            ]
            capabilities = (False, False, True, False, True, driver_supported)
            return [(*entry, *capabilities) for entry in (*gpus, ("Processor", "CPU", "CPU"))]

        Renderer()  # loads the _cycles module
        monkeypatch.setattr("_cycles.available_devices", list_devices)
        monkeypatch.setattr("_cycles.get_device_types", lambda: (True,) * 6)

    yield mock_gpus
    monkeypatch.undo()
    Renderer()


def get_enabled_device(device, worker_index=0):
    Renderer(device=device, worker_index=worker_index)
    cycles, preferences = bpy.context.scene.cycles, bpy.context.preferences.addons["cycles"].preferences
    if cycles.device == "CPU":
        return "CPU"
    assert cycles.denoising_use_gpu and preferences.has_oidn_gpu_devices()
    assert preferences.get_num_gpu_devices() == 1
    return " and ".join(entry.id for entry in preferences.devices if entry.use)


def test_workers_get_one_gpu_each_round_robin(mock_gpus):
    mock_gpus(CUDA=3, OPTIX=3)
    assert [get_enabled_device("cuda", worker_index) for worker_index in range(4)] == [
        "CUDA_0",
        "CUDA_1",
        "CUDA_2",
        "CUDA_0",
    ]


@pytest.mark.parametrize(
    ("gpu_counts", "device", "expected"),
    [
        ({"CUDA": 1, "OPTIX": 1}, "auto", "OPTIX_0"),
        ({"CUDA": 1, "OPTIX": 1}, "cpu", "CPU"),
        ({"HIP": 1}, "gpu", "HIP_0"),
        ({"METAL": 1}, "metal", "METAL_0"),
        ({"ONEAPI": 1}, "oneapi", "ONEAPI_0"),
        ({}, "auto", "CPU"),
        ({"CUDA": 1, "driver_supported": False}, "auto", "CPU"),
    ],
)
def test_device_option_selects_named_or_preferred_backend(mock_gpus, gpu_counts, device, expected):
    mock_gpus(**gpu_counts)
    assert get_enabled_device(device) == expected


@pytest.mark.parametrize(
    ("gpu_counts", "device"),
    [({}, "gpu"), ({"CUDA": 1}, "optix"), ({"CUDA": 1, "driver_supported": False}, "gpu")],
)
def test_unavailable_device_raises_instead_of_falling_back(mock_gpus, gpu_counts, device):
    mock_gpus(**gpu_counts)
    with pytest.raises(DeviceError, match=f"--device {device}: Blender finds no such GPU"):
        get_enabled_device(device)
