"""The package as users get it: outside the checkout, in an environment without torch."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.set_up import CONSTRAINTS, ROOT, can_run, get_executable

pytestmark = pytest.mark.slow


def run_command(*arguments, cwd):
    process = subprocess.run(
        [str(argument) for argument in arguments], cwd=cwd, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are tested."""
    dist = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--outdir", dist, cwd=ROOT)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    run_command(sys.executable, "-m", "venv", directory, cwd=directory)
    return directory


def test_wheel_contains_every_recipe_asset_and_template(wheel):
    tracked = run_command(
        "git", "ls-files", "assets", "recipes", "synth", "trainers", "blender_scenes", cwd=ROOT
    )
    expected = {
        f"synth/shipped/{name}" if name.startswith(("assets", "recipes")) else name
        for name in tracked.split()
    }
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_renders_without_torch(source, wheel, environment, tmp_path):
    python, synth = get_executable(environment, "python"), get_executable(environment, "synth")
    package = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    run_command(python, "-m", "pip", "uninstall", "--yes", "herdsynth", cwd=tmp_path)
    run_command(python, "-m", "pip", "install", "--constraint", ROOT / CONSTRAINTS, package, cwd=tmp_path)
    assert not can_run(python, "import torch")
    recipes = json.loads(run_command(synth, "recipes", "--json", cwd=tmp_path))["recipes"]
    assert all(Path(recipe["path"]).is_relative_to(environment) for recipe in recipes)

    small = ["--set", "image={width: 160, height: 160, quality: draft}", "--set", "animals.count=8"]
    run_command(synth, "render", "landes_dense", "--frames", 1, "--workers", 1, *small, cwd=tmp_path)
    dataset = tmp_path / "datasets" / "landes_dense"
    run_command(synth, "verify", dataset, cwd=tmp_path)
    assert len(list(dataset.glob("images/*/*.jpg"))) == 1
    assert (dataset / "report.html").is_file()
