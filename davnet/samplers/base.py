from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from davnet import ops
from davnet.config import ComponentConfig
from davnet.structures import LossTerms, PointSet, SamplingStep, Targets
from davnet.structures.task import Task


@dataclass(frozen=True)
class Selection:
    indices: Tensor
    """(B, count): the kept points."""
    farthest_first: bool = False
    """Whether they are in the order that farthest point sampling would pick them."""
    logits: Tensor | None = None
    """(B, N, ...): a learned sampler's scores of all the points, for its loss."""


class Sampler(nn.Module, ABC):
    @abstractmethod
    def forward(self, points: PointSet, count: int) -> Selection:
        """Choose ``count`` of the ``points`` in each scene."""

    def loss(self, points: PointSet, selection: Selection, targets: Targets) -> LossTerms:
        """What a learned sampler adds to the detector's loss, for the ``selection`` that it made of ``points``."""
        return {}

    def keep(self, points: PointSet, count: int, choose_from: PointSet | None = None) -> PointSet:
        """The chosen points, with this step in their history. ``choose_from`` is another view of the same points."""
        seen = choose_from or points
        selection = self(seen, count)
        source = points.source.gather(1, selection.indices)
        return PointSet(
            xyz=ops.group(points.xyz, selection.indices),
            features=ops.group(points.features, selection.indices),
            source=source,
            farthest_first=selection.farthest_first and choose_from is None,
            history=(*points.history, SamplingStep(type(self).__name__, source, partial(self.loss, seen, selection))),
        )


class SamplerConfig(ComponentConfig):
    @abstractmethod
    def build(self, channels: int, task: Task) -> Sampler:
        """A sampler for points that carry ``channels`` features."""
