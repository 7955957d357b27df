"""Runs each page's commands in order in an empty directory, with scaled-down workloads."""

import pytest

from herdsynth.cli import main
from tests.docs.downscaling import downscale_workloads
from tests.docs.pages import PAGES, find_code_blocks, iter_steps
from tests.docs.sample_files import create_input_artifacts, create_input_files, find_input_names
from tests.docs.skipped_commands import get_skip_reason

pytestmark = pytest.mark.usefixtures("reuse_workers")

PAGES_WITH_COMMANDS = [
    pytest.param(page, marks=() if page == "README.md" else pytest.mark.slow)
    for page in PAGES
    if find_code_blocks(page, "sh", "python")
]


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("artifacts")


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS)
def test_page_commands_succeed(page, cache_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    downscale_workloads(monkeypatch)
    names = {}
    for step in iter_steps(page):
        if reason := get_skip_reason(step):
            print(f"{step} is not run: it {reason}.")
            continue
        print(step)
        create_input_files(find_input_names(step))
        create_input_artifacts(find_input_names(step), cache_directory)
        if step.code:
            exec(compile(step.code, step.location, "exec"), names)
        else:
            assert main(step.arguments[1:]) == 0, step
