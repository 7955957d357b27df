"""Public detectors as a MODEL: `hf:ORG/NAME`, a transformers directory, or an Ultralytics `.pt` file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from synth.datasets.annotations import YoloTask
from synth.errors import InputError
from synth.filesystem import expand_user_path
from trainers.devices import select_device
from trainers.embedded_files import CHECKPOINT_SUFFIX, read_embedded_file
from trainers.inference.backends import Float32Array, InferenceBackend, wrap_torch_module
from trainers.inference.public_classes import ClassPair, group_classes, merge_scores
from trainers.keypoints import KeypointSchema
from trainers.runs import DEFAULT_NMS_IOU, PLAN_FILE, RUN_METADATA_FILE, RunMetadata
from trainers.tiling import STRIDE_PX, Tiling

if TYPE_CHECKING:
    import torch

HUB_PREFIX = "hf:"
DEFAULT_PUBLIC_MODEL = "hf:facebook/detr-resnet-50"
PUBLIC_MODEL_NAME = "public"  # `RunMetadata.model`
MIN_INPUT_PX, MAX_INPUT_PX, MAX_TILES = 2 * STRIDE_PX, 4096, 16
TILE_OVERLAP_DIVISOR = 4
MAX_DETECTIONS = 300  # per image, for AP
ULTRALYTICS_CONFIDENCE = 0.25


@dataclass(frozen=True)
class _LoadedModel:
    module: "torch.nn.Module"
    architecture: str
    classes: Sequence[str]
    input_px: int
    confidence: float
    needs_nms: bool
    is_softmax: bool = False
    is_ultralytics: bool = False
    task: YoloTask = "detect"
    keypoints: KeypointSchema | None = None


def is_public_model(model: str | Path) -> bool:
    if str(model).startswith(HUB_PREFIX):
        return True
    path = expand_user_path(model)
    if not path.is_dir():
        return path.suffix.lower() == CHECKPOINT_SUFFIX and not read_embedded_file(path, RUN_METADATA_FILE)
    is_run = any((path / name).exists() for name in (RUN_METADATA_FILE, PLAN_FILE))
    return (path / "config.json").is_file() and not is_run


def get_output_base(model: str | Path | None) -> Path:
    """Return the `model` argument of `ResultDestination.from_options`.

    A public detector has no run directory, so its results go under the working directory.
    """
    return Path() if model is None or is_public_model(model) else expand_user_path(model)


def open_public_backend(
    model: str | Path, device: str | None, pairs: Sequence[ClassPair], input_px: int | None, tiles: int
) -> InferenceBackend:
    """Load `model` with the output classes of `pairs`, and `tiles` tiles along an image's longer side."""
    if input_px is not None:
        _build_tiling(input_px, tiles)  # fail before a download
    device = select_device(device)
    is_checkpoint = not str(model).startswith(HUB_PREFIX) and not expand_user_path(model).is_dir()
    prompts = [old for old, _ in pairs]
    loaded = (
        _load_ultralytics(expand_user_path(model)) if is_checkpoint else _load_transformers(model, prompts)
    )
    groups = group_classes(loaded.classes, pairs)
    default_input_px = min(max(round(loaded.input_px / STRIDE_PX) * STRIDE_PX, MIN_INPUT_PX), MAX_INPUT_PX)
    tiling = _build_tiling(input_px or default_input_px, tiles)
    metadata = RunMetadata(
        model=PUBLIC_MODEL_NAME,
        architecture=loaded.architecture,
        design={},
        classes=tuple(groups),
        masks=loaded.task == "segment",
        crops_masks=loaded.task == "segment",
        keypoints=loaded.keypoints,
        oriented_boxes=loaded.task == "obb",
        letterbox=loaded.is_ultralytics,
        tiling=tiling.model_copy(update={"antialias": not loaded.is_ultralytics}),
        # One animal can have a box for each of the merged classes.
        needs_nms=loaded.needs_nms or any(len(indices) > 1 for indices in groups.values()),
        max_detections=MAX_DETECTIONS,
        nms_iou=DEFAULT_NMS_IOU,
        confidence=loaded.confidence,
        init=str(model),
    )
    backend = wrap_torch_module(metadata, loaded.module.eval().requires_grad_(False).to(device))

    def forward(images: Float32Array) -> list[Float32Array]:
        candidates, *mask_outputs = backend.forward(images)
        candidates, extras = np.split(candidates, [4 + len(loaded.classes)], axis=2)
        candidates = merge_scores(candidates, groups, loaded.is_softmax)
        return [np.concatenate([candidates, extras], axis=2), *mask_outputs]

    return replace(backend, forward=forward, pads_input=loaded.is_ultralytics)


def _build_tiling(input_px: int, tiles: int) -> Tiling:
    if input_px % STRIDE_PX or not MIN_INPUT_PX <= input_px <= MAX_INPUT_PX:
        raise InputError(
            f"--input-size {input_px}: give a multiple of {STRIDE_PX} from {MIN_INPUT_PX} to {MAX_INPUT_PX}."
        )
    overlap_px = input_px // TILE_OVERLAP_DIVISOR
    max_tiles = min(MAX_TILES, (4 * MAX_INPUT_PX - overlap_px) // (input_px - overlap_px))
    if not 1 <= tiles <= max_tiles:
        raise InputError(f"--tiles {tiles}: give a number from 1 to {max_tiles}.")
    picture_px = tiles * (input_px - overlap_px) + overlap_px
    return Tiling(input_px=input_px, picture_px=picture_px, overlap_px=overlap_px if tiles > 1 else 0)


def _load_transformers(model: str | Path, prompts: Sequence[str]) -> _LoadedModel:
    from trainers.inference.transformers_detector import TransformersDetector, download_repository

    name = str(model).removeprefix(HUB_PREFIX)
    directory = expand_user_path(model) if name == str(model) else download_repository(name)
    module = TransformersDetector(directory, str(model), prompts)
    return _LoadedModel(
        module,
        module.model_type,
        module.classes,
        module.input_px,
        module.default_confidence,
        needs_nms=module.is_prompted,
        is_softmax=module.is_softmax,
    )


def _load_ultralytics(path: Path) -> _LoadedModel:
    from trainers.adapters.yolo.task_networks import load_checkpoint_network

    if not path.is_file():
        raise InputError(f"{path}: no such file. Give an Ultralytics .pt file that you have downloaded.")
    network, checkpoint = load_checkpoint_network(path, nms_free=False)
    keypoints = None
    if network.task == "pose":
        keypoints = KeypointSchema.from_count(network.head.kpt_shape[0])
        if len(set(checkpoint.keypoint_names)) == len(checkpoint.keypoint_names) == len(keypoints.names):
            keypoints = keypoints.model_copy(update={"names": tuple(checkpoint.keypoint_names)})
    return _LoadedModel(
        network,
        network.architecture,
        checkpoint.classes,
        checkpoint.input_px,
        ULTRALYTICS_CONFIDENCE,
        needs_nms=True,
        is_ultralytics=True,
        task=network.task,
        keypoints=keypoints,
    )
