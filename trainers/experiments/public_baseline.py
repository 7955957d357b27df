"""The default public detector, untuned, as a baseline of `synth compare`."""

import logging
from dataclasses import dataclass

from synth.datasets.annotations import Dataset
from synth.errors import SynthError
from trainers.evaluation.metrics import DetectionMatches
from trainers.evaluation.runner import match_dataset
from trainers.inference.detector import open_animal_detector, open_detector
from trainers.inference.public_classes import UnknownClassError
from trainers.inference.public_models import DEFAULT_PUBLIC_MODEL

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublicBaseline:
    note: str  # how it was scored, or why it was not
    matches: DetectionMatches | None = None
    confidence: float = 0


def score_public_baseline(test: Dataset, device: str) -> PublicBaseline:
    """Score the boxes of the default public detector. A failure is reported in the result's `note`."""
    names = [category.name for category in test.categories]
    subject = f"The public detector, {DEFAULT_PUBLIC_MODEL},"
    log.info("Run %s", DEFAULT_PUBLIC_MODEL)
    try:
        if len(names) == 1:
            detector, mapping = open_animal_detector(names[0], device), f"every animal class as {names[0]}"
        else:
            detector = open_detector(
                DEFAULT_PUBLIC_MODEL, device, model_classes={name: name for name in names}
            )
            mapping = "classes matched by name"
        note = f"{subject} is untuned and scored on boxes at {detector.card.tiling}, with {mapping}."
        return PublicBaseline(note, match_dataset(detector, test), detector.card.confidence)
    except UnknownClassError:
        return PublicBaseline(f"{subject} was not scored, since it cannot distinguish {', '.join(names)}.")
    except SynthError as error:
        return PublicBaseline(f"{subject} was not scored. {error}")
