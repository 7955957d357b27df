"""Rejecting a run that could keep a user's edits neither in effect nor consistent with its new files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from synth.datasets.edits import DatasetEdits
from synth.datasets.label_rules import LabelRules
from synth.datasets.layout import DATA_YAML_FILE, GENERATED_FILE_PATTERN, format_label_path, format_path_list
from synth.datasets.manifest import Manifest
from synth.datasets.records import get_image_sample, list_record_stores, read_record
from synth.datasets.yolo_reader import read_data_yaml
from synth.errors import InputError

type Conflict = tuple[Iterable[str], str]  # paths, and the reason if there are any

_BOX_SETTINGS = {"yolo", "box", "box_scale"}  # MOT files do not depend on them


def validate_edits_can_be_kept(
    root: Path, previous: Manifest, requested: Manifest, edits: DatasetEdits, adds_samples: bool
) -> None:
    """Raise InputError if turning `previous` into `requested` would overwrite or invalidate an edit."""
    conflicts = [
        *_find_relabelling_conflicts(root, previous, requested, edits),
        *(_find_extension_conflicts(root, previous, edits) if adds_samples else ()),
        (_list_images_without_record(root, edits), "would be generated again, for lack of a record"),
    ]
    restores_labels = any(path.startswith("labels/") for path in edits.missing - edits.removed)
    is_relabelled = any(old != new for old, new in _pair_label_rules(previous, requested))
    if DATA_YAML_FILE in edits.changed and (adds_samples or restores_labels or is_relabelled):
        paths = [] if _keeps_class_ids(previous.class_names, root / DATA_YAML_FILE) else [DATA_YAML_FILE]
        conflicts.append((paths, "removes or reorders classes, so the IDs in generated rows would be wrong"))
    lines = [f"  {names}: {reason}." for paths, reason in conflicts if (names := format_path_list(paths))]
    if lines:
        remedy = "Choose another --out, or move these files out of the dataset to have them regenerated."
        raise InputError("\n".join([f"{root} has edited files, so nothing was changed.", *lines, remedy]))


def list_edited_label_files(root: Path, edits: DatasetEdits) -> list[str]:
    """Return the changed and added YOLO files that have rows. An empty file suits any task and classes."""
    paths = [edits.locate_file(path) for path in edits.changed if path.startswith("labels/")]
    paths += edits.added.intersection(map(format_label_path, edits.added_images))
    return [path for path in paths if (root / path).read_bytes().strip()]


def _pair_label_rules(previous: Manifest, requested: Manifest) -> list[tuple[LabelRules, LabelRules]]:
    new_rules = {origin.key: origin.labels for origin in requested.origins}
    pairs = [(origin.labels, new_rules[origin.key]) for origin in previous.origins if origin.key in new_rules]
    return [(previous.labels, requested.labels), *pairs]


def _find_relabelling_conflicts(
    root: Path, previous: Manifest, requested: Manifest, edits: DatasetEdits
) -> Iterator[Conflict]:
    rule_pairs = _pair_label_rules(previous, requested)
    settings = {name for old, new in rule_pairs for name, value in old if getattr(new, name) != value}
    settings.discard("passes")  # no label file depends on it
    old_task, new_task = previous.labels.yolo, requested.labels.yolo
    old_names, new_names = previous.class_names, requested.class_names
    name_pairs = [
        (old.map_class_name(name), new.map_class_name(name))
        for old, new in rule_pairs
        for name in old.classes | new.classes
    ]
    old_ids, new_ids = ({name: index for index, name in enumerate(names)} for names in (old_names, new_names))
    class_change = f"the classes change from {', '.join(old_names)} to {', '.join(new_names)}"

    if old_task != new_task:
        yield list_edited_label_files(root, edits), f"labels.yolo changes from {old_task} to {new_task}"
    elif any(old_ids.get(old or "") != new_ids.get(new or "") for old, new in name_pairs):
        yield list_edited_label_files(root, edits), f"the class IDs would be wrong, since {class_change}"
    if old_names != new_names:
        yield edits.changed & {DATA_YAML_FILE}, class_change
    elif old_task != new_task and "pose" in (old_task, new_task):
        yield edits.changed & {DATA_YAML_FILE}, "kpt_shape changes with labels.yolo"
    coco_settings = settings if (old_task == "obb") != (new_task == "obb") else settings - {"yolo"}
    for suffix, relevant_settings in ((".json", coco_settings), ("/gt.txt", settings - _BOX_SETTINGS)):
        if relevant_settings:
            paths = [path for path in edits.changed if path.endswith(suffix)]
            yield paths, f"would be rewritten with the new labels.{min(relevant_settings)}"


def _find_extension_conflicts(root: Path, previous: Manifest, edits: DatasetEdits) -> Iterator[Conflict]:
    reason = "would be rewritten with the new frames"
    yield [path for path in edits.changed if path.startswith("annotations/")], reason
    clip_lengths = {  # by origin key
        store.key: (store.origin.recipe.get("video") or {}).get("clip_frames", 0)
        for store in list_record_stores(root, previous)
    }
    short_clips = [
        clip.name for clip in previous.clips if clip.frames < clip_lengths[clip.name.rpartition("_")[0]]
    ]
    prefixes = tuple(prefix for name in short_clips for prefix in (f"mot/{name}/", f"videos/{name}."))
    clip_paths = (path for path in edits.changed if not path.endswith((".jpg", "/line.txt")))
    yield [path for path in clip_paths if path.startswith(prefixes)], reason
    generated_stems = {Path(path).stem for path in previous.checksums if path.startswith("images/")}
    colliding_paths = [
        path
        for path in edits.added_images
        if GENERATED_FILE_PATTERN.fullmatch(format_label_path(path))
        and Path(path).stem not in generated_stems
        and (previous.kind == "pooled") == ("_" in path)  # a pool's frames have a prefix
    ]
    yield colliding_paths, "a new frame could get this name, so rename the image and its YOLO file"


def _keeps_class_ids(old_names: Sequence[str], data_yaml: Path) -> bool:
    """Return True if the file `data_yaml` only renames, merges or appends classes."""
    new_names = read_data_yaml(data_yaml).names
    return all(
        class_id in new_names and (new_names[class_id] == name or name not in new_names.values())
        for class_id, name in enumerate(old_names)
    )


def _list_images_without_record(root: Path, edits: DatasetEdits) -> list[str]:
    paths = [path for path in edits.changed.union(edits.moved) if path.startswith("images/")]
    return [edits.locate_file(path) for path in paths if not read_record(root, *get_image_sample(path))]
