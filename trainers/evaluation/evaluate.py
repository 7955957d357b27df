"""`synth evaluate`: the metrics of one model on a labelled dataset, as JSON, text and an HTML report."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup
from PIL import Image

from synth.datasets.annotations import Dataset
from synth.datasets.class_mapping import ClassMappingOption, apply_class_mapping, list_annotated_classes
from synth.datasets.pictures import read_picture
from synth.filesystem import expand_user_path, write_atomically
from synth.importing.load import load_source
from synth.numerics import sample_evenly
from synth.reports.html import encode_thumbnail, render_histogram, render_line_chart, write_page
from trainers.adapters.profiles import get_profile
from trainers.evaluation import breakdowns, runner
from trainers.evaluation.metrics import IOU_50_INDEX, RECALL_THRESHOLDS, DetectionMatches, stack_boxes
from trainers.evaluation.significance import estimate_ap
from trainers.evaluation.verdict_rates import PassScorer, compute_verdict_metrics, format_verdict_metrics
from trainers.inference.detector import Detector, open_detector, validate_confidence
from trainers.inference.outputs import ResultDestination, ResultDirectory
from trainers.inference.public_classes import ModelClassesOption
from trainers.inference.public_models import get_output_base, is_public_model
from trainers.inference.verdicts import check_calibration, has_verdicts
from trainers.runs import RunMetadata
from trainers.tiling import Tiling, scale_image

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
METRICS_FILE, REPORT_FILE, GRAD_CAM_DIRECTORY = "metrics.json", "report.html", "grad_cam"
MAX_HEAT_MAPS, HEAT_MAP_OPACITY = 6, 0.45
MAX_WORST_IMAGES, THUMBNAIL_PX = 12, 800
MAX_CURVES, MAX_HISTOGRAM_BINS = 8, 45


@dataclass(frozen=True)
class EvaluationResult:
    out: Path  # the directory of `report.html` and `metrics.json`
    figures: dict[str, Any]  # the contents of `metrics.json`

    def __str__(self) -> str:
        metrics = self.figures
        box_line = "Boxes: AP {ap:.3f}   AP50 {ap50:.3f}   AP75 {ap75:.3f}   AP95 {ap95:.3f}\n"
        leak_line = ""
        if metrics["seen_images"]:
            leak_line = "Not a held-out score. Training and validation images included: {seen_images:,}.\n"
        elif metrics["excluded_images"]:
            leak_line = "Training and validation images excluded: {excluded_images:,}.\n"
        verdict_lines = format_verdict_metrics(metrics["verdicts"]) if metrics["verdicts"] else []
        return (
            "{model} on {subset} {data}. Images: {images:,}, animals: {objects:,}.\n{leak_line}"
            "{prefix}AP {ap:.3f}   AP50 {ap50:.3f} "
            "(95% interval {ap50_interval[0]:.3f} to {ap50_interval[1]:.3f})   "
            "AP75 {ap75:.3f}   AP95 {ap95:.3f}\n{box_line}"
            "Precision {precision:.3f}   recall {recall:.3f}   F1 {f1:.3f}   at confidence {confidence:.3g}\n"
            "{verdict_lines}"
            "Count error per image: MAE {count_error[mae]:.2f}, bias {count_error[bias]:+.2f}\n"
            "{architecture} at {input}: {parameters:,} parameters, {gflops:.3g} GFLOPs, "
            "{ms_per_image:.0f} ms per image ({runtime})\n"
            "Report: {report}"
        ).format(
            subset="all of" if metrics["split"] == "all" else f"the {metrics['split']} split of",
            leak_line=leak_line.format(**metrics),
            verdict_lines="".join(f"{line}\n" for line in verdict_lines),
            prefix=f"{metrics['scored_on'].capitalize()}: " if metrics["boxes"] else "",
            box_line=box_line.format(**metrics["boxes"]) if metrics["boxes"] else "",
            **metrics,
        )


def evaluate(
    model: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    split: runner.SplitChoice | None = None,
    images: str | Path | None = None,
    classes: ClassMappingOption = None,
    by: Sequence[str] = (),
    confidence: float | None = None,
    model_classes: ModelClassesOption = None,
    input_px: int | None = None,
    tiles: int = 1,
    device: str | None = None,
) -> EvaluationResult:
    """Score a run, an export or a public detector on a dataset's test split, and write a report.

    A dataset without splits is scored in full, unless the model was trained on it. Training images are
    scored only if `split` is train, val or all. `by` names attributes to break the metrics down by.
    `confidence` defaults to the model's threshold, and does not affect AP. `model_classes`, `input_px` and
    `tiles` are those of `open_detector`, and `model_classes` defaults to the dataset's labelled classes.
    """
    validate_confidence(confidence)
    inputs = [expand_user_path(path) for path in (data, images) if path]
    destination = ResultDestination.from_options(out, "evaluations", get_output_base(model), inputs)
    loaded = None
    if is_public_model(model) and not model_classes:
        loaded = load_source(data, images=images)
        names = list_annotated_classes(apply_class_mapping(loaded.dataset, classes).images)
        model_classes = {name: name for name in names}
    detector = open_detector(model, device, model_classes=model_classes, input_px=input_px, tiles=tiles)
    backend, metadata = detector.backend, detector.card  # `card` is the run's RunMetadata
    source = runner.load_evaluation_data(backend, data, images, classes, loaded)
    selection = runner.select_evaluation_set(source, inputs[0], split, backend.training_digests)
    dataset = selection.dataset
    attributes = breakdowns.select_attributes(dataset.images, [by] if isinstance(by, str) else by)
    confidence = metadata.confidence if confidence is None else confidence

    scorer = PassScorer(metadata) if has_verdicts(metadata) else None
    matches = runner.match_dataset(detector, dataset, on_detections=scorer.add_image if scorer else None)
    verdicts, warnings = None, selection.warnings
    if scorer:
        verdicts = compute_verdict_metrics(scorer.get_scores(), metadata)
        warnings = warnings + check_calibration(metadata.pass_calibration)
    metrics = {
        "format_version": FORMAT_VERSION,
        "model": str(model),
        "data": str(data),
        "split": selection.split,
        "images": len(matches.images),
        "objects": len(matches.objects),
        "seen_images": selection.training_image_count,  # leaked: also used to train or validate
        "excluded_images": selection.excluded_image_count,  # leaked, and so not scored
        "warnings": warnings,
        "confidence": confidence,
        **_compute_metrics(matches, metadata, confidence, attributes),
        "verdicts": verdicts,
        "architecture": metadata.architecture,
        "input": str(metadata.tiling),  # the network input size and any tiling
        "input_px": metadata.tiling.input_px,
        "max_detections": runner.get_max_detections(detector, dataset),
        **backend.compute_cost().model_dump(),
        "ms_per_image": runner.measure_latency_ms(detector, dataset, confidence),
        "runtime": backend.runtime,
        "report": str(destination.path / REPORT_FILE),
    }
    with destination.open_directory() as directory:
        write_atomically(directory.register_file(METRICS_FILE), json.dumps(metrics, indent=1) + "\n")
        heat_map_paths = _write_heat_maps(detector, dataset, confidence, directory)
        _write_report(directory.register_file(REPORT_FILE), metrics, matches, heat_map_paths)
    for warning in warnings:
        log.warning("%s", warning)
    return EvaluationResult(destination.path, metrics)


def _compute_metrics(
    matches: DetectionMatches, metadata: RunMetadata, confidence: float, attributes: Sequence[str]
) -> dict[str, Any]:
    interval, box_matches = estimate_ap(matches), matches.box_matches
    density_bands = get_profile(metadata.model).density_bands  # bins of the object count per image

    def compute_main_metrics(matches: DetectionMatches) -> dict[str, Any]:
        return breakdowns.compute_scores(matches, confidence) | {
            "by_class": breakdowns.score_by_class(matches, confidence),
            "by_density": breakdowns.score_by_density(matches, confidence, density_bands),
        }

    return compute_main_metrics(matches) | {
        "scored_on": matches.scored_on,
        "boxes": compute_main_metrics(box_matches) if matches.scored_on != "boxes" else None,
        "by_defect": breakdowns.score_by_defect(box_matches, confidence, metadata.defect_types),
        "ap50_interval": [interval.low, interval.high],
        "count_error": breakdowns.compute_count_error(matches, confidence),
        "by_occlusion": breakdowns.score_by_occlusion(matches, confidence),
        "occlusion_estimated": any(label.visibility is None for label in matches.objects),
        "by_size": breakdowns.score_by_size(matches, confidence),
        "by_attribute": {key: breakdowns.score_by_attribute(matches, confidence, key) for key in attributes},
        "confusion": {
            "classes": [*matches.classes, "background"],
            "counts": breakdowns.compute_confusion_matrix(box_matches, confidence).tolist(),
        },
    }


def _write_heat_maps(
    detector: Detector, dataset: Dataset, confidence: float, directory: ResultDirectory
) -> list[Path]:
    """Write Grad-CAM overlays of a few untiled images, if the backend supports it. Return their paths."""
    if (compute_grad_cam := detector.backend.compute_grad_cam) is None:
        return []
    paths = []
    for image in sample_evenly([image for image in dataset.images if image.annotations], MAX_HEAT_MAPS):
        rgb = scale_image(read_picture(image.path), Tiling.without_tiles(detector.card.tiling.input_px))
        heat_map = compute_grad_cam(detector.prepare_input(rgb), confidence)[: rgb.shape[0], : rgb.shape[1]]
        colours = cv2.applyColorMap((255 * heat_map).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
        overlay = HEAT_MAP_OPACITY * colours + (1 - HEAT_MAP_OPACITY) * rgb
        paths.append(directory.register_file(f"{GRAD_CAM_DIRECTORY}/{image.path.stem}.png"))
        Image.fromarray(overlay.astype(np.uint8)).save(paths[-1])
    return paths


def _write_report(
    path: Path, metrics: dict[str, Any], matches: DetectionMatches, heat_map_paths: Sequence[Path]
) -> None:
    confusion = np.array(metrics["confusion"]["counts"])
    is_used = confusion.any(axis=0) | confusion.any(axis=1)
    is_used[-1] = True  # background
    write_page(
        path,
        "evaluation.html",
        "trainers.evaluation",
        **metrics,
        precision_chart=_plot_precision_recall(matches),
        confidence_chart=_plot_confidence_curves(matches),
        count_chart=_plot_count_errors(matches, metrics["confidence"]),
        verdict_lines=metrics["verdicts"] and format_verdict_metrics(metrics["verdicts"]),
        verdict_chart=metrics["verdicts"] and _plot_verdict_rates(metrics["verdicts"]),
        confusion_classes=[metrics["confusion"]["classes"][index] for index in np.flatnonzero(is_used)],
        confusion_counts=confusion[is_used][:, is_used].tolist(),
        heat_maps={file.stem: encode_thumbnail(read_picture(file), THUMBNAIL_PX) for file in heat_map_paths},
        worst_images=list(_describe_worst_images(matches, metrics["confidence"])),
    )


def _plot_precision_recall(matches: DetectionMatches) -> Markup:
    curves, object_counts = matches.compute_precisions(), np.bincount(matches.object_class_indices)
    series = {
        matches.classes[index]: (RECALL_THRESHOLDS.tolist(), curves[index, IOU_50_INDEX].tolist())
        for index in np.argsort(-object_counts, kind="stable")[:MAX_CURVES]
        if object_counts[index]
    }
    return render_line_chart(series, "Recall", "Precision", (0, 1), (0, 1))


def _plot_confidence_curves(matches: DetectionMatches) -> Markup:
    # Precision is undefined above the highest score.
    thresholds = np.linspace(0, matches.detections.scores.max(initial=0), 51).tolist()
    outcomes = [matches.count_outcomes(threshold) for threshold in thresholds]
    series = {
        name: (thresholds, [getattr(counts, name.lower()) for counts in outcomes])
        for name in ("Precision", "Recall", "F1")
    }
    return render_line_chart(series, "Confidence", "Score", (0, 1), (0, 1))


def _plot_verdict_rates(verdicts: dict[str, Any]) -> Markup:
    curve = [(point["false_reject_rate"], point["miss_rate"]) for point in verdicts["curve"]]
    if not curve:
        return Markup()
    false_rejects, misses = 100 * np.repeat(curve, 2, axis=0).T
    series = {
        "Every threshold": (false_rejects[1:].tolist(), misses[:-1].tolist()),  # a step function
        "The model's threshold": (
            [100 * verdicts["false_rejects"]["rate"]],
            [100 * verdicts["defects_passed"]["rate"]],
        ),
    }
    return render_line_chart(
        series, "False rejects (%)", "Defects passed (%)", (0, 100), (0, max(misses[0], 5))
    )


def _plot_count_errors(matches: DetectionMatches, confidence: float) -> Markup:
    errors = matches.count_outcomes(confidence).count_errors
    max_error = max(int(np.abs(errors).max()), 3)
    bin_width = math.ceil((2 * max_error + 1) / MAX_HISTOGRAM_BINS) | 1  # odd, to centre one bin on zero
    bins_per_side = math.ceil((max_error + 0.5) / bin_width - 0.5)
    edges = (np.arange(-bins_per_side, bins_per_side + 2) - 0.5) * bin_width
    return render_histogram(edges.tolist(), np.histogram(errors, edges)[0].tolist())


def _describe_worst_images(matches: DetectionMatches, confidence: float) -> Iterator[dict[str, Any]]:
    """Yield the template values of the images with the most errors. Boxes are keyed by CSS class."""
    counts, is_detected = matches.count_outcomes(confidence), matches.get_detected_mask(confidence)
    error_counts = counts.false_negatives + counts.false_positives
    object_boxes, detection_boxes = stack_boxes(matches.objects), matches.detections.xywh
    is_false_positive = matches.get_false_positive_mask(confidence)
    ranking = np.argsort(-error_counts, kind="stable")[: np.count_nonzero(error_counts)]
    for index in ranking[:MAX_WORST_IMAGES]:
        image, in_image = matches.images[index], matches.object_image_indices == index
        boxes = {
            "ignored": stack_boxes(label for label in image.annotations if label.iscrowd),
            "true-positive": object_boxes[in_image & is_detected],
            "false-positive": detection_boxes[is_false_positive & (matches.detection_image_indices == index)],
            "false-negative": object_boxes[in_image & ~is_detected],
        }
        url = encode_thumbnail(read_picture(image.path), THUMBNAIL_PX)
        yield {"image": image, "url": url, "boxes": boxes}
