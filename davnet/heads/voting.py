from collections.abc import Sequence

from torch import nn
from torch.nn.functional import normalize

from davnet.layers import OutputLayer, SharedMLP, Widths
from davnet.samplers import Sampler
from davnet.samplers.optional import OptionalSampling
from davnet.structures import PointSet, Votes
from davnet.structures.task import Task


class Voting(nn.Module):
    """Moves each seed towards the centre of its object. With a ``sampler``, only ``count`` of the seeds vote."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        normalise: bool = True,
        scale: float = 1.0,
        adjust_features: bool = True,
        sampler: Sampler | None = None,
        count: int = 0,
    ) -> None:
        super().__init__()
        self.normalise = normalise
        self.scale = scale
        self.sampler = sampler
        self.count = count
        self.mlp = SharedMLP(channels, widths, bias=adjust_features)  # VoteNet's layers have biases, IA-SSD's none.
        self.output = OutputLayer(self.mlp.out_channels, 3 + channels * adjust_features)
        self.out_channels = channels

    def forward(self, seeds: PointSet) -> Votes:
        """One vote for each seed, or for each that the sampler keeps."""
        voters = seeds if self.sampler is None else self.sampler.keep(seeds, self.count)
        offsets, residuals = self.output(self.mlp(voters.features)).tensor_split([3], dim=-1)
        features = voters.features + residuals if residuals.shape[2] else voters.features
        if self.normalise:
            features = normalize(features, dim=-1)
        return Votes(voters, voters.xyz + self.scale * offsets, features, None if self.sampler is None else seeds)


class VotingConfig(OptionalSampling):
    """``count`` is how many seeds vote."""

    widths: Widths = (256, 256)
    adjust_features: bool = True
    """Whether a vote also changes its seed's features."""
    normalise: bool = True
    """Whether each vote's features are scaled to length 1."""

    def build(self, channels: int, task: Task) -> Voting:
        """For seeds that carry ``channels`` features. Their votes carry as many."""
        sampler = self.build_sampler(channels, task)
        return Voting(channels, self.widths, self.normalise, task.scale, self.adjust_features, sampler, self.count or 0)
