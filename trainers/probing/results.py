"""The result of a probe, as JSON and as text."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from trainers.evaluation.result_table import ResultTable
from trainers.evaluation.significance import Ap50Difference, SeedScores
from trainers.probing.error_analysis import ErrorGroup
from trainers.probing.inputs import format_splits

MAX_SUMMARY_GROUPS = 3


@dataclass(frozen=True)
class ProbeRow:
    """The scores of one training set."""

    name: str
    score: SeedScores
    renders: Path | None = None  # the rendered dataset
    frames: int = 0
    real_photos: int = 0  # real training images
    change: Ap50Difference | None = None  # relative to the reference (baseline) row, where it is None

    def to_json(self) -> dict[str, Any]:
        score_names = ("ap50", "ap", "ap50_by_seed", "ap_by_seed", "seed_sd")
        return {
            "name": self.name,
            "renders": self.renders and str(self.renders),
            "frames": self.frames,
            "real_photos": self.real_photos,
            **{name: getattr(self.score, name) for name in score_names},
            "change": self.change and {**asdict(self.change), "verdict": self.change.verdict},
        }


@dataclass(frozen=True)
class ProbeResult:
    real: str  # the path of the real dataset
    splits: tuple[str, ...]
    photos: int  # real images scored
    animals: int  # ground-truth objects in those images
    fitted_photos: int  # real images that `synth fit` used, which are not scored
    size_px: int  # the longer side of the scaled images
    rows: tuple[ProbeRow, ...]  # for a sweep, by descending AP50
    warnings: tuple[str, ...]
    misses: tuple[ErrorGroup, ...] = ()  # false negatives, grouped by likely cause
    page: Path | None = None  # the HTML report; None for the test split or with `--shots`

    @property
    def reference(self) -> ProbeRow:
        return next(row for row in self.rows if row.change is None)

    @property
    def scope(self) -> str:
        """A sentence that states which images were scored."""
        has_exclusions = self.fitted_photos and "train" in self.splits
        exclusions = f", excluding the {self.fitted_photos:,} that `synth fit` used" if has_exclusions else ""
        return (
            f"Scored at {self.size_px} px on {self.photos:,} real images with {self.animals:,} animals, "
            f"from the {format_splits(self.splits)} of {self.real}{exclusions}."
        )

    @property
    def table(self) -> ResultTable:
        cells = [
            {
                "Trained on": row.name,
                "Frames": f"{row.frames:,}",
                "AP50": row.score.ap50,
                "AP50 by seed": row.score.ap50_by_seed,
                "AP": row.score.ap,
                f"AP50 over {self.reference.name}": row.change,
            }
            for row in self.rows
        ]
        return ResultTable(cells)

    @property
    def verdict(self) -> str:
        """The conclusion of the significance tests."""
        reference = self.reference
        if reference.score.seed_sd is None:
            return "One seed gives no estimate of the variance. Use --seeds 3 to test for significance."
        if len(self.rows) == 1:
            return (
                f"The standard deviation between seeds is {reference.score.seed_sd:.3f}. To test a change, "
                "use --sweep KEY=A,B, or edit the recipe and use "
                f"--sweep {shlex.quote(str(reference.renders))}"
            )
        if better := [row.name for row in self.rows if row.change and row.change.verdict == "better"]:
            return f"Significantly better than {reference.name}: {'; '.join(better)}."
        return (
            f"No row is significantly better than {reference.name}. "
            "More --seeds, --frames or real images would resolve smaller differences."
        )

    def figures(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        names = ("real", "splits", "photos", "animals", "fitted_photos", "size_px", "warnings", "verdict")
        return {
            **{name: getattr(self, name) for name in names},
            "reference": self.reference.name,
            "rows": [row.to_json() for row in self.rows],
            "misses": [group.to_json() for group in self.misses],
            "page": self.page and str(self.page),
        }

    def __str__(self) -> str:
        lines = [self.scope, "", self.table.to_text(), "", self.verdict]
        if "test" in self.splits:
            lines.append("This is the test split: report these scores, but do not tune settings on them.")
        for index, group in enumerate(self.misses[:MAX_SUMMARY_GROUPS]):
            prefix = "" if index else "Missed:"
            lines.append(f"{prefix:<8}{group.name}: {len(group.members):,}. See {', '.join(group.keys)}")
        if self.page:
            lines.append(f"Report: {self.page} (contains your real images)")
        return "\n".join(lines)
