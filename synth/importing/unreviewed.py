"""Recognising the pre-annotations of `synth select` and `synth predict` that nobody has reviewed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from synth.importing import raw_annotations as raw
from synth.importing.file_index import FileIndex

UNREVIEWED_TAG = "unreviewed"  # on each image in CVAT XML
UNREVIEWED_DIGESTS_FILE = "unreviewed.sha256"  # beside COCO and YOLO files, which have no tags
UNREVIEWED_REASON = (
    "pre-annotations that nobody has reviewed (submit them in Label Studio, delete their "
    f"{UNREVIEWED_TAG} tags in CVAT, or for COCO and YOLO delete {UNREVIEWED_DIGESTS_FILE})"
)


def format_digests(texts: Mapping[str, str]) -> str:
    """Return UNREVIEWED_DIGESTS_FILE, in the format of `sha256sum`, for the `texts` of files by name."""
    return "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in texts.items())


def find_unreviewed_files(files: FileIndex) -> set[Path]:
    """Return the label files that an UNREVIEWED_DIGESTS_FILE lists, and that have not changed since."""
    paths = set()
    for digests_file in files.find_by_suffix(".sha256"):
        for _, line in raw.read_lines(digests_file) if digests_file.name == UNREVIEWED_DIGESTS_FILE else ():
            digest, _, name = line.partition("  ")
            if (path := digests_file.parent / name).is_file():
                content = path.read_bytes().replace(b"\r\n", b"\n")  # git converts line endings on Windows
                paths |= {path} if hashlib.sha256(content).hexdigest() == digest else set()
    return paths
