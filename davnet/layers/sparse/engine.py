"""Our own engine, which runs on any device."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from davnet.layers.sparse.grid import VoxelGrid, key_steps
from davnet.layers.sparse.resampling import Links
from davnet.ops.sparse import convolve, voxel_neighbours


class Engine:
    """Convolves features on one ``grid``. It builds each index on first use, for all the layers of that level.

    Rows are in the order of their grid, and weights are (out_channels, x, y, z, in_channels).
    """

    def __init__(self, grid: VoxelGrid) -> None:
        self.grid = grid

    @cached_property
    def coarser(self) -> Self:
        """The engine of the grid whose voxels are twice as large."""
        return type(self)(self.grid.coarser)

    def submanifold(self, features: Tensor, weight: Tensor) -> Tensor:
        """From this grid to itself."""
        return convolve(features, weight, self._neighbours)

    def strided(self, features: Tensor, weight: Tensor) -> Tensor:
        """From this grid to the coarser one."""
        children, parents = self._family
        return convolve(features, weight, children, parents)

    def inverse(self, features: Tensor, weight: Tensor) -> Tensor:
        """From the coarser grid to this one."""
        children, parents = self._family
        return convolve(features, weight, parents, children)

    @property
    def children(self) -> Tensor:
        """(8, M), int32: the rows in this grid of each coarser voxel's children, or -1."""
        return self._family[0]

    @cached_property
    def links(self) -> Links:
        """To the coarser grid, for a `ResamplingConv`."""
        return Links.downward(self.grid, self.coarser._neighbours)

    @cached_property
    def _neighbours(self) -> Tensor:
        _, x_step, y_step, _ = key_steps(self.grid.shape)
        return voxel_neighbours(self.grid.keys, x_step, y_step)

    @cached_property
    def _family(self) -> tuple[Tensor, Tensor]:
        """The tables of each coarser voxel's children, and of each voxel's parent. A child's corner is its tap."""
        grid = self.grid
        _, x, y, z = (grid.cells & 1).T
        taps, rows = 4 * x + 2 * y + z, torch.arange(len(grid), device=x.device)
        children, parents = (rows.new_full((8, len(each)), -1, dtype=torch.int32) for each in (grid.coarser, grid))
        children[taps, grid.parents] = rows.int()
        parents[taps, rows] = grid.parents.int()
        return children, parents
