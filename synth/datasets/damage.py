"""Distinguishing a damaged file, which may be overwritten, from an edited one, which may not."""

from pathlib import Path

from synth.datasets.manifest import Checksum
from synth.datasets.pictures import IMAGE_SUFFIXES, UnreadableImageError, read_picture

_END_MARKER_BY_SIGNATURE = {b"\xff\xd8": b"\xff\xd9", b"\x89PNG": b"IEND\xaeB`\x82"}  # JPEG and PNG
_TEXT_ZERO_RUN, _IMAGE_ZERO_RUN = bytes(4), bytes(64)  # blocks that were not flushed read as zeros


def is_damaged_file(path: Path, generated: Checksum | None) -> bool:
    """Return True if the file `path`, which does not match `generated`, is truncated or zero-filled.

    A text file with a syntax error is not damaged, and neither is an empty file of label rows.
    """
    content, suffix = path.read_bytes(), path.suffix.lower()
    is_shorter = not generated or len(content) < generated.size
    if suffix in IMAGE_SUFFIXES:
        is_truncated = is_shorter and any(
            content.startswith(signature) and end_marker not in content[-64:]
            for signature, end_marker in _END_MARKER_BY_SIGNATURE.items()
        )
        is_zero_filled = bool(generated and len(content) == generated.size and _IMAGE_ZERO_RUN in content)
        return is_truncated or is_zero_filled or not _is_decodable(path)
    if suffix == ".mp4":
        return b"moov" not in content  # the index, which is written last
    if _TEXT_ZERO_RUN in content or (not content and suffix != ".txt"):
        return True
    if suffix == ".json":  # a COCO file ends by closing an array and the document
        is_closed = b"".join(content[-64:].split()).endswith(b"]}")
        return is_shorter and not is_closed and content.count(b"{") > content.count(b"}")
    return suffix == ".yaml" and is_shorter and b"names" not in content


def is_truncated_text(content: bytes, generated: bytes) -> bool:
    """Return True if `content` is `generated` cut off inside a line. Deleting whole lines is an edit."""
    is_inside_line = content[-1:] not in (b"", b"\n") and generated[len(content) :][:1] not in (b"", b"\n")
    return is_inside_line and generated.startswith(content)


def _is_decodable(path: Path) -> bool:
    try:
        read_picture(path)
    except UnreadableImageError:
        return False
    return True
