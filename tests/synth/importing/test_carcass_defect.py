"""In the CarcassDefect dataset, `iscrowd: 1` means that an image shows several carcasses."""

import json

import numpy as np
import pytest
from PIL import Image

from synth.importing.load import load_labelled


def import_crowd_flags(directory, image_flags, classes=("defect", "normal")):
    """Write one image per list of `iscrowd` flags, and return the flags after loading."""
    images, annotations = [], []
    for image_index, flags in enumerate(image_flags):
        name = f"{chr(97 + image_index)}.png"
        pixels = np.random.default_rng(image_index).integers(0, 256, (40, 60, 3), np.uint8)
        Image.fromarray(pixels).save(directory / name)
        images.append({"id": name, "file_name": name})
        for index, flag in enumerate(flags):
            annotations.append(
                {"image_id": name, "category_id": index % 2, "bbox": [20 * index, 5, 10, 20], "iscrowd": flag}
            )
    categories = [{"id": class_id, "name": name} for class_id, name in enumerate(classes)]
    (directory / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    loaded_images = sorted(load_labelled(directory).images, key=lambda image: image.path)
    assert all(image.annotations[0].category == classes[0] for image in loaded_images)
    return [[int(annotation.iscrowd) for annotation in image.annotations] for image in loaded_images]


@pytest.mark.parametrize("classes", [("defect", "normal"), ("Normal", "DEFECT")])
def test_carcass_crowd_flags_are_cleared_even_on_a_single_annotation(tmp_path, classes):
    assert import_crowd_flags(tmp_path, [[0], [1, 1], [1]], classes) == [[0], [0, 0], [0]]


def test_true_crowd_among_carcasses_is_preserved(tmp_path):
    assert import_crowd_flags(tmp_path, [[0, 1], [0, 0], [1]]) == [[0, 1], [0, 0], [1]]


def test_crowds_of_other_classes_are_preserved(tmp_path):
    assert import_crowd_flags(tmp_path, [[0], [1, 1], [1]], ("goose", "duck")) == [[0], [1, 1], [1]]
