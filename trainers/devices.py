"""Checking that the training packages are installed, and selecting a torch device."""

import logging
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING

from synth.errors import InputError

if TYPE_CHECKING:
    import torch

TRAIN_PACKAGES = ("torch", "torchvision", "safetensors", "timm", "transformers", "ultralytics")
JETSON_CAPABILITIES = (53, 62, 72, 87, 101)  # before CUDA 13.2, these cannot run the cubins of discrete GPUs
NO_TENSOR_CORES_PATTERN = r"GTX 16|\b(T|MX)\d{3,4}\b"  # such Turing GPUs are known for NaN losses in float16

log = logging.getLogger(__name__)


def require_train_extra() -> None:
    """Raise InputError, with the install command, if a package of the `train` extra is missing."""
    if missing := ", ".join(name for name in TRAIN_PACKAGES if find_spec(name) is None):
        raise InputError(f"This needs {missing}. Install them with: pip install 'herdsynth[train]'")


def select_device(name: str | None = None) -> str:
    """Return torch's name for device `name` (by default the fastest). Raise InputError if it is unusable."""
    require_train_extra()
    import torch

    requested = "auto" if name is None else str(name).strip().lower()
    if requested == "cpu":  # without initialising CUDA
        return requested
    problems = {f"cuda:{index}": _find_cuda_problem(index) for index in range(torch.cuda.device_count())}
    available = [device for device, problem in problems.items() if not problem]
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if requested == "auto" or (requested in ("gpu", "cuda") and available[0].startswith("cuda")):
        if problem := problems.get("cuda:0"):
            log.warning("Using %s: torch %s cannot use cuda:0. %s", available[0], torch.__version__, problem)
        return available[0]
    if requested == "gpu" and "mps" in available:
        return "mps"
    if match := re.fullmatch(r"gpu|cuda|(?:cuda:)?(\d+)", requested):
        requested = f"cuda:{match[1] or 0}"
    if requested not in available:
        problem = problems.get(requested)
        reason = f"cannot use {requested}. {problem}" if problem else "finds no such device."
        raise InputError(
            f"--device {name}: torch {torch.__version__} {reason} Available devices: {', '.join(available)}."
        )
    return requested


def _find_cuda_problem(index: int) -> str | None:
    """Return why torch cannot use GPU `index`, or None. `device_count` also counts unusable GPUs."""
    import torch

    remedy = "Install a matching build of torch from https://pytorch.org."
    if not torch.cuda.is_available():
        return f"The driver does not support CUDA {torch.version.cuda}, or failed to start. {remedy}"
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures:
        return None
    major, minor = torch.cuda.get_device_capability(index)
    cuda_version = tuple(map(int, re.findall(r"\d+", torch.version.cuda or "")))
    if any(_can_run_code(name, 10 * major + minor, cuda_version) for name in architectures):
        return None
    return (
        f"It has compute capability {major}.{minor}, and this build has kernels for "
        f"{', '.join(architectures)}. {remedy}"
    )


def _can_run_code(architecture: str, capability: int, cuda_version: tuple[int, ...]) -> bool:
    """Return True if a GPU runs code for `architecture`, such as `sm_86`. `capability` is 89 for 8.9.

    A cubin (`sm_`) runs on later minor versions of its major version, and PTX (`compute_`) on every later
    GPU. The suffix `a` restricts code to one capability, and `f` to one major version.
    """
    kind, _, version = architecture.partition("_")
    code_capability = int(version.rstrip("af"))
    if capability <= code_capability or version.endswith("a"):
        return capability == code_capability
    if kind == "compute" and not version.endswith("f"):
        return True
    needs_own_cubin = capability in JETSON_CAPABILITIES and cuda_version < (13, 2)
    return capability // 10 == code_capability // 10 and not needs_own_cubin


def supports_bfloat16(device: str) -> bool:
    """Return True if `device` has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def select_autocast_dtype(device: str) -> "torch.dtype | None":
    """Return the reduced precision in which `device` trains, or None for float32."""
    import torch

    if supports_bfloat16(device):
        return torch.bfloat16
    if not device.startswith("cuda") or torch.cuda.get_device_capability(device)[0] < 7:
        return None
    return None if re.search(NO_TENSOR_CORES_PATTERN, torch.cuda.get_device_name(device)) else torch.float16
