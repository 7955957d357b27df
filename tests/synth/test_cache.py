import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest

from synth import cache
from synth.cache import compute_source_digest, get_cache_directory, load_or_build_arrays


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERDSYNTH_CACHE", str(tmp_path / "cache"))


def build_arrays():
    return {"grid": np.arange(24, dtype=np.float32).reshape(2, 3, 4), "size": np.array(1.5)}


def fail_if_called():
    pytest.fail("the cached arrays were rebuilt")


def assert_expected_arrays(actual):
    assert actual.keys() == build_arrays().keys()
    for name, array in build_arrays().items():
        assert actual[name].dtype == array.dtype
        assert np.array_equal(actual[name], array)


def test_cache_hit_does_not_rebuild():
    load_or_build_arrays("any / text: at all", build_arrays)
    assert_expected_arrays(load_or_build_arrays("any / text: at all", fail_if_called))


def test_different_keys_have_separate_entries():
    load_or_build_arrays("one", build_arrays)
    assert load_or_build_arrays("two", lambda: {"other": np.ones(1)}).keys() == {"other"}


def test_corrupt_or_truncated_entry_is_rebuilt():
    load_or_build_arrays("key", build_arrays)
    (path,) = get_cache_directory().iterdir()
    original = path.read_bytes()
    for offset in range(len(original)):
        for corrupt in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 0x41]) + original[offset + 1 :],
        ):
            path.write_bytes(corrupt)
            assert_expected_arrays(load_or_build_arrays("key", build_arrays))


def test_unwritable_cache_still_returns_arrays(tmp_path):
    (tmp_path / "cache").write_text("a file, not a directory", encoding="utf-8")
    assert_expected_arrays(load_or_build_arrays("key", build_arrays))


def test_eviction_removes_least_recently_used_entry_and_spares_other_files(monkeypatch):
    load_or_build_arrays("recent", build_arrays)
    load_or_build_arrays("stale", build_arrays)
    for path in get_cache_directory().iterdir():
        os.utime(path, (1, 1))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2 * path.stat().st_size)
    unrelated_file = get_cache_directory() / "unrelated.npz"
    unrelated_file.write_bytes(bytes(10_000))
    load_or_build_arrays("recent", fail_if_called)
    load_or_build_arrays("new", build_arrays)
    assert len(list(get_cache_directory().iterdir())) == 3
    assert unrelated_file.exists()
    load_or_build_arrays("recent", fail_if_called)
    load_or_build_arrays("new", fail_if_called)


def test_concurrent_workers_can_write_the_same_entries():
    keys = [str(number // 4) for number in range(80)]
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        for actual in pool.map(partial(load_or_build_arrays, build=partial(dict, build_arrays())), keys):
            assert_expected_arrays(actual)
    assert len(list(get_cache_directory().iterdir())) == 20


def test_source_digest_changes_with_the_source(tmp_path):
    (tmp_path / "module.py").write_text("x = 1", encoding="utf-8")
    before = compute_source_digest(tmp_path)
    (tmp_path / "module.py").write_text("x = 2", encoding="utf-8")
    assert compute_source_digest(tmp_path) != before


@pytest.mark.parametrize("name", [".", "missing"])
def test_source_digest_rejects_a_directory_without_source(tmp_path, name):
    (tmp_path / "notes.txt").write_text("not source", encoding="utf-8")
    with pytest.raises(FileNotFoundError, match="no Python source files"):
        compute_source_digest(tmp_path / name)
