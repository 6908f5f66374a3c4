from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from davnet import ops
from davnet.mlp import DenseLayer, SharedMLP

_FEW_CHANNELS = 16
_CACHED_ROWS = 8192


class BallPooling(nn.Module):
    """A PointNet on the ball around each centre: an MLP on [offset / radius, features], then the maximum.

    Spare slots repeat a ball's first point, as in the published models. An empty ball sees zeros.
    """

    def __init__(
        self, in_channels: int, radius: float, neighbours: int, widths: Sequence[int], offsets_in_radii: bool = True
    ) -> None:
        super().__init__()
        self.radius = radius
        self.neighbours = neighbours
        self.unit = radius if offsets_in_radii else 1.0
        self.mlp = SharedMLP(3 + in_channels, widths)
        self.out_channels = self.mlp.out_channels
        # The first layer commutes with grouping, and there are far fewer points than slots in balls.
        self._project_first = in_channels >= _FEW_CHANNELS

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """(B, M, out_channels) for ``centres`` (B, M, 3), from ``xyz`` (B, N, 3) and ``features`` (B, N, C)."""
        indices = ops.ball_query(xyz.detach(), centres.detach(), self.radius, self.neighbours)
        indices = torch.where(indices < 0, indices[..., :1], indices)
        offsets = (ops.group(xyz, indices) - centres[:, :, None]) * ((indices[..., :1, None] >= 0) / self.unit)
        if self._project_first:
            features = linear(features, cast(DenseLayer, self.mlp[0]).linear.weight[:, 3:])
        if self.training or not xyz.is_cpu or torch.compiler.is_compiling():
            return self._pool(features, indices, offsets)
        # Without batch statistics the balls are independent, so a few at a time can stay in the cache.
        balls = max(1, _CACHED_ROWS // (len(xyz) * self.neighbours))
        parts = zip(indices.split(balls, dim=1), offsets.split(balls, dim=1), strict=True)
        return torch.cat([self._pool(features, *part) for part in parts], dim=1)

    def _pool(self, features: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
        first, *rest = cast(Sequence[DenseLayer], self.mlp)
        grouped = ops.group(features, indices)
        if self._project_first:
            values = grouped.flatten(0, 2).addmm(offsets.flatten(0, 2), first.linear.weight[:, :3].T)
        else:
            values = first.linear(torch.cat([offsets, grouped], dim=-1).flatten(0, 2))
        norm = first.norm
        for layer in rest:
            values, norm = layer.linear(ops.norm_relu_max(values.unsqueeze(1), norm)), layer.norm
        pooled = ops.norm_relu_max(values.unflatten(0, (-1, self.neighbours)), norm)
        return pooled.view(*indices.shape[:2], -1)
