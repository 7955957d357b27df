"""A YOLO network whose outputs have Ultralytics' layout. `decode_ultralytics_outputs` inverts this."""

import torch
from torch import Tensor

from trainers.runs import RunMetadata


class UltralyticsHead(torch.nn.Module):
    def __init__(self, metadata: RunMetadata) -> None:
        super().__init__()
        self.metadata = metadata

    def forward(self, outputs: Tensor | tuple[Tensor, Tensor, Tensor]) -> list[Tensor]:
        """Convert the outputs of `Network.forward`. All N candidates are kept, and any prototypes follow.

        For a head that needs NMS, return (B, 4 + classes + E, N): centre x, centre y, width, height, scores.
        For an NMS-free head, return (B, N, 6 + E): xyxy, score and class index, by descending score.
        The E extra values are mask coefficients, keypoints, or the angle of a box that is always xywh.
        """
        rows, *prototypes = (
            [torch.cat(outputs[:2], 2), outputs[2]] if isinstance(outputs, tuple) else [outputs]
        )
        columns, score_end = rows.transpose(1, 2), 4 + len(self.metadata.classes)
        boxes, scores, extras = columns[:, :4], columns[:, 4:score_end], [columns[:, score_end:]]
        if self.metadata.oriented_boxes:
            boxes, extras = extras[0][:, :4], [extras[0][:, 4:]]
        elif self.metadata.needs_nms:
            boxes = torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1)
        if self.metadata.task.name == "detect":
            extras = []  # some runtimes reject an empty tensor
        if self.metadata.needs_nms:
            return [torch.cat([boxes, scores, *extras], 1), *prototypes]
        scores, classes = scores.max(1, keepdim=True)
        rows = torch.cat([boxes, scores, classes.float(), *extras], 1).transpose(1, 2)
        order = scores.argsort(2, descending=True).transpose(1, 2)
        return [rows.gather(1, order.expand_as(rows)), *prototypes]
