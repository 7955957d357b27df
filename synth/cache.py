"""A size-limited LRU disk cache of NumPy arrays. Deleting it changes no result."""

import hashlib
import logging
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from synth.filesystem import PARTIAL_SUFFIX, expand_user_path, replace_atomically

type Arrays = dict[str, np.ndarray]

MAX_CACHE_BYTES = 2**30
CACHE_FILE_SUFFIX = ".herdsynth.npz"  # eviction spares other files, wherever HERDSYNTH_CACHE points

log = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    return expand_user_path(os.environ.get("HERDSYNTH_CACHE") or user_cache_path("herdsynth")) / "arrays"


def compute_source_digest(directory: Path) -> str:
    """Return the SHA-256 of `directory`'s Python files, for cache keys that must change with the code."""
    paths = sorted(directory.glob("*.py"))
    if not paths:  # a constant digest would keep stale entries valid after a package is renamed
        raise FileNotFoundError(f"{directory} contains no Python source files to digest")
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def load_or_build_arrays(key: str, build: Callable[[], Arrays]) -> Arrays:
    """Return the cached arrays, or call `build` and cache them. `key` must cover every input of `build`."""
    path = get_cache_directory() / (hashlib.sha256(key.encode()).hexdigest()[:40] + CACHE_FILE_SUFFIX)
    # Corruption raises many exception types; the archive's CRCs detect whatever still parses.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        members = ((name, BytesIO(archive.read(name))) for name in archive.namelist())
        arrays = {name.removesuffix(".npy"): np.lib.format.read_array(member) for name, member in members}
        if archive.comment == str(len(arrays)).encode():
            with suppress(OSError):
                os.utime(path)
            return arrays
    arrays = build()
    try:
        _write_archive(path, arrays)
        _evict_entries(path.parent)
    except OSError as error:
        log.debug("Cannot write to the cache in %s: %s", path.parent, error)
    return arrays


def _write_archive(path: Path, arrays: Arrays) -> None:
    with replace_atomically(path) as partial_path, zipfile.ZipFile(partial_path, "w") as archive:
        archive.comment = str(len(arrays)).encode()  # a corrupt central directory can omit members
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries and partial files until `MAX_CACHE_BYTES` remain."""
    entries = []
    for entry in os.scandir(directory):
        if CACHE_FILE_SUFFIX in entry.name and entry.name.endswith((CACHE_FILE_SUFFIX, PARTIAL_SUFFIX)):
            with suppress(OSError):  # another worker deleted it
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
    total_bytes = 0
    for _, size_bytes, path in sorted(entries, reverse=True):
        total_bytes += size_bytes
        if total_bytes > MAX_CACHE_BYTES:
            with suppress(OSError):
                Path(path).unlink()
