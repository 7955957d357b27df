"""Replacing the output directory of an import in one step, under its lock."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from synth import output_paths
from synth.datasets.edits import find_edits
from synth.datasets.folder import DATASET_REPORT_FILE
from synth.datasets.manifest import MANIFEST_FILE, Checksum, compute_file_checksum, read_manifest
from synth.errors import InputError

STAGING_DIRECTORY = ".importing"


def _find_previous_import(output_directory: Path, source_id: str) -> list[Path]:
    """Return the files of a previous import of this source, with the manifest last.

    Raise InputError if `output_directory` contains an edited file or any other file.
    """
    staging = output_directory / STAGING_DIRECTORY
    checksums: set[tuple[Path, Checksum | None]] = set()
    for directory in (output_directory, staging):  # after an interrupted move, the manifest is still staged
        with suppress(InputError):
            manifest = read_manifest(directory)
            if manifest.imported.get("source_id") == source_id:
                checksums |= {(output_directory / name, value) for name, value in manifest.checksums.items()}
    unchecked_files = output_directory / MANIFEST_FILE, output_directory / DATASET_REPORT_FILE

    def is_previous_output(path: Path) -> bool:
        if not (checksums and path.is_file()):
            return path == staging
        if path in unchecked_files or (path, compute_file_checksum(path)) in checksums:
            return True
        raise InputError(
            f"--out {output_directory} already contains {path.relative_to(output_directory)}, which was "
            "edited or added after the previous import. Choose another --out, or delete that file."
        )

    is_complete = checksums and not (staging / MANIFEST_FILE).exists()
    if is_complete and (removed := find_edits(output_directory, read_manifest(output_directory)).removed):
        raise InputError(
            f"--out {output_directory}: {min(removed)} was deleted after the previous import, and would be "
            "restored. Choose another --out."
        )
    paths = output_paths.validate_output_directory(output_directory, is_previous_output)
    return sorted((path for path in paths if path != staging), key=lambda path: path.name == MANIFEST_FILE)


@contextmanager
def stage_import(output_directory: Path, source_id: str) -> Iterator[Path]:
    """Lock the output and yield a staging directory. If the block succeeds, its files replace the import."""
    staging = output_directory / STAGING_DIRECTORY
    _find_previous_import(output_directory, source_id)  # reject an unusable --out before writing to it
    with _remove_if_unused(output_directory), output_paths.lock_output_directory(output_directory):
        if (staging / MANIFEST_FILE).exists() and not (output_directory / MANIFEST_FILE).exists():
            for path in _find_previous_import(output_directory, source_id):  # left by an interrupted move
                path.unlink()
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            previous_files = _find_previous_import(output_directory, source_id)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        for path in previous_files:
            path.unlink()
        staged_files = (
            path for path in staging.rglob("*") if path.is_file() and not output_paths.is_ignored_file(path)
        )
        for path in sorted(staged_files, key=lambda path: path.name == MANIFEST_FILE):
            target = output_directory / path.relative_to(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        shutil.rmtree(staging)


@contextmanager
def _remove_if_unused(directory: Path) -> Iterator[None]:
    """Remove `directory` and its parents if they are new, and still empty after the block."""
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        yield
    finally:
        with suppress(OSError):
            for path in new_directories:
                path.rmdir()
