from typing import override

from davnet.samplers.base import Sampler, SamplerConfig
from davnet.structures import PointSet, Selection
from davnet.structures.task import Task


class RandomSampler(Sampler):
    """A baseline. Preprocessing has shuffled the input, so the points that came first in it are a random draw.

    It holds no random state of its own, which keeps predictions repeatable.
    """

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        return Selection(points.source.argsort(dim=1, stable=True)[:, :count])


class RandomSamplerConfig(SamplerConfig):
    """Builds a `RandomSampler`, which has no settings."""

    @override
    def build(self, channels: int, task: Task) -> RandomSampler:
        return RandomSampler()
