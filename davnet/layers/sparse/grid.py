"""Which voxels are occupied."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from davnet.errors import InputError


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """The V occupied voxels of a batch, in ascending order of scene, x, y and z."""

    cells: Tensor
    """(V, 4), int64: scene, x, y, z; each from 0."""
    shape: tuple[int, ...]
    """The number of scenes, and of cells along x, y and z."""
    keys: Tensor
    """(V,), ascending: the `keys_of` the cells."""

    @classmethod
    def from_cells(cls, cells: Tensor, shape: tuple[int, ...]) -> tuple[Self, Tensor]:
        """The grid of ``cells`` (N, 4), which may repeat and come in any order, and the row (N,) of each."""
        if key_count(shape) >= 2**62:
            raise InputError(f"the points are scattered over {shape[1:]} voxels: check their unit and the voxel size")
        keys, rows = keys_of(cells, shape).unique(return_inverse=True)
        # Any of a voxel's members will do.
        members = torch.empty_like(keys).scatter_(0, rows, torch.arange(len(rows), device=rows.device))
        return cls(cells.index_select(0, members), shape, keys), rows

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def coarser(self) -> "VoxelGrid":
        """The grid of voxels twice as large."""
        return self._halved[0]

    @property
    def parents(self) -> Tensor:
        """(V,): the row of `coarser` that holds each voxel."""
        return self._halved[1]

    @cached_property
    def _halved(self) -> tuple["VoxelGrid", Tensor]:
        scenes, *sizes = self.shape
        shape = scenes, *((size + 1) // 2 for size in sizes)
        return self.from_cells(self.cells >> self.cells.new_tensor([0, 1, 1, 1]), shape)


def key_steps(shape: tuple[int, ...]) -> list[int]:
    """How far keys move for a step in scene, x, y and z. Each axis has a spare cell, so neighbours never wrap."""
    return [key_count(shape[axis:]) for axis in (1, 2, 3, 4)]


def key_count(shape: tuple[int, ...]) -> int:
    """How many keys a grid of that ``shape`` spans."""
    return math.prod(size + 1 for size in shape)


def keys_of(cells: Tensor, shape: tuple[int, ...]) -> Tensor:
    """One int64 (N,) for each of ``cells`` (N, 4), which sorts as they do."""
    (scene, x, y, z), (scene_step, x_step, y_step, _) = cells.long().T, key_steps(shape)
    return torch.add(z, y, alpha=y_step).add_(x, alpha=x_step).add_(scene, alpha=scene_step)
