"""Runs the workflow and SLURM scripts with a mock `synth` that records its arguments."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from scripts.set_up import ROOT
from synth import check
from synth.datasets.manifest import read_manifest
from synth.pipeline.render import estimate_frame_bytes
from synth.reports.dataset_report import MAX_GALLERY_BYTES
from tests.docs.downscaling import parse_command_line

pytestmark = pytest.mark.usefixtures("reuse_workers")

WORKFLOW = ROOT / ".github/workflows/nightly.yml"
JOBS = YAML(typ="safe").load(WORKFLOW)["jobs"]
UNSAFE_RECIPE_NAME = "-Ann's $(touch hacked) farm.yaml"
MOCK_PROGRAMS = {
    "synth": r"""printf '%s\037' "$@" >> "$CALLS"; echo >> "$CALLS"; exit "${STATUS:-0}" """,
    "date": """
        if [ -e "$CALLS.midnight" ]; then echo 2027-01-01; else echo 2026-12-31; fi
        : > "$CALLS.midnight" """,
    "sbatch": """
        tasks=1
        while [ "${1#--}" != "$1" ]; do
            case $1 in --array=1-*) tasks=${1#*=1-} ;; --dependency=*) echo "$1" > "$CALLS.after" ;; esac
            shift
        done
        for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task SLURM_CPUS_PER_TASK=8 sh "$@"; done
        echo '41;cluster'""",
}


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Run a command here. The result's `calls` has the arguments of each `synth` call."""
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    for name, script in MOCK_PROGRAMS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)

    def run_script(*command, **variables):
        calls.write_text("")
        variables |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "CALLS": str(calls)}
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        result.calls = [line.split("\037")[:-1] for line in calls.read_text().split("\n")[:-1]]
        return result

    return run_script


@pytest.fixture
def run_job(run_script):
    """Run a job's last script as GitHub does. The result's `outputs` holds the job's outputs."""

    def run_job(name, **variables):
        script = [step["run"] for step in JOBS[name]["steps"] if "run" in step][-1]
        Path("outputs").write_text("")
        variables_by_name = {
            "RECIPE": UNSAFE_RECIPE_NAME,
            "FRAMES": "3",
            "SHARDS": "2",
            "DATE": "",
            "ACCEPT_DRIFT": "",
        } | variables
        files = {"GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
        result = run_script("bash", "-eo", "pipefail", "-c", script, **variables_by_name, **files)
        result.outputs = dict(line.split("=") for line in Path("outputs").read_text().splitlines())
        return result

    return run_job


def test_workflow_jobs_use_one_date_across_midnight(run_job, synth):
    Path(UNSAFE_RECIPE_NAME).write_text(
        "{extends: landes_dense, image: {width: 64, height: 48}, animals.count: 2, coverage: [], checks: []}"
    )
    plan = run_job("plan").outputs
    (merge,) = run_job("merge", DATE=plan["date"]).calls
    for shard in json.loads(plan["shards"]):
        early = synth(*merge)
        assert early.status == 2 and not Path("nights/baselines").exists()
        (arguments,) = run_job("render", DATE=plan["date"], SHARD=str(shard)).calls
        assert synth(arguments[0], "--workers", 1, *arguments[1:]).status == 0
    assert "2/2" in early.err

    result = synth(*merge)
    assert result.status == 1 and "no earlier baseline" in result.err
    (accepting_merge,) = run_job("merge", DATE=plan["date"], ACCEPT_DRIFT="--accept-drift").calls
    for arguments in (accepting_merge, merge):
        result = synth(*arguments)
        assert result.status == 0 and "3 frames, passed" in result.out
    assert read_manifest("nights/2026-12-31").seed == 20261231
    assert Path("nights/baselines/2026-12-31.json").is_file()
    assert not list(Path("nights/shards").rglob("*.jpg")) and not Path("hacked").exists()


def test_failed_gate_fails_job_and_accepting_drift_is_opt_in(run_job):
    failed, accepted = run_job("merge", STATUS="1"), run_job("merge", ACCEPT_DRIFT="--accept-drift")
    assert (failed.returncode, parse_command_line(failed.calls[0])["accept_drift"]) == (1, False)
    assert (accepted.returncode, parse_command_line(accepted.calls[0])["accept_drift"]) == (0, True)


def test_artifacts_fit_the_storage_of_a_free_private_repository():
    defaults = dict(re.findall(r"(\w+): \$\{\{ inputs\.\w+ \|\| '(\w+)'", WORKFLOW.read_text()))
    dataset_bytes = int(defaults["FRAMES"]) * estimate_frame_bytes(check(defaults["RECIPE"]).recipe)
    sizes = {"shard": dataset_bytes, "dataset": dataset_bytes, "reports": MAX_GALLERY_BYTES + 10**6}
    uploads = [
        step["with"] for job in JOBS.values() for step in job["steps"] if "upload" in step.get("uses", "")
    ]
    # A night's upload can precede the expiry of the oldest one.
    peak_bytes = sum(
        sizes[upload["name"].split("-")[0]] * (upload["retention-days"] + 1) for upload in uploads
    )
    assert len(uploads) == 3 and peak_bytes < 500e6


def test_other_recipe_or_frame_count_uses_separate_baselines(run_job):
    trials = [{}, {"FRAMES": "4"}, {"RECIPE": "duck_barn"}, {"SHARDS": "1", "DATE": "2027-05-05"}]
    default_plan, *others, same = (run_job("plan", **trial).outputs for trial in trials)
    assert default_plan["series"] == same["series"] not in [other["series"] for other in others]
    assert (same["date"], same["shards"]) == ("2027-05-05", "[1]")


@pytest.mark.parametrize(
    "variables_by_name",
    [
        {"DATE": "2027-01-04\nseries=x"},
        {"DATE": "../.."},
        {"SHARDS": "0"},
        {"SHARDS": "257"},
        {"SHARDS": "a[$(id)]"},
    ],
)
def test_plan_rejects_invalid_date_and_shard_count(run_job, variables_by_name):
    result = run_job("plan", **variables_by_name)
    assert (result.returncode, result.outputs) == (2, {}) and result.stdout.startswith("::error::")


def test_scripts_contain_no_expressions_and_permissions_are_read_only():
    assert not [step for item in JOBS.values() for step in item["steps"] if "${{" in step.get("run", "")]
    assert re.findall(r"permissions:\s+(.*)", WORKFLOW.read_text()) == ["contents: read", "{}"]


def test_slurm_gives_every_task_and_the_merge_one_date_and_the_same_options(run_script):
    result = run_script(ROOT / "slurm/submit.sh", "3", "Ann's farm.yaml", "--set", "animals.count=[2, 3]")
    assert result.stdout == "The night of 2026-12-31 is array 41, and job 41 merges it.\n"
    assert Path("calls.after").read_text() == "--dependency=afterany:41\n"
    jobs = list(map(parse_command_line, result.calls))
    assert [(item["shard"], item["merge"]) for item in jobs] == [
        *((f"{n}/3", False) for n in (1, 2, 3)),
        (None, True),
    ]
    shared = {(item["date"], item["recipe"], *item["settings"]) for item in jobs}
    assert shared == {("2026-12-31", "Ann's farm.yaml", "animals.count=[2, 3]")}


@pytest.mark.parametrize("arguments", [(), ("4",), ("landes_dense", "4"), ("0", "landes_dense")])
def test_slurm_queues_nothing_without_a_number_of_shards_and_a_recipe(run_script, arguments):
    result = run_script(ROOT / "slurm/submit.sh", *arguments)
    assert (result.returncode, result.calls) == (2, []) and result.stderr.startswith("usage")


def test_blender_library_lists_match():
    files = ("Dockerfile", ".ci/run", "docs/getting-started.md", WORKFLOW)
    assert len({re.search(r"libx11-6( lib[\w-]+)+", (ROOT / name).read_text())[0] for name in files}) == 1


def test_docker_context_matches_package_sources():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packaged = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    metadata_files = project["project"]["readme"], *project["project"]["license-files"]
    context_paths = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(context_paths) == {*packaged, *metadata_files, "pyproject.toml", "constraints.txt"}


@pytest.mark.parametrize("command", [["actionlint"], ["shellcheck", *ROOT.glob("slurm/*"), ".ci/run"]])
def test_linters_pass(command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
