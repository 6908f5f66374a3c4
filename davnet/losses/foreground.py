"""Which box a point belongs to, how central it is there, and the loss that teaches both."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from davnet import ops
from davnet.boxes import enlarge, rotate, split
from davnet.losses.masks import squared_centre_distances
from davnet.structures import Assignment, Targets

type CentrenessUse = Literal["none", "weight", "target"]
"""``"weight"`` scales the positive term alone, as IA-SSD's paper does. ``"target"`` is the soft label of its code."""


def owning_boxes(xyz: Tensor, targets: Targets, margin: float = 0.0) -> Tensor:
    """(B, N): the box within ``margin`` metres of each of ``xyz`` (B, N, 3), or -1. Of several, the nearest."""
    inside = ops.points_in_boxes(xyz.detach(), enlarge(targets.boxes, margin))
    distance, owner = torch.where(inside, squared_centre_distances(xyz.detach(), targets), torch.inf).min(dim=2)
    return torch.where(distance.isfinite(), owner, -1)


def assign_points(xyz: Tensor, targets: Targets, margin: float = 0.0) -> Assignment:
    """Points within ``margin`` metres of a box are positive, and all others negative."""
    owner = owning_boxes(xyz, targets, margin)
    return Assignment.from_indices(targets, owner.clamp(min=0), positive=owner >= 0, negative=owner < 0)


def centreness(xyz: Tensor, boxes: Tensor) -> Tensor:
    """For ``xyz`` (..., 3) in ``boxes`` (..., 7): 1 at the centre, falling to 0.01 on the faces and beyond.

    It is the cube root of the product, over the three axes, of the nearer face's distance over the farther one's.
    """
    centres, sizes, yaw = split(boxes)
    off_centre = rotate(xyz.detach() - centres, -yaw).abs()
    near, far = sizes / 2 - off_centre, sizes / 2 + off_centre
    return torch.where(near > 0, near / far, 0).prod(dim=-1).clamp(min=1e-6).pow(1 / 3)


def foreground_loss(logits: Tensor, xyz: Tensor, assignment: Assignment, use: CentrenessUse = "none") -> Tensor:
    """Sigmoid cross-entropy of ``logits`` (B, N, classes) for points ``xyz`` (B, N, 3).

    It is averaged over classes, summed over the points that are not ignored, and divided by the positives.
    """
    classes = torch.arange(logits.shape[2], device=logits.device)
    one_hot = (assignment.positive[..., None] & (assignment.labels[..., None] == classes)).to(logits.dtype)
    present = one_hot if use == "none" else one_hot * centreness(xyz, assignment.boxes)[..., None]
    absent = 1 - (present if use == "target" else one_hot)
    errors = -(present * logsigmoid(logits) + absent * logsigmoid(-logits)).mean(dim=-1)
    counted = assignment.positive | assignment.negative
    return torch.where(counted, errors, 0).sum() / assignment.positive.sum().clamp(min=1)
