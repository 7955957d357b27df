"""Outputs of `predict`: detections, counts, carcass verdicts (pass or fail), time budgets and overlays."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from synth.datasets.annotations import Category
from synth.datasets.oriented_boxes import create_oriented_box
from synth.reports.overlays import draw_labels
from trainers.inference.behaviours import BehaviourTrack, TimeBudget
from trainers.inference.detections import Detections
from trainers.inference.outputs import ResultDestination, ResultWriter
from trainers.inference.verdicts import VerdictRow
from trainers.runs import RunMetadata
from trainers.tiling import ImageArray

type RecordFields = Mapping[str, Sequence[Any]]  # extra keys of the records, with a value for each detection

SOURCE_COLUMNS = ("source", "frame", "time_s")
VERDICT_COLUMNS = (
    *(*SOURCE_COLUMNS, "verdict", "class", "score", "defects", "left", "top", "width", "height"),
    *("pass_score", "track", "frames", "failed_frames"),
)
TRACK_BUDGET_COLUMNS = ("source", "track", "start_s", "end_s", "behaviour", "seconds", "share")
TIME_BUDGET_COLUMNS = ("source", "behaviour", "animal_seconds", "share", "mean_animals")
MIN_DEFECT_SCORE = 0.5
MAX_CAPTIONS = 30  # more would cover the animals


class TableWriter(ResultWriter):
    """Appends to text files in the output directory."""

    def __init__(self, destination: ResultDestination) -> None:
        super().__init__(destination)
        self._files: dict[str, TextIO] = {}

    def _append_rows(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        rows = rows if name in self._files else [header, *rows]
        file = self._get_file(name, "utf-8-sig")  # Excel needs the BOM to read UTF-8
        csv.writer(file).writerows(map(escape_csv_cell, row) for row in rows)

    def _get_file(self, name: str, encoding: str = "utf-8") -> TextIO:
        """Return the output file `name`, which is created on first use."""
        if name not in self._files:
            path = self._directory.register_file(name)
            self._files[name] = path.open("w", encoding=encoding, errors="replace", newline="")
            self.enter_context(self._files[name])
        return self._files[name]


class PredictionWriter(TableWriter):
    def __init__(self, destination: ResultDestination, metadata: RunMetadata) -> None:
        super().__init__(destination)
        self._classes, self._defect_types = metadata.classes, metadata.defect_types
        self.verdict_counts: Counter[str] = Counter()

    def write_detections(
        self, rgb: ImageArray, detections: Detections, path: Path, fields: RecordFields, **position: float
    ) -> None:
        """Write the results of one image. For a video, `position` has `frame` and `time_s`."""
        source = {"source": str(path), "path": self._get_relative_path(path), **position}
        records = list(self._iter_records(detections, fields))
        source_cells = list(map(source.get, SOURCE_COLUMNS))
        summary = {"width": rgb.shape[1], "height": rgb.shape[0], "count": len(detections)}
        print(json.dumps(source | summary | {"detections": records}), file=self._get_file("detections.jsonl"))
        class_counts = np.bincount(detections.classes, minlength=len(self._classes)).tolist()
        header = [*SOURCE_COLUMNS, "count", *self._classes]
        self._append_rows("counts.csv", header, [[*source_cells, len(detections), *class_counts]])

    def write_verdicts(self, source: Path, *rows: VerdictRow) -> None:
        """Without `rows`, this only creates the table."""
        self._append_rows("verdicts.csv", VERDICT_COLUMNS, [])
        for row in rows:
            (record,) = self._iter_records(row.detection, {"verdict": [row.verdict]})
            cells = [str(source), row.frame, row.time_s, row.verdict, record["class"], record["score"]]
            cells += [", ".join(record.get("defects", ())), *record["bbox"], round(row.pass_score, 4)]
            cells += [row.track, row.frames, row.failed_frames]
            self._append_rows("verdicts.csv", VERDICT_COLUMNS, [cells])
            self.verdict_counts[row.verdict or "no verdict"] += 1

    def write_track_budgets(self, source: Path, *tracks: BehaviourTrack) -> None:
        """Without `tracks`, this only creates the table."""
        rows = ([str(source), *row] for track in tracks for row in track.compute_rows())
        self._append_rows("time_budget_by_track.csv", TRACK_BUDGET_COLUMNS, rows)

    def write_time_budget(self, source: Path, name: Path, budget: TimeBudget) -> None:
        rows = ([str(source), *row] for row in budget.compute_rows())
        self._append_rows("time_budget.csv", TIME_BUDGET_COLUMNS, rows)
        budget.save_plot(self.register_file("time_budget", name, ".png"))

    def register_file(self, subdirectory: str, name: Path, suffix: str) -> Path:
        return self._directory.register_file(f"{subdirectory}/{name.with_suffix(suffix).as_posix()}")

    def _get_relative_path(self, path: Path) -> str:
        """Return `path` relative to the output directory, so that it resolves from any working directory."""
        path, directory = path.parent.resolve() / path.name, self._destination.path.resolve()
        is_same_drive = path.anchor == directory.anchor
        return (path.relative_to(directory, walk_up=True) if is_same_drive else path).as_posix()

    def _iter_records(self, detections: Detections, fields: RecordFields) -> Iterator[dict[str, Any]]:
        scores, boxes = detections.scores.round(4).tolist(), detections.xywh.round(2).tolist()
        for index, class_index in enumerate(detections.classes):
            record = {"class": self._classes[class_index], "score": scores[index], "bbox": boxes[index]}
            if detections.masks is not None:
                record["segmentation"] = detections.masks[index]
            if detections.keypoints is not None:
                record["keypoints"] = detections.keypoints[index].round(2).tolist()
            if detections.oriented_boxes is not None:
                record["oriented_bbox"] = create_oriented_box(detections.oriented_boxes[index])
            record |= {key: values[index] for key, values in fields.items()}
            if detections.defects is not None:
                record["defects"] = {
                    name: round(float(score), 4)
                    for name, score in zip(self._defect_types, detections.defects[index], strict=True)
                    if score >= MIN_DEFECT_SCORE and record.get("verdict") != "pass"
                }
            yield record


def draw_detections(rgb: ImageArray, detections: Detections, metadata: RunMetadata) -> ImageArray:
    """Return a copy of `rgb` with every shape, and with captions if there are at most MAX_CAPTIONS."""
    detections = detections[np.argsort(detections.boxes[:, 0])]  # keeps colours stable between frames
    annotations = [
        replace(annotation, category=f"{annotation.category} {annotation.attributes['score']:.2f}")
        for annotation in detections.to_annotations(metadata.classes)
    ]
    layers = ["boxes", "masks", "keypoints"] + ["classes"] * (len(detections) <= MAX_CAPTIONS)
    skeleton = metadata.keypoints.skeleton if metadata.keypoints else ()
    categories = [Category(annotation.category, skeleton=skeleton) for annotation in annotations]
    return draw_labels(rgb, annotations, layers, categories=categories)


def escape_csv_cell(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
