"""Rendering into and merging datasets that a user edited."""

import configparser
import shutil
from itertools import count
from pathlib import Path

import pytest
from PIL import Image

from synth import InputError, merge, render, verify
from synth.datasets.manifest import read_manifest
from tests.dataset_edits import (
    COCO,
    IMAGE,
    LABELS,
    add_image,
    delete_frame,
    delete_rows,
    edit_coco,
    move_frame,
    read_classes,
    replace_text,
)
from tests.fake_generator import FakeGenerator, interrupt_after_writes

TRACKS = "mot/clip000000/gt/gt.txt"


@pytest.fixture
def generator(fake_dataset):
    generator = fake_dataset("dataset")
    generator.generate_dataset(7)
    return generator


@pytest.fixture
def video_root(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "datasets/format_1_video.zip", tmp_path / "video")
    return tmp_path / "video"


def relabel_video(root, setting):
    manifest = read_manifest(root)
    return render(manifest.name, root, frames=4, seed=manifest.seed, settings=[setting])


def edit_frames(root):
    """Make one edit of each kind to frames 0, 2, 4 and 6, which are the first of two shards."""
    delete_rows(root / LABELS, 1)
    Image.effect_noise((64, 48), 40).save(root / IMAGE)
    (root / "labels/val/000004.txt").write_text("")
    move_frame(root, "train/000006", "val/000006")
    delete_frame(root, "test/000002")
    add_image(root)


def test_edits_survive_a_rerun_an_extension_and_a_relabelling(generator):
    edit_frames(generator.root)
    replace_text(generator.root / "data.yaml", '"hen"', '"chicken"')
    files, classes = generator.read_deterministic_files(), read_classes(generator.root)
    assert generator.generate_dataset(7).complete
    assert generator.read_deterministic_files() == files
    generator.generate_dataset(8)
    assert generator.generated_indices == [7]
    assert read_classes(generator.root) == classes | {"val/000007": ["goose", "duck", "chicken"]}
    generator.generate_dataset(8, labels={"min_pixels": 99})
    labelled = {name: names for name, names in read_classes(generator.root).items() if names}
    assert labelled == {"train/000000": ["goose", "chicken"], "train/photo": ["duck"]}
    assert not (generator.root / "set_aside").exists()


def test_deleting_a_file_restores_it(generator):
    root, expected = generator.root, generator.read_deterministic_files()
    delete_rows(root / LABELS, 1)
    delete_frame(root, "val/000001")
    generator.generate_dataset(7)
    for path in (LABELS, "images/test/000002.jpg", "records/000001.json", COCO, "data.yaml"):
        (root / path).unlink()
    generator.generate_dataset(7)
    assert generator.read_deterministic_files() == expected


EDIT_FUNCTIONS = {
    LABELS: lambda root: delete_rows(root / LABELS, 1),
    COCO: lambda root: edit_coco(root / COCO, lambda document: document["annotations"].pop()),
    "data.yaml": lambda root: replace_text(root / "data.yaml", '"goose"\n  1: "duck"', "duck\n  1: goose"),
    "labels/train/photo.txt": add_image,
    "images/val/000007.jpg": lambda root: add_image(root, "val/000007.jpg", rows=None),
    IMAGE: lambda root: (
        Image.new("L", (64, 48)).save(root / IMAGE),
        (root / "records/000000.json").unlink(),
    ),
}


@pytest.mark.parametrize(
    ("path", "frames", "labels"),
    [
        (LABELS, 7, {"yolo": "segment"}),
        (LABELS, 7, {"classes": {"goose": None}}),
        ("labels/train/photo.txt", 7, {"classes": {"duck": "goose"}}),
        (COCO, 8, {}),
        (COCO, 7, {"min_pixels": 99}),
        ("data.yaml", 8, {}),
        ("data.yaml", 7, {"min_pixels": 99}),
        ("data.yaml", 7, {"classes": {"hen": "chicken"}}),
        ("images/val/000007.jpg", 8, {}),
        (IMAGE, 7, {}),
    ],
)
def test_run_that_cannot_keep_an_edit_changes_nothing(generator, path, frames, labels):
    EDIT_FUNCTIONS[path](generator.root)
    before = generator.read_files()
    with pytest.raises(InputError, match=f"nothing was changed.\n  {path}: "):
        generator.generate_dataset(frames, labels=labels)
    assert generator.read_files() == before


def test_edited_coco_file_and_invalid_rows_survive_a_rerun(generator):
    EDIT_FUNCTIONS[COCO](generator.root)
    (generator.root / "labels/val/000001.txt").write_text("0 0,5 typo")
    before = generator.read_files()
    generator.generate_dataset(7)
    assert generator.read_files() == before


def test_interrupted_relabelling_is_not_an_edit_and_keeps_edits(fake_dataset, monkeypatch):
    generator, reference = fake_dataset("dataset"), fake_dataset("reference")
    reference.generate_dataset(3, labels={"box_scale": 0.5})
    for write_count in count():
        shutil.rmtree(generator.root, ignore_errors=True)
        generator.generate_dataset(2)
        (generator.root / LABELS).write_text("")
        with monkeypatch.context() as patch:
            interrupt_after_writes(patch, write_count)
            try:
                generator.generate_dataset(3, labels={"box": "cuboid"})
                break
            except KeyboardInterrupt:
                pass
        for path in read_manifest(generator.root).superseded:  # as a power cut can leave them
            if write_count % 2:
                (generator.root / path).write_bytes(b"")
        generator.generate_dataset(3, labels={"box_scale": 0.5})
        assert generator.read_deterministic_files() == reference.read_deterministic_files() | {LABELS: b""}
    assert write_count > 10


def test_edits_are_not_lost_with_the_manifest(generator):
    delete_rows(generator.root / LABELS, 1)
    EDIT_FUNCTIONS[COCO](generator.root)
    edited_coco = (generator.root / COCO).read_bytes()
    (generator.root / "manifest.json").unlink()
    generator.generate_dataset(8)
    assert read_classes(generator.root)["train/000000"] == ["goose", "hen"]
    assert (generator.root / "set_aside" / COCO).read_bytes() == edited_coco


def test_merge_carries_over_the_edits_of_shards(fake_dataset, tmp_path):
    shards = [fake_dataset(f"s{number}").generate_shard(f"{number}/2", 7) for number in (1, 2)]
    edit_frames(shards[0])
    for _ in range(2):
        assert not merge(shards, tmp_path / "out").failures
        assert read_classes(tmp_path / "out") == read_classes(shards[0]) | read_classes(shards[1])
        assert (tmp_path / "out" / IMAGE).read_bytes() == (shards[0] / IMAGE).read_bytes()


@pytest.mark.parametrize("is_already_pooled", [False, True])
def test_pool_carries_over_and_keeps_edits(generator, fake_dataset, tmp_path, is_already_pooled):
    pool, other = tmp_path / "pool", fake_dataset("other").generate_nightly(5, 1)
    if is_already_pooled:
        merge(generator.root, pool, pool=True)
    edit_frames(generator.root)
    expected = {name.replace("/", "/0-f0_"): names for name, names in read_classes(generator.root).items()}
    for source in (generator.root, generator.root, pool):
        assert not merge(source, pool, pool=True).failures
        assert read_classes(pool) == expected
    expected["train/5-f5_000000"] = ["goose", "duck", "hen"]
    assert read_classes(merge(other, pool, pool=True).folder) == expected
    assert read_classes(merge(pool, tmp_path / "second", pool=True).folder) == expected


@pytest.mark.parametrize("path", [COCO, "data.yaml", LABELS])
def test_pool_rejects_edits_that_it_cannot_carry_over(generator, fake_dataset, path):
    pool = fake_dataset("pool")
    merge(generator.root, pool.root, pool=True)
    delete_rows(pool.root / "labels/train/0-f0_000000.txt", 2)
    EDIT_FUNCTIONS[path](generator.root)
    before = pool.read_files()
    with pytest.raises(InputError, match=f"Nothing was merged.\n.*{path}"):
        merge(generator.root, pool.root, pool=True)
    assert pool.read_files() == before


@pytest.mark.parametrize("supports_links", [True, False])
def test_clip_is_a_motchallenge_sequence(video_root, tmp_path, monkeypatch, supports_links):
    def reject_link(*_):
        raise PermissionError

    if not supports_links:
        monkeypatch.setattr(Path, "hardlink_to", reject_link)
    root = merge(video_root, tmp_path / "pool", pool=True).folder.rename(tmp_path / "moved")
    images = sorted(root.glob("images/*/*"), key=lambda path: path.name)
    for sequence in sorted(root.glob("mot/*")):
        parser = configparser.ConfigParser()
        parser.read(sequence / "seqinfo.ini")
        info = parser["Sequence"]
        assert (info["name"], info["imDir"], info["imExt"]) == (sequence.name, "img1", ".jpg")
        for number in range(1, info.getint("seqLength") + 1):
            frame, image = sequence / f"img1/{number:06d}.jpg", images.pop(0)
            assert frame.read_bytes() == image.read_bytes() and frame.samefile(image) == supports_links
    assert not images and verify(root).ok and len(read_classes(root)) == 4


def test_edited_tracks_are_kept_or_stop_the_relabelling(video_root, tmp_path):
    (video_root / TRACKS).write_text(tracks := "1,1,0,0,5,5,1,1,1\n")
    relabel_video(video_root, "labels.yolo=segment")
    assert (video_root / TRACKS).read_text() == tracks
    pool = merge(video_root, tmp_path / "pool", pool=True).folder
    assert next(pool.glob("mot/*clip000000/gt/gt.txt")).read_text() == tracks
    before = FakeGenerator(video_root).read_files()
    with pytest.raises(InputError, match=TRACKS):
        relabel_video(video_root, "labels.min_visibility=0.9")
    assert FakeGenerator(video_root).read_files() == before
