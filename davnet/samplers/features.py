"""3DSSD's samplers, which spread their picks through feature space, where the background is all alike."""

from typing import override

import torch
from pydantic import Field, NonNegativeFloat

from davnet import ops
from davnet.samplers.base import Sampler, SamplerConfig
from davnet.samplers.farthest import FarthestPointSampler
from davnet.structures import PointSet, Selection
from davnet.structures.task import Task


class FeatureSampler(Sampler):
    """F-FPS: farthest point sampling on coordinates, times ``space_weight``, joined with features."""

    def __init__(self, space_weight: float = 1.0) -> None:
        super().__init__()
        self.space_weight = space_weight

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        joined = torch.cat([self.space_weight * points.xyz, points.features.to(points.xyz.dtype)], dim=-1)
        return Selection(ops.farthest_point_sample(joined.detach(), count))


class FeatureSamplerConfig(SamplerConfig):
    """Builds a `FeatureSampler`."""

    space_weight: NonNegativeFloat = 1.0
    """What one unit of the task's scale counts for, beside one unit of a feature."""

    @override
    def build(self, channels: int, task: Task) -> FeatureSampler:
        return FeatureSampler(self.space_weight / task.scale)


class FusionSampler(Sampler):
    """F-FPS for a share of the picks and D-FPS for the rest. As in 3DSSD, both may pick the same point."""

    def __init__(self, space_weight: float = 1.0, feature_share: float = 0.5) -> None:
        super().__init__()
        self.feature_share = feature_share
        self.by_features = FeatureSampler(space_weight)
        self.by_space = FarthestPointSampler()

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        first = int(self.feature_share * count)
        parts = self.by_features(points, first), self.by_space(points, count - first)
        return Selection(torch.cat([part.indices for part in parts], dim=1))


class FusionSamplerConfig(SamplerConfig):
    """Builds a `FusionSampler`."""

    space_weight: NonNegativeFloat = 1.0
    """As in `FeatureSamplerConfig`."""
    feature_share: float = Field(default=0.5, ge=0, le=1)

    @override
    def build(self, channels: int, task: Task) -> FusionSampler:
        return FusionSampler(self.space_weight / task.scale, self.feature_share)
