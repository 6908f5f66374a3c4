"""Sparse convolution by gather, matmul and scatter. `davnet.ops.sparse` describes the table."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor


def voxel_neighbours(keys: Tensor, x_step: int, y_step: int) -> Tensor:
    """The table (27, N) of a 3x3x3 kernel, for the distinct ascending voxel ``keys`` (N,)."""
    shifts = [x * x_step + y * y_step + z for x, y, z in product((-1, 0, 1), repeat=3)]
    wanted = keys + keys.new_tensor(shifts)[:, None]
    places = torch.searchsorted(keys.contiguous(), wanted).clamp(max=len(keys) - 1)
    return torch.where(keys[places] == wanted, places, -1).int()


def convolve_rows(features: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    """The convolution (M, D) of ``features`` (N, C) with ``weights`` (K, C, D), by ``table`` (K, M)."""
    sums = features.new_zeros((table.shape[1], weights.shape[2]))
    for matrix, (inputs, outputs) in zip(weights, _index_pairs(table), strict=True):
        sums.index_add_(0, outputs, features[inputs] @ matrix)
    return sums


def correlate_rows(features: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    """The gradient (K, C, D) of the weights of `convolve_rows`, from its output's ``gradient`` (M, D)."""
    return torch.stack([features[inputs].T @ gradient[outputs] for inputs, outputs in _index_pairs(table)])


def _index_pairs(table: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    for inputs in table:
        outputs = (inputs >= 0).nonzero()[:, 0]
        yield inputs[outputs], outputs
