"""The output directory of `predict`, `evaluate` and `count`.

A hidden index file lists every result, so that a later run replaces those files and no others. Each line is
a JSON string with a file name, except the last, which is a `_CompletionRecord`.
"""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

from synth.command_clock import get_command_start_ns
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.output_paths import (
    LOCK_FILE,
    RESULT_INDEX_PREFIX,
    lock_output_directory,
    validate_no_overlap,
    validate_output_directory,
)
from trainers.runs import RUN_METADATA_FILE

log = logging.getLogger(__name__)

BACKUP_DIRECTORY = ".herdsynth-previous"


class OutputConflictError(InputError):
    """The output directory was locked or changed after its validation. No input file is at fault."""


@dataclass(frozen=True)
class _CompletionRecord:
    """Absent if the command was killed, and in the index of release 0.3.0 or earlier."""

    end_time_ns: int
    sha256: dict[str, str]  # by file name


@dataclass(frozen=True)
class ResultDirectory:
    path: Path
    index_file: Path
    _used_names: set[str] = field(default_factory=set)

    def register_file(self, name: str) -> Path:
        """Add `name` to the index and return its path, with a number if the name is in use in any case."""
        candidates = (Path(name).with_stem(stem).as_posix() for stem in iter_numbered_names(Path(name).stem))
        unique_name = next(option for option in candidates if option.casefold() not in self._used_names)
        self._used_names.add(unique_name.casefold())
        with self.index_file.open("a", encoding="utf-8") as index_file:
            print(json.dumps(unique_name), file=index_file)
        (self.path / unique_name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / unique_name


@dataclass(frozen=True)
class ResultDestination:
    """A validated output path. Nothing is written until `open_directory` is called."""

    path: Path
    index_file: Path
    start_time_ns: int = field(default_factory=get_command_start_ns)

    @classmethod
    def from_options(
        cls, out: str | Path | None, kind: str, model: Path, inputs: Sequence[Path], name: str = ""
    ) -> Self:
        """Use `out`, or else a new directory `KIND/NAME` inside the run or beside the export.

        `kind` is predictions, evaluations or counts. `name` defaults to the stem of the first input.
        """
        if out is None:
            parent = (model if (model / RUN_METADATA_FILE).is_file() else model.parent) / kind
            out = _find_unused_path(parent, name or inputs[0].resolve().stem)
        path = expand_user_path(out)
        validate_no_overlap(path, inputs)
        destination = cls(path, path / f"{RESULT_INDEX_PREFIX}{kind}")
        # A lock file means a running or killed command. Fail now, instead of after the slow work.
        with lock_output_directory(path) if (path / LOCK_FILE).exists() else nullcontext():
            destination._find_previous_results()
        return destination

    @contextmanager
    def open_directory(self) -> Iterator[ResultDirectory]:
        """Create and lock the directory, and delete the results of an earlier run of the same command."""
        with ExitStack() as stack:
            try:
                stack.enter_context(lock_output_directory(self.path))
                paths = self._find_previous_results()
            except InputError as error:
                raise OutputConflictError(str(error)) from None
            if self._read_index()[1]:  # the digests prove that no file was edited
                for path in paths:
                    path.unlink()
            elif paths:
                self._move_to_backup(paths)
            self.index_file.write_bytes(b"")
            stack.callback(self._write_completion_record)
            yield ResultDirectory(self.path, self.index_file)

    def _find_previous_results(self) -> list[Path]:
        """Return the indexed files. Raise InputError for an added or edited file, or a concurrent command."""
        indexed_paths, record = self._read_index()

        def is_backup(path: Path) -> bool:
            return path.parent == self.path and path.name.startswith(BACKUP_DIRECTORY)

        own_paths = validate_output_directory(
            self.path, lambda path: path == self.index_file or path in indexed_paths or is_backup(path)
        )
        paths = [path for path in own_paths if path in indexed_paths]
        if record is None:
            return paths
        if self.start_time_ns < record.end_time_ns < time.time_ns():  # a later time is another host's clock
            raise InputError(
                f"Another process wrote its results to {self.path} while this command was running. "
                "Choose another --out."
            )
        for path in paths:
            if record.sha256.get(name := indexed_paths[path]) != _compute_digest(path):
                raise InputError(
                    f"--out {self.path} contains {name}, which was edited after it was written. "
                    "Move that file, or choose another --out."
                )
        return paths

    def _read_index(self) -> tuple[dict[Path, str], _CompletionRecord | None]:
        """Return the name of each indexed file that exists, by path, and the completion record."""
        names, record = {}, None
        for line in self.index_file.read_bytes().splitlines() if self.index_file.is_file() else ():
            with suppress(ValueError, TypeError):  # a power cut can truncate the last line
                entry = json.loads(line)
                if not isinstance(entry, str):
                    record = _CompletionRecord(**entry)
                elif (self.path / entry).is_file():
                    names[self.path / entry] = entry
        return names, record

    def _write_completion_record(self) -> None:
        digests = {name: _compute_digest(path) for path, name in self._read_index()[0].items()}
        with self.index_file.open("a", encoding="utf-8") as index_file:
            print(json.dumps(vars(_CompletionRecord(time.time_ns(), digests))), file=index_file)

    def _move_to_backup(self, paths: Sequence[Path]) -> None:
        backup_directory = _find_unused_path(self.path, BACKUP_DIRECTORY)
        for path in paths:
            backup_path = backup_directory / path.relative_to(self.path)
            backup_path.parent.mkdir(parents=True, exist_ok=True)
            path.rename(backup_path)
        log.warning("Moved the earlier results to %s, since they may have been edited.", backup_directory)


class ResultWriter(ExitStack):
    """Opens the output directory on the first write, so that invalid input deletes no earlier results."""

    def __init__(self, destination: ResultDestination) -> None:
        super().__init__()
        self._destination = destination

    @cached_property
    def _directory(self) -> ResultDirectory:
        return self.enter_context(self._destination.open_directory())


def iter_numbered_names(name: str) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3` and so on."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _find_unused_path(parent: Path, name: str) -> Path:
    return next(path for path in map(parent.joinpath, iter_numbered_names(name)) if not path.exists())


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
