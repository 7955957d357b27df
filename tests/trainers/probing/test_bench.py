from pathlib import Path

import numpy as np
import pytest
import torch

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.coco import read_coco
from synth.errors import SynthError
from tests.trainers.square_datasets import make_annotation, write_square_dataset
from trainers.adapters.backbone import TimmBackbone
from trainers.evaluation.metrics import match_detections
from trainers.evaluation.significance import SeedScores
from trainers.inference.detections import Detections
from trainers.probing import bench as bench_module
from trainers.probing.bench import CELL_PX, Bench, choose_image_size
from trainers.probing.head import assign_targets, get_cell_centres
from trainers.training.augmentation import AugmentedSample


def write_dataset(directory, count, seed, zoom=1, labelled_index=0, name="goose"):
    """Each frame has a red square and a green one, and only those of one colour are labelled."""
    rng, side, frames = np.random.default_rng(seed), 20 * zoom, {}
    for index in range(count):
        lefts = rng.permutation([rng.integers(0, 24), rng.integers(48, 76)]) * zoom
        squares = [
            (class_index, int(left), int(rng.integers(44)) * zoom) for class_index, left in enumerate(lefts)
        ]
        frames[f"{index}.png"] = squares, [make_annotation(0, *squares[labelled_index][1:], side, iscrowd=0)]
    write_square_dataset(directory, frames, (96 * zoom, 64 * zoom), [name], side, seed)
    return read_coco(directory / "annotations.json", directory, "train").images


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    return {
        "real": write_dataset(root / "real", 12, 0, zoom=3),
        "correct": write_dataset(root / "correct", 40, 100, name="bird"),
        "wrong": write_dataset(root / "wrong", 40, 100, labelled_index=1),
    }


@pytest.mark.slow
def test_correct_labels_score_higher_and_fine_tuning_corrects_wrong_labels(datasets):
    bench = Bench(datasets["real"], size=96, seeds=2, steps=70)
    correct, wrong = bench.score(datasets["correct"]), bench.score(datasets["wrong"])
    assert correct.ap50 > 0.8 > 0.2 > wrong.ap50
    assert (correct.against(wrong).verdict, wrong.against(correct).verdict) == ("better", "worse")
    assert bench.score(datasets["wrong"], then=datasets["correct"]).ap50 > wrong.ap50 + 0.3
    assert bench.score(datasets["wrong"]).ap_by_seed == wrong.ap_by_seed  # fine-tuning modified only copies


def test_detections_are_deterministic_per_seed(datasets, monkeypatch):
    monkeypatch.setattr(bench_module, "MIN_VIEWS", 16)
    first, repeated = (
        Bench(datasets["real"], 96, 2, steps=4).score(datasets["correct"]).matches for _ in range(2)
    )
    assert np.array_equal(first[0].detections.boxes, repeated[0].detections.boxes)
    assert not np.array_equal(first[0].detections.boxes, first[1].detections.boxes)


def test_real_images_are_subsampled_above_the_pixel_limit(datasets, monkeypatch):
    monkeypatch.setattr("trainers.probing.bench.MAX_SCORED_PIXELS", 3 * 96 * 64)
    assert [image.path.stem for image in Bench(datasets["real"], 96).real_images] == ["0", "4", "8"]


def test_fusion_and_batching_preserve_the_features(monkeypatch):
    monkeypatch.setattr(bench_module, "get_compute_dtype", lambda: torch.float32)
    backbone, rng = TimmBackbone("resnet18").eval(), np.random.default_rng(0)
    for norm in (module for module in backbone.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.weight.data.uniform_(0.5, 1), norm.running_mean.uniform_(-0.2, 0.2)
    images = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in ((64, 96), (32, 32), (64, 96))]
    expected = [backbone(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255) for rgb in images]
    fused = bench_module.fuse_backbone(backbone)
    monkeypatch.setattr(bench_module, "load_frozen_backbone", lambda: fused)
    for maps, levels in zip(bench_module.encode_images(images), expected, strict=True):
        for actual_level, expected_level in zip(maps, levels, strict=True):
            assert torch.allclose(actual_level.permute(0, 3, 1, 2), expected_level, atol=1e-4)


def test_download_error_names_the_weights(monkeypatch):
    def raise_network_error(name, pretrained):
        raise OSError("no route")

    monkeypatch.setattr(bench_module, "TimmBackbone", raise_network_error)
    with pytest.raises(SynthError, match=r"resnet18.*: no route"):
        bench_module.load_frozen_backbone.__wrapped__()


@pytest.mark.parametrize("seed", range(20))
def test_target_distances_reconstruct_the_boxes(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (seed % 4, 2))
    boxes = np.hstack([corners, (corners + rng.uniform(2, 60, corners.shape)).clip(max=64)])
    view = AugmentedSample(None, boxes, np.arange(len(boxes)), None, None, None)
    example = assign_targets(view, [], (8, 8), CELL_PX)
    centres = get_cell_centres(8, 8)[example.cells]
    rebuilt = CELL_PX * torch.hstack([centres - example.distances[:, :2], centres + example.distances[:, 2:]])
    assert np.allclose(rebuilt, boxes[example.classes.numpy()], atol=1e-3)
    assert bool(len(example.cells)) == bool(len(boxes))
    assert example.box_weights.sum() == pytest.approx(len(example.classes.unique()))


@pytest.mark.parametrize(("animal_px", "size"), [(400, 320), (64, 960), (10, 2560)])
def test_image_size_shrinks_towards_320_px_while_animals_stay_large_enough(animal_px, size):
    goose = Annotation("goose", (0, 0, animal_px, animal_px), animal_px**2)
    assert choose_image_size([LabelledImage(Path("a.jpg"), 2560, 1440, (goose,))]) == size


def make_scores(*detected_indices_by_seed):
    """Score 100 images of one goose each. Each seed detects it in the images whose indices it lists."""
    goose = Annotation("goose", (0, 0, 9, 9), 81)
    images = [LabelledImage(Path(str(index)), 64, 64, (goose,)) for index in range(100)]
    detection = Detections.from_arrays([0, 0, 9, 9], [1], [0])
    results_by_seed = (
        [(image, detection[: int(index in indices)]) for index, image in enumerate(images)]
        for indices in detected_indices_by_seed
    )
    return SeedScores(tuple(match_detections(["goose"], results) for results in results_by_seed))


def test_gain_is_significant_only_beyond_seed_and_image_variance():
    baseline = make_scores(range(50), range(51), range(50))
    assert make_scores(range(60), range(61), range(60)).against(baseline).verdict == "better"
    assert make_scores(range(45), range(76), range(60)).against(baseline).verdict == "within the noise"
    assert (
        make_scores(range(40, 100), range(39, 100), range(40, 100)).against(baseline).verdict
        == "within the noise"
    )
    assert make_scores(range(90)).against(baseline).verdict == "noise unknown"
    assert make_scores([], []).against(make_scores([], [])).verdict == "within the noise"
