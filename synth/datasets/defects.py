"""Parsing and validating the defect list in an annotation's `attributes["defects"]`."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator, model_validator

from synth.datasets.annotations import Annotation, Rle
from synth.datasets.masks import compute_mask_area, compute_mask_box, decode_mask, decode_runs


class DefectLabel(BaseModel):
    type: str
    segmentation: Rle | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_type_name(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("segmentation", mode="wrap")
    @classmethod
    def _discard_invalid_mask(cls, value: Any, handler: Any) -> Rle | None:
        """A defect without a mask is still usable for training its type."""
        try:
            decode_runs(rle := handler(value))
        except (ValueError, TypeError, IndexError):
            return None
        return rle


_DEFECT_LIST_ADAPTER = TypeAdapter(list[DefectLabel])


def parse_defects(annotation: Annotation) -> list[DefectLabel] | None:
    """Return the visible defects, or None if there is no valid list, as in most imported labels."""
    try:
        return _DEFECT_LIST_ADAPTER.validate_python(annotation.attributes["defects"])
    except (KeyError, ValidationError):
        return None


def find_defect_label_errors(annotation: Annotation) -> Iterator[str]:
    """Yield a message for each inconsistency between a rendered animal's mask and its defects."""
    if "defects" not in annotation.attributes:
        return
    defects = parse_defects(annotation)
    if defects is None or not annotation.segmentation:
        yield "the defect list is invalid"
        return
    unassigned_mask = decode_mask(annotation.segmentation)
    for defect, entry in zip(defects, annotation.attributes["defects"], strict=True):
        rle = defect.segmentation
        if not rle or rle["size"] != annotation.segmentation["size"] or not compute_mask_area(rle):
            yield f"a defect ({defect.type}) has no mask"
            continue
        if (entry.get("area"), entry.get("bbox")) != (compute_mask_area(rle), list(compute_mask_box(rle))):
            yield f"the area or box of a defect ({defect.type}) does not match its mask"
        mask = decode_mask(rle)
        if not unassigned_mask[mask].all():
            yield f"the mask of a defect ({defect.type}) is outside its animal, or overlaps another defect"
        unassigned_mask &= ~mask
