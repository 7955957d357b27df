"""Settings and presets of the general keypoint model."""

from dataclasses import replace
from typing import ClassVar

from synth.datasets.annotations import YoloTask
from trainers.adapters.profiles import detect


class PoseSettings(detect.DetectSettings):
    TASK: ClassVar[YoloTask] = "pose"
    MAX_UPSCALE = 1.5  # keypoints need more pixels than boxes


SMALL_PRESET = {**detect.SMALL_PRESET, "zoom": [0.6, 1.4], "copy_paste": 1}
PROFILE = replace(detect.PROFILE, settings_class=PoseSettings, presets={"small": SMALL_PRESET})
