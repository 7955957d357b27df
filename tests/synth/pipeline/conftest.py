import os
import subprocess
import sys
import time
from textwrap import indent

import psutil
import pytest

from tests.fake_generator import FakeGenerator

RENDER_HOOK_TEMPLATE = """\
import os, sys, time
if "synth.workers.main" in sys.orig_argv:
    from synth.pipeline import sample_renderer
    original_render_sample = sample_renderer.render_sample
    def render_sample(context, job, assignment):
        sample_index = assignment.index
{}
        return original_render_sample(context, job, assignment)
    sample_renderer.render_sample = render_sample
"""


@pytest.fixture
def render_args(tiny):
    """The command-line arguments that produce the `rendered` dataset, without --out."""
    return ["render", "landes_dense", "--frames", 10, *(f"--set={setting}" for setting in tiny)]


@pytest.fixture
def set_sitecustomize(tmp_path, monkeypatch):
    """Run Python source at the start-up of every subprocess."""

    def set_sitecustomize(source):
        directory = tmp_path / "site"
        directory.mkdir(exist_ok=True)
        (directory / "sitecustomize.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    return set_sitecustomize


@pytest.fixture
def set_render_hook(set_sitecustomize):
    """Run Python source in every worker before each sample. It can use `sample_index`, os, sys and time."""
    return lambda source: set_sitecustomize(RENDER_HOOK_TEMPLATE.format(indent(source, " " * 8)))


@pytest.fixture
def wait_until():
    def wait_until(condition, timeout_s=300):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait_until


@pytest.fixture
def start_command(wait_until):
    """Start `synth` in a subprocess. Return the process and its descendants once `until()` is true."""
    processes = []

    def start_command(arguments, until):
        command = [sys.executable, "-m", "herdsynth", *map(str, arguments)]
        process = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ
        )
        processes.append(process)
        wait_until(lambda: until() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        return process, process.children(recursive=True)

    yield start_command
    for process in processes:
        if process.poll() is None:
            process.kill()
        process.communicate()


@pytest.fixture
def fake_dataset(tmp_path):
    """Return a FakeGenerator for the named directory under `tmp_path`."""
    return lambda name: FakeGenerator(tmp_path / name)
