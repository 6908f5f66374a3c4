"""Runs the CUDA kernels without a GPU.

g++ builds the unchanged sources against shim.h, and driver.cpp stands in for libcuda. Everything above that is real:
davnet's launch code, and NVIDIA's Python bindings.
"""

import ctypes
import functools
import hashlib
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from filelock import FileLock

from davnet.ops import cuda
from davnet.ops.cuda import compiler, driver
from tests.skips import REAL_DRIVER

ORDERS = ("forward", "backward", "shuffled")

_HERE = Path(__file__).parent
_FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-gnu-unique"]
# A misaligned vector load, which a CPU forgives, is fatal on a GPU.
_KERNEL_FLAGS = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
_CACHE = _HERE.parents[1] / "build" / "emulator"


@functools.cache
def _compiler_version():
    return subprocess.run(["g++", "-v"], capture_output=True, check=True).stderr


def _compile(text, *options):
    """The path of a library built from ``text``. Test processes and later runs share it, by a hash of its inputs."""
    command = ["g++", *_FLAGS, "-Wl,-Bsymbolic", "-xc++", "-", "-xnone", *options]
    path = _CACHE / hashlib.sha256(repr((text, command, _compiler_version())).encode()).hexdigest()
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            subprocess.run([*command, "-o", path.with_suffix(".part")], input=text.encode(), check=True)
            path.with_suffix(".part").rename(path)
    return path


@functools.cache
def _driver():
    return _compile((_HERE / "driver.cpp").read_text(), "-O2")


@functools.cache
def _preprocessed(source):
    """With the shim and every header, and with no path, so that the text alone decides what is built."""
    command = ["g++", *_FLAGS, "-E", "-P", "-include", _HERE / "shim.h", "-xc++", source]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def library():
    """The stand-in driver. Only NVIDIA's bindings are given it, so torch, Triton and NVRTC still see no driver."""
    if torch.cuda.is_available():
        pytest.skip(REAL_DRIVER)
    from cuda.bindings._internal import driver as loader

    loaded = ctypes.CDLL(_driver())
    # The bindings look for the driver once, at their first call.
    found = SimpleNamespace(_handle_uint=loaded._handle)
    with mock.patch.object(loader, "load_nvidia_dynamic_lib", return_value=found):
        compiler.Bindings("driver")("cuInit", 0)
    return loaded


def variable(name):
    return ctypes.c_long.in_dll(library(), name).value or 0


@functools.cache
def _build(source, kernel):
    entry = f'extern "C" void entry(void** arguments) {{ call(&davnet::{kernel}, arguments); }}'
    path = _compile(_preprocessed(source) + entry, *_KERNEL_FLAGS, _driver())
    return compiler.Binary(b"entry", bytes(path) + b"\0")


@contextmanager
def emulated(order="forward", replaced=None, stream=0):
    """Inside this block CPU tensors count as CUDA ones. Yields the set of (file, kernel) that have been loaded.

    ``replaced`` is a source file to build in place of its namesake.
    """
    ctypes.c_int.in_dll(library(), "order").value = ORDERS.index(order)
    loaded = set()

    def build(file, kernel, architecture):
        loaded.add((file, kernel))
        return _build(replaced if replaced and replaced.name == file else compiler.SOURCES / "cuda" / file, kernel)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "on_card", lambda tensor: True)
        patch.setattr(cuda, "failures", {})
        patch.setattr(compiler, "cached_binary", build)
        patch.setattr(driver, "_loaded", functools.cache(driver._loaded.__wrapped__))
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
        patch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(multi_processor_count=1))
        patch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=stream))
        yield loaded
