"""The policy for images without shapes: one is a background only on evidence that someone reviewed it.

A label file that was saved for the image is evidence, and so is a submitted task or a tag such as `empty`.
A missing label file is not, nor is an entry that a tool exports for every image of a project.
"""

import re
from collections.abc import Iterable, Sequence

from synth.importing.raw_annotations import RawImageLabels

_BACKGROUND_TAG = re.compile(r"background|empty|negative|none|nothing|null|no[ _-]?(animal|object)s?")


def is_background_tag(name: object) -> bool:
    """Return True if an image-level tag states that the image shows no object."""
    return isinstance(name, str) and bool(_BACKGROUND_TAG.fullmatch(name.strip(" _").casefold()))


def mark_empty_as_unlabelled(images: Iterable[RawImageLabels]) -> None:
    """Apply the policy to an export that lists every image, whether or not anyone opened it."""
    for image in images:
        if not (image.shapes or image.errors):
            image.is_labelled = False


def mark_empty_if_majority(images: Sequence[RawImageLabels]) -> None:
    """Apply the policy to one file from an unknown tool. If most entries are empty, it may be unfinished."""
    if 2 * sum(not (image.shapes or image.errors) for image in images) > len(images):
        mark_empty_as_unlabelled(images)
