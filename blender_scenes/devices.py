"""GPU selection for Cycles. The caller passes in Blender's preferences, so this does not import bpy."""

from typing import Any

BACKENDS = ("optix", "cuda", "hip", "metal", "oneapi")  # in order of preference, where a GPU supports several
DEVICES = ("cpu", "auto", "gpu", *BACKENDS)


class DeviceError(Exception):
    """The requested device is not available."""


def select_gpu(preferences: Any, device: str, worker_index: int) -> list[str]:
    """Enable exactly one GPU in Cycles' `preferences`, chosen round-robin by `worker_index`.

    Return the names of all usable GPUs of the selected backend, or an empty list for CPU rendering.
    """
    # Cycles loads a backend's driver only on request, because some drivers crash.
    compiled_backends = [backend[0] for backend in preferences.get_device_types(None)]
    for backend in (name.upper() for name in BACKENDS if device in (name, "auto", "gpu")):
        entries = preferences.get_devices_for_type(backend) if backend in compiled_backends else []
        # The list includes the CPU, and GPUs whose driver is too old, for which Cycles would use the CPU.
        if gpus := [entry for entry in entries if entry.type == backend and entry.meets_driver_requirement]:
            preferences.compute_device_type = backend
            selected_id = gpus[worker_index % len(gpus)].id
            # Cycles identifies devices by id alone, and enables every GPU that it has enumerated.
            for entry in preferences.devices:
                entry.use = entry.id == selected_id
            return [f"{gpu.name} ({backend.lower()})" for gpu in gpus]
    if device in ("cpu", "auto"):
        return []
    raise DeviceError(f"--device {device}: Blender finds no such GPU. Check its driver, or use --device cpu.")
