import os
import shlex
import shutil
import subprocess
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts import set_up

ROOT = set_up.ROOT
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The project specifiers that would be installed into an existing environment of a temporary project."""
    for name in ("pyproject.toml", set_up.CONSTRAINTS):
        shutil.copy(ROOT / name, tmp_path)
    venv.create(tmp_path / "env")
    installed_specs = []
    monkeypatch.setattr(set_up, "ROOT", tmp_path)
    monkeypatch.setattr(set_up, "has_required_version", lambda python: True)
    monkeypatch.setattr(set_up, "get_install_command", lambda venv: ["install"])
    monkeypatch.setattr(set_up, "run_command", lambda *command: installed_specs.append(command[-1]))
    return installed_specs


def test_installs_again_only_for_a_new_extra_or_changed_requirements(tmp_path, commands):
    for extras in ([], [], ["train"], [], ["train"]):
        set_up.install_project(tmp_path / "env", extras)
    assert commands == [".", ".[train]"]
    (tmp_path / set_up.CONSTRAINTS).write_text("numpy==1.26.3", encoding="utf-8")
    for extras in ([], ["train"]):
        set_up.install_project(tmp_path / "env", extras)
    assert commands == [".", ".[train]", ".", ".[train]"]


def test_directory_with_other_files_is_rejected(tmp_path, commands):
    with pytest.raises(SystemExit, match="holds other files"):
        set_up.install_project(tmp_path, [])
    assert commands == []


def test_environment_of_another_python_version_is_rejected_and_kept(tmp_path, monkeypatch):
    venv.create(tmp_path)
    (tmp_path / set_up.STAMP_FILE).write_text("digest-of-earlier-requirements", encoding="utf-8")
    monkeypatch.setattr(set_up, "PYTHON_VERSION", "3.99")
    with pytest.raises(SystemExit, match=r"does not hold a working Python 3\.99.*rm -r"):
        set_up.install_project(tmp_path, [])
    assert (tmp_path / "pyvenv.cfg").is_file()


def test_every_requirement_is_pinned_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (ROOT / set_up.CONSTRAINTS).read_text(encoding="utf-8").splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    versions = {canonicalize_name(name): version for name, version in pins} | {
        "herdsynth": project["version"]
    }
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for requirement in map(Requirement, group):
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def plan_make(*arguments):
    plan = subprocess.check_output(
        ["make", "--dry-run", "--no-print-directory", *arguments],
        cwd=ROOT,
        text=True,
        env=get_environment_without_make(),
    )
    return [shlex.split(line) for line in plan.replace("\\\n", " ").splitlines()]


def get_environment_without_make():
    """Return the environment without the variables that an enclosing `make test ARGS=...` exports."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


@needs_make
def test_make_render_installs_no_extras_and_accepts_seed_0():
    assert plan_make("render", "RECIPE=landes_dense", "SEED=0", "ARGS=--workers 1") == [
        ["python3", "scripts/set_up.py", ".venv"],
        shlex.split(".venv/bin/synth render landes_dense --out datasets/landes_dense --seed 0 --workers 1"),
    ]


@needs_make
def test_make_train_quotes_paths():
    _, render, train = plan_make("train", "RECIPE=my recipes/Ann's farm.yaml", "REAL=real photos")
    assert render[1:] == ["render", "my recipes/Ann's farm.yaml", "--out", "datasets/Ann's farm"]
    assert train[1:] == shlex.split(
        """train goose --sim "datasets/Ann's farm" --real "real photos" --out "runs/Ann's farm" """
    )


@needs_make
def test_make_adapt_scores_the_export_only_with_labelled_images():
    def plan_commands(*arguments):
        plan = plan_make("adapt", "RECIPE=pig_pen", "FOOTAGE=Ann's pen.mp4", "RUN=my run", *arguments)
        return {command[1]: command[2:] for command in plan if command[0].endswith("/synth")}

    unlabelled, labelled = plan_commands(), plan_commands("REAL=photos", "FRAMES=50")
    assert list(unlabelled) == ["render", "train", "export", "select"]
    assert list(labelled) == ["render", "train", "export", "evaluate"]
    assert (unlabelled["render"][-1], labelled["render"][-1]) == ("1000", "50")
    assert labelled["train"][3:] == ["--unlabelled", "Ann's pen.mp4", "--real", "photos", "--out", "my run"]
    assert labelled["evaluate"][:4] == [labelled["export"][-1], "photos", "--split", "test"]


@needs_make
@pytest.mark.parametrize("argument", ["RECIPE=pig_pen", "FOOTAGE=pen.mp4"])
def test_make_adapt_requires_a_recipe_and_footage(argument, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        plan_make("adapt", argument)
    assert "Give a recipe and your video" in capfd.readouterr().err


@needs_make
def test_make_nightly_passes_date_and_output_only_when_set():
    assert plan_make("nightly")[1] == [".venv/bin/synth", "nightly", "landes_dense"]
    explicit = plan_make("nightly", "RECIPE=my farm.yaml", "DATE=2027-01-31", "OUT=all nights")[1]
    assert explicit[2:] == ["my farm.yaml", "--out", "all nights", "--date", "2027-01-31"]
