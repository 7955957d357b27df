"""Validates every code block of the docs with the real CLI parser and loaders, without running it."""

import ast
import re
import shlex
from functools import cache
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from herdsynth.cli import main
from synth import InputError, check
from synth.bodies.species import Species, load_species
from synth.environments.loader import load_environment
from synth.environments.schema import Environment
from synth.recipes.inheritance import list_bundled_names
from synth.recipes.loader import load_recipe, parse_overrides, parse_sweep
from synth.recipes.schema import Recipe
from tests.docs import pages
from tests.docs.downscaling import parse_command_line
from tests.docs.pages import FENCED_BLOCK, PAGES, ROOT, find_code_blocks, iter_steps, read_page
from tests.docs.sample_files import create_input_files, find_input_names
from tests.docs.skipped_commands import SKIPPED_COMMANDS, get_skip_reason
from trainers.counting.counters import resolve_rules
from trainers.counting.regions import Regions
from trainers.training.plan import resolve_settings

DOCUMENT_TYPES = {
    "recipes": (Recipe, check),
    "assets/species": (Species, load_species),
    "assets/places": (Environment, load_environment),
}
LANGUAGES = {"sh", "python", "yaml", "json", "text", "ini"}


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def get_makefile_variables():
    return set(re.findall(r"^(\w+) =", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE))


def check_step(step):
    get_skip_reason(step)
    if step.code:
        imports = [
            node for node in ast.parse(step.code).body if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        exec(compile(ast.Module(imports, []), step.location, "exec"), {})
    elif step.arguments[0] == "make":
        assert {
            argument.partition("=")[0] for argument in step.arguments if "=" in argument
        } <= get_makefile_variables()
    elif step.arguments[0] == "synth":
        create_input_files(name for name in find_input_names(step) if name.endswith(".yaml"))
        check_options(parse_command_line(step.arguments[1:]))
    elif step.arguments[:2] == ("python", "-m"):
        module = ROOT.joinpath(*step.arguments[2].split("."))
        assert module.is_dir() or module.with_suffix(".py").is_file()
    elif step.arguments[0] == "python":
        assert (ROOT / step.arguments[1]).is_file()


def check_options(options):
    settings = options.get("settings", ())
    if "recipe" in options:
        sweeps = options.get("sweep") or []
        for sweep in [options["recipe"], *([sweeps] if isinstance(sweeps, str) else sweeps)]:
            if "=" in sweep:
                for swept in parse_sweep(sweep).values():
                    check(options["recipe"], [*parse_overrides(settings), swept])
            elif not sweep.startswith("datasets/"):  # which the probe accepts instead of a recipe
                check(sweep, settings)
        if str(options.get("out")).endswith(".yaml"):  # a recipe that later commands name
            Path(options["out"]).write_text(f"extends: {options['recipe']}\n", encoding="utf-8")
    elif "preset" in options:
        resolve_settings(options["model"], options["preset"], settings)
    elif "rules" in options:
        resolve_rules(options["rules"], settings)
    else:
        assert not settings, "Add this command to check_options, so that its --set values are validated."


def check_page(page):
    for step in iter_steps(page):
        print(step)  # shown if it fails
        check_step(step)


def check_yaml(text):
    """Load a block as a recipe, species or place, either alone or extending a shipped one."""
    keys = YAML(typ="safe").load(text) or {}
    names = {key.partition(".")[0] for key in keys} - {"extends"}
    create_input_files(re.findall(r"\w+\.[a-z]+", text))
    errors = []
    for directory, (model, load) in DOCUMENT_TYPES.items():
        if not names <= model.model_fields.keys():
            continue
        if re.search(r"\.(glb|blend)\b", text):  # a user's model, whose bones no sample file has
            if model is not Recipe:
                return
            load = load_recipe
        parents = (
            []
            if "extends" in keys
            else sorted(list_bundled_names(directory), key=lambda n: "landes" not in n)
        )
        for heading in ["", *(f"extends: {parent}\n" for parent in parents)]:
            Path("block.yaml").write_text(text + heading, encoding="utf-8")
            try:
                load("block.yaml")
                return
            except InputError as error:
                errors.append(str(error))
    raise AssertionError("\n".join(errors[:2]) or f"No recipe, species or place has all of {sorted(names)}.")


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_settings_exist(page):
    check_page(page)


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in find_code_blocks(page, "yaml")], ids=str
)
def test_every_yaml_block_loads(block):
    check_yaml(block.text)


def test_commands_appear_only_in_checked_blocks():
    for page in PAGES:
        assert {block.language for block in find_code_blocks(page)} <= LANGUAGES, page
        indented = re.findall(r"^ {4}.*", FENCED_BLOCK.sub("", read_page(page)), re.MULTILINE)
        unread = "\n".join([*indented, *(block.text for block in find_code_blocks(page, "text", "json"))])
        assert not re.findall(r"^(?:\w*\$)?\W*(?:synth|make|python) .*", unread, re.MULTILINE), page


def test_inline_commands_name_existing_options(capsys):
    @cache
    def get_options(command):
        assert main([command, "--help"]) == 0, command
        return set(re.findall(r"--[\w-]+", capsys.readouterr().out))

    for page in PAGES:
        for command, rest in re.findall(r"`synth ([a-z]+)([^`]*)`", FENCED_BLOCK.sub("", read_page(page))):
            assert set(re.findall(r"--[\w-]+", rest)) <= get_options(command), (page, command)


def test_systemd_unit_runs_a_valid_command():
    (unit,) = find_code_blocks("docs/monitoring.md", "ini")
    command = re.search(r"^ExecStart=\S+/synth (.*)", unit.text.replace("\\\n", " "), re.MULTILINE)[1]
    options = parse_command_line(shlex.split(command))
    assert list(Regions.from_options(options["line"]).lines) == ["gate"]


def test_every_skipped_command_is_still_documented():
    shell = "".join(block.text for page in PAGES for block in find_code_blocks(page, "sh"))
    assert [start for start in SKIPPED_COMMANDS if start not in shell] == []


@pytest.mark.parametrize(
    "command",
    [
        "synth render landes_dense --frmes 3",
        "synth render landes_dens",
        "synth preview landes_dense --sweep camera.ptich=1,2",
        "synth train goose --sim a --out b --set bacth=2",
        "synth count --tracks a --set surival_frames=2",
        "make render RECIPE=landes_dense ARGS='--set animals.cuont=3'",
        "make render RECPIE=duck_barn",
        "make rendre",
        "synth recipes && sinth recipes",
        "synth render $never_set",
    ],
)
def test_invalid_command_is_detected(command, monkeypatch):
    monkeypatch.setattr(pages, "read_page", lambda page: f"# A page\n\n```sh\n{command}\n```\n")
    with pytest.raises((AssertionError, InputError, pages.subprocess.CalledProcessError)):
        check_page("page.md")


@pytest.mark.parametrize("text", ["extends: landes_dense\nanimals: {cuont: 3}\n", "farmes: 3\n"])
def test_invalid_recipe_is_detected(text):
    with pytest.raises(AssertionError):
        check_yaml(text)
