"""Launches ``normalisation.cu``."""

from torch import Tensor

from davnet.ops.cuda.driver import THREADS, WARP, Argument, launch, pack_size, template

_FILE = "normalisation.cu"
_MOST_PARTS = 1024
"""About eight blocks for each multiprocessor of a large card."""


class _Strips:
    """The grid for the ``Strip`` kernels over ``values`` (groups, ..., channels)."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self.pack = pack_size(values)
        self.columns = values.shape[-1] // self.pack
        self.width = min(WARP, 1 << (self.columns - 1).bit_length())
        self.parts = min(_MOST_PARTS, -(-len(values) * self.width // THREADS))

    def launch(self, kernel: str, before: tuple[Argument, ...], after: tuple[Argument, ...]) -> None:
        total = -(-self.columns // self.width) * self.parts * THREADS
        arguments = *before, *self.values.shape[:-1], self.columns, self.width, self.parts, *after
        launch(_FILE, template(kernel, self.values, self.pack), *arguments, total=total)


def moments(rows: Tensor, mean: Tensor, variance: Tensor) -> None:
    strips = _Strips(rows)
    partial = mean.new_empty((strips.parts, 2, len(mean)))
    strips.launch("sum_deviations", (rows,), (partial,))
    finish_moments(partial, rows, len(rows), mean, variance)


def finish_moments(partial: Tensor, origin: Tensor | None, count: int, mean: Tensor, variance: Tensor) -> None:
    """``partial`` (parts, 2, channels) sums deviations from the first row of ``origin``, or else from zero."""
    kernel = template("finish_moments", partial if origin is None else origin)
    launch(_FILE, kernel, partial, origin, count, len(mean), len(partial), mean, variance, total=len(mean) * WARP)


def track_statistics(mean: Tensor, *others: Argument) -> None:
    launch(_FILE, template("track_statistics", mean), mean, *others, len(mean), total=len(mean))


def norm_relu_max(
    values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, precision: Tensor, out: Tensor, winners: Tensor
) -> None:
    _Strips(values).launch("norm_relu_max", (values, mean, gain, bias), (out, winners))


def norm_relu_max_backward(
    gradient: Tensor,
    winners: Tensor,
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    precision: Tensor,
    of_values: Tensor,
    of_gain: Tensor,
    of_bias: Tensor,
) -> None:
    strips, channels, inputs = _Strips(values), len(mean), (gradient, winners, values, mean, gain, bias)
    partial = mean.new_empty((strips.parts, 2, channels))
    strips.launch("sum_gradients", inputs, (partial,))
    finish_gradients(partial, of_gain, of_bias)
    strips.launch("spread_gradients", inputs, (precision, of_gain, of_bias, of_values))


def finish_gradients(partial: Tensor, of_gain: Tensor, of_bias: Tensor) -> None:
    arguments = partial, len(of_gain), len(partial), of_gain, of_bias
    launch(_FILE, template("finish_gradients", partial), *arguments, total=len(of_gain) * WARP)


def spread_gradients(values: Tensor, mean: Tensor, gain: Tensor, bias: Tensor, gradient: Tensor, *rest: Tensor) -> None:
    _Strips(values[:, None]).launch("spread_gradients", (gradient, None, values, mean, gain, bias), rest)


LAUNCHERS = (moments, track_statistics, norm_relu_max, norm_relu_max_backward, spread_gradients)
