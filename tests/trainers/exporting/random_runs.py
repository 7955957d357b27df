"""Untrained YOLO runs whose predictions depend on the image, which those of a new network do not."""

import cv2
import numpy as np
import torch

from trainers.adapters import (
    build_run_metadata,
    get_network_class,
    load_trainable_network,
    save_run,
    save_untrained_run,
)
from trainers.adapters.yolo.design import YoloDesign
from trainers.exporting.verification import NOISE_CELL_PX
from trainers.keypoints import KeypointSchema

TASKS = ("detect", "segment", "pose", "obb")
CLASSES = ("no", "Gänse: 'wild'", "1e3")  # names that need quotes in YAML or in Python
KEYPOINTS = KeypointSchema(names=("beak", "left_foot", "right_foot"), flip_idx=(0, 2, 1))
TINY_LAYERS = [*[(-1, 1, "Conv", [64, 3, 2])] * 5, ([2, 3, 4], 1, "Detect", ["nc"])]


def draw_texture(width, height, cell_px=3):
    noise = np.random.default_rng(0).integers(0, 256, (height // cell_px, width // cell_px, 3), np.uint8)
    return cv2.resize(noise, (width, height))


@torch.no_grad()
def calibrate_layers(model):
    """Set the batch norm statistics from random images, and scale the outputs to boxes of a few cells."""
    head = model.model[-1]
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    for box_layers in (*head.cv2, *getattr(head, "one2one_cv2", ())):
        box_layers[-1].weight *= 0.1
        box_layers[-1].bias.copy_((1.5 - torch.arange(head.reg_max)).repeat(4))
    for class_layers in (*head.cv3, *getattr(head, "one2one_cv3", ())):
        class_layers[-1].bias.zero_()
    if hasattr(head, "proto"):  # Ultralytics drops a detection whose mask is empty
        for coefficient_layers in (*head.cv4, *getattr(head, "one2one_cv4", ())):
            coefficient_layers[-1].bias.fill_(0.1)
    images = np.vstack([draw_texture(96, 4 * 96, cell_px) for cell_px in (3, NOISE_CELL_PX)])
    model.train()(torch.from_numpy(images).view(8, 96, 96, 3).permute(0, 3, 1, 2) / 255)


def save_random_run(directory, model, tiling, **settings):
    torch.manual_seed(0)
    keypoints = KEYPOINTS if model == "pose" else None
    metadata = save_untrained_run(directory, CLASSES, tiling, model, keypoints, **settings)
    network = load_trainable_network(directory)
    calibrate_layers(network)
    save_run(directory, network, metadata)
    return directory


def save_tiny_run(directory, task, tiling, nms_free=False):
    """Save five convolutions and a YOLO26 head, whose classifier is as wide as for COCO's 80 classes."""
    torch.manual_seed(0)
    sizes = {"scale": "n", "depth": 1, "width": 0.25, "max_channels": 64, "reg_max": 1, "head_classes": 80}
    design = YoloDesign(name="tiny", layers=TINY_LAYERS, nms_free=nms_free, **sizes).with_task(task)
    network = get_network_class(task)(design, len(CLASSES))
    if keypoints := (KEYPOINTS if task == "pose" else None):
        network = network.with_keypoint_count(len(keypoints.names))
    calibrate_layers(network)
    metadata = build_run_metadata(task, network, CLASSES, tiling, keypoints=keypoints, nms_iou=0.4)
    save_run(directory, network, metadata)
    return directory


def select_confidence(detector, rgb):
    """Return a threshold that keeps at most 20 detections, and lies in a wide gap between their scores."""
    scores = detector.detect(rgb, 0.3, cap=21).scores
    scores = scores[min(9, len(scores) // 2) :]
    index = np.diff(scores).argmin()
    return float(scores[index : index + 2].mean())
