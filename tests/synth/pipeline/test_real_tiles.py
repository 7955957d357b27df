import json

import numpy as np
import pytest
from PIL import Image

from synth.errors import InputError
from synth.pipeline.real_tiles import draw_real_tiles


@pytest.fixture
def source(tmp_path):
    """A COCO dataset with one labelled image in train and in test, and one unlabelled image."""
    for seed, name in enumerate(("train", "test", "unlabelled")):
        (directory := tmp_path / "real" / name).mkdir(parents=True)
        grey = np.random.default_rng(seed).integers(0, 255, (6, 8), np.uint8)
        Image.fromarray(grey).resize((80, 60)).save(directory / f"{name}.png")
        labels = {
            "images": [{"id": 1, "file_name": f"{name}.png", "width": 80, "height": 60}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 30, 20]}],
            "categories": [{"id": 1, "name": "goose"}],
        }
        if name != "unlabelled":
            (directory / "annotations.json").write_text(json.dumps(labels))
    return tmp_path / "real"


def test_tiles_show_training_frames_with_their_labels(source):
    paths = set(source.rglob("*"))
    tiles, captions = zip(*draw_real_tiles(source, 6, ["boxes"], 160), strict=True)
    assert captions == ("real: train.png\n80 x 60, 1 labelled", "real: unlabelled.png\n80 x 60, no labels")
    assert [(tile.shape, bool(np.ptp(tile, axis=2).any())) for tile in tiles] == [
        ((120, 160, 3), has_colour) for has_colour in (True, False)
    ]
    [(plain_tile, _)] = draw_real_tiles(source, 1, [], 160)
    assert not np.ptp(plain_tile, axis=2).any()
    assert set(source.rglob("*")) == paths


@pytest.mark.parametrize("name", ["test", "test/test.png"])
def test_test_split_is_rejected(source, name):
    with pytest.raises(InputError, match="reserved for scoring"):
        draw_real_tiles(source / name, 1, [], 160)
