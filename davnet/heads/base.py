"""The two kinds of head: those that read votes, and those that read seeds."""

from abc import ABC, abstractmethod
from typing import Any, Self, override

from torch import nn

from davnet.config import ComponentConfig
from davnet.structures import Assignment, LossTerms, PointSet, Proposals, Targets, Votes
from davnet.structures.task import Task


class BaseHead[Input, Output](nn.Module, ABC):
    """Makes proposals. Only the head itself reads its ``Output``. Subclass `Head` or `SeedHead`."""

    out_channels: int
    """Of `Proposals.features`."""
    most_proposals: int | None = None
    """If set, only so many of the most confident go on to the refiner and to NMS. The head's loss sees them all."""
    static_shapes = True
    """As in `Backbone`, for its loss too."""

    @abstractmethod
    def read(self, seeds: PointSet, votes: Votes | None) -> Input:
        """What `forward` takes. ``votes`` is None in a detector without voting."""

    @abstractmethod
    def forward(self, inputs: Input, /) -> Output:
        """The raw predictions."""

    @abstractmethod
    def decode(self, output: Output) -> Proposals:
        """Boxes and scores, in training too, where the assigner matches them to the labels."""

    @abstractmethod
    def loss(self, output: Output, assignment: Assignment, targets: Targets) -> LossTerms:
        """Weighted terms. ``assignment`` has a row for each of the proposals of `decode`."""


class Head[Output](BaseHead[Votes, Output]):
    """Its `forward` takes `Votes`. Without voting, each seed votes for its own place."""

    @override
    def read(self, seeds: PointSet, votes: Votes | None) -> Votes:
        return votes or Votes(seeds, seeds.xyz, seeds.features)


class SeedHead[Output](BaseHead[PointSet, Output]):
    """Its `forward` takes the seeds, as a `PointSet`. With voting, they have moved to their votes."""

    @override
    def read(self, seeds: PointSet, votes: Votes | None) -> PointSet:
        return seeds if votes is None else votes.as_points()


class HeadConfig(ComponentConfig):
    """The family of heads. Only `build` is required; the rest let recipes and checks reason about a head."""

    @abstractmethod
    def build(self, channels: int, task: Task) -> BaseHead[Any, Any]:
        """A head for votes or seeds that carry ``channels`` features."""

    def check_votes(self, count: int) -> None:
        """Raise `ValueError`, naming the field, if ``count`` votes or seeds a scene are too few."""

    def proposal_count(self, votes: int) -> int:
        """At most how many proposals come of that many ``votes`` or seeds."""
        return votes

    def with_proposals(self, count: int) -> Self:
        """A copy that makes at least ``count`` proposals, if there are as many votes. Its weights keep their shapes."""
        return self

    def suited_side(self) -> float | None:
        """Roughly the mean side, in metres, of the objects that its radii suit. None if it has no radii."""
        return None
