from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from davnet import ops
from davnet.boxes import rotate, split
from davnet.config import Config
from davnet.layers import SharedMLP, Widths
from davnet.layers.feature_propagation import interpolation_links
from davnet.structures import PointSet
from davnet.task import Task


class ScaleAdaptiveEncoder(nn.Module):
    """Describes each box by the seed features on a grid that fills it, so its view grows with the box."""

    grid: Tensor

    def __init__(
        self, seed_channels: int, node_channels: int, widths: Sequence[int], grid: int = 4, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.scale = scale
        steps = torch.linspace(-0.5, 0.5, grid)
        self.register_buffer("grid", torch.cartesian_prod(steps, steps, steps), persistent=False)
        # Narrowing commutes with interpolation, and there are far fewer seeds than nodes.
        self.narrow = nn.Linear(seed_channels, node_channels, bias=False)
        self.node_mlp = SharedMLP(node_channels + 6, [node_channels])
        self.mlp = SharedMLP(grid**3 * node_channels, widths)
        self.out_channels = self.mlp.out_channels

    def forward(self, seeds: PointSet, boxes: Tensor) -> Tensor:
        """(B, P, out_channels) for ``boxes`` (B, P, 7), which get no gradient."""
        centres, sizes, yaw = split(boxes.detach()[:, :, None])
        in_box = self.grid * sizes
        nodes = centres + rotate(in_box, yaw)
        links = interpolation_links(seeds.xyz, nodes.flatten(1, 2))
        features = ops.interpolate(self.narrow(seeds.features), *links).unflatten(1, nodes.shape[1:3])
        # In the box's frame: where the node is, and the way from it to the seeds that it drew on.
        to_seeds = rotate(ops.interpolate(seeds.xyz, *links).view_as(nodes) - nodes, -yaw)
        described = self.node_mlp(torch.cat([features, in_box / self.scale, to_seeds / self.scale], dim=-1))
        encoded: Tensor = self.mlp(described.flatten(2))
        return encoded


class ScaleAdaptiveEncoderConfig(Config):
    grid: int = Field(default=4, ge=2)
    """Nodes along each side, the outer ones on the faces."""
    node_channels: PositiveInt = 32
    widths: Widths = (128, 128)

    def build(self, seed_channels: int, task: Task) -> ScaleAdaptiveEncoder:
        return ScaleAdaptiveEncoder(seed_channels, self.node_channels, self.widths, self.grid, task.scale)
