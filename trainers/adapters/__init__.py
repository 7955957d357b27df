"""The model registry, and loading and saving runs. Torch is imported only when a network is needed."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synth.errors import InputError
from synth.filesystem import write_atomically
from trainers.adapters.profiles import get_profile
from trainers.devices import require_train_extra, select_device
from trainers.keypoints import KeypointSchema
from trainers.runs import RUN_METADATA_FILE, WEIGHTS_FILE, RunMetadata, format_first_error, read_run_metadata
from trainers.tiling import Tiling

if TYPE_CHECKING:
    from trainers.adapters.interface import Network

MODELS = {
    "detect": "trainers.adapters.yolo.network:GeneralDetector",
    "segment": "trainers.adapters.yolo.task_networks:Segmenter",
    "pose": "trainers.adapters.yolo.task_networks:PoseEstimator",
    "obb": "trainers.adapters.yolo.task_networks:OrientedDetector",
    "goose": "trainers.adapters.yolo.network:Yolo",
    "goat": "trainers.adapters.rf_goatdet.network:GoatDet",
    "cow": "trainers.adapters.rfr_yolo.network:RfrYolo",
    "carcass": "trainers.adapters.carcassformer.network:CarcassFormer",
}


def validate_model_name(model: str) -> None:
    if model not in MODELS:
        raise InputError(f"Unknown model {model}. Choose from: {', '.join(MODELS)}.")


def get_network_class(model: str) -> type["Network"]:
    validate_model_name(model)
    require_train_extra()
    module_name, class_name = MODELS[model].split(":")
    return getattr(import_module(module_name), class_name)


def load_trainable_network(run_directory: str | Path) -> "Network":
    """Load a run's network on the CPU, unfused and with its training-only layers."""
    metadata, run_directory = read_run_metadata(run_directory), Path(run_directory)
    network_class = get_network_class(metadata.model)
    from trainers.adapters.weights import load_tensors

    try:
        network = network_class.from_design(metadata.design, metadata.classes)
    except ValueError as error:
        path, reason = run_directory / RUN_METADATA_FILE, format_first_error(error)
        raise InputError(f"{path}: its design cannot be built ({reason}).") from None
    try:
        network.load_state_dict(load_tensors(run_directory / WEIGHTS_FILE)[0])
    except RuntimeError:
        raise InputError(
            f"{run_directory / WEIGHTS_FILE} does not match the design in {RUN_METADATA_FILE}. "
            "Copy both files from the same run."
        ) from None
    return network


def load_inference_network(run_directory: str | Path, device: str | None = None) -> "Network":
    """Load a run's network for inference or export: fused, in eval mode and without gradients."""
    device = select_device(device)
    network = load_trainable_network(run_directory).eval()
    network.fuse_layers()
    return network.requires_grad_(False).to(device)


def build_run_metadata(
    model: str, network: "Network", classes: Sequence[str], tiling: Tiling, **fields: Any
) -> RunMetadata:
    return RunMetadata(
        model=model,
        architecture=network.architecture,
        design=network.design,
        classes=tuple(classes),
        tiling=tiling,
        needs_nms=network.needs_nms,
        masks=get_profile(model).task_name == "segment",
        oriented_boxes=get_profile(model).task_name == "obb",
        crops_masks=network.crops_masks,
        square_input=network.square_input,
        letterbox=network.letterbox,
        **fields,
    )


def save_run(run_directory: Path, network: "Network", metadata: RunMetadata) -> None:
    """Write the weights and then the metadata, so that a directory with `run.json` is always complete."""
    from trainers.adapters.weights import save_tensors

    save_tensors(run_directory / WEIGHTS_FILE, network.state_dict())
    write_atomically(run_directory / RUN_METADATA_FILE, metadata.model_dump_json(indent=1) + "\n")


def save_untrained_run(
    run_directory: str | Path,
    classes: Sequence[str],
    tiling: Tiling,
    model: str = "goose",
    keypoints: KeypointSchema | None = None,
    **overrides: Any,
) -> RunMetadata:
    """Write a run with random weights, for testing a device or an export before training."""
    if bool(keypoints) != (get_profile(model).task_name == "pose"):
        raise InputError("keypoints must be given for the pose model, and for no other.")
    settings = get_profile(model).settings_class(**overrides)
    network = get_network_class(model).from_init("scratch", classes, settings)
    if keypoints:
        network = network.with_keypoint_count(len(keypoints.names))
    layout = settings.get_layout()
    metadata = build_run_metadata(model, network, classes, tiling, layout=layout, keypoints=keypoints)
    save_run(Path(run_directory), network, metadata)
    return metadata
