"""Muon, by Keller Jordan and others: momentum whose every singular value is brought near 1.

Torch's own works in bfloat16, which takes 25 times as long on a processor without instructions for it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from davnet.layers.sparse import SparseConv
from davnet.mlp import OutputLayer

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315
_ADAM_SIZE = 0.2
"""The root mean square of a typical Adam update, which ours is scaled to."""


def hidden_weights(module: nn.Module) -> list[Tensor]:
    """The matrices that suit Muon: not those that read bare coordinates, nor those that give the outputs."""
    layers = (each for each in module.modules() if isinstance(each, nn.Linear | SparseConv))
    weights = (layer.weight for layer in layers if not isinstance(layer, OutputLayer))
    return list(dict.fromkeys(weight for weight in weights if min(len(weight), weight.shape[-1]) > 8))


def orthogonalised(matrix: Tensor) -> Tensor:
    """``matrix`` with singular values from about 0.7 to 1.2, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (linear, cubic, quintic), matrix = _QUINTIC, matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            update = orthogonalised(ahead.flatten(1))
            weight.sub_(update.reshape_as(weight), alpha=group["lr"] * _ADAM_SIZE * max(update.shape) ** 0.5)
