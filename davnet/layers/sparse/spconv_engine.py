"""The same convolutions, done by spconv."""

import functools
import importlib
from typing import Any, cast, override

import torch
from torch import Tensor

from davnet.layers.sparse.engine import Engine
from davnet.layers.sparse.grid import VoxelGrid, key_count, keys_of


@functools.cache
def spconv_has_cuda() -> bool:
    """Whether a CUDA build of spconv imports."""
    try:
        importlib.import_module("spconv.pytorch")
        return not importlib.import_module("spconv.cppconstants").CPU_ONLY_BUILD
    except Exception:  # One built for another CUDA can fail in any way, and our engine gives the same results.
        return False


class SpconvEngine(Engine):
    """Meant for CUDA. On a CPU spconv has no backward pass, and its forward pass is right on one thread only."""

    def __init__(self, grid: VoxelGrid) -> None:
        super().__init__(grid)
        self._spconv: Any = importlib.import_module("spconv.pytorch")
        self._cells = grid.cells.int().contiguous()
        self._indices: dict[str, Any] = {}
        self._halved: Any = None

    @staticmethod
    def suits(grid: VoxelGrid, dtype: torch.dtype) -> bool:
        """Whether spconv can take this grid, and weights of ``dtype``."""
        # spconv numbers the cells of the whole volume, in places with 32 bits.
        return dtype == torch.float32 and key_count(grid.shape) < 2**31

    @override
    def submanifold(self, features: Tensor, weight: Tensor) -> Tensor:
        result = self._convolve(self._sparse(features, self._indices), weight, subm=True, indice_key="neighbours")
        self._indices = result.indice_dict
        return cast(Tensor, result.features)

    @override
    def strided(self, features: Tensor, weight: Tensor) -> Tensor:
        self._halved = self._convolve(self._sparse(features, {}), weight, stride=2, indice_key="family")
        return cast(Tensor, self._halved.features[self._coarser_rows().argsort()])

    @override
    def inverse(self, features: Tensor, weight: Tensor) -> Tensor:
        if self._halved is None:  # spconv builds this index only on the way down.
            return super().inverse(features, weight)
        coarse = self._halved.replace_feature(features[self._coarser_rows()])
        return cast(Tensor, self._convolve(coarse, weight, inverse=True, indice_key="family").features)

    def _coarser_rows(self) -> Tensor:
        """Where each of the voxels that spconv made, in an order of its own, lies in the coarser grid."""
        coarser = self.grid.coarser
        return torch.searchsorted(coarser.keys, keys_of(self._halved.indices, coarser.shape))

    def _sparse(self, features: Tensor, indices: dict[str, Any]) -> Any:
        scenes, *sizes = self.grid.shape
        even = [size + size % 2 for size in sizes]  # A stride of 2 would drop an odd last layer.
        return self._spconv.SparseConvTensor(features.contiguous(), self._cells, even, scenes, indice_dict=indices)

    def _convolve(self, sparse: Any, weight: Tensor, **kind: object) -> Any:
        # The base of spconv's layers owns no parameters, so ours can be passed in.
        layer = self._spconv.conv.SparseConvolutionBase(3, weight.shape[4], len(weight), weight.shape[1], **kind)
        with torch.cuda.device_of(weight):  # spconv launches on the current card, wherever its tensors are.
            return layer._conv_forward(torch.is_grad_enabled(), sparse, weight, None)
