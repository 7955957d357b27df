"""Conversion between a timm backbone and Ultralytics' `TorchVision` layer, for the models that both have.

In a checkpoint, layer 0 is a depthwise 1 x 1 convolution that normalises the input, and layer 1 is the
torchvision model. They replace the timm backbone and the first placeholder layer of a `YoloDesign`.
"""

from typing import Any, NamedTuple

import torch
from torch import nn
from ultralytics.nn.modules import TorchVision

from trainers.adapters.backbone import TimmBackbone
from trainers.adapters.weights import TensorDict

BATCH_NORM_EPS = 1e-3  # Ultralytics sets this in every layer, and its weights were trained with it
TIMM_BACKBONE_KEY = "timm_backbone"  # names the backbone in a configuration that has been converted to timm


class TorchVisionModel(NamedTuple):
    name: str
    channels: int  # of the last feature map
    level_indices: tuple[int, int, int]  # of the layer's outputs at strides 8, 16 and 32

    def build_layer_specs(self) -> list[list[Any]]:
        return [
            [-1, 1, "nn.Conv2d", [3, 3, 1, 1, 0, 1, 3]],
            [-1, 1, "TorchVision", [self.channels, self.name, None, True, 2, True]],  # None: no download
        ]


TORCHVISION_MODELS = {  # by timm name
    "mobilenetv3_large_100": TorchVisionModel("mobilenet_v3_large", 960, (7, 13, 17)),
    "resnet18": TorchVisionModel("resnet18", 512, (6, 7, 8)),
    "resnet34": TorchVisionModel("resnet34", 512, (6, 7, 8)),
    "resnet50": TorchVisionModel("resnet50", 2048, (6, 7, 8)),
}


def convert_specs_to_torchvision(layers: list[Any], timm_name: str) -> list[Any]:
    model = TORCHVISION_MODELS[timm_name]
    return model.build_layer_specs() + _replace_indices(layers[2:], 1, dict(enumerate(model.level_indices)))


@torch.no_grad()
def copy_weights_to_torchvision(backbone: TimmBackbone, layers: Any) -> None:
    """Copy `backbone` into the first two of an Ultralytics model's `layers`."""
    layers[0].weight.copy_(1 / backbone.std.view(3, 1, 1, 1))
    layers[0].bias.copy_(-(backbone.mean / backbone.std).flatten())
    _copy_layers(backbone.features, layers[1])


@torch.no_grad()
def convert_checkpoint_to_timm(
    config: dict[str, Any], tensors: TensorDict
) -> tuple[dict[str, Any], TensorDict]:
    """Invert the two functions above. A checkpoint with any other backbone is returned unchanged."""
    specs = config["backbone"]
    names = (name for name, model in TORCHVISION_MODELS.items() if specs[:2] == model.build_layer_specs())
    if (timm_name := next(names, None)) is None:
        return config, tensors
    source, backbone = TorchVision(*specs[1][3][1:]), TimmBackbone(timm_name)
    source.load_state_dict({name: tensors[f"model.1.{name}"] for name in source.state_dict()})
    for layer in source.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eps = BATCH_NORM_EPS
    _copy_layers(source, backbone.features)
    backbone.std.copy_(1 / tensors["model.0.weight"].float().view(1, 3, 1, 1))
    backbone.mean.copy_(-tensors["model.0.bias"].view(1, 3, 1, 1) * backbone.std)
    levels = {index: level for level, index in enumerate(TORCHVISION_MODELS[timm_name].level_indices)}
    specs = [[-1, 1, "nn.Identity", []]] * 2 + _replace_indices(specs[2:], 0, levels)
    config = config | {"backbone": specs, TIMM_BACKBONE_KEY: timm_name}
    return config, tensors | backbone.state_dict(prefix="model.0.")


def _replace_indices(layers: list[Any], source: int, indices: dict[int, int]) -> list[Any]:
    """Make the `Index` layers read layer `source`, and map their list indices through `indices`."""
    return [
        [source, 1, "Index", [spec[3][0], indices[spec[3][1]]]] if spec[2] == "Index" else spec
        for spec in layers
    ]


def _copy_layers(source: nn.Module, target: nn.Module) -> None:
    """Copy weights between two implementations, which name their layers differently but order them alike."""
    sources, targets = (
        [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for module in (source, target)
    )
    for old, new in zip(sources, targets, strict=True):
        new.load_state_dict(old.state_dict())
        if isinstance(old, nn.BatchNorm2d) and isinstance(new, nn.BatchNorm2d):
            variance: Any = old.running_var
            new.weight.mul_(((variance + new.eps) / (variance + old.eps)).sqrt())  # compensates for eps
