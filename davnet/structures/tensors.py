"""What components hand to each other.

B counts scenes, N points, C channels, P proposals and K labelled boxes. Lengths are metres in the frame of
the network's input, and boxes are ``(x, y, z, dx, dy, dz, yaw)``.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

if TYPE_CHECKING:
    from davnet.samplers import Sampler

type LossTerms = dict[str, Tensor]
"""Weighted scalar losses by name. Training minimises their sum."""


@dataclass(frozen=True)
class Selection:
    """What a sampler chose."""

    indices: Tensor
    """(B, count): the kept points."""
    farthest_first: bool = False
    """Whether they are in the order that farthest point sampling would pick them."""
    logits: Tensor | None = None
    """(B, N, ...): a learned sampler's scores of all the points, for its loss."""


@dataclass(frozen=True)
class SamplingStep:
    """One call of a sampler, from which the detector gets that sampler's loss."""

    sampler: "Sampler"
    points: "PointSet"
    """What it chose from."""
    selection: Selection
    source: Tensor
    """(B, count): the kept points' indices in the network's input."""


@dataclass(frozen=True)
class FarthestPicks:
    """What farthest point sampling would pick. It holds for this very ``xyz``, and is ignored for any other."""

    xyz: Tensor
    indices: Tensor
    """(B, count)"""


@dataclass(frozen=True)
class PointSet:
    """Points with features: a network's input, a backbone's seeds, or any stage between."""

    xyz: Tensor
    """(B, N, 3)"""
    features: Tensor
    """(B, N, C)"""
    source: Tensor
    """(B, N): each point's index in the network's input; for a voxel, that of a point near it."""
    history: tuple[SamplingStep, ...] = ()
    """The sampling that led here. Carry it along, as `dataclasses.replace` does: it holds the samplers' losses."""
    real: Tensor | None = None
    """(B, N): false for padding, where scenes have unequal numbers. Padding repeats real points, so it is harmless."""
    levels: Tensor | None = None
    """(B, N): for a backbone with several resolutions, each point's, from 0 for the finest."""
    farthest: FarthestPicks | None = None

    @classmethod
    def from_input(cls, points: Tensor, farthest: Tensor | None = None) -> Self:
        """From (B, N, 3 + C): coordinates, then features. ``farthest`` (B, count) spares sampling them again."""
        xyz = points[..., :3].contiguous()
        source = torch.arange(points.shape[1], device=points.device).expand(points.shape[:2])
        return cls(xyz, points[..., 3:], source, farthest=None if farthest is None else FarthestPicks(xyz, farthest))


@dataclass(frozen=True)
class Votes:
    """Seeds that have moved towards the centres of their objects."""

    seeds: PointSet
    """The N points that vote."""
    xyz: Tensor
    """(B, N, 3): where each seed places the centre of its object."""
    features: Tensor
    """(B, N, C)"""
    context: PointSet | None = None
    """All of the backbone's seeds, if only some of them vote."""

    def as_points(self) -> PointSet:
        """The seeds, at their votes and with their votes' features."""
        return replace(self.seeds, xyz=self.xyz, features=self.features)


@dataclass(frozen=True)
class Proposals:
    """Candidate objects, before NMS."""

    boxes: Tensor
    """(B, P, 7)"""
    confidence: Tensor
    """(B, P): objectness, times predicted IoU where there is one. It is 0 for padding."""
    class_probabilities: Tensor
    """(B, P, classes): times the confidence, each class's score."""
    anchors: Tensor
    """(B, P, 3): the point that each was predicted from, such as the centre of a cluster of votes."""
    size_priors: Tensor
    """(B, P, 3): the predicted size template."""
    features: Tensor
    """(B, P, C)"""
    history: tuple[SamplingStep, ...] = ()
    """As in `PointSet`, like the next two."""
    real: Tensor | None = None
    levels: Tensor | None = None

    def take(self, indices: Tensor) -> Self:
        """Those at ``indices`` (B, M)."""
        return _taken(self, indices)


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

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """On another device. Lightning moves a batch by calling this."""
        moved: dict[str, Any] = {
            name: each.to(device, non_blocking=non_blocking) for name, each in vars(self).items() if each is not None
        }
        return replace(self, **moved)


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

    def take(self, indices: Tensor) -> Self:
        """That of the proposals at ``indices`` (B, M)."""
        return _taken(self, indices)


def _taken[Rows: Proposals | Assignment](rows: Rows, indices: Tensor) -> Rows:
    scenes = torch.arange(len(indices), device=indices.device)[:, None]
    taken: dict[str, Any] = {
        name: each[scenes, indices] for name, each in vars(rows).items() if isinstance(each, Tensor)
    }
    return replace(rows, **taken)
