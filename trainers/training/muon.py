"""AdamW with Muon's orthogonalised updates for the weight matrices of selected parameter groups.

`torch.optim.Muon` accepts no convolution kernels, and iterates in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from typing import Any, override

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
UPDATE_RMS = 0.2  # typical of AdamW, so that both use one learning rate
MIN_CHANNELS = 8  # depthwise kernels and output layers have fewer, and use AdamW


class MuonAdamW(torch.optim.AdamW):
    """Applies Muon to the parameter groups whose `orthogonalise` is true, and AdamW to all else."""

    @override
    @torch.no_grad()
    def step(self, closure: None = None) -> Any:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [
                parameter
                for parameter in (group["params"] if group["orthogonalise"] else ())
                if parameter.grad is not None and min(parameter.shape[:2]) >= MIN_CHANNELS
            ]
            if parameters:
                self._update_matrices(parameters, group["lr"], group["weight_decay"])
        super().step()

    def _update_matrices(self, parameters: list[Any], lr: float, weight_decay: float) -> None:
        """Update parameters of one shape together, since on a GPU a kernel launch outlasts its work."""
        for parameter in parameters:
            if not self.state[parameter]:  # AdamW requires a `step` in every state that it loads
                self.state[parameter] = {"step": torch.zeros(()), "momentum": torch.zeros_like(parameter)}
        gradients = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)  # Nesterov's update
        torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        shape_groups = defaultdict(list)
        for parameter in parameters:
            shape_groups[parameter.shape].append(parameter)
        for shape, members in shape_groups.items():
            updates = torch.cat([member.grad for member in members])  # keeps their memory format
            matrices = orthogonalise_matrices(updates.reshape(len(members), shape[0], -1))
            updates.unflatten(0, (len(members), -1)).copy_(matrices.unflatten(2, shape[1:]))
            scale = lr * UPDATE_RMS * max(matrices.shape[1:]) ** 0.5
            torch._foreach_sub_(members, updates.chunk(len(members)), alpha=scale)
        for parameter in parameters:
            parameter.grad = None  # so that AdamW skips it


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` (N, rows, columns) towards 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise_matrices(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices.bmm(matrices.mT)
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
