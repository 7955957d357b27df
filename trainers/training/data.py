"""Loading the `--sim` and `--real` datasets as training data with one list of classes."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from synth.datasets import class_mapping
from synth.datasets.annotations import Dataset, LabelledImage, Split, YoloTask, has_objects
from synth.datasets.class_mapping import ClassMappingOption, ClassMismatchError, fold_class_name
from synth.datasets.defects import parse_defects
from synth.datasets.folder import open_dataset
from synth.errors import InputError
from synth.filesystem import expand_user_paths
from synth.importing.load import load_labelled
from synth.importing.splits import SPLIT_VERSION
from trainers.image_identity import CopyIndex, ImageIdentity, identify_images
from trainers.provenance import ProvenanceEntry
from trainers.tasks import Task, create_task

type DatasetPaths = str | Path | Sequence[str | Path] | None
type Domain = Literal["sim", "unlabelled", "real"]  # `unlabelled` frames have a teacher's labels
type ImageTuple = tuple[LabelledImage, ...]

# A run resumes under the planning rules that it started with. Version 1 (releases up to 0.3.0) has the first
# version of generated splits, excludes only byte-identical copies of test images, never sizes `queries`,
# and has the presets in `released_presets`.
PLANNING_VERSION = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingDataset:
    """One input dataset, with its classes renamed."""

    path: Path
    domain: Domain
    images: ImageTuple
    class_mapping: Mapping[str, str | None]  # the `--classes` of the command; None drops a class
    class_names: tuple[str, ...] = ()  # before `class_mapping`


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    datasets: tuple[TrainingDataset, ...]
    identities: Mapping[Path, ImageIdentity]
    planning_version: int = PLANNING_VERSION
    task: Task = field(default_factory=Task)

    @property
    def domains(self) -> list[Domain]:
        """The domains that have a dataset, in the order sim, unlabelled, real."""
        return list(dict.fromkeys(dataset.domain for dataset in self.datasets))

    def get_images(self, domain: Domain, *splits: Split) -> ImageTuple:
        datasets = self.select_domain(domain).datasets
        return tuple(image for dataset in datasets for image in dataset.images if image.split in splits)

    def select_domain(self, domain: Domain) -> "TrainingData":
        return replace(self, datasets=tuple(dataset for dataset in self.datasets if dataset.domain == domain))

    def exclude_domain(self, domain: Domain) -> "TrainingData":
        return replace(self, datasets=tuple(dataset for dataset in self.datasets if dataset.domain != domain))

    def with_placeholder_labels(self) -> "TrainingData":
        """Add a stand-in for the `unlabelled` domain, to plan a run before a teacher has labelled it."""
        return self.add_unlabelled(replace(self.datasets[-1], domain="unlabelled"))

    def with_pseudo_labels(self, directory: Path) -> "TrainingData":
        """Add the dataset that a teacher wrote for these classes, as the `unlabelled` domain."""
        images = self.task.prepare_labels(open_dataset(directory), directory)
        data = replace(self, identities={**self.identities, **identify_images(images)})
        return data.add_unlabelled(TrainingDataset(directory, "unlabelled", images, {}, self.classes))

    def add_unlabelled(self, dataset: TrainingDataset) -> "TrainingData":
        sim, real = self.select_domain("sim"), self.select_domain("real")
        return replace(self, datasets=(*sim.datasets, dataset, *real.datasets))

    def exclude_images(self, images: Sequence[LabelledImage]) -> "TrainingData":
        excluded = {(image.path, image.split) for image in images}
        datasets = (
            replace(dataset, images=tuple(i for i in dataset.images if (i.path, i.split) not in excluded))
            for dataset in self.datasets
        )
        return replace(self, datasets=tuple(datasets))

    def merge_small_val_split(self, min_image_count: int) -> "TrainingData":
        """Move the real val images to the train split, if there are fewer than `min_image_count`."""
        if len(self.get_images("real", "val")) >= min_image_count:
            return self

        def merge_splits(dataset: TrainingDataset) -> TrainingDataset:
            images = (replace(i, split="train") if i.split == "val" else i for i in dataset.images)
            return replace(dataset, images=tuple(images)) if dataset.domain == "real" else dataset

        return replace(self, datasets=tuple(map(merge_splits, self.datasets)))

    def list_defect_types(self) -> list[str]:
        images = (image for domain in self.domains for image in self.get_images(domain, "train"))
        labels = (label for image in images for label in image.annotations)
        return sorted({defect.type for label in labels for defect in parse_defects(label) or ()})

    def build_provenance_entries(self, domain: Domain) -> list[ProvenanceEntry]:
        entries = []
        for dataset in self.select_domain(domain).datasets:
            identities = [self.identities[image.path] for image in dataset.images if image.split != "test"]
            entry = ProvenanceEntry(
                path=str(dataset.path.resolve()),
                real=domain == "real",
                classes=dict(dataset.class_mapping),
                class_names=list(dataset.class_names),
                digests=sorted({identity.digest for identity in identities}),
            )
            entries.append(entry.with_contents(identities))
        return entries

    def compute_fingerprint(self, domain: Domain, task: Task | None = None) -> str:
        """Hash the images and labels that training reads, independently of their paths.

        Without `task`, only the boxes of the labels count. `plan.json` stores the result, so a change to the
        hashed text stops existing runs from resuming.
        """
        digest = hashlib.sha256()
        for image in self.get_images(domain, "train", "val"):
            boxes = [(label.category, label.bbox, label.iscrowd) for label in image.annotations]
            fields = [repr(self.identities[image.path].digest), repr(image.split), repr(boxes)]
            fields += filter(None, map(task.format_label, image.annotations)) if task else ()
            digest.update(f"({', '.join(fields)})".encode())
        return digest.hexdigest()[:16]


def resolve_dataset_paths(paths: DatasetPaths) -> list[Path]:
    """Expand `paths`, and remove duplicates."""
    expanded = expand_user_paths(() if paths is None else paths)
    return list({path.resolve(): path for path in expanded}.values())


def load_training_data(
    sim: DatasetPaths,
    real: DatasetPaths,
    classes: ClassMappingOption = None,
    task_name: YoloTask = "detect",
    planning_version: int = PLANNING_VERSION,
) -> TrainingData:
    """Read the datasets without copying them. Each gets the same splits as in every other command."""
    sim_paths, real_paths = resolve_dataset_paths(sim), resolve_dataset_paths(real)
    paths: dict[Domain, list[Path]] = {"sim": sim_paths, "real": real_paths}
    if not any(paths.values()):
        raise InputError("There is no training data. Pass --sim DIR, --real DIR or both.")
    mapping = class_mapping.parse_class_mapping(classes)
    split_version = min(planning_version, SPLIT_VERSION)
    loaded = {
        (domain, path): load_labelled(path, split_version=split_version)
        for domain in paths
        for path in paths[domain]
    }
    spellings = _index_names(name for dataset in loaded.values() for name in _list_classes(dataset))
    if unknown := ", ".join(name for name in mapping if fold_class_name(name) not in spellings):
        raise InputError(f"--classes names {unknown}, but the classes are: {', '.join(spellings.values())}.")
    mapped = {key: class_mapping.apply_class_mapping(loaded[key], mapping, strict=False) for key in loaded}
    run_classes, renames = _unify_classes(mapped)
    task = create_task(task_name, mapped.values())
    datasets = []
    for (domain, path), dataset in mapped.items():
        images = task.prepare_labels(dataset, path)
        images = tuple(class_mapping.rename_annotations(image, renames) for image in images)
        datasets.append(
            TrainingDataset(path, domain, images, mapping, tuple(_list_classes(loaded[domain, path])))
        )
    identities = identify_images([image for dataset in datasets for image in dataset.images])
    data = TrainingData(tuple(run_classes), tuple(datasets), identities, planning_version, task)
    data = _exclude_copies(data, "test", ("train", "val"))
    if planning_version > 1:
        data = _exclude_copies(data, "val", ("train",))
    for domain in data.domains:
        if not has_objects(data.get_images(domain, "train")):
            raise InputError(
                f"--{domain} {', '.join(map(str, paths[domain]))}: no image in the train split has a box. "
                "Add labelled images."
            )
    return data


def _list_classes(dataset: Dataset) -> list[str]:
    return [category.name for category in dataset.categories]


def _index_names(names: Iterable[str]) -> dict[str, str]:
    """Map each case-folded class name to its last spelling."""
    return {fold_class_name(name): name for name in names}


def _unify_classes(datasets: Mapping[tuple[Domain, Path], Dataset]) -> tuple[list[str], dict[str, str]]:
    """Return the run's classes, and the mapping from the datasets' class names to them.

    A class without objects is omitted, so its crowd regions become background. The real data's spelling
    takes precedence. Raise ClassMismatchError if a class with objects has no match in the other domain.
    """
    declared: dict[Domain, list[str]] = {"sim": [], "real": []}
    annotated: dict[Domain, list[str]] = {"sim": [], "real": []}
    for (domain, _), dataset in datasets.items():
        with_objects = class_mapping.list_annotated_classes(dataset.images)
        declared[domain] += _list_classes(dataset)
        annotated[domain] += [name for name in _list_classes(dataset) if name in with_objects]
    matches = class_mapping.match_class_names(declared["sim"], declared["real"])
    if declared["sim"] and declared["real"]:
        matched_real = _index_names(matches.values())
        only_sim = [name for name in annotated["sim"] if name not in matches]
        only_real = [name for name in annotated["real"] if fold_class_name(name) not in matched_real]
        if only_sim or only_real:
            suggestions = (only_sim or declared["sim"]) if only_real else declared["real"]
            listing = {f"--{domain}": annotated[domain] or declared[domain] for domain in declared}
            raise ClassMismatchError((only_real or only_sim)[0], suggestions[0], listing)
        class_mapping.warn_about_inexact_matches(matches, "--sim", "--real")
    aliases = {old: new for old, new in matches.items() if fold_class_name(old) != fold_class_name(new)}
    run_names = _index_names(aliases.get(name, name) for name in annotated["sim"] + annotated["real"])
    keys = {name: fold_class_name(aliases.get(name, name)) for name in declared["sim"] + declared["real"]}
    return list(run_names.values()), {name: run_names[key] for name, key in keys.items() if key in run_names}


def _exclude_copies(data: TrainingData, held_out_split: Split, splits: Sequence[Split]) -> TrainingData:
    """Drop the images of `splits` that are copies of an image in `held_out_split` of any dataset."""
    images = [image for dataset in data.datasets for image in dataset.images]
    held_out = [data.identities[image.path] for image in images if image.split == held_out_split]
    contents = [item for identity in held_out for item in identity.contents if data.planning_version > 1]
    index = CopyIndex((identity.digest for identity in held_out), contents)
    candidates = (image for image in images if image.split in splits)
    copies = [image for image in candidates if index.contains_image(image, data.identities[image.path])]
    if copies:
        log.warning(
            "Excluded %d copies of %s images, such as %s.", len(copies), held_out_split, copies[0].path
        )
    return data.exclude_images(copies)
