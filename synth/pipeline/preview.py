"""`synth preview` renders a labelled contact sheet, and `synth inspect` saves one frame as a .blend file."""

import io
import logging
import math
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched, chain, cycle
from pathlib import Path

import numpy as np
from PIL import Image

from blender_scenes.scene import ImageArray
from synth.datasets.annotations import Sample
from synth.errors import InputError, SynthError
from synth.filesystem import expand_user_path
from synth.output_paths import lock_output_file, validate_no_overlap, validate_output_file
from synth.pipeline.job import RenderJob, create_job
from synth.pipeline.scheduling import get_sample_timeout_s, plan_samples
from synth.quality.coverage import SampleAssignment
from synth.recipes.inheritance import find_document, read_layers
from synth.recipes.loader import (
    ASSET_DIRECTORIES,
    RecipeSource,
    SettingOverrides,
    add_option_overrides,
    get_recipe_name,
    parse_overrides,
    parse_sweep,
)
from synth.recipes.overrides import get_setting
from synth.recipes.schema import MAX_FRAMES
from synth.recipes.yaml_parser import YamlEntry
from synth.reports import overlays
from synth.validation import CheckedRecipe, check
from synth.workers.context import WorkerContext
from synth.workers.pool import WorkerPool

log = logging.getLogger(__name__)

DEFAULT_TILE_COUNT, DEFAULT_COLUMN_COUNT, MAX_TILE_COUNT = 12, 4, 120
TILE_SIZE_PX = 420
TILES_PER_WORKER = 12
WATCH_INTERVAL_S = 0.3

type RecipeVariants = dict[str, CheckedRecipe]  # by caption


@dataclass(frozen=True)
class PreviewResult:
    """`failures` has a message for each frame that failed its checks, whose tile is blank."""

    path: Path
    frames: int
    seconds: float
    failures: tuple[str, ...]


@dataclass(frozen=True)
class _PreviewRequest:
    recipe: RecipeSource
    output_path: Path
    frame_count: int  # per variant
    overrides_by_variant: dict[str, list[YamlEntry]]  # one variant per sweep value, keyed by its caption
    layers: Collection[str]  # the overlays to draw, such as boxes and masks
    real_tiles: Sequence[tuple[ImageArray, str]] = ()  # with captions; one follows each frame's variants

    def load_recipes(self) -> RecipeVariants:
        return {name: check(self.recipe, overrides) for name, overrides in self.overrides_by_variant.items()}

    def render_sheet(self, recipes: RecipeVariants, pool: WorkerPool) -> PreviewResult:
        start_time = time.perf_counter()
        jobs = {name: create_job(checked, force_images=True) for name, checked in recipes.items()}
        assignments = {  # for video, the first frame of each clip
            name: plan_samples(job, pool, range(0, self.frame_count * job.clip_frames, job.clip_frames))
            for name, job in jobs.items()
        }
        names = list(jobs) * self.frame_count
        tasks = [(jobs[name], next(assignments[name])) for name in names]
        # Starting a worker costs as much as TILES_PER_WORKER tiles, so further ones are used only if running.
        worker_count = max(pool.worker_count, math.ceil(len(tasks) / TILES_PER_WORKER))
        batches = [(batch,) for batch in batched(tasks, math.ceil(len(tasks) / worker_count), strict=False)]
        timeout_s = TILES_PER_WORKER * max(map(get_sample_timeout_s, jobs.values()))
        results = chain.from_iterable(pool.map(_render_batch, batches, timeout_s))
        tiles, captions, failures = [], [], []
        real_tiles = cycle(self.real_tiles)
        for number, (name, (sample, jpegs)) in enumerate(zip(names, results, strict=True), 1):
            tiles.append(_draw_tile(jobs[name], sample, jpegs, self.layers))
            captions.append(f"{name}\n{_format_caption(sample)}".strip())
            if sample.failure:
                failures.append(f"Frame {sample.index} failed: {sample.failure}.")
            if self.real_tiles and number % len(jobs) == 0:
                tile, caption = next(real_tiles)
                tiles.append(tile)
                captions.append(caption)
        column_count = len(jobs) + bool(self.real_tiles) if len(jobs) > 1 else DEFAULT_COLUMN_COUNT
        sheet = overlays.build_contact_sheet(tiles, captions, column_count, TILE_SIZE_PX)
        overlays.save_png(self.output_path, sheet)
        return PreviewResult(self.output_path, len(tasks), time.perf_counter() - start_time, tuple(failures))


def _render_batch(
    context: WorkerContext, tasks: Sequence[tuple[RenderJob, SampleAssignment]]
) -> list[tuple[Sample, list[bytes]]]:
    """A worker task. It imports the renderer itself, so that the command never loads Numba."""
    from synth.pipeline.sample_renderer import render_batch

    return [result[:2] for result in render_batch(context, tasks)]


def preview(
    recipe: RecipeSource,
    out: str | Path | None = None,
    *,
    frames: int | None = None,
    seed: int | None = None,
    settings: SettingOverrides = (),
    sweep: str | None = None,
    real: str | Path | None = None,
    layers: Collection[str] = ("boxes", "masks"),
    workers: int | None = None,
    watch: bool = False,
) -> PreviewResult:
    """Render a recipe's first frames at draft quality into a PNG, by default previews/NAME.png.

    `sweep` is "KEY=A,B,C", which gives one column per value and one row per frame. `real` is a dataset, a
    directory of images, an image or a video, whose training frames are shown beside the renders. With
    `watch`, the sheet is rendered again whenever the recipe, species or place file changes, until Ctrl-C.
    """
    path = expand_user_path(out or f"previews/{get_recipe_name(recipe)}.png")
    real_source = None if real is None else expand_user_path(real)
    validate_no_overlap(path, [real_source])
    validate_output_file(path, [".png"], overlays.is_generated_png)
    if unknown := set(layers) - set(overlays.LAYERS):
        choices = ", ".join(["none", *overlays.LAYERS])
        raise InputError(f"--show: {min(unknown)} is not a layer. Choose from: {choices}.")
    defaults = parse_overrides({"image.quality": "draft", "labels.passes": []})
    overrides = [*defaults, *add_option_overrides(settings, seed=seed)]
    variants = {"": overrides}
    if sweep is not None:
        variants = {name: [*overrides, entry] for name, entry in parse_sweep(sweep).items()}
    tiles_per_frame = len(variants) + bool(real_source)
    frames = max(1, DEFAULT_TILE_COUNT // tiles_per_frame) if frames is None else frames
    tile_count, render_count = frames * tiles_per_frame, frames * len(variants)
    if not 1 <= tile_count <= MAX_TILE_COUNT:
        raise InputError(f"A preview holds 1 to {MAX_TILE_COUNT} images, not {tile_count}. Change --frames.")
    request = _PreviewRequest(recipe, path, frames, variants, layers)
    with WorkerPool(workers, max_tasks=render_count) as pool:
        pool.start_workers(render_count if watch else 1)
        recipes = request.load_recipes()
        if real_source:
            from synth.pipeline.real_tiles import draw_real_tiles  # slow to import

            request = replace(request, real_tiles=draw_real_tiles(real_source, frames, layers, TILE_SIZE_PX))
        with lock_output_file(path):
            return _watch_recipe(request, recipes, pool) if watch else request.render_sheet(recipes, pool)


def _watch_recipe(request: _PreviewRequest, recipes: RecipeVariants, pool: WorkerPool) -> PreviewResult:
    paths = _list_source_files(recipes)
    mtimes, result = _read_mtimes(paths), request.render_sheet(recipes, pool)
    log.info("Rendered %s. Save the recipe to render it again, or press Ctrl-C to stop.", result.path)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(WATCH_INTERVAL_S)
            if mtimes == (mtimes := _read_mtimes(paths)):
                continue
            try:
                recipes = request.load_recipes()
                if (new_paths := _list_source_files(recipes)) != paths:
                    paths, mtimes = new_paths, _read_mtimes(new_paths)
                result = request.render_sheet(recipes, pool)
            except SynthError as error:  # keep watching, because the next save may fix it
                log.warning("%s", error)
            else:
                log.info("\n".join([*result.failures, f"Rendered {result.path} in {result.seconds:.1f} s."]))
    return result


def _list_source_files(recipes: RecipeVariants) -> list[Path]:
    paths: set[Path] = set()
    for checked in recipes.values():
        paths.update(checked.files)
        for key, directory in ASSET_DIRECTORIES.items():
            value = get_setting(checked.recipe, key) or {}  # one name, or a mapping of names to weights
            for name in [value] if isinstance(value, str) else filter(value.get, value):
                paths.update(layer.path for layer in read_layers(find_document(name, directory), directory))
    return sorted(paths)


def _read_mtimes(paths: Sequence[Path]) -> dict[Path, int]:
    mtimes = {}
    for path in paths:
        with suppress(OSError):  # some editors save by deleting and renaming
            mtimes[path] = path.stat().st_mtime_ns
    return mtimes


def _draw_tile(job: RenderJob, sample: Sample, jpegs: list[bytes], layers: Collection[str]) -> ImageArray:
    if not sample.frames:
        return np.zeros((1, TILE_SIZE_PX, 3), np.uint8)
    frame, rules = sample.frames[0], job.recipe.labels
    image = np.asarray(Image.open(io.BytesIO(jpegs[0])))
    annotations = rules.apply_to_annotations(frame.annotations, (frame.width, frame.height))
    categories = rules.apply_to_categories(job.categories)
    image = overlays.draw_labels(image, annotations, layers, frame.camera, categories)
    return overlays.resize_to_tile(image, TILE_SIZE_PX)


def _format_caption(sample: Sample) -> str:
    if not sample.frames:
        return f"{sample.index}: failed"
    metrics = sample.frames[0].scene  # `kelvin` is the light's colour temperature
    corrections = (f"{applied.check}: {applied.correction}" for applied in sample.corrections)
    return (
        f"{sample.index}: {metrics['count']} animals, pitch {metrics['pitch']:.0f}, "
        f"{metrics['focal_mm']:.0f} mm, light {metrics['intensity']:.2g} at {metrics['kelvin']:.0f} K\n"
        + ", ".join(dict.fromkeys([*sample.duties, *corrections]))  # `duties`: assigned coverage targets
    )


def inspect(
    recipe: RecipeSource,
    frame: int = 0,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    settings: SettingOverrides = (),
) -> Path:
    """Save a frame's scene, after all corrections, to `out` (by default previews/NAME-000123.blend)."""
    checked = check(recipe, add_option_overrides(settings, seed=seed))
    if not 0 <= frame < MAX_FRAMES:
        raise InputError(f"--frame must be from 0 to {MAX_FRAMES - 1}, not {frame}.")
    path = expand_user_path(out or Path("previews", f"{checked.name}-{frame:06d}.blend"))
    validate_output_file(path, [".blend"])  # never overwritten, because the user may have edited it
    job = create_job(checked, force_images=True)
    with WorkerPool() as pool:
        pool.start_workers(1)
        from synth.pipeline.sample_renderer import save_sample_blend

        [assignment] = plan_samples(job, pool, [frame])
        with lock_output_file(path):
            pool.map(save_sample_blend, [(job, assignment, path.absolute())], get_sample_timeout_s(job))
    return path
