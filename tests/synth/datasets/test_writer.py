"""Locking, resuming, extending and relabelling a dataset directory."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from synth.datasets.annotations import Sample
from synth.datasets.folder import open_dataset
from synth.datasets.records import write_sample
from synth.datasets.verification import verify
from synth.datasets.writer import open_for_render
from synth.errors import InputError

IGNORED_FILES = (".DS_Store", "labels/train.cache", "images/train/._000000.jpg", "records/.DS_Store")


@pytest.mark.parametrize("name", ["notes.txt", "images/train/000000.jpg", "manifest.json", "video.partial"])
def test_directory_with_unrelated_files_is_rejected_and_unchanged(generator, name):
    (generator.root / name).parent.mkdir(parents=True)
    (generator.root / name).write_text('{"user data": true}')
    before = sorted(generator.root.rglob("*")), generator.read_files()
    with pytest.raises(InputError, match=f"already contains {name}"):
        generator.generate_dataset(2)
    assert (sorted(generator.root.rglob("*")), generator.read_files()) == before


def test_file_as_output_directory_is_rejected(generator):
    generator.root.write_text("user data")
    with pytest.raises(InputError, match="is a file"):
        generator.generate_dataset(1)


@pytest.mark.parametrize(
    ("change", "expected_difference"),
    [
        ({"seed": 7}, "seed: 0 -> 7"),
        ({"recipe": {"animals": {"count": 5}}}, "animals.count: [1, 3] -> 5"),
        ({"versions": {"bpy": "5.0"}}, 'versions.bpy: "4.5" -> "5.0"'),
        ({"fingerprint_parts": {"species": "s1"}}, "species: its content differs"),
    ],
)
def test_different_fingerprint_is_rejected_with_the_difference(generator, change, expected_difference):
    generator.generate_dataset(2)
    before = generator.read_files()
    with pytest.raises(InputError) as error:
        generator.generate_dataset(4, fingerprint="f1", **change)
    assert str(error.value).splitlines()[1:-1] == [f"  {expected_difference}"]
    assert generator.read_files() == before


def test_records_from_another_dataset_are_rejected(generator, other_generator):
    generator.generate_dataset(3, fingerprint="f1")
    other_generator.generate_dataset(2)
    shutil.copytree(other_generator.root, generator.root, dirs_exist_ok=True)
    before = generator.read_deterministic_files()
    with pytest.raises(InputError, match=r"000002\.json was copied in"):
        generator.generate_dataset(2)
    assert generator.read_deterministic_files() == before


def test_directory_is_locked_during_a_run(generator):
    with (
        open_for_render(generator.root, generator.make_origin()),
        pytest.raises(InputError, match="Another process"),
    ):
        generator.generate_dataset(1)
    assert generator.generate_dataset(1).complete


def test_smaller_frame_count_deletes_nothing(generator):
    generator.generate_dataset(6)
    before = generator.read_files()
    assert generator.generate_dataset(2).summary.frames == 6
    assert generator.read_files() == before


def test_extending_gives_the_same_files_as_one_run(generator, other_generator):
    generator.generate_dataset(4)
    generator.generate_dataset(9)
    other_generator.generate_dataset(9)
    assert generator.generated_indices == [4, 5, 6, 7, 8]
    assert generator.read_files() == other_generator.read_files()
    documents = [json.loads(path.read_text()) for path in generator.root.glob("annotations/*")]
    assert len({entry["id"] for document in documents for entry in document["annotations"]}) == 8 * 3


@pytest.mark.parametrize("name", ["records/000001.json", "images/val/000001.jpg"])
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:-99] + bytes(90) + content[-9:],
    ],
)
def test_corrupt_record_or_image_regenerates_only_its_frame(generator, name, corrupt):
    generator.generate_dataset(3)
    before = generator.read_deterministic_files()
    (generator.root / name).write_bytes(corrupt(before[name]))
    assert generator.generate_dataset(1).complete
    assert generator.generated_indices == [1]
    assert generator.read_deterministic_files() == before


@pytest.mark.parametrize("name", ["manifest.json", "data.yaml", "labels/val/000001.txt"])
def test_truncated_derived_file_is_rewritten_without_rendering(generator, name):
    generator.generate_dataset(3)
    before = generator.read_files()
    (generator.root / name).write_bytes(before[name][:20])
    generator.generate_dataset(3)
    assert generator.generated_indices == []
    assert generator.read_files() == before


def test_full_disk_at_any_write_loses_no_completed_frame(generator, other_generator, monkeypatch):
    other_generator.generate_dataset(4)
    write_bytes, remaining_writes = Path.write_bytes, 0

    def write_until_disk_is_full(path, content):
        nonlocal remaining_writes
        remaining_writes -= 1
        write_bytes(path, content[: len(content) // 2] if remaining_writes < 0 else content)
        if remaining_writes < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    for write_limit in range(16):  # 2 manifests, 3 images and records, 4 label files, data.yaml, 2 manifests
        shutil.rmtree(generator.root, ignore_errors=True)
        generator.generate_dataset(1)
        (generator.root / "labels/train/000000.txt").unlink()
        remaining_writes = write_limit
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", write_until_disk_is_full)
            if write_limit == 15:
                assert generator.generate_dataset(4).complete
                break
            with pytest.raises(OSError, match="No space"):
                generator.generate_dataset(4)
        assert not verify(generator.root).ok
        completed = {int(path.stem) for path in generator.root.glob("records/*.json")}
        generator.generate_dataset(4)
        assert set(generator.generated_indices) == {0, 1, 2, 3} - completed
        assert generator.read_deterministic_files() == other_generator.read_deterministic_files()


def test_partial_files_are_deleted_and_orphaned_images_moved(generator):
    generator.generate_dataset(2)
    (generator.root / "images/train/.000003.jpg.4242.partial").write_bytes(b"half")
    (generator.root / "images/train/000003.jpg").write_bytes(b"an image whose record was never written")
    generator.generate_dataset(2)
    assert not list(generator.root.rglob("*.partial"))
    assert (generator.root / "set_aside/images/train/000003.jpg").is_file()
    assert verify(generator.root).ok


def test_ignored_files_are_preserved_and_have_no_effect(generator):
    generator.root.mkdir()
    (generator.root / ".DS_Store").write_text("metadata")
    generator.generate_dataset(2)
    for name in IGNORED_FILES:
        (generator.root / name).write_text("metadata")
    assert generator.generate_dataset(3).complete
    assert generator.generated_indices == [2]
    assert verify(generator.root).ok
    assert len(open_dataset(generator.root).images) == 3
    assert {generator.read_files()[name] for name in IGNORED_FILES} == {b"metadata"}


def test_failed_sample_is_recorded_and_retried_when_requested(generator):
    generator.generate_dataset(2)
    with open_for_render(generator.root, generator.make_origin()) as directory:
        write_sample(generator.root, Sample(2, "test", failure="timed out"), [], {})
        manifest = directory.finalise_dataset(3)
    assert not manifest.complete
    assert [(failed.take, failed.reason) for failed in manifest.failed] == [(2, "timed out")]
    assert "records/000002.json: incomplete (timed out)" in map(str, verify(generator.root).problems)

    assert generator.generate_dataset(2).failed == []
    assert verify(generator.root).ok
    assert generator.generate_dataset(3).complete
    assert generator.generated_indices == [2]


def test_newer_format_is_rejected_and_unchanged(generator):
    generator.generate_dataset(1)
    (generator.root / "manifest.json").write_text('{"format_version": 99}')
    before = generator.read_files()
    with pytest.raises(InputError, match="Upgrade herdsynth"):
        generator.generate_dataset(1)
    assert generator.read_files() == before


@pytest.fixture
def generate_with_version(generator):
    """Generate with a generator version. Version 1 has already written three frames."""

    def generate(version, frames=3, count=5, **changes):
        return generator.generate_dataset(
            frames,
            fingerprint=f"f{version}",
            fingerprint_parts={"versions": str(version), "species": str(version)},
            recipe={"frames": frames, "count": count, f"setting_of_version_{version}": True},
            **changes,
        )

    generate(1)
    return generate


def test_other_version_relabels_idempotently_and_keeps_the_provenance(generator, generate_with_version):
    for _ in range(2):
        manifest = generate_with_version(2, labels={"classes": {"goose": None}})
        assert (manifest.fingerprint, manifest.complete, manifest.summary.animals) == ("f1", True, 6)
        assert manifest.recipe["labels"]["classes"] == {"goose": None}
    assert generate_with_version(1).summary.animals == 9
    assert generator.generated_indices == []


def test_other_version_warns_of_ignored_settings(generate_with_version, caplog):
    assert generate_with_version(2, count=6, labels={"yolo": "segment"}).recipe["count"] == 5
    assert "ignores these changed settings: count: 5 -> 6." in caplog.text


def test_other_version_warns_of_a_new_setting_in_a_recipe_file(generate_with_version, caplog):
    generate_with_version(2, file_keys=("setting_of_version_2",))
    assert "ignores these changed settings: setting_of_version_2: null -> true." in caplog.text


def test_other_version_does_not_replace_a_damaged_frame(generator, generate_with_version):
    (generator.root / "images/val/000001.jpg").unlink()
    assert not generate_with_version(2, labels={"yolo": "segment"}).complete
    assert generator.generated_indices == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frames": 4}, "cannot be extended. Pass --frames 3"),
        ({"count": 6}, "count: 5 -> 6"),
        ({"count": 6, "option_keys": ("count",), "labels": {"yolo": "segment"}}, "count: 5 -> 6"),
        ({"option_keys": ("setting_of_version_2",)}, "setting_of_version_2: null -> true"),
        ({"seed": 7, "labels": {"yolo": "segment"}}, "seed: 0 -> 7"),
        ({"name": "other", "labels": {"yolo": "segment"}}, "another fingerprint"),
    ],
)
def test_other_version_can_only_relabel(generator, generate_with_version, changes, message):
    before = generator.read_files()
    with pytest.raises(InputError, match=message):
        generate_with_version(2, **changes)
    assert generator.read_files() == before
