"""The metadata that Ultralytics' `YOLO(path)` reads from an export."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from synth.filesystem import write_atomically
from trainers.runs import RunMetadata
from trainers.tiling import STRIDE_PX, compute_scaled_size, round_up_to_stride

type FrameSize = tuple[int, int] | None  # the width and height of the images that Ultralytics will receive

OPENVINO_DIRECTORY_SUFFIX, SIDECAR_FILE = "_openvino_model", "metadata.yaml"
DEFAULT_IMAGE_SIDE_PX = 640


def uses_ultralytics_layout(metadata: RunMetadata) -> bool:
    return metadata.model == "segment" or not (metadata.masks or metadata.defect_types)


def compute_image_side(metadata: RunMetadata) -> int:
    """Ultralytics does not tile, so it gets the whole image at the scale of training."""
    return round_up_to_stride(metadata.tiling.picture_px)


def has_dynamic_shape(metadata: RunMetadata, frame_size: FrameSize) -> bool:
    """Whether Ultralytics may pad to a rectangle, as we do. It then replaces `imgsz` by its default."""
    is_default_size = compute_image_side(metadata) == DEFAULT_IMAGE_SIDE_PX
    return uses_ultralytics_layout(metadata) and is_default_size and not frame_size


def build_metadata(metadata: RunMetadata, frame_size: FrameSize = None) -> dict[str, Any]:
    if not uses_ultralytics_layout(metadata):
        # Ultralytics quotes an unknown `task` in its error. If the caller overrides that, it quotes `stride`.
        message = f"a herdsynth {metadata.model} model, which only `synth predict` can decode"
        return {"task": message, "stride": message}
    width, height = map(round_up_to_stride, compute_scaled_size(*frame_size or (1, 1), metadata.tiling))
    fields = {
        "task": metadata.task.name,
        "head": metadata.design["layers"][-1][2],
        "names": dict(enumerate(metadata.classes)),
        "imgsz": [height, width],
        "stride": STRIDE_PX,
        "batch": 1,
        "channels": 3,
        "end2end": not metadata.needs_nms,
        "args": {"dynamic": has_dynamic_shape(metadata, frame_size), "nms": False},
    }
    if metadata.keypoints:
        fields["kpt_shape"] = [len(metadata.keypoints.names), 3]
        fields["kpt_names"] = build_keypoint_names(metadata)
    return fields


def build_keypoint_names(metadata: RunMetadata) -> dict[int, list[str]]:
    assert metadata.keypoints
    return {index: list(metadata.keypoints.names) for index in range(len(metadata.classes))}


def build_predict_arguments(metadata: RunMetadata) -> dict[str, Any]:
    """Return the arguments with which Ultralytics' `predict` filters detections as `synth predict` does."""
    arguments = {"iou": metadata.nms_iou} if metadata.needs_nms else {"nms": False}
    return {"conf": metadata.confidence, **arguments, "agnostic_nms": True}


def write_sidecar(directory: Path, fields: dict[str, Any]) -> None:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version = (1, 1)  # PyYAML's version, in which a class named `no` needs quotes
    yaml.dump(fields, text)
    write_atomically(directory / SIDECAR_FILE, text.getvalue())
