import numpy as np
import pytest
import torch

from synth.datasets.pictures import read_picture
from synth.importing.load import load_labelled
from tests.trainers.square_datasets import draw_squares, write_square_dataset
from tests.trainers.tiny_teacher import mock_teacher_download
from trainers.evaluation.metrics import match_detections
from trainers.inference.detections import Detections
from trainers.teaching import features, pretrained
from trainers.teaching.features import PATCH_PX, FeatureEncoder
from trainers.teaching.filters import convert_to_labels, fuse_views
from trainers.teaching.render_teacher import CONFIDENCE, load_or_train_teacher
from trainers.training.data import load_training_data

SIZE, SIDE = (128, 96), 24


def write_dataset(directory, count, seed):
    """Each frame has a goose and a duck."""
    rng, frames = np.random.default_rng(seed), {}
    for index in range(count):
        lefts = rng.permutation([rng.integers(0, 36), rng.integers(66, 104)]).tolist()
        frames[f"{chr(97 + index)}.png"] = [(i, left, int(rng.integers(72))) for i, left in enumerate(lefts)]
    return write_square_dataset(directory, frames, SIZE, side=SIDE, seed=seed)


def test_head_learns_two_classes_and_reloads_its_weights(tmp_path, monkeypatch):
    mock_teacher_download(monkeypatch)
    data = load_training_data(write_dataset(tmp_path / "sim", 20, 0), None)
    directory, weights_path = write_dataset(tmp_path / "real", 6, 100), tmp_path / "head.safetensors"
    images = load_labelled(directory).images
    teacher = load_or_train_teacher(data, weights_path, 0, "cpu")
    results = [(image, teacher.detect_objects(read_picture(image.path))) for image in images]
    matches = match_detections(data.classes, results)
    assert matches.ap50 > 0.9
    assert matches.count_outcomes(CONFIDENCE).recall > 0.7  # so both views agree
    assert not (teacher.detect_objects(draw_squares([], SIZE)).scores >= CONFIDENCE).any()
    reloaded = load_or_train_teacher(data, weights_path, 1, "cpu")
    assert np.array_equal(reloaded.detect_objects(read_picture(images[0].path)).boxes, results[0][1].boxes)


@pytest.mark.parametrize("grid", [(1, 3), (5, 32), (33, 61), (90, 4)])
def test_tiles_are_bounded_and_their_features_are_stitched_in_place(monkeypatch, grid):
    def encode_corner_pixels(self, rgb):
        assert max(rgb.shape) <= features.MAX_TILE_SIDE * PATCH_PX
        return torch.from_numpy(rgb[::PATCH_PX, ::PATCH_PX, :1].copy()).half()

    mock_teacher_download(monkeypatch)
    monkeypatch.setattr(FeatureEncoder, "encode_tile", encode_corner_pixels)
    rgb = np.random.default_rng(0).integers(0, 256, (grid[0] * PATCH_PX, grid[1] * PATCH_PX, 3), np.uint8)
    assert np.array_equal(FeatureEncoder("cpu").encode_image(rgb)[0, ..., 0], rgb[::PATCH_PX, ::PATCH_PX, 0])


def test_download_error_names_the_model_and_its_purpose(monkeypatch):
    def raise_network_error(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("trainers.inference.transformers_detector.snapshot_download", raise_network_error)
    with pytest.raises(pretrained.DownloadError, match=r"dinov2-small \(no route\)\. It is needed to train"):
        FeatureEncoder("cpu")


def test_fusion_averages_matching_boxes_and_halves_the_scores_of_others():
    first = Detections.from_arrays([[0, 0, 10, 10], [50, 0, 60, 10]], [0.9, 0.8], [0, 0])
    second = Detections.from_arrays([[4, 0, 10, 10], [50, 0, 60, 10]], [0.3, 0.7], [0, 1])
    fused = fuse_views([first, second])
    assert np.allclose(fused.boxes, [[1, 0, 10, 10], [50, 0, 60, 10]])
    assert np.allclose(fused.scores, [0.6, 0.4])
    assert np.allclose(fuse_views([first, first[:0]]).scores, [0.45, 0.4])
    assert not len(fuse_views([first[:0], first[:0]]))


def test_uncertain_boxes_become_ignore_regions_unless_they_duplicate_an_object():
    boxes = [[0, 0, 10, 10], [1, 1, 9, 11], [20, 0, 30, 10], [40, 0, 50, 10]]
    labels = convert_to_labels(Detections.from_arrays(boxes, [0.6, 0.5, 0.4, 0.2], [0] * 4), 0.6, ["pig"])
    summary = [(label.bbox[0], label.iscrowd, label.attributes["score"]) for label in labels]
    assert summary == [(0, False, 0.6), (20, True, 0.4)]
