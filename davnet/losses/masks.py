"""Reductions that skip padding without changing any shape."""

import torch
from torch import Tensor

from davnet.structures import Targets


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of ``values`` where ``mask`` holds, across the whole batch; 0 if it holds nowhere."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def squared_centre_distances(xyz: Tensor, targets: Targets) -> Tensor:
    """(B, P, K) from ``xyz`` (B, P, 3) to each box's centre; infinite for padding."""
    distances = (xyz[:, :, None] - targets.boxes[:, None, :, :3]).square().sum(dim=-1)
    return torch.where(targets.real[:, None], distances, torch.inf)
