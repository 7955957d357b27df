"""Numerical verification of an export, INT8 calibration inputs, and the AP lost by reduced precision."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from synth.datasets.annotations import Dataset, Split, has_objects
from synth.datasets.class_mapping import ClassMappingOption
from synth.datasets.pictures import read_picture
from synth.errors import InputError, SynthError
from synth.numerics import sample_evenly
from trainers.evaluation.runner import load_evaluation_data, match_dataset
from trainers.evaluation.significance import estimate_ap_difference
from trainers.exporting.ultralytics_metadata import uses_ultralytics_layout
from trainers.inference.backends import InferenceBackend
from trainers.inference.detections import KERNEL_BATCH_SIZE
from trainers.inference.detector import Detector
from trainers.provenance import TrainingProvenance
from trainers.runs import RunMetadata
from trainers.tiling import STRIDE_PX, ImageArray, compute_tiles, pad_to_square, scale_image, to_network_input

BOX_TOLERANCE_PX, SCORE_TOLERANCE = 0.5, 0.005
EXTRA_VALUE_TOLERANCE = 0.05  # of pixel coordinates, keypoint scores and angles in radians
MASK_TOLERANCE = 0.01  # relative to a mask's mean absolute logit
MIN_MATCHING_QUERY_FRACTION = 0.9
NOISE_CELL_PX = 16
MAX_CALIBRATION_INPUTS, MAX_SCORED_IMAGES = 128, 300


@dataclass(frozen=True)
class CalibrationData:
    source: Path
    train: Dataset  # for INT8 calibration
    scored_split: Split
    scored: Dataset  # the images on which the AP loss is measured


@dataclass(frozen=True)
class ExportAccuracy:
    """AP of a run and of its export on the same images. A negative loss is a gain."""

    data: str
    split: Split
    images: int
    run_ap: float
    ap: float
    ap_lost: float  # `run_ap` (the PyTorch model) minus `ap` (the export)
    ap_lost_interval: tuple[float, float]
    run_ap50: float
    ap50: float
    ap50_lost: float

    def __str__(self) -> str:
        return (
            f"On the {self.split} split of {self.data} (images: {self.images}):\n"
            f"AP   {self.run_ap:.3f} -> {self.ap:.3f}, lost {self.ap_lost:z.3f} "
            f"(95% interval {self.ap_lost_interval[0]:z.3f} to {self.ap_lost_interval[1]:z.3f})\n"
            f"AP50 {self.run_ap50:.3f} -> {self.ap50:.3f}, lost {self.ap50_lost:z.3f}"
        )


def verify_export_outputs(run: InferenceBackend, exported: InferenceBackend) -> None:
    """Raise SynthError if the outputs differ on a random input.

    A dynamic input is tested at another size than the traced one, to detect shapes baked into the graph.
    A transformer selects queries by score, so rounding can reorder them and replace a few.
    """
    metadata, width = run.run_metadata, run.run_metadata.tiling.input_px
    height = width if metadata.square_input else max(STRIDE_PX, width - STRIDE_PX)
    # The noise is smooth: white noise can give a trained network activations that amplify rounding errors.
    noise = np.random.default_rng(0).integers(0, 256, (height // NOISE_CELL_PX, width // NOISE_CELL_PX, 3))
    pixels = to_network_input(np.asarray(cv2.resize(noise.astype(np.uint8), (width, height))))
    # Each is [boxes and scores before NMS], followed by any mask coefficients and prototypes.
    expected, actual = ([output[0] for output in backend.forward(pixels)] for backend in (run, exported))
    order, quantile = np.arange(len(expected[0])), 1.0
    if metadata.square_input:
        # Queries can have equal boxes and scores, and differ only in their mask coefficients.
        order = KDTree(np.hstack(actual[:2])).query(np.hstack(expected[:2]), p=1)[1]
        quantile = MIN_MATCHING_QUERY_FRACTION
    score_end = 4 + len(metadata.classes) + len(metadata.defect_types)
    if uses_ultralytics_layout(metadata) and not metadata.needs_nms:
        # The rows are sorted by score, and each keeps only the score of its best class.
        for outputs in (expected, actual):
            boxes, scores, extras = np.split(outputs[0], [4, score_end], axis=1)
            outputs[0] = np.column_stack([boxes, scores.max(axis=1), extras])
        score_end, order = 5, KDTree(actual[0]).query(expected[0], p=1)[1]
    errors = np.abs(expected[0] - actual[0][order])
    checks = {
        "px in a box": (np.quantile(errors[:, :4].max(axis=1), quantile), BOX_TOLERANCE_PX),
        "in a score": (np.quantile(errors[:, 4:score_end].max(axis=1), quantile), SCORE_TOLERANCE),
    }
    if errors.shape[1] > score_end:
        checks["in a keypoint or an oriented box"] = errors[:, score_end:].max(), EXTRA_VALUE_TOLERANCE
    if metadata.masks:
        top_rows = np.argsort(-expected[0][:, 4:].max(axis=1))[:KERNEL_BATCH_SIZE]
        logits = np.tensordot(expected[1][top_rows], expected[2], 1)
        errors = np.abs(logits - np.tensordot(actual[1][order[top_rows]], actual[2], 1)).mean(axis=(1, 2))
        errors /= np.abs(logits).mean(axis=(1, 2)) + np.finfo(np.float32).eps
        checks["of a mask's logits"] = np.quantile(errors, quantile), MASK_TOLERANCE
    if not all(error <= tolerance for error, tolerance in checks.values()):
        summary = " and ".join(f"{error:.3g} {unit}" for unit, (error, _) in checks.items())
        raise SynthError(
            f"The export differs from the run by {summary}, so it was not written. "
            "Install the versions in constraints.txt, or try another --format."
        )


def find_training_data(provenance: TrainingProvenance) -> Path | None:
    """Return the run's last training dataset, preferring real data, or None if it no longer exists."""
    sources = sorted((source for source in provenance.sources if source.path), key=lambda source: source.real)
    return Path(sources[-1].path) if sources and Path(sources[-1].path).exists() else None


def load_calibration_data(
    backend: InferenceBackend, source: Path, images: str | Path | None, classes: ClassMappingOption
) -> CalibrationData:
    """Choosing a precision is model selection, so it is scored on val, unless val has no objects."""
    dataset = load_evaluation_data(backend, source, images, classes).dataset
    train = dataset.select_split("train")
    if not has_objects(train.images):
        raise InputError(f"{source} has no labelled animal in its train split. Pass another --data DIR.")
    splits: tuple[Split, ...] = ("val", "test", "train")
    split = next(name for name in splits if has_objects(dataset.select_split(name).images))
    scored = dataset.select_split(split)
    subset = replace(scored, images=sample_evenly(scored.images, MAX_SCORED_IMAGES))
    return CalibrationData(source, train, split, subset if has_objects(subset.images) else scored)


def sample_calibration_inputs(train: Dataset, metadata: RunMetadata) -> list[ImageArray]:
    """Return `(height, width, 3)` uint8 RGB inputs, scaled and tiled as in inference."""
    images, rng = sample_evenly(train.images, MAX_CALIBRATION_INPUTS), np.random.default_rng(0)
    inputs, tiling = [], metadata.tiling
    for image in images:
        scaled = scale_image(read_picture(image.path), tiling)
        tiles = compute_tiles(scaled.shape[1], scaled.shape[0], tiling)
        tile_indices = rng.permutation(len(tiles))[: MAX_CALIBRATION_INPUTS // len(images)]
        inputs += [tiles[index].crop_image(scaled).copy() for index in tile_indices]
    return [pad_to_square(rgb, tiling.input_px) for rgb in inputs] if metadata.square_input else inputs


def measure_export_accuracy(
    run: InferenceBackend, exported: InferenceBackend, data: CalibrationData
) -> ExportAccuracy:
    original, converted = (match_dataset(Detector(backend), data.scored) for backend in (run, exported))
    ap_loss = estimate_ap_difference(original, converted, "ap")
    return ExportAccuracy(
        data=str(data.source),
        split=data.scored_split,
        images=len(data.scored.images),
        run_ap=original.ap,
        ap=converted.ap,
        ap_lost=ap_loss.value,
        ap_lost_interval=(ap_loss.low, ap_loss.high),
        run_ap50=original.ap50,
        ap50=converted.ap50,
        ap50_lost=original.ap50 - converted.ap50,
    )
