"""Sparse convolution on rows of features, given a table of neighbours (also called a kernel map).

A table is (K, M), int32: the input row that each of M outputs reads at each of the kernel's K offsets, or -1.
"""

from typing import Any, cast

import torch
from torch import Tensor

from davnet.ops.checks import check_indices, check_shapes
from davnet.ops.dispatch import operator
from davnet.ops.reference import sparse as reference


@operator(reference.voxel_neighbours)
def voxel_neighbours(keys: Tensor, x_step: int, y_step: int) -> Tensor:
    """The table (27, N) of a 3x3x3 kernel, for distinct ascending ``keys`` (N,): ``x * x_step + y * y_step + z``."""
    check_shapes(keys=(keys, "N"))
    check_indices("keys", keys)
    return keys.new_empty((27, keys.shape[0]), dtype=torch.int32)


def convolve(features: Tensor, weight: Tensor, table: Tensor, reverse: Tensor | None = None) -> Tensor:
    """(M, D) from ``features`` (N, C) and ``weight`` (D, x, y, z, C), where x * y * z is the K of ``table`` (K, M).

    ``reverse`` (K, N) is the table of the transposed convolution, for the backward pass. The table of
    `voxel_neighbours` is symmetric and needs none.
    """
    return cast(Tensor, cast(Any, _Convolution).apply(features, weight.flatten(1, 3).permute(1, 2, 0), table, reverse))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor, table: Tensor, reverse: Tensor | None) -> Tensor:
        ctx.save_for_backward(features, weights, table, reverse)
        return _convolve_rows(features, weights, table)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weights, table, reverse = ctx.saved_tensors
        gradient = gradient.contiguous()
        if reverse is None:
            # If a is b's neighbour at one offset, b is a's at the opposite offset.
            reverse, weights = table, weights.flip(0)
        grad_features = _convolve_rows(gradient, weights.mT, reverse) if ctx.needs_input_grad[0] else None
        grad_weights = _correlate_rows(features, gradient, table) if ctx.needs_input_grad[1] else None
        return grad_features, grad_weights, None, None


def _check_product(features: Tensor, name: str, factor: Tensor, pattern: str, table: Tensor) -> None:
    check_shapes(features=(features, "N C"), **{name: (factor, pattern)}, table=(table, "K M"))
    if features.dtype not in (torch.float32, torch.float64) or factor.dtype != features.dtype:
        raise TypeError(
            f"features and {name} must be both float32 or both float64, got {features.dtype}, {factor.dtype}"
        )
    if table.dtype != torch.int32:
        raise TypeError(f"table must be int32, got {table.dtype}")


@operator(reference.convolve_rows)
def _convolve_rows(features: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    _check_product(features, "weights", weights, "K C D", table)
    return features.new_empty((table.shape[1], weights.shape[2]))


@operator(reference.correlate_rows)
def _correlate_rows(features: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    """The gradient (K, C, D) of the weights."""
    _check_product(features, "gradient", gradient, "M D", table)
    return features.new_empty((table.shape[0], features.shape[1], gradient.shape[1]))
