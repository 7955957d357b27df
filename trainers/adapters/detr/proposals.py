"""RT-DETR's query selection and losses: each encoder cell predicts a box, and the best become queries.

`aids` enables auxiliary techniques: one-to-many assignment of cells, and suppression of duplicate boxes.
Boxes here are (centre x, centre y, width, height) as fractions of the image, unless they are named xyxy.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d
from transformers import RTDetrConfig
from transformers.image_transforms import center_to_corners_format as to_xyxy
from transformers.image_transforms import corners_to_center_format
from transformers.loss.loss_rt_detr import RTDetrLoss
from transformers.models.rt_detr.modeling_rt_detr import RTDetrMLPPredictionHead

from trainers.adapters.interface import TrainingBatch

PRIOR_LOGIT = math.log(0.01 / 0.99)
ANCHOR_SIZE_FRACTION = 0.05  # of the image, at the finest level, as in RT-DETR
ANCHOR_SIZE_CELLS = 4  # used instead with `aids`
MIN_CANDIDATE_COUNT, DUPLICATE_IOU = 400, 0.6
CELLS_PER_OBJECT = 7
DENSE_LOSS_GAIN = 2.0
BOX_MARGIN = 0.1  # added to each side, as a fraction of the box size, because a predicted box is imprecise

# One dict per image, with transformers' keys: class_labels, boxes, masks, and optionally the defect labels.
type DetrTargets = Sequence[dict[str, Tensor]]
type MatchedIndices = Sequence[tuple[Tensor, Tensor]]  # per image: query indices, and their objects' indices


class QueryPredictions(NamedTuple):
    """One prediction for each of the N encoder cells or queries of each image."""

    states: Tensor  # (B, N, width)
    logits: Tensor  # (B, N, classes)
    boxes: Tensor  # (B, N, 4)

    def select_queries(self, indices: Tensor) -> "QueryPredictions":
        return QueryPredictions(*(gather_rows(tensor, indices) for tensor in self))

    def slice_as_float(self, images: slice, queries: slice = slice(None)) -> "QueryPredictions":
        return QueryPredictions(*(tensor[images, queries].float() for tensor in self))


class EncoderPredictions(NamedTuple):
    """The predictions of every cell of the encoder's feature levels."""

    predictions: QueryPredictions
    level_sizes: list[tuple[int, int]]  # (height, width) in cells, the finest level first

    def slice_as_float(self, images: slice) -> "EncoderPredictions":
        return EncoderPredictions(self.predictions.slice_as_float(images), self.level_sizes)


class ProposalHead(nn.Module):
    def __init__(self, width: int, class_count: int, aids: bool) -> None:
        super().__init__()
        self.aids = aids
        self.embed = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.score, self.box = build_class_head(width, class_count), build_box_head(width)

    def forward(self, levels: Sequence[Tensor]) -> EncoderPredictions:
        """Predict at every cell of `levels`, each (B, width, h, w), the finest first."""
        states = self.embed(flatten_levels(levels))
        anchors = torch.cat([self._generate_anchors(level, index) for index, level in enumerate(levels)])
        deltas = self.box(states).float()
        if self.aids:
            boxes = apply_relative_deltas(anchors, deltas)
        else:
            boxes = (deltas + (anchors / (1 - anchors)).log()).sigmoid()
        predictions = QueryPredictions(states, self.score(states).float(), boxes)
        return EncoderPredictions(predictions, [(level.shape[2], level.shape[3]) for level in levels])

    def _generate_anchors(self, level: Tensor, level_index: int) -> Tensor:
        centres, width = compute_cell_centres(level).flatten(1).T, level.shape[3]
        size = ANCHOR_SIZE_CELLS / width if self.aids else ANCHOR_SIZE_FRACTION * 2**level_index
        return torch.cat([centres, torch.full_like(centres, size)], -1)

    @torch.no_grad()
    def select_cells(self, predictions: QueryPredictions, count: int) -> Tensor:
        """Return the indices (B, count) of the cells that become queries. A small input may have fewer."""
        scores = predictions.logits.amax(-1)
        count = min(count, scores.shape[1])
        if not self.aids:
            return scores.topk(count).indices
        scores, indices = scores.topk(min(max(MIN_CANDIDATE_COUNT, 2 * count), scores.shape[1]))
        boxes_xyxy = to_xyxy(gather_rows(predictions.boxes, indices))
        max_iou = _compute_ious(boxes_xyxy, boxes_xyxy).triu(1).amax(1)  # with any higher-scoring box
        scores = torch.where(max_iou > DUPLICATE_IOU, -1000 * max_iou, scores)
        return indices.gather(1, scores.topk(count).indices)


def build_class_head(width: int, class_count: int) -> nn.Linear:
    head = nn.Linear(width, class_count)
    nn.init.constant_(head.bias, PRIOR_LOGIT)
    return head


def build_box_head(width: int) -> nn.Module:
    head = RTDetrMLPPredictionHead(width, width, 4, num_layers=3)
    for parameter in head.layers[-1].parameters():
        nn.init.zeros_(parameter)
    return head


def apply_relative_deltas(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Move and resize `boxes` in units of their own size, which is independent of position and input size."""
    sizes = boxes[..., 2:]
    return torch.cat(
        [boxes[..., :2] + deltas[..., :2] * sizes, sizes * deltas[..., 2:].clamp(max=4).exp()], -1
    )


def compute_cell_centres(level: Tensor) -> Tensor:
    """Return the x and y (2, h, w) of each cell of `level` (B, C, h, w), as fractions of the image."""
    height, width = level.shape[2:]
    axes = [(torch.arange(cells, device=level.device) + 0.5) / cells for cells in (width, height)]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"))


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Concatenate feature maps (B, C, h, w) into one sequence (B, cells, C)."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)


def gather_rows(rows: Tensor, indices: Tensor) -> Tensor:
    """Select `indices` (B, K) from `rows` (B, N, C), giving (B, K, C)."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))


def boxes_to_masks(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Return which cells (..., h, w) of a map of `size` (h, w) each box touches, enlarged by `BOX_MARGIN`."""
    is_inside = []
    for axis, cell_count in zip((1, 0), size, strict=True):
        centres = (torch.arange(cell_count, device=boxes.device) + 0.5) / cell_count
        half_extent = boxes[..., axis + 2, None] * (0.5 + BOX_MARGIN) + 0.5 / cell_count
        is_inside.append((centres - boxes[..., axis, None]).abs() <= half_extent)
    return is_inside[0][..., :, None] & is_inside[1][..., None, :]


def _compute_ious(boxes_xyxy: Tensor, others_xyxy: Tensor) -> Tensor:
    """Equivalent to torchvision's `box_iou`, and several times faster on a CPU."""
    left, top, right, bottom = boxes_xyxy[..., None, :].unbind(-1)
    other = others_xyxy[..., None, :, :].movedim(-1, 0).contiguous()
    overlap_x = (right.minimum(other[2]) - left.maximum(other[0])).clamp(min=0)
    intersection = overlap_x * (bottom.minimum(other[3]) - top.maximum(other[1])).clamp(min=0)
    area_sum = (right - left) * (bottom - top) + (other[2] - other[0]) * (other[3] - other[1])
    return intersection / (area_sum - intersection + 1e-9)


def build_targets(batch: TrainingBatch) -> DetrTargets:
    image_count, _, _, side_px = batch.images.shape
    boxes = corners_to_center_format(batch.boxes / side_px)
    labels = {"class_labels": batch.classes, "boxes": boxes, "masks": batch.masks, "defects": batch.defects}
    object_counts = torch.bincount(batch.image_indices, minlength=image_count).tolist()
    per_image = {name: rows.split(object_counts) for name, rows in labels.items() if rows is not None}
    if batch.defect_masks is not None:
        per_image["defect_masks"] = batch.defect_masks.unbind()
    return [{name: values[index] for name, values in per_image.items()} for index in range(image_count)]


def match_queries(predictions: QueryPredictions, targets: DetrTargets) -> MatchedIndices:
    """Assign one query to each object by Hungarian matching."""
    if not any(len(target["boxes"]) for target in targets):  # transformers' matcher fails without objects
        return [(target["class_labels"], target["class_labels"]) for target in targets]
    return _get_criterion(predictions.logits.shape[2]).matcher(_to_criterion_input(predictions), targets)


@torch.no_grad()
def match_cells(boxes: Tensor, level_sizes: Sequence[Sequence[int]], targets: DetrTargets) -> MatchedIndices:
    """Assign to each object the cells on its visible mask whose `boxes` fit it best, the best first."""
    matches = []
    for boxes_xyxy, target in zip(to_xyxy(boxes), targets, strict=True):
        if not len(target["boxes"]):
            matches.append((target["class_labels"], target["class_labels"]))
            continue
        coverage = [adaptive_avg_pool2d(target["masks"], (h, w)).flatten(1) for h, w in level_sizes]
        ious = _compute_ious(to_xyxy(target["boxes"]), boxes_xyxy)
        quality = torch.cat(coverage, 1).sqrt() * (ious + 0.01) ** 3
        quality = quality * (quality == quality.amax(0))  # a cell is assigned only to its best object
        best = quality.topk(min(CELLS_PER_OBJECT, quality.shape[1]))
        ranks, objects = (best.values.T > 0).nonzero(as_tuple=True)
        matches.append((best.indices[objects, ranks], objects))
    return matches


def gather_matched(rows: Tensor, matches: MatchedIndices) -> list[Tensor]:
    """Return, for each image of `rows` (B, N, ...), the rows of its matched queries."""
    return [image_rows[queries] for image_rows, (queries, _) in zip(rows, matches, strict=True)]


def count_matches(matches: MatchedIndices) -> int:
    """Return the number of matches, or 1 if there are none, for normalising a loss."""
    return max(1, sum(len(queries) for queries, _ in matches))


def compute_detection_loss(
    predictions: QueryPredictions, targets: DetrTargets, matches: MatchedIndices
) -> Tensor:
    """Return the weighted sum of RT-DETR's varifocal, L1 and GIoU losses."""
    criterion = _get_criterion(predictions.logits.shape[2])
    arguments = _to_criterion_input(predictions), targets, matches, count_matches(matches)
    terms = criterion.loss_labels_vfl(*arguments) | criterion.loss_boxes(*arguments)
    return torch.stack([criterion.weight_dict[name] * term for name, term in terms.items()]).sum()


def compute_dense_loss(cells: EncoderPredictions, targets: DetrTargets) -> tuple[Tensor, MatchedIndices]:
    """Return the auxiliary one-to-many detection loss of the encoder cells, and its matches."""
    matches = match_cells(cells.predictions.boxes, cells.level_sizes, targets)
    return DENSE_LOSS_GAIN * compute_detection_loss(cells.predictions, targets, matches), matches


@cache
def _get_criterion(class_count: int) -> RTDetrLoss:
    return RTDetrLoss(RTDetrConfig(num_labels=class_count))


def _to_criterion_input(predictions: QueryPredictions) -> dict[str, Tensor]:
    # transformers raises on NaN boxes. NaN logits still reach the loss, so the trainer detects divergence.
    return {"logits": predictions.logits, "pred_boxes": predictions.boxes.nan_to_num()}
