"""Settings and presets of the general detector. docs/results.md has the measurements behind its defaults."""

from typing import ClassVar, Literal

from pydantic import Field

from trainers.adapters.profiles import ModelProfile
from trainers.adapters.profiles.goose import PRESERVE_COCO, GooseSettings
from trainers.settings import MIN_SELECTION_IMAGES


class DetectSettings(GooseSettings):
    DEFAULT_BACKBONE: ClassVar[str] = "mobilenetv3_large_100"

    pretrain: bool = False
    min_val_images: int = Field(MIN_SELECTION_IMAGES, ge=0)
    nms_iou: float = Field(0.6, gt=0, le=1)
    frozen_stride: Literal[0, 2, 4, 8, 16, 32] = 0
    """Freeze a pre-trained timm backbone up to its feature map of this stride, which shortens each step."""


SMALL_PRESET = {
    "crop_px": 256,
    "batch": 8,
    "step_range": [1000, 2000],
    "optimiser": "muon",
    "lr": 0.004,
    "backbone_lr_share": 0.1,
    "frozen_stride": 8,
    "mosaic": 0.25,
    "copy_paste": 0.5,
}
PROFILE = ModelProfile(
    DetectSettings,
    presets={"default": PRESERVE_COCO, "small": SMALL_PRESET | PRESERVE_COCO},
    cpu_preset="small",
    preset_inits={"small": "imagenet"},
)
