from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from davnet import ops
from davnet.layers.mlp import SharedMLP


class BallPooling(nn.Module):
    """A PointNet on the ball around each centre: an MLP on [offset / radius, features], then the maximum."""

    def __init__(self, in_channels: int, radius: float, neighbours: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.radius = radius
        self.neighbours = neighbours
        self.mlp = SharedMLP(3 + in_channels, widths)
        self.out_channels = self.mlp.out_channels

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """(B, M, out_channels) for ``centres`` (B, M, 3), from ``xyz`` (B, N, 3) and ``features`` (B, N, C)."""
        indices = ops.ball_query(xyz.detach(), centres.detach(), self.radius, self.neighbours)
        indices = torch.where(indices < 0, indices[..., :1], indices)
        offsets = (ops.group(xyz, indices) - centres[:, :, None]) * ((indices[..., :1, None] >= 0) / self.radius)
        first, *rest = self.mlp
        weight, bias = first.affine()
        if features.shape[2] < 16:
            rows = linear(torch.cat([offsets, ops.group(features, indices)], -1).flatten(0, 2), weight, bias)
        else:
            rows = ops.group(linear(features, weight[:, 3:], bias), indices).flatten(0, 2)
            rows = rows.addmm(offsets.flatten(0, 2), weight[:, :3].T)
        rows = first.activate(rows)
        for layer in rest:
            rows = layer(rows)
        return rows.view(*indices.shape, -1).max(dim=2).values
