"""The smallest DETR-style networks that still have every block, and training batches for them."""

import torch

from trainers.adapters import get_network_class
from trainers.adapters.interface import TrainingBatch
from trainers.training.plan import resolve_settings

TINY_SETTINGS = {
    "backbone": "resnet18",
    "width": 32,
    "decoder_layers": 2,
    "queries": 6,
    "input_px": 64,
    "batch": 2,
    "frozen_stages": 3,
}
CLASSES = ("normal", "defect")


def build_tiny_network(model, init="scratch", **overrides):
    """Return a network and its settings."""
    settings = resolve_settings(model, "small", TINY_SETTINGS | overrides)
    torch.manual_seed(0)
    return get_network_class(model).from_init(init, CLASSES, settings), settings


def make_batch(*boxes_per_image, stride=4, defect_types=0):
    """Return a batch of 64 px images. Each mask fills its xyxy box, and the two classes alternate."""
    image_count = len(boxes_per_image)
    boxes = [box for image_boxes in boxes_per_image for box in image_boxes]
    masks = torch.zeros(len(boxes), 64 // stride, 64 // stride)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top // stride : bottom // stride, left // stride : right // stride] = 1
    image_indices = torch.repeat_interleave(torch.tensor(list(map(len, boxes_per_image))))
    classes, defects, defect_masks = torch.arange(len(boxes)) % 2, None, None
    if defect_types:
        defects = classes[:, None].repeat(1, defect_types).float()
        defect_masks = torch.zeros(image_count, *masks.shape[1:])
        defect_masks = defect_masks.index_add(0, image_indices, masks * classes.view(-1, 1, 1))
        defect_masks = defect_masks[:, None].repeat(1, defect_types, 1, 1)
    images = torch.rand(image_count, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    box_tensor = torch.tensor(boxes).float().view(-1, 4)
    return TrainingBatch(images, image_indices, classes, box_tensor, masks, defects, defect_masks)
