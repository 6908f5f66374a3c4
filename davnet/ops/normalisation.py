"""Batch norm, ReLU and max pooling as one operator.

Apart, these three read and write the largest tensors of a point network some ten times in each step.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from davnet.ops import cuda
from davnet.ops.checks import check_shapes
from davnet.ops.dispatch import operator
from davnet.ops.reference import normalisation as reference


def norm_relu_max(values: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """``relu(norm(values))`` for channels-last ``values`` (M, K, C), then the maximum over K, as (M, C).

    While ``norm`` is training, it uses the statistics of all M * K rows and updates its running ones. Any other
    kind of norm, such as `SyncBatchNorm`, or one with hooks, is simply called.
    """
    if not is_plain(norm):
        check_shapes(values=(values, "M N C"))
        return cast(Tensor, norm(values.flatten(0, 1)).relu().view_as(values).max(dim=1).values)
    _check_layer(values, norm=_running_statistics(norm)[0])
    rows = values.detach().flatten(0, 1)
    mean, root, precision = norm_statistics(norm, _moments(rows) if norm.training else None, len(rows))
    return _norm_relu_max(values, mean, norm.weight * root, norm.bias, precision)[0]


def norm_relu(rows: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """``relu(norm(rows))`` for ``rows`` (R, C), in one pass."""
    return norm_relu_max(rows[:, None], norm)


def norm_statistics(norm: nn.BatchNorm1d, batch: Sequence[Tensor] | None, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, ``1 / sqrt(variance + eps)`` and its square: of a ``batch`` of ``rows``, or else the running ones.

    ``batch`` is a mean and a variance, which also update the running ones. Without it the square is 0, since no
    gradient flows through running statistics.
    """
    running = _running_statistics(norm)
    if not batch:
        return running[0], (running[1] + norm.eps).rsqrt(), torch.zeros_like(running[1])
    mean, variance = batch
    # The operator only saves launches.
    eager_on_card = cuda.on_card(mean) and not torch.compiler.is_compiling()
    track = _track_statistics if eager_on_card else reference.track_statistics
    batches, momentum = cast(Tensor, norm.num_batches_tracked), cast(float, norm.momentum)
    return mean, *track(mean, variance, *running, batches, rows, momentum, norm.eps)


def _running_statistics(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    return cast(Tensor, norm.running_mean), cast(Tensor, norm.running_var)


def has_hooks(module: nn.Module) -> bool:
    """Whether anything is waiting for ``module`` itself to be called."""
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def is_plain(norm: nn.Module) -> bool:
    """Whether the fused kernels can do all that calling ``norm`` would."""
    if type(norm) is not nn.BatchNorm1d or has_hooks(norm):
        return False
    return norm.affine and norm.track_running_stats and norm.momentum is not None


def _statistics_dtype(values: Tensor) -> torch.dtype:
    if not values.is_floating_point():
        raise TypeError(f"values must be floating point, got {values.dtype}")
    return torch.promote_types(values.dtype, torch.float32)


def _check_layer(values: Tensor, **vectors: Tensor) -> tuple[int, int]:
    """The shape of the winners, which groups of one row do without."""
    check_shapes(values=(values, "M N C"), **{name: (vector, "C") for name, vector in vectors.items()})
    if any(vector.dtype != _statistics_dtype(values) for vector in vectors.values()):
        raise TypeError(f"the norm must be {_statistics_dtype(values)} for values of {values.dtype}")
    groups, size, channels = values.shape
    if size == 0:
        raise ValueError("values must have at least one row in each group")
    return groups if size > 1 else 0, channels


@operator(reference.moments)
def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    check_shapes(rows=(rows, "R C"))
    if len(rows) == 0:
        raise ValueError("batch statistics need at least one row")
    mean = rows.new_empty(rows.shape[1], dtype=_statistics_dtype(rows))
    return mean, torch.empty_like(mean)


@operator(reference.track_statistics, mutates=("running_mean", "running_variance", "batches"))
def _track_statistics(
    mean: Tensor,
    variance: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    batches: Tensor,
    rows: int,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor]:
    vectors = {"variance": variance, "running_mean": running_mean, "running_variance": running_variance}
    _check_layer(mean[None, None], mean=mean, **vectors)
    if (batches.shape, batches.dtype, batches.device) != ((), torch.int64, mean.device):
        raise TypeError("batches must be one int64, on the statistics' device")
    return mean.new_empty(mean.shape), mean.new_empty(mean.shape)


@operator(reference.norm_relu_max)
def _norm_relu_max(
    values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, precision: Tensor
) -> tuple[Tensor, Tensor]:
    """The maximum of ``relu((values - mean) * gain + bias)``, and which row won it (-1 for none).

    ``precision`` is ``1 / (variance + eps)`` if ``mean`` and ``gain`` came from these very values, so that the
    gradient must flow through both, and 0 otherwise.
    """
    winners = _check_layer(values, mean=mean, gain=gain, bias=bias, precision=precision)
    return values.new_empty((values.shape[0], values.shape[2])), values.new_empty(winners, dtype=torch.int32)


@operator(reference.norm_relu_max_backward)
def _norm_relu_max_backward(
    gradient: Tensor,
    winners: Tensor,
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    precision: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    expected = _check_layer(values, mean=mean, gain=gain, bias=bias, precision=precision)
    check_shapes(values=(values, "M K C"), gradient=(gradient, "M C"), winners=(winners, "W C"))
    if winners.shape != expected or winners.dtype != torch.int32 or gradient.dtype != values.dtype:
        raise ValueError("gradient and winners must be like the outputs of norm_relu_max")
    return values.new_empty(values.shape), gain.new_empty(gain.shape), bias.new_empty(bias.shape)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], *inputs)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, gradient: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return (None,) * 5
    of_values, of_gain, of_bias = _norm_relu_max_backward(gradient, *ctx.saved_tensors)
    return of_values, None, of_gain, of_bias, None


torch.library.register_autograd("davnet::norm_relu_max", _backward, setup_context=_save)
