from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from davnet.config import ComponentConfig
from davnet.structures import PointSet
from davnet.task import Task


@dataclass(frozen=True)
class Selection:
    indices: Tensor
    """(B, count): the kept points."""
    farthest_first: bool = False
    """Whether they are in the order that farthest point sampling would pick them."""


class Sampler(nn.Module, ABC):
    @abstractmethod
    def forward(self, points: PointSet, count: int) -> Selection:
        """Choose ``count`` of the ``points`` in each scene."""


class SamplerConfig(ComponentConfig):
    @abstractmethod
    def build(self, channels: int, task: Task) -> Sampler:
        """A sampler for points that carry ``channels`` features."""
