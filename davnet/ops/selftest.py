"""Checks every native kernel against its reference, on the hardware at hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from davnet.devices import has_fast_bfloat16
from davnet.ops import cpu, cuda, fused_pooling
from davnet.ops.dispatch import use_reference


@dataclass(frozen=True)
class Verdict:
    """The result of checking one operator against its reference."""

    operator: str
    backend: str
    """What ran it: ``"C++"``, ``"CUDA"`` or ``"reference"``."""
    fault: str | None
    """How its results differed from the reference's on the CPU, if they did."""


def check_operators(device: torch.device) -> list[Verdict]:
    """One `Verdict` for each operator, from running `sample_calls` on ``device``."""
    faults: dict[str, str | None] = {}
    for operator, arguments in sample_calls():
        faults[operator] = faults.get(operator) or _fault(operator, arguments, device)
    return [Verdict(operator, _backend(operator, device), fault) for operator, fault in faults.items()]


def sample_calls(dtype: torch.dtype = torch.float32) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """(name, arguments) for operators of ``torch.ops.davnet``. Together the calls reach every kernel."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int, dtype: torch.dtype = dtype) -> Tensor:
        return torch.rand(shape, generator=generator).to(dtype)

    def integers(low: int, high: int, *shape: int) -> Tensor:
        return torch.randint(low, high, shape, generator=generator)

    if dtype != torch.bfloat16:
        for count, channels in ((2000, 3), (9000, 3), (1500, 19)):
            yield "farthest_point_sample", (uniform(2, count, channels), 24)
        yield "ball_query", (uniform(2, 900, 3), uniform(2, 50, 3), 0.2, 24)
        for k in (3, 8, 20):
            yield "knn", (uniform(2, 500, 3), uniform(2, 150, 3), k)
        boxes = uniform(2, 300, 7) * torch.tensor([3, 3, 1, 1, 1, 1, 6])
        yield "points_in_boxes", (uniform(2, 200, 3), boxes[:, :40])
        yield "pairwise_iou", (boxes[:, :50], boxes[:, 50:99])
        yield "suppress", (boxes[0], integers(0, 2, 300), 0.05)
        yield "voxel_neighbours", (integers(0, 1000, 400).unique(), 100, 10)
        for channels in (5, 20):
            features, table = uniform(70, 9) - 0.5, integers(-70, 70, 8, 300).clamp(min=-1).int()
            yield "convolve_rows", (features, uniform(8, 9, channels), table)
            yield "correlate_rows", (features, uniform(300, channels), table)
    for channels in (5, 48):
        indices, weights = integers(-1, 70, 2, 90, 3), uniform(2, 90, 3)
        yield "gather_rows", (uniform(2, 70, channels), indices, weights)
        yield "scatter_rows", (uniform(2, 90, channels), indices, weights, 70)
        yield "gather_max", (uniform(2, 70, channels), indices)
        yield "moments", (uniform(700, channels),)
        for size in (1, 6):
            vectors = uniform(4, channels, dtype=torch.promote_types(dtype, torch.float32)) - 0.4
            layer = uniform(150, size, channels), *vectors
            yield "norm_relu_max", layer
            winners = integers(-1, size, 150 * (size > 1), channels).int()
            yield "norm_relu_max_backward", (uniform(150, channels), winners, *layer)
    if dtype != torch.bfloat16:
        yield "track_statistics", (*uniform(4, 300), torch.tensor(7), 50, 0.1, 1e-5)
    if dtype == torch.float32:
        for size in (1, 16):
            yield from fused_pooling.exact_calls(24, 56, size)
        rows, terms = integers(-2, 3, 2, 64, 24).bfloat16(), integers(1, 3, 6, 24).float()
        yield "spread_gradients", (rows[0], *terms[:3], rows[1], *terms[3:])


def _fault(name: str, arguments: tuple[Any, ...], device: torch.device) -> str | None:
    operator = getattr(torch.ops.davnet, name)

    def results_on(device: torch.device) -> tuple[Any, ...]:
        own = [each.to(device, copy=True) if isinstance(each, Tensor) else each for each in arguments]
        return operator(*own), own  # It may change some.

    with use_reference():
        expected = results_on(torch.device("cpu"))
    try:
        found = results_on(device)
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5, check_device=False)
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())
    return None


def _backend(operator: str, device: torch.device) -> str:
    if cuda.on_card(torch.empty(0, device=device)):
        too_old = operator.startswith("fused_layer") and not has_fast_bfloat16(device)
        return "reference" if too_old or operator in cuda.failures else "CUDA"
    return "C++" if device.type == "cpu" and cpu.has_kernel(operator) else "reference"
