from abc import ABC, abstractmethod
from typing import Annotated, override

import torch
from pydantic import NonNegativeFloat
from torch import nn
from torch.nn.functional import smooth_l1_loss

from davnet import ops
from davnet.config import METRES, ComponentConfig
from davnet.losses.foreground import instance_midpoints
from davnet.losses.masks import masked_mean
from davnet.structures import LossTerms, PointSet, Targets, Votes
from davnet.structures.boxes import enlarge
from davnet.structures.task import Task


class VoteLoss(nn.Module, ABC):
    """Teaches the seeds where to vote."""

    @abstractmethod
    def forward(self, votes: Votes, points: PointSet, targets: Targets) -> LossTerms:
        """``points`` is the network's input, which ``targets.instances`` describes."""


class VoteLossConfig(ComponentConfig):
    """The family of vote losses."""

    @abstractmethod
    def build(self, task: Task) -> VoteLoss:
        """A loss for the objects of ``task``."""


class NearestCentreLoss(VoteLoss):
    """Pulls each seed on an object to that object's centre. In several boxes, the nearest centre counts."""

    def __init__(self, weight: float = 1.0, beta: float = 0.0, margin: float = 0.0, scale: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.beta = beta
        self.margin = margin
        self.scale = scale

    @override
    def forward(self, votes: Votes, points: PointSet, targets: Targets) -> LossTerms:
        if targets.instances is None:
            centres = targets.boxes[:, None, :, :3]
            owned = ops.points_in_boxes(votes.seeds.xyz, enlarge(targets.boxes, self.margin))
            owned = owned & targets.real[:, None]
        else:
            instance = targets.instances.gather(1, votes.seeds.source)[..., None]
            centres = ops.group(instance_midpoints(points, targets.instances), instance)
            owned = instance >= 0
        miss = (votes.xyz[:, :, None] - centres) / self.scale
        errors = smooth_l1_loss(miss, torch.zeros_like(miss), reduction="none", beta=self.beta).sum(dim=-1)
        nearest = torch.where(owned, errors, torch.inf).min(dim=2).values
        return {"vote": self.weight * masked_mean(nearest, owned.any(dim=2))}


class NearestCentreLossConfig(VoteLossConfig):
    """The defaults are VoteNet's."""

    weight: NonNegativeFloat = 10.0
    beta: NonNegativeFloat = 0.0
    """Where smooth L1 turns linear, in units of the task's scale. 0 is plain L1."""
    margin: Annotated[NonNegativeFloat, METRES] = 0.0
    """How far outside a box, in metres, a seed still belongs to it."""

    @override
    def build(self, task: Task) -> NearestCentreLoss:
        return NearestCentreLoss(self.weight, self.beta, self.margin, task.scale)
