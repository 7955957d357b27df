"""A run's JSON files inside an exported `.pt` file, which is a ZIP archive. Reading them needs no torch.

They are not part of the pickle, so a checkpoint that Ultralytics saves after further training has none.
"""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from synth.errors import InputError

CHECKPOINT_SUFFIX = ".pt"
MAX_FILE_BYTES = 2**30


def embed_files(checkpoint_path: Path, files: Mapping[str, str]) -> None:
    with zipfile.ZipFile(checkpoint_path, "a") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(_get_member_name(archive, name)), text)


def read_embedded_file(checkpoint_path: Path, name: str) -> bytes | None:
    """Return None if `checkpoint_path` is not a ZIP archive, or does not embed the file `name`."""
    if not zipfile.is_zipfile(checkpoint_path):
        return None
    try:
        with (
            zipfile.ZipFile(checkpoint_path) as archive,
            archive.open(_get_member_name(archive, name)) as file,
        ):
            return file.read(MAX_FILE_BYTES)
    except LookupError:
        return None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{checkpoint_path} is damaged ({error}). Copy it again.") from None


def _get_member_name(archive: zipfile.ZipFile, name: str) -> str:
    root = archive.namelist()[0].partition("/")[0]  # torch requires all members to be in this directory
    return f"{root}/herdsynth/{name}"
