"""What the shared suite leaves out: that the emulator can catch faults, and how kernels are launched."""

import ctypes
import functools
import re
import shutil
import warnings
from unittest import mock

import pytest
import torch

from davnet import ops
from davnet.ops import cuda, selftest
from davnet.ops.cuda import compiler
from tests import emulator
from tests.emulator import ORDERS, emulated
from tests.ops.inputs import random_boxes, uniform

KERNEL_FILES = sorted((compiler.SOURCES / "cuda").glob("*.cu"))
BARRIER = "__syncthreads();"
BARRIERS = [
    (path.name, found.start()) for path in KERNEL_FILES for found in re.finditer(re.escape(BARRIER), path.read_text())
]


@functools.cache
def calls_that_launch(file):
    """Those of the self-test's calls that run a kernel from ``file``."""
    found = []
    for name, arguments in selftest.sample_calls():
        with emulated(), mock.patch.object(cuda.driver, "_loaded", return_value=(mock.Mock(), None)) as load:
            getattr(torch.ops.davnet, name)(*arguments)
        if any(call.args[1] == file for call in load.call_args_list):
            found.append((name, arguments))
    assert found
    return found


def has_fault(calls):
    return any(selftest._fault(*call, torch.device("cpu")) for call in calls)


def test_only_the_bindings_see_the_emulated_driver():
    emulator.library()
    assert not hasattr(ctypes.CDLL(None), "cuInit")
    assert torch.cuda.device_count() == 0


@pytest.mark.parametrize("order", ORDERS)
def test_the_self_test_reaches_every_emulated_kernel(order):
    with emulated(order) as loaded:
        verdicts = selftest.check_operators(torch.device("cpu"))
    assert {(verdict.backend, verdict.fault) for verdict in verdicts} == {("CUDA", None)}
    with_kernels = set(torch.ops.davnet) - {"draw_points", "find_pose"}  # Exported programs call those two.
    assert sorted(verdict.operator for verdict in verdicts) == sorted(with_kernels)
    source = "".join(path.read_text() for path in (compiler.SOURCES / "cuda").iterdir())
    written = re.findall(r"__global__ void\s+(?:__launch_bounds__\([\w(), ]+?\)\s+)?(\w+)", source)
    assert {kernel.partition("<")[0] for _, kernel in loaded} == set(written)


@pytest.mark.parametrize(("file", "place"), BARRIERS, ids=[file for file, _ in BARRIERS])
def test_the_emulator_notices_a_removed_barrier(file, place, tmp_path):
    sources = shutil.copytree(compiler.SOURCES, tmp_path / "csrc")
    text = (sources / "cuda" / file).read_text()
    (sources / "cuda" / file).write_text(text[:place] + text[place + len(BARRIER) :])

    def noticed(order):
        calls = calls_that_launch(file)
        with emulated(order, replaced=sources / "cuda" / file):
            return has_fault(calls)

    assert any(map(noticed, ORDERS))


def test_emulated_kernels_run_on_the_current_stream_and_the_tensors_card():
    with emulated(stream=0x7F0012345678):
        ops.farthest_point_sample(uniform(9), 3)
        assert (emulator.variable("last_stream"), emulator.variable("last_card")) == (0x7F0012345678, 0)
        card = cuda.driver.Card(torch.device("cuda", 3))
        card.launch(card.load("boxes.cu", "read_boxes<float>"), 1, 32, [None, 0, None])
        assert emulator.variable("last_card") == 3


@pytest.mark.parametrize("order", ORDERS)
def test_emulated_nms_carries_over_from_one_set_of_rows_to_the_next(order, monkeypatch):
    boxes, scores = random_boxes(333, spread=3), torch.rand(333)
    expected = ops.nms_3d(boxes, scores, 0.05)
    monkeypatch.setattr(cuda.boxes, "_NMS_ROWS", 64)
    with emulated(order) as loaded:
        assert torch.equal(ops.nms_3d(boxes, scores, 0.05), expected)
    assert loaded


@pytest.mark.parametrize("order", ORDERS)
def test_emulated_norm_strides_over_more_rows_than_it_has_threads(order, monkeypatch):
    calls = calls_that_launch("normalisation.cu")
    monkeypatch.setattr(cuda.normalisation, "_MOST_PARTS", 2)
    with emulated(order):
        assert not has_fault(calls)
        assert not cuda.failures


def test_emulated_kernels_take_views_that_start_at_any_address():
    features, indices = torch.randn(81)[1:].view(1, 10, 8), torch.tensor([[3, 9]])
    with emulated():
        assert torch.equal(ops.group(features, indices), features[:, [3, 9]])


def test_emulated_gradients_avoid_atomics_when_torch_is_asked_to_be_deterministic(monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    with emulated() as loaded:
        torch.ops.davnet.scatter_rows(uniform(2), torch.zeros(2, 2, 1, dtype=torch.int64), None, 5)
    assert not loaded


@pytest.mark.parametrize("cause", [ImportError("No module named 'cuda'"), RuntimeError("unsupported architecture")])
def test_kernels_that_do_not_load_in_the_emulator_give_one_warning_and_the_reference(cause):
    def fail(*_):
        raise cause

    with emulated(), pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(compiler, "cached_binary", fail)
        verdicts = selftest.check_operators(torch.device("cpu"))
    assert {(verdict.backend, verdict.fault) for verdict in verdicts} == {("reference", None)}
    assert [str(cause) in str(warning.message) for warning in caught] == [True]
