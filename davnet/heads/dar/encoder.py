from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from davnet import ops
from davnet.config import Config
from davnet.layers import SharedMLP, Widths
from davnet.layers.feature_propagation import interpolation_links
from davnet.structures import PointSet
from davnet.structures.boxes import rotate, split
from davnet.structures.task import Task


class ScaleAdaptiveEncoder(nn.Module):
    """Describes each box by the seed features on a grid that fills it, so its view grows with the box."""

    grid: Tensor

    def __init__(
        self,
        seed_channels: int,
        node_channels: int,
        widths: Sequence[int],
        grid: int = 4,
        surface: bool = False,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.scale = scale
        self.surface = surface
        self.nodes_a_side = grid
        steps = torch.linspace(-0.5, 0.5, grid)
        self.register_buffer("grid", torch.cartesian_prod(steps, steps, steps), persistent=False)
        # Narrowing commutes with interpolation, and there are far fewer seeds than nodes.
        self.narrow = nn.Linear(seed_channels, node_channels, bias=False)
        self.node_mlp = SharedMLP(node_channels + 6 + 3 * surface, [node_channels])
        self.mlp = SharedMLP(grid**3 * node_channels, widths)
        self.out_channels = self.mlp.out_channels

    def forward(self, seeds: PointSet, boxes: Tensor, points: PointSet | None = None) -> Tensor:
        """(B, P, out_channels) for ``boxes`` (B, P, 7), which get no gradient.

        ``points`` give the surface, if the encoder uses it. Without them the seeds do.
        """
        centres, sizes, yaw = split(boxes.detach()[:, :, None])
        in_box = self.grid * sizes
        nodes = centres + rotate(in_box, yaw)
        links = interpolation_links(seeds.xyz, nodes.flatten(1, 2))
        features = ops.interpolate(self.narrow(seeds.features), *links).unflatten(1, nodes.shape[1:3])
        # In the box's frame: where the node is, and the way from it to the seeds that it drew on.
        to_seeds = rotate(ops.interpolate(seeds.xyz, *links).view_as(nodes) - nodes, -yaw)
        parts = [features, in_box / self.scale, to_seeds / self.scale]
        if self.surface:
            xyz = (points or seeds).xyz
            nearest = ops.group(xyz, ops.knn(xyz, nodes.flatten(1, 2), 1)[1]).view_as(nodes)
            # In grid cells, levelling off beyond one: only a surface that is near says where a face belongs.
            parts.append((rotate(nearest - nodes, -yaw) * (self.nodes_a_side / sizes)).tanh())
        described = self.node_mlp(torch.cat(parts, dim=-1))
        encoded: Tensor = self.mlp(described.flatten(2))
        return encoded


class ScaleAdaptiveEncoderConfig(Config):
    """The defaults are the paper's."""

    grid: int = Field(default=4, ge=2)
    """Nodes along each side, the outer ones on the faces."""
    node_channels: PositiveInt = 32
    widths: Widths = (128, 128)
    surface: bool = False
    """Also tell each node the way to its nearest input point, which is far finer than the seeds. Not in the paper."""

    def build(self, seed_channels: int, task: Task) -> ScaleAdaptiveEncoder:
        """For seeds that carry ``seed_channels`` features."""
        return ScaleAdaptiveEncoder(seed_channels, self.node_channels, self.widths, self.grid, self.surface, task.scale)
