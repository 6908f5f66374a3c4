from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Self, override

from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from torch import nn

from davnet.config import METRES, ComponentConfig
from davnet.losses.foreground import assign_points, owning_boxes
from davnet.losses.masks import squared_centre_distances
from davnet.structures import Assignment, Proposals, Targets
from davnet.structures.task import Task


class Assigner(nn.Module, ABC):
    """Decides which proposal learns which labelled box."""

    @abstractmethod
    def forward(self, proposals: Proposals, targets: Targets) -> Assignment:
        """A row for each of the ``proposals``. Padding in ``targets`` must get no positive."""


class AssignerConfig(ComponentConfig):
    """The family of assigners."""

    @abstractmethod
    def build(self, task: Task) -> Assigner:
        """An assigner for the objects of ``task``."""


class DistanceAssigner(Assigner):
    """Gives each proposal the box whose centre is nearest to its anchor."""

    def __init__(self, positive_within: float, negative_beyond: float) -> None:
        super().__init__()
        self.positive_within = positive_within
        self.negative_beyond = negative_beyond

    @override
    def forward(self, proposals: Proposals, targets: Targets) -> Assignment:
        squared_distance, nearest = squared_centre_distances(proposals.anchors.detach(), targets).min(dim=2)
        positive, negative = squared_distance < self.positive_within**2, squared_distance > self.negative_beyond**2
        return Assignment.from_indices(targets, nearest, positive, negative)


class DistanceAssignerConfig(AssignerConfig):
    """Distances are in metres. The defaults are VoteNet's."""

    positive_within: Annotated[PositiveFloat, METRES] = 0.3
    negative_beyond: Annotated[PositiveFloat, METRES] = 0.6

    @override
    def build(self, task: Task) -> DistanceAssigner:
        return DistanceAssigner(self.positive_within, self.negative_beyond)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.negative_beyond < self.positive_within:
            raise ValueError("negative_beyond must be at least positive_within")
        return self


class InBoxAssigner(Assigner):
    """Gives each proposal the box that its anchor lies in. One just outside, within ``margin`` metres, is ignored."""

    def __init__(self, margin: float = 0.0) -> None:
        super().__init__()
        self.margin = margin

    @override
    def forward(self, proposals: Proposals, targets: Targets) -> Assignment:
        outside = owning_boxes(proposals.anchors, targets, self.margin) < 0
        return replace(assign_points(proposals.anchors, targets), negative=outside)


class InBoxAssignerConfig(AssignerConfig):
    """Builds an `InBoxAssigner`."""

    margin: Annotated[NonNegativeFloat, METRES] = 0.1
    """In metres. The default is IA-SSD's."""

    @override
    def build(self, task: Task) -> InBoxAssigner:
        return InBoxAssigner(self.margin)
