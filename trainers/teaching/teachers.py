"""Opening, checking, calibrating and choosing the teacher."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.class_mapping import match_class_names
from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.numerics import sample_evenly
from synth.progress import track_progress
from trainers.evaluation.metrics import DetectionCounts, DetectionMatches, match_detections
from trainers.footage.sampling import SampledFrame
from trainers.inference.detections import Detections
from trainers.inference.detector import open_animal_detector, open_detector
from trainers.inference.public_models import DEFAULT_PUBLIC_MODEL, is_public_model
from trainers.inference.transformers_detector import DownloadError
from trainers.teaching import AUTO, RENDERS, render_teacher
from trainers.teaching.cache import ResultCache, compute_digest, identify_file
from trainers.teaching.filters import convert_to_labels
from trainers.tiling import ImageArray
from trainers.training.data import TrainingData

MIN_SCORE = 0.05
DETR_CONFIDENCE = 0.9  # most of its boxes between its own threshold and this one are false positives
MAX_CHECKED_FRAMES = 24
MIN_CHECK_BOXES, MIN_CALIBRATION_BOXES = 10, 30
# A model's quality is its F1 on real labels, or else its recall of the `renders` teacher's boxes. With
# several classes it is that of the worst class.
MIN_QUALITY, MIN_AUTO_QUALITY, UNRIVALLED_QUALITY = 0.5, 0.75, 0.9


@dataclass(frozen=True)
class Teacher:
    name: str
    classes: Sequence[str]
    detect_objects: Callable[[ImageArray], Detections]
    confidence: float  # the minimum score of an object
    input_px: int | None = None  # the longer side of the `renders` teacher's input, which sets its cost

    def label_image(self, rgb: ImageArray) -> tuple[Annotation, ...]:
        return convert_to_labels(self.detect_objects(rgb), self.confidence, self.classes)

    def match_labels(self, images: Sequence[LabelledImage]) -> DetectionMatches:
        progress = track_progress(images, f"Checking {self.name}", "frames")
        return match_detections(
            self.classes, ((image, self.detect_objects(read_picture(image.path))) for image in progress)
        )

    def calibrate_confidence(self, matches: DetectionMatches) -> "Teacher":
        """Return a copy with the threshold of the best F1, if `matches` has enough true positives."""
        confidence = matches.find_best_confidence()
        is_reliable = matches.count_outcomes(confidence).true_positives.sum() >= MIN_CALIBRATION_BOXES
        return replace(self, confidence=confidence) if is_reliable else self


@dataclass(frozen=True)
class TeacherSelector:
    """`frames` are the footage to label. Each prefix of them is diverse."""

    data: TrainingData
    frames: Sequence[SampledFrame]
    cache: ResultCache
    seed: int
    device: str

    def select_teacher(self, option: str) -> tuple[Teacher, str]:
        """Return the teacher for `--teacher option`, and a clause with the reason.

        Raise InputError if a MODEL misses most animals, since it would label them as background.
        """
        if option == RENDERS:
            return self._render_teacher, "it was requested"
        if option == AUTO and len(self.data.classes) > 1:
            return self._render_teacher, "a COCO detector cannot tell the classes apart"
        model, quality, evidence = self._assess_model(self._open_model(option))
        if option != AUTO:
            if quality is not None and quality < MIN_QUALITY:
                raise InputError(
                    f"--teacher {option} {evidence}, so it would teach that animals are background. "
                    "Use --teacher renders or another model."
                )
            return model, f"it was requested, and it {evidence}"
        if quality is None or quality < MIN_AUTO_QUALITY:
            return self._render_teacher, f"{model.name} {evidence}"
        if quality < UNRIVALLED_QUALITY and _count_objects(self._val_images) >= MIN_CHECK_BOXES:
            rivals = self._render_teacher, model
            head_ap50, model_ap50 = (teacher.match_labels(self._val_images).ap50 for teacher in rivals)
            if head_ap50 > model_ap50:
                return rivals[
                    0
                ], f"its AP50 on real val frames is {head_ap50:.2f}, and {model.name} has {model_ap50:.2f}"
        return model, f"it {evidence}"

    @cached_property
    def _val_images(self) -> Sequence[LabelledImage]:
        return sample_evenly(self.data.get_images("real", "val"), MAX_CHECKED_FRAMES)

    @cached_property
    def _render_teacher(self) -> Teacher:
        """It is calibrated on val frames only, because it has trained on the train frames."""
        key = compute_digest(
            self.seed,
            self.data.classes,
            self.data.compute_fingerprint("sim"),
            self.data.compute_fingerprint("real"),
        )
        weights_path = self.cache.directory / f"{key}.safetensors"
        model = render_teacher.load_or_train_teacher(self.data, weights_path, self.seed, self.device)
        detect_objects = self._cache_detections(identify_file(weights_path), model.detect_objects)
        teacher = Teacher(
            RENDERS, self.data.classes, detect_objects, render_teacher.CONFIDENCE, model.image_px
        )
        return teacher.calibrate_confidence(teacher.match_labels(self._val_images))

    def _assess_model(self, model: Teacher) -> tuple[Teacher, float | None, str]:
        """Return the calibrated model, its quality if that can be measured, and a clause that states it."""
        labelled = sample_evenly(self.data.get_images("real", "train", "val"), MAX_CHECKED_FRAMES)
        if _count_objects(labelled) >= MIN_CHECK_BOXES:
            matches = model.match_labels(labelled)
            if is_public_model(model.name):  # a run has its own threshold, and may have trained on `labelled`
                model = model.calibrate_confidence(matches)
            f1 = min(counts.f1 for counts in _count_by_class(matches, model.confidence))
            return model, f1, f"has an F1 of {f1:.2f} on the real labels"
        label_image = self._render_teacher.label_image
        frames = track_progress(self.frames[:MAX_CHECKED_FRAMES], "Labelling a sample", "frames")
        references = [
            LabelledImage(frame.path, frame.width, frame.height, label_image(read_picture(frame.path)))
            for frame in frames
        ]
        if (count := _count_objects(references)) < MIN_CHECK_BOXES:
            return model, None, f"cannot be checked, as the renders teacher finds only {count} animals"
        counts = min(
            _count_by_class(model.match_labels(references), model.confidence), key=attrgetter("recall")
        )
        recall, count = counts.recall, int(counts.ground_truth.sum())
        return model, recall, f"finds {recall:.0%} of the {count:,} animals that the renders teacher finds"

    def _open_model(self, option: str) -> Teacher:
        classes = self.data.classes
        if option == AUTO:
            try:
                detector = open_animal_detector(classes[0], self.device)
            except DownloadError as error:
                raise DownloadError(f"{error} --teacher renders does not need this model.") from None
        else:
            model_classes = {name: name for name in classes} if is_public_model(option) else None
            detector = open_detector(option, self.device, model_classes=model_classes)
        matches = match_class_names(detector.card.classes, classes, pair_single_classes=True)
        if missing := [name for name in classes if name not in matches.values()]:
            raise InputError(
                f"--teacher {option} has no class {' or '.join(missing)}, so it would teach that those "
                f"animals are background. It has {', '.join(detector.card.classes)}. Use --teacher renders."
            )
        indices = np.array(
            [classes.index(matches[name]) if name in matches else -1 for name in detector.card.classes]
        )

        def detect_objects(rgb: ImageArray) -> Detections:
            found = detector.detect(rgb, min(MIN_SCORE, detector.card.confidence))
            return Detections(found.boxes, found.scores, indices[found.classes])[indices[found.classes] >= 0]

        name = DEFAULT_PUBLIC_MODEL if option == AUTO else option
        key = compute_digest(identify_teacher(option), classes)
        confidence = DETR_CONFIDENCE if name == DEFAULT_PUBLIC_MODEL else detector.card.confidence
        return Teacher(name, classes, self._cache_detections(key, detect_objects), confidence)

    def _cache_detections(
        self, key: str, detect_objects: Callable[[ImageArray], Detections]
    ) -> Callable[[ImageArray], Detections]:
        def load_detections(rgb: ImageArray) -> Detections:
            fields = self.cache.load_or_compute(key, rgb, lambda: detect_objects(rgb))
            return Detections.from_arrays(fields["boxes"], fields["scores"], fields["classes"])

        return load_detections


def identify_teacher(option: str) -> str:
    """Return `option`, or a hash of its files if it is a local model."""
    path = expand_user_path(option)
    if option in (AUTO, RENDERS) or not path.exists():
        return option
    weight_paths = (
        file for file in path.glob("*") if file.suffix in (".safetensors", ".bin") and file.is_file()
    )
    return compute_digest(*map(identify_file, sorted(weight_paths) if path.is_dir() else [path]))


def _count_by_class(matches: DetectionMatches, confidence: float) -> list[DetectionCounts]:
    """Omit the classes that have too few objects to judge, unless all have."""
    by_class = (matches.count_outcomes(confidence, index) for index in range(len(matches.classes)))
    judged = [counts for counts in by_class if counts.ground_truth.sum() >= MIN_CHECK_BOXES]
    return judged or [matches.count_outcomes(confidence)]


def _count_objects(images: Sequence[LabelledImage]) -> int:
    return sum(not label.iscrowd for image in images for label in image.annotations)
