"""Settings and presets of the general oriented box model."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from synth.datasets.annotations import YoloTask
from trainers.adapters.profiles import detect
from trainers.runs import DEFAULT_NMS_IOU


class ObbSettings(detect.DetectSettings):
    TASK: ClassVar[YoloTask] = "obb"

    nms_iou: float = Field(DEFAULT_NMS_IOU, gt=0, le=1)  # a ProbIoU, which is higher than the boxes' IoU


PROFILE = replace(detect.PROFILE, settings_class=ObbSettings, presets={"small": detect.SMALL_PRESET})
