"""The `Network` adapter for RFR-YOLO. It builds or loads a stock YOLO11, and then replaces its blocks."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchvision.ops import roi_align
from ultralytics.nn.modules import C3k2

from synth.errors import InputError
from trainers.adapters.backbone import DETECTION_STRIDES, TimmBackbone
from trainers.adapters.interface import Batches, TrainingBatch, compute_batch_slices
from trainers.adapters.profiles.cow import CowLayout
from trainers.adapters.rfr_yolo.blocks import Fmsda, PerLevelModules, RepGrfpn, RepUnit, RsiConv
from trainers.adapters.yolo.design import BACKBONE_OUTPUT_LAYERS, YoloDesign, load_stock_design
from trainers.adapters.yolo.network import Yolo

STAGE_STRIDES = {2: 4, 4: 8, 6: 16, 8: 32}  # by layer index
NECK_INPUT_LAYERS = (4, 6, 10)
AUXILIARY_LOSS_GAIN = 3
LABEL_SMOOTHING = 0.1


class AuxiliaryClassifier(nn.ModuleList):
    """An auxiliary loss that supervises a pre-trained backbone directly while the new neck is untrained.

    It classifies each ground-truth box from the two coarsest feature maps, averaged within the box.
    """

    def __init__(self, channels: Sequence[int], class_count: int) -> None:
        super().__init__(nn.Conv2d(width, class_count, 1) for width in channels[1:])

    def forward(self, levels: Sequence[Tensor], batch: TrainingBatch) -> Tensor:
        rois = torch.column_stack([batch.image_indices, batch.boxes])
        level_logits = [
            roi_align(classifier(level).float(), rois, 1, 1 / stride, aligned=True).flatten(1)
            for classifier, level, stride in zip(self, levels[1:], DETECTION_STRIDES[1:], strict=True)
        ]
        logits = torch.stack(level_logits).sum(0)
        loss = cross_entropy(logits, batch.classes, reduction="sum", label_smoothing=LABEL_SMOOTHING)
        return loss / max(len(rois), 1)


class RfrYolo(Yolo):
    aid: AuxiliaryClassifier | None  # the auxiliary head; the name is a key in saved weights

    @classmethod
    def from_design(cls, design: dict[str, Any], classes: Sequence[str]) -> Self:
        network = super().from_design({key: design[key] for key in design.keys() - {"blocks"}}, classes)
        return network._insert_blocks(CowLayout.model_validate(design.get("blocks")))

    @classmethod
    def from_init(cls, init: str, classes: Sequence[str], settings: Any) -> Self:
        network = super().from_init(init, classes, settings)
        options = settings.model_dump(include={"frozen_levels", "aid"}) if init == "imagenet" else {}
        try:
            return network._insert_blocks(CowLayout(**settings.get_layout(), **options))
        except ValueError:
            raise InputError(
                f"The cow model is built on YOLO11, not {network.architecture}. Start from a YOLO11 detector."
            ) from None

    @classmethod
    def _replace_backbone(cls, design: YoloDesign, backbone: str, channels: list[int]) -> YoloDesign:
        """Keep YOLO's C3K2 stages after the timm feature maps, because RsiConv is inserted into them."""
        timm_design = design.replace_backbone(backbone, channels)
        layers = list(timm_design.layers)
        for index in BACKBONE_OUTPUT_LAYERS:
            layers[index - 1], layers[index] = layers[index], design.layers[index]
        return timm_design.model_copy(update={"layers": layers})

    def _insert_blocks(self, layout: CowLayout) -> Self:
        layer_types, yolo11_types = (
            [layer_type for _, _, layer_type, _ in specs[BACKBONE_OUTPUT_LAYERS[-1] :]]
            for specs in (self.design["layers"], load_stock_design("yolo11n", 1).layers)
        )
        if layer_types != yolo11_types:
            raise ValueError("its layers are not YOLO11's")
        layers, sources = list(self.model), list(self.sources)
        neck_in_channels = [layers[index].cv2.conv.out_channels for index in NECK_INPUT_LAYERS]
        neck_out_channels = [layers[index].cv2.conv.out_channels for index in sources[-1]]
        for index, stride in STAGE_STRIDES.items():
            if layout.rsi_conv and isinstance(stage := layers[index], C3k2):
                stage.m = nn.ModuleList(RsiConv(stage.c, stride) for _ in stage.m)
        if layout.rep_grfpn:
            layers[NECK_INPUT_LAYERS[-1] + 1 : -1] = [RepGrfpn(neck_in_channels, neck_out_channels)]
            sources[NECK_INPUT_LAYERS[-1] + 1 :] = [list(NECK_INPUT_LAYERS), -1]
        if layout.fmsda:
            layers.insert(-1, PerLevelModules(map(Fmsda, neck_out_channels)))
            sources.append(-1)
        self.aid = None
        if isinstance(layers[0], TimmBackbone):
            layers[0].freeze_levels(layout.frozen_levels)
            self.aid = AuxiliaryClassifier(layers[0].channels, self.head.nc) if layout.aid else None
        self.model, self.sources = nn.Sequential(*layers), sources
        self.design["blocks"] = layout.model_dump()
        if layout.rsi_conv or layout.fmsda or layout.rep_grfpn:
            self.architecture = f"rfr-{self.architecture}"
        return self

    def remap_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        super().remap_classes(old_classes, new_classes)
        # Loading a checkpoint calls this before `_insert_blocks` has set `aid`.
        if getattr(self, "aid", None) and list(old_classes) != list(new_classes):
            self.aid = AuxiliaryClassifier(self.model[0].channels, len(new_classes))

    def compute_losses(self, batches: Batches, settings: Any, progress: float) -> list[Tensor]:
        if not self.aid:
            return super().compute_losses(batches, settings, progress)
        levels: list[Tensor] = []
        with self.model[0].register_forward_hook(lambda _, __, outputs: levels.extend(outputs)):
            losses = super().compute_losses(batches, settings, progress)
        return [
            loss + AUXILIARY_LOSS_GAIN * self.aid([level[rows] for level in levels], batch)
            for loss, batch, rows in zip(losses, batches, compute_batch_slices(batches), strict=True)
        ]

    def get_backbone(self) -> nn.Module:
        """Exclude the stages that contain RsiConv: new blocks need the full learning rate."""
        if isinstance(self.model[0], TimmBackbone):
            return self.model[0]
        stages = super().get_backbone().children()
        return nn.ModuleList(s for s in stages if not any(isinstance(m, RsiConv) for m in s.modules()))

    def fuse_layers(self) -> None:
        self.aid = None
        for layer in list(self.modules()):
            if isinstance(layer, RepUnit):
                layer.fuse_branches()
        super().fuse_layers()
