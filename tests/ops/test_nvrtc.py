from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from davnet.ops import cuda, selftest
from davnet.ops.cuda import compiler, driver

KERNEL = "boxes.cu", "read_boxes<float>"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def kernels_launched(dtype, architecture, monkeypatch):
    kernels = set()

    def record(device, *kernel):
        kernels.add(kernel)
        return SimpleNamespace(launch=lambda *_: None), None

    monkeypatch.setattr(cuda, "on_card", lambda tensor: True)
    monkeypatch.setattr(driver, "_loaded", record)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: divmod(architecture, 10))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(multi_processor_count=1))
    for name, arguments in selftest.sample_calls(dtype):
        getattr(torch.ops.davnet, name)(*arguments)
    return sorted(kernels)


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("dtype", driver.TYPE_NAMES, ids=str)
def test_nvrtc_compiles_every_kernel(dtype, architecture, monkeypatch):
    kernels = kernels_launched(dtype, architecture, monkeypatch)
    assert len(kernels) > 10
    for file, kernel in kernels:
        binary = compiler.cached_binary(file, kernel, architecture)  # Anew whenever a source or NVRTC changes.
        assert binary.cubin.startswith(b"\x7fELF")
        assert binary.symbol in binary.cubin


def test_kernels_are_compiled_without_fused_multiply_adds():
    assert b"-fmad false" in compiler.compile_kernel(*KERNEL, 90).cubin  # It records the assembler's options.


def test_nvrtc_errors_carry_the_compilers_words():
    with pytest.raises(RuntimeError, match="no_such_kernel"):
        compiler.compile_kernel("boxes.cu", "no_such_kernel", 90)


def test_nvrtc_runs_once_for_each_kernel_card_and_source(empty_cache, monkeypatch):
    first = compiler.cached_binary(*KERNEL, 90)
    assert first.cubin.startswith(b"\x7fELF")
    assert first.symbol in first.cubin
    assert compiler.cached_binary(*KERNEL, 75) != first
    monkeypatch.setattr(compiler, "compile_kernel", lambda *_: compiler.Binary(b"new", b"binary"))
    assert compiler.cached_binary(*KERNEL, 90) == first
    edited = compiler._sources() | {"../geometry.h": b"// Edited."}
    monkeypatch.setattr(compiler, "_sources", lambda: edited)
    assert compiler.cached_binary(*KERNEL, 90).symbol == b"new"


def test_the_nvrtc_cache_never_shows_half_a_file_to_another_rank(empty_cache, monkeypatch):
    binary = compiler.Binary(b"name", bytes(range(256)) * 20_000)
    monkeypatch.setattr(compiler, "compile_kernel", lambda *_: binary)
    with ThreadPoolExecutor(8) as ranks:
        found = list(ranks.map(lambda call: compiler.cached_binary(*KERNEL, call // 16) == binary, range(64)))
    assert all(found)
    assert len(list(compiler.cache_folder().iterdir())) == 4


def test_nvrtc_works_without_a_writable_cache(empty_cache, tmp_path):
    (tmp_path / "davnet").write_text("A file where the folder would be.")
    assert compiler.cached_binary(*KERNEL, 90).cubin
