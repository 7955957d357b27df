"""`records/`: one file per sample, from which all label files are derived.

A record is a JSON object on two lines. The first line has the checksums of the second and of the
sample's images and passes, so a record can be validated without parsing its annotations.

A pool (a union of datasets) stores its sources' records unchanged, and separates their files by
`origin_key`, which is `Provenance.key` (seed and fingerprint) in a pool and empty elsewhere.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from synth.datasets.annotations import LabelledImage, PassName, RecordedFrame, Sample, Split
from synth.datasets.coco import serialise_json
from synth.datasets.damage import is_damaged_file
from synth.datasets.manifest import (
    BACKUP_MANIFEST_FILE,
    BASE_FORMAT_VERSION,
    LATEST_FORMAT_VERSION,
    Checksum,
    Manifest,
    NewerFormatError,
    Provenance,
    compute_file_checksum,
    read_manifest,
)
from synth.datasets.passes import EncodedPasses, format_pass_path
from synth.errors import InputError
from synth.filesystem import write_atomically
from synth.progress import track_progress

TIMINGS_FILE = "timings.jsonl"
_BODY_PREFIX, _BODY_SUFFIX = b',\n"take":', b"}\n"  # `take` is the stored name of a sample
RECORD_PATH_PATTERN = re.compile(r"records/(?:([^/]+)/)?(\d+)\.json")
_ImagePath = Annotated[str, Field(pattern=r"^images/(train|val|test)/[0-9]+\.jpg$")]
_DERIVED_FIELDS = {"frames": {"__all__": {"annotations": {"__all__": {"oriented_bbox"}}}}}
_SAMPLE_ADAPTER = TypeAdapter(Sample)
_TIMINGS_ADAPTER = TypeAdapter(dict[str, float])


class _RecordHeader(BaseModel):
    format_version: int
    fingerprint: str | None = None  # hash of the dataset's generation inputs
    index: int = -1
    take_sha256: str = ""  # of the serialised sample
    images: dict[_ImagePath, Checksum] = {}
    labels_only: bool = False  # the sample has annotations but no images
    passes: dict[str, Checksum] = Field(default={}, exclude_if=lambda passes: not passes)  # by name


@dataclass(frozen=True)
class SampleRecord:
    """A record file that matches its own checksum. Its images are checked separately."""

    index: int
    fingerprint: str | None
    images: dict[str, Checksum]  # by path, relative to the dataset that the record was read from
    content: bytes
    succeeded: bool
    passes: dict[str, Checksum]  # by name. They belong to the only image, and may no longer be in use.

    def parse_sample(self) -> Sample:
        body = self.content.partition(_BODY_PREFIX)[2].removesuffix(_BODY_SUFFIX)
        return _SAMPLE_ADAPTER.validate_json(body)


def format_record_path(index: int, origin_key: str = "") -> str:
    return f"records/{origin_key}/{index:06d}.json" if origin_key else f"records/{index:06d}.json"


def format_image_path(split: Split, frame_number: int, origin_key: str = "") -> str:
    return f"images/{split}/{_add_origin_key(f'{frame_number:06d}.jpg', origin_key)}"


def get_image_sample(image_path: str) -> tuple[int, str]:
    """Return the sample index and origin key of a generated image. A sample with images has one frame."""
    origin_key, _, frame_number = Path(image_path).stem.rpartition("_")
    return int(frame_number), origin_key


def format_clip_name(clip_index: int, origin_key: str = "") -> str:
    return _add_origin_key(f"clip{clip_index:06d}", origin_key)


def _add_origin_key(name: str, origin_key: str) -> str:
    return f"{origin_key}_{name}" if origin_key else name


def _replace_origin_key(image_path: str, origin_key: str) -> str:
    directory, _, name = image_path.rpartition("/")
    return f"{directory}/{_add_origin_key(name.rpartition('_')[2], origin_key)}"


def write_sample(
    directory: str | Path,
    sample: Sample,
    jpegs: Sequence[bytes],
    timings_s: Mapping[str, float],
    passes: EncodedPasses | None = None,
) -> None:
    """Write a sample's image, if any, with its `passes`, and then the record that commits them.

    Any process may call this while `open_for_render` holds the directory's lock.
    """
    root = Path(directory)
    images = {}
    for frame, jpeg in zip(sample.frames, jpegs, strict=True) if jpegs else ():
        image_path = format_image_path(sample.split, frame.number)
        write_atomically(root / image_path, jpeg)
        images[image_path] = Checksum.from_bytes(jpeg)
    body = serialise_json(sample, exclude=_DERIVED_FIELDS)
    header = _RecordHeader(
        format_version=BASE_FORMAT_VERSION,
        fingerprint=read_manifest(root, BACKUP_MANIFEST_FILE).fingerprint,
        index=sample.index,
        take_sha256=Checksum.from_bytes(body).sha256,
        images=images,
        labels_only=bool(sample.frames) and not jpegs,
        passes=_write_passes(root, next(iter(images)), passes) if passes else {},
    )
    content = serialise_json(header)[:-1] + _BODY_PREFIX + body + _BODY_SUFFIX
    write_atomically(root / format_record_path(sample.index), content)
    append_timings(root, timings_s)


def _write_passes(root: Path, image_path: str, passes: EncodedPasses) -> dict[str, Checksum]:
    """Write the files that are missing or damaged, which keeps edited ones. Return all checksums by name."""
    checksums: dict[str, Checksum] = {}
    for name, png in passes.items():
        path, checksums[name] = root / format_pass_path(image_path, name), Checksum.from_bytes(png)
        if _is_missing_or_damaged(path, checksums[name]):
            write_atomically(path, png)
    return checksums


def _is_missing_or_damaged(path: Path, expected: Checksum) -> bool:
    actual = compute_file_checksum(path)
    return actual is None or (actual != expected and is_damaged_file(path, expected))


def read_record(root: Path, index: int, origin_key: str = "") -> SampleRecord | None:
    """Return a sample's record, or None if it is missing or damaged."""
    path = root / format_record_path(index, origin_key)
    try:
        content = path.read_bytes()
        first_line, _, remainder = content.partition(_BODY_PREFIX)
        header = _RecordHeader.model_validate_json(first_line + b"}")
    except (FileNotFoundError, ValidationError):
        return None
    if header.format_version > LATEST_FORMAT_VERSION:
        raise NewerFormatError(path, header.format_version)
    body_sha256 = Checksum.from_bytes(remainder[: -len(_BODY_SUFFIX)]).sha256
    if header.index != index or not remainder.endswith(_BODY_SUFFIX) or body_sha256 != header.take_sha256:
        return None
    images = {_replace_origin_key(name, origin_key): checksum for name, checksum in header.images.items()}
    succeeded = bool(images) or header.labels_only
    return SampleRecord(index, header.fingerprint, images, content, succeeded, header.passes)


def list_record_indices(root: Path, origin_key: str = "") -> list[int]:
    stems = (path.stem for path in (root / "records" / origin_key).glob("*.json"))
    return sorted({int(stem) for stem in stems if stem.isdecimal()})


def get_manifest_sample_indices(manifest: Manifest) -> dict[str, set[int]]:
    """Return the indices of the records that a manifest lists, by origin key."""
    indices = defaultdict(set)
    for match in filter(None, map(RECORD_PATH_PATTERN.fullmatch, manifest.checksums)):
        indices[match[1] or ""].add(int(match[2]))
    return dict(indices)


def read_samples(directory: str | Path, origin_key: str = "") -> Iterator[Sample]:
    """Yield every sample with a valid record, including failed ones, in order and without label filters."""
    root = Path(directory)
    for index in list_record_indices(root, origin_key):
        if record := read_record(root, index, origin_key):
            yield record.parse_sample()


def append_timings(root: Path, timings_s: Mapping[str, float]) -> None:
    """Log the seconds per stage. They have their own file, so that records are reproducible."""
    with (root / TIMINGS_FILE).open("ab") as file:
        file.write(serialise_json({stage: round(seconds, 4) for stage, seconds in timings_s.items()}) + b"\n")


def read_timings(root: Path) -> dict[str, float]:
    """Return the total seconds per stage."""
    return sum_timings(_iter_timings(root))


def sum_timings(timings: Iterable[Mapping[str, float]]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for timings_s in timings:
        totals.update(timings_s)
    return {stage: round(seconds, 3) for stage, seconds in totals.items()}


def _iter_timings(root: Path) -> Iterator[dict[str, float]]:
    with suppress(FileNotFoundError), (root / TIMINGS_FILE).open("rb") as file:
        for line in file:
            with suppress(ValidationError):  # a killed process can leave a truncated line
                yield _TIMINGS_ADAPTER.validate_json(line)


@dataclass(frozen=True)
class RecordStore:
    """The records that share one provenance. A rendered dataset has one store, and a pool one per source."""

    root: Path
    origin: Provenance
    key: str = ""  # the origin key
    relocated_paths: frozenset[str] = frozenset()  # files that the user moved or removed

    def read_record(self, index: int) -> SampleRecord | None:
        """Return None if the record is missing or damaged. Raise InputError if it is another dataset's."""
        record = read_record(self.root, index, self.key)
        if record and record.fingerprint != self.origin.fingerprint:
            raise InputError(
                f"{self.root / format_record_path(index, self.key)} was copied in from a dataset with "
                "another fingerprint. Move that dataset's files out."
            )
        return record

    def read_valid_record(self, index: int) -> SampleRecord | None:
        """Return the record only if none of its images is missing or damaged."""
        record = self.read_record(index)
        return record if record and not self.find_damaged_image(record) else None

    def find_damaged_image(self, record: SampleRecord) -> str | None:
        """An image that the user edited, moved or removed is not damaged."""
        for path in sorted(record.images.keys() - self.relocated_paths):
            if _is_missing_or_damaged(self.root / path, record.images[path]):
                return path
        return None

    def get_pass_paths(self, record: SampleRecord) -> dict[PassName, str]:
        """Return the path of each pass that the sample should have under the origin's `labels.passes`."""
        names = self.origin.labels.passes
        return {name: format_pass_path(image_path, name) for image_path in record.images for name in names}

    def find_missing_pass(self, record: SampleRecord) -> str | None:
        """Return the path of the first pass that is unrecorded, missing or damaged."""
        for name, path in self.get_pass_paths(record).items():
            if name not in record.passes or _is_missing_or_damaged(self.root / path, record.passes[name]):
                return path
        return None

    def add_passes(self, record: SampleRecord, passes: EncodedPasses) -> None:
        """Write `passes` and add them to a successful record. Its image and annotations stay unchanged."""
        first_line, _, remainder = record.content.partition(_BODY_PREFIX)
        header = _RecordHeader.model_validate_json(first_line + b"}")
        checksums = header.passes | _write_passes(self.root, next(iter(record.images)), passes)
        header.passes = dict(sorted(checksums.items()))
        content = serialise_json(header)[:-1] + _BODY_PREFIX + remainder
        write_atomically(self.root / format_record_path(record.index, self.key), content)

    def iter_valid_records(self, progress_description: str) -> Iterator[SampleRecord]:
        description = f"{progress_description} {self.key}".strip()
        indices = track_progress(list_record_indices(self.root, self.key), description, "samples")
        return filter(None, map(self.read_valid_record, indices))

    def copy_sample(self, index: int, source: "RecordStore") -> None:
        """Copy the images and passes from `source`, then the record. A valid sample gains only passes."""
        if not (record := source.read_record(index)):
            raise InputError(f"{source.root} changed while it was read. Run the same command again.")
        passes = {
            name: (source.root / path).read_bytes() for name, path in source.get_pass_paths(record).items()
        }
        if passes and (existing := self.read_valid_record(index)) and existing.succeeded:
            self.add_passes(existing, passes)
            return
        for path in record.images:
            destination = _replace_origin_key(path, self.key)
            _write_passes(self.root, destination, passes)
            if path not in source.relocated_paths:
                write_atomically(self.root / destination, (source.root / path).read_bytes())
        write_atomically(self.root / format_record_path(index, self.key), record.content)

    def build_labelled_image(self, sample: Sample, frame: RecordedFrame) -> LabelledImage:
        """Apply the origin's label rules to a frame, and add the metadata that COCO files carry."""
        labels = self.origin.labels.apply_to_annotations(frame.annotations, (frame.width, frame.height))
        scene = frame.scene | {"count": len(labels), "corrections": sample.corrections}
        if segment := sample.part:  # `part` is the clip segment, or None for a still image
            number_in_clip = segment.first_frame + frame.number - sample.frames[0].number + 1
            scene["video"] = {"clip": format_clip_name(segment.clip, self.key), "frame": number_in_clip}
        if self.key:
            origin = {name: getattr(self.origin, name) for name in ("name", "seed", "fingerprint")}
            scene["origin"] = origin | {"frame": frame.number}
        path = self.root / format_image_path(sample.split, frame.number, self.key)
        return LabelledImage(path, frame.width, frame.height, labels, sample.split, frame.camera, scene)


def list_record_stores(root: Path, manifest: Manifest) -> list[RecordStore]:
    """Return the stores of a dataset. An imported dataset has none."""
    if manifest.kind == "rendered":
        return [RecordStore(root, manifest.extract_provenance())]
    return [RecordStore(root, origin.extract_provenance(), origin.key) for origin in manifest.origins]
