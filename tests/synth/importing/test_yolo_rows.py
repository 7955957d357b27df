"""The layout of YOLO rows is inferred from the whole export, and an ambiguous export is rejected."""

import numpy as np
import pytest

from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.synth.importing.exports import make_texture, write_file

IMAGE_SIZE = (160, 120)
IMAGE_COUNT, ROWS_PER_IMAGE = 4, 3
TRAILING_COLUMNS = {
    "none": lambda index: [],
    "score": lambda index: [0.5 + index / 10],
    "id": lambda index: [index + 1],
    "score and id": lambda index: [0.5 + index / 10, index + 1],
    "score and id 1": lambda index: [0.5 + index / 10, 1],
    "id then score": lambda index: [index + 2, 0.5 + index / 10],
}


def make_pose(keypoint_count, third_values=None):
    def make_values(rng, centre, size):
        keypoints = centre + rng.uniform(-0.45, 0.45, (keypoint_count, 2)) * size
        if third_values:
            keypoints = np.column_stack([keypoints, rng.choice(third_values, keypoint_count)])
            keypoints[keypoints[:, 2] == 0] = 0
        return [*centre, *size, *keypoints.ravel()]

    return make_values


def make_polygon(*vertex_counts):
    def make_values(rng, centre, size):
        angles = np.linspace(0, 2 * np.pi, rng.choice(vertex_counts), endpoint=False) + rng.uniform(0, 7)
        points = np.column_stack([np.cos(angles), np.sin(angles)])
        return list((centre + ((points - points.min(axis=0)) / np.ptp(points, axis=0) - 0.5) * size).ravel())

    return make_values


def write_rows(directory, make_values, trailing_columns="none", seed=0):
    """Write rows as Ultralytics' `save_txt` does. Return the expected pixel boxes of each image."""
    rng, expected_boxes = np.random.default_rng(seed), {}
    for image_index in range(IMAGE_COUNT):
        path = write_file(directory / f"{image_index}.png", make_texture([seed, image_index], IMAGE_SIZE))
        rows, expected_boxes[path] = [], []
        for index in range(ROWS_PER_IMAGE):
            size = rng.uniform(0.1, 0.3, 2)
            centre = rng.uniform(size / 2, 1 - size / 2)
            values = [0, *make_values(rng, centre, size), *TRAILING_COLUMNS[trailing_columns](index)]
            rows.append(" ".join(f"{value:g}" for value in values))
            expected_boxes[path].append([*(centre - size / 2) * IMAGE_SIZE, *size * IMAGE_SIZE])
        write_file(path.with_suffix(".txt"), "\n".join(rows))
    return expected_boxes


def assert_boxes(source, expected_boxes, has_masks):
    images = {image.path: image for image in load_labelled(source).images}
    for path, boxes in expected_boxes.items():
        annotations = images[path].annotations
        assert np.array([entry.bbox for entry in annotations]) == pytest.approx(np.array(boxes), abs=0.01)
        assert all(bool(entry.segmentation) == has_masks for entry in annotations)


def load_rows(source, text):
    write_file(source / "a.png", make_texture(0, (100, 100)))
    write_file(source / "a.txt", text)
    return load_labelled(source).images[0].annotations


@pytest.mark.parametrize("trailing_columns", TRAILING_COLUMNS)
@pytest.mark.parametrize(
    "pose", [(0,), (2,), (17,), (4, [0, 1, 2]), (4, [1]), (5, [2]), (4, [0.3, 0.7, 0.9])], ids=str
)
def test_boxes_and_poses_give_their_boxes(source, pose, trailing_columns):
    assert_boxes(source, write_rows(source, make_pose(*pose), trailing_columns), has_masks=False)


@pytest.mark.parametrize("trailing_columns", list(TRAILING_COLUMNS)[:-1])
@pytest.mark.parametrize("vertex_counts", [(3,), (4,), (8,), range(3, 40)], ids=str)
def test_polygons_keep_all_their_vertices(source, vertex_counts, trailing_columns):
    assert_boxes(source, write_rows(source, make_polygon(*vertex_counts), trailing_columns), has_masks=True)


def test_self_intersecting_polygons_of_varied_lengths_are_not_poses(source):
    rng = np.random.default_rng(0)
    polygons = [rng.uniform(0.3, 0.6, 2 * vertex_count) for vertex_count in range(6, 14) for _ in range(6)]
    annotations = load_rows(source, "\n".join("0 " + " ".join(map(str, values)) for values in polygons))
    assert [bool(annotation.segmentation) for annotation in annotations] == [True] * len(polygons)


def test_directories_may_have_different_layouts(source):
    poses = write_rows(source / "train", make_pose(2))
    polygons = write_rows(source / "val", make_polygon(4), seed=1)
    scored_polygons = write_rows(source / "test", make_polygon(5, 9), "score", seed=2)
    assert_boxes(source, poses, has_masks=False)
    assert_boxes(source, polygons | scored_polygons, has_masks=True)


@pytest.mark.parametrize(
    ("rows", "expected_box"),
    [
        ("0 .7 .4 .9 .4 .8 .6", (70, 40, 20, 20)),
        ("0 .4 .4 .6 .4 .6 .6 .4 .6", (40, 40, 20, 20)),
        ("0 .4 .7 .6 .7 .6 1 .4 1", (40, 70, 20, 30)),
        ("0 .4 .4 .6 .4 .6 .6 .4 .6\n0 .2 .2 .1 .1", (40, 40, 20, 20)),
    ],
)
def test_single_polygon_is_imported(source, rows, expected_box):
    assert load_rows(source, rows)[0].bbox == pytest.approx(expected_box)


@pytest.mark.parametrize(
    ("declaration", "expected_box"),
    [
        ("task: segment", (40, 35, 30, 25)),
        ("task: detect", (30, 30, 40, 40)),
        ("kpt_shape: [2, 2]", (30, 30, 40, 40)),
    ],
)
def test_ambiguous_rows_are_rejected_until_data_yaml_declares_the_layout(source, declaration, expected_box):
    row = "0 .5 .5 .4 .4 .7 .35 .55 .6"
    with pytest.raises(InputError, match=r"a\.txt:1: .* may be a polygon, or a box"):
        load_rows(source, row)
    write_file(source / "data.yaml", declaration)
    assert load_rows(source, row)[0].bbox == pytest.approx(expected_box)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0 .4 .4 .6 .4 .5 .6", "may be a polygon, or a box"),
        ("0 .5 .5 .4 .4 .6 .35\n0 .4 .5 .3 .4 .5 .35", "may be a polygon, or a box"),
        ("0 .5 .5 .4 .4 .55 .33 .62 .45", "may be a polygon, or a box"),
        ("0 .8 .7 .9 .7 .9 .99 .8 .99 .77 1", "may be the last vertex, or a score and a track ID"),
        ("0 .6 .6 .9 .9\n0 .1 .1 .3 .3\n0 .5 .2 .8 .5", "left, top, right, bottom"),
        ("0 .1 .6 .4 .3\n0 .5 0 .3 .3\n0 0 .2 .2 .5", "left, top, width, height"),
        ("0 .5 .5 .2 .1 1.31\n0 .2 .2 .2 .1 0.4", "If it is an angle"),
        ("0 .95 .5 .5 .2 .1\n0 .9 .3 .6 .2 .1", "precedes them"),
        ("0 .8 .1 .9 .1 .9 .3 .8 .3 .77 1", "may be the last vertex, or a score and a track ID"),
    ],
)
def test_unknown_columns_are_rejected(source, rows, message):
    with pytest.raises(InputError, match=message):
        load_rows(source, rows)
