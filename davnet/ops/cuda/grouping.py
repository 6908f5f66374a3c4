"""Launches ``grouping.cu``."""

import torch
from torch import Tensor

from davnet.ops.cuda.driver import launch, pack_size, template


def gather_rows(features: Tensor, indices: Tensor, weights: Tensor | None, out: Tensor) -> None:
    (_, rows, channels), pack = features.shape, pack_size(features)
    arguments = features, indices, weights, *indices.shape, rows, channels // pack, out
    launch("grouping.cu", template("gather_rows", features, pack), *arguments, total=out.numel() // pack)


def scatter_rows(values: Tensor, indices: Tensor, weights: Tensor | None, rows: int, out: Tensor) -> None:
    sums = torch.zeros_like(out, dtype=torch.float32) if out.dtype == torch.bfloat16 else out.zero_()
    arguments = values, indices, weights, *indices.shape, rows, values.shape[2], sums
    launch("grouping.cu", template("scatter_rows", values), *arguments, total=values.numel())
    if sums is not out:
        out.copy_(sums)


def gather_max(features: Tensor, indices: Tensor, out: Tensor, winners: Tensor) -> None:
    (_, rows, channels), pack = features.shape, pack_size(features)
    arguments = features, indices, *indices.shape, rows, channels // pack, out, winners
    launch("grouping.cu", template("gather_max", features, pack), *arguments, total=out.numel() // pack)


LAUNCHERS = (gather_rows, scatter_rows, gather_max)
