"""Collating augmented samples into the tensors of a training batch."""

import numpy as np
import torch

from trainers.adapters.weights import TensorDict
from trainers.training.augmentation import AugmentedSample


def collate_samples(samples: list[AugmentedSample]) -> TensorDict:
    """Return the fields of a `TrainingBatch`, with images and masks still uint8 for a cheaper transfer."""
    arrays = {
        "images": np.stack([sample.pixels for sample in samples]),
        "image_indices": np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        "classes": np.concatenate([sample.classes for sample in samples]),
        "boxes": np.concatenate([sample.boxes for sample in samples]).astype(np.float32),
    }
    if masks := [sample.masks for sample in samples if sample.masks is not None]:
        arrays["masks"] = np.concatenate(masks)
    if samples[0].points.shape[1]:
        arrays["points"] = np.concatenate([sample.points for sample in samples]).astype(np.float32)
    if samples[0].defects.shape[1]:
        arrays["defects"] = np.concatenate([sample.defects for sample in samples])
        if masks := [sample.defect_masks for sample in samples if sample.defect_masks is not None]:
            arrays["defect_masks"] = np.stack(masks)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
