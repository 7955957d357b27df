"""Replacing the files that derive from records, without overwriting a user's edits.

New content is staged in partial files. The manifest then lists both the new and the superseded checksums,
and only after that are the files renamed. Wherever a run is interrupted, each generated file therefore
matches a checksum in the manifest, and any other content is an edit.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from synth.datasets.damage import is_truncated_text
from synth.datasets.edits import DatasetEdits, is_edited_file
from synth.datasets.layout import SET_ASIDE_DIRECTORY, format_path_list
from synth.datasets.manifest import Checksum, Manifest, compute_file_checksum, flush_file, write_manifest
from synth.filesystem import PARTIAL_SUFFIX

log = logging.getLogger(__name__)

FLUSH_THREAD_COUNT = 32  # concurrent flushes share one commit of the file system's journal


class GeneratedFileWriter(ExitStack):
    """Stages files, and adds their checksums to `manifest`. On exit, uncommitted files are deleted.

    `previous` is the manifest that describes the files in `root`. Without it, every file is replaced.
    """

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        previous: Manifest | None = None,
        edits: DatasetEdits | None = None,
    ) -> None:
        super().__init__()
        self.root, self.manifest, self.edits = root, manifest, edits or DatasetEdits()
        self._previous = previous
        self._superseded: dict[str, Checksum | None] = {}  # has a key for each staged file
        self._kept_paths: list[str] = []
        self._displaced_paths: list[str] = []
        self.callback(self._delete_staged_files)

    def locate_file(self, path: str) -> Path:
        return self.root / self.edits.locate_file(path)

    def write_text(self, path: str, text: str) -> None:
        content = text.encode()
        if self._should_replace(path, Checksum.from_bytes(content), content):
            self._create_partial_path(path).write_bytes(content)

    @contextmanager
    def stage_file(self, path: str) -> Iterator[Path]:
        """Yield the path at which to write the content of `path`."""
        self._superseded[path] = None
        yield (partial_path := self._create_partial_path(path))
        del self._superseded[path]
        if not self._should_replace(path, Checksum.from_file(partial_path), partial_path):
            partial_path.unlink()

    def link_file(self, path: str, source_path: str) -> None:
        """Generate `path` as a hard link to `source_path`, or as a copy on a file system without links."""
        source = self.locate_file(source_path)
        if self._should_replace(path, self.manifest.checksums[source_path]):
            if not source.exists():
                del self._superseded[path]
                return
            try:
                self._create_partial_path(path).hardlink_to(source)
            except OSError:
                shutil.copyfile(source, self._create_partial_path(path))

    def reuse_file(self, path: str, checksum: Checksum) -> bool:
        """List `path` with `checksum` without writing it. Return False if it must be generated again."""
        is_reusable = not self._should_replace(path, checksum)
        self._superseded.pop(path, None)
        return is_reusable

    def commit_files(self) -> None:
        """Move the staged files into place, and write the manifest."""
        # After a power cut, an unflushed label file would read as one that the user emptied.
        flushed_paths = (
            self._get_partial_path(path) for path in self._superseded if not path.endswith(".jpg")
        )
        with ThreadPoolExecutor(FLUSH_THREAD_COUNT) as executor:
            list(executor.map(flush_file, flushed_paths))
        set_files_aside(self.root, self._displaced_paths, "because the generated content changed")
        if self._superseded and self._previous:
            update = {"complete": False, "failed": [], "superseded": self._superseded}
            write_manifest(self.root, self.manifest.model_copy(update=update))
        for path in self._superseded:
            self._get_partial_path(path).replace(self.locate_file(path))
        self._superseded = {}
        write_manifest(self.root, self.manifest)
        self._log_kept_edits()

    def _should_replace(self, path: str, checksum: Checksum, content: bytes | Path | None = None) -> bool:
        """Identical content is not replaced, which preserves the modification time that caches rely on."""
        self.manifest.checksums[path] = checksum
        file, previous = self.locate_file(path), self._previous
        actual = compute_file_checksum(file)
        if actual == checksum or path in self.edits.removed:
            return False
        is_edited = previous and (path in self.edits.changed or is_edited_file(file, path, previous))
        if previous and is_edited and not self._is_truncated(file, content):
            if self._can_keep_edit(path, checksum, previous):
                self._kept_paths.append(path)
                return False
            self._displaced_paths.append(self.edits.locate_file(path))
        self._superseded[path] = actual
        return True

    def _is_truncated(self, file: Path, content: bytes | Path | None) -> bool:
        if content is None or file.suffix == ".mp4":
            return False
        return is_truncated_text(
            file.read_bytes(), content.read_bytes() if isinstance(content, Path) else content
        )

    def _can_keep_edit(self, path: str, checksum: Checksum, previous: Manifest) -> bool:
        """`edits` was validated before the run. Other files were edited during it, or have no checksum."""
        if path in self.edits.changed or previous.checksums.get(path) == checksum:
            return True
        return path.startswith("labels/") and previous.labels == self.manifest.labels

    def _log_kept_edits(self) -> None:
        edits = self.edits
        kept_images = (path for path in edits.changed if path.startswith("images/"))
        if paths := {*self._kept_paths, *kept_images}:
            remedy = "Label settings do not apply to them. Delete a file to have it regenerated"
            names = format_path_list(map(edits.locate_file, paths))
            log.warning("Kept the edited files in %s: %s. %s.", self.root, names, remedy)
        if paths := {path for path in edits.removed if path.startswith("images/")}:
            remedy = "To regenerate a frame, also delete its file in records/"
            log.warning(
                "These frames of %s stay deleted: %s. %s.", self.root, format_path_list(paths), remedy
            )

    def _get_partial_path(self, path: str) -> Path:
        file = self.locate_file(path)
        return file.with_name(f".{file.name}.{os.getpid()}{PARTIAL_SUFFIX}")

    def _create_partial_path(self, path: str) -> Path:
        partial_path = self._get_partial_path(path)
        partial_path.parent.mkdir(parents=True, exist_ok=True)
        return partial_path

    def _delete_staged_files(self) -> None:
        for path in self._superseded:
            self._get_partial_path(path).unlink(missing_ok=True)


def set_files_aside(root: Path, paths: list[str], reason: str) -> None:
    """Move `paths` into `set_aside/`, with a numeric suffix where a name is in use."""
    for path in paths:
        names = (f"{path}.{number}" if number else path for number in count())
        destinations = (root / SET_ASIDE_DIRECTORY / name for name in names)
        destination = next(destination for destination in destinations if not destination.exists())
        destination.parent.mkdir(parents=True, exist_ok=True)
        (root / path).replace(destination)
    if paths:
        log.warning("Moved to %s, %s: %s.", root / SET_ASIDE_DIRECTORY, reason, format_path_list(paths))
