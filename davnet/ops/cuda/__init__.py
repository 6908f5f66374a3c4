"""Calls into the CUDA kernels of ``csrc/cuda``. Each is compiled when first used. None waits for the device.

A launcher has its operator's name and contract, and takes that operator's arguments and then its outputs.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from davnet.ops.cuda import boxes, fused_layer, grouping, normalisation, points, sparse
from davnet.ops.cuda.compiler import KernelUnavailableError
from davnet.ops.cuda.driver import TYPE_NAMES

_LAUNCHERS: dict[str, Callable[..., None]] = {
    launcher.__name__: launcher
    for module in (boxes, fused_layer, grouping, normalisation, points, sparse)
    for launcher in module.LAUNCHERS
}

failures: dict[str, str] = {}
"""The operators whose kernels could not be compiled or loaded, with the cause."""


def on_card(tensor: Tensor) -> bool:
    """Whether the CUDA kernels apply. The emulator replaces this."""
    return tensor.is_cuda


def run(operator: str, *arguments: Any) -> bool:
    """Fill the outputs that end ``arguments``. False if the reference must do it instead."""
    if (
        not on_card(arguments[0])
        or arguments[0].dtype not in (*TYPE_NAMES, torch.int64)
        or _declines(operator, arguments)
    ):
        return False
    try:
        _LAUNCHERS[operator](*(_plain(each) if isinstance(each, Tensor) else each for each in arguments))
    except KernelUnavailableError as error:
        first = not failures
        failures[operator] = str(error)
        if first:
            warnings.warn(
                f"davnet's CUDA kernels could not be compiled or loaded ({error}), so the much slower torch reference "
                "operators run on the GPU instead. They need the cuda-bindings package for torch's CUDA version; "
                "'davnet doctor' says more.",
                RuntimeWarning,
                stacklevel=2,
            )
        return False
    return True


def _declines(operator: str, arguments: tuple[Any, ...]) -> bool:
    if operator == "knn" and arguments[2] > points.MOST_NEIGHBOURS:
        return True
    if operator == "scatter_rows" and torch.are_deterministic_algorithms_enabled():
        return True  # Its atomic additions come in any order.
    if operator.startswith("fused_layer"):
        values, weight, size = arguments[0], arguments[4], next(each for each in arguments if isinstance(each, int))
        if not fused_layer.takes(values.device, values.shape[1], len(weight), size):
            return True
    if operator == "track_statistics" and any(_plain(each) is not each for each in arguments[2:5]):
        return True  # It would update copies.
    return operator in failures


def _plain(tensor: Tensor) -> Tensor:
    """Contiguous, and aligned for 16-byte loads. Freshly allocated outputs already are."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor
