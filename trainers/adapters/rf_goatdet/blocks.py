"""The blocks that the goat paper adds to RT-DETR. Equation numbers are the paper's."""

from collections.abc import Sequence

import torch
from timm.layers.coord_attn import CoordAttn
from torch import Tensor, nn
from torch.nn.functional import conv2d, grid_sample
from torchvision.ops import MLP, Conv2dNormActivation, DeformConv2d

from trainers.adapters.backbone import upsample_2x

DILATIONS = (1, 2, 3, 4)
TAP_COUNT = 9  # positions in a 3 x 3 kernel


class CoordinateAttention(CoordAttn):
    """Equations 2 to 6, times 4. Both gates start at 0.5, so a pre-trained block is initially unchanged."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, rd_channels=max(8, channels // 16))
        for gate in (self.conv_h, self.conv_w):
            nn.init.normal_(gate.weight, std=0.01)

    def forward(self, features: Tensor) -> Tensor:
        return 4 * super().forward(features)


class ModulatedDeformConv(DeformConv2d):
    """Equations 7 to 9: a modulated deformable convolution with a 3 x 3 kernel.

    torchvision's operator is many times slower on a CPU, and few runtimes support it. Sampling is linear,
    so this applies each tap's weights first, and then samples the result, which has fewer channels.
    """

    def __init__(self, channels: int, out_channels: int) -> None:
        super().__init__(channels, out_channels, 3, padding=1, bias=False)
        self.steering = nn.Conv2d(channels, 3 * TAP_COUNT, 3, padding=1)  # predicts offsets and modulation
        for parameter in self.steering.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:  # type: ignore[override]
        batch, channels, height, width = features.shape
        offsets, modulation = self.steering(features).float().split([2 * TAP_COUNT, TAP_COUNT], 1)
        offset_y, offset_x = offsets.unflatten(1, (3, 3, 2)).unbind(3)
        taps, rows, columns = (torch.arange(size, device=features.device) for size in (3, height, width))
        y = (offset_y + taps[:, None, None, None] + rows[:, None] - 0.5) / height
        x = (offset_x + taps[:, None, None] + columns - 0.5) / width
        grid = 2 * torch.stack([x, y], -1).flatten(0, 2) - 1
        per_tap = conv2d(features, self.weight.permute(2, 3, 0, 1).reshape(-1, channels, 1, 1))
        per_tap = per_tap.reshape(batch * TAP_COUNT, -1, height, width)
        samples = grid_sample(per_tap, grid, align_corners=False)
        return (samples.unflatten(0, (batch, TAP_COUNT)) * modulation.sigmoid()[:, :, None]).sum(1)


class AdaptiveReceptiveField(nn.Module):
    """Equations 7 to 12, as a residual block with a deformable and a dilated branch of half the `width`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        branch_width = width // 2
        self.deformable = ModulatedDeformConv(width, branch_width)
        self.dilated = nn.ModuleList(
            nn.Conv2d(width, branch_width // len(DILATIONS), 3, padding=rate, dilation=rate, bias=False)
            for rate in DILATIONS
        )
        self.context = nn.Conv2d(branch_width, branch_width, 1, bias=False)
        self.fusion = nn.Sequential(nn.BatchNorm2d(width), nn.SiLU(), nn.Conv2d(width, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        context = self.context(torch.cat([branch(features) for branch in self.dilated], 1))
        return features + self.fusion(torch.cat([self.deformable(features).to(context), context], 1))


class MaskFeatureHead(nn.Module):
    """Equation 15: fuses three levels into one map at stride 4, with a last channel of ones for the bias."""

    def __init__(self, width: int, detail_channels: int | None) -> None:
        super().__init__()
        lateral_channels, channels = max(32, width // 2), max(32, width // 4)
        self.channels = channels
        self.laterals = nn.ModuleList(nn.Conv2d(width, lateral_channels, 1) for _ in range(3))
        self.coarse = Conv2dNormActivation(lateral_channels, channels, activation_layer=nn.SiLU)
        self.detail = Conv2dNormActivation(detail_channels, channels, 1) if detail_channels else None
        fine_block = Conv2dNormActivation(channels, channels, activation_layer=nn.SiLU)
        self.fine = nn.Sequential(fine_block, nn.Conv2d(channels, channels, 1))

    def forward(self, levels: Sequence[Tensor], detail: Tensor) -> Tensor:
        """`levels` are the encoder's maps, the finest first. `detail` is the backbone's map at stride 4."""
        *finer_levels, fused = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer_levels):
            fused = level + upsample_2x(fused)
        fused = upsample_2x(self.coarse(fused))
        features = self.fine(fused + self.detail(detail) if self.detail else fused)
        return torch.cat([features, torch.ones_like(features[:, :1])], 1)


class DynamicKernelHead(nn.Module):
    """Equations 13 and 14: maps queries (..., width) to a mask kernel and its bias (..., channels + 1)."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.kernel, self.bias = (MLP(width, [2 * width, 2 * width, size]) for size in (channels, 1))

    def forward(self, queries: Tensor) -> Tensor:
        return torch.cat([self.kernel(queries), self.bias(queries)], -1)


class StaticKernelHead(nn.Module):
    """One mask kernel shared by all queries, so that only their boxes separate the instances."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(channels + 1) / channels**0.5)

    def forward(self, queries: Tensor) -> Tensor:
        return self.kernel * torch.ones_like(queries[..., :1])
