"""The verdict on each carcass in an image: it passes only if its pass score is above the run's threshold."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synth.datasets.class_mapping import fold_class_name
from trainers.adapters.profiles import Verdict, get_profile
from trainers.inference.detections import Detections, FloatArray, IndexArray, Regions, box_iou
from trainers.runs import PassCalibration, RunMetadata

UNCALIBRATED_THRESHOLD = 0.9
SAME_CARCASS_COVERAGE = 0.5  # the intersection over the smaller region, above which two are one carcass
NO_CARCASS = -1


def compute_pass_scores(detections: Detections, has_passing_class: NDArray[np.bool_]) -> FloatArray:
    """Return the confidence that each detection is normal, from 0, which never passes, to 1."""
    return np.where(has_passing_class, detections.scores, 0)


def compute_min_sample_size(miss_rate: float) -> int:
    """Return the fewest defective carcasses whose conformal quantile supports `miss_rate`."""
    return math.ceil(1 / Fraction(str(miss_rate))) - 1


def compute_calibration(defective_scores: FloatArray, miss_rate: float) -> PassCalibration:
    """Return the lowest threshold that a new defective carcass exceeds with probability `miss_rate` at most.

    A new score is above the k-th highest of n with probability k / (n + 1) at most. If no k is small enough,
    the threshold is the highest score, or UNCALIBRATED_THRESHOLD if that is higher.
    """
    descending = np.sort(defective_scores)[::-1]
    rank = math.floor(Fraction(str(miss_rate)) * (len(descending) + 1))
    threshold = descending[rank - 1] if rank else descending.max(initial=UNCALIBRATED_THRESHOLD)
    return PassCalibration(threshold=float(threshold), miss_rate=miss_rate, sample_size=len(descending))


def check_calibration(calibration: PassCalibration | None) -> list[str]:
    """Return a list with one warning if `calibration` supports no miss rate, else an empty list."""
    if calibration is None:
        return [
            f"This model has no calibrated pass threshold, so a carcass passes only above a score of "
            f"{UNCALIBRATED_THRESHOLD}, and the miss rate is unknown. Train it again with --init RUN."
        ]
    if calibration.sample_size >= (required := compute_min_sample_size(calibration.miss_rate)):
        return []
    return [
        f"miss_rate={calibration.miss_rate:g} needs {required} detected defective carcasses in the val "
        f"split, which had {calibration.sample_size}. A carcass therefore passes only above a score of "
        f"{calibration.threshold:.3g}, and the miss rate may be higher. Train with a larger val split."
    ]


def find_same_carcasses(rows: Regions, columns: Regions) -> NDArray[np.bool_]:
    """Return whether each row and each column, both masks or both boxes, show the same carcass."""
    row_coverage = box_iou(rows, columns, crowd=np.ones(len(columns)))
    column_coverage = box_iou(columns, rows, crowd=np.ones(len(rows))).T
    return np.maximum(row_coverage, column_coverage) > SAME_CARCASS_COVERAGE


def get_regions(detections: Detections) -> Regions:
    """Prefer masks, because the boxes of adjacent carcasses overlap."""
    return detections.xywh if detections.masks is None else list(detections.masks)


class Inspection(NamedTuple):
    """The M carcasses among the N detections of an image."""

    carcasses: Detections  # (M,) the best detection of each
    pass_scores: FloatArray  # (M,)
    verdicts: list[Verdict | None]  # (M,) None for a class that neither passes nor fails
    carcass_indices: IndexArray  # (N,) the carcass of each detection, or NO_CARCASS


@dataclass(frozen=True)
class VerdictRow:
    """The verdict on one carcass. On video, `detection` is from the frame that best shows the reason."""

    detection: Detections  # of length 1
    verdict: Verdict | None
    pass_score: float
    frame: int | None = None
    time_s: float | None = None
    track: int | None = None
    frames: int | None = None  # the number of frames that the verdict of a track is based on
    failed_frames: int | None = None


class CarcassInspector:
    """Applies a run's own `confidence` and pass threshold, since its calibration holds only for those."""

    def __init__(self, metadata: RunMetadata) -> None:
        verdicts = get_profile(metadata.model).verdicts  # by name, since datasets order classes differently
        self.class_verdicts = [verdicts.get(fold_class_name(name)) for name in metadata.classes]
        calibration, self._confidence = metadata.pass_calibration, metadata.confidence
        self.threshold = calibration.threshold if calibration else UNCALIBRATED_THRESHOLD
        # An ambiguous carcass divides its score between two classes, and it must still get a verdict.
        self.min_score = metadata.confidence / 2

    def inspect_detections(self, detections: Detections) -> Inspection:
        """Merge duplicates and judge each carcass. `detections` are sorted by descending score.

        A carcass has a pass score of 0 if its best detection is below the run's `confidence`, or if it also
        has a detection that reaches it in a class that does not pass.
        """
        regions = get_regions(detections)
        is_same = find_same_carcasses(regions, regions) | np.eye(len(detections), dtype=bool)
        carcass_indices, best_indices = np.full(len(detections), NO_CARCASS), list[int]()
        for index in np.flatnonzero(detections.scores >= np.float32(self.min_score)).tolist():
            if carcass_indices[index] == NO_CARCASS:
                carcass_indices[is_same[index] & (carcass_indices == NO_CARCASS)] = len(best_indices)
                best_indices.append(index)
        best = np.array(best_indices, np.intp)
        has_passing_class = np.array([verdict == "pass" for verdict in self.class_verdicts])[
            detections.classes
        ]
        is_confident = detections.scores >= np.float32(self._confidence)
        vetoes = is_same[best] & ~has_passing_class & is_confident
        carcasses = detections[best]
        can_pass = is_confident[best] & ~vetoes.any(axis=1)
        pass_scores = compute_pass_scores(carcasses, has_passing_class[best]) * can_pass
        if detections.defects is not None:
            veto_defects = (vetoes[..., None] * detections.defects).max(axis=1, initial=0)
            carcasses = replace(carcasses, defects=np.maximum(detections.defects[best], veto_defects))
        verdicts: list[Verdict | None] = [
            self.class_verdicts[class_index] and ("pass" if score > self.threshold else "fail")
            for class_index, score in zip(carcasses.classes, pass_scores, strict=True)
        ]
        return Inspection(carcasses, pass_scores, verdicts, carcass_indices)


def list_verdict_rows(
    inspection: Inspection, frame: int | None = None, time_s: float | None = None
) -> list[VerdictRow]:
    return [
        VerdictRow(inspection.carcasses[index : index + 1], verdict, pass_score, frame, time_s)
        for index, (verdict, pass_score) in enumerate(
            zip(inspection.verdicts, inspection.pass_scores.tolist(), strict=True)
        )
    ]


def has_verdicts(metadata: RunMetadata) -> bool:
    return any(CarcassInspector(metadata).class_verdicts)
