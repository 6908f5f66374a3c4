from collections.abc import Sequence

from torch import nn
from torch.nn.functional import normalize

from davnet.config import Config
from davnet.layers import OutputLayer, SharedMLP, Widths
from davnet.structures import PointSet, Votes
from davnet.task import Task


class Voting(nn.Module):
    """Moves each seed towards the centre of its object, and adjusts its features to suit."""

    def __init__(self, channels: int, widths: Sequence[int], normalise: bool = True, scale: float = 1.0) -> None:
        super().__init__()
        self.normalise = normalise
        self.scale = scale
        self.mlp = SharedMLP(channels, widths, bias=True)
        self.output = OutputLayer(self.mlp.out_channels, 3 + channels)
        self.out_channels = channels

    def forward(self, seeds: PointSet) -> Votes:
        offsets, residuals = self.output(self.mlp(seeds.features)).split([3, self.out_channels], dim=-1)
        features = seeds.features + residuals
        if self.normalise:
            features = normalize(features, dim=-1)
        return Votes(seeds, seeds.xyz + self.scale * offsets, features)


class VotingConfig(Config):
    widths: Widths = (256, 256)
    normalise: bool = True
    """Whether each vote's features are scaled to length 1."""

    def build(self, channels: int, task: Task) -> Voting:
        return Voting(channels, self.widths, self.normalise, task.scale)
