"""Removes the inherited settings and rules that name what a replacement species lacks, such as a posture.

`animals.coats` excludes names too. Names in the same layer as the cause, or a later one, are kept, so that
validation reports them.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from synth.recipes.implied_settings import get_layer
from synth.recipes.loader import LoadedRecipe
from synth.recipes.overrides import RulePruner, get_parent_setting
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import validate_document
from synth.recipes.yaml_parser import YamlEntry

type NamesByMetric = Mapping[str, Collection[str]]  # such as {"posture": ["lying"], "coat": ["grey"]}

METRIC_BY_WEIGHT_MAP = {"animals.postures": "posture", "animals.defects": "defect", "animals.coats": "coat"}
SPECIES_KEY, COATS_KEY = "animals.species", "animals.coats"  # the settings that determine which names exist


def adapt_settings_to_species(loaded: LoadedRecipe, names: NamesByMetric) -> LoadedRecipe:
    """Adapt the inherited weights and `behaviours`. They are dropped if they omit too many of `names`."""
    for key, metric in METRIC_BY_WEIGHT_MAP.items():
        min_kept_count, reason = len(set(names[metric])) // 2 + 1, f"has no {metric}"
        loaded = _adapt_weights(loaded, key, names[metric], SPECIES_KEY, reason, min_kept_count)
    return _adapt_behaviours(loaded, names)


def adapt_recipe_to_coats(loaded: LoadedRecipe, names: NamesByMetric) -> LoadedRecipe:
    """Remove the inherited postures and rules that need a coat which `animals.coats` excludes."""
    loaded = _adapt_weights(loaded, "animals.postures", names["posture"], COATS_KEY, "excludes the posture")
    return adapt_rules_to_species(loaded, names, COATS_KEY)


def adapt_distractors_to_species(loaded: LoadedRecipe, unlabelled_names: Collection[str]) -> LoadedRecipe:
    """Remove the inherited distractors that are labelled animals of a replacement species."""
    return _adapt_weights(loaded, "animals.distractors", unlabelled_names, SPECIES_KEY, "labels")


def _adapt_weights(
    loaded: LoadedRecipe,
    key: str,
    names: Collection[str],
    cause_key: str,
    reason: str,
    min_kept_count: int = 1,
) -> LoadedRecipe:
    """Remove the weights of `key` that precede `cause_key` and are not in `names`."""
    document, layer = loaded.document, get_layer(loaded.document, cause_key)
    if not ((entry := document.get_dotted_entry(key)) and entry.value):
        return loaded
    weights = {entry.value: YamlEntry(1, entry.location)} if isinstance(entry.value, str) else entry.value
    kept = {name: item for name, item in weights.items() if name in names or item.location.layer >= layer}
    if not (missing := [name for name in weights if name not in kept]):
        return loaded
    is_kept = entry.location.layer >= layer or len(kept) >= min_kept_count
    is_kept &= any(weight.value for weight in kept.values())
    animals = document.value["animals"]
    section = animals.value | {key.partition(".")[2]: YamlEntry(kept if is_kept else None, entry.location)}
    root = document.value | {"animals": YamlEntry(section, animals.location)}
    result = "is reduced" if is_kept else "is not inherited"
    message = f"{key} {result}: {cause_key} {reason} {', '.join(missing)}."
    return _replace_document(loaded, YamlEntry(root, document.location), [message])


def _adapt_behaviours(loaded: LoadedRecipe, names: NamesByMetric) -> LoadedRecipe:
    document, messages = loaded.document, []
    layer, root = get_layer(document, SPECIES_KEY), dict(document.value)
    if entry := document.get_entry("behaviours"):
        classes, missing = {}, []
        for name, postures in loaded.recipe.behaviours.items():
            location = entry.value[name].location
            unknown = [item for item in postures if item not in names["posture"] and location.layer < layer]
            missing += unknown
            if (known := [item for item in postures if item not in unknown]) or not unknown:
                classes[name] = YamlEntry.from_value(known, location)
        if missing:
            classified = {posture.value for postures in classes.values() for posture in postures.value}
            is_kept = entry.location.layer >= layer or classified >= set(names["posture"])
            root["behaviours"] = YamlEntry(classes if is_kept else {}, entry.location)
            result = "is reduced" if is_kept else "is not inherited"
            messages.append(f"behaviours {result}: {_describe_missing(SPECIES_KEY, 'posture', missing)}.")
    return _replace_document(loaded, YamlEntry(root, document.location), messages)


def adapt_rules_to_species(
    loaded: LoadedRecipe, names: NamesByMetric, cause_key: str = SPECIES_KEY
) -> LoadedRecipe:
    """Disable the inherited targets and corrections that count or set a name that is not in `names`."""
    pruner = _SpeciesRulePruner(loaded, names, cause_key)
    return _replace_document(loaded, pruner.prune_rules(), pruner.messages)


class _SpeciesRulePruner(RulePruner):
    def __init__(self, loaded: LoadedRecipe, names: NamesByMetric, cause_key: str) -> None:
        super().__init__(loaded.document)
        self._names, self._cause_key = names, cause_key
        self._cause_layer = get_layer(loaded.document, cause_key)

    def prune_target(self, target: YamlEntry) -> YamlEntry | None:
        for metric, expected in target.value["when"].to_python().items():
            if metric in self._names and (reason := self._find_missing(metric, [expected], target)):
                self.messages.append(f"Target {target.value['name'].value} is disabled: {reason}.")
                return None
        return super().prune_target(target)

    def find_conflict(self, key: str, value: Any, rule: YamlEntry) -> str | None:
        if not (metric := METRIC_BY_WEIGHT_MAP.get(setting := get_parent_setting(key))):
            return None
        if setting != key:
            return self._find_missing(metric, [key.removeprefix(f"{setting}.")], rule)
        return self._find_missing(metric, [value] if isinstance(value, str) else value or (), rule)

    def find_optional_reason(self, target: YamlEntry) -> str | None:
        """A target without a fill relies on the weights of its own recipe, which may have been dropped."""
        weights = self.document.get_dotted_entry("animals.postures")
        is_inherited = target.location.layer < self._cause_layer
        if is_inherited and weights and weights.value is None and target.get_entry("when", "posture"):
            return None if target.get_entry("fill") else "animals.postures is not inherited"
        return None

    def _find_missing(self, metric: str, names: Collection[str], rule: YamlEntry) -> str | None:
        missing = [name for name in names if name not in self._names[metric]]
        is_inherited = rule.location.layer < self._cause_layer
        return _describe_missing(self._cause_key, metric, missing) if missing and is_inherited else None


def _describe_missing(cause_key: str, metric: str, names: list[str]) -> str:
    verb = "excludes the" if cause_key == COATS_KEY else "has no"
    return f"{cause_key} {verb} {metric} {', '.join(names)}"


def _replace_document(loaded: LoadedRecipe, document: YamlEntry, messages: list[str]) -> LoadedRecipe:
    if not messages:
        return loaded
    recipe, switched_off = validate_document(document, Recipe), (*loaded.switched_off, *messages)
    return replace(loaded, recipe=recipe, document=document, switched_off=tuple(dict.fromkeys(switched_off)))
