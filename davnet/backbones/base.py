from abc import ABC, abstractmethod
from typing import Self

from torch import nn

from davnet.config import ComponentConfig
from davnet.structures import PointSet
from davnet.structures.task import Task


class Backbone(nn.Module, ABC):
    """From the input's points to seeds."""

    out_channels: int
    """Of the seeds' features."""
    static_shapes = True
    """Whether every tensor's shape follows from the input's shape alone, as compiling needs."""
    farthest_count = 0
    """How many points it takes from its input by farthest point sampling. On a GPU, training finds them ahead."""

    @abstractmethod
    def forward(self, points: PointSet) -> PointSet:
        """The seeds."""


class BackboneConfig(ComponentConfig):
    """The family of backbones. Only `build` is required."""

    @abstractmethod
    def build(self, channels: int, task: Task) -> Backbone:
        """A backbone for points that carry ``channels`` features besides their coordinates."""

    def seed_count(self, input_points: int) -> int:
        """How many seeds later parts can count on. Raises `ValueError`, naming the field, for too small an input."""
        return input_points

    def with_seeds(self, count: int, input_points: int) -> tuple[Self, int]:
        """A copy that gives ``count`` seeds if it can, with weights of the same shapes, and the points it needs."""
        return self, input_points

    def check_channels(self, channels: int) -> None:
        """Raise `ValueError`, naming the field, if points with ``channels`` features will not do."""
