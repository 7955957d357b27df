"""Settings and presets of RF-GoatDet, which segments crowded animals."""

from typing import Literal, Self, override

from pydantic import Field

from synth.errors import InputError
from trainers.adapters.profiles import ModelProfile
from trainers.adapters.profiles.detr import MAX_QUERIES, SMALL_PRESET, DetrLayout, DetrSettings
from trainers.runs import RunMetadata
from trainers.settings import MIN_SELECTION_IMAGES

UNCROPPED_INPUT_PX = 256


class GoatLayout(DetrLayout):
    backbone: Literal["resnet18", "resnet34", "resnet50", "mobilenetv3_large_100"] = "resnet50"
    queries: int = Field(300, ge=1, le=MAX_QUERIES)
    coordinate_attention: bool = True
    """Add coordinate attention to the backbone's residual blocks."""
    adaptive_field: bool = True
    """Pass each feature level through deformable and dilated convolutions before the encoder."""
    dynamic_masks: bool = True
    """Predict a mask kernel for each query. If false, all share one, and masks are cropped to boxes."""


class GoatSettings(GoatLayout, DetrSettings):
    LAYOUT = tuple(GoatLayout.model_fields)
    MAX_CROP_FRACTION = 0.6  # on crops that truncate most animals, the model learns to predict fragments

    mask_stride: Literal[1, 2, 4, 8] = 4
    batch: int | None = Field(8, ge=2, le=1024)
    weight_decay: float = Field(1e-4, ge=0, le=1)

    @override
    def adapt_to_init(self, init_metadata: RunMetadata | None) -> Self:
        """A decoder that refines boxes in units of the input size must train at the size of inference."""
        if not self.crop_px or (init_metadata.design.get("relative_boxes") if init_metadata else self.aids):
            return self
        if self.is_set_by_user("crop_px"):
            raise InputError("crop_px needs a new goat network with aids=true. Set input_px instead.")
        return self.model_copy(update={"crop_px": None, "input_px": self.input_px or UNCROPPED_INPUT_PX})


PROFILE = ModelProfile(
    GoatSettings,
    presets={
        "paper": {"input_px": 640, "epochs": 100, "multiscale": [0.75, 1.25], "zoom": [1, 1], "colour": 0},
        "small": {
            **SMALL_PRESET,
            "frozen_stages": 2,
            "queries": 60,
            "crop_px": 288,
            "batch": 6,
            "sim_steps": 2400,
            "real_steps": 150,
            "min_val_images": MIN_SELECTION_IMAGES,
            "mosaic": 0.25,
            "object_sampling": 0.75,
            "zoom": [0.6, 1.4],
        },
    },
    cpu_preset="small",
    default_init="imagenet",
    confidence=0.5,
    ablation={
        "RT-DETR": {"coordinate_attention": False, "adaptive_field": False, "dynamic_masks": False},
        "+ CA": {"coordinate_attention": True, "adaptive_field": False, "dynamic_masks": False},
        "+ CA + ARFE": {"coordinate_attention": True, "adaptive_field": True, "dynamic_masks": False},
        "RF-GoatDet": {"coordinate_attention": True, "adaptive_field": True, "dynamic_masks": True},
    },
    density_bands={"low density": 1, "medium density": 3, "high density": 6},
)
