"""Per-model configuration that needs no torch. The module named after a model defines its `PROFILE`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Literal

from synth.datasets.annotations import YoloTask
from trainers.settings import TrainSettings

type SettingValues = Mapping[str, Any]  # by setting name, as `--set` would give them
type Verdict = Literal["pass", "fail"]  # the inspection result of a carcass


@dataclass(frozen=True)
class ModelProfile:
    settings_class: type[TrainSettings]  # its defaults are the `default` preset
    presets: Mapping[str, SettingValues]
    cpu_preset: str | None = None  # replaces `default` when there is no CUDA device
    default_init: str = "coco"
    preset_inits: Mapping[str, str] = field(default_factory=dict)  # overrides `default_init`, by preset
    confidence: float | None = None  # the model's default threshold, for when validation cannot select one
    ablation: Mapping[str, SettingValues] = field(default_factory=dict)  # by row name, the baseline first
    density_bands: Mapping[str, int] = field(default_factory=dict)  # minimum animal counts, ascending
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # by class; also enables defect types
    has_behaviour_classes: bool = False

    @property
    def task_name(self) -> YoloTask:
        return self.settings_class.TASK


def get_profile(model: str) -> ModelProfile:
    """Return the profile of `model`, or that of `goose` if it has none."""
    has_profile = model in (module.name for module in iter_modules(__path__))
    return import_module(f"{__name__}.{model if has_profile else 'goose'}").PROFILE
