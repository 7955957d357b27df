"""The base class of the DETR-style adapters: initialisation, backbone freezing and loss batching."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from synth.errors import InputError
from trainers.adapters.backbone import TimmBackbone, build_download_error
from trainers.adapters.detr.proposals import DetrTargets, build_targets
from trainers.adapters.interface import Batches, Network, compute_batch_slices
from trainers.adapters.profiles.detr import DetrLayout

BACKBONE_STRIDES = (4, 8, 16, 32)
SWIN_T_OPTIONS = {"name": "swin_tiny_patch4_window7_224", "strict_img_size": False}


class DetrDesign[Layout: DetrLayout](BaseModel, frozen=True, extra="forbid"):
    layout: Layout
    pretrained: bool = False
    relative_boxes: bool = False  # the decoder refines boxes in units of their size, not of the input's
    pixel_boxes: bool = False  # each pixel predicts its object's box, which separates adjacent masks
    defect_types: int = Field(default=0, ge=0, le=1000)

    @property
    def frozen_stages(self) -> int:
        return self.layout.frozen_stages if self.pretrained else 0


class DetrNetwork[Layout: DetrLayout, Outputs](Network):
    """It builds its own backbone, `trunk`, because transformers would give a timm model random weights."""

    ARCHITECTURE_NAMES: ClassVar[tuple[str, str]]  # without any of the paper's blocks, and with at least one
    DESIGN_CLASS: ClassVar[type[DetrDesign[Any]]]
    AID_FIELD: ClassVar[str]  # the design field that `aids` enables in a new network, and old runs lack
    square_input = True

    def __init__(self, design: DetrDesign[Layout], class_count: int, backbone: TimmBackbone) -> None:
        super().__init__()
        self.layout, self.design = design.layout, design.model_dump(mode="json")
        block_flags = type(self.layout).model_fields.keys() - DetrLayout.model_fields.keys()
        name = self.ARCHITECTURE_NAMES[any(getattr(self.layout, flag) for flag in block_flags)]
        self.architecture = f"{name}-{self.layout.backbone}"
        self.needs_nms = self.layout.aids  # after a short schedule, the queries still predict duplicates
        self.trunk = backbone
        backbone.freeze_levels(design.frozen_stages)
        # Batches are too small for batch normalisation, so the ImageNet statistics are frozen.
        norms = [layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
        self._frozen_norms = norms if design.pretrained else []

    @classmethod
    def from_design(cls, design: dict[str, Any], classes: Sequence[str]) -> Self:
        validated = cls.DESIGN_CLASS.model_validate(design)
        return cls(validated, len(classes), _build_backbone(validated.layout.backbone, False)).train()

    @classmethod
    def from_init(cls, init: str, classes: Sequence[str], settings: Any) -> Self:
        if init not in ("imagenet", "scratch"):
            raise InputError(
                f"--init {init} is not supported by {cls.ARCHITECTURE_NAMES[1]}. "
                "Use imagenet, scratch, or the directory of a run of the same model."
            )
        layout, is_pretrained = settings.get_layout(), init == "imagenet"
        design = cls.DESIGN_CLASS(layout=layout, pretrained=is_pretrained, **{cls.AID_FIELD: settings.aids})
        try:
            backbone = _build_backbone(settings.backbone, design.pretrained)
        except Exception as error:  # the Hugging Face client raises many exception types
            weights_name = f"ImageNet weights of {settings.backbone}"
            raise build_download_error(weights_name, error, "--init RUN (a local run)") from None
        return cls(design, len(classes), backbone).train()

    def apply_settings(self, settings: Any) -> None:
        self.layout = self.layout.model_copy(update={"queries": settings.queries})
        self.design["layout"] = self.layout.model_dump(mode="json")

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._frozen_norms:
            norm.eval()
        return self

    def get_backbone(self) -> nn.Module:
        return self.trunk

    def compute_losses(self, batches: Batches, settings: Any, progress: float) -> list[Tensor]:
        targets = [target for batch in batches for target in build_targets(batch)]
        images = torch.cat([batch.images for batch in batches])
        outputs, batch_slices = self._compute_outputs(images, targets), compute_batch_slices(batches)
        with torch.autocast(images.device.type, enabled=False):
            return [self._compute_loss(outputs, rows, targets[rows], settings) for rows in batch_slices]

    @abstractmethod
    def _compute_outputs(self, images: Tensor, targets: DetrTargets = ()) -> Outputs:
        """Return every intermediate result that the loss needs."""

    @abstractmethod
    def _compute_loss(self, outputs: Outputs, rows: slice, targets: DetrTargets, settings: Any) -> Tensor:
        """Return the mean loss of the images in `rows` of `outputs`. `targets` has only those images."""


def _build_backbone(name: str, pretrained: bool) -> TimmBackbone:
    options: dict[str, Any] = SWIN_T_OPTIONS if name == "swin_t" else {"name": name}
    return TimmBackbone(pretrained=pretrained, strides=BACKBONE_STRIDES, **options)
