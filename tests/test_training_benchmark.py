import pytest

from benchmarks.training import run_benchmark


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["yolo26n", "yolo11n"])
def test_both_trainers_are_timed_on_the_same_network(tmp_path, architecture):
    options = {"input_px": 64, "batch": 2, "warm_up_steps": 1, "steps": 2, "architecture": architecture}
    stock, ours = run_benchmark(tmp_path, device="cpu", **options)
    assert f"{stock.cost.cpu_s / ours.cost.cpu_s:.2f} times as fast" in ours.note
