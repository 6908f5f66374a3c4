from abc import ABC, abstractmethod

from torch import nn

from davnet.config import ComponentConfig
from davnet.structures import PointSet
from davnet.structures.task import Task


class Backbone(nn.Module, ABC):
    out_channels: int
    static_shapes = True
    """Whether every tensor's shape follows from the input's shape alone, as compiling needs."""
    farthest_count = 0
    """How many points it takes from its input by farthest point sampling. On a GPU, training finds them ahead."""

    @abstractmethod
    def forward(self, points: PointSet) -> PointSet:
        """The seeds."""


class BackboneConfig(ComponentConfig):
    @abstractmethod
    def build(self, channels: int, task: Task) -> Backbone:
        """A backbone for points that carry ``channels`` features besides their coordinates."""

    def seed_count(self, input_points: int) -> int:
        """At most how many seeds come out. Raises `ValueError`, naming the field, if the input is too small."""
        return input_points

    def check_channels(self, channels: int) -> None:
        """Raise `ValueError`, naming the field, if points with ``channels`` features will not do."""
