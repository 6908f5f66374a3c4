"""Argument checks. The kernels trust what passes them."""

from typing import Any

import torch
from torch import Tensor

# Kernels index the points of a scene with 32 bits, padding included.
MAX_POINTS = 2**30


def check_shapes(**arguments: tuple[Tensor, str]) -> None:
    """Check tensors against patterns such as ``"B N 3"``, and that they share a device.

    A letter stands for the same size wherever it appears.
    """
    tensors = {name: tensor for name, (tensor, _) in arguments.items()}
    check_tensors(**tensors)
    check_devices(**tensors)
    sizes: dict[str, Any] = {}
    for name, (tensor, pattern) in arguments.items():
        symbols = pattern.split()
        expected = [int(symbol) if symbol.isdigit() else sizes.get(symbol, symbol) for symbol in symbols]
        if tensor.dim() != len(expected) or any(
            not isinstance(wanted, str) and size != wanted for size, wanted in zip(tensor.shape, expected, strict=True)
        ):
            shape = ", ".join(map(str, expected))
            raise ValueError(f"{name} must have shape ({shape}), got {tuple(tensor.shape)}")
        sizes.update(zip(symbols, tensor.shape, strict=True))
    if sizes.get("N", 0) > MAX_POINTS:
        raise ValueError(f"a scene may hold {MAX_POINTS} points or boxes, got {sizes['N']}")


def check_devices(**tensors: Tensor) -> None:
    """Raise `ValueError` unless all ``tensors`` are on one device. The message names them by their keywords."""
    if len({tensor.device for tensor in tensors.values()}) > 1:
        found = ", ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise ValueError(f"tensors must share a device, got {found}")


def check_tensors(**values: object) -> None:
    """Raise `TypeError` for any of ``values`` that is not a tensor."""
    for name, value in values.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")


def check_coordinates(**tensors: Tensor) -> None:
    """Raise `TypeError` unless all are float32 or all are float64. Half precision would lose centimetres."""
    dtypes = {tensor.dtype for tensor in tensors.values()}
    if dtypes not in ({torch.float32}, {torch.float64}):
        found = ", ".join(f"{name}: {tensor.dtype}" for name, tensor in tensors.items())
        raise TypeError(f"coordinates must be all float32 or all float64, got {found}")


def check_indices(name: str, tensor: Tensor) -> None:
    """Raise `TypeError` unless ``tensor`` is int64. Its values are not checked."""
    if tensor.dtype != torch.int64:
        raise TypeError(f"{name} must be int64, got {tensor.dtype}")
