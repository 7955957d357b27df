"""Record what an installed release writes and predicts, as samples for `test_released_runs.py`.

Run it as a script, in an environment that has the release to record: `python record.py [NAME...]`.
It uses only documented names, so it works with every release that has the models. It writes `VERSION.json`
and `tensor_shapes/NAME.json`.

Real weights are too large to store, so each tensor is generated from its name and shape instead.
"""

import json
import math
import re
import sys
import zlib
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

import trainers

SAMPLE_DIRECTORY = Path(__file__).parent
DATASET = SAMPLE_DIRECTORY / "dataset"
TEST_IMAGE = DATASET / "cc.png"
RUN_FILES = ("run.json", "plan.json", "seen.json")
MIN_DETECTIONS, MAX_DETECTIONS = 2, 8

_SHORT = {"input_px": 64, "batch": 2, "real_steps": 2}
_DETR = _SHORT | {"width": 32, "decoder_layers": 2, "queries": 6}
# The arguments of `trainers.train`. The variants of a model differ in their tensors.
TRAIN_ARGUMENTS = {
    "goose": {"model": "goose", "init": "scratch", "settings": _SHORT},
    "goose-resnet18": {"model": "goose", "init": "imagenet", "settings": _SHORT | {"nms_free": True}},
    "cow": {"model": "cow", "init": "scratch", "preset": "paper", "settings": _SHORT},
    "cow-resnet18": {"model": "cow", "init": "imagenet", "preset": "small", "settings": _SHORT},
    "goat": {"model": "goat", "preset": "small", "settings": _DETR | {"aids": False}},
    "goat-aids": {"model": "goat", "preset": "small", "settings": _DETR},
    "carcass": {"model": "carcass", "preset": "small", "settings": _DETR | {"aids": False}},
    "carcass-aids": {"model": "carcass", "preset": "small", "settings": _DETR},
    "detect": {"model": "detect", "preset": "small", "settings": _SHORT},
}


def generate_tensor(name, shape, gain):
    """Return deterministic values for a tensor. Weight matrices are uniform within sqrt(gain / fan_in)."""
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    if name.endswith("dfl.conv.weight"):  # constant in YOLO: the distance that each bin stands for
        return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    # Unlike `Generator`, `RandomState` gives the same stream in every NumPy version.
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith(("running_var", ".std")) or (len(shape) == 1 and name.endswith("weight")):
        values = 1 + 0.2 * noise
    elif re.search(r"cv2\.\d\.2\.bias", name):  # YOLO's box head: boxes of about 2 x 2 cells
        values = 1 + 0.1 * noise if noise.size == 4 else -(np.arange(noise.size) % 16)
    elif len(shape) <= 1:
        values = 0.1 * noise
    else:
        values = noise * math.sqrt(gain / math.prod(shape[1:]))
    return np.asarray(values, np.float32)


def generate_weights(shapes):
    """Return a state dict whose activations neither vanish nor saturate, so outputs depend on the image."""
    gain = 4.5 if any(".features.layer1." in name for name in shapes) else 6.5  # ResNet or YOLO backbone
    gain = 5.1 if any(".features.blocks." in name for name in shapes) else gain  # MobileNet
    return {name: generate_tensor(name, shape, gain) for name, shape in shapes.items()}


def read_header(path):
    """Return the tensor shapes and the metadata of a safetensors file."""
    with safe_open(path, "np") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}, file.metadata()  # noqa: SIM118


def predict_detections(run_directory, output_directory, confidence):
    """Return the detections in `TEST_IMAGE`, as `detections.jsonl` lists them."""
    trainers.predict(run_directory, TEST_IMAGE, output_directory, confidence=confidence, device="cpu")
    return json.loads((output_directory / "detections.jsonl").read_text())["detections"]


def select_confidence(detections):
    """Return a threshold in the widest gap between the top scores, so that rounding cannot cross it."""
    scores = np.array([*sorted((detection["score"] for detection in detections), reverse=True), 0])
    scores = scores[min(MIN_DETECTIONS, len(detections)) - 1 : MAX_DETECTIONS + 1]
    index = np.argmax(scores[:-1] - scores[1:])
    return round(float(scores[index : index + 2].mean()), 6)


def train_and_keep_checkpoint(arguments, run_directory):
    settings = arguments["settings"] | {"save_every_s": 0}
    with patch.object(Path, "unlink"):  # a finished run would delete its last checkpoint
        trainers.train(**arguments | {"settings": settings}, real=DATASET, out=run_directory, device="cpu")


def describe_checkpoint(run_directory):
    shapes, metadata = read_header(run_directory / "checkpoint.safetensors")
    return {
        "metadata": metadata,
        "weight_groups": sorted({key.partition("/")[0] for key in shapes if not key[0].isdigit()}),
        "optimiser_shapes": {key: shape for key, shape in shapes.items() if key[0].isdigit()},
    }


def record_sample(name, arguments, temporary_directory):
    run_directory = temporary_directory / "run"
    train_and_keep_checkpoint(arguments, run_directory)

    shapes, _ = read_header(run_directory / "weights.safetensors")
    shapes_path = SAMPLE_DIRECTORY / "tensor_shapes" / f"{name}.json"
    if not shapes_path.exists():
        shapes_path.write_text(json.dumps(shapes, separators=(",", ":")) + "\n")
    assert json.loads(shapes_path.read_text()) == shapes, f"{name} differs from {shapes_path}: rename it."
    save_file(generate_weights(shapes), run_directory / "weights.safetensors")

    files = {file_name: json.loads((run_directory / file_name).read_text()) for file_name in RUN_FILES}
    files["seen.json"]["sources"][0]["path"] = DATASET.name
    confidence = select_confidence(predict_detections(run_directory, temporary_directory / "all", 0.001))
    detections = predict_detections(run_directory, temporary_directory / "top", confidence)
    sample = {"arguments": arguments, "files": files, "confidence": confidence, "detections": detections}
    if name == "goose":  # all models share one checkpoint format
        sample["checkpoint"] = describe_checkpoint(run_directory)
    return sample


def main():
    release = version("herdsynth")
    lines = []
    for name in sys.argv[1:] or TRAIN_ARGUMENTS:
        with TemporaryDirectory() as temporary_directory:
            sample = record_sample(name, TRAIN_ARGUMENTS[name], Path(temporary_directory))
        lines.append(f"{json.dumps(name)}: {json.dumps(sample)}")
    (SAMPLE_DIRECTORY / f"{release}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
