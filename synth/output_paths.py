"""The output policy of every command: validate the path without writing, then lock it and write.

A command replaces only files that it wrote itself, and never writes into one of its inputs.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from synth.errors import InputError
from synth.filesystem import PARTIAL_SUFFIX

type PathPredicate = Callable[[Path], bool]

LOCK_FILE = ".herdsynth.lock"
RESULT_INDEX_PREFIX = ".herdsynth-"  # of the file that lists the results of a model in a directory
_PARTIAL_FILE_ENDING = f".[0-9]*{PARTIAL_SUFFIX}"  # `replace_atomically` writes .NAME.PID.partial
_IGNORED_FILE_PATTERNS = (
    *(f"*{LOCK_FILE}", f".*{_PARTIAL_FILE_ENDING}", "*.cache", ".gitkeep", ".gitignore"),
    *(".ipynb_checkpoints", ".DS_Store", "._*", "Thumbs.db", "desktop.ini", "lost+found"),
)


def is_ignored_file(path: Path) -> bool:
    """Return True for lock files, partial files, and the metadata of file managers and other tools."""
    return any(fnmatchcase(path.name, pattern) for pattern in _IGNORED_FILE_PATTERNS)


def validate_no_overlap(output_path: Path, input_paths: Iterable[Path | None]) -> None:
    """Raise InputError if `output_path` is, contains or is inside an input, after resolving symlinks."""
    resolved_output = output_path.resolve()
    for input_path in filter(None, input_paths):
        resolved_input = input_path.resolve()
        if resolved_output.is_relative_to(resolved_input) or resolved_input.is_relative_to(resolved_output):
            raise InputError(
                f"--out {output_path} overlaps the input {input_path}, which is never modified. "
                "Choose a separate path."
            )


def validate_output_file(
    path: Path, suffixes: Sequence[str], is_replaceable: PathPredicate | None = None
) -> None:
    """Raise InputError unless `path` has one of `suffixes`, and is new or a file that `is_replaceable`."""
    _validate_not_files(path, path.parents)
    if path.exists() and not (path.is_file() and is_replaceable and is_replaceable(path)):
        raise InputError(
            f"--out {path} already exists and will not be overwritten. Delete it, or choose another name."
        )
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--out {path} must end in {' or '.join(suffixes)}.")


def validate_output_directory(directory: Path, is_own_output: PathPredicate | None = None) -> list[Path]:
    """Raise InputError unless `directory` is new or contains only ignored files and this command's output.

    Return the paths for which `is_own_output` is True. A subdirectory for which it is True is not searched.
    """
    _validate_not_files(directory, (directory, *directory.parents))
    own_paths, unvisited = [], sorted(directory.glob("*"), reverse=True)
    while unvisited:
        path = unvisited.pop()
        if is_ignored_file(path):
            continue
        if is_own_output and is_own_output(path):
            own_paths.append(path)
        elif path.is_dir() and not path.is_symlink():
            unvisited += sorted(path.iterdir(), reverse=True)
        else:
            raise InputError(
                f"--out {directory} already contains {path.relative_to(directory)}. "
                "Choose a new or empty directory."
            )
    return own_paths


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`, and delete the partial files that a killed process left in it."""
    with _hold_lock(directory / LOCK_FILE, directory):
        for parent, subdirectories, file_names in directory.walk():
            # A subdirectory with its own lock file belongs to another command, which may be running.
            subdirectories[:] = [
                name for name in subdirectories if not os.path.lexists(parent / name / LOCK_FILE)
            ]
            for name in file_names:
                if fnmatchcase(name, f".*{_PARTIAL_FILE_ENDING}"):
                    (parent / name).unlink(missing_ok=True)
        yield


@contextmanager
def lock_output_file(path: Path) -> Iterator[None]:
    """Lock one file name, and delete its partial files. Other files in the directory stay writable."""
    with _hold_lock(path.with_name(f".{path.name}{LOCK_FILE}"), path):
        for partial_file in path.parent.glob(f".{glob.escape(path.name)}{_PARTIAL_FILE_ENDING}"):
            partial_file.unlink(missing_ok=True)
        yield


def _validate_not_files(output_path: Path, directories: Iterable[Path]) -> None:
    if file := next(filter(Path.is_file, directories), None):
        raise InputError(f"--out {output_path}: {file} is a file, not a directory. Choose another path.")


@contextmanager
def _hold_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is writing to {output_path}. Wait for it to finish, or choose another --out."
        ) from None
    with lock:
        try:
            yield
        finally:
            # Unlinking before the release is race-free: filelock rejects a lock on an unlinked inode.
            with suppress(OSError):
                lock_path.unlink()
