"""PyTorch, ONNX Runtime and OpenVINO behind one interface, from an input image to candidate boxes."""

import importlib
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from synth.errors import InputError
from trainers.adapters import load_inference_network
from trainers.devices import select_device
from trainers.embedded_files import CHECKPOINT_SUFFIX, read_embedded_file
from trainers.provenance import TrainingProvenance, read_provenance
from trainers.rotated_boxes import compute_bounds, compute_corners
from trainers.runs import RUN_METADATA_FILE, RunMetadata, parse_run_metadata, read_run_metadata

if TYPE_CHECKING:
    import torch

    from trainers.adapters.interface import Network

log = logging.getLogger(__name__)

type Float32Array = NDArray[np.float32]
type Forward = Callable[[Float32Array], Sequence[Float32Array]]
Precision = Literal["fp32", "fp16", "int8"]

RUN_METADATA_KEY, EXPORT_RECORD_KEY = "herdsynth_card", "herdsynth_export"  # model metadata keys
CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"


class ModelCost(BaseModel):
    parameters: int
    gflops: float  # for one square input; a multiply-add counts as two operations


class ExportRecord(BaseModel):
    """The metadata that an exported model stores in addition to the run's."""

    format_version: Literal[1, 2] = 1  # the output layout: 1 is that of `InferenceBackend`, 2 is Ultralytics'
    precision: Precision
    cost: ModelCost
    seen: TrainingProvenance  # the data that the model was trained on

    def create_backend(self, metadata: RunMetadata, forward: Forward, runtime: str) -> "InferenceBackend":
        def decode_output(images: Float32Array) -> list[Float32Array]:
            return decode_ultralytics_outputs(forward(images), metadata)

        decoded_forward = decode_output if self.format_version == 2 else forward
        return InferenceBackend(metadata, decoded_forward, runtime, self.seen, lambda: self.cost)


def decode_ultralytics_outputs(outputs: Sequence[Float32Array], metadata: RunMetadata) -> list[Float32Array]:
    """Return the outputs of `InferenceBackend`. This inverts `trainers.exporting.ultralytics_head`."""
    if metadata.needs_nms:
        boxes, scores, extras = np.split(
            outputs[0].transpose(0, 2, 1), [4, 4 + len(metadata.classes)], axis=2
        )
    else:
        boxes, scores, classes, extras = np.split(outputs[0], [4, 5, 6], axis=2)
        scores = scores * (classes == np.arange(len(metadata.classes)))
    if metadata.oriented_boxes:
        extras = np.concatenate([boxes, extras], axis=2)
        boxes = compute_bounds(compute_corners(extras[0].astype(np.float64)))[None].astype(np.float32)
    elif metadata.needs_nms:
        centres, sizes = np.split(boxes, 2, axis=2)
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=2)
    if metadata.masks:
        return [np.concatenate([boxes, scores], axis=2), extras, outputs[1]]
    return [np.concatenate([boxes, scores, extras], axis=2)]


@dataclass(frozen=True)
class InferenceBackend:
    """A loaded model.

    `forward` takes (1, 3, H, W) RGB in [0, 1]. Its first output is the candidates, (1, N, 4 + scores), with
    boxes as left, top, right, bottom. A segmentation model also outputs mask coefficients and prototypes.
    """

    run_metadata: RunMetadata
    forward: Forward
    runtime: str  # for display, such as "PyTorch fp32 on cpu"
    training_digests: TrainingProvenance  # hashes of the training images, to detect leakage
    compute_cost: Callable[[], ModelCost]
    compute_grad_cam: Callable[[Float32Array, float], Float32Array] | None = None  # (input, confidence)
    pads_input: bool = True  # False if `forward` takes any H and W, and does its own padding


def open_backend(model: Path, device: str | None) -> InferenceBackend:
    """Open a run directory, or an export: an `.onnx` or `.pt` file, or an OpenVINO file or directory."""
    if not model.exists():
        raise InputError(
            f"{model}: no such run or export. Give the output directory of `synth train`, "
            "or hf:ORG/NAME for a model on Hugging Face."
        )
    if model.is_dir():
        graphs = [path for path in model.glob("*.xml") if path.with_suffix(".bin").is_file()]
        if len(graphs) != 1:
            return _open_run(model, device)
        model = graphs[0]
    openers = {".onnx": _open_onnx, ".xml": _open_openvino, CHECKPOINT_SUFFIX: _open_checkpoint}
    if (open_export := openers.get(model.suffix.lower())) is None:
        raise InputError(f"{model}: not a run or an export. Create one with `synth train` or `synth export`.")
    return open_export(model, None if device == "auto" else device)


def _open_run(run: Path, device: str | None) -> InferenceBackend:
    metadata = read_run_metadata(run)
    network = load_inference_network(run, device)
    import torch

    if next(network.parameters()).is_cpu:  # oneDNN then needs no reordering between convolutions
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    grad_cam = partial(compute_grad_cam, network, len(metadata.classes)) if network.get_cam_layers() else None
    backend = wrap_torch_module(metadata, network)
    return replace(backend, training_digests=read_provenance(run), compute_grad_cam=grad_cam)


def _open_checkpoint(path: Path, device: str | None) -> InferenceBackend:
    metadata = parse_run_metadata(read_embedded_file(path, RUN_METADATA_FILE) or b"{}", path)
    device = select_device(device)
    from trainers.adapters.yolo.task_networks import load_checkpoint_network

    network, _ = load_checkpoint_network(path, nms_free=not metadata.needs_nms)
    return replace(wrap_torch_module(metadata, network.to(device)), training_digests=read_provenance(path))


def wrap_torch_module(metadata: RunMetadata, module: "torch.nn.Module") -> InferenceBackend:
    """Wrap a module that is in eval mode, on its current device."""
    import torch

    from trainers.adapters.flops import count_gflops

    device = next(module.parameters()).device

    def forward(images: Float32Array) -> list[Float32Array]:
        with torch.no_grad():
            outputs = module(torch.from_numpy(images).to(device))
        return [output.float().cpu().numpy() for output in (outputs if metadata.masks else [outputs])]

    def compute_cost() -> ModelCost:
        side = metadata.tiling.input_px
        gflops = count_gflops(lambda: forward(np.zeros((1, 3, side, side), np.float32)))
        return ModelCost(parameters=sum(tensor.numel() for tensor in module.parameters()), gflops=gflops)

    runtime = f"PyTorch fp32 on {device}"
    return InferenceBackend(metadata, forward, runtime, TrainingProvenance(), compute_cost)


def compute_grad_cam(network: "Network", class_count: int, images: Float32Array, confidence: float) -> Any:
    """Return an (H, W) Grad-CAM map in [0, 1] for the scores that reach `confidence`, or else the highest.

    This is the element-wise variant. The original averages the gradient over the image, which suits a
    classifier, but gives a detector high activations on empty floor.
    """
    import torch
    from torch.nn.functional import interpolate

    activations: list[torch.Tensor] = []
    inputs = torch.from_numpy(images).to(next(network.parameters()).device).requires_grad_()
    with ExitStack() as hooks:
        for layer in network.get_cam_layers():
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: activations.append(output)))
        outputs = network(inputs)
    candidates = outputs[0] if isinstance(outputs, tuple) else outputs
    scores = candidates[0, :, 4 : 4 + class_count].amax(1)
    gradients = torch.autograd.grad(scores[scores >= scores.max().clamp(max=confidence)].sum(), activations)
    heat_map = torch.zeros_like(inputs[0, 0])
    for activation, gradient in zip(activations, gradients, strict=True):
        attribution = (gradient * activation.detach()).relu().sum(1, keepdim=True)
        heat_map += interpolate(attribution, heat_map.shape, mode="bilinear")[0, 0]
    return (heat_map / heat_map.max().clamp(min=1e-30)).cpu().numpy()


def _open_onnx(path: Path, device: str | None) -> InferenceBackend:
    """The default device is CUDA if a forward pass succeeds on it, and otherwise the CPU."""
    has_cuda = CUDA_PROVIDER in import_optional("onnxruntime").get_available_providers()
    cuda_request = re.fullmatch(r"cuda(?::(\d+))?", device or "", re.IGNORECASE)
    is_cpu_request = (device or "").lower() == "cpu"
    if device and not (is_cpu_request or (cuda_request and has_cuda)):
        hint = "Give cpu, or cuda with onnxruntime-gpu."
        raise InputError(f"--device {device}: ONNX Runtime cannot use it here. {hint}")
    try:
        cpu_backend = _create_onnx_backend(path, CPU_PROVIDER, {})  # a failure here is the file's
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class
        raise _make_load_error(path, error) from error
    if is_cpu_request or not has_cuda:
        return cpu_backend
    try:
        device_id = int(cuda_request[1] or 0) if cuda_request else 0
        backend = _create_onnx_backend(path, CUDA_PROVIDER, {"device_id": device_id})
        side = backend.run_metadata.tiling.input_px
        backend.forward(np.zeros((1, 3, side, side), np.float32))  # cuDNN and the kernels load on first use
    except Exception as error:
        problem = f"ONNX Runtime cannot start CUDA ({summarise_error(error)})"
        if cuda_request:
            raise InputError(f"--device {device}: {problem}. Give cpu, or repair the CUDA setup.") from error
        log.warning("%s, so it runs on the CPU.", problem)
        return cpu_backend
    return backend


def _create_onnx_backend(path: Path, provider: str, provider_options: dict[str, int]) -> InferenceBackend:
    onnxruntime = import_optional("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_limit()
    options.log_severity_level = 3
    providers = [(provider, provider_options)]
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers, enable_fallback=False)
    if provider not in session.get_providers():  # ONNX Runtime skips it without raising an exception
        raise RuntimeError(f"{provider} or a library that it needs did not load")
    metadata, record = _parse_export_metadata(path, session.get_modelmeta().custom_metadata_map)
    input_name = session.get_inputs()[0].name
    runtime = f"ONNX Runtime {record.precision} on {'cuda' if provider == CUDA_PROVIDER else 'cpu'}"
    return record.create_backend(metadata, lambda images: session.run(None, {input_name: images}), runtime)


def _open_openvino(path: Path, device: str | None) -> InferenceBackend:
    core, device_name = import_optional("openvino").Core(), (device or "cpu").upper()
    if device_name != "CPU" and device_name not in (available := core.available_devices):
        raise InputError(f"--device {device}: OpenVINO finds no such device. Give {' or '.join(available)}.")
    # Recent CPUs default to bfloat16, which shifts boxes by whole pixels.
    cpu_config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": get_thread_limit()}
    try:
        model = core.read_model(path.read_bytes(), path.with_suffix(".bin").read_bytes())
        keys = filter(model.has_rt_info, (RUN_METADATA_KEY, EXPORT_RECORD_KEY))
        properties = {key: model.get_rt_info(key).astype(str) for key in keys}
        metadata, record = _parse_export_metadata(path, properties)
        if metadata.square_input:  # attention fusion in OpenVINO 2026.5 fails on the Mask2Former decoder
            cpu_config["SNIPPETS_MODE"] = "DISABLE"
        compiled = core.compile_model(model, device_name, cpu_config if device_name == "CPU" else {})
    except (RuntimeError, FileNotFoundError) as error:
        raise _make_load_error(path, error) from error
    runtime = f"OpenVINO {record.precision} on {device_name.lower()}"
    return record.create_backend(metadata, lambda images: compiled(images).to_tuple(), runtime)


def _parse_export_metadata(path: Path, properties: dict[str, str]) -> tuple[RunMetadata, ExportRecord]:
    if not {RUN_METADATA_KEY, EXPORT_RECORD_KEY} <= properties.keys():
        raise InputError(f"{path}: has no class or input size metadata. Create it with `synth export RUN`.")
    try:
        metadata = parse_run_metadata(properties[RUN_METADATA_KEY], str(path))
        return metadata, ExportRecord.model_validate_json(properties[EXPORT_RECORD_KEY])
    except ValidationError as error:
        raise InputError(f"{path}: damaged, or made by a newer herdsynth. Upgrade or re-export.") from error


def _make_load_error(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: cannot be loaded ({summarise_error(error)}). Copy it again, or export again.")


def summarise_error(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:200].rstrip(".")


def import_optional(library: str) -> ModuleType:
    """Import an optional ONNX or OpenVINO library. Always use this: a plain import sends telemetry."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO and NNCF use a no-op stub if this package cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        module = importlib.import_module(library)
    except ImportError as error:
        extra = {"onnxruntime": "onnx", "openvino": "openvino"}.get(library, "export")
        command = f'pip install "herdsynth[{extra}]"'
        raise InputError(f"This needs {library} ({error}). Install it with: {command}") from error
    if library == "onnxruntime":
        module.disable_telemetry_events()  # Windows has a separate telemetry channel
    return module


def get_thread_limit() -> int:
    """Return OMP_NUM_THREADS, which torch also obeys, or 0 for the runtime's default."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0
