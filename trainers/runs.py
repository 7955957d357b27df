"""A trained run on disk: `run.json` describes the model, and `weights.safetensors` stores its weights.

Neither file can execute code, and reading the metadata does not need torch.
"""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from synth.errors import InputError
from trainers.keypoints import KeypointSchema
from trainers.tasks import ObbTask, PoseTask, ScoredShape, SegmentTask, Task
from trainers.tiling import Tiling

FORMAT_VERSION = 1
RUN_METADATA_FILE = "run.json"
WEIGHTS_FILE = "weights.safetensors"
PLAN_FILE = "plan.json"  # written first, so it marks a directory in which training has started
MAX_RUN_METADATA_BYTES = 2**22
DEFAULT_NMS_IOU = 0.7  # high, because the boxes of adjacent animals in a flock overlap

StageName = Literal["sim", "real"]  # the domain of the training images: synthetic or real


class ValidationScore(BaseModel, frozen=True):
    """The validation AP after `step` training steps, and the confidence threshold with the best F1."""

    step: int
    ap50: float
    ap: float
    confidence: float
    scored_on: ScoredShape | None = Field(None, exclude_if=lambda value: value is None)


class StageRecord(BaseModel, frozen=True):
    """The summary of a finished training stage."""

    name: StageName
    steps: int
    batch: int  # the batch size
    train_images: int
    val_images: int
    kept_step: int  # the step whose weights were saved
    val_ap50: float | None
    val_ap: float | None
    checks: tuple[ValidationScore, ...] = ()  # every validation during the stage
    start_digest: str  # SHA-256 of the weights before the first step
    end_digest: str  # SHA-256 of the saved weights
    seconds: float
    device: str


class PassCalibration(BaseModel, frozen=True):
    """The threshold of a carcass model's verdict, calibrated on the val split of its last stage."""

    threshold: float = Field(ge=0, le=1)  # a carcass passes if its pass score is above this
    miss_rate: float = Field(gt=0, lt=1)  # the requested fraction of defective carcasses that may pass
    sample_size: int = Field(ge=0)  # the number of defective carcasses that the threshold was computed from


class RunMetadata(BaseModel):
    """The content of `run.json`: everything except the weights that is needed to rebuild and use a model."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    model: str  # a key of `trainers.adapters.MODELS`, such as "goose"
    architecture: str  # a display name, such as "yolo26n-resnet18"
    design: dict[str, Any]  # the full architecture, as `Network.from_design` reads it
    layout: dict[str, Any] = {}  # the settings that selected the architecture, such as the enabled blocks
    classes: tuple[str, ...] = Field(min_length=1)
    defect_types: tuple[str, ...] = ()  # the names of the scores that follow the class scores
    masks: bool = False  # whether the model predicts masks
    crops_masks: bool = False  # whether each mask is cropped to its box
    keypoints: KeypointSchema | None = None  # of a pose model
    oriented_boxes: bool = False  # whether the model predicts oriented boxes
    square_input: bool = False  # whether every input is padded to a square of `tiling.input_px`
    letterbox: bool = False  # whether padding is centred and NMS precedes clipping, as in Ultralytics
    tiling: Tiling
    max_detections: int = Field(300, ge=1)  # the limit per image; evaluation may raise it
    needs_nms: bool = True
    nms_iou: float = Field(DEFAULT_NMS_IOU, gt=0, le=1)  # NMS drops a box that overlaps a better one by more
    confidence: float = Field(0.25, ge=0, le=1)  # the minimum score of a reported detection
    pass_calibration: PassCalibration | None = None  # None without verdicts, and up to release 0.4.0
    init: str = "scratch"  # the source of the initial weights
    stages: tuple[StageRecord, ...] = ()
    versions: dict[str, str] = {}

    @property
    def task(self) -> Task:
        if self.keypoints:
            return PoseTask(self.keypoints)
        return SegmentTask() if self.masks else ObbTask() if self.oriented_boxes else Task()


def parse_run_metadata(text: str | bytes, source: str | Path) -> RunMetadata:
    """Parse the JSON of `run.json`. `source` names the file in error messages."""
    remedy = "Restore it from a copy of the run."
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}). {remedy}") from None
    format_version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(format_version, int):
        raise InputError(f"{source} has no format_version, so `synth train` did not write it.")
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {format_version}, and this herdsynth reads up to {FORMAT_VERSION}. "
            "Upgrade herdsynth."
        )
    try:
        return RunMetadata.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{source}: {format_first_error(error)}. {remedy}") from None


def format_first_error(error: Exception) -> str:
    """Return `field: message` for the first error of a ValidationError, or else the exception's text."""
    if not isinstance(error, ValidationError):
        return str(error)
    details = error.errors()[0]
    return f"{'.'.join(map(str, details['loc']))}: {details['msg']}".removeprefix(": ")


def read_run_metadata(run_directory: str | Path) -> RunMetadata:
    """Return the metadata of a finished run. Raise InputError for any other directory."""
    path = Path(run_directory) / RUN_METADATA_FILE
    if not path.is_file():
        if path.with_name(PLAN_FILE).is_file():
            raise InputError(f"{run_directory} has not finished training. Repeat its command to resume it.")
        raise InputError(
            f"{run_directory} is not a run: it has no {path.name}. Use the --out directory of `synth train`."
        )
    if path.stat().st_size > MAX_RUN_METADATA_BYTES:
        raise InputError(f"{path} is over {MAX_RUN_METADATA_BYTES >> 20} MB: `synth train` did not write it.")
    return parse_run_metadata(path.read_bytes(), path)
