"""Calibration of a carcass model's pass threshold, at the end of a training stage."""

import logging

from trainers.evaluation.verdict_rates import score_carcasses
from trainers.inference.detector import Detector
from trainers.inference.verdicts import check_calibration, compute_calibration, has_verdicts
from trainers.runs import RunMetadata
from trainers.training.plan import TrainingPlan, TrainingStage

log = logging.getLogger(__name__)


def calibrate_pass_threshold(detector: Detector, plan: TrainingPlan, stage: TrainingStage) -> RunMetadata:
    """Return the detector's metadata, calibrated on the whole val split of `stage` if it gives verdicts."""
    if not has_verdicts(detector.card):
        return detector.card
    scores = score_carcasses(detector, plan.data.get_images(stage.name, "val")).detected_defective
    calibration = compute_calibration(scores, plan.settings.miss_rate)  # type: ignore[attr-defined]
    if not (warnings := check_calibration(calibration)):
        message = "%s: pass threshold %.3g, for a miss rate of %g on %d defective val carcasses"
        log.info(message, stage.name, calibration.threshold, calibration.miss_rate, len(scores))
    elif stage is plan.stages[-1]:
        log.warning("%s", *warnings)
    return detector.card.model_copy(update={"pass_calibration": calibration})
