"""Loads and launches kernels through the CUDA driver, in torch's own context and on its current stream."""

import array
import functools
import struct
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from davnet.ops.cuda import compiler
from davnet.ops.cuda.compiler import Bindings, KernelUnavailableError

Argument = Tensor | int | float | None
"""A pointer, an ``i64``, a ``double`` or a null pointer."""

TYPE_NAMES = {torch.float32: "float", torch.float64: "double", torch.bfloat16: "davnet::bfloat16"}
WARP = 32
THREADS = 256


class Card:
    """One GPU, and the kernels loaded on it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._driver = Bindings("driver")
        self._driver("cuInit", 0)
        self._context = self._driver("cuDevicePrimaryCtxRetain", self._driver("cuDeviceGet", device.index or 0))

    def load(self, file: str, kernel: str) -> Any:
        """The driver's handle of ``kernel``, compiled for this card."""
        major, minor = torch.cuda.get_device_capability(self.device)
        binary = compiler.cached_binary(file, kernel, 10 * major + minor)
        module = self._in_context("cuModuleLoadData", binary.cubin)
        return self._in_context("cuModuleGetFunction", module, binary.symbol)

    def launch(self, function: Any, blocks: int, threads: int, arguments: Sequence[Argument]) -> None:
        """Queue it on torch's current stream."""
        # The driver takes an array with the address of each argument, and copies them before it returns.
        values = array.array("q", map(_as_bits, arguments))
        first = values.buffer_info()[0]
        addresses = array.array("Q", range(first, first + 8 * len(values), 8))
        stream = torch.cuda.current_stream(self.device).cuda_stream
        shape = blocks, 1, 1, threads, 1, 1
        self._in_context("cuLaunchKernel", function, *shape, 0, stream, addresses.buffer_info()[0], 0)

    def _in_context(self, function: str, *arguments: object) -> Any:
        """The calling thread may have another card's context, or none, as autograd's threads do at first."""
        self._driver("cuCtxPushCurrent", self._context)
        try:
            return self._driver(function, *arguments)
        finally:
            self._driver("cuCtxPopCurrent")


def launch(file: str, kernel: str, *arguments: Argument, total: int, threads: int = THREADS) -> None:
    """Queue ``kernel`` on its first argument's card, with at least ``total`` threads in blocks of ``threads``."""
    if total:
        assert isinstance(arguments[0], Tensor)
        card, function = _loaded(arguments[0].device, file, kernel)
        card.launch(function, -(-total // threads), threads, arguments)


def template(name: str, tensor: Tensor, *numbers: int) -> str:
    """The instance of a kernel for the tensor's dtype, such as ``"knn<float, 3, 128>"``."""
    return f"{name}<{', '.join([TYPE_NAMES[tensor.dtype], *map(str, numbers)])}>"


def pack_size(features: Tensor) -> int:
    """How many channels a thread takes at once: 16 bytes' worth, where rows divide into those."""
    size = 16 // features.element_size()
    return size if features.shape[-1] % size == 0 else 1


_card = functools.cache(Card)


@functools.cache
def _loaded(device: torch.device, file: str, kernel: str) -> tuple[Card, Any]:
    try:
        return _card(device), _card(device).load(file, kernel)
    except (ImportError, OSError, RuntimeError) as error:
        raise KernelUnavailableError(f"{kernel}: {error}") from error


def _as_bits(argument: Argument) -> int:
    if isinstance(argument, Tensor):
        return argument.data_ptr()
    if isinstance(argument, float):
        return int(struct.unpack("q", struct.pack("d", argument))[0])
    return argument or 0
