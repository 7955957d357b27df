import pytest

import synth
from benchmarks.measurement import monitor_render
from benchmarks.soak import run_soak


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["landes_dense", "geese_outdoors"])
def test_worker_memory_is_constant_over_500_frames(recipe, tmp_path):
    measurements = monitor_render(tmp_path, "render", recipe, "--frames", 500, "--workers", 1)
    early_peak, late_peak = (
        max(measurement.peak_bytes for measurement in half)
        for half in (measurements[:250], measurements[250:])
    )
    assert late_peak < min(1e9, 1.05 * early_peak)
    assert synth.verify(tmp_path).ok


@pytest.mark.slow
def test_10000_frames_complete_with_constant_memory_despite_kills(tmp_path):
    result = run_soak(tmp_path)
    assert result.worker_kill_count >= 35
    assert not result.errors
