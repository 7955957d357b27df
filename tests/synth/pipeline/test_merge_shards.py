"""`synth merge` on shards, with frames from FakeGenerator."""

import json
import shutil
from itertools import count

import pytest

from synth import InputError, merge, verify
from synth.datasets.annotations import Sample
from synth.datasets.manifest import Shard
from synth.datasets.records import write_sample
from synth.datasets.writer import open_for_render
from tests.fake_generator import copy_as_ci_artefact, interrupt_after_writes

# FakeGenerator's frame N has pitch N.
STEEP_TARGET = {"name": "steep", "when": {"pitch": [10, 99]}, "at_least": 0.5}


@pytest.fixture
def shards(fake_dataset):
    return [fake_dataset(f"s{number}").generate_shard(f"{number}/3", 7) for number in (1, 2, 3)]


@pytest.fixture
def get_merge_error(synth, tmp_path):
    def get_merge_error(*directories):
        result = synth("merge", *directories, "--out", tmp_path / "out")
        assert result.status == 2 and not (tmp_path / "out").exists()
        return result.err.replace(f"{tmp_path}/", "")

    return get_merge_error


@pytest.mark.parametrize(("frames", "shard_count"), [(7, 3), (2, 5), (4, 1)])
def test_merge_equals_unsharded_dataset_for_any_input_order(fake_dataset, tmp_path, frames, shard_count):
    expected_manifest = fake_dataset("whole").generate_dataset(frames)
    shards = [
        fake_dataset(f"s{number}").generate_shard(f"{number}/{shard_count}", frames)
        for number in range(shard_count, 0, -1)
    ]
    copies = [copy_as_ci_artefact(directory, tmp_path / "ci" / directory.name) for directory in shards]
    assert all(verify(directory).ok for directory in copies)
    before = fake_dataset("ci").read_files()

    result = merge(copies, fake_dataset("out").root)
    assert (result.new_frames, result.failures, result.manifest) == (frames, (), expected_manifest)
    assert fake_dataset("out").read_deterministic_files() == fake_dataset("whole").read_deterministic_files()
    assert verify(result.folder).ok and fake_dataset("ci").read_files() == before


def test_merged_dataset_extends_by_rendering_or_longer_shards(fake_dataset, shards):
    fake_dataset("whole").generate_dataset(11)
    rendered, merged_twice = fake_dataset("rendered"), fake_dataset("again")
    merge(shards, rendered.root)
    rendered.generate_dataset(11)
    assert rendered.generated_indices == [7, 8, 9, 10]
    merge(shards, merged_twice.root)
    result = merge(
        [fake_dataset(f"s{number}").generate_shard(f"{number}/3", 11) for number in (1, 2, 3)],
        merged_twice.root,
    )
    assert (result.new_frames, result.manifest.seconds) == (4, {"draw": 11})
    assert (
        rendered.read_deterministic_files()
        == merged_twice.read_deterministic_files()
        == fake_dataset("whole").read_deterministic_files()
    )


def test_interrupted_shard_resumes_from_ci_artefact(fake_dataset, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after_writes(patch, 5)  # 2 manifests, an image and its record, and one more image
        fake_dataset("stopped").generate_shard("2/3", 9)
    moved = fake_dataset("moved")
    copy_as_ci_artefact(fake_dataset("stopped").root, moved.root)
    assert verify(moved.generate_shard("2/3", 9)).ok and moved.generated_indices == [4, 7]


def test_merge_resumes_after_interruption_at_any_write(fake_dataset, monkeypatch):
    shards, out = (
        [fake_dataset(f"s{number}").generate_shard(f"{number}/2", 2) for number in (1, 2)],
        fake_dataset("out"),
    )
    expected_manifest = fake_dataset("whole").generate_dataset(2)
    for write_count in count():
        shutil.rmtree(out.root, ignore_errors=True)
        with monkeypatch.context() as patch:
            interrupt_after_writes(patch, write_count)
            try:
                merge(shards, out.root)
                break
            except KeyboardInterrupt:
                assert not write_count or verify(out.root).ok == (write_count == 14)
        assert merge(shards, out.root).manifest == expected_manifest
        assert out.read_deterministic_files() == fake_dataset("whole").read_deterministic_files()
    assert write_count == 15  # 2 manifests, 2 x 3 files of a frame, 3 COCO, data.yaml, 2 manifests, report


@pytest.mark.parametrize(
    ("change", "expected_difference"),
    [
        ({"fingerprint": "f1", "seed": 7}, "seed: 0 -> 7"),
        ({"fingerprint": "f1", "versions": {"bpy": "5.0"}}, 'versions.bpy: "4.5" -> "5.0"'),
        ({"fingerprint": "f1", "fingerprint_parts": {"species": "s1"}}, "species: its content differs"),
        ({"labels": {"min_pixels": 40}}, "labels.min_pixels: 16 -> 40"),
    ],
)
def test_shard_of_other_dataset_is_rejected_with_difference(
    fake_dataset, shards, get_merge_error, change, expected_difference
):
    first, difference, _ = get_merge_error(
        *shards[:2], fake_dataset("other").generate_shard("3/3", 7, **change)
    ).splitlines()
    assert first.startswith("Shard 1/3 (s1) and Shard 3/3 (other) have different")
    assert difference == f"  {expected_difference}"


def test_error_lists_missing_shards(fake_dataset, shards, get_merge_error):
    assert "Shard 2/3 is missing" in get_merge_error(shards[0], shards[2])
    assert "Shards 1-4, 6, 7 of 7 are missing" in get_merge_error(
        fake_dataset("only").generate_shard("5/7", 2)
    )


def test_error_lists_all_problems(fake_dataset, get_merge_error):
    s1, s2, s3, s4 = (fake_dataset(f"s{number}").generate_shard(f"{number}/6", 12) for number in (1, 2, 3, 4))
    (s2 / "images/val/000007.jpg").write_bytes(b"truncated")
    (s3 / "records/000002.json").unlink()
    with open_for_render(s4, fake_dataset("s4").make_origin(shard=Shard.parse("4/6", 12))):
        error = get_merge_error(
            s1,
            shutil.copytree(s1, s1.with_name("copy")),
            s2,
            s3,
            s4,
            fake_dataset("s5").generate_shard("5/6", 6),
        )
    for expected_message in (
        "Shard 1/6 is duplicated: s1 and copy",
        "Shard 2/6 (s2) has damaged files: images/val/000007.jpg.",
        "Shard 3/6 (s3) has damaged files: records/000002.json.",
        "Shard 4/6 (s4) is unfinished",
        "Shard 5/6 (s5) is too short",
        "Shard 6/6 is missing",
    ):
        assert expected_message in error


def test_inputs_outside_shard_set_are_rejected(fake_dataset, shards, get_merge_error, tmp_path):
    assert "different shard counts" in get_merge_error(*shards, fake_dataset("half").generate_shard("1/2", 7))
    assert "whole is a whole dataset, not a shard" in get_merge_error(
        *shards, fake_dataset("whole").generate_nightly(0)
    )
    assert "nowhere is not a directory" in get_merge_error(*shards, tmp_path / "nowhere")
    assert "but contains half" in get_merge_error(tmp_path)


def test_record_with_image_path_outside_dataset_is_rejected(shards, get_merge_error):
    record = shards[0] / "records/000000.json"
    record.write_bytes(record.read_bytes().replace(b"images/train/", b"../s1/images/train/"))
    assert "has damaged files: records/000000.json" in get_merge_error(*shards)


@pytest.mark.parametrize("out", ["s1", "s1/merged", ".", "other"])
def test_output_cannot_overlap_input_or_other_dataset(fake_dataset, shards, tmp_path, out):
    fake_dataset("other").generate_nightly(5)
    before = fake_dataset(".").read_files()
    with pytest.raises(InputError, match="--out"):
        merge(shards, tmp_path / out)
    assert fake_dataset(".").read_files() == before


def test_failed_sample_is_copied_and_reported(fake_dataset, synth):
    first, second, out = fake_dataset("s1").generate_shard("1/2", 2), fake_dataset("s2"), fake_dataset("out")
    with open_for_render(second.root, second.make_origin(shard=Shard.parse("2/2", 2))) as dataset:
        write_sample(second.root, Sample(1, "val", failure="timed out"), [], {})
        dataset.finalise_dataset(2)
    result = synth("merge", first, second.root, "--out", out.root, "--json")
    assert (result.status, json.loads(result.out)["frames"]) == (1, 1)
    assert "Frame 1 failed: timed out." in result.err
    assert merge([first, second.generate_shard("2/2", 2)], out.root).manifest.complete


@pytest.mark.parametrize(("frames", "status"), [(19, 1), (20, 0)])
def test_coverage_is_evaluated_on_merged_dataset(fake_dataset, synth, frames, status):
    shards = [
        fake_dataset(f"s{number}").generate_shard(f"{number}/4", frames, recipe={"coverage": [STEEP_TARGET]})
        for number in (1, 2, 3, 4)
    ]
    result = synth("merge", *shards, "--out", fake_dataset("out").root)
    assert (result.status, "Target steep is not met" in result.err) == (status, bool(status))
    assert verify(fake_dataset("out").root).ok
