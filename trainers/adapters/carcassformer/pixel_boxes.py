"""An auxiliary head that separates the masks of adjacent carcasses, whose pixel embeddings look alike.

Each pixel predicts its object's box. A query's mask logit falls with the squared distance from that box to
its own. The distance is expanded into a dot product, so that masks remain `kernels @ features`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, silu
from torchvision.ops import Conv2dNormActivation

from trainers.adapters.backbone import upsample_2x
from trainers.adapters.detr.proposals import DetrTargets, compute_cell_centres, to_xyxy

HIDDEN_CHANNELS = 32
INITIAL_DISTANCE, INITIAL_LOG_GAIN = 0.15, 2.0  # the distance is a fraction of the image
MIN_BOX_SIDE, MIN_MASK_CELLS = 0.03, 8  # they bound the weight of a tiny object
PIXEL_BOX_GAIN = 3.0


class PixelBoxOutputs(NamedTuple):
    kernels: Tensor  # (B, Q, 6)
    features: Tensor  # (B, 6, H / 4, W / 4) each pixel's xyxy box, its squared norm, and 1
    mask_priors: Tensor  # (B, Q, H / 4, W / 4) their product, which is added to the mask logits


class PixelBoxHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = Conv2dNormActivation(width, HIDDEN_CHANNELS, activation_layer=nn.SiLU)
        self.detail = nn.Conv2d(width, HIDDEN_CHANNELS, 1)
        self.distances = nn.Conv2d(HIDDEN_CHANNELS, 4, 3, padding=1)
        self.log_gain = nn.Parameter(torch.tensor(INITIAL_LOG_GAIN))
        for parameter in self.distances.parameters():
            nn.init.zeros_(parameter)

    def forward(self, level: Tensor, embeddings: Tensor, query_boxes: Tensor) -> PixelBoxOutputs:
        """`level` has stride 8 and `embeddings` stride 4. `query_boxes` (B, Q, 4) are centre and size."""
        features = self._predict_features(level, embeddings)
        with torch.autocast(level.device.type, enabled=False):  # the expansion's terms nearly cancel
            kernels = self._compute_kernels(query_boxes)
            priors = (kernels @ features.flatten(2)).unflatten(2, features.shape[2:])
        return PixelBoxOutputs(kernels, features, priors)

    def _predict_features(self, level: Tensor, embeddings: Tensor) -> Tensor:
        hidden = silu(upsample_2x(self.context(level)) + self.detail(embeddings))
        distances = INITIAL_DISTANCE * self.distances(hidden).float().clamp(max=3).exp()
        centres = compute_cell_centres(hidden)
        boxes = torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)
        return torch.cat([boxes, (boxes * boxes).sum(1, keepdim=True), torch.ones_like(boxes[:, :1])], 1)

    def _compute_kernels(self, boxes: Tensor) -> Tensor:
        corners, areas = to_xyxy(boxes), boxes[..., 2:3] * boxes[..., 3:] + MIN_BOX_SIDE**2
        terms = [2 * corners, -torch.ones_like(areas), -(corners * corners).sum(-1, keepdim=True)]
        return self.log_gain.exp() / areas * torch.cat(terms, -1)


def compute_pixel_box_loss(features: Tensor, targets: DetrTargets) -> Tensor:
    """Return the L1 error of each mask's pixel boxes, in units of its box size, averaged over objects."""
    total = features.new_zeros(())
    for boxes, target in zip(features[:, :4].flatten(2), targets, strict=True):
        masks, true_boxes = target["masks"], target["boxes"]
        if not len(masks):
            continue
        masks = adaptive_avg_pool2d(masks, (features.shape[2], features.shape[3])).flatten(1)
        errors = (boxes - to_xyxy(true_boxes)[..., None]).abs().sum(1)
        sides = true_boxes[:, 2:].prod(1).sqrt().clamp(min=MIN_BOX_SIDE)
        total = total + ((errors * masks).sum(1) / (masks.sum(1).clamp(min=MIN_MASK_CELLS) * sides)).sum()
    return PIXEL_BOX_GAIN * total / max(1, sum(len(target["boxes"]) for target in targets))
