"""Exactly labelled synthetic images of farm animals. Each command of `synth` is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from synth.errors import InputError, SynthError

if TYPE_CHECKING:
    from synth.datasets.verification import verify
    from synth.fitting.fit import fit
    from synth.importing.importer import import_dataset
    from synth.pipeline.iteration import iter_samples
    from synth.pipeline.merge import merge
    from synth.pipeline.nightly import nightly
    from synth.pipeline.preview import inspect, preview
    from synth.pipeline.render import render
    from synth.reports.dataset_report import report
    from synth.reports.drift import drift
    from synth.validation import check, list_recipes

# Imported on first use, to keep the start-up time low.
_MODULE_BY_FUNCTION = {
    "check": "validation",
    "drift": "reports.drift",
    "fit": "fitting.fit",
    "import_dataset": "importing.importer",
    "inspect": "pipeline.preview",
    "iter_samples": "pipeline.iteration",
    "list_recipes": "validation",
    "merge": "pipeline.merge",
    "nightly": "pipeline.nightly",
    "preview": "pipeline.preview",
    "render": "pipeline.render",
    "report": "reports.dataset_report",
    "verify": "datasets.verification",
}

__all__ = [
    "InputError",
    "SynthError",
    "check",
    "drift",
    "fit",
    "import_dataset",
    "inspect",
    "iter_samples",
    "list_recipes",
    "merge",
    "nightly",
    "preview",
    "render",
    "report",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module 'synth' has no attribute {name!r}")
    return getattr(import_module(f"synth.{_MODULE_BY_FUNCTION[name]}"), name)
