from typing import override

import torch

from davnet import ops
from davnet.samplers.base import Sampler, SamplerConfig, Selection
from davnet.structures import PointSet
from davnet.structures.task import Task


class FarthestPointSampler(Sampler):
    """D-FPS: spreads the kept points evenly through space."""

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        scenes, available, _ = points.xyz.shape
        if points.farthest_first and count <= available:
            # Sampling such a set again would only retrace it.
            indices = torch.arange(count, device=points.xyz.device).expand(scenes, count)
        elif points.farthest is not None and count <= points.farthest.shape[1]:
            indices = points.farthest[:, :count]
        else:
            indices = ops.farthest_point_sample(points.xyz.detach(), count)
        return Selection(indices, farthest_first=True)


class FarthestPointSamplerConfig(SamplerConfig):
    @override
    def build(self, channels: int, task: Task) -> FarthestPointSampler:
        return FarthestPointSampler()
