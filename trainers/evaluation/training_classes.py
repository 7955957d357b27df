"""Repeating the `--classes` mapping of a model's training on the data that it is scored on."""

import logging
from collections.abc import Sequence

from synth.datasets.annotations import Dataset
from synth.datasets.class_mapping import ClassMappingOption, fold_class_name, parse_class_mapping
from synth.errors import InputError
from synth.importing.load import LoadedSource
from trainers.image_identity import compute_file_digest
from trainers.provenance import ProvenanceEntry, TrainingProvenance

type ClassMapping = dict[str, str | None]  # by folded name; None drops a class

log = logging.getLogger(__name__)


def resolve_class_mapping(
    loaded: LoadedSource,
    option: ClassMappingOption,
    provenance: TrainingProvenance,
    model_classes: Sequence[str],
) -> dict[str, str | None]:
    """Return `option`, plus the training mapping of each other class of `loaded`. Apply it in one pass.

    The mapping of an `--init` run also applies, unless a later run contradicts any part of it.
    A rename that `synth import` has already applied is not repeated, since that would undo a swap.
    """
    given, dataset = parse_class_mapping(option), loaded.dataset
    keys = {fold_class_name(item.name) for item in dataset.categories} - set(map(fold_class_name, given))
    history = [(entry, _build_entry_mapping(entry, model_classes)) for entry in provenance.sources[::-1]]
    combined: ClassMapping = {}
    for _, mapping in history:
        if not _find_conflicts(mapping, combined):
            combined = mapping | combined
    selected = {key: combined.get(key, key) for key in sorted(keys)}
    _validate_dataset_mapping(dataset, history, selected)
    renames = {key: selected[key] for key in _find_conflicts(selected, {key: key for key in keys})}
    imported = {fold_class_name(old): new for old, new in loaded.imported_mapping.items()}
    if imported and not _find_conflicts(imported, combined):
        renames = {key: new for key, new in renames.items() if key not in imported}
    if renames:
        log.info("Using --classes %s, as in training.", _format_mapping(renames))
    return renames | given


def _build_entry_mapping(entry: ProvenanceEntry, model_classes: Sequence[str]) -> ClassMapping:
    """Return the mapping of `entry`, in which the classes that it did not rename map to themselves."""
    unchanged = {name: name for name in entry.class_names or model_classes}
    return {fold_class_name(old): new for old, new in (*unchanged.items(), *entry.classes.items())}


def _find_conflicts(first: ClassMapping, second: ClassMapping) -> list[str]:
    shared_keys = (key for key in first if key in second)
    return [
        key for key in shared_keys if fold_class_name(first[key] or "") != fold_class_name(second[key] or "")
    ]


def _validate_dataset_mapping(
    dataset: Dataset, history: Sequence[tuple[ProvenanceEntry, ClassMapping]], selected: ClassMapping
) -> None:
    """Raise InputError if the latest training on `dataset` itself contradicts `selected`."""
    if not any(_find_conflicts(mapping, selected) for _, mapping in history):
        return
    digests = {compute_file_digest(image.path) for image in dataset.images}
    own = next((mapping for entry, mapping in history if not digests.isdisjoint(entry.digests)), {})
    if keys := _find_conflicts(own, selected):
        earlier, later = (_format_mapping({key: mapping[key] for key in keys}) for mapping in (own, selected))
        raise InputError(
            f"The model's --init run was trained on these images with --classes {earlier}, and the model "
            f"itself on other images with --classes {later}. Pass the --classes that applies to these labels."
        )


def _format_mapping(mapping: ClassMapping) -> str:
    return " ".join(f"'{old}={new or ''}'" for old, new in mapping.items())
