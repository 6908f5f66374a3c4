"""Calls into the C++ kernels of ``csrc/cpu``."""

import functools
import importlib
import warnings
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

_DTYPES = torch.float32, torch.float64, torch.int64


@functools.cache
def extension() -> ModuleType | None:
    """The compiled module, or None, with one warning, if it does not load."""
    try:
        return importlib.import_module("_davnet_cpu")
    except Exception as error:  # A library built for another machine can fail in any way.
        warnings.warn(
            f"davnet's C++ kernels did not load ({error}), so the much slower torch reference operators run "
            "instead. Install a C++20 compiler, then install davnet again with 'pip install -v' to see the build.",
            RuntimeWarning,
            stacklevel=2,
        )
        return None


def takes(tensor: Tensor) -> bool:
    """Whether the kernels are loaded and support the device and dtype of ``tensor``."""
    return tensor.is_cpu and tensor.dtype in _DTYPES and extension() is not None


def has_kernel(operator: str) -> bool:
    """Whether ``operator`` has a C++ kernel. Operators that only speed up a GPU have none."""
    return hasattr(extension(), operator)


def run(operator: str, *arguments: Any) -> bool:
    """Fill the outputs that end ``arguments``. False if the reference must do it instead."""
    if taken := takes(arguments[0]) and has_kernel(operator):
        call(operator, *arguments)
    return taken


def call(kernel: str, *arguments: Any) -> None:
    """Run ``kernel`` on torch's number of threads. Its outputs are among ``arguments``, and must be contiguous."""
    getattr(extension(), kernel)(*map(_as_arrays, arguments), torch.get_num_threads())


def _as_arrays(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_as_arrays(each) for each in argument]
    return argument.detach().contiguous().numpy() if isinstance(argument, Tensor) else argument
