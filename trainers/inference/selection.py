"""`synth select`: choose the frames most worth labelling, and pre-annotate them."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.filesystem import expand_user_paths
from synth.importing.load import load_source
from synth.numerics import sample_evenly
from synth.progress import track_progress
from synth.reports.html import encode_thumbnail, write_page
from trainers.footage.sampling import SampledFrame, sample_frames
from trainers.inference.detections import Detections
from trainers.inference.detector import open_detector, validate_confidence
from trainers.inference.outputs import ResultDestination
from trainers.inference.preannotation_formats import FormatName
from trainers.inference.preannotations import PreannotationWriter, validate_format
from trainers.inference.public_classes import ModelClassesOption
from trainers.inference.public_models import get_output_base
from trainers.inference.writers import draw_detections
from trainers.runs import RunMetadata

log = logging.getLogger(__name__)

MAX_REPORT_FRAMES, THUMBNAIL_SIZE_PX = 60, 640

type Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class SelectionResult:
    out: Path
    report: Path
    confidence: float
    images: list[Path]  # the selected frames, in `out`
    detection_count: int

    def __str__(self) -> str:
        summary = (
            f"Selected {len(self.images):,} frames, with "
            f"{self.detection_count:,} model-labelled objects at a confidence of {self.confidence:.3g}."
        )
        caveat = (
            "Nobody has reviewed them, so they do not measure the model's accuracy."
            if self.detection_count
            else "Check that the footage shows animals, or lower --confidence."
        )
        return f"{summary}\n{caveat}\nFrames to label: {self.out}\nReport: {self.report}"


def select(
    source: Paths,
    model: str | Path,
    out: str | Path,
    *,
    count: int = 30,
    format: FormatName = "cvat",
    exclude: Paths = (),
    confidence: float | None = None,
    device: str | None = None,
    model_classes: ModelClassesOption = None,
    input_px: int | None = None,
    tiles: int = 1,
) -> SelectionResult:
    """Write up to `count` frames of images and videos to `out`, with pre-annotations and `report.html`.

    The frames are as diverse as possible, and `model` only pre-annotates them. Frames near those of the
    datasets `exclude` are skipped. `model_classes`, `input_px` and `tiles` apply to a public detector.
    """
    validate_confidence(confidence)
    validate_format(format)
    if count < 1:
        raise InputError(f"--count {count}: give a number of frames, such as 30.")
    sources, excluded = expand_user_paths(source), expand_user_paths(exclude)
    destination = ResultDestination.from_options(out, "selection", get_output_base(model), sources + excluded)
    detector = open_detector(model, device, model_classes=model_classes, input_px=input_px, tiles=tiles)
    confidence = detector.card.confidence if confidence is None else confidence
    datasets = map(load_source, excluded)
    labelled = [image for entry in datasets for image in (*entry.dataset.images, *entry.gap_frames.images)]

    with (
        tempfile.TemporaryDirectory(prefix="herdsynth-") as temporary_directory,
        PreannotationWriter(destination, detector.card, format) as writer,
    ):
        frames = sample_frames(sources, count, Path(temporary_directory), labelled)
        if len(frames) < count:
            log.warning("The footage has only %d distinct, usable frames for --count %d.", len(frames), count)
        selected = [
            (frame, detector.detect(read_picture(frame.path), confidence))
            for frame in track_progress(frames, "Detecting", "frames")
        ]
        counts = [len(entry) for _, entry in selected]
        images = [
            writer.write_frame(frame.path, entry, frame.path.stem, frame.source, frame.time_s)
            for frame, entry in selected
        ]
        report = write_page(
            writer.register_file("report.html"),
            "selection.html",
            "trainers.inference",
            model=Path(model).name,
            confidence=confidence,
            counts=counts,
            figures=[
                _build_figure(*pair, detector.card) for pair in sample_evenly(selected, MAX_REPORT_FRAMES)
            ],
        )
    return SelectionResult(destination.path, report, confidence, images, sum(counts))


def _build_figure(frame: SampledFrame, detections: Detections, metadata: RunMetadata) -> dict[str, object]:
    drawn = draw_detections(read_picture(frame.path), detections, metadata)
    return {
        "url": encode_thumbnail(drawn, THUMBNAIL_SIZE_PX),
        "source": frame.source.name,
        "time": None if frame.time_s is None else str(timedelta(seconds=round(frame.time_s))),
        "count": len(detections),
    }
