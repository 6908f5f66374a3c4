"""From points to voxels."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from davnet.layers.sparse.grid import VoxelGrid, key_count
from davnet.ops.scatter import scatter_mean

_FARTHEST_CELL = 2.0**60


@dataclass(frozen=True)
class Voxels:
    """The V occupied voxels of B scenes of N points."""

    grid: VoxelGrid
    features: Tensor
    """(V, 3 + C): the mean of each voxel's points: their offset from its centre, in voxels, then their features."""
    rows: Tensor
    """(B, N): the voxel of each point."""
    point_cells: Tensor
    """(B * N, 3): each point's cell, counted from the origin and not renumbered."""

    def true_cells(self, halvings: int) -> Tensor:
        """(V, 3): the cells, counted from the origin, of the grid that is so many times coarser."""
        rows, grid = self.rows.flatten(), self.grid
        for _ in range(halvings):
            rows, grid = grid.parents[rows], grid.coarser
        return self.point_cells.new_empty((len(grid), 3)).index_put_((rows,), self.point_cells >> halvings)


def voxelise(xyz: Tensor, features: Tensor, size: float, halvings: int = 0, margin: bool = False) -> Voxels:
    """Pool ``xyz`` (B, N, 3) and ``features`` (B, N, C) into cubes of ``size`` metres, with a corner at the origin.

    The grid's cells are renumbered to be small and not negative. That keeps which voxels touch and which share a
    parent, on this grid and on the next ``halvings`` coarser ones. A ``margin`` leaves the lowest layer of the
    coarsest empty along each axis, for voxels that are made later.
    """
    scenes, count, _ = xyz.shape
    point_cells = (xyz.detach() / size).floor().clamp(-_FARTHEST_CELL, _FARTHEST_CELL).long().flatten(0, 1)
    cells, shape = _renumbered(point_cells, scenes, halvings, margin)
    scene = torch.arange(scenes, device=xyz.device).repeat_interleave(count)
    grid, rows = VoxelGrid.from_cells(torch.cat([scene[:, None], cells], dim=1), shape)
    values = torch.cat([offsets_in_voxels(xyz, size), features], dim=2).flatten(0, 1)
    # A GPU adds in any order. In double precision that does not show in the rounded mean.
    means = scatter_mean(values.double(), rows, len(grid)).to(values.dtype)
    return Voxels(grid, means, rows.view(scenes, count), point_cells)


def floor_origins(xyz: Tensor, size: float) -> Tensor:
    """(B, 3): an origin for each scene's grid, just under the floor of ``xyz`` (B, N, 3).

    If all training scans had their floor at one z, a network would learn its place within a voxel, and fail on others.
    """
    floors = xyz.detach()[..., 2].kthvalue(1 + xyz.shape[1] // 100, dim=1, keepdim=True).values
    return pad(floors - size / 2, (2, 0))  # So that an even floor does not lie on the border of two layers.


def offsets_in_voxels(xyz: Tensor, size: float) -> Tensor:
    """From the centre of each point's voxel, in voxels: -0.5 to 0.5."""
    position = xyz / size
    return position - position.floor() - 0.5


def _renumbered(cells: Tensor, scenes: int, halvings: int, margin: bool) -> tuple[Tensor, tuple[int, ...]]:
    """Only whole voxels of the coarsest level move, so no scene's voxels depend on the rest of the batch."""

    def shape_of(blocks: Tensor) -> tuple[int, ...]:
        return scenes, *((blocks.amax(dim=1) + 1) << halvings).tolist()

    blocks = (cells.T >> halvings).contiguous()
    blocks -= blocks.amin(dim=1, keepdim=True)
    if key_count(shape_of(blocks)) >= 2**31:
        blocks = torch.stack([_without_gaps(axis) for axis in blocks])
    blocks += margin
    return (blocks.T << halvings) + (cells & (2**halvings - 1)), shape_of(blocks)


def _without_gaps(positions: Tensor) -> Tensor:
    """Shrinks each empty stretch of an axis to one step, so that a stray point costs nothing however far it is."""
    occupied, ranks = positions.unique(return_inverse=True)
    return pad(occupied.diff().clamp(max=2).cumsum(0), (1, 0))[ranks]
