from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor


def voxel_neighbours(keys: Tensor, x_step: int, y_step: int) -> Tensor:
    shifts = [x * x_step + y * y_step + z for x, y, z in product((-1, 0, 1), repeat=3)]
    wanted = keys + keys.new_tensor(shifts)[:, None]
    places = torch.searchsorted(keys.contiguous(), wanted).clamp(max=len(keys) - 1)
    return torch.where(keys[places] == wanted, places, -1).int()


def convolve_rows(features: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    sums = features.new_zeros((table.shape[1], weights.shape[2]))
    for matrix, (inputs, outputs) in zip(weights, _links(table), strict=True):
        sums.index_add_(0, outputs, features[inputs] @ matrix)
    return sums


def correlate_rows(features: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    return torch.stack([features[inputs].T @ gradient[outputs] for inputs, outputs in _links(table)])


def _links(table: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    for inputs in table:
        outputs = (inputs >= 0).nonzero()[:, 0]
        yield inputs[outputs], outputs
