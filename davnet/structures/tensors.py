"""What components hand to each other.

B counts scenes, N points, C channels, P proposals and K labelled boxes. Lengths are metres in the frame of
the network's input, and boxes are ``(x, y, z, dx, dy, dz, yaw)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

type LossTerms = dict[str, Tensor]
"""Weighted scalar losses by name. Training minimises their sum."""


@dataclass(frozen=True)
class SamplingStep:
    """What one sampler did."""

    sampler: str
    """Its class's name."""
    source: Tensor
    """(B, count): the kept points' indices in the network's input."""
    loss: Callable[["Targets"], LossTerms]
    """The sampler's own terms, if it learns."""


@dataclass(frozen=True)
class PointSet:
    xyz: Tensor
    """(B, N, 3)"""
    features: Tensor
    """(B, N, C)"""
    source: Tensor
    """(B, N): each point's index in the network's input."""
    farthest_first: bool = False
    """Whether the points are in the order that farthest point sampling would pick them."""
    history: tuple[SamplingStep, ...] = ()
    """The sampling that led here. Carry it along, as `dataclasses.replace` does: it holds the samplers' losses."""
    farthest: Tensor | None = None
    """(B, count): what farthest point sampling picks from ``xyz``, if that was worked out ahead."""

    @classmethod
    def from_input(cls, points: Tensor, farthest: Tensor | None = None) -> Self:
        """From (B, N, 3 + C): coordinates, then features."""
        source = torch.arange(points.shape[1], device=points.device).expand(points.shape[:2])
        return cls(points[..., :3].contiguous(), points[..., 3:], source, farthest=farthest)


@dataclass(frozen=True)
class Votes:
    seeds: PointSet
    """The N points that vote."""
    xyz: Tensor
    """(B, N, 3): where each seed places the centre of its object."""
    features: Tensor
    """(B, N, C)"""
    context: PointSet | None = None
    """All of the backbone's seeds, if only some of them vote."""

    def as_points(self) -> PointSet:
        return PointSet(self.xyz, self.features, self.seeds.source, history=self.seeds.history)


@dataclass(frozen=True)
class Proposals:
    """Candidate objects, before NMS."""

    boxes: Tensor
    """(B, P, 7)"""
    confidence: Tensor
    """(B, P): objectness, times predicted IoU where there is one."""
    class_probabilities: Tensor
    """(B, P, classes)"""
    anchors: Tensor
    """(B, P, 3): the centre of the vote cluster that each came from."""
    size_priors: Tensor
    """(B, P, 3): the predicted size template."""
    features: Tensor
    """(B, P, C)"""
    history: tuple[SamplingStep, ...] = ()
    """As in `PointSet`."""


@dataclass(frozen=True)
class Targets:
    """Labelled boxes, padded to a common K of at least 1."""

    boxes: Tensor
    """(B, K, 7); zeros in padding."""
    labels: Tensor
    """(B, K): class indices; -1 in padding."""
    instances: Tensor | None = None
    """(B, N): where points are labelled too, each input point's object as a number below N; -1 off objects."""

    @property
    def real(self) -> Tensor:
        """(B, K): false in padding."""
        return self.labels >= 0


@dataclass(frozen=True)
class Assignment:
    """What each proposal should learn. One that is neither positive nor negative is ignored."""

    boxes: Tensor
    """(B, P, 7): finite everywhere, meaningful where positive."""
    labels: Tensor
    """(B, P): a valid class index everywhere, meaningful where positive."""
    positive: Tensor
    """(B, P), bool"""
    negative: Tensor
    """(B, P), bool"""

    @classmethod
    def from_indices(cls, targets: Targets, indices: Tensor, positive: Tensor, negative: Tensor) -> Self:
        """``indices`` (B, P) name a box of ``targets`` for each proposal, which may be padding unless positive."""
        boxes = targets.boxes.gather(1, indices[..., None].expand(-1, -1, 7))
        return cls(boxes, targets.labels.gather(1, indices).clamp(min=0), positive, negative)
