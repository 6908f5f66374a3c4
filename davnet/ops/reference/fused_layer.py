"""One layer of a PointNet in bfloat16: batch norm, ReLU and a linear layer, with its backward pass.

``of_gain`` and ``of_bias`` are the gradients of a norm's gain and bias. ``precision`` is ``1 / (variance + eps)``.
"""

import torch
from torch import Tensor


def fused_layer(
    values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, weight: Tensor, signs: Tensor, size: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The product (R, D) of the activations of ``values`` (R, C) with ``weight`` (D, C), argmax, mean and variance.

    With a ``size`` above 1 the product is pooled to (R / size, D): the minimum where ``signs`` (D,) is negative, and
    the maximum elsewhere. Otherwise the argmax is empty.
    """
    product = _active(values, mean, gain, bias) @ _rounded(weight).T
    next_variance, next_mean = torch.var_mean(product, dim=0, correction=0)
    if size == 1:
        return product.bfloat16(), product.new_empty((0, len(weight)), dtype=torch.int32), next_mean, next_variance
    signs = torch.where(signs < 0, -1, 1)
    best, winners = (signs * product).unflatten(0, (-1, size)).max(dim=1)
    return signs * best, winners.int(), next_mean, next_variance


def fused_layer_backward(
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    weight: Tensor,
    size: int,
    gradient: Tensor,
    winners: Tensor,
    next_mean: Tensor,
    next_gain: Tensor,
    precision: Tensor,
    of_gain: Tensor,
    of_bias: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of this norm's output (R, C), gain (C,) and bias (C,), and of ``weight`` (D, C).

    ``gradient`` and ``winners`` are shaped like the outputs of `fused_layer`. The rest, each (D,), are the next norm's.
    """
    active, weight = _active(values, mean, gain, bias), _rounded(weight)
    if size == 1:
        direct = next_gain * gradient
    else:
        members = torch.arange(size, device=values.device)[:, None]
        direct = torch.where(winners[:, None] == members, gradient[:, None], 0).flatten(0, 1)
    through_statistics = (of_bias + (active @ weight.T - next_mean) * precision * of_gain) / len(values)
    of_product = _rounded(direct - next_gain * through_statistics)
    passed = torch.where(active > 0, of_product @ weight, 0)
    return (
        passed.bfloat16().contiguous(),
        (passed * (values - mean)).sum(dim=0),
        passed.sum(dim=0),
        of_product.T @ active,
    )


def spread_gradients(
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    gradient: Tensor,
    precision: Tensor,
    of_gain: Tensor,
    of_bias: Tensor,
) -> Tensor:
    """The gradient (R, C) of a batch norm's input ``values``, from the ``gradient`` (R, C) after its ReLU."""
    passed = torch.where(_active(values, mean, gain, bias) > 0, gradient, 0)
    through_statistics = (of_bias + (values - mean) * precision * of_gain) / len(values)
    return (gain * (passed - through_statistics)).bfloat16().contiguous()


def _active(values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return _rounded(((values - mean) * gain + bias).relu())


def _rounded(tensor: Tensor) -> Tensor:
    return tensor.bfloat16().float()
