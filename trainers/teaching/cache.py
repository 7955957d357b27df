"""Intermediate results on disk, so that interrupted labelling resumes."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synth.datasets.coco import serialise_json
from synth.filesystem import write_atomically
from trainers.tiling import ImageArray

SAMPLED_BYTES = 4096


@dataclass(frozen=True)
class ResultCache:
    """Entries are named by a hash of their inputs, so a rerun with other inputs never reads a stale one."""

    directory: Path

    def load_or_compute(self, key: str, rgb: ImageArray, compute: Callable[[], Any]) -> Any:
        """Return the result of `compute` for the image `rgb`, after a round trip through JSON."""
        path = (
            self.directory
            / f"{compute_digest(key, rgb.shape, hashlib.sha256(rgb.tobytes()).hexdigest())}.json"
        )
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return json.loads(path.read_bytes())
        write_atomically(path, content := serialise_json(compute()))
        return json.loads(content)


def compute_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def identify_file(path: Path) -> str:
    """Hash the size and the middle of a file, so that hours of video are not read. It ignores the path."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - SAMPLED_BYTES, 0) // 2)
        return compute_digest(size, file.read(SAMPLED_BYTES))
