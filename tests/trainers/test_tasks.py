"""The labels of `segment`, `pose` and `obb`, from the dataset to the augmented sample."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from synth.datasets.annotations import Annotation, Category, Dataset, LabelledImage
from synth.datasets.masks import compute_mask_box, encode_mask
from synth.errors import InputError
from trainers.adapters.profiles.segment import SegmentSettings
from trainers.keypoints import KeypointSchema
from trainers.rotated_boxes import compute_corners
from trainers.settings import TrainSettings
from trainers.tasks import ObbTask, PoseTask, create_task
from trainers.tiling import Tiling
from trainers.training.augmentation import SampleAugmenter
from trainers.training.plan import resolve_settings

GOOSE = Category("goose", ("bill", "foot_left", "foot_right"), ((0, 1), (0, 2)))
BOX = Annotation("goose", (0, 0, 8, 8), 64)
POSE = replace(BOX, keypoints=((1, 2, 2), (3, 4, 1), (0, 0, 0)))


def make_dataset(labels, categories=(GOOSE,), path=Path("a.png")):
    return Dataset(categories, (LabelledImage(path, 160, 120, tuple(labels)),))


def generate_samples(tmp_path, task_name, rgb, label, settings, category=GOOSE):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    dataset = make_dataset([label], (category,), path=tmp_path / "a.png")
    task = create_task(task_name, [dataset])
    images = task.prepare_labels(dataset, "farm")
    augmenter = SampleAugmenter(images, ["goose"], Tiling.without_tiles(128), settings, [0], task=task)
    return [augmenter.generate_sample(index, 0) for index in range(40)]


def draw_rotated_goose():
    mask = np.zeros((120, 160), np.uint8)
    cv2.fillPoly(mask, compute_corners(np.array([[70, 60, 70, 20, 0.5]])).round().astype(np.int32), 255)
    rle = encode_mask(mask > 0)
    return np.dstack([mask, 0 * mask, 0 * mask]), Annotation("goose", compute_mask_box(rle), 1400, rle)


def find_red_pixels(sample):
    return sample.pixels[..., 0].astype(int) - sample.pixels[..., 2] > 127


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("nose left_eye right_eye", (0, 2, 1)),
        ("L_F_Paw tail R_F_Paw L_B_Paw", (2, 1, 0, 3)),
        ("LeftEar RightEar LHip RHip", (1, 0, 3, 2)),
        ("rump lump rear lear", (0, 1, 2, 3)),
    ],
)
def test_flip_pairs_follow_from_the_names(names, expected):
    assert KeypointSchema.from_category(Category("cow", tuple(names.split()))).flip_idx == expected


def test_keypoints_without_flip_pairs_get_a_warning(caplog):
    create_task("pose", [make_dataset([POSE])])
    assert not caplog.text
    create_task("pose", [make_dataset([POSE], (Category("goose", ("1", "2", "3")),))])
    assert "not be flipped, because the mirrored keypoints of goose are unknown" in caplog.text


@pytest.mark.parametrize("model", ["segment", "pose", "obb"])
def test_task_has_the_defaults_of_detect(model):
    settings = resolve_settings(model)
    own_keys = {"mask_stride", "coco_sim_lr", *(["nms_iou"] if model == "obb" else [])}
    assert settings.model_dump(exclude=own_keys) == resolve_settings("detect").model_dump(exclude=own_keys)
    assert model == settings.TASK


def test_segment_rejects_copy_paste():
    with pytest.raises(InputError, match="copy_paste"):
        resolve_settings("segment", overrides={"copy_paste": 0.5})


@pytest.mark.parametrize("fields", [{"flip_idx": (0, 0)}, {"flip_idx": (0, 1), "skeleton": [(0, 2)]}])
def test_schema_rejects_invalid_indices(fields):
    with pytest.raises(ValidationError, match="0 to 1"):
        KeypointSchema(names=("bill", "tail"), **fields)


def test_keypoints_are_matched_by_name_or_without_names_by_position():
    duck = Category("duck", ("foot_right", "bill"))
    labels = [replace(BOX, category="duck", keypoints=((1, 2, 2), (3, 4, 1))), BOX]
    unused = Category("person", tuple("abcdefg"))
    dataset = make_dataset([*labels, POSE], (duck, GOOSE, unused))
    (image,) = create_task("pose", [dataset]).prepare_labels(dataset, "farm")
    assert [label.keypoints for label in image.annotations[:2]] == [((3, 4, 1), (0, 0, 0), (1, 2, 2)), ()]
    (image,) = PoseTask(KeypointSchema.from_count(2)).prepare_labels(
        make_dataset(labels[:1], (duck,)), "farm"
    )
    assert image.annotations == tuple(labels[:1])


def test_unnamed_keypoints_match_only_a_list_of_their_length(caplog):
    named, unnamed = make_dataset([POSE]), make_dataset([POSE], (Category("goose", ("0", "1", "2")),))
    task = create_task("pose", [unnamed, named])
    assert task.keypoints.names == GOOSE.keypoints
    assert task.prepare_labels(unnamed, "farm") == unnamed.images
    assert "read in the order bill, foot_left, foot_right" in caplog.text
    with pytest.raises(InputError, match="has 3 unnamed keypoints, but the model has 5 unnamed keypoints"):
        PoseTask(KeypointSchema.from_count(5)).prepare_labels(unnamed, "farm")


@pytest.mark.parametrize(("flip_idx", "expected"), [((), {True}), ((0, 1), {True, False})])
def test_unnamed_keypoints_are_flipped_only_with_flip_idx(tmp_path, flip_idx, expected):
    rgb, label = draw_rotated_goose()
    label, category = (
        replace(label, keypoints=((60, 55, 2), (80, 65, 2))),
        Category("goose", ("0", "1"), (), flip_idx),
    )
    samples = generate_samples(tmp_path, "pose", rgb, label, TrainSettings(mosaic=0, zoom=(0.5, 1)), category)
    assert {bool(points[0, 0] < points[1, 0]) for sample in samples for points in sample.points} == expected


def test_labels_that_do_not_suit_the_task_are_rejected():
    with pytest.raises(InputError, match="No class of --sim or --real has keypoints"):
        create_task("pose", [make_dataset([BOX])])
    renamed = make_dataset([POSE], (Category("goose", ("beak", "tail", "neck")),))
    with pytest.raises(InputError, match="farm: goose has the keypoints beak, tail, neck, but the model has"):
        create_task("pose", [make_dataset([POSE])]).prepare_labels(renamed, "farm")
    with pytest.raises(InputError, match="flip_idx must be a permutation"):
        create_task("pose", [make_dataset([POSE], (replace(GOOSE, flip_idx=(0, 1, 1)),))])
    with pytest.raises(InputError, match="1 of 1 objects have only a box, and this model needs masks or"):
        ObbTask().prepare_labels(make_dataset([BOX]), "farm")


def test_keypoints_follow_their_pixels_and_swap_sides_in_a_flip(tmp_path):
    rgb, points = np.zeros((120, 160, 3), np.uint8), ((45, 40, 2), (70, 70, 1), (95, 70, 2))
    for colour, (x, y, _) in zip(255 * np.eye(3), points, strict=True):
        rgb[y - 5 : y + 5, x - 5 : x + 5] = colour
    points = tuple((x + 0.6, y + 0.6, state) for x, y, state in points)  # never exactly on the edge of a crop
    label = Annotation("goose", (40, 35, 60, 40), 2400, keypoints=points)
    settings = TrainSettings(colour=0, mosaic=0.5, crop_px=96)
    channels, unlabelled_count = set(), 0
    for sample in generate_samples(tmp_path, "pose", rgb, label, settings):
        for object_points in sample.points:
            unlabelled_count += (object_points[:, 2] == 0).sum()
            for index, (x, y, is_labelled) in enumerate(object_points):
                if is_labelled:
                    channels.add((index, int(sample.pixels[int(y), int(x)].argmax())))
            if object_points[:, 2].all():  # the left foot is nearer to the left edge in every sample
                assert object_points[1, 0] < object_points[2, 0]
    assert channels == {(0, 0), (1, 1), (1, 2), (2, 1), (2, 2)}
    assert unlabelled_count > 5


@pytest.mark.parametrize("copy_paste", [0, 1])
def test_oriented_boxes_cover_their_pixels(tmp_path, copy_paste):
    settings = TrainSettings(colour=0, mosaic=0, copy_paste=copy_paste, zoom=(0.5, 1))
    samples = generate_samples(tmp_path, "obb", *draw_rotated_goose(), settings)
    assert max(len(sample.points) for sample in samples) == 1 + copy_paste
    for sample in samples:
        covered = np.zeros((128, 128), np.uint8)
        for corners in sample.points[..., :2]:
            cv2.fillConvexPoly(covered, (16 * (corners - 0.5)).round().astype(np.int32), 1, shift=4)
        is_red = find_red_pixels(sample)
        assert covered[is_red].mean() > 0.99
        assert is_red.sum() > 0.6 * covered.sum()


def test_segment_boxes_enclose_the_mask_and_not_the_trunk(tmp_path):
    rgb, label = draw_rotated_goose()
    settings = SegmentSettings(colour=0, mosaic=0, zoom=(0.5, 1))
    for sample in generate_samples(tmp_path, "segment", rgb, replace(label, bbox=(60, 50, 20, 20)), settings):
        left, top, width, height = cv2.boundingRect(find_red_pixels(sample).view(np.uint8))
        assert sample.boxes[0] == pytest.approx([left, top, left + width, top + height], abs=1.5)
