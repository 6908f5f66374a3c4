"""Which box a point belongs to, how central it is there, and the loss that teaches both."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from davnet import ops
from davnet.losses.masks import squared_centre_distances
from davnet.structures import Assignment, PointSet, Targets
from davnet.structures.boxes import enlarge, rotate, split

type CentrenessUse = Literal["none", "weight", "target"]
"""``"weight"`` scales the positive term alone, as IA-SSD's paper does. ``"target"`` is the soft label of its code."""


def owning_boxes(xyz: Tensor, targets: Targets, margin: float = 0.0) -> Tensor:
    """(B, N): the box within ``margin`` metres of each of ``xyz`` (B, N, 3), or -1. Of several, the nearest."""
    inside = ops.points_in_boxes(xyz.detach(), enlarge(targets.boxes, margin))
    distance, owner = torch.where(inside, squared_centre_distances(xyz.detach(), targets), torch.inf).min(dim=2)
    return torch.where(distance.isfinite(), owner, -1)


def owners_of(points: PointSet, targets: Targets, margin: float = 0.0, whole: PointSet | None = None) -> Tensor:
    """(B, N): the box of each point's object, or -1. Instance labels decide if there are any, else `owning_boxes`.

    An instance belongs to the box whose centre is nearest to the middle of its points: those of ``whole``, if given.
    """
    if targets.instances is None:
        return owning_boxes(points.xyz, targets, margin)
    instance = targets.instances.gather(1, points.source)
    middles = ops.group(instance_midpoints(whole or points, targets.instances), instance)
    squared_distance, owner = squared_centre_distances(middles, targets).min(dim=2)
    # Cropping, or a class that the model lacks, can leave an instance without a box.
    reach = torch.linalg.vector_norm(targets.boxes[..., 3:6], dim=-1).gather(1, owner) / 2 + margin
    return torch.where((instance >= 0) & (squared_distance <= reach.square()), owner, -1)


def instance_midpoints(points: PointSet, instances: Tensor) -> Tensor:
    """(B, N, 3), for the input's ``instances`` (B, N): row i is the middle of the bounds of instance i's ``points``."""
    xyz = points.xyz.detach()
    rows = (instances.gather(1, points.source) + 1)[..., None].expand_as(xyz)
    table = xyz.new_zeros((instances.shape[0], instances.shape[1] + 1, 3))
    low, high = (table.scatter_reduce(1, rows, xyz, end, include_self=False) for end in ("amin", "amax"))
    return ((low + high) / 2)[:, 1:]


def assign_points(xyz: Tensor, targets: Targets, margin: float = 0.0) -> Assignment:
    """Points within ``margin`` metres of a box are positive, and all others negative."""
    return assign_owners(owning_boxes(xyz, targets, margin), targets)


def assign_owners(owner: Tensor, targets: Targets) -> Assignment:
    """Points are positive where ``owner`` (B, N) names a box, and negative where it is -1."""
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
