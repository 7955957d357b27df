"""The fenced blocks of the README and the manual, and the steps that a reader who follows a page takes."""

import os
import re
import shlex
import subprocess
import textwrap
from dataclasses import dataclass
from itertools import takewhile

from tests.docs.skipped_commands import SKIPPED_COMMANDS
from tests.scripts.test_set_up import ROOT, plan_make

PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))]
FENCED_BLOCK = re.compile(r"^ *(```|~~~)(.*)\n((?:.*\n)*?) *\1$", re.MULTILINE)
PYTHON_BLOCK = "python-block"
KNOWN_PROGRAMS = {
    "synth",
    ".venv/bin/synth",
    PYTHON_BLOCK,
    *(command.split()[0] for command in SKIPPED_COMMANDS),
}

# Bash parses the page with an empty PATH. A shell function replaces each known program: it reports its
# arguments and blocks, so that the next command's wildcards match the files that this one wrote.
PRELUDE = [
    f"set -eu; PATH={os.devnull}; exec 3>&1 1>&2 4<&0",
    r"""report() { printf '%s\037' "${BASH_LINENO[1]}" "$@" >&3; printf '\0' >&3; read -r _ <&4; }""",
    *(f'function {name} {{ report {name} "$@"; }}' for name in sorted(KNOWN_PROGRAMS)),
    *(f'{name}() {{ command -p {name} "$@"; }}' for name in ("date", "id", "seq", "mkdir")),
]


@dataclass(frozen=True)
class CodeBlock:
    page: str
    line: int  # of its first line of code
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True)
class Step:
    """The arguments of a shell command, or the code of a Python block."""

    location: str
    arguments: tuple[str, ...] = ()
    code: str = ""

    def __str__(self):
        return f"{self.location}: {shlex.join(self.arguments) or 'the Python block'}"


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page, *languages):
    text = read_page(page)
    blocks = [
        CodeBlock(page, text.count("\n", 0, match.start(3)) + 1, match[2].strip(), textwrap.dedent(match[3]))
        for match in FENCED_BLOCK.finditer(text)
    ]
    return [block for block in blocks if block.language in languages or not languages]


def iter_steps(page):
    """Yield each step in turn. After a `make` come the `synth` commands that it would run."""
    python = {str(block.line): block.text for block in find_code_blocks(page, "python")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["bash", "-c", _build_script(page), page], text=True, **pipes) as bash:
        while report := "".join(takewhile("\0".__ne__, iter(lambda: bash.stdout.read(1), ""))):
            line, program, *arguments = report.split("\037")[:-1]
            location = f"{page}:{line}"
            if program == PYTHON_BLOCK:
                yield Step(location, code=python[arguments[0]])
            else:
                yield Step(location, (program.removeprefix(".venv/bin/"), *arguments))
            if program == "make":
                commands = [plan[1:] for plan in plan_make(*arguments) if plan[0].endswith("/synth")]
                yield from (Step(location, ("synth", *command)) for command in commands)
            print(file=bash.stdin, flush=True)
        stderr = bash.communicate()[1]
    assert not bash.returncode, (
        f"{stderr}Fix the page, or list a program that cannot run in skipped_commands.py."
    )


def _build_script(page):
    """Return the page with everything but its shell blocks blanked, preserving line numbers."""
    lines = [""] * (read_page(page).count("\n") + 1)
    lines[0] = "; ".join(PRELUDE)
    for block in find_code_blocks(page, "sh", "python"):
        script_lines = block.text.splitlines() if block.language == "sh" else [f"{PYTHON_BLOCK} {block.line}"]
        lines[block.line - 1 : block.line - 1 + len(script_lines)] = script_lines
    return "\n".join(lines)
