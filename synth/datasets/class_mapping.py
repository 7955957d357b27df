"""Class names: matching two sets of classes, and applying the user's `--classes OLD=NEW` mapping."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace

from synth.datasets.annotations import Annotation, Category, Dataset, LabelledImage
from synth.errors import InputError

log = logging.getLogger(__name__)

type ClassMappingOption = Mapping[str, str | None] | Iterable[str] | None
IGNORE_CLASS_NAMES = frozenset({"__ignore__", "ignore", "ignored", "ignore_region", "dontcare", "crowd"})


class ClassMismatchError(InputError):
    """A class has no match. `classes_by_source` lists the classes of each side for the message."""

    def __init__(
        self, unmatched_name: str, suggested_name: str, classes_by_source: Mapping[str, Iterable[str]]
    ) -> None:
        listing = " ".join(
            f"{source} has: {', '.join(dict.fromkeys(names))}." for source, names in classes_by_source.items()
        )
        super().__init__(
            f"The classes differ. {listing} Rename a class with --classes "
            f"'{unmatched_name}={suggested_name}', or drop it with --classes '{unmatched_name}='."
        )


def normalise_class_name(name: str) -> str:
    """Return `name` in Unicode NFC form, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold_class_name(name: str) -> str:
    """Return the key that all spellings of one class share. It ignores letter case and extra whitespace."""
    return normalise_class_name(name).casefold()


def match_class_names(
    names: Iterable[str], target_names: Iterable[str], *, pair_single_classes: bool = False
) -> dict[str, str]:
    """Map each of `names` to the target name of the same class. A name without a match is omitted.

    The first rule that applies decides:

    1. The names are equal, or differ only in letter case or whitespace.
    2. They differ only by a plural "s" or by word separators, and rule 1 did not match the target.
    3. `pair_single_classes` is set, and each side has exactly one class.
    """
    names, targets = list(names), dict.fromkeys(target_names)
    targets_by_key = {fold_class_name(target): target for target in targets}
    if pair_single_classes and len(targets_by_key) == len(set(map(fold_class_name, names))) == 1:
        return {name: name if name in targets else [*targets][-1] for name in names}
    name_keys = set(map(fold_class_name, names))
    unmatched_by_stem: dict[str, list[str]] = {}
    for key, target in targets_by_key.items():
        if key not in name_keys:
            unmatched_by_stem.setdefault(_stem_name(target), []).append(target)
    matches = {}
    for name in names:
        similar = unmatched_by_stem.get(_stem_name(name), [])
        if (key := fold_class_name(name)) in targets_by_key:
            matches[name] = name if name in targets else targets_by_key[key]
        elif len(similar) == 1:
            matches[name] = similar[0]
    return matches


def _stem_name(name: str) -> str:
    return re.sub(r"(?<=\w)[ _-]+(?=\w)|(?<=\w)s$", "", fold_class_name(name))


def warn_about_inexact_matches(matches: Mapping[str, str], source: str, target: str) -> None:
    """Log each match between different names. `source` and `target` describe the two sides."""
    for name, target_name in matches.items():
        if fold_class_name(name) != fold_class_name(target_name):
            log.warning(
                f"Class {name!r} of {source} is treated as class {target_name!r} of {target}. "
                "Use --classes OLD=NEW to set the mapping explicitly."
            )


def list_annotated_classes(images: Iterable[LabelledImage]) -> tuple[str, ...]:
    """Return the sorted names of the classes that have at least one non-crowd annotation."""
    annotations = (annotation for image in images for annotation in image.annotations)
    return tuple(sorted({annotation.category for annotation in annotations if not annotation.iscrowd}))


def rename_annotations(image: LabelledImage, matches: Mapping[str, str]) -> LabelledImage:
    """Rename each annotation's class by `matches`, and drop the annotations of unmatched classes."""
    annotations = tuple(
        replace(annotation, category=matches[annotation.category])
        for annotation in image.annotations
        if annotation.category in matches
    )
    return replace(image, annotations=annotations)


def parse_class_mapping(option: ClassMappingOption) -> dict[str, str | None]:
    """Parse separate or comma-joined `OLD=NEW` pairs. `OLD=` maps to `None`. A mapping is copied as is."""
    if isinstance(option, Mapping):
        return dict(option)
    mapping: dict[str, str | None] = {}
    for text in [option] if isinstance(option, str) else option or ():
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            old_name, separator, new_name = (part.strip() for part in pair.partition("="))
            if not (old_name and separator) or "=" in new_name:
                raise InputError(f"--classes {text}: write OLD=NEW to rename a class, or OLD= to drop it.")
            target = None if new_name in ("", "null") else new_name
            if mapping.setdefault(old_name, target) != target:
                raise InputError(f"--classes maps {old_name} to two different names. Remove one of them.")
    return mapping


def apply_class_mapping(dataset: Dataset, classes: ClassMappingOption, *, strict: bool = True) -> Dataset:
    """Rename, merge and drop classes. Names are compared by `fold_class_name`.

    With `strict`, an old name that the dataset lacks is an error. Annotations whose final name is in
    `IGNORE_CLASS_NAMES` become crowd regions of every other class, which COCO treats as neither object
    nor background.
    """
    mapping = parse_class_mapping(classes)
    names = [category.name for category in dataset.categories]
    folded_names = set(map(fold_class_name, names))
    if strict and (unknown := [old for old in mapping if fold_class_name(old) not in folded_names]):
        raise InputError(
            f"--classes names {', '.join(unknown)}, but the classes here are: {', '.join(names)}."
        )
    if not mapping and not folded_names & IGNORE_CLASS_NAMES:
        return dataset

    mapping_by_key = {fold_class_name(old): new for old, new in mapping.items()}
    spellings = {fold_class_name(new): new for new in mapping.values() if new}
    renamed = {old: mapping_by_key.get(fold_class_name(old), old) for old in names}
    new_names = {old: new and spellings.get(fold_class_name(new), new) for old, new in renamed.items()}
    categories: dict[str, Category] = {}
    for category in dataset.categories:
        if (name := new_names[category.name]) and fold_class_name(name) not in IGNORE_CLASS_NAMES:
            merged = categories.setdefault(name, replace(category, name=name))
            if merged.keypoints != category.keypoints:
                categories[name] = Category(name)
    if not categories:
        raise InputError("Every class is dropped or ignored. Change --classes to keep at least one.")

    def map_annotation(annotation: Annotation) -> list[Annotation]:
        if not (name := new_names[annotation.category]):
            return []
        if name in categories:
            keypoints = annotation.keypoints if categories[name].keypoints else ()
            return [replace(annotation, category=name, keypoints=keypoints)]
        return [replace(annotation, category=other, iscrowd=True, keypoints=()) for other in categories]

    images = (
        replace(image, annotations=tuple(new for old in image.annotations for new in map_annotation(old)))
        for image in dataset.images
    )
    return Dataset(tuple(categories.values()), tuple(images))
