import numpy as np
import pytest
from PIL import Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.masks import compute_mask_box, encode_mask
from trainers.settings import MaskSettings, TrainSettings
from trainers.tiling import Tiling
from trainers.training.augmentation import SampleAugmenter

RED, GREEN = 0, 1  # channel indices
TILING_64, TILING_128 = Tiling.without_tiles(64), Tiling.without_tiles(128)


def write_image(path, size, goose_box, crowd_box=None):
    """Write a black image with an optional red goose and green crowd region. Boxes are xywh."""
    rgb, labels = np.zeros((size[1], size[0], 3), np.uint8), []
    for box, channel in ((crowd_box, GREEN), (goose_box, RED)):
        if box:
            left, top, width, height = box
            rgb[top : top + height, left : left + width] = 255 * np.eye(3)[channel]
            labels.append(Annotation("goose", box, width * height, iscrowd=channel == GREEN))
    Image.fromarray(rgb).save(path)
    return LabelledImage(path, *size, tuple(labels))


def make_augmenter(images, tiling, seed=0, **settings):
    return SampleAugmenter(images, ["goose"], tiling, TrainSettings(**settings), [seed])


def find_colour(sample, channel):
    pixels = sample.pixels.astype(int)
    return pixels[..., channel] - pixels[..., 2] > 127


def compute_extent(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("tiling", [TILING_128, Tiling(input_px=96, picture_px=300, overlap_px=32)])
@pytest.mark.parametrize("size", [(300, 170), (150, 300)])
def test_boxes_stay_tight_under_zoom_crop_and_flip(tmp_path, tiling, size):
    image = write_image(tmp_path / "a.png", size, (20, 60, 70, 50))
    augmenter = make_augmenter([image], tiling, mosaic=0, colour=0)
    samples = [sample for index in range(150) if len((sample := augmenter.generate_sample(index, 0)).boxes)]
    assert len(samples) > 40
    for sample in samples:
        assert sample.boxes[0] == pytest.approx(compute_extent(find_colour(sample, RED)), abs=1.3)


def test_crops_keep_the_scale_of_the_whole_input(tmp_path):
    image = write_image(tmp_path / "a.png", (128, 128), (54, 54, 20, 20))
    augmenter = make_augmenter([image], TILING_128, crop_px=64, mosaic=0, zoom=1)
    samples = [augmenter.generate_sample(index, 0, augmenter.sample_side_px(index)) for index in range(30)]
    assert {sample.pixels.shape for sample in samples} == {(64, 64, 3)}
    assert max(box[2] - box[0] for sample in samples for box in sample.boxes) == 20


@pytest.mark.parametrize("box", [(3, 5, 20, 24), (120, 90, 40, 30), (230, 226, 26, 30)])
def test_object_sampling_crops_a_whole_object_at_varied_positions(tmp_path, box):
    images = [write_image(tmp_path / f"{index}.png", (256, 256), b) for index, b in enumerate([None, box])]
    augmenter = make_augmenter(
        images, Tiling.without_tiles(256), crop_px=64, mosaic=0, zoom=1, colour=0, object_sampling=1
    )
    samples = [augmenter.generate_sample(index, 0) for index in range(30)]
    assert {find_colour(sample, RED).sum() for sample in samples} == {box[2] * box[3]}
    assert len({tuple(sample.boxes[0]) for sample in samples}) > 1


def test_object_sampling_selects_images_in_proportion_to_their_objects(tmp_path):
    single = write_image(tmp_path / "a.png", (64, 64), (10, 10, 20, 20))
    images = [single, LabelledImage(single.path, 64, 64, 3 * single.annotations)]
    augmenter = make_augmenter(images, TILING_64, mosaic=0, zoom=1, object_sampling=1)
    object_counts = [len(augmenter.generate_sample(index, 0).boxes) for index in range(400)]
    assert object_counts.count(3) == pytest.approx(300, abs=30)


def test_mosaic_labels_every_sufficiently_visible_object_and_stops_late_in_the_stage(tmp_path):
    image = write_image(tmp_path / "a.png", (128, 96), (50, 30, 30, 30))
    augmenter = make_augmenter([image], TILING_128, mosaic=1, colour=0, zoom=1)
    samples = [augmenter.generate_sample(index, 0) for index in range(100)]
    for sample in samples:
        is_unlabelled = find_colour(sample, RED)
        for left, top, right, bottom in sample.boxes.round().astype(int):
            assert is_unlabelled[top:bottom, left:right].all()
            is_unlabelled[top:bottom, left:right] = False
        assert is_unlabelled.sum() < 4 * 0.15 * 30 * 30
    assert max(len(sample.boxes) for sample in samples) == 4
    assert max(len(augmenter.generate_sample(index, 0.95).boxes) for index in range(20)) == 1


def test_pasted_objects_are_whole_labelled_and_hide_little_of_other_objects(tmp_path):
    image = write_image(tmp_path / "a.png", (200, 128), (80, 40, 30, 40))
    tiling, settings = (
        Tiling(input_px=128, picture_px=200, overlap_px=32),
        {"mosaic": 0, "colour": 0, "zoom": 1},
    )
    plain, pasting = (make_augmenter([image], tiling, copy_paste=p, **settings) for p in (0, 1))
    pasted_count = 0
    for index in range(100):
        original, sample = plain.generate_sample(index, 0), pasting.generate_sample(index, 0)
        assert len(sample.boxes) == len(sample.classes) == len(sample.defects)
        expected = find_colour(original, RED)
        for left, top, right, bottom in sample.boxes[len(original.boxes) :].astype(int):
            assert (right - left, bottom - top) == (30, 40)
            assert expected[top:bottom, left:right].sum() <= 0.3 * 30 * 40
            expected[top:bottom, left:right] = True
            pasted_count += 1
        assert (find_colour(sample, RED) == expected).all()
    assert pasted_count > 40


def test_crowd_region_is_blanked_except_for_labelled_objects(tmp_path):
    image = write_image(tmp_path / "a.png", (128, 128), (40, 40, 20, 20), crowd_box=(10, 10, 100, 100))
    sample = make_augmenter([image], TILING_128, mosaic=0, colour=0, zoom=1).generate_sample(0, 0)
    assert not find_colour(sample, GREEN).any()
    assert find_colour(sample, RED).sum() == 400
    assert len(sample.boxes) == 1


def test_image_without_objects_is_a_background_sample(tmp_path):
    sample = make_augmenter([write_image(tmp_path / "a.png", (1, 90), None)], TILING_64).generate_sample(0, 0)
    assert sample.pixels.shape == (64, 64, 3)
    assert sample.boxes.shape == (0, 4)


def test_sample_depends_only_on_its_seed_and_index(tmp_path):
    images = [write_image(tmp_path / f"{n}.png", (90, 60), (10 * n, 9, 20, 20)) for n in range(5)]
    augmenter = make_augmenter(images, TILING_64)
    expected = [augmenter.generate_sample(index, 0) for index in range(8)][7].pixels
    assert (make_augmenter(images, TILING_64).generate_sample(7, 0).pixels == expected).all()
    assert (make_augmenter(images, TILING_64, seed=1).generate_sample(7, 0).pixels != expected).any()


def test_epoch_uses_every_image_once(tmp_path):
    images = [write_image(tmp_path / f"{n}.png", (64, 64), (5, 5, 10 + n, 10)) for n in range(7)]
    augmenter = make_augmenter(images, TILING_64, mosaic=0, zoom=1)
    widths = [np.ptp(augmenter.generate_sample(index, 0).boxes[0, ::2]) for index in range(7, 14)]
    assert sorted(widths) == list(range(10, 17))


def write_asymmetric_mask_image(path, size):
    """Write a red disc with a hole, a missing wedge and a green defect on one side."""
    y, x = np.indices(size[::-1]) / max(size) * 100 - np.array([30, 35])[:, None, None]
    body = (np.hypot(x, y) < 25) & (np.hypot(x + 8, y) > 5) & (x < np.abs(y))
    dirt = body & (y > 12)
    Image.fromarray(np.dstack([body, dirt, 0 * body]).astype(np.uint8) * 255).save(path)
    mask, defects = encode_mask(body), [{"type": "dirt", "segmentation": encode_mask(dirt)}, "bruise"]
    label = Annotation("goose", compute_mask_box(mask), body.sum(), mask, attributes={"defects": defects})
    return LabelledImage(path, *size, (label,))


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("size", [(500, 333), (90, 101)])
def test_masks_stay_aligned_under_mosaic_zoom_flip_and_multiscale(tmp_path, size, stride):
    settings = MaskSettings(mask_stride=stride, colour=0, multiscale=(0.75, 1.25))
    images = [write_asymmetric_mask_image(tmp_path / "a.png", size)]
    augmenter = SampleAugmenter(images, ["goose"], TILING_128, settings, [0], ["bruise", "dirt", "tear"])
    assert {augmenter.sample_side_px(step) for step in range(30)} == {96, 128, 160}
    mask_area = red_area = 0
    for index in range(30):
        side_px = augmenter.sample_side_px(index)
        sample = augmenter.generate_sample(index, 0, side_px)
        colours = (sample.pixels.astype(float) - sample.pixels[..., 2:]) / 255
        coverage = colours.reshape(side_px // stride, stride, -1, stride, 3).mean(axis=(1, 3))
        red, green = coverage[..., RED], coverage[..., GREEN]
        assert sample.defects.tolist() == [[1, 1, 0]] * len(sample.masks)
        assert not sample.defect_masks[[0, 2]].any()
        assert np.abs(sample.defect_masks[1] / 255 - green).sum() <= 0.15 * green.sum() + 1
        for mask, box in zip(sample.masks / 255, sample.boxes / stride, strict=True):
            assert (mask - red).clip(0).sum() <= 0.05 * mask.sum() + 1
            assert box == pytest.approx(compute_extent(mask > 0.1), abs=2)
        mask_area += sample.masks.sum() / 255
        red_area += red.sum()
    assert 0.97 < mask_area / red_area < 1.01  # barely visible objects are not labelled
