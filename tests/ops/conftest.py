"""One suite for every backend. To add a backend, write a context manager for it and list it in `NATIVE`."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from unittest import mock

import pytest
import torch

from davnet import ops
from davnet.devices import has_fast_bfloat16
from davnet.ops import cpu, cuda, dispatch
from tests.emulator import ORDERS, emulated


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtypes: tuple[torch.dtype, ...]
    """From least to most precise."""
    checks_indices: bool = True
    """A GPU cannot raise for an index out of range without being waited for."""

    def put(self, value, dtype=None):
        """Move a tensor here, with floats in ``dtype`` or else the most precise one. Anything else passes."""
        return _moved(value, self.device, dtype or self.dtypes[-1])

    def run(self, operator, *arguments, dtype=None):
        """The operator's results, back on the CPU."""
        results = operator(*(self.put(each, dtype) for each in arguments))
        return tuple(each.cpu() for each in results) if isinstance(results, tuple) else results.cpu()

    def assert_matches_reference(self, operator, *arguments, tolerance=1e-6):
        """In every dtype. Indices and masks must be equal; ``tolerance`` is for floats alone."""
        for dtype in self.dtypes:
            with requiring_kernels():
                results = self.run(operator, *arguments, dtype=dtype)
            with ops.use_reference():
                expected = operator(*(_moved(each, "cpu", dtype) for each in arguments))
            if not isinstance(results, tuple):
                results, expected = (results,), (expected,)
            for result, wanted in zip(results, expected, strict=True):
                allowed = tolerance * wanted.is_floating_point()
                torch.testing.assert_close(result, wanted, rtol=allowed, atol=allowed, equal_nan=True)

    def gradcheck(self, function, *arguments, check=torch.autograd.gradcheck):
        inputs = [self.put(each).detach().requires_grad_(each.is_floating_point()) for each in arguments]
        assert check(function, inputs, nondet_tol=1e-12)  # Atomic additions come in any order.


def _moved(value, device, dtype):
    if not isinstance(value, torch.Tensor):
        return value
    return value.to(device, dtype if value.is_floating_point() else value.dtype)


@contextmanager
def requiring_kernels():
    """Fails if any operator falls back on its reference, which would then be compared with itself."""
    run_on_cpu = cpu.run

    def run(operator, *arguments):
        if cuda.on_card(arguments[0]):
            too_old = operator.startswith("fused_layer") and not has_fast_bfloat16(arguments[0].device)
            assert too_old, f"no CUDA kernel ran {operator}"
            return False
        assert run_on_cpu(operator, *arguments), f"no C++ kernel ran {operator}"
        return True

    assert not dispatch.references_forced(), "take the `native` fixture in place of `backend`"
    with mock.patch.object(cpu, "run", run):  # The dispatcher's last choice before the reference.
        yield


@contextmanager
def reference_backend():
    with ops.use_reference():
        yield Backend(torch.device("cpu"), (torch.float32, torch.float64))


@contextmanager
def cpu_backend():
    assert cpu.extension() is not None, "the C++ kernels did not load"
    yield Backend(torch.device("cpu"), (torch.float32, torch.float64))


@contextmanager
def cuda_backend(device="cuda"):
    yield Backend(torch.device(device), (torch.float32, torch.float64), checks_indices=False)
    assert not cuda.failures, "a kernel did not load, so its reference ran"


@contextmanager
def emulated_backend(order):
    with emulated(order), cuda_backend("cpu") as chosen:
        yield chosen


NATIVE = {"cpu": cpu_backend}
if torch.cuda.is_available():
    NATIVE["cuda"] = cuda_backend
else:
    NATIVE |= {f"emulated-{order}": partial(emulated_backend, order) for order in ORDERS}
BACKENDS = {"reference": reference_backend} | NATIVE
EXTRA_ORDERS = "emulated-forward", "emulated-backward"


def backend_fixture(names, require_cuda_kernels=False):
    @pytest.fixture(params=names)
    def fixture(request):
        strict = require_cuda_kernels and request.param not in ("reference", "cpu")
        with BACKENDS[request.param]() as chosen, requiring_kernels() if strict else nullcontext():
            yield chosen

    return fixture


# The emulator's three thread orders matter only where inputs are large enough to show a race.
backend = backend_fixture([name for name in BACKENDS if name not in EXTRA_ORDERS])
each_order = backend_fixture(list(BACKENDS), require_cuda_kernels=True)
# Tests that compare with the reference take these, which leave it out.
native = backend_fixture(list(NATIVE))
native_once = backend_fixture([name for name in NATIVE if name not in EXTRA_ORDERS])


@pytest.fixture
def native_cpu():
    with cpu_backend() as chosen:
        yield chosen
