"""Replaying work from CUDA graphs. A point network has so many small kernels that launching them takes longest."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from davnet.ops import cuda, dispatch
from davnet.ops.normalisation import has_hooks

type Tensors = dict[str, Tensor]

_MOST_GRAPHS = 4
"""Each keeps the memory that its work needs. Inputs of further shapes run eagerly."""
_TOLERANCE = 1e-3
_capturing = threading.Lock()


def is_built_in(network: nn.Module) -> bool:
    """Whether only davnet's and torch's code runs in it. A replay skips Python, which other code may count on."""
    return all(
        type(module).__module__.startswith(("davnet.", "torch.nn.modules."))
        and "forward" not in vars(module)
        and not has_hooks(module)
        and not isinstance(module, nn.SyncBatchNorm)
        and not any(each._backward_hooks for each in module._parameters.values() if each is not None)
        for module in network.modules()
    )


def settings_of(network: nn.Module) -> list[object]:
    """All that a graph of a built-in ``network`` has baked in: its parts, their settings and their weights' places."""
    settings: list[object] = [torch.backends.cuda.matmul.fp32_precision]
    for module in network.modules():
        tensors = *module._parameters.values(), *module._buffers.values()
        settings += type(module), *(each.data_ptr() for each in tensors if each is not None)
        settings += (value for name, value in vars(module).items() if name[0] != "_" and not isinstance(value, Tensor))
    return settings


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


class Replay:
    """Runs a function of tensors on a card, and from a graph once inputs of the same shapes have come ``after`` times.

    A new graph must give what the function does. If it does not, or cannot be made, there is one warning that names
    the ``work``, and the function runs from then on. ``tolerances`` are relative errors for outputs that are noisy.
    """

    def __init__(
        self, work: str, device: torch.device, after: int = 0, tolerances: Mapping[str, float] | None = None
    ) -> None:
        self.work = work
        self.device = device
        self.after = after
        self.tolerances = tolerances or {}
        self.failed = False
        self._settings: object = None
        self._calls: dict[object, int] = {}
        self._recordings: dict[object, _Recording] = {}

    def __call__(
        self,
        function: Callable[[Tensors], Tensors],
        inputs: Tensors,
        settings: object = None,
        state: Sequence[Tensor] = (),
    ) -> Tensors:
        """The outputs, which the next call may overwrite. The ``inputs`` may be on any device.

        Graphs are made anew when the function's ``settings`` change. ``state`` is whatever it changes in place.
        """
        if settings != self._settings:
            self._settings, self._calls, self._recordings = settings, {}, {}
        shapes = tuple((name, each.shape, each.dtype) for name, each in inputs.items())
        usable = not self.failed and _kernels_run()
        with torch.cuda.device(self.device):
            if usable and (recording := self._recordings.get(shapes)):
                for name, each in inputs.items():
                    recording.inputs[name].copy_(each, non_blocking=True)
                recording.graph.replay()
                return recording.outputs
            inputs = {name: each.to(self.device, non_blocking=True, copy=True) for name, each in inputs.items()}
            self._calls[shapes] = self._calls.get(shapes, 0) + 1
            if not usable or self._calls[shapes] <= self.after or len(self._recordings) == _MOST_GRAPHS:
                return function(inputs)
            return self._record(function, inputs, shapes, state)

    def _record(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, shapes: object, state: Sequence[Tensor]
    ) -> Tensors:
        """The outputs, state and random numbers are those of one eager call, whatever becomes of the graph."""
        before, expected, after = _Snapshot(state), function(inputs), _Snapshot(state)
        if not _kernels_run():
            return expected
        try:
            recording = _captured(function, inputs)
            before.restore()
            recording.graph.replay()
            for name, value in expected.items():
                if _differs(recording.outputs[name], value, self.tolerances.get(name, _TOLERANCE)):
                    raise RuntimeError(f"a replay gave other values for {name}")
            self._recordings[shapes] = recording
        except RuntimeError as error:
            self.failed, self._recordings = True, {}
            cause = str(error).strip().partition("\n")[0]
            message = f"{self.work} cannot be replayed from a CUDA graph ({cause}), so it runs eagerly, and slower"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        after.restore()
        return expected


def _kernels_run() -> bool:
    """The reference operators wait for the card, which nothing in a graph may."""
    return not (cuda.failures or dispatch.references_forced() or torch.are_deterministic_algorithms_enabled())


class _Snapshot:
    def __init__(self, state: Sequence[Tensor]) -> None:
        self._copies = [(each, each.clone()) for each in state]
        self._random = torch.cuda.get_rng_state()

    def restore(self) -> None:
        for each, copy in self._copies:
            each.copy_(copy)
        torch.cuda.set_rng_state(self._random)


def _captured(function: Callable[[Tensors], Tensors], inputs: Tensors) -> _Recording:
    graph = torch.cuda.CUDAGraph()
    with (
        _capturing,
        _without_collection(),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        outputs = function(inputs)
    return _Recording(graph, inputs, outputs)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an old graph in the middle of a capture would spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def refusing_to_wait() -> Iterator[None]:
    """In a capture, make torch raise in place of waiting for the card: it does not recover from a spoilt capture.

    The setting holds for every thread, so this is only for code that is not known never to wait.
    """
    previous = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # Torch calls it a prototype.
        torch.cuda.set_sync_debug_mode("error" if torch.cuda.is_current_stream_capturing() else previous)
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous)


def _differs(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    found, expected = (each.double().nan_to_num(0, 0, 0) for each in (found, expected))
    return found.shape != expected.shape or bool((found - expected).norm() > tolerance * expected.norm())
