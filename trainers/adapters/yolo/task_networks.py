"""The general detector with Ultralytics' heads for masks, keypoints and oriented boxes."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, override

import torch
from torch import Tensor
from ultralytics.nn.modules import OBB26, Pose26, Segment26
from ultralytics.utils.tal import dist2rbox

from trainers.adapters.interface import MaskedCandidates
from trainers.adapters.weights import RowMapping
from trainers.adapters.yolo.checkpoints import UltralyticsCheckpoint, read_ultralytics_checkpoint
from trainers.adapters.yolo.design import YoloDesign
from trainers.adapters.yolo.network import GeneralDetector, HeadLevel, remap_output_rows


class Segmenter(GeneralDetector):
    task, crops_masks = "segment", True

    @override
    def forward(self, images: Tensor) -> MaskedCandidates:
        features = self._compute_head_inputs(images)
        rows, proto = self._decode_levels(features), self.head.proto
        prototypes = proto(features, False) if isinstance(self.head, Segment26) else proto(features[0])
        return MaskedCandidates(rows[..., : -self.head.nm], rows[..., -self.head.nm :], prototypes)

    @override
    def _decode_level(self, level: HeadLevel) -> list[Tensor]:
        return [*super()._decode_level(level), level.run_layers("mask_head")]

    @override
    def _remap_class_rows(self, rows: RowMapping) -> None:
        super()._remap_class_rows(rows)
        if isinstance(self.head, Segment26):  # its auxiliary semantic segmentation also has class outputs
            proto: Any = self.head.proto
            remap_output_rows(proto.semseg, rows)


class PoseEstimator(GeneralDetector):
    task = "pose"

    @override
    def with_keypoint_count(self, count: int) -> Self:
        if tuple(self.head.kpt_shape) == (count, 3):
            return self
        design = YoloDesign.model_validate(self.design | {"keypoint_shape": (count, 3)})
        return type(self)(design, self.head.nc).copy_matching_weights(self)

    @override
    def _decode_level(self, level: HeadLevel) -> list[Tensor]:
        if isinstance(self.head, Pose26):
            outputs = level.run_layers("pose_head", "kpts_head").unflatten(1, self.head.kpt_shape)
            points = outputs[:, :, :2] + level.centres
        else:
            outputs = level.run_layers("pose_head").unflatten(1, self.head.kpt_shape)
            points = 2 * outputs[:, :, :2] + (level.centres - 0.5)
        has_scores = self.head.kpt_shape[1] == 3
        scores = outputs[:, :, 2:].sigmoid() if has_scores else torch.ones_like(outputs[:, :, :1])
        return [*super()._decode_level(level), torch.cat([points * level.stride, scores], 2).flatten(1, 2)]


class OrientedDetector(GeneralDetector):
    task = "obb"

    @override
    def _decode_level(self, level: HeadLevel) -> list[Tensor]:
        angles = level.run_layers("angle_head")
        if not isinstance(self.head, OBB26):
            angles = (angles.sigmoid() - 0.25) * math.pi
        distances = self.head.dfl(level.run_layers("box_head"))
        xywh = dist2rbox(distances, angles, level.centres, dim=1) * level.stride
        centres, widths, heights = xywh[:, :2], xywh[:, 2:3].abs(), xywh[:, 3:].abs()
        cos, sin = angles.cos().abs(), angles.sin().abs()
        extents = torch.cat([widths * cos + heights * sin, widths * sin + heights * cos], 1) / 2
        return [centres - extents, centres + extents, level.run_layers("cls_head").sigmoid(), xywh, angles]


def load_checkpoint_network(path: Path, nms_free: bool) -> tuple[GeneralDetector, UltralyticsCheckpoint]:
    """Load an Ultralytics `.pt` file of any task on the CPU: fused, in eval mode and without gradients."""
    checkpoint, task = read_ultralytics_checkpoint(path), GeneralDetector.task
    with suppress(ValueError, KeyError, TypeError):  # `from_checkpoint` reports an invalid design
        task = YoloDesign.from_ultralytics(path.stem, checkpoint.config).task
    network_classes = {cls.task: cls for cls in (GeneralDetector, Segmenter, PoseEstimator, OrientedDetector)}
    network = network_classes[task].from_checkpoint(checkpoint, checkpoint.classes, nms_free).eval()
    network.fuse_layers()
    return network.requires_grad_(False), checkpoint
