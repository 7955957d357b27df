"""The blocks of the cow paper: RsiConv and FMSDA (equations 2 to 15), and RepGRFPN (16 and 17)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, RepConv

from trainers.adapters.backbone import upsample_2x

EXPANSION_RATIO = 2
MAX_STRIDE = 32
RSI_BRANCHES = ((1, 1.0), (3, 0.5), (5, 0.5))  # dilation, and output channels relative to the block's
HEAD_DILATIONS = (1, 2, 3, 4)
INITIAL_RESIDUAL_GAIN = 0.2


def _build_residual_projection(in_channels: int, out_channels: int) -> Conv:
    """Return the last layer of a residual branch. A low initial gain keeps the block near the identity."""
    layer = Conv(in_channels, out_channels, act=False)
    nn.init.constant_(layer.bn.weight, INITIAL_RESIDUAL_GAIN)
    return layer


class RsiConv(nn.Module):
    """Window attention over an expanded feature map, followed by three dilated depthwise branches.

    A window is 32 px wide at strides 4 and 8, a quarter of the image at stride 16, and all of it at 32.
    """

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride, expanded_channels = stride, EXPANSION_RATIO * channels
        widths = [int(ratio * channels) for _, ratio in RSI_BRANCHES]
        self.expand = Conv(channels, expanded_channels)
        self.query_and_key = nn.Conv2d(channels, channels, 1)
        self.value = nn.Conv2d(expanded_channels, expanded_channels, 1)
        self.regions = Conv(expanded_channels, channels, 3, act=nn.ReLU())  # the local 3 x 3 convolution
        self.semantics = nn.ModuleList(  # the dilated depthwise branches
            Conv(channels // 2, width, 3, g=channels // 2, d=dilation, act=nn.ReLU())
            for (dilation, _), width in zip(RSI_BRANCHES, widths, strict=True)
        )
        self.merge = _build_residual_projection(sum(widths), channels)

    def forward(self, features: Tensor) -> Tensor:
        expanded = self.expand(features)
        local, dilated = self.regions(expanded + self._apply_attention(features, expanded)).chunk(2, 1)
        with torch.autocast("cpu", enabled=False):  # on a CPU, bfloat16 does not speed up these convolutions
            inputs = (half.to(self.value.weight.dtype) for half in (local, dilated, dilated))
            outputs = [branch(half) for branch, half in zip(self.semantics, inputs, strict=True)]
        return features + self.merge(torch.cat(outputs, 1))

    def _apply_attention(self, features: Tensor, expanded: Tensor) -> Tensor:
        batch, channels, height, width = expanded.shape
        # Input sides are multiples of 32 px, so windows of `rows` x `columns` cells tile the map exactly.
        cells = MAX_STRIDE // self.stride
        rows, columns = (cells, cells) if self.stride <= 8 else (height // cells, width // cells)
        count_y, count_x = height // rows, width // columns

        def partition_windows(feature_map: Tensor) -> Tensor:
            windows = feature_map.permute(0, 2, 3, 1).reshape(batch, count_y, rows, count_x, columns, -1)
            return windows.transpose(2, 3).reshape(batch * count_y * count_x, rows * columns, -1)

        query, key = partition_windows(self.query_and_key(features)).chunk(2, -1)
        weights = (query * (self.query_and_key.out_channels / 2) ** -0.5 @ key.transpose(1, 2)).softmax(-1)
        output = weights @ partition_windows(self.value(expanded))
        output = output.reshape(batch, count_y, count_x, rows, columns, -1).transpose(2, 3)
        return output.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


class Fmsda(nn.Module):
    """Multi-scale dilated attention: each of four heads attends to a 3 x 3 window with its own dilation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head_dim = channels // len(HEAD_DILATIONS)
        self.project = nn.Conv2d(channels, 3 * channels, 1)
        self.merge = _build_residual_projection(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        heads = self.project(features).permute(0, 2, 3, 1).split(3 * self.head_dim, -1)
        outputs = list(map(self._apply_attention, heads, HEAD_DILATIONS))
        return features + self.merge(torch.cat(outputs, -1).permute(0, 3, 1, 2))

    def _apply_attention(self, head: Tensor, dilation: int) -> Tensor:
        query, key_and_value = head.split((self.head_dim, 2 * self.head_dim), -1)
        padded = nn.functional.pad(key_and_value, (0, 0, dilation, dilation, dilation, dilation))
        shifts = slice(0, -2 * dilation), slice(dilation, -dilation), slice(2 * dilation, None)
        # Shifting one axis at a time needs fewer slices, whose gradients dominate the cost.
        shifted_x = torch.stack([padded[:, :, shift] for shift in shifts], 3)
        key, value = torch.cat([shifted_x[:, shift] for shift in shifts], 3).chunk(2, -1)
        weights = (query.unsqueeze(3) * self.head_dim**-0.5 * key).sum(-1, keepdim=True).softmax(3)
        return (weights * value).sum(3)


class PerLevelModules(nn.ModuleList):
    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return [block(level) for block, level in zip(self, levels, strict=True)]


class RepUnit(nn.Module):
    """A residual unit with parallel 3 x 3 and 1 x 1 convolutions, reparameterised as one for inference."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rep: nn.Module = RepConv(channels, channels)
        self.mix = Conv(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(self.rep(features))

    def fuse_branches(self) -> None:
        if isinstance(rep_conv := self.rep, RepConv):
            rep_conv.fuse_convs()
            self.rep = nn.Sequential(rep_conv.conv, rep_conv.act)


class FusionBlock(nn.Module):
    """A cross-stage partial block that concatenates the output of every unit, as ELAN does."""

    def __init__(self, in_channels: int, channels: int, unit_count: int = 2) -> None:
        super().__init__()
        self.split = Conv(in_channels, channels)
        self.units = nn.ModuleList(RepUnit(channels // 2) for _ in range(unit_count))
        self.merge = Conv((1 + unit_count) * channels // 2, channels)

    def forward(self, *feature_maps: Tensor) -> Tensor:
        shortcut, features = self.split(torch.cat(feature_maps, 1)).chunk(2, 1)
        outputs = [shortcut]
        for unit in self.units:
            outputs.append(features := unit(features))
        return self.merge(torch.cat(outputs, 1))


class RepGrfpn(nn.Module):
    """The neck: RepGFPN's five fusion nodes on levels P3 to P5. `halve` has the stride-2 convolutions."""

    def __init__(self, in_channels: Sequence[int], out_channels: Sequence[int]) -> None:
        super().__init__()
        (in3, in4, in5), (out3, out4, out5) = in_channels, out_channels
        downsampling_channels = ((in4, out4), (in3, out3), (out3, out3), (out4, out4), (out4, out4))
        self.halve = nn.ModuleList(Conv(c_in, c_out, 3, 2) for c_in, c_out in downsampling_channels)
        self.middle5 = FusionBlock(out4 + in5, out5, unit_count=1)
        self.middle4 = FusionBlock(out5 + out3 + in4, out4, unit_count=1)
        self.out3 = FusionBlock(out4 + in3, out3)
        self.out4 = FusionBlock(out3 + out4, out4)
        self.out5 = FusionBlock(2 * out4 + out5, out5)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        in3, in4, in5 = levels
        middle5 = self.middle5(self.halve[0](in4), in5)
        middle4 = self.middle4(upsample_2x(middle5), self.halve[1](in3), in4)
        out3 = self.out3(upsample_2x(middle4), in3)
        out4 = middle4 + self.out4(self.halve[2](out3), middle4)
        out5 = middle5 + self.out5(self.halve[3](middle4), self.halve[4](out4), middle5)
        return [out3, out4, out5]
