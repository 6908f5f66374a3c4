"""Pooling at one radius or at several."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from davnet.config import METRES, Config
from davnet.layers.pooling import BallPooling
from davnet.ops.mlp import SharedMLP, Widths


class MultiScalePooling(nn.Module):
    """Joins the features of several balls around each centre, and mixes them if ``fuse`` gives widths."""

    def __init__(self, scales: Sequence[BallPooling], fuse: Sequence[int] = ()) -> None:
        super().__init__()
        self.scales = nn.ModuleList(scales)
        joined = sum(scale.out_channels for scale in scales)
        self.fuse = SharedMLP(joined, fuse) if fuse else nn.Identity()
        self.out_channels = fuse[-1] if fuse else joined

    def forward(self, xyz: Tensor, features: Tensor, centres: Tensor) -> Tensor:
        """As `BallPooling`."""
        fused: Tensor = self.fuse(torch.cat([scale(xyz, features, centres) for scale in self.scales], dim=-1))
        return fused


class BallConfig(Config):
    """One scale of neighbourhood, and the ``widths`` of the MLP on its points."""

    radius: Annotated[PositiveFloat, METRES]
    """Of each neighbourhood, in metres."""
    neighbours: PositiveInt
    """The most points that a neighbourhood holds."""
    widths: Widths


class PoolingConfig(BallConfig):
    """One ball, and any more for multi-scale grouping."""

    more_scales: tuple[BallConfig, ...] = ()
    fuse: tuple[PositiveInt, ...] = ()
    """The MLP that mixes the scales' features."""
    offsets_in_radii: bool = True
    """Divide each neighbour's offset by the radius, as VoteNet does. Otherwise it stays in metres, as in IA-SSD."""

    def build_pooling(self, channels: int) -> BallPooling | MultiScalePooling:
        """For points that carry ``channels`` features."""
        scales = [
            BallPooling(channels, ball.radius, ball.neighbours, ball.widths, self.offsets_in_radii)
            for ball in (self, *self.more_scales)
        ]
        return MultiScalePooling(scales, self.fuse) if self.more_scales or self.fuse else scales[0]
