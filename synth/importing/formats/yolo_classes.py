"""Resolving YOLO class IDs to names. Files that disagree about an ID in use stop the import."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from synth.datasets.class_mapping import fold_class_name
from synth.errors import InputError
from synth.importing.formats.yolo_config import YoloConfig
from synth.importing.raw_annotations import ImportDiagnostics

MAX_UNKNOWN_ID_FRACTION = 0.1  # of the label files; more than this means that the class list is wrong
_TITLE_WORD = re.compile(
    r"\b(labels?|names?|category|classes|list|export(ed)?|dataset|annotations?|objects|project|title"
    r"|my|our|farm|species|animals|birds|poultry|livestock|waterfowl)\b",
    re.IGNORECASE,
)
_ANIMAL_NAME = re.compile(  # such as "Canada goose" or "Cow lying"
    r"(.*[ _-])?(goose|gander|gosling|duck(ling)?|hen|rooster|chick(en)?|broiler|turkey|bird"
    r"|cow|cattle|calf|bull|heifer|goat|kid|sheep|ewe|ram|lamb|pig(let)?|sow|boar|horse|pony|foal"
    r"|dog|cat|person|carcass)([ _-]\w+ing)?",
    re.IGNORECASE,
)
_STATE_NAME = re.compile(  # a behaviour or a condition
    r"(stand|walk|eat|feed|drink|rest|sleep|lick|search|fight|mount|peck)(ing)?|lie|lying|sit(ting)?"
    r"|graz(e|ing)|ruminat(e|ing)|run(ning)?|healthy|sick|dead|alive|normal|defect",
    re.IGNORECASE,
)
_GROUP_HEADING = re.compile(  # the first two names, if the first is a hypernym of the second
    r"cattle\n(cow|calf|bull|heifer)|bird\n(goose|duck|hen|chicken|turkey)", re.IGNORECASE
)


def select_configs(
    directories: Mapping[Path, Collection[Path]], configs: list[YoloConfig], diagnostics: ImportDiagnostics
) -> dict[Path, list[YoloConfig]]:
    """Return the files that describe each label directory. `directories` maps it to its image directories.

    A file applies to the labels and images below it, and to the subsets that it lists. A subdirectory with
    its own names is exempt from an outer file that has other labels, but a class list never overrides YAML.
    """
    configs_by_scope: dict[Path, list[YoloConfig]] = defaultdict(list)
    for config in configs:
        for scope in (config.path.parent, *(path for _, path in config.subsets)):
            configs_by_scope[scope].append(config)
    inner: dict[Path, list[YoloConfig]] = {}
    outer: dict[Path, list[YoloConfig]] = {}
    for directory, image_directories in directories.items():
        ancestors = [directory, *directory.parents]
        depth = next(
            (i for i, path in enumerate(ancestors) if _has_names(configs_by_scope[path])), len(ancestors)
        )
        image_scopes = {scope for path in image_directories for scope in (path, *path.parents)}
        scopes = [*ancestors[: depth + 1], *image_scopes.difference(ancestors)]
        inner[directory] = [config for scope in scopes for config in configs_by_scope[scope]]
        outer[directory] = [config for scope in ancestors[depth + 1 :] for config in configs_by_scope[scope]]

    used_paths = {config.path for selected in inner.values() for config in selected}
    order = {config.path: index for index, config in enumerate(configs)}
    result = {}
    for directory, selected in inner.items():
        has_yaml = any(config.is_yaml for config in selected)
        selected += [c for c in outer[directory] if c.path not in used_paths or (c.is_yaml and not has_yaml)]
        if not _has_names(selected):
            named = [config for config in configs if config.names]
            unused = [config for config in named if config.path not in used_paths and not config.is_foreign]
            if _has_names(named) and not unused:
                reason = "label directories without a class list use that of the others"
                diagnostics.add_entry("assumed", directory, reason, str(named[0].path))
            selected += unused or named
        result[directory] = [configs[index] for index in sorted({order[config.path] for config in selected})]
    return result


def _has_names(configs: list[YoloConfig]) -> bool:
    return any(config.names and not config.is_foreign for config in configs)


def resolve_class_names(
    configs: list[YoloConfig], class_ids: Mapping[Path, set[int]], diagnostics: ImportDiagnostics
) -> YoloConfig | None:
    """Return the names for the label files in `class_ids`, or None if no file of `configs` has any."""
    if not (sources := _drop_unrelated_sources([config for config in configs if config.names], diagnostics)):
        return None
    used_ids = set().union(*class_ids.values())
    declared_by: dict[int, YoloConfig] = {}
    for source in sources:
        for class_id, name in source.names.items():
            first = declared_by.setdefault(class_id, source)
            if class_id in used_ids and fold_class_name(first.names[class_id]) != fold_class_name(name):
                raise InputError(
                    f"Class {class_id} is {first.names[class_id]!r} in {first.path}, but {name!r} in "
                    f"{source.path}. Correct or remove the file that does not describe these labels."
                )
    merged = YoloConfig(sources[0].path, {key: declared_by[key].names[key] for key in sorted(declared_by)})

    counts = [
        c for c in configs if c.class_count is not None and (c in sources or not (c.names or c.is_foreign))
    ]
    for config in counts:
        source = config if config.names else sources[0]
        if config.class_count != len(source.names):
            key = "classes" if config.path.suffix == ".data" else "nc"
            names_file = "the file" if source is config else source.path
            raise InputError(
                f"{config.path}: {key} is {config.class_count}, but {names_file} has {len(source.names)} "
                f"names, starting with {next(iter(source.names.values()))!r}. Correct {key} or the names."
            )
    _validate_id_range(merged, class_ids)
    if used_ids and not counts and all(source.line_numbers for source in sources):
        _validate_line_order(sources[0], used_ids, diagnostics)
    return merged


def _drop_unrelated_sources(sources: list[YoloConfig], diagnostics: ImportDiagnostics) -> list[YoloConfig]:
    """Drop labelImg's default list, and YAML files of other datasets, such as a copy of `coco8.yaml`."""
    sources = [source for source in sources if source.path.stem != "predefined_classes"] or sources
    local_sources = [source for source in sources if not source.is_foreign]
    if sources and not local_sources:
        raise InputError(
            f"{sources[0].path} has the only class names, but its paths do not exist, so it may describe "
            "another dataset. If its names are correct, rename it to data.yaml. Otherwise add a classes.txt."
        )
    name_sets = [set(map(fold_class_name, source.names.values())) for source in local_sources]
    related = []
    for source in sources:
        if set(map(fold_class_name, source.names.values())) in name_sets:
            related.append(source)
        else:
            reason = "YAML files whose paths do not exist describe another dataset"
            diagnostics.add_entry("assumed", source.path, reason, f"using {local_sources[0].path.name}")
    return related


def _validate_id_range(config: YoloConfig, class_ids: Mapping[Path, set[int]]) -> None:
    """Reject IDs without a name if they suggest that the other IDs are misnamed too, unlike a rare typo."""
    unknown = {
        path: min(ids - config.names.keys()) for path, ids in class_ids.items() if ids - config.names.keys()
    }
    if not unknown:
        return
    used_ids = set().union(*class_ids.values())
    is_off_by_one = any(
        {class_id + offset for class_id in used_ids} <= config.names.keys() for offset in (-1, 1)
    )
    if is_off_by_one or len(unknown) > max(1, MAX_UNKNOWN_ID_FRACTION * sum(map(bool, class_ids.values()))):
        path, class_id = next(iter(unknown.items()))
        raise InputError(
            f"{path} uses class {class_id}, but {config.path} names {len(config.names)} classes, with IDs "
            f"from {min(config.names)} to {max(config.names)}. The labels use IDs from {min(used_ids)} to "
            f"{max(used_ids)}, so the other names may be shifted too. Name each ID in {config.path.name}."
        )


def _validate_line_order(class_list: YoloConfig, used_ids: set[int], diagnostics: ImportDiagnostics) -> None:
    """Reject a class list in which an undetected title or a blank line may have shifted the IDs."""
    names, line_numbers = list(class_list.names.values()), class_list.line_numbers
    location = f"{class_list.path}:{line_numbers[0]}"
    numbering_remedy = "put each ID before its name, as in '0 goose'"
    is_generated = class_list.path.name == "_darknet.labels"  # Roboflow writes no title
    if max(used_ids) < len(names) - 1 and not is_generated:  # a title leaves the last name unused
        if _may_have_title(names, line_numbers):
            raise InputError(
                f"{location}: {names[0]!r} may be a title, which would shift every class, and no label "
                f"uses the last class, {names[-1]!r}. Start a title with #, or {numbering_remedy}."
            )
        reason = "class lists whose last class is unused have no title (start a title with #)"
        diagnostics.add_entry("assumed", location, reason, f"class 0 is {names[0]}")
    names_by_line = {number - line_numbers[0]: name for number, name in zip(line_numbers, names, strict=True)}
    if used_ids <= names_by_line.keys():
        for class_id in sorted(used_ids):
            if names_by_line[class_id] != class_list.names.get(class_id):
                raise InputError(
                    f"{class_list.path}: class {class_id} is {names_by_line[class_id]!r} only if the blank "
                    f"lines count as classes. Delete them, or {numbering_remedy}."
                )


def _may_have_title(names: list[str], line_numbers: tuple[int, ...]) -> bool:
    """Return False only on evidence that the first line names a class of the same kind as the others."""
    first, *others = names
    is_double_spaced = len(names) > 2 and line_numbers[-1] - line_numbers[0] >= 2 * (len(names) - 1)
    has_blank_line = any(number != line_numbers[0] + index for index, number in enumerate(line_numbers[:3]))
    if has_blank_line and not is_double_spaced:
        return True
    if _ANIMAL_NAME.fullmatch(first):
        has_only_states = all(map(_STATE_NAME.fullmatch, others))  # as under the title "cow"
        return has_only_states or bool(_GROUP_HEADING.fullmatch("\n".join(names[:2])))
    if _STATE_NAME.fullmatch(first) or all(map(str.isdecimal, names)):
        return False
    # Names from one template, such as "pen 1" and "pen 2", differ in a single word.
    first_words, second_words = (re.findall(r"[^\W\d_]+|\d+", name) for name in names[:2])
    is_same_template = len(first_words) == len(second_words) > 1 and (
        sum(map(str.__ne__, first_words, second_words)) == 1
    )
    return not is_same_template or bool(_TITLE_WORD.search(first))
