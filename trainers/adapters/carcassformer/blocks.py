"""CarcassFormer's layers: Mask2Former's two decoders, and the heads for fine masks and defects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate
from torchvision.ops import Conv2dNormActivation
from transformers import Mask2FormerConfig
from transformers.models.mask2former import modeling_mask2former as mask2former

from trainers.adapters.backbone import upsample_2x
from trainers.adapters.detr.proposals import PRIOR_LOGIT, boxes_to_masks
from trainers.adapters.profiles.carcass import CarcassLayout

OUTSIDE_BOX_LOGIT = -10.0
HEATMAP_HIDDEN_CHANNELS, LATENT_HEATMAP_COUNT = 64, 8
MAX_HEATMAP_LOGIT = 20.0


class InitialQueries(NamedTuple):
    """Queries selected from the encoder's cells, which replace the learned queries."""

    states: Tensor  # (B, Q, width)
    position_embeddings: Tensor  # (B, Q, width)
    boxes: Tensor  # (B, Q, 4) centre and size as fractions of the image; masks are cropped to them
    mask_priors: Tensor | float = 0  # (B, Q, H / 4, W / 4) added to the mask logits


class DecoderOutput(NamedTuple):
    """The queries before the first decoder layer, or after any layer."""

    states: Tensor  # (B, Q, width)
    kernels: Tensor  # (B, Q, channels)
    masks: Tensor  # (B, Q, H / 4, W / 4) logits


class Mask2FormerDecoders(mask2former.Mask2FormerPreTrainedModel):
    """The pixel decoder `pixels` and masked-attention decoder `queries`. The base class initialises them."""

    def __init__(self, layout: CarcassLayout, channels: Sequence[int]) -> None:
        config = Mask2FormerConfig(
            feature_size=layout.width,
            mask_feature_size=layout.width,
            hidden_dim=layout.width,
            encoder_layers=layout.encoder_layers,
            encoder_feedforward_dim=4 * layout.width,
            decoder_layers=layout.decoder_layers + 1,  # it counts the prediction before the first layer
            dim_feedforward=8 * layout.width,
            num_attention_heads=layout.width // 32,
            num_queries=layout.queries,
        )
        super().__init__(config)
        self.pixels: Any = mask2former.Mask2FormerPixelDecoder(config, channels)
        self.queries: Any = mask2former.Mask2FormerTransformerModule(layout.width, config)
        self.post_init()
        if layout.aids:  # auxiliary layers and losses: the queries come from the encoder
            del self.queries.queries_features, self.queries.queries_embedder
            for block in (self.pixels.adapter_1, self.pixels.layer_1):  # group norm is slow on large maps
                block[1] = nn.BatchNorm2d(layout.width)

    @torch.no_grad()
    def resize_queries(self, count: int) -> None:
        """Keep the first `count` learned queries, and append random ones of the same scale."""
        for name in ("queries_features", "queries_embedder"):
            weights = getattr(self.queries, name).weight
            added = torch.randn(max(0, count - len(weights)), weights.shape[1]) * weights.std()
            resized = nn.Embedding.from_pretrained(torch.cat([weights[:count], added]), freeze=False)
            setattr(self.queries, name, resized)

    def embed_positions(self, levels: Sequence[Tensor]) -> list[Tensor]:
        return [self.queries.position_embedder(level.shape, level.device, torch.float32) for level in levels]

    def decode_queries(
        self, levels: Sequence[Tensor], pixel_embeddings: Tensor, initial: InitialQueries | None
    ) -> list[DecoderOutput]:
        """Run the decoder layers, which attend to `levels` round-robin, the coarsest first.

        Without `initial` this equals transformers' forward pass, which cannot take queries or return kernels.
        """
        transformer, decoder = self.queries, self.queries.decoder
        level_embeddings = transformer.level_embed.weight[:, :, None, None]
        memory = [_to_sequence(level + level_embeddings[index]) for index, level in enumerate(levels)]
        positions = list(map(_to_sequence, self.embed_positions(levels)))
        if initial:
            queries, query_positions = (tensor.transpose(0, 1) for tensor in initial[:2])
        else:
            queries, query_positions = (
                embedding.weight[:, None].expand(-1, len(pixel_embeddings), -1)
                for embedding in (transformer.queries_features, transformer.queries_embedder)
            )

        def predict_masks(queries: Tensor) -> DecoderOutput:
            states = decoder.layernorm(queries).transpose(0, 1)
            kernels = decoder.mask_predictor.mask_embedder(states)
            masks = (kernels @ pixel_embeddings.flatten(2)).unflatten(2, pixel_embeddings.shape[2:]).float()
            if initial:
                masks = crop_masks(masks + initial.mask_priors, initial.boxes)
            return DecoderOutput(states, kernels, masks)

        outputs = [predict_masks(queries)]
        for layer_index, layer in enumerate(decoder.layers):
            level_index = layer_index % len(levels)
            masks = interpolate(outputs[-1].masks.detach(), levels[level_index].shape[2:], mode="bilinear")
            is_masked = masks.flatten(2) < 0
            is_masked = is_masked & ~is_masked.all(2, keepdim=True)  # an empty mask attends to every cell
            head_masks = is_masked[:, None].expand(-1, self.config.num_attention_heads, -1, -1).flatten(0, 1)
            queries = layer(queries, level_index, None, positions, query_positions, memory, head_masks)[0]
            outputs.append(predict_masks(queries))
        return outputs


class FineMaskHead(nn.Module):
    """Equation 2.5: `rise` upsamples the pixel embeddings 4 times, and `kernel` projects queries to match."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = max(8, width // 8)
        layers = _build_upsampler(width, 2 * channels), nn.GELU(), _build_upsampler(2 * channels, channels)
        self.rise = nn.Sequential(*layers)
        self.kernel = nn.Linear(width, channels)


class DefectHeatmapHead(nn.Module):
    """An auxiliary head. Defects are small, so it predicts heatmaps and pools their peaks within each mask.

    The first `LATENT_HEATMAP_COUNT` heatmaps have no target, and learn whatever separates the classes. Each
    defect type adds one. `signs` predicts the heatmaps, and `advice` projects pooled values to the queries.
    """

    def __init__(self, in_channels: Sequence[int], width: int) -> None:
        super().__init__()
        hidden = HEATMAP_HIDDEN_CHANNELS
        self.laterals = nn.ModuleList(nn.Conv2d(channels, hidden, 1, bias=False) for channels in in_channels)
        self.mix = nn.Sequential(nn.BatchNorm2d(hidden), nn.ReLU(), Conv2dNormActivation(hidden, hidden))
        self.signs = nn.Linear(hidden, LATENT_HEATMAP_COUNT)
        self.advice = nn.Linear(LATENT_HEATMAP_COUNT + 1, width)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        """Map the backbone's levels at strides 8 and 16 to logits (B, heatmaps, H / 8, W / 8)."""
        fine, coarse = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        features = self.mix(fine + upsample_2x(coarse))
        return self.signs(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).float()

    def pool_heatmaps(self, heatmaps: Tensor, masks: Tensor, is_object: Tensor) -> tuple[Tensor, Tensor]:
        """Pool by log-sum-exp. Return residuals for the queries (B, Q, width) and their defect logits.

        A cell counts less if the masks of other queries that are objects, by `is_object` (B, Q), cover it.
        """
        with torch.autocast(heatmaps.device.type, enabled=False):
            is_inside = (masks > 0).float()
            is_neighbour = (is_inside * is_object[..., None, None]).amax(1, keepdim=True) * (1 - is_inside)
            own, other = (avg_pool2d(cells, 4, 2, 1).flatten(2) ** 3 for cells in (is_inside, is_neighbour))
            regions = (own / (own + other).clamp(min=1e-4)) ** 2
            sums = regions @ heatmaps.clamp(max=MAX_HEATMAP_LOGIT).exp().flatten(2).transpose(1, 2) + 0.01
        latent_logits = (sums[..., :LATENT_HEATMAP_COUNT] / (regions.sum(2, keepdim=True) + 0.01)).log()
        defect_sums = sums[..., LATENT_HEATMAP_COUNT:]
        any_defect_logit = (defect_sums.sum(2, keepdim=True) + 0.01).log()
        return self.advice(torch.cat([latent_logits, any_defect_logit], 2)), defect_sums.log()


@torch.no_grad()
def append_outputs(layer: nn.Linear | None, in_features: int, count: int) -> nn.Linear:
    """Return a copy of `layer` with `count` more outputs, each biased to a low prior probability."""
    old_count = layer.out_features if layer else 0
    new_layer = nn.Linear(in_features, old_count + count)
    new_layer.bias.fill_(PRIOR_LOGIT)
    if layer:
        new_layer.weight[:old_count], new_layer.bias[:old_count] = layer.weight, layer.bias
    return new_layer


def crop_masks(mask_logits: Tensor, boxes: Tensor) -> Tensor:
    return torch.where(boxes_to_masks(boxes, mask_logits.shape[-2:]), mask_logits, OUTSIDE_BOX_LOGIT)


def masks_to_boxes(mask_logits: Tensor, side_px: int) -> Tensor:
    """Return the xyxy pixel boxes (B, Q, 4) of `mask_logits` (B, Q, h, w) above 0, or zeros if empty."""
    positions = torch.arange(side_px, device=mask_logits.device, dtype=mask_logits.dtype)
    projections = torch.stack([mask_logits.amax(2), mask_logits.amax(3)], 2)
    is_inside = interpolate(projections, (2, side_px), mode="bilinear") > 0
    ends = torch.where(is_inside, positions + 1, 0).amax(3)
    return torch.cat([torch.where(is_inside, positions, side_px).amin(3).minimum(ends), ends], 2)


def _to_sequence(level: Tensor) -> Tensor:
    return level.flatten(2).permute(2, 0, 1)  # (cells, B, C)


@torch.no_grad()
def _build_upsampler(in_channels: int, out_channels: int) -> nn.Module:
    """Build a 2 x 2 transposed convolution whose taps start equal, which avoids checkerboard artefacts."""
    layer = nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)
    layer.weight.copy_(torch.randn(in_channels, out_channels, 1, 1) / in_channels**0.5)
    return layer
