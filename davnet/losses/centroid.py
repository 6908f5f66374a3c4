"""IA-SSD's contextual centroid loss."""

from typing import Annotated, Literal, override

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from davnet import ops
from davnet.config import METRES
from davnet.losses.foreground import owners_of
from davnet.losses.masks import masked_mean
from davnet.losses.vote import VoteLoss, VoteLossConfig
from davnet.structures import LossTerms, PointSet, Targets, Votes
from davnet.structures.task import Task


class ContextualCentroidLoss(VoteLoss):
    """Pulls each seed in or near a box to that box's centre, and to the mean of that box's votes.

    Every box weighs the same, however many seeds it has; or every class, if ``classes`` gives their number.
    Where points have instance labels, those say which box a seed belongs to.
    """

    def __init__(
        self,
        weight: float = 1.0,
        pull: float = 1.0,
        margin: float = 0.0,
        beta: float = 0.0,
        classes: int | None = None,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.pull = pull
        self.margin = margin
        self.beta = beta
        self.classes = classes
        self.scale = scale

    @override
    def forward(self, votes: Votes, points: PointSet, targets: Targets) -> LossTerms:
        owner = owners_of(votes.seeds, targets, self.margin, points)
        in_box = owner[..., None] == torch.arange(targets.boxes.shape[1], device=owner.device)
        members = in_box
        if self.classes is not None:
            labels = torch.where(owner < 0, -1, targets.labels.gather(1, owner.clamp(min=0)))
            members = labels.view(1, -1, 1) == torch.arange(self.classes, device=owner.device)

        def mean_miss(goals: Tensor) -> Tensor:
            miss = (votes.xyz - ops.group(goals, owner)) / self.scale
            errors = smooth_l1_loss(miss, torch.zeros_like(miss), reduction="none", beta=self.beta).sum(dim=-1)
            return masked_mean(_means(errors.view(len(members), -1, 1), members)[..., 0], members.any(dim=1))

        terms = {"vote": self.weight * mean_miss(targets.boxes[..., :3])}
        if self.pull:
            terms["vote_pull"] = self.weight * self.pull * mean_miss(_means(votes.xyz, in_box))
        return terms


class ContextualCentroidLossConfig(VoteLossConfig):
    """Builds a `ContextualCentroidLoss`."""

    weight: NonNegativeFloat = 10.0
    pull: NonNegativeFloat = 1.0
    """The weight of the pull towards each box's mean vote, as a share of ``weight``."""
    margin: Annotated[NonNegativeFloat | None, METRES] = None
    """How far outside a box, in metres, a seed still votes for it. If None, a tenth of the task's scale."""
    beta: NonNegativeFloat = 0.0
    """Where smooth L1 turns linear, in units of the task's scale. 0 is plain L1."""
    balance: Literal["boxes", "classes"] = "boxes"

    @override
    def build(self, task: Task) -> ContextualCentroidLoss:
        margin = 0.1 * task.scale if self.margin is None else self.margin
        classes = len(task.classes) if self.balance == "classes" else None
        return ContextualCentroidLoss(self.weight, self.pull, margin, self.beta, classes, task.scale)


def _means(values: Tensor, members: Tensor) -> Tensor:
    """(B, G, V): the mean of ``values`` (B, N, V) in each group of ``members`` (B, N, G); 0 for an empty group."""
    # Not a matrix product, which autocast would round.
    sums = torch.where(members[..., None], values[:, :, None], 0).sum(dim=1)
    return sums / members.sum(dim=1).clamp(min=1)[..., None]
