"""The `Network` adapter for YOLO26, YOLO11 and YOLOv8."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import parse_model
from ultralytics.utils.torch_utils import fuse_conv_and_bn

from synth.datasets.annotations import YoloTask
from synth.errors import InputError
from trainers.adapters.backbone import DETECTION_STRIDES, TimmBackbone, build_download_error
from trainers.adapters.interface import Batches, MaskedCandidates, Network, compute_batch_slices
from trainers.adapters.profiles.detect import DetectSettings
from trainers.adapters.profiles.goose import GooseSettings
from trainers.adapters.weights import RowMapping, copy_rows, map_class_rows
from trainers.adapters.yolo import checkpoints
from trainers.adapters.yolo.design import BACKBONE_LAYER_COUNT, YoloDesign, load_stock_design
from trainers.adapters.yolo.loss import compute_head_loss
from trainers.adapters.yolo.torchvision_backbone import BATCH_NORM_EPS, TORCHVISION_MODELS
from trainers.runs import format_first_error

ONE_TO_MANY_WEIGHTS = (0.8, 0.1)  # that branch's loss weight at the first and last step, as in YOLO26


class HeadLevel(NamedTuple):
    """One input of the head, and the layers that predict from it."""

    features: Tensor  # (B, C, h, w)
    layers: dict[str, nn.Module]  # by Ultralytics' names, such as `box_head`
    centres: Tensor  # (2, h * w) x and y of each cell, in cells
    stride: int

    def run_layers(self, *names: str) -> Tensor:
        """Apply the layers `names` in sequence. Return (B, channels, h * w)."""
        outputs = self.features
        for name in names:
            outputs = self.layers[name](outputs)
        return outputs.flatten(2)


class Yolo(Network):
    """A YOLO detector whose tensors have the same names as in Ultralytics' `DetectionModel`."""

    task: ClassVar[YoloTask] = "detect"
    letterbox = True

    def __init__(self, design: YoloDesign, class_count: int, backbone: TimmBackbone | None = None) -> None:
        super().__init__()
        if design.task != self.task:
            raise ValueError(f"its task is {design.task}, not {self.task}")
        self.architecture, self.design = design.name, design.model_dump(mode="json")
        self.needs_nms = not design.nms_free
        try:
            self.model, _ = parse_model(design.to_ultralytics(), ch=3, verbose=False)
            for layer in self.model.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eps = BATCH_NORM_EPS
            self.sources = [layer.f for layer in self.model]  # the index or indices of each layer's input
            if design.backbone:
                self.model[0] = backbone or TimmBackbone(design.backbone)
            with torch.no_grad():
                levels = self.eval()._compute_head_inputs(torch.zeros(1, 3, 64, 64))
            strides = tuple(64 // level.shape[-1] for level in levels)
        except (TypeError, IndexError, RuntimeError, AssertionError, ZeroDivisionError) as error:
            raise ValueError(f"its layers are incompatible: {error}") from None
        if strides != DETECTION_STRIDES:
            raise ValueError(f"it detects at strides {strides}, not {DETECTION_STRIDES}")
        self.head.stride = torch.tensor(DETECTION_STRIDES, dtype=torch.float32)
        self.head.bias_init()
        if class_count != design.head_classes:
            self._remap_class_rows([None] * class_count)
        self.train()

    @property
    def head(self) -> Any:
        return self.model[-1]

    @classmethod
    def from_design(cls, design: dict[str, Any], classes: Sequence[str]) -> Self:
        return cls(YoloDesign.model_validate(design), len(classes))

    @classmethod
    def from_init(cls, init: str, classes: Sequence[str], settings: GooseSettings) -> Self:
        architecture = (settings.architecture or settings.DEFAULT_ARCHITECTURE).lower()
        design = load_stock_design(architecture, len(classes)).select_head(settings.nms_free)
        design = design.with_task(cls.task)
        if init not in ("imagenet", "scratch"):
            if settings.backbone:
                raise InputError(f"--init {init} has its own backbone. Use --init imagenet to set backbone.")
            if init != "coco" and settings.architecture:
                raise InputError(f"--init {init} has its own architecture. Remove the architecture setting.")
            path = checkpoints.download_coco_checkpoint(architecture) if init == "coco" else Path(init)
            return cls.from_checkpoint(
                checkpoints.read_ultralytics_checkpoint(path), classes, settings.nms_free
            )
        if init == "scratch" and not settings.backbone:
            return cls(design, len(classes))
        name = settings.backbone or settings.DEFAULT_BACKBONE
        try:
            backbone = TimmBackbone(name)
        except ValueError as error:
            raise InputError(f"backbone: {error}. Try resnet18, resnet50 or mobilenetv3_large_100.") from None
        if init == "imagenet":
            try:
                backbone = TimmBackbone(name, pretrained=True)
            except Exception as error:  # the Hugging Face client raises many exception types
                alternatives = f"--init coco (from GitHub), {checkpoints.INIT_PATH_HINT}"
                raise build_download_error(f"ImageNet weights of {name}", error, alternatives) from None
        design = cls._replace_backbone(design, name.partition(".")[0], backbone.channels)
        return cls(design, len(classes), backbone)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: checkpoints.UltralyticsCheckpoint, classes: Sequence[str], nms_free: bool
    ) -> Self:
        path = checkpoint.path
        architecture = Path(str(checkpoint.config.get("yaml_file") or path)).stem
        try:
            design = YoloDesign.from_ultralytics(architecture, checkpoint.config)
            design = design.select_head(nms_free)
            task_design, class_count = design.with_task(cls.task), len(checkpoint.classes)
            network = (cls if task_design is design else Yolo)(design, class_count)
        except (ValueError, KeyError, TypeError) as error:
            reason = format_first_error(error)
            raise InputError(
                f"{path} is not a plain YOLO26, YOLO11 or YOLOv8 {cls.task} model ({reason})."
            ) from None
        try:
            network.load_state_dict({name: checkpoint.tensors[name] for name in network.state_dict()})
        except (KeyError, RuntimeError):
            raise InputError(
                f"{path}: its weights do not match its architecture. If it was fused or pruned, "
                "use the original training checkpoint."
            ) from None
        if not isinstance(network, cls):  # a detector initialises the layers that the tasks share
            network = cls(task_design, class_count).copy_matching_weights(network)
        network.remap_classes(checkpoint.classes, classes)
        return network

    def copy_matching_weights(self, source: nn.Module) -> Self:
        """Load the tensors of `source` that have the same name and shape here."""
        shapes = {name: tensor.shape for name, tensor in self.state_dict().items()}
        tensors = {
            name: value for name, value in source.state_dict().items() if shapes.get(name) == value.shape
        }
        self.load_state_dict(tensors, strict=False)
        return self

    @classmethod
    def _replace_backbone(cls, design: YoloDesign, backbone: str, channels: list[int]) -> YoloDesign:
        return design.replace_backbone(backbone, channels)

    def remap_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        self._remap_class_rows(map_class_rows(old_classes, new_classes))

    def _remap_class_rows(self, rows: RowMapping) -> None:
        for classifier in (*self.head.cv3, *getattr(self.head, "one2one_cv3", ())):
            remap_output_rows(classifier, rows)
        self.head.nc = len(rows)

    def get_backbone(self) -> nn.Module:
        return self.model[:BACKBONE_LAYER_COUNT]

    def _compute_head_inputs(self, images: Tensor) -> list[Tensor]:
        outputs: list[Any] = []
        for layer, source in zip(self.model, self.sources, strict=True):
            previous = outputs or [images]
            inputs = previous[source] if isinstance(source, int) else [previous[index] for index in source]
            outputs.append(inputs if layer is self.head else layer(inputs))
        return outputs[-1]

    def forward(self, images: Tensor) -> Tensor | MaskedCandidates:
        return self._decode_levels(self._compute_head_inputs(images))

    def _decode_levels(self, levels: Sequence[Tensor]) -> Tensor:
        branch, candidates = self.head.one2many if self.needs_nms else self.head.one2one, []
        for index, (level, stride) in enumerate(zip(levels, DETECTION_STRIDES, strict=True)):
            rows = torch.arange(level.shape[2], device=level.device, dtype=torch.float32) + 0.5
            columns = torch.arange(level.shape[3], device=level.device, dtype=torch.float32) + 0.5
            centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1]).flatten(1)
            layers = {name: modules[index] for name, modules in branch.items() if modules is not None}
            candidates.append(torch.cat(self._decode_level(HeadLevel(level, layers, centres, stride)), 1))
        return torch.cat(candidates, 2).transpose(1, 2)

    def _decode_level(self, level: HeadLevel) -> list[Tensor]:
        """Return the columns of the level's candidates, in groups of shape (B, columns, h * w)."""
        distances = self.head.dfl(level.run_layers("box_head"))  # left, top, right, bottom, in cells
        corners = level.centres - distances[:, :2], level.centres + distances[:, 2:]
        return [*(corner * level.stride for corner in corners), level.run_layers("cls_head").sigmoid()]

    def compute_losses(self, batches: Batches, settings: GooseSettings, progress: float) -> list[Tensor]:
        images = torch.cat([batch.images for batch in batches])
        outputs = self.head(self._compute_head_inputs(images))
        if self.needs_nms:
            branches = [(outputs, 1.0, False)]
        else:
            first_weight, last_weight = ONE_TO_MANY_WEIGHTS
            weight = first_weight + (last_weight - first_weight) * progress
            branches = [(outputs["one2many"], weight, False), (outputs["one2one"], 1 - weight, True)]
        losses = []
        with torch.autocast(images.device.type, enabled=False):
            for batch, rows in zip(batches, compute_batch_slices(batches), strict=True):
                terms = [
                    weight * compute_head_loss(self.head, _slice_rows(branch, rows), batch, settings, one2one)
                    for branch, weight, one2one in branches
                ]
                losses.append(torch.stack(terms).sum())
        return losses

    def fuse_layers(self) -> None:
        self.head.end2end = not self.needs_nms
        self.head.fuse()  # removes the unused branch, and the layers that only the loss reads
        for layer in list(self.modules()):
            if isinstance(layer, Conv):
                layer.conv, layer.bn = fuse_conv_and_bn(layer.conv, layer.bn), nn.Identity()
            elif isinstance(layer, TimmBackbone) and self.design.get("backbone") in TORCHVISION_MODELS:
                layer.fuse_layers()  # other backbones may declare their layers out of order


class GeneralDetector(Yolo):
    @classmethod
    def _replace_backbone(cls, design: YoloDesign, backbone: str, channels: list[int]) -> YoloDesign:
        # Otherwise the width of the pooling layer follows the backbone's, and it holds half of the neck.
        return design.replace_backbone(backbone, channels).narrow_backbone_output()

    def get_backbone(self) -> nn.Module:
        return self.model[0] if isinstance(self.model[0], TimmBackbone) else super().get_backbone()

    def freeze_layers(self, settings: DetectSettings) -> None:
        if settings.frozen_stride and isinstance(backbone := self.model[0], TimmBackbone):
            backbone.freeze_to_stride(settings.frozen_stride)


def remap_output_rows(layers: nn.Sequential, rows: RowMapping) -> None:
    """Replace the last of `layers`, a 1 x 1 convolution, by one whose outputs are `rows` of it."""
    old_layer: Any = layers[-1]
    layers[-1] = nn.Conv2d(old_layer.in_channels, len(rows), 1)
    copy_rows(old_layer, layers[-1], rows)


def _slice_rows(outputs: dict[str, Any], rows: slice) -> dict[str, Any]:
    def slice_output(output: Tensor | tuple[Tensor, ...]) -> Any:
        return tuple(map(slice_output, output)) if isinstance(output, tuple) else output[rows].float()

    # The loss reads only the spatial size and the dtype of `feats`.
    levels = [level[:1, :1].detach().float() for level in outputs["feats"]]
    return {name: levels if name == "feats" else slice_output(output) for name, output in outputs.items()}
