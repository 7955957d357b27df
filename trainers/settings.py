"""The training settings that `--set` can change for every model. Each profile adds its model's own."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr

from synth.datasets.annotations import YoloTask
from synth.recipes.field_types import ConfigSection, Range, bounded_range
from trainers.runs import DEFAULT_NMS_IOU, RunMetadata

MIN_SELECTION_IMAGES = 20  # with fewer validation images, noise would select the weights and threshold


class TrainSettings(ConfigSection):
    """Training settings. Those left `null` are derived from the data."""

    TASK: ClassVar[YoloTask] = "detect"
    # The settings that determine the architecture. `--init RUN` inherits them from that run.
    LAYOUT: ClassVar[tuple[str, ...]] = ()
    MAX_CROP_FRACTION: ClassVar[float] = 1  # of `crop_px`, which a large animal may span
    MAX_UPSCALE: ClassVar[float] = 1  # of the size derived for `crop_px`, if objects would be too small

    _user_keys: frozenset[str] = PrivateAttr(frozenset())

    input_px: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """The longer side of the network input."""
    picture_px: int | None = Field(None, ge=64, le=16384)
    """The longer side of a resized image. If it exceeds `input_px`, images are split into tiles."""
    antialias: bool = True
    """Downscale images by averaging areas. If false, they are interpolated linearly, as in Ultralytics."""
    crop_px: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """Train on square crops of this side, at the scale of the whole input. By default it is `input_px`."""
    nms_iou: float = Field(DEFAULT_NMS_IOU, gt=0, le=1)
    """The IoU above which NMS drops the lower-scoring of two boxes."""
    confidence: float | None = Field(None, ge=0, le=1)
    """The minimum score of the detections that the run reports."""

    pretrain: bool = True
    """Train on the renders alone first. Otherwise one stage mixes them with the real images."""
    min_val_images: int = Field(0, ge=0)
    """A real val split with fewer images is trained on, instead of being scored."""
    epochs: int | None = Field(None, ge=1, le=100_000)
    """The number of epochs in each stage."""
    sim_steps: int | None = Field(None, ge=1, le=10_000_000)
    """The number of steps in the sim stage. It overrides `epochs`."""
    real_steps: int | None = Field(None, ge=1, le=10_000_000)
    """The number of steps in the real stage. It overrides `epochs`."""
    step_range: Annotated[Range, bounded_range(1, 10_000_000)] | None = None
    """The limits of a stage's number of steps, where that follows from the number of images."""
    batch: int | None = Field(None, ge=2, le=1024)
    """The number of images in each step."""
    at_once: int | None = Field(None, ge=1, le=1024)
    """The micro-batch size for gradient accumulation. It is halved when a GPU runs out of memory."""
    optimiser: Literal["adamw", "adam", "muon", "sgd"] = "adamw"
    """`muon` leaves a pre-trained backbone to AdamW. SGD has a momentum of 0.9."""
    schedule: Literal["cosine", "linear", "steps"] = "cosine"
    """The learning rate decay after warm-up. `steps` divides the rate by 10 at 89% and 96% of a stage."""
    lr: float = Field(0.002, gt=0, le=1)
    """The peak learning rate of the first stage."""
    finetune_lr: float = Field(0.001, gt=0, le=1)
    """The peak learning rate of a real stage that follows a sim stage."""
    coco_sim_lr: float | None = Field(None, gt=0, le=1)
    """Replaces a preset's `lr` on renders alone with `--init coco`, so that they erase less of COCO."""
    backbone_lr_share: float = Field(0.2, ge=0, le=1)
    """The learning rate multiplier of a pre-trained backbone."""
    weight_decay: float = Field(0.05, ge=0, le=1)
    """The weight decay. Biases, normalisation layers and embeddings are exempt."""
    max_gradient_norm: float = Field(10, gt=0)
    """The norm to which gradients are clipped."""
    mix: float | None = Field(None, gt=0, le=1000)
    """Keep renders in the real stage, with a loss of sim + mix * real."""

    mosaic: float = Field(0.5, ge=0, le=1)
    """The probability that a training sample is a mosaic of four images."""
    object_sampling: float = Field(0, ge=0, le=1)
    """The probability that a sample is cropped around a random object, which favours crowded images."""
    copy_paste: float = Field(0, ge=0, le=1)
    """The probability that boxed objects of another image are pasted into a training sample."""
    zoom: Annotated[Range, bounded_range(0.1, 4)] = (0.5, 1.5)
    """The range of each image's random scale factor."""
    multiscale: Annotated[Range, bounded_range(0.25, 2)] = (1, 1)
    """The range of each step's random input scale: [0.75, 1.25] of 640 px is 480 to 800 px."""
    colour: float = Field(1, ge=0, le=2)
    """The strength of the random exposure, colour and blur augmentation."""

    save_every_s: float = Field(60, ge=0)
    """The interval between checkpoints. It does not affect the result."""
    workers: int | None = Field(None, ge=0, le=256)
    """The number of processes that load batches. With 0, threads do. It does not affect the result."""

    def mark_user_keys(self, keys: Iterable[str]) -> None:
        """Record that the user set `keys`, as opposed to a preset or an `--init` run."""
        self._user_keys = frozenset(keys)

    def is_set_by_user(self, key: str) -> bool:
        return key in self._user_keys

    def adapt_to_init(self, init_metadata: RunMetadata | None) -> Self:
        """Return a copy without the preset values that the network, new or from a run, cannot use."""
        return self

    def get_layout(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(self.LAYOUT))

    def find_layout_conflicts(self, init_metadata: RunMetadata) -> list[str]:
        """Return the names of the settings that require a different architecture from the `--init` run's."""
        inherited = init_metadata.layout
        return [name for name, value in self.get_layout().items() if inherited.get(name, value) != value]


class MaskSettings(TrainSettings):
    """The settings of a model that predicts masks."""

    TASK: ClassVar[YoloTask] = "segment"
    # Replace each label's box by the bounds of its mask. A trunk box would crop the predicted mask.
    FITS_BOXES_TO_MASKS: ClassVar[bool] = False

    copy_paste: float = Field(0, ge=0, le=0)  # pasted boxes would have no masks
    mask_stride: Literal[1, 2, 4, 8] = 4
    """The downsampling factor of the target masks."""
