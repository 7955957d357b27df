"""`synth predict`: run a detector on images, videos and directories."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from synth.datasets.layout import SET_ASIDE_DIRECTORY
from synth.datasets.manifest import MANIFEST_FILE
from synth.datasets.pictures import VIDEO_SUFFIXES, read_picture
from synth.datasets.video_reader import DecodedFrame, VideoReader, format_frame_stem, open_video
from synth.datasets.video_writer import open_video_writer
from synth.errors import InputError
from synth.filesystem import expand_user_paths
from synth.importing.file_index import FileIndex
from synth.progress import track_progress
from trainers.footage.seeking import TIME_TOLERANCE_S
from trainers.inference.detections import Detections
from trainers.inference.detector import Detector, open_detector, validate_confidence
from trainers.inference.outputs import OutputConflictError, ResultDestination
from trainers.inference.preannotation_formats import FormatName
from trainers.inference.preannotations import PreannotationWriter, validate_format
from trainers.inference.public_classes import ModelClassesOption
from trainers.inference.public_models import get_output_base
from trainers.inference.recorders import FrameInfo, Recorder, create_recorder
from trainers.inference.verdicts import check_calibration, has_verdicts
from trainers.inference.writers import PredictionWriter, RecordFields, draw_detections
from trainers.tiling import ImageArray

log = logging.getLogger(__name__)

PREANNOTATION_INTERVAL_S = 1
DATASET_COPY_DIRECTORIES = ("mot", SET_ASIDE_DIRECTORY)  # their images are duplicates, or not in the dataset


@dataclass
class PredictionResult:
    """The totals of a `predict` call. Without `format`, the boxes are in `out / "detections.jsonl"`."""

    out: Path
    confidence: float
    pictures: int = 0  # still images
    videos: int = 0
    frames: int = 0
    detections: int = 0
    verdicts: dict[str, int] = field(default_factory=dict)  # pass and fail counts of a carcass model
    failures: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {"images": self.pictures, "video frames": self.frames, "detections": self.detections}
        totals = [f"{name}: {count:,}" for name, count in counts.items() if count or name == "detections"]
        verdicts = "".join(f" {name.capitalize()}: {count:,}." for name, count in self.verdicts.items())
        summary = f"{', '.join(totals).capitalize()}, at a confidence of {self.confidence:.3g}."
        return f"{summary}{verdicts}\nResults: {self.out}"


def predict(
    model: str | Path,
    source: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    confidence: float | None = None,
    draw: bool = True,
    device: str | None = None,
    format: FormatName | None = None,
    every_s: float | None = None,
    model_classes: ModelClassesOption = None,
    input_px: int | None = None,
    tiles: int = 1,
) -> PredictionResult:
    """Detect animals in images, videos or directories of them, using a run, an export or a public detector.

    Writes `detections.jsonl`, `counts.csv` and, if `draw` is set, annotated copies to `out`. A carcass model
    adds `verdicts.csv`, with one verdict for each carcass or track. On video, a behaviour model adds time
    budgets of the herd and of each track. An unreadable file is reported in `.failures`, and skipped.

    With `format`, it writes the images and their pre-annotations for a labelling tool instead. `every_s` is
    the interval between video frames: by default all are used, or with `format` one per second.
    `model_classes`, `input_px` and `tiles` apply to a public detector.
    """
    validate_confidence(confidence)
    if format is not None:
        validate_format(format)
        every_s = PREANNOTATION_INTERVAL_S if every_s is None else every_s
    if every_s is not None and not 0 < every_s < math.inf:
        raise InputError(f"--every {every_s:g}: give a positive number of seconds.")
    sources = expand_user_paths(source)
    files = _find_input_files(sources)
    destination = ResultDestination.from_options(out, "predictions", get_output_base(model), sources)
    detector = open_detector(model, device, model_classes=model_classes, input_px=input_px, tiles=tiles)
    confidence = detector.card.confidence if confidence is None else confidence  # `card`: RunMetadata
    result = PredictionResult(destination.path, confidence)
    writer = (
        PreannotationWriter(destination, detector.card, format)
        if format
        else PredictionWriter(destination, detector.card)
    )
    predictor = _Predictor(detector, writer, result, every_s, draw)
    with writer:
        for path, name in track_progress(files.items(), "Predicting", "files"):
            is_video = path.suffix.lower() in VIDEO_SUFFIXES
            try:
                (predictor.predict_video if is_video else predictor.predict_image)(path, name)
            except OutputConflictError:
                raise
            except InputError as error:
                result.failures.append(str(error))
    if isinstance(writer, PredictionWriter):
        result.verdicts = dict(sorted(writer.verdict_counts.items(), reverse=True))
    if not result.pictures + result.frames:
        raise InputError("\n".join(result.failures))
    if not format and has_verdicts(detector.card):
        for warning in check_calibration(detector.card.pass_calibration):
            log.warning("%s", warning)
    return result


@dataclass(frozen=True)
class _Predictor:
    detector: Detector
    writer: PredictionWriter | PreannotationWriter
    result: PredictionResult
    every_s: float | None
    draw: bool

    def predict_image(self, path: Path, name: Path) -> None:
        rgb, writer, metadata = read_picture(path), self.writer, self.detector.card
        if isinstance(writer, PreannotationWriter):
            writer.write_frame(path, self._detect_objects(rgb)[0], _flatten_name(name), path)
        else:
            detections, fields = self._detect_objects(rgb, create_recorder(writer, path, name, metadata))
            writer.write_detections(rgb, detections, path, fields)
            if self.draw:
                annotated = draw_detections(rgb, detections, metadata)
                Image.fromarray(annotated).save(writer.register_file("drawn", name, ".jpg"), quality=90)
        self.result.pictures += 1

    def predict_video(self, path: Path, name: Path) -> None:
        metadata = self.detector.card
        # `closing` hides exceptions from the stack, so that an interrupted video keeps its partial outputs.
        with open_video(path) as video, closing(ExitStack()) as outputs:
            fps, writer = min(video.fps, 1 / self.every_s) if self.every_s else video.fps, self.writer
            for frame, duration_s in _iter_frames(video, path, self.every_s):
                rgb, is_first = frame.to_rgb(), frame is video.first_frame
                self.result.frames += 1
                if isinstance(writer, PreannotationWriter):
                    stem = format_frame_stem(_flatten_name(name), frame.index)
                    writer.write_frame(rgb, self._detect_objects(rgb)[0], stem, path, frame.time_s)
                    continue
                if is_first:
                    recorder = create_recorder(writer, path, name, metadata, fps)
                time_s = round(frame.time_s, 3)
                detections, fields = self._detect_objects(
                    rgb, recorder, FrameInfo(rgb.shape[1], frame.index, time_s, duration_s)
                )
                writer.write_detections(rgb, detections, path, fields, frame=frame.index, time_s=time_s)
                if is_first:
                    outputs.callback(recorder.close)
                if self.draw:
                    if is_first:
                        video_path = writer.register_file("drawn", name, ".mp4")
                        encoder = open_video_writer(video_path, *video.size, fps, thread_count=0)
                        write_frame = outputs.enter_context(encoder)
                    write_frame(draw_detections(rgb, detections, metadata))
        if video.error:
            raise InputError(f"{video.error}. Copy it again.")
        self.result.videos += 1

    def _detect_objects(
        self, rgb: ImageArray, recorder: Recorder | None = None, frame: FrameInfo | None = None
    ) -> tuple[Detections, RecordFields]:
        """Return the detections to report, and their fields. A still image has no `frame`."""
        recorder, confidence = recorder or Recorder(), self.result.confidence
        detections = self.detector.detect(rgb, min(confidence, recorder.min_score))
        detections, fields = recorder.add_frame(detections, frame or FrameInfo(rgb.shape[1]))
        if recorder.min_score < confidence:  # a prefix remains, so `fields` still line up
            detections = detections[detections.scores >= np.float32(confidence)]
        self.result.detections += len(detections)
        return detections, fields


def _flatten_name(name: Path) -> str:
    return "_".join(name.with_suffix("").parts)


def _iter_frames(
    video: VideoReader, path: Path, every_s: float | None
) -> Iterator[tuple[DecodedFrame, float]]:
    """Yield every frame, or the first one in each period of `every_s`, and the seconds that it stands for.

    A frame lasts until the next frame's timestamp, because cameras drop frames and vary their rate.
    """
    selected, duration_s, previous_period, previous_time_s = None, 0.0, -1, math.inf
    for frame in track_progress(video, path.name, "frames", video.frame_count or None):
        duration_s += frame.time_s - previous_time_s if frame.time_s > previous_time_s else 1 / video.fps
        previous_time_s = frame.time_s
        period = int((frame.time_s + TIME_TOLERANCE_S) / every_s) if every_s else previous_period + 1
        if period > previous_period:
            if selected:
                yield selected, duration_s
            selected, duration_s, previous_period = frame, 0.0, period
    if selected:
        yield selected, duration_s + 1 / video.fps


def _find_input_files(sources: Sequence[Path]) -> dict[Path, Path]:
    """Map each image and video to the relative name of its outputs."""
    files: dict[Path, Path] = {}
    for source in sources:
        if source.is_dir():
            file_index = FileIndex(source)
            base = source.parent if len(sources) > 1 and source.name not in ("", "..") else source
            paths = (*file_index.image_paths, *file_index.find_by_suffix(*sorted(VIDEO_SUFFIXES)))
            copies = {
                source / name for name in DATASET_COPY_DIRECTORIES if (source / MANIFEST_FILE).is_file()
            }
            files |= {path: path.relative_to(base) for path in paths if copies.isdisjoint(path.parents)}
        elif source.is_file():
            files[source] = Path(source.name)
        else:
            raise InputError(f"{source}: no such file or directory. Give images, videos or a directory.")
    if not files:
        raise InputError(f"There are no images or videos in {', '.join(map(str, sources))}.")
    return files
