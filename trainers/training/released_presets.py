"""The presets with which runs of planning version 1 started, and with which they must resume."""

from trainers.adapters.profiles import SettingValues

_DETR = {
    "backbone": "resnet18",
    "frozen_stages": 1,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "aids": True,
    "batch": 4,
    "lr": 0.0015,
    "finetune_lr": 0.0005,
    "real_steps": 200,
}
VERSION_1_PRESETS: dict[str, dict[str, SettingValues]] = {
    "goose": {"default": {}, "small": {"input_px": 320, "batch": 8, "sim_steps": 1000, "real_steps": 300}},
    "goat": {
        "small": _DETR | {"width": 96, "queries": 100, "input_px": 256, "sim_steps": 700, "zoom": [0.8, 1.5]}
    },
    "carcass": {
        "small": _DETR
        | {"width": 64, "queries": 12, "input_px": 320, "sim_steps": 600, "zoom": [0.85, 1], "colour": 0.5}
        | {"mask_stride": 2, "mask_points": 1024}
    },
    "cow": {
        "small": {"input_px": 320, "frozen_levels": 1, "batch": 4, "sim_steps": 3000, "real_steps": 600}
        | {"mosaic": 0, "class_weight": 4, "aid": True, "multiscale": 0.7, "zoom": [1.3, 1.65], "colour": 0.5}
    },
}
