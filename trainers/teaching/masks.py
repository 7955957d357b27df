"""Masks from boxes, with SAM 2.1."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import cv2
import numpy as np
import torch
from transformers import Sam2Model

from synth.datasets.annotations import Annotation, Rle
from synth.datasets.masks import compute_mask_area
from trainers.inference.detections import CoarseMask
from trainers.teaching.cache import ResultCache, compute_digest
from trainers.teaching.pretrained import load_pretrained, normalise_image
from trainers.tiling import ImageArray

SEGMENTER = "facebook/sam2.1-hiera-tiny"
PROMPT_BATCH_SIZE = 8  # the decoder copies the image's features for each prompt


class BoxSegmenter:
    def __init__(self, cache: ResultCache, device: str) -> None:
        self.cache, self.device = cache, device
        self.model = load_pretrained(Sam2Model, SEGMENTER, "turn the teacher's boxes into masks", device)

    def add_masks(self, rgb: ImageArray, labels: Sequence[Annotation]) -> tuple[Annotation, ...]:
        """Give each object a mask within its box. An object whose mask is empty becomes an ignore region."""
        objects = [label for label in labels if not label.iscrowd]
        key = compute_digest(SEGMENTER, [label.bbox for label in objects])
        masks = self.cache.load_or_compute(key, rgb, lambda: self._segment_objects(rgb, objects))
        segmented = (
            replace(label, segmentation=mask, area=area) if area else replace(label, iscrowd=True)
            for label, mask, area in zip(objects, masks, map(compute_mask_area, masks), strict=True)
        )
        return (*segmented, *(label for label in labels if label.iscrowd))

    def _segment_objects(self, rgb: ImageArray, objects: Sequence[Annotation]) -> list[Rle]:
        side_px, size = self.model.config.prompt_encoder_config.image_size, np.array(rgb.shape[1::-1])
        interpolation = cv2.INTER_AREA if size.min() > side_px else cv2.INTER_LINEAR
        square = np.asarray(cv2.resize(rgb, (side_px, side_px), interpolation=interpolation))
        embeddings = self.model.get_image_embeddings(normalise_image(square).to(self.device))
        masks = []
        for batch in batched(objects, PROMPT_BATCH_SIZE, strict=False):
            boxes = np.array([label.bbox for label in batch], np.float64)
            boxes[:, 2:] += boxes[:, :2]
            prompts = torch.from_numpy(boxes * side_px / np.tile(size, 2)).float()[None].to(self.device)
            outputs = self.model(image_embeddings=embeddings, input_boxes=prompts, multimask_output=False)
            for logits, box in zip(outputs.pred_masks[0, :, 0].cpu().numpy(), boxes, strict=True):
                masks.append(
                    CoarseMask(logits, np.zeros(2), size / len(logits), box).encode_rle(*size.tolist())
                )
        return masks
