"""The errors of carcass verdicts on labelled images: the miss rate against the false reject rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from synth.datasets.annotations import LabelledImage
from synth.datasets.pictures import read_picture
from synth.progress import track_progress
from trainers.evaluation.metrics import stack_boxes
from trainers.inference.detections import Detections, FloatArray
from trainers.inference.detector import Detector
from trainers.inference.verdicts import CarcassInspector, find_same_carcasses, get_regions
from trainers.runs import RunMetadata

REFERENCE_FALSE_REJECT_RATE = 0.1


class LabelledPassScores(NamedTuple):
    """The pass score of each labelled carcass, by its true verdict. An undetected one has NaN."""

    normal: FloatArray
    defective: FloatArray

    @property
    def detected_defective(self) -> FloatArray:
        """An undetected carcass never passes, so to count it would lower the miss rate of a blind model."""
        return self.defective[~np.isnan(self.defective)]


class PassScorer:
    """Inspects images as `predict` does, and collects the pass score of each labelled carcass.

    If several verdicts fall on one carcass, the least favourable one counts: the highest pass score on a
    defective carcass, and the lowest on a normal one.
    """

    def __init__(self, metadata: RunMetadata) -> None:
        self.inspector, self._has_masks = CarcassInspector(metadata), metadata.masks
        self._class_verdicts = dict(zip(metadata.classes, self.inspector.class_verdicts, strict=True))
        self._normal: list[float] = []
        self._defective: list[float] = []

    def add_image(self, image: LabelledImage, detections: Detections) -> None:
        """`image` has the model's class names, and `detections` include all from `inspector.min_score`."""
        labels = [label for label in image.annotations if not label.iscrowd]
        inspection = self.inspector.inspect_detections(detections)
        masks = [label.segmentation for label in labels if label.segmentation]
        regions = masks if self._has_masks else stack_boxes(labels)
        matches = find_same_carcasses(regions, get_regions(inspection.carcasses))
        for label, is_match in zip(labels, matches, strict=True):
            scores = inspection.pass_scores[is_match]
            if self._class_verdicts[label.category] == "pass":
                self._normal.append(min(scores, default=np.nan))
            elif self._class_verdicts[label.category] == "fail":
                self._defective.append(max(scores, default=np.nan))

    def get_scores(self) -> LabelledPassScores:
        return LabelledPassScores(np.array(self._normal), np.array(self._defective))


def score_carcasses(detector: Detector, images: Sequence[LabelledImage]) -> LabelledPassScores:
    scorer = PassScorer(detector.card)
    for image in track_progress(images, "Inspecting", "images"):
        scorer.add_image(image, detector.detect(read_picture(image.path), scorer.inspector.min_score))
    return scorer.get_scores()


def compute_verdict_metrics(scores: LabelledPassScores, metadata: RunMetadata) -> dict[str, Any]:
    """Return the `verdicts` section of `metrics.json`. An undetected normal carcass is a false reject."""
    threshold, calibration = CarcassInspector(metadata).threshold, metadata.pass_calibration
    normal, defective = np.nan_to_num(scores.normal), scores.detected_defective
    undetected_count, miss_count = len(scores.defective) - len(defective), int((defective > threshold).sum())
    curve = [
        {
            "threshold": candidate,
            "miss_rate": float((defective > candidate).mean()),
            "false_reject_rate": float((normal <= candidate).mean()),
        }
        for candidate in np.unique([0, *defective, threshold, 1]).tolist()
        if len(normal) and len(defective)
    ]
    reachable = (point for point in curve if point["false_reject_rate"] <= REFERENCE_FALSE_REJECT_RATE)
    return {
        "threshold": threshold,
        "calibration": calibration.model_dump() if calibration else None,
        "defects_passed": _estimate_rate(miss_count, len(defective)),
        "defects_passed_or_undetected": _estimate_rate(miss_count + undetected_count, len(scores.defective)),
        "false_rejects": _estimate_rate(int((normal <= threshold).sum()), len(normal)),
        "undetected": {"defective": undetected_count, "normal": int(np.isnan(scores.normal).sum())},
        "miss_rate_at_10_percent_false_rejects": min((p["miss_rate"] for p in reachable), default=None),
        "curve": curve,
    }


def _estimate_rate(count: int, total: int) -> dict[str, Any]:
    """The interval is the 95% Clopper-Pearson interval, which is valid for counts near 0 too."""
    low = float(betaincinv(count, total - count + 1, 0.025)) if count else 0
    high = float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1
    return {"count": count, "total": total, "rate": count / total if total else None, "interval": [low, high]}


def format_verdict_metrics(metrics: dict[str, Any]) -> list[str]:
    """Return the sentences of the summary and the report, from the result of `compute_verdict_metrics`."""

    def format_rate(key: str) -> str:
        rate = "{count:,} of {total:,}, {rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
        return rate.format(**metrics[key]) if metrics[key]["total"] else "n/a"

    threshold, undetected = metrics["threshold"], metrics["undetected"]
    lines = [
        f"Defects passed: {format_rate('defects_passed')}, at a pass threshold of {threshold:.3g}.",
        f"False rejects: {format_rate('false_rejects')}, of which {undetected['normal']:,} undetected.",
    ]
    if undetected["defective"]:
        lines.insert(1, f"Defects passed or undetected: {format_rate('defects_passed_or_undetected')}.")
    if curve := metrics["curve"]:
        miss_rate, lowest = metrics["miss_rate_at_10_percent_false_rejects"], curve[0]["false_reject_rate"]
        result = (
            f"none, as no threshold gives under {lowest:.1%}" if miss_rate is None else f"{miss_rate:.1%}"
        )
        lines.append(f"Miss rate at {REFERENCE_FALSE_REJECT_RATE:.0%} false rejects: {result}.")
    return lines
