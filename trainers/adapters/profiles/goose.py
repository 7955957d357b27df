"""Settings and presets of the general YOLO detector, for any species."""

from typing import ClassVar, Literal, override

from pydantic import Field

from trainers.adapters.profiles import ModelProfile
from trainers.runs import RunMetadata
from trainers.settings import TrainSettings

PRESERVE_COCO = {"coco_sim_lr": 0.0002}  # for networks without new layers, which would need the full rate


class GooseSettings(TrainSettings):
    DEFAULT_ARCHITECTURE: ClassVar[str] = "yolo26n"
    DEFAULT_BACKBONE: ClassVar[str] = "resnet18"

    architecture: str | None = None
    """The network, such as `yolo26n`, `yolo11s` or `yolov8m`."""
    backbone: str | None = None
    """A convolutional timm model to use as the backbone. `--init imagenet` has a default."""
    nms_free: bool = False
    """Train and predict with YOLO26's one-to-one head, which needs no NMS."""
    loss: Literal["ultralytics", "paper"] = "ultralytics"
    """Ultralytics' loss, or the paper's CIoU, BCE and focal loss."""
    class_weight: float = Field(1, gt=0, le=100)
    """The weight of the classification loss. Raise it for classes that look alike."""

    @override
    def find_layout_conflicts(self, init_metadata: RunMetadata) -> list[str]:
        conflicts = [name for name in ("architecture", "backbone") if getattr(self, name)]
        if self.nms_free and init_metadata.needs_nms:
            conflicts.append("nms_free")
        return conflicts + super().find_layout_conflicts(init_metadata)


PROFILE = ModelProfile(
    GooseSettings,
    presets={
        "default": PRESERVE_COCO,
        "paper": {
            "loss": "paper",
            "input_px": 640,
            "confidence": 0.25,
            "epochs": 300,
            "batch": 32,
            "lr": 0.01,
            "finetune_lr": 0.01,
            "backbone_lr_share": 1,
            "weight_decay": 0.0005,  # not stated in the paper; Ultralytics' default
        },
        "small": {**PRESERVE_COCO, "input_px": 320, "batch": 8, "sim_steps": 1000, "real_steps": 300},
    },
    ablation={"YOLO (stock)": {"loss": "ultralytics"}, "With the paper's loss": {"loss": "paper"}},
)
