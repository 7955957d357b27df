"""The settings shared by the DETR-style models, RF-GoatDet and CarcassFormer."""

from typing import override

from pydantic import Field

from synth.recipes.field_types import ConfigSection
from trainers.runs import RunMetadata
from trainers.settings import MaskSettings

MAX_QUERIES = 1000


class DetrLayout(ConfigSection):
    """The settings that determine the architecture."""

    backbone: str
    frozen_stages: int = Field(0, ge=0, le=3)
    """How many of a pre-trained backbone's four stages are frozen."""
    width: int = Field(256, ge=32, le=512, multiple_of=32)
    """The number of channels in the encoder and the decoder."""
    encoder_layers: int = Field(1, ge=1, le=12)
    decoder_layers: int = Field(3, ge=1, le=12)
    queries: int = Field(100, ge=1, le=MAX_QUERIES)
    """The number of object queries, one for each object in an input. Unless set, it grows to fit the data."""
    aids: bool = False
    """Add auxiliary losses and layers, not in the paper, that make training converge in far fewer steps."""


class DetrSettings(MaskSettings):
    lr: float = Field(1e-4, gt=0, le=1)
    finetune_lr: float = Field(1e-4, gt=0, le=1)
    backbone_lr_share: float = Field(0.1, ge=0, le=1)
    max_gradient_norm: float = Field(0.1, gt=0)

    @override
    def find_layout_conflicts(self, init_metadata: RunMetadata) -> list[str]:
        return [name for name in super().find_layout_conflicts(init_metadata) if name != "queries"]


SMALL_PRESET = {
    "backbone": "mobilenetv3_large_100",
    "width": 64,
    "decoder_layers": 2,
    "frozen_stages": 1,
    "encoder_layers": 1,
    "aids": True,
    "optimiser": "muon",
    "lr": 0.003,
    "finetune_lr": 0.0015,
}
