"""Export of a run as an Ultralytics `.pt` checkpoint, which references only Ultralytics and torch."""

import copy
import sys
from pathlib import Path
from typing import Any

import torch

import trainers.adapters.yolo  # noqa: F401  # imports Ultralytics offline

# isort: split
from ultralytics import __version__
from ultralytics.nn import tasks

from synth.errors import InputError
from trainers.adapters import load_trainable_network
from trainers.adapters.yolo import torchvision_backbone
from trainers.adapters.yolo.design import YoloDesign
from trainers.adapters.yolo.network import Yolo
from trainers.adapters.yolo.torchvision_backbone import TORCHVISION_MODELS
from trainers.exporting.ultralytics_metadata import build_keypoint_names, compute_image_side
from trainers.inference.backends import Float32Array, Forward, decode_ultralytics_outputs
from trainers.runs import RunMetadata

MODEL_CLASSES = {
    "detect": tasks.DetectionModel,
    "segment": tasks.SegmentationModel,
    "pose": tasks.PoseModel,
    "obb": tasks.OBBModel,
}


def write_checkpoint(run: Path, metadata: RunMetadata, path: Path) -> None:
    """Write the unfused FP32 model. Raise InputError if Ultralytics lacks a layer of `run`."""
    network: Any = load_trainable_network(run)
    _validate_layers(run, metadata, network)
    design = _get_design(metadata)
    model: Any = MODEL_CLASSES[design.task](_build_config(design, len(metadata.classes)), verbose=False)
    for name, layers in network.head.named_children():
        if name.endswith("cv3"):  # a fine-tuned classifier has the hidden width of the original class count
            setattr(model.model[-1], name, copy.deepcopy(layers))
    first_index = 2 if design.backbone else 0
    model.model[first_index:].load_state_dict(network.model[first_index:].state_dict())
    if design.backbone:
        torchvision_backbone.copy_weights_to_torchvision(network.model[0], model.model)
    model.task, model.names = design.task, dict(enumerate(metadata.classes))
    if metadata.keypoints:
        model.kpt_names = build_keypoint_names(metadata)
    train_args = {"task": design.task, "imgsz": compute_image_side(metadata)}
    torch.save({"model": model.eval(), "train_args": train_args, "epoch": -1, "version": __version__}, path)


def _get_design(metadata: RunMetadata) -> YoloDesign:
    fields = metadata.design.keys() & YoloDesign.model_fields.keys()
    return YoloDesign.model_validate({name: metadata.design[name] for name in fields})


def _validate_layers(run: Path, metadata: RunMetadata, network: Any) -> None:
    backbone = metadata.design.get("backbone")
    if not isinstance(network, Yolo):
        layers, remedy = f"the layers of a {metadata.model} model", "train `segment`"
    elif backbone and backbone not in TORCHVISION_MODELS:
        layers, remedy = f"the backbone {backbone}", f"train `{metadata.model}`"
    elif blocks := {type(layer).__name__ for layer in network.model[1:].modules() if _is_custom(layer)}:
        layers, remedy = f"the blocks {', '.join(sorted(blocks))}", "train `detect`"
    else:
        return
    raise InputError(
        f"{run} cannot be a .pt file, because Ultralytics lacks {layers}. Export it with --format onnx.\n"
        f"For a .pt file, {remedy} with --init coco, --init scratch, --init FILE.pt, or --init imagenet with "
        f"the default backbone or one of {', '.join(TORCHVISION_MODELS)}."
    )


def _is_custom(layer: torch.nn.Module) -> bool:
    return not type(layer).__module__.startswith(("torch.", "ultralytics."))


def _build_config(design: YoloDesign, class_count: int) -> dict[str, Any]:
    """Return the content of a model file, from which Ultralytics rebuilds the layers when it trains."""
    config = design.to_ultralytics()
    layers = config["backbone"]
    if design.backbone:
        layers = torchvision_backbone.convert_specs_to_torchvision(layers, design.backbone)
    head_start = next((index for index, spec in enumerate(layers) if spec[2] == "nn.Upsample"), -1)
    sections = {"backbone": layers[:head_start], "head": layers[head_start:]}
    return config | sections | {"nc": class_count, "yaml_file": f"{design.name}.yaml"}


def load_ultralytics_forward(path: Path, metadata: RunMetadata) -> Forward:
    """Return a backend's `forward` that runs Ultralytics' code. It unpickles `path`, which must be ours."""
    model, _ = tasks.load_checkpoint(path)
    model.set_head_attr(end2end=not metadata.needs_nms, export=True, agnostic_nms=True, max_det=sys.maxsize)

    @torch.no_grad()
    def forward(images: Float32Array) -> list[Float32Array]:
        outputs = model(torch.from_numpy(images))
        arrays = [output.numpy() for output in (outputs if metadata.masks else [outputs])]
        return decode_ultralytics_outputs(arrays, metadata)

    return forward
