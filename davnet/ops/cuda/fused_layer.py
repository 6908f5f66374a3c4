"""Launches ``fused_layer.cu``."""

import torch
from torch import Tensor

from davnet.devices import has_fast_bfloat16
from davnet.ops.cuda.driver import WARP, launch
from davnet.ops.cuda.normalisation import finish_gradients, finish_moments

_FILE = "fused_layer.cu"
_BLOCK = 16
_FORWARD_ROWS = 64
_REGISTERS = 65536
"""Of one multiprocessor."""


def takes(device: torch.device, inputs: int, outputs: int, size: int) -> bool:
    """A block keeps its share of the weight's whole gradient in registers, which limits the widths."""
    fits = inputs <= 128 and outputs <= min(256, 4 * inputs) and inputs % 8 == outputs % 8 == 0
    return fits and size in (1, 16, 32, 64) and has_fast_bfloat16(device)


def fused_layer(
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    weight: Tensor,
    signs: Tensor,
    size: int,
    out: Tensor,
    winners: Tensor,
    next_mean: Tensor,
    next_variance: Tensor,
) -> None:
    outputs, inputs = weight.shape
    threads, resident, blocks = _grid(values, _FORWARD_ROWS, registers=128)
    partial = mean.new_empty((blocks, 2, outputs))
    arguments = values, mean, gain, bias, _arranged(weight), signs, len(values), out, winners, partial
    kernel = f"fused_layer<{inputs}, {outputs}, {size}, {resident}>"
    launch(_FILE, kernel, *arguments, total=blocks * threads, threads=threads)
    finish_moments(partial, None, len(values), next_mean, next_variance)


def fused_layer_backward(
    values: Tensor,
    mean: Tensor,
    gain: Tensor,
    bias: Tensor,
    weight: Tensor,
    size: int,
    gradient: Tensor,
    winners: Tensor,
    *next_norm_and_outputs: Tensor,
) -> None:
    *next_norm, passed, of_gain, of_bias, of_weight = next_norm_and_outputs
    outputs, inputs = weight.shape
    rows, registers = backward_shape(inputs, outputs)
    threads, resident, blocks = _grid(values, rows, registers)
    partial, shares = mean.new_empty((blocks, 2, inputs)), mean.new_empty((blocks, outputs, inputs))
    arguments = values, mean, gain, bias, _arranged(weight), _arranged(weight.T), gradient, winners, *next_norm
    kernel = f"fused_layer_backward<{inputs}, {outputs}, {size}, {resident}, {rows}>"
    launch(_FILE, kernel, *arguments, len(values), passed, partial, shares, total=blocks * threads, threads=threads)
    finish_gradients(partial, of_gain, of_bias)
    torch.sum(shares, dim=0, out=of_weight)


def backward_shape(inputs: int, outputs: int) -> tuple[int, int]:
    """The rows of a tile, and the registers of a thread."""
    return 32, (128 if outputs <= 64 else 168 if outputs <= 128 else 255)


def _grid(values: Tensor, rows: int, registers: int) -> tuple[int, int, int]:
    """The threads of a block, how many blocks a multiprocessor holds, and the blocks that fill the card once."""
    threads = _blocks_for(values.shape[1]) * WARP
    resident = min(16, _REGISTERS // (threads * registers))
    processors = torch.cuda.get_device_properties(values.device).multi_processor_count
    return threads, resident, min(resident * processors, -(-len(values) // rows))


def _arranged(weight: Tensor) -> Tensor:
    threads = _blocks_for(weight.shape[0]) * _blocks_for(weight.shape[1]) * WARP
    blocks = weight.new_empty((threads, 4), dtype=torch.int32)
    launch(_FILE, "arrange_weight", weight, *weight.shape, *weight.stride(), blocks, total=threads)
    return blocks


def _blocks_for(channels: int) -> int:
    return -(-channels // _BLOCK)


LAUNCHERS = (fused_layer, fused_layer_backward)
