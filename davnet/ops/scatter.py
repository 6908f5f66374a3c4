"""Pooling rows by index: with torch-scatter when it imports, and with torch otherwise."""

import functools
import importlib
from types import ModuleType
from typing import cast

import torch
from torch import Tensor


@functools.cache
def torch_scatter() -> ModuleType | None:
    """The ``torch_scatter`` module, or None if it does not import."""
    try:
        return importlib.import_module("torch_scatter")
    except Exception:  # One built for another torch can fail in any way, and torch gives the same results.
        return None


def scatter_mean(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The means (count, C) of ``values`` (N, C) in each of the ``groups`` (N,). An empty group gives zeros."""
    if library := torch_scatter():
        return cast(Tensor, library.scatter_mean(values, groups, dim=0, dim_size=count))
    sums = values.new_zeros((count, values.shape[1])).scatter_add(0, groups[:, None].expand_as(values), values)
    return sums / torch.bincount(groups, minlength=count).clamp(min=1)[:, None]
