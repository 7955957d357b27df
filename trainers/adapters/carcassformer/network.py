"""The `Network` adapter for CarcassFormer, and its losses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, binary_cross_entropy_with_logits, interpolate
from transformers import Mask2FormerConfig
from transformers.models.mask2former.modeling_mask2former import Mask2FormerLoss

from trainers.adapters.backbone import TimmBackbone
from trainers.adapters.carcassformer import blocks
from trainers.adapters.carcassformer.pixel_boxes import PixelBoxHead, PixelBoxOutputs, compute_pixel_box_loss
from trainers.adapters.detr import proposals as detr
from trainers.adapters.detr.network import DetrDesign, DetrNetwork
from trainers.adapters.detr.proposals import DetrTargets, EncoderPredictions, MatchedIndices, gather_matched
from trainers.adapters.interface import MaskedCandidates
from trainers.adapters.profiles.carcass import CarcassLayout
from trainers.adapters.weights import map_class_rows, remap_linear_rows

OBJECTNESS_GAIN, MIN_NEIGHBOUR_LOGIT = 2.0, -1.0
REFERENCE_DEFECT_CELLS = 16  # the cells of a smaller defect weigh more in the loss
DEFECT_TYPE_GAIN, HEATMAP_GAIN = 1.0, 4.0


class AuxiliaryOutputs(NamedTuple):
    cells: EncoderPredictions
    boxes: Tensor  # (B, Q, 4) each query's proposal
    objectness: Tensor  # (B, Q, 1) each proposal's logit, which is added to the query's class logits
    heatmaps: Tensor  # (B, heatmaps, H / 8, W / 8)
    pixel_boxes: PixelBoxOutputs | None

    def slice_images(self, rows: slice) -> "AuxiliaryOutputs":
        pixel_boxes = self.pixel_boxes and PixelBoxOutputs(*(tensor[rows] for tensor in self.pixel_boxes))
        boxes, objectness, heatmaps = (tensor[rows] for tensor in self[1:4])
        return AuxiliaryOutputs(self.cells.slice_as_float(rows), boxes, objectness, heatmaps, pixel_boxes)


class CarcassFormerOutputs(NamedTuple):
    decoder_layers: list[blocks.DecoderOutput]
    pixel_embeddings: Tensor  # for the masks of the last layer
    auxiliary: AuxiliaryOutputs | None  # only with `aids`, the setting that enables auxiliary layers


class CarcassFormer(DetrNetwork[CarcassLayout, CarcassFormerOutputs]):
    ARCHITECTURE_NAMES = "mask2former", "carcassformer"
    DESIGN_CLASS, AID_FIELD = DetrDesign[CarcassLayout], "pixel_boxes"

    def __init__(self, design: DetrDesign[CarcassLayout], class_count: int, backbone: TimmBackbone) -> None:
        super().__init__(design, class_count, backbone)
        layout, width = design.layout, design.layout.width
        self.crops_masks = layout.aids
        self.decoders = blocks.Mask2FormerDecoders(layout, backbone.channels)
        self.class_mlp = nn.Sequential()
        if layout.class_mlp:
            self.class_mlp.extend([nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()])
        self.classes = nn.Linear(width, class_count + 1)  # the last output is "no object"
        self.fine = blocks.FineMaskHead(width) if layout.fine_masks else None
        self.proposals = detr.ProposalHead(width, 1, aids=True) if layout.aids else None
        self.spots = blocks.DefectHeatmapHead(backbone.channels[1:3], width) if layout.aids else None
        self.pixel_box_head = PixelBoxHead(width) if design.pixel_boxes else None
        self.types: nn.Linear | None = None  # the defect type classifier
        if design.defect_types:
            self.add_defect_types(design.defect_types)

    def remap_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        rows = [*map_class_rows(old_classes, new_classes), len(old_classes)]
        self.classes = remap_linear_rows(self.classes, rows)

    def apply_settings(self, settings: Any) -> None:
        super().apply_settings(settings)
        if not self.layout.aids:
            self.decoders.resize_queries(self.layout.queries)

    def add_defect_types(self, count: int) -> None:
        self.types = blocks.append_outputs(self.types, self.layout.width, count)
        if self.spots:  # the defect heatmap head; `signs` is its output layer
            self.spots.signs = blocks.append_outputs(self.spots.signs, self.spots.signs.in_features, count)
        self.design["defect_types"] = self.types.out_features

    def get_cam_layers(self) -> Sequence[nn.Module]:
        return [*self.decoders.pixels.input_projections, *([self.spots.mix] if self.spots else [])]

    def forward(self, images: Tensor) -> MaskedCandidates:
        outputs = self._compute_outputs(images)
        final = outputs.decoder_layers[-1]
        class_logits, defect_logits = self._classify_queries(final, outputs.auxiliary)
        is_inside = final.masks.flatten(2) > 0
        mask_scores = (final.masks.flatten(2).sigmoid() * is_inside).sum(2) / (is_inside.sum(2) + 1e-6)
        boxes = blocks.masks_to_boxes(final.masks, images.shape[3])
        columns = [boxes, class_logits.softmax(2)[..., :-1] * mask_scores[..., None]]
        if defect_logits is not None:
            columns.append(defect_logits.sigmoid())
        kernels = self.fine.kernel(final.states) if self.fine else final.kernels
        features = outputs.pixel_embeddings
        if outputs.auxiliary and (pixel_boxes := outputs.auxiliary.pixel_boxes):
            box_features = interpolate(pixel_boxes.features, features.shape[2:], mode="bilinear")
            kernels = torch.cat([kernels, pixel_boxes.kernels], 2)
            features = torch.cat([features, box_features], 1)
        return MaskedCandidates(torch.cat(columns, 2), kernels, features)

    def _compute_outputs(self, images: Tensor, targets: DetrTargets = ()) -> CarcassFormerOutputs:
        backbone_levels = self.trunk(images)
        decoded = self.decoders.pixels(backbone_levels)
        levels, embeddings = decoded.multi_scale_features, decoded.mask_features  # the coarsest level first
        initial = auxiliary = None
        if self.proposals and self.spots:
            cells = self.proposals(levels[::-1])
            indices = self.proposals.select_cells(cells.predictions, self.layout.queries)
            states, logits, boxes = cells.predictions.select_queries(indices)
            positions = detr.flatten_levels(self.decoders.embed_positions(levels[::-1]))
            initial = blocks.InitialQueries(states, detr.gather_rows(positions, indices), boxes.detach())
            heatmaps = self.spots(backbone_levels[1:3])
            pixel_boxes = None
            if self.pixel_box_head:
                pixel_boxes = self.pixel_box_head(levels[-1], embeddings, initial.boxes)
                initial = initial._replace(mask_priors=pixel_boxes.mask_priors)
            auxiliary = AuxiliaryOutputs(cells, initial.boxes, logits.detach(), heatmaps, pixel_boxes)
        layers = self.decoders.decode_queries(levels, embeddings, initial)
        # `rise` upsamples the embeddings; like `spots.mix`, the fusion block, it names stored weights.
        final_embeddings = self.fine.rise(embeddings) if self.fine else embeddings
        return CarcassFormerOutputs(layers, final_embeddings, auxiliary)

    def _classify_queries(
        self, queries: blocks.DecoderOutput, auxiliary: AuxiliaryOutputs | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the class logits (B, Q, classes + 1), and any defect logits (B, Q, defect types)."""
        defect_logits = self.types(queries.states) if self.types else None
        if not (auxiliary and self.spots):
            return self.classes(self.class_mlp(queries.states)), defect_logits
        # A network without pixel boxes was trained to pool each whole mask.
        is_object = (auxiliary.objectness[..., 0] > MIN_NEIGHBOUR_LOGIT) * float(bool(self.pixel_box_head))
        residuals, pooled_logits = self.spots.pool_heatmaps(auxiliary.heatmaps, queries.masks, is_object)
        logits = self.classes(self.class_mlp(queries.states + residuals))
        logits = torch.cat([logits[..., :-1] + OBJECTNESS_GAIN * auxiliary.objectness, logits[..., -1:]], 2)
        return logits, None if defect_logits is None else defect_logits + pooled_logits

    def _compute_loss(
        self, outputs: CarcassFormerOutputs, rows: slice, targets: DetrTargets, settings: Any
    ) -> Tensor:
        criterion = Mask2FormerCriterion(targets, self.classes.out_features - 1, settings.mask_points)
        auxiliary, terms = outputs.auxiliary.slice_images(rows) if outputs.auxiliary else None, []
        if auxiliary:
            one_class = [item | {"class_labels": torch.zeros_like(item["class_labels"])} for item in targets]
            terms.append(detr.compute_dense_loss(auxiliary.cells, one_class)[0])
            if auxiliary.pixel_boxes:
                terms.append(compute_pixel_box_loss(auxiliary.pixel_boxes.features, targets))
            if self.types:
                defect_heatmaps = auxiliary.heatmaps[:, blocks.LATENT_HEATMAP_COUNT :]
                terms.append(compute_heatmap_loss(defect_heatmaps, targets))
        for layer in outputs.decoder_layers:
            queries = blocks.DecoderOutput(*(tensor[rows].float() for tensor in layer))
            class_logits, defect_logits = self._classify_queries(queries, auxiliary)
            matches = criterion.match_queries(class_logits, queries.masks)
            terms.append(criterion.compute_class_loss(class_logits, matches))
            masks = torch.cat(gather_matched(queries.masks, matches))
            terms.append(criterion.compute_mask_loss(masks, matches))
        # The remaining terms apply only to the last layer.
        if defect_logits is not None:
            terms.append(compute_defect_type_loss(defect_logits, targets, matches))
        if self.fine:  # full-resolution masks are computed only for the matched queries
            kernels, embeddings = self.fine.kernel(queries.states), outputs.pixel_embeddings[rows].float()
            per_image = zip(gather_matched(kernels, matches), embeddings, strict=True)
            masks = torch.cat([kernel @ embedding.flatten(1) for kernel, embedding in per_image])
            masks = masks.unflatten(1, embeddings.shape[2:])
            if auxiliary and auxiliary.pixel_boxes and len(masks):
                priors = torch.cat(gather_matched(auxiliary.pixel_boxes.mask_priors, matches))
                masks = masks + interpolate(priors[:, None], masks.shape[1:], mode="bilinear")[:, 0]
            if auxiliary:
                masks = blocks.crop_masks(masks, torch.cat(gather_matched(auxiliary.boxes, matches)))
            terms.append(criterion.compute_mask_loss(masks, matches))
        return torch.stack(terms).sum()


class Mask2FormerCriterion:
    """Mask2Former's Hungarian matching and losses, for the targets of one batch."""

    def __init__(self, targets: DetrTargets, class_count: int, point_count: int) -> None:
        self._config = Mask2FormerConfig(num_labels=class_count, train_num_points=point_count)
        self._masks = [target["masks"] for target in targets]
        self._classes = [target["class_labels"] for target in targets]
        self._loss = Mask2FormerLoss(self._config, {}).to(self._masks[0].device)

    def match_queries(self, class_logits: Tensor, mask_logits: Tensor) -> MatchedIndices:
        return self._loss.matcher(mask_logits, class_logits, self._masks, self._classes)

    def compute_class_loss(self, class_logits: Tensor, matches: MatchedIndices) -> Tensor:
        terms = self._loss.loss_labels(class_logits, self._classes, matches)
        return self._config.class_weight * terms["loss_cross_entropy"]

    def compute_mask_loss(self, mask_logits: Tensor, matches: MatchedIndices) -> Tensor:
        """`mask_logits` is (matches, h, w), in the order of `matches`."""
        if not len(mask_logits):
            return mask_logits.sum()
        true_masks = torch.cat([self._masks[index][objects] for index, (_, objects) in enumerate(matches)])
        rows = torch.arange(len(mask_logits))
        terms = self._loss.loss_masks(mask_logits[None], [true_masks], [(rows, rows)], len(rows))
        return self._config.mask_weight * terms["loss_mask"] + self._config.dice_weight * terms["loss_dice"]


def compute_defect_type_loss(logits: Tensor, targets: DetrTargets, matches: MatchedIndices) -> Tensor:
    """Return the BCE of `logits` (B, Q, defect types). Carcasses without defect labels are ignored."""
    labels = torch.cat([targets[index]["defects"][objects] for index, (_, objects) in enumerate(matches)])
    logits, is_labelled = torch.cat(gather_matched(logits, matches)), (labels >= 0).float()
    loss = binary_cross_entropy_with_logits(logits, labels.clamp(min=0), is_labelled, reduction="sum")
    return DEFECT_TYPE_GAIN * loss / detr.count_matches(matches)


def compute_heatmap_loss(logits: Tensor, targets: DetrTargets) -> Tensor:
    """Return the focal loss of `logits` (B, defect types, h, w) where the defect locations are known."""
    defect_masks = torch.stack([target["defect_masks"] for target in targets])
    coverage = adaptive_max_pool2d(defect_masks, logits.shape[2:])
    labels = (coverage > 0).float()
    is_labelled = torch.stack([(target["defects"] >= 0).all(0) for target in targets])
    is_present = torch.stack([(target["defects"] > 0).any(0) for target in targets])
    is_known = (is_labelled & (~is_present | (coverage.amax((2, 3)) > 0)))[..., None, None]
    size_weights = (REFERENCE_DEFECT_CELLS / labels.sum((2, 3), keepdim=True).clamp(min=1)).sqrt()
    weights = is_known * torch.where(coverage > 0, size_weights, 1)
    bce = binary_cross_entropy_with_logits(logits, labels, reduction="none")
    focal = bce * (logits.sigmoid() - labels) ** 2
    return HEATMAP_GAIN * (focal * weights).sum() / ((labels * weights).sum() + 10)
