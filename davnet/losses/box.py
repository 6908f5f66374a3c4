"""The terms that heads build their losses from. Each is a mean across the batch."""

import math

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from davnet.losses.masks import masked_mean, squared_centre_distances
from davnet.structures import Assignment, Targets
from davnet.structures.boxes import corners


def classification_loss(logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy of ``logits`` (B, P, classes) with ``labels`` (B, P), where ``mask`` (B, P) holds."""
    return masked_mean(_cross_entropy(logits, labels), mask)


def regression_loss(values: Tensor, wanted: Tensor, mask: Tensor, beta: float = 1.0) -> Tensor:
    """Smooth L1 between (B, P, V) tensors, averaged over V, where ``mask`` (B, P) holds."""
    return masked_mean(smooth_l1_loss(values, wanted, reduction="none", beta=beta).mean(dim=-1), mask)


def objectness_loss(logits: Tensor, assignment: Assignment) -> Tensor:
    """Cross-entropy of ``logits`` (B, P, 2), background then object. Objects weigh four times as much."""
    weights = torch.where(assignment.positive, 0.8, 0.2)
    errors = weights * _cross_entropy(logits, assignment.positive.long())
    return masked_mean(errors, assignment.positive | assignment.negative)


def centre_loss(centres: Tensor, targets: Targets, positive: Tensor, reach: float = math.inf) -> Tensor:
    """Squared metres from each positive of ``centres`` (B, P, 3) to the nearest box, and from each box back.

    A box whose nearest proposal is over ``reach`` metres away does not pull it.
    """
    distances = squared_centre_distances(centres, targets)
    to_boxes, to_proposals = distances.min(dim=2).values, distances.min(dim=1).values.clamp(max=reach**2)
    return masked_mean(to_boxes, positive) + masked_mean(to_proposals, targets.real)


def corner_loss(boxes: Tensor, wanted: Tensor, mask: Tensor, scale: float = 1.0) -> Tensor:
    """Huber loss on the corners' distances between (B, P, 7) boxes, in units of ``scale``. A half turn is free."""
    ours, theirs = corners(boxes), corners(wanted)
    turned = theirs.unflatten(-2, (2, 4)).roll(2, dims=-2).flatten(-3, -2)
    distances = torch.minimum(*(torch.linalg.vector_norm(ours - each, dim=-1) for each in (theirs, turned))) / scale
    return regression_loss(distances, torch.zeros_like(distances), mask)


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -logits.log_softmax(dim=-1).gather(-1, labels[..., None])[..., 0]
