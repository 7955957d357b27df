"""Keypoints from YOLO pose rows and CVAT skeletons. They never change an image's boxes or ignore regions."""

import numpy as np
import pytest

from synth.datasets.annotations import Category
from synth.errors import InputError
from synth.importing.load import load_labelled
from tests.synth.importing.exports import format_cvat_xml, list_objects, make_texture, write_file
from tests.synth.importing.test_yolo_rows import IMAGE_SIZE, TRAILING_COLUMNS, make_pose, write_rows

BOX_ROW, BOX = "0 .5 .5 .4 .4", (30, 30, 40, 40)
POSE_ROW, KEYPOINTS = f"{BOX_ROW} .4 .45 2 .6 .55 1", ((40, 45, 2), (60, 55, 1))
UNLABELLED = (0, 0, 0)
CVAT_BOX = '<box label="goose" xtl="30" ytl="30" xbr="70" ybr="70"/>'
CVAT_SKELETON = (
    '<skeleton label="pose"><points label="tail" occluded="1" points="60,55"/>'
    '<points label="foot" outside="1" points="5,5"/><points label="bill" points="40,45"/></skeleton>'
)


def write_pose_export(directory, rows, declarations="kpt_shape: [2, 3]", seed=0):
    write_file(directory / "data.yaml", f"names: [goose, duck]\n{declarations}")
    write_file(directory / f"p{seed}.png", make_texture(seed, (100, 100)))
    write_file(directory / f"p{seed}.txt", rows)
    return directory


def load_cvat_image(source, shapes):
    labels = "".join(
        f"<label><name>{name}</name><type>points</type><parent>pose</parent></label>"
        for name in ("bill", "tail", "foot")
    )
    image = f'<image name="a.png" width="100" height="100">{shapes}</image>'
    write_file(source / "a.png", make_texture(0, (100, 100)))
    write_file(source / "a.xml", format_cvat_xml(image, f"<labels>{labels}</labels>"))
    dataset = load_labelled(source)
    return {item.name: item.keypoints for item in dataset.categories}, dataset.images[0].annotations


@pytest.mark.parametrize("trailing_columns", TRAILING_COLUMNS)
@pytest.mark.parametrize(("count", "flags"), [(1, None), (12, None), (1, [2]), (17, [0, 1, 2])])
def test_pose_rows_give_their_keypoints(source, count, flags, trailing_columns):
    dimension_count = 3 if flags else 2
    write_file(source / "data.yaml", f"kpt_shape: [{count}, {dimension_count}]")
    write_rows(source, make_pose(count, flags), trailing_columns)
    dataset = load_labelled(source)
    assert dataset.categories == (Category("0", tuple(map(str, range(count)))),)
    for image in dataset.images:
        rows = np.loadtxt(image.path.with_suffix(".txt"))[:, 5 : 5 + count * dimension_count]
        expected = np.full((len(rows), count, 3), 2.0)
        expected[..., :dimension_count] = rows.reshape(len(rows), count, -1)
        keypoints = np.array([label.keypoints for label in image.annotations])
        assert keypoints == pytest.approx(expected * (*IMAGE_SIZE, 1), abs=0.001)


@pytest.mark.parametrize(
    ("dimension_count", "values", "expected"),
    [
        (3, ".4 .45 2.000000 .6 .55 1.000000", KEYPOINTS),
        (3, ".4 .45 0.97 .6 .55 0.2", ((40, 45, 2), UNLABELLED)),
        (3, ".4 .45 0 -1 -1 -1", (UNLABELLED, UNLABELLED)),
        (3, "1.005 .45 2 1.2 .55 2", ((100, 45, 2), UNLABELLED)),
        (2, "0 0 -0.001 .55", (UNLABELLED, UNLABELLED)),
        (2, "", ()),
    ],
)
def test_visibility_conventions(source, caplog, dimension_count, values, expected):
    write_pose_export(source, f"{BOX_ROW} {values}", f"kpt_shape: [2, {dimension_count}]")
    assert load_labelled(source).images[0].annotations[0].keypoints == expected
    assert "Left out" not in caplog.text


@pytest.mark.parametrize(
    ("declarations", "names", "flip_idx", "message"),
    [
        ("kpt_names: {0: [a, b], 1: [a, b]}\nflip_idx: [1, 0]", "ab", (1, 0), ""),
        ("kpt_names: [a, b]\nflip_idx: []\nskeleton: 7", "ab", (), ""),
        ("kpt_names: {0: [a, b], 1: [b, a]}", "01", (), "kpt_names, which must be the same 2 distinct"),
        ("kpt_names: {0: [a, a]}", "01", (), "kpt_names"),
        ("kpt_names: a", "01", (), "kpt_names"),
        ("flip_idx: [1, 2]", "01", (), "flip_idx, which must list each index from 0 to 1 once"),
    ],
)
def test_names_and_flip_indices(source, run_import, declarations, names, flip_idx, message):
    result = run_import(write_pose_export(source, POSE_ROW, f"kpt_shape: [2, 3]\n{declarations}"))
    expected = tuple(Category(name, tuple(names), (), flip_idx) for name in ("goose", "duck"))
    assert result.dataset.categories == expected
    assert len(result.record["left_out"]) == bool(message)
    assert message in result.format_diagnostics("left_out")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (".4 .45 2 .6 .55", "kpt_shape [2, 3] needs 6 numbers after the box, but the row has 5"),
        (".4 .45 2 .6 .55 2 .5 .5", "the row has 8"),
        (".4 .45 2 .6 .55 3", "visibility must be 0, 1 or 2, not 3"),
        (".4 .45 2 .6 .6 .55 2", "visibility must be 0, 1 or 2, not 0.55"),
        ("40 45 2 60 55 2", "a fraction of the image size, not (40, 45)"),
    ],
)
def test_invalid_keypoints_are_reported_once_and_their_box_is_kept(source, run_import, values, message):
    rows = [f"0 .5 .5 .4 .{50 + index} .4 .45 2 .6 .55 1" for index in range(10)]
    result = run_import(write_pose_export(source, "\n".join([*rows, f"{BOX_ROW} {values}"])))
    *valid, damaged = result.images["p0"].annotations
    assert ({label.keypoints for label in valid}, damaged.bbox, damaged.keypoints) == ({KEYPOINTS}, BOX, ())
    [entry] = result.record["left_out"]
    assert entry["place"].endswith("p0.txt:11")
    assert message in entry["detail"]


@pytest.mark.parametrize(
    ("declarations", "row", "expected", "message"),
    [
        ("", POSE_ROW, KEYPOINTS, "as with kpt_shape: [2, 3]"),
        ("task: pose", f"{BOX_ROW} .4 .45 .6 .55 .5 .5", (), "keypoints need kpt_shape"),
        ("task: pose", f"{BOX_ROW} .4 .45 2", (), "keypoints need kpt_shape"),
        ("kpt_shape: [1000000000, 3]", POSE_ROW, (), "most rows do not match kpt_shape"),
    ],
)
def test_rows_without_a_matching_kpt_shape(source, caplog, declarations, row, expected, message):
    [label] = load_labelled(write_pose_export(source, row, declarations)).images[0].annotations
    assert (label.bbox, label.keypoints) == (BOX, expected)
    assert message in caplog.text


def test_exports_of_one_source_are_matched_by_keypoint_name(source, caplog):
    for seed, names in enumerate(["[a, b]", "[b, a]", "[c, d]"]):
        write_pose_export(source / f"e{seed}", POSE_ROW, f"kpt_shape: [2, 3]\nkpt_names: {names}", seed)
    keypoints = [image.annotations[0].keypoints for image in load_labelled(source).images]
    assert keypoints == [KEYPOINTS, KEYPOINTS[::-1], ()]
    assert "p2.txt:1 (goose has a, b)" in caplog.text


def test_keypoints_do_not_change_ignore_regions(tmp_path):
    """Earlier releases skipped the keypoints, and a run resumes only on identical boxes."""
    boxes = []
    for keypoints in ("", " .4 .45 2 .6 .55 1"):
        source = tmp_path / str(len(keypoints))
        write_pose_export(source, f"{BOX_ROW}{keypoints}\n0 .9 .9 0 0{keypoints}")
        write_file(source / "backup/p0.txt", f"0 .5 .5 .1 .1{keypoints}")
        boxes.append([(label.bbox, label.iscrowd) for label in load_labelled(source).images[0].annotations])
    assert boxes[0] == boxes[1]
    assert [iscrowd for _, iscrowd in boxes[0]] == [False, True, True]


def test_yolo_pose_output_has_rows_of_equal_length(source, run_import):
    write_pose_export(source, f"{POSE_ROW}\n1 .2 .2 .1 .1", "kpt_shape: [2, 3]\nflip_idx: [1, 0]")
    out = run_import(source, yolo="pose").out
    keypoint_columns = np.loadtxt(out / "labels/train/p0.txt")[:, 5:].tolist()
    assert keypoint_columns == [[0.4, 0.45, 2, 0.6, 0.55, 1], [0] * 6]
    assert "kpt_shape: [2, 3]\nflip_idx: [1, 0]" in (out / "data.yaml").read_text()
    with pytest.raises(InputError, match="same keypoints in every class, but goose has 0"):
        run_import(write_pose_export(source, BOX_ROW), yolo="pose")


def test_cvat_skeleton_belongs_to_the_box_that_contains_it(source):
    names, [label] = load_cvat_image(source, CVAT_SKELETON + CVAT_BOX)
    assert (names["goose"], "pose" in names) == (("bill", "tail", "foot"), False)
    assert (label.bbox, label.keypoints) == (BOX, (*KEYPOINTS, UNLABELLED))


@pytest.mark.parametrize("group", ["", ' group_id="3"'])
def test_cvat_skeleton_in_two_boxes_needs_a_group(source, caplog, group):
    grouped = CVAT_SKELETON.replace('"pose"', f'"pose"{group}') + CVAT_BOX.replace('"70"/', f'"80"{group}/')
    _, labels = load_cvat_image(source, CVAT_BOX + grouped)
    assert [label.keypoints[:2] for label in labels] == [(), KEYPOINTS if group else ()]
    assert ("group each with its box" in caplog.text) == (not group)


def test_cvat_skeletons_without_boxes_are_objects(source):
    _, [label] = load_cvat_image(source, CVAT_SKELETON)
    assert (label.category, label.bbox, label.keypoints[:2]) == ("pose", (40, 45, 20, 10), KEYPOINTS)


def test_cvat_skeleton_tracks_name_their_keypoints(source):
    tracks = "".join(
        f'<track id="{index}" label="{name}"><points frame="0" points="{x},{y}"/></track>'
        for index, (name, x, y) in enumerate([("bill", 40, 45), ("tail", 60, 55)])
    )
    write_file(source / "frame_000000.png", make_texture(0, (100, 100)))
    write_file(source / "a.xml", format_cvat_xml(f'<track id="7" label="goose">{tracks}</track>'))
    dataset = load_labelled(source)
    assert Category("goose", ("bill", "tail")) in dataset.categories
    assert list_objects(dataset.images[0]) == [("goose", (40, 45, 20, 10))]
