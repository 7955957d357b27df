"""The Typer application, and the behaviour that all commands share: list options, `--json` and errors."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from itertools import pairwise, takewhile
from typing import Annotated, Any, override

import typer
from typer.core import TyperCommand, TyperGroup

from synth.errors import SynthError

INTERRUPTED_STATUS = 130
WORKFLOW_ORDER = (
    *("recipes", "check", "render", "preview", "inspect", "nightly", "fit"),
    *("verify", "report", "merge", "import"),
    *("probe", "train", "compare", "evaluate", "predict", "select", "export", "count", "status"),
)
# Options that accept several space-separated values, as in `--shots 30 100`, if their type is a tuple.
LIST_OPTIONS = {
    *("--by", "--classes", "--drop", "--exclude", "--model-classes"),
    *("--shots", "--sweep", "--tracks", "--unlabelled", "--video"),
}
# One slash is enough to match, because converting a URL to a path collapses the two.
URL_WITH_CREDENTIALS = re.compile(r"\b(rtsps?|rtmp|https?):/+(?=\S*[@?=])\S+", re.IGNORECASE)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


class _WorkflowGroup(TyperGroup):
    """Lists the commands in WORKFLOW_ORDER, whichever module registers them."""

    @override
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=WORKFLOW_ORDER.index)


# Plain help text, because importing Rich would double the time of `synth --help`.
app = typer.Typer(
    cls=_WorkflowGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@dataclass(frozen=True)
class CommandResult:
    data: dict[str, Any]  # printed with --json
    text: str  # printed without --json
    failures: Sequence[str] = ()  # printed on stderr; any makes the exit status 1
    text_mode_failures: Sequence[str] = ()  # failures that do not apply with --json


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"herdsynth {version('herdsynth')}")
        raise typer.Exit


@app.callback(help="Synthetic training data for farm cameras.")
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _ListOptionCommand(TyperCommand):
    """Accepts `--shots 30 100` for Typer's `--shots 30 --shots 100`, before or after positional arguments."""

    @override
    def make_context(self, info_name: str | None, args: list[str], *other: Any, **extra: Any) -> Any:
        parse = partial(super().make_context, info_name)
        options = {name: option for option in self.params for name in option.opts if name.startswith("--")}
        for name, following in pairwise(args):
            # Typer would read `--out --json`, which an unset shell variable causes, as a path.
            if name in options and following in options and not getattr(options[name], "is_flag", False):
                raise typer.BadParameter(f"expected a value before {following}.", param_hint=name)
        value_counts = {
            index: len(list(takewhile(lambda argument: not argument.startswith("-"), args[index + 1 :])))
            for index, name in enumerate(args)
            if name in LIST_OPTIONS and name in options and options[name].multiple
        }
        try:
            return parse(list(_repeat_options(args, value_counts)), *other, **extra)
        except typer.TyperException:
            # A list may have consumed positional arguments, as in `--classes A=B SRC`. Try each shorter list.
            candidates = []
            for index, value_count in value_counts.items():
                for count in range(1, value_count):
                    if "=" not in "".join(args[index + 1 + count : index + 1 + value_count]):
                        with suppress(typer.TyperException):
                            expanded = list(_repeat_options(args, value_counts | {index: count}))
                            candidates.append((args[index], parse(expanded, *other, **extra)))
            if not candidates:
                raise
        if len(candidates) > 1:
            names = " and ".join(dict.fromkeys(name for name, _ in candidates))
            raise typer.BadParameter(
                f"it is unclear where the values of {names} end. Put these options last."
            )
        return candidates[0][1]


def _repeat_options(arguments: Sequence[str], value_counts: dict[int, int]) -> Iterator[str]:
    """Repeat each list option before its values. `value_counts` maps an option's index to their number."""
    repeats = {
        index + offset: arguments[index]
        for index, count in value_counts.items()
        for offset in range(2, count + 1)
    }
    for index, argument in enumerate(arguments):
        yield from (repeats[index], argument) if index in repeats else (argument,)


def register_command(name: str) -> Callable[[Callable[..., CommandResult]], Callable[..., int]]:
    """Register a function as `synth NAME`, adding `--json`, error reporting and the exit status.

    The function's parameters are named like those of the Python API, so that it can pass on `locals()`.
    It imports heavy modules in its body, so that the program starts quickly.
    """

    def decorate_function(function: Callable[..., CommandResult]) -> Callable[..., int]:
        @wraps(function)
        def run_command(as_json: bool, **options: Any) -> int:
            try:
                return _print_result(function(**options), as_json)
            except SynthError as error:
                return _print_error(str(error), error.exit_status, as_json)
            except OSError as error:
                return _print_error(f"{error}. Fix the cause and run the same command again.", 1, as_json)
            except KeyboardInterrupt:
                return _print_error("Interrupted.", INTERRUPTED_STATUS, as_json)

        flag = inspect.Parameter(
            "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonFlag
        )
        signature = inspect.Signature([*inspect.signature(function).parameters.values(), flag])
        vars(run_command)["__signature__"] = signature
        return app.command(name, cls=_ListOptionCommand)(run_command)

    return decorate_function


def redact_urls(message: str) -> str:
    """Remove URLs that may hold a camera's password, which a misplaced argument would otherwise echo."""
    return URL_WITH_CREDENTIALS.sub(r"\1://...", message)


def _print_result(result: CommandResult, as_json: bool) -> int:
    text = result.text.encode(errors="replace").decode()  # a file name need not be valid UTF-8
    try:
        print(json.dumps(result.data, default=str) if as_json else text, flush=True)
    except BrokenPipeError:  # as in `synth verify DIR | head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    failures = [*result.failures, *(() if as_json else result.text_mode_failures)]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _print_error(message: str, exit_status: int, as_json: bool) -> int:
    print(message := redact_urls(message), file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    return exit_status
