"""A YOLO architecture as validated data.

Ultralytics' model files can execute code: it looks up their layer names in its globals, and passes their
`activation` to `eval`. A design can contain only the layer types listed here, with literal arguments.
"""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator
from ultralytics.nn.tasks import yaml_model_load
from ultralytics.utils import ROOT

from synth.datasets.annotations import YoloTask
from synth.errors import InputError
from trainers.adapters.yolo.torchvision_backbone import TIMM_BACKBONE_KEY

FAMILY_DIRECTORIES = {"yolo26": "26", "yolo11": "11", "yolov8": "v8"}
SCALES = "nsmlx"
BACKBONE_OUTPUT_LAYERS = (4, 6, 8)  # at strides 8, 16 and 32, in all three families
STOCK_BACKBONE_CHANNELS = 1024  # at stride 32, before the scale's width factor
BACKBONE_LAYER_COUNT = BACKBONE_OUTPUT_LAYERS[-1] + 1

HeadType = Literal["Detect", "Segment", "Segment26", "Pose", "Pose26", "OBB", "OBB26"]
LayerType = Literal[
    "Conv", "C2f", "C3k2", "SPPF", "C2PSA", "Concat", "Index", "nn.Identity", "nn.Upsample", HeadType
]
LayerArgument = (
    StrictBool
    | Annotated[StrictInt, Field(ge=0, le=2048)]
    | Annotated[float, Field(gt=0, le=1)]
    | Literal["nc", "kpt_shape", "nearest", "None"]
    | None
)
# Input layer indices, repeats, type and arguments, as in Ultralytics' model files.
LayerSpec = tuple[int | list[int], Annotated[int, Field(ge=1, le=12)], LayerType, list[LayerArgument]]


class HeadSpec(NamedTuple):
    """The last layer of a task in Ultralytics' model files, and the suffix of their names."""

    types: tuple[HeadType, HeadType]  # in YOLOv8 and YOLO11, and in YOLO26
    arguments: list[LayerArgument]
    name_suffix: str


HEAD_SPECS: dict[YoloTask, HeadSpec] = {
    "detect": HeadSpec(("Detect", "Detect"), ["nc"], ""),
    "segment": HeadSpec(("Segment", "Segment26"), ["nc", 32, 256], "-seg"),
    "pose": HeadSpec(("Pose", "Pose26"), ["nc", "kpt_shape"], "-pose"),
    "obb": HeadSpec(("OBB", "OBB26"), ["nc", 1], "-obb"),
}


class YoloDesign(BaseModel, frozen=True, extra="forbid"):
    name: str
    layers: list[LayerSpec] = Field(min_length=2, max_length=64)
    scale: Literal["n", "s", "m", "l", "x"]
    depth: float = Field(gt=0, le=2)
    width: float = Field(gt=0, le=2)
    max_channels: int = Field(ge=8, le=2048)
    reg_max: int = Field(ge=1, le=64)  # distribution bins for each side of a box
    head_classes: int = Field(ge=1, le=10_000)  # the class count that sized the head's hidden layers
    nms_free: bool = False
    keypoint_shape: tuple[Annotated[int, Field(ge=1, le=512)], Literal[2, 3]] | None = None  # `kpt_shape`
    # The timm model that replaces layer 0. The pattern excludes `hf-hub:a/b`, which timm would download.
    backbone: str | None = Field(default=None, pattern=r"^[a-z0-9_]+$")

    @model_validator(mode="after")
    def _validate_last_layer(self) -> Self:
        is_head = [layer_type in get_args(HeadType) for _, _, layer_type, _ in self.layers]
        if any(is_head[:-1]) or not is_head[-1]:
            raise ValueError("the last layer, and no other, must be Detect, Segment, Pose or OBB")
        if self.task == "pose" and not self.keypoint_shape:
            raise ValueError("a Pose layer needs keypoint_shape")
        return self

    @property
    def task(self) -> YoloTask:
        return next(task for task, head in HEAD_SPECS.items() if self.layers[-1][2] in head.types)

    @classmethod
    def from_ultralytics(cls, name: str, config: dict[str, Any]) -> Self:
        """Convert the content of an Ultralytics model file."""
        if config.get("activation"):
            raise ValueError("it has a custom activation")
        scale: Any = config.get("scale") or next(iter(config.get("scales") or "n"))
        if config.get("scales"):
            depth, width, max_channels = config["scales"][scale]
        else:  # early YOLOv8 checkpoints
            depth, width, max_channels = config["depth_multiple"], config["width_multiple"], 2048
        return cls(
            name=name,
            layers=[*config["backbone"], *config["head"]],
            scale=scale,
            depth=depth,
            width=width,
            max_channels=max_channels,
            reg_max=config.get("reg_max", 16),
            head_classes=config["nc"],
            nms_free=bool(config.get("end2end")),
            keypoint_shape=config.get("kpt_shape"),
            backbone=config.get(TIMM_BACKBONE_KEY),
        )

    def to_ultralytics(self) -> dict[str, Any]:
        """Return the model configuration from which Ultralytics builds these layers."""
        return {
            "backbone": self.model_dump(mode="json")["layers"],
            "head": [],
            "nc": self.head_classes,
            "scale": self.scale,
            "scales": {self.scale: [self.depth, self.width, self.max_channels]},
            "reg_max": self.reg_max,
            "end2end": self.nms_free,
        } | ({"kpt_shape": list(self.keypoint_shape)} if self.keypoint_shape else {})

    def with_task(self, task: YoloTask) -> Self:
        """Return a copy of a detector with the head of `task`. A pose head has one keypoint."""
        if task == self.task:
            return self
        if self.task != "detect":
            raise ValueError(f"its task is {self.task}")
        head, is_yolo26 = HEAD_SPECS[task], self.reg_max == 1
        layers = [*self.layers[:-1], (self.layers[-1][0], 1, head.types[is_yolo26], head.arguments)]
        keypoint_shape = (1, 3) if task == "pose" else None
        update = {"name": self.name + head.name_suffix, "layers": layers, "keypoint_shape": keypoint_shape}
        return self.model_copy(update=update)

    def replace_backbone(self, backbone: str, channels: list[int]) -> Self:
        """Return a copy whose backbone layers select the three feature maps of the timm model `backbone`."""
        layers: list[LayerSpec] = [(-1, 1, "nn.Identity", [])] * BACKBONE_LAYER_COUNT
        for level, layer_index in enumerate(BACKBONE_OUTPUT_LAYERS):
            layers[layer_index] = (0, 1, "Index", [channels[level], level])
        layers += self.layers[BACKBONE_LAYER_COUNT:]
        name = f"{self.name}-{backbone}"
        return self.model_copy(update={"name": name, "backbone": backbone, "layers": layers})

    def narrow_backbone_output(self) -> Self:
        """Return a copy with a 1 x 1 convolution from a timm backbone's last map to the stock width."""
        layers, last = list(self.layers), BACKBONE_OUTPUT_LAYERS[-1]
        layers[last - 1 : last + 1] = layers[last], (-1, 1, "Conv", [STOCK_BACKBONE_CHANNELS, 1, 1])
        return self.model_copy(update={"layers": layers})

    def select_head(self, nms_free: bool) -> Self:
        """Return a copy that predicts with the one-to-one head if `nms_free`, else the one-to-many head."""
        if nms_free and not self.nms_free:
            raise InputError(f"nms_free needs YOLO26's one-to-one head, and {self.name} has none.")
        return self.model_copy(update={"nms_free": nms_free})


def load_stock_design(architecture: str, class_count: int) -> YoloDesign:
    """Return Ultralytics' design for an `architecture` such as `yolo26n`."""
    match = re.fullmatch(f"({'|'.join(FAMILY_DIRECTORIES)})[{SCALES}]", architecture)
    if not match:
        raise InputError(
            f"architecture {architecture} is unknown. Use one of {', '.join(FAMILY_DIRECTORIES)} "
            f"followed by a size ({', '.join(SCALES)}), as in yolo26n."
        )
    config = yaml_model_load(ROOT / "cfg" / "models" / FAMILY_DIRECTORIES[match[1]] / f"{architecture}.yaml")
    return YoloDesign.from_ultralytics(architecture, {**config, "nc": class_count})
