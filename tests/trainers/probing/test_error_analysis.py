from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.recipes.loader import load_recipe
from synth.recipes.overrides import get_setting
from trainers.evaluation.metrics import match_detections
from trainers.inference.detections import Detections
from trainers.probing import error_analysis
from trainers.probing.error_analysis import (
    METRIC_KEYS,
    ErrorAnalysis,
    compute_ks_statistic,
    measure_appearance,
)
from trainers.probing.report import find_nearest_neighbours, list_object_boxes
from trainers.tiling import Tiling

UNTILED = Tiling.without_tiles(320)


def write_image(path: Path, animals):
    """Draw noisy rectangles on a grey background. `animals` lists (box, grey level or RGB colour)."""
    rgb, rng = np.full((320, 320, 3), 100, np.uint8), np.random.default_rng(0)
    for (left, top, width, height), coat in animals:
        rgb[top : top + height, left : left + width] = np.add(coat, rng.integers(-15, 16, (height, width, 1)))
    Image.fromarray(rgb).save(path)
    return LabelledImage(
        path, 320, 320, tuple(Annotation("goose", box, box[2] * box[3]) for box, _ in animals)
    )


def test_errors_are_grouped_by_cause(tmp_path):
    detected = [((10 + 50 * index, 10, 40, 40), 150) for index in range(6)]
    missed = {
        "small": ((10, 100, 12, 12), 150),
        "dark": ((60, 100, 40, 40), 30),
        "cut off": ((280, 100, 40, 40), 150),
        "badly fitting box": ((130, 100, 40, 40), 150),
        "unfamiliar": ((10, 200, 40, 40), 150),
    }
    image = write_image(tmp_path / "real.png", [*detected, *missed.values()])
    false_positives = [(120, 90, 180, 150), (200, 250, 240, 290), (12, 12, 28, 28)]
    boxes = [*false_positives, *((x, y, x + w, y + h) for (x, y, w, h), _ in detected)]
    errors = ErrorAnalysis(
        match_detections(["goose"], [(image, Detections.from_arrays(boxes, np.linspace(1, 0.5, 9), [0] * 9))])
    )
    renders = measure_appearance(
        [write_image(tmp_path / "render.png", [*detected[:3], missed["dark"]])], UNTILED
    )
    groups = {
        group.name: group
        for group in errors.group_false_negatives(measure_appearance([image], UNTILED), renders)
    }

    assert {name: group.members.tolist() for name, group in groups.items()} == {
        name: [index] for index, name in enumerate(missed, 6)
    }
    assert "1.50 of its label's width" in groups["badly fitting box"].meaning
    assert (groups["small"].missed_share, groups["small"].others_missed_share) == (1, 0.4)
    assert (groups["small"].render_share, groups["dark"].render_share) == (0, 0.25)
    false_positive_groups = {group.name: group.members.tolist() for group in errors.group_false_positives()}
    assert false_positive_groups == {"on the background": [1], "on an animal": [2]}


def test_appearance_is_measured_in_the_scaled_image(tmp_path):
    image = write_image(tmp_path / "a.png", [((40, 80, 80, 20), 204), ((80, 80, 80, 20), 204)])
    metrics = measure_appearance([image, write_image(tmp_path / "empty.png", [])], Tiling.without_tiles(160))
    assert metrics.keys() == METRIC_KEYS.keys() == error_analysis.METRIC_TITLES.keys()
    assert metrics["count"].tolist() == [2, 0]
    first_animal = [
        metrics[name][0] for name in ("size", "shape", "overlap", "edge", "brightness", "saturation")
    ]
    assert first_animal == pytest.approx([20, 0.8, 0.5, 20, 0.8, 0], abs=0.01)
    assert (
        compute_ks_statistic(np.arange(4), np.arange(4)),
        compute_ks_statistic(np.arange(4), np.arange(2, 6)),
    ) == (0, 0.5)


def test_nearest_rendered_neighbour_has_the_same_colour(tmp_path):
    coats = [(220, 30, 30), (30, 220, 30), (30, 30, 220)]
    real = write_image(
        tmp_path / "a.png", [((20 + 100 * index, 0, 60, 60), coat) for index, coat in enumerate(coats)]
    )
    rendered = write_image(
        tmp_path / "b.png", [((20 + 100 * index, 99, 30, 30), coat) for index, coat in enumerate(coats[::-1])]
    )
    indices, _ = find_nearest_neighbours(list_object_boxes([real]), list_object_boxes([rendered]), 5)
    assert indices[:, 0].tolist() == [2, 1, 0]


def test_every_recipe_key_in_the_report_exists():
    recipe = load_recipe("landes_dense").recipe
    metric_keys = (key for keys in METRIC_KEYS.values() for key in keys)
    for key in (
        *metric_keys,
        *error_analysis.BOX_KEYS,
        *error_analysis.APPEARANCE_KEYS,
        *error_analysis.BACKGROUND_KEYS,
    ):
        get_setting(recipe, key)  # raises for an unknown key
    assert {factor.metric for factor in error_analysis.ERROR_FACTORS} <= METRIC_KEYS.keys()
