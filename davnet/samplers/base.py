from abc import ABC, abstractmethod

import torch
from torch import nn

from davnet import ops
from davnet.config import ComponentConfig
from davnet.structures import LossTerms, PointSet, SamplingStep, Selection, Targets
from davnet.structures.task import Task
from davnet.structures.tensors import FarthestPicks


class Sampler(nn.Module, ABC):
    """Chooses which points go on. Other parts call `keep`."""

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
        rows = selection.indices
        xyz, source, farthest = ops.group(points.xyz, rows), points.source.gather(1, rows), None
        if selection.farthest_first and choose_from is None:  # Sampling these again would only retrace them.
            farthest = FarthestPicks(xyz, torch.arange(rows.shape[1], device=rows.device).expand_as(rows))
        return PointSet(
            xyz=xyz,
            features=ops.group(points.features, rows),
            source=source,
            history=(*points.history, SamplingStep(self, seen, selection, source)),
            real=None if points.real is None else points.real.gather(1, rows),
            levels=None if points.levels is None else points.levels.gather(1, rows),
            farthest=farthest,
        )


class SamplerConfig(ComponentConfig):
    """The family of samplers."""

    @abstractmethod
    def build(self, channels: int, task: Task) -> Sampler:
        """A sampler for points that carry ``channels`` features."""
