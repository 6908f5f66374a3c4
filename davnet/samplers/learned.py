"""IA-SSD's samplers, which learn to keep the points on objects."""

from collections.abc import Sequence
from typing import override

from pydantic import NonNegativeFloat
from torch import nn

from davnet.losses.foreground import CentrenessUse, assign_points, foreground_loss
from davnet.mlp import OutputLayer, SharedMLP, Widths
from davnet.samplers.base import Sampler, SamplerConfig, Selection
from davnet.structures import LossTerms, PointSet, Targets
from davnet.task import Task

INITIAL_LOGIT = -2.0
"""Most points are background. Starting there keeps them from swamping the first steps."""


class LearnedSampler(Sampler):
    """Scores each point for each class, and keeps those whose best score is highest."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        classes: int,
        centreness: CentrenessUse = "none",
        margin: float = 0.0,
        weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.centreness = centreness
        self.margin = margin
        self.weight = weight
        self.mlp = SharedMLP(channels, widths)
        self.output = OutputLayer(self.mlp.out_channels, classes)
        nn.init.constant_(self.output.bias, INITIAL_LOGIT)

    @override
    def forward(self, points: PointSet, count: int) -> Selection:
        logits = self.output(self.mlp(points.features))
        best_first = logits.detach().amax(dim=-1).argsort(dim=1, descending=True, stable=True)
        return Selection(best_first[:, :count], logits=logits)

    @override
    def loss(self, points: PointSet, selection: Selection, targets: Targets) -> LossTerms:
        assert selection.logits is not None
        assignment = assign_points(points.xyz, targets, self.margin)
        return {"sampling": self.weight * foreground_loss(selection.logits, points.xyz, assignment, self.centreness)}


class ClassAwareSamplerConfig(SamplerConfig):
    """Prefers points on objects."""

    widths: Widths = (64,)
    margin: NonNegativeFloat = 0.0
    """How far outside a box, in metres, a point still counts as on the object."""
    weight: NonNegativeFloat = 1.0

    @override
    def build(self, channels: int, task: Task) -> LearnedSampler:
        return LearnedSampler(channels, self.widths, len(task.classes), self._centreness(), self.margin, self.weight)

    def _centreness(self) -> CentrenessUse:
        return "none"


class CentroidAwareSamplerConfig(ClassAwareSamplerConfig):
    """Prefers points near the centres of objects."""

    soft_target: bool = False
    """Make centreness the label, as IA-SSD's code does, and not the weight of the positive term."""

    @override
    def _centreness(self) -> CentrenessUse:
        return "target" if self.soft_target else "weight"
