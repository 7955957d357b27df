"""Frozen DINOv2 patch features of images of any size."""

import math
from itertools import pairwise, product

import torch
from torch import Tensor
from torch.nn import functional
from transformers import Dinov2Model

from trainers.teaching.pretrained import load_pretrained, normalise_image
from trainers.tiling import ImageArray

BACKBONE = "facebook/dinov2-small"
PATCH_PX = 14
LAYERS = (6, 8, 10, 12)  # one-based; the last layers alone separate touching animals less well
# In patches. Attention is quadratic in a tile's area, and the features of its margin lack context.
MAX_TILE_SIDE, TILE_MARGIN = 32, 2


class FeatureEncoder:
    def __init__(self, device: str) -> None:
        self.device = device
        self.model = load_pretrained(Dinov2Model, BACKBONE, "train a teacher, or to check one", device)
        self.channel_count: int = len(LAYERS) * self.model.config.hidden_size

    def encode_image(self, rgb: ImageArray) -> Tensor:
        """Return `(1, rows, columns, channels)` on the CPU. The sides of `rgb` are multiples of PATCH_PX."""
        rows, columns = (side // PATCH_PX for side in rgb.shape[:2])
        features = torch.empty(1, rows, columns, self.channel_count, dtype=torch.float16)
        for (top, bottom), (left, right) in product(_split_axis(rows), _split_axis(columns)):
            y, x = max(top - TILE_MARGIN, 0), max(left - TILE_MARGIN, 0)
            tile = rgb[
                PATCH_PX * y : PATCH_PX * (bottom + TILE_MARGIN),
                PATCH_PX * x : PATCH_PX * (right + TILE_MARGIN),
            ]
            features[0, top:bottom, left:right] = self.encode_tile(tile)[
                top - y : bottom - y, left - x : right - x
            ]
        return features

    def encode_tile(self, rgb: ImageArray) -> Tensor:
        states = self.model(normalise_image(rgb).to(self.device), output_hidden_states=True).hidden_states
        tokens = torch.stack([states[layer][0, 1:] for layer in LAYERS], dim=1)  # without the CLS token
        tokens = functional.layer_norm(tokens, tokens.shape[2:])
        return tokens.reshape(rgb.shape[0] // PATCH_PX, rgb.shape[1] // PATCH_PX, -1).half().cpu()


def _split_axis(length: int) -> list[tuple[int, int]]:
    """Partition `length` patches into the fewest intervals that fit a tile together with their margins."""
    inner_length = length - 2 * TILE_MARGIN
    count = math.ceil(inner_length / (MAX_TILE_SIDE - 2 * TILE_MARGIN))
    return list(
        pairwise([0, *(TILE_MARGIN + inner_length * step // count for step in range(1, count)), length])
    )
