"""`pool_groups` on a CPU, through ``csrc/cpu/pooling.h``.

Layer by layer, the time goes to moving tensors of hundreds of megabytes. Here the activations of the first and last
layers never leave the cache: the backward pass recomputes the first, and does not need the last.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from davnet.ops import cpu, dispatch
from davnet.ops.normalisation import norm_statistics

_BLOCK = 16
"""The kernels' channels come in multiples of this. The padding holds zeros."""


def supports(inputs: Tensor, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]) -> bool:
    """Whether the tiled kernels support these arguments of `pool`, and are faster than torch on this CPU."""
    if torch.compiler.is_compiling() or cast(Any, torch.jit).is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    alike = all(each.is_cpu and each.dtype == inputs.dtype for each in (*weights, *(norm.weight for norm in norms)))
    if not (alike and len(weights) > 1 and inputs.numel() > 0 and dispatch.runs_on_cpu_kernels(inputs)):
        return False
    return bool(cast(Any, cpu.extension()).has_fast_products())  # Otherwise torch's own are quicker.


def pool(
    projected: Tensor | None,
    indices: Tensor,
    inputs: Tensor,
    weights: Sequence[Tensor],
    norms: Sequence[nn.BatchNorm1d],
) -> Tensor:
    """The pooled features (B * M, D) of the groups ``indices`` (B, M, K).

    The first layer is the product of ``inputs`` (B * M * K, C) with ``weights[0]``, plus the rows of ``projected``
    (B, N, H) at ``indices`` if that is given. Each of ``weights`` (out, in) is followed by its norm and a ReLU.
    """
    size, rows = indices.shape[2], None
    if projected is not None:
        starts = torch.arange(len(indices))[:, None, None] * projected.shape[1]
        rows, projected = torch.where(indices < 0, -1, indices + starts).flatten(), _padded(projected.flatten(0, 1))
    parameters = []
    for i, (weight, norm) in enumerate(zip(weights, norms, strict=True)):
        parameters += [_padded(weight.T, both=i > 0), _padded(norm.weight), _padded(norm.bias)]
    frozen = not torch.is_grad_enabled() and not any(norm.training for norm in norms)
    pooled = (_frozen if frozen else cast(Any, _Pooling).apply)(norms, size, rows, projected, inputs, *parameters)
    return cast(Tensor, pooled[:, : len(weights[-1])])


def _frozen(
    modules: Sequence[nn.BatchNorm1d],
    size: int,
    rows: Tensor | None,
    projected: Tensor | None,
    inputs: Tensor,
    *parameters: Tensor,
) -> Tensor:
    """The path for inference: no statistics or activations are saved, and a ball's padding is skipped."""
    weights, scales, biases = (list(parameters[i::3]) for i in range(3))
    tables = [_Norm.of(*each, None, len(inputs)).table for each in zip(modules, scales, biases, strict=True)]
    pooled = inputs.new_empty((len(inputs) // size, weights[-1].shape[1]))
    cpu.call("frozen_pooling", projected, rows, inputs, weights, tables, size, pooled)
    return pooled


class _Values(NamedTuple):
    """As ``Values`` in the kernels: stored activations, or the inputs that recompute the first layer."""

    stored: Tensor | None
    rows: Tensor | None = None
    inputs: Tensor | None = None
    weight: Tensor | None = None


@dataclass(frozen=True)
class _Norm:
    table: Tensor
    """(3, C): mean, gain and bias."""
    root: Tensor
    """``1 / sqrt(variance + eps)``"""
    share: float
    """The weight of each row in the statistics: 1 / rows, or 0 for running statistics."""

    @classmethod
    def of(cls, module: nn.BatchNorm1d, scale: Tensor, bias: Tensor, moments: Tensor | None, rows: int) -> Self:
        batch = None if moments is None else moments[:, : module.num_features].unbind()
        mean, root = map(_padded, norm_statistics(module, batch, rows)[:2])
        return cls(torch.stack([mean, scale * root, bias]), root, module.training / rows)

    def backward(self, grad_bias: Tensor, grad_gain: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The ``terms`` of the kernels' ``norm_gradient``, and the gradients of the norm's weight and bias."""
        mean, gain, _ = self.table
        terms = mean, gain, -self.share * gain * self.root.square() * grad_gain, -self.share * gain * grad_bias
        return torch.stack(terms), [grad_gain * self.root, grad_bias]


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        modules: Sequence[nn.BatchNorm1d],
        size: int,
        rows: Tensor | None,
        projected: Tensor | None,
        inputs: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        weights, scales, biases = (parameters[i::3] for i in range(3))
        count, values, norms = len(inputs), [_Values(projected, rows, inputs, weights[0])], list[_Norm]()
        winners = None
        for i, (weight, module) in enumerate(zip(weights, modules, strict=True)):
            moments = inputs.new_empty((2, weight.shape[1])) if module.training else None
            if i > 0:
                last = i == len(weights) - 1
                out = _allocate(inputs, count // size if last else count, weight.shape[1])
                winners = torch.empty(out.shape, dtype=torch.int32) if last else None
                signs = scales[i].sign()
                cpu.call("link_forward", *values[-1], norms[-1].table, size, weight, signs, out, winners, moments)
                values.append(_Values(out))
            elif moments is not None:
                cpu.call("first_moments", *values[0], moments)
            norms.append(_Norm.of(module, scales[i], biases[i], moments, count))

        centred = cast(Tensor, values.pop().stored).sub_(norms[-1].table[0])
        pooled = torch.addcmul(norms[-1].table[2], centred, norms[-1].table[1]).relu_()
        ctx.size, ctx.norms = size, norms
        ctx.save_for_backward(pooled > 0, centred, winners, *weights, *(each for layer in values for each in layer))
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (active, centred, winners, *saved), norms = ctx.saved_tensors, ctx.norms
        weights, fields = saved[: len(norms)], saved[len(norms) :]
        values = [_Values(*fields[i : i + 4]) for i in range(0, len(fields), 4)]
        projected, rows, inputs, _ = cast(Sequence[Any], values[0])

        passed = torch.where(active, gradient, 0).contiguous()
        terms, grad_parameters = norms[-1].backward(passed.sum(dim=0), (passed * centred).sum(dim=0))
        for i in reversed(range(len(values))):
            link, weight = (*values[i], norms[i].table, ctx.size), weights[i + 1]
            grad_norm = inputs.new_empty((2, len(weight)))
            if i == len(values) - 1:
                further = _allocate(inputs, len(inputs), len(weight))
                baseline = norms[i].table[2].relu() * bool(norms[-1].share)  # Only batch statistics ignore a shift.
                grad_weight = _pooled_backward(link, baseline, weight, terms, passed, winners, further, grad_norm)
            else:
                further = passed if passed.shape[1] == len(weight) else _allocate(inputs, len(inputs), len(weight))
                grad_weight = inputs.new_empty(weight.shape)
                stored = values[i + 1].stored
                cpu.call("link_backward", *link, weight.T, stored, terms, passed, further, grad_norm, grad_weight)
            passed, (terms, grad_affine) = further, norms[i].backward(*grad_norm)
            grad_parameters = [*grad_affine, grad_weight, *grad_parameters]

        cpu.call("first_backward", *values[0], terms, passed)
        grad_projected = None
        if projected is not None:
            grad_projected = torch.ops.davnet.scatter_rows(passed[None], rows.view(1, -1, 1), None, len(projected))[0]
        grad_inputs = passed @ weights[0].T if ctx.needs_input_grad[4] else None
        return None, None, None, grad_projected, grad_inputs, inputs.T @ passed, *grad_parameters


def _pooled_backward(
    link: tuple[Any, ...],
    baseline: Tensor,
    weight: Tensor,
    terms: Tensor,
    passed: Tensor,
    winners: Tensor,
    *outputs: Tensor,
) -> Tensor:
    """The gradient of ``weight``, where its product's is ``gain * passed + (rows - baseline) @ sloped + offset``.

    Subtracting a ``baseline`` row avoids cancellation in the sums. Batch norm ignores a shift, so the result is equal.
    """
    mean, gain, slope, constant = terms
    sloped, offset = weight * slope, constant + slope * (baseline @ weight - mean)
    through = torch.vstack([torch.vstack([sloped, offset]) @ weight.T, baseline])
    channels, width = weight.shape
    sums = weight.new_empty((width + channels + 1, channels))
    cpu.call("pooled_backward", *link, weight.T, through, gain * passed, winners, *outputs, sums)
    direct, gram, total = sums.split([width, channels, 1])
    return torch.addmm(direct.T + total.T * offset, gram, sloped)


def _padded(tensor: Tensor, both: bool = False) -> Tensor:
    """Zero-padded to a multiple of `_BLOCK` in the last dimension, or in ``both`` dimensions of a matrix."""
    padding = [amount for size in reversed(tensor.shape[-1 - both :]) for amount in (0, -size % _BLOCK)]
    return pad(tensor, padding) if any(padding) else tensor


def _allocate(like: Tensor, rows: int, channels: int) -> Tensor:
    """An empty (rows, channels) tensor from NumPy, whose huge pages avoid most page faults."""
    return torch.from_numpy(np.empty((rows, channels), np.float32 if like.dtype == torch.float32 else np.float64))
