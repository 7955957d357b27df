"""Atomic writes, disk space checks, and the location of bundled data."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from synth.errors import SynthError

log = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"


def expand_user_path(path: str | Path) -> Path:
    """Expand `~`. Call this on every user-supplied path: quoted arguments and Python strings keep it."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises on an unknown ~user)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds, and otherwise deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield partial_path
        partial_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial_path)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial_path.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with replace_atomically(path) as partial_path:
        partial_path.write_bytes(content.encode() if isinstance(content, str) else content)


def require_disk_space(
    directory: Path, estimated_bytes: int, remedy: str, overestimate_factor: float = 2
) -> None:
    """Log the estimate. Raise SynthError if it cannot fit even when divided by `overestimate_factor`."""
    existing = next(path for path in (directory.absolute(), *directory.absolute().parents) if path.exists())
    free_bytes = shutil.disk_usage(existing).free
    message = (
        f"{directory} needs about {_format_size(estimated_bytes)} more, "
        f"and its disk has {_format_size(free_bytes)} free."
    )
    if estimated_bytes > overestimate_factor * free_bytes:
        raise SynthError(f"{message} Free some space, choose an --out on another disk, or {remedy}.")
    if estimated_bytes > free_bytes:
        message += " If it fills up, free some space and run the same command again."
    log.info("%s", message)


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.0f} MB"


def get_bundled_directory(name: str) -> Path:
    """Return a directory such as `assets`: inside the package in a wheel, and beside it in a checkout."""
    package_directory = Path(__file__).parent
    wheel_directory = package_directory / "shipped" / name
    return wheel_directory if wheel_directory.is_dir() else package_directory.parent / name


def expand_user_paths(paths: str | Path | Iterable[str | Path]) -> list[Path]:
    """Apply `expand_user_path` to one path or to several."""
    return list(map(expand_user_path, [paths] if isinstance(paths, str | Path) else paths))
