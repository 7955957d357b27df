"""Settings and presets of RFR-YOLO, which detects cows and classifies their behaviour."""

from collections.abc import Iterator
from itertools import combinations
from typing import ClassVar

from pydantic import Field

from synth.recipes.field_types import ConfigSection
from trainers.adapters.profiles import ModelProfile
from trainers.adapters.profiles.goose import GooseSettings
from trainers.settings import MIN_SELECTION_IMAGES

BLOCK_NAMES = {"rsi_conv": "RsiConv", "fmsda": "FMSDA", "rep_grfpn": "RepGRFPN"}


class CowLayout(ConfigSection):
    rsi_conv: bool = True
    """Replace the bottlenecks of the backbone's C3K2 stages with RsiConv."""
    fmsda: bool = True
    """Apply dilated attention to each of the neck's three outputs."""
    rep_grfpn: bool = True
    """Replace YOLO11's neck with RepGRFPN."""
    frozen_levels: int = Field(0, ge=0, le=3)
    """With `--init imagenet`, freeze the layers up to stride 8, 16 or 32 (1, 2 or 3)."""
    aid: bool = False
    """With `--init imagenet`, add an auxiliary classification loss on the backbone. The paper has none."""


class CowSettings(CowLayout, GooseSettings):
    LAYOUT = tuple(BLOCK_NAMES)
    DEFAULT_ARCHITECTURE: ClassVar[str] = "yolo11n"
    DEFAULT_BACKBONE: ClassVar[str] = "mobilenetv3_large_100"


def _iter_ablation_rows() -> Iterator[tuple[str, dict[str, bool]]]:
    for block_count in range(len(BLOCK_NAMES) + 1):
        for enabled in combinations(BLOCK_NAMES, block_count):
            name = " ".join(f"+ {BLOCK_NAMES[block]}" for block in enabled) or "YOLO11n"
            block_flags = {block: block in enabled for block in BLOCK_NAMES}
            yield "RFR-YOLO" if all(block_flags.values()) else name, block_flags


PROFILE = ModelProfile(
    CowSettings,
    presets={
        "paper": {
            "input_px": 640,
            "epochs": 200,
            "batch": 24,
            "optimiser": "adam",
            "lr": 0.01,
            "finetune_lr": 0.01,
            "backbone_lr_share": 1,
            # The paper does not state these two, so they are Ultralytics' defaults.
            "schedule": "linear",
            "weight_decay": 0.0005,
        },
        "small": {
            "crop_px": 256,
            "frozen_levels": 1,
            "batch": 8,
            "sim_steps": 1600,
            "real_steps": 400,
            "optimiser": "muon",
            "lr": 0.003,
            "finetune_lr": 0.0015,
            "mix": 1,
            "min_val_images": MIN_SELECTION_IMAGES,
            "mosaic": 0,
            "class_weight": 4,
            "aid": True,
            "zoom": [0.8, 1.25],
            "colour": 0.5,
        },
    },
    cpu_preset="small",
    preset_inits={"small": "imagenet"},
    ablation=dict(_iter_ablation_rows()),
    has_behaviour_classes=True,
)
