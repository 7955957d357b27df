"""`--model-classes`: selecting, renaming and merging the classes of a public detector."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from synth.datasets.class_mapping import fold_class_name, match_class_names, normalise_class_name
from synth.errors import InputError
from trainers.inference.backends import Float32Array

log = logging.getLogger(__name__)

type ModelClassesOption = Mapping[str, str] | Iterable[str] | None  # `NAME` or `OLD=NEW` items
type ClassPair = tuple[str, str]  # the model's class or text prompt, and the output class
type ClassGroups = dict[str, list[int]]  # the model's class indices, by output class

ANY_ANIMAL = "animal"
COCO_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe")
MAX_LISTED_CLASSES = 100


class UnknownClassError(InputError):
    """A name matches none of the model's classes."""


def parse_model_classes(option: ModelClassesOption) -> list[ClassPair]:
    """Parse `NAME` and `OLD=NEW` items. `NAME` is short for `NAME=NAME`."""
    items: Iterable[Sequence[str]]
    if isinstance(option, Mapping):
        items = option.items()
    else:
        items = (text.split("=") for text in ([option] if isinstance(option, str) else option or ()))
    pairs: dict[str, ClassPair] = {}
    spellings: dict[str, str] = {}
    for item in items:
        names = [normalise_class_name(name or "") for name in item]
        if len(names) > 2 or not all(names):
            text = "=".join(names)
            raise InputError(f"--model-classes {text}: write NAME or OLD=NEW, with spaces between items.")
        old, new = names[0], spellings.setdefault(fold_class_name(names[-1]), names[-1])
        if pairs.setdefault(fold_class_name(old), (old, new))[1] != new:
            raise InputError(f"--model-classes maps {old} to two different names. Remove one of them.")
    return list(pairs.values())


def group_classes(model_names: Sequence[str], pairs: Sequence[ClassPair]) -> ClassGroups:
    """Return the indices in `model_names` of each output class.

    `animal` matches the COCO animal classes that no other pair names. A name that the model lacks matches
    all of them, if no other pair names one. The default is `animal` for a COCO model, and else every class.
    """
    names = list(dict.fromkeys(model_names))
    animals = [name for name in names if fold_class_name(name) in COCO_ANIMALS]
    if not pairs:
        pairs = [(name, name) for name in ([ANY_ANIMAL] if len(animals) >= len(COCO_ANIMALS) else names)]
    matches = match_class_names([old for old, _ in pairs], names)
    other_animals = [name for name in animals if name not in matches.values()]
    if unmatched := [(old, new) for old, new in pairs if old not in matches]:
        old, new = unmatched[0]
        is_wildcard = fold_class_name(old) == ANY_ANIMAL or (old == new and other_animals == animals)
        if len(unmatched) > 1 or not (is_wildcard and other_animals):
            raise UnknownClassError(
                f"The model has no class {' or '.join(name for name, _ in unmatched)}. Map its classes with "
                f"--model-classes OLD=NEW. It has {len(names)}: {', '.join(names[:MAX_LISTED_CLASSES])}."
            )
        log.info("The model's classes %s are merged into %s.", ", ".join(other_animals), new)
    groups: ClassGroups = {}
    for old, new in pairs:
        members = [matches[old]] if old in matches else other_animals
        groups.setdefault(new, []).extend(index for index, name in enumerate(model_names) if name in members)
    return groups


def merge_scores(candidates: Float32Array, groups: ClassGroups, is_softmax: bool) -> Float32Array:
    """Return `candidates` (1, N, 4 + classes) with one score per group.

    Softmax probabilities are mutually exclusive, so they are summed. Sigmoid scores take their maximum.
    """
    members = (candidates[..., 4 + np.unique(indices)] for indices in groups.values())
    scores = [group.sum(axis=2) if is_softmax else group.max(axis=2) for group in members]
    return np.concatenate([candidates[..., :4], np.stack(scores, axis=2).clip(max=1)], axis=2)
