"""Datasets in which geese are red squares and ducks are green ones, and an ONNX model that detects them.

A square is a tuple (class index, left, top).
"""

import json

import numpy as np
from onnx import parser
from PIL import Image

from trainers.exporting.converters import write_onnx
from trainers.inference.backends import EXPORT_RECORD_KEY, RUN_METADATA_KEY, ExportRecord, ModelCost
from trainers.provenance import TrainingProvenance
from trainers.runs import RunMetadata
from trainers.tiling import Tiling
from trainers.training.data import load_training_data

CLASSES = ("goose", "duck")
SQUARE_PX = 8
# Every 8 x 8 window is a candidate, which scores high if it is entirely red or entirely green.
SQUARE_DETECTOR_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
square_detector (float[1, 3, H, W] images) => (float[1, N, 6] candidates)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[3] flat_shape = {1, 6, -1},
 int64 y_axis = {2}, int64 x_axis = {3}, float zero_float = {0}, float side = {8}, float threshold = {0.95},
 float slope = {100}>
{
    means = AveragePool <kernel_shape = [8, 8]> (images)
    colours = Slice (means, zero, two, one)
    excess = Sub (colours, threshold)
    logits = Mul (excess, slope)
    scores = Sigmoid (logits)
    red = Slice (means, zero, one, one)
    ones = Pow (red, zero_float)
    left = CumSum <exclusive = 1> (ones, x_axis)
    top = CumSum <exclusive = 1> (ones, y_axis)
    right = Add (left, side)
    bottom = Add (top, side)
    maps = Concat <axis = 1> (left, top, right, bottom, scores)
    flat = Reshape (maps, flat_shape)
    candidates = Transpose <perm = [0, 2, 1]> (flat)
}
"""


def make_run_metadata(tiling, classes=CLASSES):
    return RunMetadata(model="goose", architecture="squares", design={}, classes=classes, tiling=tiling)


def write_square_detector(path, tiling=None, classes=CLASSES, seen=(), **fields):
    """Write the detector as an export. `seen` lists the sources that it claims to be trained on.

    `fields` replace those of its RunMetadata.
    """
    cost, provenance = ModelCost(parameters=7, gflops=0.5), TrainingProvenance(sources=seen)
    run_metadata = make_run_metadata(tiling or Tiling.without_tiles(64), classes).model_copy(update=fields)
    metadata = {
        RUN_METADATA_KEY: run_metadata.model_dump_json(),
        EXPORT_RECORD_KEY: ExportRecord(precision="fp32", cost=cost, seen=provenance).model_dump_json(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_onnx(parser.parse_model(SQUARE_DETECTOR_GRAPH), metadata, path)
    return path


def build_provenance_entries(dataset, classes=None):
    return load_training_data(None, dataset, classes).build_provenance_entries("real")


def write_trained_export(dataset, classes=None):
    """Write an export whose provenance lists the train and val splits of `dataset`."""
    path = dataset.parent / "models" / "trained.onnx"
    return write_square_detector(path, seen=build_provenance_entries(dataset, classes))


def draw_squares(squares, size=(64, 64), side=SQUARE_PX, seed=0):
    """Return an RGB image. Its random blue background keeps the images from being near-duplicates."""
    rgb = np.zeros((size[1], size[0], 3), np.uint8)
    background = np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)
    rgb[..., 2] = Image.fromarray(background).resize(size)
    for class_index, left, top in squares:
        rgb[top : top + side, left : left + side] = np.eye(3)[class_index] * 255
    return rgb


def make_square_grid(count, per_row=4):
    return [(0, 3 + 14 * (index % per_row), 3 + 14 * (index // per_row)) for index in range(count)]


def make_annotation(class_index, left, top, side=SQUARE_PX, **fields):
    return {"category_id": class_index + 1, "bbox": [left, top, side, side], "area": side**2} | fields


def write_square_dataset(directory, frames, size=(64, 64), classes=CLASSES, side=SQUARE_PX, seed=0):
    """Write a COCO dataset. `frames` maps a file name to its squares, or to (squares, annotations)."""
    directory.mkdir(parents=True)
    images, annotations = [], []
    for image_id, (name, frame) in enumerate(frames.items()):
        if not isinstance(frame, tuple):
            frame = frame, [make_annotation(*square, side) for square in frame]
        squares, frame_annotations = frame
        Image.fromarray(draw_squares(squares, size, side, seed + image_id)).save(directory / name)
        images.append({"id": image_id, "file_name": name, "width": size[0], "height": size[1]})
        for annotation in frame_annotations:
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": image_id})
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(classes, 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory


def make_frames(count):
    """Return frames of one to five geese. Their names have no numbers, so they do not form a sequence."""
    return {f"{chr(97 + n // 26)}{chr(97 + n % 26)}.png": make_square_grid(1 + n % 5) for n in range(count)}


def snapshot_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
