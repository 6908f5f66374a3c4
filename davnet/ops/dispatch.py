"""Registers operators with torch, and chooses the backend for each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch

from davnet.ops import cpu, cuda

# torch.library.custom_op would be shorter, but it imports the compiler on first use, which takes over a second.
_library = torch.library.Library("davnet", "DEF")
_reference_only = False


@contextmanager
def use_reference() -> Iterator[None]:
    """Run every operator's torch reference inside this block, in all threads, in place of native kernels."""
    global _reference_only
    previous, _reference_only = _reference_only, True
    try:
        yield
    finally:
        _reference_only = previous


def references_forced() -> bool:
    """Whether a `use_reference` block is active."""
    return _reference_only


def runs_on_cpu_kernels(tensor: torch.Tensor) -> bool:
    """Whether the C++ kernels would run on ``tensor``. False for the fake tensors that torch traces with."""
    return type(tensor) is torch.Tensor and not (_reference_only or cuda.on_card(tensor)) and cpu.takes(tensor)


def operator[**Arguments, Outputs](
    reference: Callable[..., Any], mutates: tuple[str, ...] = ()
) -> Callable[[Callable[Arguments, Outputs]], Callable[Arguments, Outputs]]:
    """Define ``torch.ops.davnet.<name of reference>``.

    The decorated function checks the arguments and allocates the outputs. It is both the shape stub for
    ``torch.compile`` and the first step of every backend. A native kernel of the same name fills the outputs.
    """
    name = reference.__name__

    def register(allocate: Callable[Arguments, Outputs]) -> Callable[Arguments, Outputs]:
        def run(*arguments: Any) -> Any:
            outputs = cast(Callable[..., Any], allocate)(*arguments)
            call = name, *arguments, *(outputs if isinstance(outputs, tuple) else [outputs])
            if not _reference_only and (cuda.run(*call) or cpu.run(*call)):
                return outputs
            return reference(*arguments)

        _library.define(name + torch.library.infer_schema(allocate, mutates_args=mutates))
        _library.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"davnet::{name}", allocate, lib=_library)
        return cast(Callable[Arguments, Outputs], getattr(torch.ops.davnet, name).default)

    return register
