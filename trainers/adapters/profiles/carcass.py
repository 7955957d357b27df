"""Settings and presets of CarcassFormer, which segments carcasses and classifies each as pass or fail."""

from typing import Annotated, Literal

from pydantic import Field

from synth.recipes.field_types import Range, bounded_range
from trainers.adapters.profiles import ModelProfile
from trainers.adapters.profiles.detr import SMALL_PRESET, DetrLayout, DetrSettings


class CarcassLayout(DetrLayout):
    backbone: Literal["resnet18", "resnet34", "resnet50", "swin_t", "mobilenetv3_large_100"] = "resnet34"
    encoder_layers: int = Field(6, ge=1, le=12)
    decoder_layers: int = Field(9, ge=1, le=12)
    class_mlp: bool = True
    """Classify with two hidden layers instead of a single linear layer."""
    fine_masks: bool = True
    """Upsample the pixel embeddings to the input size with two transposed convolutions."""


class CarcassSettings(CarcassLayout, DetrSettings):
    LAYOUT = tuple(CarcassLayout.model_fields)

    mask_stride: Literal[1, 2, 4, 8] = 1
    mask_points: int = Field(12544, ge=16, le=2**20)
    """The number of points at which the loss samples each mask."""
    miss_rate: float = Field(0.02, gt=0, lt=1)
    """The fraction of defective carcasses that may pass. The pass threshold is calibrated for it on val."""
    batch: int | None = Field(4, ge=2, le=1024)
    # A crop could remove the only defect of a carcass that is still labelled `defect`.
    mosaic: float = Field(0, ge=0, le=1)
    zoom: Annotated[Range, bounded_range(0.1, 4)] = (0.7, 1)


PROFILE = ModelProfile(
    CarcassSettings,
    presets={
        "paper": {
            "input_px": 1024,
            "epochs": 100,
            "optimiser": "sgd",
            "schedule": "steps",
            "backbone_lr_share": 1,
            "weight_decay": 1e-4,  # not stated in the paper; a common value for SGD
            "max_gradient_norm": 10,  # not stated either; unlike AdamW, SGD makes no progress at 0.1
            "colour": 0,
        },
        "small": {
            **SMALL_PRESET,
            "queries": 12,
            "input_px": 320,
            "sim_steps": 2500,
            "real_steps": 400,
            "mask_stride": 2,
            "mask_points": 1024,
            "object_sampling": 0.75,
            "zoom": [0.85, 1],
            "colour": 0.5,
        },
    },
    cpu_preset="small",
    default_init="imagenet",
    confidence=0.5,
    ablation={
        "Mask2Former": {"class_mlp": False, "fine_masks": False},
        "+ class MLP": {"class_mlp": True, "fine_masks": False},
        "CarcassFormer": {"class_mlp": True, "fine_masks": True},
    },
    density_bands={"single carcass": 1, "multiple carcasses": 2},
    verdicts={"normal": "pass", "defect": "fail"},  # the inspection result of each class
)
