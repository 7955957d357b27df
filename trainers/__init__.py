"""Pre-train on renders, fine-tune on real images, then score and ship the model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainers.adaptation import train
    from trainers.counting.count import count
    from trainers.counting.status import get_status
    from trainers.evaluation.evaluate import evaluate
    from trainers.experiments.compare import compare
    from trainers.exporting.export import export
    from trainers.inference.predict import predict
    from trainers.inference.selection import select
    from trainers.probing.probe import probe

# Imported on first use: predicting with an export needs no torch, and the program starts at once.
_MODULE_BY_FUNCTION = {
    "compare": "experiments.compare",
    "count": "counting.count",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "get_status": "counting.status",
    "predict": "inference.predict",
    "probe": "probing.probe",
    "select": "inference.selection",
    "train": "adaptation",
}

__all__ = ["compare", "count", "evaluate", "export", "get_status", "predict", "probe", "select", "train"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module 'trainers' has no attribute {name!r}")
    return getattr(import_module(f"trainers.{_MODULE_BY_FUNCTION[name]}"), name)
