import json
import os
import subprocess
import sys

import pytest

from tests.docs.downscaling import parse_command_line


@pytest.mark.parametrize(
    ("lists", "arguments", "rest"),
    [
        ("--classes a=b", "import photos", "--out o"),
        ("--classes a=b c= --drop dark blurry", "import photos", "--out o"),
        ("--by posture kelvin", "evaluate run photos", ""),
        ("--classes a=b", "export run", ""),
        ("--classes a=b", "report data", "--real photos"),
        ("--classes a=b", "fit landes_dense", "--real photos --out o.yaml"),
        ("--sweep seed=1,2 duck_barn", "probe landes_dense", "--real photos"),
        ("--sim a --sim b --classes a=b", "train goose", "--out o"),
        ("--shots 30 100", "compare goose", "--out o"),
        ("--video a.mp4 b.mp4", "compare goose", "--out o"),
    ],
)
def test_list_options_parse_equally_before_and_after_arguments(lists, arguments, rest):
    command, names = arguments.split(maxsplit=1)
    before, after = (
        parse_command_line(f"{command} {arguments_text} {rest}".split())
        for arguments_text in (f"{lists} {names}", f"{names} {lists}")
    )
    assert before == after


def test_repeated_list_option_accumulates():
    assert parse_command_line(["compare", "goose", "--out", "o", "--shots", "30", "--shots", "100"])[
        "shots"
    ] == (30, 100)


@pytest.mark.parametrize(
    ("arguments_text", "expected_message"),
    [
        ("--classes a=b c=d", "Missing argument"),
        ("--classes a=b photos --drop dark blurry", "where the values of --classes and --drop end"),
    ],
)
def test_missing_or_ambiguous_argument_is_rejected(synth, tmp_path, arguments_text, expected_message):
    result = synth("import", *arguments_text.split(), "--out", tmp_path)
    assert result.status == 2
    assert expected_message in result.err


def test_closed_stdout_causes_no_traceback():
    command = [sys.executable, "-m", "herdsynth", "recipes", "--schema"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_importing_cli_loads_no_heavy_library():
    code = "import sys, herdsynth.cli; print({'numpy', 'pydantic', 'torch', 'bpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_usage_error_prints_json_object(synth):
    result = synth("render", "landes_dense", "--frames", "1e3", "--json")
    assert (result.status, list(json.loads(result.out))) == (2, ["error"])
    assert "Invalid value for '--frames'" in result.err


@pytest.mark.parametrize("arguments_text", [("verify", "here"), ("verify",)])
def test_misplaced_url_password_is_redacted(synth, arguments_text):
    result = synth(*arguments_text, "rtsp://farm:secret@127.0.0.1:9/live", "--json")
    assert result.status == 2 and "secret" not in result.out + result.err


def test_option_is_not_consumed_as_value_of_previous_option(synth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = synth("render", "landes_dense", "--out", "--json")
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert "--out: expected a value before --json" in result.err


def test_shell_completion_suggests_commands():
    variables = {"_SYNTH_COMPLETE": "complete_bash", "COMP_WORDS": "synth pre", "COMP_CWORD": "1"}
    output = subprocess.check_output(
        [sys.executable, "-m", "herdsynth"], env=os.environ | variables, text=True
    )
    assert sorted(output.split()) == ["predict", "preview"]


def test_exit_after_loading_torch_prints_no_leak_report():
    code = "from herdsynth.cli import main; main(['--version']); import torch._dynamo"
    assert "leaked" not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
