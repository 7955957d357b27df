"""`synth verify`: comparing a dataset's files with the checksums in its manifest."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from synth.datasets.defects import find_defect_label_errors
from synth.datasets.layout import FRAME_DIRECTORIES, GENERATED_FILE_PATTERN, find_unlisted_files
from synth.datasets.manifest import MANIFEST_FILE, Manifest, compute_file_checksum, read_manifest_or_backup
from synth.datasets.records import (
    RECORD_PATH_PATTERN,
    RecordStore,
    format_record_path,
    list_record_stores,
    read_record,
    read_samples,
)
from synth.filesystem import expand_user_path
from synth.progress import track_progress

ProblemKind = Literal["missing", "truncated", "swapped", "edited", "extra", "incomplete", "mislabelled"]
_END_MARKERS = {".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9", ".png": b"IEND\xaeB`\x82"}
_REMEDY_BY_DATASET_KIND = {
    "rendered": "Rerun the `synth render` or `synth merge` that created the dataset. It keeps every valid "
    "frame and every edit, and regenerates missing and damaged files.",
    "pooled": "Rerun `synth merge --pool` on the source datasets of these files, with this pool as --out. "
    "If the pool itself is the only input, the damaged frames are dropped.",
    "imported": "Restore these files from a copy, or rerun `synth import` into a new directory.",
}


@dataclass(frozen=True)
class VerificationProblem:
    file: str  # relative to the dataset
    fault: ProblemKind  # "swapped" means that the file has the content of another listed file
    detail: str

    def __str__(self) -> str:
        return f"{self.file}: {self.fault} ({self.detail})"


@dataclass(frozen=True)
class VerificationResult:
    files: int  # number of files in the manifest
    problems: tuple[VerificationProblem, ...]
    remedy: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(folder: str | Path) -> VerificationResult:
    """Report every missing, modified or extra file in the dataset directory `folder`, without writing."""
    root = expand_user_path(folder)
    manifest, is_backup = read_manifest_or_backup(root)
    if is_backup:
        kind: ProblemKind = "edited" if (root / MANIFEST_FILE).exists() else "missing"
        problems = [VerificationProblem(MANIFEST_FILE, kind, "no other file can be checked without it")]
    else:
        problems = list(_find_problems(root, manifest))
    return VerificationResult(len(manifest.checksums), tuple(problems), _describe_remedy(manifest, problems))


def _find_problems(root: Path, manifest: Manifest) -> Iterator[VerificationProblem]:
    if not manifest.complete:
        detail = "the last run is still in progress, was interrupted or had failed samples"
        yield VerificationProblem(MANIFEST_FILE, "incomplete", detail)
        for sample in manifest.failed:  # `take` is the sample index
            yield VerificationProblem(format_record_path(sample.take), "incomplete", sample.reason)
    yield from _find_changed_files(root, manifest)
    yield from _find_extra_files(root, manifest)
    if "defect" in manifest.summary.of_animals and not manifest.labels_only:
        for store in list_record_stores(root, manifest):
            yield from _find_mislabelled_defects(store)


def _find_changed_files(root: Path, manifest: Manifest) -> Iterator[VerificationProblem]:
    path_by_checksum = {checksum: path for path, checksum in manifest.checksums.items() if checksum.size}
    for path, expected in track_progress(manifest.checksums.items(), "Verifying", "files"):
        actual = compute_file_checksum(root / path)
        if actual is None:
            yield VerificationProblem(path, "missing", f"expected {expected.size:,} bytes")
        elif actual == expected or _is_updated_record(root, path, manifest):
            continue
        elif actual in path_by_checksum:
            yield VerificationProblem(path, "swapped", f"it has the content of {path_by_checksum[actual]}")
        elif actual.size < expected.size and not _has_end_marker(root / path, actual.size):
            yield VerificationProblem(path, "truncated", f"{actual.size:,} of {expected.size:,} bytes remain")
        else:
            detail = f"checksum mismatch; expected {expected.size:,} bytes, found {actual.size:,}"
            yield VerificationProblem(path, "edited", detail)


def _is_updated_record(root: Path, path: str, manifest: Manifest) -> bool:
    """An unfinished run may have added passes to a record, and not yet updated the manifest."""
    if manifest.is_finished or not (match := RECORD_PATH_PATTERN.fullmatch(path)):
        return False
    return bool((record := read_record(root, int(match[2]), match[1] or "")) and record.passes)


def _has_end_marker(path: Path, size_bytes: int) -> bool:
    with path.open("rb") as file:
        file.seek(max(size_bytes - 8, 0))
        return file.read().endswith(_END_MARKERS.get(path.suffix.lower(), b"\n"))


def _find_extra_files(root: Path, manifest: Manifest) -> Iterator[VerificationProblem]:
    for path in sorted(find_unlisted_files(root, manifest, (*FRAME_DIRECTORIES, "annotations"))):
        if path.endswith(".npy"):
            yield VerificationProblem(path, "extra", "Ultralytics would load it instead of the image")
        # An interrupted run has not yet added its frames to the manifest.
        elif manifest.complete or not GENERATED_FILE_PATTERN.fullmatch(path):
            yield VerificationProblem(path, "extra", "the manifest does not list it")


def _find_mislabelled_defects(store: RecordStore) -> Iterator[VerificationProblem]:
    """Check each recorded defect against its animal's mask and class."""
    is_defective: dict[str, bool] = {}  # by class name
    for sample in read_samples(store.root, store.key):
        record_path = format_record_path(sample.index, store.key)
        for animal in (animal for frame in sample.frames for animal in frame.annotations):
            errors, defects = list(find_defect_label_errors(animal)), animal.attributes.get("defects")
            has_defects = bool(defects)
            if defects is not None and is_defective.setdefault(animal.category, has_defects) != has_defects:
                errors.append(f"the class {animal.category} has animals both with and without defects")
            yield from (VerificationProblem(record_path, "mislabelled", error) for error in errors)


def _describe_remedy(manifest: Manifest, problems: list[VerificationProblem]) -> str:
    kinds = {problem.fault for problem in problems}
    steps = []
    if kinds & {"edited", "swapped", "extra"}:
        steps.append("Edited and extra files are kept, and read as your edits. Delete those that are not.")
    if "mislabelled" in kinds:
        steps.append("A wrong label is a bug in herdsynth. Please report it, with the recipe and seed.")
    if kinds - {"extra", "mislabelled"}:
        steps.append(_REMEDY_BY_DATASET_KIND[manifest.kind])
    return " ".join(steps)
