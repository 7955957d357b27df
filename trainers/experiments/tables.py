"""Results of a comparison or an ablation, as Markdown, CSV and a learning curve.

The field names of the dataclasses are `--json` keys and CSV columns.
"""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from synth.filesystem import replace_atomically, write_atomically
from trainers.adapters.profiles import get_profile
from trainers.counting.metrics import CountScore
from trainers.evaluation.metrics import DetectionMatches
from trainers.evaluation.result_table import ResultTable
from trainers.evaluation.runner import check_sample_size
from trainers.evaluation.significance import ConfidenceInterval, estimate_ap, estimate_ap_difference
from trainers.experiments.label_equivalence import (
    EquivalentImages,
    describe_render_worth,
    estimate_equivalent_images,
)
from trainers.experiments.public_baseline import PublicBaseline
from trainers.inference.detector import open_detector
from trainers.inference.writers import escape_csv_cell
from trainers.runs import read_run_metadata

type RunGroups = Mapping[tuple[str, int], RunGroup]  # by condition name and number of real images

INTERVAL_NOTE = (
    "Parentheses give 95% bootstrap intervals over those images. "
    "With two or more seeds, the interval of a gain also includes the variance between seeds."
)
PUBLIC_ROW, UNLABELLED_SUFFIX = "public detector", "+unlabelled"
ROWS_WITHOUT_FOOTAGE = {"sim+unlabelled": "sim-only", "sim+real+unlabelled": "sim+real"}
VERDICT_PHRASES = {"better": "improved AP50", "worse": "reduced AP50"}


@dataclass(frozen=True)
class ComparisonRow:
    """One training condition with one number of real images, averaged over the seeds."""

    training: str  # such as sim-only, real-only, sim+real or public detector
    real_images: int
    steps: int
    ap50: ConfidenceInterval
    ap: ConfidenceInterval
    ap50_gain: ConfidenceInterval | None  # over real-only with the same images
    ap50_by_seed: tuple[float, ...]
    count_mae: float  # of the object count per image
    seconds: float  # training time
    equivalent_real_images: EquivalentImages | None = None  # with which real-only has the same AP50
    unlabelled_gain: ConfidenceInterval | None = None  # in AP50, over the same row without unlabelled frames


@dataclass(frozen=True)
class AblationRow:
    """One row of a paper's ablation table, averaged over the seeds."""

    name: str
    settings: str  # the `--set` values that train this row alone
    ap50: ConfidenceInterval
    ap: ConfidenceInterval
    ap_gain: ConfidenceInterval | None  # over the baseline model, which is the first row
    ap75: float
    box_ap: float | None  # only when the other metrics use mask IoU
    ap_by_seed: tuple[float, ...]
    precision: float
    recall: float
    parameters: int
    gflops: float
    steps: int
    seconds: float  # training time


@dataclass(frozen=True, kw_only=True)
class _ExperimentResult:
    init: str  # the source of the initial weights
    size: str  # the network input size and any tiling
    batch: int  # the batch size
    test_images: int
    test_objects: int
    device: str
    scored_on: str  # a `ScoredShape`
    counting: dict[str, CountScore] = field(default_factory=dict)  # by run; empty without `--video`

    @property
    def similarity_note(self) -> str:
        return f"{'OKS' if self.scored_on == 'keypoints' else 'IoU'} is computed on {self.scored_on}."


@dataclass(frozen=True)
class ComparisonResult(_ExperimentResult):
    rows: tuple[ComparisonRow, ...]
    architecture: str
    sim_images: int
    public_detector: str  # how it was scored, or why it has no row

    def __str__(self) -> str:
        cells = [
            {
                "Training": row.training,
                "Real images": row.real_images,
                "Steps": row.steps,
                "AP50": row.ap50,
                "AP": row.ap,
                "AP50 over real-only": row.ap50_gain and f"{row.ap50_gain:+.3f}",
                "AP50 from unlabelled": row.unlabelled_gain and f"{row.unlabelled_gain:+.3f}",
                "Equivalent real images": row.equivalent_real_images,
                "AP50 by seed": row.ap50_by_seed,
                "Count error": f"{row.count_mae:.2f}",
            }
            for row in self.rows
        ]
        note = (
            f"Scored on {self.test_images} real test images with {self.test_objects} objects. "
            f"{self.similarity_note} {INTERVAL_NOTE} "
            "Real images include val. Count error is the MAE per image. "
            f"{self.architecture} from {self.init}, {self.size}, batch {self.batch}, "
            f"{self.sim_images} renders, trained on {self.device}."
        )
        conclusions = check_sample_size(self.test_images) or [
            f"- {line}" for line in self._iter_conclusions()
        ]
        return "\n\n".join(
            [ResultTable(cells).to_markdown(), note, self.public_detector, "\n".join(conclusions)]
        )

    def _iter_conclusions(self) -> Iterator[str]:
        for row in self.rows:
            if not row.equivalent_real_images:
                continue
            worth = describe_render_worth(row.equivalent_real_images, row.real_images)
            if row.unlabelled_gain:
                outcome = VERDICT_PHRASES.get(row.unlabelled_gain.verdict, "made no significant difference")
                yield f"With {row.real_images or 'no'} real images, unlabelled frames {outcome}."
            elif row.training == "sim-only":
                yield f"With no real images, renders gave an AP50 of {row.ap50.value:.3f}. {worth}"
            elif row.training == "sim+real" and row.ap50_gain:
                effect = VERDICT_PHRASES.get(row.ap50_gain.verdict)
                outcome = f"{effect}. {worth}" if effect else "made no significant difference."
                yield f"With {row.real_images} real images, renders {outcome}"
        if (
            self.scored_on == "boxes"
            and max(self.rows, key=lambda row: row.ap50.value).training == PUBLIC_ROW
        ):
            yield "The untuned public detector has a higher AP50 than every trained model."

    def write_files(self, directory: Path) -> None:
        write_atomically(directory / "compare.md", f"{self}\n")
        _write_csv(self.rows, ("ap50", "ap", "ap50_gain", "unlabelled_gain"), directory / "compare.csv")
        _write_learning_curve(self.rows, directory / "curve.png")


@dataclass(frozen=True)
class AblationResult(_ExperimentResult):
    rows: tuple[AblationRow, ...]
    synthetic: bool  # whether the test images are renders

    def __str__(self) -> str:
        cells = [
            {
                "Model": row.name,
                "AP50": row.ap50,
                "AP": row.ap,
                "AP over stock": row.ap_gain and f"{row.ap_gain:+.3f}",
                "AP75": row.ap75,
                "Box AP": row.box_ap,
                "Precision": row.precision,
                "Recall": row.recall,
                "AP by seed": row.ap_by_seed,
                "Parameters": f"{row.parameters / 1e6:.2f} M",
                "GFLOPs": f"{row.gflops:.3g}",
            }
            for row in self.rows
        ]
        note = (
            f"Scored on {self.test_images} {'synthetic' if self.synthetic else 'real'} test images with "
            f"{self.test_objects} objects. {self.similarity_note} {INTERVAL_NOTE} "
            f"Each row was trained for {self.rows[0].steps} steps from {self.init}, "
            f"at {self.size} and batch {self.batch}, on {self.device}. "
            "GFLOPs are for one square input, and count a multiply-add as two operations."
        )
        return "\n\n".join([ResultTable(cells).to_markdown(), note, *check_sample_size(self.test_images)])

    def write_files(self, directory: Path) -> None:
        write_atomically(directory / "ablation.md", f"{self}\n")
        _write_csv(self.rows, ("ap50", "ap", "ap_gain"), directory / "ablation.csv")


class RunGroup:
    """The runs of one table row, one per seed."""

    def __init__(self, matches_by_run: Mapping[Path, DetectionMatches]) -> None:
        self.runs, self.matches = list(matches_by_run), list(matches_by_run.values())
        self.metadata = [read_run_metadata(run) for run in self.runs]
        confidences = [metadata.confidence for metadata in self.metadata]
        self.counts = list(map(DetectionMatches.count_outcomes, self.matches, confidences))

    def compute_common_fields(self) -> dict[str, Any]:
        return {
            "ap50": estimate_ap(self.matches, "ap50"),
            "ap": estimate_ap(self.matches, "ap"),
            "steps": sum(stage.steps for stage in self.metadata[0].stages),
            "seconds": fmean(sum(stage.seconds for stage in metadata.stages) for metadata in self.metadata),
        }


def tabulate_comparison(groups: RunGroups, public: PublicBaseline) -> ComparisonResult:
    rows = []
    for (name, real_image_count), group in sorted(groups.items(), key=lambda item: item[0][1]):
        baseline = groups["real-only", real_image_count] if name.startswith("sim+real") else None
        without_footage = groups.get((ROWS_WITHOUT_FOOTAGE.get(name, ""), real_image_count))
        row = ComparisonRow(
            name,
            real_image_count,
            ap50_gain=estimate_ap_difference(group.matches, baseline.matches) if baseline else None,
            unlabelled_gain=estimate_ap_difference(group.matches, without_footage.matches)
            if without_footage
            else None,
            ap50_by_seed=tuple(seed_matches.ap50 for seed_matches in group.matches),
            count_mae=fmean(counts.count_mae for counts in group.counts),
            **group.compute_common_fields(),
        )
        rows.append(row)
    curve = {row.real_images: row.ap50.value for row in rows if row.training == "real-only"}
    for index, row in enumerate(rows):
        if row.training != "real-only":
            rows[index] = replace(
                row, equivalent_real_images=estimate_equivalent_images(row.ap50.value, curve)
            )
    if matches := public.matches:
        scores = estimate_ap(matches, "ap50"), estimate_ap(matches, "ap")
        count_mae = matches.count_outcomes(public.confidence).count_mae
        rows.append(ComparisonRow(PUBLIC_ROW, 0, 0, *scores, None, (), count_mae, seconds=0))
    sim_only = groups["sim-only", 0].metadata[0]
    setup = _describe_setup(list(groups.values()))
    return ComparisonResult(
        tuple(rows), sim_only.architecture, sim_only.stages[0].train_images, public.note, **setup
    )


def tabulate_ablation(groups_by_condition: RunGroups, is_synthetic: bool) -> AblationResult:
    groups, rows = list(groups_by_condition.values()), []
    base, metadata = groups[0], groups[0].metadata[0]
    for (name, overrides), group in zip(get_profile(metadata.model).ablation.items(), groups, strict=True):
        row = AblationRow(
            name,
            " ".join(f"{key}={_format_setting(value)}" for key, value in overrides.items()),
            ap_gain=None if group is base else estimate_ap_difference(group.matches, base.matches, "ap"),
            ap75=fmean(seed_matches.ap75 for seed_matches in group.matches),
            box_ap=fmean(item.box_matches.ap for item in group.matches) if metadata.masks else None,
            ap_by_seed=tuple(seed_matches.ap for seed_matches in group.matches),
            precision=fmean(counts.precision for counts in group.counts),
            recall=fmean(counts.recall for counts in group.counts),
            **open_detector(group.runs[0], "cpu").backend.compute_cost().model_dump(),
            **group.compute_common_fields(),
        )
        rows.append(row)
    return AblationResult(tuple(rows), is_synthetic, **_describe_setup(groups))


def _describe_setup(groups: Sequence[RunGroup]) -> dict[str, Any]:
    """Return the fields of `_ExperimentResult`."""
    metadata, matches = groups[0].metadata[0], groups[0].matches[0]
    devices = {stage.device for group in groups for run in group.metadata for stage in run.stages}
    return {
        "init": metadata.init,
        "size": str(metadata.tiling),
        "batch": metadata.stages[0].batch,
        "test_images": len(matches.images),
        "test_objects": len(matches.objects),
        "device": ", ".join(sorted(devices)),
        "scored_on": matches.scored_on,
    }


def _format_setting(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _write_csv(rows: Sequence[Any], interval_fields: Sequence[str], path: Path) -> None:
    """Write dataclass rows. Each of `interval_fields` becomes three columns, after all other columns."""
    records = []
    for record in map(asdict, rows):
        for name in interval_fields:
            interval = record.pop(name) or {}
            record[name] = interval.get("value")
            record |= {f"{name}_{bound}": interval.get(bound) for bound in ("low", "high")}
        records.append({key: _format_csv_cell(value) for key, value in record.items()})
    writer = csv.DictWriter(text := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    write_atomically(path, text.getvalue())


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, dict):  # EquivalentImages
        return " ".join(map(str, value.values()))
    if isinstance(value, tuple):
        return " ".join(f"{score:.4f}" for score in value)
    return round(value, 4) if isinstance(value, float) else escape_csv_cell(value)


def _write_learning_curve(rows: Sequence[ComparisonRow], path: Path) -> None:
    """Plot AP50 against the number of real images. With only one number, delete any outdated plot."""
    if len(counts := sorted({row.real_images for row in rows if row.real_images})) < 2:
        path.unlink(missing_ok=True)
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for training in dict.fromkeys(row.training for row in rows):
        scores = [row.ap50 for row in rows if row.training == training]
        style = "o-" if len(scores) > 1 else "--"
        scores *= len(counts) // len(scores)  # a row without real images is a horizontal line
        axes.plot(counts, [score.value for score in scores], style, label=training)
        axes.fill_between(counts, [ap.low for ap in scores], [ap.high for ap in scores], alpha=0.15)
    axes.set(xscale="log", xlabel="Real images labelled", ylabel="AP50 on the real test split", ylim=(0, 1))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend()
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=130)
