"""The steps of batch norm. ``gain`` is the norm's weight over the standard deviation, and all vectors are (C,)."""

import torch
from torch import Tensor


def moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (C,) and biased variance (C,) of ``rows`` (R, C), in at least float32."""
    variance, mean = torch.var_mean(rows.to(torch.promote_types(rows.dtype, torch.float32)), dim=0, correction=0)
    return mean, variance


def norm_relu_max(values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum (M, C) over K of the normalised ``values`` (M, K, C) after ReLU, and the argmax.

    The argmax is -1 where the maximum is 0, and empty if K is 1. Only the backward pass uses ``precision``.
    """
    best, winners = ((values - mean) * gain + bias).max(dim=1)
    winners = torch.where(best > 0, winners, -1).int()
    return best.relu().to(values.dtype), winners if values.shape[1] > 1 else winners[:0].clone()


def norm_relu_max_backward(
    gradient: Tensor,
    winners: Tensor,
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    precision: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of ``values`` (M, K, C), ``gain`` and ``bias``, from the maximum's ``gradient`` (M, C).

    ``winners`` is the argmax. ``precision`` is ``1 / (variance + eps)`` for batch statistics, and 0 for running ones.
    """
    groups, size, _ = values.shape
    centred = values - mean
    members = torch.arange(size, device=values.device)[:, None]
    active = winners[:, None] == members if size > 1 else centred * gain + bias > 0
    passed = torch.where(active, gradient[:, None], 0).to(centred.dtype)
    of_bias, of_gain = passed.sum(dim=(0, 1)), (passed * centred).sum(dim=(0, 1))
    through_statistics = ((precision != 0) * of_bias + centred * precision * of_gain) / (groups * size)
    return (gain * (passed - through_statistics)).to(values.dtype).contiguous(), of_gain, of_bias


def track_statistics(
    mean: Tensor,
    variance: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    batches: Tensor,
    rows: int,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """Update the running statistics and ``batches`` in place. Gives ``1 / sqrt(variance + eps)`` and its square."""
    batches.add_(1)
    running_mean.lerp_(mean, momentum)
    running_variance.lerp_(variance * (rows / max(1, rows - 1)), momentum)
    precision = (variance + eps).reciprocal()
    return precision.sqrt(), precision
