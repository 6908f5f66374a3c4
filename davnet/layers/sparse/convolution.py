"""The layers. They own the weights, and leave the arithmetic to an engine."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from davnet.layers.sparse.engine import Engine
from davnet.layers.sparse.grid import VoxelGrid
from davnet.layers.sparse.spconv_engine import SpconvEngine, spconv_has_cuda
from davnet.ops.sparse import convolve


def engine_for(grid: VoxelGrid, dtype: torch.dtype = torch.float32) -> Engine:
    """spconv's on CUDA if it is installed and can take this grid and these weights, and ours otherwise."""
    if grid.cells.is_cuda and SpconvEngine.suits(grid, dtype) and spconv_has_cuda():
        return SpconvEngine(grid)
    return Engine(grid)


class SparseConv(nn.Module):
    """The base of the sparse convolutions. Its weight is (out_channels, x, y, z, in_channels)."""

    kernel_size: int
    usual_inputs: int
    """About how many voxels one output reads, where they lie on a surface."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        weight = torch.randn(out_channels, *[self.kernel_size] * 3, in_channels)  # As in spconv.
        self.weight = nn.Parameter(weight / math.sqrt(self.usual_inputs * in_channels))

    def _run(self, operation: Callable[[Tensor, Tensor], Tensor], features: Tensor) -> Tensor:
        # Neither engine has bfloat16 kernels, and spconv would turn to float16, which needs loss scaling.
        with torch.autocast(features.device.type, enabled=False):
            return operation(features.to(self.weight.dtype), self.weight)


class SubmanifoldConv(SparseConv):
    """3x3x3, without bias: (V, in_channels) to (V, out_channels), on the same voxels."""

    kernel_size, usual_inputs = 3, 9

    def forward(self, features: Tensor, level: Engine) -> Tensor:
        """``features`` has a row for each voxel of ``level``."""
        return self._run(level.submanifold, features)


class StridedConv(SparseConv):
    """2x2x2 with stride 2, without bias: from the voxels of ``level`` to those of ``level.coarser``."""

    kernel_size, usual_inputs = 2, 4

    def forward(self, features: Tensor, level: Engine) -> Tensor:
        """``features`` has a row for each voxel of ``level``."""
        return self._run(level.strided, features)


class InverseConv(SparseConv):
    """The transpose of `StridedConv`: from the voxels of ``level.coarser`` back to those of ``level``."""

    kernel_size, usual_inputs = 2, 1

    def forward(self, features: Tensor, level: Engine) -> Tensor:
        """``features`` has a row for each voxel of ``level.coarser``."""
        return self._run(level.inverse, features)


class ResamplingConv(SparseConv):
    """3x3x3 with stride 2, or its transpose, without bias. It always runs on our own engine."""

    kernel_size, usual_inputs = 3, 7

    def forward(self, features: Tensor, reads: Tensor, read_by: Tensor) -> Tensor:
        """Down, the tables are a `Links`' ``to_fine`` and ``to_coarse``. Up, they swap."""
        return self._run(lambda rows, weight: convolve(rows, weight, reads, read_by), features)
