import shutil
from types import SimpleNamespace

import pytest

from synth import check, verify
from synth.datasets.manifest import read_manifest
from synth.pipeline import render as render_module
from synth.pipeline.render import estimate_frame_bytes, require_render_space


@pytest.fixture
def set_free_bytes(monkeypatch):
    return lambda size: monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size))


def test_estimate_is_close_to_actual_frame_size(rendered, tiny, monkeypatch):
    monkeypatch.setattr(render_module, "FILESYSTEM_BLOCK_BYTES", 0)  # padding would dominate tiny frames
    manifest = read_manifest(rendered)
    actual_bytes = sum(file.size for file in manifest.checksums.values()) / manifest.summary.frames
    assert 0.67 < estimate_frame_bytes(check("landes_dense", tiny).recipe) / actual_bytes < 1.5


def test_insufficient_space_fails_before_writing(synth, set_free_bytes, tmp_path):
    set_free_bytes(300e6)
    result = synth("render", "landes_dense", "--frames", 10_000, "--out", tmp_path / "new" / "flock")
    assert result.status == 1 and not list(tmp_path.iterdir())
    assert "GB more, and its disk has 300 MB free" in result.err and "fewer --frames" in result.err


def test_rejected_extension_keeps_dataset_valid_and_finalising_needs_no_space(
    synth, render_args, rendered, set_free_bytes, tmp_path
):
    directory = shutil.copytree(rendered, tmp_path / "flock")
    set_free_bytes(0)
    assert synth(*render_args, "--out", directory, "--frames", 5000).status == 1
    assert verify(directory).ok
    assert synth(*render_args, "--out", directory).status == 0


def test_marginal_space_warns_and_counts_only_missing_frames(set_free_bytes, rendered, caplog):
    recipe = check("landes_dense").recipe
    set_free_bytes(70 * estimate_frame_bytes(recipe))
    with caplog.at_level("INFO", "synth"):
        require_render_space(rendered, recipe, range(110))
    needed_mb = (render_module.REPORT_AND_MANIFEST_BYTES + 100 * estimate_frame_bytes(recipe)) / 1e6
    assert f"needs about {needed_mb:.0f} MB more" in caplog.text and "If it fills up" in caplog.text
