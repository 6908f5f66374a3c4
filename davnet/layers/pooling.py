from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from davnet import ops
from davnet.ops.mlp import DenseLayer, SharedMLP
from davnet.ops.normalisation import has_hooks, is_plain
from davnet.ops.pooling import pool_groups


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

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """(B, M, out_channels) for ``centres`` (B, M, 3), from ``xyz`` (B, N, 3) and ``features`` (B, N, C)."""
        indices = ops.ball_query(xyz.detach(), centres.detach(), self.radius, self.neighbours)
        indices = torch.where(indices < 0, indices[..., :1], indices)
        per_metre = (indices[..., :1, None] >= 0).to(xyz.dtype) / self.unit  # 0 for an empty ball.
        offsets = (ops.group(xyz, indices) - centres[:, :, None]) * per_metre
        layers = cast(Sequence[DenseLayer], self.mlp)
        if not _can_be_fused(self.mlp):
            grouped = torch.cat([offsets, ops.group(features, indices)], dim=-1)
            return cast(Tensor, self.mlp(grouped).max(dim=2).values)
        weights, norms = [layer.linear.weight for layer in layers], [layer.norm for layer in layers]
        return pool_groups(features, indices, offsets, weights, norms)


def _can_be_fused(mlp: SharedMLP) -> bool:
    """The fused kernels read the layers' weights and never call them, so nothing may have been swapped or hooked."""
    return not has_hooks(mlp) and all(
        type(layer) is DenseLayer
        and type(layer.linear) is nn.Linear
        and layer.linear.bias is None
        and is_plain(layer.norm)
        and not (has_hooks(layer) or has_hooks(layer.linear))
        for layer in mlp
    )
