"""The `labels` section of a recipe, which filters and transforms recorded annotations into labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from synth.datasets.annotations import Annotation, Box, Category, PassName, YoloTask
from synth.errors import InputError


class LabelRules(BaseModel):
    """Which animals are labelled, and how. Changing any setting but `passes` needs no rendering."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    min_visibility: float = Field(default=0.15, ge=0, le=1)
    """Minimum unoccluded fraction of an animal's pixels inside the image."""
    min_pixels: int = Field(default=16, ge=1)
    """Minimum number of visible pixels."""
    max_truncation: float = Field(default=0.9, ge=0, le=1)
    """Maximum fraction of an animal outside the image."""
    box: Literal["visible", "trunk", "cuboid"] = "visible"
    """The training box: that of the visible pixels, of the trunk's visible pixels, or of the 3D box."""
    box_scale: float = Field(default=1, ge=0.25, le=2)
    """Scales each box about its centre, to match real labels that are consistently loose or tight."""
    yolo: YoloTask = "detect"
    """The task of the YOLO label files: boxes, polygons, boxes with keypoints, or oriented boxes."""
    classes: dict[str, str | None] = {}
    """Maps old class names to new ones. Classes with the same new name are merged; `null` drops a class."""
    passes: tuple[PassName, ...] = ()
    """Maps to write for each frame as 16-bit PNG files: `depth`, `normal` or both."""

    @field_validator("passes", mode="before")
    @classmethod
    def _split_passes(cls, value: Any) -> Any:
        """Accept `depth, normal` without brackets, and an empty value."""
        return (value or "").lower().replace(",", " ").split() if isinstance(value, str | None) else value

    @field_validator("passes")
    @classmethod
    def _sort_passes(cls, names: tuple[PassName, ...]) -> tuple[PassName, ...]:
        return tuple(sorted(set(names)))

    @model_validator(mode="after")
    def _validate_trunk_task(self) -> Self:
        if self.box == "trunk" and self.yolo == "obb":
            raise ValueError("has box: trunk, which is axis-aligned, with yolo: obb. Change one of them")
        return self

    def with_passes(self, names: Iterable[PassName]) -> "LabelRules":
        return self.model_copy(update={"passes": self._sort_passes(tuple(names))})

    def map_class_name(self, name: str) -> str | None:
        """Return the label name of a recorded class, or None if the class is dropped."""
        return self.classes.get(name, name)

    def passes_filters(self, annotation: Annotation) -> bool:
        return (
            annotation.area >= self.min_pixels
            and (annotation.visibility or 0) >= self.min_visibility
            and (annotation.truncation or 0) <= self.max_truncation
        )

    def apply_to_annotations(
        self, annotations: Iterable[Annotation], image_size: tuple[float, float] = (inf, inf)
    ) -> tuple[Annotation, ...]:
        """Filter, rename and re-box annotations. Scaled boxes are clipped to `image_size` (width, height)."""
        labels = []
        for annotation in filter(self.passes_filters, annotations):
            name = self.map_class_name(annotation.category)
            box = self._select_box(annotation)
            if not box[2]:  # the trunk is hidden
                continue
            if self.box_scale != 1:
                box = scale_box(box, self.box_scale, image_size)
            if name and self.yolo == "obb":
                from synth.datasets.oriented_boxes import compute_oriented_box  # OpenCV is slow to import

                mask = annotation.amodal_segmentation if self.box == "cuboid" else annotation.segmentation
                label = replace(annotation, category=name, bbox=box)
                labels.append(replace(label, oriented_bbox=compute_oriented_box(label, mask, self.box_scale)))
            elif name == annotation.category and box is annotation.bbox:
                labels.append(annotation)
            elif name:
                labels.append(replace(annotation, category=name, bbox=box))
        return tuple(labels)

    def _select_box(self, annotation: Annotation) -> Box:
        if self.box != "trunk":
            return (self.box == "cuboid" and annotation.cuboid_bbox) or annotation.bbox
        if annotation.trunk_bbox is None:
            raise InputError(
                "labels.box: trunk needs trunk boxes, which frames from release 0.4.0 or earlier and "
                "video.labels_only clips lack. Use another box, or render images into a new directory."
            )
        return annotation.trunk_bbox

    def apply_to_categories(self, categories: Sequence[Category]) -> tuple[Category, ...]:
        """Return the categories after `classes`. Raise InputError if the rules do not apply to them."""
        names = [category.name for category in categories]
        if unknown := [name for name in self.classes if name not in names]:
            raise InputError(f"labels.classes.{unknown[0]} is not a class. Choose from: {', '.join(names)}.")
        renamed: dict[str, Category] = {}
        for category in categories:
            if name := self.map_class_name(category.name):
                renamed.setdefault(name, replace(category, name=name))
        if not renamed:
            raise InputError("labels.classes drops every class. Keep at least one.")
        keypoint_lists = {category.keypoints for category in categories if self.map_class_name(category.name)}
        if self.yolo == "pose" and (len(keypoint_lists) > 1 or not all(keypoint_lists)):
            raise InputError("labels.yolo: pose needs the same keypoints in every class. Use another task.")
        return tuple(renamed.values())


def scale_box(box: Box, scale: float, image_size: tuple[float, float]) -> Box:
    """Scale a box about its centre, and clip it to `image_size` (width, height)."""
    left, top, width, height = box
    inset = (1 - scale) / 2
    left, width = _clip_interval(left + inset * width, scale * width, image_size[0])
    top, height = _clip_interval(top + inset * height, scale * height, image_size[1])
    return left, top, width, height


def _clip_interval(start: float, length: float, limit: float) -> tuple[float, float]:
    clipped_start = round(max(start, 0), 2)
    return clipped_start, round(min(length + min(start, 0), limit - clipped_start), 2)


# Quality checks and coverage targets use these instead of the recipe's, so that `labels` changes no image.
DEFAULT_LABEL_RULES = LabelRules()
