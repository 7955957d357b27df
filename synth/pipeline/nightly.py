"""`synth nightly`: renders a dataset seeded by its date, and gates it on quality and on drift.

A nightly dataset that passes becomes a baseline, and drift is measured from the latest earlier baseline.
"""

import datetime
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from synth.datasets.manifest import Manifest, read_manifest, write_manifest
from synth.datasets.verification import verify
from synth.datasets.writer import BASELINES_DIRECTORY, NIGHT_DIRECTORY_GLOB, SHARDS_DIRECTORY
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.output_paths import lock_output_directory
from synth.pipeline.merge import merge as merge_datasets
from synth.pipeline.render import render
from synth.recipes.loader import RecipeSource, SettingOverrides, get_recipe_name
from synth.reports.drift import drift

DRIFT_REPORT_FILE = "drift.html"


@dataclass(frozen=True)
class NightlyResult:
    """The result for one date, or for one shard of it. `failures` is empty if every gate passed."""

    date: datetime.date
    folder: Path
    frames: int
    failures: tuple[str, ...]  # error messages
    against: str | None = None  # the date of the baseline
    drifted: tuple[str, ...] = ()  # the metrics whose distributions shifted


def nightly(
    recipe: RecipeSource,
    out: str | Path | None = None,
    *,
    date: str | datetime.date | None = None,
    shard: str | None = None,
    merge: bool = False,
    accept_drift: bool = False,
    require_baseline: bool = False,
    frames: int | None = None,
    settings: SettingOverrides = (),
    workers: int | None = None,
    device: str = "cpu",
) -> NightlyResult:
    """Render or resume the dataset of `date` (by default today in UTC) in `out`/DATE, and gate it.

    `out` holds the nightly datasets of one recipe, and defaults to datasets/NAME. To use several machines,
    call this once per `shard`, such as "2/8", and then with `merge`. Other parameters are as for `render`.
    With `require_baseline`, a dataset that has no earlier baseline fails unless `accept_drift` is set.
    """
    if shard is not None and merge:
        raise InputError("--shard and --merge cannot be combined. Render each shard first, then merge.")
    if date is None and (shard is not None or merge):
        reason = "some may start after midnight"
        raise InputError(f"--shard and --merge need the same --date in every job: {reason}.")
    day = _parse_date(date)
    out = Path("datasets", get_recipe_name(recipe)) if out is None else out
    root = expand_user_path(out)
    directory, shards_directory = root / str(day), root / SHARDS_DIRECTORY / str(day)
    apply_gates = partial(_apply_gates, accept_drift=accept_drift, require_baseline=require_baseline)
    if merge:
        return _merge_and_apply_gates(shards_directory, directory, apply_gates)
    if shard is not None:
        directory = shards_directory / "-of-".join(re.findall(r"\d+", shard))
    seed = int(f"{day:%Y%m%d}")
    result = render(
        recipe,
        directory,
        frames=frames,
        seed=seed,
        settings=settings,
        shard=shard,
        workers=workers,
        device=device,
    )
    if shard is not None:
        return NightlyResult(day, result.folder, result.manifest.summary.frames, result.failures)
    return apply_gates(directory, result.manifest, result.failures)


def _parse_date(date: str | datetime.date | None) -> datetime.date:
    if date is None:
        return datetime.datetime.now(datetime.UTC).date()
    try:
        return datetime.date.fromisoformat(str(date).strip())
    except ValueError:
        raise InputError(f"--date {date} is not a date. Use YYYY-MM-DD, such as 2027-01-31.") from None


def _merge_and_apply_gates(
    shards_directory: Path, directory: Path, apply_gates: Callable[..., NightlyResult]
) -> NightlyResult:
    shards = sorted(shards_directory.glob("*-of-*"))
    if not shards and directory.is_dir() and _get_baseline_path(directory).is_file():
        # An earlier merge passed, and deleted the shards.
        return apply_gates(directory, read_manifest(directory), ())
    if not shards:
        remedy = "Run each --shard with this --date and --out first."
        raise InputError(f"{shards_directory} contains no shard. {remedy}")
    merged = merge_datasets(shards, directory)
    result = apply_gates(directory, merged.manifest, merged.failures)
    if not result.failures:  # the merged dataset has a verified copy of every frame
        shutil.rmtree(shards_directory)
    return result


def _apply_gates(
    directory: Path, manifest: Manifest, failures: tuple[str, ...], accept_drift: bool, require_baseline: bool
) -> NightlyResult:
    """Verify the dataset and test it for drift. Afterwards its baseline file exists only if it passed."""
    path, report_path = _get_baseline_path(directory), directory / DRIFT_REPORT_FILE
    with lock_output_directory(directory):
        already_passed = path.is_file() and read_manifest(path.parent, path.name).summary == manifest.summary
        if not failures and not (verification := verify(directory)).ok:
            failures = (f"{directory} fails verification: {verification.problems[0]}. {verification.remedy}",)
        baselines = path.parent.glob(f"{NIGHT_DIRECTORY_GLOB}.json")
        earlier_paths = [other for other in baselines if other.name < path.name]
        baseline = max(earlier_paths) if earlier_paths and not failures else None
        report_path.unlink(missing_ok=True)
        shifts = drift(directory, baseline, report_path).drifted if baseline else ()
        if shifts and not (accept_drift or already_passed):
            remedy = f"See {report_path}. If the change is intended, run this again with --accept-drift."
            failures = (*(f"Drift in {shift}." for shift in shifts), remedy)
        if require_baseline and not (earlier_paths or failures or accept_drift or already_passed):
            remedy = (
                "Inspect its report.html, then run this again with --accept-drift to make it the baseline."
            )
            failures = (f"{path.parent} has no earlier baseline, so drift cannot be measured. {remedy}",)
        if failures:
            path.unlink(missing_ok=True)
        else:
            write_manifest(path.parent, manifest.model_copy(update={"checksums": {}}), path.name)
    baseline_date, drifted = baseline.stem if baseline else None, tuple(shift.quantity for shift in shifts)
    day = _parse_date(directory.name)
    return NightlyResult(day, directory, manifest.summary.frames, failures, baseline_date, drifted)


def _get_baseline_path(directory: Path) -> Path:
    return directory.parent / BASELINES_DIRECTORY / f"{directory.name}.json"
