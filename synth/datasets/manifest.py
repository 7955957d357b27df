"""`manifest.json`: a dataset's provenance, statistics, file checksums and completion state.

Field names are the stored format, in which a `take` is a sample.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, override

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, model_validator

from synth.datasets.annotations import Category, Split
from synth.datasets.label_rules import LabelRules
from synth.datasets.statistics import DatasetSummary
from synth.errors import InputError
from synth.filesystem import replace_atomically

# A file declares the lowest format version that can represent it, so that older releases can read it.
BASE_FORMAT_VERSION, POOL_FORMAT_VERSION, EXTENDED_LABELS_FORMAT_VERSION = 1, 2, 3
LATEST_FORMAT_VERSION = EXTENDED_LABELS_FORMAT_VERSION
MANIFEST_FILE = "manifest.json"
BACKUP_MANIFEST_FILE = "records/.origin"  # provenance only; lets a dataset resume without its manifest
MAX_SHARDS = 100_000
MAX_SAMPLES = 1_000_000  # equals the limit on a recipe's `frames`

# Recipe keys outside the fingerprint's recipe hash. `fitted_on` has the digests of `synth fit`'s images.
_UNHASHED_RECIPE_KEYS = ("frames", "labels", "description", "fitted_on", "seed")
_MAX_DISPLAYED_VALUE_LENGTH = 60


@dataclass(frozen=True, slots=True)
class Checksum:
    size: int  # bytes
    sha256: str

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(len(content), hashlib.sha256(content).hexdigest())

    @classmethod
    def from_file(cls, path: Path) -> Self:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
            return cls(file.tell(), digest.hexdigest())


def compute_file_checksum(path: Path) -> Checksum | None:
    return Checksum.from_file(path) if path.is_file() else None


class Shard(BaseModel):
    """Part `number` of `of`. Stills or whole clips are assigned round-robin, so extending moves none."""

    model_config = ConfigDict(frozen=True)

    number: int = Field(ge=1)
    of: int = Field(ge=1, le=MAX_SHARDS)  # shard count
    takes: int = Field(ge=1, le=MAX_SAMPLES)  # sample count of the whole dataset
    takes_per_clip: int = Field(default=1, ge=1)

    @classmethod
    def parse(cls, text: str, sample_count: int, samples_per_clip: int = 1) -> Self:
        """Parse a `--shard` value such as "2/8"."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        number, shard_count = map(int, match.groups()) if match else (0, 0)
        if not 1 <= number <= shard_count <= MAX_SHARDS:
            limits = f"with I from 1 to N and N at most {MAX_SHARDS:,}"
            raise InputError(f"--shard must be I/N, such as 2/8, {limits}, not {text}.")
        return cls(number=number, of=shard_count, takes=sample_count, takes_per_clip=samples_per_clip)

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def list_shard_samples(shard: Shard | None, sample_count: int) -> list[int]:
    """Return the sample indices below `sample_count` that belong to `shard`, or all of them for None."""
    if shard is None:
        return list(range(sample_count))
    clip_length = shard.takes_per_clip
    starts = range((shard.number - 1) * clip_length, sample_count, shard.of * clip_length)
    return [index for start in starts for index in range(start, min(start + clip_length, sample_count))]


class TargetResult(BaseModel):
    """A coverage target, evaluated on the finished dataset."""

    name: str
    of: Literal["frames", "animals", "clips"]  # the unit that is counted
    when: dict[str, Any]  # the condition: a range or name for each metric
    at_least: float  # the minimum fraction that must match
    share: float  # the measured fraction
    judged: bool  # False if the dataset is too small for a reliable result
    required: bool  # whether the run fails if the target is not met
    met: bool


class FailedSample(BaseModel):
    take: int  # sample index
    reason: str


class ClipSummary(BaseModel):
    name: str
    split: Split
    flow: str  # the arrival rate's level: "sparse", "medium" or "dense"
    frames: int
    occlusion: float  # mean occluded fraction of the animals
    crossings: dict[str, int]  # counts for "in" and "out"


class Provenance(BaseModel):
    """The inputs from which a dataset was generated."""

    name: str
    fingerprint: str | None = Field(default=None, pattern="^[0-9a-z]+$")
    fingerprint_parts: dict[str, str] = {}  # a digest for each input of `fingerprint`, the hash of all inputs
    seed: int | None = Field(default=None, ge=0)
    versions: dict[str, Any] = {}
    recipe: dict[str, Any] = {}
    labels: LabelRules = LabelRules()
    categories: tuple[Category, ...] = ()  # after `labels.classes`
    variant_counts: dict[str, int] = {}  # by "species posture"; they determine each body's split

    @field_serializer("labels")
    def _omit_empty_passes(self, labels: LabelRules) -> dict[str, Any]:
        """Releases that read only format versions 1 and 2 reject this key."""
        return labels.model_dump(exclude=None if labels.passes else {"passes"})

    @property
    def key(self) -> str:
        """The prefix of this dataset's file names in a pool."""
        return f"{self.seed}-{self.fingerprint!s:.8}"

    @property
    def class_names(self) -> list[str]:
        return [category.name for category in self.categories]

    @property
    def labels_only(self) -> bool:
        """Whether the dataset has tracks and crossings but no images."""
        return bool((self.recipe.get("video") or {}).get("labels_only"))

    def extract_provenance(self) -> "Provenance":
        """Copy only the fields of this base class, whose size does not grow with the dataset."""
        return Provenance(**{name: getattr(self, name) for name in Provenance.model_fields})


class PooledOrigin(Provenance):
    """One source dataset of a pool, which is a dataset that combines several seeds or recipes."""

    takes: int = 0  # sample count
    frames: int = 0
    seconds: dict[str, float] = {}  # by stage


class _ManifestHeader(BaseModel):
    """A separate base class, so that these fields are serialised first."""

    format_version: int
    kind: Literal["rendered", "imported", "pooled"]
    complete: bool = False


class Manifest(Provenance, _ManifestHeader):
    shard: Shard | None = None
    origins: list[PooledOrigin] = []  # a pool's sources, in insertion order
    imported: dict[str, Any] = {}  # what the importer read, repaired and flagged
    targets: list[TargetResult] = []
    failed: list[FailedSample] = []
    clips: list[ClipSummary] = []
    seconds: dict[str, float] = {}  # by stage, summed over workers and runs
    summary: DatasetSummary = DatasetSummary()
    checksums: dict[str, Checksum] = {}  # of the generated content, by relative path
    # While a run replaces files: the checksum that each had before, or None if it did not exist.
    superseded: dict[str, Checksum | None] = Field(default={}, exclude_if=lambda paths: not paths)

    @model_validator(mode="after")
    def _raise_format_version(self) -> Self:
        all_rules = self.labels, *(origin.labels for origin in self.origins)
        if any(rules.yolo == "obb" or rules.box == "trunk" or rules.passes for rules in all_rules):
            self.format_version = max(self.format_version, EXTENDED_LABELS_FORMAT_VERSION)
        return self

    @property
    def is_finished(self) -> bool:
        """Whether the last run ended, possibly with failed samples."""
        return self.complete or bool(self.failed)

    @property
    @override
    def labels_only(self) -> bool:
        return self.origins[0].labels_only if self.origins else super().labels_only

    @property
    def kind_description(self) -> str:
        kinds = {"rendered": "a whole dataset", "imported": "an imported dataset", "pooled": "a pool"}
        return f"shard {self.shard}" if self.shard else kinds[self.kind]


class _FormatVersionField(BaseModel):
    format_version: int = 0


class NewerFormatError(InputError):
    def __init__(self, path: Path, version: int) -> None:
        limit = f"this herdsynth reads up to {LATEST_FORMAT_VERSION}"
        super().__init__(f"{path} has format version {version}, and {limit}. Upgrade herdsynth.")


def read_manifest(directory: str | Path, file_name: str = MANIFEST_FILE) -> Manifest:
    path = Path(directory, file_name)
    if not path.is_file():
        problem = f"has no {MANIFEST_FILE}" if Path(directory).is_dir() else "is not a directory"
        raise InputError(f"{directory} {problem}. Pass the output of `synth render`, `merge` or `import`.")
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        version = _FormatVersionField.model_validate_json(content).format_version
        if version > LATEST_FORMAT_VERSION:
            raise NewerFormatError(path, version)
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}".removeprefix(": ")
        raise InputError(
            f"{path} is damaged or is not a herdsynth manifest ({cause}). "
            "Rerun the command that created the dataset, or convert other data with `synth import`."
        ) from error


def read_manifest_or_backup(root: Path) -> tuple[Manifest, bool]:
    """Return the manifest and False, or if it is unreadable the backup, which lists no files, and True."""
    try:
        return read_manifest(root), False
    except InputError as error:
        if isinstance(error, NewerFormatError) or not (root / BACKUP_MANIFEST_FILE).is_file():
            raise
        return read_manifest(root, BACKUP_MANIFEST_FILE), True


def write_manifest(directory: Path, manifest: Manifest, file_name: str = MANIFEST_FILE) -> None:
    with replace_atomically(directory / file_name) as partial_path:
        partial_path.write_bytes(f"{manifest.model_dump_json(indent=1)}\n".encode())
        flush_file(partial_path)


def flush_file(path: Path) -> None:
    """Write a file's content to disk. Without this, a power cut can leave it empty after a rename."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


@dataclass(frozen=True)
class RenderOrigin:
    """The provenance of a dataset that is about to be rendered."""

    name: str
    recipe: dict[str, Any]  # resolved, as JSON values
    seed: int
    fingerprint: str
    fingerprint_parts: dict[str, str]  # a digest for each input of the fingerprint
    versions: dict[str, Any]
    categories: Sequence[Category]  # before `labels.classes`
    labels: LabelRules
    shard: Shard | None = None
    variant_counts: dict[str, int] = field(default_factory=dict)
    option_keys: tuple[str, ...] = ()  # dotted keys of the settings that `--set` gave
    file_keys: tuple[str, ...] = ()  # and of those in the user's own recipe files

    def create_manifest(self) -> Manifest:
        """Return the manifest of the empty dataset."""
        fields = vars(replace(self, categories=self.labels.apply_to_categories(self.categories)))
        return Manifest(format_version=BASE_FORMAT_VERSION, kind="rendered", **fields)


def describe_fingerprint_differences(old: Provenance, new: Provenance) -> list[str]:
    """Return a "key: old -> new" line for each input that makes two fingerprints differ."""
    changes_by_part = {
        "recipe": describe_setting_differences(old, new),
        "seed": list(_describe_changes("seed", old.seed, new.seed)),
        "versions": list(_describe_changes("versions", old.versions, new.versions)),
    }
    for part in old.fingerprint_parts | new.fingerprint_parts:
        if old.fingerprint_parts.get(part) != new.fingerprint_parts.get(part):
            changes_by_part[part] = changes_by_part.get(part) or [f"{part}: its content differs"]
    return [change for changes in changes_by_part.values() for change in changes]


def describe_setting_differences(old: Provenance, new: Provenance, shared_only: bool = False) -> list[str]:
    """Compare the fingerprinted recipe settings. `shared_only` skips keys that either recipe lacks."""
    old_settings, new_settings = (
        {key: value for key, value in recipe.items() if key not in _UNHASHED_RECIPE_KEYS}
        for recipe in (old.recipe, new.recipe)
    )
    return list(_describe_changes("", old_settings, new_settings, shared_only))


def describe_differences_in_keys(old: Provenance, new: Provenance, dotted_keys: Sequence[str]) -> list[str]:
    """Compare the settings `dotted_keys`, including those that `old` lacks because they were added later."""
    changes = {f"{change.partition(':')[0]}.": change for change in describe_setting_differences(old, new)}
    return [
        change
        for prefix, change in changes.items()
        if any(prefix.startswith(f"{key}.") or key.startswith(prefix) for key in dotted_keys)
    ]


def describe_label_differences(old: Provenance, new: Provenance) -> list[str]:
    return list(_describe_changes("labels", old.labels.model_dump(), new.labels.model_dump()))


def _describe_changes(key: str, old: Any, new: Any, shared_only: bool = False) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if not shared_only or (name in old and name in new):
                child_key = f"{key}.{name}".removeprefix(".")
                yield from _describe_changes(child_key, old.get(name), new.get(name), shared_only)
        return
    old_text, new_text = (json.dumps(value, default=str, ensure_ascii=False) for value in (old, new))
    if old_text != new_text and old != new:
        is_short = max(len(old_text), len(new_text)) <= _MAX_DISPLAYED_VALUE_LENGTH
        yield f"{key}: {old_text} -> {new_text}" if is_short else f"{key}: differs"
