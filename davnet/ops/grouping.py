"""Gathering features by index. Features are channels-last, and an index of -1 is padding that gives zeros."""

from typing import Any

import torch
from torch import Tensor

from davnet.ops.checks import check_indices, check_shapes, check_tensors
from davnet.ops.dispatch import operator
from davnet.ops.reference import grouping as reference


def group(features: Tensor, indices: Tensor) -> Tensor:
    """The rows of ``features`` (B, N, C) at ``indices`` (B, ...), as (B, ..., C)."""
    check_tensors(features=features, indices=indices)
    if indices.dim() < 2:
        raise ValueError(f"indices must have shape (B, M) or (B, M, K), got {tuple(indices.shape)}")
    rows = _gather_rows(features, indices.flatten(1)[..., None], None)
    return rows.view(*indices.shape, features.shape[-1])


def group_max(features: Tensor, indices: Tensor) -> Tensor:
    """The maximum (B, M, C) of the rows of ``features`` (B, N, C) at ``indices`` (B, M, K), without storing them.

    Padding is skipped, and a group that is all padding gives zeros.
    """
    check_tensors(features=features, indices=indices)
    return _gather_max(features, indices)[0]


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums (B, M, C) of the rows of ``features`` (B, N, C) at ``indices`` (B, M, K).

    ``weights`` is (B, M, K). Padding adds nothing, whatever its weight.
    """
    check_tensors(features=features, indices=indices, weights=weights)
    if features.dtype in (torch.float16, torch.bfloat16) and weights.dtype == torch.float32:
        weights = weights.to(features.dtype)  # Under autocast, weights come from coordinates, which stay float32.
    return _gather_rows(features, indices, weights)


def inverse_distance_weights(distances: Tensor) -> Tensor:
    """PointNet++'s interpolation weights for the ``distances`` (..., K) that `knn` gives. They sum to 1."""
    # Relative to the nearest, which needs no epsilon, so that the unit of length changes nothing.
    nearest = distances.amin(dim=-1, keepdim=True)
    farther = distances > nearest
    closeness = torch.where(farther, nearest / torch.where(farther, distances, 1), 1)
    return closeness / closeness.sum(dim=-1, keepdim=True)


def _check_gather(name: str, rows: Tensor, pattern: str, indices: Tensor, weights: Tensor | None) -> None:
    weighted = {} if weights is None else {"weights": (weights, "B M K")}
    check_shapes(**{name: (rows, pattern)}, indices=(indices, "B M K"), **weighted)
    check_indices("indices", indices)
    if not rows.is_floating_point():
        raise TypeError(f"{name} must be floating point, got {rows.dtype}")
    if weights is not None and weights.dtype != rows.dtype:
        raise TypeError(f"weights must be {rows.dtype}, like the {name}, got {weights.dtype}")


@operator(reference.gather_rows)
def _gather_rows(features: Tensor, indices: Tensor, weights: Tensor | None) -> Tensor:
    _check_gather("features", features, "B N C", indices, weights)
    return features.new_empty((*indices.shape[:2], features.shape[2]))


@operator(reference.gather_max)
def _gather_max(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima (B, M, C), and the index of the row that gave each, or -1."""
    _check_gather("features", features, "B N C", indices, None)
    shape = (*indices.shape[:2], features.shape[2])
    return features.new_empty(shape), indices.new_empty(shape)


@operator(reference.scatter_rows)
def _scatter_rows(values: Tensor, indices: Tensor, weights: Tensor | None, rows: int) -> Tensor:
    _check_gather("values", values, "B M C", indices, weights)
    return values.new_empty((values.shape[0], rows, values.shape[2]))


def _save_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    source, indices, weights = inputs[:3]
    ctx.rows = source.shape[1]
    ctx.save_for_backward(source if weights is not None and weights.requires_grad else None, indices, weights)


def _weight_gradient(features: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    return (group(features, indices) * values[:, :, None]).sum(dim=-1)


def _gather_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, indices, weights = ctx.saved_tensors
    grad_weights = None if features is None else _weight_gradient(features, indices, gradient)
    return _scatter_rows(gradient, indices, weights, ctx.rows), None, grad_weights


def _scatter_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    values, indices, weights = ctx.saved_tensors
    grad_weights = None if values is None else _weight_gradient(gradient, indices, values)
    return _gather_rows(gradient, indices, weights), None, grad_weights, None


def _save_argmax(ctx: Any, inputs: tuple[Tensor, Tensor], output: tuple[Tensor, Tensor]) -> None:
    ctx.rows = inputs[0].shape[1]
    ctx.save_for_backward(output[1])


def _max_backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None]:
    sums = gradient.new_zeros((gradient.shape[0], 1 + ctx.rows, gradient.shape[2]))  # A spare row takes the -1.
    return sums.scatter_add(1, ctx.saved_tensors[0] + 1, gradient)[:, 1:], None


torch.library.register_autograd("davnet::gather_max", _max_backward, setup_context=_save_argmax)
torch.library.register_autograd("davnet::gather_rows", _gather_backward, setup_context=_save_gather)
torch.library.register_autograd("davnet::scatter_rows", _scatter_backward, setup_context=_save_gather)
