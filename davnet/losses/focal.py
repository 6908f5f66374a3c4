import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from davnet.structures import Assignment


def focal_loss(logits: Tensor, assignment: Assignment, alpha: float = 0.25, gamma: float = 2.0) -> Tensor:
    """Sigmoid focal loss of ``logits`` (B, P, classes), summed where not ignored, over the number of positives."""
    classes = torch.arange(logits.shape[2], device=logits.device)
    present = assignment.positive[..., None] & (assignment.labels[..., None] == classes)
    errors = binary_cross_entropy_with_logits(logits, present.to(logits.dtype), reduction="none")
    weights = torch.where(present, alpha, 1 - alpha) * torch.where(present, -logits, logits).sigmoid().pow(gamma)
    counted = (assignment.positive | assignment.negative)[..., None]
    return torch.where(counted, weights * errors, 0).sum() / assignment.positive.sum().clamp(min=1)
