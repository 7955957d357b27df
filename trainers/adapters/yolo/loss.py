"""Ultralytics' losses for the four tasks, and the goose paper's."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from ultralytics.nn.modules import OBB, Detect, Pose, Pose26, Segment
from ultralytics.utils.loss import PoseLoss26, v8DetectionLoss, v8OBBLoss, v8PoseLoss, v8SegmentationLoss
from ultralytics.utils.ops import xyxy2xywh

from trainers.adapters.interface import TrainingBatch
from trainers.adapters.profiles.goose import GooseSettings
from trainers.keypoints import get_oks_sigma

LOSS_GAINS = {"ultralytics": (7.5, 0.5, 1.5), "paper": (1.0, 1.0, 0.0)}  # CIoU, classification, DFL
TASK_GAINS = {"pose": 12.0, "kobj": 1.0, "rle": 1.0, "angle": 1.0}  # Ultralytics' defaults
PAPER_BCE_GAIN, PAPER_FOCAL_GAIN = 0.5, 0.5  # equation 1
FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0  # equation 4


class BceFocalLoss(nn.Module):
    """The paper's classification and objectness terms: (B, N, classes) logits and targets to (B, N) losses.

    These networks have no objectness output, so a candidate's objectness is its highest class score.
    """

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        bce = binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(-1)
        is_object = targets.amax(-1) > 0
        log_p = -binary_cross_entropy_with_logits(logits.amax(-1), is_object.float(), reduction="none")
        alpha = torch.where(is_object, FOCAL_ALPHA, 1 - FOCAL_ALPHA)
        focal = -alpha * (1 - log_p.exp()) ** FOCAL_GAMMA * log_p
        return PAPER_BCE_GAIN * bce + PAPER_FOCAL_GAIN * focal


class _DetectionLoss(v8DetectionLoss):
    def build_targets(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Return the labels in Ultralytics' format, where coordinates are fractions of the image."""
        boxes = xyxy2xywh(batch.boxes) / _get_image_size(batch).repeat(2)
        return {"batch_idx": batch.image_indices.float(), "cls": batch.classes.float(), "bboxes": boxes}


class _SegmentationLoss(_DetectionLoss, v8SegmentationLoss):
    def build_targets(self, batch: TrainingBatch) -> dict[str, Tensor]:
        assert batch.masks is not None
        # YOLO26's semantic target has one class for each cell, and takes any mask above 0 as present.
        classes = batch.masks.new_zeros(len(batch.images), *batch.masks.shape[1:])
        indices = batch.image_indices[:, None, None].expand_as(batch.masks)
        classes.scatter_reduce_(0, indices, (batch.masks > 0) * batch.classes[:, None, None].float(), "amax")
        return super().build_targets(batch) | {"masks": batch.masks, "sem_masks": classes}


class _PoseLoss(_DetectionLoss, v8PoseLoss):
    def build_targets(self, batch: TrainingBatch) -> dict[str, Tensor]:
        assert batch.points is not None
        keypoints = torch.cat([batch.points[..., :2] / _get_image_size(batch), batch.points[..., 2:]], 2)
        return super().build_targets(batch) | {"keypoints": keypoints}

    def calculate_keypoints_loss(
        self, is_assigned: Tensor, object_indices: Tensor, keypoints: Tensor, *arguments: Any
    ) -> Any:
        """Skip the objects without keypoints, which would otherwise teach keypoint scores of 0."""
        has_keypoints = (keypoints[..., 2] > 0).any(2).gather(1, object_indices)
        return super().calculate_keypoints_loss(
            is_assigned & has_keypoints, object_indices, keypoints, *arguments
        )


class _Pose26Loss(_PoseLoss, PoseLoss26):
    pass


class _ObbLoss(_DetectionLoss, v8OBBLoss):
    def build_targets(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Ultralytics' width is the longer side, and its angle is from -45 to 135 degrees."""
        assert batch.points is not None
        corners = batch.points[..., :2]
        edges = corners[:, 1:3] - corners[:, :2]
        sizes, order = edges.norm(dim=2).sort(descending=True, stable=True)
        angles = edges[..., 1].atan2(edges[..., 0]).gather(1, order[:, :1])
        angles = (angles + math.pi / 4) % math.pi - math.pi / 4
        xywh = torch.cat([corners.mean(1), sizes], 1) / _get_image_size(batch).repeat(2)
        return super().build_targets(batch) | {"bboxes": torch.cat([xywh, angles], 1)}


LOSSES_BY_HEAD: dict[type, type[_DetectionLoss]] = {  # subclasses first
    Segment: _SegmentationLoss,
    Pose26: _Pose26Loss,
    Pose: _PoseLoss,
    OBB: _ObbLoss,
    Detect: _DetectionLoss,
}


def _get_image_size(batch: TrainingBatch) -> Tensor:
    return batch.boxes.new_tensor(batch.images.shape[:1:-1])


def compute_head_loss(
    head: nn.Module, outputs: dict[str, Any], batch: TrainingBatch, settings: GooseSettings, one_to_one: bool
) -> Tensor:
    """Return the mean loss per object for the `outputs` of one branch of the head."""
    box_gain, class_gain, dfl_gain = LOSS_GAINS[settings.loss]
    gains = {"box": box_gain, "cls": class_gain * settings.class_weight, "dfl": dfl_gain, **TASK_GAINS}
    arguments = SimpleNamespace(**gains, overlap_mask=False)
    model: Any = SimpleNamespace(model=[head], args=arguments, parameters=head.parameters)
    if isinstance(head, Pose):  # otherwise 17 keypoints would get the constants of a person
        model.kpt_oks_sigmas = [get_oks_sigma(head.kpt_shape[0])] * head.kpt_shape[0]
    loss_class = next(loss for head_type, loss in LOSSES_BY_HEAD.items() if isinstance(head, head_type))
    criterion = loss_class(model, tal_topk=7, tal_topk2=1) if one_to_one else loss_class(model)
    if settings.loss == "paper":
        criterion.bce = BceFocalLoss()  # type: ignore[assignment]
    return criterion.loss(outputs, criterion.build_targets(batch))[0].sum() / len(batch.images)
