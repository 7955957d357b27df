"""Downloading Ultralytics `.pt` checkpoints, and reading them without executing their code.

A checkpoint is a pickle of Python objects. It is read with torch's `weights_only` unpickler, with every
class that it references replaced by an inert stub, and only the plain data is extracted.
"""

import hashlib
import logging
import os
import zipfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import torch

from synth.cache import get_cache_directory
from synth.errors import InputError
from synth.filesystem import write_atomically
from trainers.adapters.backbone import build_download_error
from trainers.adapters.weights import TensorDict
from trainers.adapters.yolo.torchvision_backbone import convert_checkpoint_to_timm

MAX_UNPACKED_BYTES = 2**31
DEFAULT_INPUT_PX = 640
MAX_HEAD_CLASSES = 100  # above this, the class count does not widen the classifier
ALLOWED_GLOBALS = (
    "ultralytics.",
    "torch.",
    "torchvision.",
    "numpy.",
    "pathlib.",
    "argparse.Namespace",
    "builtins.getattr",
)
COCO_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/{architecture}.pt"
COCO_SHA256 = {  # of the assets of that release
    "yolo26n": "9b09cc8bf347f0fc8a5f7657480587f25db09b34bf33b0652110fb03a8ad4fef",
    "yolo26s": "646f8bc3fe0a656803d95c294f7852321748cb29d13466a1af8862e2db384a1b",
    "yolo26m": "401cea9ab23ad19246ff7744859816bc599f350e93c9dd30367b6f0a0745d0b7",
    "yolo26l": "9fe3c544f2b19bebad7ea41e76d7ad3d88b7c2f10d11d24430c5311f6b32db26",
    "yolo26x": "9fdd44a31c504547ffb81d2c6d9e6dac3493c8eaa8b0398d3f43bae6c7003e92",
    "yolo11n": "0ebbc80d4a7680d14987a577cd21342b65ecfd94632bd9a8da63ae6417644ee1",
    "yolo11s": "85a76fe86dd8afe384648546b56a7a78580c7cb7b404fc595f97969322d502d5",
    "yolo11m": "d5ffc1a674953a08e11a8d21e022781b1b23a19b730afc309290bd9fb5305b95",
    "yolo11l": "9ebd0e09d59811db4b1d61e2bc6730649608b1ac47f8dd01e2da6bca7c20023f",
    "yolo11x": "7bc158aa95c0ebfdd87f70f01653c1131b93e92522dbe15c228bcd742e773a24",
    "yolov8n": "f59b3d833e2ff32e194b5bb8e08d211dc7c5bdf144b90d2c8412c47ccfc83b36",
    "yolov8s": "1f47a78bf100391c2a140b7ac73a1caae18c32779be7d310658112f7ac9aa78a",
    "yolov8m": "5d4a90cdc7a21786cc59cd19778e9eafff836df9e2da32524737c7ee6efe4fe5",
    "yolov8l": "64c9115303f6a25575f82200d1b22ec409fa6bd7d08d0313884fc20d919478cd",
    "yolov8x": "3df4ada6b4dad6d657868f2fdf7faecfb34dcfccf3a25c4b82079064718524c8",
}
DOWNLOAD_TIMEOUT_S = 20
OFFLINE_VARIABLES = ("YOLO_OFFLINE", "HF_HUB_OFFLINE")
INIT_PATH_HINT = "--init PATH (a local .pt file or run)"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UltralyticsCheckpoint:
    path: Path
    config: dict[str, Any]  # the content of the model's YAML file
    classes: list[str]
    tensors: TensorDict
    input_px: int  # the longer side of the training images
    keypoint_names: list[str]  # of the first class; empty if the checkpoint names none


class _PickleStub:
    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_ultralytics_checkpoint(path: Path) -> UltralyticsCheckpoint:
    """Read a checkpoint. Raise InputError for a damaged, unsafe or unrelated file."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, too large for YOLO.")
        global_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if forbidden := sorted(name for name in global_names if not name.startswith(ALLOWED_GLOBALS)):
            raise InputError(
                f"{path} is rejected: it references {', '.join(forbidden)}, which no YOLO model needs. "
                "None of its code was executed."
            )
        with torch.serialization.safe_globals([(type("Stub", (_PickleStub,), {}), n) for n in global_names]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        model = content.get("ema") or content["model"]
        names = model.state["names"]
        classes = [str(names[index]) for index in range(len(names))]
        size = (content.get("train_args") or {}).get("imgsz") or DEFAULT_INPUT_PX
        input_px = int(max(size) if isinstance(size, list | tuple) else size)
        keypoint_names = list(map(str, (model.state.get("kpt_names") or {}).get(0, ())))
        config, tensors = dict(model.state["yaml"]), _collect_tensors(model, "", set())
        config, tensors = convert_checkpoint_to_timm(config, tensors)
        config["nc"] = _infer_head_classes(config, tensors)
        return UltralyticsCheckpoint(path, config, classes, tensors, input_px, keypoint_names)
    except (InputError, OSError):
        raise
    except Exception as error:  # a damaged or unrelated pickle can raise any exception
        raise InputError(
            f"{path} is not an Ultralytics checkpoint that can be read safely "
            f"({type(error).__name__}). Use a .pt file of YOLO26, YOLO11 or YOLOv8, or a run directory."
        ) from None


def _infer_head_classes(config: dict[str, Any], tensors: TensorDict) -> int:
    """Return a class count that gives the classifier the hidden width that it has in `tensors`.

    Fine-tuning replaces `nc`, but keeps the width that the original class count gave, such as COCO's 80.
    """
    head = f"model.{len(config['backbone']) + len(config['head']) - 1}"
    box_input, class_output = (tensors.get(f"{head}.{n}.weight") for n in ("cv2.0.0.conv", "cv3.0.2"))
    if box_input is None or class_output is None or class_output.shape[1] == box_input.shape[1]:
        return config["nc"]
    return min(class_output.shape[1], MAX_HEAD_CLASSES)


def _collect_tensors(module: _PickleStub, prefix: str, visited_ids: set[int]) -> TensorDict:
    """Return the equivalent of `state_dict()` for a stubbed module."""
    state = module.state
    if state["_modules"]:  # leaves such as activations may be shared, but a shared parent could be a cycle
        if id(module) in visited_ids:
            raise ValueError("a layer is used twice")
        visited_ids.add(id(module))
    members = {**state["_parameters"], **state["_buffers"]}
    tensors = {prefix + name: tensor.detach() for name, tensor in members.items() if tensor is not None}
    for name, child in state["_modules"].items():
        if child is not None:
            tensors |= _collect_tensors(child, f"{prefix}{name}.", visited_ids)
    return tensors


def download_coco_checkpoint(architecture: str) -> Path:
    """Return the cached path of Ultralytics' COCO checkpoint. Download it unless its SHA-256 matches."""
    path = get_cache_directory().with_name("weights") / f"{architecture}.pt"
    expected_digest = COCO_SHA256[architecture]
    if path.is_file():
        if hashlib.sha256(path.read_bytes()).hexdigest() == expected_digest:
            return path
        log.warning("%s is not the published checkpoint: its SHA-256 differs.", path)
    url = COCO_URL.format(architecture=architecture)
    try:
        for variable in OFFLINE_VARIABLES:
            if os.environ.get(variable, "").lower() in ("1", "true", "yes", "on"):
                raise OSError(f"{variable} is set")
        log.info("Downloading %s", url)
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as response:
            content = response.read()
        if (digest := hashlib.sha256(content).hexdigest()) != expected_digest:
            raise OSError(f"the response has SHA-256 {digest}, not {expected_digest}")
        write_atomically(path, content)
    except (OSError, HTTPException) as error:
        alternatives = f"--init imagenet (a timm backbone), {INIT_PATH_HINT}"
        raise build_download_error(f"COCO weights at {url}", error, alternatives) from None
    return path
