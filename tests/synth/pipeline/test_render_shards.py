"""`synth render --shard`, with real frames."""

import json

import pytest

from synth import InputError, merge, render, verify
from synth.datasets.manifest import Shard, list_shard_samples
from tests.fake_generator import FakeGenerator, copy_as_ci_artefact

pytestmark = pytest.mark.usefixtures("reuse_workers")

UNREACHABLE_TARGET = "coverage=[{name: vast, of: clips, when: {count: [900, 999]}, at_least: 1}]"
SMALL_SETTINGS = ["image={width: 128, height: 64}", "camera.hfov_deg=30"]
LABELS_ONLY_SETTINGS = [
    *SMALL_SETTINGS,
    "video.fps=30",
    "video.clip_frames=60",
    "video.labels_only=true",
    UNREACHABLE_TARGET,
]


def render_shards(shard_count, directory, recipe, **options):
    results = [
        render(recipe, directory / f"{number}", shard=f"{number}/{shard_count}", workers=1, **options)
        for number in range(1, shard_count + 1)
    ]
    copies = [
        copy_as_ci_artefact(result.folder, directory / f"ci{number}") for number, result in enumerate(results)
    ]
    assert not any(result.failures for result in results) and all(verify(shard).ok for shard in copies)
    return copies


def test_merged_shards_equal_unsharded_dataset(rendered, tiny, tmp_path):
    result = merge(render_shards(3, tmp_path, "landes_dense", frames=10, settings=tiny), tmp_path / "merged")
    assert not result.failures
    assert (
        FakeGenerator(result.folder).read_deterministic_files()
        == FakeGenerator(rendered).read_deterministic_files()
    )
    assert render("landes_dense", result.folder, frames=10, settings=tiny).new_frames == 0


def test_video_shards_contain_whole_clips_and_only_merge_evaluates_coverage(tmp_path):
    unsharded = render(
        "landes_passage", tmp_path / "whole", frames=200, settings=LABELS_ONLY_SETTINGS, workers=1
    )
    shards = render_shards(2, tmp_path, "landes_passage", frames=200, settings=LABELS_ONLY_SETTINGS)
    assert sorted(path.name for path in shards[1].glob("mot/*")) == ["clip000001", "clip000003"]
    result = merge(shards, tmp_path / "merged")
    assert (
        FakeGenerator(result.folder).read_deterministic_files()
        == FakeGenerator(unsharded.folder).read_deterministic_files()
    )
    assert result.failures == unsharded.failures and "Target vast is not met" in result.failures[0]


@pytest.mark.slow
def test_merged_video_shards_have_identical_mp4_files(tmp_path):
    options = {"frames": 5, "settings": [*SMALL_SETTINGS, "video.fps=2", "video.clip_frames=2"]}
    unsharded = render("landes_passage", tmp_path / "whole", workers=1, **options)
    result = merge(render_shards(2, tmp_path, "landes_passage", **options), tmp_path / "merged")
    assert len(list(result.folder.glob("videos/*.mp4"))) == 3
    assert (
        FakeGenerator(result.folder).read_deterministic_files()
        == FakeGenerator(unsharded.folder).read_deterministic_files()
    )


def test_empty_shard_is_valid_and_has_own_directory(synth, render_args, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = synth(*render_args, "--shard", "11/12", "--json")
    output = json.loads(result.out)
    assert (result.status, output["frames"], output["shard"]) == (0, 0, "11/12")
    assert verify("datasets/landes_dense-11-of-12").ok
    for shard_option in (["--shard", "12/12"], []):
        result = synth(*render_args, *shard_option, "--out", output["out"])
        assert result.status == 2 and "contains shard 11/12, not" in result.err


@pytest.mark.parametrize("shard", ["0/3", "4/3", "3", "1/0", "a/b", "1.5/3", "", "1/" + "9" * 5000])
def test_invalid_shard_is_rejected(shard, tmp_path):
    with pytest.raises(InputError, match="--shard must be I/N"):
        render("landes_dense", tmp_path / "out", shard=shard)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("samples_per_clip", [1, 3])
@pytest.mark.parametrize("shard_count", [1, 2, 7])
def test_shards_partition_samples_by_clip(shard_count, samples_per_clip):
    for sample_count in range(1, 25):
        parts = [
            list_shard_samples(
                Shard.parse(f"{number + 1}/{shard_count}", sample_count, samples_per_clip), sample_count
            )
            for number in range(shard_count)
        ]
        assert sorted(index for part in parts for index in part) == list(range(sample_count))
        assert all(
            index // samples_per_clip % shard_count == number
            for number, part in enumerate(parts)
            for index in part
        )
