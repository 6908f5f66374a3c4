"""IA-SSD's samplers, which learn to keep the points on objects."""

from collections.abc import Sequence
from typing import Annotated, override

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from davnet import ops
from davnet.config import METRES
from davnet.losses.foreground import CentrenessUse, assign_owners, foreground_loss, owners_of
from davnet.ops.mlp import OutputLayer, SharedMLP, Widths
from davnet.samplers.base import Sampler, SamplerConfig
from davnet.structures import LossTerms, PointSet, Selection, Targets
from davnet.structures.task import Task

INITIAL_LOGIT = -2.0
"""Most points are background. Starting there keeps them from swamping the first steps."""
_UNLIKELY_LOGIT = -2.2
"""A probability of 0.1. It is under `INITIAL_LOGIT`, so an untrained sampler rules out little."""


class LearnedSampler(Sampler):
    """Scores each point for each class, and keeps those whose best score is highest.

    With ``spread``, it samples the farthest points among all that may be on an object.
    """

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        classes: int,
        centreness: CentrenessUse = "none",
        margin: float = 0.0,
        weight: float = 1.0,
        spread: bool = False,
    ) -> None:
        super().__init__()
        self.spread = spread
        self.centreness = centreness
        self.margin = margin
        self.weight = weight
        self.mlp = SharedMLP(channels, widths)
        self.output = OutputLayer(self.mlp.out_channels, classes)
        nn.init.constant_(self.output.bias, INITIAL_LOGIT)

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        logits = self.output(self.mlp(points.features))
        scores, best_first = logits.detach().amax(dim=-1).sort(dim=1, descending=True, stable=True)
        if not self.spread:
            return Selection(best_first[:, :count], logits=logits)
        picks = _farthest_likely(ops.group(points.xyz.detach(), best_first), scores, count)
        return Selection(best_first.gather(1, picks), logits=logits)

    @override
    def loss(self, points: PointSet, selection: Selection, targets: Targets) -> LossTerms:
        assert selection.logits is not None
        assignment = assign_owners(owners_of(points, targets, self.margin), targets)
        return {"sampling": self.weight * foreground_loss(selection.logits, points.xyz, assignment, self.centreness)}


class ClassAwareSamplerConfig(SamplerConfig):
    """Prefers points on objects."""

    widths: Widths = (64,)
    margin: Annotated[NonNegativeFloat, METRES] = 0.0
    """How far outside a box, in metres, a point still counts as on the object."""
    weight: NonNegativeFloat = 1.0
    spread: bool = False
    """Spread the picks over all likely points, so that large objects cannot take them all."""

    @override
    def build(self, channels: int, task: Task) -> LearnedSampler:
        return LearnedSampler(
            channels, self.widths, len(task.classes), self._centreness(), self.margin, self.weight, self.spread
        )

    def _centreness(self) -> CentrenessUse:
        return "none"


class CentroidAwareSamplerConfig(ClassAwareSamplerConfig):
    """Prefers points near the centres of objects."""

    soft_target: bool = False
    """Make centreness the label, as IA-SSD's code does, and not the weight of the positive term."""

    @override
    def _centreness(self) -> CentrenessUse:
        return "target" if self.soft_target else "weight"


def _farthest_likely(xyz: Tensor, logits: Tensor, count: int) -> Tensor:
    """(B, count): D-FPS on those of ``xyz`` (B, N, 3), best first, that are likely or among the best ``count``."""
    likely = (logits > _UNLIKELY_LOGIT) | (torch.arange(xyz.shape[1], device=xyz.device) < count)
    # The others are put on top of the first pick, which hides them without changing any shape.
    return ops.farthest_point_sample(torch.where(likely[..., None], xyz, xyz[:, :1]), count)
