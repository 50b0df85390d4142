"""Muon (Jordan and others, 2024): momentum whose singular values are all brought near 1.

PyTorch's own always multiplies in bfloat16. On a processor without it, that takes as long as the
gradients do.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.775, 2.0315)
_ROUNDS = 4


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Steps are as large as AdamW's at the same rate."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0})
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = torch.as_tensor(group["lr"])
        kept = 1 - rate * self._weight_decay
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
            ahead = ahead.permute(0, 2, 3, 1)  # As it lies in memory.
            update = _orthogonalised(ahead.flatten(1).to(self._dtype))
            kernel.mul_(kept).addcmul_(
                update.reshape(ahead.shape).permute(0, 3, 1, 2),
                rate,
                value=-0.2 * max(update.shape) ** 0.5,
            )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix, (a, b, c) = matrix / matrix.norm().clamp(min=1e-7), _QUINTIC
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
