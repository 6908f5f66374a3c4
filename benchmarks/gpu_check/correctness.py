"""The parts that pass or fail."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest
import torch

from benchmarks.gpu_check.machine import DEVICE, ON_GPU
from benchmarks.gpu_check.throughput import training_step
from davnet.backbones import SparseResNetConfig, SparseUNetConfig, sparse_unet
from davnet.data.layouts import sunrgbd
from davnet.layers.sparse import Engine, SpconvEngine
from davnet.layers.sparse.spconv_engine import spconv_has_cuda
from davnet.ops import cuda
from davnet.ops.selftest import sample_calls
from davnet.structures import PointSet
from davnet.training.step import Execution


def calls(dtype):
    for name, arguments in sample_calls(dtype):
        on_device = [each.to(DEVICE) if isinstance(each, torch.Tensor) else each for each in arguments]
        yield getattr(torch.ops.davnet, name), on_device


def suite():
    chosen = "[cuda" if ON_GPU else "[reference and not compile and not opcheck"  # A test's id starts with its backend.
    sys.exit(pytest.main(["tests/ops", "-q", "--tb=line", "-p", "no:cacheprovider", "-k", f"{chosen} and not scipy"]))


def replays():
    sys.exit(pytest.main(["tests/test_on_gpu.py", "-q", "--tb=short", "-p", "no:cacheprovider"]))


def captured(operator, arguments):
    """The result of a replay. Capture fails if a kernel is launched on any other stream, or is waited for."""
    if not ON_GPU:
        return operator(*arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = operator(*arguments)
    graph.replay()
    return result


def asynchrony():
    for operator, arguments in calls(torch.float32):
        expected = operator(*arguments)
        torch.testing.assert_close(captured(operator, arguments), expected, rtol=1e-5, atol=1e-5)
    print("Every operator replays from a CUDA graph." if ON_GPU else "No GPU, so no graph was captured.")
    steps = [
        training_step("davnet-sunrgbd", Execution(precision=precision, cuda_graphs=False))
        for precision in ("float32", "bf16")
    ]
    for mode in ("default", "error"):  # The first pass loads the kernels.
        if ON_GPU:
            torch.cuda.set_sync_debug_mode(mode)
        for step in steps:
            step()
    print("A training step never waits for the GPU." if ON_GPU else "No GPU, so no synchronisation could show.")
    assert not cuda.failures, cuda.failures


def sparse():
    """The sparse backbones' features and gradients on the device, on each engine, against the CPU's."""
    unet = SparseUNetConfig(voxel_size=0.1, widths=(16, 32, 32), seeds=256)
    resnet = SparseResNetConfig(voxel_size=0.03125, stem=16, widths=(16, 32, 32), blocks=(1, 1, 1), out_channels=16)
    _compare_engines(unet, (Engine, SpconvEngine) if ON_GPU and spconv_has_cuda() else (Engine,))
    _compare_engines(resnet, (Engine,))


def _compare_engines(backbone, engines):
    network = backbone.build(1, sunrgbd.TASK)
    points = torch.randn(2, 4000, 4) * torch.tensor([1, 1, 0.1, 1])

    def results(engine, device):
        with mock.patch.object(sparse_unet, "engine_for", lambda grid, _: engine(grid)):
            features = network.to(device)(PointSet.from_input(points.to(device))).features
        gradients = torch.autograd.grad(features.square().mean(), list(network.parameters()))
        return [each.detach().cpu() for each in (features, *gradients)]

    expected = results(Engine, "cpu")
    for engine in engines:
        error = max(float((a - b).norm() / b.norm()) for a, b in zip(results(engine, DEVICE), expected, strict=True))
        print(f"{type(network).__name__} on {engine.__name__}: largest relative error {error:.1e}")
        assert error < 0.02  # Rounding can flip a ReLU.
    assert not cuda.failures, cuda.failures


def every_kernel():
    for dtype in (torch.float32, torch.bfloat16):
        for operator, arguments in calls(dtype):
            operator(*arguments)
    if ON_GPU:
        torch.cuda.synchronize()
    assert not cuda.failures, cuda.failures


def sanitize(tool):
    command = [sys.executable, "-m", "benchmarks.gpu_check.correctness", "every_kernel"]
    if ON_GPU:
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        command = [
            sanitizer,
            "--tool",
            tool,
            "--error-exitcode",
            "1",
            "--report-api-errors",
            "no",
            "--kernel-name",
            "kns=davnet",
            *command,
        ]
    else:
        print("No GPU, so the program runs without the sanitizer.")
    # torch's allocator would hide overruns inside its large blocks.
    sys.exit(subprocess.run(command, env=os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}).returncode)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suite, replays, asynchrony, sparse, every_kernel, sanitize)}
    parts[sys.argv[1]](*sys.argv[2:])
