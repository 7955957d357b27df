import logging
import os
import signal
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from herdsynth.cli import main
from synth import render
from tests.worker_reuse import WorkerCache

# Bodies are keyed by their content, so test runs can share them; the user's own cache is left alone.
os.environ.setdefault("HERDSYNTH_CACHE", str(Path(__file__).parent.parent / ".herdsynth_cache"))
os.environ["YOLO_OFFLINE"] = "true"
# A background job inherits an ignored SIGINT and passes that on to its children, which tests interrupt.
# A handler, unlike SIG_IGN, is reset to the default action in a child.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_TEST_TIMEOUT_S = 7200
TINY = (
    "image={width: 160, height: 128, quality: standard}",
    "animals.count=[4, 12]",
    "camera.mount.height_m=[2, 2.5]",
    "camera.focal_mm=[28, 40]",
    "camera={lens_dirt: 0, video_compression: 0}",
    "animals.huddling=0",
    "coverage=[]",
)


def pytest_collection_modifyitems(items):
    # These modules are short, so with them last the xdist workers finish at nearly the same time.
    items.sort(key=lambda item: item.nodeid.startswith("tests/synth/importing/"))
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(SLOW_TEST_TIMEOUT_S))


@pytest.fixture(scope="session")
def tiny():
    """Settings that make a frame of landes_dense cheap."""
    return list(TINY)


@pytest.fixture(scope="session")
def worker_cache():
    cache = WorkerCache()
    yield cache
    cache.stop_workers()


@pytest.fixture(scope="session")
def rendered(tmp_path_factory, worker_cache):
    """A real dataset of ten tiny frames. Copy it before changing it."""
    with patch("synth.workers.pool.WorkerProcess", worker_cache.acquire_worker):
        result = render(
            "landes_dense", tmp_path_factory.mktemp("rendered"), frames=10, settings=TINY, workers=1
        )
    assert not result.failures
    return result.folder


@pytest.fixture(scope="module")
def reuse_workers(worker_cache):
    """Share worker processes between tests. A test that changes the environment still gets new ones."""
    with patch("synth.workers.pool.WorkerProcess", worker_cache.acquire_worker):
        yield


@pytest.fixture
def synth(capsys, caplog):
    """Run the CLI in this process. The result's `err` includes the log messages."""

    def run_cli(*arguments):
        capsys.readouterr()
        caplog.clear()
        try:
            with caplog.at_level(logging.INFO, "synth"):
                status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err="".join(f"{line}\n" for line in caplog.messages) + err
        )

    return run_cli
