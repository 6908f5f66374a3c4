"""The links of a 3x3x3 convolution with stride 2, and of its transpose: coarse voxel c meets 2c - 1 to 2c + 1."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import torch
from torch import Tensor

from davnet.layers.sparse.grid import VoxelGrid, keys_of


@dataclass(frozen=True)
class Links:
    """Between a fine grid of N voxels and a coarse one of M. Tables hold a row for each tap, or -1."""

    to_fine: Tensor
    """(27, M), int32"""
    to_coarse: Tensor
    """(27, N), int32"""

    @classmethod
    def downward(cls, fine: VoxelGrid, coarse_neighbours: Tensor) -> Self:
        """To ``fine.coarser``, whose table of neighbours this takes."""
        odd, rows = fine.cells[:, 1:] & 1, torch.arange(len(fine), device=fine.cells.device)
        to_coarse = coarse_neighbours.new_full((27, len(fine)), -1)
        # A voxel meets its parent, and along each axis where it is odd the parent's next neighbour too.
        for step in rows.new_tensor(list(product((0, 1), repeat=3))):
            meets = rows[(odd >= step).all(dim=1)]
            to_coarse[_tap(odd[meets] - 2 * step), meets] = coarse_neighbours[_tap(step), fine.parents[meets]]
        return cls(_inverted(to_coarse, len(fine.coarser)), to_coarse)

    @classmethod
    def upward(cls, coarse: VoxelGrid, shape: tuple[int, ...]) -> tuple[Self, VoxelGrid]:
        """To a new grid of that ``shape``, with every voxel that ``coarse`` meets. No coarse cell may be 0."""
        offsets = coarse.cells.new_tensor([(0, *each) for each in product((-1, 0, 1), repeat=3)])
        cells = coarse.cells * coarse.cells.new_tensor([1, 2, 2, 2]) + offsets[:, None]
        fine, rows = VoxelGrid.from_cells(cells.flatten(0, 1), shape)
        to_fine = rows.view(27, -1).int()
        return cls(to_fine, _inverted(to_fine, len(fine))), fine


def rows_in(grid: VoxelGrid, part: VoxelGrid) -> Tensor:
    """(V,): where each voxel of ``part`` lies in ``grid``, which holds them all."""
    return torch.searchsorted(grid.keys, keys_of(part.cells, grid.shape))


def _tap(offsets: Tensor) -> Tensor:
    x, y, z = (offsets + 1).unbind(-1)
    return 9 * x + 3 * y + z


def _inverted(table: Tensor, count: int) -> Tensor:
    columns = torch.arange(table.shape[1], dtype=table.dtype, device=table.device).expand_as(table)
    # A spare column takes the -1.
    return table.new_full((len(table), 1 + count), -1).scatter_(1, table.long() + 1, columns)[:, 1:].contiguous()
