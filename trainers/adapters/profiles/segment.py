"""Settings and presets of the general instance segmentation model."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from trainers.adapters.profiles import detect
from trainers.settings import MaskSettings


class SegmentSettings(detect.DetectSettings, MaskSettings):
    FITS_BOXES_TO_MASKS: ClassVar[bool] = True

    copy_paste: float = Field(0, ge=0, le=0)  # as in MaskSettings: pydantic prefers the first base's field


PROFILE = replace(
    detect.PROFILE,
    settings_class=SegmentSettings,
    presets={"small": {**detect.SMALL_PRESET, "copy_paste": 0}},
)
