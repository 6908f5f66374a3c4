from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from davnet import ops
from davnet.ops.mlp import SharedMLP
from davnet.structures import PointSet

INTERPOLATION_NEIGHBOURS = 3


def interpolation_links(xyz: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Indices and weights, both (B, M, 3), that interpolate from ``xyz`` (B, N, 3) to ``queries`` (B, M, 3)."""
    distances, indices = ops.knn(xyz.detach(), queries.detach(), min(INTERPOLATION_NEIGHBOURS, xyz.shape[1]))
    return indices, ops.inverse_distance_weights(distances)


class FeaturePropagation(nn.Module):
    """Interpolates a coarse level's features onto a finer level, and mixes them with that level's own."""

    def __init__(self, coarse_channels: int, fine_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.mlp = SharedMLP(coarse_channels + fine_channels, widths)
        self.out_channels = self.mlp.out_channels

    def forward(self, coarse: PointSet, fine: PointSet) -> PointSet:
        """The ``fine`` points with features (B, N, out_channels), and the history of the ``coarse`` ones."""
        interpolated = ops.interpolate(coarse.features, *interpolation_links(coarse.xyz, fine.xyz))
        features = self.mlp(torch.cat([interpolated, fine.features], dim=-1))
        return replace(fine, features=features, history=coarse.history)
