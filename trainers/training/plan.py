"""Planning a run before it starts: its settings, input size, batch size and stages, as plain data."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.datasets.annotations import (
    DEFAULT_TRAINING_SIZE_PX,
    SPLITS,
    LabelledImage,
    choose_training_size_px,
    compute_min_training_size_px,
    compute_relative_box_sizes,
    has_objects,
)
from synth.datasets.class_mapping import list_annotated_classes
from synth.errors import InputError
from synth.numerics import sample_evenly
from synth.recipes.loader import SettingOverrides, add_option_overrides, parse_overrides
from synth.recipes.schema_errors import suggest_choice, validate_document
from synth.recipes.yaml_parser import SourceLocation, YamlEntry
from trainers.adapters.profiles import SettingValues, get_profile
from trainers.adapters.profiles.detr import MAX_QUERIES, DetrLayout
from trainers.evaluation.metrics import stack_boxes
from trainers.runs import RunMetadata, StageName, read_run_metadata
from trainers.settings import TrainSettings
from trainers.tiling import Tiling, compute_scaled_size, compute_tiles, round_up_to_stride
from trainers.training.data import PLANNING_VERSION, Domain, ImageTuple, TrainingData
from trainers.training.released_presets import VERSION_1_PRESETS

NAMED_INITS = ("coco", "imagenet", "scratch")
MIN_IMAGE_PX, MAX_UNTILED_PX, MAX_IMAGE_PX = 64, 1024, 16384
LARGE_BOX_PERCENTILE = 95
MIN_OVERLAP_PX = 64
DEFAULT_MAX_DETECTIONS = 300
QUERIES_PER_OBJECT = 2
DEFAULT_EPOCHS = {"sim": 30, "real": 80}
DEFAULT_STEP_RANGES = {"sim": (500, 10_000), "real": (500, 5_000)}  # clamp the default step count
# The relative parts of a mixed batch. Footage is the largest source of real images.
DOMAIN_SHARES: dict[Domain, int] = {"sim": 1, "unlabelled": 2, "real": 1}
MAX_VAL_IMAGES = {"sim": 64, "real": 500}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchSource:
    """Images that supply `batch_size` samples of each step, and the weight of their loss."""

    domain: Domain
    images: ImageTuple
    tiling: Tiling
    batch_size: int
    loss_weight: float = 1.0


@dataclass(frozen=True)
class TrainingStage:
    name: StageName
    batch_sources: tuple[BatchSource, ...]  # real labels first and renders last
    val_images: ImageTuple
    steps: int
    lr: float

    @property
    def batch_size(self) -> int:
        return sum(source.batch_size for source in self.batch_sources)

    @property
    def image_count(self) -> int:
        """The number of training images, apart from renders that are mixed into a real stage."""
        is_sim = self.name == "sim"
        return sum(len(source.images) for source in self.batch_sources if (source.domain == "sim") == is_sim)


@dataclass(frozen=True)
class TrainingPlan:
    """Everything that determines the result of a run."""

    model: str
    init: str
    seed: int
    settings: TrainSettings
    data: TrainingData
    tiling: Tiling
    max_detections: int
    stages: tuple[TrainingStage, ...]
    defect_types: tuple[str, ...] = ()


def select_preset(model: str, preset: str, device: str) -> str:
    """Replace `default` with the model's CPU preset unless `device` is CUDA: it would train for days."""
    cpu_preset = get_profile(model).cpu_preset
    return cpu_preset if cpu_preset and preset == "default" and not device.startswith("cuda") else preset


def resolve_settings(
    model: str,
    preset: str = "default",
    overrides: SettingOverrides = (),
    layout: SettingValues | None = None,
    planning_version: int = PLANNING_VERSION,
    **options: Any,
) -> TrainSettings:
    """Merge by rising precedence: `preset`, an earlier run's `layout`, `overrides`, non-None `options`."""
    profile = get_profile(model)
    presets: dict[str, SettingValues] = {"default": {}, **profile.presets}
    presets |= VERSION_1_PRESETS.get(model, {}) if planning_version == 1 else {}
    if preset not in presets:
        raise InputError(f"--preset {preset} is unknown. {suggest_choice(preset, presets)}")
    user_layers = add_option_overrides(overrides, **options)
    layers = [*parse_overrides({**presets[preset], **(layout or {})}), *user_layers]
    entries = {key: entry for layer in layers for key, entry in layer.value.items()}
    user_keys = {key for layer in user_layers for key in layer.value}
    if "epochs" in user_keys:  # a preset's step counts must not override the user's epochs
        for key in {"sim_steps", "real_steps"} - user_keys:
            entries.pop(key, None)
    settings = validate_document(YamlEntry(entries, SourceLocation("--set", Path())), profile.settings_class)
    settings.mark_user_keys(user_keys)
    return settings


def read_init_metadata(init: str) -> RunMetadata | None:
    """Return the metadata of the run that `init` names, or None if it is not a run."""
    return None if init in NAMED_INITS or Path(init).is_file() else read_run_metadata(init)


def select_tiling(
    images: Sequence[LabelledImage], settings: TrainSettings, target_px: int = DEFAULT_TRAINING_SIZE_PX
) -> Tiling:
    """Derive the image size and tiles from the box sizes in `images`, unless `settings` specify them."""
    large_box_size = np.percentile(compute_relative_box_sizes(images).max(axis=1), LARGE_BOX_PERCENTILE)
    derived_px = choose_training_size_px(images, target_px)
    if settings.crop_px:  # a crop must be able to contain a large animal
        derived_px = min(derived_px, settings.MAX_CROP_FRACTION * settings.crop_px / large_box_size)
        derived_px *= np.clip(compute_min_training_size_px(images) / derived_px, 1, settings.MAX_UPSCALE)
    derived_px = np.clip(derived_px, MIN_IMAGE_PX, MAX_IMAGE_PX)
    image_px = settings.picture_px or settings.input_px or round_up_to_stride(derived_px)
    auto_input_px = round_up_to_stride(image_px) if image_px <= MAX_UNTILED_PX else DEFAULT_TRAINING_SIZE_PX
    input_px = settings.input_px or auto_input_px
    if settings.input_px and image_px < input_px:
        raise InputError(f"--set picture_px={image_px} is less than input_px, {input_px}. Raise picture_px.")
    if image_px <= input_px:
        return Tiling.without_tiles(input_px)
    overlap_px = min(max(round(1.25 * image_px * large_box_size), MIN_OVERLAP_PX), input_px // 2)
    return Tiling(input_px=input_px, picture_px=image_px, overlap_px=overlap_px)


def select_sim_tiling(sim: Sequence[LabelledImage], real: Sequence[LabelledImage], tiling: Tiling) -> Tiling:
    """Scale renders so their animals match the real ones in size: a render is like a tile, not a frame."""
    if not (real and tiling.tiled):
        return tiling
    real_size, sim_size = (
        np.median(np.sqrt(compute_relative_box_sizes(images).prod(axis=1))) for images in (real, sim)
    )
    image_px = np.clip(tiling.picture_px * real_size / sim_size, tiling.input_px / 2, tiling.picture_px)
    return tiling.model_copy(update={"picture_px": round(image_px)})


def compute_max_detections(images: Sequence[LabelledImage]) -> int:
    return max(DEFAULT_MAX_DETECTIONS, 2 * max(len(image.annotations) for image in images))


def count_objects_per_input(image: LabelledImage, tiling: Tiling) -> int:
    """Return the largest number of objects that intersect one tile of `image`."""
    size = compute_scaled_size(image.width, image.height, tiling)
    boxes = stack_boxes(label for label in image.annotations if not label.iscrowd) * size[0] / image.width
    starts, stops = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    return max(
        int(((starts < (tile.right, tile.bottom)) & (stops > (tile.left, tile.top))).all(axis=1).sum())
        for tile in compute_tiles(*size, tiling)
    )


def fit_queries(settings: TrainSettings, data: TrainingData, tilings: dict[Domain, Tiling]) -> TrainSettings:
    """Raise a DETR model's `queries` to fit the densest input. A value that the user set must suffice."""
    if not isinstance(settings, DetrLayout):
        return settings
    object_count, path = max(
        (count_objects_per_input(image, tiling), image.path)
        for domain, tiling in tilings.items()
        for image in data.get_images(domain, "train", "val")
    )
    queries = settings.queries
    if not settings.is_set_by_user("queries"):
        queries = max(queries, min(QUERIES_PER_OBJECT * object_count, MAX_QUERIES))
    if queries < object_count:
        remedy = "Remove --set queries, or tile" if object_count <= MAX_QUERIES else "Tile"
        raise InputError(
            f"{path} has {object_count} objects in one network input, but the model has {queries} queries. "
            f"{remedy} the images with a larger --set picture_px."
        )
    return settings.model_copy(update={"queries": queries})


def _count_tiles(source: BatchSource) -> int:
    sizes = (compute_scaled_size(image.width, image.height, source.tiling) for image in source.images)
    return sum(len(compute_tiles(*size, source.tiling)) for size in sizes)


def _compute_step_count(name: StageName, sources: Sequence[BatchSource], settings: TrainSettings) -> int:
    """Return the length of stage `name`. An epoch has one sample for each tile of its largest domain."""
    if step_count := settings.sim_steps if name == "sim" else settings.real_steps:
        return step_count
    has_footage = any(source.domain == "unlabelled" for source in sources)
    omits_renders = name == "real" and (settings.pretrain or has_footage)
    counted = [source for source in sources if not (omits_renders and source.domain == "sim")]
    tile_count = max(_count_tiles(source) for source in counted)
    steps_per_epoch = tile_count / sum(source.batch_size for source in sources)
    if len(sources) > 1:
        steps_per_epoch *= 2  # the largest domain fills about half of each batch
    if settings.epochs:
        return settings.epochs * math.ceil(steps_per_epoch)
    min_steps, max_steps = settings.step_range or DEFAULT_STEP_RANGES[name]
    return round(min(max(DEFAULT_EPOCHS[name] * steps_per_epoch, min_steps), max_steps))


def _list_stage_weights(
    domains: Sequence[Domain], settings: TrainSettings
) -> dict[StageName, dict[Domain, float]]:
    """Return, for each stage, the loss weight of each domain in its batches."""
    real_domains = [domain for domain in reversed(domains) if domain != "sim"]
    if not real_domains:
        return {"sim": {"sim": 1}}
    real_share = sum(DOMAIN_SHARES[domain] for domain in real_domains)
    weights: dict[Domain, float] = {domain: DOMAIN_SHARES[domain] / real_share for domain in real_domains}
    if "sim" not in domains:
        return {"real": weights}
    if settings.mix or "unlabelled" in domains or not settings.pretrain:
        mix = settings.mix or real_share / DOMAIN_SHARES["sim"]
        weights = {domain: weight * mix / (1 + mix) for domain, weight in weights.items()}
        weights["sim"] = 1 / (1 + mix)
    return {"sim": {"sim": 1}, "real": weights} if settings.pretrain else {"real": weights}


def _split_batch(batch_size: int, domains: Sequence[Domain]) -> dict[Domain, int]:
    """Divide a batch between `domains` by DOMAIN_SHARES. The first domain gets the remainder."""
    if batch_size < len(domains):
        raise InputError(
            f"--set batch={batch_size} cannot mix {', '.join(domains)}. Use {len(domains)} or more."
        )
    share_size = batch_size / sum(DOMAIN_SHARES[domain] for domain in domains)
    sizes = {domain: max(1, math.ceil(share_size * DOMAIN_SHARES[domain] - 0.5)) for domain in domains[1:]}
    return {domains[0]: batch_size - sum(sizes.values())} | sizes


def plan_training(
    model: str,
    init: str,
    seed: int,
    settings: TrainSettings,
    data: TrainingData,
    sizing_data: TrainingData | None = None,
) -> TrainingPlan:
    """Plan the stages. Sizes derive from the last of the `domains` of `sizing_data` or `data`."""
    if seed < 0:
        raise InputError(f"--seed {seed} must be 0 or more.")
    can_mix = len(data.domains) > 1 and "sim" in data.domains
    if settings.mix and settings.is_set_by_user("mix") and not can_mix:
        raise InputError("--mix weights real images against renders, so it needs both --sim and --real.")
    data = data.merge_small_val_split(settings.min_val_images)
    sizing_data = sizing_data or data
    sizing_images = sizing_data.get_images(sizing_data.domains[-1], "train")
    tiling = select_tiling(sizing_images, settings).model_copy(update={"antialias": settings.antialias})
    batch_size = settings.batch or (16 if tiling.input_px <= DEFAULT_TRAINING_SIZE_PX else 8)
    tilings = dict.fromkeys((*sizing_data.domains, *data.domains), tiling)
    if "sim" in sizing_data.domains and len(sizing_data.domains) > 1:
        tilings["sim"] = select_sim_tiling(sizing_data.get_images("sim", "train"), sizing_images, tiling)
    if data.planning_version > 1:
        settings = fit_queries(settings, sizing_data, {name: tilings[name] for name in sizing_data.domains})
    stages: list[TrainingStage] = []
    for name, weights in _list_stage_weights(data.domains, settings).items():
        sizes = _split_batch(batch_size, list(weights))
        sources = tuple(
            BatchSource(domain, data.get_images(domain, "train"), tilings[domain], sizes[domain], weight)
            for domain, weight in weights.items()
        )
        val_images = sample_evenly(data.get_images(name, "val"), MAX_VAL_IMAGES[name])
        val_images = val_images if has_objects(val_images) else ()
        step_count = _compute_step_count(name, sources, settings)
        lr = settings.finetune_lr if stages else settings.lr
        if (name, init) == ("sim", "coco") and not settings.is_set_by_user("lr"):
            lr = settings.coco_sim_lr or lr
        stages.append(TrainingStage(name, sources, val_images, step_count, lr))
    max_detections, defects = compute_max_detections(sizing_images), _list_defect_types(model, init, data)
    return TrainingPlan(model, init, seed, settings, data, tiling, max_detections, tuple(stages), defects)


def warn_about_untrained_classes(plan: TrainingPlan) -> None:
    """Warn about each class that has no box in the batches of the last stage."""
    trained = [
        list_annotated_classes(image for source in stage.batch_sources for image in source.images)
        for stage in plan.stages
    ]
    for name in (name for name in plan.data.classes if name not in trained[-1]):
        domain = plan.stages[-1].name
        splits = [s for s in SPLITS if name in list_annotated_classes(plan.data.get_images(domain, s))]
        log.warning(
            "Class %s has no box in the train split of --%s%s, so the model %s it. Add training images.",
            name,
            domain,
            f" (it occurs only in {' and '.join(splits)})" if splits else "",
            "may forget" if name in trained[0] else "cannot learn",
        )


def _list_defect_types(model: str, init: str, data: TrainingData) -> tuple[str, ...]:
    """Return the `init` run's defect types, then new ones from `data`. Warn about a class with no verdict."""
    init_metadata = read_init_metadata(init)
    defect_types = list(init_metadata.defect_types if init_metadata else ())
    if verdicts := get_profile(model).verdicts:
        if name := next((name for name in data.classes if name.casefold() not in verdicts), None):
            choices = " or ".join(f"'{name}={target}' ({verdict})" for target, verdict in verdicts.items())
            log.warning("%s will neither pass nor fail. For a verdict, use --classes %s.", name, choices)
        defect_types += data.list_defect_types()
    return tuple(dict.fromkeys(defect_types))
