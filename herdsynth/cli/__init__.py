"""Entry point of the `synth` program."""

import atexit
import gc
import json
import logging
import os
import sys
from collections.abc import Sequence

import typer

# Importing a module registers its commands.
from herdsynth.cli import datasets, experiments, generation, inference, labelling, training  # noqa: F401
from herdsynth.cli.application import app, redact_urls
from synth.command_clock import record_command_start
from synth.errors import InputError


@record_command_start()
def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` (by default `sys.argv[1:]`) names, and return its exit status."""
    # Garbage collection and pydantic's plugin search would take a quarter of a short command's run time.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.set_threshold(50_000)
    # Triton, which torch imports, reports its objects as leaks if the final collection is skipped.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    logging.basicConfig(format="%(message)s")
    for package in ("synth", "trainers"):
        logging.getLogger(package).setLevel(logging.INFO)

    arguments = sys.argv[1:] if argv is None else list(argv)
    try:
        return app(arguments, prog_name="synth", standalone_mode=False)
    except typer.TyperException as error:
        message = redact_urls(error.format_message())
        context = getattr(error, "ctx", None)
        print(
            f"{message}\nRun `{context.command_path if context else 'synth'} --help` for usage.",
            file=sys.stderr,
        )
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return InputError.exit_status
