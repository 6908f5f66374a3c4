"""`pool_groups` after its first linear layer, fused for training in bfloat16 on a GPU.

Layer by layer, the time goes to moving tensors of hundreds of megabytes. Here each hidden layer's activations are
stored once, and the last layer's never.
"""

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from davnet.ops import cuda, dispatch
from davnet.ops.checks import check_shapes
from davnet.ops.dispatch import operator
from davnet.ops.normalisation import norm_statistics
from davnet.ops.reference import fused_layer as reference

_kernels = torch.ops.davnet


def supports(values: Tensor, size: int, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]) -> bool:
    """Whether the fused kernels support these arguments of `pool`, and give right results on this GPU."""
    if torch.compiler.is_compiling() or dispatch.references_forced() or not cuda.on_card(values):
        return False
    if not (values.dtype == torch.bfloat16 and values.numel() and weights and size > 1):
        return False
    if any(each.dtype != torch.float32 for each in (*weights, *(norm.weight for norm in norms))):
        return False
    layers = [(values.device, each.shape[1], len(each), size if each is weights[-1] else 1) for each in weights]
    fit = all(norm.training for norm in norms) and all(cuda.fused_layer.takes(*layer) for layer in layers)
    return fit and all(_matches_reference(*layer) for layer in layers)


@functools.cache
def _matches_reference(device: torch.device, inputs: int, outputs: int, size: int) -> bool:
    """Check the kernels for one shape against the reference. Each shape compiles anew, maybe on an untested GPU."""
    for name, arguments in exact_calls(inputs, outputs, size):
        on_device = [each.to(device) if isinstance(each, Tensor) else each for each in arguments]
        with torch.autocast(device.type, enabled=False):
            pairs = zip(getattr(_kernels, name)(*on_device), getattr(reference, name)(*on_device), strict=True)
        if any((~torch.isclose(found, expected, rtol=1e-4, atol=1e-3)).any() for found, expected in pairs):
            warnings.warn(
                f"davnet's {name} kernel is wrong on {device} from {inputs} to {outputs} channels, so slower ones run "
                "in its place. Please report this, with what 'davnet doctor' prints.",
                RuntimeWarning,
                stacklevel=2,
            )
            return False
    return True


def exact_calls(inputs: int, outputs: int, size: int) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """(name, arguments) for a layer's forward and backward operators, from ``inputs`` to ``outputs`` channels.

    The arguments are small integers, so that results are exact whatever the order of additions.
    """
    generator = torch.Generator("cpu").manual_seed(0)

    def integers(*shape: int, low: int = -1, high: int = 1) -> Tensor:
        return torch.randint(low, high + 1, shape, generator=generator, device="cpu").float()

    rows = max(112 // size, 2) * size
    values, norm, weight = integers(rows, inputs).bfloat16(), integers(3, inputs), integers(outputs, inputs)
    yield "fused_layer", (values, *norm, weight, integers(outputs), size)
    gradient = integers(rows // size, outputs).to(values.dtype if size == 1 else weight.dtype)
    winners = integers(*gradient.shape, low=0, high=size - 1).int()
    following = *integers(3, outputs), *(rows * integers(2, outputs))
    yield "fused_layer_backward", (values, *norm, weight, size, gradient, winners, *following)


def pool(values: Tensor, size: int, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]) -> Tensor:
    """Batch norm and ReLU on ``values`` (R, C), the later layers, and the maximum over each ``size`` rows.

    Gives (R / size, D) in bfloat16. ``norms`` has one more entry than ``weights``: that of the first layer.
    """
    parameters = *(norm.weight for norm in norms), *(norm.bias for norm in norms), *weights
    return cast(Tensor, cast(Any, _Pooling).apply(norms, size, values, *parameters))


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, norms: Sequence[nn.BatchNorm1d], size: int, values: Tensor, *parameters: Tensor) -> Tensor:
        count, rows = len(norms), len(values)
        scales, biases, weights = (parameters[i * count : (i + 1) * count] for i in range(3))
        moments, saved = _kernels.moments(values), []
        for i, norm in enumerate(norms):
            mean, root, precision = norm_statistics(norm, moments, rows)
            layer = values, mean, scales[i] * root, biases[i]
            saved += [*layer, root, precision]
            if i < len(weights):
                last = i == len(weights) - 1
                values, winners, *moments = _kernels.fused_layer(*layer, weights[i], scales[i + 1], size if last else 1)
        ctx.size, ctx.count = size, count
        ctx.save_for_backward(winners, *weights, *saved)
        return cast(Tensor, _kernels.norm_relu_max(values[:, None], *layer[1:], precision)[0].bfloat16())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        winners, *saved = ctx.saved_tensors
        weights, saved = saved[: ctx.count - 1], saved[ctx.count - 1 :]
        layers = [saved[i : i + 6] for i in range(0, len(saved), 6)]

        # The statistics came from all rows, not these extremes, so the next kernel adds their gradient.
        extremes, *norm, root, precision = layers[-1]
        gradient, of_gain, of_bias = _kernels.norm_relu_max_backward(
            gradient.float(), winners[:0], extremes[:, None], *norm, torch.zeros_like(precision)
        )
        gradient, size = gradient[:, 0], ctx.size
        grad_scales, grad_biases, grad_weights = [of_gain * root], [of_bias], list[Tensor]()
        for layer, weight in zip(layers[-2::-1], weights[::-1], strict=True):
            following = *norm[:2], precision, of_gain, of_bias
            values, *norm, root, precision = layer
            gradient, of_gain, of_bias, grad_weight = _kernels.fused_layer_backward(
                values, *norm, weight, size, gradient, winners, *following
            )
            size = 1
            grad_scales, grad_biases = [of_gain * root, *grad_scales], [of_bias, *grad_biases]
            grad_weights.insert(0, grad_weight)
        grad_values = _kernels.spread_gradients(values, *norm, gradient, precision, of_gain, of_bias)
        return None, None, grad_values, *grad_scales, *grad_biases, *grad_weights


def _check_rows(rows: Tensor, *terms: Tensor, dtype: torch.dtype = torch.bfloat16) -> None:
    check_shapes(rows=(rows, "R C"), **{f"term_{i}": (each, "C") for i, each in enumerate(terms)})
    if rows.dtype != dtype or any(each.dtype != torch.float32 for each in terms):
        raise TypeError(f"rows must be {dtype}, and a norm's terms float32")


def _check_weight(
    values: Tensor, weight: Tensor, size: int, *next_terms: Tensor
) -> tuple[tuple[int, int], torch.dtype]:
    """The shape and dtype of the layer's result."""
    check_shapes(values=(values, "R C"), weight=(weight, "D C"))
    _check_rows(weight.T, *next_terms, dtype=torch.float32)
    if size < 1 or len(values) == 0 or len(values) % size:
        raise ValueError(f"{len(values)} rows are no whole number of groups of {size}")
    return (len(values) // size, len(weight)), values.dtype if size == 1 else weight.dtype


@operator(reference.fused_layer)
def _fused_layer(
    values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, weight: Tensor, signs: Tensor, size: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The product of ``relu((values - mean) * gain + bias)`` with ``weight``, its argmax, mean and variance.

    With a ``size`` above 1 it gives only each group's maximum, or its minimum where ``signs`` is negative.
    """
    _check_rows(values, mean, gain, bias)
    (groups, outputs), dtype = _check_weight(values, weight, size, signs)
    out = values.new_empty((groups, outputs), dtype=dtype)
    winners = values.new_empty((groups if size > 1 else 0, outputs), dtype=torch.int32)
    return out, winners, mean.new_empty(outputs), mean.new_empty(outputs)


@operator(reference.fused_layer_backward)
def _fused_layer_backward(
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
    """The gradients of this norm's output, gain and bias, and of the weight, from those of the next norm.

    ``gradient`` is that of the next norm's output, or for groups that of their extremes.
    """
    _check_rows(values, mean, gain, bias)
    shape, dtype = _check_weight(values, weight, size, next_mean, next_gain, precision, of_gain, of_bias)
    has_winners = size == 1 or (winners.shape, winners.dtype) == (shape, torch.int32)
    if (gradient.shape, gradient.dtype) != (shape, dtype) or not has_winners:
        raise ValueError("gradient and winners must be like the outputs of fused_layer")
    return (
        values.new_empty(values.shape),
        mean.new_empty(len(mean)),
        mean.new_empty(len(mean)),
        mean.new_empty(weight.shape),
    )


@operator(reference.spread_gradients)
def _spread_gradients(
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    gradient: Tensor,
    precision: Tensor,
    of_gain: Tensor,
    of_bias: Tensor,
) -> Tensor:
    """The gradient of the first norm's input, from those of its output, gain and bias."""
    _check_rows(values, mean, gain, bias, precision, of_gain, of_bias)
    if gradient.shape != values.shape or gradient.dtype != values.dtype:
        raise ValueError("gradient must be like values")
    return values.new_empty(values.shape)
