from typing import override

from davnet import ops
from davnet.samplers.base import Sampler, SamplerConfig
from davnet.structures import PointSet, Selection
from davnet.structures.task import Task


class FarthestPointSampler(Sampler):
    """D-FPS: spreads the kept points evenly through space."""

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        known = points.farthest
        if known is not None and known.xyz is points.xyz and count <= known.indices.shape[1]:
            indices = known.indices[:, :count]
        else:
            indices = ops.farthest_point_sample(points.xyz.detach(), count)
        return Selection(indices, farthest_first=True)


class FarthestPointSamplerConfig(SamplerConfig):
    """D-FPS, which has no settings."""

    @override
    def build(self, channels: int, task: Task) -> FarthestPointSampler:
        return FarthestPointSampler()
