"""What a run was trained on: its images, to keep them out of scores, and its class mappings."""

from collections.abc import Iterable, Sequence
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from synth.datasets.annotations import LabelledImage
from synth.errors import InputError
from synth.filesystem import write_atomically
from trainers.embedded_files import read_embedded_file
from trainers.image_identity import (
    CopyIndex,
    ImageContent,
    ImageIdentity,
    compute_file_digest,
    identify_images,
)

PROVENANCE_FILE = "seen.json"  # lists the training and validation images


class ProvenanceEntry(BaseModel):
    """One training dataset. Releases up to 0.3.0 stored no `class_names` or `signatures`."""

    path: str  # of the dataset
    real: bool  # False for synthetic data
    classes: dict[str, str | None] = {}  # the `--classes` mapping used in training
    class_names: list[str] = []  # the dataset's classes before that mapping
    digests: list[str]  # of its training and validation images
    signatures: list[str] = Field(default=[], repr=False)  # of the same images
    centres: list[str | None] = Field(default=[], repr=False)  # for each signature, as in `ImageContent`

    @property
    def is_legacy(self) -> bool:
        """True if a release up to 0.3.0 wrote this entry. Those releases generated other splits."""
        return not self.class_names

    def list_contents(self) -> list[ImageContent]:
        return list(starmap(ImageContent, zip_longest(self.signatures, self.centres)))

    def with_contents(self, identities: Iterable[ImageIdentity]) -> Self:
        contents = sorted({content for identity in identities for content in identity.contents}, key=str)
        signatures, centres = [item.signature for item in contents], [item.centres for item in contents]
        return self.model_copy(update={"signatures": signatures, "centres": centres})

    def recover_contents(self) -> Self:
        """If no signatures were stored, return a copy with those of the images that are still in `path`."""
        if self.signatures or not self.path:
            return self
        from synth.importing.load import load_source  # slow to import

        try:
            images, digests = load_source(self.path, split_version=1).dataset.images, set(self.digests)
        except InputError:
            return self
        images = tuple(image for image in images if compute_file_digest(image.path) in digests)
        return self.with_contents(identify_images(images).values())


class TrainingProvenance(BaseModel):
    format_version: Literal[1] = 1
    sources: list[ProvenanceEntry] = []  # in training order, starting with those of an `--init` run

    def find_training_images(self, images: Sequence[LabelledImage]) -> set[Path]:
        """Return the paths of the `images` that the model was trained or validated on, in any encoding."""
        if not self.sources:
            return set()
        index = CopyIndex(
            (digest for source in self.sources for digest in source.digests),
            (content for source in self.sources for content in source.recover_contents().list_contents()),
        )
        identities = identify_images(images)
        return {image.path for image in images if index.contains_image(image, identities[image.path])}

    def strip_paths(self) -> "TrainingProvenance":
        """Return a copy without local paths, for embedding in an export."""
        sources = [source.recover_contents().model_copy(update={"path": ""}) for source in self.sources]
        return TrainingProvenance(sources=sources)


def read_provenance(run: Path) -> TrainingProvenance:
    """`run` is a run directory or a checkpoint. Only a `.pt` file from `synth export` has provenance."""
    if run.is_file():
        path, content = run, read_embedded_file(run, PROVENANCE_FILE)
    else:
        content = path.read_bytes() if (path := run / PROVENANCE_FILE).exists() else None
    if content is None:
        return TrainingProvenance()
    try:
        return TrainingProvenance.model_validate_json(content)
    except ValidationError as error:
        raise InputError(
            f"{path}: corrupt, or written by a newer herdsynth. Restore it from a backup, or upgrade."
        ) from error


def write_provenance(run: Path, sources: Iterable[ProvenanceEntry]) -> None:
    write_atomically(run / PROVENANCE_FILE, TrainingProvenance(sources=list(sources)).model_dump_json())
