"""Datasets from earlier releases, without their reports. They must stay readable: never regenerate them.

format_1.zip has stills (0.1.0), format_1_video.zip has clips (0.2.0), and format_2.zip is their pool (0.3.0).
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from synth import merge, render, verify
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import read_manifest
from synth.datasets.masks import decode_mask
from synth.datasets.records import read_samples
from tests.fake_generator import FakeGenerator

RENDERED = ("format_1", "format_1_video")


@pytest.fixture
def unpack_dataset(tmp_path):
    def unpack_archive(name):
        shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), tmp_path / name)
        return tmp_path / name

    return unpack_archive


@pytest.mark.parametrize("name", [*RENDERED, "format_2"])
def test_stored_dataset_verifies_reports_and_compares(synth, unpack_dataset, name):
    root = unpack_dataset(name)
    assert synth("verify", root).status == 0
    assert synth("report", root, "--against", root).status == 0
    result = synth("report", root)
    assert (result.status, result.err) == (0, "")
    assert "000002.jpg" in (root / "report.html").read_text(encoding="utf-8")
    assert len(open_dataset(root).images) == read_manifest(root).summary.frames


@pytest.mark.parametrize("name", RENDERED)
def test_stored_records_reproduce_the_stored_coco_labels(unpack_dataset, name):
    root = unpack_dataset(name)
    rules = read_manifest(root).labels
    images = sorted(open_dataset(root).images, key=lambda image: image.path.name)
    assert [rules.apply_to_annotations(sample.frames[0].annotations) for sample in read_samples(root)] == [
        image.annotations for image in images
    ]
    animals = [animal for image in images for animal in image.annotations]
    assert len(animals) == read_manifest(root).summary.animals > 0
    assert [decode_mask(animal.segmentation).sum() for animal in animals] == [
        animal.area for animal in animals
    ]


def test_pooling_stored_datasets_preserves_their_labels(unpack_dataset, tmp_path):
    stills, video = map(unpack_dataset, RENDERED)
    result = merge([stills, video], tmp_path / "pool", pool=True)
    assert not result.failures and verify(result.folder).ok
    for root, origin in zip((stills, video), result.manifest.origins, strict=True):
        pooled = {
            name.replace(f"{origin.key}_", ""): content
            for name, content in FakeGenerator(result.folder).read_deterministic_files().items()
            if origin.key in name
        }
        for name, content in FakeGenerator(root).read_deterministic_files().items():
            assert not name.endswith((".txt", ".csv", ".jpg")) or pooled[name] == content
    clips = [
        image.scene["video"]["clip"] for image in open_dataset(result.folder).images if "video" in image.scene
    ]
    assert len(clips) == 4 and all((result.folder / "videos" / f"{clip}.mp4").is_file() for clip in clips)


def test_merging_into_a_stored_pool_encodes_only_the_damaged_video(unpack_dataset):
    pool = unpack_dataset("format_2")
    intact, damaged = sorted(pool.glob("videos/*"))
    inode = intact.stat().st_ino
    damaged.write_bytes(b"truncated")
    assert merge(unpack_dataset("format_1"), pool, pool=True).new_frames == 0
    assert verify(pool).ok and damaged.stat().st_size > 500 and intact.stat().st_ino == inode


def test_only_pools_use_format_version_2(generator, tmp_path):
    merged = merge(generator.generate_shard("1/1", 1), tmp_path / "merged").folder
    pool = merge(merged, tmp_path / "pool", pool=True).folder
    files = [
        *(directory / "manifest.json" for directory in (generator.root, merged, pool)),
        merged / "records/000000.json",
    ]
    assert [json.loads(path.read_bytes())["format_version"] for path in files] == [1, 1, 2, 1]


@pytest.mark.parametrize("name", RENDERED)
def test_stored_dataset_is_relabelled_from_its_records(unpack_dataset, name):
    root = unpack_dataset(name)
    before, original_files = read_manifest(root), FakeGenerator(root).read_deterministic_files()

    def relabel(*settings):
        return render(before.name, root, frames=before.summary.frames, seed=before.seed, settings=settings)

    result = relabel("labels.classes={goose: bird}", "labels.yolo=segment")
    after = result.manifest
    assert (result.new_frames, result.failures) == (0, ())
    assert (after.fingerprint, after.versions) == (before.fingerprint, before.versions)
    assert after.recipe["image"] == before.recipe["image"]
    assert after.summary.animals == before.summary.animals
    assert {label.category for image in open_dataset(root).images for label in image.annotations} == {"bird"}
    assert verify(root).ok

    relabel()
    files = FakeGenerator(root).read_deterministic_files()
    assert all(files[name] == content for name, content in original_files.items() if "seqinfo" not in name)
    assert len(list(root.glob("mot/*/img1/*.jpg"))) == sum(clip.frames for clip in before.clips)


@pytest.mark.parametrize("setting", ["image.width=320", "animals.curious=0.5", "video.fps=3"])
def test_stored_dataset_rejects_an_option_that_relabelling_cannot_apply(synth, unpack_dataset, setting):
    root = unpack_dataset("format_1")
    manifest, before = read_manifest(root), FakeGenerator(root).read_files()
    options = "--frames", 3, "--seed", manifest.seed, "--set=labels.yolo=segment", f"--set={setting}"
    result = synth("render", manifest.name, "--out", root, *options)
    assert result.status == 2 and "Another generator version" in result.err
    assert f"  {re.split('[.=]', setting)[0]}" in result.err
    assert FakeGenerator(root).read_files() == before
