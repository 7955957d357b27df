"""Appearance metrics of real and rendered images, and a detector's errors grouped by likely cause."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.datasets.annotations import LabelledImage
from synth.datasets.pictures import read_picture
from synth.datasets.pixel_statistics import PixelStatistics
from synth.progress import track_progress
from trainers.evaluation.metrics import BoolArray, DetectionMatches, stack_boxes
from trainers.inference.detections import FloatArray, IndexArray, box_iou
from trainers.tiling import ImageArray, Tiling, scale_image

type AppearanceMetrics = dict[str, FloatArray]  # by metric name: one value per animal, or per image

SURROUND_FRACTION = 0.3  # of a box's size, added on each side to sample the background
INSET_FRACTION = 0.2  # of a box's size, removed on each side to sample mostly the animal
LOCALISATION_IOU = 0.2  # a false positive with this IoU with a missed object is a localisation error
ON_ANIMAL_FRACTION = 0.5  # of a detection's area, inside a labelled box
MIN_EXCESS_MISSES, MIN_EXCESS_FRACTION = 0.5, 0.05  # with fewer excess misses, a factor is not reported
BOX_KEYS = ("labels.box_scale", "labels.box", "animals.postures")  # *_KEYS: recipe keys to suggest
APPEARANCE_KEYS = ("animals.species", "animals.postures", "camera.pitch", "place")  # place: environment
BACKGROUND_KEYS = ("place", "floor.photos", "backdrop.clutter")  # clutter: unlabelled distractor props

METRIC_TITLES = {
    "count": "Animals per image",
    "size": "Box size, in pixels",
    "shape": "Box width / (width + height)",
    "overlap": "Fraction of a box covered by another",
    "edge": "Distance from box to image edge, in pixels",
    "y": "Vertical position, from the top (0) to the bottom (1)",
    "brightness": "Animal brightness",
    "saturation": "Animal saturation",
    "contrast": "Animal brightness minus background brightness",
    "detail": "Animal detail (mean absolute Laplacian)",
    "image_brightness": "Image brightness",
    "image_saturation": "Image saturation",
    "image_detail": "Image detail (mean absolute Laplacian)",
}
METRIC_KEYS = {  # the recipe keys that affect each metric
    "count": ("animals.count", "animals.count_skew"),  # skew: exponent of the count distribution
    "size": ("camera.animal_span", "camera.mount.height_m", "camera.focal_mm", "animals.scale"),
    "shape": ("animals.postures", "camera.mount.tilt_deg", "animals.side_on"),  # fraction seen in profile
    "overlap": ("animals.clustering", "animals.clearance_m", "labels.min_visibility"),
    "edge": ("labels.max_truncation", "camera.aim.off_m", "animals.across"),  # aim offset; x range in frame
    "y": ("animals.down", "camera.mount.tilt_deg", "camera.pitch"),  # down: y range in the frame
    "brightness": ("animals.tint", "camera.exposure_ev", "light.intensity"),
    "saturation": ("animals.tint", "camera.saturation", "light.period"),  # period: day, night or infrared
    "contrast": ("animals.tint", "place", "floor.photos", "camera.veil"),  # veil: veiling glare
    "detail": ("camera.blur_px", "camera.noise", "image.quality", "image.width"),
    "image_brightness": ("camera.exposure_ev", "camera.auto_exposure", "light.period"),
    "image_saturation": ("camera.saturation", "camera.white_balance", "light.kelvin"),
    "image_detail": ("camera.blur_px", "camera.defocus_px", "camera.noise", "place"),
}


def measure_appearance(images: Sequence[LabelledImage], tiling: Tiling) -> AppearanceMetrics:
    """Measure every metric after scaling by `tiling`. Per-animal values are in annotation order."""
    parts = defaultdict(list)
    for image in track_progress(images, "Measuring", "images"):
        for name, values in _measure_image(image, scale_image(read_picture(image.path), tiling)).items():
            parts[name].append(np.atleast_1d(values))
    return {name: np.concatenate(values).astype(np.float64) for name, values in parts.items()}


def compute_ks_statistic(first: FloatArray, second: FloatArray) -> float:
    """Return the two-sample Kolmogorov-Smirnov statistic, from 0 (identical) to 1 (disjoint)."""
    values = np.concatenate([first, second])
    cdfs = [np.sort(sample).searchsorted(values, "right") / len(sample) for sample in (first, second)]
    return float(np.abs(cdfs[0] - cdfs[1]).max())


def _measure_image(image: LabelledImage, rgb: ImageArray) -> dict[str, FloatArray | float]:
    image_size, statistics = np.array(rgb.shape[1::-1]), PixelStatistics(rgb)
    scale = np.tile(image_size / (image.width, image.height), 2)
    boxes = stack_boxes(label for label in image.annotations if not label.iscrowd) * scale
    corners, sizes = boxes[:, :2], boxes[:, 2:].clip(1)
    overlaps = box_iou(boxes, boxes, np.ones(len(boxes)))
    np.fill_diagonal(overlaps, 0)
    (inner_sums, inner_area), (box_sums, box_area), (outer_sums, outer_area) = (
        statistics.sum_regions(corners - margin * sizes, corners + (1 + margin) * sizes)
        for margin in (-INSET_FRACTION, 0, SURROUND_FRACTION)
    )
    foreground, ring_area = inner_sums / inner_area, outer_area - box_area
    background = np.where(ring_area > 0, (outer_sums - box_sums) / ring_area.clip(1), box_sums / box_area)
    return {
        "count": len(boxes),
        "size": np.sqrt(sizes.prod(axis=1)),
        "shape": sizes[:, 0] / sizes.sum(axis=1),
        "overlap": overlaps.max(axis=1, initial=0),
        "edge": np.hstack([corners, image_size - corners - sizes]).min(axis=1).clip(0),
        "y": (corners[:, 1] + sizes[:, 1] / 2) / image_size[1],
        "contrast": foreground[:, 0] - background[:, 0],
        **dict(zip(("brightness", "saturation", "detail"), foreground.T, strict=True)),
        **dict(zip(("image_brightness", "image_saturation", "image_detail"), statistics.means, strict=True)),
    }


@dataclass(frozen=True)
class ErrorFactor:
    """A property of an animal that may explain false negatives."""

    name: str
    description: str
    metric: str
    predicate: Callable[[FloatArray], BoolArray]


ERROR_FACTORS = (
    ErrorFactor("small", "under 24 px across", "size", lambda size: size < 24),
    ErrorFactor("large", "over 160 px across", "size", lambda size: size > 160),
    ErrorFactor("crowded", "over 25% covered by another box", "overlap", lambda overlap: overlap > 0.25),
    ErrorFactor("cut off", "within 2 px of the image edge", "edge", lambda distance: distance < 2),
    ErrorFactor("long or tall", "aspect ratio over 2:1", "shape", lambda shape: abs(shape - 0.5) > 1 / 6),
    ErrorFactor("dark", "brightness under 0.25", "brightness", lambda brightness: brightness < 0.25),
    ErrorFactor("pale", "brightness over 0.7", "brightness", lambda brightness: brightness > 0.7),
    ErrorFactor("faint", "background contrast under 0.03", "contrast", lambda contrast: abs(contrast) < 0.03),
    ErrorFactor("blurred", "mean absolute Laplacian under 0.02", "detail", lambda detail: detail < 0.02),
)


@dataclass(frozen=True)
class ErrorGroup:
    """False negatives or false positives with a common cause. An object can be in several groups."""

    name: str
    meaning: str  # a description for the report
    keys: tuple[str, ...]  # the recipe keys that affect the cause
    members: IndexArray  # indices into the objects or the detections of a `DetectionMatches`
    # The remaining fields are set only for the group of an `ErrorFactor`.
    missed_share: float | None = None  # miss rate of the animals with the factor
    others_missed_share: float | None = None  # miss rate of the other animals
    photo_share: float | None = None  # fraction of real animals with the factor
    render_share: float | None = None  # fraction of rendered animals with the factor

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "members"}
        return fields | {"count": len(self.members)}


class ErrorAnalysis:
    """The errors in `matches`, at the confidence threshold that maximises F1."""

    def __init__(self, matches: DetectionMatches) -> None:
        self.matches, self.confidence = matches, matches.find_best_confidence()
        self.object_boxes, self.detection_boxes = stack_boxes(matches.objects), matches.detections.xywh
        self.localisation_errors: dict[int, int] = {}  # missed object index -> false positive index
        self._is_missed = ~matches.get_detected_mask(self.confidence)
        self._false_positives = np.flatnonzero(matches.get_false_positive_mask(self.confidence))
        self._is_on_animal = np.zeros(len(matches.detections), bool)
        image_indices = matches.detection_image_indices[self._false_positives]
        for index in np.unique(image_indices):
            objects = np.flatnonzero(matches.object_image_indices == index)
            self._classify_false_positives(self._false_positives[image_indices == index], objects)

    def group_false_negatives(self, real: AppearanceMetrics, rendered: AppearanceMetrics) -> list[ErrorGroup]:
        """Return the non-empty groups, by descending number of misses that they explain."""
        mislocalised = np.array(sorted(self.localisation_errors), np.intp)
        group = ErrorGroup("badly fitting box", self._describe_localisation(), BOX_KEYS, mislocalised)
        ranked, is_unexplained = [(float(len(mislocalised)), group)], self._is_missed.copy()
        is_unexplained[mislocalised] = False
        for factor in ERROR_FACTORS:
            if not (has_factor := factor.predicate(real[factor.metric])).any():
                continue
            miss_rate = float(self._is_missed[has_factor].mean())
            baseline_rate = float(self._is_missed[~has_factor].mean()) if not has_factor.all() else 0.0
            excess_misses = (miss_rate - baseline_rate) * has_factor.sum()
            if excess_misses >= max(MIN_EXCESS_MISSES, MIN_EXCESS_FRACTION * has_factor.sum()):
                prevalence = float(has_factor.mean()), float(factor.predicate(rendered[factor.metric]).mean())
                keys, members = METRIC_KEYS[factor.metric], np.flatnonzero(has_factor & self._is_missed)
                rates = miss_rate, baseline_rate, *prevalence
                group = ErrorGroup(factor.name, factor.description, keys, members, *rates)
                ranked.append((excess_misses, group))
                is_unexplained &= ~has_factor
        groups = [group for _, group in sorted(ranked, key=lambda pair: -pair[0])]
        description = "no other factor applies: possibly coat, posture or environment"
        groups.append(ErrorGroup("unfamiliar", description, APPEARANCE_KEYS, np.flatnonzero(is_unexplained)))
        return [group for group in groups if len(group.members)]

    def group_false_positives(self) -> list[ErrorGroup]:
        """Return the non-empty groups, with members by descending score. Localisation errors are excluded."""
        indices = np.setdiff1d(self._false_positives, list(self.localisation_errors.values()))
        on_animal, on_background = indices[self._is_on_animal[indices]], indices[~self._is_on_animal[indices]]
        animal_keys = *METRIC_KEYS["size"][:2], *METRIC_KEYS["overlap"]
        groups = [
            ErrorGroup("on the background", "or on an unlabelled animal", BACKGROUND_KEYS, on_background),
            ErrorGroup("on an animal", "partial, duplicate, merged or wrong class", animal_keys, on_animal),
        ]
        return [group for group in groups if len(group.members)]

    def _classify_false_positives(self, detections: IndexArray, objects: IndexArray) -> None:
        """Record which false positives of one image lie on an animal, and which are localisation errors."""
        boxes = self.detection_boxes[detections], self.object_boxes[objects]
        ious, inside = box_iou(*boxes), box_iou(*boxes, np.ones(len(objects)))
        overlaps_object = (ious >= LOCALISATION_IOU) | (inside >= ON_ANIMAL_FRACTION)
        self._is_on_animal[detections] = overlaps_object.any(axis=1)
        object_classes = self.matches.object_class_indices[objects]
        ious *= self.matches.detections.classes[detections, None] == object_classes
        for detection, row in zip(detections, ious, strict=True):
            if row.max(initial=0) >= LOCALISATION_IOU and self._is_missed[nearest := objects[row.argmax()]]:
                self.localisation_errors.setdefault(int(nearest), int(detection))

    def _describe_localisation(self) -> str:
        if not (pairs := self.localisation_errors):
            return ""
        ratios = self.detection_boxes[list(pairs.values()), 2:] / self.object_boxes[list(pairs), 2:].clip(1)
        width, height = np.median(ratios, axis=0)
        return f"IoU under 0.5; median size {width:.2f} of its label's width and {height:.2f} of its height"
