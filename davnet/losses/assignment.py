from abc import ABC, abstractmethod
from typing import Self

from pydantic import PositiveFloat, model_validator
from torch import nn

from davnet import ops
from davnet.config import ComponentConfig
from davnet.losses.masks import squared_centre_distances
from davnet.structures import Assignment, Proposals, Targets
from davnet.task import Task


class Assigner(nn.Module, ABC):
    @abstractmethod
    def forward(self, proposals: Proposals, targets: Targets) -> Assignment: ...


class AssignerConfig(ComponentConfig):
    @abstractmethod
    def build(self, task: Task) -> Assigner: ...


class DistanceAssigner(Assigner):
    """Gives each proposal the box whose centre is nearest to its anchor."""

    def __init__(self, positive_within: float, negative_beyond: float) -> None:
        super().__init__()
        self.positive_within = positive_within
        self.negative_beyond = negative_beyond

    def forward(self, proposals: Proposals, targets: Targets) -> Assignment:
        squared_distance, nearest = squared_centre_distances(proposals.anchors.detach(), targets).min(dim=2)
        return Assignment(
            boxes=ops.group(targets.boxes, nearest),
            labels=targets.labels.gather(1, nearest).clamp(min=0),
            positive=squared_distance < self.positive_within**2,
            negative=squared_distance > self.negative_beyond**2,
        )


class DistanceAssignerConfig(AssignerConfig):
    """Distances are in metres. The defaults are VoteNet's."""

    positive_within: PositiveFloat = 0.3
    negative_beyond: PositiveFloat = 0.6

    def build(self, task: Task) -> DistanceAssigner:
        return DistanceAssigner(self.positive_within, self.negative_beyond)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.negative_beyond < self.positive_within:
            raise ValueError("negative_beyond must be at least positive_within")
        return self
