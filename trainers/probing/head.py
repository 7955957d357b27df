"""An FCOS-style detection head on cached, frozen features: its targets, loss and training loop."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from trainers.training.augmentation import AugmentedSample

type FeatureMaps = list[Tensor]  # one per stride, finest first, each (images, rows, columns, channels)

CENTRE_RADIUS_FRACTION = 0.33  # radii of a box's ellipse of positive cells, relative to its width and height
INITIAL_LOGIT, INITIAL_LOG_DISTANCE, MAX_LOG_DISTANCE = -3.5, 1.2, 6
BATCH_SIZE, BATCH_NORM_BATCHES = 8, 50
WARMUP_FRACTION, WEIGHT_DECAY, BOX_LOSS_WEIGHT = 0.08, 0.25, 2
MUON_RATE_FACTOR = 3  # relative to AdamW's learning rate


@dataclass(frozen=True)
class EncodedExample:
    """The features of one view, and the targets of its `n` positive cells. Other cells are background."""

    features: FeatureMaps
    cells: Tensor  # (n,) row-major indices into the head's grid
    classes: Tensor  # (n,)
    centreness: Tensor  # (n,) 1 at the cell nearest to the box centre, falling to 0 at the ellipse
    distances: Tensor  # (n, 4) to the box's left, top, right and bottom, in cells
    box_weights: Tensor  # (n,) weights in the box loss, which sum to 1 for each box


def assign_targets(
    view: AugmentedSample, features: FeatureMaps, grid: Sequence[int], cell_px: int
) -> EncodedExample:
    """Assign each cell of `grid` (rows, columns) to the box for which its centreness is highest."""
    points = get_cell_centres(*grid).numpy()
    boxes = (view.boxes / cell_px).astype(np.float32)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    radii = (CENTRE_RADIUS_FRACTION * (boxes[:, 2:] - boxes[:, :2])).clip(1.1)
    scores = (1 - np.square((points[:, None] - centres) / radii).sum(axis=2)).clip(0) ** 2  # (cells, boxes)
    scores /= scores.max(axis=0)
    cells = np.flatnonzero(scores.any(axis=1))
    box_indices = scores[cells].argmax(axis=1) if len(cells) else cells
    centreness = scores[cells, box_indices]
    distances = np.hstack([points[cells] - boxes[box_indices, :2], boxes[box_indices, 2:] - points[cells]])
    box_weights = (centreness / np.bincount(box_indices, centreness)[box_indices]).astype(np.float32)
    targets = cells, view.classes[box_indices], centreness, distances, box_weights
    return EncodedExample(features, *map(torch.from_numpy, targets))


def get_cell_centres(rows: int, columns: int) -> Tensor:
    """Return `(rows * columns, 2)` centres as x, y in cells, in row-major order."""
    return torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5


def decode_boxes(log_distances: Tensor, grid: Sequence[int]) -> Tensor:
    """Return the box of each cell of one image's `grid`, as left, top, right, bottom in cells."""
    centres, distances = get_cell_centres(*grid), log_distances.exp()
    return torch.hstack([centres - distances[:, :2], centres + distances[:, 2:]])


def build_predictor(channel_count: int, class_count: int) -> nn.Linear:
    predictor = nn.Linear(channel_count, 4 + class_count)
    predictor.bias.data = torch.tensor([INITIAL_LOG_DISTANCE] * 4 + [INITIAL_LOGIT] * class_count)
    return predictor


class DenseHead(nn.Module, ABC):
    """Each cell of a grid predicts class scores and a box."""

    predictor: nn.Linear

    @abstractmethod
    def compute_cell_features(self, features: FeatureMaps) -> Tensor:
        """Return the input of `predictor`, as `(images, channels, rows, columns)`."""

    def forward(self, features: FeatureMaps) -> tuple[Tensor, Tensor]:
        """Return class logits `(images * cells, classes)` and log distances `(images * cells, 4)`."""
        cell_features = self.compute_cell_features(features)
        outputs = self.predictor(cell_features.permute(0, 2, 3, 1).flatten(0, 2).float())
        return outputs[:, 4:], outputs[:, :4].clamp(max=MAX_LOG_DISTANCE)

    def train_on_examples(
        self, examples: Sequence[EncodedExample], steps: int, learning_rate: float, seed: int
    ) -> None:
        """Muon trains the convolution kernels, because it needs fewer than half of AdamW's steps."""
        kernels = [block.kernels for block in self.modules() if isinstance(block, ConvBlock)]
        others = [parameter for name, parameter in self.named_parameters() if not name.endswith("kernels")]
        muon = torch.optim.Muon(kernels, weight_decay=WEIGHT_DECAY, momentum=0.9, ns_steps=4)
        adamw = torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True)
        rng, epochs = np.random.default_rng(seed), -(-steps * BATCH_SIZE // len(examples))
        order = np.concatenate([rng.permutation(len(examples)) for _ in range(epochs)])[: steps * BATCH_SIZE]
        batches = [[examples[index] for index in indices] for indices in order.reshape(steps, BATCH_SIZE)]
        self.train()
        for step, batch in enumerate(batches):
            progress = (step + 0.5) / steps
            self.zero_grad()
            self._compute_loss(batch).backward()  # type: ignore[no-untyped-call]
            for optimiser, peak_rate in ((muon, MUON_RATE_FACTOR * learning_rate), (adamw, learning_rate)):
                optimiser.param_groups[0]["lr"] = peak_rate * min(progress / WARMUP_FRACTION, 1 - progress)
                optimiser.step()
        # Batch norm statistics from only the last few batches would increase the variance between seeds.
        update_bn(([self._collate_features(batch)] for batch in batches[:BATCH_NORM_BATCHES]), self)
        self.eval()

    def _collate_features(self, batch: Sequence[EncodedExample]) -> FeatureMaps:
        levels = zip(*(example.features for example in batch), strict=True)
        return [torch.cat(level).to(self.predictor.weight.device) for level in levels]

    def _compute_loss(self, batch: Sequence[EncodedExample]) -> Tensor:
        logits, log_distances = self(self._collate_features(batch))
        cell_count = len(logits) // len(batch)
        cells = torch.cat([example.cells + row * cell_count for row, example in enumerate(batch)]).to(
            logits.device
        )
        classes, centreness, distances, box_weights = (
            torch.cat([getattr(example, name) for example in batch]).to(logits.device)
            for name in ("classes", "centreness", "distances", "box_weights")
        )
        targets = torch.zeros_like(logits).index_put_((cells, classes), centreness)
        # Focal weights reduce the loss of easy cells, which include most of the background.
        focal_weights = (logits.detach().sigmoid() - targets).abs()
        class_loss = functional.binary_cross_entropy_with_logits(
            logits, targets, focal_weights, reduction="sum"
        )
        ious = _compute_iou(log_distances[cells].exp(), distances)
        box_loss = BOX_LOSS_WEIGHT * (box_weights * (1 - ious)).sum()
        return class_loss / centreness.sum().clamp(min=1) + box_loss / box_weights.sum().clamp(min=1)


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU. Kernels are stored as rows, because Muon accepts only matrices."""

    def __init__(self, in_channels: int, out_channels: int, size: int) -> None:
        super().__init__()
        self.size, self.norm = size, nn.BatchNorm2d(out_channels)
        kernels = torch.randn(out_channels, size * size * in_channels)
        self.kernels = nn.Parameter(kernels / (2 * size * in_channels**0.5))

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.kernels.unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        return functional.relu_(self.norm(functional.conv2d(x, kernels, padding=self.size // 2)))


def _compute_iou(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the IoU of boxes given as `(n, 4)` distances from the same points."""
    intersection, predicted_area, target_area = (
        (distances[:, :2] + distances[:, 2:]).clamp(min=0).prod(dim=1)
        for distances in (predicted.minimum(target), predicted, target)
    )
    return intersection / (predicted_area + target_area - intersection)
