"""A benchmark of real images, encoded once, on which any number of training sets are scored.

The model is a frozen ImageNet ResNet-18, and a small FCOS-style head trained on its cached features.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms

from synth.datasets.annotations import LabelledImage, compute_relative_box_sizes, has_objects
from synth.datasets.class_mapping import list_annotated_classes
from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.numerics import sample_evenly
from synth.progress import ProgressReporter, track_progress
from trainers.adapters.backbone import DETECTION_STRIDES, TimmBackbone, build_download_error
from trainers.devices import supports_bfloat16
from trainers.evaluation.metrics import DetectionMatches, match_detections
from trainers.evaluation.significance import SeedScores
from trainers.inference.detections import Detections
from trainers.probing import inputs
from trainers.probing.head import (
    ConvBlock,
    DenseHead,
    EncodedExample,
    FeatureMaps,
    assign_targets,
    build_predictor,
    decode_boxes,
)
from trainers.probing.inputs import DEFAULT_SEEDS, DEFAULT_STEPS, TARGET_SIZE_PX, Images, rename_classes
from trainers.settings import TrainSettings
from trainers.tiling import (
    PAD_GREY,
    STRIDE_PX,
    ImageArray,
    Tiling,
    compute_scaled_size,
    scale_image,
)
from trainers.training.augmentation import SampleAugmenter
from trainers.training.plan import MIN_IMAGE_PX, compute_max_detections, select_sim_tiling, select_tiling

LEARNING_RATE, FINE_TUNING_RATE = 0.015, 0.005
VIEW_RANGE_PX, VIEW_BOX_PERCENTILE = (256, 384), 85  # a crop grows until this percentile of the boxes fits
CACHED_TRAINING_SETS = 2
BACKBONE = "resnet18.a1_in1k"
MAX_BATCH_PIXELS = 2**18  # small batches fit the CPU cache, and reuse memory that is already allocated
ENCODING_CHUNK_SIZE = 40
VIEWS_PER_IMAGE, MIN_VIEWS = 2, 400  # a view is an augmented square crop
# Features take 7 bytes per pixel in bfloat16, and 14 in float32.
MAX_SCORED_PIXELS, MAX_VIEW_PIXELS = 80_000_000, 2000 * 256**2
AUGMENTATION = TrainSettings.model_validate({"mosaic": 0, "zoom": (0.6, 1.5), "colour": 0.7})

CELL_PX = DETECTION_STRIDES[0]  # a cell is one location of the finest feature map
WIDTHS = (32, 64, 64)  # channels per level, finest first; that level has most cells, so it is the narrowest
MIN_SCORE, NMS_IOU = 0.03, 0.5


@cache
def get_compute_dtype() -> torch.dtype:
    return torch.bfloat16 if supports_bfloat16("cpu") else torch.float32


@cache
def load_frozen_backbone() -> TimmBackbone:
    try:
        backbone = TimmBackbone(BACKBONE, pretrained=True)
    except Exception as error:  # the Hugging Face client raises many exception types
        remedy = "The probe downloads them once from Hugging Face. Go online, or copy that cache here."
        raise build_download_error(f"ImageNet weights of {BACKBONE}", error, remedy) from None
    return fuse_backbone(backbone)


def fuse_backbone(backbone: TimmBackbone) -> TimmBackbone:
    """Freeze `backbone` in place, and fold each batch norm into the preceding convolution."""
    backbone.eval().requires_grad_(False).fuse_layers()
    backbone.to(dtype=get_compute_dtype(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return backbone


@torch.no_grad()
def encode_images(images: Sequence[ImageArray]) -> list[FeatureMaps]:
    """Return the features of `(height, width, 3)` RGB images, padded right and bottom to the stride."""
    indices_by_shape = defaultdict(list)
    for index, rgb in enumerate(images):
        indices_by_shape[tuple(side + -side % STRIDE_PX for side in rgb.shape[:2])].append(index)
    features: dict[int, FeatureMaps] = {}
    for (height, width), indices in indices_by_shape.items():
        for batch_indices in batched(indices, max(1, MAX_BATCH_PIXELS // (height * width)), strict=False):
            batch = np.full((len(batch_indices), height, width, 3), PAD_GREY, np.uint8)
            for canvas, rgb in zip(batch, (images[index] for index in batch_indices), strict=True):
                canvas[: rgb.shape[0], : rgb.shape[1]] = rgb
            pixels = torch.from_numpy(batch).permute(0, 3, 1, 2).to(get_compute_dtype()) / 255
            levels = load_frozen_backbone()(pixels)
            for row, index in enumerate(batch_indices):
                features[index] = [level[row : row + 1].permute(0, 2, 3, 1) for level in levels]
    return [features[index] for index in range(len(images))]


def encode_examples(
    images: Images, classes: Sequence[str], image_px: int, view_px: int
) -> list[EncodedExample]:
    """Scale the longer side of `images` to `image_px`, and encode augmented crops of up to `view_px`."""
    side_px = min(view_px, image_px) // STRIDE_PX * STRIDE_PX
    tiling = Tiling(input_px=side_px, picture_px=image_px, overlap_px=side_px // 2)
    view_count = min(max(VIEWS_PER_IMAGE * len(images), MIN_VIEWS), MAX_VIEW_PIXELS // side_px**2)
    augmenter = SampleAugmenter(sample_evenly(images, view_count), classes, tiling, AUGMENTATION, seed=[0])
    examples: list[EncodedExample] = []
    with ProgressReporter("Encoding", "views", view_count) as progress:
        for indices in batched(range(view_count), ENCODING_CHUNK_SIZE, strict=False):
            views = [augmenter.generate_sample(index, 0) for index in indices]
            for view, features in zip(views, encode_images([view.pixels for view in views]), strict=True):
                examples.append(assign_targets(view, features, features[0].shape[1:3], CELL_PX))
            progress.advance(len(views))
    return examples


class ProbeHead(DenseHead):
    """A top-down feature pyramid. Each cell of the finest level predicts class scores and a box."""

    def __init__(self, channels: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(map(ConvBlock, channels, WIDTHS, [1] * len(WIDTHS)))
        self.fusions = nn.ModuleList(map(ConvBlock, WIDTHS, (WIDTHS[0], *WIDTHS[:-1]), [3] * len(WIDTHS)))
        self.predictor = build_predictor(WIDTHS[0], class_count)

    def compute_cell_features(self, features: FeatureMaps) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=get_compute_dtype() == torch.bfloat16):
            fused = None
            for level, lateral, fusion in list(zip(features, self.laterals, self.fusions, strict=True))[::-1]:
                x = lateral(level.permute(0, 3, 1, 2))
                fused = fusion(x if fused is None else x + functional.interpolate(fused, scale_factor=2))
        assert fused is not None
        return fused

    @torch.no_grad()
    def detect_objects(self, features: FeatureMaps, size: tuple[int, int], max_detections: int) -> Detections:
        """Return the detections in one encoded image. `size` is its width and height before padding."""
        logits, log_distances = self(features)
        scores, classes = logits.sigmoid().max(dim=1)
        cells = scores.topk(min(5 * max_detections, int((scores >= MIN_SCORE).sum()))).indices
        boxes = CELL_PX * decode_boxes(log_distances, features[0].shape[1:3])[cells]
        candidates = boxes.clamp(min=0).minimum(torch.tensor(size).repeat(2)), scores[cells], classes[cells]
        indices = batched_nms(*candidates, NMS_IOU)[:max_detections]
        return Detections.from_arrays(*(column[indices].numpy() for column in candidates))


@dataclass
class _EncodedTrainingSet:
    images: tuple[LabelledImage, ...]
    examples: list[EncodedExample]
    heads: list[ProbeHead]  # one per seed; empty until the set is used as a first stage


class Bench:
    """A benchmark of training sets on the real images `photos`, with the longer side scaled to `size` px."""

    def __init__(
        self, photos: Images, size: int | None = None, seeds: int = DEFAULT_SEEDS, steps: int = DEFAULT_STEPS
    ) -> None:
        if not has_objects(photos):
            raise InputError("None of the real images to score on has a labelled animal.")
        self.size, self.seeds, self.steps = size or choose_image_size(photos), seeds, steps
        self.tiling = Tiling(input_px=STRIDE_PX, picture_px=self.size, overlap_px=STRIDE_PX // 2)
        self.classes = list_annotated_classes(photos)
        areas = [np.prod(compute_scaled_size(image.width, image.height, self.tiling)) for image in photos]
        scored_images = sample_evenly(photos, int(MAX_SCORED_PIXELS / np.mean(areas)))
        self.real_images = rename_classes(scored_images, self.classes)
        self._features = _encode_files(self.real_images, self.tiling)
        self._cache: list[_EncodedTrainingSet] = []  # least recently used first

    def score(self, images: Images, then: Images | None = None) -> SeedScores:
        """Train one head per seed on `images`, optionally fine-tune it on `then`, and score it.

        Fine-tuning takes half as many steps. The last two sets are cached with their first-stage heads.
        """
        first_stage = self._encode_training_set(images)
        if not (heads := first_stage.heads):
            seeds = track_progress(range(self.seeds), "Training", "seeds")
            heads = first_stage.heads = [self._train_head(first_stage, seed) for seed in seeds]
        if then is not None:
            heads, examples = copy.deepcopy(heads), self._encode_training_set(then).examples
            for seed in track_progress(range(self.seeds), "Fine-tuning", "seeds"):
                heads[seed].train_on_examples(examples, self.steps // 2, FINE_TUNING_RATE, seed)
        return SeedScores(tuple(map(self._evaluate_head, heads)))

    def get_tiling(self, images: Images) -> Tiling:
        """Scale `images` like the real images, or as `train` scales renders if it would tile those."""
        tiling = select_tiling(self.real_images, TrainSettings.model_validate({"picture_px": self.size}))
        size = select_sim_tiling(images, self.real_images, tiling).picture_px if tiling.tiled else self.size
        return self.tiling.model_copy(update={"picture_px": size})

    def _encode_training_set(self, images: Images) -> _EncodedTrainingSet:
        encoded = next((entry for entry in self._cache if entry.images == tuple(images)), None)
        self._cache = [entry for entry in self._cache if entry is not encoded][1 - CACHED_TRAINING_SETS :]
        if encoded is None:
            if not has_objects(renamed := rename_classes(images, self.classes)):
                raise InputError(f"No training image has a labelled {' or '.join(self.classes)}.")
            box_sizes = compute_relative_box_sizes(self.real_images).max(axis=1)
            view_px = int(np.clip(self.size * np.percentile(box_sizes, VIEW_BOX_PERCENTILE), *VIEW_RANGE_PX))
            image_px = self.get_tiling(renamed).picture_px
            examples = encode_examples(renamed, self.classes, image_px, view_px)
            encoded = _EncodedTrainingSet(tuple(images), examples, [])
        self._cache.append(encoded)
        return encoded

    def _train_head(self, training_set: _EncodedTrainingSet, seed: int) -> ProbeHead:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            head = ProbeHead(load_frozen_backbone().channels, len(self.classes))
        head.train_on_examples(training_set.examples, self.steps, LEARNING_RATE, seed)
        return head

    def _evaluate_head(self, head: ProbeHead) -> DetectionMatches:
        max_detections, results = compute_max_detections(self.real_images), []
        for image, features in zip(self.real_images, self._features, strict=True):
            scaled_size = compute_scaled_size(image.width, image.height, self.tiling)
            detections = head.detect_objects(features, scaled_size, max_detections)
            scale = np.divide((image.width, image.height), scaled_size)
            results.append((image, detections.transform_boxes(scale)))
        return match_detections(self.classes, results)


def choose_image_size(images: Images) -> int:
    """Return the longer side in pixels: as near 320 as keeps 90% of the animals at least 24 px across."""
    tiling = select_tiling(images, TrainSettings.model_validate({}), TARGET_SIZE_PX)
    return max(MIN_IMAGE_PX, min(tiling.picture_px, inputs.MAX_SIZE_PX))


def _encode_files(images: Images, tiling: Tiling) -> list[FeatureMaps]:
    features = []
    chunk_size = max(1, ENCODING_CHUNK_SIZE * TARGET_SIZE_PX**2 // tiling.picture_px**2)
    with ProgressReporter("Encoding", "images", len(images)) as progress:
        for chunk in batched(images, chunk_size, strict=False):
            scaled_images = [scale_image(read_picture(image.path), tiling) for image in chunk]
            features += encode_images(scaled_images)
            progress.advance(len(chunk))
    return features
