"""Commands that work on datasets: `verify`, `report`, `merge` and `import`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import synth
import trainers
from herdsynth.cli.application import CommandResult, register_command
from herdsynth.cli.options import (
    ClassRenames,
    DatasetArgument,
    ImageSource,
    Strings,
    make_argument,
    make_option,
)

if TYPE_CHECKING:
    from synth.pipeline.results import DatasetResult

MAX_LISTED_PROBLEMS = 200
QUALITY_FLAGS = "duplicate, dark, bright, blurry, low-information, odd-size, odd-shape, greyscale or all"


@register_command("verify")
def run_verify(dataset: DatasetArgument) -> CommandResult:
    """List every missing, changed or extra file of a dataset."""
    result = synth.verify(dataset)
    data, problem_count = {"ok": result.ok, **asdict(result)}, len(result.problems)
    if result.ok:
        return CommandResult(data, f"{dataset}: all {result.files:,} files are as they were written.")
    lines = list(map(str, result.problems[:MAX_LISTED_PROBLEMS]))
    if problem_count > MAX_LISTED_PROBLEMS:
        lines.append(f"... and {problem_count - MAX_LISTED_PROBLEMS:,} more, which --json lists.")
    failure = f"{dataset} has {problem_count:,} problem{'s' * (problem_count > 1)}. {result.remedy}"
    return CommandResult(data, "\n".join(lines), [failure])


@register_command("report")
def run_report(
    dataset: DatasetArgument,
    against: Annotated[str | None, make_option("DIR", "Report drift from this dataset or manifest.")] = None,
    out: Annotated[str | None, make_option("FILE", "Output page (default: DIR/report.html).")] = None,
    real: Annotated[str | None, make_option("DIR", "Compare with real images, in probes/NAME.html.")] = None,
    classes: ClassRenames = (),
) -> CommandResult:
    """Write a dataset's report, or compare it with other data."""
    if real is not None:
        from synth.datasets.manifest import read_manifest
        from synth.filesystem import expand_user_path

        if against is not None:
            raise synth.InputError("--against and --real write different pages. Give one of them.")
        read_manifest(directory := expand_user_path(dataset))  # `probe` would also accept a recipe's name
        probe_result = trainers.probe(directory, real, out, classes=classes)
        return CommandResult(probe_result.figures(), str(probe_result))
    if classes:
        raise synth.InputError("--classes goes with --real. Give that too, or leave it out.")
    if against is not None:
        return _report_drift(dataset, against, out)
    result = synth.report(dataset, out)
    data = {"report": result.path, **result.figures}  # `figures` is the manifest without checksums
    text = "{frames:,} frames, {animals:,} labelled animals".format_map(result.figures["summary"])
    if result.path:
        return CommandResult(data, f"{text}: {result.path}")
    return CommandResult(data, text, text_mode_failures=["Give --out FILE to write the page elsewhere."])


def _report_drift(dataset: str, baseline: str, output_path: str | None) -> CommandResult:
    result = synth.drift(dataset, baseline, output_path)
    lines = [f"{'quantity':<20}{'distance':>9}{'limit':>7}  largest difference"]
    lines += [
        f"{shift.quantity:<20}{shift.distance:>9.0%}{shift.limit:>7.0%}  {shift.share:.0%} of {shift.of} "
        f"{shift.where}, against {shift.share_against:.0%}{'  DRIFTED' * shift.drifted}"
        for shift in result.shifts  # `share` is the fraction of `of` (frames or animals) that meets `where`
    ]
    if result.alike:  # metrics with identical distributions
        lines.append(f"Alike in both: {', '.join(result.alike)}.")
    if result.not_compared:
        lines.append(f"Recorded in only one of the two: {', '.join(result.not_compared)}.")
    lines += [*(f"Changed: {change}" for change in result.changes), *result.warnings]
    lines.append(f"{len(result.drifted)} of {len(result.shifts + result.alike)} quantities drifted.")
    data = {"drifted": [shift.quantity for shift in result.drifted], **asdict(result)}
    return CommandResult(data, "\n".join(lines), [f"Drift in {shift}." for shift in result.drifted])


@register_command("merge")
def run_merge(
    datasets: Annotated[Strings, make_argument("DIR", "All shards of one dataset, or datasets to pool.")],
    out: Annotated[str, make_option("DIR", "Output directory.")],
    pool: Annotated[
        bool, Option("--pool", help="Pool different seeds or recipes, or add to a pool.")
    ] = False,
) -> CommandResult:
    """Merge the shards of a dataset, or pool several datasets."""
    return summarise_dataset(synth.merge(**locals()), "Copied")


@register_command("import")
def run_import(
    source: Annotated[str, make_argument("SRC", "A directory, zip archive, label file or video.")],
    out: Annotated[str, make_option("DIR", "A new directory for the dataset.")],
    images: ImageSource = None,
    classes: Annotated[
        Strings,
        make_option(
            "OLD=NEW...", "Rename or merge classes. OLD= drops one; OLD=ignore makes ignore regions."
        ),
    ] = (),
    drop: Annotated[Strings, make_option("FLAG...", f"Exclude images flagged {QUALITY_FLAGS}.")] = (),
    unlabelled: Annotated[
        Literal["auto", "background", "skip"],
        Option(help="Images without evidence of review are left out, unless this is background."),
    ] = "auto",
    every: Annotated[
        int | None, make_option("N", "Use every Nth video frame (default: all labelled, or one a second).")
    ] = None,
    yolo: Annotated[
        Literal["auto", "detect", "segment", "pose", "obb"],
        Option(help="The task of the YOLO label files. auto chooses it from the labels."),
    ] = "auto",
) -> CommandResult:
    """Import labelled real images, and split them without leakage."""
    record = synth.import_dataset(**locals())
    from synth.importing.importer import format_import_summary

    return CommandResult(record, format_import_summary(record))


def summarise_dataset(result: "DatasetResult", verb: str) -> CommandResult:
    """Describe the result of a render or merge. `verb` labels the count of new frames."""
    manifest, origin_fields = result.manifest, {"name", "seed", "fingerprint", "frames"}
    data = {
        "out": result.folder,
        "new_frames": result.new_frames,
        "seconds": round(result.seconds, 1),
        **manifest.summary.model_dump(include={"frames", "animals", "splits"}),
        **manifest.model_dump(mode="json", include={"fingerprint", "complete", "targets", "failed", "clips"}),
        "shard": manifest.shard and str(manifest.shard),
        "origins": [origin.model_dump(include=origin_fields) for origin in manifest.origins],
        "failures": result.failures,
    }
    return CommandResult(data, "\n".join(_iter_summary_lines(result, verb)), result.failures)


def _iter_summary_lines(result: "DatasetResult", verb: str) -> Iterator[str]:
    from tqdm import tqdm

    manifest, summary = result.manifest, result.manifest.summary
    splits = ", ".join(f"{count:,} {split}" for split, count in summary.splits.items())
    yield f"{result.folder}: {summary.frames:,} frames ({splits or 'none'}), {summary.animals:,} animals."
    yield f"  {verb + ':':<12}{result.new_frames:,} new in {tqdm.format_interval(result.seconds)}"
    if manifest.shard:
        yield f"  Shard:      {manifest.shard}. `synth merge` joins the shards and evaluates their coverage"
    if origins := manifest.origins:  # the source datasets of a pool
        yield f"  Origins:    {len(origins):,}, the latest {origins[-1].name} with seed {origins[-1].seed}"
    if clips := manifest.clips:
        in_count, out_count = (
            sum(clip.crossings[direction] for clip in clips) for direction in ("in", "out")
        )
        yield f"  Clips:      {len(clips):,}, with {in_count:,} true crossings in and {out_count:,} out"
    corrections = [f"{check} {record.takes:,}" for check, record in summary.corrections.items()]
    yield f"  Corrected:  {', '.join(corrections) or 'nothing'}"  # `takes` counts corrected samples
    if (shortfall := summary.of_frames.get("shortfall")) and shortfall.most:  # `most` is the maximum
        yield (
            f"  Shortfall:  up to {shortfall.most:.0f} animals a frame could not be placed, "
            f"{shortfall.mean:.1f} on average. Lower animals.count or use a larger place."
        )
    unit = "clips" if clips else "frames"
    for index, target in enumerate(manifest.targets):  # `share` is a fraction; `judged`: enough samples
        state = "met" if target.met else "NOT MET" if target.judged else f"too few {unit} to evaluate"
        state = state if target.met or target.required else "not met, and not required"
        yield (
            f"  {'' if index else 'Coverage:':<12}{target.name}: {target.share:.0%} of {target.of}, "
            f"target {target.at_least:.0%} ({state})"
        )
    yield f"  Report:     {result.folder / 'report.html'}"
