"""A timm model as a backbone, so that training can start from ImageNet weights."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import timm
import torch
from timm.layers import Format, nhwc_to
from torch import Tensor
from torch.nn.functional import interpolate
from torch.nn.utils.fusion import fuse_conv_bn_eval

from synth.errors import SynthError

DETECTION_STRIDES = (8, 16, 32)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# timm warns about the unused classifier weights of every `features_only` MobileNet or EfficientNet.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


class TimmBackbone(torch.nn.Module):
    """Maps RGB images (B, 3, H, W) in 0..1 to one feature map (B, C, H / stride, W / stride) per stride.

    The constructor raises ValueError if timm has no model `name`, or the model lacks one of `strides`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, pretrained: bool = False, strides: Sequence[int] = DETECTION_STRIDES, **options: Any
    ) -> None:
        super().__init__()
        if ":" in name or not timm.is_model(name):
            raise ValueError(f"timm has no model called {name}")
        try:
            self.features: Any = timm.create_model(name, features_only=True, **options).eval()
            with torch.no_grad():
                levels = self._extract_features(torch.zeros(1, 3, 64, 96))
            sizes = [tuple(level.shape[2:]) for level in levels]
            self.level_indices = [sizes.index((64 // stride, 96 // stride)) for stride in strides]
        except (RuntimeError, AssertionError, ValueError):
            raise ValueError(f"{name} lacks feature maps at strides {strides} for all input sizes") from None
        self.channels = [levels[index].shape[1] for index in self.level_indices]
        if pretrained:
            self.features = timm.create_model(name, features_only=True, pretrained=True, **options)
        # Stored as buffers, so that a saved run does not depend on timm's configuration.
        config = self.features.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config.get("mean", IMAGENET_MEAN)).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(config.get("std", IMAGENET_STD)).view(1, 3, 1, 1))
        self.train()

    def fuse_layers(self) -> None:
        """Fold each batch norm into the convolution declared before it, which must be its only input."""
        for module in list(self.modules()):
            for (convolution_name, convolution), (norm_name, norm) in pairwise(list(module.named_children())):
                if isinstance(convolution, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                    setattr(module, convolution_name, fuse_conv_bn_eval(convolution, norm))
                    setattr(module, norm_name, getattr(norm, "act", torch.nn.Identity()))  # BatchNormAct2d

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self._extract_features((images - self.mean) / self.std)
        return [levels[index] for index in self.level_indices]

    def _extract_features(self, images: Tensor) -> list[Tensor]:
        levels = self.features(images)
        if getattr(self.features, "output_fmt", None) == Format.NHWC:  # Swin
            return [nhwc_to(level, Format.NCHW) for level in levels]
        return levels

    def freeze_levels(self, level_count: int) -> None:
        """Freeze the layers that compute the first `level_count` feature maps."""
        if level_count:
            self.freeze_to_stride(self.features.feature_info.reduction(self.level_indices[level_count - 1]))

    def freeze_to_stride(self, stride: int) -> None:
        """Freeze the layers that compute the feature maps of at most `stride`."""
        levels = [level for level in self.features.feature_info.get_dicts() if level["reduction"] <= stride]
        for name, module in self.features.named_modules() if levels else ():
            is_last = name.replace(".", "_") == levels[-1]["module"].replace(".", "_")  # timm flattens names
            for parameter in module.parameters(recurse=is_last):
                parameter.requires_grad_(False)
            if is_last:
                break


def upsample_2x(features: Tensor) -> Tensor:
    return interpolate(features, scale_factor=2.0, mode="bilinear")


def build_download_error(weights_name: str, cause: object, alternatives: str) -> SynthError:
    """Return the error for a failed download. `alternatives` lists the other usable `--init` values."""
    reason = (str(cause).strip() or type(cause).__name__).splitlines()[0]
    return SynthError(
        f"Cannot download the {weights_name}: {reason}\n"
        f"Nothing was trained. Use {alternatives} or --init scratch (random weights) instead."
    )
