"""Launches ``sparse.cu``."""

import torch
from torch import Tensor

from davnet.ops.cuda.driver import launch, pack_size, template

_ROWS_IN_A_PART = 256
_MOST_PARTIAL_SUMS = 2**22


def voxel_neighbours(keys: Tensor, x_step: int, y_step: int, table: Tensor) -> None:
    launch("sparse.cu", "voxel_neighbours", keys, len(keys), x_step, y_step, table, total=9 * len(keys))


def convolve_rows(features: Tensor, weights: Tensor, table: Tensor, out: Tensor) -> None:
    pack = pack_size(out)
    arguments = features, weights, table, *features.shape, *table.shape, out.shape[1] // pack, out
    launch("sparse.cu", template("convolve_rows", out, pack), *arguments, total=out.numel() // pack)


def correlate_rows(features: Tensor, gradient: Tensor, table: Tensor, out: Tensor) -> None:
    pack = pack_size(out)
    parts = 1 + min(len(gradient) // _ROWS_IN_A_PART, _MOST_PARTIAL_SUMS // max(1, out.numel()))
    sums = out.new_empty((parts, *out.shape))
    arguments = features, gradient, table, *features.shape, *table.shape, out.shape[2] // pack, parts, sums
    launch("sparse.cu", template("correlate_rows", out, pack), *arguments, total=sums.numel() // pack)
    torch.sum(sums, dim=0, out=out)


LAUNCHERS = (voxel_neighbours, convolve_rows, correlate_rows)
