"""The probe's HTML report: how renders differ from the real images, and which real animals are missed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from synth.datasets.annotations import LabelledImage
from synth.datasets.pictures import PADDING_GREY, read_picture
from synth.numerics import sample_evenly
from synth.reports.html import encode_thumbnail, render_line_chart, write_page
from trainers.inference.detections import FloatArray, IndexArray
from trainers.probing import error_analysis
from trainers.probing.bench import Bench, encode_images
from trainers.probing.error_analysis import AppearanceMetrics, ErrorAnalysis, ErrorGroup, measure_appearance
from trainers.probing.inputs import Images
from trainers.probing.results import ProbeResult
from trainers.tiling import ImageArray

type TemplateValues = dict[str, Any]

THUMBNAIL_COUNT, THUMBNAIL_PX = 5, 400
TILES_PER_GROUP, TILE_PX, CROP_MARGIN = 10, 160, 1.25  # a tile is the thumbnail of one cropped box
DESCRIPTOR_CROP_PX, DESCRIPTOR_GRID_SIZE = 96, 3  # a descriptor is a crop's features, pooled to this grid
MAX_REAL_CROPS, MAX_RENDERED_CROPS = 200, 1000
QUERY_COUNT, NEIGHBOUR_COUNT = 9, 3
HISTOGRAM_BINS = 16


@dataclass(frozen=True)
class ImageBox:
    image: LabelledImage
    box: FloatArray  # left, top, width, height in pixels

    @property
    def crop_window(self) -> tuple[int, int, int]:
        """The left, top and side of a square around the box, in pixels."""
        side = max(8, round(CROP_MARGIN * self.box[2:].max()))
        left, top = (self.box[:2] + (self.box[2:] - side) / 2).round().astype(int).tolist()
        return left, top, side


def write_probe_report(
    path: Path, result: ProbeResult, bench: Bench, frames: Images, recipe: dict[str, Any]
) -> ProbeResult:
    """Report on the baseline trained on `frames`. Return `result` with its false negatives and `path`."""
    real = measure_appearance(bench.real_images, bench.tiling)
    rendered = measure_appearance(frames, bench.get_tiling(frames))
    image_sets = {"Real images": bench.real_images, "Renders": frames}
    errors = ErrorAnalysis(result.reference.score.median_matches)
    result = replace(result, page=path, misses=tuple(errors.group_false_negatives(real, rendered)))
    write_page(
        path,
        "probe.html",
        "trainers.probing",
        result=result,
        confidence=errors.confidence,
        counts=errors.matches.count_outcomes(errors.confidence),
        thumbnails={name: _encode_thumbnails(images) for name, images in image_sets.items()},
        distributions=list(_compare_distributions(real, rendered)),
        neighbours=list(_describe_neighbours(bench.real_images, frames)),
        false_negatives=[(group, _crop_false_negatives(errors, group)) for group in result.misses],
        false_positives=[
            (group, _crop_false_positives(errors, group)) for group in errors.group_false_positives()
        ],
        format_setting=partial(_format_setting, recipe),
    )
    return result


def list_object_boxes(images: Images) -> list[ImageBox]:
    labels = ((image, label) for image in images for label in image.annotations if not label.iscrowd)
    return [ImageBox(image, np.array(label.bbox, float)) for image, label in labels]


def crop_boxes(boxes: Sequence[ImageBox], side_px: int) -> list[ImageArray]:
    """Return each crop window as `(side_px, side_px, 3)` RGB. Images are read once, one at a time."""
    indices_by_path, crops = defaultdict(list), {}
    for index, box in enumerate(boxes):
        indices_by_path[box.image.path].append(index)
    for path, indices in indices_by_path.items():
        image = Image.fromarray(read_picture(path))
        for index in indices:
            left, top, side = boxes[index].crop_window
            square = Image.new("RGB", (side, side), (PADDING_GREY,) * 3)
            square.paste(image, (-left, -top))
            crops[index] = np.array(square.resize((side_px, side_px), Image.Resampling.BILINEAR))
    return [crops[index] for index in range(len(boxes))]


def find_nearest_neighbours(
    real: Sequence[ImageBox], rendered: Sequence[ImageBox], count: int
) -> tuple[IndexArray, FloatArray]:
    """Return `(len(real), count)` indices into `rendered` and their cosine similarities, nearest first."""
    features = encode_images(crop_boxes([*real, *rendered], DESCRIPTOR_CROP_PX))
    levels = (maps[1].permute(0, 3, 1, 2).float() for maps in features)
    pooled = [functional.adaptive_avg_pool2d(level, DESCRIPTOR_GRID_SIZE) for level in levels]
    descriptors = torch.cat(pooled).flatten(1)
    descriptors = functional.normalize(descriptors - descriptors.mean(dim=0), dim=1)
    nearest = (descriptors[: len(real)] @ descriptors[len(real) :].T).topk(min(count, len(rendered)))
    return nearest.indices.numpy(), nearest.values.double().numpy()


def _encode_thumbnails(images: Images) -> list[str]:
    sample = sample_evenly(images, THUMBNAIL_COUNT)
    return [encode_thumbnail(read_picture(image.path), THUMBNAIL_PX) for image in sample]


def _compare_distributions(real: AppearanceMetrics, rendered: AppearanceMetrics) -> Iterator[TemplateValues]:
    for name, title in error_analysis.METRIC_TITLES.items():
        samples = {"real": real[name], "rendered": rendered[name]}
        low = min(np.percentile(values, 1) for values in samples.values())
        high = max(low + 0.01, *(np.percentile(values, 99) for values in samples.values()))
        edges = np.linspace(low, high, HISTOGRAM_BINS + 1)
        if name == "count":  # every bin must cover the same number of integers
            bin_width = np.ceil((high - low + 1) / HISTOGRAM_BINS)
            edges = np.arange(np.floor(low) - 0.5, high + bin_width, bin_width)
        series = {domain: _trace_histogram(values, edges) for domain, values in samples.items()}
        yield {
            "title": title,
            "recipe_keys": error_analysis.METRIC_KEYS[name],
            "chart": render_line_chart(series, y_label="%"),
            "medians": [float(f"{np.median(values):.3g}") for values in samples.values()],
            "ks_statistic": error_analysis.compute_ks_statistic(*samples.values()),
        }


def _trace_histogram(values: FloatArray, edges: FloatArray) -> tuple[list[float], list[float]]:
    """Return x and y of a histogram's outline, in percent. The outer bins include out-of-range values."""
    percentages = 100 * np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
    return np.repeat(edges, 2).tolist(), [0, *np.repeat(percentages, 2).tolist(), 0]


def _describe_neighbours(real_images: Images, frames: Images) -> Iterator[TemplateValues]:
    """Yield real animals at evenly spaced ranks of ascending similarity to their nearest render."""
    real = sample_evenly(list_object_boxes(real_images), MAX_REAL_CROPS)
    rendered = sample_evenly(list_object_boxes(frames), MAX_RENDERED_CROPS)
    indices, similarities = find_nearest_neighbours(real, rendered, NEIGHBOUR_COUNT)
    order = np.argsort(similarities[:, 0], kind="stable")
    for row in order[np.linspace(0, len(order) - 1, min(QUERY_COUNT, len(order))).round().astype(int)]:
        tiles = _build_tiles([real[row], *(rendered[index] for index in indices[row])])
        yield {"tiles": tiles, "similarity": similarities[row, 0]}


def _crop_false_negatives(errors: ErrorAnalysis, group: ErrorGroup) -> list[TemplateValues]:
    indices = list(sample_evenly(group.members.tolist(), TILES_PER_GROUP))
    images = [errors.matches.images[index] for index in errors.matches.object_image_indices[indices]]
    tiles = _build_tiles(list(map(ImageBox, images, errors.object_boxes[indices])), "label")
    for tile, index in zip(tiles, indices, strict=True):
        if index in errors.localisation_errors:
            tile["boxes"]["detection"] = errors.detection_boxes[errors.localisation_errors[index]]
    return tiles


def _crop_false_positives(errors: ErrorAnalysis, group: ErrorGroup) -> list[TemplateValues]:
    indices = group.members[:TILES_PER_GROUP]
    images = [errors.matches.images[index] for index in errors.matches.detection_image_indices[indices]]
    return _build_tiles(list(map(ImageBox, images, errors.detection_boxes[indices])), "detection")


def _build_tiles(boxes: Sequence[ImageBox], css_class: str = "") -> list[TemplateValues]:
    """With `css_class`, each tile also outlines its box."""
    urls = [encode_thumbnail(crop, TILE_PX) for crop in crop_boxes(boxes, TILE_PX)]
    return [
        {"source": box, "url": url, "boxes": {css_class: box.box} if css_class else {}}
        for box, url in zip(boxes, urls, strict=True)
    ]


def _format_setting(recipe: dict[str, Any], key: str) -> str:
    """Return the value of the dotted `key` in `--set` syntax, or "" if an older recipe lacks it."""
    value: Any = recipe
    for name in key.split("."):
        value = (value or {}).get(name)
    return "" if value is None else json.dumps(value, ensure_ascii=False).replace('"', "")
