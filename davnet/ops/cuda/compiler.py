"""Compiles the kernels of ``csrc/cuda`` with NVRTC, and keeps the results on disk. Needs no GPU and no toolkit."""

import functools
import hashlib
import importlib
import os
import posixpath
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[2]
SOURCES = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"
"""Inside an installed package, and beside it in a checkout."""

# A fused multiply-add rounds differently from the CPU, and would flip near-ties.
_OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")


class KernelUnavailableError(RuntimeError):
    """A kernel could not be compiled or loaded."""


@dataclass(frozen=True)
class Binary:
    """One compiled kernel, and its mangled name."""

    symbol: bytes
    cubin: bytes


class Bindings:
    """A module of NVIDIA's cuda-bindings, whose calls return a status and then their result, if they have one."""

    def __init__(self, name: str) -> None:
        self.module: Any = importlib.import_module(f"cuda.bindings.{name}")

    def __call__(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self.module, function)(*arguments)
        if status != 0:
            raise RuntimeError(f"{function} gave {status.name}")
        return results[0] if len(results) == 1 else results


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "davnet" / "kernels"


def nvrtc_version() -> str:
    """Such as ``"13.0"``."""
    return ".".join(map(str, Bindings("nvrtc")("nvrtcVersion")))


def cached_binary(file: str, kernel: str, architecture: int) -> Binary:
    """As `compile_kernel`, but only once for each version of the sources and of NVRTC."""
    key = repr((file, kernel, architecture, _OPTIONS, nvrtc_version(), _sources()))
    path = cache_folder() / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        symbol, _, cubin = path.read_bytes().partition(b"\n")
        if cubin:
            return Binary(symbol, cubin)
    binary = compile_kernel(file, kernel, architecture)
    # Several ranks may be here at once, so each writes a file of its own and renames it. No cache only costs time.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(binary.symbol + b"\n" + binary.cubin)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)
    return binary


def compile_kernel(file: str, kernel: str, architecture: int) -> Binary:
    """``kernel``, such as ``"ball_query<float>"``, from ``csrc/cuda/file``, for a card such as 90 (sm_90)."""
    nvrtc, sources = Bindings("nvrtc"), _sources()
    headers, names = list(sources.values()), [name.encode() for name in sources]
    expression = f"davnet::{kernel}".encode()
    options = [option.encode() for option in (*_OPTIONS, f"--gpu-architecture=sm_{architecture}")]
    program = nvrtc("nvrtcCreateProgram", sources[file], f"main-{file}".encode(), len(headers), headers, names)
    try:
        nvrtc("nvrtcAddNameExpression", program, expression)
        try:
            nvrtc("nvrtcCompileProgram", program, len(options), options)
        except RuntimeError as error:
            log = _fetch(nvrtc, "nvrtcGetProgramLog", program).rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"{error}: {log.strip()}") from None
        return Binary(nvrtc("nvrtcGetLoweredName", program, expression), _fetch(nvrtc, "nvrtcGetCUBIN", program))
    finally:
        nvrtc("nvrtcDestroyProgram", program)


def _fetch(nvrtc: Bindings, getter: str, program: object) -> bytes:
    buffer = bytearray(nvrtc(f"{getter}Size", program))
    nvrtc(getter, program, buffer)
    return bytes(buffer)


@functools.cache
def _sources() -> dict[str, bytes]:
    """By the name that an ``#include`` in ``csrc/cuda`` uses."""
    paths = sorted([*SOURCES.glob("*.h"), *(SOURCES / "cuda").iterdir()])
    return {posixpath.relpath(path.relative_to(SOURCES).as_posix(), "cuda"): path.read_bytes() for path in paths}
