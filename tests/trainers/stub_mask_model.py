"""A one-layer mask model that learns to find 8 px squares by colour, for testing the code around a model."""

import json

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d, one_hot

from synth.datasets.masks import encode_mask
from tests.trainers.square_datasets import SQUARE_PX, make_annotation, write_square_dataset
from trainers.adapters.interface import MaskedCandidates, Network

STUB_MODEL_PATH = "tests.trainers.stub_mask_model:StubMaskNetwork"
STUB_SETTINGS = {
    **{"input_px": 64, "picture_px": 64, "mask_stride": 1, "batch": 2, "sim_steps": 80, "real_steps": 80},
    **{"lr": 1, "finetune_lr": 0.1, "weight_decay": 0, "schedule": "cosine", "confidence": 0.5},
    **{"zoom": 1, "multiscale": 1, "colour": 0, "mosaic": 0},
}
RED, GREEN = 0, 1


class StubMaskNetwork(Network):
    architecture, needs_nms, square_input, crops_masks = "stub", True, True, True

    def __init__(self, class_count, defect_types=0):
        super().__init__()
        self.design, self.class_count = {"defect_types": defect_types}, class_count
        self.pixel_classifier = torch.nn.Conv2d(3, class_count + defect_types, 1)

    @classmethod
    def from_design(cls, design, classes):
        return cls(len(classes), **design)

    @classmethod
    def from_init(cls, init, classes, settings):
        return cls(len(classes))

    def remap_classes(self, old_classes, new_classes):
        assert old_classes == new_classes

    def add_defect_types(self, count):
        self.__init__(self.class_count, self.design["defect_types"] + count)

    def get_backbone(self):
        return torch.nn.Identity()

    def get_cam_layers(self):
        return [self.pixel_classifier]

    def forward(self, images):
        logits = self.pixel_classifier(images)
        window_minima = -max_pool2d(-logits, SQUARE_PX, 1)
        scores = window_minima.sigmoid()
        kernels = window_minima[:, : self.class_count].softmax(1).flatten(2).transpose(1, 2)
        top, left = torch.meshgrid(*(torch.arange(float(size)) for size in scores.shape[2:]), indexing="ij")
        boxes = torch.stack([left, top, left + SQUARE_PX, top + SQUARE_PX])[None]
        candidates = torch.cat([boxes, scores], 1).flatten(2).transpose(1, 2)
        return MaskedCandidates(candidates, kernels, logits[:, : self.class_count])

    def compute_losses(self, batches, settings, progress):
        losses = []
        for batch in batches:
            image_one_hot = one_hot(batch.image_indices, len(batch.images)).float()
            class_one_hot = one_hot(batch.classes, self.class_count).float()
            targets = torch.einsum("nb,nc,nhw->bchw", image_one_hot, class_one_hot, batch.masks).float()
            if batch.defect_masks is not None:
                targets = torch.cat([targets, batch.defect_masks], 1)
            logits = self.pixel_classifier(torch.nn.functional.dropout(batch.images, 0.01)).float()
            losses.append(binary_cross_entropy_with_logits(logits, targets, pos_weight=torch.tensor(10.0)))
        return losses


def make_square_mask(left, top, size=(64, 64), height=SQUARE_PX):
    mask = np.zeros(size[::-1], bool)
    mask[top : top + height, left : left + SQUARE_PX] = True
    return mask


def write_carcass_dataset(directory, frames, size=(64, 64), height=SQUARE_PX, seed=0):
    """Write squares in the format of the CarcassDefect dataset. Red ones are defective, all dirt."""
    labelled_frames = {}
    for index, squares in enumerate(frames):
        annotations = []
        for colour, left, top in squares:
            mask = encode_mask(make_square_mask(left, top, size, height))
            defects = [{"type": "dirt", "segmentation": mask}] if colour == RED else []
            fields = {
                "segmentation": mask,
                "iscrowd": int(len(squares) > 1),
                "attributes": {"defects": defects},
            }
            annotations.append(make_annotation(colour, left, top, category_id=int(colour != RED), **fields))
        labelled_frames[f"{chr(97 + index) * 2}.png"] = squares, annotations
    path = write_square_dataset(directory, labelled_frames, size, seed=seed) / "annotations.json"
    categories = [{"id": 1, "name": "normal"}, {"id": 0, "name": "defect"}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"categories": categories}))
    return directory


def make_carcass_frames(count):
    """Return frames of one, two and three carcasses. Only the frames of several contain a defect."""
    squares = [(GREEN, 5, 20), (RED, 25, 30), (GREEN, 45, 10)]
    return [[(colour, x + n % 4, y + n) for colour, x, y in squares[: 1 + n % 3]] for n in range(count)]
