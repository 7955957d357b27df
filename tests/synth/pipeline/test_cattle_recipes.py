import json

import pytest

from synth import render
from synth.datasets.verification import verify

pytestmark = pytest.mark.usefixtures("reuse_workers")

TINY_SETTINGS = ["image={width: 128, height: 80}", "splits={train: 1, val: 0, test: 0}", "coverage=[]"]


def render_tiny(recipe, directory, *settings):
    result = render(recipe, directory, frames=2, settings=[*TINY_SETTINGS, *settings], workers=1)
    assert not result.failures
    assert verify(result.folder).ok
    coco = json.loads((result.folder / "annotations" / "instances_train.json").read_text())
    assert [category["name"] for category in coco["categories"]] == ["cow"]
    return coco


def test_pasture_cattle_have_polygon_labels(tmp_path):
    coco = render_tiny("cattle_pasture", tmp_path, "animals.count=1")
    rows = [row for file in tmp_path.glob("labels/train/*.txt") for row in file.read_text().splitlines()]
    assert len(rows) == len(coco["annotations"]) == 2
    assert all(len(row.split()) > 9 for row in rows)


def test_stalled_cows_are_vertical_with_tails_at_the_bottom(tmp_path):
    coco = render_tiny("holstein_overhead", tmp_path, "animals.count=2", "animals.postures=lying")
    names = coco["categories"][0]["keypoints"]
    untruncated_cows = [cow for cow in coco["annotations"] if cow["truncation"] < 0.01]
    assert untruncated_cows
    for cow in untruncated_cows:
        keypoint_y = dict(zip(names, cow["keypoints"][1::3], strict=True))
        assert keypoint_y["withers"] < keypoint_y["back"] < keypoint_y["tail_base"]
        assert cow["bbox"][3] > cow["bbox"][2]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["cattle_pasture", "holstein_overhead"])
def test_recipe_meets_coverage_targets(recipe, tmp_path, synth):
    assert synth("render", recipe, "--out", tmp_path, "--set", "image.quality=draft").status == 0
    assert verify(tmp_path).ok
