"""The `Network` adapter for RF-GoatDet, and its mask loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate
from torchvision.ops import Conv2dNormActivation
from transformers import RTDetrConfig
from transformers.loss.loss_rt_detr import RTDetrLoss
from transformers.models.rt_detr import modeling_rt_detr as rt_detr

from trainers.adapters.backbone import TimmBackbone
from trainers.adapters.detr import proposals as detr
from trainers.adapters.detr.network import DetrDesign, DetrNetwork
from trainers.adapters.detr.proposals import DetrTargets, EncoderPredictions, MatchedIndices, QueryPredictions
from trainers.adapters.interface import MaskedCandidates
from trainers.adapters.profiles.goat import GoatLayout
from trainers.adapters.rf_goatdet import blocks
from trainers.adapters.weights import copy_rows, map_class_rows, remap_linear_rows

MASK_GAIN, DICE_GAIN = 2.0, 2.0  # not stated in the paper
MASK_CELLS_PER_OBJECT = 3  # with `aids`, this many encoder cells per object also get a mask loss


class GoatDetOutputs(NamedTuple):
    cells: EncoderPredictions
    proposals: QueryPredictions  # of the cells that became queries
    decoder_layers: list[QueryPredictions]  # any denoising queries come first
    denoising: dict[str, Any] | None  # transformers' description of the denoising queries
    mask_features: Tensor


class GoatDet(DetrNetwork[GoatLayout, GoatDetOutputs]):
    ARCHITECTURE_NAMES = "rt-detr", "rf-goatdet"
    DESIGN_CLASS, AID_FIELD = DetrDesign[GoatLayout], "relative_boxes"

    def __init__(self, design: DetrDesign[GoatLayout], class_count: int, backbone: TimmBackbone) -> None:
        super().__init__(design, class_count, backbone)
        layout, width = design.layout, design.layout.width
        self.crops_masks = layout.aids or not layout.dynamic_masks
        self._pretrained_layers = [m for m in backbone.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
        for block in list(backbone.features.modules()) if layout.coordinate_attention else ():
            # `aa` is timm's slot for anti-aliasing, after a residual block's first spatial convolution.
            if hasattr(block, "aa") and hasattr(block, "bn2") and block.bn2.weight.requires_grad:
                block.aa = blocks.CoordinateAttention(block.bn2.num_features)
        self.inputs = nn.ModuleList(_build_projection(channels, width) for channels in backbone.channels[1:])
        field_class = blocks.AdaptiveReceptiveField if layout.adaptive_field else nn.Identity
        self.fields = nn.ModuleList(field_class(width) for _ in self.inputs)  # receptive field blocks
        self.encoder, self.decoder = _build_encoder_and_decoder(layout)
        self.outputs = nn.ModuleList(_build_projection(width, width) for _ in self.inputs)
        self.proposals = detr.ProposalHead(width, class_count, layout.aids)
        layers = self.decoder.layers
        self.decoder.class_embed = nn.ModuleList(detr.build_class_head(width, class_count) for _ in layers)
        box_heads = nn.ModuleList(detr.build_box_head(width) for _ in layers)
        self.box_heads = box_heads if design.relative_boxes else None
        self.decoder.bbox_embed = None if design.relative_boxes else box_heads
        self.noised_classes = None if layout.aids else _build_denoising_embedding(class_count, width)
        self.mask_features = blocks.MaskFeatureHead(width, backbone.channels[0] if layout.aids else None)
        if layout.dynamic_masks:
            self.kernels: nn.Module = blocks.DynamicKernelHead(width, self.mask_features.channels)
        else:
            self.kernels = blocks.StaticKernelHead(self.mask_features.channels)

    def remap_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        rows = map_class_rows(old_classes, new_classes)
        self.proposals.score = remap_linear_rows(self.proposals.score, rows)
        self.decoder.class_embed = nn.ModuleList(remap_linear_rows(m, rows) for m in self.decoder.class_embed)
        if old_embedding := self.noised_classes:  # the label embedding of the denoising queries
            self.noised_classes = _build_denoising_embedding(len(new_classes), self.layout.width)
            copy_rows(old_embedding, self.noised_classes, rows)

    def get_backbone(self) -> nn.Module:
        """Exclude the coordinate attention blocks, which are not pre-trained."""
        return nn.ModuleList(self._pretrained_layers)

    def get_cam_layers(self) -> Sequence[nn.Module]:
        return list(self.outputs)

    def fuse_layers(self) -> None:
        self.noised_classes = None

    def forward(self, images: Tensor) -> MaskedCandidates:
        outputs = self._compute_outputs(images)
        final = outputs.decoder_layers[-1]
        candidates = torch.cat([detr.to_xyxy(final.boxes) * images.shape[3], final.logits.sigmoid()], -1)
        return MaskedCandidates(candidates, self.kernels(final.states), outputs.mask_features)

    def _compute_outputs(self, images: Tensor, targets: DetrTargets = ()) -> GoatDetOutputs:
        detail, *levels = self.trunk(images)
        levels = [self.fields[index](self.inputs[index](level)) for index, level in enumerate(levels)]
        encoded = self.encoder(levels).last_hidden_state
        levels = [projection(level) for projection, level in zip(self.outputs, encoded, strict=True)]
        cells = self.proposals(levels)
        cell_indices = self.proposals.select_cells(cells.predictions, self.layout.queries)
        proposals = cells.predictions.select_queries(cell_indices)
        queries, boxes = proposals.states.detach(), rt_detr.inverse_sigmoid(proposals.boxes.detach())
        query_mask = denoising = None
        if targets and self.noised_classes:
            noised, noised_boxes, query_mask, denoising = rt_detr.get_contrastive_denoising_training_group(
                targets, proposals.logits.shape[2], queries.shape[1], self.noised_classes
            )
            if denoising:
                queries, boxes = torch.cat([noised, queries], 1), torch.cat([noised_boxes, boxes], 1)
        decoded = self.decoder(
            inputs_embeds=queries,
            encoder_hidden_states=detr.flatten_levels(levels),
            encoder_attention_mask=query_mask,
            reference_points=boxes,
            spatial_shapes=torch.tensor(cells.level_sizes, device=images.device),
            spatial_shapes_list=cells.level_sizes,
        )
        states = decoded.intermediate_hidden_states.unbind(1)
        layer_boxes = decoded.intermediate_reference_points.unbind(1)
        if self.box_heads:
            layer_boxes = [
                detr.apply_relative_deltas(proposals.boxes.detach(), head(state).float())
                for head, state in zip(self.box_heads, states, strict=True)
            ]
        layers = map(QueryPredictions, states, decoded.intermediate_logits.unbind(1), layer_boxes)
        return GoatDetOutputs(cells, proposals, list(layers), denoising, self.mask_features(encoded, detail))

    def _compute_loss(self, outputs: GoatDetOutputs, rows: slice, targets: DetrTargets, _: Any) -> Tensor:
        features, denoising, terms = outputs.mask_features[rows].float(), outputs.denoising, []
        denoising_count = denoising["dn_num_split"][0] if denoising else 0

        def add_mask_loss(predictions: QueryPredictions, matches: MatchedIndices) -> None:
            states = detr.gather_matched(predictions.states, matches)
            kernels = self.kernels(torch.cat(states)).split(list(map(len, states)))
            terms.append(compute_mask_loss(kernels, features, targets, matches, self.crops_masks))

        for layer in outputs.decoder_layers:
            predictions = layer.slice_as_float(rows, slice(denoising_count, None))
            matches = detr.match_queries(predictions, targets)
            terms.append(detr.compute_detection_loss(predictions, targets, matches))
            add_mask_loss(predictions, matches)
            if denoising:
                batch_denoising = denoising | {"dn_positive_idx": denoising["dn_positive_idx"][rows]}
                matches = RTDetrLoss.get_cdn_matched_indices(batch_denoising, targets)
                predictions = layer.slice_as_float(rows, slice(denoising_count))
                terms.append(detr.compute_detection_loss(predictions, targets, matches))
        if self.layout.aids:
            cells = outputs.cells.slice_as_float(rows)
            dense_loss, matches = detr.compute_dense_loss(cells, targets)
            terms.append(dense_loss)
            limits = [MASK_CELLS_PER_OBJECT * len(target["boxes"]) for target in targets]
            best_matches = [(pair[0][:n], pair[1][:n]) for pair, n in zip(matches, limits, strict=True)]
            add_mask_loss(cells.predictions, best_matches)
        else:
            proposals = outputs.proposals.slice_as_float(rows)
            matches = detr.match_queries(proposals, targets)
            terms.append(detr.compute_detection_loss(proposals, targets, matches))
        return torch.stack(terms).sum()


def compute_mask_loss(
    kernels: Sequence[Tensor], features: Tensor, targets: DetrTargets, matches: MatchedIndices, crop: bool
) -> Tensor:
    """Return the BCE and Dice terms of equation 17, averaged over `matches`.

    `kernels` has one (matches, K) tensor per image of `features` (B, K, h, w). With `crop`, only the cells
    within each object's box count.
    """
    size, total = targets[0]["masks"].shape[1:], features.new_zeros(())
    if features.shape[2:] != size:
        features = interpolate(features, size, mode="bilinear")
    for kernel, feature_map, target, (_, objects) in zip(kernels, features, targets, matches, strict=True):
        logits, true_masks = kernel @ feature_map.flatten(1), target["masks"][objects].flatten(1)
        weights = torch.ones_like(true_masks)
        if crop:
            weights = detr.boxes_to_masks(target["boxes"][objects], size).flatten(1).to(true_masks)
        bce = binary_cross_entropy_with_logits(logits, true_masks, weights, reduction="none")
        masks = logits.sigmoid() * weights
        dice = 1 - (2 * (masks * true_masks).sum(1) + 1) / (masks.sum(1) + true_masks.sum(1) + 1)
        total = total + (MASK_GAIN * bce.sum(1) / weights.sum(1) + DICE_GAIN * dice).sum()
    return total / detr.count_matches(matches)


def _build_encoder_and_decoder(layout: GoatLayout) -> tuple[Any, Any]:
    """Build RT-DETR's encoder and decoder. The fusion blocks have half the width, as in RT-DETR-R50-m."""
    head_count = layout.width // 32
    config = RTDetrConfig(
        encoder_hidden_dim=layout.width,
        encoder_layers=layout.encoder_layers,
        encoder_ffn_dim=4 * layout.width,
        encoder_attention_heads=head_count,
        hidden_expansion=0.5,
        d_model=layout.width,
        decoder_layers=layout.decoder_layers,
        decoder_ffn_dim=4 * layout.width,
        decoder_attention_heads=head_count,
    )
    encoder, decoder = rt_detr.RTDetrHybridEncoder(config), rt_detr.RTDetrDecoder(config)
    # transformers initialises weights near 0, even batch norm's. The original RT-DETR uses torch's defaults.
    for name, layer in (*encoder.named_modules(), *decoder.named_modules()):
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear) and "encoder_attn" not in name:
            layer.reset_parameters()
    return encoder, decoder


def _build_projection(in_channels: int, out_channels: int) -> nn.Module:
    return Conv2dNormActivation(in_channels, out_channels, 1, activation_layer=None)


def _build_denoising_embedding(class_count: int, width: int) -> nn.Embedding:
    return nn.Embedding(class_count + 1, width, padding_idx=class_count)
