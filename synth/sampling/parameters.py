"""Samples one value for each of a recipe's settings."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from synth.randomness import RandomStreams
from synth.recipes.overrides import POSITION_KEY, get_setting, replace_settings
from synth.recipes.schema import Recipe

SAMPLED_SECTIONS = ("animals", "camera", "light", "video")
INTEGER_SETTINGS = ("animals.count", "animals.distractor_count", "camera.jpeg_quality")


@dataclass(frozen=True)
class SceneParameters:
    """Sampled values by dotted name, and their recipe with coverage targets and corrections applied."""

    recipe: Recipe
    values: Mapping[str, Any]

    def __getitem__(self, setting: str) -> Any:
        return self.values[setting]

    @property
    def mean_scale(self) -> float:
        """The midpoint of the `animals.scale` range."""
        return sum(self.recipe.animals.scale) / 2

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return replace(self, values={**self.values, **values})

    def resample_settings(self, settings: Iterable[str], streams: RandomStreams, prefix: str = "") -> Self:
        """Sample each of `settings` again, from the stream named `prefix` + setting."""
        fractions = {name: streams.sample_fraction(prefix + name) for name in settings}
        values = {name: _compute_quantile(self.recipe, name, fractions[name]) for name in fractions}
        return self.with_values(values)

    def with_ranges(self, ranges: Mapping[str, Any], streams: RandomStreams) -> Self:
        """Override settings of the recipe with `ranges`, and resample every setting that this affects."""
        recipe = replace_settings(self.recipe, ranges)
        changed = [
            setting
            for setting in self.values
            if setting in ranges or get_setting(recipe, setting) != get_setting(self.recipe, setting)
        ]
        return replace(self, recipe=recipe).resample_settings(changed, streams)


def sample_parameters(recipe: Recipe, streams: RandomStreams) -> SceneParameters:
    sections = [(name, getattr(recipe, name)) for name in SAMPLED_SECTIONS if getattr(recipe, name)]
    parameters = SceneParameters(recipe, {}).resample_settings(_iter_setting_names(sections), streams)
    period_settings = recipe.periods.get(parameters["light.period"])
    return parameters.with_ranges(period_settings, streams) if period_settings else parameters


def _iter_setting_names(fields: Iterable[tuple[str, Any]], prefix: str = "") -> Iterator[str]:
    for name, value in fields:
        if isinstance(value, BaseModel):
            yield from _iter_setting_names(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def _compute_quantile(recipe: Recipe, setting: str, fraction: float) -> Any:
    """Map `fraction`, in [0, 1), through the inverse CDF of the setting's distribution."""
    value = get_setting(recipe, setting)
    if setting == "light.period":  # categorical: weights by lighting mode
        cumulative = np.cumsum(list(value.values()))
        return list(value)[np.searchsorted(cumulative, fraction * cumulative[-1], side="right")]
    if not isinstance(value, tuple) or setting == POSITION_KEY:  # any other tuple is a range
        return value
    low, high = value
    if setting == "animals.count":
        fraction **= recipe.animals.count_skew  # an exponent above 1 favours small counts
    if setting in INTEGER_SETTINGS:
        return int(low + fraction * (high + 1 - low))
    return low if low == high else min(max(round(low + fraction * (high - low), 4), low), high)
