"""The interface through which training, inference and export use a network. See also `profiles`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class TrainingBatch:
    """B square images of one size, and the labels of the N objects in them."""

    images: Tensor  # (B, 3, H, W) RGB in 0..1
    image_indices: Tensor  # (N,) the image of each object, ascending
    classes: Tensor  # (N,)
    boxes: Tensor  # (N, 4) left, top, right, bottom in pixels
    masks: Tensor | None = None  # (N, H / mask_stride, W / mask_stride) the covered fraction of each cell
    defects: Tensor | None = None  # (N, defect types) 1 visible, 0 absent, -1 unlabelled
    defect_masks: Tensor | None = None  # (B, defect types, H / mask_stride, W / mask_stride), as `masks`
    points: Tensor | None = None  # (N, P, 3) keypoints or oriented box corners: x, y, and 1 if labelled

    def slice_images(self, start: int, stop: int) -> "TrainingBatch":
        is_selected = (self.image_indices >= start) & (self.image_indices < stop)
        return TrainingBatch(
            self.images[start:stop],
            self.image_indices[is_selected] - start,
            self.classes[is_selected],
            self.boxes[is_selected],
            None if self.masks is None else self.masks[is_selected],
            None if self.defects is None else self.defects[is_selected],
            None if self.defect_masks is None else self.defect_masks[start:stop],
            None if self.points is None else self.points[is_selected],
        )


type Batches = Sequence[TrainingBatch]  # the inputs of one step: a real and a synthetic batch with `--mix`


def compute_batch_slices(batches: Batches) -> list[slice]:
    """Return the rows that each batch occupies when the images of all `batches` are concatenated."""
    offsets = accumulate((len(batch.images) for batch in batches), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


class MaskedCandidates(NamedTuple):
    """The output of a mask model. Masks are computed later, only for the candidates that pass filtering.

    A candidate's mask is where `kernel @ features`, resized bilinearly to the input, is above 0.
    For a bias, give `features` a channel of ones.
    """

    candidates: Tensor  # (B, N, 4 + classes + defect types)
    kernels: Tensor  # (B, N, K)
    features: Tensor  # (B, K, H / stride, W / stride), at any stride


class Network(torch.nn.Module, ABC):
    """The adapter interface. To add a model, subclass it and register it in `trainers.adapters.MODELS`.

    `settings` is always an instance of the `settings_class` of the model's profile. The names of layer
    attributes are keys in saved weights, so renaming one breaks existing runs.
    """

    architecture: str
    design: dict[str, Any]  # JSON from which `from_design` rebuilds the same layers
    needs_nms: bool
    square_input = False  # at inference, pad every input to a square of input_px; exports have that size only
    letterbox = False  # at inference, centre the padding and clip boxes after NMS, as Ultralytics does
    crops_masks = False  # at inference, crop each mask to its box

    @classmethod
    @abstractmethod
    def from_design(cls, design: dict[str, Any], classes: Sequence[str]) -> Self:
        """Build the network with random weights. Raise ValueError for an invalid or unsafe `design`."""

    @classmethod
    @abstractmethod
    def from_init(cls, init: str, classes: Sequence[str], settings: Any) -> Self:
        """Build the network to train. `init` is `coco`, `imagenet`, `scratch` or a checkpoint's path."""

    @abstractmethod
    def remap_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        """Replace the class outputs, keeping the weights of the classes that are in both lists."""

    def apply_settings(self, settings: Any) -> None:
        """Adapt the network of an `--init` run to the layout settings that a new run may change."""

    def freeze_layers(self, settings: Any) -> None:
        """Freeze the pre-trained layers that `settings` exclude from training. Each stage calls it."""

    def add_defect_types(self, count: int) -> None:
        """Append `count` defect type outputs, and record the total in `design`. A new network has none.

        Only a model whose profile has `verdicts` must implement this.
        """
        raise NotImplementedError

    def with_keypoint_count(self, count: int) -> Self:
        """Return a network that predicts `count` keypoints, with every weight of this one that fits.

        Only a pose model must implement this.
        """
        raise NotImplementedError

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor | MaskedCandidates:
        """Map RGB images (B, 3, H, W) in 0..1 to candidates (B, N, 4 + classes + defect types).

        A row is an xyxy box in pixels, then scores in 0..1. A mask model returns `MaskedCandidates`.
        A pose model appends x, y and a score for each keypoint. An oriented box model appends its centre,
        width, height and clockwise angle in radians, and its xyxy box has the axis-aligned bounds.
        """

    @abstractmethod
    def compute_losses(self, batches: Batches, settings: Any, progress: float) -> list[Tensor]:
        """Return each batch's mean loss, from one forward pass. `progress` is the stage's, from 0 to 1.

        It runs under bfloat16 autocast where the device supports it, with torch seeded for the step.
        """

    @abstractmethod
    def get_backbone(self) -> torch.nn.Module:
        """Return the pre-trained layers, whose learning rate is scaled by `backbone_lr_share`."""

    def get_cam_layers(self) -> Sequence[torch.nn.Module]:
        """Return the target layers of Grad-CAM. Each outputs (B, C, h, w)."""
        return ()

    def fuse_layers(self) -> None:
        """Prepare for inference: fuse layers, and remove those that only training needs."""
