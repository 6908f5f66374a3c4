import math
from collections.abc import Sequence
from typing import Self, override

from pydantic import Field, model_validator
from torch import nn

from davnet.backbones.base import Backbone, BackboneConfig
from davnet.layers import FeaturePropagation, SetAbstraction, SetAbstractionConfig, Widths
from davnet.samplers import ClassAwareSamplerConfig, FarthestPointSampler
from davnet.structures import PointSet
from davnet.structures.task import Task


class PointNet2(Backbone):
    """PointNet++: down through the ``stages``, then one level back up for each of the ``propagations``."""

    def __init__(self, stages: Sequence[SetAbstraction], propagations: Sequence[FeaturePropagation]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.propagations = nn.ModuleList(propagations)
        self.out_channels = (propagations or stages)[-1].out_channels
        self.farthest_count = stages[0].count if type(stages[0].sampler) is FarthestPointSampler else 0

    @override
    def forward(self, points: PointSet) -> PointSet:
        finer_levels = []
        for stage in self.stages:
            finer_levels.append(points)
            points = stage(points)
        for propagation in self.propagations:
            points = propagation(points, finer_levels.pop())
        return points


class PointNet2Config(BackboneConfig):
    """The defaults are VoteNet's."""

    stages: tuple[SetAbstractionConfig, ...] = Field(
        min_length=1,
        default=(
            SetAbstractionConfig(count=2048, radius=0.2, neighbours=64, widths=(64, 64, 128)),
            SetAbstractionConfig(count=1024, radius=0.4, neighbours=32, widths=(128, 128, 256)),
            SetAbstractionConfig(count=512, radius=0.8, neighbours=16, widths=(128, 128, 256)),
            SetAbstractionConfig(count=256, radius=1.2, neighbours=16, widths=(128, 128, 256)),
        ),
    )
    propagations: tuple[Widths, ...] = ((256, 256), (256, 256))
    """The MLP of each step back up, coarsest first."""

    @override
    def build(self, channels: int, task: Task) -> PointNet2:
        stages, finer_channels = [], []
        for stage in self.stages:
            finer_channels.append(channels)
            stages.append(stage.build(channels, task))
            channels = stages[-1].out_channels
        propagations = []
        for widths in self.propagations:
            propagations.append(FeaturePropagation(channels, finer_channels.pop(), widths))
            channels = propagations[-1].out_channels
        return PointNet2(stages, propagations)

    @override
    def seed_count(self, input_points: int) -> int:
        counts = [input_points, *(stage.count for stage in self.stages)]
        for i, stage in enumerate(self.stages):
            if stage.count > counts[i]:
                raise ValueError(f"stages.{i}.count is {stage.count}, but only {counts[i]} points reach it")
        return counts[-1 - len(self.propagations)]

    @override
    def with_seeds(self, count: int, input_points: int) -> tuple[Self, int]:
        growth = count / self.seed_count(input_points)
        stages = [stage.replace(count=math.ceil(growth * stage.count)) for stage in self.stages]
        return self.replace(stages=stages), max(input_points, stages[0].count)

    @override
    def check_channels(self, channels: int) -> None:
        if channels == 0 and isinstance(self.stages[0].sampler, ClassAwareSamplerConfig):
            raise ValueError("stages.0.sampler needs features: turn on preprocessing.height, or use a later stage")

    @model_validator(mode="after")
    def _levels_fit(self) -> Self:
        if len(self.propagations) > len(self.stages):
            raise ValueError(f"propagations: {len(self.stages)} stages allow at most as many steps back up")
        self.seed_count(self.stages[0].count)
        return self
