"""The result of a render or merge, and the messages for its failures."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from synth.datasets.edits import find_edits
from synth.datasets.layout import format_label_path
from synth.datasets.manifest import Manifest, Provenance
from synth.datasets.writer import RenderDirectory
from synth.errors import InputError
from synth.quality.coverage import CoverageEvaluator, describe_unmet_targets
from synth.recipes.rules import CoverageTarget
from synth.recipes.schema import SplitsSection, VideoSection
from synth.reports.dataset_report import report

MAX_LISTED_FAILURES = 5


@dataclass(frozen=True)
class DatasetResult:
    """`failures` holds error messages. It is empty if every frame passed and every target was met."""

    folder: Path
    manifest: Manifest
    new_frames: int
    seconds: float
    failures: tuple[str, ...]


class StoredRecipe(BaseModel):
    """The sections of a manifest's recipe that are needed to evaluate a dataset of any release.

    Unlike `Recipe`, it does not require the species, place or user files to exist on this machine.
    """

    place: str = ""  # the environment's name or path
    splits: SplitsSection = SplitsSection()
    coverage: tuple[CoverageTarget, ...] = ()
    video: VideoSection | None = None

    @property
    def clip_frames(self) -> int:
        return self.video.clip_frames if self.video else 1


def parse_stored_recipe(origin: Provenance) -> StoredRecipe:
    try:
        return StoredRecipe.model_validate(origin.recipe)
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(
            f"The recipe stored with {origin.name}, seed {origin.seed}, cannot be read "
            f"({'.'.join(map(str, detail['loc']))}: {detail['msg']}). If a later release wrote it, upgrade."
        ) from None


def finalise_output(
    dataset: RenderDirectory, sample_count: int, is_shard: bool
) -> tuple[Manifest, list[str]]:
    """Write the label files, manifest and report. Return the manifest and the failure messages."""
    # This differs from the requested recipe when the dataset of another generator version is relabelled.
    recipe = parse_stored_recipe(dataset.record_store.origin)
    targets = () if is_shard else recipe.coverage
    manifest = dataset.finalise_dataset(sample_count, CoverageEvaluator(targets, recipe.clip_frames))
    report(dataset.root)
    unmet_targets = describe_unmet_targets(targets, manifest.targets)
    return manifest, _describe_failed_frames(manifest, recipe.video) + unmet_targets


def describe_extra_images(directory: Path, manifest: Manifest) -> list[str]:
    """Report added images that have no labels. They belong to the user, so they are never moved."""
    edits = find_edits(directory, manifest)
    image_names = [name for name in edits.added_images if format_label_path(name) not in edits.added]
    if any(path.startswith("annotations/") for path in edits.changed):  # a COCO file may label them
        return []
    problem = "has no label file, so Ultralytics would learn it as background. Label it, or move it out."
    return [f"{directory / name} {problem}" for name in image_names[:MAX_LISTED_FAILURES]]


def _describe_failed_frames(manifest: Manifest, video: VideoSection | None) -> list[str]:
    """Return one message per cause of failure, with the details of the first frame that it affected."""
    failures_by_cause = defaultdict(list)
    for failure in manifest.failed:
        failures_by_cause[failure.reason.partition(":")[0]].append(failure)  # reasons are "cause: details"
    messages = []
    for failures in failures_by_cause.values():
        indices = [failure.take for failure in failures[:MAX_LISTED_FAILURES]]  # `take`: sample index
        numbers = ", ".join(str(video.get_first_frame_number(index) if video else index) for index in indices)
        if len(failures) > MAX_LISTED_FAILURES:
            numbers += f" and {len(failures) - MAX_LISTED_FAILURES} more"
        messages.append(f"Frame{'s' * (len(failures) > 1)} {numbers} failed: {failures[0].reason.strip()}.")
    if not messages and not manifest.complete:
        messages.append("Some frames are missing from the dataset. Run the same command again.")
    return messages
