from abc import ABC, abstractmethod
from typing import Any, Self

from torch import nn

from davnet.config import ComponentConfig
from davnet.structures import Assignment, LossTerms, Proposals, Targets, Votes
from davnet.structures.task import Task


class Head[Output](nn.Module, ABC):
    """Turns votes into proposals. Only the head itself reads its ``Output``."""

    out_channels: int
    """Of `Proposals.features`."""

    @abstractmethod
    def forward(self, votes: Votes) -> Output: ...

    @abstractmethod
    def decode(self, output: Output) -> Proposals: ...

    @abstractmethod
    def loss(self, output: Output, assignment: Assignment, targets: Targets) -> LossTerms: ...


class HeadConfig(ComponentConfig):
    @abstractmethod
    def build(self, channels: int, task: Task) -> Head[Any]:
        """A head for votes that carry ``channels`` features."""

    def check_votes(self, count: int) -> None:
        """Raise `ValueError`, naming the field, if ``count`` votes a scene are too few."""

    def proposal_count(self, votes: int) -> int:
        """At most how many proposals come of that many ``votes``."""
        return votes

    def with_proposals(self, count: int) -> Self:
        """A copy that makes at least ``count`` proposals, if there are as many votes. Its weights keep their shapes."""
        return self

    def suited_side(self) -> float | None:
        """Roughly the mean side, in metres, of the objects that its radii suit. None if it has no radii."""
        return None
