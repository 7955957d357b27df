"""`synth merge`: joins the shards of one dataset, or adds datasets to a pool.

A pool is one dataset that combines several rendered datasets (its origins) with the same classes. In stored
fields, `takes` is a sample count, `take` a sample index, and `place` the environment.
"""

import hashlib
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from synth.datasets.annotations import Category
from synth.datasets.edits import find_edits
from synth.datasets.label_rules import LabelRules
from synth.datasets.layout import SEQUENCE_IMAGE_DIRECTORY, format_path_list
from synth.datasets.manifest import (
    BASE_FORMAT_VERSION,
    MANIFEST_FILE,
    POOL_FORMAT_VERSION,
    Manifest,
    PooledOrigin,
    Provenance,
    Shard,
    describe_fingerprint_differences,
    describe_label_differences,
    list_shard_samples,
    read_manifest,
    read_manifest_or_backup,
)
from synth.datasets.passes import list_stored_passes
from synth.datasets.records import (
    RecordStore,
    append_timings,
    format_record_path,
    get_manifest_sample_indices,
    list_record_indices,
    list_record_stores,
    read_timings,
    sum_timings,
)
from synth.datasets.writer import (
    DerivedFileWriter,
    LockedDataset,
    lock_dataset,
    open_for_render,
    read_existing_manifest,
    write_derived_files,
)
from synth.errors import InputError
from synth.filesystem import expand_user_path, require_disk_space
from synth.output_paths import validate_no_overlap
from synth.pipeline.edit_transfer import EditedInput, plan_edit_transfer
from synth.pipeline.results import DatasetResult, describe_extra_images, finalise_output, parse_stored_recipe
from synth.progress import track_progress
from synth.quality.coverage import CoverageEvaluator, describe_unmet_targets
from synth.recipes.schema import count_sample_frames
from synth.reports.dataset_report import report

log = logging.getLogger(__name__)

MAX_LISTED_ERRORS = 20

# Origins with identical coverage targets share one evaluator. The key is the serialised targets.
type CoverageGroups = dict[str, tuple[list[PooledOrigin], CoverageEvaluator]]


@dataclass(frozen=True)
class MergeSource:
    """A shard, a whole dataset, or one origin of a pool."""

    store: RecordStore
    shard: Shard | None
    sample_indices: Sequence[int]  # the samples that it should contain
    failed_indices: frozenset[int]
    is_finished: bool  # its command ran to completion, possibly with failed samples
    stage_seconds: dict[str, float]
    bytes_per_sample: float
    edited_input: EditedInput

    def __str__(self) -> str:
        return f"Shard {self.shard} ({self.store.root})" if self.shard else str(self.store.root)

    @property
    def origin(self) -> Provenance:
        return self.store.origin


def merge(
    datasets: str | Path | Iterable[str | Path], out: str | Path, *, pool: bool = False
) -> DatasetResult:
    """Join the shards of one dataset in `out`. With `pool`, add any rendered datasets to the pool in `out`.

    The inputs are never modified, and an interrupted merge resumes when it is run again. Invalid input
    raises InputError before anything is written. Failed frames and unmet coverage targets do not raise:
    they are listed in the result's `failures`.
    """
    start_time, directory = time.perf_counter(), expand_user_path(out)
    paths = list(map(expand_user_path, [datasets] if isinstance(datasets, str | Path) else datasets))
    if not paths:
        raise InputError("There is nothing to merge. Pass at least one dataset directory.")
    input_paths = [path for path in paths if path.resolve() != directory.resolve()]
    if input_paths != paths and not (pool and read_manifest_or_backup(directory)[0].kind == "pooled"):
        raise InputError(f"--out {directory} is an input, which is never modified. Choose another --out.")
    sources = [source for path in input_paths for source in _read_sources(path)]
    validate_no_overlap(directory, input_paths)
    manifest, new_frames, failures = (_add_to_pool if pool else _join_shards)(sources, directory)
    failures += describe_extra_images(directory, manifest)
    return DatasetResult(directory, manifest, new_frames, time.perf_counter() - start_time, tuple(failures))


def _join_shards(shards: Sequence[MergeSource], directory: Path) -> tuple[Manifest, int, list[str]]:
    """Return the manifest, the number of copied frames, and the failure messages."""
    _validate_same_dataset(shards)
    _validate_sources_complete(shards)
    _require_merge_space(directory, shards, is_pool=False)
    shards_by_sample = {index: shard for shard in shards for index in shard.sample_indices}
    origin, sample_count = shards_by_sample[max(shards_by_sample)].origin, len(shards_by_sample)
    recipe, new_frames = parse_stored_recipe(origin), 0
    initial_manifest = Manifest(format_version=BASE_FORMAT_VERSION, kind="rendered", **dict(origin))
    transfer = plan_edit_transfer([shard.edited_input for shard in shards], directory, initial_manifest)
    with open_for_render(directory, initial_manifest, sample_count) as dataset:
        for index in track_progress(dataset.list_pending_samples(sample_count), "Copying", "samples"):
            if shard := shards_by_sample.get(index):
                dataset.record_store.copy_sample(index, shard.store)
                new_frames += 0 if index in shard.failed_indices else count_sample_frames(recipe.video, index)
        # Only the difference is appended, so that repeating a merge counts no time twice.
        total_seconds = Counter(sum_timings(shard.stage_seconds for shard in shards))
        if new_seconds := total_seconds - Counter(read_timings(directory)):
            append_timings(directory, new_seconds)
        dataset.dataset = transfer.apply_to_dataset(dataset.dataset)
        manifest, failures = finalise_output(dataset, sample_count, is_shard=False)
    return manifest, new_frames, failures


def _add_to_pool(sources: list[MergeSource], directory: Path) -> tuple[Manifest, int, list[str]]:
    pool_manifest = _create_pool_manifest(directory, sources, read_existing_manifest(directory))
    _validate_sources_complete(sources)
    sources = [
        replace(source, sample_indices=sorted(set(source.sample_indices) - source.failed_indices))
        for source in sources
    ]
    _require_merge_space(directory, sources, is_pool=True)
    transfer = plan_edit_transfer([source.edited_input for source in sources], directory, pool_manifest)
    input_keys, sample_indices = {source.origin.key for source in sources}, defaultdict[str, list[int]](list)
    for source in sources:
        sample_indices[source.origin.key] += source.sample_indices
    with lock_dataset(
        directory, partial(_create_pool_manifest, directory, sources), sample_indices
    ) as dataset:
        _warn_about_pool_origins(dataset.initial_manifest.origins, input_keys)
        new_frames = sum(_copy_new_samples(source, dataset) for source in sources)
        edited_dataset = transfer.apply_to_dataset(dataset)
        with write_derived_files(edited_dataset) as writer:
            failures = _write_pool_labels(writer, edited_dataset, input_keys)
        report(directory)
    return writer.manifest, new_frames, failures


def _create_pool_manifest(directory: Path, sources: list[MergeSource], existing: Manifest | None) -> Manifest:
    """Return the pool's manifest without statistics or checksums. Raise InputError if origins conflict."""
    if existing and existing.kind != "pooled":
        remedy = "--out must be a pool, or a new or empty directory."
        raise InputError(f"{directory} is {existing.kind_description}. {remedy}")
    stored_passes = set(list_stored_passes(directory))  # deleting a pass's directory removes it from the pool
    existing_origins = [
        origin.model_copy(
            update={"labels": origin.labels.with_passes(stored_passes & {*origin.labels.passes})}
        )
        for origin in (existing.origins if existing else ())
    ]
    origins = _merge_origins(existing_origins, sources)
    if conflict := next(_find_pool_conflicts(origins), None):
        names = {origin.key: f"{origin.key} in {directory}" for origin in origins}
        for source in sources:
            names[source.origin.key] = f"{source.store.key} in {source}" if source.store.key else str(source)
        first, second, reason = conflict
        raise InputError(f"{names[first.key]} and {names[second.key]} cannot be pooled: {reason}")
    return Manifest(
        format_version=POOL_FORMAT_VERSION,
        kind="pooled",
        name=directory.resolve().name,
        labels=LabelRules(yolo=origins[0].labels.yolo, passes=origins[0].labels.passes),
        categories=_merge_categories(origins),
        origins=origins,
    )


def _merge_origins(existing: Sequence[PooledOrigin], sources: Sequence[MergeSource]) -> list[PooledOrigin]:
    """Return one origin per fingerprint, with the label rules of its last source."""
    origins = {origin.key: origin for origin in existing}
    sources_by_key = defaultdict(list)
    for source in sources:
        sources_by_key[source.origin.key].append(source)
    for key, group in sources_by_key.items():
        previous = origins.get(key, PooledOrigin(name=key))
        shard_seconds = sum_timings(source.stage_seconds for source in group if source.shard)
        timings = [previous.seconds, shard_seconds, *(source.stage_seconds for source in group)]
        origins[key] = PooledOrigin(
            **dict(group[-1].origin),
            takes=max(previous.takes, len({index for source in group for index in source.sample_indices})),
            seconds=max(timings, key=lambda seconds: sum(seconds.values())),
        )
    return list(origins.values())


def _merge_categories(origins: Sequence[Provenance]) -> tuple[Category, ...]:
    """Return the first origin's categories. COCO allows one keypoint list, so a conflict gives none."""
    variants = {(category.name, category.keypoints) for origin in origins for category in origin.categories}
    variant_counts = Counter(name for name, _ in variants)
    return tuple(
        category if variant_counts[category.name] == 1 else Category(category.name)
        for category in origins[0].categories
    )


def _copy_new_samples(source: MergeSource, dataset: LockedDataset) -> int:
    store = dataset.create_store(source.origin, source.origin.key)
    video, frame_count = parse_stored_recipe(source.origin).video, 0
    for index in track_progress(source.sample_indices, f"Copying {source.store.root}", "samples"):
        if not (record := store.read_valid_record(index)) or store.find_missing_pass(record):
            store.copy_sample(index, source.store)
            frame_count += count_sample_frames(video, index)
    if source.failed_indices:
        log.warning("%s: skipped %d failed samples.", source, len(source.failed_indices))
    elif source.sample_indices and not frame_count:
        log.info("%s: %s is already in the pool.", source, source.origin.key)
    return frame_count


def _write_pool_labels(writer: DerivedFileWriter, dataset: LockedDataset, input_keys: set[str]) -> list[str]:
    """Pass every valid record to `writer`, complete its manifest, and return the failure messages."""
    manifest, failures = writer.manifest, []
    groups: CoverageGroups = {}
    missing_passes: list[str] = []
    for origin in manifest.origins:
        store, recipe = dataset.create_store(origin, origin.key), parse_stored_recipe(origin)
        group_key = f"{recipe.clip_frames} {recipe.model_dump_json(include={'coverage'})}"
        new_evaluator = CoverageEvaluator(recipe.coverage, recipe.clip_frames)
        group, evaluator = groups.setdefault(group_key, ([], new_evaluator))
        group.append(origin)
        expected_count, origin.takes, origin.frames = origin.takes, 0, 0
        for record in store.iter_valid_records("Writing labels of"):
            evaluator.add_sample(sample := writer.add_record(store, record))
            origin.takes, origin.frames = origin.takes + 1, origin.frames + len(sample.frames)
            missing_passes += filter(None, [store.find_missing_pass(record)])
        if origin.takes < expected_count:
            failures.append(
                f"The pool lacks {expected_count - origin.takes:,} of the {expected_count:,} samples of "
                f"{origin.name}, seed {origin.seed}: they are missing or damaged, or a merge was "
                "interrupted. Pool that dataset again to restore them."
            )
    manifest.origins = [origin for origin in manifest.origins if origin.takes] or manifest.origins
    fingerprints = " ".join(sorted(str(origin.fingerprint) for origin in manifest.origins))
    manifest.fingerprint = hashlib.sha256(fingerprints.encode()).hexdigest()[:32]
    manifest.seconds = sum_timings(origin.seconds for origin in manifest.origins)
    manifest.complete = not missing_passes
    if missing_passes:
        failures.append(f"The pool lacks {format_path_list(missing_passes)}. Pool their datasets again.")
    return failures + _evaluate_pool_targets(manifest, groups, input_keys)


def _evaluate_pool_targets(manifest: Manifest, groups: CoverageGroups, input_keys: set[str]) -> list[str]:
    """Set `manifest.targets` for all groups. Return failure messages for the groups of this merge's inputs.

    Other groups cannot fail, because an old recipe would otherwise fail every later merge.
    """
    failures = []
    for origins, evaluator in groups.values():
        suffix = f" ({origins[0].name}, from {origins[0].key})" if len(groups) > 1 else ""
        results = evaluator.compute_results()
        manifest.targets += [result.model_copy(update={"name": result.name + suffix}) for result in results]
        if any(origin.key in input_keys for origin in origins):
            failures += describe_unmet_targets(parse_stored_recipe(origins[0]).coverage, results)
    return failures


def _read_sources(directory: Path) -> list[MergeSource]:
    """Return one source for a dataset or shard, or one source per origin for a pool."""
    nested = min(directory.glob(f"*/{MANIFEST_FILE}"), default=None)
    if nested and not (directory / MANIFEST_FILE).exists():
        pattern = directory / "*"
        raise InputError(f"{directory} is not a dataset, but contains {nested.parent}. Pass {pattern}.")
    manifest = read_manifest(directory)
    if manifest.kind == "imported":
        remedy = "only rendered datasets can be merged. To train on several real datasets, repeat --real"
        raise InputError(f"{directory} is an imported dataset, and {remedy}.")
    indices_by_key = get_manifest_sample_indices(manifest)
    link_pattern = f"/{SEQUENCE_IMAGE_DIRECTORY}/"
    total_bytes = sum(
        checksum.size for path, checksum in manifest.checksums.items() if link_pattern not in path
    )
    edited_input = EditedInput(directory, manifest, find_edits(directory, manifest))
    seconds_by_key = {origin.key: origin.seconds for origin in manifest.origins} or {"": manifest.seconds}
    shard = manifest.shard
    return [
        MergeSource(
            replace(store, relocated_paths=edited_input.edits.relocated),
            shard,
            list_shard_samples(shard, shard.takes) if shard else sorted(indices_by_key.get(store.key, ())),
            failed_indices=frozenset(failure.take for failure in manifest.failed),
            is_finished=manifest.is_finished,
            stage_seconds=seconds_by_key[store.key],
            bytes_per_sample=total_bytes / max(1, sum(map(len, indices_by_key.values()))),
            edited_input=edited_input,
        )
        for store in list_record_stores(directory, manifest)
    ]


def _validate_same_dataset(sources: Sequence[MergeSource]) -> None:
    """Raise InputError unless all `sources` are shards with the same fingerprint and label rules."""
    first = sources[0]
    if pool := next((source for source in sources if source.store.key), None):
        raise InputError(f"{pool} is a pool, not a shard. Add --pool.")
    for source in sources:
        prefix = f"{first} and {source} have different"
        if source.origin.fingerprint != first.origin.fingerprint:
            differences = describe_fingerprint_differences(first.origin, source.origin)
            remedy = "Render all shards with one recipe, seed and release, or add --pool."
            raise InputError("\n  ".join([f"{prefix} fingerprints:", *differences]) + f"\n{remedy}")
        if differences := describe_label_differences(first.origin, source.origin):
            remedy = "Run one of them again with the other's `labels`, which only relabels it."
            if first.origin.labels.passes != source.origin.labels.passes:
                remedy = "Run both again with the same `labels`, including every pass that either has."
            raise InputError("\n  ".join([f"{prefix} labels:", *differences]) + f"\n{remedy}")
    if unsharded := next((source for source in sources if not source.shard), None):
        raise InputError(f"{unsharded} is a whole dataset, not a shard. Omit it, or add --pool.")


def _validate_sources_complete(sources: Sequence[MergeSource]) -> None:
    """Raise one InputError that lists all missing or duplicate shards and unfinished or damaged sources."""
    shard_sets = defaultdict(list)
    for source in sources:
        parse_stored_recipe(source.origin)
        if source.shard:
            shard_sets[source.origin.fingerprint].append((source.shard, source))
    include_name = len(shard_sets) > 1
    errors = [error for shards in shard_sets.values() for error in _find_shard_errors(shards, include_name)]
    errors += filter(None, map(_find_integrity_error, track_progress(sources, "Checking", "datasets")))
    if len(errors) > MAX_LISTED_ERRORS:
        errors[MAX_LISTED_ERRORS:] = [f"... and {len(errors) - MAX_LISTED_ERRORS:,} more."]
    if errors:
        raise InputError("\n  ".join(["Nothing was merged.", *errors]))


def _find_shard_errors(shards: Sequence[tuple[Shard, MergeSource]], include_name: bool) -> Iterator[str]:
    longest, reference = max(shards, key=lambda pair: pair[0].takes)
    shard_count = longest.of  # the N of "--shard I/N"
    if other := next((source for shard, source in shards if shard.of != shard_count), None):
        yield f"{reference} and {other} have different shard counts. Pass shards with one N in --shard I/N."
        return
    directories_by_number = defaultdict(list)
    for shard, source in shards:
        directories_by_number[shard.number].append(str(source.store.root))
        if source.is_finished and len(source.sample_indices) < len(list_shard_samples(shard, longest.takes)):
            actual, expected = source.origin.recipe.get("frames"), reference.origin.recipe.get("frames")
            yield f"{source} is too short, with --frames {actual}. Render it again with --frames {expected}."
    for number, directories in sorted(directories_by_number.items()):
        if len(directories) > 1:
            yield f"Shard {number}/{shard_count} is duplicated: {' and '.join(directories)}. Pass it once."
    if missing := [number for number in range(1, shard_count + 1) if number not in directories_by_number]:
        name = f" of {reference.origin.name}, seed {reference.origin.seed}," if include_name else ""
        subject = f"Shard {missing[0]}/{shard_count}{name} is"
        if len(missing) > 1:
            subject = f"Shards {_format_ranges(missing)} of {shard_count}{name} are"
        yield f"{subject} missing. Pass every shard, or render with --shard {missing[0]}/{shard_count}."


def _find_integrity_error(source: MergeSource) -> str | None:
    """Check only records, images and passes, because the merge derives all other files from them."""
    store, damaged = source.store, []
    indices = source.sample_indices if source.is_finished else ()
    for index in track_progress(indices, f"Checking {store.root}", "samples"):
        record = store.read_record(index)
        if not record:
            damaged.append(format_record_path(index, store.key))
        elif name := store.find_damaged_image(record) or store.find_missing_pass(record):
            damaged.append(name)
    if not source.is_finished or (damaged and source.failed_indices):
        return f"{source} is unfinished. Wait for the command that writes it, or run that command again."
    if not damaged:
        return None
    names = format_path_list(damaged)
    return f"{source} has damaged files: {names}. Copy it again, or repair it with the command that wrote it."


def _format_ranges(numbers: Sequence[int]) -> str:
    """Format 1, 2, 3, 7 as "1-3, 7", like SLURM's --array."""
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in group] for _, group in groups]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def _require_merge_space(directory: Path, sources: Sequence[MergeSource], is_pool: bool) -> None:
    counted_indices: dict[str, set[int]] = {}  # by origin key
    required_bytes = 0.0
    for source in sources:
        key = source.origin.key if is_pool else ""
        if key not in counted_indices:
            counted_indices[key] = set(list_record_indices(directory, key))
        required_bytes += source.bytes_per_sample * len(set(source.sample_indices) - counted_indices[key])
        counted_indices[key].update(source.sample_indices)
    if required_bytes:
        require_disk_space(directory, round(required_bytes), "merge fewer datasets", overestimate_factor=1.1)


def _find_pool_conflicts(origins: Sequence[Provenance]) -> Iterator[tuple[Provenance, Provenance, str]]:
    """Yield each pair of origins that cannot share a pool, with the reason and remedy."""
    first = origins[0]
    expected = {category.name: category.keypoints for category in first.categories}
    for origin in origins:
        actual = {category.name: category.keypoints for category in origin.categories}
        if expected.keys() != actual.keys():
            reason = f"their classes differ ({', '.join(expected)}; and {', '.join(actual)})"
            yield first, origin, f"{reason}. Run `synth render` on one with labels.classes to relabel it."
        if first.labels.yolo == "pose" and expected != actual:
            reason = "pose labels need the same keypoints"
            yield first, origin, f"{reason}. Start the pool with another labels.yolo."
        if unshared := set(first.labels.passes).symmetric_difference(origin.labels.passes):
            remedy = (
                "Run `synth render` on the other with the same labels.passes, and pass both to this merge."
            )
            yield first, origin, f"only one has {min(unshared)} maps. {remedy}"
        if first.labels_only != origin.labels_only:
            yield first, origin, "only one has images. Pool datasets with video.labels_only separately."
    first_users: dict[str, Provenance] = {}  # by posture
    for origin in origins:
        for posture, count in origin.variant_counts.items():
            earlier = first_users.setdefault(posture, origin)
            if (earlier_count := earlier.variant_counts[posture]) != count:
                reason = f"{posture} has {earlier_count} variants in one and {count} in the other"
                remedy = "Restore `variants`, or give one species another `name`."
                yield (
                    earlier,
                    origin,
                    f"{reason}, so training bodies would leak into test. {remedy}",
                )
    for earlier, later in _find_similar_origins(origins):
        if not all(map(math.isclose, _get_split_fractions(earlier), _get_split_fractions(later))):
            reason = "they have the same seed and place but different splits, so training scenes would leak"
            yield earlier, later, f"{reason} into the test split. Render one with another --seed."


def _warn_about_pool_origins(origins: Sequence[Provenance], input_keys: set[str]) -> None:
    """Warn about combinations that are allowed but possibly unintended, for the origins in `input_keys`."""
    first = origins[0]
    for origin in origins:
        if origin.key in input_keys and (differences := describe_label_differences(first, origin)):
            summary = f"{first.key} and {origin.key} have different label rules ({'; '.join(differences)})"
            log.warning("%s. Each keeps its own, but all YOLO rows are `%s`.", summary, first.labels.yolo)
    for earlier, later in _find_similar_origins(origins):
        if later.key in input_keys:
            risk = "each split may contain similar scenes. Use another --seed for new scenes"
            log.warning("%s has the seed and place of %s, so %s.", later.key, earlier.key, risk)


def _find_similar_origins(origins: Sequence[Provenance]) -> Iterator[tuple[Provenance, Provenance]]:
    """Yield pairs with equal seed and place. These share cameras and layouts, whatever else differs."""
    first_origins: dict[tuple[int | None, str], Provenance] = {}
    for origin in origins:
        place_hash, place_name = origin.fingerprint_parts.get("place"), parse_stored_recipe(origin).place
        place_keys = filter(None, (place_hash, Path(place_name).stem))
        similar = [first_origins.setdefault((origin.seed, key), origin) for key in place_keys]
        yield from {other.key: (other, origin) for other in similar if other is not origin}.values()


def _get_split_fractions(origin: Provenance) -> list[float]:
    weights = dict(parse_stored_recipe(origin).splits).values()
    return [weight / sum(weights) for weight in weights]
