"""Counting FLOPs, including the operators that torch's counter omits."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torchvision  # noqa: F401 (registers deform_conv2d)
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

type _Shape = Sequence[int]


def count_gflops(forward: Callable[[], object]) -> float:
    """Count the convolutions, matrix products and attention in `forward()`. A multiply-add is two FLOPs."""
    formulas = {
        torch.ops.torchvision.deform_conv2d: _count_deform_conv,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _count_attention,
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        forward()
    return counter.get_total_flops() / 1e9


def _count_deform_conv(features: _Shape, weight: _Shape, *_: Any, out_shape: _Shape, **__: Any) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _count_attention(query: _Shape, key: _Shape, value: _Shape, *_: Any, **__: Any) -> int:
    return sdpa_flop_count(query, key, value)
