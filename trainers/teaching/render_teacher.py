"""The `renders` teacher: a small head on frozen DINOv2 features, trained on the renders and real labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, nms

from synth.datasets.annotations import LabelledImage, compute_relative_box_sizes
from synth.progress import track_progress
from trainers.adapters.weights import load_tensors, save_tensors
from trainers.inference.detections import Detections
from trainers.probing.head import (
    ConvBlock,
    DenseHead,
    EncodedExample,
    FeatureMaps,
    assign_targets,
    build_predictor,
    decode_boxes,
)
from trainers.settings import TrainSettings
from trainers.teaching.features import PATCH_PX, FeatureEncoder
from trainers.teaching.filters import FUSION_IOU, fuse_views
from trainers.tiling import STRIDE_PX, ImageArray, Tiling
from trainers.training.augmentation import SampleAugmenter
from trainers.training.data import TrainingData

# An object's size is the square root of its box's area. A view is an augmented square crop.
MEDIAN_OBJECT_PX, MAX_BOX_SIDE_PX, MAX_IMAGE_PX = 80, 260, 1568
VIEW_PX = 23 * PATCH_PX
VIEW_COUNT, REAL_VIEW_COUNT, REAL_VIEW_REPEATS = 300, 100, 2
AUGMENTATION = TrainSettings.model_validate({"mosaic": 0, "zoom": (0.6, 1.5), "colour": 1})
STEPS, LEARNING_RATE = 400, 0.015
WIDTH, CELL_WIDTH, CELLS_PER_PATCH = 64, 32, 2
CHANNEL_DROPOUT = 0.5  # otherwise the head relies on the few channels that suffice for renders
CELL_PX = PATCH_PX // CELLS_PER_PATCH

CONFIDENCE, MIN_SCORE, VOTING_IOU, MAX_CANDIDATES = 0.55, 0.1, 0.55, 20_000
SIZE_QUANTILES, SIZE_TOLERANCE = (0.1, 0.5, 0.9), 1.25
MIN_SIZING_SCORE = 0.4
FLIPPED_ZOOM_RANGE, CORRECTIVE_ZOOM_RANGE = (0.8, 1.25), (0.4, 2)


class TeacherHead(DenseHead):
    """Residual convolutions on the patch grid, and a pixel shuffle to a finer grid of cells."""

    def __init__(self, channel_count: int, class_count: int) -> None:
        super().__init__()
        self.projection = ConvBlock(channel_count, WIDTH, 1)
        self.blocks = nn.ModuleList(ConvBlock(WIDTH, WIDTH, 3) for _ in range(2))
        self.expansion = ConvBlock(WIDTH, CELL_WIDTH * CELLS_PER_PATCH**2, 1)
        self.refinement = ConvBlock(CELL_WIDTH, CELL_WIDTH, 3)
        self.predictor = build_predictor(CELL_WIDTH, class_count)

    def compute_cell_features(self, features: FeatureMaps) -> Tensor:
        x = functional.dropout2d(features[0].permute(0, 3, 1, 2).float(), CHANNEL_DROPOUT, self.training)
        x = self.projection(x)
        for block in self.blocks:
            x = x + block(x)
        cell_features: Tensor = self.refinement(functional.pixel_shuffle(self.expansion(x), CELLS_PER_PATCH))
        return cell_features


@dataclass(frozen=True)
class RenderTeacher:
    encoder: FeatureEncoder
    head: TeacherHead
    image_px: int  # the longer side at which the training images' objects have their training size
    object_sizes_px: Sequence[float]  # the SIZE_QUANTILES of those objects at `image_px`

    def detect_objects(self, rgb: ImageArray) -> Detections:
        """Fuse the detections in `rgb` and in a flipped copy, scaled towards the training object size."""
        image_px, (small_px, median_px, large_px) = float(self.image_px), self.object_sizes_px
        first = self._detect_at_size(rgb, image_px)
        size_px = self._measure_object_size(first, rgb, image_px)
        # Correct the scale for a camera that is much nearer or farther than in training.
        if not small_px / SIZE_TOLERANCE <= size_px <= large_px * SIZE_TOLERANCE:
            image_px *= np.clip(median_px / size_px, *CORRECTIVE_ZOOM_RANGE)
            first = self._detect_at_size(rgb, image_px)
            size_px = self._measure_object_size(first, rgb, image_px)
        flipped = self._detect_at_size(
            rgb[:, ::-1], image_px * np.clip(median_px / size_px, *FLIPPED_ZOOM_RANGE)
        )
        boxes = flipped.transform_boxes((-1, 1), (rgb.shape[1], 0)).boxes.take([2, 1, 0, 3], axis=1)
        return fuse_views([first, Detections(boxes, flipped.scores, flipped.classes)])

    def _measure_object_size(self, detections: Detections, rgb: ImageArray, image_px: float) -> float:
        """Return the median size at `image_px`, or the training median if there is no object."""
        areas = detections.xywh[detections.scores >= MIN_SIZING_SCORE, 2:].prod(axis=1)
        if not len(areas):
            return self.object_sizes_px[1]
        return float(np.sqrt(np.median(areas)) * image_px / max(rgb.shape[:2]))

    @torch.no_grad()
    def _detect_at_size(self, rgb: ImageArray, image_px: float) -> Detections:
        size = np.array(rgb.shape[1::-1])
        scaled_size = PATCH_PX * (size * image_px / size.max() / PATCH_PX).round().clip(1).astype(int)
        interpolation = cv2.INTER_AREA if image_px < size.max() else cv2.INTER_LINEAR
        scaled = np.asarray(cv2.resize(rgb, scaled_size.tolist(), interpolation=interpolation))
        features = self.encoder.encode_image(scaled).to(self.encoder.device)
        logits, log_distances = (output.cpu() for output in self.head([features]))
        scores, classes = logits.sigmoid().max(dim=1)
        cells = scores.topk(min(MAX_CANDIDATES, int((scores >= MIN_SCORE).sum()))).indices
        boxes = CELL_PX * decode_boxes(log_distances, (scaled_size[::-1] // CELL_PX).tolist())[cells]
        boxes, scores = boxes.clamp(min=0).minimum(torch.from_numpy(scaled_size).repeat(2)), scores[cells]
        kept = nms(boxes, scores, FUSION_IOU)
        kept = kept[(boxes[kept, 2:] - boxes[kept, :2]).amin(dim=1) >= 1]
        # Box voting: each surviving box becomes the weighted mean of the boxes that overlap it.
        weights = (box_iou(boxes[kept], boxes) > VOTING_IOU) * scores**2
        voted = weights @ boxes / weights.sum(dim=1, keepdim=True)
        detections = Detections.from_arrays(voted.numpy(), scores[kept].numpy(), classes[cells][kept].numpy())
        return detections.transform_boxes(size / scaled_size)


def load_or_train_teacher(data: TrainingData, weights_path: Path, seed: int, device: str) -> RenderTeacher:
    """Train the head on the train splits of `data` and save it, unless `weights_path` exists."""
    sim_images, real_images = data.get_images("sim", "train"), data.get_images("real", "train")
    encoder = FeatureEncoder(device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head = TeacherHead(encoder.channel_count, len(data.classes)).to(device)
        if weights_path.exists():
            head.load_state_dict(load_tensors(weights_path)[0])
        else:
            examples = _encode_views(encoder, sim_images or real_images, data.classes, VIEW_COUNT, [seed, 0])
            if sim_images and real_images:
                real_examples = _encode_views(encoder, real_images, data.classes, REAL_VIEW_COUNT, [seed, 1])
                examples += REAL_VIEW_REPEATS * real_examples
            head.train_on_examples(examples, STEPS, LEARNING_RATE, seed)
            save_tensors(weights_path, head.state_dict())
    image_px = choose_image_px(real_images or sim_images)
    sizes = np.sqrt(compute_relative_box_sizes(real_images or sim_images).prod(axis=1))
    object_sizes_px = image_px * np.quantile(sizes, SIZE_QUANTILES)
    return RenderTeacher(encoder, head.eval(), image_px, object_sizes_px.tolist())


def choose_image_px(images: Sequence[LabelledImage]) -> int:
    """Return the longer side at which the median object has MEDIAN_OBJECT_PX, and 90% fit in a view."""
    sizes = compute_relative_box_sizes(images)
    image_px = min(
        MEDIAN_OBJECT_PX / np.median(np.sqrt(sizes.prod(axis=1))),
        MAX_BOX_SIDE_PX / np.quantile(sizes.max(axis=1), 0.9),
    )
    return round(float(np.clip(image_px, VIEW_PX // STRIDE_PX * STRIDE_PX, MAX_IMAGE_PX)))


def _encode_views(
    encoder: FeatureEncoder,
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    count: int,
    seed: Sequence[int],
) -> list[EncodedExample]:
    input_px = VIEW_PX // STRIDE_PX * STRIDE_PX
    tiling = Tiling(input_px=input_px, picture_px=choose_image_px(images), overlap_px=input_px // 2)
    examples = []
    for index in track_progress(range(count), "Encoding for the teacher", "views"):
        # A shared augmenter would cache every enlarged image, although most are used once.
        view = SampleAugmenter(images, classes, tiling, AUGMENTATION, seed).generate_sample(index, 0, VIEW_PX)
        features = [encoder.encode_image(view.pixels)]
        examples.append(assign_targets(view, features, (VIEW_PX // CELL_PX,) * 2, CELL_PX))
    return examples
