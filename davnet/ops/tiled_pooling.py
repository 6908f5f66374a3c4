"""`pool_groups` on a CPU, through ``csrc/cpu/pooling.h``.

Layer by layer, the time goes to moving tensors of hundreds of megabytes. Here the values of the first and the last
layer never leave the cache: the backward pass makes the first again, and does without the last.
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
"""The kernels' channels come in multiples of this. The spare ones hold zeros."""


def suits(inputs: Tensor, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]) -> bool:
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
    size, rows = indices.shape[2], None
    if projected is not None:
        starts = torch.arange(len(indices))[:, None, None] * projected.shape[1]
        rows, projected = torch.where(indices < 0, -1, indices + starts).flatten(), _widened(projected.flatten(0, 1))
    parameters = []
    for i, (weight, norm) in enumerate(zip(weights, norms, strict=True)):
        parameters += [_widened(weight.T, both=i > 0), _widened(norm.weight), _widened(norm.bias)]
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
    """With nothing to measure or to keep, no layer leaves the cache, and a ball's spare slots are skipped."""
    weights, scales, biases = (list(parameters[i::3]) for i in range(3))
    tables = [_Norm.of(*each, None, len(inputs)).table for each in zip(modules, scales, biases, strict=True)]
    pooled = inputs.new_empty((len(inputs) // size, weights[-1].shape[1]))
    cpu.call("frozen_pooling", projected, rows, inputs, weights, tables, size, pooled)
    return pooled


class _Values(NamedTuple):
    """As ``Values`` in the kernels: either ``stored`` alone, or what the first layer is made from."""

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
    """What each row added to the statistics: 0 if they are the running ones."""

    @classmethod
    def of(cls, module: nn.BatchNorm1d, scale: Tensor, bias: Tensor, moments: Tensor | None, rows: int) -> Self:
        batch = None if moments is None else moments[:, : module.num_features].unbind()
        mean, root = map(_widened, norm_statistics(module, batch, rows)[:2])
        return cls(torch.stack([mean, scale * root, bias]), root, module.training / rows)

    def backward(self, of_bias: Tensor, of_gain: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The ``terms`` of the kernels' ``norm_gradient``, and the gradients of the norm's weight and bias."""
        mean, gain, _ = self.table
        terms = mean, gain, -self.share * gain * self.root.square() * of_gain, -self.share * gain * of_bias
        return torch.stack(terms), [of_gain * self.root, of_bias]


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
                out = _large(inputs, count // size if last else count, weight.shape[1])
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
        terms, of_parameters = norms[-1].backward(passed.sum(dim=0), (passed * centred).sum(dim=0))
        for i in reversed(range(len(values))):
            link, weight = (*values[i], norms[i].table, ctx.size), weights[i + 1]
            of_norm = inputs.new_empty((2, len(weight)))
            if i == len(values) - 1:
                further = _large(inputs, len(inputs), len(weight))
                usual = norms[i].table[2].relu() * bool(norms[-1].share)  # Running statistics do notice a shift.
                of_weight = _pooled_backward(link, usual, weight, terms, passed, winners, further, of_norm)
            else:
                further = passed if passed.shape[1] == len(weight) else _large(inputs, len(inputs), len(weight))
                of_weight = inputs.new_empty(weight.shape)
                stored = values[i + 1].stored
                cpu.call("link_backward", *link, weight.T, stored, terms, passed, further, of_norm, of_weight)
            passed, (terms, of_scale_and_bias) = further, norms[i].backward(*of_norm)
            of_parameters = [*of_scale_and_bias, of_weight, *of_parameters]

        cpu.call("first_backward", *values[0], terms, passed)
        of_projected = None
        if projected is not None:
            of_projected = torch.ops.davnet.scatter_rows(passed[None], rows.view(1, -1, 1), None, len(projected))[0]
        of_inputs = passed @ weights[0].T if ctx.needs_input_grad[4] else None
        return None, None, None, of_projected, of_inputs, inputs.T @ passed, *of_parameters


def _pooled_backward(
    link: tuple[Any, ...],
    usual: Tensor,
    weight: Tensor,
    terms: Tensor,
    passed: Tensor,
    winners: Tensor,
    *outputs: Tensor,
) -> Tensor:
    """The gradient of ``weight``, where that of its product is ``gain * passed + (rows - usual) @ sloped + offset``.

    Taking a ``usual`` row off keeps the sums from cancelling. It changes nothing, since batch norm ignores a shift.
    """
    mean, gain, slope, constant = terms
    sloped, offset = weight * slope, constant + slope * (usual @ weight - mean)
    through = torch.vstack([torch.vstack([sloped, offset]) @ weight.T, usual])
    channels, width = weight.shape
    sums = weight.new_empty((width + channels + 1, channels))
    cpu.call("pooled_backward", *link, weight.T, through, gain * passed, winners, *outputs, sums)
    direct, gram, total = sums.split([width, channels, 1])
    return torch.addmm(direct.T + total.T * offset, gram, sloped)


def _widened(tensor: Tensor, both: bool = False) -> Tensor:
    """With zeros up to whole blocks in the last dimension, or in ``both`` of a matrix."""
    spare = [amount for size in reversed(tensor.shape[-1 - both :]) for amount in (0, -size % _BLOCK)]
    return pad(tensor, spare) if any(spare) else tensor


def _large(like: Tensor, rows: int, channels: int) -> Tensor:
    """NumPy asks for huge pages, which spares most of the page faults of a fresh tensor."""
    return torch.from_numpy(np.empty((rows, channels), np.float32 if like.dtype == torch.float32 else np.float64))
