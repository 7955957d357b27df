"""`report.html`: a dataset's statistics, corrections and import diagnostics, with example frames."""

import errno
import json
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from markupsafe import Markup

from synth.datasets import statistics
from synth.datasets.annotations import LabelledImage
from synth.datasets.folder import DATASET_REPORT_FILE, open_dataset
from synth.datasets.import_record import DIAGNOSTIC_HEADINGS, FLAG_DESCRIPTIONS
from synth.datasets.manifest import Manifest, TargetResult, read_manifest
from synth.datasets.pictures import read_picture
from synth.datasets.records import format_image_path, list_record_stores
from synth.datasets.statistics import ExampleFrame, MetricDistribution
from synth.errors import InputError
from synth.filesystem import expand_user_path
from synth.recipes.rules import ANIMAL_METRICS, FRAME_METRICS
from synth.reports import html
from synth.reports.overlays import LAYERS, render_svg_labels

log = logging.getLogger(__name__)

THUMBNAIL_PX = 640
MAX_GALLERY_BYTES = 12_000_000  # of all images and overlays in one page
MAX_BINS = 24
READ_ONLY_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
METRIC_DESCRIPTIONS = {
    **FRAME_METRICS,
    **ANIMAL_METRICS,
    "corrections": "Corrections applied before the frame passed its checks",
    "class": "Class label",
    "width": "Image width in pixels",
    "height": "Image height in pixels",
    "size_px": "Square root of the box area, in pixels",
}
WORST_FRAME_CRITERIA = (  # title, metric, and whether higher is worse
    ("Most corrections", "corrections", True),
    ("Most occluded", "occlusion", True),
    ("Most animals too occluded to label", "hidden_share", True),
    ("Most animals that could not be placed", "shortfall", True),
    ("Darkest", "brightness", False),
    ("Most clipped highlights", "clipped_share", True),
    ("Lowest agreement with the index pass", "index_agreement", False),
    ("Most animals", "count", True),
    ("Fewest animals", "count", False),
)


@dataclass(frozen=True)
class DatasetReport:
    path: Path | None  # None if the dataset is read-only and `out` was not given
    figures: dict[str, Any]  # the manifest, without its checksums


def report(folder: str | Path, out: str | Path | None = None) -> DatasetReport:
    """Write the HTML report of the dataset in `folder`, to `out` or else to its `report.html`."""
    root = expand_user_path(folder)
    manifest = read_manifest(root)
    try:
        path = _write_report(root, manifest, out)
    except OSError as error:  # on the page or its lock file
        if out or error.errno not in READ_ONLY_ERRNOS or DATASET_REPORT_FILE not in str(error.filename):
            raise
        log.warning("%s is read-only, so no report was written.", root)
        path = None
    return DatasetReport(path, manifest.model_dump(mode="json", exclude={"checksums"}))


def _write_report(root: Path, manifest: Manifest, out: str | Path | None) -> Path:
    path = html.validate_page_path(out) if out else root / DATASET_REPORT_FILE
    summary, gallery = manifest.summary, ReportGallery(root, manifest)
    corrections = summary.corrections.items()
    distributions = {  # a coverage target's `of` is the unit that it counts, and `when` is its condition
        scope: _build_cards(metrics, [target for target in manifest.targets if target.of == scope])
        for scope, metrics in {"frames": summary.of_frames, "animals": summary.of_animals}.items()
    }
    return html.write_page(
        path,
        "dataset.html",
        manifest=manifest,
        summary=summary,
        diagnostic_headings=DIAGNOSTIC_HEADINGS,
        flag_descriptions=FLAG_DESCRIPTIONS,
        samples=[image for image, _ in gallery.add_images(summary.samples)],
        worst_frames=_select_worst_frames(manifest, gallery),
        corrected_frames={check: gallery.add_images(record.examples) for check, record in corrections},
        gallery=gallery,
        layers=[layer for layer in LAYERS if layer in gallery.layers],
        distributions=distributions,
        stage_times=html.render_breakdown(manifest.seconds, "{:,.1f} s"),
        recipe=json.dumps(manifest.recipe, indent=2, ensure_ascii=False),
    )


@dataclass(frozen=True)
class GalleryImage:
    file: str
    image: LabelledImage
    data_url: str
    layers: dict[str, Markup]


class ReportGallery:
    """Embeds example frames up to MAX_GALLERY_BYTES, and records those that it omits."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self._root, self._manifest = root, manifest
        self._record_stores = {store.key: store for store in list_record_stores(root, manifest)}
        self._cache: dict[str, GalleryImage | None] = {}
        self._remaining_bytes = MAX_GALLERY_BYTES
        self.layers: set[str] = set()
        self.unreadable_files: list[str] = []
        self.omitted_count = 0

    def add_images(self, examples: Iterable[ExampleFrame]) -> list[tuple[GalleryImage, ExampleFrame]]:
        """Return the examples that are readable and fit in the page, each with its image."""
        return [(image, example) for example in examples if (image := self._add_image(example))]

    def _add_image(self, example: ExampleFrame) -> GalleryImage | None:
        if self._manifest.labels_only:
            return None
        if example.file not in self._cache and self._remaining_bytes > 0:
            self._cache[example.file] = self._load_image(example)
        if image := self._cache.get(example.file):
            self._remaining_bytes -= len(image.data_url) + sum(map(len, image.layers.values()))
        if self._remaining_bytes <= 0:
            self.omitted_count += 1
            return None
        self.layers.update(image.layers if image else ())
        return image

    def _load_image(self, example: ExampleFrame) -> GalleryImage | None:
        try:
            image = self._read_labels(example)
            data_url = html.encode_thumbnail(read_picture(image.path), THUMBNAIL_PX)
        except InputError as error:
            log.warning("%s", error)
            self.unreadable_files.append(example.file)
            return None
        layers = render_svg_labels(image.annotations, image.camera, self._manifest.categories)
        return GalleryImage(example.file, image, data_url, layers)

    def _read_labels(self, example: ExampleFrame) -> LabelledImage:
        if example.take is None and example.file in self._imported_images:  # `take`: the sample index
            return self._imported_images[example.file]
        store = self._record_stores.get(Path(example.file).name.rpartition("_")[0])
        if store and example.take is not None and (record := store.read_record(example.take)):
            sample = record.parse_sample()
            for frame in sample.frames:
                if format_image_path(sample.split, frame.number, store.key) == example.file:
                    return store.build_labelled_image(sample, frame)
        raise InputError(f"{self._root / example.file}: labels are missing or damaged. Run `synth verify`.")

    @cached_property
    def _imported_images(self) -> dict[str, LabelledImage]:
        return {f"images/{image.split}/{image.path.name}": image for image in open_dataset(self._root).images}


def _select_worst_frames(manifest: Manifest, gallery: ReportGallery) -> list[tuple[GalleryImage, list[str]]]:
    """Return each frame that is worst by some criterion, with one caption per criterion."""
    by_file: dict[str, tuple[ExampleFrame, list[str]]] = {}
    for title, metric, higher_is_worse in WORST_FRAME_CRITERIA:
        distribution = manifest.summary.of_frames.get(metric)
        if distribution and distribution.least != distribution.most:  # its minimum and maximum
            example = (distribution.highest if higher_is_worse else distribution.lowest)[0]
            _, captions = by_file.setdefault(example.file, (example, []))
            captions.append(f"{title}: {html.format_number(example.value)}")
    images = gallery.add_images(example for example, _ in by_file.values())
    return [(image, by_file[example.file][1]) for image, example in images]


@dataclass(frozen=True)
class DistributionCard:
    name: str
    description: str
    chart: Markup
    distribution: MetricDistribution
    targets: list[TargetResult]


def _build_cards(
    distributions: dict[str, MetricDistribution], targets: list[TargetResult]
) -> tuple[list[DistributionCard], dict[str, str]]:
    """Return a chart for each varying metric, those with coverage targets first, and the constants."""
    cards, constants = [], {}
    for name, distribution in distributions.items():  # `names` holds the counts of a categorical metric
        low, high = map(html.format_number, (distribution.least, distribution.most))
        counts = _get_bin_counts(distribution)
        if distribution.least == distribution.most and len(distribution.names) <= 1:
            constants[name] = next(iter(distribution.names), low)
        elif len(counts) == 1:
            constants[name] = f"{low} to {high}"
        else:
            own_targets = [target for target in targets if name in target.when]
            bands = [target.when[name] for target in own_targets if isinstance(target.when[name], list)]
            chart = _render_bins(counts, bands) if counts else html.render_breakdown(distribution.names)
            description = METRIC_DESCRIPTIONS.get(name, "")
            cards.append(DistributionCard(name, description, chart, distribution, own_targets))
    return sorted(cards, key=lambda card: not card.targets), constants


def _get_bin_counts(distribution: MetricDistribution) -> dict[float, int]:
    """Return counts by lower edge. For non-integer metrics the last bin is closed, so fractions end at 1."""
    counts = {float(edge): count for edge, count in distribution.bins.items()}
    if distribution.most in counts and not all(edge.is_integer() for edge in counts):
        last_edge = statistics.compute_bin_lower_edge(distribution.most - statistics.MIN_BIN_WIDTH / 2)
        counts[last_edge] = counts.get(last_edge, 0) + counts.pop(distribution.most)
    return counts


def _render_bins(bin_counts: dict[float, int], bands: list[tuple[float, float]]) -> Markup:
    low, high = min(bin_counts), max(bin_counts)
    is_integer = all(edge.is_integer() for edge in bin_counts)
    # Bars are at least as wide as the stored bins, so that no stored bin spans two bars.
    stored_width = statistics.compute_bin_width(max(-low, high))
    step = html.round_step_up(max((high - low) / MAX_BINS, stored_width, is_integer))
    first, last = (math.floor(edge / step + 1e-6) for edge in (low, high))
    counts = [0] * (last - first + 1)
    for edge, count in bin_counts.items():
        counts[math.floor(edge / step + 1e-6) - first] += count
    return html.render_histogram([multiple * step for multiple in range(first, last + 2)], counts, bands)
