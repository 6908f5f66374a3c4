"""Muon, by Keller Jordan and others: momentum whose every singular value is brought near 1.

Torch's own works in bfloat16, which takes 25 times as long on a processor without instructions for it.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from davnet.layers.sparse import SparseConv
from davnet.ops.cuda.graphs import Replay, Tensors
from davnet.ops.mlp import OutputLayer

_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315
_ADAM_SIZE = 0.2
"""The root mean square of a typical Adam update, which ours is scaled to."""


def hidden_weights(module: nn.Module) -> list[Tensor]:
    """The matrices that suit Muon: not those that read bare coordinates, nor those that give the outputs."""
    layers = (each for each in module.modules() if isinstance(each, nn.Linear | SparseConv))
    weights = (layer.weight for layer in layers if not isinstance(layer, OutputLayer))
    return list(dict.fromkeys(weight for weight in weights if min(len(weight), weight.shape[-1]) > 8))


def orthogonalised(matrices: Tensor) -> Tensor:
    """``matrices`` (n, rows, columns) with singular values from about 0.7 to 1.2, by five Newton-Schulz steps."""
    linear, cubic, quintic = _QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


class Muon(torch.optim.Optimizer):
    """The Muon optimiser, for weight matrices. ``bf16`` is for the Newton-Schulz steps alone.

    ``graphs`` replays those steps from a CUDA graph.
    """

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, bf16: bool = False, graphs: bool = False
    ) -> None:
        matrices = list(matrices)
        super().__init__([{"params": matrices}], {"lr": lr, "weight_decay": weight_decay})
        self._bf16 = bf16
        self._replay = Replay("Muon", matrices[0].device) if graphs and matrices else None

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the matrices that have a gradient. ``closure`` is not used."""
        (group,) = self.param_groups
        if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
            return
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients, momenta = [each.grad for each in weights], [self.state[each]["momentum"] for each in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        inputs = {"ahead": torch.cat([each.flatten() for each in torch._foreach_lerp(gradients, momenta, _MOMENTUM)])}
        shapes = [each.shape for each in weights]
        find = partial(self._updates, shapes)
        updates = self._replay(find, inputs, shapes) if self._replay else find(inputs)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(weights, [updates[str(i)] for i in range(len(weights))], alpha=group["lr"])

    def _updates(self, shapes: list[torch.Size], inputs: Tensors) -> Tensors:
        """Each weight's update, by its index. On a GPU, matrices of similar size are zero-padded into one batch."""
        ahead = inputs["ahead"]
        updates = torch.empty_like(ahead)
        sizes = [shape.numel() for shape in shapes]
        batches = defaultdict[int, list[tuple[Tensor, Tensor]]](list)
        for i, (shape, *pair) in enumerate(zip(shapes, ahead.split(sizes), updates.split(sizes), strict=True)):
            source, target = (_wide(each.view(shape[0], -1)) for each in pair)
            batches[(len(source) - 1).bit_length() if ahead.is_cuda else i].append((source, target))
        for pairs in batches.values():
            rows, columns = (-(-max(source.shape[axis] for source, _ in pairs) // 8) * 8 for axis in (0, 1))
            padded = ahead.new_zeros((len(pairs), rows, columns), dtype=torch.bfloat16 if self._bf16 else None)
            for matrix, (source, _) in zip(padded, pairs, strict=True):
                matrix[: len(source), : source.shape[1]] = source
            for matrix, (source, target) in zip(orthogonalised(padded), pairs, strict=True):
                torch.mul(matrix[: len(source), : source.shape[1]], _ADAM_SIZE * source.shape[1] ** 0.5, out=target)
        return {str(i): each.view(shapes[i]) for i, each in enumerate(updates.split(sizes))}


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix
