"""Reading, writing and hashing safetensors files, and transferring per-class weights to other classes."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from synth.datasets.class_mapping import fold_class_name
from synth.errors import InputError
from synth.filesystem import write_atomically

type TensorDict = dict[str, Tensor]
type RowMapping = Sequence[int | None]  # for each output of a new layer, the old output to copy, or None


def copy_to_cpu(tensors: Mapping[str, Tensor]) -> TensorDict:
    """Return detached, contiguous copies, which further training does not modify."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def hash_tensors(tensors: Mapping[str, Tensor]) -> str:
    """Return the SHA-256 of the file that `save_tensors` would write."""
    return hashlib.sha256(save(copy_to_cpu(tensors))).hexdigest()


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_atomically(path, save(copy_to_cpu(tensors), metadata))


def load_tensors(path: Path) -> tuple[TensorDict, dict[str, str]]:
    """Return the tensors and the metadata of a safetensors file."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None


def map_class_rows(old_classes: Sequence[str], new_classes: Sequence[str]) -> RowMapping:
    if len(old_classes) == len(new_classes) == 1:  # a goose detector is the best initialisation for ducks
        return [0]
    rows = {fold_class_name(name): row for row, name in enumerate(old_classes)}
    return [rows.get(fold_class_name(name)) for name in new_classes]


@torch.no_grad()
def copy_rows(old_layer: nn.Module, new_layer: nn.Module, rows: RowMapping) -> None:
    """Copy output rows between layers. An unmapped row keeps its weights and gets the mean old bias."""
    for name, parameter in new_layer.named_parameters():
        old_parameter = old_layer.get_parameter(name)
        for new_row, old_row in enumerate(rows):
            if old_row is not None:
                parameter[new_row] = old_parameter[old_row]
            elif name == "bias":
                parameter[new_row] = old_parameter.mean()


def remap_linear_rows(old_layer: nn.Linear, rows: RowMapping) -> nn.Linear:
    new_layer = nn.Linear(old_layer.in_features, len(rows))
    copy_rows(old_layer, new_layer, rows)
    return new_layer
