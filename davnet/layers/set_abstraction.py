from dataclasses import replace

from pydantic import PositiveInt
from torch import nn

from davnet.layers.multi_scale import MultiScalePooling, PoolingConfig
from davnet.layers.pooling import BallPooling
from davnet.samplers import FarthestPointSamplerConfig, Sampler, SamplerConfig
from davnet.structures import PointSet
from davnet.structures.task import Task


class SetAbstraction(nn.Module):
    """Keeps ``count`` points, and gives each a summary of its neighbourhood."""

    def __init__(self, sampler: Sampler, count: int, pooling: BallPooling | MultiScalePooling) -> None:
        super().__init__()
        self.sampler = sampler
        self.count = count
        self.pooling = pooling
        self.out_channels = pooling.out_channels

    def forward(self, points: PointSet, choose_from: PointSet | None = None) -> PointSet:
        """The sampler looks at ``choose_from`` if given: other positions for the same points."""
        kept = self.sampler.keep(points, self.count, choose_from)
        return replace(kept, features=self.pooling(points.xyz, points.features, kept.xyz))


class SetAbstractionConfig(PoolingConfig):
    """One stage of PointNet++."""

    count: PositiveInt
    """Points kept."""
    sampler: SamplerConfig = FarthestPointSamplerConfig()

    def build(self, channels: int, task: Task) -> SetAbstraction:
        """For points that carry ``channels`` features."""
        return SetAbstraction(self.sampler.build(channels, task), self.count, self.build_pooling(channels))
